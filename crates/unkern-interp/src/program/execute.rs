//! The loop that steps a process.

use smallvec::SmallVec;
use unkern_ir::eval::{self, Datum, meaning};
use unkern_ir::{Bits, Op, OpClass, Type};

use super::Site;
use super::code::{Instruction, Kind, Operation};
use super::memory::OPEN;
use super::process::{Process, Stop};
use super::watcher::{Made, Place, Watcher};

fn division_trap(divisor_is_zero: bool) -> Stop {
    Stop::Trap(
        if divisor_is_zero {
            "division by zero"
        } else {
            "the least integer is divided by -1, which overflows"
        }
        .to_owned(),
    )
}

/// The size of a load or a store, and whether it is a store.
fn access(kind: Kind) -> Option<(u64, bool)> {
    use Kind::*;
    let index = [Load1, Load2, Load4, Load8, Store1, Store2, Store4, Store8]
        .iter()
        .position(|&it| it == kind)?;
    Some((1 << (index % 4), index >= 4))
}

/// Tells where a quick instruction is about to take its result from.
fn report_flow(it: &Instruction, base: usize, cells: &[u64], watcher: &mut impl Watcher) {
    let [to, a, b, c] = [it.to, it.a, it.b, it.c].map(|cell| Place::Cell(base + cell as usize));
    let operands: &[Place] = match it.kind {
        _ if let Some((size, is_store)) = access(it.kind) => {
            let bytes = Place::Bytes(cells[it.a as usize], size);
            return if is_store {
                watcher.flowed(&[bytes], &[b])
            } else {
                watcher.flowed(&[to], &[bytes])
            };
        }
        Kind::Move | Kind::Truncate | Kind::SignExtend => return watcher.flowed(&[to], &[a]),
        Kind::Branch => return watcher.used(&[a]),
        Kind::Pass
        | Kind::Jump
        | Kind::Local
        | Kind::Call
        | Kind::Return
        | Kind::Other
        | Kind::Unreachable
        | Kind::Gap => return,
        Kind::Select => &[a, b, c],
        _ => &[a, b],
    };
    watcher.used(operands);
    watcher.flowed(&[to], operands);
}

impl Process<'_> {
    /// Runs until `until` steps have been taken in all, or something else stops it.
    pub fn run(&mut self, until: u64, watcher: &mut impl Watcher) -> Stop {
        loop {
            let Some(it) = self.run_quickly(until.max(self.steps), watcher) else {
                return Stop::Paused;
            };
            let done = match it.kind {
                Kind::Call => self.call(watcher),
                Kind::Return => self.leave(watcher),
                Kind::Other => {
                    self.evaluate(self.operation(), watcher).map(|()| self.state.position += 1)
                }
                _ => self.interrupted(it),
            };
            if let Err(stop) = done {
                return stop;
            }
        }
    }

    /// The rare instructions, and the quick ones that cannot be done.
    #[cold]
    fn interrupted(&mut self, it: Instruction) -> Result<(), Stop> {
        let (function, cells) = (self.frame().function, &self.state.cells[self.frame().base..]);
        match it.kind {
            Kind::Gap => {
                self.partial_functions
                    .extend((!self.partial_functions.contains(&function)).then_some(function));
                self.state.position += 1;
                Ok(())
            }
            Kind::Unreachable => {
                Err(Stop::Trap("the code gets to a place that it must never reach".to_owned()))
            }
            _ if let Some((size, is_store)) = access(it.kind) => {
                Err(self.stray(cells[it.a as usize], size, is_store))
            }
            _ => Err(division_trap(cells[it.b as usize] == 0)),
        }
    }

    /// Runs the instructions that stay within a frame. Gives the one that does not, whose step has
    /// begun, or `None` when the steps are used up.
    #[inline]
    fn run_quickly(&mut self, until: u64, watcher: &mut impl Watcher) -> Option<Instruction> {
        let (program, frame) = (self.program, *self.frame());
        let (code, memory, cells) =
            (&program.code.instructions[..], &mut self.memory, &mut self.state.cells[frame.base..]);
        let (mut position, mut left) = (self.state.position as usize, until - self.steps);
        let stopped = loop {
            let it = &code[position];
            let Some(fewer) = left.checked_sub(it.starts_step.into()) else { break None };
            left = fewer;
            if it.starts_step {
                watcher.step(until - left, Site(position as u32));
            }
            if watcher.follows_values() {
                report_flow(it, frame.base, cells, watcher);
            }
            macro_rules! cell {
                ($field:ident) => {
                    cells[it.$field as usize]
                };
            }
            macro_rules! or_stop {
                ($option:expr) => {
                    if let Some(value) = $option { value } else { break Some(*it) }
                };
            }
            macro_rules! load {
                ($size:literal) => {{
                    let value = or_stop!(memory.load::<$size>(cell!(a)));
                    watcher.read(cell!(a), $size);
                    value
                }};
            }
            macro_rules! store {
                ($size:literal) => {{
                    or_stop!(memory.store::<$size>(cell!(a), cell!(b)));
                    watcher.wrote(cell!(a), $size);
                    position += 1;
                    continue;
                }};
            }
            macro_rules! float {
                ($meaning:ident, $ty:ident) => {
                    meaning::$meaning(Type::$ty, cell!(a).into(), cell!(b).into()) as u64
                };
            }
            let wrap = |bits: u64| bits & u64::MAX >> it.unused;
            // At the top of a cell, a number has its sign and overflows as it does at its own width.
            let raised = |bits: u64| (bits << it.unused) as i64;
            let signed = |bits: u64| raised(bits) >> it.unused;
            let count = |bits: u64| bits & u64::from(63 - it.unused);
            cell!(to) = match it.kind {
                Kind::Move => cell!(a),
                Kind::Truncate => wrap(cell!(a)),
                Kind::SignExtend => wrap(((cell!(a) << it.b) as i64 >> it.b) as u64),
                Kind::Add => wrap(cell!(a).wrapping_add(cell!(b))),
                Kind::Sub => wrap(cell!(a).wrapping_sub(cell!(b))),
                Kind::Mul => wrap(cell!(a).wrapping_mul(cell!(b))),
                Kind::And => cell!(a) & cell!(b),
                Kind::Or => cell!(a) | cell!(b),
                Kind::Xor => cell!(a) ^ cell!(b),
                Kind::Shl => wrap(cell!(a) << count(cell!(b))),
                Kind::Lshr => cell!(a) >> count(cell!(b)),
                Kind::Ashr => wrap((signed(cell!(a)) >> count(cell!(b))) as u64),
                Kind::Udiv => or_stop!(cell!(a).checked_div(cell!(b))),
                Kind::Urem => or_stop!(cell!(a).checked_rem(cell!(b))),
                Kind::Sdiv | Kind::Srem => {
                    let (a, b) = (signed(cell!(a)), signed(cell!(b)));
                    or_stop!((b != 0 && (raised(cell!(a)), b) != (i64::MIN, -1)).then_some(()));
                    wrap(if matches!(it.kind, Kind::Sdiv) { a / b } else { a % b } as u64)
                }
                Kind::Eq => (cell!(a) == cell!(b)).into(),
                Kind::Ne => (cell!(a) != cell!(b)).into(),
                Kind::Ult => (cell!(a) < cell!(b)).into(),
                Kind::Ule => (cell!(a) <= cell!(b)).into(),
                Kind::Slt => (raised(cell!(a)) < raised(cell!(b))).into(),
                Kind::Sle => (raised(cell!(a)) <= raised(cell!(b))).into(),
                Kind::Select => {
                    if cell!(a) != 0 {
                        cell!(b)
                    } else {
                        cell!(c)
                    }
                }
                Kind::Fadd32 => float!(fadd, F32),
                Kind::Fsub32 => float!(fsub, F32),
                Kind::Fmul32 => float!(fmul, F32),
                Kind::Fdiv32 => float!(fdiv, F32),
                Kind::Fadd64 => float!(fadd, F64),
                Kind::Fsub64 => float!(fsub, F64),
                Kind::Fmul64 => float!(fmul, F64),
                Kind::Fdiv64 => float!(fdiv, F64),
                Kind::Fcmp32(condition) => {
                    meaning::fcmp(Type::F32, condition, cell!(a).into(), cell!(b).into()) as u64
                }
                Kind::Fcmp64(condition) => {
                    meaning::fcmp(Type::F64, condition, cell!(a).into(), cell!(b).into()) as u64
                }
                Kind::Load1 => load!(1),
                Kind::Load2 => load!(2),
                Kind::Load4 => load!(4),
                Kind::Load8 => load!(8),
                Kind::Store1 => store!(1),
                Kind::Store2 => store!(2),
                Kind::Store4 => store!(4),
                Kind::Store8 => store!(8),
                Kind::Local => {
                    let local = &program.code.routines[frame.function].locals[it.a as usize];
                    let address = frame.start + local.offset;
                    memory.set_tags(address..address + local.size, OPEN);
                    watcher.made(
                        Made::Local(program.module.functions[frame.function].symbol(local.name)),
                        address,
                        local.size,
                    );
                    address
                }
                Kind::Pass => {
                    position += 1;
                    continue;
                }
                Kind::Jump => {
                    position = it.to as usize;
                    continue;
                }
                Kind::Branch if cell!(a) != 0 => {
                    // A real branch lets the processor run ahead, as a conditional move would not.
                    position = std::hint::black_box(it.to) as usize;
                    continue;
                }
                Kind::Branch => {
                    position = it.b as usize;
                    continue;
                }
                Kind::Call | Kind::Return | Kind::Other | Kind::Unreachable | Kind::Gap => {
                    break Some(*it);
                }
            };
            position += 1;
        };
        (self.state.position, self.steps) = (position as u32, until - left);
        stopped
    }

    fn evaluate(&mut self, operation: &Operation, watcher: &mut impl Watcher) -> Result<(), Stop> {
        let Operation { op, operands, results, operand_types, result_types, .. } = operation;
        let base = self.frame().base;
        let firsts: SmallVec<[Bits; 4]> =
            operands.iter().map(|slot| slot.get(&self.state.cells[base..])).collect();
        if matches!(op, Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem) {
            let ty = operands[0].ty;
            if firsts[1] == 0
                || (matches!(op, Op::Sdiv | Op::Srem) && firsts[..] == [ty.sign_bit(), ty.mask()])
            {
                return Err(division_trap(firsts[1] == 0));
            }
        }
        let is_scalar = !result_types.iter().any(|ty| ty.is_vector());
        if is_scalar && let Some(computed) = eval::scalar(*op, operand_types, result_types, &firsts)
        {
            results
                .iter()
                .zip(computed)
                .for_each(|(slot, bits)| slot.set(&mut self.state.cells[base..], bits));
        } else {
            let cells = &self.state.cells[base..];
            let whole: SmallVec<[Datum; 4]> = operands
                .iter()
                .map(|slot| slot.elements().map(|it| it.get(cells)).collect())
                .collect();
            let whole: SmallVec<[&[Bits]; 4]> = whole.iter().map(|it| &it[..]).collect();
            let computed = match eval::pure(*op, operand_types, result_types, &whole) {
                Some(pair) => pair.into_iter().flatten().collect(),
                None => self.act(operation, &whole, watcher)?,
            };
            let slots = results.iter().flat_map(|slot| slot.elements());
            slots
                .zip(computed)
                .for_each(|(slot, bits)| slot.set(&mut self.state.cells[base..], bits));
        }
        if watcher.follows_values() && op.is_pure() {
            let is_cast = op.info().class == OpClass::Conversion
                || (*op == Op::Ne && operands[0].ty.bits() == 1);
            watcher.used(&self.places(if is_cast { &[] } else { operands }));
            watcher.flowed(&self.places(results), &self.places(operands));
        }
        Ok(())
    }

    /// Does an op that has effects, and gives its results' elements.
    fn act(
        &mut self,
        operation: &Operation,
        x: &[&[Bits]],
        watcher: &mut impl Watcher,
    ) -> Result<Datum, Stop> {
        let Operation { op, operands, results, .. } = operation;
        let (function, number) =
            (&self.program.module.functions[self.frame().function], |index: usize| {
                x[index][0] as u64
            });
        if op.guard_index().is_some_and(|index| number(index) == 0) {
            return Ok(Datum::new());
        }
        // The bytes that its results come from, and those that its second operand goes to.
        let (mut computed, mut read, mut written) = (Datum::new(), None, None);
        match *op {
            Op::Load { .. } => {
                let size = results[0].ty.element().bytes().into();
                for lane in 0..results[0].ty.lanes() as u64 {
                    computed.push(self.read_number(
                        number(0).wrapping_add(lane * size),
                        size,
                        watcher,
                    )?);
                }
                read = Some(Place::Bytes(number(0), results[0].ty.bytes().into()));
            }
            Op::Store { .. } => {
                let size = operands[1].ty.element().bytes().into();
                for (lane, &bits) in (0..).zip(x[1]) {
                    self.write_number(number(0).wrapping_add(lane * size), size, bits, watcher)?;
                }
                written = Some(Place::Bytes(number(0), operands[1].ty.bytes().into()));
            }
            Op::Atomic { .. } | Op::CompareSwap => {
                let (ty, size) = (operands[1].ty, operands[1].ty.bytes().into());
                let old = self.read_number(number(0), size, watcher)?;
                let new = match *op {
                    Op::Atomic { operation } => {
                        Some(eval::memory::combine(operation, ty, old, x[1][0]))
                    }
                    _ => (old == x[1][0]).then(|| x[2][0]),
                };
                new.map(|new| self.write_number(number(0), size, new, watcher)).transpose()?;
                computed.push(old);
                read = Some(Place::Bytes(number(0), size));
                written = new.and(read);
            }
            Op::CopyMemory { .. } => self.copy(number(0), number(1), number(2), watcher)?,
            Op::FillMemory { .. } => {
                self.writable(number(0), number(2), watcher)?.fill(number(1) as u8);
                written = Some(Place::Bytes(number(0), number(2)));
            }
            Op::Allocate { name, align } => {
                computed.push(self.make_varying(number(0), align.into())?.into());
                watcher.made(Made::Local(function.symbol(name)), computed[0] as u64, number(0));
            }
            Op::StackTop => computed.push(self.stack_limit().into()),
            Op::Release => self.end_varying(
                self.state
                    .varying
                    .partition_point(|it| it.address >= number(0))
                    .max(self.frame().varying),
            ),
            Op::StartArguments { layout, .. } => {
                self.start_arguments(layout, number(0), watcher)?
            }
            Op::Trap => return Err(Stop::Trap("the code traps".to_owned())),
            Op::Opaque { text } => {
                return Err(Stop::Unsupported(format!(
                    "`{}` has no semantics",
                    function.symbol(text)
                )));
            }
            _ => return Err(Stop::Unsupported(format!("`{}` needs a kernel's launch", op.name()))),
        }
        if watcher.follows_values() {
            let only_moves =
                matches!(op, Op::Load { .. } | Op::Store { .. } | Op::CopyMemory { .. });
            watcher.used(&self.places(if only_moves { &[] } else { operands }));
            watcher.flowed(&self.places(results), read.as_slice());
            if let Some(written) = written {
                let last = if *op == Op::CompareSwap { 2 } else { 1 };
                watcher.flowed(
                    &[written],
                    &[&self.places(&operands[last..=last])[..], read.as_slice()].concat(),
                );
            }
        }
        Ok(computed)
    }
}
