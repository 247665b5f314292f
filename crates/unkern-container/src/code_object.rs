//! AMD HSA code objects, versions 3 to 6.

use std::collections::HashMap;

use crate::elf::Elf;
use crate::metadata::Metadata;
use crate::{
    Error, Format, Image, KernelDescriptor, KernelMetadata, Processor, Section, SectionKind,
    Symbol, SymbolKind, identify, relocation,
};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CodeObject<'a> {
    /// The whole ELF file.
    pub bytes: &'a [u8],
    /// The code object version: 3 to 6.
    pub version: u16,
    pub processor: Processor,
    /// Whether this is a compiler's `.o` file, not yet linked.
    pub relocatable: bool,
    /// Code and data in file order. A relocatable file gains a `.got` if its code needs one.
    pub sections: Vec<Section<'a>>,
    /// Defined symbols, sorted by address, functions first.
    pub symbols: Vec<Symbol<'a>>,
    /// In the order of their code.
    pub kernels: Vec<Kernel>,
    /// The metadata's record of each `printf` call: id, argument sizes and format.
    pub printf_formats: Vec<String>,
    pub image: Image<'a>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kernel {
    pub name: String,
    /// The address of the first instruction.
    pub address: u64,
    /// The size of the code in bytes, all of which lies in one code section.
    pub size: u64,
    pub descriptor_address: u64,
    pub descriptor: KernelDescriptor,
    /// Compilers always write it; hand-written assembly may not.
    pub metadata: Option<KernelMetadata>,
}

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let version = match identify(bytes) {
            Format::CodeObject { version: version @ 3..=6 } => version,
            Format::Empty => return Err(Error::Empty),
            Format::TruncatedElf => {
                return Err(Error::Truncated {
                    place: "ELF header".into(),
                    needed: 64,
                    length: bytes.len() as u64,
                });
            }
            other => return Err(Error::Unsupported(other)),
        };
        let file = Elf::parse(bytes)?;
        let symbols = file.symbols()?;
        let mut metadata = Metadata::default();
        for note in file.metadata_notes()? {
            metadata.add_note(note)?;
        }
        let (relocations, got) = relocation::resolve(&file)?;
        let mut sections = file.sections;
        let got_index = got.is_some().then_some(sections.len());
        sections.extend(got);
        let mut object = Self {
            bytes,
            version,
            processor: Processor::from_flags(file.flags, version),
            relocatable: file.relocatable,
            image: Image::new(&sections, relocations, got_index)?,
            sections,
            symbols,
            kernels: Vec::new(),
            printf_formats: metadata.printf_formats,
        };
        object.kernels = object.find_kernels(metadata.kernels)?;
        Ok(object)
    }

    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        self.image.section_index(address).map(|index| &self.sections[index])
    }

    /// The symbols of all functions, kernels included. A stripped file has only the exported ones.
    pub fn functions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function)
    }

    /// The function that starts at an address.
    pub fn function_at(&self, address: u64) -> Option<&Symbol<'a>> {
        let first =
            self.symbols.get(self.symbols.partition_point(|symbol| symbol.address < address))?;
        (first.address == address && first.kind == SymbolKind::Function).then_some(first)
    }

    /// The function or data object that covers an address.
    pub fn symbol_containing(&self, address: u64) -> Option<&Symbol<'a>> {
        let before =
            &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        before
            .iter()
            .rfind(|symbol| symbol.size > 0)
            .filter(|symbol| address - symbol.address < symbol.size)
    }

    /// The size of the function that starts at an address in a code section. Without a symbol that
    /// says, the function is taken to reach the next one or the section's end.
    pub fn function_size(&self, address: u64) -> Option<u64> {
        let section =
            self.section_at(address).filter(|section| section.kind == SectionKind::Code)?;
        let room = section.end() - address;
        if let Some(function) = self.function_at(address).filter(|function| function.size > 0) {
            return Some(function.size.min(room));
        }
        let after =
            &self.symbols[self.symbols.partition_point(|symbol| symbol.address <= address)..];
        let next = after.iter().find(|symbol| symbol.kind == SymbolKind::Function);
        Some(next.map_or(room, |next| room.min(next.address - address)))
    }

    fn find_kernels(&self, metadata: Vec<KernelMetadata>) -> Result<Vec<Kernel>, Error> {
        let mut metadata: HashMap<_, _> =
            metadata.into_iter().map(|kernel| (kernel.symbol.clone(), kernel)).collect();
        let mut kernels = Vec::new();
        for symbol in &self.symbols {
            let described = metadata.remove(&*symbol.name);
            let name = match (&described, symbol.name.strip_suffix(".kd")) {
                (Some(described), _) => described.name.clone(),
                (None, Some(name))
                    if symbol.kind == SymbolKind::Data
                        && symbol.size == KernelDescriptor::SIZE as u64 =>
                {
                    name.to_owned()
                }
                _ => continue,
            };
            kernels.push(self.read_kernel(name, symbol.address, described)?);
        }
        if let Some(lost) = metadata.values().min_by_key(|kernel| &kernel.symbol) {
            let cause = format_args!("its descriptor {} is not in the symbol table", lost.symbol);
            return Err(Error::corrupt(format_args!("kernel {}", lost.name), cause));
        }
        kernels.sort_by_key(|kernel| kernel.address);
        Ok(kernels)
    }

    fn read_kernel(
        &self,
        name: String,
        descriptor_address: u64,
        metadata: Option<KernelMetadata>,
    ) -> Result<Kernel, Error> {
        let bad = |cause: &str| Error::corrupt(format_args!("kernel {name}"), cause);
        let bytes = self.image.bytes_from(descriptor_address).and_then(<[u8]>::first_chunk);
        let descriptor =
            KernelDescriptor::decode(bytes.ok_or_else(|| bad("its descriptor is cut short"))?);
        let address = descriptor_address.wrapping_add_signed(descriptor.entry_offset);
        let size = self.function_size(address);
        let size = size.ok_or_else(|| {
            bad(&format!("its entry point {address:#x} is not in a code section"))
        })?;
        Ok(Kernel { name, address, size, descriptor_address, descriptor, metadata })
    }
}
