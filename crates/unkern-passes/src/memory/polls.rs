//! Makes volatile the loads by which a loop waits for another wave, and the stores that only another can see.
//!
//! Local memory needs no special instruction for that, so only the loop shows it: a test that ends it
//! depends on nothing but loads from fixed places. A compiler would lift a plain load out of such a loop.
//! The mark never changes a result.

use rustc_hash::FxHashSet;
use unkern_ir::{Block, Exit, Function, Inst, InstData, Op, Space, Value};

use crate::Context;
use crate::analysis::facts::is_logic;
use crate::edit::Editor;

/// The most values that a test may be made of.
const MAX_VALUES: usize = 32;

pub(crate) fn mark_polls(function: &mut Function, context: &mut Context) {
    let editor = Editor::new(function, context);
    let (function, cfg) = (&*editor.function, &editor.cfg);
    let mut homes = function.per_inst();
    function.placed().for_each(|(block, inst)| homes[inst] = Some(block));
    let group = function.kernel.as_ref().map(|it| it.largest_group());
    let is_one_wave = group.zip(function.wave_size).is_some_and(|(group, wave)| group <= wave);
    let mut polls = Vec::new();
    for &block in &cfg.order {
        polls.extend(overwritten(function, block));
        let Some(header) = cfg.loops().innermost(block) else { continue };
        let Exit::Branch(test, edges) = &function.blocks[block].exit else { continue };
        let is_inside = |block: Block| cfg.loops().contains(header, block);
        let changes = |value: Value| {
            function
                .inst_of(value)
                .map_or(function.block_of(value), |it| homes[it])
                .is_some_and(is_inside)
        };
        let effects = || {
            let insts = cfg.loop_blocks(header).flat_map(|it| &function.blocks[it].insts);
            insts.map(|&it| &function.insts[it]).filter(|it| it.op.has_side_effects())
        };
        if edges.iter().all(|it| is_inside(it.target)) {
            continue;
        }
        let mut found = polled(function, *test, &changes);
        // The test may also count what it sees. No compiler leaves such a load in a loop that cannot change it.
        let is_invariant = |&inst: &Inst| {
            let InstData { op, args, .. } = &function.insts[inst];
            *op == Op::Load { volatile: false }
                && function.ty(args[0]).space() == Some(Space::Local)
                && !args.iter().any(|&it| changes(it))
        };
        let mut invariant =
            function.blocks[block].insts.iter().copied().filter(is_invariant).peekable();
        if invariant.peek().is_some() && effects().all(|it| matches!(it.op, Op::Load { .. })) {
            found.extend(invariant);
        }
        // If the group is one wave, its own lanes end such a loop, and get their barriers back.
        let space_of = |data: &InstData| function.ty(*data.args.first()?).space();
        found.retain(|&load| {
            let space = space_of(&function.insts[load]);
            let writes = |it: &InstData| !matches!(it.op, Op::Load { .. }) && space_of(it) == space;
            !is_one_wave || !effects().any(writes)
        });
        if !found.is_empty() && effects().all(|it| it.op != Op::Barrier) {
            polls.extend(found);
        }
    }
    for &access in &polls {
        if let Op::Load { volatile } | Op::Store { volatile } =
            &mut editor.function.insts[access].op
        {
            *volatile = true;
        }
    }
    if !polls.is_empty() {
        editor.context.invalidate();
    }
}

/// The stores of a block that the very next effect overwrites, each with that one.
fn overwritten(function: &Function, block: Block) -> impl Iterator<Item = Inst> {
    let place = |inst: Inst| match function.insts[inst] {
        InstData { op: Op::Store { volatile: false }, ref args, .. }
            if is_shared(function, args[0]) =>
        {
            Some((args[0], function.ty(args[1]), args[2]))
        }
        _ => None,
    };
    let effects =
        function.blocks[block].insts.iter().copied().filter(|&it| !function.insts[it].op.is_pure());
    let pairs = effects.clone().zip(effects.skip(1));
    pairs
        .filter(move |&(a, b)| place(a).is_some_and(|it| place(b) == Some(it)))
        .flat_map(<[Inst; 2]>::from)
}

fn is_shared(function: &Function, pointer: Value) -> bool {
    matches!(function.ty(pointer).space(), Some(Space::Local | Space::Global))
}

/// The loads behind those parts of a test that nothing else in the loop `changes`.
fn polled(function: &Function, test: Value, changes: &impl Fn(Value) -> bool) -> Vec<Inst> {
    let (mut found, mut seen, mut parts) = (Vec::new(), FxHashSet::default(), vec![test]);
    while let Some(part) = parts.pop().filter(|_| seen.len() < MAX_VALUES) {
        match function.producer(part) {
            _ if !seen.insert(part) => {}
            Some((op, args)) if is_logic(op) => parts.extend(args),
            _ => found.extend(loads(function, part, changes).into_iter().flatten()),
        }
    }
    found
}

/// `None` if the value also depends on what an earlier iteration left.
fn loads(function: &Function, value: Value, changes: &impl Fn(Value) -> bool) -> Option<Vec<Inst>> {
    let (mut found, mut work) = (Vec::new(), vec![value]);
    for _ in 0..MAX_VALUES {
        let Some(value) = work.pop() else { return Some(found) };
        if changes(value) {
            let inst = function.inst_of(value)?;
            let data = &function.insts[inst];
            match data.op {
                Op::Load { volatile } => {
                    found.extend((!volatile && is_shared(function, data.args[0])).then_some(inst))
                }
                op => op.is_pure().then_some(())?,
            }
            work.extend(data.args.iter().take(if data.op.is_pure() { usize::MAX } else { 1 }));
        }
    }
    None
}
