//! Tells from the ops that make a float that it is no denormal, or no signalling NaN.

use crate::eval::float::{always_flushes, flush, is_signalling, layout};
use crate::{Bits, Function, Op, OpClass, Type, Value};

/// How many ops deep a question looks.
const DEPTH: u32 = 8;

impl Function {
    /// False only if the float is never a signalling NaN.
    pub fn may_signal(&self, value: Value) -> bool {
        let ty = self.ty(value);
        let is_quiet = |value: Value, op: Op| match op {
            Op::Sitof | Op::Uitof | Op::Fconvert { .. } | Op::Builtin { .. } => true,
            Op::Flush => self.producer(value).is_some_and(|(_, args)| !self.may_signal(args[0])),
            _ => op.info().class == OpClass::Float,
        };
        !self.all_sources(value, DEPTH, &|bits| !is_signalling(ty, bits), &is_quiet)
    }

    /// False only if the float is never a denormal.
    pub fn may_be_denormal(&self, value: Value) -> bool {
        let ty = self.ty(value);
        let is_normal = |value: Value, op: Op| match op {
            Op::Flush => true,
            Op::Approximate { function } if always_flushes(ty, function) => true,
            _ if op.writes_by_mode() && self.floats.flushes(ty) => true,
            _ => self.quantum(value, DEPTH) > -layout(ty).1,
        };
        !self.all_sources(value, DEPTH, &|bits| flush(ty, bits) == bits, &is_normal)
    }

    /// Whether all constants and results whose magnitude a value may copy pass their test.
    fn all_sources(
        &self,
        value: Value,
        depth: u32,
        constant: &dyn Fn(Bits) -> bool,
        result: &dyn Fn(Value, Op) -> bool,
    ) -> bool {
        let passes = |source| depth > 0 && self.all_sources(source, depth - 1, constant, result);
        match self.producer(value) {
            None => self.as_constant(value).is_some_and(constant),
            Some((Op::Fneg | Op::Fabs | Op::Copysign | Op::Bitcast, args)) => passes(args[0]),
            Some((Op::Select | Op::Masked, args)) => passes(args[1]) && passes(args[2]),
            Some((op, _)) => self.ty(value).is_float() && result(value, op),
        }
    }

    /// A finite value of the float is a multiple of two to this power. Rounding keeps that true.
    fn quantum(&self, value: Value, depth: u32) -> i32 {
        let ty = self.ty(value);
        let (mantissa_bits, bias) = layout(ty);
        let least = 1 - bias - mantissa_bits as i32;
        let of = |operand| self.quantum(operand, depth - 1);
        let found = match self.producer(value).filter(|_| depth > 0) {
            Some((Op::Sitof | Op::Uitof | Op::Round { .. }, _)) => 0,
            Some((Op::Fneg | Op::Fabs | Op::Flush | Op::Fconvert { .. }, &[a])) => of(a),
            Some((Op::Fadd | Op::Fsub, &[a, b])) => of(a).min(of(b)),
            Some((Op::Fmul, &[a, b])) => of(a) + of(b),
            Some((Op::Fma, &[a, b, c])) => (of(a) + of(b)).min(of(c)),
            _ => self.as_constant(value).map_or(least, |bits| lowest_bit(ty, bits)),
        };
        found.clamp(least, bias)
    }
}

/// The exponent of a float's lowest set bit.
fn lowest_bit(ty: Type, bits: Bits) -> i32 {
    let (mantissa, exponent) = libm::frexp(ty.real(bits).abs());
    exponent - 53 + (libm::ldexp(mantissa, 53) as u64).trailing_zeros() as i32
}
