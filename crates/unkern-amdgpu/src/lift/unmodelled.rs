//! Makes a gap of each use of a value that only the hardware or its runtime knows.
//!
//! Loading or copying such a value does no harm, and compilers do so freely. It is used once one
//! of its bits decides an access or a branch. A forward taint analysis finds those uses. It follows
//! merges, scalars that are spilled to a lane and on to the stack, and each call by itself.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::cfg::reverse_postorder;
use unkern_ir::{Block, Effects, Exit, FieldContent, Function, Inst, Op, Space, Type, Value, work};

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
    /// The unknown bits of a value, and what they are.
    Bits(u64, &'a str),
    /// The low half of an address in a launch table.
    Place { table: u32, offset: u32 },
}

/// Each is in all lanes, or else in the one that a scalar was spilled to.
type Taints<'a> = SmallVec<[(Option<u8>, Taint<'a>); 1]>;

/// By function, block, and op unless it is the exit: the lanes that make the use, and what it uses.
type Uses = std::collections::BTreeMap<(usize, Block, Option<Inst>), (Option<Value>, String)>;

/// `functions` begins with the kernel, which has the `registers`.
pub fn guard_uses(functions: &mut [Function], registers: &[Unmodelled]) {
    let mut uses = Vec::from_iter(find_uses(functions, registers));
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
    functions[0].map_uses(|value| {
        registers.iter().find(|it| it.stand_in == value).map_or(value, |it| it.rest)
    });
}

fn find_uses(functions: &[Function], registers: &[Unmodelled]) -> Uses {
    let (uses, returns) = Default::default();
    let mut analysis = Analysis { functions, registers, uses, returns, depth: 0 };
    analysis.follow(0, &[]);
    analysis.uses
}

struct Analysis<'a> {
    functions: &'a [Function],
    registers: &'a [Unmodelled],
    uses: Uses,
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

/// Says whether that adds anything. A pointer that steps through a table keeps its first place.
fn join<'a>(taints: &mut Taints<'a>, lane: Option<u8>, taint: Taint<'a>) -> bool {
    let is_alike = |old: &Taint| std::mem::discriminant(old) == std::mem::discriminant(&taint);
    match (taints.iter_mut().find(|it| it.0 == lane && is_alike(&it.1)), taint) {
        (Some((_, Taint::Bits(old, _))), Taint::Bits(new, _)) => {
            std::mem::replace(old, *old | new) != *old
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

    /// What is unknown in all lanes of one of the values.
    fn unknown(&self, values: &[Value]) -> Option<&'a str> {
        values.iter().flat_map(|&value| self.of(value)).find_map(|taint| match taint {
            (None, Taint::Bits(_, what)) => Some(what),
            _ => None,
        })
    }
}

impl<'a> Analysis<'a> {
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
        let registers = if index == 0 { self.registers } else { &[] };
        for register in registers {
            frame.add(register.stand_in, [(None, Taint::Bits(u64::MAX, register.what))]);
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
                    Exit::Branch(test, _) if let Some(what) = frame.unknown(&[*test]) => {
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
            Op::LaunchTable { index } => {
                frame.add(results[0], [(None, Taint::Place { table: index, offset: 0 })]);
            }
            Op::Load { .. } if !frame.slots.is_empty() && is_private() => {
                let spilled = frame.slots.get(&displacement(function, args[0])).cloned();
                frame.add(results[0], spilled.unwrap_or_default());
            }
            _ if !args.iter().any(|&arg| frame.is_tainted(arg)) => {}
            Op::Call => self.call(frame, args, results),
            Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => {
                // The stack's own address is made of what is not modelled.
                if let Some(what) = frame.unknown(&args[usize::from(is_private())..]) {
                    let lanes = args.last().copied();
                    self.uses.insert((frame.index, block, Some(inst)), (lanes, what.to_owned()));
                }
                if matches!(data.op, Op::Load { .. }) {
                    let bytes = function.ty(results[0]).bytes();
                    let loaded = frame.of(args[0]).into_iter().filter(|it| it.0.is_none());
                    frame.add(results[0], loaded.filter_map(|it| self.field(it.1, bytes)));
                } else if is_private() {
                    for (lane, taint) in frame.of(args[1]) {
                        let slot = frame.slots.entry(displacement(function, args[0])).or_default();
                        frame.is_stale |= join(slot, lane, taint);
                    }
                }
            }
            op if op.info().effects == Effects::None => {
                for (&result, &arg) in
                    results.iter().flat_map(|it| args.iter().map(move |arg| (it, arg)))
                {
                    let passed = frame.of(arg).into_iter();
                    frame
                        .add(result, passed.filter_map(|it| pass(function, inst, result, arg, it)));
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
    fn field(&self, place: Taint, bytes: u32) -> Option<(Option<u8>, Taint<'a>)> {
        let Taint::Place { table, offset } = place else { return None };
        let fields = &self.functions[0].kernel.as_ref()?.tables.get(table as usize)?.fields;
        let unknown = (0..bytes.min(8)).filter_map(|byte| {
            let at = offset.wrapping_add(byte);
            let field = fields.iter().find(|it| at.wrapping_sub(it.offset) < it.size)?;
            let FieldContent::Unknown(what) = &field.content else { return None };
            Some((0xff << (8 * byte), what.as_str()))
        });
        let (bits, what) = unknown.reduce(|first, next| (first.0 | next.0, first.1))?;
        Some((None, Taint::Bits(bits, what)))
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
            (lane.is_none() || lane != lane_at(index)).then_some((lane, taint))
        }
        (Op::ReadLane, &[value, index], _) if value == operand => (lane.is_none()
            || lane_at(index).is_none_or(|it| Some(it) == lane))
        .then_some((None, taint)),
        // Idle lanes keep a spill, but not a pointer that their register no longer stands for.
        (Op::Masked, &[_, new, _], _) if new == operand || lane.is_some() => Some((lane, taint)),
        _ if lane.is_some() => None,
        (_, _, Taint::Bits(bits, what)) => {
            let bits = reached_bits(function, result, operand, bits);
            Some((None, Taint::Bits(bits & function.ty(result).mask() as u64, what)))
        }
        (Op::IntToPtr | Op::PtrToInt | Op::Trunc | Op::Join, args, _) if args[0] == operand => {
            Some((None, taint))
        }
        (Op::Add | Op::AddCarry, &[a, b, ..], Taint::Place { table, offset })
            if result == data.results[0] =>
        {
            let step = function.as_constant(if a == operand { b } else { a })?;
            Some((None, Taint::Place { table, offset: offset.wrapping_add(step as u32) }))
        }
        _ => None,
    }
}

/// The bits of `user` that some `bits` of one of its operands decide.
fn reached_bits(function: &Function, user: Value, operand: Value, bits: u64) -> u64 {
    let constant = |value| function.as_constant(value).map(|bits| bits as u64);
    let is_lane_mask = |&value: &Value| {
        let mask = function.operands_of(Op::Not, value).map_or(value, |args| args[0]);
        function.operands_of(Op::Ballot, mask).is_some()
    };
    let width = function.ty(operand).bits().min(64);
    match function.producer(user) {
        // A lane mask holds leftovers before all its lanes have been set.
        Some((Op::LaneBit, _)) => 0,
        Some((Op::And | Op::Or, args)) if args.iter().any(is_lane_mask) => 0,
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
        Some((Op::Select | Op::Masked, &[condition, ..])) if condition != operand => bits,
        Some((Op::Or | Op::Xor | Op::Not | Op::Trunc | Op::Zext, _)) => bits,
        _ => u64::MAX,
    }
}
