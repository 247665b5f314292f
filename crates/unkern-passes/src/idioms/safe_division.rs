//! Keeps a division that may have moved above its guard from dividing by zero, which C compilers
//! take as undefined.

use unkern_ir::{Block, Build, Emit, Function, Op, Value};

use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

pub(crate) fn guard_divisions(function: &mut Function, context: &mut Context) {
    let is_division = |op| matches!(op, Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem);
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    for (block, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        if !is_division(op)
            || is_never_zero(&editor, args[1])
            || is_needed(&editor, &uses, block, editor.result(inst))
        {
            continue;
        }
        let ty = editor.ty(args[1]);
        let safe = editor.make_by(Op::Umax, args[1], 1);
        let mut guarded = editor.make(op, ty, &[args[0], safe]);
        if matches!(op, Op::Sdiv | Op::Srem)
            && editor.possible(args[1]) == ty.mask()
            && editor.possible(args[0]) & ty.sign_bit() != 0
        {
            // The least number divided by -1 overflows, which is undefined too.
            let (minus_one, zero) = (editor.constant(ty, ty.mask()), editor.constant(ty, 0));
            let (negates, one) = (editor.eq(args[1], minus_one), editor.constant(ty, 1));
            let (negated, safe) = (editor.sub(zero, args[0]), editor.select(negates, one, safe));
            let numerator = editor.select(negates, negated, args[0]);
            guarded = editor.make(op, ty, &[numerator, safe]);
        }
        editor.replace(editor.result(inst), guarded);
    }
    editor.finish();
}

fn is_never_zero(editor: &Editor, divisor: Value) -> bool {
    let Some(node) = editor.node(divisor) else {
        return editor.bits(divisor).is_some_and(|bits| bits != 0);
    };
    match node.op {
        Op::Query { what, .. } => matches!(
            what,
            unkern_ir::Query::LocalSize
                | unkern_ir::Query::EnqueuedLocalSize
                | unkern_ir::Query::GlobalSize
                | unkern_ir::Query::NumGroups
        ),
        Op::Zext => is_never_zero(editor, node.a),
        Op::Trunc => editor.possible(node.a) <= node.ty.mask() && is_never_zero(editor, node.a),
        Op::Add => {
            editor.possible(node.a) <= 0xffff
                && editor.bits(node.b).is_some_and(|bits| (1..=0xffff).contains(&bits))
                && node.ty.bits() >= 32
        }
        _ => false,
    }
}

/// Whether a value matters whenever its block runs, so that the source computed it there too.
fn is_needed(editor: &Editor, uses: &Uses, block: Block, value: Value) -> bool {
    let function = &*editor.function;
    let always_follows = |mut at: Block| {
        // The last block that stands alone at the end is reached from everywhere, unless a call on
        // the way does not return.
        at == block || {
            let ends = editor
                .cfg
                .order
                .iter()
                .filter(|&&end| function.blocks[end].exit.edges().is_empty());
            let is_call = |(_, inst)| {
                matches!(function.insts[inst].op, Op::Call | Op::CallIf | Op::CallVariadic { .. })
            };
            at = if ends.eq([&at]) && !function.placed().any(is_call) { block } else { at };
            at == block
        }
    };
    let goes_on = |place| match place {
        _ if !always_follows(uses.block_of(place)) => Some(false),
        Use::Operand(inst, index) if function.insts[inst].op.is_pure() => {
            let data = &function.insts[inst];
            let is_optional = (data.op == Op::Select && index > 0)
                || (matches!(data.op, Op::And | Op::Or) && editor.ty(data.args[index]).is_bool());
            Some(!is_optional)
        }
        _ => None,
    };
    uses.spread(function, [value], goes_on).is_none()
}
