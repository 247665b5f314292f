//! Lets the blocks that end in the same branch share it.
//!
//! Compilers copy a short block into its predecessors. The arms of an `if` then each test what
//! the source tests once after them, which source can only say with `goto`.

use rustc_hash::FxHashMap;
use unkern_ir::{Block, Edge, Exit, Function};

use crate::Context;
use crate::edit::simplify;
use crate::rules::SHARE_BRANCHES;

pub(crate) fn share_branches(function: &mut Function, context: &mut Context) {
    if !context.is_on(SHARE_BRANCHES) {
        return;
    }
    let cfg = function.cfg();
    let (mut groups, mut places) = (Vec::<Vec<Block>>::new(), FxHashMap::default());
    for &block in &cfg.order {
        let Exit::Branch(condition, edges) = &function.blocks[block].exit else { continue };
        // A loop's guard and its latch stay apart.
        let ways = edges.each_ref().map(|it| (it.target, cfg.is_retreating(block, it.target)));
        let place = *places.entry((*condition, ways)).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(block);
    }
    groups.retain(|group| group.len() > 1);
    for group in &groups {
        share(function, group);
        context.count(SHARE_BRANCHES);
    }
    if !groups.is_empty() {
        simplify(function, context);
    }
}

fn share(function: &mut Function, group: &[Block]) {
    let shared = function.add_block();
    let mut exit = function.blocks[group[0]].exit.clone();
    for arg in exit.edges_mut().iter_mut().flat_map(|edge| &mut edge.args) {
        *arg = function.add_param(shared, function.ty(*arg));
    }
    function.blocks[shared].exit = exit;
    function.blocks[shared].exit_origin = function.blocks[group[0]].exit_origin;
    for &block in group {
        let exit = &mut function.blocks[block].exit;
        let args = exit.edges().iter().flat_map(|edge| edge.args.iter().copied()).collect();
        *exit = Exit::Jump(Edge { target: shared, args });
    }
}
