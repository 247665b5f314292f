//! `unkern replay`: the variant that a log describes.

use std::path::PathBuf;

use unkern::mutate::{Log, Original, Rejected};

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::terminal::remark;

/// Apply a log of `mutate` again; records that do not apply are skipped
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unkern mutate examples/collatz.spv --seed 1 -o variant.spv --log variant.json\n  unkern replay examples/collatz.spv variant.json --first 40 -o early.spv"
)]
pub struct Replay {
    /// The SPIR-V binary that was mutated
    file: PathBuf,
    /// The log
    log: PathBuf,
    /// Only the first N records
    #[arg(long, value_name = "N")]
    first: Option<usize>,
    /// Say why each skipped record does not apply
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    output: Output,
}

impl Replay {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read_linked(&self.file, std::slice::from_ref(&self.log))?;
        let (original, log) = original_and_log(&input)?;
        let count = log.kinds().len().min(self.first.unwrap_or(usize::MAX));
        let replay = original.replay(&log, count).map_err(|error| input.error(error))?;
        for Rejected { index, kind, reason, .. } in replay.skipped.iter().filter(|_| self.explain) {
            remark("note", format_args!("transformations[{index}], {kind}: {reason}"));
        }
        if let (skipped @ 1.., false) = (replay.skipped.len(), self.explain) {
            remark(
                "note",
                format_args!("{skipped} of {count} records do not apply; --explain says why"),
            );
        }
        self.output.write_binary(&replay.bytes).map(|()| Status::Done)
    }
}

/// A module, and the log that is linked to it.
pub fn original_and_log(input: &Input) -> Result<(Original<'_>, Log), Failure> {
    let (original, log) = (Original::read(&input.bytes), &input.linked[0]);
    Ok((
        original.map_err(|it| input.error(it))?,
        Log::parse(&log.bytes).map_err(|it| log.error(it))?,
    ))
}
