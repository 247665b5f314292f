//! Finds the instruction that bytes begin with.

use crate::instruction::MAX_WORDS;
use crate::operand_code::Source;
use crate::tables::{self, Code, Opcode};
use crate::{Instruction, Target};

/// Decodes for one target. The tables are static, so making one costs nothing.
#[derive(Clone, Copy, Debug)]
pub struct Decoder {
    target: Target,
}

impl Decoder {
    pub fn new(target: Target) -> Self {
        Self { target }
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// The instruction at the start of `bytes`; `None` if there is none, or if it is cut short.
    pub fn decode(&self, bytes: &[u8]) -> Option<Instruction> {
        let mut words = [0; MAX_WORDS];
        for (word, chunk) in words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u32::from_le_bytes(*chunk);
        }
        tables::candidates(self.target, [words[0], words[1], words[2]])
            .filter_map(|opcode| self.accept(opcode, words))
            .find(|instruction| usize::from(instruction.size) <= bytes.len())
    }

    /// An instruction for each encoding that the target has, with zeros in all operand fields.
    pub fn samples(self) -> impl Iterator<Item = Instruction> {
        let opcodes = tables::opcodes_of(self.target).filter(move |it| it.exists_on(self.target));
        opcodes.filter_map(move |opcode| {
            let mut words = [0; MAX_WORDS];
            words[..3].copy_from_slice(&opcode.fixed_words());
            let markers = opcode.form().slots().filter(|slot| slot.code == Code::Dpp8Marker);
            markers.for_each(|slot| slot.insert(&mut words, 233));
            self.accept(opcode, words)
        })
    }

    /// `None` if an operand has a reserved value.
    fn accept(&self, opcode: Opcode, words: [u32; MAX_WORDS]) -> Option<Instruction> {
        let size = opcode.form().size;
        let mut instruction =
            Instruction { opcode, target: self.target, words, size, image_shape: None };
        let (mut uses_literal, mut holds_literal) = (false, false);
        for part in instruction.parts() {
            for slot in part.form().slots() {
                match slot.code {
                    Code::Number | Code::Signed16 | Code::Branch | Code::Version => {}
                    Code::Dpp8Marker if matches!(part.raw(slot), 233 | 234) => {}
                    Code::Dpp8Marker => return None,
                    Code::Literal => holds_literal = true,
                    _ => uses_literal |= part.source(slot)? == Source::Literal,
                }
            }
        }
        if uses_literal && !holds_literal {
            instruction.size += 4;
        }
        instruction.words[usize::from(instruction.size / 4)..].fill(0);
        instruction.image_shape = instruction.fit_image();
        Some(instruction)
    }
}
