//! `unkern run` for a C program: its streams, its failures, and the backtrace of a trap.

use std::io::{self, Write};

use serde::Serialize;
use unkern_interp::program::Location;
use unkern_ir::{Linkage, Module};
use unkern_power::{self as power, Board, Device, End, Event, Mode, Outcome, Schedule};

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::pipeline::report_gaps;
use super::power::System;
use super::terminal::{remark, write_json_line};
use crate::run::exit_status;
use crate::text::Escaped;

/// The steps after which output is passed on, so that a long run shows it as it goes.
const SLICE_STEPS: u64 = 1 << 23;
/// A backtrace shows this many frames at each end.
const SHOWN_FRAMES: usize = 12;

#[derive(Serialize)]
struct PowerLog {
    result: Outcome,
    events: Vec<Event>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events_left_out: Option<u64>,
}

/// A program has stopped against its will.
pub fn stopped(input: &Input, cause: &str, backtrace: &[Location]) -> Failure {
    let frame = |it: &Location| match it.line {
        0 => format!("  in {}\n", Escaped(it.function)),
        line => format!("  in {} at {}:{line}\n", Escaped(it.function), Escaped(it.file)),
    };
    let details: String = match backtrace.len().checked_sub(2 * SHOWN_FRAMES) {
        Some(hidden @ 2..) => {
            let (inner, outer) = (
                backtrace[..SHOWN_FRAMES].iter().map(frame),
                backtrace[SHOWN_FRAMES + hidden..].iter().map(frame),
            );
            inner.chain([format!("  ... {hidden} more calls\n")]).chain(outer).collect()
        }
        _ => backtrace.iter().map(frame).collect(),
    };
    let failure = input.failure(cause).with_details(details);
    match backtrace {
        _ if cause.starts_with("a call to `") => {
            failure.with_help("link the file that defines it, or name it with --input or --output")
        }
        [_, ..] if backtrace.iter().all(|it| it.line == 0) => {
            failure.with_help("compile with -g to see source lines")
        }
        _ => failure,
    }
}

fn warn_of_idle_names(input: &Input, board: &Board) {
    board.idle_names().for_each(|name| {
        remark("warning", format_args!("{}: the program never calls `{name}`", input.name))
    });
}

pub struct ProgramRun<'a> {
    pub system: System,
    /// The limit if no option says.
    pub default_steps: u64,
    pub arguments: &'a [String],
    pub stats: bool,
    pub output: &'a Output,
}

impl ProgramRun<'_> {
    pub fn run(self, input: &Input, module: &Module) -> Result<Status, Failure> {
        let is_plain = self.system == System::default();
        let system = self.system.clone().resolved()?;
        let mut options = system.options()?;
        if is_plain {
            options.max_steps = self.default_steps;
            if module
                .function(&options.checkpoint)
                .is_some_and(|it| it.linkage != Linkage::Imported)
            {
                remark(
                    "note",
                    format_args!(
                        "{}: calls of `checkpoint` are checkpoints, and its body is not run; --checkpoint names another function",
                        input.name
                    ),
                );
            }
        }
        let given = system
            .fail_at
            .as_ref()
            .map(|list| power::Failure::parse_list(list, options.mode != Mode::Static))
            .transpose();
        let schedule = given
            .map_err(|cause| Failure::usage(format_args!("--fail-at: {cause}")))?
            .map_or(Schedule::Natural, Schedule::Given);
        let board = Board::new(module, &options).map_err(|cause| input.failure(cause))?;
        warn_of_idle_names(input, &board);
        let arguments: Vec<&[u8]> = ["main"]
            .into_iter()
            .chain(self.arguments.iter().map(String::as_str))
            .map(str::as_bytes)
            .collect();
        let mut device =
            Device::new(&board, &arguments, schedule).map_err(|cause| input.failure(cause))?;
        device.events = system.power_log.as_ref().map(|_| Vec::new());
        let (mut end, mut stdout) = (None, Vec::new());
        self.output.write(|out| {
            while end.is_none() {
                let until = device.steps().saturating_add(SLICE_STEPS).min(options.max_steps);
                end = device.run(until).or((until == options.max_steps).then_some(End::Limit));
                let [printed, errors] = device.take_streams(end.is_some());
                stdout.extend(system.power_log.iter().flat_map(|_| &printed));
                let written = out.write_all(&printed).and_then(|()| out.flush());
                let _ = io::stderr().write_all(&errors);
                // The log needs the whole run, even if nobody reads the output any more.
                written.or_else(|error| {
                    if system.power_log.is_some() && error.kind() == io::ErrorKind::BrokenPipe {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })?;
            }
            Ok(())
        })?;
        let Some(end) = end else { return Ok(Status::Done) };
        let (steps, gaps, backtrace) = (device.steps(), device.gaps(), device.backtrace());
        if let Some(path) = &system.power_log {
            let (events, events_left_out) = (
                device.events.take().unwrap_or_default(),
                Some(device.events_left_out).filter(|&it| it > 0),
            );
            let log = PowerLog {
                result: Outcome { stdout, ..device.into_outcome(&end) },
                events,
                events_left_out,
            };
            Output::to(path).write(|out| write_json_line(out, &log))?;
        }
        if self.stats {
            let _ = writeln!(io::stderr(), "{steps} steps");
        }
        let is_partial = report_gaps(input, [("the program", Ok(&gaps[..]))]) == Status::Partial;
        match exit_status(&end, steps) {
            Ok(_) if is_partial => Ok(Status::Partial),
            Ok(status) => Ok(Status::Own(status)),
            Err(error) => Err(stopped(input, &error.cause, &backtrace).of_run(error.kind())),
        }
    }
}
