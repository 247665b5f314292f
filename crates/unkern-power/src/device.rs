//! One run of a program, with the world that a failure does not undo.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use unkern_interp::program::{Location, Process, Site, Stop};
use unkern_interp::{Observer, Place, Unobserved};

use crate::board::Role;
use crate::outcome::Call;
use crate::{Board, End, Event, EventKind, Failure, Mode, Number, Outcome, Schedule};

/// A run that fails for ever would else fill the memory with them.
const MAX_EVENTS: usize = 1 << 22;

/// An observer that also hears of the calls that the device answers.
pub(crate) trait Listener: Observer {
    fn checkpointed(&mut self) {}
    fn sampled(&mut self, _input: usize, _results: &[Place]) {}
    fn acted(&mut self, _output: usize) {}
    /// Asked after each of those calls.
    fn wants_pause(&self) -> bool {
        false
    }
}

impl Listener for Unobserved {}

/// Chooses among the values of each input for the next samples, and counts through all such choices.
#[derive(Default)]
pub(crate) struct Script {
    /// For each sample, the value that it takes and the number of values.
    choices: Vec<(usize, usize)>,
    taken: usize,
    length: usize,
}

impl Script {
    pub fn of_length(length: usize) -> Self {
        Self { length, ..Self::default() }
    }

    fn choose(&mut self, values: usize) -> Option<usize> {
        (self.taken < self.length).then(|| {
            self.choices.extend((self.taken == self.choices.len()).then_some((0, values)));
            self.taken += 1;
            self.choices[self.taken - 1].0 % values
        })
    }

    /// Goes to the next choice, if there is one.
    pub fn advance(&mut self) -> bool {
        self.choices.truncate(std::mem::take(&mut self.taken));
        while self.choices.pop_if(|(value, values)| *value + 1 == *values).is_some() {}
        self.choices.last_mut().map(|last| last.0 += 1).is_some()
    }
}

#[derive(Clone, Default)]
struct Log {
    calls: Vec<Call>,
    /// For an idempotent output, the calls that a failure would undo.
    unsaved: Vec<Call>,
    /// And those that were undone, and have not come round again.
    undone: VecDeque<Call>,
}

#[derive(Clone, Default)]
struct World {
    /// How often each input has been called.
    samples: Vec<usize>,
    /// What `unkern_set_input` has set, by name.
    fixed: FxHashMap<String, Number>,
    logs: Vec<Log>,
    failures: u64,
    /// The calls of `unkern_fail_if` that have failed.
    spent: Vec<Site>,
    /// The step of the last failure.
    resumed_at: u64,
}

pub struct Device<'b> {
    pub(crate) board: &'b Board<'b>,
    pub(crate) script: Script,
    process: Process<'b>,
    world: World,
    /// The failures to come, last first.
    failures: Vec<Failure>,
    is_natural: bool,
    can_fail: bool,
    /// Whether the program has asked for a failure after this step.
    is_doomed: bool,
    /// The line of the last step, where an event needs it.
    line: u32,
    /// `Some` if events are to be recorded.
    pub events: Option<Vec<Event>>,
    /// The number of events that came after the last that was recorded.
    pub events_left_out: u64,
}

impl<'b> Device<'b> {
    /// Stands at the start of `main`, which is a checkpoint.
    pub fn new(
        board: &'b Board<'b>,
        arguments: &[&[u8]],
        schedule: Schedule,
    ) -> Result<Self, String> {
        let (options, mut process) = (board.options, Process::new(&board.program, arguments)?);
        let is_natural = schedule == Schedule::Natural;
        let (failures, can_fail) = match schedule {
            Schedule::Given(failures) => (failures.into_iter().rev().collect(), true),
            _ => (
                Vec::new(),
                is_natural
                    && (options.budget.is_some() || board.roles.contains(&Some(Role::FailIf))),
            ),
        };
        if can_fail {
            process.checkpoint();
        }
        let world = World {
            samples: vec![0; options.inputs.len()],
            logs: vec![Log::default(); options.outputs.len()],
            ..World::default()
        };
        Ok(Self {
            board,
            script: Script::default(),
            process,
            world,
            failures,
            is_natural,
            can_fail,
            is_doomed: false,
            line: 0,
            events: None,
            events_left_out: 0,
        })
    }

    pub fn steps(&self) -> u64 {
        self.process.steps()
    }

    /// Innermost first.
    pub fn backtrace(&self) -> Vec<Location<'b>> {
        self.process.backtrace().map(|site| self.board.program.locate(site)).collect()
    }

    /// Why the run so far may not have done all that the program does.
    pub fn gaps(&self) -> Vec<String> {
        let functions = self
            .process
            .partial_functions
            .iter()
            .map(|&index| &self.board.program.module().functions[index]);
        functions
            .flat_map(|function| {
                function.gaps.iter().map(|gap| format!("{}: {gap}", function.name))
            })
            .chain(self.board.program.gaps())
            .collect()
    }

    /// Takes away standard output and standard error, but for what a failure could still undo.
    pub fn take_streams(&mut self, has_ended: bool) -> [Vec<u8>; 2] {
        [
            self.process.take_output(self.can_fail && !has_ended),
            std::mem::take(&mut self.process.errors),
        ]
    }

    /// The result, with the standard output that has not been taken away.
    pub fn into_outcome(mut self, end: &End) -> Outcome {
        let names = self.board.options.outputs.iter().map(|output| output.name.clone());
        let ((end, exit), stdout) = (end.fields(), self.process.take_output(false));
        Outcome {
            end,
            exit,
            outputs: names.zip(self.world.logs.into_iter().map(|log| log.calls)).collect(),
            stdout,
        }
    }

    pub(crate) fn stdout(&self) -> &[u8] {
        self.process.output()
    }

    /// The name and the log of each output.
    pub(crate) fn logs(&self) -> impl Iterator<Item = (&str, &[Call])> {
        self.board
            .options
            .outputs
            .iter()
            .zip(&self.world.logs)
            .map(|(output, log)| (&*output.name, &log.calls[..]))
    }

    /// Becomes a copy of a device that can fail, with at most one failure to come.
    pub(crate) fn fork_from(&mut self, other: &Self, failure: Option<Failure>) {
        self.process.copy_from(&other.process);
        self.world.clone_from(&other.world);
        (self.failures, self.script) = (Vec::from_iter(failure), Script::default());
    }

    pub(crate) fn site(&self) -> Site {
        self.process.site()
    }

    pub(crate) fn byte(&self, address: u64) -> Option<u8> {
        self.process.byte(address)
    }

    /// How often each input has been called.
    pub(crate) fn samples(&self) -> &[usize] {
        &self.world.samples
    }

    pub(crate) fn set_samples(&mut self, samples: &[usize]) {
        self.world.samples.copy_from_slice(samples);
    }

    pub(crate) fn clear_logs(&mut self) {
        self.world.logs.fill_with(Log::default);
    }

    /// Runs until the program ends, or has taken `until` steps in all.
    pub fn run(&mut self, until: u64) -> Option<End> {
        self.run_observed(until, &mut Unobserved)
    }

    /// The same, and sets the flag of each function that is called.
    pub fn run_noting_calls(&mut self, until: u64, entered: &mut [bool]) -> Option<End> {
        struct Calls<'a>(&'a mut [bool]);
        impl Observer for Calls<'_> {
            fn entered(&mut self, _depth: usize, function: usize) {
                self.0[function] = true;
            }
        }
        impl Listener for Calls<'_> {}
        self.run_observed(until, &mut Calls(entered))
    }

    pub(crate) fn run_observed(&mut self, until: u64, listener: &mut impl Listener) -> Option<End> {
        self.run_or_end(until, listener).err()
    }

    fn run_or_end(&mut self, until: u64, listener: &mut impl Listener) -> Result<(), End> {
        loop {
            let charge = self
                .board
                .options
                .budget
                .filter(|_| self.is_natural)
                .map(|it| self.world.resumed_at.saturating_add(it.max(1)));
            let next = self.failures.last().map(|failure| failure.shared_steps()).or(charge);
            let pause = next.unwrap_or(u64::MAX).min(until);
            // The event of a failure needs the line of the step before it.
            let is_early = self.events.is_some() && pause > self.steps() + 1;
            if self.events.is_some() && self.steps() < pause {
                self.line = self.board.program.locate(self.process.site()).line;
            }
            match self.process.run(pause - u64::from(is_early), listener) {
                Stop::Paused if is_early => {}
                Stop::Paused if next == Some(self.steps()) => self.reach_schedule()?,
                Stop::Paused => return Ok(()),
                Stop::Call(function) => self.answer(function, listener)?,
                stop => return Err(ended(stop)),
            }
            if std::mem::take(&mut self.is_doomed) {
                self.fail()?;
            }
            if listener.wants_pause() {
                return Ok(());
            }
        }
    }

    /// Takes the dynamic checkpoint that is due, or else fails.
    fn reach_schedule(&mut self) -> Result<(), End> {
        let Some(step) =
            self.failures.last_mut().and_then(|failure| failure.checkpoint_before.take())
        else {
            self.failures.pop();
            return self.fail();
        };
        self.line = self.board.program.locate(self.process.site()).line;
        self.checkpoint(step);
        Ok(())
    }

    fn record(&mut self, step: u64, kind: impl FnOnce() -> EventKind) {
        match &mut self.events {
            Some(events) if events.len() < MAX_EVENTS => {
                events.push(Event { step, line: self.line, kind: kind() })
            }
            Some(_) => self.events_left_out += 1,
            None => {}
        }
    }

    fn checkpoint(&mut self, step: u64) {
        self.record(step, || EventKind::Checkpoint);
        if self.can_fail {
            self.process.checkpoint();
            self.world.logs.iter_mut().for_each(|log| log.unsaved.clear());
        }
    }

    fn fail(&mut self) -> Result<(), End> {
        self.record(self.steps(), || EventKind::Failure);
        (self.world.failures, self.world.resumed_at) = (self.world.failures + 1, self.steps());
        for log in &mut self.world.logs {
            log.unsaved.drain(..).rev().for_each(|call| log.undone.push_front(call));
        }
        self.process.go_back().map_err(ended)?;
        self.board
            .on_restore
            .map_or(Ok(()), |function| self.process.interrupt(function).map_err(ended))
    }

    fn answer(&mut self, function: usize, listener: &mut impl Listener) -> Result<(), End> {
        let (board, site, step) = (self.board, self.process.site(), self.steps());
        let (name, role) =
            (&board.program.module().functions[function].name, board.roles[function]);
        let arguments: Call = self.process.arguments().map(Number::of).collect();
        let is_input = matches!(role, Some(Role::Input(_)) | None);
        let result = match role {
            _ if is_input => self.sample(name, role)?,
            Some(Role::Failures) => Number::Integer(self.world.failures.into()),
            _ => Number::Integer(0),
        };
        let labelled = match (role, &arguments[..]) {
            (Some(Role::Log | Role::SetInput), &[Number::Integer(address), value]) => Some((
                String::from_utf8_lossy(self.process.string(address as u64).map_err(ended)?)
                    .into_owned(),
                value,
            )),
            (Some(Role::Log | Role::SetInput), _) => {
                return Err(End::BadInput(format!("`{name}` takes a string and a number")));
            }
            _ => None,
        };
        self.line = board.program.locate(site).line;
        let results = self.process.finish_call(|ty| result.to(ty), listener);
        match (role, labelled) {
            _ if is_input => {
                let returns = board.program.module().functions[function].returns.first();
                self.record(step, || EventKind::Input {
                    name: name.clone(),
                    value: returns.map_or(result, |&ty| Number::of((ty, result.to(ty)))),
                });
                if let Some(Role::Input(index)) = role {
                    listener.sampled(index, &results);
                }
            }
            (Some(Role::Checkpoint), _) if board.options.mode == Mode::Static => {
                self.checkpoint(step);
                listener.checkpointed();
            }
            (Some(Role::Output(index)), _) => {
                self.record(step, || EventKind::Output {
                    name: name.clone(),
                    args: arguments.clone(),
                });
                self.act(index, arguments);
                listener.acted(index);
            }
            (Some(Role::FailIf), _)
                if self.is_natural
                    && arguments.iter().any(|&it| it != Number::Integer(0))
                    && !self.world.spent.contains(&site) =>
            {
                self.world.spent.push(site);
                if board.options.mode != Mode::Static {
                    self.checkpoint(step);
                }
                self.is_doomed = true;
            }
            (Some(Role::Log), Some((name, value))) => {
                self.record(step, || EventKind::Log { name, value })
            }
            (Some(Role::SetInput), Some((name, value))) => _ = self.world.fixed.insert(name, value),
            _ => {}
        }
        Ok(())
    }

    fn sample(&mut self, name: &str, role: Option<Role>) -> Result<Number, End> {
        if let Some(&value) = self.world.fixed.get(name) {
            return Ok(value);
        }
        let Some(Role::Input(index)) = role else {
            return Err(End::BadInput(format!(
                "a call to `{name}`, which no file defines and unkern's C library lacks"
            )));
        };
        let (values, count) =
            (&self.board.options.inputs[index].values, &mut self.world.samples[index]);
        let turn = count.checked_rem(values.len()).ok_or_else(|| {
            End::BadInput(format!("a call to the input `{name}`, which has no values"))
        })?;
        *count += 1;
        Ok(values[self.script.choose(values.len()).unwrap_or(turn)])
    }

    fn act(&mut self, output: usize, call: Call) {
        let log = &mut self.world.logs[output];
        if self.can_fail && self.board.options.outputs[output].is_idempotent {
            log.unsaved.push(call.clone());
        }
        if log.undone.pop_front().as_ref() != Some(&call) {
            log.calls.push(call);
        }
    }
}

fn ended(stop: Stop) -> End {
    match stop {
        Stop::Exit(status) => End::Exit(status as u8),
        Stop::Trap(cause) => End::Trap(cause),
        Stop::Unsupported(cause) => End::Unsupported(cause),
        Stop::Paused | Stop::Call(_) => unreachable!("the device goes on from these"),
    }
}
