//! Resolves relocations to addresses in the image.

use std::borrow::Cow;
use std::collections::HashMap;

use object::LittleEndian as LE;
use object::read::elf::{SectionHeader, Sym, SymbolTable};
use object::{SymbolIndex, elf};

use crate::elf::{Elf, Header, NameBudget, PAGE};
use crate::{Error, Section, SectionKind};

/// A place in the image whose bytes depend on an address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relocation<'a> {
    pub address: u64,
    pub kind: RelocationKind,
    /// The address referred to, addend included: for code that goes through the GOT, the slot's.
    pub target: u64,
    /// The symbol's name if this file does not define it. `target` is then only the addend, and
    /// the image keeps the stored bytes.
    pub undefined: Option<Cow<'a, str>>,
}

/// How the target is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelocationKind {
    /// A whole pointer.
    Absolute64,
    AbsoluteLow,
    AbsoluteHigh,
    /// The distance from the place to the target.
    Relative64,
    RelativeLow,
    RelativeHigh,
    /// A branch's 16-bit count of words.
    Branch,
}

impl RelocationKind {
    /// The number of bytes patched.
    pub fn size(self) -> usize {
        match self {
            Self::Absolute64 | Self::Relative64 => 8,
            Self::Branch => 2,
            _ => 4,
        }
    }

    /// The kind of an `R_AMDGPU_*` number, and whether it refers to the symbol's GOT slot.
    fn from_elf(number: u32) -> Option<(Self, bool)> {
        Some(match number {
            1 | 6 => (Self::AbsoluteLow, false),
            2 => (Self::AbsoluteHigh, false),
            3 | 13 => (Self::Absolute64, false),
            4 | 10 => (Self::RelativeLow, false),
            5 => (Self::Relative64, false),
            7 | 8 => (Self::RelativeLow, true),
            9 => (Self::RelativeHigh, true),
            11 => (Self::RelativeHigh, false),
            14 => (Self::Branch, false),
            _ => return None,
        })
    }
}

impl Relocation<'_> {
    /// The value whose low [`RelocationKind::size`] bytes are stored.
    pub fn value(&self) -> u64 {
        let distance = self.target.wrapping_sub(self.address);
        match self.kind {
            RelocationKind::Absolute64 | RelocationKind::AbsoluteLow => self.target,
            RelocationKind::AbsoluteHigh => self.target >> 32,
            RelocationKind::Relative64 | RelocationKind::RelativeLow => distance,
            RelocationKind::RelativeHigh => distance >> 32,
            RelocationKind::Branch => distance.wrapping_sub(4) >> 2,
        }
    }
}

/// A symbol's address, or 0 and its name if it is undefined.
type Resolved<'a> = (u64, Option<Cow<'a, str>>);

/// The relocations, sorted by address, and the GOT that a linker would add to a relocatable file.
pub(crate) fn resolve<'a>(
    file: &Elf<'a>,
) -> Result<(Vec<Relocation<'a>>, Option<Section<'a>>), Error> {
    let got_address =
        file.sections.iter().map(Section::end).max().unwrap_or(0).next_multiple_of(PAGE) + PAGE;
    let mut got_slots: HashMap<Resolved<'a>, u64> = HashMap::new();
    let mut names = NameBudget::new(file.bytes);
    let mut relocations = Vec::new();
    for (index, header) in file.table.enumerate() {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::corrupt(format_args!("relocations in section {}", index.0), cause)
        };
        if !matches!(
            header.sh_type(LE),
            elf::SHT_RELA | elf::SHT_REL | elf::SHT_RELR | elf::SHT_CREL
        ) {
            continue;
        }
        // Skip what patches debug information, and what a linker kept after applying it.
        let patched = match file.loaded_section(header.info_link(LE)) {
            Some(section) if file.relocatable => Some(&file.sections[section]),
            _ if !file.relocatable && header.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0 => None,
            _ => continue,
        };
        let entries = header.rela(LE, file.bytes).map_err(|cause| bad(&cause))?;
        let (entries, link) = entries.ok_or_else(|| bad(&"only the RELA form is supported"))?;
        let table =
            file.table.symbol_table_by_index(LE, file.bytes, link).map_err(|cause| bad(&cause))?;
        for entry in entries.iter().filter(|entry| entry.r_type(LE, false).0 != 0) {
            let (number, offset) = (entry.r_type(LE, false).0, entry.r_offset.get(LE));
            let (kind, through_got) = RelocationKind::from_elf(number)
                .ok_or_else(|| bad(&format_args!("unknown type {number}")))?;
            if patched.is_some_and(|section| offset >= section.size) {
                return Err(bad(&format_args!(
                    "offset {offset:#x} lies outside the patched section"
                )));
            }
            let symbol = SymbolIndex(entry.r_sym(LE, false) as usize);
            let mut resolved =
                resolve_symbol(file, &table, symbol, &mut names).map_err(|cause| bad(&cause))?;
            if through_got {
                let next = got_address + 8 * got_slots.len() as u64;
                resolved = (*got_slots.entry(resolved).or_insert(next), None);
            }
            relocations.push(Relocation {
                address: patched.map_or(0, |section| section.address) + offset,
                kind,
                target: resolved.0.wrapping_add_signed(entry.r_addend.get(LE)),
                undefined: resolved.1,
            });
        }
    }
    let got = (!got_slots.is_empty()).then(|| Section {
        name: ".got".into(),
        kind: SectionKind::Constant,
        address: got_address,
        file_address: 0,
        size: 8 * got_slots.len() as u64,
        data: &[],
    });
    relocations.extend(got_slots.into_iter().map(|((target, undefined), address)| Relocation {
        address,
        kind: RelocationKind::Absolute64,
        target,
        undefined,
    }));
    relocations.sort_by_key(|relocation| relocation.address);
    Ok((relocations, got))
}

fn resolve_symbol<'a>(
    file: &Elf<'a>,
    table: &SymbolTable<'a, Header>,
    index: SymbolIndex,
    names: &mut NameBudget,
) -> Result<Resolved<'a>, String> {
    if index.0 == 0 {
        return Ok((0, None));
    }
    let bad = |cause: &str| format!("symbol {}: {cause}", index.0);
    let symbol = table.symbol(index).map_err(|_| bad("it does not exist"))?;
    Ok(match file.locate(table, index).map_err(|_| bad("its section does not exist"))? {
        Some((_, address)) => (address, None),
        None if symbol.st_shndx(LE) == elf::SHN_ABS => (symbol.st_value(LE), None),
        None => (0, Some(names.take(table.symbol_name(LE, symbol)).map_err(bad)?)),
    })
}
