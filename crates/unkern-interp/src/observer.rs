//! The one interface by which anything watches a run, on any driver.
//!
//! A driver is generic over its observer, so a hook that is not replaced costs nothing.

use unkern_ir::eval::Event;
use unkern_ir::{Bits, Function, Inst, Space};

use crate::WorkItem;
use crate::program::Site;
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

    /// An access to an image has met its border, or a result that OpenCL leaves open.
    #[inline]
    fn met_texel(&mut self, _: Event) {}

    /// A program takes a step. The hooks below are for programs too, and belong to the last step.
    #[inline]
    fn step(&mut self, _number: u64, _: Site) {}
    #[inline]
    fn read(&mut self, _address: u64, _bytes: u64) {}
    #[inline]
    fn wrote(&mut self, _address: u64, _bytes: u64) {}
    #[inline]
    fn made(&mut self, _: Made, _address: u64, _bytes: u64) {}
    #[inline]
    fn freed(&mut self, _address: u64) {}
    /// A call has made a frame for the function with this index. That of `main` has depth zero.
    #[inline]
    fn entered(&mut self, _depth: usize, _function: usize) {}
    #[inline]
    fn returned(&mut self, _depth: usize, _function: usize) {}

    /// Whether it wants the three hooks below, which are costly.
    #[inline]
    fn follows_values(&self) -> bool {
        false
    }
    /// What is in each of `to` now comes from all of `from`.
    fn flowed(&mut self, _to: &[Place], _from: &[Place]) {}
    /// Each byte has moved by itself.
    fn copied(&mut self, _to: u64, _from: u64, _bytes: u64) {}
    /// The step does more with these than to move them.
    fn used(&mut self, _: &[Place]) {}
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

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One of the cells that hold the SSA values of all live frames.
    Cell(usize),
    /// An address and a length.
    Bytes(u64, u64),
}

#[derive(Clone, Copy, Debug)]
pub enum Made<'a> {
    /// As `function.variable`.
    Local(&'a str),
    Block,
}
