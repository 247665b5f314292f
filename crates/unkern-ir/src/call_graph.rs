//! Which functions of a module lead to which.

use rustc_hash::FxHashMap;

use crate::work::recurse;
use crate::{Function, InstData, Linkage, Module, Op, Value};

/// A function leads to those whose addresses it takes, and to those in the tables that it names.
/// Functions go by their indices in the module.
pub struct CallGraph {
    pub indices: FxHashMap<String, usize>,
    pub callees: Vec<Vec<usize>>,
    /// The strongly connected components that the root reaches, callees first.
    pub components: Vec<Vec<usize>>,
}

impl CallGraph {
    pub fn new(module: &Module, root: usize) -> Self {
        let indices: FxHashMap<String, usize> =
            module.functions.iter().map(|it| it.name.clone()).zip(0..).collect();
        let tables = module.globals.iter().filter(|global| !global.links.is_empty());
        let tables: FxHashMap<&str, _> = tables.map(|it| (&*it.name, &it.links)).collect();
        let callees = |function: &Function| {
            let mut names = Vec::new();
            for (_, inst) in function.placed() {
                match function.insts[inst].op {
                    Op::FunctionAddress { name } => names.push(function.symbol(name)),
                    Op::GlobalAddress { name }
                        if let Some(links) = tables.get(function.symbol(name)) =>
                    {
                        names.extend(links.iter().map(|link| &*link.target));
                    }
                    _ => {}
                }
            }
            names.into_iter().filter_map(|name| indices.get(name).copied()).collect()
        };
        let callees: Vec<Vec<usize>> = module.functions.iter().map(callees).collect();
        let mut depths = vec![None; callees.len()];
        let mut graph = Self { indices, callees, components: Vec::new() };
        graph.search(root, &mut Vec::new(), &mut depths);
        graph
    }

    /// Tarjan's search. Gives the least depth in `path` to which a function leads.
    fn search(&mut self, at: usize, path: &mut Vec<usize>, depths: &mut [Option<usize>]) -> usize {
        let (own, mut least) = (path.len(), path.len());
        depths[at] = Some(own);
        path.push(at);
        for callee in self.callees[at].clone() {
            let known = depths[callee];
            least =
                least.min(known.unwrap_or_else(|| recurse(|| self.search(callee, path, depths))));
        }
        if least == own {
            path[own..].iter().for_each(|&member| depths[member] = Some(usize::MAX));
            self.components.push(path.split_off(own));
        }
        least
    }

    pub fn has_recursion(&self) -> bool {
        self.components.iter().any(|component| self.is_recursive(component))
    }

    pub fn is_recursive(&self, component: &[usize]) -> bool {
        component.len() > 1 || self.callees[component[0]].contains(&component[0])
    }
}

impl Function {
    /// The name of the function that an instruction calls directly, and its arguments.
    pub fn direct_call<'a>(&'a self, data: &'a InstData) -> Option<(&'a str, &'a [Value])> {
        let ((Op::Call, [address, arguments @ ..]) | (Op::CallIf, [_, address, arguments @ ..])) =
            (data.op, &data.args[..])
        else {
            return None;
        };
        let (Op::FunctionAddress { name }, _) = self.producer(*address)? else { return None };
        Some((self.symbol(name), arguments))
    }

    /// Whether it only computes, in one block: it touches no memory, but may cross lanes.
    pub fn is_formula(&self) -> bool {
        self.is_kept()
            && matches!(self.blocks[self.entry()].exit, crate::Exit::Return(_))
            && self.placed().all(|it| self.insts[it.1].op.info().effects <= crate::Effects::Launch)
    }

    /// In a module with a kernel, whether this is a function of one work-item that stays a function.
    pub fn is_kept(&self) -> bool {
        self.linkage == Linkage::Internal && self.wave_size.is_none() && self.kernel.is_none()
    }

    /// Whether its parameters come from a launch, and so are the same for all work-items. A callee
    /// borrows its kernel's description while the passes work on it.
    pub fn is_launched(&self) -> bool {
        self.kernel.is_some() && self.linkage != Linkage::Internal
    }
}
