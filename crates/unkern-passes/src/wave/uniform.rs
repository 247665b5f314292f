//! Removes the cross-lane ops whose lanes all hold the same value.

use unkern_ir::{Build, Emit, Op, Type, Value};

use crate::analysis::divergence::{Among, Divergence};
use crate::edit::Editor;

/// The most values among which a tested mask is looked for.
const MAX_MERGED: usize = 16;

pub(crate) fn fold_uniform_ops(editor: &mut Editor) {
    let has_ballots = editor.function.may_have(Op::Ballot);
    let mut candidates = editor
        .insts_of(|op| matches!(op, Op::ReadFirstLane) || has_ballots && matches!(op, Op::Eq));
    candidates.retain(|&(_, inst)| {
        let data = &editor.function.insts[inst];
        let is_ballot = |&value: &Value| editor.binary(Op::Ballot, value).is_some();
        data.op == Op::ReadFirstLane
            || editor.is(data.args[1], 0) && merged(editor, data.args[0]).iter().any(is_ballot)
    });
    if candidates.is_empty() {
        return;
    }
    let divergence = Divergence::new(editor.function, &editor.cfg, Among::Wave);
    for (_, inst) in candidates {
        let (op, args) = editor.visit(inst);
        if op == Op::ReadFirstLane {
            if divergence.has_uniform_operands(inst) {
                editor.replace(editor.result(inst), args[0]);
            }
        } else if let Some(nobody) = is_empty(editor, &divergence, args[0]) {
            editor.replace(editor.result(inst), nobody);
        }
    }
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
