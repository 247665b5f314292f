//! AMD HSA code objects, versions 2 to 6, and the binaries of the OpenCL driver.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use crate::declaration::Subprograms;
use crate::elf::Elf;
use crate::metadata::Metadata;
use crate::{
    Error, Format, Image, KernelDescriptor, KernelMetadata, Processor, Relocation, Section,
    SectionKind, Symbol, SymbolKind, amdcl2, identify, relocation, version2,
};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CodeObject<'a> {
    /// The whole ELF file; empty if the object comes from a listing.
    pub bytes: &'a [u8],
    /// The code object version: 2 to 6, or 1 for the OpenCL driver's.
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
    /// Where a listing may not say what its binary did, and why; sorted, and without overlaps.
    pub doubts: Vec<(Range<u64>, String)>,
    pub(crate) subprograms: OnceLock<Subprograms>,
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

/// What a code object is made of, whether an ELF file or a listing supplies it.
pub struct Parts<'a> {
    pub version: u16,
    pub processor: Processor,
    /// They must not overlap.
    pub sections: Vec<Section<'a>>,
    /// Each must lie within its section.
    pub symbols: Vec<Symbol<'a>>,
    /// Sorted by address.
    pub relocations: Vec<Relocation<'a>>,
    pub metadata: Metadata,
}

const NOTE_ISA_VERSION: u32 = 3;
const NOTE_YAML_METADATA: u32 = 10;
const NOTE_METADATA: u32 = 32;

impl<'a> CodeObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        match identify(bytes) {
            Format::CodeObject { version: version @ 2..=6 } => {
                Self::from_elf(bytes, version, Metadata::default())
            }
            Format::Amdcl2 => {
                let (inner, metadata) = amdcl2::open(bytes)?;
                let object = Self::from_elf(inner, 1, metadata);
                let object = object.map_err(|error| Error::corrupt("inner file", error))?;
                Ok(Self { bytes, relocatable: false, ..object })
            }
            Format::Empty => Err(Error::Empty),
            Format::TruncatedElf => Err(Error::Truncated {
                place: "ELF header".into(),
                needed: 64,
                length: bytes.len() as u64,
            }),
            other => Err(Error::Unsupported(other)),
        }
    }

    fn from_elf(bytes: &'a [u8], version: u16, mut metadata: Metadata) -> Result<Self, Error> {
        let file = Elf::parse(bytes)?;
        let mut symbols = file.symbols()?;
        if version == 1 {
            for symbol in &mut symbols {
                symbol.name = amdcl2::source_name(&symbol.name).to_owned().into();
            }
        }
        let mut processor = Processor::from_flags(file.flags, version);
        for note in file.notes()? {
            match note {
                (b"AMDGPU", NOTE_METADATA, content) => metadata.add_note(content)?,
                (b"AMD", NOTE_YAML_METADATA, content) if version == 2 => {
                    metadata.add_version2(&String::from_utf8_lossy(content))?;
                }
                // The oldest files have no processor number in their flags.
                (b"AMD", NOTE_ISA_VERSION, content) if processor.mach < 0x20 => {
                    let isa = version2::isa_version(content).unwrap_or_default();
                    processor = Processor::from_isa_version(isa).ok_or_else(|| {
                        Error::corrupt("ISA note", format_args!("no GPU has the version {isa:?}"))
                    })?;
                }
                _ => {}
            }
        }
        let (relocations, got) = relocation::resolve(&file)?;
        let mut sections = file.sections;
        let got_index = got.is_some().then_some(sections.len());
        sections.extend(got);
        let parts = Parts { version, processor, sections, symbols, relocations, metadata };
        Ok(Self { bytes, relocatable: file.relocatable, ..Self::from_parts(parts, got_index)? })
    }

    /// `got` is the index of the one section without stored bytes that relocations may fill.
    pub fn from_parts(parts: Parts<'a>, got: Option<usize>) -> Result<Self, Error> {
        let Parts { version, processor, sections, symbols, relocations, metadata } = parts;
        let mut object = Self {
            bytes: &[],
            version,
            processor,
            relocatable: false,
            image: Image::new(&sections, relocations, got)?,
            sections,
            symbols,
            kernels: Vec::new(),
            doubts: Vec::new(),
            subprograms: OnceLock::new(),
            printf_formats: metadata.printf_formats,
        };
        object.split_setup_symbols();
        let symbols = &mut object.symbols;
        symbols.sort_by(|a, b| (a.address, a.kind, &a.name).cmp(&(b.address, b.kind, &b.name)));
        symbols.dedup_by(|a, b| a.address == b.address && a.name == b.name);
        object.kernels = object.find_kernels(metadata.kernels)?;
        Ok(object)
    }

    /// One whose only kernel is empty, for instructions that come from elsewhere.
    pub fn without_code(processor: Processor, descriptor: KernelDescriptor) -> Self {
        let (sections, symbols, relocations, metadata) = Default::default();
        let parts = Parts { version: 5, processor, sections, symbols, relocations, metadata };
        let (name, address, size, descriptor_address, metadata) = Default::default();
        let kernel = Kernel { name, address, size, descriptor_address, descriptor, metadata };
        Self { kernels: vec![kernel], ..Self::from_parts(parts, None).expect("it is empty") }
    }

    /// A symbol that covers a setup block and its code becomes one for each.
    fn split_setup_symbols(&mut self) {
        let mut functions = Vec::new();
        for symbol in self.symbols.iter_mut().filter(|symbol| symbol.kind == SymbolKind::Setup) {
            let setup = self.image.bytes_from(symbol.address).and_then(<[u8]>::first_chunk);
            let Some(setup) = setup else { continue };
            let offset = KernelDescriptor::decode_setup(setup).entry_offset as u64;
            let address = symbol.address.wrapping_add(offset);
            if self.sections[symbol.section].contains(address) {
                let size = symbol.size.saturating_sub(offset);
                functions.push(Symbol {
                    kind: SymbolKind::Function,
                    address,
                    size,
                    ..symbol.clone()
                });
            }
            symbol.size = KernelDescriptor::SETUP_SIZE as u64;
        }
        self.symbols.extend(functions);
    }

    /// The reasons to doubt some of the bytes at these addresses.
    pub fn doubts_in(&self, addresses: Range<u64>) -> impl Iterator<Item = &str> {
        let first = self.doubts.partition_point(|doubt| doubt.0.end <= addresses.start);
        let doubts = self.doubts[first..].iter();
        doubts.take_while(move |doubt| doubt.0.start < addresses.end).map(|doubt| &*doubt.1)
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
        let next =
            after.iter().find(|it| matches!(it.kind, SymbolKind::Function | SymbolKind::Setup));
        Some(next.map_or(room, |next| room.min(next.address - address)))
    }

    fn find_kernels(&self, metadata: Vec<KernelMetadata>) -> Result<Vec<Kernel>, Error> {
        let mut metadata: HashMap<_, _> =
            metadata.into_iter().map(|kernel| (kernel.symbol.clone(), kernel)).collect();
        let mut kernels = Vec::new();
        for symbol in &self.symbols {
            if (self.version <= 2) != (symbol.kind == SymbolKind::Setup) {
                continue;
            }
            let described = metadata.remove(&*symbol.name);
            let name = match (&described, symbol.name.strip_suffix(".kd")) {
                (Some(described), _) => described.name.clone(),
                (None, _) if symbol.kind == SymbolKind::Setup => symbol.name.to_string(),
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
        mut metadata: Option<KernelMetadata>,
    ) -> Result<Kernel, Error> {
        let bad = |cause: &str| Error::corrupt(format_args!("kernel {name}"), cause);
        let bytes = self.image.bytes_from(descriptor_address).unwrap_or_default();
        let descriptor = match self.version {
            ..=2 => bytes.first_chunk().map(KernelDescriptor::decode_setup),
            _ => bytes.first_chunk().map(KernelDescriptor::decode),
        };
        let descriptor = descriptor.ok_or_else(|| bad("its descriptor is cut short"))?;
        if let Some(metadata) = metadata.as_mut().filter(|_| self.version == 1) {
            let count = |offset: usize| u16::from_le_bytes([bytes[offset], bytes[offset + 1]]);
            (metadata.sgpr_count, metadata.vgpr_count) = (count(0x54).into(), count(0x56).into());
        }
        let address = descriptor_address.wrapping_add_signed(descriptor.entry_offset);
        let size = self.function_size(address);
        let size = size.ok_or_else(|| {
            bad(&format!("its entry point {address:#x} is not in a code section"))
        })?;
        Ok(Kernel { name, address, size, descriptor_address, descriptor, metadata })
    }
}
