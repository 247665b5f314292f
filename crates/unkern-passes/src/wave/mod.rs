//! From the wave form, which says what the hardware does, to the view of one work-item.

pub(crate) mod atomics;
mod breaks;
pub(crate) mod dispatch;
mod idle_lane;
pub(crate) mod inline;
mod lanes;
pub(crate) mod leftovers;
pub(crate) mod masks;
mod multiples;
mod prefix_sums;
pub(crate) mod thread;
pub(crate) mod unchosen;
pub(crate) mod uniform;
mod voters;
mod votes;
mod waterfall;

use unkern_ir::{Function, Module};

use crate::Context;
use crate::edit::simplify;
use crate::memory::{fold_constant_loads, slots};

/// Each round reaches one call deeper into saved frame pointers.
const MAX_ROUNDS: usize = 256;

/// Inlines calls, and follows scalar registers through the lanes and slots that they are spilled to.
pub(crate) fn resolve_spills(function: &mut Function, module: &Module, context: &mut Context) {
    simplify(function, context);
    inline::inline_calls(function, module, context);
    for _ in 0..dispatch::MAX_DEPTH {
        if !dispatch::split_calls(function, module, context) {
            break;
        }
        inline::inline_calls(function, module, context);
    }
    fold_constant_loads(function, module, context);
    follow_spills(function, context);
    slots::remove_wave_stores(function, context);
}

fn follow_spills(function: &mut Function, context: &mut Context) {
    masks::split_masks(function, context);
    for _ in 0..MAX_ROUNDS {
        if !(slots::forward_wave_loads(function, context)
            | lanes::resolve_lane_reads(function, context))
        {
            return;
        }
        masks::split_masks(function, context);
    }
}
