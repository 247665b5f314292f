//! `unkern disasm`: assembly in LLVM's syntax.

use std::path::PathBuf;

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::select::Select;
use crate::terminal::write_json_line;
use unkern::Format;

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
    reading: crate::input::Reading,
}

impl Disasm {
    pub fn run(&self) -> Result<Status, Failure> {
        let options = self.reading.options(&self.select).raw(self.raw);
        let input = Input::read_whole(&self.file, &[], &options)?;
        let file = input.open(options)?;
        if file.format() == Format::Spirv && (self.json || !self.select.patterns.is_empty()) {
            let message = "SPIR-V is printed as a whole module, without --json or --kernel";
            return Err(Failure::usage(message));
        }
        let selection = self.select.for_one_processor(&input, &file)?;
        let assembly = file.disassemble(&selection).map_err(|error| input.error(error))?;
        self.output.write(|out| match self.json {
            true => assembly.for_each(|instruction| write_json_line(out, &instruction)),
            false => assembly.write(out),
        })?;
        Ok(Status::Done)
    }
}
