//! Gives tuples their arrays, and plans the loops that write those.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Block, Inst, Value};

use super::grouped;
use super::model::{Array, Loop, Node, Slot, Target, locate, part_of, pieces};
use super::pattern::Builder;
use super::plan::{ARRAY_COST, LOOP_COST, Plan};
use crate::tiles::uncast;

impl Plan<'_> {
    /// The values that an array must hold so that all of a tuple can be read from it.
    pub fn carriers(&self, tuple: &[Value]) -> Vec<Value> {
        let editor = self.editor;
        let wholes: Option<Vec<Value>> =
            tuple.iter().map(|&it| Some(part_of(editor, it)?.0)).collect();
        let wholes = wholes.filter(|all| all.iter().all(|&it| editor.ty(it) == editor.ty(all[0])));
        let mut seen = FxHashSet::default();
        let mut distinct = wholes.clone().unwrap_or(tuple.to_vec());
        distinct.retain(|&it| seen.insert(it));
        let flat: Option<Vec<Vec<Value>>> = distinct.iter().map(|&it| pieces(editor, it)).collect();
        let is_alike = |all: &Vec<Value>| {
            let shape = |&it: &Value| (editor.ty(it), self.shapes.of(it, 2));
            let is_whole = |&it: &Value| part_of(editor, uncast(editor, it)).is_none();
            all.iter().all(|it| {
                shape(it) == shape(&all[0]) && editor.bits(*it).is_none() && seen.insert(*it)
            }) && all.iter().any(is_whole)
        };
        flat.map(|it| it.concat()).filter(|_| wholes.is_none()).filter(is_alike).unwrap_or(distinct)
    }

    /// Gives a new array, a tuple's places in that, and the loops that copy in the values that cannot make
    /// it their home. With `only_copies` none may.
    pub fn add_array(
        &mut self,
        tuple: &[Value],
        only_copies: bool,
    ) -> (usize, Vec<u32>, Vec<Loop>) {
        let (editor, values, array) = (self.editor, self.carriers(tuple), self.tiles.arrays.len());
        let element = editor.ty(values[0]);
        let slots = (0..).map(|index| Slot { array, offset: index * element.bytes() });
        let slots = Vec::from_iter(values.iter().copied().zip(slots));
        let mut params: FxHashMap<Block, usize> = FxHashMap::default();
        let homeless = values.iter().filter(|&&it| self.is_loose(it));
        homeless
            .filter_map(|&it| editor.merge_block(it))
            .for_each(|it| *params.entry(it).or_default() += 1);
        let can_move = |value: Value| match editor.function.inst_of(value) {
            Some(inst) => self.can_define(inst) && self.locate(value).is_none(),
            None => {
                self.is_loose(value) && editor.merge_block(value).is_some_and(|it| params[&it] > 1)
            }
        };
        let (moved, copied): (Vec<_>, Vec<_>) =
            slots.iter().copied().partition(|it| !only_copies && can_move(it.0));
        let sources = grouped(copied, |it| self.locate(it.0).map(|it| it.array).ok_or(it.0));
        let fills = Vec::from_iter(sources.iter().map(|it| self.fill(it)));
        for (value, slot) in moved {
            self.set_home(value, slot);
        }
        let own = FxHashMap::from_iter(slots);
        let offset = |&it: &Value| {
            locate(editor, it, &|it| own.get(&it).copied()).expect("it is carried").offset
        };
        let offsets = tuple.iter().map(offset).collect();
        self.tiles.arrays.push(Array { element, values });
        self.gain -= ARRAY_COST;
        self.irregular += usize::from(element != editor.ty(tuple[0]));
        (array, offsets, fills)
    }

    /// Copies one value, or several from one array.
    fn fill(&mut self, slots: &[(Value, Slot)]) -> Loop {
        let (first, offsets) = (slots[0], slots.iter().map(|it| it.1.offset).collect());
        let node =
            self.element(&Vec::from_iter(slots.iter().map(|it| it.0))).unwrap_or_else(|| {
                self.pin(first.0);
                Node::Same(first.0)
            });
        self.gain -= if slots.len() > 1 { LOOP_COST } else { 3 };
        self.irregular += 1;
        let target = Target::Slots(first.1.array, offsets);
        Loop {
            count: slots.len(),
            nodes: vec![node],
            target,
            members: Vec::new(),
            fills: Vec::new(),
        }
    }

    /// A read of a tuple, if all of it lies in one array.
    pub fn element(&self, tuple: &[Value]) -> Option<Node> {
        let array = self.locate(tuple[0])?.array;
        let offset =
            |&it: &Value| self.locate(it).filter(|it| it.array == array).map(|it| it.offset);
        let offsets = tuple.iter().map(offset).collect::<Option<_>>()?;
        Some(Node::Element { array, ty: self.editor.ty(tuple[0]), offsets })
    }

    /// Plans the writes of the values that are at home in an array.
    pub fn define(&mut self, array: usize) {
        let editor = self.editor;
        let mut values = self.tiles.arrays[array].values.clone();
        values.retain(|&it| self.tiles.homes[it].is_some_and(|it| it.array == array));
        let target = |plan: &Self, values: &[Value]| {
            Target::Slots(
                array,
                values.iter().filter_map(|&it| Some(plan.tiles.homes[it]?.offset)).collect(),
            )
        };
        let insts = values.iter().filter_map(|&it| editor.function.inst_of(it));
        for alike in grouped(insts, |&it| self.kind(it)) {
            for row in self.independent(&alike) {
                let slots = |plan: &Self, row: &[Inst]| {
                    target(plan, &Vec::from_iter(row.iter().map(|&it| editor.result(it))))
                };
                if row.len() == 1 || !self.roll(&row, slots(self, &row)) {
                    for single in row.chunks(1) {
                        if !self.roll(single, slots(self, single)) {
                            let built = Builder::for_op(self, single[0], slots(self, single));
                            self.add_loop(built);
                        }
                    }
                }
                self.irregular +=
                    usize::from(self.tiles.loops.last().is_some_and(|it| it.count < 3));
            }
        }
        let params = values.iter().filter_map(|&it| Some((editor.merge_block(it)?, it)));
        for group in grouped(params, |it| it.0) {
            let (block, params) = (group[0].0, Vec::from_iter(group.iter().map(|it| it.1)));
            let passed = Vec::from_iter(params.iter().map(|&it| editor.on_edges(block, it)));
            self.gain += params.len() as i64;
            for (index, &edge) in editor.cfg.incoming(block).iter().enumerate() {
                let args = Vec::from_iter(passed.iter().map(|it| it[index]));
                if args != params {
                    let copy = Builder::for_arguments(self, block, &args, target(self, &params));
                    self.tiles.edge_copies.push((edge, copy));
                }
            }
        }
    }
}
