//! For a module that holds only some functions of a program, and declares what they name.

use rustc_hash::FxHashSet;

use crate::{Binding, Function, Global, Linkage, Op, Space, Type, Variable};

/// A constant of up to this size is shown with a function that uses it.
const MAX_COPIED_BYTES: u64 = 4096;

/// The functions and globals that a function names.
pub fn symbols(function: &Function) -> impl Iterator<Item = &str> {
    function.insts.values().filter_map(|it| match it.op {
        Op::FunctionAddress { name } | Op::GlobalAddress { name } => Some(function.symbol(name)),
        _ => None,
    })
}

/// The globals whose addresses a function may compare, subtract, store or return, so that a copy could be told
/// from the original.
pub fn exposed(function: &Function) -> impl Iterator<Item = &str> {
    let exposes = |it: &&crate::InstData| match it.op {
        Op::Load { .. } | Op::CopyMemory { .. } | Op::Call | Op::CallVariadic { .. } => false,
        Op::Sub | Op::Xor => true,
        op => !op.is_pure() || it.results.iter().any(|&it| function.ty(it) == Type::BOOL),
    };
    let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
    let mut work = Vec::from_iter(insts.filter(exposes).flat_map(|it| it.args.iter().copied()));
    work.extend(function.blocks.values().flat_map(|it| it.exit.uses()));
    let (mut seen, mut names) = (FxHashSet::default(), Vec::new());
    while let Some(value) = work.pop() {
        match function.producer(value).filter(|_| seen.insert(value)) {
            Some((Op::GlobalAddress { name }, _)) => names.push(function.symbol(name)),
            Some((op, args)) if op.is_pure() => work.extend(args.iter().copied()),
            _ => {}
        }
    }
    names.into_iter()
}

/// What others must know of the binding of something that they only declare.
fn seen_from_outside(binding: &Binding, linkage: Linkage) -> Binding {
    let is_weak = binding.is_weak && linkage == Linkage::Imported && binding.alias_of.is_none();
    Binding { is_weak, is_thread_local: binding.is_thread_local, alias_of: None }
}

/// A function as an import.
pub fn declaration(function: &Function) -> Function {
    let mut declared = Function::new(&function.name);
    for &param in function.params() {
        declared.add_param(declared.entry(), function.ty(param));
    }
    (declared.returns, declared.is_variadic) = (function.returns.clone(), function.is_variadic);
    declared.binding = seen_from_outside(&function.binding, function.linkage);
    declared.linkage = Linkage::Imported;
    declared
}

/// A function whose callers may be among those that are left out.
pub fn exported(mut function: Function) -> Function {
    function.linkage = Linkage::Exported;
    function
}

/// A global as an import. A small constant that only its own file sees is copied if its address cannot matter:
/// it is not shared with what is left out, or it is a literal that is not [`exposed`].
pub fn reference(global: &Global, is_shared: bool, is_exposed: bool) -> Global {
    let Variable { linkage, binding, group, is_unnamed_addr, .. } = &global.variable;
    let is_private = global.space == Space::Constant && *linkage == Linkage::Internal;
    let is_plain = global.size <= MAX_COPIED_BYTES && global.links.is_empty() && group.is_empty();
    if is_private && is_plain && (!is_shared || (*is_unnamed_addr && !is_exposed)) {
        return global.clone();
    }
    let variable = Variable {
        linkage: Linkage::Imported,
        binding: seen_from_outside(binding, *linkage),
        is_unnamed_addr: false,
        group: String::new(),
        section: String::new(),
        ..global.variable.clone()
    };
    Global { name: global.name.clone(), bytes: Vec::new(), links: Vec::new(), variable, ..*global }
}
