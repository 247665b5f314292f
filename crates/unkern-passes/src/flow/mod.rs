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

/// Counts what [`remove_exec`] works on. While this stays the same, that finds nothing new.
pub(crate) fn steering(function: &Function) -> [usize; 3] {
    let mut counts = [0; 3];
    for data in function.blocks.values() {
        counts[0] += data.exit.edges().len();
        counts[1] += data.params.iter().filter(|&&param| function.ty(param).is_bool()).count();
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
            counts[2] += usize::from(!inst.op.is_pure());
            counts[1] +=
                usize::from(matches!(inst.results[..], [only] if function.ty(only).is_bool()));
        }
    }
    counts
}
