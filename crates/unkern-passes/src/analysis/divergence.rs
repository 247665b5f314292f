//! Which values differ between the work-items of a group, in ordinary control flow.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::{Cfg, post_dominators};
use unkern_ir::{Block, Function, Inst, InstData, Op, Query, Space, Value};

use super::uses::{Use, Uses};

pub(crate) struct Divergence {
    varying: EntitySet<Value>,
    /// The instructions that see different operands in different work-items.
    fed_unevenly: EntitySet<Inst>,
    /// The blocks that only some work-items may reach.
    split: EntitySet<Block>,
}

/// The work-items that are compared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Among {
    /// Those of one wave that run an op together.
    Wave,
    Group,
}

fn varies_by_itself(function: &Function, inst: &InstData, among: Among) -> bool {
    match inst.op {
        Op::Query { what, .. } => matches!(what, Query::LocalId | Query::GlobalId),
        Op::Load { volatile } => {
            let space = function.ty(inst.args[0]).space();
            // A struct that is passed by value lies in private memory, but is the same for all.
            let mut base = inst.args[0];
            while let Some((Op::PtrAdd, args)) = function.producer(base) {
                base = args[0];
            }
            let is_own = space == Some(Space::Private) && !function.params().contains(&base);
            is_own || (volatile && among == Among::Group)
        }
        Op::Ballot | Op::AnyLane | Op::ReadLane | Op::ReadFirstLane => among == Among::Group,
        Op::Atomic { .. } | Op::CompareSwap | Op::Call | Op::Opaque { .. } => true,
        op => op.info().class == unkern_ir::OpClass::Wave,
    }
}

impl Divergence {
    pub fn new(function: &Function, cfg: &Cfg, uses: &Uses, among: Among) -> Self {
        let (loops, rejoins) = (cfg.loops(), post_dominators(function, cfg));
        let mut this = Self {
            varying: EntitySet::with_capacity(function.value_count()),
            fed_unevenly: EntitySet::with_capacity(function.insts.len()),
            split: EntitySet::new(),
        };
        let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
        let sources = insts.filter(|inst| varies_by_itself(function, inst, among));
        let mut values: Vec<Value> = sources.flat_map(|inst| &inst.results).copied().collect();
        if function.kernel.is_none() {
            values.extend(function.params());
        }
        let mut places: Vec<Use> = Vec::new();
        let (mut branches, mut left_unevenly) = (EntitySet::new(), EntitySet::new());
        loop {
            if let Some(value) = values.pop() {
                if this.varying.insert(value) {
                    places.extend(uses.of(value));
                }
                continue;
            }
            match places.pop() {
                None => return this,
                Some(Use::Operand(inst, _)) => {
                    this.fed_unevenly.insert(inst);
                    let data = &function.insts[inst];
                    if !matches!(
                        data.op,
                        Op::Ballot | Op::AnyLane | Op::ReadLane | Op::ReadFirstLane
                    ) {
                        data.results.iter().for_each(|&result| values.push(result));
                    }
                }
                Some(Use::Argument(_, param)) => values.push(param),
                Some(Use::Exit(block)) if branches.insert(block) => {
                    let region = region(function, block, rejoins[block]);
                    this.split.extend(region.iter());
                    let merges = |it: Block| !function.blocks[it].params.is_empty();
                    let has_merges = rejoins[block].into_iter().chain(region.iter()).any(merges);
                    let joins = has_merges.then(|| joins(function, cfg, block, rejoins[block]));
                    for join in joins.into_iter().flatten() {
                        let is_mixed = |&(index, _): &(usize, &Value)| {
                            // Only the ways on from this branch can part its work-items.
                            let ways = cfg
                                .incoming(join)
                                .iter()
                                .filter(|edge| edge.from == block || region.contains(edge.from));
                            let mut args = ways.map(|edge| edge.args(function)[index]);
                            let first = args.find(|&arg| !function.is_undefined(arg));
                            args.any(|arg| Some(arg) != first && !function.is_undefined(arg))
                        };
                        values.extend(
                            function.blocks[join]
                                .params
                                .iter()
                                .enumerate()
                                .filter(is_mixed)
                                .map(|(_, &p)| p),
                        );
                    }
                    // Work-items leave such a loop on different iterations, so what it computes varies outside.
                    let is_left = |&header: &Block| {
                        rejoins[block].is_none_or(|rejoin| !loops.contains(header, rejoin))
                            || region.contains(header)
                    };
                    for header in loops
                        .around(block)
                        .filter(is_left)
                        .filter(|&header| left_unevenly.insert(header))
                    {
                        for &inside in
                            cfg.order.iter().filter(|&&inside| loops.contains(header, inside))
                        {
                            let data = &function.blocks[inside];
                            let results =
                                data.insts.iter().flat_map(|&inst| &function.insts[inst].results);
                            let all =
                                data.params.iter().chain(results).flat_map(|&value| uses.of(value));
                            places.extend(all.filter(|&&place| match place {
                                Use::Argument(_, param) => {
                                    !loops.contains(header, uses.home(function, param))
                                }
                                _ => !loops.contains(header, uses.block_of(place)),
                            }));
                        }
                    }
                }
                Some(Use::Exit(_)) => {}
            }
        }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        !self.varying.contains(value)
    }

    pub fn has_uniform_operands(&self, inst: Inst) -> bool {
        !self.fed_unevenly.contains(inst)
    }

    /// Whether all work-items reach the block together.
    pub fn is_reached_by_all(&self, block: Block) -> bool {
        !self.split.contains(block)
    }
}

/// The blocks that can follow a branch before its paths meet for good.
fn region(function: &Function, branch: Block, rejoin: Option<Block>) -> EntitySet<Block> {
    let (mut found, mut work) = (EntitySet::with_capacity(function.blocks.len()), vec![branch]);
    while let Some(block) = work.pop() {
        for edge in function.blocks[block].exit.edges() {
            if Some(edge.target) != rejoin && found.insert(edge.target) {
                work.push(edge.target);
            }
        }
    }
    found
}

/// The blocks where work-items meet that a branch has parted within one iteration of its loops.
fn joins(function: &Function, cfg: &Cfg, branch: Block, rejoin: Option<Block>) -> Vec<Block> {
    // Each block is labelled with the side, or the latest join, from which it is reached.
    let mut labels: SecondaryMap<Block, Option<(Block, usize)>> = SecondaryMap::new();
    labels.resize(function.blocks.len());
    let mut found = Vec::new();
    for &block in &cfg.order[cfg.rank(branch)..] {
        if Some(block) == rejoin || (block != branch && labels[block].is_none()) {
            continue;
        }
        let own = labels[block];
        for (slot, edge) in function.blocks[block].exit.edges().iter().enumerate() {
            let label = if block == branch { Some((branch, slot)) } else { own };
            let is_inner_iteration =
                cfg.is_retreating(block, edge.target) && cfg.rank(edge.target) > cfg.rank(branch);
            if labels[edge.target].is_none() {
                labels[edge.target] = label;
            } else if labels[edge.target] != label
                && !(is_inner_iteration && cfg.dominates(edge.target, block))
            {
                labels[edge.target] = Some((edge.target, usize::MAX));
                found.push(edge.target);
            }
        }
    }
    found
}
