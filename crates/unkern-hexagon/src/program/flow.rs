//! Follows a function's packets from its start, and gives the graph of their runs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Block;
use super::callee::{Callee, is_padding, makes_frame};
use super::effects::{Effects, Habits, Tally};
use super::switch::Switch;
use crate::library::Spill;
use crate::{Flow, Image, Instruction, Packet};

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
pub(super) enum Place {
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
    pub to: Place,
}

/// Packets that run one after another.
pub(super) struct Node {
    pub start: u32,
    /// The address of the last packet.
    pub last: u32,
    /// One for each of that packet's transfers, then for the ends of loops, and then for going on.
    /// The first whose condition holds is taken.
    pub ways: SmallVec<[Way; 2]>,
    pub effects: Effects,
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
    /// The packet that was last checked, which is most often the next to be followed.
    checked: Cell<Option<Packet>>,
}

impl Way {
    fn to(to: Place) -> Self {
        Self { action: Action::None, to }
    }

    pub fn callee(&self) -> Option<Callee> {
        if let Action::Call(callee) = self.action { Some(callee) } else { None }
    }
}

impl Body {
    /// A jump out of `bounds` is a last call.
    pub fn trace(image: &Image, bounds: Range<u32>, switches: BTreeMap<u32, Switch>) -> Self {
        let mut tracer =
            Tracer { image, bounds: bounds.clone(), saved_bytes: 0, checked: Cell::new(None) };
        let (mut seen, mut leaders) = (FxHashMap::default(), FxHashSet::from_iter([bounds.start]));
        let (mut work, mut habits) =
            (vec![(bounds.start, LoopStarts::default())], Habits::default());
        let mut packets = Vec::with_capacity((bounds.len() / 8).min(LIKELY_PACKETS));
        while let Some((address, mut loops)) = work.pop() {
            if seen.contains_key(&address) {
                leaders.insert(address);
                continue;
            }
            let checked = tracer.checked.take().filter(|it| it.address == address);
            let Some(packet) = checked.or_else(|| image.packet(address)) else { continue };
            habits.add(&packet);
            let ways = tracer.ways(&packet, loops);
            for setup in packet.instructions.iter().filter(|it| it.flow() == Some(Flow::LoopSetup))
            {
                loops[usize::from(setup.opcode().syntax.starts_with("loop1"))] = setup.target();
            }
            let is_plain = matches!(ways[..], [Way { action: Action::None, to: Place::Inside(to) }] if to == packet.end())
                && packet.ends_loop == [false; 2];
            let cases = switches.get(&address).into_iter().flat_map(|it| &it.targets).copied();
            let inside = |way: &Way| if let Place::Inside(to) = way.to { Some(to) } else { None };
            for to in ways.iter().filter_map(inside).chain(cases) {
                leaders.extend((!is_plain).then_some(to));
                work.push((to, loops));
            }
            seen.insert(address, (packet.end(), packets.len(), (!is_plain).then_some(ways)));
            packets.push(packet);
        }
        let node = |&start: &u32| {
            let (mut tally, mut last) = (Tally::default(), start);
            loop {
                let step = seen.get(&last)?;
                tally.add(&packets[step.1]);
                let ways = match step {
                    (.., Some(ways)) => ways.clone(),
                    &(end, _, None) if leaders.contains(&end) => {
                        [Way::to(Place::Inside(end))][..].into()
                    }
                    &(end, _, None) => {
                        last = end;
                        continue;
                    }
                };
                return Some(Node { start, last, ways, effects: tally.effects });
            }
        };
        let mut starts = Vec::from_iter(leaders.iter().copied());
        starts.sort_unstable();
        let mut nodes = Vec::with_capacity(starts.len());
        nodes.extend(starts.iter().filter_map(node));
        let end = seen.values().map(|it| it.0).max().unwrap_or(bounds.start);
        Self { nodes, switches, end, habits, saved_bytes: tracer.saved_bytes }
    }

    pub fn index_of(&self, start: u32) -> usize {
        self.nodes.partition_point(|it| it.start < start)
    }

    pub fn blocks(&self) -> Vec<Block> {
        let block = |node: &Node| {
            let inside = |way: &Way| if let Place::Inside(to) = way.to { Some(to) } else { None };
            let cases = self.switches.get(&node.last).into_iter().flat_map(|it| &it.targets);
            let targets = node.ways.iter().filter_map(inside).chain(cases.copied());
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

pub(super) fn is_transfer(instruction: &Instruction) -> bool {
    instruction.flow().is_some_and(|it| it.is_branch() || instruction.is("J2_trap0"))
}

impl Tracer<'_> {
    fn ways(&mut self, packet: &Packet, loops: LoopStarts) -> SmallVec<[Way; 2]> {
        let mut ways = SmallVec::new();
        for instruction in packet.instructions.iter().filter(|it| is_transfer(it)) {
            ways.push(match (instruction.flow(), instruction.target()) {
                (Some(Flow::Jump), Some(target)) => self.jump(target),
                (Some(Flow::Call), Some(target)) => self.call(self.image.callee(target), packet),
                (Some(Flow::IndirectCall), _) => self.call(Callee::Pointer, packet),
                (Some(Flow::Return), _) => Way::to(Place::Return),
                (Some(Flow::Trap), _) => Way { action: Action::Trap, to: self.after(packet) },
                _ => Way { action: Action::Dispatch, to: Place::Return },
            });
            if !instruction.is_conditional() {
                return ways;
            }
        }
        for number in (0..2).filter(|&it| packet.ends_loop[usize::from(it)]) {
            let start = loops[usize::from(number)].and_then(|it| self.inside(it));
            let to = start.unwrap_or(Place::Lost(packet.address));
            ways.push(Way { action: Action::Repeat(number), to });
        }
        let is_last = packet.instructions.iter().any(|it| it.flow() == Some(Flow::ExceptionReturn));
        ways.push(match is_last || self.image.stored(packet.end()).is_empty() {
            true => Way::to(Place::Nowhere),
            false => self.jump(packet.end()),
        });
        ways
    }

    fn inside(&self, address: u32) -> Option<Place> {
        let is_valid = || self.image.packet(address).map(|it| self.checked.set(Some(it))).is_some();
        let place = || if is_valid() { Place::Inside(address) } else { Place::Lost(address) };
        self.bounds.contains(&address).then(place)
    }

    fn jump(&self, target: u32) -> Way {
        if let Some(place) = self.inside(target) {
            return Way::to(place);
        }
        match self.image.callee(target) {
            Callee::Routine(address) if self.image.packet(address).is_none() => {
                Way::to(Place::Lost(address))
            }
            callee if self.image.spill(callee).is_some_and(|it| it.0 != Spill::Save) => {
                Way::to(Place::Return)
            }
            callee => Way { action: Action::Call(callee), to: Place::Return },
        }
    }

    fn call(&mut self, callee: Callee, packet: &Packet) -> Way {
        let next = self.inside(packet.end()).unwrap_or(Place::Nowhere);
        match (callee, self.image.spill(callee)) {
            (_, Some((Spill::Save, last))) => {
                self.saved_bytes = self.saved_bytes.max(4 * (u32::from(last) - 15));
                Way::to(next)
            }
            (_, Some((Spill::Leave, _))) => Way { action: Action::Leave, to: next },
            (_, Some((Spill::Return, _))) => Way::to(Place::Return),
            (Callee::Routine(address), _) if self.image.packet(address).is_none() => {
                Way::to(Place::Lost(address))
            }
            _ if self.image.prototype(callee).is_some_and(|it| it.never_returns) => {
                Way { action: Action::Call(callee), to: Place::Nowhere }
            }
            _ => Way { action: Action::Call(callee), to: self.after(packet) },
        }
    }

    /// Where a call returns to. It does not if only padding and another function follow.
    fn after(&self, packet: &Packet) -> Place {
        let is_call = packet.instructions.iter().all(|it| it.flow() != Some(Flow::Trap));
        let mut address = packet.end();
        while let Some(next) = self.image.packet(address).filter(|_| address < self.bounds.end) {
            if is_call && makes_frame(&next) {
                break;
            } else if !is_padding(&next) {
                return Place::Inside(packet.end());
            }
            address = next.end();
        }
        let is_unknown = address < self.bounds.end
            && self.image.packet(address).is_none()
            && self.image.word(address).is_some_and(|it| it != 0);
        if is_unknown { Place::Lost(address) } else { Place::Nowhere }
    }
}
