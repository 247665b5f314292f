//! Cuts a frame into variables, and makes values of those whose addresses go nowhere.
//!
//! Accesses at known offsets that overlap form a *slot*. A slot that no computed or escaped address
//! can reach is touched by nothing else, so it may move to a variable of its own, which [`mem2reg`]
//! promotes. What can be reached keeps its layout. Targets differ only in how offsets are found:
//! as constants in a [`segment`], or as distances from the pointer of a [`stack`].

pub(crate) mod inlined;
pub(crate) mod mem2reg;
pub(super) mod places;
pub(crate) mod segment;
mod stack;
pub(super) mod usage;

use std::ops::Range;

use unkern_ir::{Appender, Build, Emit, Type, Value};

/// An access at a known offset in the frame.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub bytes: Range<i32>,
    pub is_read: bool,
    pub is_written: bool,
    /// Whether it copies or fills a block of memory.
    pub is_block: bool,
}

/// Accesses that overlap, as one.
type Slot = Access;

/// In order of offset.
fn slots(accesses: impl Iterator<Item = Access>) -> Vec<Slot> {
    let mut slots = Vec::from_iter(accesses);
    slots.sort_by_key(|it| it.bytes.start);
    slots.dedup_by(|access, slot| {
        let overlaps = access.bytes.start < slot.bytes.end;
        if overlaps {
            slot.bytes.end = slot.bytes.end.max(access.bytes.end);
            slot.is_read |= access.is_read;
            slot.is_written |= access.is_written;
            slot.is_block |= access.is_block;
        }
        overlaps
    });
    slots
}

impl Slot {
    /// What its place and size show that it is aligned to, as a scalar.
    fn natural_align(&self) -> u32 {
        low_bit(self.bytes.start).min(low_bit(self.bytes.len() as i32)).min(8)
    }
}

fn low_bit(number: i32) -> u32 {
    1 << number.trailing_zeros().min(16)
}

/// The variables that stand for parts of a frame, each after the offset at which it starts.
#[derive(Default)]
struct Pieces(Vec<(i32, Value)>);

impl Pieces {
    /// A variable for each slot. `align` is that of the frame.
    fn of<'a>(
        code: &mut Appender,
        pointer: Type,
        align: u32,
        slots: impl Iterator<Item = &'a Slot>,
    ) -> Self {
        let piece = |slot: &Slot| {
            let as_block = if slot.is_block { low_bit(slot.bytes.start).min(align) } else { 1 };
            let align = as_block.max(slot.natural_align());
            (slot.bytes.start, allocate(code, pointer, "", align, slot.bytes.len() as u32))
        };
        Self(slots.map(piece).collect())
    }

    /// The address of an offset, counted from the piece that `anchor` lies in.
    fn address(&self, code: &mut Appender, anchor: i32, offset: i32) -> Option<Value> {
        let index = self.0.partition_point(|it| it.0 <= anchor).saturating_sub(1);
        let &(start, pointer) = self.0.get(index)?;
        let ty = code.type_of(pointer).int();
        let distance = code.constant(ty, (offset - start) as u128);
        Some(code.ptr_add(pointer, distance))
    }
}

fn allocate(code: &mut Appender, pointer: Type, name: &str, align: u32, bytes: u32) -> Value {
    let name = code.function.intern_symbol(&format!(".{name}"));
    let bytes = code.constant(Type::I64, bytes.into());
    code.allocate(pointer, name, align, bytes)
}
