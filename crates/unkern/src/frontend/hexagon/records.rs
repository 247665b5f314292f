//! All that the decoder knows of a packet, as the record that `unkern disasm --json` prints.

use serde::{Serialize, Serializer};
use unkern_hexagon::{Access, Instruction, Invalid, Operand, Packet, Register, Value};

#[derive(Clone, Copy, Debug)]
pub struct PacketDetails<'a> {
    pub section: &'a str,
    pub packet: Result<&'a Packet, Invalid>,
}

/// The rest follows from the address and the bytes, which are compared beside this.
impl PartialEq for PacketDetails<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.section == other.section
    }
}

impl Eq for PacketDetails<'_> {}

#[derive(Serialize)]
struct PacketRecord<'a> {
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

impl Serialize for PacketDetails<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let instructions = self.packet.iter().flat_map(|it| &it.instructions);
        let record = PacketRecord {
            section: self.section,
            invalid: self.packet.err().map(|cause| cause.to_string()),
            ends_loop: self.packet.map_or([false; 2], |it| it.ends_loop),
            instructions: instructions.map(instruction_record).collect(),
        };
        record.serialize(serializer)
    }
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
