//! What a front end for flat memory says about its target, its file and its calls.
//!
//! Arguments fill the argument registers and then the stack, word by word. A result is in the first
//! one or two of those registers. The stack grows down, and its offsets count from the first argument there.

use unkern_ir::{Inst, Type};

#[derive(Clone, Copy, Debug)]
pub struct Abi {
    /// As wide as a register.
    pub pointer: Type,
    /// At most eight.
    pub argument_registers: u8,
    /// Whether a value of two words starts at an even one, in registers and on the stack.
    pub aligns_pairs: bool,
    /// Whether a variadic function has its first arguments in registers too.
    pub variadic_uses_registers: bool,
    pub stack_align: u32,
    /// The bytes of the return address and the frame pointer, at the top of a frame.
    pub record_bytes: i32,
    /// Whether arithmetic sets all bits of a NaN.
    pub fills_nans: bool,
}

impl Abi {
    pub fn word(&self) -> Type {
        self.pointer.int()
    }

    pub(super) fn word_bytes(&self) -> u32 {
        self.pointer.bytes()
    }

    pub(super) fn pair(&self) -> Type {
        Type::integer(2 * self.pointer.bits())
    }

    /// The type of a result in these registers.
    pub fn result_type(&self, results: Registers) -> Option<Type> {
        (results != 0).then(|| if results & 2 != 0 { self.pair() } else { self.word() })
    }
}

/// What a function is, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CalleeKind {
    /// It stands for an instruction that C lacks, and touches no memory of the program.
    Helper {
        is_pure: bool,
        takes_floats: bool,
    },
    /// Its prototype is known.
    Library,
    Other,
}

/// The rest of the file, as one function sees it.
pub trait Environment {
    fn abi(&self) -> Abi;

    /// The bytes from an address on, if no code changes them.
    fn constant_bytes(&self, address: u32) -> Option<&[u8]>;

    fn callee_kind(&self, _name: &str) -> CalleeKind {
        CalleeKind::Other
    }

    /// Whether the [`Survey`](super::Survey) of a function says so. A survey never asks.
    fn is_inert(&self, _name: &str) -> bool {
        false
    }

    /// Whether a pointer may lead to an import that is known to take or give more than plain words.
    fn points_to_typed_import(&self) -> bool {
        false
    }
}

/// A bit for each register that passes arguments.
pub type Registers = u8;

/// The number of registers up to the last of some.
pub fn span(registers: Registers) -> u8 {
    8 - registers.leading_zeros() as u8
}

/// How a function is called.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Convention {
    pub takes: Registers,
    pub gives: Registers,
    /// The bytes that it reads from its caller's frame.
    pub stack_bytes: u32,
    /// Whether it takes their address, so that there may be any number.
    pub is_variadic: bool,
    pub is_pointed_to: bool,
}

impl Convention {
    /// The number of registers that are its parameters.
    pub fn registers(&self, abi: &Abi) -> u8 {
        match self.is_variadic && !self.is_pointed_to {
            true => span(self.takes).max(1),
            false if self.is_variadic || self.stack_bytes > 0 => abi.argument_registers,
            false => span(self.takes),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// A function of the file, by its address.
    Routine(u32),
    /// By its made-up address.
    Import(u32),
    Pointer,
}

/// The arguments that a call has on the stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stacked {
    /// So many bytes, as words.
    Exactly(u32),
    /// Whatever was put there, each word in its place.
    Words,
    /// Whatever was put there, for a function of C's library.
    Values,
    /// Whatever was put there, which may as well be nothing but locals.
    Unsure,
}

/// A call whose last operand is the stack pointer, until its arguments there are known.
pub struct CallSite {
    pub call: Inst,
    pub stacked: Stacked,
    pub callee: Callee,
    /// Whether its last fixed argument is a format of `printf`.
    pub has_format: bool,
    /// Whether the registers for arguments are set for it, but perhaps for the last, which a pair skips.
    pub fills_registers: bool,
    /// The registers that are written for nothing else.
    pub fresh: Registers,
}
