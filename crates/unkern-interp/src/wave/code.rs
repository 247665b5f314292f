//! The prepared form of a function.
//!
//! Values live in 64-bit cells. A value has one *part* for each element, or two if its elements
//! are wider than a cell. A part is one cell if all lanes agree on it, and else one for each lane.

use std::ops::Range;

use smallvec::SmallVec;
use unkern_ir::eval::matrix::Tiles;
use unkern_ir::{Bits, Inst, Op, Origin, Space, Type};

use super::kernels::Kernel;
use super::shuffle::Shuffle;
use crate::machine::is_coherent;

/// Where a value lives.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub cell: u32,
    /// The cells of one part: one, or the wave's width.
    pub span: u32,
    pub ty: Type,
}

pub fn part_count(ty: Type) -> u32 {
    ty.lanes() as u32 * ty.element_bits().div_ceil(64)
}

impl Place {
    pub fn is_uniform(self) -> bool {
        self.span == 1
    }

    /// The first cell of each part.
    pub fn parts(self) -> impl Iterator<Item = u32> {
        (0..part_count(self.ty)).map(move |part| self.cell + part * self.span)
    }

    pub fn element(self, element: usize) -> Self {
        Self { cell: self.first_cell(element, 0) as u32, ty: self.ty.element(), ..self }
    }

    #[inline]
    fn first_cell(self, element: usize, lane: usize) -> usize {
        let part = element * self.ty.element_bits().div_ceil(64) as usize;
        self.cell as usize + part * self.span as usize + if self.is_uniform() { 0 } else { lane }
    }

    #[inline]
    pub fn read(self, cells: &[u64], element: usize, lane: usize) -> Bits {
        let at = self.first_cell(element, lane);
        let high = if self.ty.element_bits() > 64 { cells[at + self.span as usize] } else { 0 };
        Bits::from(high) << 64 | Bits::from(cells[at])
    }

    #[inline]
    pub fn write(self, cells: &mut [u64], element: usize, lane: usize, bits: Bits) {
        let at = self.first_cell(element, lane);
        cells[at] = bits as u64;
        if self.ty.element_bits() > 64 {
            cells[at + self.span as usize] = (bits >> 64) as u64;
        }
    }

    /// Gives an element the same bits in every lane.
    pub fn fill(self, cells: &mut [u64], element: usize, bits: Bits) {
        (0..self.span as usize).for_each(|lane| self.write(cells, element, lane, bits));
    }
}

#[derive(Clone, Copy)]
pub enum Step {
    Compute {
        kernel: Kernel,
        out: u32,
        inputs: [u32; 3],
        span: u32,
    },
    Copy {
        from: u32,
        to: u32,
        span: u32,
    },
    /// Copies in the lanes that are running.
    Keep {
        from: u32,
        to: u32,
    },
    /// Copies one cell to all lanes.
    Splat {
        from: u32,
        to: u32,
    },
    /// The mask of the running lanes in which both hold or, as a `bool`, whether there is one.
    Ballot {
        inputs: [u32; 2],
        out: Place,
    },
    /// Spreads the bits of one cell over the lanes.
    LaneBits {
        mask: u32,
        out: u32,
    },
    LocalId {
        axis: u32,
        out: u32,
    },
    Live {
        out: u32,
    },
    /// These hold the index of their [`Operation`].
    Transfer(Transfer, u32),
    General(u32),
    /// Also with the index of its [`Plan`].
    Planned(u32, u32),
    Call(u32),
    Trace(u32),
    /// With the id and the guard of its [`Tap`](super::Tap).
    Tap(u32, (u32, Option<Place>)),
    Barrier,
}

/// Which lanes an op across the wave reads. Equal ops on equal types share it.
pub enum Plan {
    Product(Tiles),
    Shuffle(Shuffle),
}

/// A load or store of one scalar.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub space: Space,
    pub bytes: u8,
    pub is_store: bool,
    pub span: u8,
    pub pointer: u32,
    pub value: u32,
    /// `None` if it always holds.
    pub when: Option<u32>,
}

/// An op with all that the evaluator needs to know about it.
pub struct Operation {
    pub op: Op,
    pub inst: Inst,
    pub operands: SmallVec<[Place; 4]>,
    pub results: SmallVec<[Place; 1]>,
    pub operand_types: SmallVec<[Type; 4]>,
    pub result_types: SmallVec<[Type; 4]>,
    /// Its place in [`Coverage::accesses`](super::Coverage::accesses), if it accesses memory.
    pub access: Option<u32>,
    /// Whether it is an atomic update of one cell whose result nothing uses.
    pub is_blind: bool,
}

impl Operation {
    /// Whether it can tell a wave what others are writing.
    pub fn polls(&self) -> bool {
        is_coherent(self.op) && !self.is_blind && !matches!(self.op, Op::Store { .. })
    }
}

pub struct Edge {
    pub target: u32,
    /// The steps that pass the arguments.
    pub moves: Range<u32>,
    /// Of the lanes that wait on edges, those with the lowest rank go on first.
    pub rank: u64,
    pub is_backward: bool,
}

pub enum Exit {
    Jump(Edge),
    Branch(Place, [Edge; 2]),
    Return(Vec<Place>),
    Unreachable,
}

pub struct Block {
    pub steps: Range<u32>,
    pub exit: Exit,
    pub exit_origin: Origin,
}

#[derive(Default)]
pub struct Code {
    /// The entry comes first.
    pub blocks: Vec<Block>,
    pub steps: Vec<Step>,
    /// For each step.
    pub origins: Vec<Origin>,
    pub operations: Vec<Operation>,
    pub plans: Vec<Plan>,
    pub parameters: Vec<Place>,
    /// `None` for an undefined value.
    pub constants: Vec<(Place, Option<Bits>)>,
    pub cells: usize,
    /// The entry block's place in [`Coverage::blocks`](super::Coverage::blocks).
    pub first_block: usize,
}

impl Code {
    /// The cells of a new frame.
    pub fn fresh_cells(&self, fill: u8) -> Vec<u64> {
        let mut cells = vec![0; self.cells];
        for &(place, bits) in &self.constants {
            let bits = bits.unwrap_or(place.ty.wrap(Bits::from_le_bytes([fill; 16])));
            (0..place.ty.lanes()).for_each(|element| place.fill(&mut cells, element, bits));
        }
        cells
    }
}
