//! Finds the joins at which a wave's lock-step orders the accesses of different lanes.
//!
//! A barrier that the compiler dropped leaves `if (c) store; if (!c) load`. A jump past the join
//! between those would make them the arms of one branch, which have no order. So such a join stays
//! until the barriers are back.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use unkern_ir::cfg::{Cfg, post_dominators};
use unkern_ir::{Block, Exit, Function, InstData, Op, Space, Value, work};

use crate::Context;
use crate::analysis::divergence::Among;
use crate::memory::is_access;

pub(super) struct LockStep<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    /// In a larger group, only a store to local memory and a later load can be an exchange.
    is_one_wave: bool,
    rejoins: Option<SecondaryMap<Block, Option<Block>>>,
}

fn writes(data: &InstData) -> bool {
    !matches!(data.op, Op::Load { .. })
}

impl<'a> LockStep<'a> {
    /// `None` unless the function is a wave's code.
    pub fn new(function: &'a Function, cfg: &'a Cfg, context: &Context) -> Option<Self> {
        let (group, wave) = (function.kernel.as_ref()?.largest_group(), function.wave_size?);
        let is_one_wave = group <= wave;
        (!context.module.is_typed && group > 1).then_some(Self {
            function,
            cfg,
            is_one_wave,
            rejoins: None,
        })
    }

    fn is_local(&self, data: &InstData) -> bool {
        self.function.ty(data.args[0]).space() == Some(Space::Local)
    }

    /// The accesses to shared memory in the blocks that a walk reaches before `end`.
    fn accesses(
        &self,
        start: Block,
        end: Option<Block>,
        next: impl Fn(Block) -> Vec<Block>,
    ) -> Vec<&'a InstData> {
        let (mut found, mut seen, mut work) = (Vec::new(), FxHashSet::default(), next(start));
        while let Some(block) = work.pop() {
            if Some(block) != end && seen.insert(block) {
                let insts = &self.function.blocks[block].insts;
                work::spend(insts.len() / 8 + 1);
                found.extend(
                    insts.iter().map(|&it| &self.function.insts[it]).filter(|it| is_access(it.op)),
                );
                work.extend(next(block));
            }
        }
        found.retain(|it| match self.function.ty(it.args[0]).space() {
            Some(Space::Global | Space::Generic) => self.is_one_wave,
            space => space == Some(Space::Local),
        });
        found
    }

    /// The pointer parameters that go into an address; all of them if one is loaded.
    fn buffers(&self, data: &InstData) -> u128 {
        let (function, cfg) = (self.function, self.cfg);
        let (mut found, mut seen, mut work) = (0, FxHashSet::default(), vec![data.args[0]]);
        while let Some(value) = work.pop() {
            work::spend(1);
            let place = |block: Block| {
                function.blocks[block].params.iter().position(|&it: &Value| it == value)
            };
            match (function.block_of(value), function.pure_inst_of(value)) {
                _ if !seen.insert(value) => {}
                (Some(block), _) if block == function.entry() => {
                    let is_pointer = function.ty(value).space().is_some();
                    found |= place(block).filter(|_| is_pointer).map_or(0, |it| 1 << (it % 128));
                }
                (Some(block), _) if let Some(at) = place(block) => {
                    work.extend(cfg.incoming(block).iter().map(|it| it.args(function)[at]));
                }
                (_, Some(inst)) => work.extend(&function.insts[inst].args),
                _ => {}
            }
        }
        if found == 0 { u128::MAX } else { found }
    }

    /// Whether lanes meet here between accesses of which one may see another, and then part again.
    pub fn orders(&mut self, join: Block, context: &mut Context) -> bool {
        let (function, cfg) = (self.function, self.cfg);
        let Exit::Branch(condition, _) = function.blocks[join].exit else { return false };
        let mut earlier = self.accesses(join, cfg.immediate_dominator(join), |block| {
            let edges = cfg.incoming(block).iter().filter(|it| !cfg.is_retreating(it.from, block));
            edges.map(|it| it.from).collect()
        });
        earlier.retain(|it| self.is_one_wave || matches!(it.op, Op::Store { .. }));
        if earlier.is_empty() {
            return false;
        }
        let end = self.rejoins.get_or_insert_with(|| post_dominators(function, cfg))[join];
        let mut later = self.accesses(join, end, |block| {
            function.successors(block).filter(|&it| !cfg.is_retreating(block, it)).collect()
        });
        later.retain(|it| self.is_one_wave || !writes(it));
        // What is touched and what is written: local memory as a whole, and each buffer.
        let summary = |accesses: &[&InstData]| {
            let mut all = [[0; 2]; 2];
            for data in accesses {
                let is_local = self.is_local(data);
                let (own, touched) = (
                    &mut all[usize::from(is_local)],
                    if is_local { 1 } else { self.buffers(data) },
                );
                own[0] |= touched;
                own[1] |= if writes(data) { touched } else { 0 };
            }
            all
        };
        let clash = |(a, b): ([u128; 2], [u128; 2])| a[0] & b[1] | a[1] & b[0] != 0;
        !later.is_empty()
            && summary(&earlier).into_iter().zip(summary(&later)).any(clash)
            && !context.divergence(function, Among::Wave).is_uniform(condition)
    }
}
