//! Float arithmetic on bit patterns.
//!
//! Narrow floats are computed as `f64` and rounded again. That is exact for the basic operations,
//! as `f64` has more than twice their precision.

use std::cmp::Ordering;

use crate::{Approximation, Bits, FloatCondition, Rounding, Type};

/// The number of stored mantissa bits, and the exponent's bias.
#[inline]
pub fn layout(ty: Type) -> (u32, i32) {
    match ty.element_bits() {
        16 => (10, 15),
        32 => (23, 127),
        _ => (52, 1023),
    }
}

/// The stored exponent.
#[inline]
pub(crate) fn biased_exponent(ty: Type, bits: Bits) -> i32 {
    ((bits & !ty.sign_bit()) >> layout(ty).0) as i32
}

/// For the exponent of a normal `f64`.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The value of a narrow format's code without its sign, as if the format had only finite numbers.
///
/// This and [`nearest_code`] have no branch and no call, so that loops over lanes vectorise.
#[inline(always)]
pub(crate) fn code_value(code: u64, (mantissa_bits, bias): (u32, i32)) -> f64 {
    f64::from_bits(code << (52 - mantissa_bits)) * power_of_two(1023 - bias)
}

/// The code nearest to a number's size, as if the format had no largest. Ties go to the even one.
#[inline(always)]
pub(crate) fn nearest_code(number: f64, (mantissa_bits, bias): (u32, i32)) -> u64 {
    let (size, dropped) = (number.abs(), 52 - mantissa_bits);
    // The last place of this number is the step between denormals, so adding it rounds to one.
    let anchor = power_of_two(1 - bias + dropped as i32);
    let denormal = (size + anchor).to_bits().wrapping_sub(anchor.to_bits());
    let bits = size.to_bits().wrapping_sub(power_of_two(-bias).to_bits());
    let normal = bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    if size < power_of_two(1 - bias) { denormal } else { normal }
}

#[inline(always)]
pub(crate) fn widen_half(bits: u16) -> f64 {
    let code = u64::from(bits & 0x7fff);
    let special = if code == 0x7c00 { f64::INFINITY } else { f64::NAN };
    let size = if code < 0x7c00 { code_value(code, layout(Type::F16)) } else { special };
    f64::from_bits(size.to_bits() | u64::from(bits >> 15) << 63)
}

/// Rounds to a whole number.
#[inline]
pub fn whole(number: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Nearest => number.round_ties_even(),
        Rounding::Up => number.ceil(),
        Rounding::Down => number.floor(),
        Rounding::Zero => number.trunc(),
    }
}

/// Rounds to a float type.
#[inline(always)]
pub fn round(ty: Type, number: f64, rounding: Rounding) -> Bits {
    if ty.element_bits() == 64 {
        return number.to_bits().into();
    } else if rounding != Rounding::Nearest {
        return round_by_units(ty, number, rounding);
    }
    let (mantissa_bits, bias) = layout(ty);
    let infinity = ((2 * bias + 1) as u64) << mantissa_bits;
    let code = (nearest_code(number, layout(ty)) as i64).min(infinity as i64) as u64;
    let quiet = if number.is_nan() { 1 << (mantissa_bits - 1) } else { 0 };
    (number.to_bits() >> 63 << (ty.element_bits() - 1) | code | quiet).into()
}

fn round_by_units(ty: Type, number: f64, rounding: Rounding) -> Bits {
    let (mantissa_bits, bias) = layout(ty);
    let sign = if number.is_sign_negative() { ty.sign_bit() } else { 0 };
    let infinity = ((2 * bias + 1) as Bits) << mantissa_bits;
    if !number.is_finite() {
        return sign | infinity | Bits::from(number.is_nan()) << (mantissa_bits - 1);
    }
    let exponent = if number == 0.0 { 1 - bias } else { (libm::frexp(number).1 - 1).max(1 - bias) };
    let units = whole(libm::ldexp(number, mantissa_bits as i32 - exponent), rounding).abs() as Bits;
    // The units include the hidden bit, which carries into the exponent.
    let magnitude = (((exponent + bias - 1) as Bits) << mantissa_bits) + units;
    let overflows_to_infinity = match rounding {
        Rounding::Nearest => true,
        Rounding::Up => sign == 0,
        Rounding::Down => sign != 0,
        Rounding::Zero => false,
    };
    sign | magnitude.min(infinity - Bits::from(!overflows_to_infinity))
}

#[inline]
pub(crate) fn from_integer(ty: Type, is_negative: bool, magnitude: Bits) -> Bits {
    let sign = if is_negative { ty.sign_bit() } else { 0 };
    // Going through f64 could round twice for f32. An integer that f64 rounds overflows f16.
    sign | match ty.element_bits() {
        32 => Bits::from((magnitude as f32).to_bits()),
        _ => ty.rounded(magnitude as f64),
    }
}

#[inline]
pub(crate) fn fused(ty: Type, a: Bits, b: Bits, c: Bits) -> Bits {
    if ty.element_bits() == 32 {
        let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
        return a.mul_add(b, c).to_bits().into();
    }
    ty.rounded(ty.real(a).mul_add(ty.real(b), ty.real(c)))
}

pub(crate) fn directed_fma(rounding: Rounding, operands: [Bits; 3]) -> Bits {
    use rustc_apfloat::{Float, Round, ieee::Double};
    let round = match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Up => Round::TowardPositive,
        Rounding::Down => Round::TowardNegative,
        Rounding::Zero => Round::TowardZero,
    };
    let [a, b, c] = operands.map(Double::from_bits);
    a.mul_add_r(b, c, round).value.to_bits()
}

#[inline]
pub(crate) fn compare(condition: FloatCondition, a: f64, b: f64) -> bool {
    use FloatCondition::*;
    match a.partial_cmp(&b) {
        None => matches!(condition, Ueq | Une | Ult | Ule | Uno),
        Some(Ordering::Less) => matches!(condition, One | Olt | Ole | Ord | Une | Ult | Ule),
        Some(Ordering::Equal) => matches!(condition, Oeq | Ole | Ord | Ueq | Ule),
        Some(Ordering::Greater) => matches!(condition, One | Ord | Une),
    }
}

/// The bit that stands for the value's class in `fclass`.
pub(crate) fn class(ty: Type, bits: Bits) -> u32 {
    let (mantissa_bits, bias) = layout(ty);
    let mantissa = bits & ((1 << mantissa_bits) - 1);
    let distance_from_zero = match biased_exponent(ty, bits) {
        0 => u32::from(mantissa != 0),
        exponent if exponent <= 2 * bias => 2,
        _ if mantissa == 0 => 3,
        _ => return (mantissa >> (mantissa_bits - 1)) as u32,
    };
    if bits & ty.sign_bit() == 0 { 6 + distance_from_zero } else { 5 - distance_from_zero }
}

/// A denormal becomes the zero of its sign.
#[inline]
pub fn flush(ty: Type, bits: Bits) -> Bits {
    if biased_exponent(ty, bits) == 0 { bits & ty.sign_bit() } else { bits }
}

pub fn is_signalling(ty: Type, bits: Bits) -> bool {
    class(ty, bits) == 0
}

/// A NaN as a quiet one.
#[inline]
pub(crate) fn quiet(ty: Type, nan: Bits) -> Bits {
    nan | 1 << (layout(ty).0 - 1)
}

/// The first signalling NaN, made quiet.
#[inline]
pub(crate) fn signalled(ty: Type, a: Bits, b: Bits) -> Option<Bits> {
    [a, b].into_iter().find(|&bits| is_signalling(ty, bits)).map(|nan| quiet(ty, nan))
}

#[inline]
pub(crate) fn minimum(ty: Type, a: Bits, b: Bits) -> Bits {
    let (x, y) = (ty.real(a), ty.real(b));
    if x == y {
        a | b
    } else if x.is_nan() && y.is_nan() {
        quiet(ty, a)
    } else if x < y || y.is_nan() {
        a
    } else {
        b
    }
}

#[inline]
pub(crate) fn maximum(ty: Type, a: Bits, b: Bits) -> Bits {
    minimum(ty, a ^ ty.sign_bit(), b ^ ty.sign_bit()) ^ ty.sign_bit()
}

pub(crate) fn fract(ty: Type, bits: Bits) -> Bits {
    let (number, one) = (ty.real(bits), ty.rounded(1.0));
    let fraction = ty.rounded(number - number.floor());
    if fraction == one { one - 1 } else { fraction }
}

/// Whether `approximate` flushes denormals even in a function that keeps them.
#[inline]
pub fn always_flushes(ty: Type, function: Approximation) -> bool {
    use Approximation::*;
    ty.element_bits() == 32 && matches!(function, Reciprocal | Sqrt | Rsqrt | Exp2 | Log2)
}

#[inline]
pub(crate) fn estimate(ty: Type, function: Approximation, bits: Bits) -> Bits {
    let flushed = |bits| if always_flushes(ty, function) { flush(ty, bits) } else { bits };
    flushed(ty.rounded(approximate(function, ty.real(flushed(bits)))))
}

#[inline]
pub(crate) fn approximate(function: Approximation, x: f64) -> f64 {
    // Within a quarter turn of zero, the zeros of both functions come out exactly.
    let sine = |turns: f64| libm::sin(turns * std::f64::consts::TAU);
    let turns = || if x == 0.0 { x } else { x - x.round() };
    match function {
        Approximation::Reciprocal => 1.0 / x,
        Approximation::Sqrt => x.sqrt(),
        Approximation::Rsqrt => 1.0 / x.sqrt(),
        Approximation::Exp2 => libm::exp2(x),
        Approximation::Log2 => libm::log2(x),
        Approximation::Exp => libm::exp(x),
        Approximation::Exp10 => libm::exp10(x),
        Approximation::Log => libm::log(x),
        Approximation::Log10 => libm::log10(x),
        Approximation::Tanh => libm::tanh(x),
        Approximation::SinTurns => match turns() {
            turns if turns.abs() > 0.25 => sine(0.5_f64.copysign(turns) - turns),
            turns => sine(turns),
        },
        Approximation::CosTurns => sine(0.25 - turns().abs()),
    }
}

/// The first 1,201 bits of 2/π after the point, and zeros.
#[rustfmt::skip]
pub const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
    0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b0000,
];

pub(crate) fn two_over_pi_segment(angle: Bits, segment: Bits) -> Bits {
    let exponent = biased_exponent(Type::F64, angle);
    let skipped = (segment as i32 & 31) * 53 + (exponent - 1077).max(0);
    let word = |index: i32| Bits::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64);
    let scale = -53 - skipped + if exponent >= 1968 { 128 } else { 0 };
    libm::ldexp((window >> 75) as f64, scale).to_bits().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_survives_widening_and_rounding() {
        for bits in (0..=u16::MAX).filter(|bits| bits & 0x7fff <= 0x7c00) {
            assert_eq!(Type::F16.rounded(widen_half(bits)), Bits::from(bits));
        }
    }

    #[test]
    fn rounding_to_single_agrees_with_the_processor() {
        let mut random = crate::random::SplitMix64(1);
        for _ in 0..50_000 {
            let bits = random.bits();
            let number = libm::ldexp(bits as i64 as f64, (bits >> 20) as i32 % 320 - 230);
            let nearest = round(Type::F32, number, Rounding::Nearest);
            assert_eq!(nearest, Bits::from((number as f32).to_bits()), "{number:e}");
            let [down, up] =
                [Rounding::Down, Rounding::Up].map(|mode| round(Type::F32, number, mode));
            assert!(Type::F32.real(down) <= number && number <= Type::F32.real(up));
            assert!(down.abs_diff(up) <= 1);
        }
    }

    #[test]
    fn both_ways_to_the_nearest_float_agree() {
        let mut random = crate::random::SplitMix64(3);
        for _ in 0..20_000 {
            // Few bits of mantissa make ties.
            let [mantissa, exponent, kept] = [0; 3].map(|_| random.bits());
            let size = f64::from_bits(mantissa & !(u64::MAX >> 12 >> (kept % 53)) & !(0x7ff << 52));
            let number = f64::from_bits(size.to_bits() | (860 + exponent % 310) << 52);
            for number in [number, size, number * f64::INFINITY, f64::NAN.copysign(size)] {
                for ty in [Type::F16, Type::F32] {
                    let [quick, plain] =
                        [round, round_by_units].map(|it| it(ty, number, Rounding::Nearest));
                    assert_eq!(quick, plain, "{number:e} as {ty}");
                }
            }
        }
    }
}
