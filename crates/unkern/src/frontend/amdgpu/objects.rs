//! Finds the AMD code objects of a file, which may be a library with hundreds of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use unkern_amdgpu::Target;
use unkern_amdgpu::listing::Listing;
use unkern_container::{self as container, CodeObject, Directory, Format, PackReference};

use super::{GpuObject, target_id};
use crate::error::{Error, ErrorKind, Result};
use crate::frontend::ir::IrModule;

/// Real libraries name one.
const MAX_PACK_PATHS: usize = 32;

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
    pub warnings: Vec<String>,
}

impl Objects {
    /// `text` is what the file says, if it is text. `packs` are the kpack archives that it points to.
    pub fn read(file: &[u8], text: Option<&str>, packs: &[&[u8]]) -> Result<Self> {
        if let Some(listing) = text.and_then(Listing::read) {
            let listing = listing.map_err(|error| Error::new(ErrorKind::Invalid, error))?;
            let target_ids = vec![target_id(&listing.code_object().map_err(unreadable)?)];
            return Ok(Self {
                directory: Directory::default(),
                warnings: listing.warnings.clone(),
                listing: Some(listing),
                assembled: None,
                target_ids,
            });
        }
        let directory = match Directory::pack_reference(file).map_err(unreadable)? {
            Some(reference) if packs.is_empty() => {
                let paths = reference.paths.join(" or ");
                let cause = format_args!("its GPU code is in {paths}, and no such file was found");
                return Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_help("leave the library in its folder, or give the .kpack file itself"));
            }
            Some(reference) => Directory::read_packed(&reference, packs),
            None => Directory::read(file),
        };
        let directory = directory.map_err(unreadable)?;
        let warning = |(what, count)| match count {
            1 => format!("it also holds {what}, which is not read"),
            _ => format!("it also holds {what} in {count} places, which is not read"),
        };
        let warnings = directory.skipped().map(warning).collect();
        let mut objects =
            Self { directory, listing: None, assembled: None, target_ids: Vec::new(), warnings };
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
            warnings: Vec::new(),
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

    /// Reads an entry that is SPIR-V.
    pub fn portable(&self, file: &[u8], index: usize, gpu: Option<Target>) -> Result<IrModule> {
        let bytes = self.directory.bytes(file, index).map_err(unreadable);
        let module = bytes.and_then(|it| crate::spirv::kernels(it, gpu));
        let name = gpu.map_or(Directory::PORTABLE, Target::name);
        Ok(module.map_err(|error| self.locate(index, error))?.in_bundle(name, index))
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

/// The kpack archives that the library at `path` points to, as far as they exist.
pub fn pack_paths(path: &Path, file: &[u8]) -> Vec<PathBuf> {
    let Ok(Some(reference)) = Directory::pack_reference(file) else { return Vec::new() };
    // A library is often named by a link, and the paths count from the file itself.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut found = BTreeSet::new();
    for pattern in reference.paths.iter().take(MAX_PACK_PATHS).map(|it| path.with_file_name(it)) {
        let name = pattern.file_name().unwrap_or_default().to_string_lossy();
        let Some((head, tail)) = name.split_once(PackReference::ANY_PROCESSOR) else {
            found.insert(pattern.clone());
            continue;
        };
        let fits = |it: &PathBuf| {
            let name = it.file_name().unwrap_or_default().to_string_lossy();
            name.strip_prefix(head).is_some_and(|it| it.starts_with("gfx") && it.ends_with(tail))
        };
        let beside = pattern.parent().and_then(|it| it.read_dir().ok()).into_iter().flatten();
        found.extend(beside.flatten().map(|it| it.path()).filter(fits));
    }
    let archives = found.into_iter().filter(|it| it.extension().is_some_and(|it| it == "kpack"));
    let real = BTreeSet::from_iter(archives.filter_map(|it| it.canonicalize().ok()));
    real.into_iter().filter(|it| it.is_file()).collect()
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
