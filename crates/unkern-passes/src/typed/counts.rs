//! Drops the `max(count, 1)` of a loop that runs at least once, where a guard rules out zero.

use unkern_ir::{Block, Exit, Function, Op, Type, Value, eval};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// How many dominators above a loop its guard may stand.
const MAX_DISTANCE: usize = 24;

pub(crate) fn drop_guarded_minimums(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for block in editor.cfg.order.clone() {
        let mut exit = editor.function.blocks[block].exit.clone();
        let own = exit.operands().first().copied();
        for (slot, edge) in exit.edges_mut().iter_mut().enumerate() {
            for arg in &mut edge.args {
                let Some((count, 1)) = editor.by_constant(Op::Umax, *arg) else { continue };
                let mut guards =
                    own.map(|it| (it, slot == 0)).into_iter().chain(guards(&editor, block));
                if guards.any(|(test, holds)| at_zero(&editor, test, count) == Some(!holds)) {
                    *arg = count;
                }
            }
        }
        editor.set_exit(block, exit);
    }
    editor.finish();
}

/// The conditions on the way to a block, and whether each holds there.
fn guards(editor: &Editor, block: Block) -> impl Iterator<Item = (Value, bool)> {
    let above = std::iter::successors(Some(block), |&it| editor.cfg.immediate_dominator(it));
    above.take(MAX_DISTANCE).filter_map(|block| {
        let [only] = editor.cfg.incoming(block) else { return None };
        let Exit::Branch(test, _) = editor.function.blocks[only.from].exit else { return None };
        Some((test, only.slot == 0))
    })
}

/// What a test says if the count is zero.
fn at_zero(editor: &Editor, test: Value, count: Value) -> Option<bool> {
    let node = editor.node(test)?;
    if node.op == Op::Not {
        return at_zero(editor, node.a, count).map(|it| !it);
    } else if !matches!(node.op, Op::Eq | Op::Slt | Op::Ult)
        || editor.ty(node.a) != editor.ty(count)
    {
        return None;
    }
    let (count, left) = (Linear::of(editor, count), Linear::of(editor, node.a));
    let ty = count.ty;
    let operands = match editor.bits(node.b) {
        Some(bound) => [ty.wrap(left.distance_from(&count)? as u128), bound],
        None => {
            let mut difference = Linear::of(editor, node.b);
            left.terms.iter().for_each(|it| difference.add(it.0, it.1.wrapping_neg()));
            difference.constant = ty.wrap(difference.constant.wrapping_sub(left.constant));
            (difference.distance_from(&count)? == 0).then_some([0, 0])?
        }
    };
    Some(eval::scalar(node.op, &[ty; 2], &[Type::BOOL], &operands)?[0] != 0)
}
