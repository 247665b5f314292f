//! Whether ops can run as the iterations of one loop, given the loops that are already planned.

use rustc_hash::FxHashMap;
use unkern_ir::Inst;
use unkern_ir::work::recurse;

use super::grouped;
use super::plan::Plan;

impl Plan<'_> {
    /// For each of some ops of a block, given with their iterations, how many others it has to wait for
    /// in a way that no loop over them allows.
    pub fn waits(&mut self, members: &[(Inst, usize)]) -> Vec<u32> {
        let mut floor = members.iter().map(|it| self.order.positions[it.0]).min().unwrap_or(0);
        while let Some(span) = self.spans.iter().filter(|it| it.0 < floor && floor <= it.1).min() {
            floor = span.0;
        }
        let iterations = FxHashMap::from_iter(members.iter().copied());
        let mut search =
            Waits { plan: self, iterations, floor, known: FxHashMap::default(), steps: 0 };
        let waits = Vec::from_iter(members.iter().map(|it| search.of(it.0)));
        self.spend(search.steps + self.spans.len());
        waits
    }

    /// Splits like ops into lists of which each can be one loop.
    pub fn independent(&mut self, insts: &[Inst]) -> Vec<Vec<Inst>> {
        let waits = self.waits(&Vec::from_iter(insts.iter().copied().zip(0..)));
        let groups = grouped(insts.iter().copied().zip(waits), |it| it.1);
        groups.into_iter().map(|group| group.into_iter().map(|it| it.0).collect()).collect()
    }
}

struct Waits<'a> {
    plan: &'a Plan<'a>,
    iterations: FxHashMap<Inst, usize>,
    /// Nothing before this position follows any of the members.
    floor: usize,
    known: FxHashMap<Inst, u32>,
    steps: usize,
}

impl Waits<'_> {
    fn of(&mut self, inst: Inst) -> u32 {
        let (plan, owner) = (self.plan, self.plan.tiles.owners[inst]);
        let unit = owner.map_or(std::slice::from_ref(&inst), |it| &plan.tiles.loops[it].members);
        if plan.order.positions[inst] < self.floor {
            return 0;
        } else if let Some(&known) = self.known.get(&unit[0]) {
            return known;
        }
        let (own, mut most) = (self.iterations.get(&inst).copied(), 0);
        for (earlier, is_operand) in
            unit.iter().flat_map(|&it| plan.order.before(plan.editor.function, it))
        {
            self.steps += 1;
            if owner.is_none() || plan.tiles.owners[earlier] != owner {
                // Iterations run in turn, and pass nothing on but through memory.
                let waits = self.iterations.get(&earlier).is_some_and(|&other| {
                    own.is_none_or(|own| other > own || other < own && is_operand)
                });
                most = most.max(recurse(|| self.of(earlier)) + u32::from(waits));
            }
        }
        self.known.insert(unit[0], most);
        most
    }
}
