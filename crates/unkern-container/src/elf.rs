//! Reads the ELF structure: sections, laid out in an image, and symbols.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{SectionIndex, SymbolIndex};

use crate::error::{Error, file_range};

pub(crate) type Header = FileHeader64<LE>;

/// No section reaches past this address, so sums of addresses and sizes cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 48;
/// The space left unmapped at address 0, and around what this crate places.
pub(crate) const PAGE: u64 = 0x1000;

/// A section that is loaded into memory.
#[derive(Debug, Clone)]
pub struct Section<'a> {
    pub name: Cow<'a, str>,
    pub kind: SectionKind,
    /// Its place in the image.
    pub address: u64,
    /// The address that the file states, which is 0 in a relocatable file.
    pub file_address: u64,
    pub size: u64,
    /// The bytes as stored, without relocations; empty for `.bss` and an added `.got`.
    pub data: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SectionKind {
    Code,
    Constant,
    Writable,
    /// Writable, and zero at the start: `.bss`.
    Zeroed,
}

impl Section<'_> {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }
}

#[derive(Debug, Clone)]
pub struct Symbol<'a> {
    pub name: Cow<'a, str>,
    pub kind: SymbolKind,
    pub address: u64,
    /// 0 if the file does not say.
    pub size: u64,
    /// An index into the code object's sections.
    pub section: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    Data,
    /// Up to version 2, the block that stands before a kernel's code.
    Setup,
    /// A symbol without a type.
    Label,
}

/// An ELF file whose sections are known to lie within it.
pub(crate) struct Elf<'a> {
    pub bytes: &'a [u8],
    pub flags: u32,
    pub relocatable: bool,
    pub table: SectionTable<'a, Header>,
    pub sections: Vec<Section<'a>>,
    /// For each entry of `table`, its index in `sections` if it is loaded.
    loaded: Vec<Option<usize>>,
}

/// Bounds the total length of names, which a file can multiply by pointing many at one string.
pub(crate) struct NameBudget(usize);

impl NameBudget {
    pub fn new(file: &[u8]) -> Self {
        Self(file.len().saturating_mul(16))
    }

    pub fn take<'a>(
        &mut self,
        name: object::Result<&'a [u8]>,
    ) -> Result<Cow<'a, str>, &'static str> {
        let name = name.map_err(|_| "its name lies outside the string table")?;
        self.0 = self.0.checked_sub(name.len()).ok_or("the names are far longer than the file")?;
        Ok(String::from_utf8_lossy(name))
    }
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let bad_header = |cause: &str| Error::corrupt("ELF header", cause);
        file_range(bytes, 0, size_of::<Header>() as u64, "ELF header")?;
        let header = Header::parse(bytes).ok().filter(|header| header.is_little_endian());
        let header =
            header.ok_or_else(|| bad_header("it is not that of a 64-bit little-endian file"))?;
        let relocatable = match header.e_type(LE) {
            elf::ET_REL => true,
            elf::ET_DYN | elf::ET_EXEC => false,
            _ => return Err(bad_header("the file is neither linked nor relocatable")),
        };
        let table_size = u64::from(header.e_shnum(LE)) * size_of::<SectionHeader64<LE>>() as u64;
        file_range(bytes, header.e_shoff(LE), table_size, "section table")?;
        let table =
            header.sections(LE, bytes).map_err(|cause| Error::corrupt("section table", cause))?;
        if table.is_empty() {
            return Err(bad_header("the file has no section table"));
        }
        let flags = header.e_flags(LE).0;
        let mut file =
            Self { bytes, flags, relocatable, table, sections: Vec::new(), loaded: Vec::new() };
        file.load_sections()?;
        Ok(file)
    }

    fn load_sections(&mut self) -> Result<(), Error> {
        let mut names = NameBudget::new(self.bytes);
        let mut stored = 0;
        for (index, header) in self.table.iter().enumerate() {
            let name = names.take(self.table.section_name(LE, header));
            let name =
                name.map_err(|cause| Error::corrupt(format_args!("section {index}"), cause))?;
            let place = format!("section {name}");
            let data = match header.file_range(LE) {
                Some((offset, size)) if index > 0 => file_range(self.bytes, offset, size, &place)?,
                _ => &[],
            };
            stored += data.len();
            if stored > self.bytes.len() {
                return Err(Error::corrupt(place, "sections overlap in the file"));
            }
            let Some(kind) = section_kind(header).filter(|_| index > 0) else {
                self.loaded.push(None);
                continue;
            };
            // The OpenCL driver marks its constants as writable.
            let kind = if name == ".hsadata_readonly_agent" { SectionKind::Constant } else { kind };
            let (file_address, size) = (header.sh_addr(LE), header.sh_size(LE));
            let address = if self.relocatable { self.free_address() } else { file_address };
            if address.saturating_add(size) > ADDRESS_LIMIT {
                return Err(Error::corrupt(place, "it lies outside the address space"));
            }
            self.loaded.push(Some(self.sections.len()));
            self.sections.push(Section { name, kind, address, file_address, size, data });
        }
        let mut by_address: Vec<_> =
            self.sections.iter().filter(|section| section.size > 0).collect();
        by_address.sort_by_key(|section| section.address);
        match by_address.windows(2).find(|pair| pair[0].end() > pair[1].address) {
            Some(pair) => Err(Error::corrupt(
                format_args!("section {}", pair[1].name),
                format_args!("it overlaps {} in memory", pair[0].name),
            )),
            None => Ok(()),
        }
    }

    /// Where the next section of a relocatable file goes.
    fn free_address(&self) -> u64 {
        self.sections.last().map_or(0, Section::end).next_multiple_of(PAGE) + PAGE
    }

    pub fn loaded_section(&self, index: SectionIndex) -> Option<usize> {
        *self.loaded.get(index.0)?
    }

    /// The loaded section that defines a symbol, and the symbol's address in the image.
    pub fn locate(
        &self,
        table: &SymbolTable<'a, Header>,
        index: SymbolIndex,
    ) -> object::Result<Option<(usize, u64)>> {
        let symbol = table.symbol(index)?;
        let Some(section) = table.symbol_section(LE, symbol, index)? else { return Ok(None) };
        self.table.section(section)?;
        Ok(self.loaded_section(section).map(|section| {
            let base = if self.relocatable { self.sections[section].address } else { 0 };
            (section, base.wrapping_add(symbol.st_value(LE)))
        }))
    }

    /// The defined symbols of `.symtab` and `.dynsym`.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>, Error> {
        let mut names = NameBudget::new(self.bytes);
        let mut symbols = Vec::new();
        for (table_type, place) in
            [(elf::SHT_SYMTAB, "symbol table"), (elf::SHT_DYNSYM, "dynamic symbol table")]
        {
            let table = self
                .table
                .symbols(LE, self.bytes, table_type)
                .map_err(|cause| Error::corrupt(place, cause))?;
            for (index, symbol) in table.enumerate().skip(1) {
                let bad =
                    |cause: &str| Error::corrupt(format_args!("{place}, entry {}", index.0), cause);
                let kind = match symbol.st_type() {
                    elf::STT_FUNC => SymbolKind::Function,
                    elf::STT_OBJECT => SymbolKind::Data,
                    elf::STT_NOTYPE => SymbolKind::Label,
                    elf::SymbolType(elf::STT_LOOS) => SymbolKind::Setup,
                    _ => continue,
                };
                let location =
                    self.locate(&table, index).map_err(|_| bad("its section does not exist"))?;
                let Some((section, address)) = location else { continue };
                let name = names.take(table.symbol_name(LE, symbol)).map_err(bad)?;
                let (size, home) = (symbol.st_size(LE), &self.sections[section]);
                if address >= home.address && address.saturating_add(size) <= home.end() {
                    symbols.push(Symbol { name, kind, address, size, section });
                } else if kind != SymbolKind::Label {
                    return Err(bad(&format!("{name} lies outside its section {}", home.name)));
                }
            }
        }
        Ok(symbols)
    }

    /// The owner, the type and the content of each note.
    pub fn notes(&self) -> Result<Vec<Note<'a>>, Error> {
        let mut found = Vec::new();
        for header in self.table.iter().filter(|header| header.sh_type(LE) == elf::SHT_NOTE) {
            let bad = |cause: &dyn std::fmt::Display| Error::corrupt("note section", cause);
            let mut rest = header.data(LE, self.bytes).map_err(|cause| bad(&cause))?;
            while !rest.is_empty() {
                found.push(read_note(&mut rest).ok_or_else(|| bad(&"a note is cut short"))?);
            }
        }
        Ok(found)
    }

    /// The stored bytes of a section, loaded or not, unless they are compressed.
    pub fn section_data(&self, name: &str) -> Option<&'a [u8]> {
        let (_, header) = self.table.section_by_name(LE, name.as_bytes())?;
        let is_compressed = header.sh_flags(LE).0 & elf::SHF_COMPRESSED.0 != 0;
        header.data(LE, self.bytes).ok().filter(|_| !is_compressed)
    }
}

pub(crate) type Note<'a> = (&'a [u8], u32, &'a [u8]);

/// AMD's notes are padded to four bytes, whatever the section's alignment.
fn read_note<'a>(rest: &mut &'a [u8]) -> Option<Note<'a>> {
    let header = rest.split_off(..12)?.as_chunks().0;
    let [owner, content, kind] = [0, 1, 2].map(|index| u32::from_le_bytes(header[index]));
    let mut take = |size: u32| {
        let bytes = rest.split_off(..size as usize)?;
        *rest = rest.get(size.wrapping_neg() as usize % 4..).unwrap_or_default();
        Some(bytes)
    };
    let owner = take(owner)?;
    Some((owner.split(|&byte| byte == 0).next()?, kind, take(content)?))
}

/// What a section holds for the program, or `None` if only the loader or other tools read it.
fn section_kind(header: &SectionHeader64<LE>) -> Option<SectionKind> {
    let has = |flag: elf::SectionFlags| header.sh_flags(LE).0 & flag.0 != 0;
    if !has(elf::SHF_ALLOC) {
        return None;
    }
    match header.sh_type(LE) {
        elf::SHT_NOBITS => Some(SectionKind::Zeroed),
        elf::SHT_PROGBITS if has(elf::SHF_EXECINSTR) => Some(SectionKind::Code),
        elf::SHT_PROGBITS | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => {
            Some(if has(elf::SHF_WRITE) { SectionKind::Writable } else { SectionKind::Constant })
        }
        _ => None,
    }
}
