//! Proves that two values are equal for all operands, one combination of signs at a time.

use dashu_int::IBig;
use dashu_int::ops::Abs;
use unkern_ir::{Op, Type, Value};

use crate::analysis::algebra::{Algebra, Form, Range, power};
use crate::analysis::symbolic::Symbolic;
use crate::edit::Editor;

/// How many ops above an operand may bound it.
const BOUNDING_REACH: u32 = 4;

pub(super) struct Proof<'a> {
    editor: &'a Editor<'a>,
    cases: Vec<Symbolic<'a>>,
}

/// The least and the greatest number that a value can be.
pub(super) fn bounds(editor: &Editor, value: Value, is_signed: bool) -> Range {
    let mut symbolic = Symbolic::new(editor, Algebra::default());
    symbolic.reach = BOUNDING_REACH;
    let form = if is_signed { symbolic.signed(value) } else { symbolic.unsigned(value) };
    let ((least, most), ty) = (symbolic.algebra.range(&form), editor.ty(value));
    if is_signed && editor.possible(value) >= ty.sign_bit() {
        let half = power(ty.bits() - 1);
        (least.max(-&half), most.min(half - 1))
    } else {
        (least.max(IBig::ZERO), most.min(editor.possible(value).into()))
    }
}

impl<'a> Proof<'a> {
    /// `is_wordwise` is as for [`Symbolic`].
    pub fn new(
        editor: &'a Editor<'a>,
        operands: &[Value],
        is_signed: bool,
        is_wordwise: bool,
    ) -> Self {
        let operands: Vec<Value> =
            operands.iter().copied().filter(|&it| editor.bits(it).is_none()).collect();
        let mut cases: Vec<Vec<Range>> = vec![Vec::new()];
        for &operand in &operands {
            let (least, most) = bounds(editor, operand, is_signed);
            // Zero is a case of its own, as its product with a negative constant is not negative.
            let first = IBig::from(is_signed && operands.len() == 1);
            let sides =
                [(least.clone(), IBig::NEG_ONE), (IBig::ZERO, &first - 1), (first, most.clone())];
            let sides = sides.map(|(from, to)| (from.max(least.clone()), to.min(most.clone())));
            let sides = sides.iter().filter(|side| side.0 <= side.1);
            cases = sides
                .flat_map(|side| {
                    cases.iter().map(|case| [case, std::slice::from_ref(side)].concat())
                })
                .collect();
        }
        let start = |ranges: Vec<Range>| {
            let mut symbolic = Symbolic::new(editor, Algebra::default());
            symbolic.is_wordwise = is_wordwise;
            for (&operand, range) in operands.iter().zip(ranges) {
                let form = symbolic.algebra.unknown(range);
                bind(editor, &mut symbolic, operand, form);
            }
            symbolic
        };
        Self { editor, cases: cases.into_iter().map(start).collect() }
    }

    pub fn are_equal(&mut self, a: Value, b: Value) -> bool {
        let bits = self.editor.ty(a).bits();
        !self.cases.is_empty()
            && self.cases.iter_mut().all(|case| {
                let (a, b) = (case.of(a), case.of(b));
                case.algebra.are_congruent(&a, &b, bits)
            })
    }

    /// Looks on the way to some values for a product and a shift that divide by a constant.
    pub fn find_quotient(
        &mut self,
        values: &[Value],
        [numerator, divisor]: [Value; 2],
        is_signed: bool,
    ) {
        for case in &mut self.cases {
            let mut magnitude = |value| match is_signed {
                true => case.sign_and_magnitude(value).map(|found| found.1),
                false => Some(case.unsigned(value)),
            };
            let (Some(above), Some(below)) = (magnitude(numerator), magnitude(divisor)) else {
                continue;
            };
            let Some(divisor) = below.as_number().filter(|it| !it.is_zero()) else { continue };
            values.iter().for_each(|&value| _ = case.of(value));
            let (algebra, known) = (&mut case.algebra, &case.known);
            // An even divisor may be taken in two steps.
            let found = [0, divisor.trailing_zeros().unwrap_or(0)].into_iter().find_map(|shift| {
                let (above, divisor) = (algebra.floor(&above, shift as u32), divisor >> shift);
                let mut candidates = algebra.floors.iter().rev().chain(known.values());
                candidates.find_map(|it| as_quotient(algebra, it, &above, &divisor))
            });
            if let Some(quotient) = found {
                algebra.define(Op::Udiv, Type::I64, vec![above, below], quotient);
            }
        }
    }
}

/// Rules move constants and extensions around, so code may use what an operand is made from.
fn bind(editor: &Editor, symbolic: &mut Symbolic, operand: Value, form: Form) {
    let (inner, offset) = editor.by_constant(Op::Add, operand).unwrap_or((operand, 0));
    let before = form.clone() - &Form::number(offset);
    let narrow = editor.unary(Op::Zext, inner).or(editor.unary(Op::Sext, inner));
    let narrow = narrow.filter(|&it| editor.ty(it).is_int());
    symbolic.known.extend(narrow.into_iter().chain([inner]).map(|it| (it, before.clone())));
    symbolic.known.insert(operand, form);
}

/// `floor(numerator / divisor)`, if `candidate` is that but for its sign and a constant.
fn as_quotient(
    algebra: &Algebra,
    candidate: &Form,
    numerator: &Form,
    divisor: &IBig,
) -> Option<Form> {
    let (slope, ..) = algebra.as_fraction(candidate, numerator)?;
    let rising = if slope < IBig::ZERO { -candidate } else { candidate.clone() };
    let (slope, start, bits) = algebra.as_fraction(&rising, numerator)?;
    let (least, most) = algebra.range(numerator);
    let surplus = |x: &IBig| ((&slope * x + &start) >> bits as usize) - x / divisor;
    // The error is linear in the quotient and the remainder, so it is greatest at a corner: where a
    // run of equal quotients begins or ends, in the first two runs or the last two.
    let [first, last] = [&least, &most].map(|end| end / divisor);
    let starts = [&first + 1, first + 2, &last - 1, last].map(|quotient: IBig| quotient * divisor);
    let corners = starts.into_iter().flat_map(|start| [&start - 1, start]);
    let constant = surplus(&least);
    let holds = |x: IBig| x < least || x > most || surplus(&x) == constant;
    (least >= IBig::ZERO && corners.chain([most.clone()]).all(holds))
        .then(|| rising - &Form::number(constant.clone()))
}

/// Whether a value's magnitude is surely no more than `limit`.
pub(super) fn is_within(editor: &Editor, value: Value, is_signed: bool, limit: u32) -> bool {
    let (least, most) = bounds(editor, value, is_signed);
    least.abs().max(most) <= IBig::from(limit)
}
