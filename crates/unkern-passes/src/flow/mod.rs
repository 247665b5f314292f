//! Removes `exec`. In the view of one work-item it is a boolean, and becomes control flow.

pub(crate) mod barriers;
pub(crate) mod cases;
mod early_exits;
pub(crate) mod entries;
pub(crate) mod flags;
pub(crate) mod guards;
pub(crate) mod impossible;
pub(crate) mod jump_threading;
mod lock_step;
pub(crate) mod merges;
pub(crate) mod refine;
pub(crate) mod tails;

use unkern_ir::Function;

use crate::Context;

/// Counts what the passes on `exec` work on. While these stay the same, they find nothing new.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Steering {
    edges: usize,
    /// Block parameters and results.
    booleans: usize,
    /// Those that a jump can pass.
    pure_blocks: usize,
    guarded_ops: usize,
}

impl Steering {
    fn of(function: &Function) -> Self {
        let mut counts = Self::default();
        let is_bool = |&&value: &&_| function.ty(value).is_bool();
        for data in function.blocks.values() {
            counts.edges += data.exit.edges().len();
            counts.booleans += data.params.iter().filter(is_bool).count();
            let insts = data.insts.iter().map(|&inst| &function.insts[inst]);
            counts.pure_blocks += usize::from(insts.clone().all(|inst| inst.op.is_pure()));
            for inst in insts {
                let guard = inst.op.guard_index().map(|index| inst.args[index]);
                counts.guarded_ops +=
                    usize::from(guard.is_some_and(|it| function.as_constant(it).is_none()));
                counts.booleans +=
                    usize::from(matches!(&inst.results[..], [only] if is_bool(&only)));
            }
        }
        counts
    }
}

pub(crate) fn note_steering(function: &Function, context: &mut Context) {
    context.steering = Some(Steering::of(function));
}

pub(crate) fn forget_steering(_: &Function, context: &mut Context) {
    context.steering = None;
}

pub(crate) fn has_new_steering(function: &Function, context: &Context) -> bool {
    context.steering != Some(Steering::of(function))
}
