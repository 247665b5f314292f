//! Follows the samples of inputs through values and memory, for `stale-input` and `unsaved-input`.

use std::collections::BTreeMap;
use std::rc::Rc;

use unkern_interp::Place;
use unkern_interp::program::Site;

use super::Locator;
use crate::{Board, Freshness, Kind};

/// All the samples that one call site has taken and a value carries. The oldest says whether any
/// is stale, and the newest whether any is unsaved.
#[derive(Clone, Copy, PartialEq)]
struct Source {
    input: usize,
    site: Site,
    oldest: u64,
    newest: u64,
}

type Carried = Rc<[Source]>;

pub struct Samples {
    pub is_needed: bool,
    cells: Vec<Option<Carried>>,
    bytes: BTreeMap<u64, Carried>,
}

fn union(a: Carried, b: Carried) -> Carried {
    if Rc::ptr_eq(&a, &b) {
        return a;
    }
    let mut all = a.to_vec();
    for new in b.iter() {
        match all.iter_mut().find(|known| (known.input, known.site) == (new.input, new.site)) {
            Some(known) => {
                (known.oldest, known.newest) =
                    (known.oldest.min(new.oldest), known.newest.max(new.newest))
            }
            None => all.push(*new),
        }
    }
    all.into()
}

impl Samples {
    pub fn new(board: &Board) -> Self {
        let is_needed = board.options.inputs.iter().any(|input| input.freshness.is_some());
        Self { is_needed, cells: Vec::new(), bytes: BTreeMap::new() }
    }

    fn carried(&self, places: &[Place]) -> Option<Carried> {
        let at = |place: &Place| match *place {
            Place::Cell(cell) => self.cells.get(cell).cloned().flatten(),
            Place::Bytes(address, length) => self
                .bytes
                .range(address..address.saturating_add(length))
                .map(|it| it.1.clone())
                .reduce(union),
        };
        places.iter().filter_map(at).reduce(union)
    }

    fn set(&mut self, places: &[Place], carried: Option<Carried>) {
        for &place in places {
            match (place, &carried) {
                (Place::Cell(cell), _) => {
                    self.cells.resize(self.cells.len().max(cell + 1), None);
                    self.cells[cell].clone_from(&carried);
                }
                (Place::Bytes(address, length), Some(carried)) => self.bytes.extend(
                    (address..address.saturating_add(length)).map(|at| (at, carried.clone())),
                ),
                (Place::Bytes(address, length), None) => self
                    .bytes
                    .extract_if(address..address.saturating_add(length), |_, _| true)
                    .for_each(drop),
            }
        }
    }

    pub fn take(&mut self, input: usize, site: Site, step: u64, results: &[Place]) {
        self.set(results, Some(Rc::new([Source { input, site, oldest: step, newest: step }])));
    }

    pub fn flow(&mut self, to: &[Place], from: &[Place]) {
        self.set(to, self.carried(from));
    }

    pub fn copy(&mut self, to: u64, from: u64, length: u64) {
        let moved = self
            .bytes
            .range(from..from + length)
            .map(|(at, carried)| (to + (at - from), carried.clone()));
        let moved: Vec<_> = moved.collect();
        self.set(&[Place::Bytes(to, length)], None);
        self.bytes.extend(moved);
    }
}

impl Locator<'_> {
    pub(super) fn note_use(&mut self, places: &[Place]) {
        for source in self.samples.carried(places).iter().flat_map(|sources| sources.iter()) {
            let input = &self.board.options.inputs[source.input];
            match input.freshness {
                Some(Freshness::MostRecent) if source.oldest < self.window.0 => {
                    let object = self.located.object(&input.name);
                    let hazard = self.located.hazard(Kind::StaleInput, object);
                    [("input", source.site), ("use", self.site)]
                        .into_iter()
                        .for_each(|access| hazard.add_access(access));
                }
                Some(Freshness::LongTerm) if source.newest >= self.window.0 => {
                    let object = self.located.object(&input.name);
                    self.pair(
                        Kind::UnsavedInput,
                        object,
                        &[("input", source.site)],
                        "use",
                        |_, _| false,
                    );
                }
                _ => {}
            }
        }
    }
}
