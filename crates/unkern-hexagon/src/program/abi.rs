//! Works out the registers that each function takes and gives, from all calls in the file.
//!
//! Where the code leaves it open, a function takes or gives more, which does no harm.

use std::collections::BTreeSet;

use unkern_ir::work;

use super::callee::Callee;
use super::effects::{ALL_ARGUMENTS, Arguments, RESULTS, count, first};
use super::find::Routine;
use super::flow::{Action, Body, Node, Place, Way};
use crate::Image;
use crate::library::Prototype;

/// How a function is called.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub takes: Arguments,
    pub gives: Arguments,
    /// The bytes that it reads from its caller's frame.
    pub stack_bytes: u32,
    /// Whether it takes their address, so that there may be any number.
    pub is_variadic: bool,
    pub is_pointed_to: bool,
}

/// What holds on the way into a node.
#[derive(Clone, Copy, PartialEq)]
struct Offer {
    /// Those that hold something on every path.
    sure: Arguments,
    /// Those that have been written and not read, on some path.
    fresh: Arguments,
    /// Those of them that no other way on needs either, so that they can only be results.
    spare: Arguments,
    /// Those that have been written on some path.
    set: Arguments,
    is_pair: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    /// The registers that an unknown function might take at the node's end.
    pub offered: Arguments,
    /// Those of them that have been written and not read.
    pub fresh: Arguments,
    /// Those that are needed at its start.
    pub live: Arguments,
    live_at_end: Arguments,
}

pub(super) struct Abi {
    pub shapes: Vec<Shape>,
    /// For each node of each routine.
    pub traffic: Vec<Vec<Traffic>>,
    /// All that the functions whose addresses are taken take and give.
    pub pointed: Shape,
    /// Whether pointers can only lead to those functions.
    pub is_closed: bool,
    /// Whether a variadic function has its first arguments in registers, as under Linux.
    pub fills_registers: bool,
    /// The routines that call each one and, last, those that call through pointers.
    pub callers: Vec<Vec<usize>>,
    /// That of each routine. They are far quicker to search than the routines.
    addresses: Vec<u32>,
}

pub(super) fn index_of(routines: &[Routine], address: u32) -> usize {
    routines.partition_point(|it| it.address < address)
}

impl Shape {
    /// The number of registers that are its parameters.
    pub fn registers(&self) -> u8 {
        match self.is_variadic && !self.is_pointed_to {
            true => count(self.takes).max(1),
            false if self.is_variadic || self.stack_bytes > 0 => count(ALL_ARGUMENTS),
            false => count(self.takes),
        }
    }
}

struct Solver<'a> {
    abi: Abi,
    image: &'a Image<'a>,
    routines: &'a [Routine<'a>],
    gives_pair: Vec<bool>,
}

impl Abi {
    /// `known` has what the name of each routine says about it.
    pub fn of(
        image: &Image,
        routines: &[Routine],
        known: &[Option<Prototype>],
        pointed: &[u32],
        fills_registers: bool,
    ) -> Self {
        let mut callers = vec![Vec::new(); routines.len() + 1];
        // An import whose address is taken may be a pointer's target, or may hold one.
        let mut knows_imports = !pointed.iter().any(|&it| image.is_imported(it));
        for (index, Routine { body, .. }) in routines.iter().enumerate() {
            for node in &body.nodes {
                for callee in node.ways.iter().filter_map(|way| body.callee(node, way)) {
                    match callee {
                        Callee::Routine(address) => {
                            callers[index_of(routines, address)].push(index)
                        }
                        Callee::Pointer => callers[routines.len()].push(index),
                        Callee::Import(_) => knows_imports &= image.prototype(callee).is_some(),
                    }
                }
            }
        }
        callers.iter_mut().for_each(Vec::dedup);
        let shape = |it: &Routine| Shape {
            is_pointed_to: pointed.binary_search(&it.address).is_ok(),
            ..Shape::default()
        };
        let is_whole = image.is_relocatable() && image.symbol("main").is_some();
        let abi = Self {
            shapes: routines.iter().map(shape).collect(),
            traffic: routines
                .iter()
                .map(|it| vec![Traffic::default(); it.body.nodes.len()])
                .collect(),
            pointed: Shape::default(),
            is_closed: is_whole && knows_imports,
            fills_registers,
            callers: Vec::new(),
            addresses: routines.iter().map(|it| it.address).collect(),
        };
        let mut solver = Solver { abi, image, routines, gives_pair: vec![false; routines.len()] };
        let is_open = |index: usize, abi: &Abi| {
            routines[index].symbol.is_some_and(|it| it.is_global)
                || callers[index].is_empty() && !abi.shapes[index].is_pointed_to
                || abi.shapes[index].is_pointed_to && !abi.is_closed
        };
        let all = || (0..routines.len()).collect::<BTreeSet<_>>();
        for (index, (natural, _)) in solver.all_offers().into_iter().enumerate() {
            solver.abi.shapes[index].gives = match &known[index] {
                Some(prototype) => prototype.gives(),
                None if is_open(index, &solver.abi) => natural & 1,
                None => 0,
            };
        }
        solver.settle(&callers, all());
        // Only now is it known which values of `r1` have no other use than to be results.
        let mut work = all();
        let mut ahead = Vec::from_iter(solver.all_offers().into_iter().map(Some));
        while let Some(index) = work.pop_first() {
            let (natural, may_give_back) = ahead[index].take().unwrap_or_else(|| {
                let mut traffic = std::mem::take(&mut solver.abi.traffic[index]);
                let results = solver.offers(index, &mut traffic);
                solver.abi.traffic[index] = traffic;
                results
            });
            if natural == RESULTS && !std::mem::replace(&mut solver.gives_pair[index], true) {
                work.extend(&callers[index]);
                callers[index].iter().for_each(|&it| ahead[it] = None);
            }
            if known[index].is_none() && is_open(index, &solver.abi) {
                // A function that leaves its first argument alone may mean to give it back.
                let shape = &mut solver.abi.shapes[index];
                shape.gives |= natural | (shape.takes & Arguments::from(may_give_back));
            }
        }
        solver.settle(&callers, all());
        Self { callers, ..solver.abi }
    }

    fn index_of(&self, address: u32) -> usize {
        self.addresses.partition_point(|&it| it < address)
    }

    /// The registers that a call passes. `offered` are those that hold something there.
    pub fn passed(&self, image: &Image, callee: Callee, offered: Arguments) -> Arguments {
        match (callee, image.prototype(callee)) {
            (Callee::Routine(address), _) => self.shapes[self.index_of(address)].takes,
            (Callee::Pointer, _) if self.is_closed => self.pointed.takes,
            (_, Some(known)) if known.is_variadic && self.fills_registers => {
                known.takes() | offered
            }
            (_, Some(known)) => known.takes(),
            (_, None) => offered,
        }
    }

    /// The registers that are needed after a way of a routine.
    pub fn live_after(&self, index: usize, body: &Body, way: &Way) -> Arguments {
        match way.to {
            Place::Inside(to) => self.traffic[index][body.index_of(to)].live,
            Place::Return => self.shapes[index].gives,
            Place::Nowhere | Place::Lost(_) => 0,
        }
    }
}

impl Solver<'_> {
    /// The [`offers`](Self::offers) of each routine.
    fn all_offers(&mut self) -> Vec<(Arguments, bool)> {
        let mut traffic = std::mem::take(&mut self.abi.traffic);
        let routines = traffic.iter_mut().enumerate();
        let results = work::map_in_parallel(routines, |(index, own)| self.offers(index, own));
        self.abi.traffic = traffic;
        results
    }

    /// Notes what each node offers to a callee. Gives the results that the routine seems to have,
    /// and whether it may return with `r0` as it came.
    fn offers(&self, index: usize, traffic: &mut [Traffic]) -> (Arguments, bool) {
        let body = &self.routines[index].body;
        let mut offers: Vec<Option<Offer>> = vec![None; body.nodes.len()];
        offers[0] = Some(Offer { sure: ALL_ARGUMENTS, fresh: 0, spare: 0, set: 0, is_pair: false });
        let (mut work, mut returned) = (BTreeSet::from([0]), None);
        let merge = |known: &mut Option<Offer>, new: Offer| {
            let both = known.map_or(new, |old| Offer {
                sure: old.sure & new.sure,
                fresh: old.fresh | new.fresh,
                spare: old.spare | new.spare,
                set: old.set | new.set,
                is_pair: old.is_pair || new.is_pair,
            });
            known.replace(both) != Some(both)
        };
        while let Some(at) = work.pop_first() {
            let (node, Some(before)) = (&body.nodes[at], offers[at]) else { continue };
            let written = node.effects.writes as Arguments & ALL_ARGUMENTS;
            let own = Offer {
                sure: before.sure | written,
                fresh: before.fresh & !node.effects.touches | node.effects.fresh,
                spare: before.spare & !node.effects.touches
                    | node.effects.fresh & !traffic[at].live_at_end,
                set: before.set | written,
                is_pair: node.effects.leaves_pair.unwrap_or(before.is_pair),
            };
            traffic[at].offered = first(count(own.sure | own.fresh));
            traffic[at].fresh = own.fresh;
            for way in &node.ways {
                work.extend(body.cases(node, way).filter(|&it| merge(&mut offers[it], own)));
                let after = body.callee(node, way).map_or(own, |it| self.after_call(it));
                match way.to {
                    Place::Inside(to) if merge(&mut offers[body.index_of(to)], after) => {
                        work.insert(body.index_of(to));
                    }
                    Place::Return if returns(body, node, way) => _ = merge(&mut returned, after),
                    _ => {}
                }
            }
        }
        let Some(last) = returned.filter(|it| it.sure & 1 != 0) else { return (0, false) };
        let is_idle = body.nodes.iter().all(|it| !it.effects.stores && it.effects.touches == 0);
        let has_pair = last.sure & RESULTS == RESULTS && (last.is_pair || last.spare & 2 != 0);
        (if has_pair { RESULTS } else { (last.set | Arguments::from(is_idle)) & 1 }, true)
    }

    fn after_call(&self, callee: Callee) -> Offer {
        let (sure, is_pair) = match (callee, self.image.prototype(callee)) {
            (_, Some(known)) => (known.gives(), known.gives() == RESULTS),
            (Callee::Routine(address), _) if self.gives_pair[self.abi.index_of(address)] => {
                (RESULTS, true)
            }
            (Callee::Routine(_), _) => (1, false),
            _ => (RESULTS, false),
        };
        Offer { sure, fresh: 0, spare: 0, set: sure, is_pair }
    }

    /// Spreads what is needed through the routines and between them, until nothing changes.
    fn settle(&mut self, callers: &[Vec<usize>], mut work: BTreeSet<usize>) {
        let routines = self.routines;
        while let Some(index) = work.pop_first() {
            let (body, abi) = (&routines[index].body, &mut self.abi);
            let (pointed, mut changed) = (abi.pointed, true);
            while std::mem::take(&mut changed) {
                for (at, node) in body.nodes.iter().enumerate().rev() {
                    let mut live = 0;
                    for way in &node.ways {
                        let after = abi.live_after(index, body, way);
                        live |= body
                            .cases(node, way)
                            .fold(0, |all, it| all | abi.traffic[index][it].live);
                        let Some(callee) = body.callee(node, way) else {
                            live |= match way.action {
                                Action::Trap => abi.traffic[index][at].offered | after,
                                Action::Dispatch => 0,
                                _ => after,
                            };
                            continue;
                        };
                        live |= abi.passed(self.image, callee, abi.traffic[index][at].offered);
                        let wanted = first(count(after & RESULTS));
                        match callee {
                            Callee::Routine(address) => {
                                let callee = abi.index_of(address);
                                work.extend(
                                    (wanted & !abi.shapes[callee].gives != 0).then_some(callee),
                                );
                                abi.shapes[callee].gives |= wanted;
                            }
                            Callee::Pointer => abi.pointed.gives |= wanted,
                            Callee::Import(_) => {}
                        }
                    }
                    abi.traffic[index][at].live_at_end = live;
                    let live = node.effects.needs | live & !node.effects.kills;
                    changed |= std::mem::replace(&mut abi.traffic[index][at].live, live) != live;
                }
            }
            let extra = if routines[index].may_be_replaced(self.image) { ALL_ARGUMENTS } else { 0 };
            let (takes, shape) = (abi.traffic[index][0].live | extra, &mut abi.shapes[index]);
            if std::mem::replace(&mut shape.takes, takes) != takes {
                work.extend(&callers[index]);
            }
            abi.pointed.takes |= if shape.is_pointed_to { takes } else { 0 };
            if abi.pointed.takes != pointed.takes {
                work.extend(&callers[routines.len()]);
            }
            if abi.pointed.gives != pointed.gives {
                for (index, shape) in
                    abi.shapes.iter_mut().enumerate().filter(|it| it.1.is_pointed_to)
                {
                    shape.gives |= abi.pointed.gives;
                    work.insert(index);
                }
            }
        }
    }
}

/// Whether a way that ends in a return can be taken. A table has a case for every index.
fn returns(body: &Body, node: &Node, way: &Way) -> bool {
    way.action != Action::Dispatch || body.callee(node, way).is_some()
}
