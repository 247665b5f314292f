use std::fmt::Display;

use crate::Format;

/// Why a file cannot be read. Messages may quote names from the file, control codes included.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("this is {0}; expected an AMD GPU code object, a file that holds one, or a listing")]
    Unsupported(Format),
    #[error(
        "this is {format} with no AMD GPU code object in it{}",
        holds.as_ref().map(|what| format!("; it holds {what}")).unwrap_or_default()
    )]
    NoCodeObject { format: Format, holds: Option<String> },
    #[error("{place}: the file is truncated: {needed} bytes are needed, but it has {length}")]
    Truncated { place: String, needed: u64, length: u64 },
    #[error("{place}: {cause}")]
    Corrupt { place: String, cause: String },
}

impl Error {
    pub(crate) fn corrupt(place: impl Display, cause: impl Display) -> Self {
        Self::Corrupt { place: place.to_string(), cause: cause.to_string() }
    }
}

/// The `size` bytes at `offset` of the file.
pub(crate) fn file_range(
    bytes: &[u8],
    offset: u64,
    size: u64,
    place: impl Display,
) -> Result<&[u8], Error> {
    let (needed, length) = (offset.saturating_add(size), bytes.len() as u64);
    if needed > length {
        return Err(Error::Truncated { place: place.to_string(), needed, length });
    }
    Ok(&bytes[offset as usize..needed as usize])
}

/// The little-endian number in those bytes.
pub(crate) fn number(
    bytes: &[u8],
    offset: u64,
    size: u64,
    place: impl Display,
) -> Result<u64, Error> {
    let bytes = file_range(bytes, offset, size, place)?;
    Ok(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}
