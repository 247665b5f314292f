//! Removes `exec`. In the view of one work-item it is a boolean, and becomes control flow.

pub(crate) mod barriers;
pub(crate) mod cases;
pub(crate) mod entries;
mod guards;
mod merges;
mod refine;
mod threading;

use unkern_ir::Function;
use unkern_ir::cfg::Cfg;

use crate::Context;
use crate::analysis::facts::Facts;

/// Every step keeps the behaviour, so stopping early only leaves flags in the output.
const MAX_ROUNDS: usize = 48;

/// The facts of a function, kept from one step to the next while it does not change.
#[derive(Default)]
struct Known(Option<(u64, Option<Facts>)>);

impl Known {
    fn facts(&mut self, function: &Function, cfg: &Cfg, context: &Context) -> Option<&mut Facts> {
        self.0.take_if(|(edits, _)| *edits != context.edits);
        let (_, facts) = self.0.get_or_insert_with(|| (context.edits, Facts::new(function, cfg)));
        facts.as_mut()
    }
}

pub(crate) fn remove_exec(function: &mut Function, context: &mut Context) {
    for _ in 0..MAX_ROUNDS {
        let known = &mut Known::default();
        let changed = refine::use_facts(function, context, known)
            | threading::thread_jumps(function, context, known);
        if !changed
            && !guards::branch_on_guards(function, context)
            && !merges::merge_choices(function, context, known)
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
