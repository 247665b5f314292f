//! Buffer accesses on gfx125x, whose descriptors have 57 bits of address and then 45 of size.

use unkern_ir::{Build, Emit, Requirement, Space, Type, Value};

use super::buffer::Swizzle;
use super::facts::{Descriptor, descriptor_field};
use super::lifter::Lifter;
use super::memory::{Access, Bounds, access_bytes, aligned_offset};
use crate::{Encoding, Field, Instruction};

/// These are bits of the fourth dword.
const SWIZZLES: u32 = 1 << 28;
const CHECKS_RECORD: u32 = 1 << 29;
const TYPE_BITS: u32 = 3 << 30;
const STRIDE_SHIFT: u32 = 12;
const STRIDE_SCALE_SHIFT: u32 = 26;

impl Lifter<'_> {
    /// Swizzling and a check of the record have semantics only where they are known.
    pub fn wide_buffer_access(
        &mut self,
        instruction: &Instruction,
        known: Descriptor,
    ) -> Option<Access> {
        let descriptor = instruction.register(descriptor_field(instruction)?)?;
        let (offset, bytes) = (aligned_offset(instruction), access_bytes(instruction)?);
        let &[low, upper, middle, control] = &self.all_dwords(descriptor, false)?[..] else {
            return None;
        };
        let control = known.control.map_or(control, |bits| self.word(bits));
        let high = self.and_with(upper, 0x1ff_ffff);
        let (pointer, size) = (self.join(low, high), self.size_of([upper, middle, control]));
        let mut within = self.constant(Type::I64, offset.try_into().ok()?);
        let scalar =
            self.term(instruction, Field::Soffset)?.map(|it| self.aligned(instruction, it));
        let [index, vector] = self.index_and_offset(instruction)?;
        for term in [scalar, vector].into_iter().flatten() {
            let term = self.zext(Type::I64, term);
            within = self.add(term, within);
        }
        let mut access = self.plain_access(instruction, Space::Global, pointer, 0);
        if instruction.encoding() == Encoding::Smem {
            // A stride would multiply the size.
            let stride = self.field_at(false, control, STRIDE_SHIFT, 14);
            self.expect_zero(access, stride)?;
            let pointer = self.aligned(instruction, pointer);
            let bounds = Some(Bounds { start: within, size });
            return Some(Access { base: self.add(pointer, within), bounds, ..access });
        }
        let layout = known.control.unwrap_or(0) & (SWIZZLES | CHECKS_RECORD);
        let others =
            self.and_with(control, ((TYPE_BITS | SWIZZLES | CHECKS_RECORD) ^ layout).into());
        self.expect_zero(access, others)?;
        let stride = self.scaled_stride(control);
        if layout & SWIZZLES != 0 {
            // Nothing is checked against the size here.
            let swizzle = Swizzle { within, element: 16, group: 32 };
            let misaligned = self.and_with(within, 3);
            let misaligned = self.trunc(Type::I32, misaligned);
            self.expect_zero(access, misaligned)?;
            let start = self.start_of_swizzled(index?, stride, swizzle);
            return Some(Access {
                base: self.add(pointer, start),
                swizzle: Some(swizzle),
                ..access
            });
        }
        let record = index.map(|index| self.wide_product(index, stride));
        let start = record.map_or(within, |it| self.add(it, within));
        let mut bounds = Bounds { start, size };
        if layout & CHECKS_RECORD != 0 {
            let stride = self.zext(Type::I64, stride);
            let end = record.map_or(stride, |it| self.add(it, stride));
            bounds.size = self.umin(size, end);
        }
        access.base = self.add(pointer, start);
        if index.is_some() {
            return Some(Access { bounds: Some(bounds), ..access });
        }
        let end = self.plus(start, bytes.into());
        let is_inside = self.ule(end, bounds.size);
        // AMD's guide checks each dword, and its hardware has been seen to drop one more.
        if bytes > 4 {
            self.assume(
                Requirement::WholeAccesses,
                "an access across the end of its buffer",
                |lifter| {
                    let starts_inside = lifter.ult(start, bounds.size);
                    lifter.xor(starts_inside, is_inside)
                },
            );
        }
        Some(Access { is_inside: Some(is_inside), ..access })
    }

    /// The size is spread over a descriptor's last three dwords.
    fn size_of(&mut self, [upper, middle, control]: [Value; 3]) -> Value {
        let (units, top) = (self.shr_by(false, upper, 25), self.and_with(control, 0x3f));
        let (rest, units) = (self.join(middle, top), self.zext(Type::I64, units));
        let rest = self.shl_by(rest, 7);
        self.or(rest, units)
    }

    /// Two bits multiply the stride by 1, 4, 8 or 32.
    fn scaled_stride(&mut self, control: Value) -> Value {
        let scale = self.field_at(false, control, STRIDE_SCALE_SHIFT, 2);
        let (place, shifts) = (self.shl_by(scale, 2), self.word(0x5320));
        let shift = self.lshr(shifts, place);
        let (stride, shift) =
            (self.field_at(false, control, STRIDE_SHIFT, 14), self.and_with(shift, 15));
        self.shl(stride, shift)
    }
}
