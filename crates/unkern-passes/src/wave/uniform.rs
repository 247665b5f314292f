//! Removes the cross-lane ops whose lanes all hold the same value.

use crate::Context;
use unkern_ir::{Bits, Build, Emit, Function, Op, Type, Value};

use super::masks::Masks;
use crate::analysis::divergence::{Among, Divergence};
use crate::edit::Editor;

/// The most values among which a tested mask is looked for.
const MAX_MERGED: usize = 16;

pub(crate) fn fold_uniform(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    fold_uniform_ops(&mut editor);
    editor.finish();
}

pub(crate) fn fold_uniform_ops(editor: &mut Editor) {
    let has_ballots = editor.function.may_have(Op::Ballot);
    let mut candidates = editor
        .insts_of(|op| matches!(op, Op::ReadFirstLane) || has_ballots && matches!(op, Op::Eq));
    candidates.retain(|&(_, inst)| {
        let data = &editor.function.insts[inst];
        let is_ballot = |&value: &Value| editor.binary(Op::Ballot, value).is_some();
        data.op == Op::ReadFirstLane
            || editor.is(data.args[1], 0) && among_active(editor, data.args[0]).is_some()
            || editor.is(data.args[1], 0) && merged(editor, data.args[0]).iter().any(is_ballot)
    });
    if candidates.is_empty() {
        return;
    }
    let divergence = editor.context.divergence(editor.function, Among::Wave);
    for (_, inst) in candidates {
        let (op, args) = editor.visit(inst);
        if op == Op::ReadFirstLane {
            if divergence.has_uniform_operands(inst) {
                editor.replace(editor.result(inst), args[0]);
            }
        } else if let Some(mask) = among_active(editor, args[0]) {
            let everybody = Masks::default().bit(editor, mask);
            let nobody = editor.not(everybody);
            editor.replace(editor.result(inst), nobody);
        } else if let Some(nobody) = is_empty(editor, &divergence, args[0]) {
            editor.replace(editor.result(inst), nobody);
        }
    }
}

/// Matches `exec & mask`, for a mask that has all lanes or none.
fn among_active(editor: &Editor, value: Value) -> Option<Value> {
    let (a, b) = editor.binary(Op::And, value)?;
    let is_exec = |mask| {
        editor
            .by_constant(Op::Ballot, mask)
            .is_some_and(|(bit, when)| when == 1 && editor.is(bit, 1))
    };
    let mask = if is_exec(a) { b } else { Some(a).filter(|_| is_exec(b))? };
    is_all_or_none(editor, mask).then_some(mask)
}

fn is_all_or_none(editor: &Editor, mask: Value) -> bool {
    let (mut found, mut next) = (vec![mask], 0);
    while let Some(&value) = found.get(next) {
        let parts = match (editor.merge_block(value), editor.node(value)) {
            _ if found.len() > MAX_MERGED => return false,
            _ if editor.is(value, 0) || editor.is(value, Bits::MAX) => Vec::new(),
            (Some(block), _) => editor.on_edges(block, value).to_vec(),
            (_, Some(node)) => match node.op {
                Op::And | Op::Or | Op::Xor => vec![node.a, node.b],
                Op::Select => vec![node.b, node.c],
                Op::Not => vec![node.a],
                Op::Join if node.a == node.b => vec![node.a],
                _ => return false,
            },
            _ => return false,
        };
        parts.into_iter().for_each(|part| found.extend((!found.contains(&part)).then_some(part)));
        next += 1;
    }
    true
}

/// A value, and those that merges pass to it.
fn merged(editor: &Editor, value: Value) -> Vec<Value> {
    let (mut found, mut next) = (vec![value], 0);
    while let Some(&value) = found.get(next).filter(|_| found.len() < MAX_MERGED) {
        for arg in editor.merge_block(value).into_iter().flat_map(|it| editor.on_edges(it, value)) {
            found.extend((!found.contains(&arg)).then_some(arg));
        }
        next += 1;
    }
    found
}

/// What all lanes have voted, if the mask is such a ballot.
fn shared_vote(editor: &Editor, divergence: &Divergence, mask: Value) -> Option<Value> {
    let (condition, 1) = editor.by_constant(Op::Ballot, mask)? else { return None };
    divergence.has_uniform_operands(editor.function.inst_of(mask)?).then_some(condition)
}

/// Tests a mask for zero ahead of its merges, if that makes a ballot needless.
fn is_empty(editor: &mut Editor, divergence: &Divergence, mask: Value) -> Option<Value> {
    let masks = merged(editor, mask);
    masks.iter().find_map(|&it| shared_vote(editor, divergence, it))?;
    let (mut tests, mut merges) = (Vec::new(), Vec::new());
    for &mask in &masks {
        let passed = editor.merge_block(mask).map(|block| (block, editor.on_edges(block, mask)));
        let passed = passed.filter(|(_, args)| args.iter().all(|arg| masks.contains(arg)));
        tests.push(if let Some((block, args)) = passed {
            merges.push((tests.len(), args));
            editor.add_param(block, Type::BOOL)
        } else if let Some(condition) = shared_vote(editor, divergence, mask) {
            editor.not(condition)
        } else if editor.function.is_undefined(mask) {
            editor.undefined(Type::BOOL)
        } else {
            let zero = editor.constant(editor.ty(mask), 0);
            editor.eq(mask, zero)
        });
    }
    for (index, args) in merges {
        for (edge, arg) in args.into_iter().enumerate() {
            let place = masks.iter().position(|&mask| mask == arg).expect("it was checked");
            editor.pass(tests[index], edge, tests[place]);
        }
    }
    Some(tests[0])
}
