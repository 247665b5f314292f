//! Works out the registers that each function takes and gives, from all calls in the file.
//!
//! Where the code leaves it open, a function takes or gives more, which does no harm.

use std::collections::BTreeSet;

use unkern_ir::work;

use crate::recover::{Abi, Convention, Registers, span};

/// The first two.
const RESULTS: Registers = 3;

/// What a block of machine code does to the registers that pass arguments.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegisterEffects {
    /// Read before they are surely written.
    pub needs: Registers,
    pub kills: Registers,
    /// Written, and not read after that.
    pub fresh: Registers,
    /// Read or written.
    pub touches: Registers,
    pub writes: Registers,
    /// Whether the two for results were last written as a pair. `None` if neither is written.
    pub leaves_pair: Option<bool>,
    pub stores: bool,
}

/// What is called on a way out of a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    None,
    /// The system may take any register, and keeps them.
    Trap,
    /// By its index among the graphs.
    Routine(u32),
    Pointer,
    /// An import whose prototype is known.
    Library {
        takes: Registers,
        gives: Registers,
        is_variadic: bool,
    },
    Import,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Successor {
    Block(u32),
    Return,
    Nowhere,
}

/// The machine code of one function. It starts at its first block.
#[derive(Default)]
pub struct Graph {
    /// Each with the end of its `ways`.
    pub blocks: Vec<(RegisterEffects, u32)>,
    pub ways: Vec<(Call, Successor)>,
    /// Its results, if its name tells them.
    pub gives: Option<Registers>,
    pub is_exported: bool,
    pub is_pointed_to: bool,
    /// Whether a linker may put other code in its place.
    pub may_be_replaced: bool,
}

impl Graph {
    fn ways_of(&self, block: usize) -> &[(Call, Successor)] {
        let start = block.checked_sub(1).map_or(0, |it| self.blocks[it].1);
        &self.ways[start as usize..self.blocks[block].1 as usize]
    }
}

/// What holds on the way into a block.
#[derive(Clone, Copy, PartialEq)]
struct Offer {
    /// Those that hold something on every path.
    sure: Registers,
    /// Those that have been written and not read, on some path.
    fresh: Registers,
    /// Those of them that no other way on needs either, so that they can only be results.
    spare: Registers,
    /// Those that have been written on some path.
    set: Registers,
    is_pair: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// The registers that an unknown function might take at the block's end.
    pub offered: Registers,
    /// Those of them that have been written and not read.
    pub fresh: Registers,
    /// Those that are needed at its start.
    live: Registers,
    live_at_end: Registers,
}

pub struct Conventions {
    pub abi: Abi,
    /// That of each routine, but for what it takes on the stack.
    pub routines: Vec<Convention>,
    /// For each block of each routine.
    pub traffic: Vec<Vec<Traffic>>,
    /// All that the functions whose addresses are taken take and give.
    pub pointed: Convention,
    /// Whether pointers can only lead to those functions.
    pub is_closed: bool,
    /// The routines that call each one and, last, those that call through pointers.
    pub callers: Vec<Vec<usize>>,
}

/// So many registers, from the first on.
fn first(count: u8) -> Registers {
    ((1_u16 << count) - 1) as Registers
}

struct Solver<'a> {
    known: Conventions,
    graphs: &'a [Graph],
    gives_pair: Vec<bool>,
}

impl Conventions {
    /// `is_whole` says that the graphs are a whole program, which takes the address of no import.
    pub fn of(abi: Abi, graphs: &[Graph], is_whole: bool) -> Self {
        let (mut callers, mut is_closed) = (vec![Vec::new(); graphs.len() + 1], is_whole);
        for (index, graph) in graphs.iter().enumerate() {
            for &(call, _) in &graph.ways {
                match call {
                    Call::Routine(callee) => callers[callee as usize].push(index),
                    Call::Pointer => callers[graphs.len()].push(index),
                    // It may give back a pointer to anything.
                    Call::Import => is_closed = false,
                    _ => {}
                }
            }
        }
        callers.iter_mut().for_each(Vec::dedup);
        let blank =
            |it: &Graph| Convention { is_pointed_to: it.is_pointed_to, ..Convention::default() };
        let known = Self {
            abi,
            routines: graphs.iter().map(blank).collect(),
            traffic: graphs.iter().map(|it| vec![Traffic::default(); it.blocks.len()]).collect(),
            pointed: Convention::default(),
            is_closed,
            callers: Vec::new(),
        };
        let mut solver = Solver { known, graphs, gives_pair: vec![false; graphs.len()] };
        let is_open = |index: usize| match graphs[index].is_pointed_to {
            _ if graphs[index].is_exported => true,
            true => !is_closed,
            false => callers[index].is_empty(),
        };
        let all = || (0..graphs.len()).collect::<BTreeSet<_>>();
        for (index, (natural, _)) in solver.all_offers().into_iter().enumerate() {
            let guess = if is_open(index) { natural & 1 } else { 0 };
            solver.known.routines[index].gives = graphs[index].gives.unwrap_or(guess);
        }
        solver.settle(&callers, all());
        // Only now is it known which values of the second register have no other use than to be results.
        let mut work = all();
        let mut ahead = Vec::from_iter(solver.all_offers().into_iter().map(Some));
        while let Some(index) = work.pop_first() {
            let (natural, may_give_back) = ahead[index].take().unwrap_or_else(|| {
                let mut traffic = std::mem::take(&mut solver.known.traffic[index]);
                let results = solver.offers(index, &mut traffic);
                solver.known.traffic[index] = traffic;
                results
            });
            if natural == RESULTS && !std::mem::replace(&mut solver.gives_pair[index], true) {
                work.extend(&callers[index]);
                callers[index].iter().for_each(|&it| ahead[it] = None);
            }
            if graphs[index].gives.is_none() && is_open(index) {
                // A function that leaves its first argument alone may mean to give it back.
                let own = &mut solver.known.routines[index];
                own.gives |= natural | (own.takes & Registers::from(may_give_back));
            }
        }
        solver.settle(&callers, all());
        Self { callers, ..solver.known }
    }

    /// The registers that a call passes. `offered` are those that hold something there.
    pub fn passed(&self, call: Call, offered: Registers) -> Registers {
        match call {
            Call::None => 0,
            Call::Routine(index) => self.routines[index as usize].takes,
            Call::Pointer if self.is_closed => self.pointed.takes,
            Call::Library { takes, is_variadic: true, .. } if self.abi.variadic_uses_registers => {
                takes | offered
            }
            Call::Library { takes, .. } => takes,
            Call::Trap | Call::Pointer | Call::Import => offered,
        }
    }

    /// The registers that a routine needs on its way to a successor.
    fn live_at(&self, index: usize, successor: Successor) -> Registers {
        match successor {
            Successor::Block(block) => self.traffic[index][block as usize].live,
            Successor::Return => self.routines[index].gives,
            Successor::Nowhere => 0,
        }
    }

    /// The results that a routine takes from a call on that way.
    pub fn wanted(&self, index: usize, successor: Successor) -> Registers {
        self.live_at(index, successor) & RESULTS
    }
}

impl Solver<'_> {
    /// The [`offers`](Self::offers) of each routine.
    fn all_offers(&mut self) -> Vec<(Registers, bool)> {
        let mut traffic = std::mem::take(&mut self.known.traffic);
        let results = Vec::from_iter(
            traffic.iter_mut().enumerate().map(|(index, own)| self.offers(index, own)),
        );
        self.known.traffic = traffic;
        results
    }

    /// Notes what each block offers to a callee. Gives the results that the routine seems to have,
    /// and whether it may return with its first register as it came.
    fn offers(&self, index: usize, traffic: &mut [Traffic]) -> (Registers, bool) {
        let graph = &self.graphs[index];
        // Each with whether it has changed since its block was visited.
        let mut offers: Vec<(Option<Offer>, bool)> = vec![(None, false); graph.blocks.len()];
        let sure = first(self.known.abi.argument_registers);
        offers[0] = (Some(Offer { sure, fresh: 0, spare: 0, set: 0, is_pair: false }), true);
        let (mut next, mut returned) = (0, None);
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
        while next < offers.len() {
            work::spend(1);
            let at = next;
            next += 1;
            let (Some(before), true) = offers[at] else { continue };
            offers[at].1 = false;
            let effects = graph.blocks[at].0;
            let own = Offer {
                sure: before.sure | effects.writes,
                fresh: before.fresh & !effects.touches | effects.fresh,
                spare: before.spare & !effects.touches | effects.fresh & !traffic[at].live_at_end,
                set: before.set | effects.writes,
                is_pair: effects.leaves_pair.unwrap_or(before.is_pair),
            };
            traffic[at].offered = first(span(own.sure | own.fresh));
            traffic[at].fresh = own.fresh;
            for &(call, successor) in graph.ways_of(at) {
                let after = self.after_call(call).unwrap_or(own);
                match successor {
                    Successor::Block(to) if merge(&mut offers[to as usize].0, after) => {
                        (offers[to as usize].1, next) = (true, next.min(to as usize));
                    }
                    Successor::Return => _ = merge(&mut returned, after),
                    _ => {}
                }
            }
        }
        let Some(last) = returned.filter(|it| it.sure & 1 != 0) else { return (0, false) };
        let is_idle = graph.blocks.iter().all(|it| !it.0.stores && it.0.touches == 0);
        let has_pair = last.sure & RESULTS == RESULTS && (last.is_pair || last.spare & 2 != 0);
        (if has_pair { RESULTS } else { (last.set | Registers::from(is_idle)) & 1 }, true)
    }

    fn after_call(&self, call: Call) -> Option<Offer> {
        let (sure, is_pair) = match call {
            Call::None | Call::Trap => return None,
            Call::Library { gives, .. } => (gives, gives == RESULTS),
            Call::Routine(index)
                if self.gives_pair[index as usize]
                    || self.known.routines[index as usize].gives == RESULTS =>
            {
                (RESULTS, true)
            }
            Call::Routine(_) => (1, false),
            Call::Pointer | Call::Import => (RESULTS, false),
        };
        Some(Offer { sure, fresh: 0, spare: 0, set: sure, is_pair })
    }

    /// Spreads what is needed through the routines and between them, until nothing changes.
    fn settle(&mut self, callers: &[Vec<usize>], mut work: BTreeSet<usize>) {
        let (graphs, known) = (self.graphs, &mut self.known);
        while let Some(index) = work.pop_first() {
            let (graph, pointed, mut goes_on) = (&graphs[index], known.pointed, true);
            while goes_on {
                // Only a jump backwards can have seen a block before it changed.
                let (mut has_changed, mut has_loop) = (false, false);
                for (at, &(effects, _)) in graph.blocks.iter().enumerate().rev() {
                    let mut live = 0;
                    for &(call, successor) in graph.ways_of(at) {
                        has_loop |= matches!(successor, Successor::Block(to) if to as usize <= at);
                        let after = known.live_at(index, successor);
                        live |= known.passed(call, known.traffic[index][at].offered);
                        let wanted = first(span(after & RESULTS));
                        match call {
                            Call::None | Call::Trap => live |= after,
                            Call::Routine(callee) => {
                                let gives = &mut known.routines[callee as usize].gives;
                                work.extend((wanted & !*gives != 0).then_some(callee as usize));
                                *gives |= wanted;
                            }
                            Call::Pointer => known.pointed.gives |= wanted,
                            Call::Library { .. } | Call::Import => {}
                        }
                    }
                    let traffic = &mut known.traffic[index][at];
                    traffic.live_at_end = live;
                    let live = effects.needs | live & !effects.kills;
                    has_changed |= std::mem::replace(&mut traffic.live, live) != live;
                }
                goes_on = has_changed && has_loop;
            }
            let extra = if graph.may_be_replaced { first(known.abi.argument_registers) } else { 0 };
            let takes = known.traffic[index][0].live | extra;
            if std::mem::replace(&mut known.routines[index].takes, takes) != takes {
                work.extend(&callers[index]);
            }
            known.pointed.takes |= if graph.is_pointed_to { takes } else { 0 };
            if known.is_closed && known.pointed.takes != pointed.takes {
                work.extend(&callers[graphs.len()]);
            }
            if known.pointed.gives != pointed.gives {
                for (index, own) in
                    known.routines.iter_mut().enumerate().filter(|it| it.1.is_pointed_to)
                {
                    own.gives |= known.pointed.gives;
                    work.insert(index);
                }
            }
        }
    }
}
