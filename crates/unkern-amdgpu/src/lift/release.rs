//! Finds release fences, which on most GPUs are no more than a wait that no data accounts for.

use super::memory::coherent_bits;
use super::operands::number;
use crate::print::control::wait_fields;
use crate::{Encoding, Field, Generation, Instruction, Register};

/// Follows a function's instructions in the order of their addresses.
#[derive(Default)]
pub struct Releases {
    /// What is still under way: a store, and the loads into these registers.
    has_stored: bool,
    loading: Vec<Register>,
    /// The loads that the last instructions have waited for. A wait for data stands right before its use.
    awaited: Vec<Register>,
    /// A wait has passed that can only have been for stores.
    has_waited: bool,
}

impl Releases {
    /// Whether this instruction is a write that such a wait has kept behind earlier accesses.
    pub fn follows_release(&mut self, instruction: &Instruction) -> bool {
        use Encoding::*;
        const ENDS: [&str; 4] = ["s_barrier", "s_setpc", "s_swappc", "s_endpgm"];
        match instruction.encoding() {
            Flat | Global | Scratch | Mubuf | Mtbuf | Mimg => return self.access(instruction),
            Sopp | Sopk if instruction.operation().starts_with("s_wait") => {
                self.wait(instruction);
                return false;
            }
            Sopp | Sop1 if ENDS.iter().any(|it| instruction.operation().starts_with(it)) => {
                self.has_waited = false;
            }
            _ => {}
        }
        self.awaited.clear();
        false
    }

    fn wait(&mut self, instruction: &Instruction) {
        let (target, count) = (instruction.target(), number(instruction, Field::Simm16));
        let shares_counter = target.generation() < Generation::Gfx10;
        let (loads, stores) = match instruction.operation() {
            "s_waitcnt" if count & wait_fields(target)[0].1 == 0 => (true, shares_counter),
            "s_wait_loadcnt" => (count == 0, false),
            "s_wait_loadcnt_dscnt" => (count >> 8 == 0, false),
            "s_waitcnt_vscnt" | "s_wait_storecnt" => (false, count == 0),
            "s_wait_storecnt_dscnt" => (false, count >> 8 == 0),
            _ => return,
        };
        if stores && std::mem::take(&mut self.has_stored) {
            self.has_waited |= !shares_counter || self.loading.is_empty();
        }
        if loads {
            self.awaited.append(&mut self.loading);
        }
    }

    fn access(&mut self, instruction: &Instruction) -> bool {
        let name = instruction.operation();
        // An operation on a cache is a fence already.
        self.has_waited &= !name.contains("inv") && !name.contains("_wb");
        let is_coherent =
            number(instruction, Field::Cpol) & coherent_bits(instruction.target()) != 0;
        let is_global = matches!(instruction.encoding(), Encoding::Flat | Encoding::Global)
            || number(instruction, Field::Addr64) != 0;
        let writes = is_global && (name.contains("_store") || name.contains("_atomic"));
        let end = |it: &Register| it.first + u16::from(it.dwords);
        let is_awaited = |own: Register| {
            self.awaited.iter().any(|it| it.first < end(&own) && own.first < end(it))
        };
        let operands = [Field::Vaddr, Field::Vdata, Field::Vdst].map(|it| instruction.register(it));
        let is_held = !self.awaited.is_empty() && !operands.into_iter().flatten().any(is_awaited);
        self.awaited.clear();
        self.loading.extend(operands[2]);
        // A coherent store is volatile, for which a compiler waits again.
        self.has_stored |= writes && !is_coherent;
        writes && (std::mem::take(&mut self.has_waited) || is_held)
    }
}
