//! The prepared form of a module: one list of small instructions on 64-bit cells.
//!
//! A cell has zeros above its value's width. An integer of more than 64 bits takes two cells.

use smallvec::SmallVec;
use unkern_ir::{ArgumentList, Bits, FloatCondition, Op, Origin, Symbol, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A step that does nothing.
    Pass,
    Move,
    Truncate,
    /// `b` is the number of unused bits above the operand.
    SignExtend,
    Not,
    High,
    Join,
    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    Shl,
    Lshr,
    Ashr,
    Udiv,
    Urem,
    Sdiv,
    Srem,
    Eq,
    Ne,
    Ult,
    Ule,
    Slt,
    Sle,
    Select,
    Fadd32,
    Fsub32,
    Fmul32,
    Fdiv32,
    Fadd64,
    Fsub64,
    Fmul64,
    Fdiv64,
    Fcmp32(FloatCondition),
    Fcmp64(FloatCondition),
    Load1,
    Load2,
    Load4,
    Load8,
    /// Stores `b` at `a`.
    Store1,
    Store2,
    Store4,
    Store8,
    /// Goes to the instruction `to`.
    Jump,
    /// Goes to `to` if `a` holds, and else to `b`.
    Branch,
    /// Makes the routine's local number `a`.
    Local,
    /// The rest have the index of an [`Operation`] in `a`.
    Call,
    Return,
    /// Any other op, which the IR's evaluator works out.
    Other,
    Unreachable,
    /// Stands at the start of a function that has a gap.
    Gap,
}

/// `to`, `a`, `b` and `c` are cells of the frame, unless the kind says otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub kind: Kind,
    pub starts_step: bool,
    /// The number of bits above the width at which it computes.
    pub unused: u8,
    pub to: u32,
    pub a: u32,
    pub b: u32,
    pub c: u32,
}

/// A value's first cell, and its type.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub cell: u32,
    pub ty: Type,
}

impl Slot {
    fn cells_per_element(self) -> usize {
        1 + usize::from(self.ty.element_bits() > 64)
    }

    #[inline]
    pub fn cells(self) -> std::ops::Range<usize> {
        self.cell as usize..self.cell as usize + self.ty.lanes() * self.cells_per_element()
    }

    /// The first element.
    #[inline]
    pub fn get(self, cells: &[u64]) -> Bits {
        let high = if self.ty.element_bits() > 64 { cells[self.cell as usize + 1] } else { 0 };
        Bits::from(high) << 64 | Bits::from(cells[self.cell as usize])
    }

    #[inline]
    pub fn set(self, cells: &mut [u64], bits: Bits) {
        let bits = self.ty.wrap(bits);
        cells[self.cell as usize] = bits as u64;
        if self.ty.element_bits() > 64 {
            cells[self.cell as usize + 1] = (bits >> 64) as u64;
        }
    }

    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.cells()
            .step_by(self.cells_per_element())
            .map(move |cell| Self { cell: cell as u32, ty: self.ty.element() })
    }
}

pub struct Operation {
    pub op: Op,
    /// For a call or a return, each element has a slot of its own.
    pub operands: Vec<Slot>,
    pub results: Vec<Slot>,
    pub operand_types: SmallVec<[Type; 4]>,
    pub result_types: SmallVec<[Type; 4]>,
    /// The index, size and alignment of each struct that a call passes by value.
    pub structs: Vec<(usize, u32, u32)>,
}

pub struct Local {
    pub name: Symbol,
    /// From the start of its frame.
    pub offset: u64,
    pub size: u64,
}

#[derive(Default)]
pub struct Routine {
    pub start: u32,
    /// The first cells of each frame.
    pub constants: Vec<u64>,
    pub cell_count: usize,
    pub parameters: Vec<Slot>,
    pub locals: Vec<Local>,
    pub frame_bytes: u64,
    pub frame_align: u64,
    /// What its `start_arguments` asks for, if it has one.
    pub argument_list: Option<(ArgumentList, u32)>,
}

#[derive(Default)]
pub struct Code {
    pub instructions: Vec<Instruction>,
    /// For each instruction, its function's index and its origin there.
    pub origins: Vec<(u32, Origin)>,
    pub operations: Vec<Operation>,
    /// One for each function.
    pub routines: Vec<Routine>,
}
