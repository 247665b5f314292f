//! The conversions of gfx950 and gfx125x between OCP's narrow floats and wider ones, with a scale.

use unkern_ir::{Build, Emit, FloatCondition, NarrowFloat, Requirement, Type, Value, Values};

use super::lifter::Lifter;
use super::mode::{Flushing, Mode};
use super::operands::{SOURCES, number};
use crate::{Field, Instruction, RegisterFile};

fn bits_in(name: &str) -> Option<u32> {
    name.trim_start_matches(char::is_alphabetic).parse().ok()
}

/// How many numbers a name such as `pk8_fp8_f32` converts, to which format and from which.
pub fn conversion_shape(name: &str) -> Option<(u32, &str, &str)> {
    Some(match name.split('_').collect::<Vec<_>>()[..] {
        [to, from] => (1, to, from),
        ["pk", to, from] => (2, to, from),
        ["pk8", to, from] => (8, to, from),
        ["pk16", to, from] => (16, to, from),
        ["pk32" | "2xpk16", to, from] => (32, to, from),
        _ => return None,
    })
}

impl Lifter<'_> {
    /// `name` is what follows `cvt_`, such as `scalef32_pk_f32_fp4`.
    pub fn convert_scaled(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let (kind, name) = name.split_once('_')?;
        let is_plain = self.operands.indices == [None; 4]
            && number(instruction, Field::Clamp) | number(instruction, Field::Omod) == 0
            && self.mode.rounds_as(Mode::NEAREST);
        is_plain.then_some(())?;
        let (count, to, from) = conversion_shape(name)?;
        let keeps_halves = self.mode.flushing(Type::F16)? == Flushing::NONE;
        (keeps_halves || !name.contains("f16")).then_some(())?;
        let scale = if kind == "scale" {
            self.shared_scale(instruction, bits_in(from)?)?
        } else {
            let last =
                if instruction.operand(Field::Src2).is_some() && from == "f32" { 2 } else { 1 };
            let scale = self.signed_single(instruction, last)?;
            self.exponent_field(scale)
        };
        let sources = self.scaled_sources(instruction, from, count)?;
        let convert = |source| match self.narrow_format(from) {
            Some(from) => self.widen_scaled(from, to, source, scale),
            None => self.narrow_scaled(from, self.narrow_format(to)?, source, scale),
        };
        let results: Values = sources.into_iter().map(convert).collect::<Option<_>>()?;
        self.write_elements(instruction, &results, bits_in(to)?)
    }

    /// Both halves of the wave take their scales from one half, as a WMMA has them.
    fn shared_scale(&mut self, instruction: &Instruction, bits: u32) -> Option<Value> {
        let choice = number(instruction, Field::ScaleSel);
        // The byte for the lower half, and how far on that for the upper half is.
        let (byte, step) = match (bits, choice) {
            (8, 0..8) => (choice & 2 | choice >> 2, 0),
            (8, 8 | 11) | (_, 0..4) => (choice & 2, 1),
            (_, 4..8) => (choice >> 1 & 1, 2),
            _ => return None,
        };
        let Some(register) =
            instruction.register(Field::Src1).filter(|it| it.file == RegisterFile::Vgpr)
        else {
            // Whether the other bytes of a scalar count is not established.
            let scales = self.source_bits(instruction, 1, 32)?;
            let is_even = self.known(scales).is_some_and(|it| it == it.rotate_left(8));
            return (is_even || byte + step == 0).then(|| self.and_with(scales, 0xff));
        };
        let (scales, lane, active) =
            (self.read_dword(register, 0, true)?, self.lane(), self.exec());
        let column = self.and_with(lane, 15);
        let holder = self.plus(column, i64::from(choice & 1) * 16);
        let (address, half) = (self.shl_by(holder, 2), self.shr_by(false, lane, 4));
        self.expect_active(address, "a scale from an idle lane");
        let (scales, distance) = (self.gather_lanes(address, scales, active), self.word(8 * step));
        let shift = self.mul(half, distance);
        let scales = self.lshr(scales, shift);
        Some(self.field_at(false, scales, 8 * byte, 8))
    }

    pub fn exponent_field(&mut self, single: Value) -> Value {
        let bits = self.bits_of(single);
        self.field_at(false, bits, 23, 8)
    }

    /// A source whose bit of `op_sel` means something else.
    pub fn signed_single(&mut self, instruction: &Instruction, place: usize) -> Option<Value> {
        let (bits, modifiers) =
            (self.source_bits(instruction, place, 32)?, instruction.modifiers(SOURCES[place]));
        let single = self.bitcast(Type::F32, bits);
        let single = if modifiers.abs { self.fabs(single) } else { single };
        Some(if modifiers.neg { self.fneg(single) } else { single })
    }

    /// The bits of each element, in a dword of its own.
    fn scaled_sources(
        &mut self,
        instruction: &Instruction,
        from: &str,
        count: u32,
    ) -> Option<Values> {
        let (bits, [first, second, _]) =
            (bits_in(from)?, SOURCES.map(|it| instruction.modifiers(it)));
        let chosen = u32::from(first.op_sel) + 2 * u32::from(second.op_sel);
        let start = chosen * bits * count;
        (chosen == 0 || start < 32).then_some(())?;
        if (bits, count) == (32, 2) {
            let single = |place| self.signed_single(instruction, place).map(|it| self.bits_of(it));
            return (0..2).map(single).collect();
        }
        let has_signs = first.neg || first.abs || bits == 32 && (second.neg || second.abs);
        (!has_signs).then_some(())?;
        let dwords = self.all_dwords(instruction.register(Field::Src0)?, false)?;
        if (bits, count) == (32, 32) {
            let others = self.all_dwords(instruction.register(Field::Src1)?, false)?;
            return Some(dwords.into_iter().zip(others).flat_map(<[Value; 2]>::from).collect());
        }
        let element = |index| {
            let (at, shift) = (((start + index * bits) / 32) as usize, (start + index * bits) % 32);
            let low_bits = bits.min(32 - shift);
            let low = self.field_at(false, *dwords.get(at)?, shift, low_bits);
            if low_bits == bits {
                return Some(low);
            }
            let high = self.field_at(false, *dwords.get(at + 1)?, 0, bits - low_bits);
            let high = self.shl_by(high, low_bits);
            Some(self.or(low, high))
        };
        (0..count).map(element).collect()
    }

    /// Less than a dword goes where `op_sel` or `byte_sel` says, and leaves the rest.
    pub fn write_elements(
        &mut self,
        instruction: &Instruction,
        elements: &[Value],
        bits: u32,
    ) -> Option<()> {
        let (destination, size) =
            (instruction.register(Field::Vdst)?, bits * elements.len() as u32);
        let (is_odd, is_high) =
            (instruction.modifiers(Field::Src2).op_sel, instruction.writes_high_half());
        (size == 8 || !is_odd && (size == 16 || !is_high)).then_some(())?;
        let start = match instruction.immediate(Field::ByteSel) {
            Some(byte) => 8 * byte as u32,
            None => 8 * u32::from(is_odd) + 16 * u32::from(is_high),
        };
        let mut dwords: Vec<Option<Value>> = vec![None; destination.dwords.into()];
        if size < 32 {
            let old = self.read(destination)?;
            dwords[0] = Some(self.and_with(old, !(((1 << size) - 1) << start)));
        }
        for (&element, index) in elements.iter().zip(0..) {
            let (at, shift) = (((start + index * bits) / 32) as usize, (start + index * bits) % 32);
            let low = self.shl_by(element, shift);
            let high = (shift + bits > 32).then(|| self.shr_by(false, element, 32 - shift));
            for (dword, part) in dwords.iter_mut().skip(at).zip([low].into_iter().chain(high)) {
                *dword = Some(dword.map_or(part, |earlier| self.or(earlier, part)));
            }
        }
        self.write_dwords(destination, &dwords.into_iter().collect::<Option<Values>>()?)
    }

    fn widen_scaled(
        &mut self,
        from: NarrowFloat,
        to: &str,
        code: Value,
        scale: Value,
    ) -> Option<Value> {
        let (number, exponent) = (self.narrow_value(from, code), self.plus(scale, -127));
        let scaled = self.times_power(number, exponent);
        if self.mode.flushing(Type::F32)?.outputs && to != "f16" {
            self.assume_ordinary(|lifter| {
                let zero = lifter.real(Type::F32, 0.0);
                let was_some = lifter.fcmp(FloatCondition::One, number, zero);
                let is_none = lifter.fcmp(FloatCondition::Oeq, scaled, zero);
                lifter.and(was_some, is_none)
            });
        }
        if to != "f32" && self.mode.saturates()? {
            self.assume_ordinary(|lifter| lifter.is_infinite(scaled));
        }
        let (is_nan, nan) = (self.equals(scale, 0xff), self.real(Type::F32, f64::NAN));
        let single = self.select(is_nan, nan, scaled);
        let result = match to {
            "f32" => single,
            "f16" => self.fconvert(Type::F16, single),
            _ => self.nearest_bfloat(single)?,
        };
        let result = self.bits_of(result);
        Some(self.extend(false, Type::I32, result))
    }

    fn narrow_scaled(
        &mut self,
        from: &str,
        to: NarrowFloat,
        source: Value,
        scale: Value,
    ) -> Option<Value> {
        let single = if from == "f32" {
            self.bitcast(Type::F32, source)
        } else {
            let half = self.trunc(Type::I16, source);
            self.widen(half, from == "bf16")
        };
        self.assume_narrowable(single, to)?;
        self.assume_ordinary(|lifter| lifter.equals(scale, 0xff));
        let one = self.word(127);
        let exponent = self.sub(one, scale);
        let scaled = self.times_power(single, exponent);
        self.narrow_single(to, scaled)
    }

    pub fn assume_narrowable(&mut self, single: Value, to: NarrowFloat) -> Option<()> {
        if to.bits() < 8 {
            self.assume_ordinary(|lifter| lifter.fcmp(FloatCondition::Uno, single, single));
        }
        self.assume_unflushed(single)
    }

    fn times_power(&mut self, single: Value, exponent: Value) -> Value {
        if self.known(exponent) == Some(0) { single } else { self.ldexp(single, exponent) }
    }

    /// For a conversion of which it is not documented whether it heeds a mode that flushes.
    pub fn assume_unflushed(&mut self, single: Value) -> Option<()> {
        if self.mode.flushing(Type::F32)? != Flushing::NONE && self.function.may_be_denormal(single)
        {
            self.assume_ordinary(|lifter| {
                let (bits, denormals) = (lifter.bits_of(single), lifter.word(0x7f_ffff));
                let size = lifter.and_with(bits, 0x7fff_ffff);
                let below = lifter.plus(size, -1);
                lifter.ult(below, denormals)
            });
        }
        Some(())
    }

    /// A run stops where a conversion has no documented result, and source requires that none does.
    pub fn assume_ordinary(&mut self, is_undocumented: impl FnOnce(&mut Self) -> Value) {
        let text = "a conversion whose result is not documented";
        self.assume(Requirement::OrdinaryConversions, text, is_undocumented);
    }

    /// Source has the requirement, and a run stops in a lane that breaks it.
    pub fn assume(
        &mut self,
        requirement: Requirement,
        otherwise: &str,
        breaks: impl FnOnce(&mut Self) -> Value,
    ) {
        self.requires.insert(requirement);
        if self.options.is_strict {
            let (breaks, active) = (breaks(self), self.exec());
            let (text, when) = (self.function.intern_symbol(otherwise), self.and(active, breaks));
            self.opaque(&[], text, when, &[]);
        }
    }
}
