//! Removes `exec`. In the view of one work-item it is a boolean, and becomes control flow.

pub(crate) mod barriers;
pub(crate) mod cases;
mod guards;
mod merges;
mod refine;
mod threading;

use unkern_ir::Function;

use crate::Context;

/// Every step keeps the behaviour, so stopping early only leaves flags in the output.
const MAX_ROUNDS: usize = 48;

pub(crate) fn remove_exec(function: &mut Function, context: &mut Context) {
    for _ in 0..MAX_ROUNDS {
        let changed =
            refine::use_facts(function, context) | threading::thread_jumps(function, context);
        if !changed
            && !guards::branch_on_guards(function, context)
            && !merges::merge_choices(function, context)
        {
            return;
        }
    }
    guards::branch_on_guards(function, context);
}
