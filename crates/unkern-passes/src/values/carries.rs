//! Expands the carry ops that were not part of wider arithmetic.

use unkern_ir::{Build, Function, Op};

use crate::Context;
use crate::edit::Editor;

pub(crate) fn expand_carries(function: &mut Function, context: &mut Context) {
    let is_carry = |op| matches!(op, Op::AddCarry | Op::SubBorrow);
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(is_carry) {
        let (op, args) = editor.visit(inst);
        if editor.ty(args[0]).is_vector() {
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
    editor.finish();
}
