//! The commands on Hexagon code: the options that they share, and how they read a file.

mod disasm;
mod list;
mod run;

use std::path::PathBuf;

use unkern_container::hexagon::{is_hexagon, segment_count};
use unkern_launch::Scalar;

use super::failure::Failure;
use super::input::Input;
use super::select::Select;
use crate::{File, hexagon};
pub use disasm::write_packets;
pub use list::write_functions;
pub use run::{Run, arguments};

#[derive(clap::Args)]
#[group(id = "hexagon")]
#[command(next_help_heading = "Hexagon")]
pub struct Options {
    /// Read the file as bare Hexagon code and data, whose first byte has this address
    #[arg(long, value_name = "ADDRESS", value_parser = base)]
    base: Option<u32>,
    /// A function, by symbol or address: `run` and `verify` call it, and other commands add it to those that they find
    #[arg(long = "function", value_name = "FUNCTION")]
    functions: Vec<String>,
    /// The length of an HVX vector [default: 128]
    #[arg(long, value_name = "BYTES", value_parser = ["64", "128"])]
    vector_bytes: Option<String>,
}

fn address(text: &str) -> Result<u32, String> {
    u32::try_from(Scalar::integer(text)?).map_err(|_| "an address has 32 bits".to_owned())
}

fn base(text: &str) -> Result<u32, String> {
    Some(address(text)?)
        .filter(|it| it.is_multiple_of(4))
        .ok_or("code starts at a multiple of 4".into())
}

impl Options {
    /// Whether the input is Hexagon code. It is an error if the options say otherwise.
    pub fn apply_to(
        &self,
        input: &Input,
        selection: &Select,
        is_raw: bool,
    ) -> Result<bool, Failure> {
        let is_named = selection.selection().arch.is_some_and(|it| it.target.is_none());
        let is_own =
            self.base.is_some() || if is_raw { is_named } else { is_hexagon(&input.bytes) };
        if !is_own && is_named && !crate::file::is_ir(&input.bytes) {
            let failure = input.failure("this is no ELF file for Hexagon");
            return Err(failure.with_help("--base ADDRESS reads it as bare code"));
        } else if !is_own && (!self.functions.is_empty() || self.vector_bytes.is_some()) {
            return Err(Failure::usage("--function and --vector-bytes are for Hexagon code"));
        }
        Ok(is_own)
    }

    /// Adds the parts of split firmware that lie beside the file.
    pub fn with_parts(&self, mut input: Input) -> Result<Input, Failure> {
        if self.base.is_none() && !is_hexagon(&input.bytes) {
            return Ok(input);
        } else if let Some(other) = input.linked.first() {
            return Err(other.failure("only LLVM IR text can be linked"));
        }
        for index in (0..segment_count(&input.bytes)).filter(|_| self.base.is_none()) {
            if let Some(path) = part_paths(&input, index).into_iter().find(|it| it.is_file()) {
                input.linked.push(Input::read(&path)?);
            }
        }
        Ok(input)
    }

    /// Reads an input of any format.
    pub fn open<'a>(
        &self,
        input: &'a Input,
        selection: &Select,
        is_raw: bool,
    ) -> Result<File<'a>, Failure> {
        if !self.apply_to(input, selection, is_raw)? {
            return input.open();
        }
        let mut options =
            self.functions.iter().fold(hexagon::Options::default(), |all, it| all.function(it));
        options =
            self.base.or(is_raw.then_some(0)).into_iter().fold(options, hexagon::Options::base);
        options = self
            .vector_bytes
            .iter()
            .flat_map(|it| it.parse())
            .fold(options, hexagon::Options::vector_bytes);
        for index in 0..segment_count(&input.bytes) {
            let paths = part_paths(input, index);
            options = match input.linked.iter().find(|it| paths.contains(&it.path)) {
                Some(part) => options.part(index, &part.bytes),
                None => options.missing_part(index, format!("there is no {}", paths[0].display())),
            };
        }
        let file = options.open(&input.bytes).map_err(|error| input.error(error))?;
        file.hexagon()
            .map_or(Ok(()), |it| it.check(&selection.selection()))
            .map_err(|error| input.error(error))?;
        Ok(file)
    }
}

/// Firmware partitions are FAT, so a copy may have its names in capitals.
fn part_paths(input: &Input, index: usize) -> [PathBuf; 2] {
    ['b', 'B'].map(|letter| input.path.with_extension(format!("{letter}{index:02}")))
}
