//! Fits the width of accesses to the values that they move.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Build, Emit, Function, Inst, Op, Parameter, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// Merges the two 32-bit accesses that move one 64-bit value.
pub(super) fn merge_access_pairs(function: &mut Function, context: &mut Context) -> bool {
    let mut editor = Editor::new(function, context);
    let mut is_joined: SecondaryMap<Value, Option<Value>> = editor.function.per_value();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Join)) {
        let args = &editor.function.insts[inst].args;
        is_joined[args[0]] = Some(args[1]);
    }
    let accesses = editor.insts_of(|op| !op.is_pure());
    let mut partners: SecondaryMap<Inst, Option<Inst>> = editor.function.per_inst();
    let mut is_paired: SecondaryMap<Inst, bool> = editor.function.per_inst();
    for window in accesses.windows(2) {
        let [(block, first), (other, second)] = [window[0], window[1]];
        if block == other && !is_paired[first] && are_halves(&mut editor, first, second, &is_joined)
        {
            (partners[second], is_paired[first], is_paired[second]) = (Some(first), true, true);
        }
    }
    editor.retain_among(super::is_access, |editor, _, inst| {
        let Some(first) = partners[inst] else { return !is_paired[inst] };
        let ((_, upper), (op, mut args)) = (editor.visit(inst), editor.visit(first));
        if matches!(op, Op::Load { .. }) {
            let whole = editor.make(op, Type::I64, &args);
            let halves = [editor.low(whole), editor.high(whole)];
            [first, inst]
                .into_iter()
                .zip(halves)
                .for_each(|(load, half)| editor.replace(editor.result(load), half));
        } else {
            args[1] = editor.join(args[1], upper[1]);
            editor.emit(op, &args, &[]);
        }
        false
    });
    editor.finish()
}

fn are_halves(
    editor: &mut Editor,
    first: Inst,
    second: Inst,
    is_joined: &SecondaryMap<Value, Option<Value>>,
) -> bool {
    let ((op, lower), (other, upper)) = (editor.visit(first), editor.visit(second));
    let (low, high) = match op {
        _ if op != other || lower.last() != upper.last() => return false,
        Op::Load { .. } => (editor.result(first), editor.result(second)),
        Op::Store { .. } => (lower[1], upper[1]),
        _ => return false,
    };
    let base_of = |pointer| editor.binary(Op::PtrAdd, pointer).map_or(pointer, |step| step.0);
    let base = base_of(lower[0]);
    if [low, high].map(|half| editor.ty(half)) != [Type::I32; 2] || base != base_of(upper[0]) {
        return false;
    }
    let is_one_value = is_joined[low] == Some(high)
        || editor
            .unary(Op::High, high)
            .is_some_and(|whole| editor.unary(Op::Trunc, low) == Some(whole))
        || (matches!(op, Op::Store { .. })
            && crate::values::widen::is_carry_pair(editor, low, high));
    if !is_one_value && !points_to_wide_elements(editor, base) {
        return false;
    }
    let [start, end] = [lower[0], upper[0]].map(|pointer| Linear::of_pointer(editor, pointer).1);
    end.distance_from(&start) == Some(4) && (is_one_value || start.constant % 8 == 0)
}

fn points_to_wide_elements(editor: &Editor, base: Value) -> bool {
    editor
        .function
        .declared(base)
        .and_then(Parameter::builtin_type)
        .is_some_and(|(ty, _)| ty.element_bits() == 64)
}

/// Splits each word that is loaded through a pointer to `half` into its two elements.
pub(super) fn split_half_loads(function: &mut Function, context: &mut Context) {
    let is_half =
        |parameter: &Parameter| parameter.builtin_type().is_some_and(|it| it.0 == Type::F16);
    if !function.kernel.iter().flat_map(|kernel| &kernel.parameters).any(is_half) {
        return;
    }
    let mut editor = Editor::new(function, context);
    editor.retain_among(super::is_access, |editor, _, inst| {
        let (Op::Load { volatile: false }, args) = editor.visit(inst) else { return true };
        let base = editor.binary(Op::PtrAdd, args[0]).map_or(args[0], |(base, _)| base);
        let declared = editor.function.declared(base).and_then(Parameter::builtin_type);
        if editor.ty(editor.result(inst)) != Type::I32
            || declared.is_none_or(|(ty, _)| ty != Type::F16)
        {
            return true;
        }
        let two = editor.constant(editor.ty(base).int(), 2);
        let upper = editor.ptr_add(args[0], two);
        let [low, high] =
            [args[0], upper].map(|place| editor.load_with(Type::I16, false, place, args[1]));
        let whole = editor.join(low, high);
        editor.replace(editor.result(inst), whole);
        false
    });
    editor.finish();
}
