//! `unkern report`: source, assembly and control flow side by side, in one HTML page.

mod entries;
mod listings;

use std::path::PathBuf;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::pipeline::{Passes, each_unit, report_gaps};
use super::select::Select;
use super::verify::{options_with_worker, status};
use crate::text::Escaped;
use crate::{Unit, Verification};
use entries::{Described, describe};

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
    hexagon: super::hexagon::Options,
}

impl Report {
    pub fn run(&self) -> Result<Status, Failure> {
        self.output.refuse_terminal("a web page")?;
        let input = self.hexagon.with_parts(Input::read_linked(&self.file, &self.others)?)?;
        // A program is decompiled whole, so there `--kernel` only chooses what is shown.
        let whole = Select { patterns: Vec::new(), objects: self.select.objects.clone() };
        let file = self.hexagon.open(&input, &whole, false)?;
        let (selection, program) = (self.select.selection(), file.program());
        let units = program.map_or_else(|| self.select.units(&input, &file), |it| Ok(vec![it]))?;
        file.hexagon().map(|it| it.functions()).transpose().map_err(|error| input.error(error))?;
        let names: Vec<&str> = units.iter().flat_map(Unit::functions).collect();
        selection.check_patterns(&names).map_err(|error| input.error(error))?;
        let count = names.iter().filter(|name| selection.admits(name)).count();
        if count > self.max_functions {
            let limit = self.max_functions;
            let cause = format_args!("it has {count} functions, and a report takes {limit}");
            return Err(input.failure(cause).with_help(
                "choose some with --kernel GLOB or --object N, which `unkern list` shows, \
                 or raise --max-functions",
            ));
        }
        let (options, checks) = (self.passes.options(), options_with_worker());
        let checks = checks.exact(options.passes.exact);
        let results = each_unit(&input, &units, |unit| {
            let verify = || unit.verify(&checks).unwrap_or_else(|it| Verification::failed(&it));
            describe(unit, &options, &selection, self.verify.then(verify))
        })?;
        self.passes.report(results.iter().flatten().map(|it| &it.hits));
        let failed: Vec<_> = (units.iter().zip(&results))
            .map(|(unit, result)| result.as_ref().err().map(|error| entries::failed(unit, error)))
            .collect();
        let entries: Vec<_> = (results.iter().zip(&failed))
            .flat_map(|(result, failed)| result.iter().flat_map(|it| &it.entries).chain(failed))
            .collect();
        let title = self.file.file_name().filter(|&name| name != "-");
        let title = title.map_or(input.name.as_str().into(), |name| name.to_string_lossy());
        self.output
            .write(|out| unkern_report::write(out, &Escaped(&title).to_string(), &entries))?;
        let gaps = results.iter().map(|result| result.as_ref().map(|it| &*it.gaps));
        let printed = report_gaps(&input, units.iter().map(Unit::name).zip(gaps));
        Ok(match status(results.iter().flatten().filter_map(|it: &Described| it.verdict)) {
            Status::Done => printed,
            checked => checked,
        })
    }
}
