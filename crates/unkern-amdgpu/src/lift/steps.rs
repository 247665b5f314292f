//! The decoded instructions of a function, by address.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::routine::Step;

/// A step is large, so the steps lie in the order in which they were found, apart from their index.
#[derive(Default)]
pub struct Steps {
    found: Vec<(u64, Step)>,
    places: FxHashMap<u64, usize>,
}

impl Steps {
    pub fn reserve(&mut self, count: usize) {
        self.found.reserve(count);
        self.places.reserve(count);
    }

    pub fn len(&self) -> usize {
        self.found.len()
    }

    pub fn get(&self, address: u64) -> Option<&Step> {
        self.places.get(&address).map(|&place| &self.found[place].1)
    }

    /// Says whether the address is new.
    #[inline]
    pub fn insert(&mut self, address: u64, step: Step) -> bool {
        match self.places.entry(address) {
            Entry::Occupied(place) => {
                self.found[*place.get()].1 = step;
                false
            }
            Entry::Vacant(place) => {
                place.insert(self.found.len());
                self.found.push((address, step));
                true
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Step)> {
        self.found.iter().map(|(address, step)| (*address, step))
    }
}
