//! 8-bit floats, and dot products with 16-bit results.

use unkern_ir::{Build, Emit, FloatCondition, NarrowFloat, Type, Value};

use super::lifter::Lifter;
use super::mode::Flushing;
use super::operands::{SOURCES, number};
use crate::{Encoding, Feature, Field, Generation, Instruction};

impl Lifter<'_> {
    /// Whether 8-bit floats are those of gfx94x, known as FNUZ. All later processors have OCP's.
    pub fn has_unsigned_zero(&self) -> bool {
        self.target.generation() == Generation::Gfx9
            && !self.target.has(Feature::Gfx950Instructions)
    }

    /// The format that a mnemonic calls `fp8`, `bf6` or the like.
    pub fn narrow_format(&self, name: &str) -> Option<NarrowFloat> {
        Some(match (name, self.has_unsigned_zero()) {
            ("fp8", true) => NarrowFloat::E4m3Fnuz,
            ("bf8", true) => NarrowFloat::E5m2Fnuz,
            ("fp8", _) => NarrowFloat::E4m3,
            ("bf8", _) => NarrowFloat::E5m2,
            ("fp6", _) => NarrowFloat::E2m3,
            ("bf6", _) => NarrowFloat::E3m2,
            ("fp4", _) => NarrowFloat::E2m1,
            _ => return None,
        })
    }

    /// The same for a conversion of singles. On gfx125x, its `clamp` asks for an `fp8` with no sign.
    pub fn chosen_format(&mut self, instruction: &Instruction, name: &str) -> Option<NarrowFloat> {
        let has_choice = self.is_gfx1250()
            && matches!(
                instruction.operation().trim_end_matches("_op_sel"),
                "v_cvt_f32_fp8" | "v_cvt_pk_fp8_f32" | "v_cvt_sr_fp8_f32"
            );
        if has_choice && self.saturates(instruction) {
            return Some(NarrowFloat::Ue5m3);
        }
        (!self.is_gfx1250() || number(instruction, Field::Clamp) == 0).then_some(())?;
        self.narrow_format(name)
    }

    fn widen_byte(&mut self, format: NarrowFloat, dword: Value, index: u32) -> Value {
        let byte = self.field_at(false, dword, 8 * index, 8);
        self.narrow_value(format, byte)
    }

    /// `v_cvt_f32_fp8`, `v_cvt_pk_f32_fp8`, and the same for `bf8` and for halves. `name` follows `cvt_`.
    pub fn convert_bytes(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let (stem, kind) = name.split_once("f32_").or(name.split_once("f16_"))?;
        let ty = if name.contains("f32") { Type::F32 } else { Type::F16 };
        (ty == Type::F32 || self.mode.flushing(ty)? == Flushing::NONE).then_some(())?;
        let kind = self.chosen_format(instruction, kind)?;
        let is_plain = instruction.encoding() == Encoding::Sdwa
            || instruction.modifiers(Field::Src0) == Default::default();
        let dword = match is_plain {
            true => self.source(instruction, 0, Type::I32)?,
            false if stem == "pk_" => {
                let half = self.source(instruction, 0, Type::I16)?;
                self.zext(Type::I32, half)
            }
            false => return None,
        };
        let mut widened = |index| {
            let single = self.widen_byte(kind, dword, index);
            if ty == Type::F32 { single } else { self.fconvert(ty, single) }
        };
        if stem.is_empty() {
            let wide = widened(number(instruction, Field::ByteSel));
            // A float would be clamped.
            return Some(if kind == NarrowFloat::Ue5m3 { self.bits_of(wide) } else { wide });
        }
        (stem == "pk_").then_some(())?;
        let [low, high] = [0, 1].map(widened).map(|it| self.bits_of(it));
        Some(self.join(low, high))
    }

    /// The bits of the nearest narrow float, as the mode has overflows.
    pub fn narrow_single(&mut self, format: NarrowFloat, single: Value) -> Option<Value> {
        let single = self.within_format(format, single)?;
        Some(self.narrow_code(format, single))
    }

    /// What a conversion rounds, once the mode has had its say on overflows.
    pub fn within_format(&mut self, format: NarrowFloat, mut single: Value) -> Option<Value> {
        if format.bits() == 8 && self.mode.saturates()? {
            let (size, largest) = (self.fabs(single), self.real(Type::F32, format.largest()));
            // AMD's guides have an infinity saturate, and its emulation has not always.
            self.assume_ordinary(|lifter| lifter.is_infinite(single));
            let is_beyond = self.fcmp(FloatCondition::Olt, largest, size);
            let limit = self.copysign(largest, single);
            single = self.select(is_beyond, limit, single);
        }
        if format == NarrowFloat::Ue5m3 {
            self.assume_ordinary(|lifter| {
                let [zero, largest] = [0.0, format.largest()].map(|it| lifter.real(Type::F32, it));
                let is_negative = lifter.fcmp(FloatCondition::Olt, single, zero);
                let is_beyond = lifter.fcmp(FloatCondition::Olt, largest, single);
                lifter.or(is_negative, is_beyond)
            });
        }
        Some(single)
    }

    /// `v_cvt_pk_fp8_f32`, and the same for `bf8` and from halves.
    pub fn narrow_pair(
        &mut self,
        instruction: &Instruction,
        kind: &str,
        from: &str,
    ) -> Option<Value> {
        let format = self.chosen_format(instruction, kind)?;
        let singles = if from == "f32" {
            self.sources(instruction, Type::F32)?
        } else {
            let is_plain = instruction.modifiers(Field::Src0) == Default::default()
                && instruction.register(Field::Src0).is_some();
            (is_plain && self.mode.flushing(Type::F16)? == Flushing::NONE).then_some(())?;
            let pair = self.source_bits(instruction, 0, 32)?;
            [0, 1].map(|index| {
                let half = self.piece(pair, Type::I16, index);
                self.widen_half(half)
            })
        };
        let [low, high] = singles.map(|single| {
            let byte = self.narrow_single(format, single)?;
            Some(self.trunc(Type::I8, byte))
        });
        Some(self.join(low?, high?))
    }

    /// `types` is such as `f32_fp8_bf8`.
    pub fn byte_dot(&mut self, instruction: &Instruction, types: &str) -> Option<Value> {
        let (left, right) = types.strip_prefix("f32_")?.split_once('_')?;
        let kinds = [self.narrow_format(left)?, self.narrow_format(right)?];
        let dwords = self.sources::<2>(instruction, Type::I32)?;
        let mut sum = self.source(instruction, 2, Type::F32)?;
        for index in 0..4 {
            let [a, b] = [0, 1].map(|place| self.widen_byte(kinds[place], dwords[place], index));
            sum = self.fma(a, b, sum);
        }
        Some(sum)
    }

    /// `v_dot2_f16_f16` and `v_dot2_bf16_bf16`, which sum in single precision.
    pub fn narrow_dot(&mut self, instruction: &Instruction, is_bfloat: bool) -> Option<Value> {
        let is_plain = |place: usize| instruction.modifiers(SOURCES[place]) == Default::default();
        (is_plain(0) && is_plain(1) && self.mode.rounds_as(super::mode::Mode::NEAREST))
            .then_some(())?;
        let pairs = [self.source_bits(instruction, 0, 32)?, self.source_bits(instruction, 1, 32)?];
        let addend = self.source(instruction, 2, Type::F16)?;
        let mut sum = self.widen(addend, is_bfloat);
        for index in 0..2 {
            let [a, b] = pairs.map(|pair| {
                let half = self.piece(pair, Type::I16, index);
                self.widen(half, is_bfloat)
            });
            sum = self.fma(a, b, sum);
        }
        if !is_bfloat {
            return Some(self.fconvert(Type::F16, sum));
        }
        (!self.mode.saturates()?).then_some(())?;
        let bfloat = self.narrow_code(NarrowFloat::Bf16, sum);
        Some(self.trunc(Type::I16, bfloat))
    }

    /// A 16-bit float as a single.
    pub fn widen(&mut self, half: Value, is_bfloat: bool) -> Value {
        if !is_bfloat {
            return self.widen_half(half);
        }
        let (zero, bits) = (self.constant(Type::I16, 0), self.bits_of(half));
        let dword = self.join(zero, bits);
        self.bitcast(Type::F32, dword)
    }
}
