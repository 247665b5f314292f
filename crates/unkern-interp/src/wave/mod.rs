//! Runs a kernel as a GPU does: the lanes of a wave in step, and waves in turn.
//!
//! `prepare` turns each function into `code`, whose steps work on arrays of lanes. `execute` runs
//! one wave, `schedule` the waves of a range of groups, and `parallel` shares out the ranges.
//!
//! Branches may send the lanes of a wave different ways. The lanes at the earliest block then run
//! first, and no lane starts a loop's next round before the others have ended this one. So lanes
//! meet again as soon as they can, which is what ops that cross lanes rely on.

mod access;
mod code;
mod execute;
mod function;
mod general;
mod kernels;
mod parallel;
mod prepare;
mod schedule;
mod shuffle;
mod survey;
mod tap;

use std::ops::Range;

use unkern_ir::{Function, Module, Space};

use crate::environment::Environment;
use crate::{Fault, Launch, Memory, Observer, WorkItem};
use code::Code;
pub use execute::each_bit;
pub use function::call_function;
pub use tap::{Chooser, Column, Tap, Tapped};

const DEFAULT_WAVE_SIZE: u32 = 64;

/// Which lanes run the ops of a wave that is not full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// All of them; the code itself asks which are `live`.
    Wave,
    /// Only those that hold a work-item.
    Thread,
}

/// The order of what a GPU may do in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Forward,
    /// Last group first, last wave first, and last lane first within one access.
    Backward,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// A step is one op in one wave.
    pub step_limit: u64,
    /// The result is the same for any number.
    pub threads: usize,
    pub order: Order,
    /// Each byte of undefined values and of fresh private memory, and the seed of fresh local memory.
    pub fill: u8,
}

impl Default for Settings {
    fn default() -> Self {
        Self { step_limit: 1 << 32, threads: 1, order: Order::Forward, fill: 0 }
    }
}

/// The parts of a program that runs have reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// For each block that an entry leads to, whether a wave ran it.
    pub blocks: Vec<bool>,
    /// For each access to memory, whether a lane made it.
    pub accesses: Vec<bool>,
}

impl Coverage {
    /// Adds another run of the same program, and gives the number of parts that are new.
    pub fn merge(&mut self, other: &Self) -> usize {
        let mut fresh = 0;
        for (ours, theirs) in
            [(&mut self.blocks, &other.blocks), (&mut self.accesses, &other.accesses)]
        {
            ours.resize(theirs.len().max(ours.len()), false);
            for (ours, &theirs) in ours.iter_mut().zip(theirs) {
                fresh += usize::from(theirs && !*ours);
                *ours |= theirs;
            }
        }
        fresh
    }

    /// From zero to one.
    pub fn block_share(&self) -> f64 {
        self.blocks.iter().filter(|&&it| it).count() as f64 / self.blocks.len().max(1) as f64
    }

    pub fn is_complete(&self) -> bool {
        !self.blocks.is_empty() && self.blocks.iter().chain(&self.accesses).all(|&it| it)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub steps: u64,
    pub coverage: Coverage,
    /// Whether only some work-items of a group have met at a barrier. A GPU lets that pass.
    pub has_partial_barrier: bool,
    /// Whether float arithmetic has given a NaN, be it in an idle lane. A GPU's may have other bits.
    pub has_computed_nan: bool,
}

/// A kernel that is ready for any number of launches.
pub struct Program<'m> {
    module: &'m Module,
    entry: usize,
    form: Form,
    /// The number of lanes in a wave.
    width: usize,
    /// For each of the module's functions.
    codes: Vec<Code>,
    /// With nothing reached.
    coverage: Coverage,
    traced: Option<WorkItem>,
}

impl<'m> Program<'m> {
    /// Prepares the module's function with the index `entry`.
    pub fn new(module: &'m Module, entry: usize, form: Form) -> Self {
        Self::prepare(module, entry, form, None, &mut |_, _| None)
    }

    /// As [`new`](Self::new), and an observer hears of every op that one work-item runs.
    pub fn tracing(module: &'m Module, entry: usize, form: Form, item: WorkItem) -> Self {
        Self::prepare(module, entry, form, Some(item), &mut |_, _| None)
    }

    /// As [`new`](Self::new), and an observer hears of the chosen ops. Each costs one more step.
    pub fn tapped(module: &'m Module, entry: usize, form: Form, choose: &mut Chooser) -> Self {
        Self::prepare(module, entry, form, None, choose)
    }

    fn prepare(
        module: &'m Module,
        entry: usize,
        form: Form,
        traced: Option<WorkItem>,
        choose: &mut Chooser,
    ) -> Self {
        let width =
            module.functions[entry].wave_size.unwrap_or(DEFAULT_WAVE_SIZE).clamp(1, 64) as usize;
        let mut coverage = Coverage::default();
        let prepare = |(index, function)| {
            let options =
                prepare::Options { width, is_entry: index == entry, is_traced: traced.is_some() };
            prepare::prepare(function, options, &mut coverage, &mut |inst| choose(index, inst))
        };
        let codes = module.functions.iter().enumerate().map(prepare).collect();
        Self { module, entry, form, width, codes, coverage, traced }
    }

    pub fn module(&self) -> &'m Module {
        self.module
    }

    pub fn kernel(&self) -> &'m Function {
        &self.module.functions[self.entry]
    }

    /// The number of lanes in a wave.
    pub fn wave_size(&self) -> u32 {
        self.width as u32
    }

    /// Runs one launch. The module's globals and the launch's tables are added to `memory`.
    pub fn run(
        &self,
        launch: &Launch,
        memory: &mut Memory,
        settings: &Settings,
    ) -> Result<Statistics, Fault> {
        let environment = self.environment(launch, memory, settings)?;
        parallel::run(self, &environment, memory, settings)
    }

    /// As [`run`](Self::run), on one thread and more slowly.
    pub fn run_observed(
        &self,
        launch: &Launch,
        memory: &mut Memory,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Statistics, Fault> {
        // Groups are counted only once the launch has been checked.
        self.run_groups(launch, 0..u64::MAX, memory, settings, observer)
    }

    /// As [`run_observed`](Self::run_observed), for those of the launch's groups that are in a range.
    pub fn run_groups(
        &self,
        launch: &Launch,
        groups: Range<u64>,
        memory: &mut Memory,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Statistics, Fault> {
        let environment = self.environment(launch, memory, settings)?;
        let groups = groups.start..groups.end.min(launch.grid.group_count());
        let mut scheduler = schedule::Scheduler::new(self, &environment, settings);
        scheduler.run(groups, memory, Some(observer), &|| false)?;
        Ok(scheduler.statistics)
    }

    fn environment(
        &self,
        launch: &Launch,
        memory: &mut Memory,
        settings: &Settings,
    ) -> Result<Environment, Fault> {
        let waves = (launch.grid.group_size() as usize).div_ceil(self.width);
        let environment =
            Environment::for_kernel(self.module, self.kernel(), launch, memory, settings.fill);
        let fits = |environment| match self.codes[self.entry].cells.saturating_mul(waves) {
            0..=execute::MAX_CELLS => Ok(environment),
            _ => Err("a group needs more than 1 GiB for its values".to_owned()),
        };
        environment.and_then(fits).map_err(|why| Fault::before_start(self.kernel(), why))
    }

    /// Whether the code means to meet other groups through global memory.
    fn communicates(&self) -> bool {
        let operations = self.codes.iter().flat_map(|code| &code.operations);
        operations
            .filter(|it| it.access.is_some() && it.polls())
            .any(|it| !matches!(it.operand_types[0].space(), Some(Space::Local | Space::Private)))
    }
}
