//! Gives calls the arguments that they have on the stack.
//!
//! Where the callee's survey does not say how many there are, they are the stores just above the stack
//! pointer that lead to the call, and that the function itself never reads.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Build, Emit, Function, Inst, InstData, Op, Type, Value};

use crate::recover::frames::usage::{MAX_ARGUMENT_BYTES, Usage, extent};
use crate::recover::{CallSite, CalleeKind, Draft, Environment, Place, Places, Stacked};
use crate::recover::{callee, is_call, rewrite};

/// The most blocks that put the arguments of one call on the stack.
const MAX_ARGUMENT_BLOCKS: usize = 32;

/// The offset and the type of each argument that a call has on the stack. Padding has no offset.
pub(super) type StackArguments = Vec<(Option<u32>, Type)>;

/// The distance of an address above the stack pointer.
fn above(function: &Function, places: &Places, stack: Value, pointer: Value) -> Option<u32> {
    let distance = match (places[pointer].offset(), places[stack].offset()) {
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

pub(in crate::recover) struct Outgoing<'a> {
    function: &'a Function,
    places: &'a Places,
    cfg: Cfg,
    environment: &'a dyn Environment,
    calls: FxHashMap<Inst, (Block, usize)>,
    /// The starts of the accesses that read, and the lowest address that escapes. Those are locals.
    loaded: FxHashSet<i32>,
    lowest_escape: i32,
    top: i32,
    /// Whether a copy of the stack pointer may serve to store arguments.
    copies_stack: bool,
}

impl<'a> Outgoing<'a> {
    pub fn new(draft: &'a Draft, usage: &Usage) -> Self {
        let (function, top, mut calls) = (&draft.function, draft.bounds.end, FxHashMap::default());
        for (block, data) in &function.blocks {
            let own = data.insts.iter().enumerate().filter(|it| is_call(function.insts[*it.1].op));
            calls.extend(own.map(|(index, &inst)| (inst, (block, index))));
        }
        Self {
            function,
            places: &draft.places,
            cfg: Cfg::new(function),
            environment: draft.environment,
            calls,
            loaded: usage.loaded(),
            lowest_escape: usage.escapes.iter().map(|it| it.root).fold(top, i32::min),
            top,
            copies_stack: draft.style.copies_stack,
        }
    }

    /// The size of each store that puts an argument on the stack for a call, by its place there.
    fn stores(&self, site: &CallSite) -> BTreeMap<u32, (u32, bool)> {
        let (function, mut stores) = (self.function, BTreeMap::new());
        let stack = *function.insts[site.call].args.last().expect("it has the stack pointer");
        let (mut work, mut seen) =
            (Vec::from_iter(self.calls.get(&site.call).copied()), FxHashSet::default());
        'paths: while let Some((block, end)) = work.pop() {
            for data in
                function.blocks[block].insts[..end].iter().rev().map(|&it| &function.insts[it])
            {
                let operand = usize::from(data.op == Op::Call);
                let is_helper = callee(function, data).is_some_and(|it| {
                    matches!(self.environment.callee_kind(it), CalleeKind::Helper { .. })
                });
                let Some((bytes, true, is_block)) =
                    data.args.get(operand).and_then(|_| extent(function, data, operand))
                else {
                    if is_call(data.op) && !is_helper {
                        continue 'paths;
                    }
                    continue;
                };
                let is_local = self.places[data.args[operand]]
                    .offset()
                    .is_some_and(|it| it >= self.lowest_escape || self.loaded.contains(&it));
                if let Some(place) =
                    above(function, self.places, stack, data.args[operand]).filter(|_| !is_local)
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
    fn unfollowed(&self, site: &CallSite) -> Option<u32> {
        let stack = *self.function.insts[site.call].args.last()?;
        let bottom = self.places[stack]
            .offset()
            .filter(|&it| self.copies_stack && it == self.lowest_escape)?;
        let end = self.loaded.iter().copied().filter(|&it| it >= bottom).fold(self.top, i32::min);
        Some((end.max(bottom) - bottom) as u32 & !(self.places.abi.word_bytes() - 1))
    }

    /// Whether a call may have arguments that are not found.
    fn may_miss(&self, site: &CallSite, arguments: &[(Option<u32>, Type)]) -> bool {
        let (function, places) = (self.function, self.places);
        let stack = *function.insts[site.call].args.last().expect("it has the stack pointer");
        let is_spill = |it: &InstData| {
            matches!(it.op, Op::Store { .. })
                && above(function, places, stack, it.args[1]) == Some(0)
                && places[it.args[0]].offset().is_some_and(|it| self.loaded.contains(&it))
        };
        let is_adrift = || {
            self.copies_stack
                && places[stack].offset().is_none()
                && self.calls.get(&site.call).is_some_and(|it| {
                    function.blocks[it.0].insts[..it.1]
                        .iter()
                        .any(|&it| is_spill(&function.insts[it]))
                })
        };
        arguments.iter().map(|it| it.1.bytes()).sum::<u32>() >= MAX_ARGUMENT_BYTES
            || (site.stacked == Stacked::Words && is_adrift())
    }

    pub fn arguments(&self, site: &CallSite) -> StackArguments {
        let abi = &self.places.abi;
        let (word, step) = (abi.word(), abi.word_bytes());
        let exact = if let Stacked::Exactly(bytes) = site.stacked { Some(bytes) } else { None };
        if let Some(bytes) = exact.or_else(|| self.unfollowed(site)) {
            return (0..bytes.min(MAX_ARGUMENT_BYTES))
                .step_by(step as usize)
                .map(|it| (Some(it), word))
                .collect();
        }
        let stores = self.stores(site);
        if site.stacked == Stacked::Unsure && !stores.contains_key(&0) {
            return Vec::new();
        }
        let (mut arguments, mut next) = (Vec::new(), 0);
        for (place, (bytes, is_block)) in stores {
            let padding = (next..place & !(step - 1))
                .step_by(step as usize)
                .filter(|_| site.stacked != Stacked::Values);
            arguments.extend(padding.map(|_| (None, word)));
            next = next.max(place & !(step - 1));
            while next < place + bytes {
                let is_pair = bytes == 2 * step
                    && !is_block
                    && next == place
                    && site.stacked != Stacked::Unsure;
                let ty = if is_pair { abi.pair() } else { word };
                arguments.push((Some(next), ty));
                next += ty.bytes();
            }
        }
        arguments
    }
}

impl Draft<'_> {
    /// Puts loads of its arguments in the place of each call's stack pointer. Gives the end of the bytes that
    /// those lie in, unless they may be locals.
    pub(in crate::recover) fn pass_arguments(&mut self, usage: &Usage) -> Option<i32> {
        let outgoing = Outgoing::new(self, usage);
        let mut arguments =
            FxHashMap::from_iter(self.sites.iter().map(|it| (it.call, outgoing.arguments(it))));
        let unsure = || self.sites.iter().filter(|it| it.stacked == Stacked::Unsure);
        let is_sure = unsure().all(|it| arguments[&it.call].is_empty());
        let may_pass_list = usage.incoming(&self.places.abi).1 && unsure().next().is_some();
        if self.sites.iter().any(|it| outgoing.may_miss(it, &arguments[&it.call])) {
            self.function.add_gap("a call may have more arguments on the stack than are found");
        }
        let Self { function, places, sites, environment, .. } = self;
        for site in sites {
            let own = arguments.get_mut(&site.call).expect("each has some");
            super::foreign::check_arguments(function, places, *environment, site, own);
        }
        if may_pass_list {
            function.add_gap("it may pass a `va_list` to a function whose type is not known");
        }
        let (abi, mut end) = (places.abi, None);
        rewrite(function, |code, inst| {
            let Some(arguments) = arguments.get(&inst) else { return true };
            let stack = code.function.insts[inst].args.pop().expect("it has the stack pointer");
            let mut values = Vec::new();
            // A function that is not variadic has all registers filled before it takes from the stack.
            if code.function.insts[inst].op == Op::Call && !arguments.is_empty() {
                let spare = (1 + usize::from(abi.argument_registers))
                    .saturating_sub(code.function.insts[inst].args.len());
                values.resize(spare, code.undefined(abi.word()));
            }
            for &(place, ty) in arguments {
                let Some(place) = place else {
                    values.push(code.undefined(ty));
                    continue;
                };
                let distance = code.constant(abi.word(), place.into());
                let address = code.add(stack, distance);
                let pointer = code.int_to_ptr(abi.pointer, address);
                if let Some(base) = places[stack].offset() {
                    let offset = base + place as i32;
                    [address, pointer]
                        .into_iter()
                        .for_each(|it| places.values[it] = Place::Stack { offset, root: None });
                    end = end.max(Some(offset + ty.bytes() as i32));
                }
                values.push(code.load(ty, pointer));
            }
            code.function.insts[inst].args.extend(values);
            true
        });
        end.filter(|_| is_sure)
    }
}
