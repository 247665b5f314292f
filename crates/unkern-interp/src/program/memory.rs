//! One flat memory, with a tag for each byte that says what may be done to it.

use std::ops::Range;

use super::quick::Quick;

/// The unit in which memory is saved for a checkpoint. Each region starts a page.
pub const PAGE: u64 = 128;

/// The bits of a tag. A byte that has neither of the first two cannot be touched.
pub const READABLE: u8 = 1;
const WRITABLE: u8 = 2;
pub const OPEN: u8 = READABLE | WRITABLE;
pub const UNMAPPED: u8 = 0;
/// The last byte before a live block of the heap.
pub const BLOCK_START: u8 = 4;
/// The last byte before a freed one.
pub const FREED_START: u8 = 8;

#[derive(Clone)]
struct SavedPage {
    start: usize,
    bytes: [u8; PAGE as usize],
    tags: [u8; PAGE as usize],
}

pub struct Memory {
    bytes: Vec<u8>,
    tags: Vec<u8>,
    /// The middle of the stack, where nothing has been written yet.
    pub untouched: Range<u64>,
    /// Each page that has changed since the checkpoint, as it was then.
    journal: Vec<SavedPage>,
    /// For each page, whether the journal has it. Empty until there is a checkpoint.
    is_saved: Vec<bool>,
}

/// What going back to the checkpoint does to a page.
pub enum Restore {
    Nothing,
    Tags,
    All,
}

impl Memory {
    /// `untouched` ends where the memory does.
    pub fn new(untouched: Range<u64>) -> Self {
        let size = untouched.end as usize;
        Self {
            bytes: vec![0; size],
            tags: vec![0; size],
            untouched,
            journal: Vec::new(),
            is_saved: Vec::new(),
        }
    }

    pub fn grow(&mut self, size: u64) {
        let size = (size.next_multiple_of(PAGE) as usize).max(self.bytes.len());
        self.bytes.resize(size, 0);
        self.tags.resize(size, 0);
        if !self.is_saved.is_empty() {
            self.is_saved.resize(size / PAGE as usize, false);
        }
    }

    #[inline(always)]
    fn allows<const N: usize>(&self, start: usize, bit: u8) -> Option<()> {
        let mut tags = [bit; 8];
        tags[..N].copy_from_slice(self.tags.get(start..start.wrapping_add(N))?);
        let wanted = u64::from_le_bytes([bit; 8]);
        (u64::from_le_bytes(tags) & wanted == wanted).then_some(())
    }

    /// The first byte of a range that may not be read, or written.
    pub fn first_stray(&self, address: u64, length: u64, is_write: bool) -> Option<u64> {
        let (bit, tags) = (
            if is_write { WRITABLE } else { READABLE },
            self.tags.get(address as usize..).unwrap_or_default(),
        );
        let tags = &tags[..tags.len().min(length as usize)];
        if tags.len() as u64 == length && tags.iter().fold(bit, |all, tag| all & tag) != 0 {
            return None;
        }
        Some(address + tags.iter().take_while(|&&tag| tag & bit != 0).count() as u64)
    }

    /// The bytes from an address on, as far as they may be read.
    pub fn readable(&self, address: u64) -> impl Iterator<Item = u8> {
        let [bytes, tags] =
            [&self.bytes, &self.tags].map(|all| all.get(address as usize..).unwrap_or_default());
        bytes.iter().zip(tags).take_while(|(_, tag)| **tag & READABLE != 0).map(|(byte, _)| *byte)
    }

    /// Bytes whatever their tags. They must lie within the memory, unless there are none.
    pub fn raw(&self, address: u64, length: u64) -> &[u8] {
        if length == 0 { &[] } else { &self.bytes[address as usize..][..length as usize] }
    }

    pub fn raw_mut(&mut self, address: u64, length: u64) -> &mut [u8] {
        if length == 0 {
            return &mut [];
        }
        self.will_change(address as usize..(address + length) as usize);
        &mut self.bytes[address as usize..][..length as usize]
    }

    pub fn raw_number(&self, address: u64, length: u64) -> u128 {
        crate::memory::little_endian(self.raw(address, length))
    }

    pub fn set_raw_number(&mut self, address: u64, length: u64, number: u128) {
        self.raw_mut(address, length).copy_from_slice(&number.to_le_bytes()[..length as usize]);
    }

    pub fn move_raw(&mut self, to: u64, from: u64, length: u64) {
        if !self.raw_mut(to, length).is_empty() {
            self.bytes.copy_within(from as usize..(from + length) as usize, to as usize);
        }
    }

    pub fn tag(&self, address: u64) -> u8 {
        self.tags.get(address as usize).copied().unwrap_or(UNMAPPED)
    }

    #[inline]
    pub fn set_tags(&mut self, range: Range<u64>, tag: u8) {
        if !range.is_empty() {
            let range = range.start as usize..range.end as usize;
            self.will_change(range.clone());
            self.tags[range].fill(tag);
        }
    }

    #[inline(always)]
    fn will_change(&mut self, range: Range<usize>) {
        let (first, last) = (range.start / PAGE as usize, (range.end - 1) / PAGE as usize);
        if !self.is_saved.is_empty() && (first != last || !self.is_saved[first]) {
            self.save_pages(first..last + 1);
        }
    }

    #[inline(never)]
    fn save_pages(&mut self, pages: Range<usize>) {
        for page in pages {
            if !std::mem::replace(&mut self.is_saved[page], true) {
                let start = page * PAGE as usize;
                let [bytes, tags] = [&self.bytes, &self.tags]
                    .map(|all| *all[start..].first_chunk().expect("memory is whole pages"));
                self.journal.push(SavedPage { start, bytes, tags });
            }
        }
    }

    pub fn checkpoint(&mut self) {
        if self.is_saved.is_empty() {
            self.is_saved = vec![false; self.bytes.len() / PAGE as usize];
        }
        self.journal.drain(..).for_each(|page| self.is_saved[page.start / PAGE as usize] = false);
    }

    /// Undoes the changes since the checkpoint, as `restore` says for the address of each page.
    pub fn go_back(&mut self, restore: impl Fn(u64) -> Restore) {
        for page in &self.journal {
            let (range, restore) =
                (page.start..page.start + PAGE as usize, restore(page.start as u64));
            if !matches!(restore, Restore::Nothing) {
                self.tags[range.clone()].copy_from_slice(&page.tags);
            }
            if matches!(restore, Restore::All) {
                self.bytes[range].copy_from_slice(&page.bytes);
            }
        }
    }

    /// Becomes equal to another memory of the same program. Only what either has used is copied.
    pub fn copy_from(&mut self, other: &Self) {
        self.checkpoint();
        let size = other.bytes.len();
        self.grow(size as u64);
        let (start, end) = (
            self.untouched.start.max(other.untouched.start),
            self.untouched.end.min(other.untouched.end),
        );
        for (own, theirs) in [(&mut self.bytes, &other.bytes), (&mut self.tags, &other.tags)] {
            own.truncate(size);
            for range in [0..start as usize, end as usize..size] {
                own[range.clone()].copy_from_slice(&theirs[range]);
            }
        }
        self.untouched = other.untouched.clone();
        self.journal.clone_from(&other.journal);
        self.journal.iter().for_each(|page| self.is_saved[page.start / PAGE as usize] = true);
    }
}

impl Quick for Memory {
    #[inline(always)]
    fn load<const N: usize>(&mut self, address: u64) -> Option<u64> {
        let (start, mut value) = (address as usize, [0; 8]);
        self.allows::<N>(start, READABLE)?;
        value[..N].copy_from_slice(self.bytes.get(start..start + N)?);
        Some(u64::from_le_bytes(value))
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, address: u64, value: u64) -> Option<()> {
        let start = address as usize;
        self.allows::<N>(start, WRITABLE)?;
        self.will_change(start..start + N);
        self.bytes.get_mut(start..start + N)?.copy_from_slice(&value.to_le_bytes()[..N]);
        Some(())
    }
}
