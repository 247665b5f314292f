//! Assembly text that `spirv-as --preserve-numeric-ids` turns back into the same instructions.

use std::fmt::Write;

use crate::grammar::{self, Count, Operand};
use crate::instruction::{Piece, set_bits, string_bytes};
use crate::{Id, Instruction, Module, op};

/// Where the opcodes line up.
const MARGIN: usize = 12;

impl Module {
    pub fn disassemble(&self) -> String {
        let header = self.header;
        let mut text = format!(
            "; SPIR-V\n; Version: {}\n; Generator: {:#010x}\n; Bound: {}\n; Schema: {}\n",
            self.version(),
            header.generator,
            header.bound,
            header.schema
        );
        let nodes = self.in_order();
        let mut lines: Vec<_> = nodes.iter().map(|&node| self.line(&self[node])).collect();
        // The assembler would take raw words for further operands of the instruction before them.
        for index in (1..lines.len()).rev() {
            if lines[index].is_none() && is_open_ended(&self[nodes[index - 1]]) {
                lines[index - 1] = None;
            }
        }
        for (node, line) in nodes.into_iter().zip(lines) {
            if self[node].op == op::Function {
                text.push('\n');
            }
            text += &line.unwrap_or_else(|| raw(&self[node]));
            if let Some(name) = self.name(self[node].id).filter(|name| !name.is_empty()) {
                let _ = write!(text, " ; {}", name.escape_debug());
            }
            text.push('\n');
        }
        text
    }

    /// `None` if only raw words can say it.
    fn line(&self, instruction: &Instruction) -> Option<String> {
        let name = grammar::instruction(instruction.op)?.name;
        let result =
            if instruction.id == 0 { String::new() } else { format!("%{} =", instruction.id) };
        let mut line = format!("{result:>MARGIN$} {name}");
        if instruction.ty != 0 {
            line += &format!(" %{}", instruction.ty);
        }
        let mut printable = true;
        let fits = self.walk(instruction, &mut |piece, range| match self
            .operand(piece, &instruction.args[range])
        {
            Some(operand) => line.extend([" ", &operand]),
            None => printable = false,
        });
        (fits && printable).then_some(line)
    }

    fn operand(&self, piece: Piece, words: &[u32]) -> Option<String> {
        Some(match piece {
            Piece::Id => format!("%{}", words[0]),
            Piece::Word => words[0].to_string(),
            Piece::Name(name) => name.to_owned(),
            Piece::Number(ty) => self.number(ty, words)?,
            Piece::Mask(table) if words[0] == 0 => {
                table.get(0).map_or("!0", |it| it.name).to_owned()
            }
            Piece::Mask(table) => {
                let names = set_bits(words[0]).map(|bit| Some(table.get(bit)?.name));
                names.collect::<Option<Vec<_>>>()?.join("|")
            }
            Piece::String => {
                let string = String::from_utf8(string_bytes(words)).ok()?;
                // The assembler has no escapes for what would steer a terminal.
                let steers = |it: char| {
                    (it.is_control() && !"\n\t".contains(it))
                        || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
                };
                (!string.replace("\r\n", "").contains(steers)).then_some(())?;
                format!("\"{}\"", string.replace('\\', "\\\\").replace('"', "\\\""))
            }
        })
    }

    fn number(&self, ty: Id, words: &[u32]) -> Option<String> {
        let ty = self.scalar(ty)?;
        let bits = words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
        let unused = 64 - ty.width;
        Some(match (ty.op, ty.width) {
            (op::TypeInt, _) if ty.signed => ((bits << unused) as i64 >> unused).to_string(),
            (op::TypeInt, _) => bits.to_string(),
            (_, 32) if f32::from_bits(bits as u32).is_normal() => {
                format!("{:?}", f32::from_bits(bits as u32))
            }
            (_, 64) if f64::from_bits(bits).is_normal() => format!("{:?}", f64::from_bits(bits)),
            (_, 16) => hex_float(bits, 5, 10),
            (_, 32) => hex_float(bits, 8, 23),
            (_, 64) => hex_float(bits, 11, 52),
            _ => return None,
        })
    }
}

/// The assembler reads an exponent one past the largest as infinity or NaN.
fn hex_float(bits: u64, exponent_bits: u32, fraction_bits: u32) -> String {
    let sign = if bits >> (exponent_bits + fraction_bits) & 1 == 1 { "-" } else { "" };
    let mut exponent = (bits >> fraction_bits & ((1 << exponent_bits) - 1)) as i32;
    let fraction_mask = (1 << fraction_bits) - 1;
    let mut fraction = bits & fraction_mask;
    if exponent == 0 {
        if fraction == 0 {
            return format!("{sign}0.0");
        }
        let shift = fraction_bits - fraction.ilog2();
        fraction = fraction << shift & fraction_mask;
        exponent = 1 - shift as i32;
    }
    let digits = fraction_bits.div_ceil(4) as usize;
    let fraction = fraction << (4 * digits as u32 - fraction_bits);
    format!("{sign}0x1.{fraction:0digits$x}p{:+}", exponent - ((1 << (exponent_bits - 1)) - 1))
}

fn is_open_ended(instruction: &Instruction) -> bool {
    let operands = grammar::instruction(instruction.op).map_or(&[][..], |it| &it.operands);
    operands.iter().any(|it| it.1 != Count::One || it.0 == Operand::Opcode)
}

/// Ids keep their `%`, so that the assembler counts them towards the bound.
fn raw(instruction: &Instruction) -> String {
    let mut words = Vec::new();
    instruction.encode(&mut words);
    let mut line = format!("{:MARGIN$} !{:#010x}", "", words[0]);
    let ids = words.len() - instruction.args.len();
    for (index, word) in words.iter().enumerate().skip(1) {
        let _ = write!(line, " {}{word}", if index < ids { '%' } else { '!' });
    }
    line
}
