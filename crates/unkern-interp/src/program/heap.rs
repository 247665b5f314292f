//! The blocks of the heap. Their headers lie in memory, so that a checkpoint covers them.
//!
//! A freed block is reused as late as can be, so that a use after free finds it still freed.

use std::collections::BTreeMap;

use super::Site;
use super::layout::Layout;
use super::memory::{BLOCK_START, FREED_START, Memory, OPEN, UNMAPPED};

/// Four numbers of four bytes, in the order of [`Field`].
const HEADER: u64 = 16;
/// Freed blocks are reused once they take more than this.
const QUARANTINE_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
enum Field {
    /// The distance to the next header.
    Room,
    Size,
    MadeAt,
    FreedAt,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub made_at: Site,
    pub freed_at: Option<Site>,
}

#[derive(Clone)]
pub struct Heap {
    top: u64,
    freed_bytes: u64,
    /// The oldest and the newest freed block with each room. Each starts with the address of the next.
    freed: BTreeMap<u64, (u64, u64)>,
}

fn get(memory: &Memory, block: u64, field: Field) -> u64 {
    memory.raw_number(block - HEADER + 4 * field as u64, 4) as u64
}

fn set(memory: &mut Memory, block: u64, field: Field, number: u64) {
    memory.set_raw_number(block - HEADER + 4 * field as u64, 4, number.into());
}

/// The block that starts at an address, live or freed.
pub fn block_at(memory: &Memory, address: u64) -> Option<Block> {
    let tag = Some(memory.tag(address.checked_sub(1)?))
        .filter(|&tag| tag == BLOCK_START || tag == FREED_START)?;
    let site = |field| Site(get(memory, address, field) as u32);
    let freed_at = (tag == FREED_START).then(|| site(Field::FreedAt));
    Some(Block {
        address,
        size: get(memory, address, Field::Size),
        made_at: site(Field::MadeAt),
        freed_at,
    })
}

impl Heap {
    pub fn new(layout: &Layout) -> Self {
        Self { top: layout.heap, freed_bytes: 0, freed: BTreeMap::new() }
    }

    /// `None` if there is no room.
    pub fn allocate(
        &mut self,
        memory: &mut Memory,
        layout: &Layout,
        size: u64,
        align: u64,
        site: Site,
    ) -> Option<u64> {
        let least = layout.pointer_bytes * 2;
        (size.max(align) < layout.end).then_some(())?;
        // Rounding up leaves few kinds of room, so that a freed block finds a taker.
        let room =
            (size + layout.gap(size)).next_multiple_of(least.max(size.next_power_of_two() / 8));
        let start = (self.top + HEADER).next_multiple_of(align.max(least));
        let is_full = start + room > layout.end;
        let wanted = if is_full {
            room..u64::MAX
        } else {
            room..room + u64::from(self.freed_bytes > QUARANTINE_BYTES)
        };
        let address = match self.freed.range(wanted).next().filter(|_| align <= least) {
            Some((&room, &(oldest, newest))) => {
                let next = memory.raw_number(oldest, 4) as u64;
                _ = if oldest == newest {
                    self.freed.remove(&room)
                } else {
                    self.freed.insert(room, (next, newest))
                };
                self.freed_bytes -= room;
                oldest
            }
            None if is_full => return None,
            None => {
                self.top = start + room;
                memory.grow(self.top);
                set(memory, start, Field::Room, room);
                start
            }
        };
        set(memory, address, Field::Size, size);
        set(memory, address, Field::MadeAt, site.0.into());
        memory.set_tags(address - 1..address, BLOCK_START);
        memory.set_tags(address..address + size, OPEN);
        Some(address)
    }

    pub fn free(&mut self, memory: &mut Memory, Block { address, size, .. }: Block, site: Site) {
        set(memory, address, Field::FreedAt, site.0.into());
        memory.set_tags(address - 1..address, FREED_START);
        memory.set_tags(address..address + size, UNMAPPED);
        let room = get(memory, address, Field::Room);
        let (_, newest) = self.freed.entry(room).or_insert((address, address));
        memory.set_raw_number(std::mem::replace(newest, address), 4, address.into());
        self.freed_bytes += room;
    }

    /// The nearest blocks that start before and after an address.
    pub fn around(
        &self,
        memory: &Memory,
        layout: &Layout,
        address: u64,
    ) -> impl Iterator<Item = Block> {
        let (middle, block) = (address.clamp(layout.heap, self.top), |at| block_at(memory, at));
        [(layout.heap..=middle).rev().find_map(block), (middle..self.top).find_map(block)]
            .into_iter()
            .flatten()
    }
}
