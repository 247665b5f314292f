//! Surveys how a function uses its stack, and gives its calls the arguments that they have there.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Build, Emit, Function, Inst, InstData, Op, Type, Value};

use super::calls::{Site, Stacked};
use super::effects::ARGUMENT_COUNT;
use super::known::{Facts, Known};
use super::tidy::{callee, rewrite};
use crate::semantics::code::POINTER;

/// The most bytes that a call passes on the stack, and the most blocks that put them there.
pub(super) const MAX_ARGUMENT_BYTES: u32 = 1 << 14;
const MAX_ARGUMENT_BLOCKS: usize = 32;

/// The place and the type of each argument that a call has on the stack. Padding has no place.
pub(super) type Slots = Vec<(Option<u32>, Type)>;

/// An access at a known place.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub bytes: Range<i32>,
    pub is_write: bool,
    /// Whether it copies or fills a block of memory.
    pub is_block: bool,
}

/// An address that goes where its accesses cannot be followed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Escape {
    pub offset: i32,
    /// The place whose address was taken, and to which constants were then added.
    pub root: i32,
}

#[derive(Default)]
pub(super) struct Usage {
    pub accesses: Vec<Access>,
    pub escapes: Vec<Escape>,
}

/// The bytes that an instruction accesses through one of its operands, whether it writes them, and
/// whether they are a block.
pub(super) fn extent(
    function: &Function,
    data: &InstData,
    operand: usize,
) -> Option<(u32, bool, bool)> {
    let size = |index: usize| {
        function.as_constant(data.args[index]).filter(|&it| it < 1 << 24).map(|it| it as u32)
    };
    Some(match (data.op, callee(function, data), operand) {
        (Op::Load { .. }, _, 0) => (function.ty(data.results[0]).bytes(), false, false),
        (Op::Store { .. }, _, 0) => (function.ty(data.args[1]).bytes(), true, false),
        (Op::CopyMemory { .. }, _, 0 | 1) => (size(2)?, operand == 0, true),
        (_, Some("memcpy" | "memmove"), 1 | 2) | (_, Some("memset"), 1)
            if data.args.len() == 4 && function.ty(data.args[1]) == POINTER =>
        {
            (size(3)?, operand == 1, true)
        }
        _ => return None,
    })
}

pub(super) fn computes_place(facts: &Facts, data: &InstData) -> bool {
    data.op.is_pure() && facts[data.results[0]].offset().is_some()
}

impl Usage {
    /// The calls of `sites` still have the stack pointer as their last operand.
    pub fn of(function: &Function, facts: &Facts, sites: &[Site]) -> Self {
        let (mut usage, calls) =
            (Self::default(), FxHashSet::from_iter(sites.iter().map(|it| it.call)));
        let escape = |value: Value| match facts[value] {
            Known::Stack { offset, root } => Some(Escape { offset, root: root.unwrap_or(offset) }),
            _ => None,
        };
        for data in function.blocks.values() {
            for &inst in &data.insts {
                let data = &function.insts[inst];
                let args = &data.args[..data.args.len() - usize::from(calls.contains(&inst))];
                for (index, &arg) in
                    args.iter().enumerate().filter(|_| !computes_place(facts, data))
                {
                    let Some(start) = facts[arg].offset() else { continue };
                    match extent(function, data, index) {
                        Some((bytes, is_write, is_block)) => usage.accesses.push(Access {
                            bytes: start..start + bytes as i32,
                            is_write,
                            is_block,
                        }),
                        None => usage.escapes.extend(escape(arg)),
                    }
                }
            }
            usage.escapes.extend(data.exit.operands().iter().filter_map(|&it| escape(it)));
            for edge in data.exit.edges() {
                let pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
                let merged = pairs.filter(|it| facts[*it.0].offset().is_none());
                usage.escapes.extend(merged.filter_map(|it| escape(*it.1)));
            }
        }
        usage
    }

    /// The bytes of its caller's frame that the function reads, and whether it takes their address.
    pub fn incoming(&self) -> (u32, bool) {
        let end = self.accesses.iter().map(|it| it.bytes.end.max(0) as u32).max().unwrap_or(0);
        let is_taken =
            self.escapes.iter().any(|it| it.root >= 0 || (it.offset >= 0 && it.root >= -8));
        (end.next_multiple_of(4), is_taken || end > MAX_ARGUMENT_BYTES)
    }
}

/// Drops the stores that put the stack pointer in slots which nothing can read. Says whether it has.
pub(super) fn drop_dead_copies(
    function: &mut Function,
    facts: &Facts,
    usage: &Usage,
    bottom: i32,
) -> bool {
    let read = usage.accesses.iter().filter(|it| !it.is_write).map(|it| it.bytes.start);
    let read = FxHashSet::from_iter(read);
    let dead_slot = |data: &InstData| match data.op {
        Op::Store { .. } if facts[data.args[1]].offset() == Some(bottom) => {
            facts[data.args[0]].offset().filter(|it| *it < 0 && !read.contains(it))
        }
        _ => None,
    };
    let slots: Vec<i32> =
        function.placed().filter_map(|it| dead_slot(&function.insts[it.1])).collect();
    let is_alone = |highest: &i32| {
        usage.escapes.iter().filter(|it| it.root <= *highest).count() == slots.len()
    };
    let is_dead = slots.iter().max().is_some_and(is_alone);
    if is_dead {
        rewrite(function, |code, inst| dead_slot(&code.function.insts[inst]).is_none());
    }
    is_dead
}

/// The distance of an address above the stack pointer.
fn above(function: &Function, facts: &Facts, stack: Value, pointer: Value) -> Option<u32> {
    let distance = match (facts[pointer].offset(), facts[stack].offset()) {
        (Some(offset), Some(base)) => offset - base,
        _ => {
            // Below an array of varying length, both are steps from the same value.
            let split = |mut value: Value| {
                let mut total = 0_i32;
                loop {
                    match function.producer(value) {
                        Some((Op::IntToPtr | Op::PtrToInt, &[inner])) => value = inner,
                        Some((Op::Add, &[inner, step]))
                            if let Some(bits) = function.as_constant(step) =>
                        {
                            (value, total) = (inner, total.wrapping_add(bits as i32));
                        }
                        _ => return (value, total),
                    }
                }
            };
            let ((own, offset), (base, start)) = (split(pointer), split(stack));
            (own == base).then_some(offset.wrapping_sub(start))?
        }
    };
    u32::try_from(distance).ok().filter(|&it| it < MAX_ARGUMENT_BYTES)
}

pub(super) struct Outgoing<'a> {
    function: &'a Function,
    facts: &'a Facts,
    cfg: Cfg,
    places: FxHashMap<Inst, (Block, usize)>,
    /// The starts of the accesses that read, and the lowest address that escapes. Those are locals.
    loaded: FxHashSet<i32>,
    lowest_escape: i32,
    top: i32,
    /// Whether a copy of the stack pointer may serve to store arguments.
    copies_stack: bool,
}

impl<'a> Outgoing<'a> {
    pub fn new(
        function: &'a Function,
        facts: &'a Facts,
        usage: &Usage,
        top: i32,
        copies_stack: bool,
    ) -> Self {
        let mut places = FxHashMap::default();
        for (block, data) in &function.blocks {
            let calls =
                data.insts.iter().enumerate().filter(|it| is_call(function.insts[*it.1].op));
            places.extend(calls.map(|(index, &inst)| (inst, (block, index))));
        }
        let loaded =
            usage.accesses.iter().filter(|it| !it.is_write).map(|it| it.bytes.start).collect();
        let lowest_escape = usage.escapes.iter().map(|it| it.root).fold(top, i32::min);
        Self {
            function,
            facts,
            cfg: Cfg::new(function),
            places,
            loaded,
            lowest_escape,
            top,
            copies_stack,
        }
    }

    /// The size of each store that puts an argument on the stack for a call, by its place there.
    fn stores(&self, site: &Site) -> BTreeMap<u32, (u32, bool)> {
        let (function, mut stores) = (self.function, BTreeMap::new());
        let stack = *function.insts[site.call].args.last().expect("it has the stack pointer");
        let (mut work, mut seen) =
            (Vec::from_iter(self.places.get(&site.call).copied()), FxHashSet::default());
        'paths: while let Some((block, end)) = work.pop() {
            for data in
                function.blocks[block].insts[..end].iter().rev().map(|&it| &function.insts[it])
            {
                let operand = usize::from(data.op == Op::Call);
                let is_helper = callee(function, data).is_some_and(crate::library::is_helper);
                let Some((bytes, true, is_block)) =
                    data.args.get(operand).and_then(|_| extent(function, data, operand))
                else {
                    if is_call(data.op) && !is_helper {
                        continue 'paths;
                    }
                    continue;
                };
                let is_local = self.facts[data.args[operand]]
                    .offset()
                    .is_some_and(|it| it >= self.lowest_escape || self.loaded.contains(&it));
                if let Some(place) =
                    above(function, self.facts, stack, data.args[operand]).filter(|_| !is_local)
                {
                    let known = stores.entry(place).or_insert((bytes, is_block));
                    known.0 = known.0.max(bytes).min(MAX_ARGUMENT_BYTES);
                }
            }
            for from in self.cfg.incoming(block).iter().map(|it| it.from) {
                if seen.len() < MAX_ARGUMENT_BLOCKS && seen.insert(from) {
                    work.push((from, function.blocks[from].insts.len()));
                }
            }
        }
        stores
    }

    /// All the bytes below the locals, if a copy of the stack pointer escapes. Then any may be a call's arguments.
    fn unfollowed(&self, site: &Site) -> Option<u32> {
        let stack = *self.function.insts[site.call].args.last()?;
        let bottom = self.facts[stack]
            .offset()
            .filter(|&it| self.copies_stack && it == self.lowest_escape)?;
        let end = self.loaded.iter().copied().filter(|&it| it >= bottom).fold(self.top, i32::min);
        Some((end.max(bottom) - bottom) as u32 & !3)
    }

    /// Whether a call may have arguments that are not found.
    pub fn may_miss(&self, site: &Site, arguments: &[(Option<u32>, Type)]) -> bool {
        let (function, facts) = (self.function, self.facts);
        let stack = *function.insts[site.call].args.last().expect("it has the stack pointer");
        let is_spill = |it: &InstData| {
            matches!(it.op, Op::Store { .. })
                && above(function, facts, stack, it.args[1]) == Some(0)
                && facts[it.args[0]].offset().is_some_and(|it| self.loaded.contains(&it))
        };
        let is_adrift = || {
            self.copies_stack
                && facts[stack].offset().is_none()
                && self.places.get(&site.call).is_some_and(|it| {
                    function.blocks[it.0].insts[..it.1]
                        .iter()
                        .any(|&it| is_spill(&function.insts[it]))
                })
        };
        arguments.iter().map(|it| it.1.bytes()).sum::<u32>() >= MAX_ARGUMENT_BYTES
            || (site.stacked == Stacked::Words && is_adrift())
    }

    pub fn arguments(&self, site: &Site) -> Slots {
        let exact = if let Stacked::Exactly(bytes) = site.stacked { Some(bytes) } else { None };
        if let Some(bytes) = exact.or_else(|| self.unfollowed(site)) {
            return (0..bytes.min(MAX_ARGUMENT_BYTES))
                .step_by(4)
                .map(|it| (Some(it), Type::I32))
                .collect();
        }
        let stores = self.stores(site);
        if site.stacked == Stacked::Unsure && !stores.contains_key(&0) {
            return Vec::new();
        }
        let (mut arguments, mut next) = (Vec::new(), 0);
        for (place, (bytes, is_block)) in stores {
            let padding = (next..place & !3).step_by(4).filter(|_| site.stacked != Stacked::Values);
            arguments.extend(padding.map(|_| (None, Type::I32)));
            next = next.max(place & !3);
            while next < place + bytes {
                let is_pair =
                    bytes == 8 && !is_block && next == place && site.stacked != Stacked::Unsure;
                let ty = if is_pair { Type::I64 } else { Type::I32 };
                arguments.push((Some(next), ty));
                next += ty.bytes();
            }
        }
        arguments
    }
}

fn is_call(op: Op) -> bool {
    matches!(op, Op::Call | Op::CallVariadic { .. })
}

/// Puts loads of its arguments in the place of each call's stack pointer. Gives the bytes that those
/// lie in.
pub(super) fn pass_arguments(
    function: &mut Function,
    facts: &mut Facts,
    arguments: &FxHashMap<Inst, Slots>,
) -> Option<Range<i32>> {
    let mut area: Option<Range<i32>> = None;
    rewrite(function, |code, inst| {
        let Some(arguments) = arguments.get(&inst) else { return true };
        let stack = code.function.insts[inst].args.pop().expect("it has the stack pointer");
        let mut values = Vec::new();
        // A function that is not variadic has all registers filled before it takes from the stack.
        if code.function.insts[inst].op == Op::Call && !arguments.is_empty() {
            let spare = (1 + usize::from(ARGUMENT_COUNT))
                .saturating_sub(code.function.insts[inst].args.len());
            values.resize(spare, code.undefined(Type::I32));
        }
        for &(place, ty) in arguments {
            let Some(place) = place else {
                values.push(code.undefined(ty));
                continue;
            };
            let distance = code.word(place);
            let address = code.add(stack, distance);
            let pointer = code.int_to_ptr(POINTER, address);
            if let Some(base) = facts[stack].offset() {
                let (offset, end) = (base + place as i32, base + (place + ty.bytes()) as i32);
                [address, pointer]
                    .into_iter()
                    .for_each(|it| facts.values[it] = Known::Stack { offset, root: None });
                area =
                    Some(area.clone().map_or(base..end, |it| it.start.min(base)..it.end.max(end)));
            }
            values.push(code.load(ty, pointer));
        }
        code.function.insts[inst].args.extend(values);
        true
    });
    area
}
