//! Follows a function's packets from its start, and gives the graph of their runs.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_passes::recover::{Callee, RegisterEffects};

use super::Block;
use super::abi::Cells;
use super::effects::{Habits, PacketEffects, Tally};
use super::outline::{Outline, PacketSummary};
use super::switch::Switch;
use crate::library::Spill;
use crate::{Flow, Image};

/// What happens on a way out of a packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    None,
    Call(Callee),
    /// A routine ends the frame.
    Leave,
    /// The hardware loop with this number takes another turn.
    Repeat(u8),
    Trap,
    /// A jump through a register: to a case if the body has a switch there, and else a last call.
    Dispatch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Inside(u32),
    Return,
    /// After a call that does not return.
    Nowhere,
    /// There is no packet at this address.
    Lost(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Way {
    pub action: Action,
    pub to: Next,
}

/// Packets that run one after another.
pub(super) struct Node {
    pub start: u32,
    /// The address of the last packet.
    pub last: u32,
    /// One for each of that packet's transfers, then for the ends of loops, and then for going on.
    /// The first whose condition holds is taken.
    pub ways: SmallVec<[Way; 2]>,
    pub effects: RegisterEffects,
    pub writes: Cells,
}

pub(super) struct Body {
    /// In order of address.
    pub nodes: Vec<Node>,
    /// By the address of the packet that jumps.
    pub switches: BTreeMap<u32, Switch>,
    pub end: u32,
    pub habits: Habits,
    /// The bytes in which a routine saves registers for it.
    pub saved_bytes: u32,
}

/// Most functions have fewer.
const LIKELY_PACKETS: usize = 128;

/// Where hardware loop 0 and loop 1 begin, on the way to a packet.
type LoopStarts = [Option<u32>; 2];

struct Tracer<'a> {
    image: &'a Image<'a>,
    bounds: Range<u32>,
    saved_bytes: u32,
}

/// A packet on some path from the start.
struct Reached {
    address: u32,
    end: u32,
    is_leader: bool,
    effects: PacketEffects,
    /// Its part of a list of all. It is empty if the packet only goes on to the next.
    ways: Range<u32>,
}

impl Way {
    fn to(to: Next) -> Self {
        Self { action: Action::None, to }
    }

    fn inside(&self) -> Option<u32> {
        if let Next::Inside(to) = self.to { Some(to) } else { None }
    }

    pub fn callee(&self) -> Option<Callee> {
        if let Action::Call(callee) = self.action { Some(callee) } else { None }
    }
}

impl Body {
    /// A jump out of `bounds` is a last call.
    pub fn trace(image: &Image, bounds: Range<u32>, switches: BTreeMap<u32, Switch>) -> Self {
        let mut tracer = Tracer { image, bounds: bounds.clone(), saved_bytes: 0 };
        let likely = (bounds.len() / 4).min(LIKELY_PACKETS);
        let mut seen = FxHashMap::with_capacity_and_hasher(likely, Default::default());
        let (mut steps, mut habits) = (Vec::<Reached>::with_capacity(likely), Habits::default());
        let mut work = vec![(bounds.start, LoopStarts::default(), true)];
        let mut all_ways = Vec::with_capacity(likely);
        while let Some((address, mut loops, is_leader)) = work.pop() {
            let first = all_ways.len() as u32;
            let Entry::Vacant(unseen) = seen.entry(address) else {
                let index: u32 = seen[&address];
                steps[index as usize].is_leader = true;
                continue;
            };
            let visit = |it: &PacketSummary| {
                unseen.insert(steps.len() as u32);
                habits.add(&it.habits);
                let end = it.outline.end(address);
                steps.push(Reached {
                    address,
                    end,
                    is_leader,
                    effects: it.effects,
                    ways: first..first,
                });
                it.outline
            };
            let Some(packet) = image.with_summary(address, visit) else {
                // Only what a packet runs into has not been checked before.
                if let Some(before) = steps.last_mut().filter(|_| !is_leader) {
                    let is_end = image.stored(address).is_empty();
                    all_ways.push(Way::to(if is_end {
                        Next::Nowhere
                    } else {
                        Next::Lost(address)
                    }));
                    before.ways.end += 1;
                }
                continue;
            };
            let (end, ends_loop) = (packet.end(address), packet.ends_loop != [false; 2]);
            let may_leave = packet.branches().next().is_some() || packet.leaves_exception;
            let ways = (may_leave || ends_loop || !bounds.contains(&end))
                .then(|| tracer.ways(address, &packet, loops));
            for (start, distance) in loops.iter_mut().zip(packet.loop_starts) {
                *start = distance.map(|it| address.wrapping_add(it)).or(*start);
            }
            let only_goes_on = |ways: &[Way]| matches!(*ways, [Way { action: Action::None, to: Next::Inside(to) }] if to == end);
            let Some(ways) = ways.filter(|it| ends_loop || !only_goes_on(it)) else {
                work.push((end, loops, false));
                continue;
            };
            let cases = switches.get(&address).into_iter().flat_map(|it| &it.targets).copied();
            work.extend(
                ways.iter().filter_map(Way::inside).chain(cases).map(|to| (to, loops, true)),
            );
            all_ways.extend_from_slice(&ways);
            steps.last_mut().expect("it was just added").ways.end = all_ways.len() as u32;
        }
        // What a packet runs into is a leader, unless it is the next step.
        let runs = steps.chunk_by(|before, step| before.ways.is_empty() && !step.is_leader);
        let node = |run: &[Reached]| {
            let (mut tally, last) = (Tally::default(), &run[run.len() - 1]);
            run.iter().for_each(|it| tally.add(&it.effects));
            let ways = match &all_ways[last.ways.start as usize..last.ways.end as usize] {
                [] => SmallVec::from_slice(&[Way::to(Next::Inside(last.end))]),
                ways => SmallVec::from_slice(ways),
            };
            Node {
                start: run[0].address,
                last: last.address,
                ways,
                effects: tally.effects,
                writes: tally.writes,
            }
        };
        let mut runs = Vec::from_iter(runs);
        runs.sort_unstable_by_key(|it| it[0].address);
        let nodes = runs.into_iter().map(node).collect();
        let end = steps.iter().map(|it| it.end).max().unwrap_or(bounds.start);
        Self { nodes, switches, end, habits, saved_bytes: tracer.saved_bytes }
    }

    pub fn index_of(&self, start: u32) -> usize {
        self.nodes.partition_point(|it| it.start < start)
    }

    pub fn blocks(&self) -> Vec<Block> {
        let block = |node: &Node| {
            let cases = self.switches.get(&node.last).into_iter().flat_map(|it| &it.targets);
            let targets = node.ways.iter().filter_map(Way::inside).chain(cases.copied());
            let index = |to: u32| self.nodes.binary_search_by_key(&to, |it| it.start).ok();
            let mut successors: Vec<usize> = targets.filter_map(index).collect();
            successors.sort_unstable();
            successors.dedup();
            Block { packets: node.start..=node.last, successors }
        };
        self.nodes.iter().map(block).collect()
    }

    pub fn ways(&self) -> impl Iterator<Item = &Way> {
        self.nodes.iter().flat_map(|it| &it.ways)
    }

    /// The function that a way calls, also by a jump through a register that is no table's.
    pub fn callee(&self, node: &Node, way: &Way) -> Option<Callee> {
        let is_open = || self.switches.get(&node.last).is_none_or(|it| it.table.is_none());
        way.callee().or((way.action == Action::Dispatch && is_open()).then_some(Callee::Pointer))
    }

    /// The indices of the nodes that a way may jump to through a register.
    pub fn cases(&self, node: &Node, way: &Way) -> impl Iterator<Item = usize> {
        let switch = self.switches.get(&node.last).filter(|_| way.action == Action::Dispatch);
        switch.into_iter().flat_map(|it| &it.targets).map(|&to| self.index_of(to))
    }
}

impl Tracer<'_> {
    fn ways(&mut self, address: u32, packet: &Outline, loops: LoopStarts) -> SmallVec<[Way; 2]> {
        let (mut ways, end) = (SmallVec::new(), packet.end(address));
        let is_call = packet.branches().all(|it| it.flow != Flow::Trap);
        for branch in packet.branches() {
            let target = address.wrapping_add(branch.distance);
            ways.push(match branch.flow {
                Flow::Jump => self.jump(target),
                Flow::Call => self.call(self.image.callee(target), end, is_call),
                Flow::IndirectCall => self.call(Callee::Pointer, end, is_call),
                Flow::Return => Way::to(Next::Return),
                Flow::Trap => Way { action: Action::Trap, to: self.after(end, is_call) },
                _ => Way { action: Action::Dispatch, to: Next::Return },
            });
            if !branch.is_conditional {
                return ways;
            }
        }
        for number in (0..2).filter(|&it| packet.ends_loop[usize::from(it)]) {
            let start = loops[usize::from(number)].and_then(|it| self.inside(it));
            let to = start.unwrap_or(Next::Lost(address));
            ways.push(Way { action: Action::Repeat(number), to });
        }
        ways.push(match packet.leaves_exception || self.image.stored(end).is_empty() {
            true => Way::to(Next::Nowhere),
            false => self.jump(end),
        });
        ways
    }

    fn inside(&self, address: u32) -> Option<Next> {
        let is_valid = || self.image.outline(address).is_some();
        let place = || if is_valid() { Next::Inside(address) } else { Next::Lost(address) };
        self.bounds.contains(&address).then(place)
    }

    fn jump(&self, target: u32) -> Way {
        if let Some(place) = self.inside(target) {
            return Way::to(place);
        }
        match self.image.callee(target) {
            Callee::Routine(address) if self.image.outline(address).is_none() => {
                Way::to(Next::Lost(address))
            }
            callee if self.image.spill(callee).is_some_and(|it| it.0 != Spill::Save) => {
                Way::to(Next::Return)
            }
            callee => Way { action: Action::Call(callee), to: Next::Return },
        }
    }

    fn call(&mut self, callee: Callee, end: u32, is_call: bool) -> Way {
        let next = |tracer: &Self| tracer.inside(end).unwrap_or(Next::Nowhere);
        match (callee, self.image.spill(callee)) {
            (_, Some((Spill::Save, last))) => {
                self.saved_bytes = self.saved_bytes.max(4 * (u32::from(last) - 15));
                Way::to(next(self))
            }
            (_, Some((Spill::Leave, _))) => Way { action: Action::Leave, to: next(self) },
            (_, Some((Spill::Return, _))) => Way::to(Next::Return),
            (Callee::Routine(address), _) if self.image.outline(address).is_none() => {
                Way::to(Next::Lost(address))
            }
            _ if self.image.prototype(callee).is_some_and(|it| it.never_returns) => {
                Way { action: Action::Call(callee), to: Next::Nowhere }
            }
            _ => Way { action: Action::Call(callee), to: self.after(end, is_call) },
        }
    }

    /// Where a call returns to. It does not if only padding and another function follow.
    fn after(&self, end: u32, is_call: bool) -> Next {
        let address = self.image.skip_padding(end, self.bounds.end);
        match self.image.outline(address) {
            _ if address == self.bounds.end => Next::Nowhere,
            Some(next) if !(is_call && next.makes_frame) => Next::Inside(end),
            None if self.image.word(address).is_some_and(|it| it != 0) => Next::Lost(address),
            _ => Next::Nowhere,
        }
    }
}
