//! Keeps freed blocks for their thread to use again.
//!
//! Decompiling makes and drops many lists and side tables, which costs the system's allocator an
//! eighth of the whole time. Every block still comes from that allocator, at the size of its class,
//! so any thread may keep or free it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// The size of the smallest class, and the alignment of all.
const GRAIN: usize = 16;
/// Each class is twice the size of the one before, up to 2 MB.
const CLASSES: usize = 18;
/// The most bytes and blocks that a thread keeps of each class. They are not given back when it ends.
const KEPT_BYTES: usize = 4 << 20;
const KEPT_BLOCKS: usize = 1 << 15;

/// A stack of free blocks. It is apart from them, as they have often left the cache.
struct Shelf {
    blocks: Cell<*mut *mut u8>,
    count: Cell<usize>,
    room: Cell<usize>,
}

thread_local! {
    static SHELVES: [Shelf; CLASSES] = const {
        [const { Shelf { blocks: Cell::new(null_mut()), count: Cell::new(0), room: Cell::new(0) } }; CLASSES]
    };
}

impl Shelf {
    /// Says whether there is room for one more block, after making the stack on first use.
    #[cold]
    fn open(&self, class: usize) -> bool {
        if self.room.get() == 0 {
            let room = KEPT_BLOCKS.min(KEPT_BYTES / (GRAIN << class));
            let layout = Layout::array::<*mut u8>(room).expect("a stack is small");
            // SAFETY: the size is not zero.
            self.blocks.set(unsafe { System.alloc(layout) }.cast());
            self.room.set(if self.blocks.get().is_null() { 0 } else { room });
        }
        self.count.get() < self.room.get()
    }
}

pub struct Recycling;

/// Rust would abort on a null block, with no word on what to do.
#[inline]
fn granted(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() { unkern::out_of_memory(bytes) } else { block }
}

#[inline]
fn class_of(layout: Layout) -> Option<usize> {
    let class = (usize::BITS - (layout.size().saturating_sub(1) / GRAIN).leading_zeros()) as usize;
    (class < CLASSES && layout.align() <= GRAIN).then_some(class)
}

#[inline]
fn layout_of(class: usize) -> Layout {
    Layout::from_size_align(GRAIN << class, GRAIN).expect("a class is a small power of two")
}

// SAFETY: a block of a class is at least as large and as aligned as each layout of that class, and
// is on one shelf only while it is free. All other layouts go to the system unchanged.
unsafe impl GlobalAlloc for Recycling {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class_of(layout) else {
            return granted(unsafe { System.alloc(layout) }, layout.size());
        };
        SHELVES.with(|shelves| {
            let shelf = &shelves[class];
            let Some(last) = shelf.count.get().checked_sub(1) else {
                return granted(unsafe { System.alloc(layout_of(class)) }, layout.size());
            };
            shelf.count.set(last);
            unsafe { shelf.blocks.get().add(last).read() }
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = class_of(layout) else { return unsafe { System.dealloc(block, layout) } };
        SHELVES.with(|shelves| {
            let shelf = &shelves[class];
            if shelf.count.get() == shelf.room.get() && !shelf.open(class) {
                return unsafe { System.dealloc(block, layout_of(class)) };
            }
            unsafe { shelf.blocks.get().add(shelf.count.get()).write(block) };
            shelf.count.set(shelf.count.get() + 1);
        })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if class_of(layout).is_none() {
            return granted(unsafe { System.alloc_zeroed(layout) }, layout.size());
        }
        let block = unsafe { self.alloc(layout) };
        unsafe { block.write_bytes(0, layout.size()) };
        block
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (class_of(layout), class_of(wanted)) {
            (None, None) => return granted(unsafe { System.realloc(block, layout, size) }, size),
            (old, new) if old == new => return block,
            _ => {}
        }
        let moved = unsafe { self.alloc(wanted) };
        unsafe {
            moved.copy_from_nonoverlapping(block, layout.size().min(size));
            self.dealloc(block, layout);
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_the_smallest_that_holds_its_layouts() {
        for size in (1..5000).chain([2 << 20]) {
            let class = class_of(Layout::from_size_align(size, 8).unwrap()).unwrap();
            assert_eq!(layout_of(class).size(), size.next_power_of_two().max(GRAIN));
        }
        assert_eq!(class_of(Layout::from_size_align((2 << 20) + 1, 8).unwrap()), None);
        assert_eq!(class_of(Layout::from_size_align(64, 64).unwrap()), None);
    }

    #[test]
    fn a_block_keeps_its_bytes_through_every_class_and_comes_back_zeroed() {
        let mut bytes: Vec<u8> = Vec::new();
        (0..5 << 20).for_each(|index| bytes.push((index % 251) as u8));
        bytes.truncate(1000);
        bytes.shrink_to_fit();
        assert!(bytes.iter().zip(0..).all(|(&byte, index)| u32::from(byte) == index % 251));
        let address = bytes.as_ptr();
        drop(bytes);
        let zeros = vec![0_u8; 1000];
        assert_eq!((zeros.as_ptr(), zeros.iter().max()), (address, Some(&0)));
    }
}
