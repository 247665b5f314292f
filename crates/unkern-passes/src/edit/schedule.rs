//! Removes dead code, and gives each pure op its place: as late as its uses allow, but outside
//! the loops in which it does not vary.

use cranelift_entity::EntityRef;
use unkern_ir::cfg::Cfg;
use unkern_ir::ssa::{clear_unreachable, retain_params};
use unkern_ir::{Block, Exit, Function, Inst, Op, Value};

/// Before an op that cannot move, or at the end of a block. Those are numbered through the function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    rank: u32,
    number: u32,
}

const NOWHERE: Place = Place { rank: u32::MAX, number: 0 };
const DEAD: u32 = u32::MAX;

/// Where each live instruction stands.
pub(super) struct Homes(Vec<Place>);

impl Homes {
    pub fn block(&self, cfg: &Cfg, inst: Inst) -> Block {
        cfg.order[self.0[inst.index()].rank as usize]
    }
}

/// The blocks must hold only the ops that are not pure. `for_reading` leaves cheap ops inside
/// their loops, where they need no name.
pub(super) fn schedule(function: &mut Function, for_reading: bool) -> Homes {
    let cfg = function.cfg();
    clear_unreachable(function, &cfg);
    let mut places = vec![NOWHERE; function.insts.len()];
    for (rank, &block) in (0..).zip(&cfg.order) {
        function.blocks[block].insts.iter().for_each(|inst| places[inst.index()].rank = rank);
    }
    let (earliest, mut floating) = Life::explore(function, &cfg, &places);
    let is_live = |value: Value| earliest[value.index()] != DEAD;
    retain_params(function, &cfg, is_live);

    let mut ends = Vec::with_capacity(cfg.order.len());
    let mut fixed: Vec<Option<Inst>> = Vec::with_capacity(function.insts.len() / 2);
    for &block in &cfg.order {
        for &inst in &function.blocks[block].insts {
            let data = &function.insts[inst];
            if data.results.iter().any(|&result| is_live(result)) || data.op.has_side_effects() {
                places[inst.index()].number = fixed.len() as u32;
                fixed.push(Some(inst));
            }
        }
        ends.push(fixed.len() as u32);
        fixed.push(None);
    }
    let mut plan = Plan { function, cfg: &cfg, places, ends: &ends };
    let mut rank = 0;
    for (number, &inst) in (0..).zip(&fixed) {
        let place = Place { rank, number };
        match inst {
            Some(inst) => function.insts[inst].args.iter().for_each(|&arg| plan.need(arg, place)),
            None => {
                let exit = &function.blocks[cfg.order[rank as usize]].exit;
                exit.uses().for_each(|value| plan.need(value, place));
                rank += 1;
            }
        }
    }
    let mut starts = vec![0; fixed.len() + 1];
    let loops = cfg.loops();
    let repeats: Vec<bool> = cfg.order.iter().map(|&block| loops.depth(block) > 0).collect();
    for &inst in floating.iter().rev() {
        let data = &function.insts[inst];
        let mut place = plan.places[inst.index()];
        if repeats[place.rank as usize] {
            let first = data.results.iter().map(|result| earliest[result.index()]).min();
            // Most are computed from something in their own block.
            if let Some(first) = first.filter(|&first| first != place.rank) {
                place = plan.out_of_loops(inst, first, for_reading);
                plan.places[inst.index()] = place;
            }
        }
        starts[place.number as usize + 1] += 1;
        data.args.iter().for_each(|&arg| plan.need(arg, place));
    }
    let places = plan.places;
    if for_reading {
        put_queries_first(function, &mut floating);
    }
    fill_blocks(function, &cfg, &fixed, &floating, &places, starts);
    // Nothing keeps a dead op up to date, so it must not be found again.
    for (index, place) in places.iter().enumerate() {
        if place.rank == NOWHERE.rank {
            function.unshare(Inst::new(index));
        }
    }
    Homes(places)
}

/// Source starts with its ids, by kind and dimension.
fn put_queries_first(function: &Function, floating: &mut [Inst]) {
    floating.sort_by_cached_key(|&inst| {
        let data = &function.insts[inst];
        let is_cut = matches!(data.op, Op::Trunc);
        match if is_cut {
            function.producer(data.args[0]).map(|made| made.0)
        } else {
            Some(data.op)
        } {
            Some(Op::Query { what, dimension }) => (what as u32, dimension, is_cut),
            _ => (u32::MAX, 0, false),
        }
    });
}

/// Sorts the ops by place. `starts` comes with the number of floating ops at each place, one later.
fn fill_blocks(
    function: &mut Function,
    cfg: &Cfg,
    fixed: &[Option<Inst>],
    floating: &[Inst],
    places: &[Place],
    mut starts: Vec<u32>,
) {
    for (number, inst) in fixed.iter().enumerate() {
        starts[number + 1] += starts[number] + u32::from(inst.is_some());
    }
    let mut all = vec![Inst::new(0); starts[fixed.len()] as usize];
    for &inst in floating {
        let next = &mut starts[places[inst.index()].number as usize];
        all[*next as usize] = inst;
        *next += 1;
    }
    let (mut blocks, mut first) = (cfg.order.iter(), 0);
    for (&inst, &next) in fixed.iter().zip(&starts) {
        if let Some(inst) = inst {
            all[next as usize] = inst;
        } else if let Some(&block) = blocks.next() {
            let insts = &mut function.blocks[block].insts;
            insts.clear();
            insts.extend_from_slice(&all[first..next as usize]);
            first = next as usize;
        }
    }
}

/// The search for live values.
struct Life<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    places: &'a [Place],
    /// For each live value, the rank of the first block in which it can be computed.
    earliest: Vec<u32>,
    /// The live pure ops, each after its operands.
    floating: Vec<Inst>,
    /// The live parameters, whose arguments are still to be visited.
    pending: Vec<(Block, Value)>,
}

impl Life<'_> {
    fn explore(function: &Function, cfg: &Cfg, places: &[Place]) -> (Vec<u32>, Vec<Inst>) {
        let mut life = Life {
            function,
            cfg,
            places,
            earliest: vec![DEAD; function.value_count()],
            floating: Vec::with_capacity(function.insts.len()),
            pending: Vec::with_capacity(64),
        };
        let mut indices = vec![0_u32; function.value_count()];
        for &block in &cfg.order {
            let data = &function.blocks[block];
            (0..).zip(&data.params).for_each(|(index, param)| indices[param.index()] = index);
        }
        for &block in &cfg.order {
            let data = &function.blocks[block];
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                if inst.op.has_side_effects() {
                    inst.args.iter().for_each(|&arg| _ = life.reach(arg));
                }
            }
            data.exit.operands().iter().for_each(|&value| _ = life.reach(value));
        }
        let mut next = 0;
        while let Some(&(block, param)) = life.pending.get(next) {
            for edge in cfg.incoming(block) {
                life.reach(edge.args(function)[indices[param.index()] as usize]);
            }
            next += 1;
        }
        (life.earliest, life.floating)
    }

    #[inline(always)]
    fn reach(&mut self, value: Value) -> u32 {
        match self.earliest[value.index()] {
            DEAD => self.enter(value),
            rank => rank,
        }
    }

    fn enter(&mut self, value: Value) -> u32 {
        let function = self.function;
        let rank = if let Some(inst) = function.inst_of(value) {
            let (data, mut operands) = (&function.insts[inst], 0);
            for &arg in &data.args {
                operands = operands.max(self.reach(arg));
            }
            if data.op.is_pure() {
                let is_live = |other: &Value| self.earliest[other.index()] != DEAD;
                if data.results.len() == 1 || !data.results.iter().any(is_live) {
                    self.floating.push(inst);
                }
                operands
            } else {
                self.places[inst.index()].rank
            }
        } else if let Some(block) = function.block_of(value) {
            self.pending.push((block, value));
            self.cfg.rank(block) as u32
        } else {
            0
        };
        self.earliest[value.index()] = rank;
        rank
    }
}

struct Plan<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    places: Vec<Place>,
    /// The number of the place at the end of each rank.
    ends: &'a [u32],
}

impl Plan<'_> {
    fn end_of(&self, rank: u32) -> Place {
        Place { rank, number: self.ends[rank as usize] }
    }

    /// Moves a value's op up so that it comes before a use. A fixed op already does.
    #[inline(always)]
    fn need(&mut self, value: Value, user: Place) {
        let Some(inst) = self.function.pure_inst_of(value) else { return };
        let known = &mut self.places[inst.index()];
        if known.rank == NOWHERE.rank {
            *known = user;
        } else if known.rank == user.rank {
            known.number = known.number.min(user.number);
        } else {
            self.places[inst.index()] = self.above_both(self.places[inst.index()], user);
        }
    }

    #[inline(never)]
    fn above_both(&self, a: Place, b: Place) -> Place {
        let (first, common) = (a.min(b), self.cfg.common_rank(a.rank, b.rank));
        if common == first.rank { first } else { self.end_of(common) }
    }

    fn out_of_loops(&self, inst: Inst, earliest: u32, for_reading: bool) -> Place {
        let (loops, mut best) = (self.cfg.loops(), self.places[inst.index()]);
        let mut block = self.cfg.order[best.rank as usize];
        let mut depth = loops.depth(block);
        while let Some(header) = loops.innermost(block)
            && self.cfg.rank(header) > earliest as usize
            && self.leaves_loops(inst, for_reading)
            && let Some(above) = self.cfg.immediate_dominator(header)
        {
            block = above;
            if loops.depth(block) < depth {
                (best, depth) = (self.end_of(self.cfg.rank(block) as u32), loops.depth(block));
            }
        }
        best
    }

    fn leaves_loops(&self, inst: Inst, for_reading: bool) -> bool {
        let (function, data) = (self.function, &self.function.insts[inst]);
        match data.op {
            Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem => false,
            _ if !for_reading => true,
            Op::Query { .. } | Op::Approximate { .. } | Op::Sqrt | Op::Fdiv => true,
            Op::Trunc if let Some((Op::Query { .. }, _)) = function.producer(data.args[0]) => true,
            _ => self.would_crowd_test(inst),
        }
    }

    /// Whether an op would stand in a loop's header that otherwise only tests.
    fn would_crowd_test(&self, inst: Inst) -> bool {
        let block = self.cfg.order[self.places[inst.index()].rank as usize];
        let data = &self.function.blocks[block];
        self.cfg.loops().is_header(block)
            && data.insts.is_empty()
            && data.exit.uses().all(|value| self.function.inst_of(value) != Some(inst))
            && matches!(&data.exit, Exit::Branch(_, edges) if edges.iter().all(|edge| edge.target != block))
    }
}
