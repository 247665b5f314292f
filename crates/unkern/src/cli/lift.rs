//! `unkern lift`: the IR as text, or its control flow as a graph.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern_ir::{self as ir, Keyword, text::dot};
use unkern_passes::Stage;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::pipeline::{Passes, each_unit, report_gaps};
use super::select::Select;
use super::terminal::write_json_line;
use crate::decompile::gaps;
use crate::unit::{Hits, advance};

/// Print the IR as text, which is itself an input
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern lift examples/saxpy.hsaco --after exec\n  unkern lift examples/reduction.hsaco --after exec --cfg -o graph.dot"
)]
pub struct Lift {
    /// A code object, library, listing, Hexagon code, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    #[command(flatten)]
    select: Select,
    /// The last stage to run: lift, spills, thread, exec, memory, values, barriers, loops or elements
    #[arg(long, value_name = "STAGE", default_value = "lift", value_parser = stage)]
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
    #[command(flatten)]
    hexagon: super::hexagon::Options,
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
    #[serde(skip)]
    hits: Hits,
}

fn stage(name: &str) -> Result<Stage, String> {
    let names: Vec<&str> = Stage::ALL.iter().map(|stage| stage.name()).collect();
    Stage::from_name(name).ok_or_else(|| format!("the stages are {}", names.join(", ")))
}

impl Lift {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = self.hexagon.with_parts(Input::read_linked(&self.file, &self.others)?)?;
        let file = self.hexagon.open(&input, &self.select, false)?;
        let (units, options) = (self.select.units(&input, &file)?, self.passes.options());
        let records = each_unit(&input, &units, |unit| {
            let mut module = unit.lift_for(&options.passes)?;
            let hits = advance(&mut module, self.after, &options.passes)?;
            Ok(self.record(unit.code_object(), module, hits))
        })?;
        self.passes.report(records.iter().flatten().map(|record| &record.hits));
        self.output.write(|out| {
            records.iter().flatten().enumerate().try_for_each(|(index, record)| match self.json {
                true => write_json_line(out, record),
                false => write!(out, "{}{}", if index == 0 { "" } else { "\n" }, record.text),
            })
        })?;
        let gaps = records.iter().map(|record| record.as_ref().map(|record| &*record.gaps));
        Ok(report_gaps(&input, units.iter().map(|unit| unit.name()).zip(gaps)))
    }

    fn record(&self, code_object: Option<usize>, module: ir::Module, hits: Hits) -> Record {
        let text =
            if self.cfg { module.functions.iter().map(dot).collect() } else { module.to_string() };
        let gaps = gaps(&module);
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
            hits,
        }
    }
}
