//! A decoded instruction and its operands.

use std::fmt;

use crate::image::ImageShape;
use crate::operand_code::{self, ACCUMULATOR, LITERAL, Source, VCC, VGPR, WIDE_LITERAL};
use crate::tables::{Code, Form, Opcode, Slot};
use crate::{Encoding, Feature, Field, Generation, Operand, OperandType, Register, Target};

pub(crate) const MAX_WORDS: usize = 5;
/// In a `Code::Half` vector register.
pub(crate) const HIGH_HALF: u32 = 128;

/// One instruction. It holds its own words, and reads operands from them on demand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Instruction {
    pub(crate) opcode: Opcode,
    pub(crate) target: Target,
    pub(crate) words: [u32; MAX_WORDS],
    pub(crate) size: u8,
    pub(crate) image_shape: Option<ImageShape>,
    pub(crate) has_wide_literal: bool,
    /// Whether a range runs on past `v255`, on a processor that has no more.
    pub(crate) overruns: bool,
    /// What `s_set_vgpr_msb` has set: for three sources and the destination, two more bits of a
    /// vector register's number.
    pub(crate) banks: u8,
}

impl Instruction {
    /// Without the size of a literal that the form does not count.
    pub(crate) fn new(opcode: Opcode, target: Target, words: [u32; MAX_WORDS]) -> Self {
        let size = opcode.form().size;
        Self {
            opcode,
            target,
            words,
            size,
            image_shape: None,
            has_wide_literal: false,
            overruns: false,
            banks: 0,
        }
    }

    /// In bytes, with any literal: 4 to 20.
    pub fn size(&self) -> u32 {
        self.size.into()
    }

    /// The encoding.
    pub fn bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).take(self.size.into()).collect()
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// The assembler's name on this processor, without `_e32`, `_e64`, `_sdwa` or `_dpp`.
    pub fn mnemonic(&self) -> &'static str {
        self.opcode.mnemonic()
    }

    /// What the instruction does, under one name for all generations, encodings and addressing modes.
    ///
    /// It is the lower-case name of LLVM's pseudo instruction without its suffixes, and mostly the
    /// gfx9 mnemonic:
    ///
    /// | Operation | Mnemonics |
    /// | --- | --- |
    /// | `s_load_dwordx2`, `global_load_ubyte`, `ds_read_b32` | also `s_load_b64`, `global_load_u8`, `ds_load_b32` |
    /// | `s_andn2_b32`, `v_ffbh_u32` | also `s_and_not1_b32`, `v_clz_i32_u32` |
    /// | `v_add_u32` (no carry) | gfx9 `v_add_u32`, `v_add_nc_u32` |
    /// | `v_add_co_u32` (carry out) | gfx8 `v_add_u32`, `v_add_co_u32` |
    /// | `v_addc_u32` (carry in and out) | `v_addc_u32`, `v_addc_co_u32`, `v_add_co_ci_u32` |
    /// | `global_atomic_add` | with or without a result; see [`Field::Vdst`] |
    /// | `v_mad_f16`, `v_fma_f16` | also gfx9's `*_legacy_f16`, which clear the high half |
    /// | `v_dual` | any VOPD pair; see [`halves`](Self::halves) |
    pub fn operation(&self) -> &'static str {
        self.opcode.operation()
    }

    pub fn encoding(&self) -> Encoding {
        self.form().encoding
    }

    /// The two halves of a VOPD pair, as ordinary instructions (`v_mul_f32` with `Vdst`, `Src0` and
    /// `Src1`, say) that have the pair's size. Both read their sources before either writes. The pair
    /// itself has no operands.
    pub fn halves(&self) -> Option<[Self; 2]> {
        Some(self.opcode.halves()?.map(|opcode| Self { opcode, ..*self }))
    }

    /// A register or a constant, before any [`modifiers`](Self::modifiers). `None` if the instruction
    /// lacks the field (the text may say `off`), or if the field is a plain number.
    pub fn operand(&self, field: Field) -> Option<Operand> {
        let slot = self.form().slot(field)?;
        let value_type = self.constant_type(slot);
        let width = match value_type {
            OperandType::I64 | OperandType::F64 => u64::MAX,
            _ if value_type.is_16_bit() => 0xffff,
            _ => 0xffff_ffff,
        };
        Some(match self.source(slot)? {
            Source::Register(register) => Operand::Register(register),
            Source::Integer(value) => Operand::Inline(i64::from(value) as u64 & width),
            // An integer op reads the low half of the single.
            Source::Float(value) if value_type == OperandType::I16 => {
                Operand::Inline(value.bits(OperandType::F32) & width)
            }
            Source::Float(value) => Operand::Inline(value.bits(value_type)),
            Source::WideLiteral if width == u64::MAX => Operand::Literal(self.literal()),
            // What other operands see of a 64-bit literal is not documented.
            _ if self.has_wide_literal => return None,
            Source::Literal | Source::WideLiteral => Operand::Literal(match value_type {
                OperandType::F64 => self.literal() << 32,
                OperandType::I64 if self.operation().contains("_i64") => {
                    i64::from(self.literal() as i32) as u64
                }
                _ => self.literal() & width,
            }),
        })
    }

    /// The [`operand`](Self::operand), if it is a register.
    pub fn register(&self, field: Field) -> Option<Register> {
        self.operand(field)?.register()
    }

    /// How the operation reads an [`operand`](Self::operand); `None` where that is `None`.
    pub fn operand_type(&self, field: Field) -> Option<OperandType> {
        let slot = self.form().slot(field)?;
        self.source(slot).map(|_| slot.value_type)
    }

    /// A plain number, such as an offset or a control bit. `None` if the encoding lacks the field,
    /// which for offsets and flags means the same as zero.
    pub fn immediate(&self, field: Field) -> Option<i64> {
        let is_buffer = matches!(self.encoding(), Encoding::Mubuf | Encoding::Mtbuf);
        match field {
            // These are part of the opcode, so only the text has them.
            Field::Offen => is_buffer.then(|| self.form().template.contains("offen").into()),
            Field::Idxen => is_buffer.then(|| self.form().template.contains("idxen").into()),
            Field::Addr64 => is_buffer.then(|| self.form().template.contains("addr64").into()),
            Field::Glc if self.target.generation() < Generation::Gfx12 => {
                Some(self.immediate(Field::Cpol)? & 1)
            }
            Field::OpSel | Field::OpSelHi | Field::NegLo | Field::NegHi => {
                self.form().slot(field).map(|_| self.source_bits(field))
            }
            _ => self.number(self.form().slot(field)?),
        }
    }

    /// Where a direct branch or call at `address` goes.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        let slot = self.form().slot(Field::Simm16).filter(|slot| slot.code == Code::Branch)?;
        Some(address.wrapping_add_signed(4 + 4 * self.number(slot)?))
    }

    pub(crate) fn form(&self) -> &'static Form {
        self.opcode.form()
    }

    /// The halves of a pair, or else the instruction itself.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Self> + use<> {
        let (parts, count) = self.halves().map_or(([*self; 2], 1), |halves| (halves, 2));
        parts.into_iter().take(count)
    }

    pub(crate) fn raw(&self, slot: &Slot) -> u32 {
        slot.extract(&self.words)
    }

    /// The value of a field, or zero if there is none.
    pub(crate) fn raw_field(&self, field: Field) -> u32 {
        self.form().slot(field).map_or(0, |slot| self.raw(slot))
    }

    /// All operands share one literal, in the last word or the last two.
    pub(crate) fn literal(&self) -> u64 {
        let from_end = |count: u8| u64::from(self.words[usize::from(self.size / 4 - count)]);
        if self.has_wide_literal { from_end(1) << 32 | from_end(2) } else { from_end(1) }
    }

    /// In bytes, if there is one.
    pub(crate) fn literal_size(&self) -> u32 {
        4 << u32::from(self.has_wide_literal)
    }

    /// The type that gives a constant its width.
    pub(crate) fn constant_type(&self, slot: &Slot) -> OperandType {
        match slot.value_type {
            OperandType::Mask if self.target.wave_size() == 64 => OperandType::I64,
            value_type => value_type,
        }
    }

    pub(crate) fn source(&self, slot: &Slot) -> Option<Source> {
        let raw = self.raw(slot);
        let (code, dwords) = match slot.code {
            Code::Source(dwords) => (raw, dwords),
            Code::Data(dwords) if self.target.has(Feature::Gfx90aInstructions) => (raw, dwords),
            Code::Data(dwords) => (raw & !ACCUMULATOR, dwords),
            Code::Half(_) if raw & VGPR != 0 => (raw & !HIGH_HALF, 1),
            Code::Half(_) | Code::SelectedHalf => (raw, 1),
            Code::Factor(dwords) => (raw, dwords * self.element_bits(slot.field) / 8),
            Code::Mask => (raw, self.target.mask_dwords()),
            Code::SdwaSource if raw ^ VGPR == LITERAL => return None,
            Code::SdwaSource => (raw ^ VGPR, 1),
            Code::SdwaMask => {
                (if raw & 128 == 0 { VCC } else { raw & 127 }, self.target.mask_dwords())
            }
            Code::SecondDestination => (raw | !self.words[1] >> 24 & 1, 1),
            Code::Literal => (LITERAL, 1),
            Code::WideLiteral => (WIDE_LITERAL, 2),
            Code::Number | Code::Signed16 | Code::Branch | Code::Version | Code::Dpp8Marker => {
                return None;
            }
        };
        let dwords = match self.image_shape {
            Some(shape) => shape.dwords(slot.field, dwords)?,
            None => dwords,
        };
        let source = operand_code::decode(code, dwords, self.target);
        if self.banks == 0 { source } else { source.map(|it| self.in_bank(slot.field, it)) }
    }

    /// The width of the elements of a factor whose format is an operand.
    pub(crate) fn element_bits(&self, factor: Field) -> u8 {
        let fields = match factor {
            Field::Src0 => [Field::Cbsz, Field::MatrixAFmt],
            _ => [Field::Blgp, Field::MatrixBFmt],
        };
        match self.raw_field(fields[0]) | self.raw_field(fields[1]) {
            2 | 3 => 6,
            4 => 4,
            _ => 8,
        }
    }

    pub(crate) fn number(&self, slot: &Slot) -> Option<i64> {
        let raw = self.raw(slot);
        match slot.code {
            Code::Number if slot.field == Field::Offset => Some(self.offset(raw)),
            Code::Number if slot.field == Field::Gds && !self.target.has(Feature::Gds) => Some(0),
            Code::Number | Code::Version => Some(raw.into()),
            Code::Signed16 | Code::Branch => Some((raw as i16).into()),
            Code::Dpp8Marker => Some((raw == 234).into()),
            _ => None,
        }
    }

    /// The same, but before gfx8 the text counts a scalar offset in dwords.
    pub(crate) fn printed_number(&self, slot: &Slot) -> Option<i64> {
        let is_scaled =
            self.encoding() == Encoding::Smem && self.target.generation() < Generation::Gfx8;
        if is_scaled { Some(self.raw(slot).into()) } else { self.number(slot) }
    }

    fn offset(&self, raw: u32) -> i64 {
        let signed = |bits: u32| i64::from((raw << (32 - bits)) as i32 >> (32 - bits));
        match (self.encoding(), self.target.generation()) {
            (Encoding::Ds, _) => raw.into(),
            (_, Generation::Gfx12) => signed(24),
            (Encoding::Smem, Generation::Gfx6 | Generation::Gfx7) => 4 * i64::from(raw),
            (Encoding::Smem, Generation::Gfx8) => (raw & 0xf_ffff).into(),
            (Encoding::Smem, _) => signed(21),
            (Encoding::Global | Encoding::Scratch, Generation::Gfx10) => signed(12),
            (Encoding::Global | Encoding::Scratch, _) => signed(13),
            _ => raw.into(),
        }
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
