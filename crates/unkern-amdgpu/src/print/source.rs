//! Prints registers, constants and their modifiers.

use std::fmt::{self, Write};

use super::{digits, write_list};
use crate::modifiers::{ABS, NEG, OP_SEL, OP_SEL_HI, SEXT};
use crate::operand_code::{INLINE_FLOATS, InlineFloat, Source};
use crate::tables::{Code, Slot, Style, flag};
use crate::{Field, Instruction, OperandType, RegisterFile};

pub fn operand(instruction: &Instruction, slot: &Slot, out: &mut String) -> fmt::Result {
    let value_type = slot.value_type;
    match instruction.source(slot) {
        Some(Source::Register(register)) => {
            let half = match slot.code {
                Code::Half(_) if instruction.names_high_half(slot.field) => ".h",
                Code::SelectedHalf | Code::Half(true) if register.file != RegisterFile::Vgpr => "",
                Code::SelectedHalf if instruction.selects_high_half(slot.field) => ".h",
                Code::SelectedHalf | Code::Half(true) => ".l",
                _ => "",
            };
            register.print(out);
            if !half.is_empty() {
                out.push_str(half);
            }
            Ok(())
        }
        Some(Source::Integer(value)) => {
            digits::decimal(value.into(), out);
            Ok(())
        }
        Some(Source::Float(value)) => constant(value.bits(value_type), value_type, out),
        Some(literal) if let Some(wrapper) = wrapper(instruction, literal, value_type) => {
            write!(out, "{wrapper}({:#x})", instruction.literal())
        }
        Some(Source::Literal) if value_type == OperandType::F64 => {
            constant(instruction.literal() << 32, value_type, out)
        }
        Some(_) if slot.code == Code::WideLiteral => {
            hexadecimal(instruction.literal(), value_type, out)
        }
        Some(_) => constant(instruction.literal(), value_type, out),
        None => constant(instruction.raw(slot).into(), OperandType::I32, out),
    }
}

/// What marks a literal that an assembler would otherwise make shorter.
fn wrapper(
    instruction: &Instruction,
    source: Source,
    value_type: OperandType,
) -> Option<&'static str> {
    let bits = || instruction.literal();
    match source {
        Source::WideLiteral => (bits() >> 32 == 0).then_some("lit64"),
        Source::Literal if value_type != OperandType::F64 => {
            inline(bits(), value_type).map(|_| "lit")
        }
        _ => None,
    }
}

enum Inline {
    Integer(i64),
    Float(&'static InlineFloat),
}

/// The inline constant that has these bits.
fn inline(bits: u64, value_type: OperandType) -> Option<Inline> {
    use OperandType::*;
    let (integer, float_bits) = match value_type {
        F16 | Bf16 => (i64::from(bits as i16), bits & 0xffff),
        I64 | F64 => (bits as i64, bits),
        _ => (i64::from(bits as i32), bits & 0xffff_ffff),
    };
    if (-16..=64).contains(&integer) {
        return Some(Inline::Integer(integer));
    }
    let float_type = if value_type == I16 { F32 } else { value_type };
    INLINE_FLOATS.iter().find(|float| float.bits(float_type) == float_bits).map(Inline::Float)
}

/// A value that an inline constant could hold prints as that constant.
fn constant(bits: u64, value_type: OperandType, out: &mut String) -> fmt::Result {
    match (inline(bits, value_type), value_type) {
        (Some(Inline::Integer(integer)), _) => write!(out, "{integer}"),
        (Some(Inline::Float(float)), OperandType::I64 | OperandType::F64) if bits as u32 != 0 => {
            write!(out, "{}309189532", float.text)
        }
        (Some(Inline::Float(float)), _) => out.write_str(float.text),
        (None, _) => hexadecimal(bits, value_type, out),
    }
}

fn hexadecimal(bits: u64, value_type: OperandType, out: &mut String) -> fmt::Result {
    use OperandType::*;
    let shown = match value_type {
        I16 | F16 => bits & 0xffff,
        F64 if bits as u32 == 0 => bits >> 32,
        I64 | F64 => bits,
        _ => bits & 0xffff_ffff,
    };
    digits::hexadecimal(shown, out);
    Ok(())
}

/// Prints a source inside the modifiers that `slot` holds.
pub fn modified(instruction: &Instruction, slot: &Slot, out: &mut String) -> fmt::Result {
    let pair = Field::SOURCES.iter().find(|(_, modifiers)| *modifiers == slot.field);
    let Some(source) = pair.and_then(|(source, _)| instruction.form().slot(*source)) else {
        return Ok(());
    };
    let bits = instruction.raw(slot);
    if bits & (NEG | ABS | SEXT) == 0 {
        return operand(instruction, source, out);
    }
    // Before a bare number, a minus would be its sign.
    let takes_minus = instruction.source(source).is_some_and(|it| {
        matches!(it, Source::Register(_)) || wrapper(instruction, it, source.value_type).is_some()
    });
    let (open, close) = match (slot.style, bits & NEG != 0, bits & ABS != 0) {
        (Style::IntegerModifiers, ..) if bits & SEXT != 0 => ("sext(", ")"),
        (Style::IntegerModifiers, ..) | (_, false, false) => ("", ""),
        (_, true, true) => ("-|", "|"),
        (_, false, true) => ("|", "|"),
        (_, true, false) if takes_minus => ("-", ""),
        (_, true, false) => ("neg(", ")"),
    };
    out.push_str(open);
    operand(instruction, source, out)?;
    out.write_str(close)
}

/// Prints `op_sel`, `op_sel_hi`, `neg_lo` or `neg_hi`, unless it has its default value.
pub fn bit_list(instruction: &Instruction, field: Field, out: &mut String) -> fmt::Result {
    let form = instruction.form();
    let (label, mask) = match field {
        Field::OpSel => (" op_sel:", OP_SEL),
        Field::OpSelHi => (" op_sel_hi:", OP_SEL_HI),
        Field::NegLo => (" neg_lo:", NEG),
        _ => (" neg_hi:", ABS),
    };
    let has = |field| form.slot(field).is_some();
    let last = Field::SOURCES.iter().rposition(|(source, _)| form.has(flag::WMMA) || has(*source));
    let sources = Field::SOURCES.iter().take(last.map_or(0, |last| last + 1));
    let source_bits = sources.map(|(_, modifiers)| {
        form.slot(*modifiers).is_some_and(|slot| instruction.raw(slot) & mask != 0)
    });
    let destination_bit = (field == Field::OpSel
        && form.has(flag::DESTINATION_SELECT)
        && (has(Field::Vdst) || has(Field::Sdst)))
    .then(|| instruction.raw_field(Field::Src0Modifiers) & OP_SEL_HI != 0);
    let bits = source_bits.chain(destination_bit);
    let default = field == Field::OpSelHi && form.has(flag::PACKED);
    if bits.clone().all(|bit| bit == default) {
        return Ok(());
    }
    write_list(label, bits.map(u32::from), out)
}

/// `v_permlane*` keeps `fi` and `bound_ctrl` in the `op_sel` bits.
pub fn permute_control(instruction: &Instruction, out: &mut String) -> fmt::Result {
    let fields = [Field::Src0Modifiers, Field::Src1Modifiers];
    select_pair(fields.map(|field| instruction.raw_field(field) & OP_SEL), out)
}

/// Conversions from 8-bit floats choose their byte with two bits of one source.
pub fn byte_select(instruction: &Instruction, out: &mut String) -> fmt::Result {
    select_pair(
        [OP_SEL, OP_SEL_HI].map(|mask| instruction.raw_field(Field::Src0Modifiers) & mask),
        out,
    )
}

fn select_pair(bits: [u32; 2], out: &mut String) -> fmt::Result {
    if bits == [0, 0] { Ok(()) } else { write_list(" op_sel:", bits.map(|bit| bit.min(1)), out) }
}
