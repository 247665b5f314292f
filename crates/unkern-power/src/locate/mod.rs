//! Finds the pairs of steps that make a hazard, in one pass over the reference.
//!
//! A step A can pair with the current one if it lies in the current window. For each byte, block
//! and frame, the last step of each site says whether one of that site's does.

mod frames;
mod hazards;
mod memory;
mod samples;

use std::collections::VecDeque;

use unkern_interp::program::Site;
use unkern_interp::{Made, Observer, Place};

use crate::board::Role;
use crate::device::Listener;
use crate::{Board, Device, End, Failure, Input, Kind, Mode};
pub(crate) use hazards::{Attempt, Hazard, Located};

/// An earlier step that may be the A of a pair.
#[derive(Clone, Copy)]
enum Earlier {
    Read { address: u64, bytes: u64 },
    Write { address: u64 },
    Return { depth: usize, function: usize },
}

struct Locator<'b> {
    board: &'b Board<'b>,
    located: Located,
    step: u64,
    site: Site,
    /// In static mode, the window's first step and the checkpoint call before it.
    window: (u64, Option<Site>),
    /// In dynamic mode, what the steps within reach have done. Only schedules need it.
    recent: VecDeque<(u64, Earlier, Site)>,
    /// The last call of each input at each site, if it may return another value after a failure.
    calls: memory::Latest<(hazards::Object, Site)>,
    /// The last step that may make a repetition go another way: the B of a pair, or a new kept block.
    unsteady: u64,
    memory: memory::Shadow,
    frames: frames::Frames,
    samples: samples::Samples,
}

/// Runs the reference. Each hazard keeps the schedules that `replays` allows.
pub(crate) fn locate(board: &Board, reference: &mut Device, replays: usize) -> (End, Located) {
    let mut located = Located::new(replays);
    located.visited = vec![false; board.program.sites().len()];
    let memory = memory::Shadow::new(board, &mut located);
    let (recent, frames, site) = Default::default();
    let mut locator = Locator {
        board,
        located,
        step: 0,
        site,
        window: (1, None),
        recent,
        calls: memory::Latest::new(),
        unsteady: 0,
        memory,
        frames,
        samples: samples::Samples::new(board),
    };
    let end = reference.run_observed(board.options.max_steps, &mut locator).unwrap_or(End::Limit);
    locator.end_window();
    locator.located.drop_duplicates();
    (end, locator.located)
}

impl Locator<'_> {
    fn is_static(&self) -> bool {
        self.board.options.mode == Mode::Static
    }

    /// The first step that shares a window with this one.
    fn earliest(&self) -> u64 {
        match self.board.options.mode {
            Mode::Static => self.window.0,
            Mode::Dynamic { depth } => (self.step + 1).saturating_sub(depth),
        }
    }

    /// Whether what was made at a step was live when a window began in which this step is an A.
    /// In dynamic mode that window can begin here.
    fn was_live(&self, made: u64) -> bool {
        made < if self.is_static() { self.window.0 } else { self.step }
    }

    fn remember(&mut self, what: Earlier) {
        if !self.is_static() {
            let earliest = self.earliest();
            self.recent.push_back((self.step, what, self.site));
            while self.recent.pop_front_if(|it| it.0 < earliest).is_some() {}
        }
    }

    /// Notes that this step is the B of some pairs. `is_paired` picks their A among the recent steps.
    fn pair(
        &mut self,
        kind: Kind,
        object: hazards::Object,
        earlier: &[(&'static str, Site)],
        op: &'static str,
        is_paired: impl Fn(u64, Earlier) -> bool,
    ) {
        let (step, earliest, is_static) = (self.step, self.earliest(), self.is_static());
        self.unsteady = step;
        let hazard = self.located.hazard(kind, object);
        earlier.iter().for_each(|&access| hazard.add_access(access));
        hazard.add_access((op, self.site));
        let (board, site) = (self.board, self.site);
        let mut sites = earlier.iter().map(|it| it.1).chain(earlier.is_empty().then_some(site));
        let add = |hazard: &mut Hazard, earlier, checkpoint_before| {
            let failure = Failure { after: step, checkpoint_before };
            hazard.add_schedule(
                board,
                failure,
                Attempt { earlier, start: failure.shared_steps() },
                site,
            );
        };
        if is_static {
            sites.for_each(|earlier| add(hazard, earlier, None));
        } else if sites.any(|earlier| hazard.has_room_for([earlier, site])) {
            let paired = self.recent.iter().filter(|it| it.0 >= earliest && is_paired(it.0, it.1));
            paired.for_each(|&(first, _, earlier)| add(hazard, earlier, Some(first)));
        }
    }

    /// A write to kept memory may depend on any sample of its window. Only a replay shows whether it does.
    fn note_write_after_inputs(&mut self) {
        let (earliest, is_static) = (self.earliest(), self.is_static());
        self.calls.retain(|call| call.1 >= earliest);
        for &((object, earlier), step) in &self.calls {
            let failure =
                Failure { after: self.step, checkpoint_before: (!is_static).then_some(step) };
            let attempt = Attempt { earlier, start: if is_static { earliest } else { step } - 1 };
            let hazard = self.located.hazard(Kind::RepeatedInput, object);
            hazard.add_schedule(self.board, failure, attempt, self.site);
        }
    }

    /// Whether the window, after a failure here, would do just what it has done.
    fn would_repeat_itself(&self) -> bool {
        let earliest = self.earliest();
        self.unsteady < earliest
            && self.calls.iter().all(|call| call.1 < earliest)
            && !self.board.notices_failures
    }

    fn end_window(&mut self) {
        let (first, start) = std::mem::replace(&mut self.window, (self.step + 1, Some(self.site)));
        let length = self.step + 1 - first;
        self.located.longest_window = self.located.longest_window.max(length);
        if self.is_static() && self.board.options.budget.is_some_and(|budget| length > budget) {
            let object = self
                .located
                .object(start.map_or("main", |site| self.board.program.locate(site).function));
            let hazard = self.located.hazard(Kind::NoProgress, object);
            hazard.longest_window = hazard.longest_window.max(length);
            start.into_iter().for_each(|site| hazard.add_access(("checkpoint", site)));
        }
    }
}

impl Observer for Locator<'_> {
    #[inline]
    fn step(&mut self, number: u64, site: Site) {
        self.located.visited[site.index()] = true;
        (self.step, self.site) = (number, site);
    }

    #[inline]
    fn read(&mut self, address: u64, bytes: u64) {
        if self.board.program.is_kept(address) && bytes > 0 {
            self.note_read(address, bytes);
        }
    }

    #[inline]
    fn wrote(&mut self, address: u64, bytes: u64) {
        if self.board.program.is_kept(address) && bytes > 0 {
            self.note_write(address, bytes);
        }
    }

    fn made(&mut self, made: Made, address: u64, bytes: u64) {
        if self.board.program.is_kept(address) {
            self.unsteady = if matches!(made, Made::Block) { self.step } else { self.unsteady };
            self.note_making(made, address, bytes);
        }
        if self.follows_values() {
            self.flowed(&[Place::Bytes(address, bytes)], &[]);
        }
    }

    fn freed(&mut self, address: u64) {
        if self.board.program.is_kept(address) {
            self.note_free(address);
        }
    }

    fn entered(&mut self, depth: usize, function: usize) {
        self.located.entered.insert(function);
        if self.board.options.keeps_stack() {
            self.note_call(depth);
        }
    }

    fn returned(&mut self, depth: usize, function: usize) {
        if self.board.options.keeps_stack() {
            self.note_return(depth, function);
        }
    }

    #[inline]
    fn follows_values(&self) -> bool {
        self.samples.is_needed
    }

    fn flowed(&mut self, to: &[Place], from: &[Place]) {
        self.samples.flow(to, from);
    }

    fn copied(&mut self, to: u64, from: u64, bytes: u64) {
        self.samples.copy(to, from, bytes);
    }

    fn used(&mut self, places: &[Place]) {
        self.note_use(places);
    }
}

impl Listener for Locator<'_> {
    fn checkpointed(&mut self) {
        self.located.checkpoints += 1;
        self.end_window();
    }

    fn sampled(&mut self, input: usize, results: &[Place]) {
        let Input { name, values, .. } = &self.board.options.inputs[input];
        let is_set_on_restore =
            self.board.on_restore.is_some() && self.board.roles.contains(&Some(Role::SetInput));
        if is_set_on_restore || values.iter().any(|it| *it != values[0]) {
            memory::renew(&mut self.calls, (self.located.object(name), self.site), self.step);
        }
        if self.board.options.inputs[input].freshness.is_some() {
            self.samples.take(input, self.site, self.step, results);
        }
    }

    /// Only a replay shows whether this call is an access.
    fn acted(&mut self, output: usize) {
        let is_harmless =
            self.board.options.outputs[output].is_idempotent && self.would_repeat_itself();
        if self.earliest() <= self.step && !is_harmless {
            let failure = Failure {
                after: self.step,
                checkpoint_before: (!self.is_static()).then_some(self.step),
            };
            let object = self.located.object(&self.board.options.outputs[output].name);
            let attempt = Attempt { earlier: self.site, start: failure.shared_steps() };
            let hazard = self.located.hazard(Kind::RepeatedOutput, object);
            hazard.add_schedule(self.board, failure, attempt, self.site);
        }
    }
}
