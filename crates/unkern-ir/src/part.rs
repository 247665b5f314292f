//! For a module that holds only some functions of a program, and declares what they name.

use crate::{Binding, Function, Global, Linkage, Op, Space, Variable};

/// A constant of up to this size is shown with a function that uses it.
const MAX_COPIED_BYTES: u64 = 4096;

/// The functions and globals that a function names.
pub fn symbols(function: &Function) -> impl Iterator<Item = &str> {
    function.insts.values().filter_map(|it| match it.op {
        Op::FunctionAddress { name } | Op::GlobalAddress { name } => Some(function.symbol(name)),
        _ => None,
    })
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

/// A global as an import. A small constant that only its own file sees, such as a string, is copied.
pub fn reference(global: &Global) -> Global {
    let Variable { linkage, binding, group, .. } = &global.variable;
    let is_literal = global.space == Space::Constant && *linkage == Linkage::Internal;
    if is_literal && global.size <= MAX_COPIED_BYTES && global.links.is_empty() && group.is_empty()
    {
        return global.clone();
    }
    let variable = Variable {
        linkage: Linkage::Imported,
        binding: seen_from_outside(binding, *linkage),
        group: String::new(),
        section: String::new(),
        ..global.variable.clone()
    };
    Global { name: global.name.clone(), bytes: Vec::new(), links: Vec::new(), variable, ..*global }
}
