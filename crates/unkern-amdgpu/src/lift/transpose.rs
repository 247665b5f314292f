//! Loads that transpose tiles of a matrix across the lanes.

use unkern_ir::{Build, Type, Values};

use super::lifter::Lifter;
use super::memory::Access;
use crate::{Field, Instruction};

impl Lifter<'_> {
    pub fn load_transposed(&mut self, instruction: &Instruction, access: Access) -> Option<()> {
        // The immediates of a `transpose_lanes`.
        let (bits, rows) = match (instruction.mnemonic(), self.target.wave_size()) {
            ("ds_read_b64_tr_b16", 64) => (16, 0b1100),
            ("ds_read_b64_tr_b8", 64) => (8, 0b1110),
            ("ds_read_b96_tr_b6", 64) => (6, 0b1111),
            ("ds_read_b64_tr_b4", 64) => (4, 0b1111),
            ("ds_load_tr16_b128" | "global_load_tr16_b128" | "global_load_tr_b128", 32) => {
                (16, 0b111)
            }
            ("global_load_tr8_b64" | "global_load_tr_b64", 32) => (8, 0b111),
            ("ds_load_tr8_b64", 32) => (8, 0b1011),
            ("ds_load_tr6_b96" | "global_load_tr6_b96", 32) => (6, 0b1_1011),
            ("ds_load_tr4_b64" | "global_load_tr4_b64", 32) => (4, 0b1_0111),
            _ => return None,
        };
        let (destination, active) = (instruction.register(Field::Vdst)?, self.exec());
        if self.options.is_strict || self.has_narrowed(active) {
            let mask = self.ballot(self.mask_type(), active);
            let has_idle = self.differs(mask, -1);
            let text = self.function.intern_symbol("a transposing load with an idle lane");
            let when = self.and(active, has_idle);
            self.opaque(&[], text, when, &[]);
        }
        let load = |dword| self.load_piece(access, (Type::I32, dword));
        let row: Values = (0..destination.dwords).map(load).collect::<Option<_>>()?;
        let row = self.packed_dwords(&row);
        let column = self.transpose_lanes(bits, rows, row, active);
        let dwords = self.dwords_of(column);
        self.write_dwords(destination, &dwords)
    }
}
