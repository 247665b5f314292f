//! Finds `get_global_id` in sums, whose terms the compiler adds in any order and width.

use unkern_ir::{Build, DIMENSIONS, Emit, Function, Op, Query, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::rules::rely_on_equal_groups;

pub(crate) fn fold_sums(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Add | Op::Sub | Op::Or)) {
        editor.visit(inst);
        let value = editor.result(inst);
        if ![Type::I32, Type::I64].contains(&editor.ty(value)) {
            continue;
        }
        let mut sum = Linear::of(&editor, value);
        let has_id = editor.function.kernel.is_some()
            && sum.terms.len() > 1
            && (0..DIMENSIONS).fold(false, |found, d| {
                let sizes = [Query::LocalSize, Query::EnqueuedLocalSize];
                sizes.into_iter().any(|size| fold_id(&mut editor, &mut sum, size, d)) | found
            });
        if has_id || sum.has_cancelled {
            let simpler = sum.build(&mut editor);
            editor.replace(value, simpler);
        }
    }
    editor.finish();
}

/// Rewrites `group_id * size + local_id` as `global_id - global_offset`.
fn fold_id(editor: &mut Editor, sum: &mut Linear, asked: Query, dimension: u32) -> bool {
    let ty = sum.ty;
    let is_id = |term: &(Value, _)| {
        let asked = editor.node(editor.unary(Op::Trunc, term.0).unwrap_or(term.0));
        asked.is_some_and(|node| node.op == Op::Query { what: Query::LocalId, dimension })
    };
    let Some((local_id, factor)) = sum.terms.iter().copied().find(is_id) else { return false };
    let [group, size, global_id, offset] =
        [Query::GroupId, asked, Query::GlobalId, Query::GlobalOffset].map(|what| {
            let answer = editor.query(what, dimension);
            editor.resize(ty, answer)
        });
    let [narrow_group, narrow_size] = [group, size].map(|value| editor.resize(Type::I32, value));
    // A launch has fewer than 2^32 work-items in a dimension, so the product fits either width.
    let (narrow, wide) = (editor.mul(narrow_group, narrow_size), editor.mul(group, size));
    for start in [wide, editor.resize(ty, narrow)] {
        let [(term, scale)] = Linear::of(editor, start).terms[..] else { continue };
        if sum.factor(term) == ty.wrap(scale.wrapping_mul(factor)) {
            sum.add(term, sum.factor(term).wrapping_neg());
            sum.add(local_id, factor.wrapping_neg());
            sum.add(global_id, factor);
            sum.add(offset, factor.wrapping_neg());
            if asked == Query::LocalSize && editor.bits(size).is_none() {
                rely_on_equal_groups(editor);
            }
            return true;
        }
    }
    false
}
