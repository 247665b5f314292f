//! The types and meanings of the library's functions.

use std::f64::consts::PI;

use super::{Datum, float, one};
use crate::{Bits, Builtin, Flavour, Type};

impl Builtin {
    pub fn operand_count(self) -> usize {
        use Builtin::*;
        match self {
            Mad | Mix | Smoothstep | Clamp | Mad24 | MadSat | Bitselect => 3,
            Atan2 | Atan2pi | Divide | Fdim | Fmod | Hypot | Maxmag | Minmag | Nextafter | Pow
            | Powr | Remainder | Step | Pown | Rootn | QuotientBits | AbsDiff | Hadd | Rhadd
            | Mul24 | Rotate | Dot | Distance | Cross => 2,
            _ => 1,
        }
    }

    /// Whether it takes vectors whole.
    pub fn is_geometric(self) -> bool {
        matches!(self, Self::Dot | Self::Distance | Self::Length | Self::Normalize | Self::Cross)
    }

    pub(crate) fn accepts(self, operands: &[Type], result: Type) -> bool {
        use Builtin::*;
        let (first, rest) = (operands[0], &operands[1..]);
        let second = if matches!(self, Pown | Rootn) { Type::I32 } else { first };
        let is_integer = first.is_int() && first.bits() <= 64;
        let fits = match self {
            ConvertRtp | ConvertRtn | ConvertRtz => {
                is_integer && result.is_float() && !result.is_vector()
            }
            AbsDiff | Hadd | Rhadd | Mul24 | Mad24 | MadSat | Rotate | Bitselect => {
                is_integer && result == first
            }
            Clamp => (is_integer || first.is_float()) && result == first,
            Ilogb | GammaSign | QuotientBits => first.is_float() && result == Type::I32,
            Dot | Distance | Length => first.is_float() && result == first.element(),
            Cross => first.is_float() && first.lanes() >= 3 && result == first,
            _ => first.is_float() && result == first,
        };
        fits && first.lanes() <= if self.is_geometric() { 4 } else { 1 }
            && operands.len() == self.operand_count()
            && rest.iter().all(|&ty| ty == second)
    }
}

/// Computes a function whose first operand has the type `ty`.
pub fn evaluate(
    function: Builtin,
    flavour: Flavour,
    ty: Type,
    result: Type,
    first: &[Bits],
    others: &[&[Bits]],
) -> Datum {
    use Builtin::*;
    let other = |index: usize| others.get(index).map_or(0, |operand| operand[0]);
    let bits = [first[0], other(0), other(1)];
    if function.is_geometric() {
        let reals = |vector: &[Bits]| vector.iter().map(|&it| ty.real(it)).collect::<Vec<_>>();
        let reals = geometric(function, &reals(first), &reals(others.first().unwrap_or(&first)));
        return reals.into_iter().map(|real| ty.element().rounded(real)).collect();
    }
    if ty.is_int() {
        return one(result.wrap(integer(function, flavour == Flavour::Signed, ty, result, bits)));
    }
    let ([a, b, c], degree) = (bits.map(|bits| ty.real(bits)), f64::from(bits[1] as i32));
    one(result.wrap(match function {
        Ilogb if a.is_nan() => i32::MAX as Bits,
        Ilogb => libm::ilogb(a) as Bits,
        GammaSign => libm::lgamma_r(a).1 as Bits,
        QuotientBits => (libm::remquo(a, b).1 % 128) as Bits,
        Nextafter if a == b || b.is_nan() => bits[1],
        Nextafter if a.is_nan() => bits[0],
        Nextafter if a == 0.0 => bits[1] & ty.sign_bit() | 1,
        Nextafter => {
            if (a < b) == (a > 0.0) {
                bits[0] + 1
            } else {
                bits[0] - 1
            }
        }
        Pown => ty.rounded(a.powf(degree)),
        Rootn if degree == 0.0 || (a < 0.0 && degree % 2.0 == 0.0) => ty.rounded(f64::NAN),
        Rootn => ty.rounded(a.abs().powf(degree.recip()).copysign(if degree % 2.0 == 0.0 {
            1.0
        } else {
            a
        })),
        _ => ty.rounded(real(function, a, b, c)),
    }))
}

fn real(function: Builtin, a: f64, b: f64, c: f64) -> f64 {
    use Builtin::*;
    let sinpi = |x: f64| if x.fract() == 0.0 { 0.0_f64.copysign(x) } else { (x % 2.0 * PI).sin() };
    let cospi = |x: f64| if x.fract().abs() == 0.5 { 0.0 } else { (x % 2.0 * PI).cos() };
    match function {
        Acos => a.acos(),
        Acosh => libm::acosh(a),
        Acospi => a.acos() / PI,
        Asin => a.asin(),
        Asinh => libm::asinh(a),
        Asinpi => a.asin() / PI,
        Atan => a.atan(),
        Atanh => libm::atanh(a),
        Atanpi => a.atan() / PI,
        Cbrt => a.cbrt(),
        Cos => a.cos(),
        Cosh => a.cosh(),
        Cospi => cospi(a),
        Degrees => a.to_degrees(),
        Erf => libm::erf(a),
        Erfc => libm::erfc(a),
        Exp => a.exp(),
        Exp2 => a.exp2(),
        Exp10 => 10.0_f64.powf(a),
        Expm1 => a.exp_m1(),
        Lgamma => libm::lgamma(a),
        Log => a.ln(),
        Log2 => a.log2(),
        Log10 => a.log10(),
        Log1p => a.ln_1p(),
        Logb if a == 0.0 || !a.is_finite() => a.abs().ln(),
        Logb => libm::ilogb(a).into(),
        Radians => a.to_radians(),
        Recip => a.recip(),
        Round => a.round(),
        Rsqrt => a.sqrt().recip(),
        Sign if a.is_nan() => 0.0,
        Sign => {
            if a == 0.0 {
                a
            } else {
                a.signum()
            }
        }
        Sin => a.sin(),
        Sinh => a.sinh(),
        Sinpi => sinpi(a),
        Sqrt => a.sqrt(),
        Tan => a.tan(),
        Tanh => a.tanh(),
        Tanpi => sinpi(a) / cospi(a),
        Tgamma => libm::tgamma(a),
        Atan2 => a.atan2(b),
        Atan2pi => a.atan2(b) / PI,
        Divide => a / b,
        Fdim => libm::fdim(a, b),
        Fmod => a % b,
        Hypot => a.hypot(b),
        Maxmag | Minmag if a.abs() < b.abs() || a.abs() > b.abs() => {
            if (a.abs() > b.abs()) == (function == Maxmag) { a } else { b }
        }
        Maxmag => a.max(b),
        Minmag => a.min(b),
        // The host's library has another view of a signalling NaN.
        Pow if a == 1.0 || b == 0.0 => 1.0,
        Pow => a.powf(b),
        Powr if (b * a.ln()).is_nan() => f64::NAN,
        Powr => a.abs().powf(b),
        Remainder => libm::remainder(a, b),
        Step => {
            if b < a {
                0.0
            } else {
                1.0
            }
        }
        Mad => a.mul_add(b, c),
        Mix => a + (b - a) * c,
        Smoothstep => {
            let along = ((c - a) / (b - a)).clamp(0.0, 1.0);
            along * along * (3.0 - 2.0 * along)
        }
        Clamp => a.max(b).min(c),
        _ => unreachable!("{function:?} does not take floats"),
    }
}

fn integer(function: Builtin, is_signed: bool, ty: Type, result: Type, bits: [Bits; 3]) -> Bits {
    use Builtin::*;
    let [a, b, c] = bits.map(|bits| if is_signed { ty.signed(bits) } else { bits as i128 });
    (match function {
        AbsDiff => (a - b).abs(),
        Hadd => (a + b) >> 1,
        Rhadd => (a + b + 1) >> 1,
        Mul24 | Mad24 => a.wrapping_mul(b).wrapping_add(c),
        MadSat if is_signed => return ty.saturated(a * b + c),
        MadSat => return (bits[0] * bits[1] + bits[2]).min(ty.mask()),
        Rotate => {
            return (bits[0] << ty.bits() | bits[0]) >> (ty.bits() - bits[1] as u32 % ty.bits());
        }
        Bitselect => a & !c | b & c,
        Clamp => a.max(b).min(c),
        _ => {
            let nearest = float::from_integer(result, a < 0, a.unsigned_abs());
            let outward = (function == ConvertRtp && a > 0) || (function == ConvertRtn && a < 0);
            let reached = result.real(nearest).abs() as u128;
            return match outward {
                true => nearest + Bits::from(reached < a.unsigned_abs()),
                false => nearest - Bits::from(reached > a.unsigned_abs()),
            };
        }
    }) as Bits
}

fn geometric(function: Builtin, a: &[f64], b: &[f64]) -> Vec<f64> {
    let pairs = || a.iter().zip(b);
    let length = a.iter().fold(0.0, |length: f64, &it| length.hypot(it));
    match function {
        Builtin::Dot => vec![pairs().map(|(a, b)| a * b).sum()],
        Builtin::Distance => vec![pairs().fold(0.0, |length: f64, (a, b)| length.hypot(a - b))],
        Builtin::Length => vec![length],
        Builtin::Normalize => {
            a.iter().map(|&it| if length == 0.0 { it } else { it / length }).collect()
        }
        _ => {
            let element =
                |at: usize| a[(at + 1) % 3] * b[(at + 2) % 3] - a[(at + 2) % 3] * b[(at + 1) % 3];
            (0..a.len()).map(|at| if at < 3 { element(at) } else { 0.0 }).collect()
        }
    }
}
