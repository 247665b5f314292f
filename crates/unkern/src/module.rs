//! Pairs each code object of a file with the processor that decodes it.

use rayon::prelude::*;
use unkern_amdgpu::Target;
use unkern_amdgpu::listing::{self, Listing};
use unkern_container::{CodeObject, Directory, Kernel};

use crate::text;

/// A code object for a supported processor.
pub struct Module<'a> {
    pub object: CodeObject<'a>,
    /// The processor, with its default wave size.
    pub target: Target,
    /// Its place among the code objects of its file, from 0.
    pub index: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Container(#[from] unkern_container::Error),
    #[error(transparent)]
    Listing(#[from] listing::Error),
    #[error("ELF header: processor number {0:#x} is not a supported GPU")]
    UnknownProcessor(u8),
    #[error("the code is for {0}, which is not a supported GPU")]
    UnsupportedProcessor(String),
    #[error("code object {index}: {cause}")]
    InObject { index: usize, cause: Box<LoadError> },
}

/// The code objects of a file. Each is unpacked and read only when it is asked for.
///
/// Methods must be given the bytes that it was read from.
pub struct Contents {
    /// Empty for a listing.
    pub directory: Directory,
    pub listing: Option<Listing>,
    target_ids: Vec<String>,
}

impl Contents {
    pub fn read(file: &[u8]) -> Result<Self, LoadError> {
        if let Some(listing) =
            text::is_text(file).then(|| Listing::read(&text::decode(file))).flatten()
        {
            let listing = listing?;
            let target_ids = vec![target_id(&listing.code_object()?)];
            return Ok(Self {
                directory: Directory::default(),
                listing: Some(listing),
                target_ids,
            });
        }
        let directory = Directory::read(file)?;
        let mut contents = Self { directory, listing: None, target_ids: Vec::new() };
        for index in 0..contents.directory.count() {
            let id = match contents.directory.target_id(index) {
                Some(id) => id.to_owned(),
                None => target_id(&contents.object(file, index)?),
            };
            contents.target_ids.push(id);
        }
        Ok(contents)
    }

    /// For each code object, the processor's name with its feature settings, such as `gfx90a:xnack-`.
    pub fn target_ids(&self) -> &[String] {
        &self.target_ids
    }

    /// Reads some code objects, whose indices must rise.
    pub fn modules<'a>(
        &'a self,
        file: &'a [u8],
        indices: &[usize],
    ) -> Result<Vec<Module<'a>>, LoadError> {
        if let Some(listing) = &self.listing {
            return Ok(vec![Module::new(listing.code_object()?, 0)?]);
        }
        if let &[index] = indices {
            return Ok(vec![self.module(file, index)?]);
        }
        let groups: Vec<_> =
            indices.chunk_by(|&a, &b| self.directory.share_a_stream(a, b)).collect();
        let read = |group: &[usize]| {
            self.directory.unpack(file, group)?;
            group.iter().map(|&index| self.module(file, index)).collect::<Result<Vec<_>, _>>()
        };
        // Collected first, so that the error reported is the first in the file on every run.
        let groups: Vec<_> = groups.into_par_iter().map(read).collect();
        Ok(groups.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    fn module<'a>(&'a self, file: &'a [u8], index: usize) -> Result<Module<'a>, LoadError> {
        Module::new(self.object(file, index)?, index).map_err(|error| self.locate(index, error))
    }

    fn object<'a>(&'a self, file: &'a [u8], index: usize) -> Result<CodeObject<'a>, LoadError> {
        let object = self.directory.bytes(file, index).and_then(CodeObject::parse);
        object.map_err(|error| self.locate(index, error.into()))
    }

    fn locate(&self, index: usize, error: LoadError) -> LoadError {
        match self.directory.count() == 1 && self.directory.target_id(0).is_none() {
            true => error,
            false => LoadError::InObject { index, cause: Box::new(error) },
        }
    }
}

/// The one module of a file that is a code object. [`Contents`] reads any other file.
pub fn load(bytes: &[u8]) -> Result<Vec<Module<'_>>, LoadError> {
    Ok(vec![Module::new(CodeObject::parse(bytes)?, 0)?])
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
    fn new(object: CodeObject<'a>, index: usize) -> Result<Self, LoadError> {
        let processor = object.processor;
        match (Target::from_elf_mach(processor.mach), processor.newer_name()) {
            (Some(target), _) => Ok(Self { object, target, index }),
            (None, Some(name)) => Err(LoadError::UnsupportedProcessor(name.to_owned())),
            (None, None) => Err(LoadError::UnknownProcessor(processor.mach)),
        }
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
