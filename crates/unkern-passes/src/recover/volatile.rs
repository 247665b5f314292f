//! Makes volatile the accesses that only make sense on a device: those that are unused, repeated or polled.
//!
//! A compiler would have dropped or merged them, had the source let it. The mark never changes a
//! result, so a needless one only costs a word in the source.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Exit, Function, Inst, Op, Value, Values};

use super::dataflow::sources;
use super::{CalleeKind, Draft, Place, callee};

/// The most events that are passed on the way to an access's twin, or that a polling loop has.
const MAX_EVENTS: usize = 128;
/// The most pointers that are followed to an address.
const MAX_DEPTH: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    /// The file's own data, or an import.
    Data,
    /// An address that is a plain number.
    Number,
    Stack,
    Value(Value),
}

/// An offset from the root, and then one from each pointer that is loaded on the way.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Location {
    root: Root,
    offsets: SmallVec<[u32; 2]>,
    bytes: u32,
}

#[derive(Clone)]
struct LocatedAccess {
    inst: Inst,
    place: Location,
    is_store: bool,
    when: Value,
}

/// An access, or `None` for a call or a copy, which may touch anything.
type Event = Option<LocatedAccess>;

struct Locator<'a> {
    draft: &'a Draft<'a>,
    /// Code that is not optimised loads a pointer again for each use.
    is_optimised: bool,
    /// Whether other functions may be asked if they are inert, as they may not be while they are surveyed.
    knows_callees: bool,
}

impl Location {
    fn is_slot(&self) -> bool {
        self.root == Root::Stack && self.offsets.len() == 1
    }

    /// Whether it holds a pointer on the way to another place.
    fn leads_to(&self, other: &Self) -> bool {
        self.root == other.root
            && self.offsets.len() < other.offsets.len()
            && other.offsets.starts_with(&self.offsets)
    }

    fn may_overlap(&self, other: &Self) -> bool {
        match (self.offsets.split_last(), other.offsets.split_last()) {
            (Some((&a, own)), Some((&b, way))) if self.root == other.root && own == way => {
                a.wrapping_sub(b) < other.bytes || b.wrapping_sub(a) < self.bytes
            }
            _ => !(self.is_slot() || other.is_slot() || self.leads_to(other)),
        }
    }
}

impl LocatedAccess {
    /// Whether it gives an ordinary program a reason to make another access twice.
    fn separates(&self, other: &Self) -> bool {
        (self.is_store && self.place.leads_to(&other.place))
            || (self.is_store != other.is_store && self.place.may_overlap(&other.place))
    }
}

fn make_volatile(function: &mut Function, inst: Inst) {
    if let Op::Load { volatile } | Op::Store { volatile } = &mut function.insts[inst].op {
        *volatile = true;
    }
}

impl Draft<'_> {
    /// Keeps the loads whose values nothing reads, as one may clear a register. It must come before the
    /// front end takes out any use.
    pub fn keep_unused_loads(&mut self) {
        let (function, places) = (&self.function, &self.places);
        let is_copy =
            |op| matches!(op, Op::Zext | Op::Sext | Op::Trunc | Op::High | Op::Join | Op::Select);
        let mut uses = Vec::new();
        for block in function.blocks.values() {
            // What is left in the second register beside a constant result is only taken for a half of it.
            let is_leftover = |&it: &Value| {
                matches!(block.exit, Exit::Return(_))
                    && function
                        .operands_of(Op::Join, it)
                        .is_some_and(|it| function.as_constant(it[0]).is_some())
            };
            uses.extend(block.exit.operands().iter().filter(|it| !is_leftover(it)));
            let insts = block.insts.iter().map(|&it| &function.insts[it]);
            uses.extend(insts.filter(|it| !is_copy(it.op)).flat_map(|it| &it.args));
        }
        let used = sources(function, uses, |data| {
            if is_copy(data.op) { data.args.clone() } else { Values::new() }
        });
        let locator = Locator { draft: self, is_optimised: true, knows_callees: true };
        let is_unused = |&inst: &Inst| {
            let data = &function.insts[inst];
            matches!(data.op, Op::Load { .. })
                && !used.contains(data.results[0])
                && locator.access(inst).is_some_and(|it| !it.place.is_slot())
        };
        let mut unused: Vec<Inst> = function.placed().map(|it| it.1).filter(is_unused).collect();
        // After a conditional return, the frame pointer is only one side of a choice.
        let may_be_in_frame = |loads: &[Inst]| {
            let addresses = loads.iter().map(|&it| function.insts[it].args[0]).collect();
            let steps = |op| matches!(op, Op::IntToPtr | Op::Add | Op::Select);
            let all = sources(function, addresses, |it| {
                if steps(it.op) { it.args.clone() } else { Values::new() }
            });
            all.keys().any(|it| all.contains(it) && places[it].offset().is_some())
        };
        if !unused.is_empty() && may_be_in_frame(&unused) {
            unkern_ir::work::spend(unused.len() * function.value_count() / 64);
            unused.retain(|&it| !may_be_in_frame(&[it]));
        }
        unused.into_iter().for_each(|inst| make_volatile(&mut self.function, inst));
    }

    /// Marks the accesses that are repeated or polled, and the function's others to the same places.
    pub(super) fn mark_devices(&mut self) {
        let is_optimised = self.style.may_be_optimised;
        let locator = Locator { draft: self, is_optimised, knows_callees: true };
        let (function, cfg) = (&self.function, Cfg::new(&self.function));
        let mut flow = Flow {
            function,
            cfg: &cfg,
            events: function.per_block(),
            homes: function.per_value(),
            loops: FxHashMap::default(),
        };
        for (block, inst) in function.placed() {
            function.insts[inst].results.iter().for_each(|&it| flow.homes[it] = Some(block));
        }
        let mut counts: FxHashMap<Location, u32> = FxHashMap::default();
        for &block in &cfg.order {
            flow.events[block] =
                function.blocks[block].insts.iter().filter_map(|&it| locator.event(it)).collect();
            for access in flow.events[block].iter().flatten() {
                *counts.entry(access.place.clone()).or_default() += 1;
            }
            for header in cfg.loops().around(block) {
                flow.loops.entry(header).or_default().push(block);
            }
        }
        let accesses = || {
            let own =
                |&block: &Block| flow.events[block].iter().enumerate().map(move |it| (block, it));
            let all = cfg
                .order
                .iter()
                .flat_map(own)
                .filter_map(|(block, it)| Some((block, it.0, it.1.as_ref()?)));
            all.filter(|it| !it.2.place.is_slot())
        };
        let mut devices = FxHashSet::default();
        for (block, index, access) in accesses() {
            let may_repeat = counts[&access.place] > 1 && (access.is_store || is_optimised);
            let is_marked = matches!(function.insts[access.inst].op, Op::Load { volatile: true });
            if is_marked
                || (access.place.root == Root::Number && access.place.offsets.len() == 1)
                || (may_repeat && flow.is_repeated(block, index, access))
                || flow.is_repeated_by_loop(block, access, is_optimised)
            {
                devices.insert(&access.place);
            }
        }
        devices.extend(flow.loops.keys().flat_map(|&header| flow.polled(header)));
        let marked: Vec<Inst> =
            accesses().filter(|it| devices.contains(&it.2.place)).map(|it| it.2.inst).collect();
        marked.into_iter().for_each(|inst| make_volatile(&mut self.function, inst));
    }

    /// Whether a function touches only its own frame, as a delay does.
    pub(super) fn is_inert(&self) -> bool {
        let locator = Locator { draft: self, is_optimised: true, knows_callees: false };
        let mut events = self.function.placed().filter_map(|it| locator.event(it.1));
        events.all(|it| it.is_some_and(|it| it.place.is_slot()))
    }
}

impl Locator<'_> {
    fn event(&self, inst: Inst) -> Option<Event> {
        let (function, data) = (&self.draft.function, &self.draft.function.insts[inst]);
        let is_inert = |name: &str| {
            let environment = self.draft.environment;
            matches!(environment.callee_kind(name), CalleeKind::Helper { .. })
                || (self.knows_callees && environment.is_inert(name))
        };
        match data.op {
            Op::Load { .. } | Op::Store { .. } => self.access(inst).map(Some),
            _ if callee(function, data).is_some_and(is_inert) => None,
            Op::Call | Op::CallVariadic { .. } | Op::CopyMemory { .. } | Op::CompareSwap => {
                Some(None)
            }
            _ => None,
        }
    }

    /// `None` for one of a constant, or of a register that is kept in memory.
    fn access(&self, inst: Inst) -> Option<LocatedAccess> {
        let (function, data) = (&self.draft.function, &self.draft.function.insts[inst]);
        let value = *data.results.first().or(data.args.get(1))?;
        let address = function.operands_of(Op::IntToPtr, data.args[0])?[0];
        let place = self.place(address, function.ty(value).bytes(), 0)?;
        Some(LocatedAccess {
            inst,
            place,
            is_store: data.results.is_empty(),
            when: *data.args.last()?,
        })
    }

    fn place(&self, mut value: Value, bytes: u32, depth: usize) -> Option<Location> {
        let (Draft { function, places, environment, .. }, mut offset) = (self.draft, 0_u32);
        let (root, start) = loop {
            match (places[value], function.producer(value)) {
                (Place::Stack { offset, .. }, _) => break (Root::Stack, offset as u32),
                (Place::Address(it) | Place::Reloaded(it), _) => {
                    let is_fixed = environment.constant_bytes(it.wrapping_add(offset)).is_some();
                    break (!is_fixed).then_some((Root::Data, it))?;
                }
                _ if let Some(bits) = function.as_constant(value) => {
                    break (Root::Number, bits as u32);
                }
                (_, Some((Op::Unknown { .. }, _))) => return None,
                (_, Some((Op::IntToPtr | Op::PtrToInt, &[inner]))) => value = inner,
                (_, Some((Op::Add, &[inner, step])))
                    if let Some(bits) = function.as_constant(step) =>
                {
                    (value, offset) =
                        (inner, offset.wrapping_add(function.ty(step).signed(bits) as u32));
                }
                (_, Some((Op::Load { .. }, args)))
                    if !self.is_optimised
                        && depth < MAX_DEPTH
                        && let Some(mut place) = self.place(args[0], bytes, depth + 1) =>
                {
                    place.offsets.push(offset);
                    return Some(place);
                }
                _ => break (!function.is_undefined(value)).then_some((Root::Value(value), 0))?,
            }
        };
        Some(Location { root, offsets: smallvec![start.wrapping_add(offset)], bytes })
    }
}

struct Flow<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    events: SecondaryMap<Block, Vec<Event>>,
    /// The block of each result.
    homes: SecondaryMap<Value, Option<Block>>,
    /// The blocks of each loop, by its header.
    loops: FxHashMap<Block, Vec<Block>>,
}

impl Flow<'_> {
    /// Whether every path overwrites a store unread, or has already had the value that a load gets.
    fn is_repeated(&self, block: Block, index: usize, access: &LocatedAccess) -> bool {
        let (mut work, mut seen, mut budget) =
            (vec![(block, Some(index))], EntitySet::new(), MAX_EVENTS);
        let mut has_twin = false;
        'paths: while let Some((block, from)) = work.pop() {
            let all = &self.events[block];
            let events: &mut dyn Iterator<Item = &Event> = match access.is_store {
                true => &mut all[from.map_or(0, |it| it + 1)..].iter(),
                false => &mut all[..from.unwrap_or(all.len())].iter().rev(),
            };
            for event in events {
                budget = budget.saturating_sub(1);
                let Some(other) = event.as_ref().filter(|_| budget > 0) else { return false };
                let is_sure =
                    other.when == access.when || self.function.as_constant(other.when) == Some(1);
                if other.place == access.place && is_sure && other.is_store >= access.is_store {
                    has_twin |= other.inst != access.inst;
                    continue 'paths;
                } else if other.separates(access) {
                    return false;
                }
            }
            let next: Vec<Block> = match access.is_store {
                true => {
                    self.function.blocks[block].exit.edges().iter().map(|it| it.target).collect()
                }
                false => self.cfg.incoming(block).iter().map(|it| it.from).collect(),
            };
            budget = budget.saturating_sub(1);
            if next.is_empty() || budget == 0 {
                return false;
            }
            work.extend(next.into_iter().filter(|&it| seen.insert(it)).map(|it| (it, None)));
        }
        has_twin
    }

    /// The accesses of a short loop that makes no calls.
    fn accesses(&self, header: Block) -> Option<Vec<&LocatedAccess>> {
        let blocks = Some(&self.loops[&header]).filter(|it| it.len() <= MAX_EVENTS)?;
        let events = blocks.iter().flat_map(|&it| &self.events[it]).take(MAX_EVENTS);
        events.map(Option::as_ref).collect::<Option<Vec<_>>>().filter(|it| it.len() < MAX_EVENTS)
    }

    fn is_inside(&self, header: Block, value: Value) -> bool {
        let home = self.homes[value].or(self.function.block_of(value));
        home.is_some_and(|it| self.cfg.loops().contains(header, it))
    }

    /// Whether nothing in a loop changes where an access goes, or gives a reason to repeat it.
    fn is_invariant(&self, header: Block, access: &LocatedAccess, all: &[&LocatedAccess]) -> bool {
        let is_own = |it: &LocatedAccess| {
            it.place == access.place || (it.is_store && it.place.leads_to(&access.place))
        };
        // A register that a loop fills from a buffer stays one, though the buffer might overlap it.
        all.iter().all(|it| !it.separates(access) || (access.is_store && !is_own(it)))
            && !matches!(access.place.root, Root::Value(root) if self.is_inside(header, root))
    }

    /// Whether each iteration of a loop makes an access that could stand outside it.
    fn is_repeated_by_loop(
        &self,
        block: Block,
        access: &LocatedAccess,
        is_optimised: bool,
    ) -> bool {
        let Some(header) = self.cfg.loops().innermost(block) else { return false };
        let is_variable = access.place.root == Root::Data && access.place.offsets.len() == 1;
        let sources = self.cfg.incoming(header).iter().map(|it| it.from);
        (if access.is_store { !is_variable } else { is_optimised })
            && self.function.as_constant(access.when) == Some(1)
            && sources
                .filter(|&it| self.cfg.dominates(header, it))
                .all(|it| self.cfg.dominates(block, it))
            && self.accesses(header).is_some_and(|all| self.is_invariant(header, access, &all))
    }

    /// The places on which an exit of a loop depends, where nothing in the loop could change its outcome.
    fn polled(&self, header: Block) -> Vec<&Location> {
        let Some(all) = self.accesses(header) else { return Vec::new() };
        let exits = self.loops[&header].iter().filter_map(|&block| {
            match &self.function.blocks[block].exit {
                Exit::Branch(condition, edges) => edges
                    .iter()
                    .any(|it| !self.cfg.loops().contains(header, it.target))
                    .then_some(*condition),
                _ => None,
            }
        });
        exits.filter_map(|condition| self.inputs(header, condition, &all)).flatten().collect()
    }

    /// The places from which a loop computes a value, if it computes the same in each iteration.
    fn inputs<'s>(
        &self,
        header: Block,
        value: Value,
        all: &[&'s LocatedAccess],
    ) -> Option<Vec<&'s Location>> {
        let (function, mut work, mut places) = (self.function, vec![value], Vec::new());
        // A counter leads back to itself, and so uses up the steps.
        for _ in 0..MAX_EVENTS {
            let Some(value) = work.pop() else { return Some(places) };
            if !self.is_inside(header, value) {
                continue;
            }
            let inst = function.inst_of(value)?;
            match all.iter().find(|it| it.inst == inst) {
                Some(load) if load.place.is_slot() => {
                    let stores = all.iter().filter(|it| it.separates(load));
                    work.extend(stores.map(|it| function.insts[it.inst].args[1]));
                }
                // A store elsewhere is not what the loop waits for, though the two might overlap.
                Some(load) => {
                    let is_near = |it: &&LocatedAccess| it.place.root == load.place.root;
                    let near = Vec::from_iter(all.iter().copied().filter(is_near));
                    places.push(self.is_invariant(header, load, &near).then_some(&load.place)?)
                }
                None => work.extend(&function.insts[inst].args),
            }
        }
        None
    }
}
