//! The hazards so far: one for each kind and object.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_interp::program::Site;

use crate::{Access, Board, Failure, Finding, Kind};

/// Stands for an object's name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(usize);

/// Where only a replay shows a finding, each one that is allowed pays for this many steps of short ones.
const WORK_PER_REPLAY: u64 = 1 << 18;
/// And for this many schedules.
const SCHEDULES_PER_REPLAY: usize = 1 << 10;

/// What a schedule stands for.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// The site of its A.
    pub earlier: Site,
    /// The steps of the reference that its replay skips.
    pub start: u64,
}

pub struct Hazard {
    pub kind: Kind,
    pub object: String,
    accesses: FxHashSet<(&'static str, Site)>,
    /// The first schedule of each pair of source lines, and the first few of the others.
    pub rounds: [BTreeMap<Failure, Attempt>; 2],
    site_pairs: FxHashSet<[Site; 2]>,
    line_pairs: FxHashSet<[(String, u32, Option<Site>); 2]>,
    most_schedules: usize,
    /// Whether there were more schedules than `rounds` has.
    has_more: bool,
    /// Whether it would be a finding if its input's values came in another order.
    pub is_hidden: bool,
    pub replays: usize,
    /// The steps that they have taken.
    pub work: u64,
    /// For a kind that needs a replay, the first schedule that has shown it.
    confirmed_by: Option<Failure>,
    /// The first schedule that changes the result, and how it does.
    pub change: Option<(Failure, String)>,
    pub longest_window: u64,
}

impl Hazard {
    pub fn add_access(&mut self, access: (&'static str, Site)) {
        self.accesses.insert(access);
    }

    /// Whether a schedule for these sites could be kept, if it fails later than all others.
    pub fn has_room_for(&self, sites: [Site; 2]) -> bool {
        self.rounds[1].len() < self.most_schedules || !self.site_pairs.contains(&sites)
    }

    /// `later` is the site of its B.
    pub fn add_schedule(&mut self, board: &Board, failure: Failure, attempt: Attempt, later: Site) {
        let line = |site| {
            let place = board.program.locate(site);
            (place.file.to_owned(), place.line, (place.line == 0).then_some(site))
        };
        let sites = [attempt.earlier, later];
        if self.site_pairs.insert(sites) && self.line_pairs.insert(sites.map(line)) {
            self.rounds[1].remove(&failure);
            self.rounds[0].entry(failure).or_insert(attempt);
        } else if self.rounds[1].len() >= self.most_schedules {
            self.has_more = true;
        } else if !self.rounds[0].contains_key(&failure) {
            self.rounds[1].entry(failure).or_insert(attempt);
        }
    }

    pub fn confirm(
        &mut self,
        failure: Failure,
        accesses: impl IntoIterator<Item = (&'static str, Site)>,
    ) {
        self.confirmed_by.get_or_insert(failure);
        self.accesses.extend(accesses);
    }

    fn is_finding(&self) -> bool {
        !self.kind.needs_replay() || self.confirmed_by.is_some()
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
            fail_at: failure
                .or(self.confirmed_by)
                .or(self.rounds[0].keys().next().copied())
                .map(|it| it.to_string()),
            replays: self.replays,
            effect: effect.or((self.kind == Kind::NoProgress).then(length)),
            accesses,
        }
    }
}

pub struct Located {
    pub hazards: Vec<Hazard>,
    pub longest_window: u64,
    pub checkpoints: u64,
    /// The indices of the functions that the reference has called.
    pub entered: FxHashSet<usize>,
    /// For each site, whether the reference has been there.
    pub visited: Vec<bool>,
    most_replays: usize,
    names: Vec<String>,
    objects: FxHashMap<String, Object>,
    indices: FxHashMap<(Kind, Object), usize>,
}

impl Located {
    pub fn new(most_replays: usize) -> Self {
        let (hazards, names, objects, indices) = Default::default();
        Self {
            hazards,
            longest_window: 0,
            checkpoints: 0,
            entered: FxHashSet::default(),
            visited: Vec::new(),
            most_replays,
            names,
            objects,
            indices,
        }
    }

    pub fn object(&mut self, name: &str) -> Object {
        self.objects.get(name).copied().unwrap_or_else(|| {
            self.names.push(name.to_owned());
            *self.objects.entry(name.to_owned()).or_insert(Object(self.names.len() - 1))
        })
    }

    pub fn hazard(&mut self, kind: Kind, object: Object) -> &mut Hazard {
        let index = *self.indices.entry((kind, object)).or_insert_with(|| {
            let (accesses, rounds, site_pairs, line_pairs) = Default::default();
            let factor = if kind.needs_replay() { SCHEDULES_PER_REPLAY } else { 1 };
            self.hazards.push(Hazard {
                kind,
                object: self.names[object.0].clone(),
                accesses,
                rounds,
                site_pairs,
                line_pairs,
                most_schedules: self.most_replays.saturating_mul(factor),
                has_more: false,
                is_hidden: false,
                replays: 0,
                work: 0,
                confirmed_by: None,
                change: None,
                longest_window: 0,
            });
            self.hazards.len() - 1
        });
        &mut self.hazards[index]
    }

    /// Forgets the repeated inputs that are reported as unsaved.
    pub fn drop_duplicates(&mut self) {
        let unsaved = self.hazards.iter().filter(|it| it.kind == Kind::UnsavedInput);
        let unsaved: Vec<String> = unsaved.map(|it| it.object.clone()).collect();
        self.hazards.retain(|it| it.kind != Kind::RepeatedInput || !unsaved.contains(&it.object));
        self.indices.clear();
    }

    pub fn wants_replay(&self, index: usize) -> bool {
        let hazard = &self.hazards[index];
        // Each call of an output is an access of its own, so one change does not end its replays.
        let is_open = hazard.change.is_none() || hazard.kind == Kind::RepeatedOutput;
        let most_work = (self.most_replays as u64).saturating_mul(WORK_PER_REPLAY);
        (is_open && hazard.replays < self.most_replays)
            || (!hazard.is_finding() && hazard.work < most_work)
    }

    /// The hazards that an untried schedule might show to be findings.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let is_open = |it: &&Hazard| {
            let schedules = it.rounds.iter().map(BTreeMap::len).sum::<usize>();
            !it.is_finding() && (it.is_hidden || it.has_more || it.replays < schedules)
        };
        let gap = |Hazard { object, is_hidden, .. }: &Hazard| match is_hidden {
            true => format!(
                "equal values of `{object}` in a row hide a repeated-input; give them in another order"
            ),
            false => {
                format!("not every failure after a call of `{object}` was tried; raise --replays")
            }
        };
        self.hazards.iter().filter(is_open).map(gap)
    }

    pub fn findings(mut self, board: &Board) -> Vec<Finding> {
        self.hazards.retain(Hazard::is_finding);
        self.hazards.sort_by(|a, b| (a.kind, &a.object).cmp(&(b.kind, &b.object)));
        self.hazards.into_iter().map(|hazard| hazard.finding(board)).collect()
    }
}
