//! Removes dead code, and gives each pure op its place: as late as its uses allow, but outside
//! the loops in which it does not vary.

use cranelift_entity::EntityRef;
use unkern_ir::cfg::Cfg;
use unkern_ir::ssa::{clear_unreachable, retain_params};
use unkern_ir::{Block, Exit, Function, Inst, Op, Space, Value};

use super::liveness::{DEAD, Floating, Liveness};

/// Before an op that cannot move, or at the end of a block. Those are numbered through the function.
/// The block's RPO number is in the upper half, and that number in the lower.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place(u64);

impl Place {
    const NOWHERE: Self = Self(u64::MAX);

    fn new(rpo: u32, number: u32) -> Self {
        Self(u64::from(rpo) << 32 | u64::from(number))
    }

    fn rpo(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn number(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The RPO number of the block in which each live instruction stands.
pub(super) struct Homes(Vec<u32>);

impl Homes {
    pub fn block(&self, cfg: &Cfg, inst: Inst) -> Block {
        cfg.order[self.0[inst.index()] as usize]
    }
}

/// The blocks must hold only the ops that are not pure. `for_reading` leaves cheap ops inside
/// their loops, where they need no name.
pub(super) fn schedule(function: &mut Function, for_reading: bool) -> Homes {
    let cfg = function.cfg();
    clear_unreachable(function, &cfg);
    let (mut homes, mut count) = (vec![DEAD; function.insts.len()], cfg.order.len());
    for (rpo, &block) in (0..).zip(&cfg.order) {
        function.blocks[block].insts.iter().for_each(|inst| homes[inst.index()] = rpo);
        count += function.blocks[block].insts.len();
    }
    let (living, floating) = Liveness::explore(function, &cfg, &homes);
    retain_params(function, &cfg, |value| living.contains(value));

    let (places, ends) = (vec![Place::NOWHERE; floating.len()], vec![0; cfg.order.len()]);
    let mut plan = Plan { function, cfg: &cfg, places, ends };
    let mut fixed: Vec<Option<Inst>> = Vec::with_capacity(count);
    for (rpo, &block) in (0..).zip(&cfg.order) {
        for &inst in &function.blocks[block].insts {
            let data = &function.insts[inst];
            if data.op.has_side_effects() || data.results.iter().any(|&it| living.contains(it)) {
                let place = Place::new(rpo, fixed.len() as u32);
                data.args.iter().for_each(|&arg| plan.need(living.op_of(arg), place));
                fixed.push(Some(inst));
            }
        }
        plan.ends[rpo as usize] = fixed.len() as u32;
        let (exit, end) = (&function.blocks[block].exit, plan.end_of(rpo));
        exit.uses().for_each(|value| plan.need(living.op_of(value), end));
        fixed.push(None);
    }
    let mut starts = vec![0; fixed.len() + 1];
    let loops = cfg.loops();
    let repeats: Vec<bool> = cfg.order.iter().map(|&block| loops.depth(block) > 0).collect();
    for (index, op) in floating.iter().enumerate().skip(1).rev() {
        let mut place = plan.places[index];
        if repeats[place.rpo() as usize] & (op.earliest != place.rpo()) {
            place = plan.out_of_loops(op, place, for_reading);
            plan.places[index] = place;
        }
        starts[place.number() + 1] += 1;
        homes[op.inst.index()] = place.rpo();
        op.operands.into_iter().for_each(|operand| plan.need(operand, place));
        if op.has_more_operands {
            let rest = function.insts[op.inst].args[op.operands.len()..].iter();
            rest.for_each(|&arg| plan.need(living.op_of(arg), place));
        }
    }
    let placed = floating.iter().map(|op| op.inst).zip(plan.places).skip(1);
    if for_reading {
        let mut placed: Vec<(Inst, Place)> = placed.collect();
        put_queries_first(function, &mut placed);
        fill_blocks(function, &cfg, &fixed, placed.into_iter(), starts);
    } else {
        fill_blocks(function, &cfg, &fixed, placed, starts);
    }
    // Nothing keeps a dead op up to date, so it must not be found again.
    function.cse_retain(homes.iter().map(|&home| home != DEAD));
    Homes(homes)
}

/// Source starts with its ids, by kind and dimension.
fn put_queries_first(function: &Function, placed: &mut [(Inst, Place)]) {
    placed.sort_by_cached_key(|&(inst, _)| {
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
    floating: impl Iterator<Item = (Inst, Place)>,
    mut starts: Vec<u32>,
) {
    for (number, inst) in fixed.iter().enumerate() {
        starts[number + 1] += starts[number] + u32::from(inst.is_some());
    }
    let mut all = vec![Inst::new(0); starts[fixed.len()] as usize];
    floating.for_each(|(inst, place)| {
        let next = &mut starts[place.number()];
        all[*next as usize] = inst;
        *next += 1;
    });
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

struct Plan<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    /// For each floating op, the last place that comes before all its uses so far.
    places: Vec<Place>,
    /// The number of the place at the end of each block, in reverse postorder.
    ends: Vec<u32>,
}

impl Plan<'_> {
    fn end_of(&self, rpo: u32) -> Place {
        Place::new(rpo, self.ends[rpo as usize])
    }

    /// Moves a floating op up so that it comes before a use. Op 0 needs no place, but costs less
    /// to treat as the others than to tell from them.
    #[inline(always)]
    fn need(&mut self, op: u32, user: Place) {
        self.places[0] = Place::NOWHERE;
        let known = self.places[op as usize];
        let mut first = known.min(user);
        if (known != Place::NOWHERE) & (known.rpo() != user.rpo()) {
            first = self.above_both(known, user);
        }
        self.places[op as usize] = first;
    }

    #[inline(never)]
    fn above_both(&self, a: Place, b: Place) -> Place {
        let (first, common) = (a.min(b), self.cfg.common_rpo(a.rpo(), b.rpo()));
        if common == first.rpo() { first } else { self.end_of(common) }
    }

    fn out_of_loops(&self, op: &Floating, last: Place, for_reading: bool) -> Place {
        let (loops, own) = (self.cfg.loops(), self.cfg.order[last.rpo() as usize]);
        let (mut best, mut block, mut depth) = (last, own, loops.depth(own));
        while let Some(header) = loops.innermost(block)
            && self.cfg.rpo(header) > op.earliest as usize
            && self.leaves_loops(op.inst, own, for_reading)
            && let Some(above) = self.cfg.immediate_dominator(header)
        {
            block = above;
            if loops.depth(block) < depth {
                (best, depth) = (self.end_of(self.cfg.rpo(block) as u32), loops.depth(block));
            }
        }
        best
    }

    fn leaves_loops(&self, inst: Inst, block: Block, for_reading: bool) -> bool {
        let (function, data) = (self.function, &self.function.insts[inst]);
        let is_from_array = |&it: &Value| {
            let load = function.operands_of(Op::Load { volatile: false }, it);
            let array = load.and_then(|it| function.producer(it[0]));
            let array = array
                .filter(|it| it.1.is_empty())
                .or_else(|| function.producer(*array?.1.first()?));
            matches!(array, Some((Op::SegmentPart { .. }, _)))
                && load.is_some_and(|it| function.ty(it[0]).space() == Some(Space::Private))
        };
        match data.op {
            Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem => false,
            _ if !for_reading => true,
            // An element of a private array would need a name to reach it there.
            _ if data.args.iter().any(is_from_array) => true,
            Op::Vector
                if function.kernel.is_some() && function.may_have(Op::Extract { index: 0 }) =>
            {
                true
            }
            Op::Query { .. } | Op::Approximate { .. } | Op::Sqrt | Op::Fdiv => true,
            Op::Trunc if let Some((Op::Query { .. }, _)) = function.producer(data.args[0]) => true,
            _ => self.would_crowd_test(inst, block),
        }
    }

    /// Whether an op would stand in a loop's header that otherwise only tests.
    fn would_crowd_test(&self, inst: Inst, block: Block) -> bool {
        let data = &self.function.blocks[block];
        self.cfg.loops().is_header(block)
            && data.insts.is_empty()
            && data.exit.uses().all(|value| self.function.inst_of(value) != Some(inst))
            && matches!(&data.exit, Exit::Branch(_, edges) if edges.iter().all(|edge| edge.target != block))
    }
}
