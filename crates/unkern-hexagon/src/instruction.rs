//! A decoded instruction, and what analysis tools ask of it.

use crate::register::LR;
use crate::tables::{Entry, Kind, flag};
use crate::{Class, Opcode, Register};

pub(crate) const MAX_OPERANDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A tied operand.
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Register(Register),
    /// Scaled, and extended if its instruction is.
    Signed(i32),
    Unsigned(u32),
    /// An absolute address in the code.
    Target(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub value: Value,
    pub access: Access,
    /// Its bits in the instruction's word. An extender's bits are not among them.
    pub mask: u32,
    /// The encoding holds an immediate shifted right by so many bits, unless it is extended.
    pub scale: u8,
    pub is_extended: bool,
    /// For a `.new` operand, the index in the packet of the instruction that produces it.
    pub producer: Option<usize>,
}

/// How an instruction changes where the program goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    /// `dealloc_return`, or a jump through `r31`.
    Return,
    /// Starts a hardware loop. Its target is the loop's first packet.
    LoopSetup,
    Trap,
    ExceptionReturn,
}

impl Flow {
    /// As `disasm --json` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jump => "jump",
            Self::IndirectJump => "indirect_jump",
            Self::Call => "call",
            Self::IndirectCall => "indirect_call",
            Self::Return => "return",
            Self::LoopSetup => "loop_setup",
            Self::Trap => "trap",
            Self::ExceptionReturn => "exception_return",
        }
    }

    pub(crate) fn is_branch(self) -> bool {
        !matches!(self, Self::LoopSetup | Self::Trap | Self::ExceptionReturn)
    }
}

/// The predicate under which an instruction acts. For a compound one, that is its jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    pub register: Register,
    pub is_negated: bool,
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub(crate) entry: &'static Entry,
    pub(crate) values: [Value; MAX_OPERANDS],
    /// The address of its word, which the halves of a duplex share.
    pub address: u32,
    pub word: u32,
    /// Where its bits begin in the word: 16 for the first half of a duplex, and else 0.
    pub shift: u8,
    pub is_extended: bool,
    /// The instructions that produce its new value and its new predicate.
    pub(crate) producers: [Option<u8>; 2],
}

impl Instruction {
    pub fn opcode(&self) -> &'static Opcode {
        self.entry.opcode
    }

    /// In the order of the numbers in the opcode's syntax: results first.
    pub fn operands(&self) -> impl ExactSizeIterator<Item = Operand> + '_ {
        let opcode = self.opcode();
        let guard = self.entry.guard.and_then(|it| it.source.ok());
        opcode.slots.iter().enumerate().map(move |(index, slot)| Operand {
            value: self.values[index],
            access: slot.access,
            mask: slot.mask << self.shift,
            scale: slot.scale,
            is_extended: self.is_extended && index == opcode.extendable.into(),
            producer: match index as u8 {
                own if own == opcode.new && opcode.has(flag::READS_NEW) => self.producers[0],
                own if Some(own) == guard => self.producers[1],
                _ => None,
            }
            .map(usize::from),
        })
    }

    #[inline]
    pub fn predicate(&self) -> Option<Predicate> {
        let guard = self.entry.guard?;
        let register = match guard.source {
            Ok(index) => self.register(index.into())?,
            Err(number) => Register { class: Class::Predicate, number },
        };
        Some(Predicate { register, is_negated: guard.is_negated, is_new: guard.is_new })
    }

    /// The index in the packet of the first instruction that produces its `.new` predicate.
    pub fn predicate_producer(&self) -> Option<usize> {
        self.producers[1].map(usize::from)
    }

    /// Whether it has an `if`, on a predicate or on a comparison of its own.
    pub fn is_conditional(&self) -> bool {
        self.entry.is_conditional
    }

    pub fn flow(&self) -> Option<Flow> {
        let link = Register { class: Class::General, number: LR };
        match self.entry.flow? {
            Flow::IndirectJump if self.reads().any(|it| it == link) => Some(Flow::Return),
            other => Some(other),
        }
    }

    /// Where a direct jump or call goes, or a loop begins.
    pub fn target(&self) -> Option<u32> {
        self.own_values()
            .iter()
            .find_map(|it| if let Value::Target(to) = *it { Some(to) } else { None })
    }

    /// The registers that it reads, named or not.
    pub fn reads(&self) -> impl Iterator<Item = Register> + '_ {
        self.registers(Access::Write).chain(self.opcode().implicit_reads.iter().copied())
    }

    /// The registers that it may write, named or not.
    pub fn writes(&self) -> impl Iterator<Item = Register> + '_ {
        self.registers(Access::Read).chain(self.opcode().implicit_writes.iter().copied())
    }

    #[inline]
    pub(crate) fn registers(&self, but: Access) -> impl Iterator<Item = Register> + '_ {
        let slots = self.opcode().slots.iter().enumerate();
        slots.filter(move |it| it.1.access != but).filter_map(|(index, _)| self.register(index))
    }

    #[inline]
    pub(crate) fn register(&self, index: usize) -> Option<Register> {
        if let Value::Register(register) = *self.values.get(index)? { Some(register) } else { None }
    }

    pub(crate) fn own_values(&self) -> &[Value] {
        &self.values[..self.opcode().slots.len()]
    }

    /// An immediate's bits, or a register's number.
    pub(crate) fn number(&self, index: usize) -> u32 {
        match self.values[index] {
            Value::Register(register) => register.number.into(),
            Value::Signed(number) => number as u32,
            Value::Unsigned(number) | Value::Target(number) => number,
        }
    }

    /// The operand that may hold an address, and that a relocation changes.
    pub(crate) fn wide_operand(&self) -> Option<usize> {
        let (slots, extendable) = (self.opcode().slots, usize::from(self.opcode().extendable));
        let is_number = |index: &usize| {
            matches!(slots[*index].kind, Kind::Signed | Kind::Unsigned | Kind::Target)
        };
        let widest =
            || (0..slots.len()).filter(is_number).max_by_key(|&it| slots[it].mask.count_ones());
        if extendable < slots.len() { Some(extendable) } else { widest() }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.opcode().name == name
    }
}
