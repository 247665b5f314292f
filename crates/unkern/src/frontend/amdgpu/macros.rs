//! Has clang assemble a listing with macros, which are a language of their own.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use unkern_amdgpu::listing::Unexpanded;

use crate::error::{Error, ErrorKind, Result};
use crate::text;

const MAX_FILES: usize = 256;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Gives a relocatable code object. `arch` serves if the listing names no processor.
pub fn assemble(
    listing: &Unexpanded,
    arch: Option<&str>,
    folder: Option<&Path>,
) -> Result<Vec<u8>> {
    let files = folder.map_or(Ok(BTreeMap::new()), |folder| included(listing, folder))?;
    let named = listing.target_id.as_deref().or(arch);
    let target_id = named.ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "the listing names no processor")
            .with_help("name one with --arch, or add a line such as .amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"")
    })?;
    unkern_verify::assemble(&listing.text, &files, target_id).map_err(|cause| {
        let help = "clang assembles a listing that has macros; `.include` reaches only files in its own \
            folder or below, which it names in full";
        Error::new(ErrorKind::Invalid, cause).with_help(help)
    })
}

/// The texts that a listing may include, by their names. A name that is missing or leads out of the
/// folder is left for clang to report, as a condition may skip its line.
fn included(listing: &Unexpanded, folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let (mut files, mut names) = (BTreeMap::new(), listing.includes.clone());
    let Ok(folder) = folder.canonicalize() else { return Ok(files) };
    while let Some(name) = names.pop().map(PathBuf::from) {
        let is_plain =
            name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        let path = folder.join(&name).canonicalize().ok();
        let path = path.filter(|it| is_plain && it.starts_with(&folder) && it.is_file());
        let Some(path) = path.filter(|_| !files.contains_key(&name)) else { continue };
        let unreadable =
            |cause: String| Error::new(ErrorKind::Invalid, format!("{}: {cause}", name.display()));
        if files.len() == MAX_FILES || path.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES) {
            return Err(unreadable(format!("a listing may include {MAX_FILES} files of 64 MiB")));
        }
        let bytes = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
        let text = text::lossy(&bytes).into_owned();
        names.extend(Unexpanded::find(&text).into_iter().flat_map(|it| it.includes));
        // `.incbin` may name it too, so only what is text is decoded.
        files.insert(name, if text::is_text(&bytes) { text.into_bytes() } else { bytes });
    }
    Ok(files)
}
