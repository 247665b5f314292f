//! Writes runs of code as lines of assembly. Each line is the instruction, then a comment with its
//! address, its encoding and where it branches to.

use std::fmt::Write as _;
use std::io::{self, Write};

use unkern_amdgpu::{Decoder, Target};

use super::runs::{Item, Run};
use crate::text::Escaped;

const COMMENT_COLUMN: usize = 63;
const ADDRESS_DIGITS: usize = 6;
const MAX_KEPT_LINES: usize = 1 << 15;

/// The line of an instruction of one or two words, good for any address once that is filled in.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line {
    words: u64,
    /// Of the instruction; 0 in an empty entry.
    size: u8,
    address_column: u8,
    length: u8,
    text: [u8; 117],
}

const EMPTY: Line = Line { words: 0, size: 0, address_column: 0, length: 0, text: [0; 117] };

/// Most instructions of a code object occur many times, so their lines are kept. No instruction is
/// the start of a longer one, so its own words are enough to know it by.
pub struct Writer {
    target: Option<Target>,
    lines: Vec<Line>,
    text: String,
}

impl Writer {
    pub fn new(runs: &[Run]) -> Self {
        let bytes: usize = runs.iter().map(|run| run.bytes.len()).sum();
        let count = (bytes / 16).next_power_of_two().min(MAX_KEPT_LINES);
        Self { target: None, lines: vec![EMPTY; count], text: String::new() }
    }

    pub fn write(&mut self, out: &mut impl Write, run: &Run) -> io::Result<()> {
        writeln!(out)?;
        for label in run.labels {
            writeln!(out, "{}:", Escaped(&label.name))?;
        }
        if self.target.replace(run.target).is_some_and(|before| before != run.target) {
            self.lines.fill(EMPTY);
        }
        let end = run.address.saturating_add(run.bytes.len() as u64);
        let uses_kept_lines = end >> (4 * ADDRESS_DIGITS) == 0 && !run.is_data();
        let (decoder, mut offset) = (Decoder::new(run.target), 0);
        while offset < run.bytes.len() {
            let words = run.bytes[offset..].first_chunk().copied().map(u64::from_le_bytes);
            let words = words.filter(|_| uses_kept_lines);
            if let Some(index) = words.and_then(|words| self.find(words)) {
                let line = &mut self.lines[index];
                let digits = hexadecimal(run.address as u32 + offset as u32);
                line.text[line.address_column.into()..][..ADDRESS_DIGITS]
                    .copy_from_slice(&digits[8 - ADDRESS_DIGITS..]);
                out.write_all(&line.text[..line.length.into()])?;
                offset += usize::from(line.size);
                continue;
            }
            let item = run.item_at(&decoder, offset);
            let address_column = self.print(&item);
            out.write_all(self.text.as_bytes())?;
            if let (Some(words), Some(column)) = (words, address_column) {
                self.keep(words, item.bytes.len(), column);
            }
            offset += item.bytes.len();
        }
        Ok(())
    }

    /// The words of an instruction of this size, and the entry for them.
    fn entry(&self, words: u64, size: usize) -> (u64, usize) {
        let words = if size == 4 { words & 0xffff_ffff } else { words };
        let hash = (words ^ words >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        (words, hash as usize & (self.lines.len() - 1))
    }

    fn find(&self, words: u64) -> Option<usize> {
        [4, 8].into_iter().find_map(|size| {
            let (words, index) = self.entry(words, size);
            let line = &self.lines[index];
            (line.words == words && usize::from(line.size) == size).then_some(index)
        })
    }

    fn keep(&mut self, words: u64, size: usize, address_column: usize) {
        let (words, index) = self.entry(words, size);
        let (line, length) = (&mut self.lines[index], self.text.len());
        if size <= 8 && length <= line.text.len() {
            line.text[..length].copy_from_slice(self.text.as_bytes());
            (line.words, line.size) = (words, size as u8);
            (line.address_column, line.length) = (address_column as u8, length as u8);
        }
    }

    /// Makes `text` an item's line. Gives the column of the address, unless more of the line
    /// depends on where the item is.
    fn print(&mut self, item: &Item) -> Option<usize> {
        const BLANKS: &str = "                                                               ";
        let text = &mut self.text;
        text.clear();
        text.push_str("    ");
        print_item(item, text);
        text.push_str(&BLANKS[..COMMENT_COLUMN.saturating_sub(text.len())]);
        text.push_str(" // ");
        let column = text.len();
        print_address(item.address, text);
        text.push(':');
        for word in item.bytes.as_chunks().0 {
            text.push(' ');
            push_digits(&hexadecimal(u32::from_le_bytes(*word)), text);
        }
        let target = item.instruction.as_ref().map(|it| it.branch_target(item.address));
        if let Some(Some(target)) = target {
            text.push_str(" -> ");
            print_address(target, text);
        }
        text.push('\n');
        (target == Some(None)).then_some(column)
    }
}

/// The instruction, or a directive for the bytes.
pub fn print_item(item: &Item, text: &mut String) {
    match &item.instruction {
        Some(instruction) => instruction.print(item.address, text),
        None => print_data(item.bytes, text),
    }
}

fn print_address(address: u64, text: &mut String) {
    match address >> (4 * ADDRESS_DIGITS) {
        0 => push_digits(&hexadecimal(address as u32)[8 - ADDRESS_DIGITS..], text),
        _ => _ = write!(text, "{address:x}"),
    }
}

fn push_digits(digits: &[u8], text: &mut String) {
    text.extend(digits.iter().map(|&digit| char::from(digit & 0x7f)));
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
