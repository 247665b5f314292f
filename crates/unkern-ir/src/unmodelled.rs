//! Makes a run stop at each use of a value that only the hardware or its runtime knows.
//!
//! Such values are the unknown fields of launch tables. Loading or copying one does no harm, and
//! compilers do so freely. It is used once one of its bits decides an access or a branch. A forward
//! taint analysis finds all that may be uses. It follows merges, scalars that are spilled to a lane
//! and on to the stack, and each call by itself. The passes need none of this: a use is what is left
//! of a table once they have resolved its known fields.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cfg::reverse_postorder;
use crate::{
    Appender, Bits, Block, Build, Effects, Emit, Exit, Field, FieldContent, Function, Inst, Op,
    Requirement, Space, Type, Value, work,
};

/// Calls deeper than this are recursion, which brings nothing new.
const MAX_CALL_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Taint<'a> {
    /// The unknown bits of a value.
    Bits(u64, Source<'a>),
    /// The low half of an address in a launch table.
    Place { table: u32, offset: Option<u32> },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source<'a> {
    what: &'a str,
    table: u32,
}

impl Taint<'_> {
    fn table(&self) -> u32 {
        match *self {
            Self::Bits(_, Source { table, .. }) | Self::Place { table, .. } => table,
        }
    }
}

/// Each is in all lanes, or else in the one that a scalar was spilled to.
type Taints<'a> = SmallVec<[(Option<u8>, Taint<'a>); 1]>;

/// A function, a block, an op unless it is the exit, and a table.
type Site = (usize, Block, Option<Inst>, u32);
/// The lanes that make each use, and what it uses.
type Uses = BTreeMap<Site, (Option<Value>, String)>;

/// `functions` begins with the kernel.
///
/// The analysis cannot tell a leftover in a register from data, nor follow a variable on the stack.
/// So unless it finds nothing, it asks for a proof: the functions once the passes have `resolved`
/// the known fields, if they can. Only a run that `is_strict` checks what those then require.
pub fn guard_tables(
    functions: &mut [Function],
    is_strict: bool,
    resolved: impl FnOnce() -> Option<Vec<Function>>,
) {
    let (mut uses, mut computed, mut lost, spilled) = {
        let mut analysis = Analysis { functions, ..Analysis::default() };
        analysis.follow(0, &[]);
        (analysis.uses, analysis.computed, analysis.lost, analysis.spilled)
    };
    if uses.is_empty() && computed.is_empty() && lost.is_empty() && spilled.is_empty() {
        return;
    }
    let resolved = resolved();
    let is_left = |op| {
        let has = |it: &Function| it.placed().any(|(_, inst)| it.insts[inst].op == op);
        resolved.as_ref().is_none_or(|functions| functions.iter().any(has))
    };
    let tables = functions[0].kernel.clone().unwrap_or_default().tables;
    let kernel = resolved.as_ref().and_then(|it| it[0].kernel.as_ref()).filter(|_| !is_strict);
    let trusts_arguments =
        kernel.is_some_and(|it| it.requires.contains(&Requirement::WithinArguments));
    let left: BTreeSet<u32> = (trusts_arguments.into()..tables.len() as u32)
        .filter(|&index| is_left(Op::LaunchTable { index }))
        .collect();
    let may_use = |table| left.contains(&table);
    // A call that is left keeps the stack, and so all spills, whether they come back or not.
    if !is_left(Op::Call) {
        lost.extend(spilled);
    }
    uses.retain(|site, _| may_use(site.3));
    computed.retain(|site| may_use(site.3));
    if lost.into_iter().any(may_use) {
        functions[0].add_gap("it may use a value that only the hardware or its runtime knows");
    }
    for (index, block, load, table) in computed {
        let fields = &tables[table as usize].fields;
        let when = reads_unknown_field(&mut functions[index], block, load, table, fields);
        let what = "an unknown field of a launch table".to_owned();
        uses.insert((index, block, Some(load), table), (Some(when), what));
    }
    guard(functions, uses);
}

/// Builds, before a load, the test whether it reads one of a table's unknown fields.
fn reads_unknown_field(
    function: &mut Function,
    block: Block,
    load: Inst,
    table: u32,
    fields: &[Field],
) -> Value {
    let place =
        function.blocks[block].insts.iter().position(|&it| it == load).expect("it is there");
    let (later, data) =
        (function.blocks[block].insts.split_off(place), function.insts[load].clone());
    let (ty, last) = (function.ty(data.args[0]), function.ty(data.results[0]).bytes() - 1);
    let code = &mut Appender { function, block, origin: data.origin };
    let start = code.launch_table(Type::pointer(Space::Constant, ty.bits()), table);
    let [address, start] = [data.args[0], start].map(|it| code.ptr_to_int(it));
    let (offset, mut reads) = (code.sub(address, start), code.boolean(false));
    for field in fields.iter().filter(|it| matches!(it.content, FieldContent::Unknown(_))) {
        let first = code.constant(ty.int(), Bits::from(field.offset).wrapping_sub(last.into()));
        let length = code.constant(ty.int(), Bits::from(field.size) + Bits::from(last));
        let distance = code.sub(offset, first);
        let overlaps = code.ult(distance, length);
        reads = code.or(reads, overlaps);
    }
    let when = code.and(reads, data.args[1]);
    function.blocks[block].insts.extend(later);
    when
}

/// Puts an opaque op before each use.
fn guard(functions: &mut [Function], uses: Uses) {
    let mut uses = Vec::from_iter(uses);
    uses.dedup_by(|(a, later), (b, first)| (a.0, a.1) == (b.0, b.1) && later == first);
    for ((index, block, before, _), (when, what)) in uses {
        let function = &mut functions[index];
        let origin =
            before.map_or(function.blocks[block].exit_origin, |it| function.insts[it].origin);
        let text = function.intern_symbol(&format!("a use of {what}"));
        let when = when.unwrap_or_else(|| function.intern_constant(Type::BOOL, 1));
        let guard = function.make_inst(Op::Opaque { text }, &[when], &[], origin);
        let insts = &mut function.blocks[block].insts;
        let place = insts.iter().position(|&it| Some(it) == before).unwrap_or(insts.len());
        insts.insert(place, guard);
    }
}

#[derive(Default)]
struct Analysis<'a> {
    functions: &'a [Function],
    uses: Uses,
    /// The loads from a table at a place that only the run shows.
    computed: BTreeSet<(usize, Block, Inst, u32)>,
    /// The tables of the taints that have gone where they are not followed.
    lost: BTreeSet<u32>,
    /// Those of the unknown bits in a lane that is saved on the stack. Only its reload is followed.
    spilled: BTreeSet<u32>,
    /// What each function gives back for some arguments.
    returns: FxHashMap<(usize, Vec<Taints<'a>>), Vec<Taints<'a>>>,
    depth: usize,
}

/// The taints in one call of a function.
struct Frame<'a> {
    index: usize,
    function: &'a Function,
    /// One more than a value's place in `taints`, as few values have any.
    places: SecondaryMap<Value, u32>,
    taints: Vec<Taints<'a>>,
    /// Those of spilled registers, by the constant part of their address.
    slots: FxHashMap<u32, Taints<'a>>,
    /// Whether something has changed that earlier ops may read.
    is_stale: bool,
}

/// Says whether that adds anything. A pointer that steps through a table has no known place.
fn join<'a>(taints: &mut Taints<'a>, lane: Option<u8>, taint: Taint<'a>) -> bool {
    let kind = |it: &Taint| (matches!(it, Taint::Bits(..)), it.table());
    let is_alike = |old: &Taint| kind(old) == kind(&taint);
    match (taints.iter_mut().find(|it| it.0 == lane && is_alike(&it.1)), taint) {
        (Some((_, Taint::Bits(old, _))), Taint::Bits(new, _)) => {
            std::mem::replace(old, *old | new) != *old
        }
        (Some((_, Taint::Place { offset: old, .. })), Taint::Place { offset, .. }) => {
            old.take_if(|it| Some(*it) != offset).is_some()
        }
        (Some(_), _) => false,
        (None, _) => {
            taints.push((lane, taint));
            true
        }
    }
}

impl<'a> Frame<'a> {
    fn is_tainted(&self, value: Value) -> bool {
        self.places[value] != 0
    }

    fn of(&self, value: Value) -> Taints<'a> {
        let place = self.places[value].checked_sub(1);
        place.map(|it| self.taints[it as usize].clone()).unwrap_or_default()
    }

    fn add(
        &mut self,
        value: Value,
        new: impl IntoIterator<Item = (Option<u8>, Taint<'a>)>,
    ) -> bool {
        let new = new.into_iter().filter(|it| !matches!(it.1, Taint::Bits(0, _)));
        new.fold(false, |changed, (lane, taint)| {
            if !self.is_tainted(value) {
                self.taints.push(Taints::new());
                self.places[value] = self.taints.len() as u32;
            }
            join(&mut self.taints[self.places[value] as usize - 1], lane, taint) | changed
        })
    }
}

impl<'a> Analysis<'a> {
    /// Notes that some lanes use these values at an op, or else at the block's exit.
    fn note_use(&mut self, frame: &Frame, block: Block, inst: Option<Inst>, values: &[Value]) {
        // If the lanes themselves are unknown, the run's guess at them must not decide.
        let lanes = inst.and_then(|it| frame.function.insts[it].args.last().copied());
        let lanes = lanes.filter(|&it| !frame.is_tainted(it));
        for (_, taint) in values.iter().flat_map(|&value| frame.of(value)) {
            if let Taint::Bits(_, Source { what, table }) = taint {
                let site = self.uses.entry((frame.index, block, inst, table));
                let (when, _) = site.or_insert((lanes, what.into()));
                *when = when.and(lanes);
            }
        }
    }

    /// Notes the uses in a function, and gives the taints of its results.
    fn follow(&mut self, index: usize, arguments: &[Taints<'a>]) -> Vec<Taints<'a>> {
        let function = &self.functions[index];
        let mut frame = Frame {
            index,
            function,
            places: function.per_value(),
            taints: Vec::new(),
            slots: FxHashMap::default(),
            is_stale: true,
        };
        for (&parameter, taints) in function.params().iter().zip(arguments) {
            frame.add(parameter, taints.clone());
        }
        let mut returned = vec![Taints::new(); function.returns.len()];
        let order = reverse_postorder(function);
        while std::mem::take(&mut frame.is_stale) {
            work::spend(function.insts.len());
            let mut is_passed: SecondaryMap<Block, bool> = function.per_block();
            for &block in &order {
                is_passed[block] = true;
                let data = &function.blocks[block];
                data.insts.iter().for_each(|&inst| self.step(&mut frame, block, inst));
                for edge in data.exit.edges() {
                    for (&arg, &to) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                        if frame.is_tainted(arg) {
                            frame.is_stale |=
                                frame.add(to, frame.of(arg)) && is_passed[edge.target];
                        }
                    }
                }
                match &data.exit {
                    Exit::Branch(test, _) => self.note_use(&frame, block, None, &[*test]),
                    Exit::Return(values) => {
                        for (all, &value) in returned.iter_mut().zip(values) {
                            frame.of(value).into_iter().for_each(|it| _ = join(all, it.0, it.1));
                        }
                    }
                    _ => {}
                }
            }
        }
        returned
    }

    fn step(&mut self, frame: &mut Frame<'a>, block: Block, inst: Inst) {
        let function = frame.function;
        let data = &function.insts[inst];
        let (args, results) = (&data.args[..], &data.results[..]);
        let is_private = || function.ty(args[0]).space() == Some(Space::Private);
        match data.op {
            Op::LaunchTable { index } => {
                frame.add(results[0], [(None, Taint::Place { table: index, offset: Some(0) })]);
            }
            Op::Load { .. } if !frame.slots.is_empty() && is_private() => {
                let spilled = frame.slots.get(&displacement(function, args[0])).cloned();
                frame.add(results[0], spilled.unwrap_or_default());
            }
            _ if !args.iter().any(|&arg| frame.is_tainted(arg)) => {}
            Op::Call => self.call(frame, args, results),
            Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => {
                // What goes on the stack is not used yet.
                let is_saved = matches!(data.op, Op::Store { .. }) && is_private();
                match is_saved {
                    true => self.note_use(frame, block, Some(inst), &[args[0], args[2]]),
                    false => self.note_use(frame, block, Some(inst), args),
                }
                if matches!(data.op, Op::Load { .. }) {
                    let bytes = function.ty(results[0]).bytes();
                    for (_, place) in frame.of(args[0]).into_iter().filter(|it| it.0.is_none()) {
                        if let Taint::Place { table, offset: None } = place {
                            self.computed.insert((frame.index, block, inst, table));
                        }
                        let loaded = self.field(place, bytes);
                        frame.add(results[0], loaded.map(|it| (None, it)));
                    }
                    return;
                }
                let is_lost = |it: &(Option<u8>, Taint)| match is_private() {
                    true => it.0.is_none(),
                    false => matches!(it.1, Taint::Place { .. }),
                };
                self.lost
                    .extend(frame.of(args[1]).into_iter().filter(is_lost).map(|it| it.1.table()));
                if is_private() {
                    for (lane, taint) in frame.of(args[1]).into_iter().filter(|it| it.0.is_some()) {
                        let slot = frame.slots.entry(displacement(function, args[0])).or_default();
                        frame.is_stale |= join(slot, lane, taint);
                        self.spilled
                            .extend(matches!(taint, Taint::Bits(..)).then(|| taint.table()));
                    }
                }
            }
            op if op.info().effects == Effects::None => {
                for (&result, &arg) in
                    results.iter().flat_map(|it| args.iter().map(move |arg| (it, arg)))
                {
                    for taint in frame.of(arg) {
                        let passed = pass(function, inst, result, arg, taint);
                        if let (None, (None, Taint::Place { table, .. })) = (passed, taint)
                            && !leaves_low_half(op, result == results[0])
                        {
                            self.lost.insert(table);
                        }
                        frame.add(result, passed);
                    }
                }
            }
            // A run stops at an opaque op.
            Op::Opaque { .. } => {}
            _ => {
                self.lost.extend(args.iter().flat_map(|&arg| frame.of(arg)).map(|it| it.1.table()))
            }
        }
    }

    fn call(&mut self, frame: &mut Frame<'a>, args: &[Value], results: &[Value]) {
        let named = match frame.function.producer(args[0]) {
            Some((Op::FunctionAddress { name }, _)) => Some(frame.function.symbol(name)),
            _ => None,
        };
        let arguments: Vec<Taints> = args[1..].iter().map(|&arg| frame.of(arg)).collect();
        for index in 1..self.functions.len() {
            if named.is_some_and(|name| name != self.functions[index].name) {
                continue;
            }
            let key = (index, arguments.clone());
            if !self.returns.contains_key(&key) && self.depth < MAX_CALL_DEPTH {
                self.returns.insert(key.clone(), Vec::new());
                self.depth += 1;
                let returned = self.follow(index, &arguments);
                self.depth -= 1;
                self.returns.insert(key.clone(), returned);
            }
            for (&result, taints) in
                results.iter().zip(self.returns.get(&key).into_iter().flatten())
            {
                frame.add(result, taints.clone());
            }
        }
    }

    /// The unknown bits of what is loaded from a place.
    fn field(&self, place: Taint, bytes: u32) -> Option<Taint<'a>> {
        let Taint::Place { table, offset: Some(offset) } = place else { return None };
        let fields = &self.functions[0].kernel.as_ref()?.tables.get(table as usize)?.fields;
        let parts = (0..bytes.min(8)).filter_map(|byte| {
            let at = offset.wrapping_add(byte);
            let field = fields.iter().find(|it| at.wrapping_sub(it.offset) < it.size)?;
            let FieldContent::Unknown(what) = &field.content else { return None };
            Some((0xff << (8 * byte), what.as_str()))
        });
        let (bits, what) = parts.reduce(|first, next| (first.0 | next.0, first.1))?;
        Some(Taint::Bits(bits, Source { what, table }))
    }
}

/// The sum of the constants that are added to the base of an address.
fn displacement(function: &Function, mut address: Value) -> u32 {
    let mut sum = 0_u32;
    loop {
        address = match function.producer(address) {
            Some((Op::IntToPtr, &[inner])) => inner,
            Some((Op::Add, &[inner, step])) if let Some(step) = function.as_constant(step) => {
                sum = sum.wrapping_add(step as u32);
                inner
            }
            _ => return sum.wrapping_add(function.as_constant(address).unwrap_or(0) as u32),
        };
    }
}

/// Whether an op on an address has nothing of its low half in this result. The spill of a scalar
/// over the lanes of an old one counts too.
fn leaves_low_half(op: Op, is_first_result: bool) -> bool {
    matches!(op, Op::High | Op::WriteLane) || !is_first_result
}

/// What a pure op makes of a taint of one of its operands.
fn pass<'a>(
    function: &Function,
    inst: Inst,
    result: Value,
    operand: Value,
    (lane, taint): (Option<u8>, Taint<'a>),
) -> Option<(Option<u8>, Taint<'a>)> {
    let data = &function.insts[inst];
    let lane_at = |index| Some(function.as_constant(index)? as u8 % function.wave_size? as u8);
    match (data.op, &data.args[..], taint) {
        (Op::WriteLane, &[_, value, index], _) if value == operand && lane.is_none() => {
            Some((lane_at(index), taint))
        }
        (Op::WriteLane, &[old, _, index], _) if old == operand => lane
            .map_or(matches!(taint, Taint::Bits(..)), |_| lane != lane_at(index))
            .then_some((lane, taint)),
        (Op::ReadLane, &[value, index], _) if value == operand => (lane.is_none()
            || lane_at(index).is_none_or(|it| Some(it) == lane))
        .then_some((None, taint)),
        // A spilled register is written in all lanes when it comes back.
        (Op::Masked, &[active, new, _], _) if active != operand => {
            (new == operand || lane.is_none() || matches!(taint, Taint::Bits(..)))
                .then_some((lane, taint))
        }
        (_, _, Taint::Bits(bits, source)) => {
            let bits = reached_bits(function, result, operand, bits);
            Some((None, Taint::Bits(bits & function.ty(result).mask() as u64, source)))
        }
        _ if lane.is_some() => None,
        (Op::And, &[_, mask], Taint::Place { table, offset }) => {
            let mask = function.as_constant(mask)? as u32;
            (mask >= !15)
                .then(|| (None, Taint::Place { table, offset: offset.map(|it| it & mask) }))
        }
        (Op::IntToPtr | Op::PtrToInt | Op::Trunc | Op::Join, args, _) if args[0] == operand => {
            Some((None, taint))
        }
        (Op::Add | Op::AddCarry, &[a, b, ..], Taint::Place { table, offset })
            if result == data.results[0] =>
        {
            let step = function.as_constant(if a == operand { b } else { a });
            let offset = offset.zip(step).map(|(offset, step)| offset.wrapping_add(step as u32));
            Some((None, Taint::Place { table, offset }))
        }
        _ => None,
    }
}

/// The bits of `user` that some `bits` of one of its operands decide.
fn reached_bits(function: &Function, user: Value, operand: Value, bits: u64) -> u64 {
    let constant = |value| function.as_constant(value).map(|bits| bits as u64);
    let width = function.ty(operand).bits().min(64);
    match function.producer(user) {
        Some((Op::And, &[a, b])) => bits & constant(a).or(constant(b)).unwrap_or(u64::MAX),
        Some((Op::Lshr, &[_, count])) if let Some(count) = constant(count) => {
            (bits & function.ty(operand).mask() as u64) >> (count % u64::from(width))
        }
        Some((Op::Shl, &[_, count])) if let Some(count) = constant(count) => {
            bits << (count % u64::from(width))
        }
        Some((Op::Add | Op::Sub | Op::Mul, _)) => bits | bits.wrapping_neg(),
        Some((Op::Shl, &[_, count])) if count != operand => bits | bits.wrapping_neg(),
        Some((Op::High, _)) => bits >> (width / 2),
        Some((Op::Join, &[low, high])) if width < 64 => {
            let part = |half, bits| if half == operand { bits } else { 0 };
            part(low, bits) | part(high, bits << width)
        }
        Some((Op::Select, &[condition, ..])) if condition != operand => bits,
        Some((Op::Or | Op::Xor | Op::Not | Op::Trunc | Op::Zext, _)) => bits,
        _ => u64::MAX,
    }
}
