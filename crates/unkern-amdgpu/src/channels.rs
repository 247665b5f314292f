//! The channels that an access to an image moves, for instructions and intrinsics alike.

use unkern_ir::{ImageKind, Value, Values};

use crate::{Generation, Target};

#[derive(Clone, Copy)]
pub(crate) struct Channels {
    /// A bit for each of red, green, blue and alpha.
    pub mask: u32,
    pub is_half: bool,
}

impl Channels {
    pub fn indices(self) -> impl Iterator<Item = u32> {
        (0..4).filter(move |it| self.mask >> it & 1 != 0)
    }

    /// What the other channels of a depth read as is up to the runtime.
    pub fn suit(self, kind: ImageKind, is_write: bool) -> bool {
        !kind.has_depths() || !self.is_half && (is_write || self.mask == 1)
    }

    /// The four that a store writes, given the bits of those in the mask.
    pub fn stored(self, target: Target, mut given: Values, zero: Value) -> Option<Values> {
        // The guides leave open what a store with holes in its mask writes.
        let first = *given.first().filter(|_| (self.mask + 1).is_power_of_two())?;
        given.resize(4, if target.generation() >= Generation::Gfx12 { first } else { zero });
        Some(given)
    }
}
