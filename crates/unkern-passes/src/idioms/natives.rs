//! Names the `native_` functions that are a hardware estimate and a product.

use std::f64::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};

use unkern_ir::Approximation::{self, Exp2, Log2};
use unkern_ir::{Build, Builtin, Flavour, Function, Op, Type, Value};

use crate::Context;
use crate::analysis::uses::Use;
use crate::edit::Editor;
use crate::rules::FOLD_FUNCTION;

pub(crate) fn name_natives(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut found = Vec::new();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Fmul | Op::Approximate { .. })) {
        let value = editor.result(inst);
        if editor.ty(value) == Type::F32 {
            found.extend(native(&editor, value).map(|native| (inst, native)));
        }
    }
    if found.is_empty() {
        return;
    }
    let uses = editor.context.uses(editor.function);
    for (inst, Native { function, mut operands, inner }) in found {
        // Code that goes on to correct an estimate counts on just how it errs.
        let corrects = |place: &Use| {
            matches!(*place, Use::Operand(user, _) if matches!(
                editor.function.insts[user].op,
                Op::Round { .. } | Op::Ftos | Op::Ftou | Op::Ldexp | Op::DivFixup
            ))
        };
        let value = editor.result(inst);
        if uses.of(inner).len() == 1 && !uses.of(value).iter().any(corrects) {
            editor.visit(inst);
            let op = Op::Builtin { function, flavour: Flavour::Native };
            // The hardware knows no denormals, and another device's `native_` function may.
            let keeps_denormals = !editor.function.floats.flushes(Type::F32);
            if keeps_denormals && !matches!(function, Builtin::Exp | Builtin::Exp10) {
                operands[0] = editor.flush(operands[0]);
            }
            let mut named = editor.make(op, Type::F32, &operands);
            if keeps_denormals && !matches!(function, Builtin::Log | Builtin::Log10) {
                named = editor.flush(named);
            }
            editor.replace(value, named);
            editor.context.count(FOLD_FUNCTION);
        }
    }
    editor.finish();
}

struct Native {
    function: Builtin,
    operands: Vec<Value>,
    /// The first of its two steps.
    inner: Value,
}

fn native(editor: &Editor, value: Value) -> Option<Native> {
    let estimated =
        |function: Approximation, value: Value| editor.unary(Op::Approximate { function }, value);
    let is = |value, number: f64| editor.is(value, Type::F32.rounded(number));
    let exponent = estimated(Exp2, value);
    let product = editor.node(exponent.unwrap_or(value)).filter(|node| node.op == Op::Fmul)?;
    product.both_ways().into_iter().find_map(|(factor, other)| {
        let (function, operands) = match (exponent, estimated(Log2, factor)) {
            (Some(_), _) if is(other, LOG2_E) => (Builtin::Exp, vec![factor]),
            (Some(_), _) if is(other, LOG2_10) => (Builtin::Exp10, vec![factor]),
            (Some(_), Some(base)) => (Builtin::Powr, vec![base, other]),
            (None, Some(x)) if is(other, LN_2) => (Builtin::Log, vec![x]),
            (None, Some(x)) if is(other, LOG10_2) => (Builtin::Log10, vec![x]),
            _ => return None,
        };
        Some(Native { function, operands, inner: exponent.unwrap_or(factor) })
    })
}
