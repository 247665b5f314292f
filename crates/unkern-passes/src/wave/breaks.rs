//! The `break` and `continue` of AMD's own compiler.
//!
//! It keeps the set of lanes that are still in a loop, takes the active ones out of it, and jumps
//! once it is empty. That is a test for active lanes like any other, on each lane's bit of the set.

use rustc_hash::FxHashSet;
use unkern_ir::{Build, Function, Op, Value};

use super::masks::Masks;
use super::thread::guarded;
use crate::Context;
use crate::edit::{Editor, simplify};

/// Has each test of such a set ask whether any lane has its bit.
pub(crate) fn ask_each_lane(function: &mut Function, context: &mut Context) {
    let (mut editor, mut masks) = (Editor::new(function, context), Masks::default());
    let mut has_asked = false;
    editor.retain_among(
        |op| op == Op::Eq,
        |editor, _, inst| {
            let ((_, args), is_empty) = (editor.visit(inst), editor.result(inst));
            if editor.is(args[1], 0) && is_set_of_lanes(editor, is_empty, args[0]) {
                let is_in = masks.bit(editor, args[0]);
                let is_any = editor.any_lane(is_in);
                let is_none = editor.not(is_any);
                editor.replace(is_empty, is_none);
                has_asked = true;
            }
            true
        },
    );
    if has_asked {
        editor.finish();
        simplify(function, context);
        merge_twin_bits(function, context);
        simplify(function, context);
    }
}

/// A set's bit now goes round its loop twice: for `exec`, and for the test.
fn merge_twin_bits(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut twins = Vec::new();
    for &block in &editor.cfg.order[1..] {
        let params = editor.function.blocks[block].params.iter().copied();
        let bits: Vec<Value> = params.filter(|&it| editor.ty(it).is_bool()).collect();
        for (index, &bit) in bits.iter().enumerate() {
            let is_twin = |&&it: &&Value| are_twins(&editor, bit, it);
            twins.extend(bits[..index].iter().find(is_twin).map(|&first| (bit, first)));
        }
    }
    twins.into_iter().for_each(|(bit, first)| editor.replace(bit, first));
    editor.finish();
}

/// Whether two bits are made in the same way, by induction over the loops that they go round.
fn are_twins(editor: &Editor, first: Value, second: Value) -> bool {
    let (mut seen, mut work) = (FxHashSet::default(), vec![(first, second)]);
    while let Some((a, b)) = work.pop() {
        if a == b || !seen.insert((a, b)) {
            continue;
        }
        match (editor.merge_block(a), editor.node(a), editor.node(b)) {
            (Some(block), ..) if editor.merge_block(b) == Some(block) => {
                work.extend(editor.on_edges(block, a).into_iter().zip(editor.on_edges(block, b)))
            }
            (_, Some(x), Some(y)) if x.op == y.op && x.op == Op::Not => work.push((x.a, y.a)),
            (_, Some(x), Some(y)) if x.op == y.op && matches!(x.op, Op::And | Op::Or | Op::Xor) => {
                let is_crossed = x.a == y.b || x.b == y.a;
                work.extend([x.a, x.b].into_iter().zip(if is_crossed {
                    [y.b, y.a]
                } else {
                    [y.a, y.b]
                }))
            }
            _ => return false,
        }
    }
    true
}

fn is_set_of_lanes(editor: &mut Editor, is_empty: Value, mask: Value) -> bool {
    let Some((a, b)) = editor.binary(Op::And, mask) else { return false };
    let Some(leaving) = editor.unary(Op::Not, b).or(editor.unary(Op::Not, a)) else { return false };
    let allowed = ends_divergent_loop(editor, is_empty, leaving).then_some(leaving);
    is_made_of_exec(editor, mask, allowed)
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
