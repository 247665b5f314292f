//! Conversions and arithmetic of bfloats, which are the high halves of singles.

use unkern_ir::{Approximation, Build, Emit, FloatCondition, NarrowFloat, Rounding, Type, Value};

use super::lifter::Lifter;
use super::mode::{Flushing, Mode};
use super::operands::SOURCES;
use crate::{Field, Instruction, Operand};

impl Lifter<'_> {
    /// `name` is what follows `cvt_`.
    pub fn convert_bfloat(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        match name {
            // In which half an inline constant has its bits is not documented.
            "f32_bf16" if !matches!(instruction.operand(Field::Src0)?, Operand::Inline(1..)) => {
                let half = self.source(instruction, 0, Type::F16)?;
                Some(self.widen(half, true))
            }
            "pk_bf16_f32" => {
                let [low, high] =
                    self.sources(instruction, Type::F32)?.map(|it| self.nearest_bfloat(it));
                Some(self.join(low?, high?))
            }
            _ => None,
        }
    }

    /// One half of `v_pk_add_bf16` and its like.
    pub fn bfloat_arithmetic(&mut self, instruction: &Instruction, stem: &str) -> Option<Value> {
        let is_inline = |&field| matches!(instruction.operand(field), Some(Operand::Inline(1..)));
        (self.is_gradual() && !SOURCES.iter().any(is_inline)).then_some(())?;
        let [a, b] = self.sources(instruction, Type::F16)?.map(|it| self.widen(it, true));
        // A single has enough bits that rounding these twice does no harm.
        let single = match stem {
            "add" => self.fadd(a, b),
            "mul" => self.fmul(a, b),
            "min" | "min_num" => self.fmin(a, b),
            "max" | "max_num" => self.fmax(a, b),
            "fma" => {
                let addend = self.source(instruction, 2, Type::F16)?;
                let c = self.widen(addend, true);
                return self.fused_bfloat([a, b, c]);
            }
            _ => return None,
        };
        self.nearest_bfloat(single)
    }

    /// `v_rcp_bf16` and its like. They go by way of doubles, as the estimates of singles know no denormals.
    pub fn bfloat_estimate(&mut self, instruction: &Instruction, stem: &str) -> Option<Value> {
        let function = match stem {
            "rcp" => Approximation::Reciprocal,
            "rsq" => Approximation::Rsqrt,
            "sqrt" => Approximation::Sqrt,
            "exp" => Approximation::Exp2,
            "log" => Approximation::Log2,
            "sin" => Approximation::SinTurns,
            "cos" => Approximation::CosTurns,
            "tanh" => Approximation::Tanh,
            _ => return None,
        };
        (self.is_gradual() && instruction.register(Field::Src0).is_some()).then_some(())?;
        let bfloat = self.source(instruction, 0, Type::F16)?;
        let single = self.widen(bfloat, true);
        let double = self.fconvert(Type::F64, single);
        let estimate = self.approximate(function, double);
        let single = self.fconvert(Type::F32, estimate);
        self.nearest_bfloat(single)
    }

    /// `a * b + c` of singles, rounded once.
    pub fn fused_bfloat(&mut self, singles: [Value; 3]) -> Option<Value> {
        self.is_gradual().then_some(())?;
        let [a, b, c] = singles.map(|it| self.fconvert(Type::F64, it));
        let product = self.fmul(a, b);
        let sum = self.odd_sum(product, c, Rounding::Nearest);
        let cut = self.fconvert_with(Type::F32, Rounding::Zero, sum);
        let (kept, bits) = (self.fconvert(Type::F64, cut), self.bits_of(cut));
        let is_inexact = self.fcmp(FloatCondition::One, kept, sum);
        let lost = self.zext(Type::I32, is_inexact);
        let odd = self.or(bits, lost);
        let single = self.bitcast(Type::F32, odd);
        self.nearest_bfloat(single)
    }

    /// Whether it cannot matter which of the modes applies to bfloats.
    fn is_gradual(&self) -> bool {
        self.mode.saturates() == Some(false)
            && [Type::F16, Type::F32]
                .iter()
                .all(|&ty| self.mode.flushing(ty) == Some(Flushing::NONE))
    }

    /// `None` in a mode whose effect is not documented.
    pub fn nearest_bfloat(&mut self, single: Value) -> Option<Value> {
        let is_nearest = self.mode.rounds_as(Mode::NEAREST) || !self.is_gfx1250();
        is_nearest.then_some(())?;
        self.assume_unflushed(single)?;
        if self.mode.saturates()? {
            self.assume_ordinary(|lifter| {
                let largest = lifter.real(Type::F32, NarrowFloat::Bf16.largest());
                let size = lifter.fabs(single);
                let is_beyond = lifter.fcmp(FloatCondition::Olt, largest, size);
                let is_infinite = lifter.is_infinite(single);
                lifter.xor(is_beyond, is_infinite)
            });
        }
        let bfloat = self.narrow_code(NarrowFloat::Bf16, single);
        Some(self.trunc(Type::I16, bfloat))
    }
}
