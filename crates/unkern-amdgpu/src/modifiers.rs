//! What happens to a vector ALU operand on its way in or out.

use crate::instruction::HIGH_HALF;
use crate::operand_code::VGPR;
use crate::tables::{Code, Style, flag};
use crate::{Field, Generation, Instruction};

/// The bits of a `Src*Modifiers` field. Some have a second meaning in other encodings.
pub(crate) const NEG: u32 = 1;
pub(crate) const ABS: u32 = 2;
pub(crate) const OP_SEL: u32 = 4;
pub(crate) const OP_SEL_HI: u32 = 8;
pub(crate) const SEXT: u32 = 16;

/// Modifiers of one source. The part is selected first, then `abs` applies, then `neg`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceModifiers {
    /// Flips the sign; in a packed operation, for the low result (`neg_lo`). For `v_dot*_iu*` and
    /// integer WMMA it marks the source as signed.
    pub neg: bool,
    pub abs: bool,
    /// Extends the sign of the part that SDWA selects.
    pub sext: bool,
    /// Reads the high half; in a packed operation, for the low result. Also set for `v1.h`,
    /// and from gfx11 on for `op_sel` bits that the text leaves out. `v_permlane*` keeps `fi` here for
    /// `Src0` and `bound_ctrl` for `Src1`.
    pub op_sel: bool,
    /// VOP3P only: the high result reads the high half. For `v_*_mix*`: the source is an f16.
    pub op_sel_hi: bool,
    /// VOP3P only: flips the sign for the high result.
    pub neg_hi: bool,
}

impl Instruction {
    /// The modifiers of `Src0`, `Src1` or `Src2`; all clear for any other field.
    pub fn modifiers(&self, field: Field) -> SourceModifiers {
        let Some(number) = Field::SOURCES.iter().position(|(source, _)| *source == field) else {
            return SourceModifiers::default();
        };
        let slot = self.form().slot(Field::SOURCES[number].1);
        let (bits, style) = slot.map_or((0, Style::Operand), |slot| (self.raw(slot), slot.style));
        let is_vop3p = self.form().has(flag::VOP3P);
        let is_neg_hi = is_vop3p && style != Style::FloatModifiers;
        let is_integer = style == Style::IntegerModifiers;
        SourceModifiers {
            neg: bits & NEG != 0,
            abs: bits & ABS != 0 && !is_neg_hi && !is_integer,
            sext: bits & SEXT != 0,
            op_sel: bits & OP_SEL != 0
                || self.names_high_half(field)
                || self.selects_true16(field, number),
            op_sel_hi: is_vop3p && (bits & OP_SEL_HI != 0 || slot.is_none()),
            neg_hi: bits & ABS != 0 && is_neg_hi,
        }
    }

    /// Whether a 16-bit result goes to the high half of `Vdst`, by `op_sel` or as in `v1.h`.
    /// SDWA says so in [`Field::DstSel`], and `*_mixhi_*` and `*_d16_hi` in their names.
    pub fn writes_high_half(&self) -> bool {
        !self.form().has(flag::VOP3P) && self.raw_field(Field::Src0Modifiers) & OP_SEL_HI != 0
            || self.names_high_half(Field::Vdst)
            || self.selects_true16(Field::Vdst, 3)
    }

    pub(crate) fn names_high_half(&self, field: Field) -> bool {
        let slot = self.form().slot(field).filter(|slot| matches!(slot.code, Code::Half(_)));
        slot.is_some_and(|slot| self.raw(slot) & (VGPR | HIGH_HALF) == VGPR | HIGH_HALF)
    }

    /// Whether a `Code::SelectedHalf` is the high one.
    pub(crate) fn selects_high_half(&self, field: Field) -> bool {
        match Field::SOURCES.iter().find(|(source, _)| *source == field) {
            Some(&(_, modifiers)) => self.raw_field(modifiers) & OP_SEL != 0,
            None => self.raw_field(Field::Src0Modifiers) & OP_SEL_HI != 0,
        }
    }

    /// From gfx11 on, every 16-bit VOP3 operand obeys `op_sel`, even where LLVM ignores those bits.
    fn selects_true16(&self, field: Field, number: usize) -> bool {
        // An accumulator is the destination, and so is the same half.
        let is_accumulator = field == Field::Src2 && self.operation().starts_with("v_fmac");
        self.target.generation() >= Generation::Gfx11
            && self.form().has(flag::VOP3)
            && self.words[0] >> (11 + if is_accumulator { 3 } else { number }) & 1 != 0
            && self.takes_half(field)
    }

    fn takes_half(&self, field: Field) -> bool {
        // Without 16-bit registers, LLVM gives these two a 32-bit type.
        let is_mistyped = match field {
            Field::Src1 => self.operation().ends_with("_class_f16"),
            Field::Src2 => self.operation().starts_with("v_align"),
            _ => false,
        };
        is_mistyped || self.form().slot(field).is_some_and(|slot| slot.value_type.is_16_bit())
    }

    /// `OpSel`, `OpSelHi`, `NegLo` or `NegHi`, gathered from the sources.
    pub(crate) fn source_bits(&self, field: Field) -> i64 {
        let mut bits = i64::from(field == Field::OpSel && self.writes_high_half()) << 3;
        for (number, (source, _)) in Field::SOURCES.into_iter().enumerate() {
            let modifiers = self.modifiers(source);
            let set = match field {
                Field::OpSel => modifiers.op_sel,
                Field::OpSelHi => modifiers.op_sel_hi,
                Field::NegLo => modifiers.neg,
                _ => modifiers.neg_hi,
            };
            bits |= i64::from(set && self.form().slot(source).is_some()) << number;
        }
        bits
    }
}
