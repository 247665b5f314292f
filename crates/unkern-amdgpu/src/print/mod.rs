//! Prints instructions as LLVM 22 does.

pub(crate) mod control;
pub(crate) mod digits;
mod graphics;
mod lanes;
mod memory;
mod source;

use std::fmt::{self, Write};

use crate::tables::{Code, Slot, Style};
use crate::{Feature, Field, Instruction};

/// The names of the values of a `Style::Choice`.
pub(crate) fn choices(field: Field) -> &'static [&'static str] {
    match field {
        Field::MatrixAFmt | Field::MatrixBFmt => &[
            "MATRIX_FMT_FP8",
            "MATRIX_FMT_BF8",
            "MATRIX_FMT_FP6",
            "MATRIX_FMT_BF6",
            "MATRIX_FMT_FP4",
        ],
        Field::MatrixAScale | Field::MatrixBScale => &["MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1"],
        _ => &["MATRIX_SCALE_FMT_E8", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3"],
    }
}

impl Instruction {
    /// Appends the assembly text. A branch shows its offset field, as in LLVM, so the text is the
    /// same at every address; see [`branch_target`](Self::branch_target).
    pub fn print(&self, _address: u64, text: &mut String) {
        self.write(text).expect("writing to a string cannot fail");
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        if let Some([first, second]) = self.halves() {
            first.write(out)?;
            out.push_str(" :: ");
            return second.write(out);
        }
        out.push_str(self.mnemonic());
        let form = self.form();
        // Templates are ASCII, and most of their pieces are a byte or two long.
        let mut bytes = form.template.bytes();
        while let Some(byte) = bytes.next() {
            match (byte == b'$').then(|| bytes.next()).flatten().map(|it| form.lettered_slot(it)) {
                Some(slot) if slot.style == Style::Operand && slot.code != Code::Branch => {
                    source::operand(self, slot, out)?;
                }
                Some(slot) => self.write_slot(slot, out)?,
                None => out.push(char::from(byte & 0x7f)),
            }
        }
        Ok(())
    }

    pub(crate) fn write_slot(&self, slot: &Slot, out: &mut String) -> fmt::Result {
        let raw = self.raw(slot);
        let number = self.printed_number(slot).unwrap_or_default();
        let target = self.target;
        let decimal = |label: &str, number: i64, out: &mut String| {
            out.push_str(label);
            digits::decimal(number, out);
            Ok(())
        };
        let hexadecimal = |label: &str, number: i64, out: &mut String| {
            out.push_str(label);
            out.extend((number < 0).then_some('-'));
            digits::hexadecimal(number.unsigned_abs(), out);
            Ok(())
        };
        match slot.style {
            Style::Operand if slot.code == Code::Branch => decimal("", raw.into(), out),
            Style::Operand => source::operand(self, slot, out),
            Style::FloatModifiers | Style::IntegerModifiers => source::modified(self, slot, out),
            Style::SourceBits => source::bit_list(self, slot.field, out),
            Style::PermuteControl => source::permute_control(self, out),
            Style::ByteSelect => source::byte_select(self, out),
            Style::Flag(_)
            | Style::Optional(_)
            | Style::Choice(_)
            | Style::TruthTable
            | Style::Offset
            | Style::ChannelMask
            | Style::R128
            | Style::Swizzle
            | Style::MatrixNegation
            | Style::CachePolicy
                if number == 0 =>
            {
                Ok(())
            }
            Style::Flag(name) => write!(out, " {name}"),
            Style::Decimal(label) | Style::Optional(label) => decimal(label, number, out),
            Style::Choice(label) => match choices(slot.field).get(raw as usize) {
                Some(name) => write!(out, "{label}{name}"),
                None => decimal(label, number, out),
            },
            Style::TruthTable if raw <= 10 => decimal(" bitop3:", number, out),
            Style::TruthTable => hexadecimal(" bitop3:", number, out),
            Style::Offset => decimal(" offset:", number, out),
            Style::Hex(label) => hexadecimal(label, raw.into(), out),
            Style::Hex16 => hexadecimal("", raw.into(), out),
            Style::ScalarOffset(label) => hexadecimal(label, number, out),
            Style::OutputModifier => {
                out.write_str(["", " mul:2", " mul:4", " div:2"][raw as usize & 3])
            }
            Style::MatrixNegation => write_list(" neg:", (0..3).map(|bit| raw >> bit & 1), out),
            Style::SdwaSelect(label) => lanes::sdwa_select(label, raw, out),
            Style::SdwaUnused => lanes::sdwa_unused(raw, out),
            Style::Dpp8 => write_list("dpp8:", (0..8).map(|lane| raw >> (3 * lane) & 7), out),
            Style::DppControl => lanes::dpp_control(raw, target, out),
            Style::Swizzle => lanes::swizzle(raw, target, out),
            Style::AddressList => graphics::address_list(self, out),
            Style::ChannelMask => write!(out, " dmask:{raw:#x}"),
            Style::Dimension => graphics::dimension(raw, out),
            Style::R128 => {
                out.write_str(if target.has(Feature::R128IsA16) { " a16" } else { " r128" })
            }
            Style::ExportSource => graphics::export_source(self, slot.field, out),
            Style::ExportTarget => graphics::export_target(raw, target, out),
            Style::Channel => out.write_str([".x", ".y", ".z", ".w"][raw as usize & 3]),
            Style::Parameter => graphics::parameter(raw, out),
            Style::BufferFormat => memory::buffer_format(raw, target, out),
            Style::CachePolicy => memory::cache_policy(self, raw, out),
            Style::Delay => control::delay(raw, out),
            Style::DependencyCounters => control::dependency_counters(raw, target, out),
            Style::HardwareRegister => control::hardware_register(raw, target, out),
            Style::IndexMode => control::index_mode(raw, out),
            Style::Message => control::message(raw, target, out),
            Style::Version => control::version(raw, out),
            Style::WaitCounters => control::wait_counters(raw, target, out),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text)?;
        formatter.pad(&text)
    }
}

/// Writes `label[1,2,3]`.
fn write_list(label: &str, values: impl IntoIterator<Item = u32>, out: &mut String) -> fmt::Result {
    write!(out, "{label}[")?;
    write_joined(values, ",", out)?;
    out.write_char(']')
}

fn write_joined(
    items: impl IntoIterator<Item = impl fmt::Display>,
    separator: &str,
    out: &mut String,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        write!(out, "{}{item}", if index == 0 { "" } else { separator })
    })
}
