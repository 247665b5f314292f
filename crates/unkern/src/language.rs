//! The languages in which a kernel's source can be.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};
use crate::unit::Unit;

/// The language of a kernel's source. That of a program is always C11. It displays as `--language` takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// OpenCL C 1.2 and 2.0.
    #[default]
    OpenCl,
    /// HIP, whose build has the symbol, the arguments and the shared memory of the input.
    Hip,
}

impl Language {
    const ALL: [Self; 2] = [Self::OpenCl, Self::Hip];

    /// What the name of a file of such source ends in, after a dot.
    pub fn extension(self) -> &'static str {
        ["cl", "hip"][self as usize]
    }

    /// The language that a file's extension names.
    pub fn of_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL.into_iter().find(|it| extension.eq_ignore_ascii_case(it.extension()))
    }

    pub(crate) fn back_end(self) -> unkern_source::Language {
        match self {
            Self::OpenCl => unkern_source::Language::OpenCl,
            Self::Hip => unkern_source::Language::Hip,
        }
    }

    /// Whether a global id has no offset, unless the input asks for one.
    pub(crate) fn counts_ids_from_zero(self) -> bool {
        self == Self::Hip
    }

    pub(crate) fn check_fits(self, unit: &Unit) -> Result<()> {
        let cause = "HIP is for kernels, and the source of a program is C";
        (self != Self::Hip || unit.is_kernel())
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Usage, cause))
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["opencl", "hip"][*self as usize])
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::new(ErrorKind::Usage, "the languages are opencl and hip"))
    }
}
