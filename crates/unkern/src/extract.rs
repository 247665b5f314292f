//! Takes the code objects out of a library, a program or a bundle.

use unkern_container::{Format, identify};

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::amdgpu::objects::Objects;
use crate::{File, Selection};

/// Some code objects of a file. Each is unpacked only while it is visited.
pub struct CodeObjects<'a> {
    file: &'a [u8],
    objects: &'a Objects,
    numbers: Vec<usize>,
}

/// A code object as a file of its own.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CodeObject<'a> {
    /// Its place among those of its file, from 0.
    pub number: usize,
    /// Its processor with the feature settings, such as `gfx90a:xnack-`.
    pub target: &'a str,
    /// The usual ending for the name of such a file: `hsaco`, `bc`, `spv` or `bin`.
    pub extension: &'static str,
    /// Its contents.
    pub bytes: &'a [u8],
}

impl File<'_> {
    /// The selected code objects, whether or not their processors are supported.
    pub fn extract(&self, selection: &Selection) -> Result<CodeObjects<'_>> {
        let objects = self.objects()?;
        if objects.listing.is_some() || objects.assembled.is_some() {
            let cause = "this is a listing, which holds no binary to write out";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Ok(CodeObjects {
            file: self.bytes,
            objects,
            numbers: selection.all_object_indices(objects)?,
        })
    }
}

impl CodeObjects<'_> {
    /// Their places in the file.
    pub fn numbers(&self) -> &[usize] {
        &self.numbers
    }

    /// Shows each to `visit`, until that fails or one cannot be unpacked.
    pub fn for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(CodeObject) -> Result<(), E>,
    ) -> Result<(), E> {
        let visit = |number: usize, bytes: &[u8]| {
            let extension = match identify(bytes) {
                Format::CodeObject { .. } => "hsaco",
                Format::LlvmBitcode => "bc",
                Format::SpirV => "spv",
                _ => "bin",
            };
            visit(CodeObject { number, target: &self.objects.target_ids[number], extension, bytes })
        };
        let visited = self.objects.directory.for_each(self.file, &self.numbers, visit);
        visited.map_err(|error| Error::new(ErrorKind::Invalid, error))?
    }
}

impl std::fmt::Debug for CodeObjects<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("CodeObjects").field("numbers", &self.numbers).finish_non_exhaustive()
    }
}
