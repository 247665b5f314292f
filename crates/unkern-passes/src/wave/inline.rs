//! Inlines calls. For a callee that stays a function, the module has a thunk or a declaration meanwhile.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{
    Appender, Block, Build, Edge, Exit, Function, Inst, Module, Op, Origin, Value, host_call,
};

use crate::Context;
use crate::calls::FRAME_POINTER_NAME;
use crate::edit::{Editor, simplify};
use crate::pipeline::table::FOLLOW_SPILLS;

/// Deeper calls, which are recursive in practice, stay calls.
const MAX_DEPTH: usize = 16;
const MAX_INSTS: usize = 1 << 20;
/// Constant arguments can end a recursion. Any other only grows, so it gets few ops.
const MAX_RECURSIVE_INSTS: usize = 1 << 13;

pub(crate) fn inline_calls(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    let (mut recursive, mut recursive_insts) = (FxHashMap::default(), 0);
    for _ in 0..MAX_DEPTH {
        let (mut changed, mut results) = (false, FxHashMap::default());
        // Last first, so that splitting a block leaves the earlier calls where they were found.
        let callees = likely_callees(function, module, context);
        for (block, call) in calls(function).into_iter().rev() {
            let Some(&callee) = callees.get(&call) else { continue };
            if *recursive
                .entry(&callee.name)
                .or_insert_with(|| callee.has_op(Op::Call) && is_recursive(callee, module))
            {
                recursive_insts += callee.insts.len();
                if recursive_insts > MAX_RECURSIVE_INSTS.max(2 * callee.insts.len()) {
                    continue;
                }
            }
            if function.insts.len() < MAX_INSTS && fits(function, call, callee) {
                results.extend(inline(function, block, call, callee));
                changed = true;
            }
        }
        if !changed {
            return;
        }
        replace_results(function, &results);
        simplify(function, context);
        context.compact(function);
    }
}

/// Inlines these functions of one work-item, for an analysis that must see their accesses. The calls
/// must have no guards left. Says whether none stays, as one does in a recursion.
pub(crate) fn inline_work_item_calls(
    function: &mut Function,
    callees: &FxHashMap<&str, &Function>,
) -> bool {
    let limit = function.insts.len()
        + MAX_RECURSIVE_INSTS.max(4 * callees.values().map(|it| it.insts.len()).sum::<usize>());
    for depth in 0.. {
        let calls = direct_calls(function, |name| callees.get(name).copied());
        if calls.is_empty() || depth == MAX_DEPTH || depth > 1 && function.insts.len() > limit {
            return calls.is_empty();
        }
        inline_all(function, calls);
    }
    false
}

/// Inlines the thunks that are called by name. That comes before all else, so that a mask which a
/// callee keeps is never taken for a number.
pub(crate) fn inline_thunks(function: &mut Function, context: &mut Context) {
    let is_thunk = |it: &&Function| it.blocks.len() == 1 && it.has_op(Op::CallIf);
    let mut calls = direct_calls(function, |name| context.module.function(name).filter(is_thunk));
    calls.retain(|&(_, call, thunk)| {
        function.insts[call].op == Op::Call && fits(function, call, thunk)
    });
    if !calls.is_empty() {
        inline_all(function, calls);
        context.invalidate();
    }
}

type CallSite<'m> = (Block, Inst, &'m Function);

fn direct_calls<'m>(
    function: &Function,
    callee: impl Fn(&str) -> Option<&'m Function>,
) -> Vec<CallSite<'m>> {
    let site = |(block, call)| {
        Some((block, call, callee(function.direct_call(&function.insts[call])?.0)?))
    };
    function.placed().filter_map(site).collect()
}

/// Last first, so that splitting a block leaves the earlier calls where they were found.
fn inline_all(function: &mut Function, calls: Vec<CallSite>) {
    let inlined = calls
        .into_iter()
        .rev()
        .flat_map(|(block, call, callee)| inline(function, block, call, callee));
    let results = FxHashMap::from_iter(inlined);
    replace_results(function, &results);
}

/// A result may stand for an argument, which an earlier call has given in turn.
fn replace_results(function: &mut Function, results: &FxHashMap<Value, Value>) {
    function.map_uses(|value| {
        std::iter::successors(Some(value), |it| results.get(it).copied()).last().unwrap_or(value)
    });
}

/// Whether a function names itself, or names one that leads back to it.
fn is_recursive(start: &Function, module: &Module) -> bool {
    let (mut pending, mut seen) = (vec![start], FxHashSet::default());
    while let Some(function) = pending.pop() {
        for data in function.insts.values() {
            if let Op::FunctionAddress { name } = data.op
                && seen.insert(function.symbol(name))
            {
                pending.extend(module.function(function.symbol(name)));
            }
        }
    }
    seen.contains(&*start.name)
}

fn calls(function: &Function) -> Vec<(Block, Inst)> {
    function.placed().filter(|&(_, inst)| function.insts[inst].op == Op::Call).collect()
}

/// A target often waits in a register that earlier calls must preserve. A copy in which calls
/// change nothing shows it, and [`inline`] leaves a check of that guess.
fn likely_callees<'m>(
    function: &Function,
    module: &'m Module,
    context: &Context,
) -> FxHashMap<Inst, &'m Function> {
    if calls(function).is_empty() {
        return FxHashMap::default();
    }
    let (mut copy, mut context) = (function.clone(), context.scratch());
    let mut editor = Editor::new(&mut copy, &mut context);
    for (_, call) in calls(function) {
        let data = &function.insts[call];
        if function.types(&data.results) == function.types(&data.args[1..]) {
            data.results
                .iter()
                .zip(&data.args[1..])
                .for_each(|(&result, &arg)| editor.replace(result, arg));
        }
    }
    editor.finish();
    let callee = |copy: &Function, call: Inst| match copy.producer(copy.insts[call].args[0])? {
        (Op::FunctionAddress { name }, _) => Some((call, module.function(copy.symbol(name))?)),
        _ => None,
    };
    if calls(&copy).into_iter().any(|(_, call)| callee(&copy, call).is_none()) {
        FOLLOW_SPILLS.run(&mut copy, &mut context);
    }
    calls(&copy).into_iter().filter_map(|(_, call)| callee(&copy, call)).collect()
}

fn fits(function: &Function, call: Inst, callee: &Function) -> bool {
    let data = &function.insts[call];
    // A kernel would share a struct with its caller, where it should get a copy.
    let takes_struct = || {
        callee.params().iter().any(|&it| callee.ty(it).space() == Some(unkern_ir::Space::Private))
    };
    (callee.kernel.is_none() || (callee.wave_size.is_none() && !takes_struct()))
        && callee.linkage != unkern_ir::Linkage::Imported
        && callee.wave_size == function.wave_size
        && callee.types(callee.params()) == function.types(&data.args[1..])
        && *callee.returns == *function.types(&data.results)
}

/// Gives each result of the call with the value that must take its place.
fn inline(
    function: &mut Function,
    block: Block,
    call: Inst,
    callee: &Function,
) -> Vec<(Value, Value)> {
    let data = function.insts[call].clone();
    let (address, arguments) =
        data.args[usize::from(data.op == Op::CallIf)..].split_first().expect("it has a callee");
    let (start, after) = (function.add_block(), function.add_block());
    let position = function.blocks[block]
        .insts
        .iter()
        .rposition(|&inst| inst == call)
        .expect("it stands here");
    function.blocks[after].insts = function.blocks[block].insts.split_off(position + 1);
    function.blocks[block].insts.pop();
    let enter = Exit::Jump(Edge { target: start, args: arguments.to_vec() });
    function.blocks[after].exit = std::mem::replace(&mut function.blocks[block].exit, enter);
    function.blocks[after].exit_origin =
        std::mem::replace(&mut function.blocks[block].exit_origin, data.origin);

    let name = function.intern_symbol(&callee.name);
    let text = function.intern_symbol("a call whose target may change");
    let mut before = Appender { function, block, origin: data.origin };
    let expected = before.function_address(name);
    let differs = before.ne(*address, expected);
    before.opaque(&[], text, differs, &[]);

    for copied in function.copy_from(callee, start) {
        // A thunk's ops stand for the call.
        for &inst in &function.blocks[copied].insts {
            if function.insts[inst].origin == Origin::Unknown {
                function.insts[inst].origin = data.origin;
            }
        }
        if let Exit::Return(values) = &mut function.blocks[copied].exit {
            function.blocks[copied].exit =
                Exit::Jump(Edge { target: after, args: std::mem::take(values) });
        }
    }
    callee.gaps.iter().for_each(|gap| function.add_gap(gap));
    let results = data.results.iter().zip(&callee.returns);
    let mut results =
        Vec::from_iter(results.map(|(&result, &ty)| (result, function.add_param(after, ty))));
    // At `-O0`, the code of a host call may keep the frame pointer where only its model can follow.
    // So the caller goes on with its own, under a check that the model or the passes remove.
    if function.kernel.as_ref().is_some_and(host_call::is_used_by)
        && callee.types(callee.params())[..] == callee.returns[..]
        && let Some(at) =
            callee.params().iter().position(|&it| callee.name_of(it) == Some(FRAME_POINTER_NAME))
    {
        let text = function.intern_symbol("a call that may change the frame pointer");
        let rest = std::mem::take(&mut function.blocks[after].insts);
        let mut code = Appender { function, block: after, origin: data.origin };
        let differs = code.ne(std::mem::replace(&mut results[at].1, arguments[at]), arguments[at]);
        code.opaque(&[], text, differs, &[]);
        function.blocks[after].insts.extend(rest);
    }
    results
}
