//! What each op of a block must come after.
//!
//! An op follows its operands, and an access those accesses that may touch its bytes, unless both only
//! read. Barriers say all the order among work-items by now, and no access passes one. Any other op
//! with an effect counts as a barrier.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use unkern_ir::{Block, Effects, Function, Inst, Module, Op, Space, Value};

use crate::analysis::linear::Linear;
use crate::analysis::uses::Uses;
use crate::edit::Editor;
use crate::tiles::root_and_offset;

/// So many accesses in a row are cut by a barrier of ours, as each is compared with all before it.
const MAX_UNORDERED: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It touches no memory, but may cross lanes.
    Free,
    Read,
    Write,
    Barrier,
}

pub(super) struct Order {
    /// Counts through the whole function, in reverse postorder.
    pub positions: SecondaryMap<Inst, usize>,
    pub blocks: SecondaryMap<Inst, Block>,
    pub roles: SecondaryMap<Inst, Role>,
    /// What each must follow because of memory.
    earlier: SecondaryMap<Inst, Vec<Inst>>,
}

struct Access {
    inst: Inst,
    writes: bool,
    space: Option<Space>,
    root: Value,
    offset: Linear,
    bytes: i128,
}

impl Access {
    fn of(editor: &Editor, inst: Inst, writes: bool) -> Self {
        let data = &editor.function.insts[inst];
        let (root, mut offset) = root_and_offset(editor, data.args[0]);
        if let (Op::BufferLoad | Op::BufferStore, &[.., within, _]) = (data.op, &data.args[..]) {
            offset.add_sum(&Linear::of(editor, within), 1);
        }
        let space = match editor.ty(root).space() {
            Some(Space::Constant) => Some(Space::Global),
            space => space.filter(|&it| it != Space::Generic),
        };
        let moved = if writes { data.args[1] } else { data.results[0] };
        Self { inst, writes, space, root, offset, bytes: editor.ty(moved).bytes().into() }
    }

    fn is_far_load(&self) -> bool {
        !self.writes && self.space == Some(Space::Global)
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let is_apart = || {
            let distance =
                self.offset.distance_from(&other.offset).filter(|_| self.root == other.root);
            distance.is_some_and(|it| it >= other.bytes || it <= -self.bytes)
        };
        (self.writes || other.writes)
            && self.space.zip(other.space).is_none_or(|it| it.0 == it.1)
            && !is_apart()
    }
}

/// Whether a call is of a helper that only computes.
fn calls_formula(module: &Module, function: &Function, inst: Inst) -> bool {
    let callee = function.direct_call(&function.insts[inst]).and_then(|it| module.function(it.0));
    callee.is_some_and(Function::is_formula)
}

fn role(editor: &Editor, uses: &Uses, inst: Inst) -> Role {
    match editor.function.insts[inst].op {
        // Any order that one gives is in the fences around it.
        Op::Atomic { .. } if uses.of(editor.result(inst)).is_empty() => Role::Write,
        Op::Load { volatile: false } | Op::BufferLoad => Role::Read,
        Op::Store { volatile: false } | Op::BufferStore => Role::Write,
        Op::Call if calls_formula(&editor.context.module, editor.function, inst) => Role::Free,
        op if op.info().effects <= Effects::Launch => Role::Free,
        _ => Role::Barrier,
    }
}

impl Order {
    pub fn new(editor: &Editor, uses: &Uses) -> Self {
        let function = &*editor.function;
        let mut order = Self {
            positions: function.per_inst(),
            blocks: SecondaryMap::with_default(function.entry()),
            roles: SecondaryMap::with_default(Role::Free),
            earlier: SecondaryMap::new(),
        };
        for (position, (block, inst)) in editor.insts().into_iter().enumerate() {
            (order.positions[inst], order.blocks[inst]) = (position + 1, block);
            order.roles[inst] = role(editor, uses, inst);
        }
        editor.cfg.order.iter().for_each(|&block| order.add_block(editor, block));
        order
    }

    fn add_block(&mut self, editor: &Editor, block: Block) {
        let insts = editor.function.blocks[block].insts.iter().copied();
        let insts = Vec::from_iter(insts.filter(|&it| self.roles[it] != Role::Free));
        let [lets_up, lets_down] = self.porous_barriers(editor, &insts);
        // The last barrier, and the last that holds back a load from global memory.
        let (mut last, mut last_tight, mut open) = (None, None, Vec::<Access>::new());
        for inst in insts {
            if self.roles[inst] == Role::Barrier || open.len() >= MAX_UNORDERED {
                let closed =
                    open.extract_if(.., |it| !(it.is_far_load() && lets_down.contains(&inst)));
                self.earlier[inst] = closed.map(|it| it.inst).chain(last).collect();
                (last, last_tight) =
                    (Some(inst), if lets_up.contains(&inst) { last_tight } else { Some(inst) });
            } else {
                let access = Access::of(editor, inst, self.roles[inst] == Role::Write);
                let barrier = if access.is_far_load() { last_tight } else { last };
                let conflicts = open.iter().filter(|it| it.conflicts_with(&access));
                self.earlier[inst] = conflicts.map(|it| it.inst).chain(barrier).collect();
                open.push(access);
            }
        }
    }

    /// The wave barriers that a load from global memory may pass upward, and those that it may pass
    /// downward. Beyond each is another barrier, and only local memory is written in between. The whole
    /// wave runs this block, so that one gives the load all the order that it had.
    fn porous_barriers(&self, editor: &Editor, insts: &[Inst]) -> [FxHashSet<Inst>; 2] {
        let data = |inst: Inst| &editor.function.insts[inst];
        let strength = |inst: Inst| match data(inst).op {
            Op::WaveBarrier { certain } => Some(u8::from(certain)),
            op => (op == Op::Barrier).then_some(2),
        };
        let is_barrier = |it: &Inst| strength(*it).is_some();
        let is_backed =
            |own: Inst, other: Inst| strength(own) < Some(2) && strength(own) <= strength(other);
        let may_write_far = |it: &Inst| match self.roles[*it] {
            Role::Write => editor.ty(data(*it).args[0]).space() != Some(Space::Local),
            role => role == Role::Barrier && !is_barrier(it),
        };
        let mut porous = [FxHashSet::default(), FxHashSet::default()];
        for run in insts.split(may_write_far) {
            for pair in Vec::from_iter(run.iter().copied().filter(is_barrier)).windows(2) {
                porous[0].extend(is_backed(pair[1], pair[0]).then_some(pair[1]));
                porous[1].extend(is_backed(pair[0], pair[1]).then_some(pair[0]));
            }
        }
        porous
    }

    /// What an op directly follows in its block, each with whether it uses that one's result.
    pub fn before<'a>(
        &'a self,
        function: &'a Function,
        inst: Inst,
    ) -> impl Iterator<Item = (Inst, bool)> + 'a {
        let operands = function.insts[inst].args.iter().filter_map(|&it| function.inst_of(it));
        let near = operands.filter(move |&it| self.blocks[it] == self.blocks[inst]);
        near.map(|it| (it, true)).chain(self.earlier[inst].iter().map(|&it| (it, false)))
    }
}
