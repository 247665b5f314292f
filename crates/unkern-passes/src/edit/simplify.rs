//! Runs the rules over a function, and tidies its graph, until nothing changes.

use unkern_ir::Function;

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
    for round in 1.. {
        sweep(Editor::blank(function, context), std::mem::take(&mut replacements));
        if round < MAX_ROUNDS && cleanup::tidy_floating(function, &mut replacements) {
            continue;
        }
        let homes = schedule(function, context.is_last);
        if round >= MAX_ROUNDS || !cleanup::tidy(function, &homes, &mut replacements) {
            break;
        }
    }
    if cfg!(debug_assertions)
        && let Err(error) = unkern_ir::verify_function(function, context.pointers)
    {
        panic!("a pass broke the IR: {error}\n{function}");
    }
}
