//! The steps that AMD GPUs put around Newton's method to divide exactly.

use super::float::{biased_exponent, fused, layout, quiet};
use crate::{Bits, Type};

/// The power of two by which operands are scaled.
fn step(ty: Type) -> i32 {
    if ty.bits() == 32 { 64 } else { 128 }
}

/// What an invalid operation gives: the negative quiet NaN.
fn invalid(ty: Type) -> Bits {
    quiet(ty, ty.rounded(f64::NEG_INFINITY))
}

/// Only the stored exponents decide, whatever AMD's pseudocode says.
pub(crate) fn scale(ty: Type, value: Bits, denominator: Bits, numerator: Bits) -> (Bits, bool) {
    let (mantissa_bits, bias) = layout(ty);
    let (below, above) = (biased_exponent(ty, denominator), biased_exponent(ty, numerator));
    let rescale = (above - below).abs() >= (bias + 1) * 3 / 4;
    if ty.real(denominator) == 0.0 || ty.real(numerator) == 0.0 {
        return (invalid(ty), rescale);
    }
    // Operands that are far apart move closer, by a change to one of them. Others move together.
    let (is_denominator, is_huge) = (value == denominator, below >= 2 * bias - 1);
    let direction = match rescale {
        true if above > below => i32::from(is_denominator),
        true if is_huge => -i32::from(is_denominator),
        true => i32::from(!is_denominator),
        false if is_huge => -1,
        false => i32::from(below == 0 || above <= mantissa_bits as i32 + 1),
    };
    (ty.rounded(libm::ldexp(ty.real(value), direction * step(ty))), rescale)
}

pub(crate) fn fmas(ty: Type, a: Bits, b: Bits, c: Bits, rescale: bool) -> Bits {
    if !rescale {
        return fused(ty, a, b, c);
    }
    let [a, b, c] = [a, b, c].map(|bits| ty.real(bits));
    let power = if c.abs() >= 2.0 { step(ty) } else { -step(ty) };
    let scaled = |sum: f64| ty.rounded(libm::ldexp(sum, power));
    let sum = a.mul_add(b, c);
    // The hardware rounds once. So where scaling meets a tie, what the sum lost decides it.
    let (lost, rounded) = (a.mul_add(b, c - sum), scaled(sum));
    let nudged = scaled(if lost > 0.0 { sum.next_up() } else { sum.next_down() });
    let [one, other] = [rounded, nudged].map(|bits| libm::ldexp(ty.real(bits), -power));
    if lost != 0.0 && sum - one == other - sum { nudged } else { rounded }
}

pub(crate) fn fixup(ty: Type, estimate: Bits, denominator: Bits, numerator: Bits) -> Bits {
    let (mantissa_bits, bias) = layout(ty);
    let (below, above) = (ty.real(denominator), ty.real(numerator));
    let gap = biased_exponent(ty, denominator) - biased_exponent(ty, numerator);
    let is_ordinary = |number: f64| number.is_finite() && number != 0.0;
    let magnitude = match (above / below).abs() {
        _ if above.is_nan() => return quiet(ty, numerator),
        _ if below.is_nan() => return quiet(ty, denominator),
        quotient if quotient.is_nan() => return invalid(ty),
        quotient if !is_ordinary(below) || !is_ordinary(above) => ty.rounded(quotient),
        _ if ty.bits() > 16 && gap > bias + mantissa_bits as i32 => 0,
        _ => (estimate & !ty.sign_bit()).min(ty.rounded(f64::INFINITY)),
    };
    magnitude | (denominator ^ numerator) & ty.sign_bit()
}
