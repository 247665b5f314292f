//! An integer as a sum of scaled terms.

use smallvec::SmallVec;
use unkern_ir::{Bits, Build, Emit, Op, Type, Value};

use super::known_bits::shift_count;
use crate::edit::Editor;

/// How many ops are looked into. Shared sums would otherwise unfold without bound.
const BUDGET: u32 = 48;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Linear {
    pub ty: Type,
    /// Distinct values, each with a factor that is not zero.
    pub terms: SmallVec<[(Value, Bits); 4]>,
    pub constant: Bits,
    /// Whether some terms cancelled out.
    pub has_cancelled: bool,
}

impl Linear {
    pub fn zero(ty: Type) -> Self {
        Self { ty, terms: SmallVec::new(), constant: 0, has_cancelled: false }
    }

    pub fn of(editor: &Editor, value: Value) -> Self {
        let mut sum = Self::zero(editor.ty(value));
        sum.gather(editor, value, 1, &mut { BUDGET });
        sum
    }

    /// A pointer's base, and its offset from there.
    pub fn of_pointer(editor: &Editor, pointer: Value) -> (Value, Self) {
        match editor.binary(Op::PtrAdd, pointer) {
            Some((base, offset)) => (base, Self::of(editor, offset)),
            None => (pointer, Self::zero(editor.ty(pointer).int())),
        }
    }

    fn gather(&mut self, editor: &Editor, value: Value, factor: Bits, budget: &mut u32) {
        if let Some(bits) = editor.bits(value) {
            self.constant = self.ty.wrap(self.constant.wrapping_add(bits.wrapping_mul(factor)));
            return;
        }
        let Some(node) = editor.node(value).filter(|_| *budget > 0) else {
            return self.add(value, factor);
        };
        *budget -= 1;
        let is_disjoint = || editor.possible(node.a) & editor.possible(node.b) == 0;
        let (first, second) = match (node.op, editor.bits(node.b)) {
            (Op::Add, _) => (1, 1),
            (Op::Or, _) if is_disjoint() => (1, 1),
            (Op::Sub, _) => (1, Bits::MAX),
            (Op::Mul, Some(scale)) => (scale, 0),
            (Op::Shl, Some(count)) => (1 << shift_count(self.ty, count), 0),
            _ => return self.add(value, factor),
        };
        self.gather(editor, node.a, factor.wrapping_mul(first), budget);
        if second != 0 {
            self.gather(editor, node.b, factor.wrapping_mul(second), budget);
        }
    }

    pub fn add(&mut self, value: Value, factor: Bits) {
        let index = self.terms.iter().position(|term| term.0 == value);
        let total = self.ty.wrap(index.map_or(0, |it| self.terms[it].1).wrapping_add(factor));
        match (index, total) {
            (Some(index), 0) => _ = self.terms.remove(index),
            (Some(index), _) => self.terms[index].1 = total,
            (None, 0) => {}
            (None, _) => self.terms.push((value, total)),
        }
        self.has_cancelled |= total == 0;
    }

    /// Adds a multiple of another sum.
    pub fn add_sum(&mut self, other: &Self, factor: Bits) {
        other.terms.iter().for_each(|term| self.add(term.0, term.1.wrapping_mul(factor)));
        self.constant =
            self.ty.wrap(self.constant.wrapping_add(other.constant.wrapping_mul(factor)));
    }

    pub fn factor(&self, value: Value) -> Bits {
        self.terms.iter().find(|term| term.0 == value).map_or(0, |term| term.1)
    }

    /// How far this sum lies above another, if that is constant.
    pub fn distance_from(&self, other: &Self) -> Option<i128> {
        let is_parallel = self.ty == other.ty
            && self.terms.len() == other.terms.len()
            && self.terms.iter().all(|&(value, factor)| other.factor(value) == factor);
        is_parallel.then(|| self.ty.signed(self.constant.wrapping_sub(other.constant)))
    }

    /// The least and greatest that the sum can be, if it cannot wrap.
    pub fn range(&self, editor: &Editor) -> Option<(i128, i128)> {
        self.range_with(|term| editor.possible(term))
    }

    /// The same, given the most that each term can be.
    pub fn range_with(&self, most_of: impl Fn(Value) -> Bits) -> Option<(i128, i128)> {
        let start = self.ty.signed(self.constant);
        let (least, most) =
            self.terms.iter().try_fold((start, start), |(least, most), &(value, factor)| {
                let reach =
                    self.ty.signed(factor).checked_mul(i128::try_from(most_of(value)).ok()?)?;
                Some((least.checked_add(reach.min(0))?, most.checked_add(reach.max(0))?))
            })?;
        (most.checked_sub(least)? < (self.ty.mask() >> 1) as i128).then_some((least, most))
    }

    /// Builds the sum, with the power of two that its terms share taken out.
    pub fn build(&self, editor: &mut Editor) -> Value {
        let shift = self.terms.iter().map(|term| term.1.trailing_zeros()).min().unwrap_or(0);
        let mut terms: SmallVec<[(Value, i128); 4]> = self
            .terms
            .iter()
            .map(|&(value, factor)| (value, self.ty.signed(factor) >> shift))
            .collect();
        terms.sort_by_key(|term| term.1 < 0);
        let mut sum = editor.constant(self.ty, 0);
        for (value, factor) in terms {
            let scaled = editor.make_by(Op::Mul, value, factor.unsigned_abs());
            sum = if factor < 0 { editor.sub(sum, scaled) } else { editor.add(sum, scaled) };
        }
        let sum = editor.make_by(Op::Shl, sum, shift.into());
        editor.make_by(Op::Add, sum, self.constant)
    }
}
