//! `unkern report`: source, assembly and control flow side by side, in one HTML page.

use std::path::PathBuf;

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::pipeline::{Passes, check_any, report_gaps};
use crate::select::Select;
use crate::terminal::Progress;
use crate::verify::{options_with_worker, status};
use unkern::{ReportOptions, Unit};

/// Write an HTML page with the source, the assembly and the control flow of each function
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unkern report examples/saxpy.hsaco -o saxpy.html
  unkern report examples/reduction.hsaco --verify -o reduction.html

The page is one file, and needs no network.
Exit status: 0 done, 1 bad input, 2 usage, 3 partly done or not known to be the same, 4 a kernel differs.")]
pub struct Report {
    /// A code object, library, listing, Hexagon code, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    #[command(flatten)]
    select: Select,
    /// Add the verdict of `unkern verify` on each kernel
    #[arg(long)]
    verify: bool,
    /// Refuse an input with more functions than this
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_functions: usize,
    #[command(flatten)]
    passes: Passes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reading: crate::input::Reading,
}

impl Report {
    pub fn run(&self) -> Result<Status, Failure> {
        self.output.refuse_terminal("a web page")?;
        let options = self.reading.options(&self.select);
        let input = Input::read_whole(&self.file, &self.others, &options)?;
        let file = input.open(options)?;
        let units = self.select.units(&input, &file)?;
        let options = ReportOptions::default()
            .decompile(self.passes.options())
            .max_functions(self.max_functions);
        let options = if self.verify { options.verify(options_with_worker()) } else { options };
        let progress = Progress::new(units.len(), "kernels");
        let report = unkern::Report::with_progress(&units, &options, || progress.step());
        drop(progress);
        let report = report.map_err(|error| input.error(error))?;
        let results = report.results();
        check_any(&input, results)?;
        self.passes.report(results.iter().flatten().map(|it| &it.rule_counts));
        let title = self.file.file_name().filter(|&name| name != "-");
        let title = title.map_or(input.name.as_str().into(), |name| name.to_string_lossy());
        self.output.write(|out| report.write(&title, out))?;
        let gaps = results.iter().map(|result| result.as_ref().map(|it| &*it.gaps));
        let printed = report_gaps(&input, units.iter().map(Unit::name).zip(gaps));
        Ok(match status(results.iter().flatten().filter_map(|it| it.verdict)) {
            Status::Done => printed,
            checked => checked,
        })
    }
}
