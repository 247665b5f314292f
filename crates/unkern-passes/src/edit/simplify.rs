//! Runs the rules over a function, and tidies its graph, until nothing changes.

use unkern_ir::{Exit, Function, Op, Value, work};

use super::replacements::Replacements;
use super::schedule::schedule;
use super::sweep::sweep;
use super::{Editor, cleanup};
use crate::Context;

/// Each round only makes the function simpler, so stopping early is safe.
const MAX_ROUNDS: usize = 64;

/// Tries the rules on each op that they have not seen with its operands. Pure ops may float.
pub(crate) fn simplify(function: &mut Function, context: &mut Context) {
    settle(function, context, Replacements::default());
}

/// Every pass that changes a function ends here.
pub(super) fn settle(
    function: &mut Function,
    context: &mut Context,
    mut replacements: Replacements,
) {
    context.invalidate();
    for round in 1.. {
        work::spend(2 * function.value_count());
        sweep(Editor::blank(function, context), std::mem::take(&mut replacements));
        let may_go_on = round < MAX_ROUNDS;
        cleanup::merge_chains(function);
        let homes = schedule(function, context.is_last);
        if may_go_on {
            cleanup::find_copied_params(function, Some(&homes), &mut replacements);
            cleanup::find_twin_params(function, &mut replacements);
        }
        let goes_on = cleanup::remove_replaced_params(function, &replacements)
            || may_go_on
                && cleanup::remove_needless_blocks(function, context.is_last)
                && has_work_at_exits(function);
        if !goes_on {
            break;
        }
    }
    if cfg!(debug_assertions)
        && let Err(error) = unkern_ir::verify_function(function, context.pointers)
    {
        panic!("a pass broke the IR: {error}\n{function}");
    }
}

/// Whether the sweep would find something after edges were moved.
fn has_work_at_exits(function: &Function) -> bool {
    function.blocks.values().any(|data| match &data.exit {
        Exit::Branch(condition, [yes, no]) => {
            let is_decided = |&arg: &Value| {
                arg == *condition
                    || matches!(function.producer(arg), Some((Op::Select | Op::Masked, args)) if args[0] == *condition)
            };
            yes.target == no.target || yes.args.iter().chain(&no.args).any(is_decided)
        }
        _ => false,
    })
}
