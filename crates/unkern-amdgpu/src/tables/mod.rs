//! The shape of the generated tables, and the search in them. See `docs/isa-tables.md`.

mod slot;

pub use slot::{Code, Slot, Style};

use crate::instruction::MAX_WORDS;
use crate::{Encoding, Feature, Field, Generation, Target};

mod generated {
    use super::flag::*;
    use super::slot::slot;
    use super::{Code as C, Form, Image, Processor, Slot, Style as S, form, processor};
    use crate::{Encoding as E, Feature, Field as F, Generation, OperandType as T};

    include!("generated.rs");
}

pub use generated::PROCESSORS;
use generated::{ALIASES, FLAG_SETS, FORMS, IMAGES, NAMES, SLOTS, TARGET_SETS};

static OPCODES: &[[u8; 16]] = include_bytes!("opcodes.bin").as_chunks().0;
static INDEX: &[u8] = include_bytes!("index.bin");

const BUCKET_SHIFT: u32 = 23;
const BUCKETS: usize = 1 << (32 - BUCKET_SHIFT);
const HEADER_BYTES: usize = 8;
const LISTS_START: usize = (Generation::Gfx12 as usize + 1) * BUCKETS * HEADER_BYTES;

/// Properties of a [`Form`].
pub mod flag {
    pub const LOADS: u32 = 1;
    pub const STORES: u32 = 1 << 1;
    pub const SIDE_EFFECTS: u32 = 1 << 2;
    pub const ATOMIC: u32 = 1 << 3;
    /// VOP3, with or without DPP.
    pub const VOP3: u32 = 1 << 4;
    /// VOP3P, with or without DPP.
    pub const VOP3P: u32 = 1 << 5;
    /// `op_sel_hi` defaults to ones.
    pub const PACKED: u32 = 1 << 6;
    /// The text of `op_sel` has a bit for the destination.
    pub const DESTINATION_SELECT: u32 = 1 << 7;
    pub const WMMA: u32 = 1 << 8;
    /// The next two opcodes are the halves.
    pub const DUAL: u32 = 1 << 9;
    pub const READS_EXEC: u32 = 1 << 10;
    pub const READS_VCC: u32 = 1 << 11;
    pub const READS_SCC: u32 = 1 << 12;
    pub const READS_M0: u32 = 1 << 13;
    pub const READS_MODE: u32 = 1 << 14;
    pub const READS_FLAT_SCR: u32 = 1 << 15;
    pub const WRITES_EXEC: u32 = 1 << 16;
    pub const WRITES_VCC: u32 = 1 << 17;
    pub const WRITES_SCC: u32 = 1 << 18;
    pub const WRITES_M0: u32 = 1 << 19;
    pub const WRITES_MODE: u32 = 1 << 20;
}

pub struct Processor {
    pub name: &'static str,
    pub elf_mach: u8,
    pub generation: Generation,
    pub features: &'static [Feature],
}

const fn processor(
    name: &'static str,
    elf_mach: u8,
    generation: Generation,
    features: &'static [Feature],
) -> Processor {
    Processor { name, elf_mach, generation, features }
}

/// All that instructions share when they differ only in name and opcode.
pub struct Form {
    /// Which bits of the first two words are fixed.
    mask: u64,
    /// Those of the next two, and their values.
    later_mask: u64,
    later_value: u64,
    /// In bytes, without an optional literal.
    pub size: u8,
    pub encoding: Encoding,
    flags: u8,
    image: Option<u8>,
    slots: &'static [u16],
    /// A bit for the field of each slot.
    fields: u128,
    /// The text after the mnemonic; `$A` is the first slot, `$B` the second.
    pub template: &'static str,
}

#[expect(clippy::too_many_arguments, reason = "positional arguments keep the generated rows short")]
const fn form(
    mask: u128,
    later_value: u64,
    size: u8,
    encoding: Encoding,
    flags: u8,
    image: Option<u8>,
    slots: &'static [u16],
    template: &'static str,
) -> Form {
    let (mut fields, mut index) = (0, 0);
    while index < slots.len() {
        fields |= 1 << SLOTS[slots[index] as usize].field as u32;
        index += 1;
    }
    Form {
        fields,
        mask: mask as u64,
        later_mask: (mask >> 64) as u64,
        later_value,
        size,
        encoding,
        flags,
        image,
        slots,
        template,
    }
}

impl Form {
    pub fn has(&self, flag: u32) -> bool {
        FLAG_SETS[usize::from(self.flags)] & flag != 0
    }

    pub fn image(&self) -> Option<&'static Image> {
        Some(&IMAGES[usize::from(self.image?)])
    }

    pub fn slots(&self) -> impl Iterator<Item = &'static Slot> + use<> {
        self.slots.iter().map(|&number| &SLOTS[usize::from(number)])
    }

    #[inline]
    pub fn slot(&self, field: Field) -> Option<&'static Slot> {
        (self.fields >> field as u32 & 1 != 0).then_some(())?;
        self.slots().find(|slot| slot.field == field)
    }

    /// The slot that a letter of the template stands for.
    pub fn lettered_slot(&self, letter: u8) -> &'static Slot {
        &SLOTS[usize::from(self.slots[usize::from(letter - b'A')])]
    }
}

/// What an image operation needs for its address.
pub struct Image {
    /// Dwords ahead of the coordinates: offset, bias, comparison value.
    pub extra: u8,
    pub coordinates: bool,
    /// Whether a level of detail, clamp or mip level follows the coordinates.
    pub level: bool,
    pub gradients: bool,
    pub g16: bool,
    pub gather: bool,
    /// Whether each address has a register of its own.
    pub scattered: bool,
    /// The count that the slots have.
    pub address_dwords: u8,
    /// By count of data dwords: the registers that LLVM gives them, and a mask of
    /// the address counts that exist.
    pub shapes: [(u8, u32); 6],
}

/// A row of `opcodes.bin`: the fixed bits of two words, then four 16-bit indices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Opcode(u16);

impl Opcode {
    pub fn form(self) -> &'static Form {
        &FORMS[self.index(0)]
    }

    pub fn mnemonic(self) -> &'static str {
        NAMES[self.index(1)]
    }

    pub fn operation(self) -> &'static str {
        NAMES[self.index(2)]
    }

    pub fn halves(self) -> Option<[Self; 2]> {
        self.form().has(flag::DUAL).then(|| [Self(self.0 + 1), Self(self.0 + 2)])
    }

    pub fn exists_on(self, target: Target) -> bool {
        TARGET_SETS[self.index(3)] & target.bit() != 0
    }

    /// Its words, with zeros for all operands.
    pub fn fixed_words(self) -> [u32; MAX_WORDS] {
        let (first, later) = (self.value(), self.form().later_value);
        [first as u32, (first >> 32) as u32, later as u32, (later >> 32) as u32, 0]
    }

    /// Whether these words have its fixed bits.
    pub fn matches(self, words: &[u32; MAX_WORDS]) -> bool {
        let pair = |at: usize| u64::from(words[at]) | u64::from(words[at + 1]) << 32;
        let form = self.form();
        (pair(0) ^ self.value()) & form.mask == 0 && pair(2) & form.later_mask == form.later_value
    }

    fn value(self) -> u64 {
        u64::from_le_bytes(OPCODES[usize::from(self.0)].as_chunks().0[0])
    }

    fn index(self, column: usize) -> usize {
        u16::from_le_bytes(OPCODES[usize::from(self.0)].as_chunks().0[4 + column]).into()
    }
}

/// The opcodes whose fixed bits match, best first.
pub fn candidates(target: Target, words: [u32; MAX_WORDS]) -> impl Iterator<Item = Opcode> {
    let bucket = target.generation() as usize * BUCKETS + (words[0] >> BUCKET_SHIFT) as usize;
    let header = u64::from_le_bytes(INDEX.as_chunks::<HEADER_BYTES>().0[bucket]);
    let (key_mask, length, start) =
        (header as u32, usize::from((header >> 32) as u16), (header >> 48) as usize);
    let list = &INDEX[LISTS_START..].as_chunks().0[start..start + length];
    let opcode = |bytes: &[u8; 2]| Opcode(u16::from_le_bytes(*bytes));
    let key_of = move |opcode: Opcode| opcode.value() as u32 & key_mask;
    let key = words[0] & key_mask;
    list[list.partition_point(|bytes| key_of(opcode(bytes)) < key)..]
        .iter()
        .map(opcode)
        .take_while(move |&opcode| key_of(opcode) == key)
        .filter(move |opcode| opcode.matches(&words) && opcode.exists_on(target))
}

/// The opcodes that a processor has in either wave size, without the halves of pairs.
pub fn opcodes_of(target: Target) -> impl Iterator<Item = Opcode> {
    let next = |opcode: &Opcode| {
        let number = opcode.0 + if opcode.halves().is_some() { 3 } else { 1 };
        (usize::from(number) < OPCODES.len()).then_some(Opcode(number))
    };
    std::iter::successors(Some(Opcode(0)), next).filter(move |opcode| {
        [32, 64].into_iter().any(|lanes| opcode.exists_on(target.with_wave_size(lanes)))
    })
}

/// The other names that a processor's instructions have, each with its mnemonic.
pub fn aliases_of(target: Target) -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = ALIASES.iter().map(|row| row.map(usize::from));
    let own = rows.filter(move |&[.., targets]| TARGET_SETS[targets] & target.bit() != 0);
    own.map(|[alias, mnemonic, _]| (NAMES[alias], NAMES[mnemonic]))
}
