//! The commands on Hexagon code: the options that they share, and how they read a file.

mod disasm;
mod run;

use std::path::PathBuf;

use unkern_container::hexagon::{Binary, is_hexagon, segment_count};
use unkern_hexagon::{Image, Settings};
use unkern_launch::Scalar;

use super::failure::Failure;
use super::input::Input;
use super::select::Select;
pub use run::Run;

#[derive(clap::Args)]
#[group(id = "hexagon")]
#[command(next_help_heading = "Hexagon")]
pub struct Options {
    /// Read the file as bare Hexagon code and data, whose first byte has this address
    #[arg(long, value_name = "ADDRESS", value_parser = base)]
    base: Option<u32>,
    /// A function, by symbol or address: `run` calls it, and other commands add it to those that they find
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

/// A file of Hexagon code, and the options that say how to take it.
pub struct File<'a> {
    input: Input,
    options: &'a Options,
    /// The address of its first byte, if it has no headers.
    base: Option<u32>,
}

impl Options {
    /// Whether the input is Hexagon code. It is an error if the options say otherwise.
    pub fn apply_to(
        &self,
        input: &Input,
        selection: &Select,
        is_raw: bool,
    ) -> Result<bool, Failure> {
        let selection = selection.selection();
        let (arch, names_parts) =
            (selection.arch.as_ref(), selection.names_kernels() || selection.object.is_some());
        let is_named = arch.is_some_and(|it| it.target.is_none());
        let is_own =
            self.base.is_some() || if is_raw { is_named } else { is_hexagon(&input.bytes) };
        if !is_own && is_named {
            let failure = input.failure("this is no ELF file for Hexagon");
            return Err(failure.with_help("--base ADDRESS reads it as bare code"));
        } else if !is_own && (!self.functions.is_empty() || self.vector_bytes.is_some()) {
            return Err(Failure::usage("--function and --vector-bytes are for Hexagon code"));
        } else if is_own && (names_parts || arch.is_some() != is_named) {
            return Err(Failure::usage(
                "Hexagon code has no kernels, code objects or GPUs to choose from",
            ));
        }
        Ok(is_own)
    }

    /// Also reads the parts of split firmware that lie beside the file.
    pub fn open(&self, mut input: Input, is_raw: bool) -> Result<File<'_>, Failure> {
        if let Some(other) = input.linked.first() {
            return Err(other.failure("only LLVM IR text can be linked"));
        }
        let base = self.base.or(is_raw.then_some(0));
        for index in (0..segment_count(&input.bytes)).filter(|_| base.is_none()) {
            if let Some(path) = part_paths(&input, index).into_iter().find(|it| it.is_file()) {
                input.linked.push(Input::read(&path)?);
            }
        }
        Ok(File { input, options: self, base })
    }
}

/// Firmware partitions are FAT, so a copy may have its names in capitals.
fn part_paths(input: &Input, index: usize) -> [PathBuf; 2] {
    ['b', 'B'].map(|letter| input.path.with_extension(format!("{letter}{index:02}")))
}

impl File<'_> {
    fn binary(&self) -> Result<Binary<'_>, Failure> {
        let input = &self.input;
        let part = |index| {
            let paths = part_paths(input, index);
            let found = input.linked.iter().find(|it| paths.contains(&it.path));
            found.map(|it| &*it.bytes).ok_or_else(|| format!("there is no {}", paths[0].display()))
        };
        match self.base {
            Some(base) => Binary::raw(&input.bytes, base),
            None => Binary::parse(&input.bytes, part),
        }
        .map_err(|error| input.failure(error))
    }

    fn image(&self) -> Result<Image<'_>, Failure> {
        Image::link(self.binary()?).map_err(|error| self.input.failure(error))
    }

    fn settings(&self) -> Settings {
        let given = self.options.vector_bytes.as_ref().and_then(|it| it.parse().ok());
        Settings { vector_bytes: given.unwrap_or(Settings::default().vector_bytes), exact: false }
    }

    /// The address of a function, from its symbol or from the address that `disasm` shows.
    fn function(&self, image: &Image, name: &str) -> Result<u32, Failure> {
        let found = image.symbol(name).or_else(|| image.unlisted(address(name).ok()?));
        let cause = || self.input.failure(format_args!("there is no code at `{name}`"));
        found.filter(|&it| image.is_code(it)).ok_or_else(cause)
    }
}
