//! The arrays and loops found so far. What a seed adds is taken back unless it shortens the text.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Incoming;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Inst, Op, Origin, Type, Value};

use super::grouped;
use super::order::{Order, Role};
use super::pattern::{Builder, Reach};
use super::sequence::Sequence;
use super::shapes::Shapes;
use crate::analysis::linear::Linear;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::tiles::{root_and_offset, uncast};

/// What a declaration and the head of a loop cost, in operators.
const ARRAY_COST: i64 = 3;
pub(super) const LOOP_COST: i64 = 5;
/// What a seed must save among tiles. Other code must save more, and pays for all that is irregular.
const LEAST_GAIN: i64 = 10;
const IRREGULAR_COST: i64 = 30;
/// The steps that the search may take for each op of the function.
const STEPS_PER_OP: usize = 600;

pub(super) struct Array {
    pub element: Type,
    pub values: Vec<Value>,
}

/// A place in an array, in bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot {
    pub array: usize,
    pub offset: u32,
}

/// What a value is on each iteration. Numbers in it stand for other nodes of the loop.
pub(super) enum Node {
    Same(Value),
    Numbers(Type, Sequence),
    Element {
        array: usize,
        ty: Type,
        offsets: Vec<u32>,
    },
    Op {
        op: Op,
        ty: Option<Type>,
        origin: Origin,
        operands: Vec<usize>,
    },
    /// An inner loop, which takes a value from `first` through so many steps.
    Fold {
        first: usize,
        steps: usize,
        step: usize,
    },
    /// That value, before a step.
    Carried,
}

#[derive(Clone)]
pub(super) enum Target {
    Effect,
    /// The one iteration gives this value.
    Value(Value),
    Slots(usize, Vec<u32>),
}

/// One iteration needs no loop, but is planned as one.
pub(super) struct Loop {
    pub count: usize,
    /// The first is what goes to the target.
    pub nodes: Vec<Node>,
    pub target: Target,
    /// The ops that it stands for.
    pub members: Vec<Inst>,
    /// They copy values into the arrays that only this loop reads, right before it.
    pub fills: Vec<Loop>,
}

#[derive(Default)]
pub(super) struct Tiles {
    pub arrays: Vec<Array>,
    pub loops: Vec<Loop>,
    /// They give block parameters their arguments.
    pub edge_copies: Vec<(Incoming, Loop)>,
    /// Where all uses of a value find it.
    pub homes: SecondaryMap<Value, Option<Slot>>,
    pub owners: SecondaryMap<Inst, Option<usize>>,
}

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
    /// The values that some loop reads as they are, and the ops that one computes again.
    pinned: SecondaryMap<Value, bool>,
    repeated: SecondaryMap<Inst, bool>,
    /// The first and last position of each loop's members.
    spans: Vec<(usize, usize)>,
    changes: Vec<Change>,
}

pub(super) fn is_storable(ty: Type) -> bool {
    (ty.is_int() || ty.is_float())
        && matches!(ty.element_bits(), 8 | 16 | 32 | 64)
        && (!ty.is_vector() || ty.element_bits() == 32 && ty.lanes().is_power_of_two())
}

/// The vector of which a value is one element or an aligned run of them, and the bytes before that.
pub(super) fn part_of(editor: &Editor, value: Value) -> Option<(Value, u32)> {
    let ty = editor.ty(value);
    let parts =
        editor.function.operands_of(Op::Vector, value).unwrap_or(std::slice::from_ref(&value));
    let (Op::Extract { index: start }, &[whole]) = editor.function.producer(parts[0])? else {
        return None;
    };
    let mut places = (start..).zip(parts);
    let is_run = places.all(|(index, &it)| editor.unary(Op::Extract { index }, it) == Some(whole));
    let offset = start * ty.element().bytes();
    (is_run && is_storable(editor.ty(whole)) && is_storable(ty) && offset % ty.bytes() == 0)
        .then_some((whole, offset))
}

/// What a vector is put together from: shorter vectors of one type, or else its elements.
pub(super) fn pieces(editor: &Editor, vector: Value) -> Option<Vec<Value>> {
    let elements = editor.function.operands_of(Op::Vector, vector)?;
    let wholes = || {
        let ty = editor.ty(part_of(editor, elements[0])?.0);
        let whole = |run: &[Value]| {
            let whole =
                editor.unary(Op::Extract { index: 0 }, run[0]).filter(|&it| editor.ty(it) == ty)?;
            let is_at = |(index, &it)| editor.unary(Op::Extract { index }, it) == Some(whole);
            (run.len() == ty.lanes() && (0..).zip(run).all(is_at)).then_some(whole)
        };
        elements.chunks(ty.lanes()).map(whole).collect::<Option<_>>()
    };
    Some(wholes().unwrap_or(elements.to_vec()))
}

/// Where a value lies, given where whole ones do: also within a vector, or as a row of elements.
pub(super) fn locate(
    editor: &Editor,
    value: Value,
    home: &impl Fn(Value) -> Option<Slot>,
) -> Option<Slot> {
    let within = || {
        let (whole, offset) = part_of(editor, value)?;
        home(whole).map(|slot| Slot { offset: slot.offset + offset, ..slot })
    };
    let as_row = || {
        let (ty, pieces) = (editor.ty(value), pieces(editor, value)?);
        let first = home(pieces[0]).filter(|it| is_storable(ty) && it.offset % ty.bytes() == 0)?;
        let slot = |index: u32| Slot {
            offset: first.offset + index * editor.ty(pieces[0]).bytes(),
            ..first
        };
        (0..).zip(&pieces).all(|(index, &it)| home(it) == Some(slot(index))).then_some(first)
    };
    home(value).or_else(within).or_else(as_row)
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
            pinned: SecondaryMap::new(),
            repeated: SecondaryMap::new(),
            spans: Vec::new(),
            changes: Vec::new(),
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

        let (mut is_kept, mut next) = (self.steps_left > 0 && seed(self), mark.arrays);
        while is_kept && next < self.tiles.arrays.len() {
            self.define(next);
            (is_kept, next) = (self.steps_left > 0, next + 1);
        }
        let least = match self.has_tiles {
            true => LEAST_GAIN,
            false => 3 * LEAST_GAIN + IRREGULAR_COST * (self.irregular - mark.irregular) as i64,
        };
        is_kept &= self.gain - mark.gain >= least;
        if !is_kept {
            self.go_back(mark);
        }
        is_kept
    }

    /// Counts what it takes to write a sequence of integers.
    pub fn pay_for(&mut self, sequence: &Sequence) {
        self.gain -= sequence.cost();
        self.irregular += usize::from(sequence.has_table() || sequence.terms.len() > 3);
    }

    pub fn spend(&mut self, steps: usize) {
        self.steps_left = self.steps_left.saturating_sub(steps);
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

    /// Whether a loop can take an op over.
    pub fn can_define(&self, inst: Inst) -> bool {
        matches!(self.order.roles[inst], Role::Free | Role::Read)
            && self.tiles.owners[inst].is_none()
            && matches!(self.editor.function.insts[inst].results[..], [it] if self.tiles.homes[it].is_none())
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

    /// Sorts like ops by the first place in memory or in an array that each reaches.
    pub fn by_address(&self, insts: &[Inst]) -> Vec<Inst> {
        let anchored = insts.iter().map(|&it| (self.anchor(it, 4), it));
        let mut groups = grouped(anchored, |it| it.0.as_ref().map(|it| it.0.clone()));
        groups.iter_mut().for_each(|group| group.sort_by_key(|it| it.0.as_ref().map(|it| it.1)));
        groups.into_iter().flatten().map(|it| it.1).collect()
    }

    /// The first places in arrays and vectors, and the first constants, that a value is made from.
    pub fn indices_behind(&self, value: Value) -> Vec<i128> {
        let (editor, mut found, mut work) = (self.editor, Vec::new(), vec![value]);
        for next in 0..48 {
            let Some(&value) = work.get(next) else { break };
            match self.locate(value).map(|it| it.offset).or(part_of(editor, value).map(|it| it.1)) {
                Some(offset) => found.push(offset.into()),
                None if editor.ty(value).is_int()
                    && let Some(bits) = editor.bits(value) =>
                {
                    found.push(editor.ty(value).signed(bits))
                }
                None => {
                    match editor.function.inst_of(value).map(|it| (it, &editor.function.insts[it]))
                    {
                        Some((inst, data)) if crate::memory::is_access(data.op) => {
                            found.extend(self.anchor(inst, 0).map(|it| it.1))
                        }
                        Some((_, data)) => work.extend(&data.args),
                        None => {}
                    }
                }
            }
        }
        found
    }

    fn anchor(&self, inst: Inst, depth: u32) -> Option<(Vec<Value>, i128)> {
        let (editor, data) = (self.editor, &self.editor.function.insts[inst]);
        if crate::memory::is_access(data.op) {
            let (root, mut offset) = root_and_offset(editor, data.args[0]);
            if let (Op::BufferLoad | Op::BufferStore, &[.., within, _]) = (data.op, &data.args[..])
            {
                offset.add_sum(&Linear::of(editor, within), 1);
            }
            let terms = offset.terms.iter().map(|it| it.0).chain([root]);
            return Some((terms.collect(), offset.ty.signed(offset.constant)));
        }
        data.args.iter().find_map(|&arg| match (self.locate(arg), part_of(editor, arg)) {
            (Some(slot), _) => {
                Some((vec![self.tiles.arrays[slot.array].values[0]], slot.offset.into()))
            }
            (_, Some((whole, offset))) => Some((vec![whole], offset.into())),
            _ => self.anchor(editor.function.inst_of(arg).filter(|_| depth > 0)?, depth - 1),
        })
    }

    /// For each of some ops of a block, given with their iterations, how many others it has to wait for
    /// in a way that no loop over them allows.
    fn waits(&mut self, members: &[(Inst, usize)]) -> Vec<u32> {
        let mut floor = members.iter().map(|it| self.order.positions[it.0]).min().unwrap_or(0);
        while let Some(span) = self.spans.iter().filter(|it| it.0 < floor && floor <= it.1).min() {
            floor = span.0;
        }
        let iterations = FxHashMap::from_iter(members.iter().copied());
        let mut search =
            Waits { plan: self, iterations, floor, known: FxHashMap::default(), steps: 0 };
        let waits = Vec::from_iter(members.iter().map(|it| search.of(it.0)));
        self.spend(search.steps + self.spans.len());
        waits
    }

    /// Splits like ops into lists of which each can be one loop.
    pub fn independent(&mut self, insts: &[Inst]) -> Vec<Vec<Inst>> {
        let waits = self.waits(&Vec::from_iter(insts.iter().copied().zip(0..)));
        let groups = grouped(insts.iter().copied().zip(waits), |it| it.1);
        groups.into_iter().map(|group| group.into_iter().map(|it| it.0).collect()).collect()
    }

    /// Makes a loop whose iterations end in these ops, if that is possible and shorter.
    pub fn roll(&mut self, roots: &[Inst], target: Target) -> bool {
        [Reach::Loads, Reach::Arithmetic]
            .into_iter()
            .any(|it| self.roll_with(roots, target.clone(), it))
    }

    fn roll_with(&mut self, roots: &[Inst], target: Target, reach: Reach) -> bool {
        let mark = self.mark();
        let built = Builder::for_ops(self, roots, target, reach);
        let built = built.filter(|(_, iterations)| {
            let saved =
                self.gain - mark.gain + ARRAY_COST * (self.tiles.arrays.len() - mark.arrays) as i64;
            reach == Reach::Nothing || saved > 0 && self.waits(iterations).iter().all(|&it| it == 0)
        });
        let Some((built, _)) = built else {
            self.go_back(mark);
            return false;
        };
        let positions = built.members.iter().map(|&it| self.order.positions[it]);
        self.spans
            .push(positions.fold((usize::MAX, 0), |span, it| (span.0.min(it), span.1.max(it))));
        built.members.iter().for_each(|&it| self.tiles.owners[it] = Some(self.tiles.loops.len()));
        self.tiles.loops.push(built);
        true
    }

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

    /// Gives a tuple a new array, and places in that. The values that cannot make it their home, or all with `only_copies`,
    /// are put there by the loops that this gives.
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
        let homeless = values.iter().filter(|&&it| self.tiles.homes[it].is_none());
        homeless
            .filter_map(|&it| editor.merge_block(it))
            .for_each(|it| *params.entry(it).or_default() += 1);
        let can_move = |value: Value| match editor.function.inst_of(value) {
            Some(inst) => self.can_define(inst) && self.locate(value).is_none(),
            None => {
                self.tiles.homes[value].is_none()
                    && editor.merge_block(value).is_some_and(|it| params[&it] > 1)
            }
        };
        let (moved, copied): (Vec<_>, Vec<_>) =
            slots.iter().copied().partition(|it| !only_copies && can_move(it.0));
        let sources = grouped(copied, |it| self.locate(it.0).map(|it| it.array).ok_or(it.0));
        let fills = Vec::from_iter(sources.iter().map(|it| self.fill(it)));
        for (value, slot) in moved {
            self.tiles.homes[value] = Some(slot);
            self.changes.push(Change::Home(value));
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
    fn define(&mut self, array: usize) {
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
                let mut roll = |row: &[Inst], reach: Option<Reach>| {
                    let target =
                        target(self, &Vec::from_iter(row.iter().map(|&it| editor.result(it))));
                    match reach {
                        Some(reach) => self.roll_with(row, target, reach),
                        None => self.roll(row, target),
                    }
                };
                if !roll(&row, None) {
                    for single in row.chunks(1) {
                        _ = row.len() > 1 && roll(single, None)
                            || roll(single, Some(Reach::Nothing));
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

struct Waits<'a> {
    plan: &'a Plan<'a>,
    iterations: FxHashMap<Inst, usize>,
    /// Nothing before this position follows any of the members.
    floor: usize,
    known: FxHashMap<Inst, u32>,
    steps: usize,
}

impl Waits<'_> {
    fn of(&mut self, inst: Inst) -> u32 {
        let (plan, owner) = (self.plan, self.plan.tiles.owners[inst]);
        let unit = owner.map_or(std::slice::from_ref(&inst), |it| &plan.tiles.loops[it].members);
        if plan.order.positions[inst] < self.floor {
            return 0;
        } else if let Some(&known) = self.known.get(&unit[0]) {
            return known;
        }
        let (own, mut most) = (self.iterations.get(&inst).copied(), 0);
        for (earlier, is_operand) in
            unit.iter().flat_map(|&it| plan.order.before(plan.editor.function, it))
        {
            self.steps += 1;
            if owner.is_none() || plan.tiles.owners[earlier] != owner {
                // Iterations run in turn, and pass nothing on but through memory.
                let waits = self.iterations.get(&earlier).is_some_and(|&other| {
                    own.is_none_or(|own| other > own || other < own && is_operand)
                });
                most = most.max(recurse(|| self.of(earlier)) + u32::from(waits));
            }
        }
        self.known.insert(unit[0], most);
        most
    }
}
