//! LLVM's offload binaries, which OpenMP and clang's new driver put into `.llvm.offloading`.

use std::ops::Range;

use crate::Error;
use crate::error::{file_range, number};

pub(crate) const MAGIC: &[u8; 4] = b"\x10\xff\x10\xad";
const HEADER_BYTES: u64 = 32;
const ENTRY_BYTES: u64 = 40;
/// Where an entry has the offset of its image. The size follows.
const IMAGE: u64 = 24;

/// The places in the file of the images of the binary at `start`, and where it ends.
pub(crate) fn images(file: &[u8], start: usize) -> Result<(Vec<Range<usize>>, usize), Error> {
    let place = &format!("offload binary at {start:#x}");
    if !file[start..].starts_with(MAGIC) {
        return Err(Error::corrupt(place, "it does not start as an offload binary does"));
    }
    let size = number(file, start as u64 + 8, 8, place)?.max(HEADER_BYTES);
    let own = file_range(file, start as u64, size, place)?;
    let count = match number(own, 4, 4, place)? {
        1 => 1,
        2 => number(own, 24, 8, place)?,
        other => return Err(Error::corrupt(place, format!("its version, {other}, is not 1 or 2"))),
    };
    let entries =
        file_range(own, number(own, 16, 8, place)?, count.saturating_mul(ENTRY_BYTES), place)?;
    let (mut images, mut covered) = (Vec::new(), 0);
    for entry in entries.chunks(ENTRY_BYTES as usize) {
        let offset = number(entry, IMAGE, 8, place)?;
        let size = file_range(own, offset, number(entry, IMAGE + 8, 8, place)?, place)?.len();
        covered += size;
        if covered > own.len() {
            return Err(Error::corrupt(place, "its images overlap"));
        }
        let first = start + offset as usize;
        images.extend((size > 0).then_some(first..first + size));
    }
    Ok((images, start + own.len()))
}
