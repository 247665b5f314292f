//! Conversions that round up or down as a seed decides.

use super::Datum;
use crate::{Bits, MatrixElement, NarrowFloat, Type};

/// The immediates of a `stochastic_codes`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Conversion {
    pub from: MatrixElement,
    pub to: NarrowFloat,
    pub count: u32,
    pub scaled: bool,
}

impl Conversion {
    /// Six dwords of codes are padded to eight.
    pub fn result(self) -> Type {
        let dwords = (self.count * self.to.bits()).div_ceil(32) as u16;
        Type::I32.with_lanes(if dwords == 6 { 8 } else { dwords })
    }

    pub fn accepts(self, sources: &[Type], result: Type) -> bool {
        let (ty, count) = match self.from {
            MatrixElement::F32 => (Type::F32, self.count),
            MatrixElement::F16 | MatrixElement::Bf16 => (Type::I32, self.count.div_ceil(2)),
            _ => return false,
        };
        matches!(self.count, 1 | 2 | 8 | 16 | 32)
            && sources.len() == count as usize
            && sources.iter().all(|&it| it == ty)
            && result == self.result()
    }

    pub fn codes(self, seed: Bits, scale: Bits, sources: &[&[Bits]]) -> Datum {
        let exponent = if self.scaled { (scale >> 23 & 0xff) as i32 - 127 } else { 0 };
        let (mut dwords, mut seed) = (Datum::from_elem(0, self.result().lanes()), seed as u32);
        for index in 0..self.count as usize {
            let half = || sources[index / 2][0] >> (index % 2 * 16) & 0xffff;
            let number = match self.from {
                MatrixElement::F32 => Type::F32.real(sources[index][0]),
                MatrixElement::F16 => Type::F16.real(half()),
                _ => NarrowFloat::Bf16.value(half()),
            };
            // Two 16-bit results take a half of the seed each. Others step it as `v_prng_b32` does.
            let (own, next) = match (self.count, self.to.bits(), index) {
                (2, 16, 0) => (seed << 16, seed & 0xffff_0000),
                _ => (seed, seed << 1 ^ if seed >> 31 == 0 { 0 } else { 197 }),
            };
            let start = index * self.to.bits() as usize;
            let code = self.to.stochastic(number / 2_f64.powi(exponent), own) << (start % 32);
            for (dword, part) in dwords[start / 32..].iter_mut().zip([code, code >> 32]) {
                *dword |= Type::I32.wrap(part);
            }
            seed = next;
        }
        dwords
    }
}
