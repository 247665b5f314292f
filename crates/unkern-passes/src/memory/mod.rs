//! From launch tables to values, and from accesses of bytes to those of arrays and vectors.

pub(crate) mod arrays;
mod by_cases;
pub(crate) mod constants;
pub(crate) mod descriptors;
pub(crate) mod elements;
pub(crate) mod generic;
pub(crate) mod pairs;
pub(crate) mod polls;
pub(crate) mod printf;
pub(crate) mod register_arrays;
pub(crate) mod spaces;
pub(crate) mod tables;
pub(crate) mod vectors;

use unkern_ir::Function;

use crate::Context;
use crate::edit::Editor;
use crate::values::widen::widen_joins;
use crate::wave::uniform::fold_uniform_ops;

/// Three rewrites that do not depend on each other, and so share one sweep.
pub(crate) fn resolve_in_place(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    fold_uniform_ops(&mut editor);
    widen_joins(&mut editor);
    tables::resolve_table_loads(&mut editor, false);
    editor.finish();
}

/// Whether an op's first operand is the pointer to memory that it touches.
pub(crate) fn is_access(op: unkern_ir::Op) -> bool {
    use unkern_ir::Op;
    matches!(op, Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap)
        || matches!(op, Op::BufferLoad | Op::BufferStore)
}
