//! Notices work-items that meet in memory with nothing to order them.

use rustc_hash::FxHashMap;
use unkern_interp::{Access, Observer, WorkItem};
use unkern_ir::Space;

/// Beyond this many bytes, the rest of a launch goes unwatched.
const MAX_WATCHED: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    /// Between lanes of one wave. The hardware runs them in step, but source may not rely on that.
    WithinWave,
    BetweenWaves,
}

#[derive(Clone, Copy, PartialEq)]
struct Visit {
    item: WorkItem,
    /// The barriers that its group had passed.
    epoch: u32,
    is_coherent: bool,
}

/// The last write of a byte, and the first and the last read that nothing has ordered since.
#[derive(Default)]
struct History {
    write: Option<(Visit, u8)>,
    reads: [Option<Visit>; 2],
}

pub struct Detector {
    wave_size: u32,
    /// Whether the compiler knew that a group is one wave, and so left its barriers out.
    is_one_wave: bool,
    epochs: FxHashMap<u64, u32>,
    /// By the group, for local memory, and the address.
    bytes: FxHashMap<(Option<u64>, u64), History>,
    pub worst: Option<Race>,
    /// Whether local memory was read before anything had written it.
    pub reads_unwritten: bool,
    /// The bytes that were written in global memory.
    pub writes: u64,
}

impl Detector {
    pub fn new(wave_size: u32, largest_group: u32) -> Self {
        let (epochs, bytes) = Default::default();
        Self {
            wave_size,
            is_one_wave: largest_group <= wave_size,
            epochs,
            bytes,
            worst: None,
            reads_unwritten: false,
            writes: 0,
        }
    }
}

impl Observer for Detector {
    fn passed_barrier(&mut self, group: u64) {
        *self.epochs.entry(group).or_default() += 1;
    }

    fn accessed(&mut self, access: &Access) {
        let (item, is_local) = (access.item, access.space == Space::Local);
        if access.space == Space::Global && access.is_write {
            self.writes += u64::from(access.bytes);
        }
        if access.space == Space::Private || self.bytes.len() > MAX_WATCHED {
            return;
        }
        let epoch = self.epochs.get(&item.group).copied().unwrap_or(0);
        let visit = Visit { item, epoch, is_coherent: access.is_coherent };
        let is_ordered =
            |earlier: Visit| earlier.item.group == item.group && earlier.epoch != epoch;
        let race = |earlier: Visit| {
            if earlier.item == item
                || is_ordered(earlier)
                || earlier.is_coherent && visit.is_coherent
            {
                return None;
            }
            if earlier.item.group != item.group
                || earlier.item.index / self.wave_size != item.index / self.wave_size
            {
                return Some(Race::BetweenWaves);
            }
            (!is_local && !self.is_one_wave).then_some(Race::WithinWave)
        };
        for (address, byte) in
            (access.address..).zip(access.value.to_le_bytes()).take(access.bytes as usize)
        {
            let history = self.bytes.entry((is_local.then_some(item.group), address)).or_default();
            self.reads_unwritten |= is_local && !access.is_write && history.write.is_none();
            let rival = history.write.filter(|&(_, written)| !access.is_write || written != byte);
            self.worst = self.worst.max(rival.and_then(|(earlier, _)| race(earlier)));
            if access.is_write {
                self.worst =
                    self.worst.max(history.reads.iter().flatten().filter_map(|&it| race(it)).max());
                history.write = Some((visit, byte));
            } else if history.reads[0].is_none_or(is_ordered) {
                history.reads[0] = Some(visit);
            } else if history.reads[0] != Some(visit) {
                history.reads[1] = Some(visit);
            }
        }
    }
}
