//! Runs a Hexagon program on the interpreter.

use unkern_container::hexagon::Kind;
use unkern_hexagon::run::{End, Process, Streams};

use super::Machine;
use crate::error::{Error, ErrorKind, Result};
use crate::{Launch, Outcome};

impl Machine<'_> {
    pub fn process(&self) -> Result<Process<'_>> {
        // Code is lifted as it is reached, and a run has its own limit.
        unkern_ir::work::grant(usize::MAX, 1);
        Process::new(self.image()?, self.settings)
            .map_err(|cause| Error::new(ErrorKind::Invalid, cause))
    }

    /// Where an executable starts. An object or a shared object is run from its `main`.
    pub fn entry(&self) -> Option<u32> {
        self.binary.entry.filter(|_| !matches!(self.binary.kind, Kind::Object | Kind::Shared))
    }

    /// A process that stands at the program's start.
    pub fn started(&self, arguments: &[&[u8]]) -> Result<Process<'_>> {
        let mut process = self.process()?;
        let started = match (self.entry(), self.image()?.symbol("main")) {
            (Some(entry), _) => process.start(entry, arguments),
            (_, Some(main)) => process.call_main(main, arguments),
            _ => {
                let error = Error::new(ErrorKind::NotFound, "the file has no entry and no `main`");
                return Err(error.with_help("--function names a function to call"));
            }
        };
        started.map(|()| process).map_err(|cause| Error::new(ErrorKind::Invalid, cause))
    }

    /// Runs the program with nothing on its standard input.
    pub fn run(&self, launch: &Launch) -> Result<Outcome> {
        let mut process = self.started(&launch.command_line())?;
        let (end, mut outcome) = finish(&mut process, launch.step_limit());
        outcome.status = exit_status(&end, outcome.steps)?;
        Ok(outcome)
    }
}

/// Runs to the end, and keeps what is written.
pub fn finish(process: &mut Process, max_steps: u64) -> (End, Outcome) {
    let mut outcome = Outcome::default();
    let streams = &mut Streams {
        input: &mut std::io::empty(),
        output: &mut Bounded(&mut outcome.stdout),
        errors: &mut Bounded(&mut outcome.stderr),
    };
    let end =
        process.run(max_steps, streams).unwrap_or_else(|cause| End::Unsupported(cause.to_string()));
    (end, Outcome { steps: process.steps(), gaps: std::mem::take(&mut process.gaps), ..outcome })
}

/// The most output that is kept.
pub const MAX_OUTPUT_BYTES: usize = 256 << 20;

struct Bounded<'a>(&'a mut Vec<u8>);

impl std::io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(std::io::Error::other(format!(
                "it writes more than {} MiB",
                MAX_OUTPUT_BYTES >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The program's own status, unless it was stopped.
pub fn exit_status(end: &End, steps: u64) -> Result<u8> {
    Err(match end {
        End::Exit(status) => return Ok(*status),
        End::Returned(result) => return Ok(*result as u8),
        End::Limit => {
            Error::new(ErrorKind::StepLimit, format_args!("still running after {steps} steps"))
        }
        End::Trap(cause) => Error::new(ErrorKind::Fault, cause),
        End::Unsupported(cause) => Error::new(ErrorKind::Unsupported, cause),
    })
}
