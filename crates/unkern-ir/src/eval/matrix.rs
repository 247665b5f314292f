//! Products of matrices whose elements are spread over the lanes of a wave.
//!
//! An operand's slice has its first dword in every lane, then its second, and so on.

use crate::{Bits, MatrixElement, MatrixLayout, NarrowFloat, Type};

impl MatrixElement {
    pub const fn bits(self) -> usize {
        match self {
            Self::I4 | Self::U4 | Self::E2m1 => 4,
            Self::E2m3 | Self::E3m2 => 6,
            Self::I8 | Self::U8 | Self::Fp8 | Self::Bf8 | Self::E4m3 | Self::E5m2 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::I32 | Self::F32 | Self::Xf32 => 32,
            Self::F64 => 64,
        }
    }

    /// Every element is exactly an `f64`.
    fn value(self, bits: Bits, layout: MatrixLayout) -> f64 {
        match self {
            Self::U4 | Self::U8 => bits as f64,
            Self::I4 | Self::I8 | Self::I32 => {
                Type::integer(self.bits() as u32).signed(bits) as f64
            }
            Self::Fp8 if layout.is_mfma() => NarrowFloat::E4m3Fnuz.value(bits),
            Self::Bf8 if layout.is_mfma() => NarrowFloat::E5m2Fnuz.value(bits),
            Self::Fp8 | Self::E4m3 => NarrowFloat::E4m3.value(bits),
            Self::Bf8 | Self::E5m2 => NarrowFloat::E5m2.value(bits),
            Self::E2m3 => NarrowFloat::E2m3.value(bits),
            Self::E3m2 => NarrowFloat::E3m2.value(bits),
            Self::E2m1 => NarrowFloat::E2m1.value(bits),
            Self::Bf16 => Type::F32.real(bits << 16),
            Self::Xf32 => Type::F32.real(bits & !0x1fff),
            Self::F16 | Self::F32 | Self::F64 => Type::float(self.bits() as u32).real(bits),
        }
    }

    fn nearest(self, number: f64, clamps: bool) -> Bits {
        match self {
            Self::Bf16 if number.is_nan() => 0x7fc0,
            Self::Bf16 => {
                let wide = Type::F32.rounded(number);
                (wide + 0x7fff + (wide >> 16 & 1)) >> 16
            }
            Self::F16 | Self::F32 | Self::F64 => Type::float(self.bits() as u32).rounded(number),
            _ if clamps => Type::I32.saturated(number as i128),
            _ => Type::I32.wrap(number as i128 as Bits),
        }
    }
}

impl MatrixLayout {
    pub const fn is_mfma(self) -> bool {
        matches!(self, Self::Mfma4 | Self::Mfma16 | Self::Mfma32)
    }

    /// The rows of the result, which has as many columns.
    pub const fn size(self) -> usize {
        match self {
            Self::Mfma4 => 4,
            Self::Mfma32 => 32,
            _ => 16,
        }
    }
}

/// The immediates of a `matrix_product` and its like.
pub(crate) struct Product {
    pub layout: MatrixLayout,
    pub factors: [MatrixElement; 2],
    pub total: MatrixElement,
    pub depth: usize,
    pub control: usize,
    pub clamps: bool,
    pub high: bool,
}

struct Wave<'a> {
    width: usize,
    operands: &'a [&'a [Bits]],
}

/// The place of a sparse product's indices among its operands.
const INDICES: usize = 3;
/// The same for the first of a scaled product's two scales.
const SCALES: usize = 3;

/// The group of lanes that has an element, and its place there, if the groups hold runs in turn.
fn in_runs(index: usize, run: usize, groups: usize) -> (usize, usize) {
    (index / run % groups, index / run / groups * run + index % run)
}

impl Wave<'_> {
    fn items(&self, operand: usize, bits: usize) -> usize {
        (self.operands[operand].len() / self.width * 32 / bits).max(1)
    }

    fn item(&self, operand: usize, bits: usize, index: usize, lane: usize) -> Bits {
        let dword = |number: usize| {
            self.operands[operand].get(number * self.width + lane % self.width).map_or(0, |&it| it)
        };
        let first = index * bits / 32;
        (dword(first) | dword(first + 1) << 32) >> (index * bits % 32) & ((1 << bits) - 1)
    }
}

impl Product {
    pub fn scaled(layout: MatrixLayout, factors: [MatrixElement; 2], control: u32) -> Self {
        let (total, depth) = (MatrixElement::F32, 32 * 64 / layout.size());
        Self {
            layout,
            factors,
            total,
            depth,
            control: control as usize,
            clamps: false,
            high: false,
        }
    }

    /// The dword at one `place` of the result, which is counted as the operands' slices are.
    pub fn dword(&self, operands: &[&[Bits]], width: usize, place: usize) -> Bits {
        let (wave, dword, lane) = (Wave { width, operands }, place / width, place % width);
        let sum = |item, addend| self.sum(&wave, item, addend, lane);
        match self.total.bits() {
            64 => sum(dword / 2, dword / 2) >> (dword % 2 * 32) & 0xffff_ffff,
            16 if self.layout == MatrixLayout::WmmaReplicated => {
                let shift = 16 * usize::from(self.high);
                let kept = wave.item(2, 32, dword, lane) & (0xffff_0000 >> shift);
                kept | sum(dword, 2 * dword + usize::from(self.high)) << shift
            }
            16 => sum(2 * dword, 2 * dword) | sum(2 * dword + 1, 2 * dword + 1) << 16,
            _ => sum(dword, dword),
        }
    }

    /// The block and the row of one of a lane's results.
    fn position(&self, width: usize, item: usize, lane: usize) -> (usize, usize) {
        let (group, is_double) = (lane / self.layout.size(), self.total == MatrixElement::F64);
        match self.layout {
            MatrixLayout::Mfma4 if is_double => (group % 4, group / 4),
            MatrixLayout::Mfma4 => (group, item),
            MatrixLayout::Mfma16 if is_double => (0, 4 * item + group),
            MatrixLayout::Mfma16 => (item / 4, 4 * group + item % 4),
            MatrixLayout::Mfma32 => (item / 16, item % 16 / 4 * 8 + 4 * group + item % 4),
            MatrixLayout::WmmaReplicated => (0, item * (width / 16) + group),
            MatrixLayout::Wmma => (0, group % 2 * 8 + group / 2 * 4 + item),
        }
    }

    fn sum(&self, wave: &Wave, item: usize, addend: usize, lane: usize) -> Bits {
        let (total, [left, right]) = (self.total, self.factors);
        let (block, row) = self.position(wave.width, item, lane);
        let is_sparse = wave.operands.len() == INDICES + 1;
        let mut sum = total.value(wave.item(2, total.bits(), addend, lane), self.layout);
        if wave.operands.len() == SCALES + 2 {
            let column = lane % self.layout.size();
            for step in 0..self.depth {
                sum += self.scaled_factor(wave, 0, row, step)
                    * self.scaled_factor(wave, 1, column, step);
            }
            return total.nearest(sum, false);
        }
        for step in 0..self.depth >> usize::from(is_sparse) {
            let [a, b] = match is_sparse {
                true => self.sparse_term(wave, row, lane, step),
                false => self.dense_term(wave, (block, row), lane, step),
            };
            sum = left.value(a, self.layout).mul_add(right.value(b, self.layout), sum);
            if left == MatrixElement::F32 {
                sum = f64::from(sum as f32);
            }
        }
        total.nearest(sum, self.clamps)
    }

    /// An element in a row of the left factor, or in a column of the right one. The lanes take
    /// turns to hold 32 narrow elements, or 16 bytes.
    fn scaled_factor(&self, wave: &Wave, operand: usize, line: usize, step: usize) -> f64 {
        let (size, element) = (self.layout.size(), self.factors[operand]);
        let run = if element.bits() == 8 { 16 } else { 32 };
        let (group, item) = in_runs(step, run, (wave.width / size).max(1));
        let value = element
            .value(wave.item(operand, element.bits(), item, size * group + line), self.layout);
        let (scales, control) = (SCALES + operand, self.control >> (4 * operand));
        let (group, byte) = match self.layout.is_mfma() {
            true => (step / 32, 0),
            false => (control & 1, step * wave.items(scales, 8) / self.depth),
        };
        match wave.item(scales, 8, byte, size * group + line) {
            scale if control & 4 != 0 => value * NarrowFloat::E4m3.value(scale),
            0xff => f64::NAN,
            scale => libm::ldexp(value, scale as i32 - 127),
        }
    }

    /// The factors of one of the terms that a sparse matrix holds. They are in the same group of
    /// lanes, unless a wave of 64 spreads the dense one further, or it has gfx950's two runs.
    fn sparse_term(&self, wave: &Wave, row: usize, lane: usize, step: usize) -> [Bits; 2] {
        let (size, bits) = (self.layout.size(), self.factors.map(MatrixElement::bits));
        let [held, dense] = [0, 1].map(|operand| wave.items(operand, bits[operand]));
        let (group, item) = (step / held, step % held);
        let term = item / 2 * 4 + wave.item(INDICES, 2, item, size * group + row) as usize;
        let (holder, term) = match self.layout.is_mfma() && dense * bits[1] == 256 {
            true => in_runs(group * dense + term, dense / 2, 64 / size),
            false => (group + 2 * (term / dense), term % dense),
        };
        [
            wave.item(0, bits[0], item, size * group + row),
            wave.item(1, bits[1], term, size * holder + lane % size),
        ]
    }

    fn dense_term(
        &self,
        wave: &Wave,
        (block, row): (usize, usize),
        lane: usize,
        step: usize,
    ) -> [Bits; 2] {
        let (size, [left, right]) = (self.layout.size(), self.factors);
        let items = wave.items(0, left.bits());
        let groups = (self.depth / items).max(1);
        let (first, blocks) = match self.layout {
            MatrixLayout::WmmaReplicated => (lane & !15, 1),
            MatrixLayout::Wmma => (0, 1),
            _ => (0, (wave.width / size / groups).max(1)),
        };
        let broadcast = (block & !((1 << (self.control & 7)) - 1)) + (self.control >> 3 & 15);
        let start = |block| first + size * (block + blocks * (step / items));
        let from = start(block) + lane % size;
        let from = match self.control >> 7 & 7 {
            0 => from,
            pattern @ (1 | 2) => from % 32 + 32 * (pattern - 1),
            3 => from + 16,
            pattern => from % 16 + 16 * (pattern - 4),
        };
        let a = wave.item(0, left.bits(), step % items, start(broadcast) + row);
        [a, wave.item(1, right.bits(), step % items, from)]
    }
}
