//! Drops the opaque ops that stand for cases which cannot occur.
//!
//! A lifter guards such an op by a test on some bits, such as those of a buffer descriptor. Where
//! the bits are one of a few constants, whichever way they are chosen or merged, each is tried. Two
//! words are also followed together, as one may hold junk while the other switches it off.

use rustc_hash::FxHashMap;
use unkern_ir::{Emit, Function, Op, Value};

use crate::Context;
use crate::analysis::cases::{Pair, cases};
use crate::edit::Editor;

/// How many ops deep a guard is taken apart.
const MAX_DEPTH: u32 = 6;

pub(crate) fn drop_impossible_gaps(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut known = FxHashMap::default();
    editor.retain_among(
        |op| matches!(op, Op::Opaque { .. }),
        |editor, _, inst| {
            let (guard, has_results) =
                (editor.visit(inst).1[0], !editor.function.insts[inst].results.is_empty());
            let mut found = Vec::new();
            merges_in(editor, guard, MAX_DEPTH, &mut found);
            let alone = found.iter().map(|&it| [Some(it), None]);
            let together = found.iter().enumerate().flat_map(|(at, &first)| {
                found[..at].iter().map(move |&second| [Some(first), Some(second)])
            });
            let never_holds = |words: Pair| {
                let cases = known.entry(words).or_insert_with(|| cases(editor, words)).clone();
                cases.is_some_and(|all| {
                    all.into_iter().all(|constants| {
                        let changes = words.into_iter().zip(constants);
                        let changes = Vec::from_iter(changes.filter_map(|it| it.0.zip(it.1)));
                        let tried = with(editor, guard, &changes, MAX_DEPTH);
                        editor.is(tried, 0)
                    })
                })
            };
            has_results
                || !alone.chain(together).any(never_holds)
                    && !found.iter().any(|&it| fails_both_ways(editor, guard, it))
        },
    );
    editor.finish();
}

/// Whether a guard is false whichever way a choice in it goes, as it may also test the condition.
fn fails_both_ways(editor: &mut Editor, guard: Value, choice: Value) -> bool {
    let Some(condition) = editor.choice(choice).map(|it| it.a) else { return false };
    [true, false].into_iter().all(|truth| {
        let change = (condition, editor.boolean(truth));
        let tried = with(editor, guard, &[change], MAX_DEPTH);
        editor.is(tried, 0)
    })
}

/// The numbers that a value is made of, which are themselves choices or merges.
fn merges_in(editor: &Editor, value: Value, depth: u32, found: &mut Vec<Value>) {
    if editor.merge_block(value).is_some() || editor.is_choice(value) {
        found.extend((editor.ty(value).is_int() && !found.contains(&value)).then_some(value));
    } else if let Some(inst) = editor.function.pure_inst_of(value).filter(|_| depth > 0) {
        editor.function.insts[inst]
            .args
            .iter()
            .for_each(|&it| merges_in(editor, it, depth - 1, found));
    }
}

/// A value, built again with the second value of each change in place of the first.
fn with(editor: &mut Editor, value: Value, changes: &[(Value, Value)], depth: u32) -> Value {
    let inst = editor.function.pure_inst_of(value).filter(|&it| editor.result(it) == value);
    match inst.filter(|_| depth > 0) {
        _ if let Some(change) = changes.iter().find(|it| it.0 == value) => change.1,
        Some(inst) => {
            let mut args = editor.visit(inst).1;
            args.iter_mut().for_each(|arg| *arg = with(editor, *arg, changes, depth - 1));
            editor.rebuild(inst, &args)[0]
        }
        None => value,
    }
}
