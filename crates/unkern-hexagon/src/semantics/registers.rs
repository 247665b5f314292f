//! Registers as cells, and the writes that wait for the end of a packet.

use unkern_ir::Type;

use super::code::Term;
use super::plain::predicate_byte;
use super::{Event, Lifter};
use crate::register::control;
use crate::{Class, Register, Value};

/// A piece of the processor's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cell(pub u8);

impl Cell {
    /// The turns that a software-pipelined loop takes until `p3` is set. It is bits 9:8 of `usr`.
    pub const PROLOGUE: Self = Self(72);
    /// The address of the last locked load, and the value there.
    pub const LOCK: Self = Self(73);
    pub const LOCKED_VALUE: Self = Self(74);
    pub const COUNT: usize = 75;

    pub const fn general(number: u8) -> Self {
        Self(number)
    }

    /// A predicate's eight bits.
    pub const fn predicate(number: u8) -> Self {
        Self(32 + number)
    }

    /// Its lowest bit, which is all that most uses ask for.
    pub const fn predicate_bit(number: u8) -> Self {
        Self(36 + number)
    }

    pub const fn control(number: u8) -> Self {
        Self(40 + number)
    }

    /// The predicate of which it is the lowest bit.
    pub fn whole_predicate(self) -> Option<Self> {
        (36..40).contains(&self.0).then(|| Self(self.0 - 4))
    }

    pub fn ty(self) -> Type {
        match self {
            Self::LOCKED_VALUE => Type::I64,
            _ if self.whole_predicate().is_some() => Type::BOOL,
            _ => Type::I32,
        }
    }
}

pub(super) fn bits(register: Register) -> u32 {
    32 * register.parts().count() as u32
}

pub(super) fn holds_predicates(register: Register) -> bool {
    register.parts().any(|it| it == Register { class: Class::Control, number: control::PREDICATES })
}

/// The bits of a control register that user code can change.
fn writable_bits(number: u8) -> i64 {
    match number {
        control::USR => 0x3ecf_fc3f,
        control::GP => -64,
        5 | 14 | 15 | 18.. => 0,
        _ => -1,
    }
}

impl<'c> Lifter<'_, 'c> {
    fn written(&self, cell: Cell) -> Option<Term<'c>> {
        self.pending.iter().find(|it| it.0 == cell).map(|it| it.1)
    }

    pub(super) fn cell(&mut self, cell: Cell, is_new: bool) -> Option<Term<'c>> {
        self.written(cell).filter(|_| is_new).or_else(|| self.host.read(cell))
    }

    pub(super) fn register(&mut self, register: Register, is_new: bool) -> Option<Term<'c>> {
        let Register { class, number } = register;
        match class {
            Class::General => self.cell(Cell::general(number), is_new),
            Class::Predicate => self.cell(Cell::predicate(number), is_new),
            Class::Pair | Class::ControlPair => {
                let mut parts = register.parts().map(|part| self.register(part, is_new));
                Some(parts.next()??.join(parts.next()??))
            }
            Class::Control => match number {
                control::PC => {
                    Some(self.host.immediate(self.instruction, self.packet.address, true))
                }
                control::PREDICATES => {
                    let all: Option<Vec<_>> =
                        (0..4).map(|it| self.host.read(Cell::predicate(it))).collect();
                    Some(self.code.pack(32, 8, all?))
                }
                control::USR => {
                    self.host.note(Event::ReadsStatus);
                    Some(
                        self.host.read(Cell::control(number))?
                            | self.host.read(Cell::PROLOGUE)? << 8,
                    )
                }
                _ => self.host.read(Cell::control(number)),
            },
            _ => None,
        }
    }

    pub(super) fn operand(&mut self, index: usize) -> Option<Term<'c>> {
        let (instruction, opcode) = (self.instruction, self.instruction.opcode());
        match instruction.values[index] {
            Value::Register(register) => {
                let is_new = instruction.producers[0].is_some() && index == opcode.new.into();
                self.register(register, is_new)
            }
            _ if instruction.is_extended && index == opcode.extendable.into() => {
                Some(self.host.immediate(instruction, instruction.number(index), false))
            }
            _ => Some(self.code.word(instruction.number(index))),
        }
    }

    /// Writes a cell at the end of the packet, if the instruction's condition holds.
    pub(super) fn set(&mut self, cell: Cell, mut value: Term<'c>) -> Option<()> {
        if let Some(when) = self.when {
            value = when.select(value, self.cell(cell, true)?);
        }
        self.pending.retain(|it| it.0 != cell);
        self.pending.push((cell, value));
        Some(())
    }

    /// Several writes to a predicate in one packet are and-ed.
    pub(super) fn set_predicate(&mut self, number: u8, byte: Term<'c>, bit: Term<'c>) {
        for (cell, value) in [(Cell::predicate(number), byte), (Cell::predicate_bit(number), bit)] {
            self.set(cell, self.written(cell).map_or(value, |earlier| earlier & value));
        }
    }

    /// A `bool` sets all bits of a predicate, or the lowest of a register.
    pub(super) fn set_register(&mut self, register: Register, value: Term<'c>) -> Option<()> {
        let Register { class, number } = register;
        match class {
            Class::General => self.set(Cell::general(number), value.zx(32)),
            Class::Predicate => {
                let bit = if value.ty().is_bool() { value } else { value.has(1) };
                self.set_predicate(number, predicate_byte(value), bit);
                Some(())
            }
            Class::Pair | Class::ControlPair => register
                .parts()
                .zip([value.zx(32), value.high()])
                .try_for_each(|it| self.set_register(it.0, it.1)),
            Class::Control if number == control::PREDICATES => (0..4).try_for_each(|number| {
                self.set_register(
                    Register { class: Class::Predicate, number },
                    value.lshr(i64::from(8 * number)),
                )
            }),
            Class::Control if writable_bits(number) == 0 => Some(()),
            Class::Control => {
                if number == control::USR {
                    self.host.note(Event::WritesStatus);
                    self.set(Cell::PROLOGUE, value.lshr(8) & 3)?;
                }
                self.set(Cell::control(number), value & writable_bits(number))
            }
            _ => None,
        }
    }

    pub(super) fn set_operand(&mut self, index: usize, value: Term<'c>) -> Option<()> {
        self.set_register(self.instruction.register(index)?, value)
    }

    pub(super) fn commit(&mut self) {
        self.pending.drain(..).for_each(|(cell, value)| self.host.write(cell, value));
        let status = Cell::control(control::USR);
        if let Some(overflow) = self.overflow
            && let Some(old) = self.host.read(status)
        {
            self.host.write(status, old | overflow.zx(32));
        }
    }
}
