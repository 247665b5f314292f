//! Gives types to a program from machine code, in which pointers and floats are plain words.
//!
//! Memory is flat, so any choice is right. A good one saves casts.

mod addresses;
mod cases;
mod counts;
mod pointers;
mod signatures;

use unkern_ir::Function;

use crate::values::{demand, retype, widen};
use crate::{Context, idioms};

pub(crate) use cases::clear_tests;
pub(crate) use signatures::type_signatures;

/// Puts together the 64-bit values that two registers held.
pub(super) fn join_pairs(function: &mut Function, context: &mut Context) {
    widen::widen_pairs(function, context);
    demand::drop_unused_bits(function, context);
}

pub(super) fn type_values(function: &mut Function, context: &mut Context) {
    crate::edit::simplify(function, context);
    counts::drop_guarded_minimums(function, context);
    retype::retype_floats(function, context);
    idioms::fold_idioms(function, context);
    pointers::recover_pointers(function, context);
}
