//! Conversions.

use unkern_ir::{Build, Emit, Rounding, Type, Value};

use super::arithmetic::Format;
use super::lifter::Lifter;
use super::mode::Mode;
use crate::{Field, Instruction};

impl Lifter<'_> {
    /// `name` is what follows `cvt_`.
    pub fn convert(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        if let Some(byte) = name.strip_prefix("f32_ubyte") {
            let dword = self.source(instruction, 0, Type::I32)?;
            let byte = self.field_at(false, dword, 8 * byte.parse::<u32>().ok()?, 8);
            return Some(self.uitof(Type::F32, byte));
        }
        if name == "off_f32_i4" {
            let dword = self.source(instruction, 0, Type::I32)?;
            let sixteenths = self.field_at(true, dword, 0, 4);
            let (whole, step) = (self.sitof(Type::F32, sixteenths), self.real(Type::F32, 0.0625));
            return Some(self.fmul(whole, step));
        }
        if matches!(name, "pk_u8_f32" | "pkaccum_u8_f32") {
            return self.insert_byte(instruction);
        }
        let (rest, from) = Format::split(name)?;
        let (manner, to) = Format::split(rest).or_else(|| Some(("", Format::parse(rest)?)))?;
        if manner == "hi" {
            let dword = self.source(instruction, 0, Type::I32)?;
            let half = self.high(dword);
            let half = self.bitcast(Type::F16, half);
            return self.converted("", half, from, to);
        }
        let Some(manner) = manner.strip_prefix("pk") else {
            let value = self.source(instruction, 0, from.ty)?;
            return self.converted(manner, value, from, to);
        };
        (to.ty.bits() == 16).then_some(())?;
        // `v_cvt_pk_f16_f32` does not follow the mode.
        (name != "pk_f16_f32" || self.mode.rounds_as(Mode::NEAREST)).then_some(())?;
        let [low, high] = self.sources(instruction, from.ty)?.map(|value| {
            let half = self.converted(manner.trim_start_matches('_'), value, from, to)?;
            Some(self.bits_of(half))
        });
        Some(self.join(low?, high?))
    }

    /// Rounds a single to a byte, and puts that in the third source, or else in the destination.
    fn insert_byte(&mut self, instruction: &Instruction) -> Option<Value> {
        self.mode.rounds_as(Mode::NEAREST).then_some(())?;
        let single = self.source(instruction, 0, Type::F32)?;
        let whole = self.round(Rounding::Nearest, single);
        let (number, ones) = (self.ftou(Type::I32, whole), self.word(0xff));
        let (byte, place) = (self.umin(number, ones), self.source(instruction, 1, Type::I32)?);
        let old = match instruction.operand(Field::Src2) {
            Some(_) => self.source(instruction, 2, Type::I32)?,
            None => self.read(instruction.register(Field::Vdst)?)?,
        };
        let place = self.and_with(place, 3);
        let shift = self.shl_by(place, 3);
        let (mask, raised) = (self.shl(ones, shift), self.shl(byte, shift));
        let others = self.not(mask);
        let kept = self.and(old, others);
        Some(self.or(kept, raised))
    }

    fn converted(&mut self, manner: &str, value: Value, from: Format, to: Format) -> Option<Value> {
        Some(match (manner, from.ty.is_float(), to.ty.is_float()) {
            ("", true, true) => self.fconvert(to.ty, value),
            ("rtz", true, true) => self.fconvert_with(to.ty, Rounding::Zero, value),
            ("", false, true) if from.signed => self.sitof(to.ty, value),
            ("", false, true) => self.uitof(to.ty, value),
            ("", true, false) if to.signed => self.ftos(to.ty, value),
            ("", true, false) => self.ftou(to.ty, value),
            ("", false, false) if to.ty.bits() < from.ty.bits() => {
                self.saturate(from.signed, value, to)
            }
            ("", false, false) => self.extend(from.signed, to.ty, value),
            ("flr", true, false) => {
                let whole = self.round(Rounding::Down, value);
                self.ftos(to.ty, whole)
            }
            ("rpi", true, false) => {
                let half = self.real(from.ty, 0.5);
                let raised = self.fadd(value, half);
                self.converted("flr", raised, from, to)?
            }
            ("norm", true, false) => self.normalized(value, to),
            _ => return None,
        })
    }

    /// Maps 1.0 to the largest integer, and NaN to zero.
    fn normalized(&mut self, mut value: Value, to: Format) -> Value {
        if self.type_of(value) == Type::F16 {
            value = self.fconvert(Type::F32, value);
        }
        let largest = (to.ty.mask() >> u32::from(to.signed)) as i64;
        let scale = self.real(Type::F32, largest as f64);
        let scaled = self.fmul(value, scale);
        let whole = self.round(Rounding::Nearest, scaled);
        if !to.signed {
            return self.ftou(to.ty, whole);
        }
        let number = self.ftos(to.ty, whole);
        let smallest = self.like(number, -largest);
        self.smax(number, smallest)
    }
}
