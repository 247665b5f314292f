//! Removes blocks and parameters that do nothing.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::ssa::{remove_copied_params, retain_params};
use unkern_ir::{Block, Def, Edge, Exit, Function, Value, Values};

/// Says whether anything changed.
pub(super) fn tidy(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let copies = remove_copied_params(function, &cfg);
    let twins = remove_twin_params(function, &cfg);
    let merged = merge_chains(function, &cfg);
    copies | twins | merged | skip_empty_blocks(function)
}

/// Merges parameters of one block that always receive the same values.
fn remove_twin_params(function: &mut Function, cfg: &Cfg) -> bool {
    let mut twin: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    for &block in cfg.order[1..].iter().filter(|&&block| function.blocks[block].params.len() > 1) {
        let mut seen: FxHashMap<Values, Value> = FxHashMap::default();
        for (index, &param) in function.blocks[block].params.iter().enumerate() {
            let args = cfg.incoming(block).iter().map(|edge| edge.args(function)[index]).collect();
            twin[param] = Some(*seen.entry(args).or_insert(param)).filter(|&first| first != param);
        }
    }
    let removed = retain_params(function, cfg, |param| twin[param].is_none());
    if removed {
        function.map_uses(|value| twin[value].unwrap_or(value));
    }
    removed
}

/// Appends each block to the only one that jumps to it.
fn merge_chains(function: &mut Function, cfg: &Cfg) -> bool {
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
fn skip_empty_blocks(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let mut is_needed = EntitySet::new();
    for &block in &cfg.order {
        let data = &function.blocks[block];
        let uses = data.insts.iter().flat_map(|&inst| function.insts[inst].args.iter().copied());
        for value in uses.chain(data.exit.uses()) {
            if let Def::Parameter(owner) = function.def(value)
                && owner != block
            {
                is_needed.insert(owner);
            }
        }
    }
    let is_bare_return = |&&block: &&Block| {
        let data = &function.blocks[block];
        data.insts.is_empty() && data.params.is_empty() && data.exit == Exit::Return(Vec::new())
    };
    let returns: Vec<Block> = cfg.order[1..].iter().filter(is_bare_return).copied().collect();
    let mut changed = false;
    for &block in cfg.order[1..].iter().rev() {
        let data = &function.blocks[block];
        let is_header = cfg.incoming(block).iter().any(|edge| cfg.is_retreating(edge.from, block));
        let onward = match &data.exit {
            _ if !data.insts.is_empty() || is_needed.contains(block) || is_header => continue,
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
