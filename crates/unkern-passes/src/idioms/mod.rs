//! Folds what compilers expand into many instructions: division, and library functions.
//!
//! Each compiler version and processor expands them a little differently. So a candidate is found
//! by its telltale instruction, and is then judged by what it computes.

mod bodies;
mod bypass;
mod division;
mod functions;
mod natives;
pub(crate) mod probe;
mod safe_division;
mod wide;

use unkern_ir::Function;

use crate::Context;

pub(crate) use safe_division::guard_divisions;

pub(crate) fn fold_idioms(function: &mut Function, context: &mut Context) {
    // A signed division is found around the unsigned one, and one division can feed another.
    for _ in 0..4 {
        if !division::fold_divisions(function, context) {
            break;
        }
        crate::values::widen::widen_pairs(function, context);
    }
    bypass::merge_bypasses(function, context);
    wide::fold_wide_operations(function, context);
    if !context.is_exact {
        functions::fold_functions(function, context);
    }
}
