//! Finds the slots of a frame that is a segment of its own, as a GPU's private memory is.
//!
//! An offset there is a constant address. Any other address reaches only the range that its known
//! bits allow, and a callee or a generic pointer may reach everything.

use std::collections::BTreeSet;

use unkern_ir::{Build, Emit, Function, Inst, Op, Space, Type, Value};

use super::{Access, Pieces, mem2reg, slots};
use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::{self, Editor};
use crate::memory::is_access;
use crate::recover::{at_entry, rewrite};

/// A slot holds one register.
pub(super) const SLOT_BYTES: u32 = 4;

/// A load or store at a fixed place within one slot.
#[derive(Clone, Copy)]
pub(crate) struct SlotAccess {
    pub slot: u32,
    byte: u32,
    pub stored: Option<Value>,
    pub when: Value,
}

/// The integer address of an access to the stack frame.
#[inline]
pub(crate) fn frame_address(function: &Function, inst: Inst) -> Option<Value> {
    let data = &function.insts[inst];
    let pointer = *data.args.first().filter(|_| is_access(data.op))?;
    let (op, args) = function
        .producer(pointer)
        .filter(|_| function.ty(pointer).space() == Some(Space::Private))?;
    (op == Op::IntToPtr).then(|| args[0])
}

#[inline]
pub(crate) fn slot_access(function: &Function, inst: Inst) -> Option<SlotAccess> {
    let address = u32::try_from(function.as_constant(frame_address(function, inst)?)?).ok()?;
    i32::try_from(address.checked_add(SLOT_BYTES)?).ok()?;
    let data = &function.insts[inst];
    let (ty, stored, when) = match data.op {
        Op::Load { .. } => (function.ty(data.results[0]), None, data.args[1]),
        Op::Store { .. } => (function.ty(data.args[1]), Some(data.args[1]), data.args[2]),
        _ => return None,
    };
    let (slot, byte) = (address / SLOT_BYTES, address % SLOT_BYTES);
    let fits = [Type::I8, Type::I16, Type::I32].contains(&ty) && byte + ty.bytes() <= SLOT_BYTES;
    fits.then_some(SlotAccess { slot, byte, stored, when })
}

/// Promotes each slot that `is_tracked`. An access that is not `is_removed` stays in the frame, and a
/// store among those writes the variable too.
pub(crate) fn track(
    function: &mut Function,
    context: &mut Context,
    is_tracked: impl Fn(u32) -> bool,
    is_removed: impl Fn(Inst) -> bool,
) {
    let tracked =
        |function: &Function, inst| slot_access(function, inst).filter(|it| is_tracked(it.slot));
    let start = |access: SlotAccess| (access.slot * SLOT_BYTES) as i32;
    let slots =
        slots(function.placed().filter_map(|it| tracked(function, it.1)).map(|it| Access {
            bytes: start(it)..start(it) + SLOT_BYTES as i32,
            is_read: it.stored.is_none(),
            is_written: it.stored.is_some(),
            is_block: false,
        }));
    if slots.is_empty() {
        return;
    }
    let pointer = context.pointers.pointer(Space::Private);
    let pieces = at_entry(function, |code| Pieces::of(code, pointer, SLOT_BYTES, slots.iter()));
    rewrite(function, |code, inst| {
        let Some(access) = tracked(code.function, inst) else { return true };
        let offset = start(access) + access.byte as i32;
        let place = pieces.address(code, offset, offset).expect("its slot has a variable");
        if let Some(stored) = access.stored {
            code.emit(Op::Store { volatile: false }, &[place, stored, access.when], &[]);
            return !is_removed(inst);
        } else if is_removed(inst) {
            let load = &mut code.function.insts[inst];
            (load.op, load.args[0]) = (Op::Load { volatile: false }, place);
        }
        true
    });
    mem2reg::promote_registers(function, SLOT_BYTES);
    edit::simplify(function, context);
}

/// The address of a load or store that a slot can stand for.
pub(crate) fn fixed_address(function: &Function, inst: Inst) -> Option<u32> {
    slot_access(function, inst).map(|access| access.slot * SLOT_BYTES + access.byte)
}

/// Promotes all of a callee's slots, once. Each starts as `unknown`, since a caller may have filled it.
pub(crate) fn promote_frame(function: &mut Function, context: &mut Context) {
    let slots = function.placed().filter_map(|(_, inst)| Some(slot_access(function, inst)?.slot));
    let (slots, name) = (BTreeSet::from_iter(slots), function.name.clone());
    let what = function.intern_symbol(&name);
    at_entry(function, |code| {
        for slot in slots {
            let (address, initial) = (code.word(slot * SLOT_BYTES), code.unknown(Type::I32, what));
            let pointer = code.int_to_ptr(context.pointers.pointer(Space::Private), address);
            code.store(pointer, initial);
        }
    });
    track(function, context, |_| true, |_| true);
}

/// The bytes that an access to the frame can touch, if its known bits bound them.
pub(super) fn reach(editor: &Editor, inst: Inst) -> Option<std::ops::Range<i128>> {
    let (data, address) = (&editor.function.insts[inst], frame_address(editor.function, inst)?);
    let (least, most) = Linear::of(editor, address).range(editor)?;
    let widest = data.args[1..].iter().chain(&data.results).map(|&it| editor.ty(it).bytes()).max();
    Some(least..most + i128::from(widest.unwrap_or(1)))
}

/// Promotes each slot of a kernel that no computed address can reach.
pub(crate) fn promote_slots(function: &mut Function, context: &mut Context) {
    if !function.is_launched()
        || !function.placed().any(|(_, inst)| slot_access(function, inst).is_some())
    {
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
            || data.op == Op::CallIf
                && data.args.iter().any(|&it| editor.ty(it).space() == Some(Space::Private))
        {
            return;
        }
        if frame_address(editor.function, inst).is_some()
            && slot_access(editor.function, inst).is_none()
        {
            let Some(bytes) = reach(&editor, inst) else { return };
            reached.push(bytes);
        }
    }
    let is_free = |slot: u32| {
        let start = i128::from(slot) * i128::from(SLOT_BYTES);
        reached
            .iter()
            .all(|range| range.end <= start || start + i128::from(SLOT_BYTES) <= range.start)
    };
    track(function, context, is_free, |_| true);
}
