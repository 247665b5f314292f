//! What lies at the target of a call: a function, the stub of one, or a routine that spills registers.

use unkern_passes::recover::Callee;

use crate::image::Reference;
use crate::library::{self, Prototype, Spill};
use crate::register::FP;
use crate::{Class, Flow, Image, Instruction, Packet, Register};

/// No routine that saves or restores registers has more packets.
const MAX_SPILL_PACKETS: usize = 8;

impl Image<'_> {
    pub(super) fn packet(&self, address: u32) -> Option<Packet> {
        let mut packet = Packet::default();
        let is_valid = self.is_code(address)
            && self.decoder.decode_to_run(self.stored(address), address, &mut packet).is_ok();
        is_valid.then_some(packet)
    }

    /// The packets from an address on, as they lie in memory.
    pub(super) fn packets(&self, address: u32) -> impl Iterator<Item = Packet> {
        std::iter::successors(self.packet(address), |it| self.packet(it.end()))
    }

    pub(super) fn word(&self, address: u32) -> Option<u32> {
        self.stored(address).first_chunk().map(|it| u32::from_le_bytes(*it))
    }

    /// The function that a call of this address ends up in.
    pub(super) fn callee(&self, target: u32) -> Callee {
        let address = self.stub_target(target).unwrap_or(target);
        if self.imports.contains_key(&address) {
            Callee::Import(address)
        } else {
            Callee::Routine(address)
        }
    }

    /// A stub starts with the address of its slot in the linkage table.
    fn stub_target(&self, address: u32) -> Option<u32> {
        self.region(address).filter(|it| it.name == ".plt")?;
        let packet = self.packet(address)?;
        let first = packet.instructions.iter().find(|it| it.is("C4_addipc"))?;
        let slot = address.wrapping_add(first.number(1));
        self.word(slot).filter(|_| self.references.get(&slot) == Some(&Reference::Stub))
    }

    pub(super) fn prototype(&self, callee: Callee) -> Option<&Prototype> {
        let Callee::Import(address) = callee else { return None };
        self.prototypes.get(&address)
    }

    /// What a routine does if it only saves or restores registers, and the last of those.
    pub(super) fn spill(&self, callee: Callee) -> Option<(Spill, u8)> {
        let address = match callee {
            Callee::Import(address) => return library::spill(self.import(address)?),
            Callee::Routine(address) => address,
            Callee::Pointer => return None,
        };
        self.outline(address).filter(|it| it.may_spill)?;
        let (mut last, mut stores, mut loads, mut leaves) = (0, false, false, false);
        for packet in self.packets(address).take(MAX_SPILL_PACKETS) {
            let mut end = None;
            for instruction in packet.instructions.iter().filter(|it| !it.entry.is_nop) {
                (!instruction.is_conditional()).then_some(())?;
                let ends_frame = instruction.opcode().syntax.contains("dealloc");
                leaves |= ends_frame;
                if instruction.flow() == Some(Flow::Return) {
                    end = Some(ends_frame);
                } else if !ends_frame {
                    last = last.max(spilled_pair(instruction)? + 1);
                    stores |= instruction.opcode().may_store();
                    loads |= instruction.opcode().may_load();
                }
            }
            match (end, stores, loads && leaves) {
                (None, ..) => {}
                (Some(false), true, false) if !loads && !leaves => {
                    return Some((Spill::Save, last));
                }
                (Some(true), false, true) => return Some((Spill::Return, last)),
                (Some(false), false, true) => return Some((Spill::Leave, last)),
                _ => return None,
            }
        }
        None
    }
}

/// The low register of the pair that an instruction moves to or from its usual place in a frame.
fn spilled_pair(instruction: &Instruction) -> Option<u8> {
    let [pair, base, offset] = match instruction.opcode().name {
        "S2_storerd_io" => [2, 0, 1],
        "L2_loadrd_io" => [0, 1, 2],
        _ => return None,
    };
    let number = instruction.register(pair)?.number;
    let is_usual = (16..28).contains(&number)
        && instruction.register(base)? == Register { class: Class::General, number: FP }
        && instruction.number(offset) as i32 == 4 * (14 - i32::from(number));
    is_usual.then_some(number)
}

/// Whether an instruction may be part of a routine that saves or restores registers.
pub(super) fn may_spill(instruction: &Instruction) -> bool {
    instruction.entry.is_nop
        || instruction.flow() == Some(Flow::Return)
        || spilled_pair(instruction).is_some()
        || instruction.opcode().name.ends_with("_deallocframe")
}
