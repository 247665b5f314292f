//! Cuts code into runs, and runs into instructions and undecodable bytes.

use std::ops::Range;

use unkern_amdgpu::{Decoder, Instruction, Target};
use unkern_container::{Kernel, Section, SectionKind, Symbol, SymbolKind};

use super::GpuObject;

/// Code that is decoded from its start: the bytes from one symbol to the next.
pub struct Run<'a> {
    /// The symbols at its first byte.
    pub labels: &'a [Symbol<'a>],
    /// The address that the file states; each section of a relocatable file starts at 0.
    pub address: u64,
    /// As stored, without relocations.
    pub bytes: &'a [u8],
    /// The processor, with the wave size that this code runs in.
    pub target: Target,
}

/// One line of a listing.
pub struct Item<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    /// `None` for a word, or a last few bytes, that are no instruction.
    pub instruction: Option<Instruction>,
}

impl<'a> Run<'a> {
    /// Whether this is the block of settings that stands before a kernel in older code objects.
    pub fn is_data(&self) -> bool {
        self.labels.iter().any(|label| label.kind == SymbolKind::Setup)
    }

    /// The item that starts so many bytes into the run.
    pub fn item_at(&self, decoder: &Decoder, offset: usize) -> Item<'a> {
        let rest = &self.bytes[offset..];
        let instruction = if self.is_data() { None } else { decoder.decode(rest) };
        let size = instruction.as_ref().map_or(rest.len().min(4), |it| it.size() as usize);
        Item {
            address: self.address.wrapping_add(offset as u64),
            bytes: &rest[..size],
            instruction,
        }
    }

    pub fn items(&self, decoder: &Decoder) -> impl Iterator<Item = Item<'a>> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let item = (offset < self.bytes.len()).then(|| self.item_at(decoder, offset))?;
            offset += item.bytes.len();
            Some(item)
        })
    }
}

/// All code of a module, padding included.
pub fn module_runs<'a>(module: &'a GpuObject) -> Vec<Run<'a>> {
    let shared = module.shared_gpu();
    let kernels = &module.object.kernels;
    let target_at = |address| {
        let kernel = kernels[..kernels.partition_point(|kernel| kernel.address <= address)].last();
        kernel
            .filter(|kernel| address - kernel.address < kernel.size)
            .map_or(shared, |kernel| module.gpu_of(kernel))
    };
    let code = module.object.sections.iter().filter(|section| section.kind == SectionKind::Code);
    code.flat_map(|section| split(module, section, section.address, section.end(), target_at))
        .collect()
}

/// The code of one kernel, without the functions that it calls.
pub fn kernel_runs<'a>(module: &'a GpuObject, kernel: &Kernel) -> Vec<Run<'a>> {
    let code = kernel.address..kernel.address + kernel.size;
    function_runs(module, code, module.gpu_of(kernel))
}

/// Some code that lies within one section.
pub fn function_runs<'a>(module: &'a GpuObject, code: Range<u64>, target: Target) -> Vec<Run<'a>> {
    let Some(section) = module.object.section_at(code.start) else { return Vec::new() };
    split(module, section, code.start, code.end, |_| target)
}

fn split<'a>(
    module: &'a GpuObject,
    section: &'a Section,
    mut start: u64,
    end: u64,
    target_at: impl Fn(u64) -> Target,
) -> Vec<Run<'a>> {
    let symbols = &module.object.symbols;
    let mut runs = Vec::new();
    while start < end {
        let first = symbols.partition_point(|symbol| symbol.address < start);
        let next = symbols.partition_point(|symbol| symbol.address <= start);
        let stop = symbols.get(next).map_or(end, |symbol| symbol.address.min(end));
        let offset = start - section.address;
        runs.push(Run {
            labels: &symbols[first..next],
            address: section.file_address.wrapping_add(offset),
            bytes: &section.data[offset as usize..(stop - section.address) as usize],
            target: target_at(start),
        });
        start = stop;
    }
    runs
}
