//! `unkern disasm`: assembly in LLVM's syntax.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use unkern::Module;
use unkern::amdgpu::{Decoder, Target};
use unkern::listing::{Run, kernel_runs, module_runs};

use super::assembly::Writer;
use super::failure::{Failure, Status};
use super::input::Input;
use super::output::{Output, Sink};
use super::select::Selection;
use super::text::write_json_line;

/// Print assembly in LLVM's syntax; bytes that are no instruction print as data
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern disasm examples/palette.hsaco --kernel palette\n  unkern disasm --raw --arch gfx1100 dump.bin"
)]
pub struct Disasm {
    /// A code object, library or listing, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Read the file as bare code for --arch, starting at address 0
    #[arg(long, requires = "arch", conflicts_with_all = ["patterns", "object"])]
    raw: bool,
    /// Print JSON Lines with address, size and text; like llvm-objdump, assume wave32 from gfx10 on
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct InstructionRecord<'a> {
    address: u64,
    size: usize,
    text: Option<&'a str>,
}

impl Disasm {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read(&self.file)?;
        if input.is_spirv() && !self.raw {
            return super::spirv::disassemble(&input, &self.selection, self.json, &self.output);
        }
        if let Some(arch) = self.selection.objects.arch.as_ref().filter(|_| self.raw) {
            if input.bytes.is_empty() {
                return Err(input.failure(unkern::container::Error::Empty));
            }
            let run = Run { labels: &[], address: 0, bytes: &input.bytes, target: arch.target };
            self.output.write(&input, |out| self.write(out, arch.target, &[run]))?;
        } else {
            let modules = self.selection.modules(&input)?;
            self.output.write(&input, |out| {
                modules
                    .iter()
                    .try_for_each(|module| self.write(out, module.target, &self.runs(module)))
            })?;
        }
        Ok(Status::Done)
    }

    fn runs<'a>(&self, module: &'a Module) -> Vec<Run<'a>> {
        if self.selection.names_kernels() {
            self.selection.kernels(module).flat_map(|kernel| kernel_runs(module, kernel)).collect()
        } else {
            module_runs(module)
        }
    }

    fn write(&self, out: &mut Sink, target: Target, runs: &[Run]) -> io::Result<()> {
        if self.json {
            return write_json(out, target, runs);
        }
        writeln!(out, "// {}", target.name())?;
        let mut writer = Writer::new(runs);
        runs.iter().try_for_each(|run| writer.write(out, run))
    }
}

fn write_json(out: &mut Sink, target: Target, runs: &[Run]) -> io::Result<()> {
    let decoder = Decoder::new(target);
    let mut text = String::new();
    for item in runs.iter().flat_map(|run| run.items(&decoder)) {
        text.clear();
        if let Some(instruction) = &item.instruction {
            instruction.print(item.address, &mut text);
        }
        let text = item.instruction.is_some().then_some(text.as_str());
        write_json_line(
            out,
            &InstructionRecord { address: item.address, size: item.bytes.len(), text },
        )?;
    }
    Ok(())
}
