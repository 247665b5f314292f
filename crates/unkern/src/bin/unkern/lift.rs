//! `unkern lift`: the IR as text, or its control flow as a graph.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use unkern::{Ir, RuleCounts, Stage, Unit};

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::pipeline::{Passes, each_unit, report_gaps};
use crate::select::Select;
use crate::terminal::write_json_line;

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
    #[arg(long, value_name = "STAGE", default_value = "lift")]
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
    reading: crate::input::Reading,
}

#[derive(Serialize)]
struct IrRecord {
    name: String,
    code_object: Option<usize>,
    arch: String,
    stage: String,
    complete: bool,
    text: String,
    #[serde(skip)]
    gaps: Vec<String>,
    #[serde(skip)]
    rule_counts: RuleCounts,
}

impl Lift {
    pub fn run(&self) -> Result<Status, Failure> {
        let options = self.reading.options(&self.select);
        let input = Input::read_whole(&self.file, &self.others, &options)?;
        let file = input.open(options)?;
        let (mut units, options) = (self.select.units(&input, &file)?, self.passes.options());
        if self.json {
            units = units.iter().flat_map(Unit::split).collect();
        }
        let records = each_unit(&input, &units, |unit| {
            Ok(self.record(unit, &unit.lift(self.after, &options)?))
        })?;
        self.passes.report(records.iter().flatten().map(|record| &record.rule_counts));
        self.output.write(|out| {
            records.iter().flatten().enumerate().try_for_each(|(index, record)| match self.json {
                true => write_json_line(out, record),
                false => write!(out, "{}{}", if index == 0 { "" } else { "\n" }, record.text),
            })
        })?;
        let gaps = records.iter().map(|record| record.as_ref().map(|record| &*record.gaps));
        Ok(report_gaps(&input, units.iter().map(|unit| unit.name()).zip(gaps)))
    }

    fn record(&self, unit: &Unit, ir: &Ir) -> IrRecord {
        let is_whole = !unit.is_kernel() && self.select.patterns.is_empty();
        let name = if is_whole { ir.functions().next().unwrap_or_default() } else { unit.name() };
        let gaps = ir.gaps();
        IrRecord {
            name: name.to_owned(),
            code_object: unit.code_object(),
            arch: ir.arch().to_owned(),
            stage: ir.stage().to_owned(),
            complete: gaps.is_empty(),
            text: if self.cfg { ir.graphs() } else { ir.to_string() },
            gaps,
            rule_counts: ir.rule_counts().clone(),
        }
    }
}
