//! What a speculative run has done to an object, kept apart from the object itself.
//!
//! A draft copies a page when it first meets it, and marks each byte that it reads or writes. An atomic
//! whose result nobody wants is only logged, and done when the draft is applied. So drafts that are
//! applied in order give what their runs would have given in that order.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::eval::memory::combine;
use unkern_ir::{AtomicOp, Type};

use crate::memory::little_endian;

const PAGE: usize = 512;
/// With their marks, these take 64 MiB.
const MAX_PAGES: usize = 1 << 16;
const MAX_UPDATES: usize = 1 << 21;

/// The run has seen what the byte held at its start.
const READ: u8 = 1;
const WRITTEN: u8 = 2;
/// A logged update covers the byte, so its value is not known.
const PENDING: u8 = 4;

/// An atomic update of the element at some offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub operation: AtomicOp,
    pub ty: Type,
    pub value: u64,
}

impl Update {
    /// Says whether the element was a NaN.
    #[inline]
    pub fn apply(self, element: &mut [u8]) -> bool {
        let old = little_endian(element);
        let new = combine(self.operation, self.ty, old, self.value.into());
        element.copy_from_slice(&new.to_le_bytes()[..element.len()]);
        self.ty.is_float() && self.ty.real(old).is_nan()
    }
}

#[derive(Clone, Debug)]
struct Page {
    number: usize,
    bytes: [u8; PAGE],
    marks: [u8; PAGE],
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Draft {
    pages: Vec<Page>,
    /// The place of each among them, by its number.
    places: FxHashMap<usize, usize>,
    /// The place of the one that was used last.
    recent: usize,
    updates: Vec<(usize, Update)>,
}

/// The pages of the drafts of one object that have been applied, by their numbers.
#[derive(Default)]
pub(crate) struct Applied<'a>(FxHashMap<usize, SmallVec<[&'a Page; 1]>>);

impl Draft {
    /// Calls `visit` with the values and marks of the bytes in a range of the `original`, page by page,
    /// and with their place in that range. `None` if one has a `barred` mark, or the draft is full.
    #[inline(always)]
    fn visit(
        &mut self,
        original: &[u8],
        (offset, length): (usize, usize),
        barred: u8,
        mut visit: impl FnMut(Range<usize>, &mut [u8], &mut [u8]),
    ) -> Option<()> {
        let mut done = 0;
        while done < length {
            let (page, first) =
                (self.page(original, (offset + done) / PAGE)?, (offset + done) % PAGE);
            let count = (length - done).min(PAGE - first);
            let marks = &mut page.marks[first..][..count];
            (marks.iter().fold(0, |all, mark| all | mark) & barred == 0).then_some(())?;
            visit(done..done + count, &mut page.bytes[first..][..count], marks);
            done += count;
        }
        Some(())
    }

    #[inline(always)]
    fn page(&mut self, original: &[u8], number: usize) -> Option<&mut Page> {
        if self.pages.get(self.recent).is_none_or(|page| page.number != number) {
            self.recent = self.find(original, number)?;
        }
        self.pages.get_mut(self.recent)
    }

    fn find(&mut self, original: &[u8], number: usize) -> Option<usize> {
        if let Some(&place) = self.places.get(&number) {
            return Some(place);
        }
        let place = Some(self.pages.len()).filter(|&count| count < MAX_PAGES)?;
        let held = &original[number * PAGE..original.len().min((number + 1) * PAGE)];
        self.pages.push(Page { number, bytes: [0; PAGE], marks: [0; PAGE] });
        self.pages[place].bytes[..held.len()].copy_from_slice(held);
        self.places.insert(number, place);
        Some(place)
    }

    /// `None`, here and for the other accesses, says that the run cannot go on with a draft.
    #[inline(always)]
    pub fn read(&mut self, original: &[u8], offset: usize, found: &mut [u8]) -> Option<()> {
        self.visit(original, (offset, found.len()), PENDING, |range, bytes, marks| {
            found[range].copy_from_slice(bytes);
            marks.iter_mut().for_each(|it| *it |= if *it & WRITTEN == 0 { READ } else { 0 });
        })
    }

    #[inline(always)]
    pub fn write(&mut self, original: &[u8], offset: usize, new: &[u8]) -> Option<()> {
        self.visit(original, (offset, new.len()), PENDING, |range, bytes, marks| {
            bytes.copy_from_slice(&new[range]);
            marks.iter_mut().for_each(|it| *it |= WRITTEN);
        })
    }

    pub fn log(&mut self, original: &[u8], offset: usize, update: Update) -> Option<()> {
        (self.updates.len() < MAX_UPDATES).then_some(())?;
        self.visit(original, (offset, update.ty.bytes() as usize), 0, |_, _, marks| {
            marks.iter_mut().for_each(|it| *it |= PENDING)
        })?;
        self.updates.push((offset, update));
        Some(())
    }

    /// Whether the run has read a byte that one of the earlier drafts changes.
    pub fn is_stale(&self, earlier: &Applied) -> bool {
        let clash = |own: &Page, other: &Page| {
            let marks = own.marks.iter().zip(&other.marks);
            marks
                .fold(false, |found, (own, other)| found | (own & READ != 0) & (other & !READ != 0))
        };
        let others = |own: &Page| earlier.0.get(&own.number).into_iter().flatten();
        self.pages.iter().any(|own| others(own).any(|other| clash(own, other)))
    }

    /// Says whether an update has met a NaN.
    pub fn apply<'a>(&'a self, object: &mut [u8], applied: &mut Applied<'a>) -> bool {
        for page in &self.pages {
            let own = page.bytes.iter().zip(&page.marks);
            for (byte, (&new, mark)) in object[page.number * PAGE..].iter_mut().zip(own) {
                *byte = if mark & WRITTEN == 0 { *byte } else { new };
            }
            applied.0.entry(page.number).or_default().push(page);
        }
        let update = |&(offset, update): &(usize, Update)| {
            update.apply(&mut object[offset..][..update.ty.bytes() as usize])
        };
        self.updates.iter().map(update).fold(false, |any, is_nan| any | is_nan)
    }
}
