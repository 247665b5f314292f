//! Memory comes from mimalloc, as decompiling makes and drops many small lists. A refusal becomes a
//! message, where Rust would abort with no word on what to do.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

use crate::ending::out_of_memory;

struct Checked;

#[global_allocator]
static ALLOCATOR: Checked = Checked;

#[inline]
fn granted(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() { out_of_memory(bytes) } else { block }
}

// SAFETY: each call goes to mimalloc unchanged, or moves a block to a smaller one of the same alignment.
unsafe impl GlobalAlloc for Checked {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // mimalloc keeps a block that stays half full, so `shrink_to_fit` would give nothing back.
        if size < layout.size() - layout.size() / 8 {
            unsafe {
                let smaller = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                smaller.copy_from_nonoverlapping(block, size);
                self.dealloc(block, layout);
                return smaller;
            }
        }
        granted(unsafe { MiMalloc.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
