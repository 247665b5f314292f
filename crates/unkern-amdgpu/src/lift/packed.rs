//! Packed and mixed-precision arithmetic, and dot products.

use unkern_ir::{Build, Emit, Type, Value};

use super::arithmetic::Format;
use super::lifter::Lifter;
use super::operands::{Part, SOURCES};
use crate::{Field, Instruction, Operand, RegisterFile};

/// The inline constant 1 / (2 * pi).
const INVERSE_TURN_HALF: u64 = 0x3118;
const INVERSE_TURN_SINGLE: u32 = 0x3e22_f983;

impl Lifter<'_> {
    /// `name` is what follows `v_pk_`.
    pub fn packed(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let [low, high] = [false, true].map(|high| {
            if name == "mov_b32" {
                self.operands.part = Part::Packed { high: false };
                return self.source(instruction, high.into(), Type::I32);
            }
            self.operands.part = Part::Packed { high };
            let result = match name {
                "fmac_f16" => self.accumulate_half(instruction, high)?,
                _ if let Some(stem) = name.strip_suffix("_bf16") => {
                    self.bfloat_arithmetic(instruction, stem)?
                }
                _ => self.by_format(instruction, name)?,
            };
            self.finish(instruction, result)
        });
        Some(self.join(low?, high?))
    }

    /// `v_pk_fmac_f16` has no third source, and adds to its destination.
    fn accumulate_half(&mut self, instruction: &Instruction, high: bool) -> Option<Value> {
        let [a, b] = self.sources(instruction, Type::F16)?;
        let old = self.read(instruction.register(Field::Vdst)?)?;
        let old = self.piece(old, Type::I16, high.into());
        let old = self.bitcast(Type::F16, old);
        Some(self.fma(a, b, old))
    }

    /// The bits that one result reads, and whether `neg` and `abs` apply to them.
    pub fn packed_source(
        &mut self,
        instruction: &Instruction,
        place: usize,
        ty: Type,
        high: bool,
    ) -> Option<(Value, bool, bool)> {
        let modifiers = instruction.modifiers(SOURCES[place]);
        let has_selects = instruction.immediate(Field::OpSelHi).is_some();
        let (reads_high, negates) = match (has_selects, high) {
            (true, false) => (modifiers.op_sel, modifiers.neg),
            (true, true) => (modifiers.op_sel_hi, modifiers.neg_hi),
            (false, _) if modifiers == Default::default() => (high, false),
            (false, _) => return None,
        };
        // Only for pairs of halves in VOP3P do all processors agree on a constant's upper part.
        let is_agreed = match instruction.operand(SOURCES[place])? {
            // For pairs of singles, gfx125x reads one dword of a scalar pair.
            Operand::Register(it) if ty.bits() == 32 && self.is_gfx1250() => {
                it.file == RegisterFile::Vgpr
            }
            Operand::Register(_) | Operand::Inline(0) => true,
            Operand::Inline(_) => has_selects && ty.bits() == 16,
            Operand::Literal(_) => ty.bits() == 16,
        };
        (is_agreed || !reads_high).then_some(())?;
        let whole = self.source_bits(instruction, place, 2 * ty.bits())?;
        Some((self.piece(whole, ty.int(), reads_high.into()), negates, false))
    }

    /// `v_fma_mix*` and `v_mad_mix*`.
    pub fn mixed(&mut self, instruction: &Instruction, stem: &str, kind: &str) -> Option<Value> {
        self.operands.part = Part::Mixed;
        let [a, b, c] = self.sources(instruction, Type::F32)?;
        if matches!(kind, "mixlo_bf16" | "mixhi_bf16") {
            return self.fused_bfloat([a, b, c]);
        }
        let sum = self.multiply_add(stem, a, b, c);
        match kind {
            "mix_f32" | "mix_f32_bf16" => Some(sum),
            "mixlo_f16" | "mixhi_f16" => {
                let half = self.fconvert(Type::F16, sum);
                Some(if self.mode.saturates()? {
                    self.unless_infinite(half, &[a, b, c])
                } else {
                    half
                })
            }
            _ => None,
        }
    }

    pub fn mixed_source(&mut self, instruction: &Instruction, place: usize) -> Option<Value> {
        let modifiers = instruction.modifiers(SOURCES[place]);
        let is_bfloat = instruction.operation().ends_with("bf16");
        // The decoder takes every constant here for a 16-bit float.
        let dword = match instruction.operand(SOURCES[place])? {
            Operand::Inline(1..) if is_bfloat => return None,
            Operand::Literal(_) => {
                let end = self.address + u64::from(instruction.size());
                let bytes = self.program.object.image.bytes(end - 4, 4)?.first_chunk()?;
                self.word(u32::from_le_bytes(*bytes))
            }
            Operand::Inline(bits) if !modifiers.op_sel_hi => self.word(match bits {
                0..=64 | 0xfff0.. => bits as i16 as u32,
                INVERSE_TURN_HALF => INVERSE_TURN_SINGLE,
                _ => (Type::F16.real(bits.into()) as f32).to_bits(),
            }),
            Operand::Inline(1..) if modifiers.op_sel => return None,
            _ => self.source_bits(instruction, place, 32)?,
        };
        if !modifiers.op_sel_hi {
            return Some(dword);
        }
        let half = self.piece(dword, Type::I16, modifiers.op_sel.into());
        Some(self.widen(half, is_bfloat))
    }

    pub fn widen_half(&mut self, half: Value) -> Value {
        let half = self.reinterpret(Type::F16, half);
        self.fconvert(Type::F32, half)
    }

    /// `types` is such as `i32_i8`.
    pub fn dot(&mut self, instruction: &Instruction, family: &str, types: &str) -> Option<Value> {
        match types {
            "f32_f16" | "f32_bf16" => self.float_dot(instruction, types == "f32_bf16"),
            "i32_i16" | "u32_u16" | "i32_i8" | "u32_u8" | "i32_iu8" | "i32_i4" | "u32_u4"
            | "i32_iu4" => self.integer_dot(instruction, family[3..4].parse().ok()?, types),
            "f16_f16" | "bf16_bf16" => self.narrow_dot(instruction, types == "bf16_bf16"),
            _ => self.byte_dot(instruction, types),
        }
    }

    fn float_dot(&mut self, instruction: &Instruction, is_bfloat: bool) -> Option<Value> {
        let mut sum = self.source(instruction, 2, Type::F32)?;
        for high in [false, true] {
            self.operands.part = Part::Packed { high };
            let [a, b] = self.sources(instruction, Type::F16)?.map(|mut half| {
                if self.flushes_narrow_products() {
                    let bits = self.bits_of(half);
                    let bits = self.without_denormal(bits, is_bfloat);
                    half = self.bitcast(Type::F16, bits);
                }
                self.widen(half, is_bfloat)
            });
            sum = self.fma(a, b, sum);
        }
        Some(if self.flushes_narrow_products() { self.flush(sum) } else { sum })
    }

    fn integer_dot(&mut self, instruction: &Instruction, count: u32, types: &str) -> Option<Value> {
        let (signed, saturates) = (types.starts_with('i'), self.saturates(instruction));
        let working = if saturates { Type::I64 } else { Type::I32 };
        let addend = self.source(instruction, 2, Type::I32)?;
        let mut sum = self.extend(signed, working, addend);
        for index in 0..count {
            let [a, b] = [0, 1].map(|place| {
                let modifiers = instruction.modifiers(SOURCES[place]);
                let signed = if types.contains("iu") { modifiers.neg } else { signed };
                let element = if count == 2 {
                    self.operands.part = Part::Packed { high: index == 1 };
                    self.source(instruction, place, Type::I16)?
                } else {
                    (!modifiers.op_sel && (!modifiers.neg || types.contains("iu"))).then_some(())?;
                    let dword = self.source_bits(instruction, place, 32)?;
                    self.field_at(signed, dword, index * 32 / count, 32 / count)
                };
                Some(self.extend(signed, working, element))
            });
            let product = self.mul(a?, b?);
            sum = self.add(sum, product);
        }
        Some(if saturates { self.saturate(signed, sum, Format::integer(32, signed)) } else { sum })
    }
}
