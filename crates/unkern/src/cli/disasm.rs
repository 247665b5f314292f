//! `unkern disasm`: assembly in LLVM's syntax.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use unkern::Module;
use unkern::amdgpu::{Decoder, Encoding, Instruction, Target};
use unkern::listing::{Run, kernel_runs, module_runs};

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::{Output, Sink};
use super::select::Selection;
use super::text::{Escaped, write_json_line};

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
        runs.iter().try_for_each(|run| write_run(out, run))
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

/// Each line is the instruction, then a comment with its address, its encoding and where it branches to.
fn write_run(out: &mut Sink, run: &Run) -> io::Result<()> {
    writeln!(out)?;
    for label in run.labels {
        writeln!(out, "{}:", Escaped(&label.name))?;
    }
    let decoder = Decoder::new(run.target);
    let mut text = String::new();
    let mut tail = Tail::new();
    for item in run.items(&decoder) {
        text.clear();
        text.push_str("    ");
        match &item.instruction {
            Some(instruction) => instruction.print(item.address, &mut text),
            None => print_data(item.bytes, &mut text),
        }
        tail.end = COMMENT_COLUMN;
        tail.push(b" // ");
        tail.address(item.address);
        tail.push(b":");
        for word in item.bytes.as_chunks().0 {
            tail.push(b" ");
            tail.push(&hexadecimal(u32::from_le_bytes(*word)));
        }
        let is_scalar =
            |it: &&Instruction| matches!(it.encoding(), Encoding::Sopp | Encoding::Sopk);
        let scalar = item.instruction.as_ref().filter(is_scalar);
        if let Some(target) = scalar.and_then(|it| it.branch_target(item.address)) {
            tail.push(b" -> ");
            tail.address(target);
        }
        tail.push(b"\n");
        out.write_all(text.as_bytes())?;
        out.write_all(&tail.bytes[text.len().min(COMMENT_COLUMN)..tail.end])?;
    }
    Ok(())
}

const COMMENT_COLUMN: usize = 63;

/// A line's comment after a run of blanks, of which the line takes as many as it needs. It is made
/// by hand, because `fmt` takes longer than decoding does.
struct Tail {
    bytes: [u8; 192],
    end: usize,
}

impl Tail {
    fn new() -> Self {
        Self { bytes: [b' '; 192], end: COMMENT_COLUMN }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.end..self.end + bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
    }

    fn address(&mut self, address: u64) {
        match address {
            ..0x100_0000 => self.push(&hexadecimal(address as u32)[2..]),
            _ => self.push(format!("{address:x}").as_bytes()),
        }
    }
}

/// All eight digits at once: each nibble moves to a byte of its own, and those above 9 become letters.
fn hexadecimal(word: u32) -> [u8; 8] {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let mut nibbles = u64::from(word);
    for (shift, mask) in [(16, 0x0000_ffff_0000_ffff), (8, 0x00ff_00ff_00ff_00ff), (4, 15 * ONES)] {
        nibbles = (nibbles | nibbles << shift) & mask;
    }
    let letters = (nibbles + 6 * ONES) >> 4 & ONES;
    (nibbles + u64::from(b'0') * ONES + u64::from(b'a' - b'0' - 10) * letters).to_be_bytes()
}

fn print_data(bytes: &[u8], text: &mut String) {
    if let Ok(word) = bytes.try_into() {
        let _ = write!(text, ".long {:#010x}", u32::from_le_bytes(word));
    } else {
        let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
        let _ = write!(text, ".byte {}", bytes.join(", "));
    }
}
