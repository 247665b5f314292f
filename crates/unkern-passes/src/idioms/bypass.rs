//! Removes the shortcut by which a 64-bit division uses 32 bits when its operands fit.

use unkern_ir::{Build, Emit, Function, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;

pub(crate) fn merge_bypasses(function: &mut Function, context: &mut Context) {
    let is_wide_division = |inst| {
        let data = &function.insts[inst];
        matches!(data.op, Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem)
            && function.ty(data.results[0]) == Type::I64
    };
    if !function.placed().any(|(_, inst)| is_wide_division(inst)) {
        return;
    }
    let mut editor = Editor::new(function, context);
    for block in editor.cfg.order.clone() {
        let (&[first, second], Some(above)) =
            (editor.cfg.incoming(block), editor.cfg.immediate_dominator(block))
        else {
            continue;
        };
        let unkern_ir::Exit::Branch(fits, [short, _]) = editor.function.blocks[above].exit.clone()
        else {
            continue;
        };
        let Some(side) = [first, second].iter().position(|edge| {
            edge.from == short.target && editor.cfg.incoming(edge.from).len() == 1
        }) else {
            continue;
        };
        for param in editor.function.blocks[block].params.clone() {
            let args = editor.on_edges(block, param);
            if is_shortcut(&mut editor, fits, args[side], args[1 - side]) {
                editor.pass(param, side, args[1 - side]);
            }
        }
    }
    editor.finish();
}

/// Whether `short` is the division `long` on the low halves, and `fits` says that those are all.
fn is_shortcut(editor: &mut Editor, fits: Value, short: Value, long: Value) -> bool {
    let (short, long) = (
        editor.unary(Op::Zext, short).unwrap_or(short),
        editor.unary(Op::Trunc, long).unwrap_or(long),
    );
    let Some(wide) = editor.node(long).filter(|wide| wide.ty == Type::I64) else { return false };
    let op = match wide.op {
        Op::Udiv | Op::Sdiv => Op::Udiv,
        Op::Urem | Op::Srem => Op::Urem,
        _ => return false,
    };
    let Some((tested, 0)) = editor.by_constant(Op::Eq, fits) else { return false };
    let [a, b] = [wide.a, wide.b].map(|operand| editor.high(without_low_bits(editor, operand)));
    let either = editor.or(wide.a, wide.b);
    let covers_both = tested == editor.or(a, b) || tested == editor.high(either);
    covers_both
        && editor
            .binary(op, short)
            .is_some_and(|(a, b)| is_low_of(editor, a, wide.a) && is_low_of(editor, b, wide.b))
}

/// A value without a small constant that is or-ed into it, which leaves its upper half alone.
fn without_low_bits(editor: &Editor, value: Value) -> Value {
    editor
        .by_constant(Op::Or, value)
        .filter(|&(_, bits)| bits >> 32 == 0)
        .map_or(value, |(rest, _)| rest)
}

fn is_low_of(editor: &mut Editor, low: Value, whole: Value) -> bool {
    let parts = editor.by_constant(Op::Or, low).zip(editor.by_constant(Op::Or, whole));
    editor.low(whole) == low
        || parts.is_some_and(|((low, a), (whole, b))| a == b && editor.low(whole) == low)
}
