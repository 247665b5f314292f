//! Notices work-items that meet in memory with nothing to order them.

use rustc_hash::FxHashMap;
use unkern_interp::wave::Tapped;
use unkern_interp::{Access, Observer, WorkItem};
use unkern_ir::{Op, Space};

use super::{Site, Watched};

/// Beyond this many words, the rest of a launch goes unwatched.
const MAX_WATCHED: usize = 1 << 21;
const WORD: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    /// Between lanes of one wave, in local memory. Code that knows of waves may mean that.
    InStep,
    /// Between lanes of one wave, in global memory. Source may not rely on their order.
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

/// The last write, and the first and the last read that nothing has ordered since.
#[derive(Clone, Copy, Default)]
struct History {
    write: Option<Visit>,
    written: u32,
    reads: [Option<Visit>; 2],
}

/// The group, for local memory, and the number of a word.
type Key = (Option<u64>, u64);

/// Most words are only ever accessed whole.
enum Word {
    Whole(History),
    Bytes(Box<[History; WORD as usize]>),
}

pub struct Detector<'a> {
    sites: &'a [Site],
    wave_size: u32,
    /// Whether the compiler knew that a group is one wave, and so left its barriers out.
    is_one_wave: bool,
    epochs: FxHashMap<u64, u32>,
    words: FxHashMap<Key, Word>,
    /// A load for a whole wave is told for every lane. Its tap then says which were active.
    unsettled: Vec<Access>,
    worst: Option<Race>,
    reads_unwritten: bool,
    skips_reads: bool,
    /// If retries are excused: the worst race for each word, or `None` once an atomic has written it.
    by_word: Option<FxHashMap<Key, Option<Race>>>,
}

impl<'a> Detector<'a> {
    pub fn new(watched: &'a Watched) -> Self {
        let (wave_size, kernel) = (watched.program.wave_size(), &watched.program.kernel().kernel);
        let is_one_wave = kernel.as_ref().is_some_and(|it| it.largest_group() <= wave_size);
        let (epochs, words, unsettled) = Default::default();
        Self {
            sites: &watched.sites,
            wave_size,
            is_one_wave,
            epochs,
            words,
            unsettled,
            worst: None,
            reads_unwritten: false,
            skips_reads: false,
            by_word: None,
        }
    }

    /// One that sees only writes.
    pub fn of_writes(watched: &'a Watched) -> Self {
        Self { skips_reads: true, ..Self::new(watched) }
    }

    /// A compare-and-swap loop starts with a harmless plain read. In code that has one, this leaves out
    /// the words that atomics write.
    pub fn without_retries(watched: &'a Watched) -> Self {
        let has_swap =
            watched.program.module().functions.iter().any(|it| it.has_op(Op::CompareSwap));
        Self { by_word: has_swap.then(FxHashMap::default), ..Self::new(watched) }
    }

    /// The worst race, and whether local memory was read before anything had written it.
    pub fn finish(mut self) -> (Option<Race>, bool) {
        self.settle(|_| true);
        (
            self.by_word.map_or(self.worst, |it| it.into_values().max().flatten()),
            self.reads_unwritten,
        )
    }

    fn settle(&mut self, is_real: impl Fn(&Access) -> bool) {
        let mut reads = std::mem::take(&mut self.unsettled);
        reads.drain(..).filter(is_real).for_each(|read| self.note(&read));
        self.unsettled = reads;
    }

    fn note(&mut self, access: &Access) {
        let (item, is_local) = (access.item, access.space == Space::Local);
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
            (!self.is_one_wave).then_some(if is_local { Race::InStep } else { Race::WithinWave })
        };
        let mut record = |key: Key, history: &mut History, bits: u32| {
            self.reads_unwritten |= is_local && !access.is_write && history.write.is_none();
            let rival = history.write.filter(|_| !access.is_write || history.written != bits);
            let mut worst = rival.and_then(race);
            if access.is_write {
                worst = worst.max(history.reads.iter().flatten().filter_map(|&it| race(it)).max());
                (history.write, history.written) = (Some(visit), bits);
            } else if history.reads[0].is_none_or(is_ordered) {
                history.reads[0] = Some(visit);
            } else if history.reads[0] != Some(visit) {
                history.reads[1] = Some(visit);
            }
            self.worst = self.worst.max(worst);
            match &mut self.by_word {
                Some(all) if access.is_write && access.is_coherent => _ = all.insert(key, None),
                Some(all) if worst.is_some() => {
                    all.entry(key).and_modify(|it| *it = it.and((*it).max(worst))).or_insert(worst);
                }
                _ => {}
            }
        };
        let mut offset = 0;
        while offset < u64::from(access.bytes) {
            let (address, bits) = (access.address + offset, (access.value >> (8 * offset)) as u32);
            let key = (is_local.then_some(item.group), address / WORD);
            let word = self.words.entry(key).or_insert(Word::Whole(History::default()));
            offset += match word {
                Word::Whole(history)
                    if address % WORD == 0 && offset + WORD <= access.bytes.into() =>
                {
                    record(key, history, bits);
                    WORD
                }
                Word::Whole(whole) => {
                    let bytes = whole
                        .written
                        .to_le_bytes()
                        .map(|it| History { written: it.into(), ..*whole });
                    *word = Word::Bytes(Box::new(bytes));
                    0
                }
                Word::Bytes(bytes) => {
                    record(key, &mut bytes[(address % WORD) as usize], bits & 0xff);
                    1
                }
            };
        }
    }
}

impl Observer for Detector<'_> {
    fn passed_barrier(&mut self, group: u64) {
        self.settle(|_| true);
        *self.epochs.entry(group).or_default() += 1;
    }

    fn accessed(&mut self, access: &Access) {
        let is_skipped = self.skips_reads && !access.is_write;
        if is_skipped || access.space == Space::Private || self.words.len() > MAX_WATCHED {
            return;
        }
        self.unsettled.push(*access);
        if access.is_write {
            self.settle(|_| true);
        }
    }

    fn tapped(&mut self, op: &mut Tapped) {
        let (is_load, first) = (matches!(self.sites[op.id as usize], Site::Load { .. }), op.first);
        let width = self.wave_size;
        self.settle(|read| {
            let lane = read.item.index.wrapping_sub(first.index);
            !is_load || read.item.group != first.group || lane >= width || op.lanes >> lane & 1 != 0
        });
    }
}
