//! Constants, each as the plainest literal that reads back exactly.

use std::rc::Rc;

use unkern_ir::{Bits, Type};

use super::{BinaryOp, DOUBLE, Expr, INT, Scalar, ULONG};

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Bool(bool),
    /// `ty` decides the suffix, and `int` has none.
    Integer {
        magnitude: u64,
        is_negative: bool,
        is_hexadecimal: bool,
        ty: Scalar,
    },
    /// The least value of a signed type, whose magnitude that type lacks.
    Least(Scalar),
    /// The bits are those of the value as an `f64`, so that the two zeros differ.
    Float {
        bits: u64,
        is_double: bool,
    },
    Null,
    String(Rc<[u8]>),
}

impl Literal {
    /// Whether it is written with a minus sign.
    pub fn is_negated(&self) -> bool {
        match *self {
            Self::Integer { is_negative, .. } => is_negative,
            Self::Float { bits, .. } => bits >> 63 == 1,
            _ => false,
        }
    }
}

/// A number without a suffix.
pub fn decimal(number: impl Into<i128>) -> Expr {
    suffixed(number.into(), INT, false)
}

/// A number without a suffix, which is hexadecimal from `threshold` on.
pub fn code(number: u64, threshold: u64) -> Expr {
    suffixed(number.into(), INT, number >= threshold)
}

pub fn suffixed(number: i128, ty: Scalar, is_hexadecimal: bool) -> Expr {
    let (magnitude, is_negative) = (number.unsigned_abs() as u64, number < 0);
    Expr::Literal(Literal::Integer { magnitude, is_negative, is_hexadecimal, ty })
}

pub fn boolean(holds: bool) -> Expr {
    Expr::Literal(Literal::Bool(holds))
}

pub fn string(bytes: &[u8]) -> Expr {
    Expr::Literal(Literal::String(bytes.into()))
}

/// An integer with its bits read as `ty`, and the type of the literal. That is `int` where it fits,
/// unless the literal must have `ty` itself.
pub fn integer(bits: Bits, ty: Scalar, is_exact: bool, is_mask: bool) -> (Expr, Scalar) {
    let width = Type::integer(ty.bits());
    if ty.bits() > 64 && (is_exact || bits > i32::MAX as Bits) {
        // No literal has this type.
        let [low, high] = [bits, bits >> 64].map(|half| integer(half, ULONG, false, is_mask).0);
        let raised =
            Expr::binary(BinaryOp::ShiftLeft, high.cast(Scalar::Unsigned(128)), decimal(64));
        let whole = if bits >> 64 == 0 { low } else { Expr::binary(BinaryOp::BitOr, raised, low) };
        return (whole.cast(ty), ty);
    }
    let number = if ty.is_signed() { width.signed(bits) } else { width.wrap(bits) as i128 };
    let magnitude = number.unsigned_abs() as u64;
    if ty.is_signed() && ty.bits() >= 32 && Bits::from(magnitude) == width.sign_bit() {
        return (Expr::Literal(Literal::Least(ty)), ty);
    }
    let own = if ty.bits() < 32 || (magnitude <= i32::MAX as u64 && !is_exact) { INT } else { ty };
    // A number with a run of decimal zeros was written in decimal.
    let mut prefixes = std::iter::successors(Some(magnitude), |it| (*it >= 1000).then(|| it / 10));
    let is_round = magnitude < 1 << 16 || prefixes.any(|it| it.is_multiple_of(1000));
    (suffixed(number, own, if is_mask { magnitude > 63 } else { !is_round }), own)
}

pub fn float(bits: Bits, ty: Type) -> Expr {
    let (number, is_double) = (ty.real(bits), ty.bits() == 64);
    if number.is_nan() && ty.bits() > 16 {
        let (pattern, _) = integer(bits, Scalar::Unsigned(ty.bits()), true, true);
        return pattern.float_bits(Scalar::Float(ty.bits()));
    }
    let bits = if number.is_nan() { number.abs() } else { number }.to_bits();
    let literal = Expr::Literal(Literal::Float { bits, is_double });
    // Infinity is a `float`.
    if is_double && !number.is_finite() { literal.cast(DOUBLE) } else { literal }
}

/// Bits as a constant to store in memory of this type.
pub fn stored(bits: Bits, ty: Scalar) -> Expr {
    match ty {
        Scalar::Float(width) => float(bits, Type::float(width)),
        _ => integer(bits, ty, false, false).0,
    }
}

/// Bytes as little-endian numbers of this size.
pub fn numbers(bytes: &[u8], size: u32) -> impl Iterator<Item = Bits> + Clone {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &it| bits << 8 | Bits::from(it));
    bytes.chunks(size as usize).map(number)
}
