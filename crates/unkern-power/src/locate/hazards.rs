//! The hazards so far: one for each kind and object.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_interp::program::Site;

use crate::{Access, Board, Failure, Finding, Kind};

/// Stands for an object's name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(usize);

pub struct Hazard {
    pub kind: Kind,
    pub object: String,
    accesses: FxHashSet<(&'static str, Site)>,
    /// The first few, each with the site of its B.
    pub schedules: BTreeMap<Failure, Site>,
    most_schedules: usize,
    replays: usize,
    /// The first schedule that changes the result, and how it does.
    pub change: Option<(Failure, String)>,
    pub longest_window: u64,
}

impl Hazard {
    pub fn add_access(&mut self, access: (&'static str, Site)) {
        self.accesses.insert(access);
    }

    /// Whether a schedule that fails after this step, which is the latest, could be among the first.
    pub fn has_room_at(&self, step: u64) -> bool {
        self.schedules.len() < self.most_schedules
            || self.schedules.last_key_value().is_some_and(|it| it.0.after == step)
    }

    pub fn add_schedule(&mut self, failure: Failure, site: Site) {
        self.schedules.insert(failure, site);
        if self.schedules.len() > self.most_schedules {
            self.schedules.pop_last();
        }
    }

    pub fn note_replay(&mut self, failure: Failure, change: Option<String>) {
        self.replays += 1;
        if let Some(change) = change {
            self.change.get_or_insert((failure, change));
            if self.kind == Kind::RepeatedOutput {
                self.add_access(("output", self.schedules[&failure]));
            }
        }
    }

    fn finding(self, board: &Board) -> Finding {
        let access = |&(op, site): &(&'static str, Site)| {
            let place = board.program.locate(site);
            Access {
                op,
                file: place.file.to_owned(),
                line: place.line,
                function: place.function.to_owned(),
            }
        };
        let mut accesses: Vec<Access> = self.accesses.iter().map(access).collect();
        let rank = |op| {
            ["input", "return", "read", "write"]
                .iter()
                .position(|&first| first == op)
                .unwrap_or(usize::MAX)
        };
        accesses
            .sort_by_cached_key(|it| (it.file.clone(), it.line, rank(it.op), it.function.clone()));
        accesses.dedup();
        let (failure, effect) = self.change.unzip();
        let length = || format!("the longest window takes {} steps", self.longest_window);
        Finding {
            kind: self.kind,
            object: self.object,
            changed: (self.replays > 0).then_some(failure.is_some()),
            fail_at: failure.or(self.schedules.keys().next().copied()).map(|it| it.to_string()),
            replays: self.replays,
            effect: effect.or((self.kind == Kind::NoProgress).then(length)),
            accesses,
        }
    }
}

pub struct Located {
    pub hazards: Vec<Hazard>,
    pub longest_window: u64,
    most_schedules: usize,
    names: Vec<String>,
    objects: FxHashMap<String, Object>,
    indices: FxHashMap<(Kind, Object), usize>,
}

impl Located {
    pub fn new(most_schedules: usize) -> Self {
        let (hazards, names, objects, indices) = Default::default();
        Self { hazards, longest_window: 0, most_schedules, names, objects, indices }
    }

    pub fn object(&mut self, name: &str) -> Object {
        self.objects.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.to_owned());
            *self.objects.entry(name.to_owned()).or_insert(Object(self.names.len() - 1))
        })
    }

    pub fn hazard(&mut self, kind: Kind, object: Object) -> &mut Hazard {
        let index = *self.indices.entry((kind, object)).or_insert_with(|| {
            let (accesses, schedules, replays, change, longest_window) = Default::default();
            let (object, most_schedules) = (self.names[object.0].clone(), self.most_schedules);
            self.hazards.push(Hazard {
                kind,
                object,
                accesses,
                schedules,
                most_schedules,
                replays,
                change,
                longest_window,
            });
            self.hazards.len() - 1
        });
        &mut self.hazards[index]
    }

    pub fn findings(mut self, board: &Board) -> Vec<Finding> {
        self.hazards
            .retain(|hazard| hazard.kind != Kind::RepeatedOutput || hazard.change.is_some());
        self.hazards.sort_by(|a, b| (a.kind, &a.object).cmp(&(b.kind, &b.object)));
        self.hazards.into_iter().map(|hazard| hazard.finding(board)).collect()
    }
}
