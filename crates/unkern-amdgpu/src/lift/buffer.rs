//! Accesses through a buffer descriptor, other than that of scratch memory.

use unkern_ir::{Build, Emit, Space, Type, Value};

use super::facts::{Descriptor, descriptor_field};
use super::lifter::Lifter;
use super::memory::{Access, Bounds, aligned_offset};
use super::operands::number;
use crate::{Encoding, Field, Generation, Instruction, Register};

/// In the top half of a descriptor's second dword.
const STRIDE_BITS: u16 = 0x3fff;
/// In its fourth dword: each lane's number is added to the index.
const ADD_LANE: u32 = 1 << 23;
/// Also there: the format, without which the buffer is not bound.
const FORMAT_BITS: u32 = 0x7f << 12;
/// At its start, three bits say what each component reads: here x, y, z and w.
const IN_ORDER: u32 = 0o7654;
/// From gfx10 on, two bits that say what is checked against the size.
const CHECK_SHIFT: u32 = 28;

impl Lifter<'_> {
    /// `None` unless enough of the descriptor is known to tell that the buffer is a plain array.
    pub fn buffer_access(
        &mut self,
        instruction: &Instruction,
        known: Descriptor,
    ) -> Option<Access> {
        // The descriptors of gfx125x have another layout.
        let descriptor =
            instruction.register(descriptor_field(instruction)?).filter(|_| !self.is_gfx1250())?;
        let dwords =
            |first, dwords| Register::new(descriptor.file, descriptor.first + first, dwords);
        let is_set = |field| number(instruction, field) != 0;
        let generation = self.target.generation();
        let pointer = self.read(dwords(0, 2))?;
        let pointer = self.aligned(instruction, pointer);
        let scalar =
            self.term(instruction, Field::Soffset)?.map(|it| self.aligned(instruction, it));
        let offset = aligned_offset(instruction);
        let mut access = self.plain_access(instruction, Space::Global, pointer, offset);
        let has_address = instruction.operand(Field::Vaddr).is_some();
        // These stand in for the global instructions that gfx6 lacks. The descriptor starts with a
        // whole pointer, whose top bits are zero.
        let is_whole_memory = known.size == Some(u32::MAX) && known.control.is_some_and(is_plain);
        if is_set(Field::Addr64) || generation < Generation::Gfx8 && is_whole_memory && !has_address
        {
            let is_plain =
                known.top.is_none_or(|top| top == 0) && known.control.is_none_or(is_plain);
            let vector = self.term(instruction, Field::Vaddr).filter(|_| is_plain)?;
            access.base = self.moved(pointer, [vector, scalar]);
            return Some(access);
        }
        // A scalar access only looks at the address, the stride and the size.
        let control = match instruction.encoding() {
            Encoding::Smem => 3 << CHECK_SHIFT,
            _ => known.control.filter(|&control| is_plain(control))?,
        };
        // The bits above the stride switch swizzling on.
        let stride = u32::from(known.top.filter(|top| top & !STRIDE_BITS == 0)?);
        let mut vector = |field, dword| match is_set(field) {
            true => self.read_dword(instruction.register(Field::Vaddr)?, dword, false).map(Some),
            false => Some(None),
        };
        let index = vector(Field::Idxen, 0)?;
        let within = vector(Field::Offen, is_set(Field::Idxen).into())?;
        let size = self.read(dwords(2, 1))?;
        let check = if generation >= Generation::Gfx10 { control >> CHECK_SHIFT & 3 } else { 3 };
        match (check, index) {
            (3, None) if stride == 0 => {
                let within = within.unwrap_or_else(|| self.word(0));
                let start = self.plus(within, offset);
                let start = self.zext(Type::I64, start);
                let start = self.moved(start, [scalar, None]);
                let size = self.zext(Type::I64, size);
                access.bounds = Some(Bounds { start, size });
            }
            // gfx8 counts the size of such a buffer in bytes, and the others in records.
            (1 | 3, Some(index))
                if stride > 0
                    && generation != Generation::Gfx8
                    && (check == 1) == (generation >= Generation::Gfx10) =>
            {
                let is_inside = self.ult(index, size);
                access.is_inside = Some(is_inside);
            }
            _ => return None,
        }
        let stride = self.word(stride);
        let record = index.map(|index| self.mul(index, stride));
        // The vector offset and the instruction's wrap round together.
        let within = within.map(|within| self.plus(within, std::mem::take(&mut access.offset)));
        if known.top != Some(0) {
            let address_bits = self.constant(Type::I64, (1 << 48) - 1);
            access.base = self.and(pointer, address_bits);
        }
        access.base = self.moved(access.base, [scalar, record]);
        access.base = self.moved(access.base, [within, None]);
        Some(access)
    }

    /// Whether a formatted access just moves one dword for each of its `parts`, such as `xyz`.
    pub fn is_unconverted(
        &self,
        instruction: &Instruction,
        known: Descriptor,
        parts: &str,
    ) -> bool {
        let (count, control) = (parts.len(), known.control.unwrap_or(0));
        let generation = self.target.generation();
        let (format, is_in_order) = match instruction.immediate(Field::Format) {
            Some(format) => (format as u32, true),
            None => {
                let (format, is_old) = (control >> 12 & 0x7f, generation < Generation::Gfx10);
                let differing = (control ^ IN_ORDER) & !(u32::MAX << (3 * count.min(4)));
                (if is_old { format >> 3 | (format & 7) << 4 } else { format }, differing == 0)
            }
        };
        let is_whole = |index: usize| match generation {
            Generation::Gfx10 => format.wrapping_sub([20, 62, 72, 75][index]) < 3,
            Generation::Gfx11 | Generation::Gfx12 => {
                format.wrapping_sub([20, 48, 58, 61][index]) < 3
            }
            _ => format & 15 == [4, 11, 13, 14][index] && matches!(format >> 4, 4 | 5 | 7),
        };
        "xyzw".starts_with(parts) && is_in_order && count.checked_sub(1).is_some_and(is_whole)
    }

    fn moved(&mut self, address: Value, terms: [Option<Value>; 2]) -> Value {
        terms.into_iter().flatten().fold(address, |sum, term| {
            let term = self.resize(Type::I64, term);
            self.add(sum, term)
        })
    }
}

fn is_plain(control: u32) -> bool {
    control & ADD_LANE == 0 && control & FORMAT_BITS != 0
}
