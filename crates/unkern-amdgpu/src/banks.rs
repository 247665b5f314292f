//! The vector registers from `v256` on, which gfx125x reaches by way of `s_set_vgpr_msb`.

use crate::operand_code::Source;
use crate::{Encoding, Field, Instruction, Register, RegisterFile};

impl Instruction {
    /// The same instruction where the low byte of `s_set_vgpr_msb`'s operand was last `banks`. Its
    /// vector registers then have their whole numbers.
    pub fn with_banks(self, banks: u8) -> Self {
        Self { banks, ..self }
    }

    pub(crate) fn in_bank(&self, field: Field, source: Source) -> Source {
        match (source, self.bank_number(field)) {
            (Source::Register(register), Some(number)) if register.file == RegisterFile::Vgpr => {
                let bank = u16::from(self.banks >> (2 * number) & 3);
                Source::Register(Register { first: register.first + 256 * bank, ..register })
            }
            _ => source,
        }
    }

    /// Which pair of bits goes with a field.
    fn bank_number(&self, field: Field) -> Option<u8> {
        use Field::*;
        let operation = self.operation();
        // An accumulator, which the text leaves out, is the destination.
        let is_tied = || {
            let [own, destination] = [field, Vdst].map(|it| self.form().slot(it));
            own.zip(destination).is_some_and(|(own, destination)| own.shares_bits(destination))
        };
        Some(match field {
            _ if operation.starts_with("v_wmma_ld_scale") => return None,
            Vdst => 3,
            _ if is_tied() => 3,
            Src0 | Vdst1 | Addr | Vaddr => 0,
            Src1 if operation.starts_with("v_fmamk") => 2,
            Vdata if matches!(self.encoding(), Encoding::Mubuf | Encoding::Mtbuf) => 3,
            Src1 | Data0 | Vdata => 1,
            Src2 | Data1 => 2,
            _ => return None,
        })
    }
}
