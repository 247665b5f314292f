//! Products of matrices whose elements are spread over the lanes of a wave.
//!
//! An operand's slice has its first dword in every lane, then its second, and so on.

mod tiles;

use crate::{Bits, MatrixElement, MatrixLayout, NarrowFloat, Op, Type};
pub use tiles::{Scratch, Tiles};

impl MatrixElement {
    #[inline]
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

    /// The format, if it is a float that has no type.
    #[inline(always)]
    fn narrow(self, layout: MatrixLayout) -> Option<NarrowFloat> {
        Some(match self {
            Self::Fp8 if layout.is_mfma() => NarrowFloat::E4m3Fnuz,
            Self::Bf8 if layout.is_mfma() => NarrowFloat::E5m2Fnuz,
            Self::Fp8 | Self::E4m3 => NarrowFloat::E4m3,
            Self::Bf8 | Self::E5m2 => NarrowFloat::E5m2,
            Self::E2m3 => NarrowFloat::E2m3,
            Self::E3m2 => NarrowFloat::E3m2,
            Self::E2m1 => NarrowFloat::E2m1,
            _ => return None,
        })
    }

    /// Every element is exactly an `f64`.
    #[inline(always)]
    fn value(self, bits: Bits, layout: MatrixLayout) -> f64 {
        let unused = 32_usize.saturating_sub(self.bits());
        match self {
            _ if let Some(format) = self.narrow(layout) => format.value(bits),
            Self::U4 | Self::U8 => f64::from(bits as i32),
            Self::I4 | Self::I8 | Self::I32 => f64::from((bits as i32) << unused >> unused),
            Self::Bf16 => Type::F32.real(bits << 16),
            Self::Xf32 => Type::F32.real(bits & !0x1fff),
            _ => Type::float(self.bits() as u32).real(bits),
        }
    }

    #[inline(always)]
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
    #[inline]
    pub const fn is_mfma(self) -> bool {
        matches!(self, Self::Mfma4 | Self::Mfma16 | Self::Mfma32)
    }

    /// The rows of the result, which has as many columns.
    #[inline]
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

struct Wave<'a, Dword> {
    width: usize,
    operands: &'a [&'a [Dword]],
}

/// An element of an operand: its number among those of a lane, and that lane.
type Element = (usize, usize);

/// The place of a sparse product's indices among its operands.
const INDICES: usize = 3;
/// The same for the first of a scaled product's two scales.
const SCALES: usize = 3;

/// The group of lanes that has an element, and its place there, if the groups hold runs in turn.
fn in_runs(index: usize, run: usize, groups: usize) -> (usize, usize) {
    (index / run % groups, index / run / groups * run + index % run)
}

impl<Dword: Copy + Into<Bits>> Wave<'_, Dword> {
    /// The elements in each lane, with one that is cut short.
    fn count(&self, operand: usize, bits: usize) -> usize {
        (self.operands[operand].len() / self.width * 32).div_ceil(bits)
    }

    fn items(&self, operand: usize, bits: usize) -> usize {
        (self.operands[operand].len() / self.width * 32 / bits).max(1)
    }

    #[inline]
    fn item(&self, operand: usize, bits: usize, index: usize, lane: usize) -> Bits {
        let dword = |number: usize| {
            self.operands[operand]
                .get(number * self.width + lane % self.width)
                .map_or(0, |&it| it.into())
        };
        let first = index * bits / 32;
        (dword(first) | dword(first + 1) << 32) >> (index * bits % 32) & ((1 << bits) - 1)
    }
}

impl Product {
    fn of(op: Op) -> Option<Self> {
        let plain = |layout, factors, total, depth: u32, clamps| Self {
            total,
            depth: depth as usize,
            clamps,
            ..Self::scaled(layout, factors, 0)
        };
        Some(match op {
            Op::MatrixProduct { layout, left, right, total, depth, control, clamp, high } => Self {
                control: control as usize,
                high,
                ..plain(layout, [left, right], total, depth, clamp)
            },
            Op::SparseMatrixProduct { layout, left, right, total, depth, clamp } => {
                plain(layout, [left, right], total, depth, clamp)
            }
            Op::ScaledMatrixProduct { layout, left, right, control } => {
                Self::scaled(layout, [left, right], control)
            }
            _ => return None,
        })
    }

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
    pub fn dword(
        &self,
        operands: &[&[impl Copy + Into<Bits>]],
        width: usize,
        place: usize,
    ) -> Bits {
        let (wave, lane) = (Wave { width, operands }, place % width);
        self.packed(&wave, place / width, lane, |item, addend| self.sum(&wave, item, addend, lane))
    }

    /// One of a lane's dwords, given the sum for an item of the result and one of the addend.
    #[inline(always)]
    fn packed(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        dword: usize,
        lane: usize,
        sum: impl Fn(usize, usize) -> f64,
    ) -> Bits {
        let sum = |item, addend| self.total.nearest(sum(item, addend), self.clamps);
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

    fn sum(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        item: usize,
        addend: usize,
        lane: usize,
    ) -> f64 {
        let value = |operand, format: MatrixElement, (index, lane): Element| {
            format.value(wave.item(operand, format.bits(), index, lane), self.layout)
        };
        let lines = [self.position(wave.width, item, lane).1, lane % self.layout.size()];
        (0..self.steps(wave)).fold(value(2, self.total, (addend, lane)), |sum, step| {
            let term = self.term(wave, item, lane, step);
            let factor = |side: usize| {
                let plain = value(side, self.factors[side], term[side]);
                let is_scaled = wave.operands.len() == SCALES + 2;
                if is_scaled { plain * self.scale(wave, side, lines[side], step) } else { plain }
            };
            Self::add_term(sum, [factor(0), factor(1)], self.rounds_each_step())
        })
    }

    #[inline(always)]
    fn add_term(sum: f64, [a, b]: [f64; 2], rounds: bool) -> f64 {
        let sum = a.mul_add(b, sum);
        if rounds { f64::from(sum as f32) } else { sum }
    }

    #[inline]
    fn rounds_each_step(&self) -> bool {
        self.factors[0] == MatrixElement::F32
    }

    /// The number of terms in a sum.
    fn steps(&self, wave: &Wave<impl Copy + Into<Bits>>) -> usize {
        self.depth >> usize::from(wave.operands.len() == INDICES + 1)
    }

    /// The factors of one term, for one of a lane's results.
    fn term(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        item: usize,
        lane: usize,
        step: usize,
    ) -> [Element; 2] {
        let (block, row) = self.position(wave.width, item, lane);
        match wave.operands.len() {
            count if count == INDICES + 1 => self.sparse_term(wave, row, lane, step),
            count if count == SCALES + 2 => [
                self.scaled_element(wave, 0, row, step),
                self.scaled_element(wave, 1, lane % self.layout.size(), step),
            ],
            _ => self.dense_term(wave, (block, row), lane, step),
        }
    }

    /// An element in a row of the left factor, or in a column of the right one. The lanes take
    /// turns to hold 32 narrow elements, or 16 bytes.
    fn scaled_element(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        operand: usize,
        line: usize,
        step: usize,
    ) -> Element {
        let size = self.layout.size();
        let run = if self.factors[operand].bits() == 8 { 16 } else { 32 };
        let (group, item) = in_runs(step, run, (wave.width / size).max(1));
        (item, size * group + line)
    }

    /// What that element is multiplied by, which is always exact.
    fn scale(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        operand: usize,
        line: usize,
        step: usize,
    ) -> f64 {
        let (scales, control) = (SCALES + operand, self.control >> (4 * operand));
        let (group, byte) = match self.layout.is_mfma() {
            true => (step / 32, 0),
            false => (control & 1, step * wave.items(scales, 8) / self.depth),
        };
        match wave.item(scales, 8, byte, self.layout.size() * group + line) {
            scale if control & 4 != 0 => NarrowFloat::E4m3.value(scale),
            0xff => f64::NAN,
            scale if control & 2 != 0 => {
                let significand = scale as u32 & 7 | u32::from(scale >= 8) << 3;
                let exponent = (scale as i32 >> 3).max(1) - 18;
                f64::from(significand) * super::float::power_of_two(exponent)
            }
            scale => super::float::power_of_two(scale as i32 - 127),
        }
    }

    /// The factors of one of the terms that a sparse matrix holds. They are in the same group of
    /// lanes, unless a wave of 64 spreads the dense one further, or it has gfx950's two runs.
    /// On gfx125x both factors have two runs, and only the indices have one.
    fn sparse_term(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        row: usize,
        lane: usize,
        step: usize,
    ) -> [Element; 2] {
        let (size, bits) = (self.layout.size(), self.factors.map(MatrixElement::bits));
        let [held, dense] = [0, 1].map(|operand| wave.items(operand, bits[operand]));
        let (group, item) = (step / held, step % held);
        let index = wave.item(INDICES, 2, item, size * group + row) as usize;
        let (group, item) = match dense * bits[1] {
            512 => in_runs(step, held / 2, 2),
            _ => (group, item),
        };
        let term = item / 2 * 4 + index;
        let (holder, term) = match self.layout.is_mfma() && dense * bits[1] == 256 {
            true => in_runs(group * dense + term, dense / 2, 64 / size),
            false => (group + 2 * (term / dense), term % dense),
        };
        [(item, size * group + row), (term, size * holder + lane % size)]
    }

    fn dense_term(
        &self,
        wave: &Wave<impl Copy + Into<Bits>>,
        (block, row): (usize, usize),
        lane: usize,
        step: usize,
    ) -> [Element; 2] {
        let (size, items) = (self.layout.size(), wave.items(0, self.factors[0].bits()));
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
        [(step % items, start(broadcast) + row), (step % items, from)]
    }
}
