//! The arrays and loops found so far. What a seed adds is taken back unless it shortens the text.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::{Inst, Op, Value};

use super::model::{Loop, Slot, Target, Tiles, locate};
use super::order::{Order, Role};
use super::pattern::{Builder, Reach};
use super::sequence::Sequence;
use super::shapes::Shapes;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::tiles::root_and_offset;

/// What a declaration and the head of a loop cost, in operators.
pub(super) const ARRAY_COST: i64 = 3;
pub(super) const LOOP_COST: i64 = 5;
/// What a seed must save among tiles. Other code must save more, and pays for all that is irregular.
const LEAST_GAIN: i64 = 10;
const IRREGULAR_COST: i64 = 30;
/// There a search that is so far behind is given up.
const MAX_DEBT: i64 = 120;
/// The steps that the search may take for each op of the function.
const STEPS_PER_OP: usize = 600;

enum Change {
    Home(Value),
    Pinned(Value),
    Repeated(Inst),
}

#[derive(Clone, Copy)]
struct Mark {
    arrays: usize,
    loops: usize,
    edge_copies: usize,
    changes: usize,
    gain: i64,
    irregular: usize,
}

pub(super) struct Plan<'a> {
    pub editor: &'a Editor<'a>,
    pub uses: &'a Uses,
    pub order: Order,
    pub shapes: Shapes,
    /// Of 32 and 64 bits.
    pub zeros: [Value; 2],
    pub tiles: Tiles,
    /// In operators.
    pub gain: i64,
    /// How many elements are set one by one, and how many indices need a table.
    pub irregular: usize,
    /// Whether the code is known to work on tiles.
    has_tiles: bool,
    pub steps_left: usize,
    /// The values that must stay in variables.
    frozen: EntitySet<Value>,
    /// The values that some loop reads as they are, and the ops that one computes again.
    pinned: SecondaryMap<Value, bool>,
    repeated: SecondaryMap<Inst, bool>,
    /// The first and last position of each loop's members.
    pub spans: Vec<(usize, usize)>,
    changes: Vec<Change>,
}

impl<'a> Plan<'a> {
    pub fn new(editor: &'a Editor<'a>, uses: &'a Uses, zeros: [Value; 2]) -> Self {
        let order = Order::new(editor, uses);
        Self {
            shapes: Shapes::new(editor, uses, &order),
            steps_left: STEPS_PER_OP * editor.function.insts.len(),
            editor,
            uses,
            order,
            zeros,
            tiles: Tiles::default(),
            gain: 0,
            irregular: 0,
            has_tiles: !editor
                .insts_of(|op| op.is_matrix_product() || op == Op::BufferLoad)
                .is_empty(),
            frozen: EntitySet::new(),
            pinned: SecondaryMap::new(),
            repeated: SecondaryMap::new(),
            spans: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Keeps some ops out of all loops, and all that may be written inside their operands out of arrays.
    pub fn freeze(&mut self, insts: &[Inst]) {
        let (editor, function) = (self.editor, &*self.editor.function);
        let own = insts.iter().map(|&it| &function.insts[it]);
        let mut work =
            Vec::from_iter(own.flat_map(|it| it.args.iter().chain(&it.results)).copied());
        while let Some(value) = work.pop() {
            if self.frozen.insert(value) {
                work.extend(
                    function.pure_inst_of(value).iter().flat_map(|&it| &function.insts[it].args),
                );
                work.extend(
                    editor.merge_block(value).into_iter().flat_map(|it| editor.on_edges(it, value)),
                );
            }
        }
    }

    fn mark(&self) -> Mark {
        let Tiles { arrays, loops, edge_copies, .. } = &self.tiles;
        Mark {
            arrays: arrays.len(),
            loops: loops.len(),
            edge_copies: edge_copies.len(),
            changes: self.changes.len(),
            gain: self.gain,
            irregular: self.irregular,
        }
    }

    fn go_back(&mut self, mark: Mark) {
        let tiles = &mut self.tiles;
        tiles
            .loops
            .drain(mark.loops..)
            .flat_map(|it| it.members)
            .for_each(|it| tiles.owners[it] = None);
        for change in self.changes.drain(mark.changes..) {
            match change {
                Change::Home(value) => tiles.homes[value] = None,
                Change::Pinned(value) => self.pinned[value] = false,
                Change::Repeated(inst) => self.repeated[inst] = false,
            }
        }
        tiles.arrays.truncate(mark.arrays);
        tiles.edge_copies.truncate(mark.edge_copies);
        self.spans.truncate(mark.loops);
        (self.gain, self.irregular) = (mark.gain, mark.irregular);
    }

    /// Starts from a seed, and defines each array that this leads to.
    pub fn try_seed(&mut self, seed: impl FnOnce(&mut Self) -> bool) -> bool {
        let mark = self.mark();
        let surplus = |plan: &Self| match plan.has_tiles {
            true => plan.gain - mark.gain - LEAST_GAIN,
            false => {
                let irregular = (plan.irregular - mark.irregular) as i64;
                plan.gain - mark.gain - 3 * LEAST_GAIN - IRREGULAR_COST * irregular
            }
        };
        let (mut is_kept, mut next) = (self.steps_left > 0 && seed(self), mark.arrays);
        while is_kept && next < self.tiles.arrays.len() {
            self.define(next);
            is_kept = self.steps_left > 0 && (self.has_tiles || surplus(self) > -MAX_DEBT);
            next += 1;
        }
        is_kept &= surplus(self) >= 0;
        if !is_kept {
            self.go_back(mark);
        }
        is_kept
    }

    /// Counts what it takes to write a sequence of integers.
    pub fn pay_for(&mut self, sequence: &Sequence) {
        self.gain -= sequence.cost();
        self.irregular +=
            sequence.table_entries().div_ceil(4) + usize::from(sequence.terms.len() > 3);
    }

    pub fn spend(&mut self, steps: usize) {
        self.steps_left = self.steps_left.saturating_sub(steps);
    }

    pub fn set_home(&mut self, value: Value, slot: Slot) {
        self.tiles.homes[value] = Some(slot);
        self.changes.push(Change::Home(value));
    }

    pub fn pin(&mut self, value: Value) {
        if !std::mem::replace(&mut self.pinned[value], true) {
            self.changes.push(Change::Pinned(value));
        }
    }

    /// Says whether no loop had computed the op again before.
    pub fn repeat(&mut self, inst: Inst) -> bool {
        let is_first = !std::mem::replace(&mut self.repeated[inst], true);
        self.changes.extend(is_first.then_some(Change::Repeated(inst)));
        is_first
    }

    /// Whether some op that stays as it is may use this one's result.
    pub fn is_wanted_as_it_is(&self, inst: Inst) -> bool {
        !self.repeated[inst] && self.locate(self.editor.result(inst)).is_none()
    }

    pub fn locate(&self, value: Value) -> Option<Slot> {
        locate(self.editor, value, &|it| self.tiles.homes[it])
    }

    /// Whether a value can still be given a home.
    pub fn is_loose(&self, value: Value) -> bool {
        self.tiles.homes[value].is_none() && !self.frozen.contains(value)
    }

    /// Whether a loop can take an op over.
    pub fn can_define(&self, inst: Inst) -> bool {
        matches!(self.order.roles[inst], Role::Free | Role::Read)
            && self.tiles.owners[inst].is_none()
            && matches!(self.editor.function.insts[inst].results[..], [it] if self.is_loose(it))
    }

    /// Whether it can do so and keep the result to itself.
    pub fn can_hide(&self, inst: Inst) -> bool {
        self.can_define(inst) && !self.pinned[self.editor.result(inst)]
    }

    /// The steps of the chain that ends in an op, from the last back, if they are enough for a loop.
    pub fn chain(&self, last: Inst) -> Vec<(Inst, usize)> {
        let least = if self.editor.function.insts[last].op.is_matrix_product() { 3 } else { 5 };
        if !self.shapes.may_end_chain(last, least) {
            return Vec::new();
        }
        let steps = self.shapes.chain(self.editor, last).into_iter();
        let steps = Vec::from_iter(steps.take_while(|it| it.0 == last || self.can_hide(it.0)));
        if steps.len() >= least { steps } else { Vec::new() }
    }

    pub fn ends_chain(&self, inst: Inst) -> bool {
        let insts = &self.editor.function.insts;
        let goes_on = matches!(*self.uses.of(self.editor.result(inst)), [Use::Operand(user, _)]
            if insts[user].op == insts[inst].op && self.shapes.may_end_chain(user, 3) && self.chain(user).get(1).is_some_and(|it| it.0 == inst));
        !goes_on && !self.chain(inst).is_empty()
    }

    /// What the ops of one tuple must have in common.
    pub fn signature(&self, inst: Inst) -> impl std::hash::Hash + Eq + use<> {
        let (function, data) = (&*self.editor.function, &self.editor.function.insts[inst]);
        let callee = (data.op == Op::Call).then(|| data.args[0]);
        (data.op, function.types(&data.args), function.types(&data.results), callee)
    }

    /// The same for the ops that are to end the iterations of one loop.
    pub fn kind(&self, inst: Inst) -> impl std::hash::Hash + Eq + use<> {
        let (editor, data) = (self.editor, &self.editor.function.insts[inst]);
        let root =
            crate::memory::is_access(data.op).then(|| root_and_offset(editor, data.args[0]).0);
        let root = root.filter(|&it| editor.unary(Op::IntToPtr, it).is_none());
        let is_product = data.op.is_matrix_product();
        let steps = if is_product { self.chain(inst).len() } else { 0 };
        (self.signature(inst), self.order.blocks[inst], root, steps)
    }

    /// Makes a loop whose iterations end in these ops, if that is possible and shorter.
    pub fn roll(&mut self, roots: &[Inst], target: Target) -> bool {
        if roots.len() == 1 && self.chain(roots[0]).is_empty() {
            return false;
        }
        for reach in [Reach::Loads, Reach::Arithmetic] {
            let mark = self.mark();
            let built = Builder::for_ops(self, roots, target.clone(), reach);
            let arrays = (self.tiles.arrays.len() - mark.arrays) as i64;
            let is_shorter = self.gain - mark.gain + ARRAY_COST * arrays > 0;
            let Some((built, iterations)) = built.filter(|_| is_shorter) else {
                self.go_back(mark);
                return false;
            };
            if self.waits(&iterations).iter().all(|&it| it == 0) {
                self.add_loop(built);
                return true;
            }
            self.go_back(mark);
        }
        false
    }

    pub fn add_loop(&mut self, built: Loop) {
        let positions = built.members.iter().map(|&it| self.order.positions[it]);
        self.spans
            .push(positions.fold((usize::MAX, 0), |span, it| (span.0.min(it), span.1.max(it))));
        built.members.iter().for_each(|&it| self.tiles.owners[it] = Some(self.tiles.loops.len()));
        self.tiles.loops.push(built);
    }
}
