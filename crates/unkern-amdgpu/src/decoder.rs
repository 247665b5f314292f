//! Finds the instruction that bytes begin with.

use crate::instruction::MAX_WORDS;
use crate::operand_code::Source;
use crate::tables::{self, Code, Opcode};
use crate::{Feature, Instruction, Target};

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
        self.readings(bytes).next()
    }

    /// Every description that the tables have of that instruction, best first.
    #[inline]
    pub(crate) fn readings(self, bytes: &[u8]) -> impl Iterator<Item = Instruction> {
        let mut words = [0; MAX_WORDS];
        for (word, chunk) in words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u32::from_le_bytes(*chunk);
        }
        tables::candidates(self.target, words)
            .filter_map(move |opcode| self.accept(opcode, words))
            .filter(|instruction| usize::from(instruction.size) <= bytes.len())
    }

    /// An instruction for each encoding that the target has, with zeros in all operand fields.
    pub fn samples(self) -> impl Iterator<Item = Instruction> {
        let opcodes = tables::opcodes_of(self.target).filter(move |it| it.exists_on(self.target));
        opcodes.filter_map(move |opcode| {
            let mut words = opcode.fixed_words();
            let markers = opcode.form().slots().filter(|slot| slot.code == Code::Dpp8Marker);
            markers.for_each(|slot| slot.insert(&mut words, 233));
            self.decode(words.map(u32::to_le_bytes).as_flattened())
        })
    }

    /// `None` if an operand has a reserved value.
    fn accept(&self, opcode: Opcode, words: [u32; MAX_WORDS]) -> Option<Instruction> {
        let mut instruction = Instruction::new(opcode, self.target, words);
        // In bytes: what operands ask for, and what the form already counts.
        let (mut wanted, mut held) = (0, 0);
        for part in instruction.parts() {
            for slot in part.form().slots() {
                match slot.code {
                    Code::Number | Code::Signed16 | Code::Branch | Code::Version => {}
                    Code::Dpp8Marker if matches!(part.raw(slot), 233 | 234) => {}
                    Code::Dpp8Marker => return None,
                    Code::Literal => held = 4,
                    Code::WideLiteral => held = 8,
                    _ => match part.source(slot)? {
                        Source::Literal => wanted = wanted.max(4),
                        Source::WideLiteral => wanted = 8,
                        Source::Register(register) => instruction.overruns |= register.end() > 256,
                        _ => {}
                    },
                }
            }
        }
        instruction.overruns =
            instruction.overruns && !self.target.has(Feature::Gfx1250Instructions);
        instruction.has_wide_literal = wanted.max(held) == 8;
        instruction.size += if held == 0 { wanted } else { 0 };
        if held == 4 && wanted == 8 || usize::from(instruction.size) > 4 * MAX_WORDS {
            return None;
        }
        instruction.words[usize::from(instruction.size / 4)..].fill(0);
        instruction.image_shape = instruction.fit_image();
        Some(instruction)
    }
}
