//! The binary form, in either byte order.

use crate::{Header, Instruction, MAX_ID, Module, Node, Section, grammar, op};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

#[derive(Debug, thiserror::Error)]
#[error("byte {offset:#x}: {cause}")]
pub struct ReadError {
    pub offset: usize,
    pub cause: String,
}

pub fn is_spirv(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC.to_le_bytes()) || bytes.starts_with(&MAGIC.to_be_bytes())
}

impl Module {
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        let fail = |word: usize, cause: &str| ReadError { offset: 4 * word, cause: cause.into() };
        if !is_spirv(bytes) {
            return Err(fail(0, "this is not a SPIR-V binary"));
        }
        let big_endian = bytes[0] == MAGIC.to_be_bytes()[0];
        let (chunks, rest) = bytes.as_chunks();
        let word = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let words: Vec<u32> = chunks.iter().copied().map(word).collect();
        let (&[_, version, generator, bound, schema, ..], []) = (&words[..], rest) else {
            return Err(fail(words.len(), "the SPIR-V module is cut short"));
        };
        let mut module = Self::new(Header { big_endian, version, generator, bound, schema });
        let mut open = Section::Preamble.node();
        let mut at = HEADER_WORDS;
        while let Some(&first) = words.get(at) {
            let length = (first >> 16) as usize;
            let operands = match words.get(at + 1..at + length) {
                _ if length == 0 => return Err(fail(at, "an instruction has a length of 0")),
                None => return Err(fail(at, "the file ends inside an instruction")),
                Some(operands) => operands,
            };
            let instruction = Instruction::decode(first as u16, operands)
                .ok_or_else(|| fail(at, "an instruction lacks its type or result"))?;
            let id = instruction.id;
            if id != 0 && (id >= bound || id > MAX_ID) {
                return Err(fail(at, &format!("%{id} is above the bound on ids")));
            } else if module.is_taken(id) {
                return Err(fail(at, &format!("%{id} is defined twice")));
            }
            open = module.place(open, instruction).map_err(|cause| fail(at, cause))?;
            at += length;
        }
        if module.function_of(open) != Node::NONE {
            return Err(fail(at, "the file ends inside a function"));
        }
        module.commit();
        Ok(module)
    }

    /// Appends the next instruction of a stream to `open`, and says what is open after it.
    pub fn place(&mut self, open: Node, instruction: Instruction) -> Result<Node, &'static str> {
        let function = self.function_of(open);
        let inside = function != Node::NONE;
        Ok(match instruction.op {
            op::Function if inside => return Err("a function starts inside another"),
            op::Function => self.append(Section::Functions.node(), instruction),
            op::Label | op::FunctionEnd if !inside => {
                return Err("a label or function end stands outside a function");
            }
            op::Label => self.append(function, instruction),
            op::FunctionEnd => {
                self.append(function, instruction);
                Section::Functions.node()
            }
            _ if inside => {
                let ends_block = instruction.is_terminator();
                self.append(open, instruction);
                if ends_block { function } else { open }
            }
            _ => {
                let section = open.max(section_of(&instruction).node());
                self.append(section, instruction);
                section
            }
        })
    }

    /// Every instruction under a node, in order.
    pub fn descendants(&self, node: Node) -> Vec<Node> {
        let mut nodes = Vec::new();
        let mut pending: Vec<Node> = self.children(node).iter().rev().copied().collect();
        while let Some(next) = pending.pop() {
            nodes.push(next);
            pending.extend(self.children(next).iter().rev());
        }
        nodes
    }

    pub fn in_order(&self) -> Vec<Node> {
        Section::ALL.iter().flat_map(|section| self.descendants(section.node())).collect()
    }

    /// Where an instruction starts in the binary form.
    pub(crate) fn offset_of(&self, node: Node) -> usize {
        let mut words = Vec::new();
        self.in_order()
            .into_iter()
            .take_while(|&it| it != node)
            .for_each(|it| self[it].encode(&mut words));
        4 * (HEADER_WORDS + words.len())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Header { big_endian, version, generator, bound, schema } = self.header;
        let mut words = vec![MAGIC, version, generator, bound, schema];
        for node in self.in_order() {
            self[node].encode(&mut words);
        }
        let bytes = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        words.into_iter().flat_map(bytes).collect()
    }
}

/// The earliest section that the instruction can stand in.
fn section_of(instruction: &Instruction) -> Section {
    let name = grammar::instruction(instruction.op).map_or("", |entry| entry.name);
    match instruction.op {
        _ if name.contains("Decorat") => Section::Annotations,
        op::String | op::ExtInstImport => Section::Preamble,
        op::Line | op::NoLine | op::TypeForwardPointer => Section::Globals,
        _ if instruction.id != 0 => Section::Globals,
        _ => Section::Preamble,
    }
}
