//! Runs a module of IR that has no kernels: a C program from its `main`, on a device that may lose
//! power, or else one plain function.

use std::io;

use unkern_interp::wave::call_function;
use unkern_ir::{self as ir, Bits, Linkage, Type};
use unkern_launch::Scalar;
use unkern_power::{Board, Device, End, Options, Schedule};
use unkern_verify::program::{Expected, Trial, call_main};
use unkern_verify::unfaithful;

use super::IrModule;
use crate::error::{Error, ErrorKind, Result};
use crate::frontend::{Executable, Scope, no_power};
use crate::power::{Analysis, Log, System};
use crate::run::trace::{Tracer, show_all};
use crate::run::{Remarks, SLICE_STEPS, captured};
use crate::{Launch, Outcome, Streams};

const DEFAULT_REPLAYS: usize = 64;

fn invalid(cause: String) -> Error {
    Error::new(ErrorKind::Invalid, cause)
}

/// The system and the failures that a launch asks for.
fn conditions(launch: &Launch) -> Result<(Options, Schedule)> {
    let Some(system) = &launch.system else {
        let options = Options { max_steps: launch.step_limit(), ..Options::default() };
        return Ok((options, Schedule::Natural));
    };
    let mut options = system.options()?;
    options.max_steps = launch.max_steps.unwrap_or(options.max_steps);
    let schedule = system.schedule(&options)?;
    Ok((options, schedule))
}

/// The program's own status, unless it was stopped.
fn exit_status(end: &End, device: &Device) -> Result<u8> {
    let error = match end {
        End::Exit(status) => return Ok(*status),
        End::Limit => Error::still_running(device.steps()),
        End::Trap(cause) => Error::new(ErrorKind::Fault, cause),
        End::Unsupported(cause) => Error::new(ErrorKind::Unsupported, cause),
        End::BadInput(cause) => Error::new(ErrorKind::Invalid, cause),
    };
    Err(error.with_backtrace(&device.backtrace()))
}

impl IrModule {
    /// `entered` gets the functions that the run enters, which slows it.
    fn run_main(
        &self,
        launch: &Launch,
        streams: Streams,
        entered: Option<&mut Vec<bool>>,
    ) -> Result<Outcome> {
        let (options, schedule) = conditions(launch)?;
        let board = Board::new(&self.module, &options).map_err(invalid)?;
        let mut device = Device::new(&board, &launch.command_line(), schedule).map_err(invalid)?;
        let has_log = launch.system.as_ref().is_some_and(|it| it.power_log.is_some());
        device.events = has_log.then(Vec::new);
        let (mut logged, mut entered) = (Vec::new(), entered);
        let end = loop {
            let until = device.steps().saturating_add(SLICE_STEPS).min(options.max_steps);
            let end = match &mut entered {
                Some(entered) => device.run_noting_calls(until, entered),
                None => device.run(until),
            };
            let end = end.or((until == options.max_steps).then_some(End::Limit));
            let [printed, errors] = device.take_streams(end.is_some());
            logged.extend(printed.iter().filter(|_| has_log));
            let written = streams.output.write_all(&printed).and_then(|()| streams.output.flush());
            let _ = streams.errors.write_all(&errors);
            match (written, end) {
                // The log needs the whole run, even if nobody reads the output any more.
                (Err(error), _) if !has_log || error.kind() != io::ErrorKind::BrokenPipe => {
                    return Err(error.into());
                }
                (_, Some(end)) => break end,
                _ => {}
            }
        };
        let mut outcome = Outcome::ended(exit_status(&end, &device), device.steps(), device.gaps());
        outcome.power_log = device.events.take().map(|events| Log {
            events,
            events_left_out: Some(device.events_left_out).filter(|&it| it > 0),
            result: unkern_power::Outcome { stdout: logged, ..device.into_outcome(&end) },
        });
        Ok(outcome)
    }

    /// The index of `main`, or of the only function in the scope.
    fn entry(&self, scope: &Scope) -> Result<usize> {
        let all: Vec<usize> = match scope {
            Scope::Functions(chosen) => chosen.iter().map(|&it| self.listed[it]).collect(),
            _ => self.listed.clone(),
        };
        let name = |index: &usize| &*self.module.functions[*index].name;
        match (all.iter().find(|it| name(it) == "main"), &all[..]) {
            (Some(&entry), _) | (_, &[entry]) => Ok(entry),
            _ => Err(Error::not_one(all.iter().map(name))),
        }
    }

    /// Writes what the function returns.
    fn run_function(&self, entry: usize, launch: &Launch, streams: Streams) -> Result<Outcome> {
        let (module, limit) = (&self.module, launch.step_limit());
        let function = &module.functions[entry];
        let types = function.types(function.params());
        let mut types = types.iter().flat_map(|&ty| std::iter::repeat_n(ty, ty.lanes()));
        let number = |word: std::borrow::Cow<str>| match types.next().unwrap_or(Type::I64) {
            ty if ty.is_float() => Scalar::real(&word).map(|real| ty.rounded(real)),
            _ => Scalar::integer(&word).map(|integer| integer as Bits),
        };
        let arguments: Result<Vec<Bits>, _> = launch.words().map(number).collect();
        let arguments = arguments.map_err(|cause| Error::new(ErrorKind::Usage, cause))?;
        let mut tracer = launch.trace.as_ref().map(|_| Tracer::new(None, streams.errors));
        let observer = tracer.as_mut().map(|it| it as _);
        let (returned, steps) = call_function(module, entry, &arguments, limit, observer)?;
        let text = show_all(&function.returns, &returned);
        if !text.is_empty() {
            writeln!(streams.output, "{text}")?;
        }
        Ok(Outcome::ended(Ok(0), steps, unfaithful(module)))
    }
}

impl Executable for IrModule {
    fn check(&self, scope: &Scope, launch: &Launch) -> Result<Remarks> {
        if !self.target.is_flat {
            return launch.refuse_system().and(self.entry(scope)).map(|_| Remarks::default());
        } else if launch.is_for_kernel() || matches!(scope, Scope::Functions(_)) {
            return Err(Error::new(ErrorKind::Usage, "this is a program, which runs from `main`")
                .with_help("a launch, --kernel, --trace, --save and --json are for kernels"));
        }
        let options = conditions(launch)?.0;
        let idle = unkern_power::idle_names(&self.module, &options);
        let checkpoint = self.module.function(&options.checkpoint);
        let is_surprising =
            launch.system.is_none() && checkpoint.is_some_and(|it| it.linkage != Linkage::Imported);
        let note = "calls of `checkpoint` are checkpoints, and its body is not run; \
            --checkpoint names another function";
        Ok(Remarks {
            notes: Vec::from_iter(is_surprising.then(|| note.to_owned())),
            warnings: idle.map(|name| format!("the program never calls `{name}`")).collect(),
        })
    }

    fn run(&self, scope: &Scope, launch: &Launch, streams: Streams) -> Result<Outcome> {
        match self.target.is_flat {
            true => self.run_main(launch, streams, None),
            false => self.run_function(self.entry(scope)?, launch, streams),
        }
    }

    fn trial(&self, launch: &Launch, _: &ir::Module) -> Result<Trial> {
        let mut entered = vec![false; self.module.functions.len()];
        self.functions.get("main").into_iter().for_each(|&main| entered[main] = true);
        let Outcome { stdout, status, steps, gaps, .. } =
            captured(|streams| self.run_main(launch, streams, Some(&mut entered)))?;
        let count = self.listed.iter().filter(|&&it| entered[it]).count();
        Ok(Trial {
            entry: Some("main".to_owned()),
            expected: Expected { stdout, status, steps, gaps },
            coverage: count as f64 / self.listed.len().max(1) as f64,
            caller: call_main(&launch.command_line()),
        })
    }

    fn power(&self, system: &System) -> Result<Analysis> {
        if !self.target.is_flat {
            return Err(no_power());
        }
        let options = system.options()?;
        let board = Board::new(&self.module, &options).map_err(invalid)?;
        let replays = system.replays.unwrap_or(DEFAULT_REPLAYS);
        let report = unkern_power::analyse(&board, &self.inlined, replays)
            .map_err(|broken| invalid(broken.cause).with_backtrace(&broken.backtrace))?;
        Ok(Analysis { report, directories: self.directories.clone() })
    }
}
