//! Expands the carry ops that were not part of wider arithmetic.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Build, Function, InstData, Op, Value};

use crate::Context;
use crate::edit::Editor;

/// Expands those that neither take nor give a carry, and so cannot be half of anything.
pub(crate) fn drop_unused_carries(function: &mut Function, context: &mut Context) -> bool {
    if !function.has_op(Op::AddCarry) && !function.has_op(Op::SubBorrow) {
        return false;
    }
    let mut is_used: SecondaryMap<Value, bool> = function.per_value();
    for data in function.blocks.values() {
        let args = data.insts.iter().flat_map(|&inst| &function.insts[inst].args);
        args.copied().chain(data.exit.uses()).for_each(|value| is_used[value] = true);
    }
    expand(function, context, |editor, data| {
        editor.is(data.args[2], 0) && !is_used[data.results[1]]
    })
}

pub(crate) fn expand_carries(function: &mut Function, context: &mut Context) {
    expand(function, context, |_, _| true);
}

fn is_carry(op: Op) -> bool {
    matches!(op, Op::AddCarry | Op::SubBorrow)
}

fn expand(
    function: &mut Function,
    context: &mut Context,
    is_chosen: impl Fn(&Editor, &InstData) -> bool,
) -> bool {
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(is_carry) {
        let (op, args) = editor.visit(inst);
        if editor.ty(args[0]).is_vector() || !is_chosen(&editor, &editor.function.insts[inst]) {
            continue;
        }
        let (a, b, carry_in) = (args[0], args[1], args[2]);
        let extra = editor.zext(editor.ty(a), carry_in);
        let (result, first, second) = if op == Op::AddCarry {
            let sum = editor.add(a, b);
            let total = editor.add(sum, extra);
            (total, editor.ult(sum, a), editor.ult(total, sum))
        } else {
            let difference = editor.sub(a, b);
            (editor.sub(difference, extra), editor.ult(a, b), editor.ult(difference, extra))
        };
        let carry = editor.or(first, second);
        let results = editor.function.insts[inst].results.clone();
        editor.replace(results[0], result);
        editor.replace(results[1], carry);
    }
    editor.finish()
}
