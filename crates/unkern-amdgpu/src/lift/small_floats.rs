//! 8-bit floats, and dot products with 16-bit results.

use unkern_ir::{Build, Emit, FloatCondition, Rounding, Type, Value};

use super::lifter::Lifter;
use super::operands::{SOURCES, number};
use crate::{Encoding, Feature, Field, Generation, Instruction};

impl Lifter<'_> {
    /// Whether 8-bit floats are those of gfx94x, known as FNUZ. All later processors have OCP's.
    pub fn has_unsigned_zero(&self) -> bool {
        self.target.generation() == Generation::Gfx9
            && !self.target.has(Feature::Gfx950Instructions)
    }

    /// `kind` is `fp8` or `bf8`. Either becomes a half by a shift, up to a power of two.
    pub fn widen_byte(&mut self, kind: &str, dword: Value, index: u32) -> Value {
        self.mode.keep_halves();
        let byte = self.field_at(false, dword, 8 * index, 8);
        let (is_wide, is_fnuz) = (kind == "bf8", self.has_unsigned_zero());
        let (sign, rest) = (self.and_with(byte, 0x80), self.and_with(byte, 0x7f));
        let half = if is_wide && is_fnuz {
            // Its highest exponent holds numbers too, so that one is taken a step lower.
            let (top, lowered) = (self.word(0x7c), self.plus(rest, -4));
            let is_top = self.ule(top, rest);
            let rest = self.select(is_top, lowered, rest);
            let (whole, half) = (self.real(Type::F32, 1.0), self.real(Type::F32, 0.5));
            (self.shl_by(rest, 8), self.select(is_top, whole, half))
        } else {
            let scale = if is_wide { 1 } else { 256 >> u32::from(is_fnuz) };
            (self.shl_by(rest, if is_wide { 8 } else { 7 }), self.real(Type::F32, scale.into()))
        };
        let sign = self.shl_by(sign, 8);
        let bits = self.or(sign, half.0);
        let bits = self.trunc(Type::I16, bits);
        let number = self.widen_half(bits);
        let number = self.fmul(number, half.1);
        let is_nan = match (is_fnuz, is_wide) {
            (true, _) => self.equals(byte, 0x80),
            (false, false) => self.equals(rest, 0x7f),
            (false, true) => return number,
        };
        let nan = self.real(Type::F32, f64::NAN);
        self.select(is_nan, nan, number)
    }

    /// `v_cvt_f32_fp8`, `v_cvt_pk_f32_fp8`, and the same for `bf8`. `name` follows `cvt_`.
    pub fn convert_bytes(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let (stem, kind) = name.split_once("f32_").filter(|it| matches!(it.1, "fp8" | "bf8"))?;
        // There, `clamp` asks for a format with five bits of exponent and no sign.
        (!self.is_gfx1250() || number(instruction, Field::Clamp) == 0).then_some(())?;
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
        if stem.is_empty() {
            return Some(self.widen_byte(kind, dword, number(instruction, Field::ByteSel)));
        }
        (stem == "pk_").then_some(())?;
        let [low, high] = [0, 1].map(|index| {
            let single = self.widen_byte(kind, dword, index);
            self.bits_of(single)
        });
        Some(self.join(low, high))
    }

    /// The magnitude of the nearest float with so many bits of mantissa, and no highest exponent.
    pub fn nearest_code(&mut self, single: Value, (kept, bias): (u32, i32)) -> Value {
        let dropped = 23 - kept;
        let size = self.fabs(single);
        let bits = self.bits_of(size);
        let odd = self.field_at(false, bits, dropped, 1);
        let rebased = self.plus(bits, (1 << (dropped - 1)) - 1 - (i64::from(127 - bias) << 23));
        let rounded = self.add(rebased, odd);
        let normal = self.shr_by(false, rounded, dropped);
        let steps = self.real(Type::F32, 2_f64.powi(bias - 1 + kept as i32));
        let steps = self.fmul(size, steps);
        let steps = self.round(Rounding::Nearest, steps);
        let (denormal, least_normal) =
            (self.ftou(Type::I32, steps), self.word(((128 - bias) as u32) << 23));
        let is_denormal = self.ult(bits, least_normal);
        self.select(is_denormal, denormal, normal)
    }

    /// The nearest 8-bit float. What is too large becomes NaN, or infinity if `kind` has one.
    pub fn narrow_single(&mut self, kind: &str, single: Value) -> Value {
        let (is_wide, is_fnuz) = (kind == "bf8", self.has_unsigned_zero());
        let (kept, bias) = if is_wide { (2, 15) } else { (3, 7) };
        let code = self.nearest_code(single, (kept, bias + i32::from(is_fnuz)));
        let signed = self.bits_of(single);
        let sign = self.shr_by(false, signed, 24);
        let sign = self.and_with(sign, 0x80);
        if is_fnuz {
            let (byte, nan, is_zero) = (self.or(sign, code), self.word(0x80), self.equals(code, 0));
            let (byte, fits) = (self.select(is_zero, code, byte), self.ult(code, nan));
            return self.select(fits, byte, nan);
        }
        let (nan, past_all) = (self.word(0x7f), self.word(if is_wide { 0x7c } else { 0x7f }));
        let (code, is_nan) =
            (self.umin(code, past_all), self.fcmp(FloatCondition::Uno, single, single));
        let code = self.select(is_nan, nan, code);
        self.or(sign, code)
    }

    /// `v_cvt_pk_fp8_f32` and `v_cvt_pk_bf8_f32`.
    pub fn narrow_pair(&mut self, instruction: &Instruction, kind: &str) -> Option<Value> {
        let [low, high] = self.sources(instruction, Type::F32)?.map(|single| {
            let byte = self.narrow_single(kind, single);
            self.trunc(Type::I8, byte)
        });
        Some(self.join(low, high))
    }

    /// `types` is such as `f32_fp8_bf8`.
    pub fn byte_dot(&mut self, instruction: &Instruction, types: &str) -> Option<Value> {
        let kinds = <[&str; 2]>::from(types.strip_prefix("f32_")?.split_once('_')?);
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
        (is_plain(0) && is_plain(1) && self.mode.rounds_as(super::rounding::Mode::NEAREST))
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
        let bits = self.bits_of(sum);
        let (odd, raised) = (self.field_at(false, bits, 16, 1), self.plus(bits, 0x7fff));
        let rounded = self.add(raised, odd);
        Some(self.high(rounded))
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
