//! `unkern replay`: the variant that a log describes.

use std::path::PathBuf;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::terminal::remark;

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
        input.spirv()?;
        let log = input.linked[0].log()?;
        let mut context = input.context(log.rules, &log.uniforms, &input.linked[0])?;
        let records = &log.records[..self.first.unwrap_or(usize::MAX).min(log.records.len())];
        context.make_room(&log.records);
        let mut skipped = 0;
        for (index, record) in records.iter().enumerate() {
            let Err(reason) = context.apply(record) else { continue };
            skipped += 1;
            if self.explain {
                remark(
                    "note",
                    format_args!("transformations[{index}], {}: {reason}", record.kind.name),
                );
            }
        }
        if skipped > 0 && !self.explain {
            remark(
                "note",
                format_args!(
                    "{skipped} of {} records do not apply; --explain says why",
                    records.len()
                ),
            );
        }
        self.output.write_binary(&context.to_bytes()).map(|()| Status::Done)
    }
}
