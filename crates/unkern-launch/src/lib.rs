//! Says what a kernel is launched with.
//!
//! `header` and `file` read the two formats into a [`Spec`], which `realise` turns into [`Inputs`]:
//! the bytes of every argument and buffer. `docs/run.md` describes the formats.

mod contents;
mod file;
pub mod fill;
mod header;
mod image;
mod inputs;
pub mod npy;
pub mod random;
mod realise;
mod scalar;
mod spec;
mod usage;

use std::path::Path;

pub use file::to_files;
pub use inputs::{Buffer, Data, Input, Inputs, Layout};
pub use scalar::{Element, Scalar};
pub use spec::{ArgumentSpec, Spec, parse_sizes};
pub use usage::Usage;

/// What is wrong with a launch. It starts with the place, if there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LaunchError(pub String);

impl LaunchError {
    fn at(place: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {cause}"))
    }
}

/// The launches that a file describes. Paths in it start from `directory`.
pub fn parse(text: &str, directory: &Path) -> Result<Vec<Spec>, LaunchError> {
    if header::is_present(text) {
        return header::parse(text, directory);
    }
    let sets =
        |key| text.lines().any(|line| line.trim_start().starts_with(key) && line.contains('='));
    if !sets("version") && !sets("global") {
        return Err(LaunchError(
            "it has no `// launch:` line, and is not a TOML launch file".to_owned(),
        ));
    }
    file::parse(text, directory).map(|spec| vec![spec])
}
