//! Ops that move bits between lanes in a fixed pattern, as a table.
//!
//! The table is read off the op's meaning, with all lanes active. Each piece of the operands has a
//! number, and one evaluation for each bit of those numbers shows where the pieces go.

use unkern_ir::{Bits, Op, Type, eval};

use super::code::Place;

/// A piece of an operand's dword. Its mask is empty for a result that is zero.
#[derive(Clone, Copy, Default)]
struct Piece {
    operand: u8,
    shift: u8,
    cell: u16,
    mask: u32,
}

pub struct Shuffle {
    bits: usize,
    /// For each cell of the result, from its lowest bits up.
    sources: Vec<Piece>,
}

impl Shuffle {
    /// `None` for another op. `types` ends with that of the `active` bit.
    pub fn new(op: Op, types: &[Type], width: usize) -> Option<Self> {
        let bits = match op {
            Op::Dpp { .. } | Op::Dpp8 { .. } | Op::Swizzle { .. } | Op::SwapHalves => 32,
            Op::TransposeLanes { bits, .. } => eval::wave::piece_bits(bits as usize),
            _ => return None,
        };
        let (cells, mask) = (types[0].lanes() * width, u32::MAX >> (32 - bits));
        let shifts = || (0..32).step_by(bits);
        let mut pieces = vec![Piece::default()];
        for (operand, cell) in
            (0..types.len() - 1).flat_map(|it| (0..cells).map(move |at| (it, at)))
        {
            let (operand, cell) = (operand as u8, cell as u16);
            pieces.extend(shifts().map(|shift| Piece { operand, shift, cell, mask }));
        }
        let mut numbers = vec![0; cells * 32 / bits];
        for bit in 0..=pieces.len().ilog2() {
            let mut inputs: Vec<Vec<Bits>> = vec![vec![0; cells]; types.len() - 1];
            for (_, it) in pieces.iter().enumerate().filter(|(number, _)| number >> bit & 1 != 0) {
                inputs[usize::from(it.operand)][usize::from(it.cell)] |=
                    Bits::from(mask << it.shift);
            }
            inputs.push(vec![1; width]);
            let inputs = Vec::from_iter(inputs.iter().map(Vec::as_slice));
            for (cell, numbers) in numbers.chunks_mut(32 / bits).enumerate() {
                let dword = eval::in_lane(op, types, &types[..1], &inputs, cell)?;
                for (number, shift) in numbers.iter_mut().zip(shifts()) {
                    *number |= (dword as usize >> shift & 1) << bit;
                }
            }
        }
        Some(Self { bits, sources: numbers.into_iter().map(|it| pieces[it]).collect() })
    }

    /// Each operand has a cell for each lane.
    #[inline(always)]
    pub fn run(&self, cells: &mut [u64], operands: &[Place], result: Place) {
        let starts = [operands[0].cell, operands[1].cell].map(|it| it as usize);
        for (cell, pieces) in (result.cell as usize..).zip(self.sources.chunks(32 / self.bits)) {
            cells[cell] = pieces.iter().rev().fold(0, |dword, it| {
                let source = cells[starts[usize::from(it.operand & 1)] + usize::from(it.cell)];
                dword << self.bits | source >> it.shift & u64::from(it.mask)
            });
        }
    }
}
