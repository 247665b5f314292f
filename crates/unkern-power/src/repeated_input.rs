//! Decides whether a failure, with the new samples that follow it, leaves kept memory in a state
//! that no run without failures reaches.
//!
//! All the runs that are compared start where the failure's window does. They stop at their next
//! checkpoint, or else at the end.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use unkern_interp::Observer;
use unkern_interp::program::Site;

use crate::device::{Listener, Script};
use crate::outcome::Call;
use crate::{Board, Device, End, Failure};

/// The most choices of samples that are tried to reach a state.
const MAX_CHOICES: usize = 256;

/// Notes the last writer of each kept byte.
struct Writes<'b> {
    board: &'b Board<'b>,
    site: Site,
    bytes: FxHashMap<u64, Site>,
    has_checkpointed: bool,
}

impl Observer for Writes<'_> {
    fn step(&mut self, _: u64, site: Site) {
        self.site = site;
    }

    fn wrote(&mut self, address: u64, bytes: u64) {
        if self.board.program.is_kept(address) {
            self.bytes.extend((address..address + bytes).map(|at| (at, self.site)));
        }
    }
}

impl Listener for Writes<'_> {
    fn checkpointed(&mut self) {
        self.has_checkpointed = true;
    }

    fn wants_pause(&self) -> bool {
        self.has_checkpointed
    }
}

/// How a window has ended.
struct State {
    /// `None` at a checkpoint.
    end: Option<End>,
    site: Site,
    /// The kept bytes that it has changed, of those that were live at its start and still are.
    changes: BTreeMap<u64, u8>,
    /// What the failure has undone, and what was written after it.
    undone: FxHashMap<u64, Site>,
    written: FxHashMap<u64, Site>,
    /// How often each input had been called when power came back.
    resumed_with: Vec<usize>,
}

impl State {
    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u64> + 'a {
        let addresses = self.changes.keys().chain(other.changes.keys()).copied();
        addresses.filter(|at| self.changes.get(at) != other.changes.get(at))
    }
}

pub(crate) struct Trial<'a, 'b> {
    /// Stands at the start of the window.
    pub base: &'a Device<'b>,
    pub scratch: &'a mut Device<'b>,
    pub failure: Failure,
    /// The step at which any run is given up.
    pub limit: u64,
    /// The steps that it has taken.
    pub work: u64,
    /// An input, and how many of its values the failure skips.
    pub skipped: (usize, usize),
}

impl Trial<'_, '_> {
    /// The writes that the repetition of this input leaves behind, if no plain run has that state.
    pub fn stranded_writes(&mut self, input: usize) -> Option<Vec<Site>> {
        let writes = self.unreached(|_| true)?;
        // Another input of the window may be the only cause.
        let is_cause = self.base.samples().len() == 1
            || self.unreached(|it| it == input).is_some()
            || self.unreached(|it| it != input).is_none();
        is_cause.then_some(writes)
    }

    /// Whether the input gives the same sample again, and only that hides a finding.
    pub fn is_hidden(&mut self, input: usize) -> bool {
        let (values, first) =
            (&self.base.board.options.inputs[input].values, self.base.samples()[input]);
        let value = |turn: usize| values[turn % values.len()];
        self.scratch.fork_from(self.base, None);
        self.watch(self.failure.after);
        let next = self.scratch.samples()[input];
        let Some(equal @ 1..) = (0..values.len()).find(|it| value(next + it) != value(first))
        else {
            return false;
        };
        self.skipped = (input, equal);
        self.stranded_writes(input).is_some()
    }

    /// The inputs that do not `move_on` return the same samples again.
    fn unreached(&mut self, moves_on: impl Fn(usize) -> bool) -> Option<Vec<Site>> {
        let failed = self.interrupted(moves_on);
        let samples = &failed.resumed_with;
        let twin = self.uninterrupted(samples, Script::default());
        let is_alike = |other: &State| (&failed.end, failed.site) == (&other.end, other.site);
        if is_alike(&twin) && failed.changes == twin.changes {
            return None;
        }
        // What goes wrong with the same samples too is another kind of finding.
        let control = self.interrupted(|_| false);
        let reference = self.uninterrupted(self.base.samples(), Script::default());
        if control.end.as_ref().is_some_and(|it| it.cause().is_some()) {
            return None;
        }
        let is_stranded =
            |at: &u64| control.written.contains_key(at) && !failed.written.contains_key(at);
        let mut excused: Vec<u64> =
            control.differences(&reference).filter(|at| !is_stranded(at)).collect();
        if !excused.is_empty() {
            excused.extend(failed.differences(&twin).filter(|at| failed.written.contains_key(at)));
        }
        excused.sort_unstable();
        let matters = |at: &u64| excused.binary_search(at).is_err();
        let left =
            failed.differences(&twin).filter(|at| matters(at) && !failed.written.contains_key(at));
        let writes: Vec<Site> = left.filter_map(|at| failed.undone.get(&at).copied()).collect();
        if writes.is_empty() {
            return None;
        }
        // Volatile memory has the new samples. Whether it is still needed shows in the result.
        self.interrupted(|input| samples[input] != self.base.samples()[input]);
        let after = self.scratch.samples().to_vec();
        let result = self.result(&failed, &after);
        let taken = |counts: &[usize]| counts.iter().sum::<usize>();
        let length = if failed.end.is_none() {
            usize::MAX
        } else {
            taken(samples) - taken(self.base.samples())
        };
        let mut script = Script::of_length(length);
        for _ in 0..MAX_CHOICES {
            let plain = self.uninterrupted(samples, script);
            script = std::mem::take(&mut self.scratch.script);
            if !failed.differences(&plain).any(|at| matters(&at))
                && (!excused.is_empty() || self.result(&plain, &after) == result)
            {
                return None;
            }
            if !script.advance() {
                break;
            }
        }
        Some(writes)
    }

    fn watch(&mut self, until: u64) -> (Option<End>, Writes<'_>) {
        let (board, before) = (self.base.board, self.scratch.steps());
        let (site, bytes) = Default::default();
        let mut writes = Writes { board, site, bytes, has_checkpointed: false };
        let end = self.scratch.run_observed(until, &mut writes);
        self.work += self.scratch.steps() - before;
        (end, writes)
    }

    fn interrupted(&mut self, moves_on: impl Fn(usize) -> bool) -> State {
        self.scratch.fork_from(self.base, Some(self.failure));
        let undone = self.watch(self.failure.after).1.bytes;
        let skipped = |input| if input == self.skipped.0 { self.skipped.1 } else { 0 };
        let counts = self.scratch.samples().iter().zip(self.base.samples()).enumerate();
        let counts: Vec<usize> = counts
            .map(|(input, (&now, &then))| if moves_on(input) { now + skipped(input) } else { then })
            .collect();
        self.finish_window(&counts, undone)
    }

    fn uninterrupted(&mut self, samples: &[usize], script: Script) -> State {
        self.scratch.fork_from(self.base, None);
        self.scratch.script = script;
        self.finish_window(samples, FxHashMap::default())
    }

    fn finish_window(&mut self, samples: &[usize], undone: FxHashMap<u64, Site>) -> State {
        self.scratch.set_samples(samples);
        let (end, Writes { bytes: written, has_checkpointed, .. }) = self.watch(self.limit);
        let change = |&at: &u64| {
            let (old, new) = (self.base.byte(at)?, self.scratch.byte(at)?);
            (old != new).then_some((at, new))
        };
        State {
            end: end.or((!has_checkpointed).then_some(End::Limit)),
            site: self.scratch.site(),
            changes: undone.keys().chain(written.keys()).filter_map(change).collect(),
            undone,
            written,
            resumed_with: samples.to_vec(),
        }
    }

    /// What the run that has just reached this state goes on to do.
    fn result(
        &mut self,
        state: &State,
        samples: &[usize],
    ) -> (Option<End>, Vec<Vec<Call>>, Vec<u8>) {
        let (before, printed) = (self.scratch.steps(), self.scratch.stdout().len());
        self.scratch.set_samples(samples);
        self.scratch.script = Script::default();
        self.scratch.clear_logs();
        let end = state.end.clone().or_else(|| self.scratch.run(self.limit));
        self.work += self.scratch.steps() - before;
        let logs: Vec<_> = self.scratch.logs().map(|it| it.1.to_vec()).collect();
        (end, logs, self.scratch.stdout()[printed..].to_vec())
    }
}
