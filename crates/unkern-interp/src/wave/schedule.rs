//! Gives the waves of a range of groups their turns.
//!
//! One group runs at a time. If its waves only poll memory, the next group joins it, as the one
//! that they wait for may not have started.

use std::hash::Hasher;
use std::ops::Range;

use rustc_hash::FxHasher;
use unkern_ir::eval::matrix::Scratch;

use super::execute::{State, Turn, Wave};
use super::{Order, Program, Settings, Statistics};
use crate::environment::Environment;
use crate::fault::describe;
use crate::machine::Shared;
use crate::{Cause, Fault, Memory, Observer};

const MAX_RESIDENT_BYTES: usize = 512 << 20;
const MAX_RESIDENT_GROUPS: usize = 1024;
/// Waves that poll and also write still get company after this many rounds.
const PATIENCE: u64 = 256;

struct Group {
    number: u64,
    /// In the order of their turns.
    waves: Vec<Wave>,
    local: Memory,
}

/// What happened while each wave had one turn.
#[derive(Default)]
struct Round {
    has_changed_memory: bool,
    has_polled: bool,
}

/// Finds a state that comes back, by Brent's method.
#[derive(Default)]
struct Repeats {
    seen: u64,
    remembered: Option<u64>,
}

impl Repeats {
    fn is_repeat(&mut self, state: impl FnOnce() -> u64) -> bool {
        self.seen += 1;
        // Most stretches without a write are short, and not worth hashing.
        if self.seen < 8 {
            return false;
        }
        let state = Some(state());
        let is_repeat = state == self.remembered;
        if self.seen.is_power_of_two() {
            self.remembered = state;
        }
        is_repeat
    }
}

pub struct Scheduler<'a> {
    program: &'a Program<'a>,
    environment: &'a Environment,
    settings: &'a Settings,
    pub statistics: Statistics,
    /// Groups that have ended, kept for their allocations.
    spare: Vec<Group>,
    scratch: Scratch,
    /// Whether one group can wait for another.
    communicates: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(program: &'a Program, environment: &'a Environment, settings: &'a Settings) -> Self {
        let statistics = Statistics { coverage: program.coverage.clone(), ..Statistics::default() };
        let (spare, scratch) = Default::default();
        let communicates = program.communicates();
        Self { program, environment, settings, statistics, spare, scratch, communicates }
    }

    /// Runs the groups to their end, unless the run `is_abandoned` first.
    pub fn run(
        &mut self,
        mut groups: Range<u64>,
        global: &mut Memory,
        mut observer: Option<&mut (dyn Observer + '_)>,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<(), Fault> {
        let mut resident: Vec<Group> = Vec::new();
        let (mut repeats, mut wants_company, mut rounds) = (Repeats::default(), false, 0_u64);
        while !is_abandoned() {
            let room =
                |group: &Group| (MAX_RESIDENT_BYTES / group.bytes()).min(MAX_RESIDENT_GROUPS);
            if resident.first().is_none_or(|group| wants_company && resident.len() < room(group)) {
                let next = if self.settings.order == Order::Forward {
                    groups.next()
                } else {
                    groups.next_back()
                };
                if let Some(number) = next {
                    resident.push(self.start(number));
                    repeats = Repeats::default();
                }
            }
            if resident.is_empty() {
                break;
            }
            let mut round = Round::default();
            for group in &mut resident {
                self.give_turns(group, global, observer.as_deref_mut(), &mut round)?;
            }
            let before = resident.len();
            self.spare
                .extend(resident.extract_if(.., |group| group.first_in(State::Ready).is_none()));
            let is_stuck = resident.len() == before && !round.has_changed_memory;
            rounds += 1;
            wants_company = self.communicates
                && round.has_polled
                && (is_stuck || rounds.is_multiple_of(PATIENCE));
            if !is_stuck {
                repeats = Repeats::default();
            } else if repeats.is_repeat(|| hash(&resident)) {
                let wave = resident[0].first_in(State::Ready).expect("a resident group can run");
                return Err(self.fault(wave, Cause::Deadlock));
            }
        }
        Ok(())
    }

    fn start(&mut self, number: u64) -> Group {
        let mut group = self.spare.pop().unwrap_or_else(|| {
            let starts = (0..self.environment.grid.group_size()).step_by(self.program.width);
            let mut waves: Vec<Wave> = starts
                .map(|index| Wave::new(self.program, self.environment, self.settings, index))
                .collect();
            if self.settings.order == Order::Backward {
                waves.reverse();
            }
            Group { number, waves, local: self.environment.local.clone() }
        });
        group.number = number;
        let objects = group.local.objects_mut().iter_mut().zip(self.environment.local.objects());
        objects.for_each(|(object, fresh)| object.bytes_mut().copy_from_slice(fresh.bytes()));
        group.waves.iter_mut().for_each(|wave| wave.start(self.program, self.environment, number));
        group
    }

    fn fault(&self, wave: &Wave, cause: Cause) -> Fault {
        wave.fault(self.program, self.environment, cause, None)
    }

    /// Afterwards, either a wave of the group is ready or all have ended.
    fn give_turns(
        &mut self,
        group: &mut Group,
        global: &mut Memory,
        mut observer: Option<&mut (dyn Observer + '_)>,
        round: &mut Round,
    ) -> Result<(), Fault> {
        let Self { program, environment, settings, .. } = *self;
        for wave in group.waves.iter_mut().filter(|wave| wave.state == State::Ready) {
            if self.statistics.steps >= settings.step_limit {
                return Err(self.fault(wave, Cause::StepLimit(settings.step_limit)));
            }
            let (local, observer) = (&mut group.local, observer.as_deref_mut());
            let shared = Shared { environment, global, local, observer, has_changed: false };
            let (statistics, scratch) = (&mut self.statistics, &mut self.scratch);
            let mut turn = Turn { program, settings, shared, statistics, scratch, polls: 0 };
            wave.run(&mut turn)?;
            round.has_changed_memory |= turn.shared.has_changed;
            round.has_polled |= turn.polls > 0;
        }
        let (None, Some(waiting)) =
            (group.first_in(State::Ready), group.first_in(State::AtBarrier))
        else {
            return Ok(());
        };
        let is_absent =
            |wave: &&Wave| wave.state == State::Ended || wave.position() != waiting.position();
        let absent = group.waves.iter().find(is_absent);
        self.statistics.has_partial_barrier |= absent.is_some();
        // A GPU only counts the waves that have not ended, at whichever barrier. Code that is not
        // yet compiled for a size of wave cannot rely on that.
        if let Some(absent) = absent.filter(|_| program.kernel().wave_size.is_none()) {
            let number = absent.lanes.first.index as usize / program.width;
            let (function, origin) = absent.origin(program);
            let why = match absent.state {
                State::Ended => format!("wave {number} has ended"),
                _ => format!("wave {number} waits at {}", describe(function, origin)),
            };
            return Err(self.fault(waiting, Cause::Barrier(why)));
        }
        let waiting = group.waves.iter_mut().filter(|wave| wave.state == State::AtBarrier);
        waiting.for_each(|wave| wave.state = State::Ready);
        if let Some(observer) = observer {
            observer.passed_barrier(group.number);
        }
        Ok(())
    }
}

impl Group {
    fn first_in(&self, state: State) -> Option<&Wave> {
        self.waves.iter().find(|wave| wave.state == state)
    }

    fn bytes(&self) -> usize {
        let local = self.local.objects().iter().map(|object| object.bytes().len());
        self.waves.iter().map(Wave::bytes).chain(local).sum::<usize>().max(1)
    }
}

fn hash(groups: &[Group]) -> u64 {
    let mut hasher = FxHasher::default();
    groups.iter().flat_map(|group| &group.waves).for_each(|wave| wave.hash_state(&mut hasher));
    hasher.finish()
}
