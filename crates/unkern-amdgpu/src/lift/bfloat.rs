//! Conversions to and from bfloats, which are the high halves of singles.

use unkern_ir::{Build, Emit, FloatCondition, Type, Value};

use super::lifter::Lifter;
use super::rounding::{Flushing, Mode};
use crate::{Field, Instruction, Operand};

const QUIET_BIT: u32 = 1 << 22;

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

    /// `None` in a mode whose effect is not documented.
    pub fn nearest_bfloat(&mut self, single: Value) -> Option<Value> {
        let is_nearest = self.mode.rounds_as(Mode::NEAREST) || !self.is_gfx1250();
        (is_nearest && self.mode.flushing(Type::F32)? == Flushing::NONE).then_some(())?;
        let (bits, quiet) = (self.bits_of(single), self.word(QUIET_BIT));
        let (odd, raised) = (self.field_at(false, bits, 16, 1), self.plus(bits, 0x7fff));
        let (rounded, nan) = (self.add(raised, odd), self.or(bits, quiet));
        let is_nan = self.fcmp(FloatCondition::Uno, single, single);
        let whole = self.select(is_nan, nan, rounded);
        Some(self.high(whole))
    }
}
