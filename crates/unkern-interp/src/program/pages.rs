//! The memory of a processor, in which data lies at the addresses that its file gives.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::quick::Quick;

const PAGE: u64 = 4096;
const MAX_BYTES: usize = 1 << 30;

/// The low bits of a page's entry. The rest is where its bytes start.
const PRESENT: u32 = 1;
const WRITABLE: u32 = 2;
/// A store needs no closer look.
const OPEN: u32 = 4;
const FLAGS: u32 = PAGE as u32 - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("nothing is mapped there")]
    Unmapped,
    #[error("that memory is read-only")]
    ReadOnly,
    #[error("the program has touched 1 GiB of memory, which is the limit")]
    Exhausted,
}

/// A page takes room only once it is touched.
pub struct Pages {
    table: Vec<u32>,
    bytes: Vec<u8>,
    /// By their first page: the page after them, and whether they are writable.
    mappings: BTreeMap<u64, (u64, bool)>,
    watched: FxHashSet<u64>,
    /// Whether a word that is watched has been written.
    pub is_disturbed: bool,
}

impl Pages {
    /// For the addresses below `end`.
    pub fn new(end: u64) -> Self {
        let (bytes, mappings, watched) = Default::default();
        Self {
            table: vec![0; end.div_ceil(PAGE) as usize],
            bytes,
            mappings,
            watched,
            is_disturbed: false,
        }
    }

    /// Maps the pages that a range touches. Map ranges in order of address, and before they are used;
    /// a page that two share is writable if either is.
    pub fn map(&mut self, range: Range<u64>, is_writable: bool) {
        let (mut first, end) = (range.start / PAGE, range.end.div_ceil(PAGE));
        if self.mapping(first).is_some_and(|before| before) {
            first += 1;
        }
        if first < end {
            self.mappings.insert(first, (end, is_writable));
        }
    }

    fn mapping(&self, page: u64) -> Option<bool> {
        self.mappings.range(..=page).next_back().filter(|it| page < it.1.0).map(|it| it.1.1)
    }

    fn entry(&mut self, address: u64) -> Result<u32, Refusal> {
        let page = address / PAGE;
        if *self.table.get(page as usize).ok_or(Refusal::Unmapped)? == 0 {
            let is_writable = self.mapping(page).ok_or(Refusal::Unmapped)?;
            let start =
                Some(self.bytes.len()).filter(|&it| it < MAX_BYTES).ok_or(Refusal::Exhausted)?;
            self.bytes.resize(start + PAGE as usize, 0);
            self.table[page as usize] =
                start as u32 | PRESENT | if is_writable { WRITABLE | OPEN } else { 0 };
        }
        Ok(self.table[page as usize])
    }

    /// The entry of the page at an address, and its bytes from there on, up to `most`.
    fn span(&mut self, address: u64, most: usize) -> Result<(u32, Range<usize>), Refusal> {
        let (entry, offset) = (self.entry(address)?, address % PAGE);
        let start = (entry & !FLAGS) as usize + offset as usize;
        Ok((entry, start..start + most.min((PAGE - offset) as usize)))
    }

    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Refusal> {
        let mut done = 0;
        while done < into.len() {
            let span = self.span(address + done as u64, into.len() - done)?.1;
            into[done..][..span.len()].copy_from_slice(&self.bytes[span.clone()]);
            done += span.len();
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, from: &[u8]) -> Result<(), Refusal> {
        self.put(address, from, false)
    }

    /// Writes even what is read-only, as a loader does.
    pub fn place(&mut self, address: u64, from: &[u8]) -> Result<(), Refusal> {
        self.put(address, from, true)
    }

    fn put(&mut self, mut address: u64, mut from: &[u8], is_loading: bool) -> Result<(), Refusal> {
        while !from.is_empty() {
            let (entry, span) = self.span(address, from.len())?;
            let end = address + span.len() as u64;
            if entry & OPEN == 0 && !is_loading {
                (entry & WRITABLE != 0).then_some(()).ok_or(Refusal::ReadOnly)?;
                self.is_disturbed |=
                    (address / 4..end.div_ceil(4)).any(|it| self.watched.contains(&it));
            }
            let own;
            (own, from) = from.split_at(span.len());
            self.bytes[span].copy_from_slice(own);
            address = end;
        }
        Ok(())
    }

    /// Makes a write to the word at an address set [`is_disturbed`](Self::is_disturbed).
    pub fn watch(&mut self, address: u64) {
        if self.entry(address).is_ok_and(|entry| entry & WRITABLE != 0) {
            self.table[(address / PAGE) as usize] &= !OPEN;
            self.watched.insert(address / 4);
        }
    }

    #[inline(always)]
    fn quickly<const N: usize>(&mut self, address: u64, flag: u32) -> Option<&mut [u8; N]> {
        let (entry, offset) = (*self.table.get((address / PAGE) as usize)?, address % PAGE);
        (entry & flag != 0 && offset + N as u64 <= PAGE).then_some(())?;
        self.bytes.get_mut((entry & !FLAGS) as usize + offset as usize..)?.first_chunk_mut()
    }
}

impl Quick for Pages {
    #[inline(always)]
    fn load<const N: usize>(&mut self, address: u64) -> Option<u64> {
        let mut value = [0; 8];
        value[..N].copy_from_slice(self.quickly::<N>(address, PRESENT)?);
        Some(u64::from_le_bytes(value))
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, address: u64, value: u64) -> Option<()> {
        self.quickly::<N>(address, OPEN)?.copy_from_slice(&value.to_le_bytes()[..N]);
        Some(())
    }
}
