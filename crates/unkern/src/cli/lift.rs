//! `unkern lift`: the IR as text, or its control flow as a graph.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern::ir::{self, text::dot};
use unkern::passes::Stage;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::pipeline::{self, Passes};
use super::select::Selection;
use super::text::write_json_line;

/// Print the IR as text, which is itself an input
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern lift examples/saxpy.hsaco --after exec\n  unkern lift examples/reduction.hsaco --after exec --cfg | dot -Tsvg > graph.svg"
)]
pub struct Lift {
    /// A code object, library, listing, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// The last stage to run: lift, spills, thread, exec, memory, values, barriers, loops or elements
    #[arg(long, value_name = "STAGE", default_value = "lift", value_parser = pipeline::stage)]
    after: Stage,
    /// Print each function's control-flow graph in Graphviz's DOT language
    #[arg(long)]
    cfg: bool,
    /// Print JSON Lines with name, code_object, arch, stage, complete and text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    passes: Passes,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Record {
    name: String,
    code_object: Option<usize>,
    arch: String,
    stage: String,
    complete: bool,
    text: String,
    #[serde(skip)]
    gaps: Vec<String>,
}

impl Lift {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read_linked(&self.file, &self.others)?;
        let records = self.passes.run(&input, &self.selection, self.after, |object, module| {
            self.record(object, module)
        })?;
        self.output.write(&input, |out| {
            records.iter().enumerate().try_for_each(|(index, record)| match self.json {
                true => write_json_line(out, record),
                false => write!(out, "{}{}", if index == 0 { "" } else { "\n" }, record.text),
            })
        })?;
        Ok(pipeline::report_gaps(
            &input,
            records.iter().map(|record| (&*record.name, &*record.gaps)),
        ))
    }

    fn record(&self, code_object: Option<usize>, module: ir::Module) -> Record {
        let text =
            if self.cfg { module.functions.iter().map(dot).collect() } else { module.to_string() };
        let gaps = unkern::gaps(&module);
        let name =
            module.functions.first().map(|function| function.name.clone()).unwrap_or_default();
        Record {
            name,
            code_object,
            arch: module.target,
            stage: module.stage,
            complete: gaps.is_empty(),
            text,
            gaps,
        }
    }
}
