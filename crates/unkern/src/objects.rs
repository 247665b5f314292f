//! Pairs each AMD code object of a file with the processor that decodes it.

use rayon::prelude::*;
use unkern_amdgpu::Target;
use unkern_amdgpu::listing::Listing;
use unkern_container::{self as container, CodeObject, Directory, Format, Kernel};

use crate::error::{Error, ErrorKind, Result};

/// A code object for a supported processor.
pub struct Module<'a> {
    pub object: CodeObject<'a>,
    /// The processor, with its default wave size.
    pub target: Target,
    /// Its place among the code objects of its file, from 0.
    pub index: usize,
}

/// The code objects of a file. Each is unpacked and read only when it is asked for.
///
/// Methods must be given the bytes that it was read from.
pub struct Objects {
    /// Empty for a listing.
    pub directory: Directory,
    pub listing: Option<Listing>,
    /// For each, the processor's name with its feature settings, such as `gfx90a:xnack-`.
    pub target_ids: Vec<String>,
}

impl Objects {
    /// `text` is what the file says, if it is text.
    pub fn read(file: &[u8], text: Option<&str>) -> Result<Self> {
        if let Some(listing) = text.and_then(Listing::read) {
            let listing = listing.map_err(|error| Error::new(ErrorKind::Invalid, error))?;
            let target_ids = vec![target_id(&listing.code_object().map_err(unreadable)?)];
            return Ok(Self {
                directory: Directory::default(),
                listing: Some(listing),
                target_ids,
            });
        }
        let directory = Directory::read(file).map_err(unreadable)?;
        let mut objects = Self { directory, listing: None, target_ids: Vec::new() };
        for index in 0..objects.directory.count() {
            let id = match objects.directory.target_id(index) {
                Some(id) => id.to_owned(),
                None => target_id(&objects.object(file, index)?),
            };
            objects.target_ids.push(id);
        }
        Ok(objects)
    }

    /// Reads some code objects, whose indices must rise.
    pub fn modules<'a>(&'a self, file: &'a [u8], indices: &[usize]) -> Result<Vec<Module<'a>>> {
        if let Some(listing) = &self.listing {
            return Ok(vec![Module::new(listing.code_object().map_err(unreadable)?, 0)?]);
        }
        if let &[index] = indices {
            return Ok(vec![self.module(file, index)?]);
        }
        let groups: Vec<_> =
            indices.chunk_by(|&a, &b| self.directory.share_a_stream(a, b)).collect();
        let read = |group: &[usize]| {
            self.directory.unpack(file, group).map_err(unreadable)?;
            group.iter().map(|&index| self.module(file, index)).collect::<Result<Vec<_>>>()
        };
        // Collected first, so that the error reported is the first in the file on every run.
        let groups: Vec<_> = groups.into_par_iter().map(read).collect();
        Ok(groups.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn module<'a>(&'a self, file: &'a [u8], index: usize) -> Result<Module<'a>> {
        Module::new(self.object(file, index)?, index).map_err(|error| self.locate(index, error))
    }

    fn object<'a>(&'a self, file: &'a [u8], index: usize) -> Result<CodeObject<'a>> {
        let object = self.directory.bytes(file, index).and_then(CodeObject::parse);
        object.map_err(|error| self.locate(index, unreadable(error)))
    }

    fn locate(&self, index: usize, mut error: Error) -> Error {
        if self.directory.count() > 1 || self.directory.target_id(0).is_some() {
            error.cause = format!("code object {index}: {}", error.cause);
        }
        error
    }
}

pub fn unreadable(error: container::Error) -> Error {
    let format = match error {
        container::Error::Unsupported(format) => format,
        container::Error::NoCodeObject { .. } => return Error::new(ErrorKind::Unsupported, error),
        _ => return Error::new(ErrorKind::Invalid, error),
    };
    let error = Error::new(ErrorKind::Unsupported, error);
    error.clone().with_help(match format {
        Format::Gzip | Format::Zip | Format::Xz | Format::Zstd => "unpack it first",
        Format::Cubin | Format::CudaFatBinary | Format::Ptx => {
            "unkern reads no NVIDIA code; NVIDIA's cuobjdump and nvdisasm do"
        }
        Format::GitLfsPointer => "fetch the real file with `git lfs pull`",
        Format::Text => {
            "give the compiled binary, or a listing from clang -S, amdgpu-dis or clrxdisasm"
        }
        Format::Unknown => "for bare machine code, use `unkern disasm --raw --arch ARCH`",
        _ => return error,
    })
}

fn target_id(object: &CodeObject) -> String {
    let processor = &object.processor;
    let name = Target::from_elf_mach(processor.mach).map(Target::name).or(processor.newer_name());
    match name {
        Some(name) => format!("{name}{}", processor.feature_suffix()),
        None => format!("processor-{:#x}", processor.mach),
    }
}

impl<'a> Module<'a> {
    fn new(object: CodeObject<'a>, index: usize) -> Result<Self> {
        let mach = object.processor.mach;
        let cause = match (Target::from_elf_mach(mach), object.processor.newer_name()) {
            (Some(target), _) => return Ok(Self { object, target, index }),
            (None, Some(name)) => format!("the code is for {name}, which is not a supported GPU"),
            (None, None) => {
                format!("ELF header: processor number {mach:#x} is not a supported GPU")
            }
        };
        Err(Error::new(ErrorKind::Unsupported, cause)
            .with_help("unkern reads code for gfx600 to gfx1201"))
    }

    /// The processor's name with its feature settings, such as `gfx90a:xnack-`.
    pub fn target_id(&self) -> String {
        target_id(&self.object)
    }

    /// The processor, with the wave size that a kernel runs in.
    pub fn kernel_target(&self, kernel: &Kernel) -> Target {
        self.target.with_wave_size(kernel.descriptor.wave_size())
    }

    /// The processor for code outside the kernels: it has their wave size if they all agree.
    pub fn shared_target(&self) -> Target {
        match self.object.kernels.split_first() {
            Some((first, rest))
                if rest
                    .iter()
                    .all(|kernel| kernel.descriptor.wave32 == first.descriptor.wave32) =>
            {
                self.kernel_target(first)
            }
            _ => self.target,
        }
    }
}
