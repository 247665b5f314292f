//! Finds the functions of a file, with or without symbols.
//!
//! Symbols, the entry and the targets of calls are sure starts. Code that none of those reach starts
//! a function if it follows one, makes a frame, or has its address mentioned.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unkern_container::SymbolKind;
use unkern_container::hexagon::{Kind, Region, Symbol};
use unkern_ir::work;
use unkern_passes::recover::Callee;

use super::flow::{Body, Next};
use super::lift::Scene;
use super::mention::Mention;
use super::outline::Outline;
use super::switch;
use crate::decoder::ends_packet;
use crate::{Flow, Image, MAX_PACKET_BYTES, Opcode, Packet, invalid_size};

/// The packets that must decode before a call, for it to be more than a chance in data.
const LEAST_RUN: usize = 2;
/// A function is lifted to find its switches, and again if it turns out to have other bounds.
const MAX_LIFTS: usize = 4;

pub(super) struct Routine<'a> {
    pub address: u32,
    pub symbol: Option<&'a Symbol>,
    pub body: Body,
}

pub(super) struct Found<'a> {
    /// In order of address.
    pub routines: Vec<Arc<Routine<'a>>>,
    /// The addresses in the immediates of all that decodes, and in sections of data.
    pub mentions: Vec<Mention>,
    /// Those, and the ones that data among the code holds, in order.
    pub pointed: Vec<u32>,
}

struct Finder<'a, 's> {
    scene: &'s Scene<'s>,
    image: &'a Image<'a>,
    symbols: BTreeMap<u32, &'a Symbol>,
    starts: BTreeSet<u32>,
    pointed: Vec<u32>,
    bodies: BTreeMap<u32, Body>,
    /// What has been traced ahead of time, by the bounds that it was traced in.
    ahead: FxHashMap<Range<u32>, Body>,
}

fn has_functions(region: &&Region) -> bool {
    region.is_executable && region.name != ".plt"
}

pub(super) fn find<'a>(image: &'a Image<'a>, scene: &Scene, given: &[u32]) -> Found<'a> {
    let code_bytes = image.binary.regions.iter().filter(has_functions).map(|it| it.bytes.len());
    work::grant(MAX_LIFTS * code_bytes.sum::<usize>(), work::PER_CODE_BYTE);
    let mut symbols = BTreeMap::<u32, &Symbol>::new();
    let rank = |it: &Symbol| (it.kind == SymbolKind::Function, it.is_global, !it.is_weak);
    for symbol in image.binary.symbols.iter().filter(|it| !it.name.is_empty()) {
        let is_start = symbol.kind == SymbolKind::Function
            || (symbol.kind == SymbolKind::Label && symbol.is_global);
        if let Some(address) = symbol.address.filter(|&it| is_start && image.outline(it).is_some())
        {
            let best = symbols.entry(address).or_insert(symbol);
            *best = if rank(symbol) > rank(best) { symbol } else { best };
        }
    }
    let sure = symbols.keys().chain(given).chain(&image.binary.entry).copied();
    let sure = sure.chain(image.hooks().into_iter().map(|it| it.1));
    let starts = sure.filter(|&it| image.outline(it).is_some()).collect();
    let (pointed, bodies, ahead) = Default::default();
    let mut finder = Finder { scene, image, symbols, starts, pointed, bodies, ahead };
    let mut mentions = Vec::new();
    for region in &image.binary.regions {
        if has_functions(&region) {
            finder.sweep(region, &mut mentions);
        }
        // Without sections, data may share a segment with code.
        if !region.is_executable {
            mentions.extend(image.mentions_in(region).map(|it| it.1));
        } else if matches!(image.binary.kind, Kind::Firmware | Kind::Raw) {
            finder.pointed.extend(image.mentions_in(region).map(|it| it.1.address));
        }
    }
    finder.pointed.extend(mentions.iter().map(|it| it.address));
    finder.pointed.sort_unstable();
    finder.pointed.dedup();
    let sure = Vec::from_iter(finder.starts.iter().copied());
    finder.ahead = work::map_in_parallel(sure.into_iter(), |it| finder.trace_ahead(it))
        .into_iter()
        .flatten()
        .collect();
    image.binary.regions.iter().filter(has_functions).for_each(|region| finder.cover(region));
    while let Some(&start) = finder.starts.iter().find(|it| !finder.bodies.contains_key(it)) {
        finder
            .starts
            .range(start..)
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| finder.follow(it));
    }
    let Finder { symbols, bodies, pointed, .. } = finder;
    let routine =
        |(address, body)| Routine { address, symbol: symbols.get(&address).copied(), body };
    Found { routines: bodies.into_iter().map(routine).map(Arc::new).collect(), mentions, pointed }
}

impl Finder<'_, '_> {
    /// Goes through a region from end to end, for the addresses and the calls in it.
    fn sweep(&mut self, region: &Region, mentions: &mut Vec<Mention>) {
        let (image, bytes, mut packet) = (self.image, &*region.bytes, Packet::default());
        // The parse bits alone say where packets end, and few packets are worth decoding.
        let has_marks = image.marked_in(region.address..region.end()).next().is_some();
        let is_wanted = |it: &&Opcode| {
            it.name.starts_with("J2_call") && !it.name.starts_with("J2_callr")
                || it.name == "C4_addipc"
                || it.name == "A4_ext" && !image.is_relocatable()
        };
        let wanted =
            Vec::from_iter(Opcode::all().iter().filter(is_wanted).map(|it| (it.mask, it.bits)));
        let may_start_so =
            |top: usize| wanted.iter().any(|it| top as u32 & it.0 >> 24 == it.1 >> 24);
        let by_top_byte: [bool; 256] = std::array::from_fn(may_start_so);
        let may_matter = |word: &[u8; 4]| {
            by_top_byte[usize::from(word[3])]
                && wanted.iter().any(|it| u32::from_le_bytes(*word) & it.0 == it.1)
        };
        let decode = |offset: usize, packet: &mut Packet| {
            image
                .decoder
                .decode_into(&bytes[offset..], region.address + offset as u32, packet)
                .is_ok()
        };
        let (mut calls, mut offset, mut before) = (Vec::new(), 0, [None; LEAST_RUN]);
        while offset < bytes.len() {
            let size = invalid_size(&bytes[offset..]);
            let words = bytes[offset..][..size].as_chunks().0;
            if (has_marks || words.iter().any(may_matter)) && decode(offset, &mut packet) {
                mentions.extend(image.mentions(&packet));
                let own = packet.instructions.iter().filter(|it| it.flow() == Some(Flow::Call));
                calls.extend(own.filter_map(|it| Some((it.target()?, before))));
            }
            before.copy_within(..LEAST_RUN - 1, 1);
            (before[0], offset) = (Some(offset as u32), offset + size);
        }
        calls.sort_unstable_by_key(|it| it.0);
        let mut is_run = |before: &[Option<u32>]| {
            before.iter().flatten().all(|&it| decode(it as usize, &mut packet))
        };
        let called = calls.chunk_by(|a, b| a.0 == b.0).filter(|calls| {
            let target = calls[0].0;
            !self.starts.contains(&target)
                && self.may_start(target)
                && calls.iter().any(|it| is_run(&it.1))
        });
        let targets = Vec::from_iter(called.map(|calls| calls[0].0));
        self.starts.extend(targets);
    }

    /// The end of the function that a symbol says an address is in.
    fn known_end(&self, address: u32) -> Option<u32> {
        let (start, symbol) = self.symbols.range(..=address).next_back()?;
        Some(start.saturating_add(symbol.size)).filter(|&end| address < end)
    }

    /// Whether a packet starts here, and the one before it does not run into it.
    fn may_start(&self, address: u32) -> bool {
        let image = self.image;
        let is_free = image.region(address).is_some_and(|it| has_functions(&it))
            && self.known_end(address).is_none();
        let Some(own) = image.outline(address).filter(|_| is_free) else { return false };
        let ends_packet = |at: u32| image.word(at).is_none_or(ends_packet);
        let before = |words: u32| address.wrapping_sub(4 * words);
        let words = (1..=MAX_PACKET_BYTES as u32 / 4).find(|&it| ends_packet(before(it + 1)));
        let is_closed = |it: Outline| it.is_padding || it.branches().any(|it| !it.is_conditional);
        own.makes_frame
            || (ends_packet(before(1))
                && words.and_then(|it| image.outline(before(it))).is_none_or(is_closed))
    }

    fn bounds(&self, start: u32) -> Range<u32> {
        let region = self.image.region(start).map_or(start, Region::end);
        start..self.starts.range(start + 1..).next().map_or(region, |&it| it.min(region))
    }

    fn trace_in(&self, bounds: Range<u32>) -> Body {
        let has_end = self.symbols.get(&bounds.start).is_some_and(|it| it.size > 0);
        switch::trace(self.scene, bounds, &self.pointed, has_end)
    }

    fn trace(&mut self, start: u32) -> Body {
        let bounds = self.bounds(start);
        self.ahead.remove(&bounds).unwrap_or_else(|| self.trace_in(bounds))
    }

    /// A function, and those that seem to follow it before the next sure start. Tracing is most of the
    /// work and needs no order, so threads do it for `cover`, which then decides.
    fn trace_ahead(&self, start: u32) -> Vec<(Range<u32>, Body)> {
        let (mut traced, mut bounds) = (Vec::new(), self.bounds(start));
        loop {
            let body = self.trace_in(bounds.clone());
            let end = body.end.max(self.known_end(bounds.start).unwrap_or(0));
            let is_last = end <= bounds.start || !self.is_plausible(&body);
            traced.push((bounds.clone(), body));
            bounds.start = self.image.skip_padding(end, bounds.end);
            if is_last || bounds.is_empty() || self.image.outline(bounds.start).is_none() {
                return traced;
            }
        }
    }

    fn accept(&mut self, start: u32, body: Body) {
        for callee in body.ways().filter_map(|it| it.callee()) {
            if let Callee::Routine(address) = callee {
                self.starts.insert(address);
            }
        }
        self.starts.insert(start);
        self.bodies.insert(start, body);
    }

    fn follow(&mut self, start: u32) {
        if !self.bodies.contains_key(&start) {
            let body = self.trace(start);
            self.accept(start, body);
        }
    }

    /// Traces the functions of a region in order, and tries what lies between them.
    fn cover(&mut self, region: &Region) {
        let (image, end) = (self.image, region.address + region.bytes.len() as u32);
        let mut address = region.address.checked_next_multiple_of(4).unwrap_or(end);
        let (mut follows_code, mut tried_up_to) = (image.binary.kind != Kind::Firmware, 0);
        while address < end {
            let packet = image.outline(address);
            let is_likely = |packet: &Outline| {
                address >= tried_up_to
                    && !packet.is_padding
                    && (follows_code
                        || packet.makes_frame
                        || (self.pointed.binary_search(&address).is_ok()
                            && self.may_start(address)))
            };
            if self.starts.contains(&address) {
                self.follow(address);
            } else if packet.as_ref().is_some_and(is_likely) {
                let body = self.trace(address);
                match self.is_plausible(&body) {
                    true => self.accept(address, body),
                    // Later candidates in the same run would fail in the same way, and at length.
                    false => tried_up_to = body.nodes[0].last,
                }
            }
            let after = self
                .bodies
                .get(&address)
                .map(|it| it.end.max(self.known_end(address).unwrap_or(0)));
            let is_gap = packet.as_ref().map_or(image.word(address) == Some(0), |it| it.is_padding);
            follows_code = after.is_some() || (follows_code && is_gap);
            let next =
                after.or(packet.map(|it| it.end(address))).unwrap_or(address.saturating_add(4));
            let start = self.starts.range(address + 1..).next().copied();
            address = start.unwrap_or(end).min(next.checked_next_multiple_of(4).unwrap_or(end));
        }
    }

    /// Whether code for which nothing else speaks stays on packets, and ends as a function does.
    fn is_plausible(&self, body: &Body) -> bool {
        let is_odd = |node: &super::flow::Node| {
            node.ways.iter().any(|way| match (way.to, way.callee()) {
                (Next::Lost(_), _) => true,
                (Next::Nowhere, None) => way.action == super::flow::Action::None,
                (_, Some(Callee::Routine(to))) => {
                    let runs_on = self.image.outline(node.last).is_some_and(|it| {
                        it.end(node.last) == to && it.branches().next().is_none()
                    });
                    runs_on || !(self.starts.contains(&to) || self.may_start(to))
                }
                _ => false,
            })
        };
        !body.nodes.iter().any(is_odd)
    }
}
