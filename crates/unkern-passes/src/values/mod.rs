//! Recovers the values that the source computed: wide integers, work-item ids and floats.

pub(crate) mod carries;
pub(crate) mod demand;
mod ids;
pub(crate) mod lanewise;
mod parameters;
pub(crate) mod retype;
pub(crate) mod widen;

use unkern_ir::Function;

use crate::Context;

pub(crate) fn recover_types(function: &mut Function, context: &mut Context) {
    carries::expand_carries(function, context);
    retype::retype_floats(function, context);
    parameters::infer_parameter_types(function, context);
}

pub(crate) fn recover_values(function: &mut Function, context: &mut Context) {
    recover_types(function, context);
    crate::idioms::fold_idioms(function, context);
    fold_sums(function, context);
    demand::drop_unused_bits(function, context);
}

pub(crate) fn fold_sums(function: &mut Function, context: &mut Context) {
    // A 64-bit id is found only after the 32-bit sum inside it.
    for _ in 0..3 {
        if !ids::fold_sums(function, context) {
            break;
        }
    }
}
