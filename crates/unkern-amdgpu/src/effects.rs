//! What an instruction reads and writes, for treating it as opaque.

use crate::operand_code::Source;
use crate::tables::flag;
use crate::{Encoding, Field, Generation, Instruction, Register, RegisterFile};

/// Each register that can be implicit, with the flags for reading and for writing it.
const IMPLICIT: [(RegisterFile, u32, u32); 6] = [
    (RegisterFile::Exec, flag::READS_EXEC, flag::WRITES_EXEC),
    (RegisterFile::Vcc, flag::READS_VCC, flag::WRITES_VCC),
    (RegisterFile::Scc, flag::READS_SCC, flag::WRITES_SCC),
    (RegisterFile::M0, flag::READS_M0, flag::WRITES_M0),
    (RegisterFile::Mode, flag::READS_MODE, flag::WRITES_MODE),
    (RegisterFile::FlatScratch, flag::READS_FLAT_SCR, 0),
];

impl Instruction {
    /// Every register that may be read, explicit ones first; a register can appear twice.
    ///
    /// It includes `exec`, `mode`, `m0` and the like, and a destination that is only partly written.
    /// `null` is left out. `*_movrel*` and GPR indexing add `m0` to the registers that are listed.
    pub fn reads(&self) -> impl Iterator<Item = Register> + use<> {
        self.parts().flat_map(|part| {
            let kept = part.register(Field::Vdst).filter(|_| part.keeps_part_of_destination());
            part.explicit(false).chain(kept).chain(part.implicit(false))
        })
    }

    /// Every register that may be written, explicit ones first. `null` is left out.
    pub fn writes(&self) -> impl Iterator<Item = Register> + use<> {
        self.parts().flat_map(|part| part.explicit(true).chain(part.implicit(true)))
    }

    pub fn may_load(&self) -> bool {
        self.form().has(flag::LOADS)
    }

    pub fn may_store(&self) -> bool {
        self.form().has(flag::STORES)
    }

    /// Whether LLVM marks it as doing something beyond its registers and memory.
    pub fn has_side_effects(&self) -> bool {
        self.form().has(flag::SIDE_EFFECTS)
    }

    fn explicit(self, written: bool) -> impl Iterator<Item = Register> {
        let slots = self.form().slots().filter(move |slot| slot.written == written);
        slots.filter_map(move |slot| match self.source(slot)? {
            Source::Register(register) if register.file != RegisterFile::Null => Some(register),
            _ => None,
        })
    }

    fn implicit(self, written: bool) -> impl Iterator<Item = Register> {
        let form = self.form();
        let is_used =
            move |entry: &&(_, u32, u32)| form.has(if written { entry.2 } else { entry.1 });
        IMPLICIT.iter().filter(is_used).map(move |&(file, ..)| {
            let dwords = match file {
                RegisterFile::Exec | RegisterFile::Vcc => self.implicit_mask_dwords(),
                RegisterFile::FlatScratch => 2,
                _ => 1,
            };
            Register::new(file, 0, dwords)
        })
    }

    /// `s_*_saveexec_*` goes by its own width, whatever the wave's.
    fn implicit_mask_dwords(&self) -> u8 {
        let destination = self.register(Field::Sdst).filter(|_| self.encoding() == Encoding::Sop1);
        destination.map_or(self.target.mask_dwords(), |register| register.dwords)
    }

    fn keeps_part_of_destination(&self) -> bool {
        let is_half =
            self.operand_type(Field::Vdst).is_some_and(|value_type| value_type.is_16_bit());
        self.immediate(Field::DstUnused) == Some(2)
            || self.writes_high_half()
            || is_half && self.target.generation() >= Generation::Gfx9
            || self.may_load() && self.operation().contains("_d16")
    }
}
