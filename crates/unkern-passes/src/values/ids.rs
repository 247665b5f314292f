//! Finds `get_global_id` in sums, whose terms the compiler adds in any order and width.

use unkern_ir::{Build, DIMENSIONS, Emit, Function, Op, Query, Requirement, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::rules::rely_on_equal_groups;

pub(crate) fn fold_sums(function: &mut Function, context: &mut Context) {
    let is_from_zero = context.ids_from_zero && ignores_offset(function, context);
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
                let fold = |size| fold_id(&mut editor, &mut sum, size, d, is_from_zero);
                sizes.into_iter().any(fold) | found
            });
        if has_id || sum.has_cancelled {
            let simpler = sum.build(&mut editor);
            editor.replace(value, simpler);
        }
    }
    editor.finish();
}

fn ignores_offset(function: &Function, context: &Context) -> bool {
    let asks = |function: &Function| {
        function
            .placed()
            .map(|(_, inst)| function.insts[inst].op)
            .any(|op| matches!(op, Op::Query { what: Query::GlobalId | Query::GlobalOffset, .. }))
    };
    function.kernel.as_ref().is_some_and(|it| it.requires.contains(&Requirement::NoOffset))
        || !context.module.functions.iter().chain([function]).any(asks)
}

/// Rewrites `group_id * size + local_id` as `global_id - global_offset`.
fn fold_id(
    editor: &mut Editor,
    sum: &mut Linear,
    asked: Query,
    dimension: u32,
    is_from_zero: bool,
) -> bool {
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
            match is_from_zero {
                true => editor.function.require(Requirement::NoOffset),
                false => sum.add(offset, factor.wrapping_neg()),
            }
            if asked == Query::LocalSize && editor.bits(size).is_none() {
                rely_on_equal_groups(editor);
            }
            return true;
        }
    }
    false
}
