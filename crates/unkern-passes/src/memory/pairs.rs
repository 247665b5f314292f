//! Fits the width of accesses to the values that they move.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Block, Build, Emit, Function, Inst, InstData, Op, Parameter, Type, Value};

use crate::Context;
use crate::analysis::copies::Copies;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// Merges the two 32-bit accesses that move one 64-bit value.
pub(crate) fn merge_access_pairs(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut is_joined: SecondaryMap<Value, Option<Value>> = editor.function.per_value();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Join)) {
        let args = &editor.function.insts[inst].args;
        is_joined[args[0]] = Some(args[1]);
    }
    let accesses = editor.insts_of(|op| !op.is_pure());
    let is_wide = pointers_to_wide_elements(&editor, &accesses);
    let mut partners: SecondaryMap<Inst, Option<Inst>> = editor.function.per_inst();
    let mut is_paired: SecondaryMap<Inst, bool> = editor.function.per_inst();
    for window in accesses.windows(2) {
        let [(block, first), (other, second)] = [window[0], window[1]];
        if block == other
            && !is_paired[first]
            && are_halves(&mut editor, first, second, &is_joined, &is_wide)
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
    editor.finish();
}

fn are_halves(
    editor: &mut Editor,
    first: Inst,
    second: Inst,
    is_joined: &SecondaryMap<Value, Option<Value>>,
    is_wide: &SecondaryMap<Value, bool>,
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
    if !is_one_value && !is_wide[base] {
        return false;
    }
    let [start, end] = [lower[0], upper[0]].map(|pointer| Linear::of_pointer(editor, pointer).1);
    end.distance_from(&start) == Some(4) && (is_one_value || start.constant % 8 == 0)
}

/// The pointers whose elements all have 64 bits. Where no declaration tells, some accesses must be
/// that wide, and none may move a dword by itself.
fn pointers_to_wide_elements(
    editor: &Editor,
    accesses: &[(Block, Inst)],
) -> SecondaryMap<Value, bool> {
    let function = &*editor.function;
    let mut copies = Copies::of(function, |op| op == Op::PtrAdd);
    let mut verdicts: SecondaryMap<Value, Option<bool>> = function.per_value();
    let accesses: Vec<_> = accesses
        .iter()
        .map(|it| &function.insts[it.1])
        .filter(|it| super::is_access(it.op))
        .collect();
    for run in accesses.chunk_by(|a, b| a.origin == b.origin) {
        let moved =
            |data: &InstData| function.ty(data.results.first().copied().unwrap_or(data.args[1]));
        let verdict = &mut verdicts[copies.leader(run[0].args[0])];
        match run.iter().map(|data| moved(data).bits()).sum::<u32>() % 64 {
            0 if moved(run[0]).bits() == 64 => _ = verdict.get_or_insert(true),
            0 => {}
            _ => *verdict = Some(false),
        }
    }
    for &param in function.params() {
        if let Some(is_wide) = function.declared(param).and_then(has_wide_elements) {
            verdicts[copies.leader(param)] = Some(is_wide);
        }
    }
    let mut is_wide = function.per_value();
    for value in copies.values().filter(|&value| function.ty(value).space().is_some()) {
        is_wide[value] = verdicts[copies.leader(value)] == Some(true);
    }
    is_wide
}

fn has_wide_elements(declared: &Parameter) -> Option<bool> {
    let Some(layout) = &declared.layout else {
        return Some(declared.builtin_type()?.0.element_bits() == 64);
    };
    Some(layout.members.iter().all(|(_, member)| has_wide_elements(member) == Some(true)))
}

/// Splits each word that is loaded through a pointer to `half` into its two elements.
pub(crate) fn split_half_loads(function: &mut Function, context: &mut Context) {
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
