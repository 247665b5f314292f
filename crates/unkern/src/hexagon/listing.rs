//! Hexagon code as text, with a line for each packet.

use std::fmt::Write as _;
use std::io::{self, Write};

use unkern_hexagon::listing::{Item, Listing, Run};
use unkern_hexagon::push_hex;

use super::Machine;
use crate::text::Escaped;

const COMMENT_COLUMN: usize = 80;
const SPACES: &str =
    "                                                                                ";

impl Machine<'_> {
    pub fn listing(&self) -> Listing<'_> {
        Listing::new(&self.binary, &self.starts)
    }

    pub fn write_listing(&self, out: &mut impl Write) -> io::Result<()> {
        let listing = self.listing();
        writeln!(out, "// hexagon")?;
        listing.runs().try_for_each(|run| write_text(out, &listing, &run))
    }
}

fn write_text(out: &mut impl Write, listing: &Listing, run: &Run) -> io::Result<()> {
    if run.starts_region {
        writeln!(out, "\n// {}", Escaped(&run.region.name))?;
    }
    writeln!(out)?;
    run.labels.iter().try_for_each(|label| writeln!(out, "{}:", Escaped(&label.name)))?;
    let mut line = String::new();
    run.visit(|item| {
        line.clear();
        line.push_str("    ");
        push_item(&mut line, &item);
        line.push_str(&SPACES[..COMMENT_COLUMN.saturating_sub(line.len())]);
        line.push_str(" // ");
        push_hex(&mut line, item.address, 6);
        line.push(':');
        for word in item.bytes.as_chunks().0 {
            line.push(' ');
            push_hex(&mut line, u32::from_le_bytes(*word), 8);
        }
        push_mentions(&mut line, listing, run, &item);
        line.push('\n');
        out.write_all(line.as_bytes())
    })
}

pub fn push_item(line: &mut String, item: &Item) {
    match item.packet {
        Ok(packet) => packet.print(line),
        Err(_) => push_data(line, item.bytes),
    }
}

/// The symbols that a packet refers to, or why some bytes are no packet.
pub fn push_mentions(line: &mut String, listing: &Listing, run: &Run, item: &Item) {
    match &item.packet {
        Ok(packet) => listing.mentions(run, packet, |name, offset| {
            let _ = match offset {
                0 => write!(line, " <{}>", Escaped(name)),
                ..0 => write!(line, " <{}-{:#x}>", Escaped(name), offset.unsigned_abs()),
                _ => write!(line, " <{}+{offset:#x}>", Escaped(name)),
            };
        }),
        Err(cause) => _ = write!(line, " ({cause})"),
    }
}

fn push_data(line: &mut String, bytes: &[u8]) {
    let width = if bytes.len().is_multiple_of(4) { 4 } else { 1 };
    for (index, part) in bytes.chunks(width).enumerate() {
        line.push_str(match (index, width) {
            (0, 4) => ".word 0x",
            (0, _) => ".byte 0x",
            _ => ", 0x",
        });
        push_hex(
            line,
            part.iter().rev().fold(0, |bits, &it| bits << 8 | u32::from(it)),
            2 * width as u32,
        );
    }
}
