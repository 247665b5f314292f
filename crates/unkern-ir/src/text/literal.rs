//! Numbers, strings, types and constants as text.

use crate::{Bits, Def, Keyword, PointerWidths, Space, Type};

pub(super) fn number(text: &str) -> Option<Bits> {
    match text.strip_prefix("0x") {
        Some(digits) => Bits::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Undoes [`quoted`](super::quoted).
pub(super) fn unquoted(text: &str) -> Option<String> {
    let mut rest = text.strip_prefix('"')?.strip_suffix('"')?;
    let mut plain = String::new();
    while let Some((before, escape)) = rest.split_once('\\') {
        plain += before;
        if let Some((digits, after)) =
            escape.strip_prefix("u{").and_then(|code| code.split_once('}'))
        {
            plain.push(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
            rest = after;
        } else {
            plain.push(escape.chars().next().filter(|c| matches!(c, '"' | '\\'))?);
            rest = &escape[1..];
        }
    }
    Some(plain + rest)
}

pub(super) fn ty(text: &str, pointers: PointerWidths) -> Option<Type> {
    if let Some(space) = text.strip_prefix("ptr<") {
        return Some(pointers.pointer(Space::from_name(space.strip_suffix('>')?)?));
    }
    let (element, lanes) = text.split_once('x').unwrap_or((text, "1"));
    let element = match element.split_at_checked(1)? {
        ("b", "ool") => Type::BOOL,
        ("i", bits) => Type::integer(bits.parse::<u8>().ok()?.into()),
        ("f", bits) => Type::float(bits.parse::<u8>().ok()?.into()),
        _ => return None,
    };
    Some(element.with_lanes(lanes.parse().ok()?)).filter(|ty| ty.is_valid())
}

/// Reads `true`, `false`, `undefined_TYPE` or `NUMBER_TYPE`. A float in hexadecimal gives its bits.
pub(super) fn constant(text: &str, pointers: PointerWidths) -> Option<(Type, Def)> {
    if let Ok(truth) = text.parse::<bool>() {
        return Some((Type::BOOL, Def::Constant(truth.into())));
    }
    let (digits, ty) = text.rsplit_once('_')?;
    let ty = self::ty(ty, pointers)?;
    let bits = if digits == "undefined" {
        return Some((ty, Def::Undefined));
    } else if ty.is_float() && !digits.starts_with("0x") {
        match ty.element_bits() {
            32 => digits.parse::<f32>().ok()?.to_bits().into(),
            _ => ty.rounded(digits.parse().ok()?),
        }
    } else if let Some(magnitude) = digits.strip_prefix('-') {
        ty.wrap(number(magnitude).filter(|&magnitude| magnitude <= ty.sign_bit())?.wrapping_neg())
    } else {
        number(digits).filter(|&bits| bits <= ty.mask())?
    };
    Some((ty, Def::Constant(bits)))
}

pub(super) fn show_constant(ty: Type, bits: Bits) -> String {
    if ty == Type::BOOL {
        return (bits != 0).to_string();
    }
    let signed = ty.signed(bits);
    match ty.element_bits() {
        _ if ty.is_float() && !ty.real(bits).is_finite() => format!("{bits:#x}_{ty}"),
        64 if ty.is_float() => format!("{:?}_{ty}", ty.real(bits)),
        _ if ty.is_float() => format!("{:?}_{ty}", ty.real(bits) as f32),
        _ if signed.unsigned_abs() < 4096 => format!("{signed}_{ty}"),
        _ => format!("{bits:#x}_{ty}"),
    }
}
