//! Removes `exec`. In the view of one work-item it is a boolean, and becomes control flow.

pub(crate) mod barriers;
pub(crate) mod cases;
mod early_exits;
pub(crate) mod entries;
mod guards;
mod merges;
mod refine;
pub(crate) mod tails;
mod threading;

use unkern_ir::Function;
use unkern_ir::cfg::Cfg;

use crate::Context;
use crate::analysis::facts::Facts;
use crate::edit::Editor;
use crate::wave::uniform::fold_uniform_ops;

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
    simplify_flow(function, context, false);
}

/// The same, for a function that has only just been given the view of one work-item.
pub(crate) fn remove_exec_and_votes(function: &mut Function, context: &mut Context) {
    simplify_flow(function, context, true);
}

fn fold_votes(function: &mut Function, context: &mut Context) -> bool {
    let mut editor = Editor::new(function, context);
    fold_uniform_ops(&mut editor);
    editor.finish()
}

fn simplify_flow(function: &mut Function, context: &mut Context, folds_votes: bool) {
    let known = &mut Known::default();
    for round in 0..MAX_ROUNDS {
        // Votes keep jumps from passing their blocks, and most can go once the facts are used.
        let changed = refine::use_facts(function, context, known)
            | (round == 0 && folds_votes && fold_votes(function, context))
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

/// Counts what [`remove_exec`] works on: edges, booleans, blocks that it can pass, and guarded ops.
/// While these stay the same, it finds nothing new.
pub(crate) fn steering(function: &Function) -> [usize; 4] {
    let mut counts = [0; 4];
    for data in function.blocks.values() {
        counts[0] += data.exit.edges().len();
        counts[1] += data.params.iter().filter(|&&param| function.ty(param).is_bool()).count();
        counts[2] += usize::from(data.insts.iter().all(|&it| function.insts[it].op.is_pure()));
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
            let guard = inst.op.guard_index().map(|index| inst.args[index]);
            counts[3] += usize::from(guard.is_some_and(|it| function.as_constant(it).is_none()));
            counts[1] +=
                usize::from(matches!(inst.results[..], [only] if function.ty(only).is_bool()));
        }
    }
    counts
}
