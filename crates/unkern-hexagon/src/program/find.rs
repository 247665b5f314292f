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

use super::callee::{Callee, is_padding, makes_frame};
use super::flow::{Body, Place, is_transfer};
use super::lift::Scene;
use super::mention::Mention;
use super::switch;
use crate::decoder::ends_packet;
use crate::{Flow, Image, MAX_PACKET_BYTES, Packet, invalid_size};

/// The packets that must decode before a call, for it to be more than a chance in data.
const LEAST_RUN: u32 = 2;
/// What a thread decodes at a time.
const SHARE_WORDS: usize = 1 << 8;
/// A function is lifted to find its switches, and again if it turns out to have other bounds.
const MAX_LIFTS: usize = 4;

pub(super) struct Routine<'a> {
    pub address: u32,
    pub symbol: Option<&'a Symbol>,
    pub body: Body,
}

pub(super) struct Found<'a> {
    /// In order of address.
    pub routines: Arc<[Routine<'a>]>,
    /// The addresses in the immediates of all that decodes.
    pub mentions: Vec<Mention>,
    /// Those, and the ones that data holds, in order.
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
        if let Some(address) = symbol.address.filter(|&it| is_start && image.packet(it).is_some()) {
            let best = symbols.entry(address).or_insert(symbol);
            *best = if rank(symbol) > rank(best) { symbol } else { best };
        }
    }
    let sure = symbols.keys().chain(given).chain(&image.binary.entry).copied();
    let sure = sure.chain(image.hooks().into_iter().map(|it| it.1));
    let starts = sure.filter(|&it| image.packet(it).is_some()).collect();
    let (pointed, bodies, ahead) = Default::default();
    let mut finder = Finder { scene, image, symbols, starts, pointed, bodies, ahead };
    let mut mentions = Vec::new();
    for region in &image.binary.regions {
        if has_functions(&region) {
            finder.sweep(region, &mut mentions);
        }
        // Without sections, data may share a segment with code.
        if !region.is_executable || matches!(image.binary.kind, Kind::Firmware | Kind::Raw) {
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
    Found { routines: bodies.into_iter().map(routine).collect(), mentions, pointed }
}

impl Finder<'_, '_> {
    /// Decodes a region from end to end, for the addresses and the calls in it.
    fn sweep(&mut self, region: &Region, mentions: &mut Vec<Mention>) {
        // Decoding starts anew after a word that ends a packet, whatever came before. So each thread
        // can start at one, a run ahead of its share.
        let words = region.bytes.as_chunks::<4>().0;
        let cut = |(index, chunk): (usize, &[[u8; 4]])| {
            let lasts = chunk.iter().zip(1..).filter(|it| ends_packet(u32::from_le_bytes(*it.0)));
            let mut ends = lasts.map(|(_, count)| 4 * (index * SHARE_WORDS + count));
            Some((ends.next()?, ends.nth(LEAST_RUN as usize - 1)?))
        };
        let mut cuts = vec![(0, 0)];
        cuts.extend(words.chunks(SHARE_WORDS).enumerate().skip(1).filter_map(cut));
        let shares = work::map_in_parallel(0..cuts.len(), |index| {
            let (ahead, start) = cuts[index];
            let end = cuts.get(index + 1).map_or(region.bytes.len(), |it| it.1);
            self.sweep_share(region, ahead, start..end)
        });
        let mut targets = Vec::new();
        for (own, called) in shares {
            mentions.extend(own);
            targets.extend(called);
        }
        targets.sort_unstable();
        targets.dedup();
        targets.retain(|&it| !self.starts.contains(&it) && self.may_start(it));
        self.starts.extend(targets);
    }

    /// The mentions and the targets of calls in some bytes of a region, which is decoded from `offset` on.
    fn sweep_share(
        &self,
        region: &Region,
        mut offset: usize,
        share: Range<usize>,
    ) -> (Vec<Mention>, Vec<u32>) {
        let (image, mut packet) = (self.image, Packet::default());
        let (mut mentions, mut targets, mut run) = (Vec::new(), Vec::new(), LEAST_RUN);
        while offset < share.end {
            let (rest, address) = (&region.bytes[offset..], region.address + offset as u32);
            if image.decoder.decode_into(rest, address, &mut packet).is_err() {
                (offset, run) = (offset + invalid_size(rest), 0);
                continue;
            }
            if offset >= share.start {
                mentions.extend(image.mentions(&packet));
                let calls = packet.instructions.iter().filter(|it| it.flow() == Some(Flow::Call));
                targets.extend(calls.filter_map(|it| it.target()).filter(|_| run >= LEAST_RUN));
            }
            (offset, run) = (offset + packet.size as usize, run + 1);
        }
        (mentions, targets)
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
        let Some(own) = image.packet(address).filter(|_| is_free) else { return false };
        let ends_packet = |at: u32| image.word(at).is_none_or(ends_packet);
        let before = |words: u32| address.wrapping_sub(4 * words);
        let words = (1..=MAX_PACKET_BYTES as u32 / 4).find(|&it| ends_packet(before(it + 1)));
        let is_closed = |it: Packet| {
            is_padding(&it)
                || it.instructions.iter().any(|it| is_transfer(it) && !it.is_conditional())
        };
        makes_frame(&own)
            || (ends_packet(before(1))
                && words.and_then(|it| image.packet(before(it))).is_none_or(is_closed))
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
            let mut later = self.image.packets(end).take_while(|it| it.address < bounds.end);
            match later.find(|it| !is_padding(it)).filter(|_| !is_last) {
                Some(next) => bounds.start = next.address,
                None => return traced,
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
            let packet = image.packet(address);
            let is_likely = |packet: &Packet| {
                address >= tried_up_to
                    && !is_padding(packet)
                    && (follows_code
                        || makes_frame(packet)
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
            let is_gap = packet.as_ref().map_or(image.word(address) == Some(0), is_padding);
            follows_code = after.is_some() || (follows_code && is_gap);
            let next = after.or(packet.map(|it| it.end())).unwrap_or(address.saturating_add(4));
            let start = self.starts.range(address + 1..).next().copied();
            address = start.unwrap_or(end).min(next.checked_next_multiple_of(4).unwrap_or(end));
        }
    }

    /// Whether code for which nothing else speaks stays on packets, and ends as a function does.
    fn is_plausible(&self, body: &Body) -> bool {
        let is_odd = |node: &super::flow::Node| {
            node.ways.iter().any(|way| match (way.to, way.callee()) {
                (Place::Lost(_), _) => true,
                (Place::Nowhere, None) => way.action == super::flow::Action::None,
                (_, Some(Callee::Routine(to))) => {
                    let runs_on = self.image.packet(node.last).is_some_and(|it| {
                        it.end() == to && !it.instructions.iter().any(is_transfer)
                    });
                    runs_on || !(self.starts.contains(&to) || self.may_start(to))
                }
                _ => false,
            })
        };
        !body.nodes.iter().any(is_odd)
    }
}
