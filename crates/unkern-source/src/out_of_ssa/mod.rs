//! Takes a function out of SSA form: which values are written where they are used, and which
//! share a variable.

mod coalescing;
mod inlining;
mod liveness;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, Inst, Value};

/// The most updates that wait behind each other. One that stays early only costs a copy.
const MAX_DELAYED_CHAIN: usize = 32;

pub struct Variables {
    inlined: EntitySet<Inst>,
    /// The instructions of each block that are statements, in order.
    pub statements: SecondaryMap<Block, Vec<Inst>>,
    /// For a value that shares a variable, the one after which that is named.
    leaders: SecondaryMap<Value, Option<Value>>,
}

impl Variables {
    /// A value that `is_short` is written out wherever it is used.
    pub fn new(function: &Function, cfg: &Cfg, is_short: &dyn Fn(Value) -> bool) -> Self {
        let inlined = inlining::choose_inlined(function, cfg, is_short);
        let mut this =
            Self { inlined, statements: function.per_block(), leaders: SecondaryMap::new() };
        for &block in &cfg.order {
            let insts = function.blocks[block].insts.iter().copied();
            let mut statements: Vec<Inst> = insts.filter(|&inst| !this.is_inlined(inst)).collect();
            this.delay_updates(function, block, &mut statements);
            this.statements[block] = statements;
        }
        this.leaders = coalescing::coalesce(function, cfg, &this);
        this
    }

    pub fn is_inlined(&self, inst: Inst) -> bool {
        self.inlined.contains(inst)
    }

    /// The value that stands for all that share this one's variable.
    pub fn leader(&self, value: Value) -> Value {
        self.leaders[value].unwrap_or(value)
    }

    /// Visits each value in the expression for one, from the outside in, with its instruction if
    /// that is written there too.
    pub fn walk(
        &self,
        function: &Function,
        value: Value,
        visit: &mut impl FnMut(Value, Option<Inst>),
    ) {
        let inst = function.inst_of(value).filter(|&inst| self.is_inlined(inst));
        visit(value, inst);
        for &arg in inst.map_or(&[][..], |inst| &function.insts[inst].args) {
            self.walk(function, arg, visit);
        }
    }

    /// Moves the next value of a variable behind the last use of its old one, so they can share it.
    /// A pure statement that reads no memory may stand anywhere before its first use.
    fn delay_updates(&self, function: &Function, block: Block, statements: &mut Vec<Inst>) {
        let edges = function.blocks[block].exit.edges().iter();
        let copies =
            edges.flat_map(|edge| function.blocks[edge.target].params.iter().zip(&edge.args));
        let updates = copies.filter_map(|(&old, &new)| Some((old, new, function.inst_of(new)?)));
        let updates: Vec<_> = updates.filter(|update| !self.is_inlined(update.2)).collect();
        if updates.is_empty() || statements.len() < 2 {
            return;
        }
        let mut readers: FxHashMap<Value, SmallVec<[usize; 4]>> =
            updates.iter().flat_map(|it| [it.0, it.1]).map(|it| (it, SmallVec::new())).collect();
        let mut movable = FxHashMap::default();
        for (index, &inst) in statements.iter().enumerate() {
            let data = &function.insts[inst];
            let mut is_pure = data.op.is_pure();
            for &arg in &data.args {
                self.walk(function, arg, &mut |value, inner| {
                    is_pure &= inner.is_none_or(|inner| function.insts[inner].op.is_pure());
                    readers.get_mut(&value).into_iter().for_each(|it| it.push(index));
                });
            }
            if is_pure && data.results.iter().any(|result| readers.contains_key(result)) {
                movable.insert(inst, index);
            }
        }
        // Statements are in the order of their keys. One that moves gets the key of the one that it
        // follows and a falling number, which puts it right behind that.
        let mut keys: Vec<SmallVec<[u32; 4]>> =
            (0..statements.len() as u32).map(|it| smallvec![it]).collect();
        let mut next_number = u32::MAX;
        for (old, new, inst) in updates.iter().chain(&updates) {
            let last_use = readers[old].iter().map(|&it| &keys[it]).max();
            let Some((&index, last_use)) = movable.get(inst).zip(last_use) else { continue };
            if keys[index] < *last_use
                && last_use.len() <= MAX_DELAYED_CHAIN
                && readers[new].iter().all(|&it| keys[it] > *last_use)
            {
                keys[index] = last_use.iter().copied().chain([next_number]).collect();
                next_number -= 1;
            }
        }
        let mut placed: Vec<_> = keys.iter().zip(statements.drain(..)).collect();
        placed.sort();
        statements.extend(placed.into_iter().map(|(_, inst)| inst));
    }
}
