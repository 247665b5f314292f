//! Follows a lane that is idle at a test of `exec`, through the wave form.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Incoming;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Def, Exit, Inst, Op, Value, work};

use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

/// How many branches above a test say what holds there.
const MAX_GUARDS: usize = 64;
/// How many ops deep such a test is taken apart. Nested branches make a chain as long as the function.
const MAX_CONJUNCTS: u32 = 24;
/// How many blocks past a test are followed. Beyond them a lane may be anywhere.
const MAX_ONWARD: usize = 48;

/// What a value is for an idle lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Seen {
    Truth(bool),
    /// As it was before the test.
    Old(Value),
    /// As the way from the test computes it.
    New(Value),
}

/// Where an idle lane goes from the test's block, and what it sees there.
#[derive(Clone)]
pub(super) struct Way<'a> {
    pub editor: &'a Editor<'a>,
    uses: &'a Uses,
    /// The tests that are votes, which lead an idle lane where the wave goes.
    heard: &'a FxHashSet<Value>,
    /// Whether this is the wave's way, on which all tests do so.
    follows_wave: bool,
    start: Block,
    /// The RPO number of the last block that is followed.
    horizon: usize,
    /// What is known before the test.
    given: FxHashMap<Value, bool>,
    pub order: Vec<Block>,
    blocks: FxHashSet<Block>,
    /// The edges that it may take, and those that it cannot.
    taken: FxHashSet<(Block, usize)>,
    shunned: FxHashSet<(Block, usize)>,
    /// The header of the loop that it goes round once more.
    pub repeats: Option<Block>,
    /// The edges by which it ends, with their targets.
    pub exits: Vec<(Incoming, Block)>,
    pub effects: Vec<Inst>,
    /// By value, and by whether that is asked for as it was before the test.
    seen: FxHashMap<(Value, bool), Seen>,
    /// What each entry of `seen` has replaced, so that a guess can be taken back.
    trail: Vec<((Value, bool), Option<Seen>)>,
    /// How often each merge is being looked at.
    open: FxHashMap<Value, u32>,
}

impl<'a> Way<'a> {
    /// One for each kind of lane that may be at a block without the `active` bit.
    pub fn all(
        editor: &'a Editor<'a>,
        uses: &'a Uses,
        heard: &'a FxHashSet<Value>,
        active: Value,
        start: Block,
    ) -> Vec<Self> {
        let (function, cfg) = (&*editor.function, &editor.cfg);
        let mut way = Self {
            editor,
            uses,
            heard,
            follows_wave: false,
            start,
            horizon: usize::MAX,
            given: FxHashMap::with_capacity_and_hasher(MAX_GUARDS, Default::default()),
            order: Vec::new(),
            blocks: FxHashSet::default(),
            taken: FxHashSet::default(),
            shunned: FxHashSet::default(),
            repeats: None,
            exits: Vec::new(),
            effects: Vec::new(),
            seen: FxHashMap::default(),
            trail: Vec::new(),
            open: FxHashMap::default(),
        };
        // A work-item gets here only if it was active at the tests on the way.
        let above = std::iter::successors(Some(start), |&block| cfg.immediate_dominator(block));
        for block in above.take(MAX_GUARDS) {
            if let [edge] = cfg.incoming(block)
                && let Exit::Branch(condition, _) = function.blocks[edge.from].exit
                && !heard.contains(&condition)
                && let Some(active) =
                    editor.unary(Op::AnyLane, condition).filter(|_| edge.slot == 0)
            {
                way.assume(active, true, MAX_CONJUNCTS);
            }
        }
        // The lane has just been left out, or was idle before.
        let narrowing = editor.node(active).filter(|it| matches!(it.op, Op::And | Op::Masked));
        let is_exec = |&mask: &Value| {
            let is_guard = |place: &Use| {
                matches!(*place, Use::Operand(inst, index) if {
                    let op = function.insts[inst].op;
                    op.guard_index() == Some(index) || (op, index) == (Op::Masked, 0)
                })
            };
            editor.node(mask).is_none_or(|it| it.op != Op::Masked)
                && uses.of(mask).iter().any(is_guard)
        };
        let mut ways = vec![way];
        if let Some(before) = narrowing.and_then(|it| [it.b, it.a].into_iter().find(is_exec))
            && !matches!(ways[0].see(before, true), Seen::Truth(_))
        {
            ways.push(ways[0].clone());
            ways[0].assume(before, true, MAX_CONJUNCTS);
            ways[1].assume(before, false, MAX_CONJUNCTS);
        }
        ways.retain_mut(|way| {
            way.assume(active, false, MAX_CONJUNCTS);
            !way.given[&active]
        });
        ways
    }

    fn assume(&mut self, value: Value, truth: bool, depth: u32) {
        if self.given.contains_key(&value) {
            return;
        }
        self.given.insert(value, truth);
        self.seen.clear();
        let Some(node) = self.editor.node(value).filter(|_| depth > 0) else { return };
        let is_and = node.op == Op::And || node.op == Op::Masked && self.editor.is(node.c, 0);
        match (node.op, truth) {
            (Op::Not, _) => self.assume(node.a, !truth, depth - 1),
            _ if is_and && truth || node.op == Op::Or && !truth => {
                self.assume(node.a, truth, depth - 1);
                self.assume(node.b, truth, depth - 1);
            }
            _ if is_and => {
                let is_true = |pair: &(Value, Value)| self.see(pair.0, true) == Seen::Truth(true);
                if let Some((_, other)) = node.both_ways().into_iter().find(is_true) {
                    self.assume(other, false, depth - 1);
                }
            }
            _ => {}
        }
    }

    /// Follows one edge of the test, through the blocks that only it leads to. With `enters_merge`,
    /// that is those that its target dominates, whatever else leads there.
    pub fn along(mut self, slot: usize, follows_wave: bool, enters_merge: bool) -> Self {
        self.follows_wave = follows_wave;
        self.seen.clear();
        let (editor, start) = (self.editor, self.start);
        let (cfg, first) = (&editor.cfg, editor.function.blocks[start].exit.edges()[slot].target);
        let header = cfg.loops().innermost(start);
        let stays = |block| header.is_some_and(|it| cfg.loops().contains(it, block));
        let leaves = !stays(editor.function.blocks[start].exit.edges()[1 - slot].target);
        self.repeats = header.filter(|_| stays(first) && leaves);
        let is_private = |it: &Incoming| it.from == start || cfg.dominates(first, it.from);
        let is_own = (enters_merge || cfg.incoming(first).iter().all(is_private))
            && !cfg.dominates(first, start);
        match self.repeats {
            Some(_) => self.walk(&[slot], &stays),
            None => self.walk(&[slot], &|block| is_own && cfg.dominates(first, block)),
        }
        self
    }

    /// Follows one edge of the test, or all that the lane may take, well past the test.
    pub fn onward(mut self, slot: Option<usize>) -> Self {
        let (editor, start) = (self.editor, self.start);
        let slots = slot.map_or_else(|| self.open_edges(start), |slot| vec![slot]);
        self.shunned.extend((0..2).filter(|it| !slots.contains(it)).map(|it| (start, it)));
        let (cfg, first) = (&editor.cfg, editor.cfg.rpo(start) + 1);
        let (mut next, mut last) = (first, first + MAX_ONWARD);
        // No loop is followed in part.
        while let Some(&block) = cfg.order.get(next).filter(|_| next <= last) {
            last = cfg.incoming(block).iter().map(|it| cfg.rpo(it.from)).fold(last, usize::max);
            next += 1;
        }
        self.horizon = last;
        self.walk(&slots, &|block| (first..=last).contains(&cfg.rpo(block)));
        self
    }

    pub fn returns(&self) -> bool {
        self.order.iter().any(|&it| matches!(self.editor.function.blocks[it].exit, Exit::Return(_)))
    }

    /// The blocks at which it ends, with `None` for the end of the function.
    pub fn ends(&self) -> BTreeSet<Option<Block>> {
        let goes_on = |&block: &Block| {
            let data = &self.editor.function.blocks[block];
            !data.insts.is_empty() || data.exit != Exit::Return(Vec::new())
        };
        let exits = self.exits.iter().map(|it| Some(it.1).filter(goes_on));
        exits.chain(self.returns().then_some(None)).collect()
    }

    fn open_edges(&mut self, block: Block) -> Vec<usize> {
        match &self.editor.function.blocks[block].exit {
            Exit::Branch(condition, _)
                if let Seen::Truth(truth) = self.see_in(block, *condition, false) =>
            {
                vec![usize::from(!truth)]
            }
            exit => (0..exit.edges().len()).collect(),
        }
    }

    fn walk(&mut self, slots: &[usize], is_inside: &dyn Fn(Block) -> bool) {
        // An edge back changes what its loop sees, and so perhaps which edges are taken.
        loop {
            let edges = self.taken.len();
            let goes_back = self.walk_once(slots, is_inside);
            if !goes_back || self.taken.len() == edges {
                return;
            }
            self.seen.clear();
            self.order.clear();
            self.exits.clear();
            self.effects.clear();
            self.shunned.retain(|edge| edge.0 == self.start);
        }
    }

    /// Says whether it took an edge back to a block that it had passed.
    fn walk_once(&mut self, slots: &[usize], is_inside: &dyn Fn(Block) -> bool) -> bool {
        let (mut passed, mut goes_back) = (FxHashSet::default(), false);
        let (function, cfg) = (&*self.editor.function, &self.editor.cfg);
        // Those after the test come first, and then those that a loop leads back to.
        let place = |start, block| (cfg.rpo(block) <= cfg.rpo(start), cfg.rpo(block));
        let (mut waiting, mut from, mut slots) = (BTreeSet::new(), self.start, slots.to_vec());
        loop {
            for &slot in &slots {
                let target = function.blocks[from].exit.edges()[slot].target;
                self.taken.insert((from, slot));
                if !is_inside(target) {
                    self.exits.extend(
                        cfg.incoming(target)
                            .iter()
                            .find(|it| (it.from, it.slot) == (from, slot))
                            .map(|&it| (it, target)),
                    );
                } else if passed.contains(&target) {
                    goes_back = true;
                } else {
                    waiting.insert((place(self.start, target), target));
                }
            }
            let Some((_, block)) = waiting.pop_first() else { return goes_back };
            passed.insert(block);
            work::spend(function.blocks[block].insts.len() + 1);
            self.blocks.insert(block);
            self.order.push(block);
            for &inst in &function.blocks[block].insts {
                let op = function.insts[inst].op;
                let changes_memory = op.has_side_effects() && op.guard_index().is_some();
                if changes_memory && !matches!(op, Op::Load { .. }) && !self.is_idle_at(block, inst)
                {
                    self.effects.push(inst);
                }
            }
            (from, slots) =
                (block, if block == self.start { Vec::new() } else { self.open_edges(block) });
            self.shunned.extend((0..2).filter(|it| !slots.contains(it)).map(|it| (block, it)));
        }
    }

    fn is_idle_at(&mut self, block: Block, inst: Inst) -> bool {
        let data = &self.editor.function.insts[inst];
        data.op
            .guard_index()
            .is_some_and(|index| self.see_in(block, data.args[index], false) == Seen::Truth(false))
    }

    /// A value as the code of a block finds it. What comes after the test in a loop has the old ones.
    pub fn see_in(&mut self, block: Block, value: Value, is_old: bool) -> Seen {
        let is_before = |block| self.editor.cfg.rpo(block) <= self.editor.cfg.rpo(self.start);
        let is_left_over = self.repeats.is_some()
            && !is_before(block)
            && is_before(self.uses.home(self.editor.function, value));
        self.see(value, is_old || is_left_over)
    }

    pub fn see(&mut self, value: Value, is_old: bool) -> Seen {
        let editor = self.editor;
        if let Some(&seen) = self.seen.get(&(value, is_old)) {
            return seen;
        } else if let Some(bits) = editor.bits(value) {
            return if editor.ty(value).is_bool() {
                Seen::Truth(bits != 0)
            } else {
                Seen::Old(value)
            };
        }
        work::spend(1);
        let is_redone = self.repeats.filter(|_| !is_old).map(|header| {
            editor.cfg.loops().contains(header, self.uses.home(editor.function, value))
        });
        let seen = match (self.given.get(&value), editor.function.def(value)) {
            _ if is_redone == Some(false) => self.see(value, true),
            (Some(&truth), _) if is_redone.is_none() => Seen::Truth(truth),
            (_, Def::Parameter(block)) if !is_old && self.blocks.contains(&block) => {
                // A merge is met again for each cycle around it, and an irreducible graph has some that are no loops.
                let visits = self.open.entry(value).or_default();
                if *visits > editor.cfg.loops().depth(block) + 2 {
                    return Seen::New(value);
                }
                *visits += 1;
                let seen = recurse(|| self.see_merge(value, block));
                self.open.entry(value).and_modify(|visits| *visits -= 1);
                seen
            }
            (_, Def::Result(inst, _)) => recurse(|| self.see_op(inst, is_old))
                .unwrap_or(if is_old { Seen::Old(value) } else { Seen::New(value) }),
            _ => Seen::Old(value),
        };
        self.remember((value, is_old), seen);
        seen
    }

    fn remember(&mut self, key: (Value, bool), seen: Seen) {
        self.trail.push((key, self.seen.insert(key, seen)));
    }

    fn take_back(&mut self, length: usize) {
        for (key, old) in self.trail.drain(length..).rev() {
            match old {
                Some(old) => self.seen.insert(key, old),
                None => self.seen.remove(&key),
            };
        }
    }

    fn see_op(&mut self, inst: Inst, is_old: bool) -> Option<Seen> {
        let data = &self.editor.function.insts[inst];
        let (args, is_logic) = (&data.args, self.editor.ty(data.results[0]).is_bool());
        let block = self.uses.block_of(Use::Operand(inst, 0));
        let is_of_wave = self.follows_wave || self.heard.contains(&data.results[0]);
        let mut truth = |index: usize| match self.see_in(block, args[index], is_old) {
            Seen::Truth(truth) => Some(truth),
            _ => None,
        };
        let chosen = match data.op {
            Op::Live => return Some(Seen::Truth(true)),
            Op::AnyLane => {
                return truth(0).filter(|&is_set| is_set || !is_of_wave).map(Seen::Truth);
            }
            Op::Not if is_logic => return Some(Seen::Truth(!truth(0)?)),
            Op::Masked if is_logic && truth(1) == Some(false) && truth(2) == Some(false) => 1,
            Op::Masked | Op::Select => 2 - usize::from(truth(0)?),
            Op::And | Op::Or if is_logic => {
                let decisive = data.op == Op::Or;
                let known = [truth(0), truth(1)];
                known
                    .iter()
                    .position(|&it| it == Some(decisive))
                    .or(known.iter().position(Option::is_some).map(|it| 1 - it))?
            }
            Op::Xor if is_logic => match [truth(0), truth(1)] {
                [Some(a), Some(b)] => return Some(Seen::Truth(a != b)),
                known => 1 - known.iter().position(|&it| it == Some(false))?,
            },
            _ => return None,
        };
        Some(self.see_in(block, args[chosen], is_old))
    }

    /// What all the edges pass that the lane may take. Round a loop, it is taken to stay the same until shown not to.
    fn see_merge(&mut self, param: Value, block: Block) -> Seen {
        let (editor, cfg) = (self.editor, &self.editor.cfg);
        let passed = cfg.incoming(block).iter().zip(editor.on_edges(block, param));
        // The first way back to the repeated loop's header brings old values, and closes no cycle.
        let comes_first =
            |from| Some(block) == self.repeats && cfg.rpo(from) >= cfg.rpo(self.start);
        let is_inner_loop = |from| cfg.is_retreating(from, block) && !comes_first(from);
        let mut passed: Vec<_> = passed
            .filter(|(edge, arg)| {
                self.taken.contains(&(edge.from, edge.slot)) && !editor.function.is_undefined(*arg)
            })
            .map(|(edge, arg)| (is_inner_loop(edge.from), edge.from, arg))
            .collect();
        passed.sort_by_key(|it| it.0);
        let (mut first, mut before) = (None, None);
        for (is_round, from, arg) in passed {
            if is_round && before.is_none() {
                before = Some(self.trail.len());
                self.remember((param, false), *first.get_or_insert(Seen::New(param)));
            }
            let seen = self.see_in(from, arg, from == self.start);
            if *first.get_or_insert(seen) != seen {
                before.into_iter().for_each(|before| self.take_back(before));
                return Seen::New(param);
            }
        }
        first.unwrap_or(Seen::New(param))
    }

    /// Whether the lane can get to a block, perhaps round a loop that the test is in.
    fn reaches(&self, block: Block) -> bool {
        let cfg = &self.editor.cfg;
        let outermost = cfg.loops().around(self.start).last();
        self.blocks.contains(&block)
            || block == self.start
            || cfg.rpo(block) > self.horizon
            || !cfg.dominates(self.start, block)
                && outermost.is_some_and(|header| cfg.rpo(block) >= cfg.rpo(header))
    }

    /// Whether what stands at these places reaches an effect or a branch of the lane.
    pub fn notices(&mut self, mut places: Vec<Use>) -> bool {
        let (function, uses, mut seen) = (&*self.editor.function, self.uses, FxHashSet::default());
        while let Some(place) = places.pop() {
            work::spend(1);
            let results = match place {
                _ if !self.reaches(uses.block_of(place)) => continue,
                Use::Exit(_) => return true,
                Use::Argument(from, param) => {
                    let edges = function.blocks[from].exit.edges().iter().enumerate();
                    let mut edges =
                        edges.filter(|it| Some(it.1.target) == function.block_of(param));
                    if edges.all(|it| self.shunned.contains(&(from, it.0))) {
                        continue;
                    } else {
                        vec![param]
                    }
                }
                Use::Operand(inst, index) => {
                    let data = &function.insts[inst];
                    let mut is = |index: usize, truth| {
                        self.see(data.args[index], false) == Seen::Truth(truth)
                    };
                    let is_logic = || function.ty(data.results[0]).is_bool();
                    let is_ignored = match data.op {
                        Op::Masked | Op::Select if index == 0 => data.args[1] == data.args[2],
                        Op::Masked | Op::Select => is(0, index == 2),
                        Op::And | Op::Or if is_logic() => is(1 - index, data.op == Op::Or),
                        op => {
                            op.guard_index().is_some_and(|guard| guard != index && is(guard, false))
                        }
                    };
                    if is_ignored {
                        continue;
                    } else if data.op.has_side_effects() {
                        return true;
                    }
                    data.results.to_vec()
                }
            };
            results
                .into_iter()
                .filter(|&it| seen.insert(it))
                .for_each(|it| places.extend(uses.of(it)));
        }
        false
    }
}
