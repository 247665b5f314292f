//! Float arithmetic while the mode register rounds in one direction, or makes halves saturate.
//!
//! The IR's arithmetic rounds to nearest. A narrow operation is done on doubles instead, with a
//! lowest bit that says whether anything was lost, and a directed conversion then rounds it once.

use unkern_ir::{Approximation, Build, Emit, FloatCondition, Op, Rounding, Type, Value};

use super::lifter::Lifter;

impl Lifter<'_> {
    /// What an op gives under the current mode, unless that is the op itself. One that cannot be
    /// said makes its instruction opaque.
    pub fn directed(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Value> {
        let rounds = match op {
            Op::Fconvert { rounding } => {
                rounding == Rounding::Nearest && ty.bits() < self.type_of(args[0]).bits()
            }
            Op::Sitof | Op::Uitof => ty != Type::F64,
            Op::Fadd | Op::Fsub | Op::Fmul | Op::Fma | Op::Ldexp | Op::Fract | Op::DivFmas => true,
            _ => false,
        };
        let rounding = rounds.then(|| self.mode.rounding(ty))?;
        (rounding != Some(Rounding::Nearest)).then_some(())?;
        let mode = std::mem::replace(&mut self.mode, self.program.plain_mode);
        let result = rounding.and_then(|rounding| {
            if ty == Type::F64 {
                return self.directed_double(op, args, rounding);
            }
            let wide = self.on_doubles(op, args, rounding)?;
            Some(self.fconvert_with(ty, rounding, wide))
        });
        self.mode = mode;
        self.is_misrounded |= result.is_none();
        result
    }

    fn directed_double(&mut self, op: Op, args: &[Value], rounding: Rounding) -> Option<Value> {
        let [a, b, c] = match (op, args) {
            (Op::Fma, &[a, b, c]) => [a, b, c],
            (Op::Fadd, &[a, b]) => [a, self.real(Type::F64, 1.0), b],
            // This zero leaves the sign of any other.
            (Op::Fmul, &[a, b]) => {
                [a, b, self.real(Type::F64, if rounding == Rounding::Down { 0.0 } else { -0.0 })]
            }
            _ => return None,
        };
        Some(self.directed_fma(rounding, a, b, c))
    }

    /// What an op on halves gives while they may saturate, unless that is the op itself.
    pub fn saturated(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        use Approximation::{CosTurns, SinTurns, Sqrt, Tanh};
        let is_known = match op {
            Op::Fadd | Op::Fsub | Op::Fmul | Op::Fma | Op::Ldexp | Op::Sitof | Op::Uitof => true,
            Op::Fconvert { .. } => true,
            Op::Approximate { function: Sqrt | SinTurns | CosTurns | Tanh } => return None,
            // Whether the infinity of a division by zero stays is not documented.
            Op::Approximate { .. } | Op::DivFixup => false,
            _ => return None,
        };
        self.is_misrounded |= !is_known || self.mode.saturates().is_none();
        let mode = self.mode;
        self.mode = mode.without_saturation();
        let half = self.emit(op, args, &[Type::F16])[0];
        self.mode = mode;
        Some(self.unless_infinite(half, args))
    }

    /// A half, with the largest finite one for an infinity that none of its operands has given it.
    pub fn unless_infinite(&mut self, half: Value, operands: &[Value]) -> Value {
        let mut overflows = self.is_infinite(half);
        for &operand in operands {
            if self.type_of(operand).is_float() {
                let is_infinite = self.is_infinite(operand);
                let is_finite = self.not(is_infinite);
                overflows = self.and(overflows, is_finite);
            }
        }
        let largest = self.real(Type::F16, 65504.0);
        let limit = self.copysign(largest, half);
        self.select(overflows, limit, half)
    }

    pub fn is_infinite(&mut self, float: Value) -> Value {
        let ty = self.type_of(float);
        let (size, infinity) = (self.fabs(float), self.real(ty, f64::INFINITY));
        self.fcmp(FloatCondition::Oeq, size, infinity)
    }

    fn on_doubles(&mut self, op: Op, args: &[Value], rounding: Rounding) -> Option<Value> {
        let mut widen = |&arg: &Value| match self.type_of(arg) {
            Type::F16 | Type::F32 => self.fconvert(Type::F64, arg),
            _ => arg,
        };
        let wide: Vec<Value> = args.iter().map(&mut widen).collect();
        Some(match (op, &wide[..]) {
            (Op::Fconvert { .. }, &[a]) => a,
            (Op::Sitof, &[a]) => self.sitof(Type::F64, a),
            (Op::Uitof, &[a]) => self.uitof(Type::F64, a),
            (Op::Fmul, &[a, b]) => self.fmul(a, b),
            (Op::Fadd, &[a, b]) => self.odd_sum(a, b, rounding),
            (Op::Fsub, &[a, b]) => {
                let negated = self.fneg(b);
                self.odd_sum(a, negated, rounding)
            }
            (Op::Fma, &[a, b, c]) => {
                let product = self.fmul(a, b);
                self.odd_sum(product, c, rounding)
            }
            (Op::Ldexp, &[a, exponent]) => {
                // This far takes any narrow float out of its range, and none out of a double's.
                let (least, most) = (self.like(exponent, -500), self.like(exponent, 500));
                let raised = self.smax(exponent, least);
                let exponent = self.smin(raised, most);
                self.ldexp(a, exponent)
            }
            _ => return None,
        })
    }

    /// The sum if it is exact, and else that of its two neighbours whose lowest bit is set.
    pub fn odd_sum(&mut self, a: Value, b: Value, rounding: Rounding) -> Value {
        let sum = self.fadd(a, b);
        let of_b = self.fsub(sum, a);
        let of_a = self.fsub(sum, of_b);
        let (lost_of_a, lost_of_b) = (self.fsub(a, of_a), self.fsub(b, of_b));
        let (lost, zero) = (self.fadd(lost_of_a, lost_of_b), self.like(sum, 0));
        let (bits, lost_bits) = (self.bits_of(sum), self.bits_of(lost));
        let signs = self.xor(bits, lost_bits);
        let is_too_large = self.shr_by(false, signs, 63);
        let (truncated, one) = (self.sub(bits, is_too_large), self.like(bits, 1));
        let odd = self.or(truncated, one);
        let is_inexact = self.fcmp(FloatCondition::One, lost, zero);
        let mut bits = self.select(is_inexact, odd, bits);
        if rounding == Rounding::Down {
            // A sum that cancels is then negative zero.
            let (a, b) = (self.bits_of(a), self.bits_of(b));
            let either = self.or(a, b);
            let sign = self.and_with(either, i64::MIN);
            let is_zero = self.fcmp(FloatCondition::Oeq, sum, zero);
            bits = self.select(is_zero, sign, bits);
        }
        self.bitcast(Type::F64, bits)
    }
}
