//! The conversions that round up or down as a seed decides.

use unkern_ir::eval::stochastic::Conversion;
use unkern_ir::{Build, Emit, Keyword, MatrixElement, NarrowFloat, Type, Values};

use super::lifter::Lifter;
use super::mode::Flushing;
use super::operands::{SOURCES, number};
use super::scaled::conversion_shape;
use crate::{Encoding, Field, Instruction};

impl Lifter<'_> {
    /// `name` is what follows `cvt_`, such as `sr_fp8_f32` or `scalef32_sr_pk_fp4_f16`.
    pub fn convert_stochastic(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let (scaling, name) = name.split_once("sr_")?;
        let ((count, to, from), scaled) = (conversion_shape(name)?, !scaling.is_empty());
        let to = match to {
            "f16" => NarrowFloat::E5m10,
            "bf16" => NarrowFloat::Bf16,
            _ => self.chosen_format(instruction, to)?,
        };
        let from = MatrixElement::from_name(from)?;
        // Two singles have an operand each, unless the third is a scale.
        let seed = if count == 2 && !scaled { 2 } else { 1 };
        let is_plain = instruction.encoding() == Encoding::Vop3
            && self.operands.indices == [None; 4]
            && number(instruction, Field::Omod) == 0
            && (number(instruction, Field::Clamp) == 0 || to == NarrowFloat::Ue5m3)
            && instruction.modifiers(SOURCES[seed]) == Default::default()
            && (!name.contains("f16") || self.mode.flushing(Type::F16)? == Flushing::NONE);
        // Source has no way to ask for the mode, and only a lone single can be bounded ahead.
        let is_bounded = to.bits() < 8 || to.bits() == 8 && !scaled && from == MatrixElement::F32;
        (is_plain && (is_bounded || !self.mode.saturates()?)).then_some(())?;
        let conversion = Conversion { from, to, count, scaled };
        let sources = self.stochastic_sources(instruction, conversion)?;
        let seed = self.source_bits(instruction, seed, 32)?;
        let mut scale = self.real(Type::F32, 1.0);
        if scaled {
            scale = self.signed_single(instruction, 2)?;
            self.assume_ordinary(|lifter| {
                let exponent = lifter.exponent_field(scale);
                lifter.equals(exponent, 0xff)
            });
        }
        let codes = self.stochastic_codes(
            conversion.result(),
            from,
            to,
            count,
            scaled,
            seed,
            scale,
            &sources,
        );
        let bits = count * to.bits();
        if bits <= 32 {
            return self.write_elements(instruction, &[codes], bits);
        }
        let dwords = self.dwords_of(codes);
        self.write_elements(instruction, &dwords[..bits as usize / 32], 32)
    }

    fn stochastic_sources(
        &mut self,
        instruction: &Instruction,
        Conversion { from, to, count, scaled }: Conversion,
    ) -> Option<Values> {
        let (is_single, modifiers) =
            (from == MatrixElement::F32, instruction.modifiers(Field::Src0));
        let mut sources: Values = match count {
            _ if is_single && (count == 1 || !scaled) => {
                let single = |place| self.source(instruction, place, Type::F32);
                (0..count as usize).map(single).collect::<Option<_>>()?
            }
            1 => {
                instruction.register(Field::Src0)?;
                let half = self.source(instruction, 0, Type::I16)?;
                Values::from_elem(self.zext(Type::I32, half), 1)
            }
            _ => {
                (modifiers == Default::default()).then_some(())?;
                self.all_dwords(instruction.register(Field::Src0)?, false)?
            }
        };
        for index in 0..count {
            let single = if is_single {
                let single = self.reinterpret(Type::F32, sources[index as usize]);
                sources[index as usize] = self.within_format(to, single)?;
                single
            } else {
                let half = self.piece(sources[index as usize / 2], Type::I16, index % 2);
                self.widen(half, from == MatrixElement::Bf16)
            };
            if scaled || to == NarrowFloat::Bf16 {
                self.assume_narrowable(single, to)?;
            }
        }
        Some(sources)
    }
}
