//! Common subexpression elimination by hash-consing: one pure op stands for all equal ones.
//!
//! The table outlasts a pass, with the known bits and the graph, so that an edit costs little for what
//! it leaves alone.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHasher;

use crate::cfg::Cfg;
use crate::{Function, Inst, Op, Type, Value};

/// The pure ops that stand for all equal ones, and the last graph analysis. Entries are checked
/// against the function when they are used, so changing it by other means is safe.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memo {
    /// An open-addressed table of keys and instructions.
    slots: Vec<(Key, u32)>,
    used: usize,
    /// The key under which each instruction is in the table.
    keys: Vec<Key>,
    /// The bits of each value that are certainly zero.
    zeros: Vec<u64>,
    cfg: Option<Arc<Cfg>>,
}

/// It is no part of what a function says.
impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The hash of an op and its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(u32);

const VACANT: Key = Key(0);

impl Key {
    #[inline]
    pub fn of(op: Op, args: &[Value]) -> Self {
        const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
        let number = |value: Value| u64::from(value.as_u32());
        let operands = match *args {
            [] => {
                let mut hasher = FxHasher::default();
                op.hash(&mut hasher);
                hasher.finish()
            }
            [a] => number(a),
            // Either order gives the same key, for the ops that commute.
            [a, b] => number(a.min(b)) << 24 ^ number(a.max(b)),
            _ => args.iter().fold(0, |hash: u64, &arg| hash.wrapping_mul(MIX) ^ number(arg)),
        };
        let hash = (operands.wrapping_mul(MIX) ^ op.index() as u64).wrapping_mul(MIX);
        Self((hash >> 32) as u32 | 1 << 31)
    }
}

impl Memo {
    #[inline]
    pub(crate) fn forget(&mut self, inst: Inst) {
        if let Some(key) = self.keys.get_mut(inst.index()) {
            *key = VACANT;
        }
    }

    fn insert(&mut self, key: Key, inst: u32) {
        let mask = self.slots.len() - 1;
        let mut place = key.0 as usize & mask;
        while self.slots[place].0 != VACANT {
            place = (place + 1) & mask;
        }
        self.slots[place] = (key, inst);
        self.used += 1;
    }

    #[cold]
    fn grow(&mut self, insts: usize) {
        let size = (3 * insts.max(64)).next_power_of_two();
        (self.slots, self.used) = (vec![(VACANT, 0); size], 0);
        for inst in 0..self.keys.len() {
            if self.keys[inst] != VACANT {
                self.insert(self.keys[inst], inst as u32);
            }
        }
    }
}

impl Function {
    /// The instruction in the table that computes this. It need not stand in a block.
    #[inline]
    pub fn cse_lookup(&self, key: Key, op: Op, ty: Type, args: &[Value]) -> Option<Inst> {
        let mask = self.memo.slots.len().checked_sub(1)?;
        let mut place = key.0 as usize & mask;
        loop {
            let (found, inst) = self.memo.slots[place];
            if found == VACANT {
                return None;
            } else if found == key && self.memo.keys[inst as usize] == key {
                let data = &self.insts[Inst::from_u32(inst)];
                let has_args = match (&data.args[..], args) {
                    (&[a, b], &[c, d]) => {
                        (a, b) == (c, d) || (a, b) == (d, c) && op.info().commutative
                    }
                    (own, _) => own.iter().eq(args),
                };
                if has_args && data.op == op && self.ty(data.results[0]) == ty {
                    return Some(Inst::from_u32(inst));
                }
            }
            place = (place + 1) & mask;
        }
    }

    /// Lets a pure instruction stand for all equal ones.
    #[inline]
    pub fn cse_insert(&mut self, key: Key, inst: Inst) {
        let memo = &mut self.memo;
        if inst.index() >= memo.keys.len() {
            memo.keys.resize(self.insts.len() * 3 / 2 + 64, VACANT);
        }
        if 2 * memo.used >= memo.slots.len() {
            memo.grow(self.insts.len());
        }
        memo.keys[inst.index()] = key;
        memo.insert(key, inst.as_u32());
    }

    #[inline]
    pub fn cse_remove(&mut self, inst: Inst) {
        self.memo.forget(inst);
    }

    #[inline]
    pub fn cse_contains(&self, inst: Inst) -> bool {
        self.memo.keys.get(inst.index()).is_some_and(|&key| key != VACANT)
    }

    /// Removes the instructions for which, in order, `keeps` says no.
    #[inline]
    pub fn cse_retain(&mut self, keeps: impl Iterator<Item = bool>) {
        let keys = self.memo.keys.iter_mut().zip(keeps);
        keys.for_each(|(key, stays)| *key = if stays { *key } else { VACANT });
    }

    pub fn cse_clear(&mut self) {
        self.memo.slots.fill((VACANT, 0));
        self.memo.keys.clear();
        self.memo.used = 0;
    }

    pub fn cse_is_filled(&self) -> bool {
        self.memo.used > 0
    }

    /// Among a value's low 64 bits, those that were noted to be zero.
    #[inline]
    pub fn zeros(&self, value: Value) -> u64 {
        self.memo.zeros.get(value.index()).copied().unwrap_or(0)
    }

    #[inline]
    pub fn note_zeros(&mut self, value: Value, zeros: u64) {
        if value.index() >= self.memo.zeros.len() {
            self.memo.zeros.resize(self.value_count() * 3 / 2 + 64, 0);
        }
        self.memo.zeros[value.index()] = zeros;
    }

    /// The analysis of the graph, which is made again only if an edge has changed.
    pub fn cfg(&mut self) -> Arc<Cfg> {
        let cfg = self.current_cfg();
        self.memo.cfg.insert(cfg).clone()
    }

    /// The same, without remembering a new one.
    pub fn current_cfg(&self) -> Arc<Cfg> {
        let current = self.memo.cfg.clone().filter(|cfg| cfg.describes(self));
        current.unwrap_or_else(|| Arc::new(Cfg::new(self)))
    }
}
