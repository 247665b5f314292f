//! The instructions of gfx125x on integers of four bits.

use unkern_ir::{Build, Emit, Type, Value, Values};

use super::lifter::Lifter;
use super::operands::{SOURCES, number};
use crate::{Field, Instruction};

impl Lifter<'_> {
    /// `v_perm_pk16_*` has 16 indices into a table, whose high part is the first source.
    pub fn look_up_nibbles(&mut self, instruction: &Instruction) -> Option<()> {
        let is_plain = SOURCES.iter().all(|&it| instruction.modifiers(it) == Default::default());
        (is_plain && number(instruction, Field::Clamp) == 0).then_some(())?;
        let bits = 2 * u32::from(instruction.register(Field::Vdst)?.dwords);
        let low = self.source_bits(instruction, 1, if bits == 4 { 32 } else { 64 })?;
        let mut high = self.source_bits(instruction, 0, if bits == 8 { 64 } else { 32 })?;
        if bits == 6 {
            // The last eight entries start at bit 48.
            let (rest, top) = (self.shr_by(false, low, 48), self.zext(Type::I64, high));
            let top = self.shl_by(top, 16);
            high = self.or(top, rest);
        }
        let indices = self.source_bits(instruction, 2, 64)?;
        let indices = self.dwords(indices);
        let entry = |at: u32| {
            let dword = indices[at as usize / 8];
            let (index, top) = (self.field_at(false, dword, at % 8 * 4, 3), 8 << (at % 8 * 4));
            let (top, shift) = (self.and_with(dword, top), self.times(index, bits));
            let is_high = self.differs(top, 0);
            let half = self.select(is_high, high, low);
            let entry = self.lshr(half, shift);
            let entry = self.resize(Type::I32, entry);
            self.field_at(false, entry, 0, bits)
        };
        let entries: Values = (0..16).map(entry).collect();
        self.write_elements(instruction, &entries, bits)
    }

    /// `name` is `pk4_i4_i8` or `pk4_u4_u8`.
    pub fn saturate_to_nibbles(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let (bytes, signed) = (self.source(instruction, 0, Type::I32)?, name.ends_with("i8"));
        let [least, most] = if signed { [-8, 7] } else { [0, 15] }.map(|it| self.like(bytes, it));
        let nibbles = [0, 1, 2, 3].map(|at| {
            let byte = self.field_at(signed, bytes, 8 * at, 8);
            let raised = self.smax(byte, least);
            let nearest = self.smin(raised, most);
            let nibble = self.and_with(nearest, 15);
            self.shl_by(nibble, 4 * at)
        });
        let all = nibbles.into_iter().reduce(|all, it| self.or(all, it))?;
        Some(self.trunc(Type::I16, all))
    }
}
