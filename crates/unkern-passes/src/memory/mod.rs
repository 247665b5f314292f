//! From integer addresses to pointers, and from launch tables and stack slots to values.

pub(crate) mod arrays;
mod constants;
pub(crate) mod elements;
mod pairs;
mod pointers;
mod printf;
pub(crate) mod slots;
mod spaces;
mod tables;
pub(crate) mod vectors;

use unkern_ir::{Function, Module};

use crate::edit::Editor;
use crate::values::demand::drop_unused_bits;
use crate::values::widen::{widen_joins, widen_pairs};
use crate::wave::{atomics, dispatch, leftovers, unchosen, uniform};
use crate::{Context, flow};

const MAX_ROUNDS: usize = 32;
const PAIRING_ROUNDS: usize = 3;

pub(crate) use constants::fold_constant_loads;
pub(crate) use tables::resolve_table_loads;

/// Each step here can uncover work for the others.
pub(crate) fn recover_memory(function: &mut Function, module: &Module, context: &mut Context) {
    let mut steering = flow::steering(function);
    let mut trimmed_at = None;
    let mut trim = |function: &mut Function, context: &mut Context| {
        let changed = trimmed_at != Some(context.edits) && drop_unused_bits(function, context);
        trimmed_at = Some(context.edits);
        changed
    };
    for _ in 0..MAX_ROUNDS {
        let changed = rewrite_in_place(function, context)
            | trim(function, context)
            | fold_constant_loads(function, module, context)
            | printf::grant_room(function, module, context)
            | dispatch::prove_targets(function, module, context)
            | spaces::leave_generic_space(function, context);
        let has_new_values = slots::promote_slots(function, context);
        if !changed
            && !has_new_values
            && !atomics::split_wave_atomics(function, context)
            && !leftovers::drop_leftover_masks(function, context)
            && !unchosen::drop_unchosen_masks(function, context)
        {
            break;
        }
        if has_new_values || flow::steering(function) != steering {
            flow::remove_exec(function, context);
            steering = flow::steering(function);
        }
    }
    printf::gather_records(function, module, context);
    pointers::recover_pointers(function, context);
    dispatch::settle_stack(function);
    // Each wide value that is found shows the width of the accesses beside it.
    for _ in 0..PAIRING_ROUNDS {
        if !pairs::merge_access_pairs(function, context) {
            break;
        }
        widen_pairs(function, context);
    }
    pairs::split_half_loads(function, context);
    tables::report_unresolved(function);
}

/// The steps that do not depend on each other within a round.
fn rewrite_in_place(function: &mut Function, context: &mut Context) -> bool {
    let mut editor = Editor::new(function, context);
    uniform::fold_uniform_ops(&mut editor);
    widen_joins(&mut editor);
    resolve_table_loads(&mut editor);
    editor.finish()
}

/// Whether an op's first operand is the pointer to memory that it touches.
fn is_access(op: unkern_ir::Op) -> bool {
    use unkern_ir::Op;
    matches!(op, Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap)
}
