//! Removes blocks and parameters that do nothing.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::cfg::Cfg;
use unkern_ir::ssa::{clear_unreachable, copied_params, retain_params};
use unkern_ir::{Block, Edge, Exit, Function, Value};

use super::replacements::Replacements;
use super::schedule::Homes;

/// Finds the parameters that only copy a value. Without `homes`, pure ops have no places yet.
pub(super) fn find_copied_params(
    function: &mut Function,
    homes: Option<&Homes>,
    replacements: &mut Replacements,
) {
    let cfg = function.cfg();
    let home = |inst| Some(homes?.block(&cfg, inst));
    for (param, value) in copied_params(function, &cfg, home) {
        replacements.insert(param, value);
    }
}

/// Removes the parameters that are replaced, and says whether there were any.
pub(super) fn remove_replaced_params(function: &mut Function, replacements: &Replacements) -> bool {
    let cfg = function.cfg();
    !replacements.replaced.is_empty()
        && retain_params(function, &cfg, |param| replacements.get(param).is_none())
}

/// Removes the blocks that do nothing, and says whether there were any. `for_reading` keeps one
/// in which several ways meet before a loop, so that its counter is started in one place.
pub(super) fn remove_needless_blocks(function: &mut Function, for_reading: bool) -> bool {
    let mut changed = false;
    while merge_chains(function) | skip_empty_blocks(function, for_reading) {
        changed = true;
    }
    if changed {
        let cfg = function.cfg();
        clear_unreachable(function, &cfg);
    }
    changed
}

/// Merges parameters of one block that always receive the same values.
pub(super) fn find_twin_params(function: &mut Function, replacements: &mut Replacements) {
    let (cfg, mut seen) = (function.cfg(), FxHashMap::<u64, usize>::default());
    for &block in cfg.order[1..].iter().filter(|&&block| function.blocks[block].params.len() > 1) {
        let params = &function.blocks[block].params;
        let edges: SmallVec<[&[Value]; 4]> =
            cfg.incoming(block).iter().map(|edge| edge.args(function)).collect();
        seen.clear();
        for (index, &param) in params.iter().enumerate() {
            let args = |index: usize| {
                let passed = edges.iter().map(move |args| args[index]);
                passed.map(|arg| replacements.get(arg).unwrap_or(arg))
            };
            if replacements.get(param).is_some() {
                continue;
            }
            let hash = args(index)
                .fold(0, |hash: u64, arg: Value| hash.rotate_left(21) ^ u64::from(arg.as_u32()));
            let first = *seen.entry(hash).or_insert(index);
            if first != index && args(first).eq(args(index)) {
                replacements.insert(param, params[first]);
            }
        }
    }
}

/// Appends each block to the only one that jumps to it.
pub(super) fn merge_chains(function: &mut Function) -> bool {
    let cfg = function.cfg();
    let mut changed = false;
    for &block in &cfg.order {
        while let Exit::Jump(Edge { target, args }) = &function.blocks[block].exit
            && args.is_empty()
            && cfg.incoming(*target).len() == 1
        {
            let target = *target;
            let next = std::mem::take(&mut function.blocks[target]);
            let data = &mut function.blocks[block];
            data.insts.extend(next.insts);
            (data.exit, data.exit_origin) = (next.exit, next.exit_origin);
            changed = true;
        }
    }
    changed
}

/// Sends edges past blocks that only jump on, and to one block that only returns.
fn skip_empty_blocks(function: &mut Function, for_reading: bool) -> bool {
    let cfg = function.cfg();
    let is_needed = blocks_with_needed_params(function, &cfg);
    let is_bare_return = |&&block: &&Block| {
        let data = &function.blocks[block];
        data.insts.is_empty() && data.params.is_empty() && data.exit == Exit::Return(Vec::new())
    };
    let returns: Vec<Block> = cfg.order[1..].iter().filter(is_bare_return).copied().collect();
    let mut changed = false;
    for &block in cfg.order[1..].iter().rev() {
        let data = &function.blocks[block];
        let is_header =
            |it: Block| cfg.incoming(it).iter().any(|edge| cfg.is_retreating(edge.from, it));
        let starts_loop = |edge: &Edge| {
            cfg.incoming(block).len() > 1
                && is_header(edge.target)
                && !cfg.is_retreating(block, edge.target)
        };
        let onward = match &data.exit {
            _ if !data.insts.is_empty() || is_needed.contains(block) || is_header(block) => {
                continue;
            }
            Exit::Jump(edge) if for_reading && starts_loop(edge) => continue,
            Exit::Jump(edge) => edge.clone(),
            _ if returns[returns.len().min(1)..].contains(&block) => Edge::to(returns[0]),
            _ => continue,
        };
        let params = data.params.clone();
        for incoming in cfg.incoming(block) {
            let edge = incoming.edge_mut(function);
            let passed = |&arg: &Value| {
                params.iter().position(|&param| param == arg).map_or(arg, |i| edge.args[i])
            };
            *edge = Edge { target: onward.target, args: onward.args.iter().map(passed).collect() };
            changed = true;
        }
    }
    changed
}

/// Among the blocks that only jump on, those whose parameters are used in other blocks.
fn blocks_with_needed_params(function: &Function, cfg: &Cfg) -> EntitySet<Block> {
    let mut needed = EntitySet::new();
    // Such uses are in the blocks that one dominates, and those lie past its jump.
    let may_be_needed = |&block: &Block| {
        let data = &function.blocks[block];
        data.insts.is_empty()
            && !data.params.is_empty()
            && matches!(&data.exit, Exit::Jump(edge) if cfg.dominates(block, edge.target))
    };
    let first = cfg.order[1..].iter().position(may_be_needed).unwrap_or(cfg.order.len() - 1);
    for &block in &cfg.order[first + 1..] {
        let data = &function.blocks[block];
        let uses = data.insts.iter().flat_map(|&inst| function.insts[inst].args.iter().copied());
        let owners = uses.chain(data.exit.uses()).filter_map(|value| function.block_of(value));
        owners.filter(|&owner| owner != block).for_each(|owner| _ = needed.insert(owner));
    }
    needed
}
