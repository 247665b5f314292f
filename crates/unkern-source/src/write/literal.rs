//! Constants, each as the shortest literal that reads back exactly.

use unkern_ir::{Bits, Type};

use super::ctype::{INT, Scalar};
use crate::tree::Expr;

/// An integer with its bits read as `ty`, and the type of the literal. That is `int` where it fits,
/// unless the literal must have `ty` itself.
pub(super) fn integer(bits: Bits, ty: Scalar, is_exact: bool, is_mask: bool) -> (Expr, Scalar) {
    let width = Type::integer(ty.bits());
    if ty.bits() == 128 && (is_exact || bits > i32::MAX as Bits) {
        // No literal has this type.
        let [low, high] =
            [bits, bits >> 64].map(|half| integer(half, Scalar::Unsigned(64), false, is_mask).0);
        let raised = Expr::binary("<<", high.cast(Scalar::Unsigned(128)), Expr::text(64));
        return (if bits >> 64 == 0 { low } else { Expr::binary("|", raised, low) }.cast(ty), ty);
    }
    let number = if ty.is_signed() { width.signed(bits) } else { width.wrap(bits) as i128 };
    let magnitude = number.unsigned_abs();
    let fits = magnitude <= i32::MAX as u128;
    if ty.is_signed() && ty.bits() >= 32 && magnitude == width.sign_bit() {
        return (Expr::text(if ty.bits() == 32 { "INT_MIN" } else { "LONG_MIN" }), ty);
    }
    let own = if ty.bits() < 32 || (fits && !is_exact) { INT } else { ty };
    let suffix = match own {
        INT => "",
        Scalar::Unsigned(32) => "u",
        Scalar::Signed(_) => "l",
        _ => "ul",
    };
    // A number with a run of decimal zeros was written in decimal.
    let is_round = magnitude < 1 << 16 || magnitude.to_string().contains("000");
    let is_hexadecimal = if is_mask { magnitude > 63 } else { !is_round };
    let digits = match u64::try_from(magnitude) {
        _ if is_hexadecimal => format!("{magnitude:#x}"),
        Ok(narrow) => narrow.to_string(),
        Err(_) => magnitude.to_string(),
    };
    (Expr::Text(if number < 0 { ["-", &digits, suffix].concat() } else { digits + suffix }), own)
}

pub(super) fn float(bits: Bits, ty: Type) -> Expr {
    let (number, is_double) = (ty.real(bits), ty.bits() == 64);
    if number.is_nan() && ty.bits() > 16 {
        let (pattern, _) = integer(bits, Scalar::Unsigned(ty.bits()), true, true);
        return Expr::call(if is_double { "as_double" } else { "as_float" }, [pattern]);
    }
    if !number.is_finite() {
        let special = Expr::text(if number.is_nan() {
            "NAN"
        } else if number < 0.0 {
            "-INFINITY"
        } else {
            "INFINITY"
        });
        return if is_double { special.cast("double") } else { special };
    }
    Expr::Text(if is_double { format!("{number:?}") } else { format!("{:?}f", number as f32) })
}

/// A string literal. Nothing in it can end it, form a trigraph or steer a terminal.
pub(super) fn string(bytes: &[u8]) -> String {
    let escaped = |&byte: &u8| match byte {
        b'\n' => "\\n".to_owned(),
        b'\t' => "\\t".to_owned(),
        b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' if byte != b'"' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escaped).collect::<String>())
}
