//! Sends a jump past the blocks whose branches its facts already decide.
//!
//! That takes out the flow blocks that the compiler added to structure the code for a wave. Only
//! blocks of pure ops are passed, so nothing with an effect or a partner lane is ever copied, and
//! never a loop's header, so no loop gains a second entry.

use cranelift_entity::EntitySet;
use unkern_ir::cfg::{Cfg, Incoming};
use unkern_ir::{Block, Edge, Exit, Function};

use super::lock_step::LockStep;
use crate::Context;
use crate::analysis::bdd::FALSE;
use crate::analysis::convergence::Convergence;
use crate::edit::{Definition, repair};

pub(super) fn is_passable(function: &Function, cfg: &Cfg, block: Block) -> bool {
    function.blocks[block].insts.iter().all(|&inst| function.insts[inst].op.is_pure())
        && cfg.incoming(block).iter().all(|edge| !cfg.is_retreating(edge.from, block))
}

/// The joins that a jump could pass, but for the [order](super::lock_step) of the lanes' accesses.
fn held_joins(function: &Function, cfg: &Cfg, context: &mut Context) -> Vec<Block> {
    let Some(mut lock_step) = LockStep::new(function, cfg, context) else { return Vec::new() };
    let is_join = |&it: &Block| cfg.incoming(it).len() > 1 && is_passable(function, cfg, it);
    cfg.order.iter().copied().filter(is_join).filter(|&it| lock_step.orders(it, context)).collect()
}

/// Passes those that have not got a barrier.
pub(crate) fn thread_held_jumps(function: &mut Function, context: &mut Context) {
    note_barriers(function, context);
    let cfg = function.cfg();
    if !held_joins(function, &cfg, context).is_empty() {
        thread_jumps(function, context);
    }
}

pub(crate) fn note_barriers(_: &Function, context: &mut Context) {
    context.has_barriers = true;
}

pub(crate) fn thread_jumps(function: &mut Function, context: &mut Context) {
    let cfg = function.cfg();
    let mut passable = EntitySet::new();
    passable.extend(cfg.order.iter().copied().filter(|&block| is_passable(function, &cfg, block)));
    if !context.has_barriers {
        held_joins(function, &cfg, context).into_iter().for_each(|it| _ = passable.remove(it));
    }
    let starts = cfg
        .order
        .iter()
        .filter(|&&block| cfg.incoming(block).len() > 1 && passable.contains(block));
    let starts: Vec<Incoming> = starts.flat_map(|&block| cfg.incoming(block)).copied().collect();
    let Some(facts) = (!starts.is_empty()).then(|| context.facts(function)).flatten() else {
        return;
    };
    let mut facts = facts.borrow_mut();
    let convergence = Convergence::new(function, &cfg);
    let mut shortcuts = Vec::new();
    for start in starts {
        let (mut edge, mut fact) = (start, facts.on_entry(start.from));
        let (mut path, mut decided) = (Vec::new(), 0);
        loop {
            let block = function.blocks[edge.from].exit.edges()[edge.slot].target;
            fact = facts.on_edge(function, edge, fact);
            if !passable.contains(block) || fact == FALSE {
                break;
            }
            fact = facts.cross(function, &cfg, edge, fact);
            let slot = match function.blocks[block].exit {
                Exit::Jump(_) => 0,
                Exit::Branch(condition, ref edges) => {
                    let Some(truth) = facts.decide(function, fact, condition) else { break };
                    let slot = usize::from(!truth);
                    if !edges.iter().all(|it| convergence.allows_only(&cfg, block, it.target)) {
                        break;
                    }
                    decided = path.len() + 1;
                    slot
                }
                _ => break,
            };
            edge = Incoming { from: block, slot };
            path.push((block, function.blocks[block].exit.edges()[slot].clone()));
        }
        path.truncate(decided);
        if decided > 0 {
            shortcuts.push((start, path));
        }
    }
    if shortcuts.is_empty() {
        return;
    }
    let mut definitions = Vec::new();
    for (start, path) in shortcuts {
        copy_path(function, start, path, &mut definitions);
    }
    repair(function, context, &definitions);
}

/// Gives an edge its own copies of the blocks on a path, each of which only jumps on.
pub(super) fn copy_path(
    function: &mut Function,
    mut start: Incoming,
    path: Vec<(Block, Edge)>,
    definitions: &mut Vec<Definition>,
) {
    for (block, onward) in path {
        let copy = function.add_block();
        for original in function.blocks[block].params.clone() {
            let value = function.add_param(copy, function.ty(original));
            definitions.push(Definition { block, original, value: original });
            definitions.push(Definition { block: copy, original, value });
        }
        function.blocks[copy].exit = Exit::Jump(onward);
        function.blocks[copy].exit_origin = function.blocks[block].exit_origin;
        start.edge_mut(function).target = copy;
        start = Incoming { from: copy, slot: 0 };
    }
}
