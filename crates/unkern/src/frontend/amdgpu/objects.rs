//! Finds the AMD code objects of a file, which may be a library with hundreds of them.

use rayon::prelude::*;
use unkern_amdgpu::listing::Listing;
use unkern_container::{self as container, CodeObject, Directory, Format};

use super::{GpuObject, target_id};
use crate::error::{Error, ErrorKind, Result};

/// The code objects of a file. Each is unpacked and read only when it is asked for.
///
/// Methods must be given the bytes that it was read from.
pub struct Objects {
    /// Empty for a listing.
    pub directory: Directory,
    pub listing: Option<Listing>,
    /// The code object that clang has made of a listing with macros.
    pub assembled: Option<Vec<u8>>,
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
                assembled: None,
                target_ids,
            });
        }
        let directory = Directory::read(file).map_err(unreadable)?;
        let mut objects =
            Self { directory, listing: None, assembled: None, target_ids: Vec::new() };
        for index in 0..objects.directory.count() {
            let id = match objects.directory.target_id(index) {
                Some(id) => id.to_owned(),
                None => target_id(&objects.object(file, index)?),
            };
            objects.target_ids.push(id);
        }
        Ok(objects)
    }

    pub fn of_assembled(bytes: Vec<u8>) -> Result<Self> {
        let target_ids = vec![target_id(&CodeObject::parse(&bytes).map_err(unreadable)?)];
        Ok(Self {
            directory: Directory::default(),
            listing: None,
            assembled: Some(bytes),
            target_ids,
        })
    }

    /// Reads some code objects, whose indices must rise.
    pub fn modules<'a>(&'a self, file: &'a [u8], indices: &[usize]) -> Result<Vec<GpuObject<'a>>> {
        if let Some(listing) = &self.listing {
            return Ok(vec![GpuObject::new(listing.code_object().map_err(unreadable)?, 0)?]);
        }
        if let Some(bytes) = &self.assembled {
            return Ok(vec![GpuObject::new(CodeObject::parse(bytes).map_err(unreadable)?, 0)?]);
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

    fn module<'a>(&'a self, file: &'a [u8], index: usize) -> Result<GpuObject<'a>> {
        GpuObject::new(self.object(file, index)?, index).map_err(|error| self.locate(index, error))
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
