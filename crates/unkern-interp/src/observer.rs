//! Hooks that watch a run.

use unkern_ir::{Bits, Function, Inst, Space};

use crate::WorkItem;
use crate::wave::Tapped;

/// Each hook does nothing unless it is replaced.
pub trait Observer {
    /// An op has run. The wave driver tells this only for a program that was prepared for tracing.
    #[inline]
    fn executed(&mut self, _: &Executed) {}

    /// Memory has been read or written. An atomic op does both.
    #[inline]
    fn accessed(&mut self, _: &Access) {}

    /// Whether it must hear of each access, which slows the wave driver.
    #[inline]
    fn watches_accesses(&self) -> bool {
        true
    }

    /// A wave has run an op that was chosen for [`Program::tapped`](crate::wave::Program::tapped).
    #[inline]
    fn tapped(&mut self, _: &mut Tapped) {}

    /// A whole work-group has met at a barrier.
    #[inline]
    fn passed_barrier(&mut self, _group: u64) {}
}

/// The observer that costs nothing.
pub struct Unobserved;

impl Observer for Unobserved {}

pub struct Executed<'a> {
    pub item: WorkItem,
    pub function: &'a Function,
    pub inst: Inst,
    /// The elements of all operands, one after the other.
    pub operands: &'a [Bits],
    /// The elements of all results, one after the other.
    pub results: &'a [Bits],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub item: WorkItem,
    /// Where the address points: `Global`, `Local` or `Private`.
    pub space: Space,
    pub address: u64,
    pub bytes: u32,
    pub value: Bits,
    pub is_write: bool,
    /// Whether the op is atomic or volatile, and so meant to meet other work-items.
    pub is_coherent: bool,
}
