//! A file as it lies in memory: relocated, with an address for each import.

use rustc_hash::FxHashMap;
use unkern_container::hexagon::{Binary, Kind, Region, Relocation, Symbol, is_small_data};

use crate::Decoder;
use crate::decoder::scatter;

/// The distance between the made-up addresses of two imports.
const IMPORT_BYTES: u32 = 16;
pub(crate) const TABLE_SECTION: &str = ".got";

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the relocation at {place}: {cause}")]
    Relocation { place: String, cause: &'static str },
    #[error("the file leaves no addresses for its imports")]
    NoRoom,
}

/// Why a word is known to hold an address, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    /// The address lies at some distance from this symbol.
    Address(Option<usize>),
    /// One 16-bit half of this address.
    Half(u32, Option<usize>),
    /// A slot that only the stub of an import reads.
    Stub,
    /// The distance from somewhere to this address.
    Distance(u32),
    /// A relocation of this type, which is not applied.
    Unsupported(u32),
}

pub struct Image<'a> {
    /// Its regions hold relocated bytes, and each of its symbols has an address.
    pub binary: Binary<'a>,
    pub decoder: Decoder,
    /// By the address of the word.
    pub(crate) references: FxHashMap<u32, Reference>,
    /// Those addresses, in order.
    pub(crate) referring_places: Vec<u32>,
    /// The symbol of each import, by its made-up address.
    pub(crate) imports: FxHashMap<u32, usize>,
    /// Those of the imports that the library knows.
    pub(crate) prototypes: FxHashMap<u32, crate::library::Prototype>,
    /// What `gp` holds, if that is known.
    pub(crate) small_data: Option<u32>,
    /// The same file with null for each weak import that a run does not supply, if it has any.
    pub(crate) to_run: Option<Box<Self>>,
}

/// What a relocation's value is counted from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Zero,
    Place,
    SmallData,
    /// It is the offset of the symbol's slot in the global offset table.
    Slot,
}

/// Where a relocation's value goes.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Word,
    Extender,
    /// The low six bits of an extended operand.
    Extended,
    Scaled,
    Half(u32),
}

fn meaning(kind: u32) -> Option<(Origin, Field)> {
    use {Field::*, Origin::*};
    Some(match kind {
        1..=3 | 14 | 15 | 36 => (Place, Scaled),
        4 => (Zero, Half(0)),
        5 => (Zero, Half(16)),
        6 | 33..=35 => (Zero, Word),
        9..=12 => (SmallData, Scaled),
        16 => (Place, Extender),
        17 => (Zero, Extender),
        18..=22 | 65 => (Place, Extended),
        23..=30 => (Zero, Extended),
        31 => (Place, Word),
        69 => (Slot, Extender),
        70 | 71 => (Slot, Extended),
        _ => return None,
    })
}

/// Whether the addend of such a relocation also makes up for its word's distance from its packet.
pub(crate) fn counts_from_packet(kind: u32) -> bool {
    meaning(kind).is_some_and(|it| it.0 == Origin::Place && it.1 != Field::Word)
}

const NO_RELOCATION: u32 = 0;
const JUMP_SLOT: u32 = 34;

impl<'a> Image<'a> {
    pub fn link(binary: Binary<'a>) -> Result<Self, LinkError> {
        let is_absent =
            |it: &Symbol| it.is_weak && it.address.is_none() && !crate::run::supplies(&it.name);
        let mut to_run = None;
        if !binary.relocations.is_empty() && binary.symbols.iter().any(is_absent) {
            let mut copy = binary.clone();
            copy.symbols.iter_mut().filter(|it| is_absent(it)).for_each(|it| it.address = Some(0));
            to_run = Some(Box::new(Self::relocate(copy)?));
        }
        Ok(Self { to_run, ..Self::relocate(binary)? })
    }

    fn relocate(mut binary: Binary<'a>) -> Result<Self, LinkError> {
        let relocations = std::mem::take(&mut binary.relocations);
        let mut slots = FxHashMap::default();
        for relocation in
            relocations.iter().filter(|it| matches!(meaning(it.kind), Some((Origin::Slot, _))))
        {
            let next = 4 * slots.len() as u32;
            slots.entry(relocation.symbol).or_insert(next);
        }
        let end = binary.regions.last().map_or(0, Region::end);
        let needed = u64::from(IMPORT_BYTES) * (binary.symbols.len() + slots.len() + 1024) as u64;
        if !binary.symbols.is_empty() && u32::try_from(u64::from(end) + needed).is_err() {
            return Err(LinkError::NoRoom);
        }
        let table = end.wrapping_add(0x1fff) & !0xfff;
        let mut free = table.wrapping_add(IMPORT_BYTES * (slots.len() as u32 + 1));
        if binary.kind == Kind::Object {
            let size = 4 * slots.len().max(1);
            binary.regions.push(Region::new(TABLE_SECTION, table, size as u32, vec![0; size]));
        }
        let (mut imports, mut by_name) = (FxHashMap::default(), FxHashMap::default());
        for (index, symbol) in
            binary.symbols.iter_mut().enumerate().filter(|it| it.1.address.is_none())
        {
            let address =
                by_name.entry(symbol.name.clone()).or_insert_with(|| match &*symbol.name {
                    "" => 0,
                    "_GLOBAL_OFFSET_TABLE_" => table,
                    _ => {
                        free += IMPORT_BYTES;
                        imports.insert(free, index);
                        free
                    }
                });
            symbol.address = Some(*address);
        }
        let is_small = |region: &&Region| is_small_data(region.name.as_bytes());
        let small_data = match binary.kind {
            Kind::Object => binary.regions.iter().find(is_small).map(|it| it.address & !63),
            _ => binary.symbols.iter().find(|it| it.name == "_SDA_BASE_").and_then(|it| it.address),
        };
        let decoder = Decoder::for_version(binary.version);
        let mut image = Self {
            binary,
            decoder,
            references: FxHashMap::default(),
            referring_places: Vec::new(),
            prototypes: FxHashMap::default(),
            imports,
            small_data,
            to_run: None,
        };
        let filled = slots.iter().map(|(&symbol, offset)| Relocation {
            place: table + offset,
            kind: 6,
            symbol,
            addend: 0,
        });
        for relocation in filled
            .filter(|_| image.binary.kind == Kind::Object)
            .collect::<Vec<_>>()
            .iter()
            .chain(&relocations)
        {
            let slot = slots.get(&relocation.symbol).copied().unwrap_or(0);
            image.apply(relocation, slot).map_err(|cause| LinkError::Relocation {
                place: image.describe(relocation.place),
                cause,
            })?;
        }
        let prototype = |&at: &u32| Some((at, crate::library::prototype(image.import(at)?)?));
        image.prototypes = image.imports.keys().filter_map(prototype).collect();
        image.referring_places = image.references.keys().copied().collect();
        image.referring_places.sort_unstable();
        Ok(image)
    }

    fn apply(&mut self, relocation: &Relocation, slot: u32) -> Result<(), &'static str> {
        let Relocation { place, kind, symbol, addend } = *relocation;
        let own = symbol.map(|index| &self.binary.symbols[index]);
        let target = own.and_then(|it| it.address).unwrap_or(0).wrapping_add_signed(addend);
        let is_far = |origin| {
            let is_null = own.is_some_and(|it| it.is_weak && it.address == Some(0));
            origin == Origin::SmallData && (is_null || self.is_imported(target))
        };
        let Some((origin, field)) = meaning(kind).filter(|it| !is_far(it.0)) else {
            self.references
                .extend((kind != NO_RELOCATION).then_some((place, Reference::Unsupported(kind))));
            return Ok(());
        };
        let value = match origin {
            Origin::Zero => target,
            Origin::Place => target.wrapping_sub(place),
            Origin::SmallData => target.wrapping_sub(self.small_data.unwrap_or(0)),
            Origin::Slot => slot,
        };
        let old = self.stored(place).first_chunk().ok_or("it lies outside its section")?;
        let old = u32::from_le_bytes(*old);
        let new = if field == Field::Word {
            value
        } else {
            let instruction = self.decoder.lone(old, field == Field::Extended);
            let operand = instruction.and_then(|it| it.operands().nth(it.wide_operand()?));
            let operand = operand.ok_or("its word is no instruction with such an immediate")?;
            let bits = match field {
                Field::Extended => value & 63,
                Field::Half(shift) => value >> shift,
                _ => value >> operand.scale,
            };
            let width = operand.mask.count_ones() + u32::from(operand.scale);
            let bias = if origin == Origin::Place { 1 << (width - 1) } else { 0 };
            if field == Field::Scaled && u64::from(value.wrapping_add(bias)) >> width != 0 {
                return Err("its target is out of reach");
            }
            scatter(old, operand.mask, bits)
        };
        let index = self.binary.region_at(place).expect("it has been read");
        let region = &mut self.binary.regions[index];
        region.bytes.to_mut()[(place - region.address) as usize..][..4]
            .copy_from_slice(&new.to_le_bytes());
        let reference = match (origin, field) {
            (Origin::Slot, _) | (_, Field::Extender) => return Ok(()),
            (Origin::Place, Field::Word) => Reference::Distance(target),
            (_, Field::Half(_)) => Reference::Half(target, symbol),
            _ if kind == JUMP_SLOT => Reference::Stub,
            _ => Reference::Address(symbol),
        };
        self.references.insert(place, reference);
        Ok(())
    }

    /// An address as a user knows it. In a relocatable file that is an offset in a section.
    pub fn describe(&self, address: u32) -> String {
        match self.region(address).filter(|_| self.binary.kind == Kind::Object) {
            Some(region) => format!("{}+{:#x}", region.name, address - region.address),
            None => format!("{address:#x}"),
        }
    }

    /// The address of code that `disasm` shows at this one. In a relocatable file, that is in the
    /// first section of code.
    pub fn unlisted(&self, listed: u32) -> Option<u32> {
        let first = self.binary.regions.iter().find(|it| it.is_executable)?;
        match self.binary.kind {
            Kind::Object => (listed < first.size).then(|| first.address + listed),
            _ => Some(listed),
        }
    }

    /// The address of a symbol that the file defines.
    pub fn symbol(&self, name: &str) -> Option<u32> {
        let named = self.binary.symbols.iter().filter(|it| it.name == name && !name.is_empty());
        named.filter_map(|it| it.address).find(|it| !self.imports.contains_key(it))
    }

    #[inline]
    pub(crate) fn region(&self, address: u32) -> Option<&Region<'a>> {
        self.binary.region_at(address).map(|index| &self.binary.regions[index])
    }

    /// The bytes that the file has from an address to the end of its region.
    #[inline]
    pub(crate) fn stored(&self, address: u32) -> &[u8] {
        self.region(address)
            .and_then(|it| it.bytes.get((address - it.address) as usize..))
            .unwrap_or_default()
    }

    pub fn is_code(&self, address: u32) -> bool {
        address.is_multiple_of(4) && self.region(address).is_some_and(|it| it.is_executable)
    }

    /// Whether an address is that of an import, or close after it.
    pub(crate) fn is_imported(&self, address: u32) -> bool {
        self.imports.contains_key(&(address & !(IMPORT_BYTES - 1)))
    }

    pub(crate) fn import(&self, address: u32) -> Option<&str> {
        self.imports.get(&address).map(|&index| &*self.binary.symbols[index].name)
    }
}
