//! Tells the addresses in code and data from the numbers.

use std::ops::Range;

use unkern_container::hexagon::{Kind, Region};

use crate::image::Reference;
use crate::{Image, Instruction, Packet, Value};

/// An address, and what is known of the thing that it belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mention {
    pub address: u32,
    /// The symbol that a relocation counts it from.
    pub symbol: Option<usize>,
    /// Whether it is counted from `pc`. Compilers add no offset to such an address.
    pub is_relative: bool,
    /// Whether it is the whole address of an access.
    pub is_accessed: bool,
    /// Whether it may as well be a number.
    pub is_guess: bool,
}

impl Mention {
    pub fn of(address: u32, symbol: Option<usize>) -> Self {
        Self { address, symbol, is_relative: false, is_accessed: false, is_guess: false }
    }
}

impl Image<'_> {
    /// Whether relocations mark all addresses.
    pub(crate) fn is_relocatable(&self) -> bool {
        matches!(self.binary.kind, Kind::Object | Kind::Shared)
    }

    pub(super) fn is_in_offset_table(&self, address: u32) -> bool {
        self.region(address).is_some_and(|it| it.name.starts_with(crate::image::TABLE_SECTION))
    }

    /// Whether a number is an address in a region, or the one after it.
    fn holds(&self, number: u32) -> bool {
        number != 0 && [number, number - 1].iter().any(|&it| self.region(it).is_some())
    }

    /// What an instruction's immediate says, if it is an address.
    pub(super) fn mention(
        &self,
        instruction: &Instruction,
        value: u32,
        is_relative: bool,
    ) -> Option<Mention> {
        let opcode = instruction.opcode();
        let place = (opcode.may_load() || opcode.may_store())
            .then(|| opcode.syntax.split_once(&format!("#${})", opcode.extendable)))
            .flatten();
        let is_accessed = place.is_some_and(|it| it.0.ends_with('(') || it.0.ends_with("(gp+"));
        let is_base = place.is_some_and(|it| it.0.ends_with('=') || it.0.contains("<<"));
        let (symbol, is_guess) = match self.references.get(&instruction.address) {
            Some(&Reference::Address(symbol)) => (symbol, false),
            _ if is_relative => (None, false),
            _ if self.is_relocatable() || !self.holds(value) => return None,
            _ => (None, !is_accessed && !is_base),
        };
        Some(Mention { address: value, symbol, is_relative, is_accessed, is_guess })
    }

    /// The addresses that a packet's immediates hold.
    pub(super) fn mentions(&self, packet: &Packet) -> impl Iterator<Item = Mention> {
        packet.instructions.iter().filter_map(|instruction| {
            match self.references.get(&instruction.address) {
                Some(&Reference::Half(address, symbol)) => Some(Mention::of(address, symbol)),
                _ if instruction.is("C4_addipc") => {
                    let address = packet.address.wrapping_add(instruction.number(1));
                    self.mention(instruction, address, true)
                }
                _ if !instruction.is_extended => None,
                _ => match instruction.values[usize::from(instruction.opcode().extendable)] {
                    Value::Signed(number) => self.mention(instruction, number as u32, false),
                    Value::Unsigned(number) => self.mention(instruction, number, false),
                    _ => None,
                },
            }
        })
    }

    /// The address that a word of data holds.
    pub(super) fn mention_at(&self, place: u32) -> Option<Mention> {
        let word = self.word(place)?;
        match self.references.get(&place) {
            Some(&Reference::Address(symbol)) => Some(Mention::of(word, symbol)),
            _ if self.is_relocatable() || !place.is_multiple_of(4) || !self.holds(word) => None,
            _ => Some(Mention { is_guess: true, ..Mention::of(word, None) }),
        }
    }

    /// Those of some places that a relocation marks.
    pub(super) fn marked_in(&self, places: Range<u32>) -> impl Iterator<Item = u32> {
        let all = &self.referring_places;
        let later = &all[all.partition_point(|&it| it < places.start)..];
        later.iter().copied().take_while(move |&it| it < places.end)
    }

    /// The words of a region that hold addresses, by their places.
    pub(super) fn mentions_in(&self, region: &Region) -> impl Iterator<Item = (u32, Mention)> {
        let places = region.address..region.address + region.bytes.len() as u32;
        let first = places.start.checked_next_multiple_of(4).unwrap_or(places.end);
        let words = (first..if self.is_relocatable() { first } else { places.end }).step_by(4);
        let marked = self.marked_in(places).filter(|_| self.is_relocatable());
        marked.chain(words).filter_map(|place| Some((place, self.mention_at(place)?)))
    }
}
