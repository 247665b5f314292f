//! Finds the coordinates that source gave a sampler.
//!
//! The hardware rounds a place before it takes the nearest texel. So for that filter, ROCm's library
//! moves the place to its texel's corner: `floor(x * size) / size`, where the size is one unless the
//! coordinates are normalised. It also rounds a layer. Only for such places does the instruction do
//! what OpenCL says.

use rustc_hash::FxHashSet;
use unkern_ir::image::{Addressing, amd};
use unkern_ir::opencl::images::sizes;
use unkern_ir::work::spend;
use unkern_ir::{Approximation, Build, Emit, ImageKind, ImageQuery, Op, Rounding, Type, Value};

use super::words::{Excerpt, is_before_gfx9};
use crate::edit::Editor;

const FLOOR: Op = Op::Round { rounding: Rounding::Down };
const RINT: Op = Op::Round { rounding: Rounding::Nearest };
const RECIPROCAL: Op = Op::Approximate { function: Approximation::Reciprocal };
const ONE: u128 = 1_f32.to_bits() as u128;

/// One axis of an image, under one of the things that a sampler may be.
#[derive(Clone, Copy)]
struct Case {
    image: Value,
    kind: ImageKind,
    size: ImageQuery,
    sampler: Value,
    is_linear: bool,
    is_normalized: bool,
}

/// The coordinates for a function that does what an instruction does with these bits.
pub(super) fn recover(
    editor: &mut Editor,
    (image, kind): (Value, ImageKind),
    sampler: Value,
    given: &[Value],
) -> Option<Vec<Value>> {
    let fixed = editor.function.constant_sampler(sampler);
    let modes = match fixed {
        Some(it) => vec![(it.is_linear, it.is_normalized)],
        None => vec![(true, true), (true, false), (false, true), (false, false)],
    };
    let mut floats = Vec::new();
    for (size, &bits) in sizes(kind).zip(given) {
        let mut found = None;
        for &(is_linear, is_normalized) in &modes {
            let case = Case { image, kind, size, sampler, is_linear, is_normalized };
            let own = case.original(editor, bits)?;
            let own =
                if editor.ty(own) == Type::F32 { own } else { editor.bitcast(Type::F32, own) };
            (*found.get_or_insert(own) == own).then_some(())?;
        }
        floats.extend(found);
    }
    let plain = fixed.filter(|it| !it.is_linear && !it.is_normalized && it.is_defined());
    let integers = plain.and_then(|sampler| {
        // The border is the same on both sides, but layers have none.
        let has_border = |axis| sampler.addressing == Addressing::Clamp && axis < kind.dimensions();
        floats.iter().enumerate().map(|(axis, &at)| integer(editor, has_border(axis), at)).collect()
    });
    Some(integers.unwrap_or(floats))
}

/// An `int` that leads a sampler to the same texel.
fn integer(editor: &mut Editor, has_border: bool, place: Value) -> Option<Value> {
    if let Some(bits) = editor.bits(place) {
        let number = Type::F32.real(bits);
        return (number.abs() < 1e9 && number.fract() == 0.0)
            .then(|| editor.word(number as i32 as u32));
    }
    let node = editor.node(place).filter(|it| editor.ty(it.a).bits() <= 32)?;
    let is_narrow = editor.ty(node.a).bits() < 32;
    match node.op {
        Op::Sitof if is_narrow => Some(editor.sext(Type::I32, node.a)),
        Op::Sitof => Some(node.a),
        Op::Uitof if has_border || editor.possible(node.a) >> 31 == 0 => {
            Some(editor.resize(Type::I32, node.a))
        }
        _ => None,
    }
}

impl Case {
    fn original(self, editor: &mut Editor, bits: Value) -> Option<Value> {
        let given = self.bare(editor, bits);
        let unrounded = |op, value| editor.unary(op, value).map(|it| self.bare(editor, it));
        if self.size == ImageQuery::ArraySize {
            return unrounded(RINT, given).or_else(|| is_whole(editor, given).then_some(given));
        } else if self.is_linear || editor.is(given, 0) {
            return Some(given);
        }
        let corner = self.without(editor, given, Self::is_reciprocal)?;
        let scaled =
            unrounded(FLOOR, corner).or_else(|| is_whole(editor, corner).then_some(corner))?;
        if self.is_normalized && self.is_scale(editor, scaled) {
            return Some(editor.real(Type::F32, 1.0));
        }
        self.without(editor, scaled, Self::is_scale)
    }

    /// The other factor of a product. Where the scale is one, there need be no product.
    fn without(
        self,
        editor: &Editor,
        product: Value,
        is_factor: fn(Self, &Editor, Value) -> bool,
    ) -> Option<Value> {
        let sides = editor.node(product).filter(|it| it.op == Op::Fmul).map(|it| it.both_ways());
        let other = sides.into_iter().flatten().find(|it| is_factor(self, editor, it.0));
        other.map(|it| self.bare(editor, it.1)).or((!self.is_normalized).then_some(product))
    }

    /// A value without the casts of its bits, and the choices that the sampler decides.
    fn bare(self, editor: &Editor, mut value: Value) -> Value {
        loop {
            value = match editor.node(value) {
                Some(node) if node.op == Op::Bitcast => node.a,
                Some(node) if node.op == Op::Select => match self.truth(editor, node.a) {
                    Some(holds) => [node.c, node.b][usize::from(holds)],
                    None => return value,
                },
                _ => return value,
            };
        }
    }

    fn truth(self, editor: &Editor, condition: Value) -> Option<bool> {
        let node = editor.node(condition)?;
        let is_set = |excerpt: Excerpt| match excerpt {
            it if it.is(self.sampler, amd::LINEAR) => Some(self.is_linear),
            it => it.is(self.sampler, amd::UNNORMALIZED).then_some(!self.is_normalized),
        };
        match node.op {
            Op::Not => self.truth(editor, node.a).map(|holds| !holds),
            Op::Eq | Op::Ne => {
                let (excerpt, other) = (Excerpt::of(editor, node.a)?, editor.bits(node.b)?);
                let bit =
                    u128::from(excerpt.mask.rotate_right(excerpt.shift.rem_euclid(32) as u32));
                let own = if is_set(excerpt)? { bit } else { 0 };
                Some((own == other) == (node.op == Op::Eq))
            }
            _ => None,
        }
    }

    /// No size or reciprocal of one is denormal.
    fn unflushed(self, editor: &Editor, value: Value) -> Value {
        let value = self.bare(editor, value);
        editor.unary(Op::Flush, value).map_or(value, |it| self.bare(editor, it))
    }

    fn is_reciprocal(self, editor: &Editor, value: Value) -> bool {
        let value = self.unflushed(editor, value);
        match editor.unary(RECIPROCAL, value) {
            Some(scale) => self.is_scale(editor, scale),
            None => !self.is_normalized && editor.is(value, ONE),
        }
    }

    fn is_scale(self, editor: &Editor, value: Value) -> bool {
        let value = self.unflushed(editor, value);
        if !self.is_normalized {
            return editor.is(value, ONE);
        }
        let Some(size) = editor.unary(Op::Uitof, value).or(editor.unary(Op::Sitof, value)) else {
            return false;
        };
        let (bits, field) = match amd::size_field(self.kind, self.size, is_before_gfx9(editor)) {
            Some(field) => {
                (editor.by_constant(Op::Add, size).filter(|it| it.1 == 1).map(|it| it.0), field)
            }
            None => (Some(size), (amd::WIDTH_WORD, u32::MAX)),
        };
        bits.and_then(|it| Excerpt::of(editor, it)).is_some_and(|it| {
            it.is(self.image, field) && it.shift == field.1.trailing_zeros() as i32
        })
    }
}

/// Whether a single, or its bits, has no fraction.
fn is_whole(editor: &Editor, value: Value) -> bool {
    let (mut work, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = work.pop() {
        spend(1);
        let ty = editor.ty(value);
        match (editor.bits(value), editor.merge_block(value), editor.node(value)) {
            _ if !seen.insert(value) || editor.function.is_undefined(value) => {}
            (Some(bits), ..) if Type::float(ty.bits()).real(bits).fract() == 0.0 => {}
            (_, Some(block), _) => work.extend(editor.on_edges(block, value)),
            (.., Some(node)) => match node.op {
                Op::Round { .. } | Op::Sitof | Op::Uitof => {}
                Op::Bitcast | Op::Fneg | Op::Fabs | Op::Flush | Op::Fconvert { .. } => {
                    work.push(node.a)
                }
                Op::Fadd | Op::Fsub | Op::Fmul | Op::Fmin | Op::Fmax => {
                    work.extend([node.a, node.b])
                }
                Op::Fma => work.extend([node.a, node.b, node.c]),
                Op::Select => work.extend([node.b, node.c]),
                _ => return false,
            },
            _ => return false,
        }
    }
    true
}
