//! Drops the opaque ops that stand for cases which cannot occur.
//!
//! A lifter guards such an op by a test on some bits, such as those of a buffer descriptor. Where
//! the bits are one of a few constants, whichever way they are chosen or merged, each is tried.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Function, Op, Value};

use crate::Context;
use crate::edit::Editor;

const MAX_CONSTANTS: usize = 16;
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
            let never_holds = |merge: Value| {
                let constants =
                    known.entry(merge).or_insert_with(|| constants(editor, merge)).clone();
                constants.is_some_and(|all| {
                    all.into_iter().all(|constant| {
                        let tried = with(editor, guard, (merge, constant), MAX_DEPTH);
                        editor.is(tried, 0)
                    })
                })
            };
            has_results || !found.into_iter().any(never_holds)
        },
    );
    editor.finish();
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

/// All that a value can be, if that is a few constants.
fn constants(editor: &Editor, value: Value) -> Option<Vec<Value>> {
    let (mut found, mut seen, mut work) = (Vec::new(), FxHashSet::default(), vec![value]);
    while let Some(value) = work.pop() {
        unkern_ir::work::spend(1);
        match (editor.merge_block(value), editor.choice(value)) {
            _ if !seen.insert(value) || editor.function.is_undefined(value) => {}
            (Some(block), _) => work.extend(editor.on_edges(block, value)),
            (_, Some(choice)) => work.extend([choice.b, choice.c]),
            _ => found.push(editor.bits(value).map(|_| value)?),
        }
    }
    (1..=MAX_CONSTANTS).contains(&found.len()).then_some(found)
}

/// A value, built again with `new` in place of `old`.
fn with(editor: &mut Editor, value: Value, (old, new): (Value, Value), depth: u32) -> Value {
    let inst = editor.function.pure_inst_of(value).filter(|&it| editor.result(it) == value);
    match inst.filter(|_| depth > 0) {
        _ if value == old => new,
        Some(inst) => {
            let mut args = editor.visit(inst).1;
            args.iter_mut().for_each(|arg| *arg = with(editor, *arg, (old, new), depth - 1));
            editor.rebuild(inst, &args)[0]
        }
        None => value,
    }
}
