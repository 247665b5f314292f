//! `unkern decompile`: OpenCL C or HIP for each kernel, or C11 for a program.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::{Folder, Output, file_name};
use crate::pipeline::{Passes, report_gaps, with_progress};
use crate::select::Select;
use crate::terminal::write_json_line;
use unkern::{Error, Language, Source, Unit, decompile_all};

/// Print OpenCL C or HIP that computes what each kernel does, or C11 for a program
///
/// If -o names a folder or ends in a slash, each kernel gets a file of its own there, as does each function that --kernel names.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern decompile examples/saxpy.hsaco\n  unkern decompile examples/palette.hsaco --kernel palette -o palette.cl\n  unkern decompile examples/saxpy.hsaco --language hip\n  unkern decompile examples/libscale.so --arch gfx90a -o kernels/"
)]
pub struct Decompile {
    /// A code object, library, listing, Hexagon code, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    #[command(flatten)]
    select: Select,
    /// Write kernels in opencl or hip [default: hip if -o ends in .hip, else opencl]
    #[arg(long)]
    language: Option<Language>,
    /// Print JSON Lines with name, identifier, code_object, arch, complete, gaps, requires, flags, lines, and a source that compiles alone
    #[arg(long)]
    json: bool,
    /// Put the addresses of its instructions beside each statement
    #[arg(long)]
    annotate: bool,
    #[command(flatten)]
    passes: Passes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reading: crate::input::Reading,
}

#[derive(Serialize)]
struct SourceRecord<'a> {
    name: &'a str,
    /// What the source calls the kernel.
    identifier: &'a str,
    code_object: Option<usize>,
    arch: &'a str,
    complete: bool,
    gaps: Vec<String>,
    requires: &'a [String],
    /// The options by which clang meets them.
    flags: Vec<&'static str>,
    source: String,
    lines: Vec<Line<'a>>,
}

/// A line of the source, counted from 1, and the instructions of the statement that ends there.
#[derive(Serialize)]
struct Line<'a> {
    line: usize,
    addresses: &'a [u64],
}

type Printed = Result<Source, Error>;

impl Decompile {
    pub fn run(&self) -> Result<Status, Failure> {
        let options = self.reading.options(&self.select);
        let input = Input::read_whole(&self.file, &self.others, &options)?;
        let file = input.open(options)?;
        let mut units = self.select.units(&input, &file)?;
        if self.json || self.output.folder().is_some() {
            units = units.iter().flat_map(Unit::split).collect();
        }
        let options = self
            .passes
            .options()
            .language(self.language())
            .annotate(self.annotate)
            .lines(self.json);
        let results = with_progress(&input, &units, |step| decompile_all(&units, &options, step))?;
        self.passes.report(results.iter().flatten().map(Source::rule_counts));
        let all = || units.iter().zip(&results);
        match self.output.folder() {
            Some(folder) => self.write_files(&Folder::create(folder)?, all())?,
            None if self.json => self.output.write(|out| {
                all().try_for_each(|(unit, printed)| write_json_line(out, &record(unit, printed)))
            })?,
            None => self.output.write(|out| {
                for (unit, _) in all().filter(|(_, printed)| printed.is_err()) {
                    writeln!(
                        out,
                        "// PARTIAL: the kernel {} is left out.\n",
                        unkern::text::quoted(unit.name())
                    )?;
                }
                Source::write_all(results.iter().flatten(), out)
            })?,
        }
        Ok(report_gaps(
            &input,
            all().map(|(unit, it)| (unit.name(), it.as_ref().map(Source::gaps))),
        ))
    }

    fn language(&self) -> Language {
        let file = self.output.path().filter(|_| self.output.folder().is_none());
        self.language.or(file.and_then(Language::of_path)).unwrap_or_default()
    }

    fn write_files<'a>(
        &self,
        folder: &Folder,
        all: impl Iterator<Item = (&'a Unit<'a>, &'a Printed)>,
    ) -> Result<(), Failure> {
        // In lower case, as some file systems take `a` and `A` for one name.
        let mut counts: HashMap<String, u32> = HashMap::new();
        for (unit, printed) in all {
            let Ok(source) = printed else { continue };
            let stem = file_name(source.identifier());
            let count = counts.entry(stem.to_lowercase()).and_modify(|it| *it += 1).or_insert(1);
            let stem = if *count == 1 { stem } else { format!("{stem}.{count}") };
            let (extension, text) = if self.json {
                let mut line = Vec::new();
                write_json_line(&mut line, &record(unit, printed))
                    .map_err(|error| Failure::io(&stem, "write", &error))?;
                ("json", line)
            } else {
                let extension = if unit.is_kernel() { self.language().extension() } else { "c" };
                (extension, source.text().into_bytes())
            };
            folder.write(&format!("{stem}.{extension}"), &text)?;
        }
        Ok(())
    }
}

/// A unit that has failed has no source, and its error for a gap.
fn record<'a>(unit: &'a Unit, printed: &'a Printed) -> SourceRecord<'a> {
    let gaps = printed.as_ref().map_or_else(|it| vec![it.to_string()], |it| it.gaps().to_vec());
    let lines = printed.iter().flat_map(Source::lines);
    SourceRecord {
        name: unit.name(),
        identifier: printed.as_ref().map_or("", Source::identifier),
        code_object: unit.code_object(),
        arch: unit.arch(),
        complete: gaps.is_empty(),
        gaps,
        requires: printed.as_ref().map_or(&[], Source::requires),
        flags: printed.as_ref().map(Source::compiler_flags).unwrap_or_default(),
        source: printed.as_ref().map(Source::text).unwrap_or_default(),
        lines: lines.map(|(line, addresses)| Line { line, addresses }).collect(),
    }
}
