//! A function's parameters, blocks and control flow, and the names and lines of its source.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{self as ir, Bits, Edge, Emit, Exit, Linkage, Origin, Values};

use super::{Lowered, Lowerer, MALFORMED};
use crate::{Id, Instruction, Node, attribute, op};

const DEBUG_LOCAL_VARIABLE: u32 = 26;
const DEBUG_DECLARE: u32 = 28;
const DEBUG_VALUE: u32 = 29;

/// Where each block starts in the IR, by its label.
type Starts = FxHashMap<Id, ir::Block>;

impl Lowerer<'_, '_> {
    /// A function that is called, and so is no kernel.
    pub fn function(&mut self, function: Node) -> Lowered<()> {
        let (module, program) = (self.module, self.program);
        let has_body = module.blocks(function).next().is_some();
        let own = self.code.function();
        own.returns = program.scalar_types(module[function].ty)?;
        own.linkage = if has_body { Linkage::Internal } else { Linkage::Imported };
        self.find_names(function);
        for node in module.parameters(function) {
            let (id, entry) = (module[node].id, self.code.function().entry());
            self.at = node;
            let mut scalars = self.code.add_params(entry, &program.scalar_types(module[node].ty)?);
            if let ([pointer], true) =
                (&mut scalars[..], has_body && module.has_attribute(id, attribute::BY_VALUE))
            {
                let (size, name) =
                    (program.ty(program.pointee(id)?)?.size, self.variable_symbol(id));
                *pointer = self.code.local_copy(*pointer, name, size, program.variable_align(id)?);
            }
            self.define(id, scalars)?;
        }
        if has_body { self.blocks(function) } else { Ok(()) }
    }

    /// Whether an instruction only describes the source.
    pub fn is_remark(&self, it: &Instruction) -> bool {
        let is_mute = |set: String| set.starts_with("NonSemantic.") || set.contains("DebugInfo");
        it.is_line() || (it.op == op::ExtInst && is_mute(self.module.def(it.arg(0)).string(0)))
    }

    pub fn find_names(&mut self, function: Node) {
        let module = self.module;
        for it in module.descendants(function).into_iter().map(|node| &module[node]) {
            let is_debug =
                it.op == op::ExtInst && module.def(it.arg(0)).string(0).contains("DebugInfo");
            let variable = module.def(it.arg(2));
            // A value with an expression is not the variable itself.
            let is_whole = it.arg(1) == DEBUG_DECLARE
                || (it.arg(1) == DEBUG_VALUE && module.def(it.arg(4)).args.len() == 2);
            if is_debug && is_whole && variable.arg(1) == DEBUG_LOCAL_VARIABLE {
                self.names
                    .entry(it.arg(3))
                    .or_insert_with(|| module.def(variable.arg(2)).string(0));
            }
        }
    }

    /// `function.name` for the variable that an id points to.
    pub fn variable_symbol(&mut self, id: Id) -> ir::Symbol {
        let name = self.names.get(&id).cloned().or_else(|| self.module.name(id));
        let function = self.code.function();
        let home = function.name.split('.').next().unwrap_or("");
        let symbol = format!("{home}.{}", name.unwrap_or_else(|| id.to_string()));
        function.intern_symbol(&symbol)
    }

    pub fn blocks(&mut self, function: Node) -> Lowered<()> {
        let module = self.module;
        self.at = function;
        self.code.function().is_aligned = true;
        let first = module.blocks(function).next().ok_or("the kernel has no body")?;
        let mut starts = Starts::default();
        for block in module.blocks(function) {
            let start = self.code.function().add_block();
            starts.insert(module[block].id, start);
            for &phi in module.children(block).iter().filter(|&&node| module[node].op == op::Phi) {
                self.at = phi;
                let scalars =
                    self.code.add_params(start, &self.program.scalar_types(module[phi].ty)?);
                self.define(module[phi].id, scalars)?;
            }
        }
        self.code.end_block(Exit::Jump(Edge::to(starts[&module[first].id])));
        // A block comes after one that leads to it, and so after all that dominate it.
        let (mut seen, mut work) = (FxHashSet::default(), vec![first]);
        while let Some(block) = work.pop() {
            if seen.insert(block) {
                self.block(&starts, block)?;
                let targets: Vec<Id> = module.targets(block).collect();
                work.extend(targets.into_iter().rev().map(|label| module.node(label)));
            }
        }
        Ok(())
    }

    fn block(&mut self, starts: &Starts, block: Node) -> Lowered<()> {
        let module = self.module;
        (self.code.appender.block, self.code.appender.origin) =
            (starts[&module[block].id], Origin::Unknown);
        self.at = block;
        if !module[module.terminator(block)].is_terminator() {
            return Err("the block does not end in a branch or a return".to_owned());
        }
        for &node in module.children(block) {
            let it = &module[node];
            self.at = node;
            match it.op {
                op::Line => {
                    let file = self.code.function().intern_symbol(&module.def(it.arg(0)).string(0));
                    self.code.appender.origin = Origin::Line { file, line: it.arg(1) };
                }
                op::NoLine => self.code.appender.origin = Origin::Unknown,
                _ if it.op == op::Phi || self.is_remark(it) => {}
                _ if it.is_terminator() => self.terminator(starts, node)?,
                _ => {
                    let scalars = self.compute(it)?;
                    if it.ty != 0 {
                        self.define(it.id, scalars)?;
                    }
                }
            }
            self.code.check()?;
        }
        Ok(())
    }

    fn edge(&mut self, starts: &Starts, from: Id, label: Id) -> Lowered<Edge> {
        let module = self.module;
        let target =
            *starts.get(&label).ok_or_else(|| format!("the function has no block %{label}"))?;
        let mut args = Values::new();
        for phi in module.children(module.node(label)).iter().map(|&node| &module[node]) {
            if phi.op == op::Phi {
                let pair = phi.args.as_chunks::<2>().0.iter().find(|pair| pair[1] == from);
                let [value, _] =
                    *pair.ok_or_else(|| format!("the phi %{} has no value for %{from}", phi.id))?;
                args.extend(self.exact_scalars(value)?);
            }
        }
        Ok(Edge { target, args: args.into_vec() })
    }

    fn terminator(&mut self, starts: &Starts, node: Node) -> Lowered<()> {
        let module = self.module;
        let (it, from) = (&module[node], module[module.parent(node)].id);
        let exit = match it.op {
            _ if !module.is_understood(node) => return Err(MALFORMED.to_owned()),
            op::Unreachable => Exit::Unreachable,
            op::Return => Exit::Return(Vec::new()),
            op::ReturnValue => Exit::Return(self.exact_scalars(it.arg(0))?.into_vec()),
            op::Branch => Exit::Jump(self.edge(starts, from, it.arg(0))?),
            op::BranchConditional => {
                let edges =
                    [self.edge(starts, from, it.arg(1))?, self.edge(starts, from, it.arg(2))?];
                Exit::Branch(self.scalar(it.arg(0))?, edges)
            }
            op::Switch => {
                let subject = self.scalar(it.arg(0))?;
                let ty = self.code.type_of(subject);
                let words = ty.bits().div_ceil(32) as usize;
                for case in it.args_from(2).chunks_exact(words + 1) {
                    let bits = case[..words]
                        .iter()
                        .rev()
                        .fold(0, |bits, &word| bits << 32 | Bits::from(word));
                    let (edge, value) =
                        (self.edge(starts, from, case[words])?, self.code.constant(ty, bits));
                    let is_it = self.code.compare("eq", subject, value).ok_or(MALFORMED)?;
                    self.code.branch_away(is_it, edge);
                }
                Exit::Jump(self.edge(starts, from, it.arg(1))?)
            }
            _ => return Err("only a shader ends so".to_owned()),
        };
        self.code.end_block(exit);
        Ok(())
    }
}
