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
            let is_passed = function.is_launched() && function.params().contains(&base);
            let is_own = space == Some(Space::Private) && !is_passed;
            is_own || (volatile && among == Among::Group)
        }
        Op::Ballot | Op::AnyLane | Op::ReadLane | Op::ReadFirstLane => among == Among::Group,
        Op::Atomic { .. } | Op::CompareSwap | Op::Call | Op::CallIf | Op::Opaque { .. } => true,
        op => op.info().class == unkern_ir::OpClass::Wave,
    }
}

impl Divergence {
    pub fn new(function: &Function, cfg: &Cfg, uses: &Uses, among: Among) -> Self {
        let mut varying = EntitySet::with_capacity(function.value_count());
        let mut fed_unevenly = EntitySet::with_capacity(function.insts.len());
        let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
        let sources = insts.filter(|inst| varies_by_itself(function, inst, among));
        let mut values: Vec<Value> = sources.flat_map(|inst| &inst.results).copied().collect();
        if !function.is_launched() {
            values.extend(function.params());
        }
        let mut branches = DivergentBranches::new(function, cfg);
        let mut places: Vec<Use> = Vec::new();
        loop {
            match places.pop() {
                Some(Use::Operand(inst, _)) if fed_unevenly.insert(inst) => {
                    let data = &function.insts[inst];
                    if !matches!(
                        data.op,
                        Op::Ballot | Op::AnyLane | Op::ReadLane | Op::ReadFirstLane
                    ) {
                        data.results.iter().for_each(|&result| values.push(result));
                    }
                }
                Some(Use::Argument(_, param)) => values.push(param),
                Some(Use::Exit(block)) if branches.known.insert(block) => {
                    branches.find_mixed_params(block, &varying, &mut values);
                    for header in branches.loops_left_unevenly(block) {
                        places.extend(uses_after_loop(function, cfg, uses, header));
                    }
                }
                Some(_) => {}
                None => match values.pop() {
                    Some(value) if varying.insert(value) => {
                        places.extend_from_slice(uses.of(value))
                    }
                    Some(_) => {}
                    None => return Self { varying, fed_unevenly, split: branches.split_blocks() },
                },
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

fn uses_after_loop<'a>(
    function: &'a Function,
    cfg: &'a Cfg,
    uses: &'a Uses,
    header: Block,
) -> impl Iterator<Item = Use> + 'a {
    let values = cfg.loop_blocks(header).flat_map(|block| function.values_in(block));
    let places = values.flat_map(|value| uses.of(value)).copied();
    places.filter(move |&place| !cfg.loops().contains(header, uses.receiver(function, place)))
}

/// A side of a branch, or with no such slot a join.
type Label = (Block, usize);

/// The branches on which work-items part, and where they meet again.
struct DivergentBranches<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    rejoins: SecondaryMap<Block, Option<Block>>,
    is_reducible: bool,
    known: EntitySet<Block>,
    left_unevenly: EntitySet<Block>,
    /// The last merge with parameters whose immediate dominator dominates each block, by its RPO number.
    /// The ways from a branch can meet at no other merge.
    last_merge: SecondaryMap<Block, usize>,
    /// For each block, the last branch in whose region it was found.
    regions: SecondaryMap<Block, Option<Block>>,
    /// For each block, that branch, and its side or the latest join from which the block is reached.
    labels: SecondaryMap<Block, Option<(Block, Label)>>,
    work: Vec<Block>,
}

impl<'a> DivergentBranches<'a> {
    fn new(function: &'a Function, cfg: &'a Cfg) -> Self {
        let mut last_merge: SecondaryMap<Block, usize> = function.per_block();
        let tree = || cfg.order.iter().filter_map(|&it| Some((cfg.immediate_dominator(it)?, it)));
        let merges = tree().filter(|it| !function.blocks[it.1].params.is_empty());
        merges.for_each(|(above, merge)| last_merge[above] = cfg.rpo(merge));
        tree().for_each(|(above, it)| last_merge[it] = last_merge[it].max(last_merge[above]));
        let (known, left_unevenly, work) = Default::default();
        let (regions, labels) = (function.per_block(), function.per_block());
        let rejoins = post_dominators(function, cfg);
        Self {
            function,
            cfg,
            rejoins,
            is_reducible: cfg.is_reducible(),
            known,
            left_unevenly,
            last_merge,
            regions,
            labels,
            work,
        }
    }

    /// The union of their regions. That of a branch within another's adds nothing.
    fn split_blocks(mut self) -> EntitySet<Block> {
        let mut split = EntitySet::with_capacity(self.function.blocks.len());
        self.regions = self.function.per_block();
        for &branch in &self.cfg.order {
            if self.known.contains(branch) && !split.contains(branch) {
                self.walk_region(branch, |block| _ = split.insert(block));
            }
        }
        split
    }

    /// Marks the blocks that can follow a branch before its paths meet for good, unless that is done.
    fn walk_region(&mut self, branch: Block, mut visit: impl FnMut(Block)) {
        self.work.extend(self.function.successors(branch));
        while let Some(block) = self.work.pop() {
            if Some(block) != self.rejoins[branch]
                && self.regions[block].replace(branch) != Some(branch)
            {
                visit(block);
                self.work.extend(self.function.successors(block));
            }
        }
    }

    /// Finds the parameters that get different values on the ways on from a branch.
    fn find_mixed_params(
        &mut self,
        branch: Block,
        varying: &EntitySet<Value>,
        found: &mut Vec<Value>,
    ) {
        let (function, cfg) = (self.function, self.cfg);
        let is_in_cycle = !self.is_reducible || cfg.loops().depth(branch) > 0;
        if self.last_merge[branch] <= cfg.rpo(branch) && !is_in_cycle {
            return;
        }
        for join in self.joins(branch) {
            let params = function.blocks[join].params.iter().enumerate();
            for (index, &param) in params.filter(|it| !varying.contains(*it.1)) {
                self.walk_region(branch, drop);
                let is_on_way = |from| from == branch || self.regions[from] == Some(branch);
                let ways = cfg.incoming(join).iter().filter(|edge| is_on_way(edge.from));
                let args = ways.map(|edge| edge.args(function)[index]);
                let mut args = args.filter(|&arg| !function.is_undefined(arg));
                let first = args.next();
                found.extend(args.any(|arg| Some(arg) != first).then_some(param));
            }
        }
    }

    /// The blocks where work-items meet that a branch has parted within one iteration of its loops.
    fn joins(&mut self, branch: Block) -> Vec<Block> {
        let (cfg, mut found) = (self.cfg, Vec::new());
        let (mut next, mut last) = (cfg.rpo(branch), cfg.rpo(branch));
        while let Some(&block) = cfg.order.get(next).filter(|_| next <= last) {
            next += 1;
            let label_of = |this: &Self, block| this.labels[block].filter(|it| it.0 == branch);
            let own = label_of(self, block);
            if Some(block) == self.rejoins[branch] || (block != branch && own.is_none()) {
                continue;
            }
            for (slot, target) in self.function.successors(block).enumerate() {
                let label = if block == branch { Some((branch, (branch, slot))) } else { own };
                let is_inner_iteration =
                    cfg.is_retreating(block, target) && cfg.rpo(target) > cfg.rpo(branch);
                if label_of(self, target).is_none() {
                    self.labels[target] = label;
                } else if self.labels[target] != label
                    && !(is_inner_iteration && cfg.dominates(target, block))
                {
                    self.labels[target] = Some((branch, (target, usize::MAX)));
                    found.push(target);
                }
                if Some(target) != self.rejoins[branch] {
                    last = last.max(cfg.rpo(target));
                }
            }
        }
        found
    }

    /// The further loops that work-items leave on different iterations because of a branch, so that
    /// what those compute varies outside.
    fn loops_left_unevenly(&mut self, branch: Block) -> Vec<Block> {
        let loops = self.cfg.loops();
        let is_left = |&header: &Block| {
            let rejoins_inside = self.rejoins[branch].is_some_and(|it| loops.contains(header, it));
            if rejoins_inside && !self.left_unevenly.contains(header) {
                self.walk_region(branch, drop);
            }
            (!rejoins_inside || self.regions[header] == Some(branch))
                && self.left_unevenly.insert(header)
        };
        loops.around(branch).filter(is_left).collect()
    }
}
