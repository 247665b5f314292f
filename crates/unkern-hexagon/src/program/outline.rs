//! What finding functions needs to know of a packet, without its operands.
//!
//! An outline depends only on the packet's words, as its targets are distances. Compilers emit the same
//! packets again and again, and the tracer looks at many twice, so each thread keeps the latest.

use std::cell::RefCell;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::callee::may_spill;
use super::effects::{Habits, PacketEffects, summarise};
use crate::decoder::ends_packet;
use crate::{Flow, Image, Instruction, MAX_PACKET_BYTES, Packet};

const CACHED_OUTLINES: usize = 1 << 11;

#[derive(Clone, Copy)]
pub(super) struct Branch {
    /// `Jump` and `Call` have a `distance`.
    pub flow: Flow,
    pub is_conditional: bool,
    pub distance: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Outline {
    pub size: u8,
    pub ends_loop: [bool; 2],
    /// The distance to the first packet of each hardware loop that it sets up.
    pub loop_starts: [Option<u32>; 2],
    /// Its jumps, calls, returns and traps, in order.
    branches: [Option<Branch>; 5],
    pub is_padding: bool,
    pub leaves_exception: bool,
    /// Whether it may be part of a routine that saves or restores registers.
    pub may_spill: bool,
    pub makes_frame: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PacketSummary {
    pub outline: Outline,
    pub effects: PacketEffects,
    pub habits: Habits,
}

/// The version of the processor, and the words of a packet.
type Key = (u32, [u32; MAX_PACKET_BYTES / 4]);

/// The keys lie apart, so that a miss reads little memory.
struct Cache {
    keys: Vec<Option<Key>>,
    summaries: Vec<PacketSummary>,
    packet: Packet,
    /// The index of the region that was last looked in.
    region: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::new(Cache {
        keys: vec![None; CACHED_OUTLINES],
        summaries: vec![PacketSummary::default(); CACHED_OUTLINES],
        packet: Packet::default(),
 region: 0,
    });
}

impl Outline {
    /// The packet lies at address zero.
    #[inline]
    fn of(packet: &Packet, makes_frame: bool) -> Self {
        let all = || packet.instructions.iter();
        let mut outline = Self {
            size: packet.size as u8,
            ends_loop: packet.ends_loop,
            is_padding: packet.ends_loop == [false; 2] && all().all(|it| it.entry.is_nop),
            may_spill: all().all(may_spill),
            makes_frame,
            ..Self::default()
        };
        let mut branches = outline.branches.iter_mut();
        for (instruction, flow) in all().filter_map(|it: &Instruction| Some((it, it.flow()?))) {
            let (is_conditional, target) = (instruction.is_conditional(), instruction.target());
            match flow {
                Flow::LoopSetup => {
                    let number = usize::from(instruction.opcode().syntax.starts_with("loop1"));
                    outline.loop_starts[number] = target;
                }
                Flow::ExceptionReturn => outline.leaves_exception = true,
                Flow::Trap if !instruction.is("J2_trap0") => {}
                _ => {
                    let is_direct = matches!(flow, Flow::Jump | Flow::Call);
                    let flow =
                        if is_direct && target.is_none() { Flow::IndirectJump } else { flow };
                    let branch = Branch { flow, is_conditional, distance: target.unwrap_or(0) };
                    *branches.next().expect("a packet has at most five instructions") =
                        Some(branch);
                }
            }
        }
        outline
    }

    pub fn branches(&self) -> impl Iterator<Item = Branch> {
        self.branches.iter().map_while(|it| *it)
    }

    /// The address after it, if it lies at this one.
    pub fn end(&self, address: u32) -> u32 {
        address.wrapping_add(self.size.into())
    }
}

impl Image<'_> {
    /// `None` where there is no valid packet.
    pub(super) fn outline(&self, address: u32) -> Option<Outline> {
        self.with_summary(address, |it| it.outline)
    }

    /// `read` may ask for no other.
    #[inline]
    pub(super) fn with_summary<T>(
        &self,
        address: u32,
        read: impl FnOnce(&PacketSummary) -> T,
    ) -> Option<T> {
        CACHE.with_borrow_mut(|cache| self.summary(address, cache).map(read))
    }

    fn summary<'c>(&self, address: u32, cache: &'c mut Cache) -> Option<&'c PacketSummary> {
        let regions = &self.binary.regions;
        if regions.get(cache.region).is_none_or(|it| !(it.address..it.end()).contains(&address)) {
            cache.region = self.binary.region_at(address)?;
        }
        let region = Some(&regions[cache.region])
            .filter(|it| it.is_executable && address.is_multiple_of(4))?;
        let bytes = region.bytes.get((address - region.address) as usize..)?;
        let mut key: Key = (self.binary.version, Default::default());
        let (words, mut has_ended) = (bytes.as_chunks().0, false);
        for (index, word) in key.1.iter_mut().enumerate() {
            *word = words.get(index).filter(|_| !has_ended).map_or(0, |it| u32::from_le_bytes(*it));
            has_ended |= index < words.len() && ends_packet(*word);
        }
        has_ended.then_some(())?;
        let index = FxBuildHasher.hash_one(key) as usize % CACHED_OUTLINES;
        let summary = &mut cache.summaries[index];
        if cache.keys[index] != Some(key) {
            self.decoder.decode_to_run(bytes, 0, &mut cache.packet).ok()?;
            (summary.effects, summary.habits) = summarise(&cache.packet);
            summary.outline = Outline::of(&cache.packet, summary.habits.has_frame);
            cache.keys[index] = Some(key);
        }
        Some(summary)
    }

    /// The first address from this one on that has no padding, or else `end`.
    pub(super) fn skip_padding(&self, mut address: u32, end: u32) -> u32 {
        while address < end
            && let Some(padding) = self.outline(address).filter(|it| it.is_padding)
        {
            address = padding.end(address);
        }
        address.min(end)
    }
}
