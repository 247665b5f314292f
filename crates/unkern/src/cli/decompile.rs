//! `unkern decompile`: OpenCL C for each kernel, or C11 for a program.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern::ir;
use unkern::passes::Stage;
use unkern::source::{Source, print_kernel, print_program, whole_file};

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::{Folder, Output, file_name};
use super::pipeline::{self, Passes};
use super::select::Selection;
use super::text::write_json_line;

/// Print OpenCL C that computes what each kernel does, or C11 for a program
///
/// If -o names a folder or ends in a slash, each kernel gets a file of its own there.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern decompile examples/saxpy.hsaco\n  unkern decompile examples/palette.hsaco --kernel palette -o palette.cl\n  unkern decompile librocrand.so --arch gfx90a -o kernels/"
)]
pub struct Decompile {
    /// A code object, library, listing, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON Lines with name, identifier, code_object, arch, complete, gaps, lines, and a source that compiles alone
    #[arg(long)]
    json: bool,
    /// Put the addresses of its instructions beside each statement
    #[arg(long)]
    annotate: bool,
    #[command(flatten)]
    passes: Passes,
    #[command(flatten)]
    output: Output,
}

struct Kernel {
    name: String,
    code_object: Option<usize>,
    arch: String,
    source: Source,
}

#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    /// What the source calls the kernel.
    identifier: &'a str,
    code_object: Option<usize>,
    arch: &'a str,
    complete: bool,
    gaps: &'a [String],
    source: String,
    lines: Vec<Line<'a>>,
}

/// A line of the source, counted from 1, and the instructions of the statement that ends there.
#[derive(Serialize)]
struct Line<'a> {
    line: usize,
    addresses: &'a [u64],
}

impl Decompile {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read_linked(&self.file, &self.others)?;
        let finish = |code_object, module| {
            let mut kernels = print(code_object, module);
            for source in kernels.iter_mut().map(|kernel| &mut kernel.source) {
                if self.annotate {
                    source.annotate();
                }
                if !self.json {
                    source.forget_addresses();
                }
            }
            kernels
        };
        let kernels = self.passes.run(&input, &self.selection, Stage::LAST, finish)?;
        let kernels: Vec<Kernel> = kernels.into_iter().flatten().collect();
        if kernels.is_empty() {
            return Err(input.failure("the file has no kernels"));
        }
        match self.output.folder() {
            Some(folder) => self.write_files(&input, &Folder::create(folder)?, &kernels)?,
            None if self.json => self.output.write(&input, |out| {
                kernels.iter().try_for_each(|kernel| write_json_line(out, &kernel.record()))
            })?,
            None => self.output.write(&input, |out| {
                out.write_all(whole_file(kernels.iter().map(|kernel| &kernel.source)).as_bytes())
            })?,
        }
        Ok(pipeline::report_gaps(
            &input,
            kernels.iter().map(|kernel| (&*kernel.name, &*kernel.source.gaps)),
        ))
    }

    fn write_files(
        &self,
        input: &Input,
        folder: &Folder,
        kernels: &[Kernel],
    ) -> Result<(), Failure> {
        // In lower case, as some file systems take `a` and `A` for one name.
        let mut counts: HashMap<String, u32> = HashMap::new();
        for kernel in kernels {
            let stem = file_name(kernel.source.name());
            let count = counts.entry(stem.to_lowercase()).and_modify(|it| *it += 1).or_insert(1);
            let stem = if *count == 1 { stem } else { format!("{stem}.{count}") };
            let (extension, text) = if self.json {
                let mut line = Vec::new();
                write_json_line(&mut line, &kernel.record())
                    .map_err(|error| Failure::io(&stem, "write", &error))?;
                ("json", line)
            } else {
                (
                    if kernel.source.is_program { "c" } else { "cl" },
                    kernel.source.text().into_bytes(),
                )
            };
            folder.write(input, &format!("{stem}.{extension}"), &text)?;
        }
        Ok(())
    }
}

impl Kernel {
    fn record(&self) -> Record<'_> {
        let Self { name, code_object, arch, source } = self;
        Record {
            name,
            identifier: source.name(),
            code_object: *code_object,
            arch,
            complete: source.gaps.is_empty(),
            gaps: &source.gaps,
            source: source.text(),
            lines: source.lines().map(|(line, addresses)| Line { line, addresses }).collect(),
        }
    }
}

fn print(code_object: Option<usize>, module: ir::Module) -> Vec<Kernel> {
    if unkern::is_program(&module) {
        let source = print_program(&module);
        return vec![Kernel {
            name: source.name().to_owned(),
            code_object,
            arch: module.target,
            source,
        }];
    }
    let kernel = |function: &ir::Function| {
        let source = print_kernel(&module, function, function.kernel.as_ref()?);
        Some(Kernel {
            name: function.name.clone(),
            code_object,
            arch: module.target.clone(),
            source,
        })
    };
    module.functions.iter().filter_map(kernel).collect()
}
