//! `unkern disasm` for Hexagon: a line, or a JSON record, for each packet.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde::Serialize;
use unkern_hexagon::listing::{Item, Listing, Run};
use unkern_hexagon::{Access, Instruction, Operand, Packet, Register, Value, push_hex};

use super::File;
use crate::cli::failure::{Failure, Status};
use crate::cli::output::{Output, Sink};
use crate::cli::terminal::write_json_line;
use crate::text::Escaped;

const COMMENT_COLUMN: usize = 80;
const SPACES: &str =
    "                                                                                ";

#[derive(Serialize)]
struct PacketRecord<'a> {
    address: u32,
    size: usize,
    text: Option<&'a str>,
    section: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    invalid: Option<String>,
    ends_loop: [bool; 2],
    instructions: Vec<InstructionRecord>,
}

#[derive(Serialize)]
struct InstructionRecord {
    opcode: &'static str,
    text: String,
    address: u32,
    word: u32,
    /// The bits of the word that its opcode fixes.
    mask: u32,
    operands: Vec<OperandRecord>,
    implicit_reads: Vec<String>,
    implicit_writes: Vec<String>,
    conditional: bool,
    predicate: Option<PredicateRecord>,
    flow: Option<&'static str>,
    target: Option<u32>,
}

#[derive(Serialize)]
struct OperandRecord {
    kind: &'static str,
    value: serde_json::Value,
    access: &'static str,
    /// The bytes of the instruction's text that show it.
    spans: Vec<[usize; 2]>,
    mask: u32,
    scale: u8,
    extended: bool,
    new: bool,
    producer: Option<usize>,
}

#[derive(Serialize)]
struct PredicateRecord {
    register: String,
    negated: bool,
    new: bool,
    producer: Option<usize>,
}

impl File<'_> {
    pub fn disassemble(&self, is_json: bool, output: &Output) -> Result<Status, Failure> {
        let binary = self.binary()?;
        let mut starts = Vec::new();
        if !self.options.functions.is_empty() {
            let image = self.image()?;
            for name in &self.options.functions {
                starts.push(self.function(&image, name)?);
            }
        }
        let listing = Listing::new(&binary, &starts);
        if listing.runs().next().is_none() {
            return Err(self.input.failure("the file has no code"));
        }
        output.write(|out| match is_json {
            true => listing.runs().try_for_each(|run| write_json(out, &run)),
            false => {
                writeln!(out, "// hexagon")?;
                listing.runs().try_for_each(|run| write_text(out, &listing, &run))
            }
        })?;
        Ok(Status::Done)
    }
}

fn write_text(out: &mut Sink, listing: &Listing, run: &Run) -> io::Result<()> {
    if run.starts_region {
        writeln!(out, "\n// {}", Escaped(&run.region.name))?;
    }
    writeln!(out)?;
    run.labels.iter().try_for_each(|label| writeln!(out, "{}:", Escaped(&label.name)))?;
    let mut line = String::new();
    run.visit(|Item { address, bytes, packet }| {
        line.clear();
        line.push_str("    ");
        match packet {
            Ok(packet) => packet.print(&mut line),
            Err(_) => push_data(&mut line, bytes),
        }
        line.push_str(&SPACES[..COMMENT_COLUMN.saturating_sub(line.len())]);
        line.push_str(" // ");
        push_hex(&mut line, address, 6);
        line.push(':');
        for word in bytes.as_chunks().0 {
            line.push(' ');
            push_hex(&mut line, u32::from_le_bytes(*word), 8);
        }
        match packet {
            Ok(packet) => listing.mentions(run, packet, |name, offset| {
                let _ = match offset {
                    0 => write!(line, " <{}>", Escaped(name)),
                    ..0 => write!(line, " <{}-{:#x}>", Escaped(name), offset.unsigned_abs()),
                    _ => write!(line, " <{}+{offset:#x}>", Escaped(name)),
                };
            }),
            Err(cause) => _ = write!(line, " ({cause})"),
        }
        line.push('\n');
        out.write_all(line.as_bytes())
    })
}

fn push_data(line: &mut String, bytes: &[u8]) {
    let width = if bytes.len().is_multiple_of(4) { 4 } else { 1 };
    for (index, part) in bytes.chunks(width).enumerate() {
        line.push_str(match (index, width) {
            (0, 4) => ".word 0x",
            (0, _) => ".byte 0x",
            _ => ", 0x",
        });
        push_hex(
            line,
            part.iter().rev().fold(0, |bits, &it| bits << 8 | u32::from(it)),
            2 * width as u32,
        );
    }
}

fn write_json(out: &mut Sink, run: &Run) -> io::Result<()> {
    run.visit(|Item { address, bytes, packet }| {
        let (text, own) = (packet.ok().map(Packet::llvm_text), packet.ok());
        let record = PacketRecord {
            address,
            size: bytes.len(),
            text: text.as_deref(),
            section: &run.region.name,
            invalid: packet.err().map(|cause| cause.to_string()),
            ends_loop: own.map_or([false; 2], |it| it.ends_loop),
            instructions: own
                .iter()
                .flat_map(|it| &it.instructions)
                .map(instruction_record)
                .collect(),
        };
        write_json_line(out, &record)
    })
}

fn instruction_record(instruction: &Instruction) -> InstructionRecord {
    let (opcode, mut text) = (instruction.opcode(), String::new());
    let mut operands: Vec<_> = instruction.operands().map(operand_record).collect();
    instruction
        .print_with(&mut text, |index, span| operands[index].spans.push([span.start, span.end]));
    let names = |registers: &[Register]| registers.iter().map(Register::to_string).collect();
    InstructionRecord {
        opcode: opcode.name,
        text,
        address: instruction.address,
        word: instruction.word,
        mask: opcode.mask << instruction.shift,
        operands,
        implicit_reads: names(opcode.implicit_reads),
        implicit_writes: names(opcode.implicit_writes),
        conditional: instruction.is_conditional(),
        predicate: instruction.predicate().map(|it| PredicateRecord {
            register: it.register.to_string(),
            negated: it.is_negated,
            new: it.is_new,
            producer: instruction.predicate_producer(),
        }),
        flow: instruction.flow().map(|it| it.name()),
        target: instruction.target(),
    }
}

fn operand_record(operand: Operand) -> OperandRecord {
    let (kind, value) = match operand.value {
        Value::Register(register) => (register.class.name(), register.to_string().into()),
        Value::Signed(number) => ("signed", number.into()),
        Value::Unsigned(number) => ("unsigned", number.into()),
        Value::Target(address) => ("target", address.into()),
    };
    OperandRecord {
        kind,
        value,
        access: match operand.access {
            Access::Read => "read",
            Access::Write => "write",
            Access::Both => "both",
        },
        spans: Vec::new(),
        mask: operand.mask,
        scale: operand.scale,
        extended: operand.is_extended,
        new: operand.producer.is_some(),
        producer: operand.producer,
    }
}
