//! The built-in functions that work on each element by itself.

use crate::{
    Bits, Build, Builtin, Checked, Emit, Flavour, FloatCondition, Keyword, Op, Rounding, Type,
    Value,
};

pub(super) fn rounding(name: &str) -> Option<Rounding> {
    let index =
        ["_rte", "_rtp", "_rtn", "_rtz"].iter().position(|suffix| name.ends_with(suffix))?;
    Some(Rounding::ALL[index])
}

pub(super) fn is_negative(code: &mut Checked, value: Value) -> Value {
    let ty = code.type_of(value).int();
    let (bits, zero) = (as_type(code, ty, value), code.constant(ty, 0));
    code.slt(bits, zero)
}

fn as_type(code: &mut Checked, ty: Type, value: Value) -> Value {
    if code.type_of(value) == ty { value } else { code.bitcast(ty, value) }
}

/// One element of a result of the type `whole`.
pub(super) fn element(
    code: &mut Checked,
    name: &str,
    operands: &[Value],
    is_signed: bool,
    whole: Type,
) -> Option<Value> {
    let ty = whole.element();
    if let Some(holds) = relation(code, name, operands) {
        return Some(if whole.is_vector() { code.sext(ty, holds) } else { code.zext(ty, holds) });
    }
    if let Some(op) = plain_op(name, ty, is_signed) {
        return Some(code.emit(op, operands, &[ty])[0]);
    }
    let sign = if is_signed && code.type_of(operands[0]).is_int() {
        Flavour::Signed
    } else {
        Flavour::Plain
    };
    Some(match (name, operands) {
        (_, &[value]) if name.starts_with("convert_") => convert(code, name, value, sign, ty),
        ("abs", &[value]) => value,
        ("nan", _) => code.real(ty, f64::NAN),
        ("upsample", &[high, low]) => code.join(low, high),
        ("mad_hi", &[a, b, c]) => {
            let high = if is_signed { code.smul_high(a, b) } else { code.umul_high(a, b) };
            code.add(high, c)
        }
        ("select", &[no, yes, condition]) => {
            let holds = if whole.is_vector() {
                is_negative(code, condition)
            } else {
                let zero = code.constant(ty.int(), 0);
                code.ne(condition, zero)
            };
            code.select(holds, yes, no)
        }
        ("bitselect", &[a, b, c]) if ty.is_float() => {
            let [a, b, c] = [a, b, c].map(|operand| as_type(code, ty.int(), operand));
            let bits = code.builtin(ty.int(), Builtin::Bitselect, Flavour::Plain, a, &[b, c]);
            code.bitcast(ty, bits)
        }
        _ => {
            let flavoured = |&flavour: &Flavour| {
                Some((name.strip_prefix(flavour.name())?.strip_prefix('_')?, flavour))
            };
            let (stem, flavour) =
                [Flavour::Half, Flavour::Native].iter().find_map(flavoured).unwrap_or((name, sign));
            code.builtin(ty, Builtin::from_name(stem)?, flavour, operands[0], &operands[1..])
        }
    })
}

/// The op that a function is.
fn plain_op(name: &str, ty: Type, is_signed: bool) -> Option<Op> {
    let by_sign = |signed, unsigned| if is_signed { signed } else { unsigned };
    Some(match name {
        "fabs" => Op::Fabs,
        "copysign" => Op::Copysign,
        "fmin" | "min" if ty.is_float() => Op::Fmin,
        "fmax" | "max" if ty.is_float() => Op::Fmax,
        "fma" => Op::Fma,
        "sqrt" => Op::Sqrt,
        "ldexp" => Op::Ldexp,
        "rint" => Op::Round { rounding: Rounding::Nearest },
        "ceil" => Op::Round { rounding: Rounding::Up },
        "floor" => Op::Round { rounding: Rounding::Down },
        "trunc" => Op::Round { rounding: Rounding::Zero },
        "abs" if is_signed => Op::Abs,
        "min" => by_sign(Op::Smin, Op::Umin),
        "max" => by_sign(Op::Smax, Op::Umax),
        "add_sat" => by_sign(Op::SaddSat, Op::UaddSat),
        "sub_sat" => by_sign(Op::SsubSat, Op::UsubSat),
        "mul_hi" => by_sign(Op::SmulHigh, Op::UmulHigh),
        "clz" => Op::Clz,
        "ctz" => Op::Ctz,
        "popcount" => Op::Popcount,
        _ => return None,
    })
}

/// What a function such as `isnan` says of one element, as a `bool`.
pub fn relation(code: &mut Checked, name: &str, operands: &[Value]) -> Option<Value> {
    use FloatCondition::*;
    let mut is_among = |value, classes| {
        let classes = code.word(classes);
        Some(code.fclass(value, classes))
    };
    let (condition, a, b) = match (name, operands) {
        ("isfinite", &[a]) => return is_among(a, 0x1f8),
        ("isinf", &[a]) => return is_among(a, 0x204),
        ("isnormal", &[a]) => return is_among(a, 0x108),
        ("signbit", &[a]) => return Some(is_negative(code, a)),
        ("isnan", &[a]) => (Uno, a, a),
        ("isequal", &[a, b]) => (Oeq, a, b),
        ("isnotequal", &[a, b]) => (Une, a, b),
        ("isgreater", &[a, b]) => (Olt, b, a),
        ("isgreaterequal", &[a, b]) => (Ole, b, a),
        ("isless", &[a, b]) => (Olt, a, b),
        ("islessequal", &[a, b]) => (Ole, a, b),
        ("islessgreater", &[a, b]) => (One, a, b),
        ("isordered", &[a, b]) => (Ord, a, b),
        ("isunordered", &[a, b]) => (Uno, a, b),
        _ => return None,
    };
    Some(code.fcmp(condition, a, b))
}

fn convert(code: &mut Checked, name: &str, mut value: Value, sign: Flavour, to: Type) -> Value {
    let (from, rounding) = (code.type_of(value), rounding(name));
    let (is_signed, becomes_signed) = (sign == Flavour::Signed, !name.starts_with("convert_u"));
    match (from.is_float(), to.is_float()) {
        (true, true) if from == to => value,
        (true, true) => code.fconvert_with(to, rounding.unwrap_or(Rounding::Nearest), value),
        (true, false) => {
            if let Some(rounding) = rounding.filter(|&rounding| rounding != Rounding::Zero) {
                value = code.round(rounding, value);
            }
            if becomes_signed { code.ftos(to, value) } else { code.ftou(to, value) }
        }
        (false, true) => match rounding {
            Some(Rounding::Up) => code.builtin(to, Builtin::ConvertRtp, sign, value, &[]),
            Some(Rounding::Down) => code.builtin(to, Builtin::ConvertRtn, sign, value, &[]),
            Some(Rounding::Zero) => code.builtin(to, Builtin::ConvertRtz, sign, value, &[]),
            _ if is_signed => code.sitof(to, value),
            _ => code.uitof(to, value),
        },
        (false, false) => {
            let most = |ty: Type, is_signed: bool| ty.mask() >> u32::from(is_signed);
            let least =
                |ty: Type, is_signed: bool| if is_signed { ty.signed(ty.sign_bit()) } else { 0 };
            if name.contains("_sat") && least(from, is_signed) < least(to, becomes_signed) {
                let limit = code.constant(from, least(to, becomes_signed) as Bits);
                value = code.smax(value, limit);
            }
            if name.contains("_sat") && most(from, is_signed) > most(to, becomes_signed) {
                let limit = code.constant(from, most(to, becomes_signed));
                value = if is_signed { code.smin(value, limit) } else { code.umin(value, limit) };
            }
            if is_signed && from.bits() < to.bits() {
                code.sext(to, value)
            } else {
                code.resize(to, value)
            }
        }
    }
}
