//! Follows whole registers through the stack slots that they were spilled to.
//!
//! Such a register holds scalars in its lanes, so it must be a value again before the wave form ends,
//! and before it is known what computed addresses reach.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Function, Inst, Op, Origin};

use crate::Context;
use crate::edit::Editor;
use crate::recover::frames::segment::{SlotAccess, frame_address, slot_access, track};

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

/// Before LLVM 20, `-O0` code also spills and reloads such a register in its active lanes alone. The
/// others keep their scalars, so the register is as it was.
pub(crate) fn forward_partial_reloads(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let (mut home, mut spilled) = (None, FxHashMap::default());
    editor.retain_among(
        |op| !op.is_pure(),
        |editor, block, inst| {
            let (op, access) = (editor.visit(inst).0, slot_access(editor.function, inst));
            let may_write = op.has_side_effects() && access.is_none();
            if home.replace(block) != Some(block) || may_write {
                spilled.clear();
            }
            let Some(SlotAccess { slot, stored, when, .. }) = access else { return true };
            if let Some(value) = stored {
                let has_lanes = editor.node(value).is_some_and(|it| it.op == Op::WriteLane);
                spilled.insert(slot, has_lanes.then_some((value, when)));
            } else if let Some(&Some((value, guard))) = spilled.get(&slot)
                && (guard, editor.ty(value)) == (when, editor.ty(editor.result(inst)))
            {
                editor.replace(editor.result(inst), value);
                return false;
            }
            true
        },
    );
    editor.finish();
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
