//! `math.h`, by the IR's evaluator. It sets `errno` as glibc does.

use unkern_ir::eval::{self, meaning};
use unkern_ir::{Bits, Builtin, Flavour, Keyword, Op, Rounding, Type};

use super::stdlib::OUT_OF_RANGE;
use super::{Answer, Call, Entry, Stop};

const OUT_OF_DOMAIN: Bits = 33;

#[derive(Clone, Copy)]
pub enum Function {
    Builtin(Builtin),
    Op(Op),
    /// It gets the type of its first argument, and that argument.
    Other(fn(&mut Call, Type, f64) -> Answer),
}

/// A name may end in `f` or `l`. The type of the first argument says the same.
pub fn find(name: &str) -> Option<Entry> {
    function(name).or_else(|| function(name.strip_suffix(['f', 'l'])?)).map(Entry::Math)
}

/// The `builtin` functions that C has under the same name.
const SHARED: &str = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 exp10 expm1 lgamma log log2 \
    log10 log1p logb round sin sinh tan tanh tgamma atan2 fdim fmod hypot nextafter pow remainder ilogb";

fn function(name: &str) -> Option<Function> {
    if SHARED.split_ascii_whitespace().any(|it| it == name) {
        return Builtin::from_name(name).map(Function::Builtin);
    }
    let same = [Op::Sqrt, Op::Fabs, Op::Copysign, Op::Fmin, Op::Fmax, Op::Fma]
        .into_iter()
        .find(|op| op.name() == name);
    let rounding = ["rint", "ceil", "floor", "trunc"]
        .iter()
        .position(|&it| it == name)
        .map(|index| Rounding::ALL[index]);
    if let Some(op) = same.or(rounding.map(|rounding| Op::Round { rounding })) {
        return Some(Function::Op(op));
    }
    Some(Function::Other(match name {
        "nearbyint" => |_, ty, x| Ok(ty.rounded(x.round_ties_even())),
        "lround" | "llround" => |_, _, x| Ok(x.round() as i64 as Bits),
        "lrint" | "llrint" => |_, _, x| Ok(x.round_ties_even() as i64 as Bits),
        "ldexp" | "scalbn" | "scalbln" => |call, ty, x| {
            let bits = meaning::ldexp(ty, ty.rounded(x), Type::I32.saturated(call.signed(1)?));
            let is_extreme = |it: f64| it == 0.0 || it.is_infinite();
            if is_extreme(ty.real(bits)) && !is_extreme(x) {
                call.set_errno(OUT_OF_RANGE);
            }
            Ok(bits)
        },
        "frexp" => |call, ty, x| {
            let exponent = meaning::frexp_exponent(ty, ty.rounded(x));
            call.write_number(call.numbers::<2>()?[1], call.int_bytes(), exponent)?;
            Ok(meaning::frexp_mantissa(ty, ty.rounded(x)))
        },
        "modf" => |call, ty, x| {
            call.write_number(call.numbers::<2>()?[1], ty.bytes().into(), ty.rounded(x.trunc()))?;
            Ok(ty.rounded(if x.is_infinite() { 0.0 } else { x.fract() }.copysign(x)))
        },
        "sincos" => |call, ty, x| {
            let [_, sine, cosine] = call.numbers()?;
            if x.is_infinite() {
                call.set_errno(OUT_OF_DOMAIN);
            }
            call.write_number(sine, ty.bytes().into(), ty.rounded(x.sin()))?;
            call.write_number(cosine, ty.bytes().into(), ty.rounded(x.cos())).map(|()| 0)
        },
        "__isnan" | "isnan" => |_, _, x| Ok(x.is_nan().into()),
        "__isinf" | "isinf" => {
            |_, _, x| Ok(if x.is_infinite() { x.signum() as i128 as Bits } else { 0 })
        }
        "__finite" | "finite" => |_, _, x| Ok(x.is_finite().into()),
        "__fpclassify" => |_, ty, x| {
            let is_normal = x.abs() >= least_normal(ty);
            Ok([x.is_nan(), x.is_infinite(), x == 0.0, !is_normal]
                .iter()
                .take_while(|&&holds| !holds)
                .count() as Bits)
        },
        // What compilers call for complex numbers.
        "__muldc3" | "__mulsc3" => {
            |call, ty, _| complex(call, ty, |[a, b, c, d]| [a * c - b * d, a * d + b * c])
        }
        "__divdc3" | "__divsc3" => |call, ty, _| complex(call, ty, quotient),
        "__signbit" => |_, _, x| Ok(x.is_sign_negative().into()),
        _ => return None,
    }))
}

fn complex(call: &mut Call, ty: Type, compute: fn([f64; 4]) -> [f64; 2]) -> Answer {
    let parts = compute(call.numbers()?.map(|bits| ty.real(bits.into())));
    if call.process.operation().results.is_empty() || parts.iter().any(|part| !part.is_finite()) {
        return Err(Stop::Unsupported(
            "complex results are modelled only where they are finite and come in registers"
                .to_owned(),
        ));
    }
    Ok(ty.rounded(parts[1]) << ty.bits() | ty.rounded(parts[0]))
}

/// Smith's method, which does not square the divisor.
fn quotient([a, b, c, d]: [f64; 4]) -> [f64; 2] {
    let ([a, b], [c, d]) = if c.abs() < d.abs() { ([b, -a], [d, -c]) } else { ([a, b], [c, d]) };
    let (ratio, scale) = (d / c, d * (d / c) + c);
    [(b * ratio + a) / scale, (b - a * ratio) / scale]
}

pub fn call(call: &mut Call, function: Function) -> Answer {
    let (ty, first) = call.argument(0)?;
    let count = match function {
        Function::Builtin(builtin) => builtin.operand_count(),
        Function::Op(op) => op.info().operands.len(),
        Function::Other(_) => 1,
    };
    call.argument(count - 1)?;
    if !ty.is_float() || call.arguments[..count].iter().any(|it| it.0 != ty) {
        return Err(Stop::Trap(
            "a function of `math.h` gets arguments of the wrong types".to_owned(),
        ));
    }
    let bits = [0, 1, 2].map(|index| call.arguments[index.min(count - 1)].1);
    let answer = match function {
        Function::Builtin(builtin) => {
            let result = if builtin == Builtin::Ilogb { Type::I32 } else { ty };
            Ok(eval::builtin::evaluate(
                builtin,
                Flavour::Plain,
                ty,
                result,
                &[first],
                &[&[bits[1]]],
            )[0])
        }
        Function::Op(op) => Ok(eval::scalar(op, &[ty; 3], &[ty], &bits).unwrap_or_default()[0]),
        Function::Other(other) => other(call, ty, ty.real(first)),
    }?;
    if let Some(number) = error(function, ty, [first, bits[1], answer]) {
        call.set_errno(number);
    }
    Ok(answer)
}

pub fn least_normal(ty: Type) -> f64 {
    ty.real(1 << eval::float::layout(ty).0)
}

fn error(function: Function, ty: Type, bits: [Bits; 3]) -> Option<Bits> {
    use Builtin::*;
    let [x, y, result] = bits.map(|it| ty.real(it));
    let builtin = match function {
        Function::Builtin(Ilogb) => return (x == 0.0 || !x.is_finite()).then_some(OUT_OF_DOMAIN),
        Function::Builtin(Logb) => return None,
        Function::Builtin(builtin) => builtin,
        Function::Op(op) => return (op == Op::Sqrt && x < 0.0).then_some(OUT_OF_DOMAIN),
        Function::Other(_) => return None,
    };
    if result.is_nan() {
        return (!x.is_nan() && !y.is_nan()).then_some(OUT_OF_DOMAIN);
    }
    let is_out_of_range = match builtin {
        _ if result.is_infinite() => true,
        Nextafter => x != y && x != 0.0 && result.abs() < least_normal(ty),
        Exp | Exp2 | Exp10 | Erfc | Tgamma => result == 0.0,
        Pow | Atan2 => result == 0.0 && x != 0.0,
        _ => false,
    };
    (is_out_of_range && x.is_finite() && y.is_finite()).then_some(OUT_OF_RANGE)
}
