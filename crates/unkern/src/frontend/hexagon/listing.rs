//! Hexagon code as text, with a line for each packet.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;
use unkern_hexagon::listing::{Item, Listing, Run};
use unkern_hexagon::{program, push_hex};
use unkern_ir::{self as ir, Origin};
use unkern_report::{self as report, Row};

use super::Hexagon;
use super::records::PacketDetails;
use crate::Instruction;
use crate::frontend::{MachineCode, Scope, Sink, Visitor};
use crate::text::Escaped;

const COMMENT_COLUMN: usize = 80;
const SPACES: &str =
    "                                                                                ";

impl Hexagon<'_> {
    /// A function that is chosen has a label, even if it has no symbol.
    fn listing(&self, chosen: Option<&[usize]>) -> Listing<'_> {
        let chosen = chosen.unwrap_or_default().iter().map(|&it| self.found(it).address);
        Listing::new(&self.binary, &Vec::from_iter(self.starts.iter().copied().chain(chosen)))
    }

    fn runs<'l>(&self, listing: &'l Listing, chosen: Option<&[usize]>) -> Vec<Run<'l>> {
        let Some(chosen) = chosen else { return listing.runs().collect() };
        let extents =
            chosen.iter().map(|&it| self.found(it)).map(|it| it.address..it.address + it.size);
        extents.flat_map(|extent| listing.runs_in(extent)).collect()
    }

    /// The index of the function that some IR was lifted from. A helper that the lifter has added has none.
    fn source_of(&self, lifted: &ir::Function) -> Option<usize> {
        let exits = lifted.blocks.values().map(|block| block.exit_origin);
        let mut origins = lifted.insts.values().map(|inst| inst.origin).chain(exits);
        let address =
            origins.find_map(|it| if let Origin::Address(at) = it { Some(at) } else { None })?;
        let all = self.functions().ok()?;
        let index = all.partition_point(|it| u64::from(it.address) <= address).checked_sub(1)?;
        // Names that clash have been given a prefix or a number.
        lifted.name.contains(&all[index].name).then_some(index)
    }
}

impl MachineCode for Hexagon<'_> {
    fn write(&self, chosen: Option<&[usize]>, out: &mut Sink) -> io::Result<()> {
        let listing = self.listing(chosen);
        writeln!(out, "// hexagon")?;
        self.runs(&listing, chosen).iter().try_for_each(|run| write_text(out, &listing, run))
    }

    fn visit(&self, chosen: Option<&[usize]>, visit: &mut Visitor) -> ControlFlow<()> {
        let visited = self.runs(&self.listing(chosen), chosen).iter().try_for_each(|run| {
            run.visit(|Item { address, bytes, packet }| {
                let text = packet.ok().map(|it| it.llvm_text());
                let packet = Some(PacketDetails { section: &run.region.name, packet });
                let (address, text) = (address.into(), text.as_deref());
                visit(Instruction { address, bytes, text, packet }).continue_value().ok_or(())
            })
        });
        visited.map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }

    fn listings<'m>(
        &self,
        scope: &Scope,
        lifted: &'m ir::Module,
    ) -> FxHashMap<&'m str, report::Listing> {
        let is_chosen = |index: &usize| match scope {
            Scope::Functions(chosen) => chosen.binary_search(index).is_ok(),
            _ => true,
        };
        let source =
            |it: &'m ir::Function| Some((&*it.name, self.source_of(it).filter(is_chosen)?));
        let (names, sources): (Vec<_>, Vec<_>) = lifted.functions.iter().filter_map(source).unzip();
        let starts: Vec<u32> = sources.iter().map(|&it| self.found(it).address).collect();
        let listing = Listing::new(&self.binary, &starts);
        let blocks = |index| self.ask(|program| program.blocks(index)).unwrap_or_default();
        let listings = sources.iter().map(|&it| rows(&listing, self.found(it), &blocks(it)));
        names.into_iter().zip(listings).collect()
    }
}

fn rows(
    listing: &Listing,
    function: &program::Function,
    blocks: &[program::Block],
) -> report::Listing {
    let mut rows = vec![Row::label(&Escaped(&function.name).to_string())];
    for run in listing.runs_in(function.address..function.address + function.size) {
        let Ok(()) = run.visit(|item| {
            let mut text = String::new();
            push_item(&mut text, &item);
            push_mentions(&mut text, listing, &run, &item);
            rows.push(Row::instruction(
                item.address.into(),
                (item.address + run.shift).into(),
                text,
            ));
            Ok::<_, std::convert::Infallible>(())
        });
    }
    let blocks = blocks.iter().map(|block| {
        ((*block.packets.start()).into()..=(*block.packets.end()).into(), &block.successors[..])
    });
    report::Listing::of_ranges(rows, blocks)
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

fn push_item(line: &mut String, item: &Item) {
    match item.packet {
        Ok(packet) => packet.print(line),
        Err(_) => push_data(line, item.bytes),
    }
}

/// The symbols that a packet refers to, or why some bytes are no packet.
fn push_mentions(line: &mut String, listing: &Listing, run: &Run, item: &Item) {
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
