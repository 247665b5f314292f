//! Turns stack slots into values.

use rustc_hash::FxHashSet;
use unkern_ir::ssa::Variables;
use unkern_ir::{Block, Build, Emit, Function, Inst, Op, Origin, Space, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

const SLOT_BYTES: u32 = 4;

/// A load or store at a fixed place within one slot.
#[derive(Clone, Copy)]
struct SlotAccess {
    slot: u32,
    byte: u32,
    ty: Type,
    stored: Option<Value>,
    when: Value,
}

/// The integer address of an access to the stack frame.
#[inline]
fn frame_address(function: &Function, inst: Inst) -> Option<Value> {
    let data = &function.insts[inst];
    let pointer = *data.args.first().filter(|_| super::is_access(data.op))?;
    let (op, args) = function
        .producer(pointer)
        .filter(|_| function.ty(pointer).space() == Some(Space::Private))?;
    (op == Op::IntToPtr).then(|| args[0])
}

#[inline]
fn slot_access(function: &Function, inst: Inst) -> Option<SlotAccess> {
    let address = u32::try_from(function.as_constant(frame_address(function, inst)?)?).ok()?;
    let data = &function.insts[inst];
    let (ty, stored, when) = match data.op {
        Op::Load { .. } => (function.ty(data.results[0]), None, data.args[1]),
        Op::Store { .. } => (function.ty(data.args[1]), Some(data.args[1]), data.args[2]),
        _ => return None,
    };
    let (slot, byte) = (address / SLOT_BYTES, address % SLOT_BYTES);
    let fits = [Type::I8, Type::I16, Type::I32].contains(&ty) && byte + ty.bytes() <= SLOT_BYTES;
    fits.then_some(SlotAccess { slot, byte, ty, stored, when })
}

/// Keeps a variable for each slot that `is_tracked`, and removes the accesses that `is_removed`.
fn track(
    function: &mut Function,
    context: &mut Context,
    is_tracked: impl Fn(u32) -> bool,
    is_removed: impl Fn(Inst) -> bool,
) {
    let mut editor = Editor::new(function, context);
    let mut slots = Variables::default();
    editor.retain(|editor, block, inst| {
        let Some(access) =
            slot_access(editor.function, inst).filter(|access| is_tracked(access.slot))
        else {
            return true;
        };
        if access.stored.is_some() || is_removed(inst) {
            perform(editor, &mut slots, block, inst, access);
        }
        !is_removed(inst)
    });
    slots.connect(editor.function, &editor.cfg);
    editor.finish();
}

fn perform(
    editor: &mut Editor,
    slots: &mut Variables,
    block: Block,
    inst: Inst,
    access: SlotAccess,
) {
    let old = slots.read(editor.function, block, access.slot, Type::I32);
    let shift = (access.byte * 8).into();
    let Some(stored) = access.stored else {
        let moved = editor.make_by(Op::Lshr, old, shift);
        let loaded = editor.resize(access.ty, moved);
        return editor.replace(editor.result(inst), loaded);
    };
    let wide = editor.resize(Type::I32, stored);
    let (placed, others) = (
        editor.make_by(Op::Shl, wide, shift),
        editor.make_by(Op::And, old, !(access.ty.mask() << shift)),
    );
    let new = editor.or(placed, others);
    let kept = editor.masked(access.when, new, old);
    slots.write(block, access.slot, kept);
}

/// Promotes each slot that no computed address can reach.
pub(crate) fn promote_slots(function: &mut Function, context: &mut Context) {
    if !function.placed().any(|(_, inst)| slot_access(function, inst).is_some()) {
        return;
    }
    let editor = Editor::new(function, context);
    let mut reached = Vec::new();
    for (_, inst) in editor.insts() {
        let data = &editor.function.insts[inst];
        let is_unknown_pointer = |&result: &Value| {
            editor.ty(result).space() == Some(Space::Private) && data.op == Op::Segment
        };
        if matches!(data.op, Op::Call | Op::Opaque { .. } | Op::Aperture { space: Space::Private })
            || data.results.iter().any(is_unknown_pointer)
        {
            return;
        }
        if let Some(address) = frame_address(editor.function, inst)
            .filter(|_| slot_access(editor.function, inst).is_none())
        {
            let Some((least, most)) = Linear::of(&editor, address).range(&editor) else {
                return;
            };
            let widest = data.args[1..]
                .iter()
                .chain(&data.results)
                .map(|&value| editor.ty(value).bytes())
                .max();
            reached.push(least..most + i128::from(widest.unwrap_or(1)));
        }
    }
    let is_free = |slot: u32| {
        let start = i128::from(slot) * i128::from(SLOT_BYTES);
        reached
            .iter()
            .all(|range| range.end <= start || start + i128::from(SLOT_BYTES) <= range.start)
    };
    let has_free = function
        .placed()
        .any(|(_, inst)| slot_access(function, inst).is_some_and(|access| is_free(access.slot)));
    if has_free {
        track(function, context, is_free, |_| true);
    }
}

/// The accesses that move a whole register, idle lanes included. Only spills do that, and nothing
/// else touches their slots while they are in use.
fn wave_accesses(function: &Function, stores: bool) -> FxHashSet<Inst> {
    let mut found = FxHashSet::default();
    for data in function.blocks.values() {
        let mut previous: Option<(Inst, SlotAccess)> = None;
        for (inst, access) in
            data.insts.iter().filter_map(|&inst| Some((inst, slot_access(function, inst)?)))
        {
            let idle_of = function
                .producer(access.when)
                .filter(|(op, _)| *op == Op::Not)
                .map(|(_, args)| args[0]);
            let is_wanted = |access: &SlotAccess| access.stored.is_some() == stores;
            if is_wanted(&access)
                && (idle_of.is_some() || function.as_constant(access.when) == Some(1))
            {
                found.insert(inst);
                // One register may also move in two steps: its active lanes, and at once the others.
                let is_first_step = |(first, step): &(Inst, SlotAccess)| {
                    is_wanted(step)
                        && step.slot == access.slot
                        && Some(step.when) == idle_of
                        && follows_closely(function, *first, inst)
                };
                found.extend(previous.filter(is_first_step).map(|first| first.0));
            }
            previous = Some((inst, access));
        }
    }
    found
}

/// After inlining, one function's last use of a slot can stand next to another's first.
fn follows_closely(function: &Function, first: Inst, second: Inst) -> bool {
    let origins = [first, second].map(|inst| function.insts[inst].origin);
    matches!(origins, [Origin::Address(a), Origin::Address(b)] if a < b && b - a <= 32)
}

/// Gives each whole-register reload the value that was spilled.
pub(crate) fn forward_wave_loads(function: &mut Function, context: &mut Context) {
    let loads = wave_accesses(function, false);
    let slots: FxHashSet<u32> =
        loads.iter().filter_map(|&inst| Some(slot_access(function, inst)?.slot)).collect();
    if !loads.is_empty() {
        track(function, context, |slot| slots.contains(&slot), |inst| loads.contains(&inst));
    }
}

/// Removes the whole-register spills, once no reload can be left.
pub(crate) fn remove_wave_stores(function: &mut Function, context: &mut Context) {
    let stores = wave_accesses(function, true);
    if stores.is_empty() {
        return;
    }
    let may_reload = function.placed().any(|(_, inst)| {
        let data = &function.insts[inst];
        let is_guarded = |when| {
            function.as_constant(when).is_none()
                && function.producer(when).is_none_or(|(op, _)| op != Op::Not)
        };
        let is_load = matches!(data.op, Op::Load { .. }) && frame_address(function, inst).is_some();
        data.op == Op::Call || (is_load && !is_guarded(data.args[1]))
    });
    if !may_reload {
        let mut editor = Editor::new(function, context);
        editor.retain(|_, _, inst| !stores.contains(&inst));
        editor.finish();
    }
}
