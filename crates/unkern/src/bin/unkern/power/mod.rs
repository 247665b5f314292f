//! `unkern power`: finds the bugs that power failures cause.

mod system;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

use unkern::power::{Analysis, Finding};
use unkern::{Format, OpenOptions};

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::terminal::{quoted, write_json_line};
pub use system::SystemOptions;

/// Find the places where a power failure changes what a program does
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  clang -g -S -emit-llvm examples/meter.c -o meter.ll
  unkern power meter.ll --nvm globals --input read_pulses=3,4,5

Exit status: 0 no findings, 1 bad input, 2 usage, 3 no findings in what it could check, 4 findings.")]
pub struct Power {
    /// A program as LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print a SARIF 2.1.0 log, for code review tools
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    /// Replay this many schedules for each finding; 0 only locates [default: 64]
    #[arg(long, value_name = "N")]
    replays: Option<usize>,
    /// Stop the run without failures after this many steps [default: 100000000]
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,
    /// Write the report to this file instead of standard output
    #[arg(short = 'o', value_name = "FILE")]
    destination: Option<PathBuf>,
    #[command(flatten)]
    system: SystemOptions,
    /// Calls of NAME act on the world; repeating an idempotent one is harmless; may be repeated
    #[arg(long = "output", value_name = "NAME=once|idempotent")]
    outputs: Vec<String>,
}

/// What a report needs besides the findings.
struct Context<'a> {
    input: &'a Input,
    /// Where each source file was compiled.
    directories: &'a BTreeMap<String, String>,
    /// The command that runs the program on the same system.
    command: String,
}

impl Context<'_> {
    fn replay_command(&self, finding: &Finding) -> Option<String> {
        Some(format!("{} --fail-at {}", self.command, finding.fail_at.as_ref()?))
    }
}

impl Power {
    pub fn run(&self) -> Result<Status, Failure> {
        let mut system = self.system.given();
        (system.output, system.max_steps, system.replays) =
            (self.outputs.clone(), self.max_steps, self.replays);
        (system.json, system.sarif) = (self.json, self.sarif);
        let system = self.system.over_config(system)?;
        let (input, options) =
            (Input::read_linked(&self.file, &self.others)?, OpenOptions::default());
        // A C file would be told that it is no binary.
        if options.format(&input.bytes) == Format::Listing {
            let failure = input.failure("this is not a program in LLVM IR");
            return Err(failure.with_help("compile it with `clang -g -S -emit-llvm FILE.c`"));
        }
        let analysis = input.open(options)?.power(&system).map_err(|error| input.error(error))?;
        let Analysis { report, directories, .. } = &analysis;
        let files =
            [&self.file].into_iter().chain(&self.others).map(|path| path.display().to_string());
        let words: Vec<String> = files.chain(system.flags()).map(|word| quoted(&word)).collect();
        let context = Context {
            input: &input,
            directories,
            command: format!("unkern run {}", words.join(" ")),
        };
        self.destination.as_deref().map(Output::to).unwrap_or_default().write(|out| match () {
            () if system.json => write_json_line(out, &report),
            () if system.sarif => {
                write_json_line(out, &analysis.sarif(&input.name, &|it| context.replay_command(it)))
            }
            () => text::write(out, report, &context),
        })?;
        if !report.complete {
            let advice = "so nothing is replayed; --max-steps raises the limit";
            input.remark(
                "warning",
                format_args!("still running after {} steps, {advice}", report.steps),
            );
        }
        for gap in &report.gaps {
            input.remark("warning", format_args!("the analysis is partial: {gap}"));
        }
        Ok(match () {
            () if !report.findings.is_empty() => Status::Difference,
            () if !report.complete || !report.gaps.is_empty() => Status::Partial,
            () => Status::Done,
        })
    }
}
