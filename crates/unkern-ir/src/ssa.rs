//! Building SSA form from assignments to variables, and removing needless block parameters.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cfg::Cfg;
use crate::{Block, Function, Inst, Type, Value};

/// Turns numbered variables into SSA values. Blocks may be filled in any order.
///
/// Within a block, call [`write`](Self::write) and [`read`](Self::read) in program order. Give
/// edges arguments only for parameters that were there before the first read. When all exits are
/// set, call [`finish`](Self::finish).
#[derive(Default)]
pub struct Variables {
    latest: FxHashMap<(Block, u32), Latest>,
    /// The parameters that reads have added, which still lack their arguments.
    pending: Vec<Read>,
}

#[derive(Clone, Copy)]
struct Latest {
    value: Value,
    is_written: bool,
}

struct Read {
    block: Block,
    variable: u32,
    /// The place of its parameter.
    index: usize,
}

impl Variables {
    /// Has room for so many pairs of a block and a variable.
    pub fn with_capacity(pairs: usize) -> Self {
        Self {
            latest: FxHashMap::with_capacity_and_hasher(pairs, Default::default()),
            pending: Vec::new(),
        }
    }

    pub fn write(&mut self, block: Block, variable: u32, value: Value) {
        self.latest.insert((block, variable), Latest { value, is_written: true });
    }

    /// The variable's value so far in the block. It is undefined if no write reaches here.
    pub fn read(
        &mut self,
        function: &mut Function,
        block: Block,
        variable: u32,
        ty: Type,
    ) -> Value {
        let latest = self.latest.entry((block, variable)).or_insert_with(|| {
            if block == function.entry() {
                return Latest { value: function.intern_undefined(ty), is_written: false };
            }
            self.pending.push(Read { block, variable, index: function.blocks[block].params.len() });
            Latest { value: function.add_param(block, ty), is_written: false }
        });
        latest.value
    }

    /// Passes the variables along the edges, and removes the parameters that prove needless.
    pub fn finish(self, function: &mut Function) {
        let cfg = function.cfg();
        self.connect(function, &cfg);
        clear_unreachable(function, &cfg);
        remove_copied_params(function, &cfg);
    }

    /// Passes the variables along the edges.
    pub fn connect(mut self, function: &mut Function, cfg: &Cfg) {
        self.pending.retain(|read| cfg.is_reachable(read.block));
        for read in &self.pending {
            make_room(function, cfg, read.block);
        }
        self.pending.sort_by_key(|read| read.variable);
        let mut known: Vec<_> =
            self.latest.into_iter().filter(|((block, _), _)| cfg.is_reachable(*block)).collect();
        known.sort_unstable_by_key(|((_, variable), _)| *variable);
        let mut search = Search::new(function, cfg);
        for reads in self.pending.chunk_by(|a, b| a.variable == b.variable) {
            let first = known.partition_point(|((_, variable), _)| *variable < reads[0].variable);
            let own = known[first..]
                .iter()
                .take_while(|((_, variable), _)| *variable == reads[0].variable);
            search.start(own.map(|&((block, _), latest)| (block, latest)));
            search.open.extend(reads.iter().map(|read| (read.block, read.index)));
            while let Some((block, index)) = search.open.pop() {
                let ty = function.ty(function.blocks[block].params[index]);
                for edge in cfg.incoming(block) {
                    edge.edge_mut(function).args[index] = search.at_end(function, edge.from, ty);
                }
            }
        }
    }
}

/// Gives each edge into a block one more argument, which is still to be set.
fn make_room(function: &mut Function, cfg: &Cfg, block: Block) {
    for edge in cfg.incoming(block) {
        edge.edge_mut(function).args.push(Value::from_u32(0));
    }
}

/// Finds the values of one variable after another. It adds parameters only where writes meet: on
/// their iterated dominance frontier.
struct Search<'a> {
    cfg: &'a Cfg,
    frontiers: Vec<SmallVec<[Block; 2]>>,
    /// Entries of the tables below count if they carry this number.
    epoch: u32,
    at_end: Vec<(u32, Value)>,
    writes_meet: Vec<u32>,
    /// The parameters that lack their arguments, by block and place.
    open: Vec<(Block, usize)>,
    /// The blocks at which a search can end.
    stops: Vec<Block>,
    work: Vec<Block>,
}

impl<'a> Search<'a> {
    fn new(function: &Function, cfg: &'a Cfg) -> Self {
        let count = function.blocks.len();
        let mut frontiers: Vec<SmallVec<[Block; 2]>> =
            (0..count).map(|_| SmallVec::new()).collect();
        for &merge in cfg.order.iter().filter(|&&block| cfg.incoming(block).len() > 1) {
            for edge in cfg.incoming(merge) {
                let mut above = Some(edge.from);
                while let Some(block) = above.filter(|_| above != cfg.immediate_dominator(merge))
                    && frontiers[block.index()].last() != Some(&merge)
                {
                    frontiers[block.index()].push(merge);
                    above = cfg.immediate_dominator(block);
                }
            }
        }
        let (at_end, writes_meet) = (vec![(0, Value::from_u32(0)); count], vec![0; count]);
        let (open, stops, work) = Default::default();
        Self { cfg, frontiers, epoch: 0, at_end, writes_meet, open, stops, work }
    }

    fn start(&mut self, known: impl Iterator<Item = (Block, Latest)>) {
        self.epoch += 1;
        self.stops.clear();
        for (block, latest) in known {
            self.stops.push(block);
            self.at_end[block.index()] = (self.epoch, latest.value);
            self.work.extend(latest.is_written.then_some(block));
        }
        while let Some(block) = self.work.pop() {
            for &merge in &self.frontiers[block.index()] {
                if std::mem::replace(&mut self.writes_meet[merge.index()], self.epoch) != self.epoch
                {
                    self.work.push(merge);
                    self.stops.push(merge);
                }
            }
        }
    }

    /// The next dominator to look at. A long search that has few places to end goes straight there.
    fn next_above(&self, block: Block) -> Option<Block> {
        if self.work.len() < self.stops.len() {
            return self.cfg.immediate_dominator(block);
        }
        let above = self.stops.iter().filter(|&&it| it != block && self.cfg.dominates(it, block));
        above.copied().max_by_key(|&it| self.cfg.rpo(it))
    }

    fn at_end(&mut self, function: &mut Function, mut block: Block, ty: Type) -> Value {
        let value = loop {
            let (epoch, known) = self.at_end[block.index()];
            if epoch == self.epoch {
                break known;
            }
            self.work.push(block);
            if self.writes_meet[block.index()] == self.epoch {
                self.open.push((block, function.blocks[block].params.len()));
                make_room(function, self.cfg, block);
                break function.add_param(block, ty);
            }
            let Some(above) = self.next_above(block) else {
                break function.intern_undefined(ty);
            };
            block = above;
        };
        self.work.drain(..).for_each(|passed| self.at_end[passed.index()] = (self.epoch, value));
        value
    }
}

/// Empties the blocks that the entry does not reach.
pub fn clear_unreachable(function: &mut Function, cfg: &Cfg) {
    for (block, data) in function.blocks.iter_mut() {
        if !cfg.is_reachable(block) {
            *data = Default::default();
        }
    }
}

/// Removes each parameter that only ever receives one other value, or that value and undefined
/// where the value is at hand anyway. Says whether it removed any.
pub fn remove_copied_params(function: &mut Function, cfg: &Cfg) -> bool {
    let mut home = SecondaryMap::with_default(function.entry());
    home.resize(function.insts.len());
    function.placed().for_each(|(block, inst)| home[inst] = block);
    let copies = copied_params(function, cfg, |inst| Some(home[inst]));
    let mut same: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    same.resize(function.value_count());
    copies.iter().for_each(|&(param, value)| same[param] = Some(value));
    let removed = retain_params(function, cfg, |param| same[param].is_none());
    if removed {
        function.map_uses(|value| same[value].unwrap_or(value));
    }
    removed
}

/// The parameters that [`remove_copied_params`] removes, each with the value that it stands for.
/// `home` gives the block of an instruction, if that is known.
pub fn copied_params(
    function: &Function,
    cfg: &Cfg,
    home: impl Fn(Inst) -> Option<Block>,
) -> Vec<(Value, Value)> {
    let mut open: Vec<(Block, usize, Value)> = Vec::new();
    for &block in &cfg.order[1..] {
        let params = &function.blocks[block].params;
        let (first, second) = match cfg.incoming(block) {
            _ if params.is_empty() => continue,
            [a, .., b] => (a.args(function), b.args(function)),
            edges => (edges[0].args(function), edges[0].args(function)),
        };
        // Most get two constants or results, which settles it.
        let is_final = |arg| function.block_of(arg).is_none() & !function.is_undefined(arg);
        for (index, (&param, (&a, &b))) in params.iter().zip(first.iter().zip(second)).enumerate() {
            if !((a != b) & is_final(a) & is_final(b)) {
                open.push((block, index, param));
            }
        }
    }
    let count = if open.is_empty() { 0 } else { function.value_count() };
    let mut same = vec![PackedOption::<Value>::default(); count];
    // Optimistic: a parameter that has not been visited yet counts as equal to anything. Each one
    // can only move toward being kept, which bounds the rounds.
    let mut changed = true;
    let mut is_first_round = true;
    while std::mem::take(&mut changed) {
        let (mut current, mut edges) = (function.entry(), SmallVec::<[&[Value]; 4]>::new());
        open.retain(|&(block, index, param)| {
            if std::mem::replace(&mut current, block) != block {
                edges.clear();
                cfg.incoming(block).iter().for_each(|edge| edges.push(edge.args(function)));
            }
            let (mut only, mut is_mixed, mut undefined) = (None, false, None);
            for arg in edges.iter().map(|args| args[index]) {
                let is_unvisited = is_first_round
                    && function.block_of(arg).is_some_and(|owner| cfg.rpo(owner) >= cfg.rpo(block));
                let value = same[arg.index()].expand().unwrap_or(arg);
                if is_unvisited || arg == param {
                    continue;
                } else if function.is_undefined(value) {
                    undefined = Some(value);
                } else {
                    if *only.get_or_insert(value) != value {
                        is_mixed = true;
                        break;
                    }
                }
            }
            let is_at_hand = |value| {
                let is_above = |owner| owner != block && cfg.dominates(owner, block);
                match function.inst_of(value) {
                    Some(inst) => home(inst).map_or(undefined.is_none(), is_above),
                    None => function.block_of(value).is_none_or(is_above),
                }
            };
            let copied = match only {
                _ if is_mixed => None,
                Some(value) => Some(value).filter(|&value| is_at_hand(value)),
                None => undefined,
            };
            changed |=
                std::mem::replace(&mut same[param.index()], copied.into()).expand() != copied;
            copied.is_some()
        });
        is_first_round = false;
    }
    open.into_iter()
        .filter_map(|(_, _, param)| Some((param, same[param.index()].expand()?)))
        .collect()
}

/// Removes the parameters that `keep` rejects, and their arguments. The entry keeps all of its own.
pub fn retain_params(function: &mut Function, cfg: &Cfg, keep: impl Fn(Value) -> bool) -> bool {
    let (mut removed, mut kept) = (false, Vec::new());
    for &block in &cfg.order[1..] {
        if function.blocks[block].params.iter().all(|&param| keep(param)) {
            continue;
        }
        removed = true;
        let mut params = std::mem::take(&mut function.blocks[block].params);
        kept.clear();
        kept.extend((0..params.len()).filter(|&index| keep(params[index])));
        let compact = |list: &mut Vec<Value>| {
            kept.iter().enumerate().for_each(|(to, &from)| list[to] = list[from]);
            list.truncate(kept.len());
        };
        cfg.incoming(block).iter().for_each(|edge| compact(&mut edge.edge_mut(function).args));
        compact(&mut params);
        function.blocks[block].params = params;
    }
    removed
}
