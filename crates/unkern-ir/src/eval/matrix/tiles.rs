//! Computes a product for a whole wave at once, with the results that [`Product::dword`] gives.
//!
//! Each element is decoded once. Neighbouring lanes then make a *tile*: their sums share each left
//! factor, and their right ones lie side by side, so the compiler vectorises the loop over terms.

use super::{INDICES, Product, SCALES, Wave};
use crate::{Bits, MatrixElement, MatrixLayout, NarrowFloat, Op, Type};

/// No scale serves fewer terms.
const SCALE_RUN: usize = 16;

/// What is the same for every run of one op on operands of the same types.
pub struct Tiles {
    product: Product,
    width: usize,
    /// For each tile: its item among the results, that among the addends, and its first lane.
    tiles: Vec<[usize; 3]>,
    /// The places of each tile's factors, term by term. Those of a sparse product vary.
    terms: Vec<[u32; 2]>,
}

/// Room for the decoded factors and sums, which a caller keeps from one run to the next.
#[derive(Default)]
pub struct Scratch([Vec<f64>; 3]);

impl Tiles {
    /// `None` for another op, and for shapes that no processor has.
    pub fn new(op: Op, types: &[Type], width: usize) -> Option<Self> {
        let product = Product::of(op).filter(|_| matches!(width, 32 | 64))?;
        let cells = Vec::from_iter(types.iter().map(|ty| vec![0_u64; ty.lanes() * width]));
        let operands = Vec::from_iter(cells[..types.len() - 1].iter().map(Vec::as_slice));
        let wave = Wave { width, operands: &operands };
        let is_spread =
            product.layout == MatrixLayout::WmmaReplicated && product.total.bits() == 16;
        let addends = 0..wave.count(2, product.total.bits());
        let items = addends.filter_map(|addend| match is_spread {
            true => (addend % 2 == usize::from(product.high)).then_some((addend / 2, addend)),
            false => Some((addend, addend)),
        });
        let lanes = (0..width).step_by(product.layout.size().min(16));
        let tiles =
            items.flat_map(|(item, addend)| lanes.clone().map(move |it| [item, addend, it]));
        let tiles = tiles.collect();
        let mut all = Self { product, width, tiles, terms: Vec::new() };
        all.terms = all.find_terms(&wave);
        let ends = [0, 1].map(|side| wave.count(side, all.product.factors[side].bits()) * width);
        let fits = |term: &[u32; 2]| (0..2).all(|side| (term[side] as usize) < ends[side]);
        all.terms.iter().all(fits).then_some(all)
    }

    fn find_terms(&self, wave: &Wave<u64>) -> Vec<[u32; 2]> {
        let steps = self.product.steps(wave);
        let of_tile = |&[item, _, lane]: &[usize; 3]| {
            (0..steps).map(move |step| {
                let term = self.product.term(wave, item, lane, step);
                term.map(|(index, lane)| (index * self.width + lane % self.width) as u32)
            })
        };
        self.tiles.iter().flat_map(of_tile).collect()
    }

    /// `operands` lacks the op's last one. Each has its dwords as [`Product::dword`] counts them.
    #[inline(always)]
    pub fn run(&self, operands: &[&[u64]], result: &mut [u64], scratch: &mut Scratch) {
        let (product, wave) = (&self.product, Wave { width: self.width, operands });
        let elements = [product.factors[0], product.factors[1], product.total];
        for (operand, values) in scratch.0.iter_mut().enumerate() {
            decode(&wave, operand, elements[operand], product.layout, values);
            if operand < 2 && operands.len() == SCALES + 2 {
                self.scale(&wave, operand, values);
            }
        }
        let varying = (operands.len() == INDICES + 1).then(|| self.find_terms(&wave));
        let terms = varying.as_ref().unwrap_or(&self.terms);
        match (product.layout.size(), product.rounds_each_step()) {
            (4, false) => self.accumulate::<4, false>(terms, scratch),
            (4, true) => self.accumulate::<4, true>(terms, scratch),
            (_, false) => self.accumulate::<16, false>(terms, scratch),
            (_, true) => self.accumulate::<16, true>(terms, scratch),
        }
        let sums = &scratch.0[2];
        if product.total == MatrixElement::F32 {
            for (dword, &sum) in result.iter_mut().zip(sums) {
                *dword = MatrixElement::F32.nearest(sum, false) as u64;
            }
            return;
        }
        for (number, dwords) in result.chunks_mut(self.width).enumerate() {
            for (lane, dword) in dwords.iter_mut().enumerate() {
                let sum = |_, addend: usize| sums[addend * self.width + lane];
                *dword = product.packed(&wave, number, lane, sum) as u64;
            }
        }
    }

    #[inline(always)]
    fn scale(&self, wave: &Wave<u64>, operand: usize, values: &mut [f64]) {
        let (product, mut scales) = (&self.product, [0.0; 32]);
        let scales = &mut scales[..product.layout.size()];
        for step in 0..product.depth {
            if step % SCALE_RUN == 0 {
                for (line, scale) in scales.iter_mut().enumerate() {
                    *scale = product.scale(wave, operand, line, step);
                }
            }
            let (index, lane) = product.scaled_element(wave, operand, 0, step);
            for (value, scale) in values[index * self.width + lane..].iter_mut().zip(&*scales) {
                *value *= scale;
            }
        }
    }

    #[inline(always)]
    fn accumulate<const LANES: usize, const ROUNDS: bool>(
        &self,
        terms: &[[u32; 2]],
        Scratch([left, right, sums]): &mut Scratch,
    ) {
        let (right, sums) = (right.as_chunks::<LANES>().0, sums.as_chunks_mut::<LANES>().0);
        let steps = (terms.len() / self.tiles.len()).max(1);
        for (&[_, addend, lane], terms) in self.tiles.iter().zip(terms.chunks(steps)) {
            let place = (addend * self.width + lane) / LANES;
            let mut tile = sums[place];
            for &[a, b] in terms {
                // A sparse product's indices may point past its operand, where all is zero.
                let (a, b) = (left[a as usize], right.get(b as usize / LANES));
                let b = b.unwrap_or(const { &[0.0; LANES] });
                for lane in 0..LANES {
                    tile[lane] = Product::add_term(tile[lane], [a, b[lane]], ROUNDS);
                }
            }
            sums[place] = tile;
        }
    }
}

/// Gives all elements of an operand their values, with a loop of its own for each common format.
#[inline(always)]
fn decode(
    wave: &Wave<u64>,
    operand: usize,
    element: MatrixElement,
    layout: MatrixLayout,
    values: &mut Vec<f64>,
) {
    let (bits, dwords) = (element.bits(), wave.operands[operand]);
    values.resize(wave.count(operand, bits) * wave.width, 0.0);
    macro_rules! unpack_any_of {
        ($found:expr, $kind:ident [$($name:ident),*], $meaning:expr) => {
            $(if $found == Some($kind::$name) {
                const FORMAT: $kind = $kind::$name;
                return unpack(dwords, values, wave.width, bits, $meaning);
            })*
        };
    }
    let (plain, narrow) = (Some(element), element.narrow(layout));
    unpack_any_of!(plain, MatrixElement[F32, F16, Bf16, I32, I8, U8], |it| FORMAT.value(it, layout));
    unpack_any_of!(narrow, NarrowFloat[E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, E2m1], |it| FORMAT.value(it));
    for (index, values) in values.chunks_mut(wave.width).enumerate() {
        for (lane, value) in values.iter_mut().enumerate() {
            *value = element.value(wave.item(operand, bits, index, lane), layout);
        }
    }
}

#[inline(always)]
fn unpack(
    dwords: &[u64],
    values: &mut [f64],
    width: usize,
    bits: usize,
    value_of: impl Fn(Bits) -> f64,
) {
    let mask = u64::MAX >> (64 - bits);
    for (index, values) in values.chunks_mut(width).enumerate() {
        let (dwords, shift) = (&dwords[index * bits / 32 * width..], index * bits % 32);
        for (value, dword) in values.iter_mut().zip(dwords) {
            *value = value_of((dword >> shift & mask).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::SplitMix64;

    /// Compares every result with the one that the op's meaning gives.
    fn check(op: Op, dwords: &[u16], width: usize) {
        let types = dwords.iter().chain(&[1]).map(|&it| Type::I32.with_lanes(it));
        let tiles = Tiles::new(op, &Vec::from_iter(types), width).expect("the shape is a real one");
        let (mut random, mut result) = (SplitMix64(5), vec![0; usize::from(dwords[2]) * width]);
        // Without this bit of each byte, no element is infinite or a NaN.
        let mut operand = |&count: &u16| {
            let cells = 0..usize::from(count) * width;
            Vec::from_iter(cells.map(|_| random.bits() & 0xf7f7_f7f7 & !0x2000_2000))
        };
        let cells = Vec::from_iter(dwords.iter().map(&mut operand));
        let operands = Vec::from_iter(cells.iter().map(Vec::as_slice));
        tiles.run(&operands, &mut result, &mut Scratch::default());
        let is_nan =
            |bits| tiles.product.total == MatrixElement::F32 && Type::F32.real(bits).is_nan();
        for (place, &found) in result.iter().enumerate() {
            let (found, wanted) = (found.into(), tiles.product.dword(&operands, width, place));
            assert!(found == wanted || is_nan(found) && is_nan(wanted), "{op:?} at {place}");
        }
        result.sort();
        result.dedup();
        assert!(result.len() > width / 2, "{op:?} tells too little");
    }

    #[test]
    fn tiles_give_each_lane_what_the_meaning_does() {
        use MatrixElement::*;
        use MatrixLayout::*;
        for (layout, left, total, depth, [factor, sum], width) in [
            (Mfma32, F16, F32, 8, [2, 16], 64),
            (Mfma32, F32, F32, 1, [1, 32], 64),
            (Mfma32, Bf8, F32, 16, [2, 16], 64),
            (Mfma16, Bf16, F32, 4, [2, 16], 64),
            (Mfma16, Fp8, F32, 32, [2, 4], 64),
            (Mfma16, Xf32, F32, 8, [2, 4], 64),
            (Mfma16, F64, F64, 4, [2, 8], 64),
            (Mfma4, I8, I32, 4, [1, 4], 64),
            (Mfma4, F32, F32, 1, [1, 4], 64),
            (Mfma4, F64, F64, 4, [2, 2], 64),
            (WmmaReplicated, F16, F16, 16, [8, 8], 32),
            (WmmaReplicated, U4, I32, 16, [2, 4], 64),
            (Wmma, Bf16, Bf16, 16, [4, 4], 32),
            (Wmma, Fp8, F32, 16, [1, 4], 64),
        ] {
            let has_blocks = layout.is_mfma() && depth < 8 && total != F64;
            let controls = [0, 1 | 1 << 3, 2 << 7, 3 << 7, 6 << 7];
            for &control in &controls[..if has_blocks { 5 } else { 1 }] {
                for high in [false, true] {
                    let (right, clamp) = (left, high);
                    let op = Op::MatrixProduct {
                        layout,
                        left,
                        right,
                        total,
                        depth,
                        control,
                        clamp,
                        high,
                    };
                    check(op, &[factor, factor, sum], width);
                }
            }
        }
        for (layout, left, depth, dwords, width) in [
            (Mfma16, F16, 32, [2, 4, 4, 1], 64),
            (Mfma32, E4m3, 64, [4, 8, 16, 1], 64),
            (Wmma, Bf16, 32, [4, 8, 8, 1], 32),
        ] {
            let (right, total, clamp) = (left, F32, false);
            check(
                Op::SparseMatrixProduct { layout, left, right, total, depth, clamp },
                &dwords,
                width,
            );
        }
        for (layout, left, right, control, dwords, width) in [
            (Mfma16, E2m1, E4m3, 0, [8, 8, 4, 1, 1], 64),
            (Mfma32, E2m3, E3m2, 0, [6, 6, 16, 1, 1], 64),
            (Wmma, E5m2, E2m1, 0x45, [16, 16, 8, 2, 2], 32),
        ] {
            check(Op::ScaledMatrixProduct { layout, left, right, control }, &dwords, width);
        }
    }
}
