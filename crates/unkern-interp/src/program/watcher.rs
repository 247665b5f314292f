//! Hooks that watch a program.

use super::Site;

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

/// Each hook does nothing unless it is replaced. All that it hears belongs to the last `step`.
pub trait Watcher {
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

/// The watcher that costs nothing.
pub struct Unwatched;

impl Watcher for Unwatched {}
