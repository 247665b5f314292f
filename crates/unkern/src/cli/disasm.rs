//! `unkern disasm`: assembly in LLVM's syntax.

use std::path::PathBuf;

use serde::Serialize;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::select::Select;
use super::terminal::write_json_line;
use crate::file::Content;
use crate::{Assembly, Instruction};

/// Print assembly in LLVM's syntax; bytes that are no instruction print as data
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern disasm examples/palette.hsaco --kernel palette\n  printf '\\000\\000\\260\\277' | unkern disasm --raw --arch gfx1100 -"
)]
pub struct Disasm {
    /// A code object, library, listing or SPIR-V, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    select: Select,
    /// Read the file as bare code for --arch, starting at address 0
    #[arg(long, requires = "arch", conflicts_with_all = ["patterns", "object"])]
    raw: bool,
    /// Print JSON Lines with address, size and text; like llvm-objdump, assume wave32 from gfx10 on
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hexagon: super::hexagon::Options,
}

#[derive(Serialize)]
struct InstructionRecord<'a> {
    address: u64,
    size: usize,
    text: Option<&'a str>,
}

impl Disasm {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = self.hexagon.with_parts(Input::read(&self.file)?)?;
        let is_hexagon = self.hexagon.apply_to(&input, &self.select, self.raw)?;
        if let Some(arch) = self.select.objects.arch.as_ref().filter(|_| self.raw && !is_hexagon) {
            if input.bytes.is_empty() {
                return Err(input.failure(unkern_container::Error::Empty));
            }
            return self.write(&Assembly::raw(&input.bytes, arch).map_err(|it| input.error(it))?);
        }
        let file = self.hexagon.open(&input, &self.select, self.raw)?;
        if matches!(file.content, Content::Spirv) && (self.json || !self.select.patterns.is_empty())
        {
            let message = "SPIR-V is printed as a whole module, without --json or --kernel";
            return Err(Failure::usage(message));
        }
        let selection = self.select.for_one_processor(&input, &file)?;
        let assembly = file.disassemble(&selection).map_err(|error| input.error(error))?;
        match file.hexagon().filter(|_| self.json) {
            Some(machine) => super::hexagon::write_packets(machine, &self.output),
            None => self.write(&assembly),
        }
    }

    fn write(&self, assembly: &Assembly) -> Result<Status, Failure> {
        self.output.write(|out| match self.json {
            true => assembly.for_each(|Instruction { address, bytes, text }| {
                write_json_line(out, &InstructionRecord { address, size: bytes.len(), text })
            }),
            false => assembly.write(out),
        })?;
        Ok(Status::Done)
    }
}
