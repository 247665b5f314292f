//! The code of a file in runs between its labels, as a disassembler lists it.
//!
//! Nothing is relocated, and each section of a relocatable file starts at address 0.

use std::ops::Range;

use rustc_hash::FxHashSet;
use unkern_container::hexagon::{Binary, Kind, Region, Relocation};

use crate::{Decoder, Invalid, Packet, invalid_size};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    address: u32,
    pub name: String,
}

pub struct Listing<'a> {
    binary: &'a Binary<'a>,
    /// Both in order of address.
    labels: Vec<Label>,
    relocations: Vec<Relocation>,
}

/// The code from one label to the next.
pub struct Run<'a> {
    pub region: &'a Region<'a>,
    pub starts_region: bool,
    pub labels: &'a [Label],
    pub address: u32,
    pub bytes: &'a [u8],
    /// What turns a listed address into one of the file's image.
    pub shift: u32,
    decoder: Decoder,
}

/// A packet, or the bytes that are none.
pub struct Item<'a> {
    pub address: u32,
    pub bytes: &'a [u8],
    pub packet: Result<&'a Packet, Invalid>,
}

impl<'a> Listing<'a> {
    /// Each of `starts` that has no symbol gets a label too.
    pub fn new(binary: &'a Binary<'a>, starts: &[u32]) -> Self {
        let is_code =
            |address| binary.region_at(address).is_some_and(|it| binary.regions[it].is_executable);
        let named = binary.symbols.iter().filter(|it| !it.name.is_empty());
        let mut labels: Vec<Label> = named
            .filter_map(|it| {
                Some(Label {
                    address: it.address.filter(|&it| is_code(it))?,
                    name: it.name.clone(),
                })
            })
            .collect();
        let named: FxHashSet<u32> = labels.iter().map(|it| it.address).collect();
        for &address in starts.iter().filter(|it| !named.contains(it)) {
            labels.push(Label { address, name: binary.made_up_name("function", address) });
        }
        labels.sort();
        labels.dedup();
        let mut relocations = binary.relocations.clone();
        relocations.sort_by_key(|it| it.place);
        Self { binary, labels, relocations }
    }

    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        self.runs_in(0..u32::MAX)
    }

    /// Those between two addresses of the file's image.
    pub fn runs_in(&self, bounds: Range<u32>) -> impl Iterator<Item = Run<'_>> {
        let decoder = Decoder::for_version(self.binary.version);
        self.binary.regions.iter().filter(|it| it.is_executable).flat_map(move |region| {
            let shift = if self.binary.kind == Kind::Object { region.address } else { 0 };
            let stored_end = region.address + region.bytes.len() as u32;
            let [mut start, last] =
                [bounds.start, bounds.end].map(|it| it.clamp(region.address, stored_end));
            std::iter::from_fn(move || {
                let ahead = &self.labels[self.labels.partition_point(|it| it.address < start)..];
                let (labels, rest) =
                    ahead.split_at(ahead.partition_point(|it| it.address == start));
                let end = rest.first().map_or(last, |it| it.address.min(last));
                let bytes = &region.bytes
                    [(start - region.address) as usize..(end - region.address) as usize];
                let (starts_region, address) = (start == region.address, start - shift);
                start = end;
                (!bytes.is_empty()).then_some(Run {
                    region,
                    starts_region,
                    labels,
                    address,
                    bytes,
                    shift,
                    decoder,
                })
            })
        })
    }

    /// Tells the symbols that a packet's relocations name, or else those that it branches to, each
    /// with the distance from it.
    pub fn mentions(&self, run: &Run, packet: &Packet, mut tell: impl FnMut(&str, i32)) {
        let mut last = None;
        for instruction in &packet.instructions {
            let place = instruction.address + run.shift;
            let found = match self.relocations.binary_search_by_key(&place, |it| it.place) {
                _ if instruction.entry.is_extender => None,
                Ok(index) => {
                    self.relocated(&self.relocations[index], instruction.address - packet.address)
                }
                Err(_) if instruction.entry.flow.is_none() => None,
                Err(_) => {
                    instruction.target().and_then(|it| self.nearest(it.wrapping_add(run.shift)))
                }
            };
            if let Some((name, offset)) = found.filter(|_| found != last) {
                tell(name, offset);
                last = found;
            }
        }
    }

    /// `depth` is the distance of the relocation's word from the start of its packet.
    fn relocated(&self, relocation: &Relocation, depth: u32) -> Option<(&str, i32)> {
        let extra = if crate::image::counts_from_packet(relocation.kind) { depth } else { 0 };
        let symbol = &self.binary.symbols[relocation.symbol?];
        let section = || Some(&*self.binary.regions[self.binary.region_at(symbol.address?)?].name);
        Some((
            if symbol.name.is_empty() { section()? } else { &symbol.name },
            relocation.addend.wrapping_sub_unsigned(extra),
        ))
    }

    fn nearest(&self, address: u32) -> Option<(&str, i32)> {
        let label =
            &self.labels[self.labels.partition_point(|it| it.address <= address).checked_sub(1)?];
        let is_near = self.binary.region_at(label.address) == self.binary.region_at(address);
        is_near.then(|| (&*label.name, (address - label.address) as i32))
    }
}

impl Run<'_> {
    /// Shows each item in turn. After bytes that are no packet, decoding picks up again.
    pub fn visit<E>(&self, mut show: impl FnMut(Item) -> Result<(), E>) -> Result<(), E> {
        let (mut packet, mut rest, mut address) = (Packet::default(), self.bytes, self.address);
        while !rest.is_empty() {
            let decoded = self.decoder.decode_into(rest, address, &mut packet);
            let size = if decoded.is_ok() { packet.size as usize } else { invalid_size(rest) };
            let (bytes, after) = rest.split_at(size);
            show(Item { address, bytes, packet: decoded.map(|()| &packet) })?;
            (rest, address) = (after, address + size as u32);
        }
        Ok(())
    }
}
