//! Folds what compilers expand into many instructions: division, and library functions.
//!
//! A candidate is found by its telltale instruction, and samples may nominate what it computes. They
//! never decide: it is replaced only if it is proved, or if its whole body is a known one.

mod bodies;
mod bypass;
pub(crate) mod catalogue;
mod division;
mod expansions;
mod functions;
mod natives;
mod outline;
pub(crate) mod probe;
mod proof;
mod safe_division;
mod wide;

use unkern_ir::Function;

use crate::Context;

pub(crate) use outline::outline_bodies;
pub(crate) use safe_division::guard_divisions;

pub(crate) fn fold_idioms(function: &mut Function, context: &mut Context) {
    fold_integer_idioms(function, context);
    if !context.is_exact {
        functions::fold_functions(function, context);
    }
}

fn fold_integer_idioms(function: &mut Function, context: &mut Context) {
    // A signed division is found around the unsigned one, and one division can feed another.
    for _ in 0..4 {
        if !division::fold_divisions(function, context) {
            break;
        }
        crate::values::widen::widen_pairs(function, context);
    }
    bypass::merge_bypasses(function, context);
    wide::fold_wide_operations(function, context);
}
