//! The loop that steps a process.

use smallvec::SmallVec;
use unkern_ir::eval::{self, Datum};
use unkern_ir::{Bits, Op, OpClass};

use super::code::{Instruction, Kind, Operation};
use super::memory::OPEN;
use super::process::{Process, Stop};
use super::quick::{self, access};
use crate::{Made, Observer, Place};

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

impl Process<'_> {
    /// Runs until `until` steps have been taken in all, or something else stops it.
    pub fn run(&mut self, until: u64, observer: &mut impl Observer) -> Stop {
        loop {
            let Some(it) = self.run_quickly(until.max(self.steps), observer) else {
                return Stop::Paused;
            };
            let done = match it.kind {
                Kind::Call => self.call(observer),
                Kind::Return => self.leave(observer),
                Kind::Other => {
                    self.evaluate(self.operation(), observer).map(|()| self.state.position += 1)
                }
                _ => self.interrupted(it),
            };
            let done = match done {
                // The destructor returns to the same instruction, which then exits again.
                Err(Stop::Exit(_)) if let Some(next) = self.state.finalisers.pop() => {
                    self.interrupt(next)
                }
                _ => done,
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
    fn run_quickly(&mut self, until: u64, observer: &mut impl Observer) -> Option<Instruction> {
        let (program, frame) = (self.program, *self.frame());
        let cells = (&mut self.state.cells[frame.base..], frame.base);
        let progress = (&mut self.state.position, &mut self.steps);
        let code = &program.code.instructions;
        quick::run(
            code,
            cells,
            &mut self.memory,
            progress,
            until,
            observer,
            |memory, index, observer| {
                let local = &program.code.routines[frame.function].locals[index];
                let address = frame.start + local.offset;
                memory.set_tags(address..address + local.size, OPEN);
                let name = program.module.functions[frame.function].symbol(local.name);
                observer.made(Made::Local(name), address, local.size);
                address
            },
        )
    }

    fn evaluate(
        &mut self,
        operation: &Operation,
        observer: &mut impl Observer,
    ) -> Result<(), Stop> {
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
                None => self.act(operation, &whole, observer)?,
            };
            let slots = results.iter().flat_map(|slot| slot.elements());
            slots
                .zip(computed)
                .for_each(|(slot, bits)| slot.set(&mut self.state.cells[base..], bits));
        }
        if observer.follows_values() && op.is_pure() {
            let is_cast = op.info().class == OpClass::Conversion
                || (*op == Op::Ne && operands[0].ty.bits() == 1);
            observer.used(&self.places(if is_cast { &[] } else { operands }));
            observer.flowed(&self.places(results), &self.places(operands));
        }
        Ok(())
    }

    /// Does an op that has effects, and gives its results' elements.
    fn act(
        &mut self,
        operation: &Operation,
        x: &[&[Bits]],
        observer: &mut impl Observer,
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
                        observer,
                    )?);
                }
                read = Some(Place::Bytes(number(0), results[0].ty.bytes().into()));
            }
            Op::Store { .. } => {
                let size = operands[1].ty.element().bytes().into();
                for (lane, &bits) in (0..).zip(x[1]) {
                    self.write_number(number(0).wrapping_add(lane * size), size, bits, observer)?;
                }
                written = Some(Place::Bytes(number(0), operands[1].ty.bytes().into()));
            }
            Op::Atomic { .. } | Op::CompareSwap => {
                let (ty, size) = (operands[1].ty, operands[1].ty.bytes().into());
                let old = self.read_number(number(0), size, observer)?;
                let new = match *op {
                    Op::Atomic { operation } => {
                        Some(eval::memory::combine(operation, ty, old, x[1][0]))
                    }
                    _ => (old == x[1][0]).then(|| x[2][0]),
                };
                new.map(|new| self.write_number(number(0), size, new, observer)).transpose()?;
                computed.push(old);
                read = Some(Place::Bytes(number(0), size));
                written = new.and(read);
            }
            Op::CopyMemory { .. } => self.copy(number(0), number(1), number(2), observer)?,
            Op::FillMemory { .. } => {
                self.writable(number(0), number(2), observer)?.fill(number(1) as u8);
                written = Some(Place::Bytes(number(0), number(2)));
            }
            Op::Allocate { name, align } => {
                computed.push(self.make_varying(number(0), align.into())?.into());
                observer.made(Made::Local(function.symbol(name)), computed[0] as u64, number(0));
            }
            Op::StackTop => computed.push(self.stack_limit().into()),
            Op::Release => self.end_varying(
                self.state
                    .varying
                    .partition_point(|it| it.address >= number(0))
                    .max(self.frame().varying),
            ),
            Op::StartArguments { layout, .. } => {
                self.start_arguments(layout, number(0), observer)?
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
        if observer.follows_values() {
            let only_moves =
                matches!(op, Op::Load { .. } | Op::Store { .. } | Op::CopyMemory { .. });
            observer.used(&self.places(if only_moves { &[] } else { operands }));
            observer.flowed(&self.places(results), read.as_slice());
            if let Some(written) = written {
                let last = if *op == Op::CompareSwap { 2 } else { 1 };
                observer.flowed(
                    &[written],
                    &[&self.places(&operands[last..=last])[..], read.as_slice()].concat(),
                );
            }
        }
        Ok(computed)
    }
}
