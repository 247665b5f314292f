//! `unkern decompile`: OpenCL C for each kernel.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern::ir;
use unkern::passes::Stage;
use unkern::source::{Source, print_kernel, whole_file};

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::pipeline::{self, Passes};
use super::select::Selection;
use super::text::write_json_line;

/// Print OpenCL C that computes what each kernel does
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern decompile examples/saxpy.hsaco\n  unkern decompile examples/palette.hsaco --kernel palette -o palette.cl"
)]
pub struct Decompile {
    /// A code object or IR text, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON Lines with name, arch, complete, gaps, and a source that compiles alone
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    passes: Passes,
    #[command(flatten)]
    output: Output,
}

struct Kernel {
    name: String,
    arch: String,
    source: Source,
}

#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    arch: &'a str,
    complete: bool,
    gaps: &'a [String],
    source: String,
}

impl Decompile {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read(&self.file)?;
        let kernels = self.passes.run(&input, &self.selection, Stage::LAST, print)?;
        let kernels: Vec<Kernel> = kernels.into_iter().flatten().collect();
        if kernels.is_empty() {
            return Err(input.failure("the file has no kernels"));
        }
        self.output.write(&input, |out| {
            if !self.json {
                return out
                    .write_all(whole_file(kernels.iter().map(|kernel| &kernel.source)).as_bytes());
            }
            kernels.iter().try_for_each(|Kernel { name, arch, source }| {
                let gaps = &source.gaps;
                write_json_line(
                    out,
                    &Record { name, arch, complete: gaps.is_empty(), gaps, source: source.text() },
                )
            })
        })?;
        Ok(pipeline::report_gaps(
            &input,
            kernels.iter().map(|kernel| (&*kernel.name, &*kernel.source.gaps)),
        ))
    }
}

fn print(module: ir::Module) -> Vec<Kernel> {
    let kernel = |function: &ir::Function| {
        let source = print_kernel(&module, function, function.kernel.as_ref()?);
        Some(Kernel { name: function.name.clone(), arch: module.target.clone(), source })
    };
    module.functions.iter().filter_map(kernel).collect()
}
