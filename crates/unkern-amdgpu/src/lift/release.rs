//! Finds release fences, which on most GPUs are no more than a wait for earlier stores.

use super::memory::coherent_bits;
use super::operands::number;
use crate::print::control::wait_fields;
use crate::{Encoding, Field, Generation, Instruction};

/// Follows a function's instructions in the order of their addresses.
#[derive(Default)]
pub struct Releases {
    /// These two say what the next wait may be for.
    has_stored: bool,
    has_loaded: bool,
    /// A wait has passed that can only have been for stores.
    has_waited: bool,
}

impl Releases {
    /// Whether this instruction is a write that such a wait has kept behind earlier ones.
    pub fn follows_release(&mut self, instruction: &Instruction) -> bool {
        use Encoding::*;
        let name = instruction.operation();
        match instruction.encoding() {
            Sopp | Sopk if awaits_stores(instruction) => {
                let has_waited = self.has_waited || (self.has_stored && !self.has_loaded);
                *self = Self { has_waited, ..Self::default() };
            }
            Sopp | Sop1
                if ["s_barrier", "s_setpc", "s_swappc", "s_endpgm"]
                    .iter()
                    .any(|it| name.starts_with(it)) =>
            {
                self.has_waited = false;
            }
            encoding @ (Flat | Global | Scratch | Mubuf | Mtbuf | Mimg) => {
                let (target, is_store) = (instruction.target(), name.contains("_store"));
                let is_coherent = number(instruction, Field::Cpol) & coherent_bits(target) != 0;
                let is_global =
                    matches!(encoding, Flat | Global) || number(instruction, Field::Addr64) != 0;
                let writes = is_global && (is_store || name.contains("_atomic"));
                // A coherent store is volatile, for which a compiler waits again. Such an atomic returns a value.
                self.has_stored |= writes && !is_coherent;
                // From gfx10 on, loads have a counter of their own.
                self.has_loaded |= target.generation() < Generation::Gfx10
                    && (!writes || (is_coherent && !is_store));
                return std::mem::take(&mut self.has_waited) && writes;
            }
            _ => {}
        }
        false
    }
}

fn awaits_stores(instruction: &Instruction) -> bool {
    let (target, count) = (instruction.target(), || number(instruction, Field::Simm16));
    match instruction.operation() {
        "s_waitcnt" if target.generation() < Generation::Gfx10 => {
            count() & wait_fields(target)[0].1 == 0
        }
        "s_waitcnt_vscnt" | "s_wait_storecnt" => count() == 0,
        "s_wait_storecnt_dscnt" => count() >> 8 == 0,
        _ => false,
    }
}
