//! Buffer accesses on gfx125x, whose descriptors have 57 bits of address and then 45 of size.

use unkern_ir::{Build, Emit, Requirement, Space, Type};

use super::facts::Descriptor;
use super::lifter::Lifter;
use super::memory::{Access, access_bytes};
use super::operands::number;
use crate::{Field, Instruction};

/// In the fourth dword: swizzling, a check against the stride, and the type.
const LAYOUT_BITS: i64 = 0xf << 28;

impl Lifter<'_> {
    /// `None` for all but a vector access to a plain array of bytes.
    pub fn wide_buffer_access(
        &mut self,
        instruction: &Instruction,
        known: Descriptor,
    ) -> Option<Access> {
        let (descriptor, bytes) = (instruction.register(Field::Srsrc)?, access_bytes(instruction)?);
        let offset = instruction.immediate(Field::Offset).filter(|&it| it >= 0)?;
        (number(instruction, Field::Idxen) == 0).then_some(())?;
        let &[low, upper, middle, control] = &self.all_dwords(descriptor, false)?[..] else {
            return None;
        };
        let control = known.control.map_or(control, |bits| self.word(bits));
        let mut start = self.constant(Type::I64, offset as u128);
        for field in [Field::Soffset, Field::Vaddr] {
            if let Some(term) = self.term(instruction, field)? {
                let term = self.zext(Type::I64, term);
                start = self.add(term, start);
            }
        }
        let (high, units) = (self.and_with(upper, 0x1ff_ffff), self.shr_by(false, upper, 25));
        let (pointer, top) = (self.join(low, high), self.and_with(control, 0x3f));
        let (rest, units) = (self.join(middle, top), self.zext(Type::I64, units));
        let rest = self.shl_by(rest, 7);
        let (size, end) = (self.or(rest, units), self.plus(start, bytes.into()));
        let is_inside = self.ule(end, size);
        // AMD's guide checks each dword, and its hardware has been seen to drop one more.
        if bytes > 4 {
            self.assume(
                Requirement::WholeAccesses,
                "an access across the end of its buffer",
                |lifter| {
                    let starts_inside = lifter.ult(start, size);
                    lifter.xor(starts_inside, is_inside)
                },
            );
        }
        let address = self.add(pointer, start);
        let access = self.plain_access(instruction, Space::Global, address, 0);
        let layout = self.and_with(control, LAYOUT_BITS);
        self.expect_zero(access, layout)?;
        Some(Access { is_inside: Some(is_inside), ..access })
    }
}
