//! The steps that AMD GPUs put around Newton's method to divide exactly.

use super::float::{biased_exponent, fused, layout};
use crate::{Bits, Type};

/// The power of two by which operands are scaled.
fn step(ty: Type) -> i32 {
    if ty.bits() == 32 { 64 } else { 128 }
}

pub(crate) fn scale(ty: Type, value: Bits, denominator: Bits, numerator: Bits) -> (Bits, bool) {
    let (mantissa_bits, bias) = layout(ty);
    let (below, above) = (ty.real(denominator), ty.real(numerator));
    if below == 0.0 || above == 0.0 {
        return (ty.rounded(f64::NAN), false);
    }
    let is_tiny = |number: f64| number.abs() < libm::ldexp(1.0, 1 - bias);
    let gap = biased_exponent(ty, numerator) - biased_exponent(ty, denominator);
    let only = |which: Bits, direction: i32| (if value == which { direction } else { 0 }, true);
    let (direction, rescale) = if gap >= (bias + 1) * 3 / 4 {
        only(denominator, 1)
    } else if is_tiny(below) {
        (1, false)
    } else if is_tiny(1.0 / below) {
        if is_tiny(above / below) { only(denominator, -1) } else { (-1, false) }
    } else if is_tiny(above / below) {
        only(numerator, 1)
    } else {
        (i32::from(biased_exponent(ty, numerator) <= mantissa_bits as i32 + 1), false)
    };
    // Scaling the denominator down makes the quotient larger, as scaling the numerator up does.
    (ty.rounded(libm::ldexp(ty.real(value), direction * step(ty))), rescale)
}

pub(crate) fn fmas(ty: Type, a: Bits, b: Bits, c: Bits, rescale: bool) -> Bits {
    if !rescale {
        return fused(ty, a, b, c);
    }
    let power = if ty.real(c).abs() >= 1.0 { step(ty) } else { -step(ty) };
    ty.rounded(libm::ldexp(ty.real(a).mul_add(ty.real(b), ty.real(c)), power))
}

pub(crate) fn fixup(ty: Type, estimate: Bits, denominator: Bits, numerator: Bits) -> Bits {
    let (below, above) = (ty.real(denominator), ty.real(numerator));
    let is_ordinary = |number: f64| number.is_finite() && number != 0.0;
    let quotient = ty.rounded(above / below);
    if !is_ordinary(below) || !is_ordinary(above) || !is_ordinary(ty.real(quotient)) {
        return quotient;
    }
    estimate & !ty.sign_bit() | quotient & ty.sign_bit()
}
