//! Chooses the callees of a typed kernel that stay functions.

use std::sync::Arc;

use unkern_ir::{CallGraph, Function, Linkage, Module, Op, Space, Type, part};

use super::in_launch;
use crate::pipeline::{Stage, advance};
use crate::recover::insts;
use crate::{Context, Options};

/// Takes the callees that can stay through the `spills` stage, callees first. Each leaves a
/// declaration in the module, so that nothing inlines it.
pub(crate) fn keep_callees(
    module: &mut Module,
    root: usize,
    options: &Options,
) -> Vec<(usize, Function)> {
    let graph = CallGraph::new(module, root);
    let mut kernel = module.functions[root].kernel.clone().expect("the root is a kernel");
    let has_handles = module.functions[root].has_handles();
    let has_body = |function: &Function| function.linkage != Linkage::Imported;
    for callee in module.functions.iter_mut().filter(|it| it.is_kept()) {
        callee.linkage = Linkage::Exported;
    }
    let (mut shared, mut kept) =
        (Arc::new(std::mem::replace(module, Module::new("", module.pointers))), Vec::new());
    for component in graph.components.iter().filter(|it| !it.contains(&root)) {
        let functions = &mut Arc::make_mut(&mut shared).functions;
        if !component
            .iter()
            .all(|&at| has_body(&functions[at]) && has_plain_signature(&functions[at], has_handles))
        {
            continue;
        }
        let hide = |&at: &usize| {
            let declaration = part::declaration(&functions[at]);
            (at, std::mem::replace(&mut functions[at], declaration))
        };
        let originals: Vec<_> = component.iter().map(hide).collect();
        let mut trials = originals.clone();
        let stays = trials.iter_mut().all(|(_, trial)| {
            let context = &mut Context::new(shared.clone(), options);
            in_launch(trial, &mut kernel, |it| advance(it, context, &[Stage::Spills]));
            hoist_variables(trial);
            stands_alone(trial, |name| {
                graph.indices.get(name).is_none_or(|&at| !has_body(&shared.functions[at]))
            })
        });
        if stays {
            kept.extend(trials);
        } else {
            let functions = &mut Arc::make_mut(&mut shared).functions;
            originals.into_iter().for_each(|(at, original)| functions[at] = original);
        }
    }
    *module = Arc::unwrap_or_clone(shared);
    module.functions[root].kernel = Some(kernel);
    kept
}

/// A generic pointer gets its space only from the caller, and an image its type.
fn has_plain_signature(function: &Function, among_handles: bool) -> bool {
    let is_plain = |ty: &Type| match ty.space() {
        Some(Space::Global | Space::Constant) => !among_handles,
        space => space != Some(Space::Generic) && !ty.is_vector(),
    };
    !function.is_variadic
        && function.types(function.params()).iter().chain(&function.returns).all(is_plain)
}

/// Only a kernel has local memory and launch tables, and only inlining resolves a call through a pointer.
fn stands_alone(function: &Function, is_declared: impl Fn(&str) -> bool) -> bool {
    insts(function).all(|data| match data.op {
        Op::Call => function.direct_call(data).is_some_and(|(name, _)| is_declared(name)),
        Op::GlobalAddress { .. } => function.ty(data.results[0]).space() != Some(Space::Local),
        op => !matches!(op, Op::Opaque { .. } | Op::LaunchTable { .. }),
    })
}

/// The variables of an inlined function become the caller's own.
fn hoist_variables(function: &mut Function) {
    let is_fixed = |&(_, inst): &(_, unkern_ir::Inst)| {
        let data = &function.insts[inst];
        matches!(data.op, Op::Allocate { .. }) && function.as_constant(data.args[0]).is_some()
    };
    let (entry, fixed) = (function.entry(), Vec::from_iter(function.placed().filter(is_fixed)));
    for (block, inst) in fixed.into_iter().filter(|it| it.0 != entry) {
        function.blocks[block].insts.retain(|&it| it != inst);
        function.blocks[entry].insts.insert(0, inst);
    }
}
