//! Makes a gap of each use of a value that only the hardware or its runtime knows.
//!
//! Loading or copying such a value does no harm, and compilers do so freely. It is used once one
//! of its bits decides an access or a branch. A forward taint analysis finds those uses. It follows
//! merges, scalars that are spilled to a lane and on to the stack, and each call by itself.
//!
//! The lifter asks about registers. The passes find the uses of launch tables for themselves, as
//! what is left of those after all known fields are resolved. So only a run asks about tables.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cfg::reverse_postorder;
use crate::{
    Appender, Bits, Block, Build, Effects, Emit, Exit, Field, FieldContent, Function, Inst, Op,
    OpClass, Space, Type, Value, work,
};

/// Calls deeper than this are recursion, which brings nothing new.
const MAX_CALL_DEPTH: usize = 64;

/// An initial register that is not modelled, or not in all its bits.
pub struct Unmodelled {
    /// The result of an op that stands in for it while the function is lifted.
    pub stand_in: Value,
    /// What takes its place then.
    pub rest: Value,
    pub what: &'static str,
    /// Whether compilers reuse the register. They leave it as it is on a way that lacks a value.
    pub is_allocatable: bool,
}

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
    /// Compilers name an old register where any value will do: for the idle lanes of a mask, or at
    /// `-O0` for a half that they then save on the stack. They never compare such a value.
    may_be_leftover: bool,
}

/// Each is in all lanes, or else in the one that a scalar was spilled to.
type Taints<'a> = SmallVec<[(Option<u8>, Taint<'a>); 1]>;

/// By function, block, and op unless it is the exit: the lanes that make the use, and what it uses.
type Uses = BTreeMap<(usize, Block, Option<Inst>), (Option<Value>, String)>;

/// `functions` begins with the kernel, which has the `registers`.
pub fn guard_registers(functions: &mut [Function], registers: &[Unmodelled]) {
    let register = |value| registers.iter().find(|it| it.stand_in == value);
    let mut is_named = false;
    functions[0].map_uses(|value| {
        is_named |= register(value).is_some();
        value
    });
    if is_named {
        let uses = Analysis::of(functions, Some(registers)).uses;
        guard(functions, uses);
        functions[0].map_uses(|value| register(value).map_or(value, |it| it.rest));
    }
}

/// Does the same for the unknown fields of the kernel's launch tables.
///
/// The analysis cannot tell a leftover from data, nor follow a variable on the stack. So where it
/// has met such a field, or lost the address of a table, it asks `may_use` for a proof.
pub fn guard_tables(functions: &mut [Function], may_use: impl FnOnce() -> bool) {
    let Analysis { mut uses, computed, has_met_field, has_lost_track, .. } =
        Analysis::of(functions, None);
    if (has_met_field || has_lost_track || !computed.is_empty()) && may_use() {
        if has_lost_track || uses.is_empty() && computed.is_empty() {
            functions[0].add_gap("it may use a part of a launch table that only the runtime knows");
        }
        let tables = functions[0].kernel.clone().unwrap_or_default().tables;
        for ((index, block, load), table) in computed {
            let fields = tables.get(table as usize).map_or(&[][..], |it| &it.fields);
            let when = reads_unknown_field(&mut functions[index], block, load, table, fields);
            let what = "an unknown field of a launch table".to_owned();
            uses.insert((index, block, Some(load)), (Some(when), what));
        }
        guard(functions, uses);
    }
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
    for ((index, block, before), (when, what)) in uses {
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

struct Analysis<'a> {
    functions: &'a [Function],
    /// Without them, it follows the launch tables.
    registers: Option<&'a [Unmodelled]>,
    uses: Uses,
    /// The loads from a table at a place that only the run shows, each with its table.
    computed: BTreeMap<(usize, Block, Inst), u32>,
    has_met_field: bool,
    /// Whether a taint has gone where it is not followed.
    has_lost_track: bool,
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
    let is_alike = |old: &Taint| std::mem::discriminant(old) == std::mem::discriminant(&taint);
    match (taints.iter_mut().find(|it| it.0 == lane && is_alike(&it.1)), taint) {
        (Some((_, Taint::Bits(old, source))), Taint::Bits(new, other)) => {
            let before = (*old, *source);
            (*old, source.may_be_leftover) =
                (*old | new, source.may_be_leftover & other.may_be_leftover);
            before != (*old, *source)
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

    /// What is unknown in one of the values, if it `counts`. That is told whether it is in all lanes,
    /// and whether it may be a leftover.
    fn unknown(&self, values: &[Value], counts: fn(bool, bool) -> bool) -> Option<&'a str> {
        values.iter().flat_map(|&value| self.of(value)).find_map(|taint| match taint {
            (lane, Taint::Bits(_, it)) => {
                counts(lane.is_none(), it.may_be_leftover).then_some(it.what)
            }
            _ => None,
        })
    }
}

impl<'a> Analysis<'a> {
    fn of(functions: &'a [Function], registers: Option<&'a [Unmodelled]>) -> Self {
        let (uses, computed, returns, has_met_field, has_lost_track, depth) = Default::default();
        let mut analysis = Self {
            functions,
            registers,
            uses,
            computed,
            has_met_field,
            has_lost_track,
            returns,
            depth,
        };
        analysis.follow(0, &[]);
        analysis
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
        let registers = self.registers.filter(|_| index == 0).unwrap_or_default();
        for register in registers {
            let source = Source { what: register.what, may_be_leftover: register.is_allocatable };
            frame.add(register.stand_in, [(None, Taint::Bits(u64::MAX, source))]);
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
                        let is_left = |it: &Unmodelled| it.is_allocatable && it.stand_in == arg;
                        if frame.is_tainted(arg) && !registers.iter().any(is_left) {
                            frame.is_stale |=
                                frame.add(to, frame.of(arg)) && is_passed[edge.target];
                        }
                    }
                }
                match &data.exit {
                    Exit::Branch(test, _)
                        if let Some(what) = frame.unknown(&[*test], |_, _| true) =>
                    {
                        self.uses.insert((index, block, None), (None, what.to_owned()));
                    }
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
            Op::LaunchTable { index } if self.registers.is_none() => {
                frame.add(results[0], [(None, Taint::Place { table: index, offset: Some(0) })]);
            }
            Op::Load { .. } if !frame.slots.is_empty() && is_private() => {
                let spilled = frame.slots.get(&displacement(function, args[0])).cloned();
                frame.add(results[0], spilled.unwrap_or_default());
            }
            _ if !args.iter().any(|&arg| frame.is_tainted(arg)) => {}
            Op::Call => self.call(frame, args, results),
            Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => {
                let used = match is_private() {
                    // The stack's own address is made of what is not modelled.
                    true if self.registers.is_some() => {
                        frame.unknown(&args[1..], |is_whole, is_left| is_whole && !is_left)
                    }
                    true => frame.unknown(&args[..1], |is_whole, _| is_whole),
                    false => frame.unknown(args, |is_whole, is_left| is_whole || !is_left),
                };
                if let Some(what) = used {
                    let lanes = args.last().copied();
                    self.uses.insert((frame.index, block, Some(inst)), (lanes, what.to_owned()));
                }
                if matches!(data.op, Op::Load { .. }) {
                    let bytes = function.ty(results[0]).bytes();
                    for (_, place) in frame.of(args[0]).into_iter().filter(|it| it.0.is_none()) {
                        if let Taint::Place { table, offset: None } = place {
                            self.computed.insert((frame.index, block, inst), table);
                        }
                        let loaded = self.field(place, bytes);
                        self.has_met_field |= loaded.is_some();
                        frame.add(results[0], loaded.map(|it| (None, it)));
                    }
                    return;
                }
                let is_lost = |it: &(Option<u8>, Taint)| match is_private() {
                    true => it.0.is_none(),
                    false => matches!(it.1, Taint::Place { .. }),
                };
                self.has_lost_track |= frame.of(args[1]).iter().any(is_lost);
                if is_private() {
                    for (lane, taint) in frame.of(args[1]).into_iter().filter(|it| it.0.is_some()) {
                        let slot = frame.slots.entry(displacement(function, args[0])).or_default();
                        frame.is_stale |= join(slot, lane, taint);
                    }
                }
            }
            op if op.info().effects == Effects::None => {
                for (&result, &arg) in
                    results.iter().flat_map(|it| args.iter().map(move |arg| (it, arg)))
                {
                    for taint in frame.of(arg) {
                        let passed = pass(function, inst, result, arg, taint);
                        self.has_lost_track |= passed.is_none()
                            && matches!(taint, (None, Taint::Place { .. }))
                            && !leaves_low_half(op, result == results[0]);
                        frame.add(result, passed);
                    }
                }
            }
            _ => {}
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
        Some(Taint::Bits(bits, Source { what, may_be_leftover: false }))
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
        (Op::WriteLane, &[old, _, index], _) if old == operand => {
            let is_data = matches!(taint, Taint::Bits(_, source) if !source.may_be_leftover);
            lane.map_or(is_data, |_| lane != lane_at(index)).then_some((lane, taint))
        }
        (Op::ReadLane, &[value, index], _) if value == operand => (lane.is_none()
            || lane_at(index).is_none_or(|it| Some(it) == lane))
        .then_some((None, taint)),
        // A spilled register is written in all lanes when it comes back.
        (Op::Masked, &[active, new, _], _) if active != operand => {
            let is_leftover = matches!(taint, Taint::Bits(_, source) if source.may_be_leftover);
            (new == operand || lane.is_none() && !is_leftover).then_some((lane, taint))
        }
        (_, _, Taint::Bits(bits, mut source)) if lane.is_none() || !source.may_be_leftover => {
            let is_test = data.op.info().class == OpClass::Choice && function.ty(result).is_bool();
            source.may_be_leftover &= !is_test;
            (!source.may_be_leftover || !works_on_masks(function, inst)).then_some(())?;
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

fn works_on_masks(function: &Function, inst: Inst) -> bool {
    let is_lane_mask = |&value: &Value| {
        let mask = function.operands_of(Op::Not, value).map_or(value, |args| args[0]);
        function.operands_of(Op::Ballot, mask).is_some()
    };
    let data = &function.insts[inst];
    data.op == Op::LaneBit
        || matches!(data.op, Op::And | Op::Or) && data.args.iter().any(is_lane_mask)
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
