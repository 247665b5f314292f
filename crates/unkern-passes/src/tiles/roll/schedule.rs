//! Orders the loops, and the ops that stay as they are, in each block.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::Incoming;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Inst, Op, Value};

use super::model::{Loop, Node, Slot, Tiles, locate};
use super::plan::Plan;
use crate::edit::Editor;

#[derive(Clone, Copy)]
pub(super) enum Item {
    Op(Inst),
    Loop(usize),
}

pub(super) struct Schedule {
    pub items: SecondaryMap<Block, Vec<Item>>,
    /// The values that are still used, other than from an array.
    pub needed: EntitySet<Value>,
}

impl Tiles {
    /// The place from which an op that stays as it is takes an operand.
    pub fn source(&self, editor: &Editor, value: Value) -> Option<Slot> {
        let is_built = editor.function.operands_of(Op::Vector, value).is_some();
        self.homes[value]
            .or_else(|| is_built.then(|| locate(editor, value, &|it| self.homes[it]))?)
    }

    /// The loops on an edge: all that fill arrays, and then those that write its target's parameters.
    pub fn on_edge(&self, from: Block, slot: usize) -> Vec<&Loop> {
        let is_here = |edge: &Incoming| (edge.from, edge.slot) == (from, slot);
        let copies = self.edge_copies.iter().filter(|it| is_here(&it.0)).map(|it| &it.1);
        copies.clone().flat_map(|it| &it.fills).chain(copies).collect()
    }
}

impl Loop {
    /// The values that all its iterations share.
    pub fn shared(&self) -> impl Iterator<Item = Value> + '_ {
        self.nodes
            .iter()
            .filter_map(|it| if let Node::Same(value) = it { Some(*value) } else { None })
    }
}

struct Scheduler<'a> {
    plan: &'a Plan<'a>,
    needed: &'a EntitySet<Value>,
    placed: EntitySet<Inst>,
    /// The pure ops for which all else that they need is placed.
    prepared: EntitySet<Inst>,
    items: Vec<Item>,
}

impl Schedule {
    pub fn of(plan: &Plan) -> Self {
        let (editor, needed, mut items) = (plan.editor, needed(plan), SecondaryMap::new());
        let (placed, prepared) = Default::default();
        let mut scheduler =
            Scheduler { plan, needed: &needed, placed, prepared, items: Vec::new() };
        let last =
            |it: &Loop| it.members.iter().copied().max_by_key(|&it| plan.order.positions[it]);
        let lasts = Vec::from_iter(plan.tiles.loops.iter().map(last));
        for &block in &editor.cfg.order {
            let insts = editor.function.blocks[block].insts.iter().copied();
            let is_due = |&it: &Inst| match plan.tiles.owners[it] {
                Some(owner) => lasts[owner] == Some(it),
                None => !scheduler.floats(it),
            };
            let due = Vec::from_iter(insts.clone().filter(is_due));
            due.into_iter().chain(insts).for_each(|it| scheduler.place(it));
            items[block] = std::mem::take(&mut scheduler.items);
        }
        Self { items, needed }
    }
}

fn needed(plan: &Plan) -> EntitySet<Value> {
    let (editor, tiles, function) = (plan.editor, &plan.tiles, &*plan.editor.function);
    let loops = tiles.loops.iter().chain(tiles.edge_copies.iter().map(|it| &it.1));
    let mut work =
        Vec::from_iter(loops.flat_map(|it| it.fills.iter().chain([it])).flat_map(Loop::shared));
    for (_, inst) in editor.insts_of(|op| !op.is_pure()) {
        work.extend(function.insts[inst].args.iter().filter(|_| tiles.owners[inst].is_none()));
    }
    work.extend(editor.cfg.order.iter().flat_map(|&it| function.blocks[it].exit.operands()));
    let mut needed = EntitySet::new();
    while let Some(value) = work.pop() {
        if tiles.source(editor, value).is_none() && needed.insert(value) {
            let inst = function.pure_inst_of(value).filter(|&it| tiles.owners[it].is_none());
            work.extend(inst.iter().flat_map(|&it| &function.insts[it].args));
            work.extend(
                editor.merge_block(value).into_iter().flat_map(|it| editor.on_edges(it, value)),
            );
        }
    }
    needed
}

impl<'a> Scheduler<'a> {
    fn floats(&self, inst: Inst) -> bool {
        self.plan.tiles.owners[inst].is_none() && self.plan.editor.function.insts[inst].op.is_pure()
    }

    /// Places an op, or its loop, after all that it follows. Pure ops come last, next to their use.
    fn place(&mut self, inst: Inst) {
        let (plan, owner) = (self.plan, self.plan.tiles.owners[inst]);
        if self.placed.contains(inst) {
            return;
        }
        let unit = owner.map_or(std::slice::from_ref(&inst), |it| &plan.tiles.loops[it].members);
        self.placed.extend(unit.iter().copied());
        let before = || unit.iter().flat_map(|&it| plan.order.before(plan.editor.function, it));
        before().for_each(|it| recurse(|| self.prepare(it.0)));
        before().for_each(|it| recurse(|| self.place(it.0)));
        let results = &plan.editor.function.insts[inst].results;
        if !self.floats(inst) || results.iter().any(|&it| self.needed.contains(it)) {
            self.items.push(owner.map_or(Item::Op(inst), Item::Loop));
        }
    }

    fn prepare(&mut self, inst: Inst) {
        if !self.floats(inst) {
            self.place(inst);
        } else if self.prepared.insert(inst) {
            let before = self.plan.order.before(self.plan.editor.function, inst);
            before.for_each(|it| recurse(|| self.prepare(it.0)));
        }
    }
}
