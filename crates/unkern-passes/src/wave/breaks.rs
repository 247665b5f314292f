//! The `break` and `continue` of AMD's own compiler.
//!
//! It keeps the set of lanes that are still in a loop, takes the active ones out of it, and jumps
//! once it is empty. For one work-item, that is once it has left the set itself.

use rustc_hash::FxHashSet;
use unkern_ir::{Build, Op, Value};

use super::masks::Masks;
use super::thread::guarded;
use crate::edit::Editor;

/// Replaces `is_empty`, a test of `mask` against zero, if it is such a test.
pub(super) fn follow_own_lane(
    editor: &mut Editor,
    masks: &mut Masks,
    is_empty: Value,
    mask: Value,
) -> bool {
    let Some((a, b)) = editor.binary(Op::And, mask) else { return false };
    let Some(leaving) = editor.unary(Op::Not, b).or(editor.unary(Op::Not, a)) else { return false };
    let allowed = ends_divergent_loop(editor, is_empty, leaving).then_some(leaving);
    let is_set_of_lanes = is_made_of_exec(editor, mask, allowed);
    if is_set_of_lanes {
        let is_in = masks.bit(editor, mask);
        let has_left = editor.not(is_in);
        editor.replace(is_empty, has_left);
    }
    is_set_of_lanes
}

/// Whether the wave branches on the test, in a loop that lanes drop out of. The lanes that leave may
/// then come straight from a comparison.
fn ends_divergent_loop(editor: &mut Editor, is_empty: Value, leaving: Value) -> bool {
    let Some((balloted, _)) = editor.binary(Op::Ballot, leaving) else { return false };
    let (active, _) = guarded(editor, balloted);
    editor.merge_block(active).is_some_and(|header| {
        editor.cfg.incoming(header).iter().any(|edge| editor.cfg.is_retreating(edge.from, header))
            && editor.function.blocks[header].exit.operands() == [is_empty]
    })
}

/// Whether a mask comes from reads of `exec`, and from no vote on a condition but the `allowed` one.
fn is_made_of_exec(editor: &mut Editor, mask: Value, allowed: Option<Value>) -> bool {
    let (mut seen, mut work) = (FxHashSet::default(), vec![mask]);
    while let Some(value) = work.pop() {
        if !seen.insert(value) || editor.function.is_undefined(value) || allowed == Some(value) {
            continue;
        }
        if let Some(block) = editor.merge_block(value) {
            work.extend(editor.on_edges(block, value));
            continue;
        }
        let Some(node) = editor.node(value) else { return false };
        match node.op {
            Op::And if [node.a, node.b].iter().all(|&it| editor.unary(Op::Not, it).is_some()) => {
                return false;
            }
            Op::And => {
                work.extend([node.a, node.b].map(|it| editor.unary(Op::Not, it).unwrap_or(it)))
            }
            Op::Join | Op::Or | Op::Xor => work.extend([node.a, node.b]),
            Op::Trunc | Op::High => work.push(node.a),
            Op::Ballot
                if let (_, condition) = guarded(editor, node.a)
                    && editor.is(condition, 1) => {}
            _ => return false,
        }
    }
    true
}
