//! Gives a loop with two ways in a single header, which chooses between them.
//!
//! Compilers make such loops by copying a header's test to its predecessors. Source can only say
//! them with `goto`, on which some OpenCL compilers crash.

use cranelift_entity::EntitySet;
use unkern_ir::cfg::{Cfg, Incoming};
use unkern_ir::{Block, Edge, Exit, Function, Type};

use crate::Context;
use crate::edit::simplify;

const MAX_JOINS: usize = 16;

pub(crate) fn join_entries(function: &mut Function, context: &mut Context) {
    for _ in 0..MAX_JOINS {
        let cfg = function.cfg();
        let Some(entries) = two_entries(function, &cfg) else { return };
        join(function, &cfg, entries);
        simplify(function, context);
    }
}

fn two_entries(function: &Function, cfg: &Cfg) -> Option<[Block; 2]> {
    let (first, latch) = cfg.order.iter().find_map(|&to| {
        let mut sources = cfg.incoming(to).iter().map(|edge| edge.from);
        Some((to, sources.find(|&from| cfg.is_retreating(from, to) && !cfg.dominates(to, from))?))
    })?;
    let above = cfg.common_dominator(first, latch);
    let search = |next: &dyn Fn(Block) -> Vec<Block>| {
        let (mut seen, mut work) = (EntitySet::new(), vec![first]);
        while let Some(block) = work.pop() {
            if block != above && cfg.dominates(above, block) && seen.insert(block) {
                work.extend(next(block));
            }
        }
        seen
    };
    let after = search(&|block| {
        function.blocks[block].exit.edges().iter().map(|edge| edge.target).collect()
    });
    let before = search(&|block| cfg.incoming(block).iter().map(|edge| edge.from).collect());
    let is_inside = |block| after.contains(block) && before.contains(block);
    let mut entries = cfg.order.iter().copied().filter(|&block| {
        is_inside(block) && cfg.incoming(block).iter().any(|edge| !is_inside(edge.from))
    });
    Some([entries.next()?, entries.next()?])
}

fn join(function: &mut Function, cfg: &Cfg, entries: [Block; 2]) {
    let header = function.add_block();
    let is_first = function.add_param(header, Type::BOOL);
    let types = entries.map(|entry| function.types(&function.blocks[entry].params));
    let onward = [0, 1].map(|side| {
        let args = types[side].iter().map(|&ty| function.add_param(header, ty)).collect();
        Edge { target: entries[side], args }
    });
    function.blocks[header].exit = Exit::Branch(is_first, onward);
    for (side, entry) in entries.into_iter().enumerate() {
        let choice = function.intern_constant(Type::BOOL, (side == 0).into());
        let unused: Vec<_> =
            types[1 - side].iter().map(|&ty| function.intern_undefined(ty)).collect();
        // An inner loop keeps its own way round.
        let enters = |edge: &&Incoming| !cfg.dominates(entry, edge.from);
        for incoming in cfg.incoming(entry).iter().filter(enters) {
            let edge = incoming.edge_mut(function);
            let args = if side == 0 {
                [&[choice], &edge.args[..], &unused]
            } else {
                [&[choice][..], &unused, &edge.args]
            };
            *edge = Edge { target: header, args: args.concat() };
        }
    }
}
