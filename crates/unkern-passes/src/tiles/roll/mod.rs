//! Rolls up unrolled code on the dataflow graph, however its copies are interleaved.
//!
//! A *tuple* is a list of values, one for each iteration of a loop that is to be. From a seed, such as
//! a row of stores, `pattern` follows the operands of all iterations together. Where it cannot go on,
//! the tuple gets an array, and `arrays` then makes the loops that fill that, across blocks too.
//!
//! Each element of an array is a variable for one SSA value, written where that is defined. So the
//! function stays the same as long as `order` lets the ops move, and no idle lane is asked for one.
//! `share` then lays arrays over each
//! other where their lives do not meet, which removes most copies.

mod arrays;
mod emit;
mod model;
mod order;
mod pattern;
mod plan;
mod schedule;
mod sequence;
mod shapes;
mod share;
mod sorting;
mod waits;

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Emit, Function, Inst, Op, Type};

use super::guards;
use super::lanes::readers_of_idle_lanes;
use crate::Context;
use crate::edit::Editor;
use crate::rules::ROLL_UP_TILES;
use model::Target;
use order::Role;
use plan::Plan;

/// Fewer copies read well enough as they are, and may be the elements of a vector.
const LEAST_COPIES: usize = 4;

pub(crate) fn roll_up_tiles(function: &mut Function, context: &mut Context) {
    if !context.is_on(ROLL_UP_TILES) || !function.gaps.is_empty() {
        return;
    }
    let branches = guards::rows_of_branches(&Editor::new(function, context));
    if !branches.is_empty() {
        let before = function.clone();
        guards::flatten_branches(function, context, &branches);
        if roll_up(function, context, true) {
            return;
        }
        *function = before;
        context.invalidate();
    }
    roll_up(function, context, false);
}

/// With `for_guards`, it does nothing unless that brings guarded ops or matrix products into a loop.
fn roll_up(function: &mut Function, context: &mut Context, for_guards: bool) -> bool {
    let (uses, readers) = (context.uses(function), readers_of_idle_lanes(function, context));
    let mut editor = Editor::new(function, context);
    let zeros = [Type::I32, Type::I64].map(|ty| editor.constant(ty, 0));
    let mut plan = Plan::new(&editor, &uses, zeros);
    plan.freeze(&readers);
    for &block in editor.cfg.order.iter().rev() {
        seed_effects(&mut plan, &editor.function.blocks[block].insts);
    }
    for &block in editor.cfg.order.iter().rev() {
        seed_values(&mut plan, &editor.function.blocks[block].insts);
    }
    let is_guarded = |&it: &Inst| {
        let data = &editor.function.insts[it];
        data.op.is_matrix_product()
            || data.op.guard_index().is_some_and(|it| !editor.is(data.args[it], 1))
    };
    if !plan
        .tiles
        .loops
        .iter()
        .any(|it| !for_guards || it.count > 1 && it.members.iter().any(is_guarded))
    {
        return false;
    }
    let schedule = schedule::Schedule::of(&plan);
    let tiles = plan.tiles;
    let layout = share::Layout::of(&editor, &tiles, &schedule);
    emit::emit(&mut editor, &tiles, &schedule, &layout);
    editor.finish()
}

/// Groups the items with equal keys, in the order in which those first come.
fn grouped<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    mut key: impl FnMut(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), FxHashMap::default());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

/// The groups of like ops in which none needs another, the last first.
fn rows(plan: &mut Plan, insts: impl Iterator<Item = Inst>) -> Vec<Vec<Inst>> {
    let alike = grouped(insts, |&it| (plan.kind(it), plan.shapes.of_operands(plan.editor, it)));
    let large = alike.into_iter().filter(|it| it.len() >= LEAST_COPIES);
    let mut rows = Vec::from_iter(large.flat_map(|it| plan.independent(&it)));
    rows.retain(|it| it.len() >= LEAST_COPIES);
    rows.sort_by_key(|row| std::cmp::Reverse(row.last().map(|&it| plan.order.positions[it])));
    rows
}

fn seed_effects(plan: &mut Plan, insts: &[Inst]) {
    let seeds =
        Vec::from_iter(insts.iter().copied().filter(|&it| plan.order.roles[it] == Role::Write));
    for row in rows(plan, seeds.into_iter()) {
        let mut orders = vec![plan.by_address(&row), row];
        orders.dedup();
        let _ = orders.iter().any(|row| plan.try_seed(|it| it.roll(row, Target::Effect)));
    }
}

/// Like values that no loop has asked for, and single chains of like steps.
fn seed_values(plan: &mut Plan, insts: &[Inst]) {
    let editor = plan.editor;
    let is_open = |plan: &Plan, inst: Inst| {
        plan.can_define(inst)
            && plan.is_wanted_as_it_is(inst)
            && model::is_storable(editor.ty(editor.result(inst)))
    };
    let is_seed = |&it: &Inst| is_open(plan, it) && !shapes::is_free(editor, it);
    let seeds = Vec::from_iter(insts.iter().copied().filter(is_seed));
    let mut rows = rows(plan, seeds.iter().copied());
    let in_rows = FxHashSet::from_iter(rows.iter().flatten().copied());
    let is_long = |&it: &Inst| {
        let data = &editor.function.insts[it];
        data.op == Op::Vector && data.args.len() >= LEAST_COPIES || plan.ends_chain(it)
    };
    let singles = seeds.iter().copied().filter(|it| !in_rows.contains(it)).filter(is_long);
    rows.extend(Vec::from_iter(singles.map(|it| vec![it])));
    rows.sort_by_key(|row| std::cmp::Reverse(row.last().map(|&it| plan.order.positions[it])));
    for mut row in rows {
        row.retain(|&it| is_open(plan, it));
        let values = Vec::from_iter(plan.by_address(&row).into_iter().map(|it| editor.result(it)));
        match row[..] {
            [only] if plan.ends_chain(only) => {
                plan.try_seed(|it| it.roll(&row, Target::Value(values[0])))
            }
            [] => false,
            _ => plan.try_seed(|it| it.add_array(&values, false).2.is_empty()),
        };
    }
}
