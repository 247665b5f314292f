//! Shadow memory, for `data-access` and `memory-map`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_interp::Made;
use unkern_interp::program::{Region, Site};
use unkern_ir::Space;

use super::hazards::Object;
use super::{Earlier, Located, Locator};
use crate::{Board, Kind};

const PAGE: u64 = 64;

/// Some kinds of step, each with the last step of its kind.
pub type Latest<T> = SmallVec<[(T, u64); 1]>;

pub fn renew<T: PartialEq>(latest: &mut Latest<T>, what: T, step: u64) {
    match latest.iter_mut().find(|entry| entry.0 == what) {
        Some(entry) => entry.1 = step,
        None => latest.push((what, step)),
    }
}

#[derive(Default)]
struct Byte {
    /// The last step that wrote it.
    written: u64,
    /// The reads that a write would make hazards of.
    reads: Latest<Site>,
}

/// A global, a local or a block. What happened at its address before it was made does not count.
struct Owner {
    object: Object,
    end: u64,
    made: u64,
    /// The accesses to a block.
    touches: Latest<(&'static str, Site)>,
}

pub struct Shadow {
    pages: FxHashMap<u64, Box<[Byte; PAGE as usize]>>,
    /// By their first addresses.
    owners: BTreeMap<u64, Owner>,
    /// What the block from each site is called.
    block_names: FxHashMap<Site, Object>,
}

impl Shadow {
    pub fn new(board: &Board, located: &mut Located) -> Self {
        let globals = board.program.module().globals.iter().zip(board.program.global_addresses());
        let owner = |(global, &address): (&unkern_ir::Global, &u64)| {
            let object = located.object(if global.variable.name.is_empty() {
                &global.name
            } else {
                &global.variable.name
            });
            (address, Owner { object, end: address + global.size, made: 0, touches: Latest::new() })
        };
        let owners = globals.filter(|it| it.0.space != Space::Constant).map(owner).collect();
        Self { pages: FxHashMap::default(), owners, block_names: FxHashMap::default() }
    }

    fn owner(&mut self, address: u64) -> Option<&mut Owner> {
        self.owners
            .range_mut(..=address)
            .next_back()
            .map(|it| it.1)
            .filter(|owner| address < owner.end)
    }

    fn each_byte(&mut self, mut address: u64, bytes: u64, mut visit: impl FnMut(&mut Byte)) {
        let end = address + bytes;
        while address < end {
            let page = self
                .pages
                .entry(address / PAGE)
                .or_insert_with(|| Box::new(std::array::from_fn(|_| Byte::default())));
            let count = (end - address).min(PAGE - address % PAGE);
            page[(address % PAGE) as usize..][..count as usize].iter_mut().for_each(&mut visit);
            address += count;
        }
    }
}

impl Locator<'_> {
    pub(super) fn note_making(&mut self, made: Made, address: u64, bytes: u64) {
        let object = match made {
            Made::Local(name) => self.located.object(name),
            Made::Block => *self.memory.block_names.entry(self.site).or_insert_with(|| {
                self.located.object(&format!("heap@{}", self.board.program.locate(self.site).line))
            }),
        };
        self.memory
            .owners
            .extract_if(address + 1..address + bytes.max(1), |_, _| true)
            .for_each(drop);
        self.memory.owners.insert(
            address,
            Owner { object, end: address + bytes, made: self.step, touches: Latest::new() },
        );
    }

    /// Notes an access to a block, and gives the owner, unless that is newer than the window.
    fn touch(&mut self, op: &'static str, address: u64) -> Option<(Object, u64)> {
        let (is_block, step, site) =
            (self.board.program.region(address) == Region::Heap, self.step, self.site);
        let newest = if self.is_static() { self.window.0 } else { step };
        let owner = self.memory.owner(address).filter(|owner| owner.made < newest)?;
        if is_block {
            renew(&mut owner.touches, (op, site), step);
        }
        Some((owner.object, owner.made))
    }

    pub(super) fn note_read(&mut self, address: u64, bytes: u64) {
        if self.touch("read", address).is_none() {
            return;
        }
        self.remember(Earlier::Read { address, bytes });
        // In dynamic mode a window can begin after any write.
        let (step, site, start) =
            (self.step, self.site, if self.is_static() { self.window.0 } else { u64::MAX });
        self.memory.each_byte(address, bytes, |byte| {
            if byte.written < start {
                renew(&mut byte.reads, site, step);
            }
        });
    }

    pub(super) fn note_write(&mut self, address: u64, bytes: u64) {
        let Some((object, made)) = self.touch("write", address) else { return };
        self.remember(Earlier::Write { address });
        self.note_write_after_inputs();
        let (step, earliest) = (self.step, self.earliest().max(made + 1));
        let mut reads: SmallVec<[(&str, Site); 4]> = SmallVec::new();
        self.memory.each_byte(address, bytes, |byte| {
            byte.written = step;
            for &(site, _) in byte.reads.iter().filter(|read| read.1 >= earliest) {
                if !reads.iter().any(|known| known.1 == site) {
                    reads.push(("read", site));
                }
            }
        });
        if !reads.is_empty() {
            self.pair(Kind::DataAccess, object, &reads, "write", |step, earlier| {
                matches!(earlier, Earlier::Read { address: start, bytes: length } if step > made && start < address + bytes && address < start + length)
            });
        }
    }

    pub(super) fn note_free(&mut self, address: u64) {
        let (Some(Owner { object, end, made, touches }), earliest) =
            (self.memory.owners.remove(&address), self.earliest())
        else {
            return;
        };
        if !self.was_live(made) || earliest > self.step {
            return;
        }
        // Freeing is itself an A.
        self.remember(Earlier::Write { address });
        let earlier: Vec<_> =
            touches.into_iter().filter(|touch| touch.1 >= earliest).map(|touch| touch.0).collect();
        self.pair(Kind::MemoryMap, object, &earlier, "free", |step, earlier| {
            matches!(earlier, Earlier::Read { address: at, .. } | Earlier::Write { address: at } if step > made && (address..=end).contains(&at))
        });
    }
}
