//! `unkern shrink`: the fewest records whose variant still shows a fault.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use unkern::mutate::{TestCommand, Variant};

use crate::failure::{Either, Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::replay::original_and_log;
use crate::terminal::remark;

/// Cut a log down to the records that a test needs
///
/// COMMAND runs with the path of each candidate appended, and exits 0 if that is still interesting.
/// The outputs always hold the best result so far, so an interruption loses nothing.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unkern mutate examples/collatz.spv --seed 1 -o variant.spv --log variant.json\n  unkern shrink examples/collatz.spv variant.json -o small.spv --log small.json -- examples/interesting.sh"
)]
pub struct Shrink {
    /// The SPIR-V binary that was mutated
    file: PathBuf,
    /// The log of `mutate`
    #[arg(value_name = "LOG")]
    full_log: PathBuf,
    /// Write the smallest interesting variant here
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Write its log here
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// A candidate whose test takes longer is not interesting; all that the test started is stopped
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// The test, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    duration.filter(|it| !it.is_zero()).ok_or("it must be a number above 0")
}

impl Shrink {
    pub fn run(&self) -> Result<Status, Failure> {
        if [&self.output].into_iter().chain(&self.log).any(|path| path == Path::new("-")) {
            return Err(Failure::usage(
                "the outputs are written many times, so they must be files",
            ));
        }
        let input = Input::read_linked(&self.file, std::slice::from_ref(&self.full_log))?;
        let (original, log) = original_and_log(&input)?;
        self.log.iter().try_for_each(|log| Output::to(&self.output).check_beside(log))?;
        let command = TestCommand::new(&self.command[0], &self.command[1..], self.timeout);
        let mut command = command.map_err(|error| input.error(error))?;
        let (progress, mut tests, mut timeouts) = (ProgressBar::new_spinner(), 0, 0);
        let left = std::cell::Cell::new(0);
        let is_interesting = |candidate: &[u8]| {
            let verdict = command.run(candidate)?;
            (tests, timeouts) = (tests + 1, timeouts + usize::from(verdict.is_none()));
            progress.set_message(format!("{} records after {tests} tests", left.get()));
            Ok(verdict == Some(true))
        };
        let result = original.shrink(&log, is_interesting, |best| {
            left.set(best.log.kinds().len());
            self.keep(best).map_err(Either::Command)
        });
        progress.finish_and_clear();
        if timeouts > 0 {
            remark("warning", format_args!("tests that reached --timeout: {timeouts}"));
        }
        let Some(best) = result.map_err(|it| it.blame(&input))? else {
            let help = "the command must exit 0 on the variant, whose path is appended to it";
            return Err(input.linked[0]
                .failure("the whole log is not interesting")
                .with_help(help));
        };
        let kinds = Vec::from_iter(BTreeSet::from_iter(best.log.kinds())).join(", ");
        let kinds = if kinds.is_empty() { "the original is interesting" } else { &kinds };
        let [before, after] = [&log, &best.log].map(|it| it.kinds().len());
        remark(
            "note",
            format_args!("{after} of {before} records are left after {tests} tests: {kinds}"),
        );
        Ok(Status::Done)
    }

    fn keep(&self, best: &Variant) -> Result<(), Failure> {
        if let Some(path) = &self.log {
            Output::to(path).write(|out| write!(out, "{}", best.log))?;
        }
        Output::to(&self.output).write_binary(&best.bytes)
    }
}
