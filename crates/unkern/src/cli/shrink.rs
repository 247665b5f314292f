//! `unkern shrink`: the fewest records whose variant still shows a fault.

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use indicatif::ProgressBar;
use unkern_mutate::{self as mutate, Judge, Log, Record};
use unkern_spirv::Module;

use super::failure::{Failure, Status};
use super::input::Input;
use super::job;
use super::output::Output;
use super::terminal::remark;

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

struct Session<'a> {
    options: &'a Shrink,
    best: Log,
    candidate: PathBuf,
    hasher: RandomState,
    /// Different logs often give the same module.
    verdicts: HashMap<u64, bool>,
    timeouts: usize,
    progress: ProgressBar,
}

impl Shrink {
    pub fn run(&self) -> Result<Status, Failure> {
        if [&self.output].into_iter().chain(&self.log).any(|path| path == Path::new("-")) {
            return Err(Failure::usage(
                "the outputs are written many times, so they must be files",
            ));
        }
        let input = Input::read_linked(&self.file, std::slice::from_ref(&self.full_log))?;
        input.spirv()?;
        let Log { rules, uniforms, records } = input.linked[0].log()?;
        let context = input.context(rules, &uniforms, &input.linked[0])?;
        self.log.iter().try_for_each(|log| Output::to(&self.output).check_beside(log))?;
        let folder = unkern_verify::scratch::Scratch::new()
            .map_err(|error| Failure::io("a temporary folder", "make", &error))?;
        let mut session = Session {
            options: self,
            best: Log { rules, uniforms, records: Vec::new() },
            candidate: folder.path().join("candidate.spv"),
            hasher: RandomState::new(),
            verdicts: HashMap::new(),
            timeouts: 0,
            progress: ProgressBar::new_spinner(),
        };
        let before = records.len();
        let result = mutate::shrink(&context, records, &mut session);
        session.progress.finish_and_clear();
        if session.timeouts > 0 {
            remark("warning", format_args!("tests that reached --timeout: {}", session.timeouts));
        }
        let Some(kept) = result? else {
            let failure = input.linked[0].failure("the whole log is not interesting");
            return Err(failure.with_help(
                "the command must exit 0 on the variant, whose path is appended to it",
            ));
        };
        let mut kinds: Vec<&str> = kept.iter().map(|record| record.kind.name).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let (after, tests) = (kept.len(), session.verdicts.len());
        let kinds =
            if kinds.is_empty() { "the original is interesting".into() } else { kinds.join(", ") };
        remark(
            "note",
            format_args!("{after} of {before} records are left after {tests} tests: {kinds}"),
        );
        Ok(Status::Done)
    }
}

impl Judge for Session<'_> {
    type Error = Failure;

    fn is_interesting(&mut self, candidate: &Module) -> Result<bool, Failure> {
        let bytes = candidate.to_bytes();
        let key = self.hasher.hash_one(&bytes);
        if let Some(&verdict) = self.verdicts.get(&key) {
            return Ok(verdict);
        }
        std::fs::write(&self.candidate, bytes)
            .map_err(|error| Failure::io(self.candidate.display(), "write", &error))?;
        let Shrink { command, timeout, .. } = self.options;
        let status =
            job::run(Command::new(&command[0]).args(&command[1..]).arg(&self.candidate), *timeout)
                .map_err(|error| Failure::io(command[0].display(), "run", &error))?;
        self.timeouts += usize::from(status.is_none());
        let verdict = status.is_some_and(|status| status.success());
        self.verdicts.insert(key, verdict);
        self.progress.set_message(format!(
            "{} records after {} tests",
            self.best.records.len(),
            self.verdicts.len()
        ));
        Ok(verdict)
    }

    fn keep(&mut self, records: &[Record], module: &Module) -> Result<(), Failure> {
        self.best.records = records.to_vec();
        if let Some(path) = &self.options.log {
            Output::to(path).write(|out| out.write_all(self.best.to_json().as_bytes()))?;
        }
        Output::to(&self.options.output).write_binary(&module.to_bytes())
    }
}
