//! Runs ordinary IR one op at a time: as a program, or as the work-items of a kernel.

mod code;
mod thread;

use unkern_ir::{Bits, Module};

use crate::environment::Environment;
use crate::machine::Shared;
use crate::{Cause, Fault, Launch, Memory, Observer, WorkItem};
use code::Code;
use thread::{Pause, Thread};

/// The steps that a work-item gets before the next one of its group has a turn.
const TURN_STEPS: u64 = 4096;

/// A module that is ready for any number of runs.
pub struct Program<'m> {
    module: &'m Module,
    codes: Vec<Code>,
}

/// A program that is being run.
pub struct Process<'p> {
    program: &'p Program<'p>,
    environment: Environment,
    thread: Thread,
    memory: Memory,
}

impl<'m> Program<'m> {
    pub fn new(module: &'m Module) -> Self {
        Self { module, codes: module.functions.iter().map(Code::new).collect() }
    }

    /// Stands at the start of the function with the index `entry`. `arguments` has the elements of
    /// all its parameters, and the module's globals are added to `memory`.
    pub fn start(
        &self,
        entry: usize,
        arguments: &[Bits],
        mut memory: Memory,
        private_bytes: u32,
    ) -> Result<Process<'_>, Fault> {
        let fail = |why| Fault::before_start(&self.module.functions[entry], why);
        let wanted = self.codes[entry].parameters.len();
        if arguments.len() != wanted {
            return Err(fail(format!("it takes {wanted} numbers, not {}", arguments.len())));
        }
        let environment = Environment::for_program(self.module, &mut memory).map_err(fail)?;
        let thread = Thread::new(
            self,
            entry,
            arguments,
            vec![0; private_bytes as usize],
            WorkItem::default(),
        );
        Ok(Process { program: self, environment, thread, memory })
    }

    /// Runs a kernel group by group, and gives the number of steps. A step is one op in one
    /// work-item. Ops that cross lanes need the wave driver.
    pub fn run_kernel<O: Observer>(
        &self,
        entry: usize,
        launch: &Launch,
        global: &mut Memory,
        step_limit: u64,
        observer: &mut O,
    ) -> Result<u64, Fault> {
        let (kernel, grid) = (&self.module.functions[entry], &launch.grid);
        let environment = &Environment::for_kernel(self.module, kernel, launch, global, 0)
            .map_err(|why| Fault::before_start(kernel, why))?;
        let arguments = environment.parameters.concat();
        let fault = |thread: &Thread, cause| thread.fault(self, cause).in_item(grid, thread.id);
        let mut steps = 0;
        for group in 0..grid.group_count() {
            let start = |index| {
                Thread::new(
                    self,
                    entry,
                    &arguments,
                    environment.private.clone(),
                    WorkItem { group, index },
                )
            };
            let mut threads: Vec<_> =
                (0..grid.group_size()).map(|index| (start(index), Pause::Turn)).collect();
            let mut local = environment.local.clone();
            while threads.iter().any(|(_, pause)| *pause != Pause::End) {
                for (thread, pause) in threads.iter_mut().filter(|(_, pause)| *pause == Pause::Turn)
                {
                    if steps >= step_limit {
                        return Err(fault(thread, Cause::StepLimit(step_limit)));
                    }
                    let (local, observer, before) =
                        (&mut local, Some(&mut *observer), thread.steps);
                    let mut shared =
                        Shared { environment, global, local, observer, has_changed: false };
                    let turn = TURN_STEPS.min(step_limit - steps);
                    *pause = thread
                        .run(self, &mut shared, turn)
                        .map_err(|cause| fault(thread, cause))?;
                    steps += thread.steps - before;
                }
                let first = |wanted| {
                    threads.iter().find(|(_, pause)| *pause == wanted).map(|(thread, _)| thread)
                };
                let (None, Some(waiting)) = (first(Pause::Turn), first(Pause::Barrier)) else {
                    continue;
                };
                if let Some((absent, _)) =
                    threads.iter().find(|(it, _)| it.position() != waiting.position())
                {
                    let why = format!("work-item {} of the group does not", absent.id.index);
                    return Err(fault(waiting, Cause::Barrier(why)));
                }
                threads.iter_mut().for_each(|(_, pause)| *pause = Pause::Turn);
                observer.passed_barrier(group);
            }
        }
        Ok(steps)
    }
}

impl Process<'_> {
    /// Runs at most `steps` ops. Once the entry has returned, gives the elements of its results.
    pub fn run<O: Observer>(
        &mut self,
        steps: u64,
        observer: &mut O,
    ) -> Result<Option<&[Bits]>, Fault> {
        let Self { program, environment, thread, memory: global } = self;
        let local = &mut Memory::new(32);
        let mut shared =
            Shared { environment, global, local, observer: Some(observer), has_changed: false };
        let end = thread.steps.saturating_add(steps);
        loop {
            match thread.run(program, &mut shared, end - thread.steps) {
                Ok(Pause::End) => return Ok(Some(&thread.returned)),
                Ok(Pause::Turn) => return Ok(None),
                Ok(Pause::Barrier) => {}
                Err(cause) => return Err(thread.fault(program, cause)),
            }
        }
    }

    pub fn steps(&self) -> u64 {
        self.thread.steps
    }

    /// A fault at the place where the program stands. It must not have returned.
    pub fn fault(&self, cause: Cause) -> Fault {
        self.thread.fault(self.program, cause)
    }
}
