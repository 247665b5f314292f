//! The code that LLVM makes of an integer division by a variable. Each is built on the operands at
//! hand, to be compared with what the binary has.

use unkern_ir::{Approximation, Build, Emit, FloatCondition, Op, Rounding, Type, Value};

use crate::edit::Editor;

/// The largest numerator that one float product divides rightly. LLVM goes to twice that, where
/// the product can round up to the next whole number.
pub(super) const SMALL_NUMERATOR: u32 = 1 << 23;

/// How `a * b + c` is computed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mad {
    Fused,
    /// In two steps, each of which flushes denormals.
    Unfused,
}

fn single(e: &mut Editor, bits: u32) -> Value {
    e.constant(Type::F32, bits.into())
}

fn mad(e: &mut Editor, how: Mad, a: Value, b: Value, c: Value) -> Value {
    if how == Mad::Fused {
        return e.fma(a, b, c);
    }
    let flushed =
        |e: &mut Editor, x| if e.function.floats.flushes(Type::F32) { x } else { e.flush(x) };
    let [a, b, c] = [a, b, c].map(|x| flushed(e, x));
    let product = e.fmul(a, b);
    let product = flushed(e, product);
    let sum = e.fadd(product, c);
    flushed(e, sum)
}

fn scaled_reciprocal(e: &mut Editor, divisor: Value, scale: u32) -> Value {
    let (scale, estimate) = (single(e, scale), e.approximate(Approximation::Reciprocal, divisor));
    e.fmul(scale, estimate)
}

/// One step of Newton's method toward `2^bits / divisor`.
fn refined(e: &mut Editor, inverse: Value, divisor: Value) -> Value {
    let zero = e.constant(e.ty(divisor), 0);
    let negated = e.sub(zero, divisor);
    let error = e.mul(negated, inverse);
    let step = e.umul_high(inverse, error);
    e.add(inverse, step)
}

/// A quotient that may be up to two too small, and what it leaves over.
fn estimate(e: &mut Editor, numerator: Value, divisor: Value, inverse: Value) -> [Value; 2] {
    let quotient = e.umul_high(numerator, inverse);
    let taken = e.mul(quotient, divisor);
    [quotient, e.sub(numerator, taken)]
}

fn one_more(e: &mut Editor, [quotient, rest]: [Value; 2], divisor: Value) -> [Value; 2] {
    [e.make_by(Op::Add, quotient, 1), e.sub(rest, divisor)]
}

fn choose(e: &mut Editor, condition: Value, yes: [Value; 2], no: [Value; 2]) -> [Value; 2] {
    [0, 1].map(|index| e.select(condition, yes[index], no[index]))
}

/// The quotient and the remainder of unsigned 32-bit numbers.
pub(super) fn narrow(e: &mut Editor, numerator: Value, divisor: Value) -> [Value; 2] {
    let float = e.uitof(Type::F32, divisor);
    let scaled = scaled_reciprocal(e, float, 0x4f7f_fffe);
    let inverse = e.ftou(Type::I32, scaled);
    let inverse = refined(e, inverse, divisor);
    let mut results = estimate(e, numerator, divisor, inverse);
    for _ in 0..2 {
        let (is_done, next) = (e.ult(results[1], divisor), one_more(e, results, divisor));
        results = choose(e, is_done, results, next);
    }
    results
}

/// The quotient and the remainder of unsigned 64-bit numbers. With `by_halves`, they are compared
/// a half at a time.
pub(super) fn wide(
    e: &mut Editor,
    [numerator, divisor]: [Value; 2],
    how: Mad,
    by_halves: bool,
) -> [Value; 2] {
    let halves = [e.low(divisor), e.high(divisor)];
    let [low, high] = halves.map(|half| e.uitof(Type::F32, half));
    let [up, down, minus_up] = [0x4f80_0000, 0x2f80_0000, 0xcf80_0000].map(|bits| single(e, bits));
    let float = mad(e, how, high, up, low);
    let scaled = scaled_reciprocal(e, float, 0x5f7f_fffc);
    let upper = e.fmul(down, scaled);
    let upper = e.round(Rounding::Zero, upper);
    let lower = mad(e, how, upper, minus_up, scaled);
    let [lower, upper] = [lower, upper].map(|half| e.ftou(Type::I32, half));
    let mut inverse = e.join(lower, upper);
    for _ in 0..2 {
        inverse = refined(e, inverse, divisor);
    }
    let first = estimate(e, numerator, divisor, inverse);
    let second = one_more(e, first, divisor);
    let third = one_more(e, second, divisor);
    let [first_is_done, second_is_done] = [first[1], second[1]].map(|rest| {
        if !by_halves {
            return e.ult(rest, divisor);
        }
        let (low, high) = (e.low(rest), e.high(rest));
        let (is_tie, below) =
            (e.eq(high, halves[1]), [e.ult(low, halves[0]), e.ult(high, halves[1])]);
        e.select(is_tie, below[0], below[1])
    });
    let later = choose(e, second_is_done, second, third);
    choose(e, first_is_done, first, later)
}

/// The quotient of 32-bit numbers, if the numerator is no larger than [`SMALL_NUMERATOR`].
pub(super) fn small(e: &mut Editor, operands: [Value; 2], is_signed: bool, how: Mad) -> Value {
    let [to_float, to_whole] =
        if is_signed { [Op::Sitof, Op::Ftos] } else { [Op::Uitof, Op::Ftou] };
    let [above, below] = operands.map(|operand| e.make(to_float, Type::F32, &[operand]));
    let inverse = e.approximate(Approximation::Reciprocal, below);
    let product = e.fmul(above, inverse);
    let whole = e.round(Rounding::Zero, product);
    let negated = e.fneg(whole);
    let rest = mad(e, how, negated, below, above);
    let [rest, size] = [rest, below].map(|float| e.fabs(float));
    let is_short = e.fcmp(FloatCondition::Ole, size, rest);
    let (mut step, none) = (e.word(1), e.word(0));
    if is_signed {
        let signs = e.xor(operands[0], operands[1]);
        let sign = e.make_by(Op::Ashr, signs, 31);
        step = e.or(sign, step);
    }
    let (quotient, step) = (e.make(to_whole, Type::I32, &[whole]), e.select(is_short, step, none));
    e.add(quotient, step)
}

/// The results of a signed division, from those on the magnitudes of its operands.
pub(super) fn with_signs(
    e: &mut Editor,
    operands: [Value; 2],
    [quotient, rest]: [Value; 2],
) -> [Value; 2] {
    let zero = e.constant(e.ty(quotient), 0);
    let [above, below] = operands.map(|operand| e.slt(operand, zero));
    [(quotient, e.xor(above, below)), (rest, above)].map(|(size, is_negative)| {
        let negated = e.sub(zero, size);
        e.select(is_negative, negated, size)
    })
}
