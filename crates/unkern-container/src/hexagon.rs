//! Reads Hexagon objects, shared objects, executables and firmware.
//!
//! Firmware is an ELF file with only program headers. Split, it is an `.mdt` file with the headers,
//! and a file for each segment. Nothing is relocated here, as that takes a decoder.

use std::borrow::Cow;

use object::elf::{self, FileHeader32, SectionHeader32};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};

use crate::elf::NameBudget;
use crate::error::{Error, file_range};
use crate::{Format, SymbolKind, identify};

type Header = FileHeader32<LE>;

/// Where the first section of a relocatable file goes, and the least gap after each.
const OBJECT_BASE: u64 = 0x10000;
const SECTION_GAP: u64 = 16;
/// Bits 26:24 of a segment's flags say what Qualcomm's loader does with it.
const HASH_SEGMENT: u32 = 2;
const HEADER_SEGMENT: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    Shared,
    Executable,
    /// It has no sections.
    Firmware,
    Raw,
}

/// A section, or where there are none a segment.
#[derive(Clone, Debug)]
pub struct Region<'a> {
    pub name: String,
    /// The file's own, but for a relocatable file, whose sections are given addresses here.
    pub address: u32,
    pub size: u32,
    /// Zeros follow, up to `size`.
    pub bytes: Cow<'a, [u8]>,
    pub align: u32,
    pub is_writable: bool,
    pub is_executable: bool,
    /// Whether it holds nothing but strings that a linker may move apart.
    pub is_strings: bool,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
    /// `None` if it is defined elsewhere.
    pub address: Option<u32>,
    pub size: u32,
    /// Whether other files can refer to it.
    pub is_global: bool,
    pub is_weak: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub place: u32,
    /// The number of an `R_HEX_` type.
    pub kind: u32,
    /// An index into the symbols.
    pub symbol: Option<usize>,
    pub addend: i32,
}

#[derive(Clone, Debug)]
pub struct Binary<'a> {
    pub kind: Kind,
    /// Such as 67 for V67.
    pub version: u32,
    pub entry: Option<u32>,
    /// In order of address, and apart.
    pub regions: Vec<Region<'a>>,
    /// One for a section has no name.
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
}

pub fn is_hexagon(bytes: &[u8]) -> bool {
    identify(bytes) == Format::Elf { machine: elf::EM_HEXAGON.0 }
}

/// Whether a section holds the compiler's own numbers. They count as small data, and nothing writes them.
fn is_literal_pool(section: &[u8]) -> bool {
    [".gnu.linkonce.l", ".lit4", ".lit8"].iter().any(|it| section.starts_with(it.as_bytes()))
}

/// Whether code reaches a section from `gp`.
pub fn is_small_data(section: &[u8]) -> bool {
    let prefixes = [".sdata", ".sbss", ".scommon", ".gnu.linkonce.s", "common"];
    is_literal_pool(section) || prefixes.iter().any(|it| section.starts_with(it.as_bytes()))
}

/// The number of program headers that an ELF file says it has.
pub fn segment_count(bytes: &[u8]) -> usize {
    Header::parse(bytes).map_or(0, |header| header.e_phnum(LE).into())
}

impl<'a> Region<'a> {
    pub fn new(name: &str, address: u32, size: u32, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self {
            name: name.to_owned(),
            address,
            size,
            bytes: bytes.into(),
            align: 1 << address.trailing_zeros().min(7),
            is_writable: false,
            is_executable: false,
            is_strings: false,
        }
    }

    /// No region reaches the end of the address space.
    pub fn end(&self) -> u32 {
        self.address + self.size
    }
}

fn fitted(address: u64, size: u64, place: &str) -> Result<u32, Error> {
    match u32::try_from(address + size) {
        Ok(_) => Ok(address as u32),
        Err(_) => Err(Error::corrupt(place, "it does not fit in 32-bit addresses")),
    }
}

impl<'a> Binary<'a> {
    /// Bare code and data whose first byte, and entry, is at `base`.
    pub fn raw(bytes: &'a [u8], base: u32) -> Result<Self, Error> {
        if bytes.is_empty() {
            return Err(Error::Empty);
        }
        let address = fitted(base.into(), bytes.len() as u64, &format!("the code at {base:#x}"))?;
        let region = Region::new("raw", address, bytes.len() as u32, bytes);
        Ok(Self {
            kind: Kind::Raw,
            version: 73,
            entry: Some(base),
            regions: vec![Region { is_writable: true, is_executable: true, ..region }],
            symbols: Vec::new(),
            relocations: Vec::new(),
        })
    }

    /// Reads an ELF file. For split firmware, `part` gives the file of the segment with a number,
    /// or says why it cannot.
    pub fn parse(
        bytes: &'a [u8],
        part: impl Fn(usize) -> Result<&'a [u8], String>,
    ) -> Result<Self, Error> {
        let bad_header = |cause: &str| Error::corrupt("ELF header", cause);
        file_range(bytes, 0, size_of::<Header>() as u64, "ELF header")?;
        let header = Header::parse(bytes).ok().filter(|it| it.is_little_endian());
        let header =
            header.ok_or_else(|| bad_header("it is not that of a 32-bit little-endian file"))?;
        let kind = match header.e_type(LE) {
            elf::ET_REL => Kind::Object,
            elf::ET_DYN => Kind::Shared,
            elf::ET_EXEC => Kind::Executable,
            _ => return Err(bad_header("it is not that of an object or an executable")),
        };
        // V60 and later have their decimal digits in hexadecimal.
        let version =
            match u32::from_le_bytes(*bytes[36..].first_chunk().expect("it is whole")) & 0xff {
                0 => 73,
                early @ ..0x60 => early + 1,
                digits => digits / 16 * 10 + digits % 16,
            };
        let entry = Some(header.e_entry(LE))
            .filter(|&it| kind == Kind::Executable || (kind == Kind::Shared && it != 0));
        let (regions, symbols, relocations) = Default::default();
        let mut binary = Self { kind, version, entry, regions, symbols, relocations };
        // Signing and splitting can leave a header that points to sections which are gone.
        match header.sections(LE, bytes) {
            Ok(table) if table.iter().any(is_loaded) || kind == Kind::Object => {
                binary.read_sections(bytes, &table)?
            }
            Err(cause) if kind == Kind::Object => {
                let size = u64::from(header.e_shnum(LE)) * size_of::<SectionHeader32<LE>>() as u64;
                file_range(bytes, header.e_shoff(LE).into(), size, "section headers")?;
                return Err(Error::corrupt("section headers", cause));
            }
            _ => binary.read_segments(bytes, header, part)?,
        }
        binary.regions.retain(|region| region.size > 0);
        binary.regions.sort_by_key(|region| region.address);
        if let Some([a, b]) = binary.regions.array_windows().find(|[a, b]| a.end() > b.address) {
            return Err(Error::corrupt(&b.name, format_args!("it overlaps {}", a.name)));
        }
        Ok(binary)
    }

    fn read_segments(
        &mut self,
        bytes: &'a [u8],
        header: &Header,
        part: impl Fn(usize) -> Result<&'a [u8], String>,
    ) -> Result<(), Error> {
        let size = u64::from(header.e_phnum(LE)) * u64::from(header.e_phentsize(LE));
        file_range(bytes, header.e_phoff(LE).into(), size, "program headers")?;
        let segments = header
            .program_headers(LE, bytes)
            .map_err(|it| Error::corrupt("program headers", it))?;
        let is_wanted = |segment: &elf::ProgramHeader32<LE>| {
            let role = segment.p_flags(LE).0 >> 24 & 7;
            segment.p_type(LE) == elf::PT_LOAD && role != HASH_SEGMENT && role != HEADER_SEGMENT
        };
        let stored = |segment: &elf::ProgramHeader32<LE>, name: &str| match segment.p_filesz(LE) {
            0 => Ok(&[][..]),
            size => file_range(bytes, segment.p_offset(LE).into(), size.into(), name),
        };
        // The offsets in an `.mdt` file are those of the whole image, so none of them holds.
        let is_split = segments.iter().any(|it| is_wanted(it) && stored(it, "").is_err());
        let mut total = 0;
        for (index, segment) in segments.iter().enumerate().filter(|it| is_wanted(it.1)) {
            let (name, length) = (format!("segment {index}"), segment.p_filesz(LE) as usize);
            let contents: Cow<[u8]> = match stored(segment, &name) {
                Ok(inside) if !is_split || length == 0 => inside.into(),
                _ => match part(index) {
                    Ok(whole) if whole.len() == length => whole.into(),
                    Ok(other) => {
                        let cause =
                            format!("it has {length} bytes, but its file has {}", other.len());
                        return Err(Error::corrupt(name, cause));
                    }
                    Err(cause) => {
                        let cause = format!("the file is truncated or split, and {cause}");
                        return Err(Error::corrupt(name, cause));
                    }
                },
            };
            total += if is_split { 0 } else { length };
            if total > bytes.len().saturating_mul(2) {
                return Err(Error::corrupt(name, "the segments are far longer than the file"));
            }
            let size = segment.p_memsz(LE).max(length as u32);
            let address = fitted(segment.p_vaddr(LE).into(), size.into(), &name)?;
            let flags = segment.p_flags(LE).0;
            self.regions.push(Region {
                is_writable: flags & elf::PF_W.0 != 0,
                is_executable: flags & elf::PF_X.0 != 0,
                ..Region::new(&name, address, size, contents)
            });
        }
        if self.regions.is_empty() {
            return Err(Error::corrupt("program headers", "there is no segment to load"));
        }
        // The entry of firmware may be a physical address.
        let is_mapped =
            |entry| self.regions.iter().any(|it| (it.address..it.end()).contains(&entry));
        if let Some(entry) = self.entry.filter(|&it| !is_mapped(it)) {
            self.entry = segments.iter().filter(|it| is_wanted(it)).find_map(|it| {
                let offset = entry.checked_sub(it.p_paddr(LE)).filter(|&at| at < it.p_memsz(LE))?;
                Some(it.p_vaddr(LE) + offset)
            });
        }
        self.kind = Kind::Firmware;
        Ok(())
    }

    fn read_sections(
        &mut self,
        bytes: &'a [u8],
        table: &SectionTable<'a, Header>,
    ) -> Result<(), Error> {
        let (mut budget, mut free, mut total) = (NameBudget::new(bytes), OBJECT_BASE, 0);
        let mut addresses = vec![None; table.len()];
        // Small data lies together, ahead of the common blocks.
        let mut sections: Vec<_> = table.enumerate().collect();
        sections.sort_by_cached_key(|it| table.section_name(LE, it.1).is_ok_and(is_small_data));
        for (index, section) in sections {
            let (flags, size) = (section.sh_flags(LE).0, section.sh_size(LE));
            let place = format!("section {}", index.0);
            let stored = match section.sh_type(LE) {
                elf::SHT_NOBITS | elf::SHT_NULL => &[][..],
                _ => file_range(bytes, section.sh_offset(LE).into(), size.into(), &place)?,
            };
            total += stored.len();
            if total > bytes.len().saturating_mul(2) {
                return Err(Error::corrupt(place, "the sections are far longer than the file"));
            } else if !is_loaded(section) {
                continue;
            }
            let name = budget.take(table.section_name(LE, section));
            let name = name.map_err(|cause| Error::corrupt(&place, cause))?;
            let align = section.sh_addralign(LE).clamp(1, 1 << 16).next_power_of_two();
            let mut address = section.sh_addr(LE).into();
            if self.kind == Kind::Object {
                address = free.next_multiple_of(align.into());
                free = (address + u64::from(size) + SECTION_GAP).next_multiple_of(SECTION_GAP);
            }
            let address = fitted(address, size.into(), &place)?;
            addresses[index.0] = Some(address);
            self.regions.push(Region {
                align,
                is_writable: flags & elf::SHF_WRITE.0 != 0 && !is_literal_pool(name.as_bytes()),
                is_executable: flags & elf::SHF_EXECINSTR.0 != 0,
                is_strings: self.kind == Kind::Object && flags & elf::SHF_STRINGS.0 != 0,
                ..Region::new(&name, address, size, stored)
            });
        }
        let mut firsts = vec![None; table.len()];
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let symbols =
                table.symbols(LE, bytes, kind).map_err(|it| Error::corrupt("symbols", it))?;
            let first = self.symbols.len();
            for (index, symbol) in symbols.enumerate() {
                let place = || format!("symbol {}", index.0);
                let name = budget.take(symbols.symbol_name(LE, symbol));
                let name = name.map_err(|cause| Error::corrupt(place(), cause))?.into_owned();
                let home = symbols.symbol_section(LE, symbol, index).ok().flatten();
                let (value, size) = (symbol.st_value(LE), symbol.st_size(LE));
                let home = home.and_then(|it| addresses.get(it.0).copied().flatten());
                let address = match home {
                    _ if symbol.is_undefined(LE) => None,
                    // Hexagon has common blocks of its own, for small data.
                    _ if symbol.is_common(LE)
                        || (0xff00..=0xff04).contains(&symbol.st_shndx(LE).0) =>
                    {
                        let align = value.clamp(1, 1 << 16).next_power_of_two();
                        let address =
                            fitted(free.next_multiple_of(align.into()), size.into(), &place())?;
                        free = u64::from(address + size) + SECTION_GAP;
                        let region = Region::new("common", address, size, Vec::new());
                        self.regions.push(Region { align, is_writable: true, ..region });
                        Some(address)
                    }
                    Some(start) if self.kind == Kind::Object => Some(start.wrapping_add(value)),
                    _ => Some(value),
                };
                let kind = match symbol.st_type() {
                    elf::STT_FUNC => SymbolKind::Function,
                    elf::STT_OBJECT | elf::STT_COMMON => SymbolKind::Data,
                    _ => SymbolKind::Label,
                };
                let is_nameless =
                    matches!(symbol.st_type(), elf::STT_SECTION | elf::STT_FILE | elf::STT_TLS);
                self.symbols.push(Symbol {
                    name: if is_nameless { String::new() } else { name },
                    kind,
                    address,
                    size,
                    is_global: !symbol.is_local(),
                    is_weak: symbol.is_weak(),
                });
            }
            if !symbols.is_empty() {
                firsts[symbols.section().0] = Some(first..self.symbols.len());
            }
        }
        for (index, section) in table.enumerate() {
            let place = || format!("section {}", index.0);
            let list = section.rela(LE, bytes).map_err(|cause| Error::corrupt(place(), cause))?;
            let Some((list, SectionIndex(link))) = list else { continue };
            let start = match self.kind {
                Kind::Object => addresses.get(section.sh_info(LE) as usize).copied().flatten(),
                // What a linker was told to keep has been applied.
                _ => is_loaded(section).then_some(0),
            };
            let Some(start) = start else { continue };
            let own = firsts.get(link).cloned().flatten().unwrap_or(0..0);
            for entry in list {
                let symbol = match entry.r_sym(LE) as usize {
                    0 => None,
                    number if number < own.len() => Some(own.start + number),
                    number => {
                        let cause =
                            format!("a relocation names symbol {number}, and there is none");
                        return Err(Error::corrupt(place(), cause));
                    }
                };
                self.relocations.push(Relocation {
                    place: start.wrapping_add(entry.r_offset.get(LE)),
                    kind: entry.r_info.get(LE) & 0xff,
                    symbol,
                    addend: entry.r_addend.get(LE),
                });
            }
        }
        Ok(())
    }

    /// The address that `disasm` shows. In a relocatable file each section starts at 0.
    pub fn listed(&self, address: u32) -> u32 {
        let section = self.region_at(address).filter(|_| self.kind == Kind::Object);
        address - section.map_or(0, |index| self.regions[index].address)
    }

    /// A name for something that has no symbol, such as `function_1a40`.
    pub fn made_up_name(&self, stem: &str, address: u32) -> String {
        format!("{stem}_{:x}", self.listed(address))
    }

    /// The index of the region that holds an address.
    #[inline]
    pub fn region_at(&self, address: u32) -> Option<usize> {
        let index = self.regions.partition_point(|it| it.address <= address).checked_sub(1)?;
        (address < self.regions[index].end()).then_some(index)
    }
}

/// Each thread has its own copy of thread-local sections, so those have no address.
fn is_loaded(section: &SectionHeader32<LE>) -> bool {
    section.sh_flags(LE).0 & (elf::SHF_ALLOC.0 | elf::SHF_TLS.0) == elf::SHF_ALLOC.0
}
