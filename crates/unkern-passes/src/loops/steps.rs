//! Rolls up a loop that was unrolled completely: like steps in a row, each of which updates a sum or
//! stores an element, and in which only numbers that grow evenly differ.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Bits, Block, Build, Edge, Emit, Exit, Function, Inst, Op, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::analysis::uses::Uses;
use crate::edit::Editor;
use crate::rules::ROLL_UP_STEPS;

/// Fewer read well enough as they are, and may be the elements of a vector.
const LEAST_STEPS: usize = 5;
const MAX_DEPTH: u32 = 8;

/// What one value is on each iteration.
pub(super) enum Pattern {
    Same(Value),
    /// The result of the iteration before.
    Carried,
    /// A first value or address, and how it grows on each iteration.
    Growing(Value, Bits),
    Made(Op, Type, Vec<Pattern>),
}

/// Steps in one block that can be a loop.
pub(super) struct Run {
    block: Block,
    /// The loop stands where this op does.
    place: Inst,
    pub iterations: usize,
    /// The operands of a store, or the one value that is carried.
    pub body: Vec<Pattern>,
    /// The first and the last carried value.
    pub carried: Option<(Value, Value)>,
    stores: Vec<Inst>,
}

pub(crate) fn roll_up_steps(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let (chains, rows) = (chains(&editor, LEAST_STEPS), rows_of_stores(&editor, LEAST_STEPS));
    if (chains.is_empty() && rows.is_empty()) || !editor.context.is_on(ROLL_UP_STEPS) {
        return;
    }
    let timeline = Timeline::new(&editor);
    let mut runs = Vec::new();
    for chain in chains {
        // The compiler simplifies the first steps, which may then not look like the rest.
        let tails =
            (0..3).map(|skipped| &chain[skipped..]).filter(|tail| tail.len() >= LEAST_STEPS);
        runs.extend(tails.filter_map(|tail| timeline.sum(&editor, tail)).next());
    }
    runs.extend(rows.iter().filter_map(|row| timeline.stores(&editor, row)));
    // Later ones first, so that splitting a block leaves the others where they were found.
    runs.sort_by_key(|run| std::cmp::Reverse(timeline.positions[run.place]));
    runs.dedup_by_key(|run| run.place);
    runs.iter().for_each(|run| build(&mut editor, run));
    let mut replaced = EntitySet::new();
    runs.iter().flat_map(|run| &run.stores).for_each(|&store| _ = replaced.insert(store));
    editor
        .function
        .blocks
        .values_mut()
        .for_each(|data| data.insts.retain(|&inst| !replaced.contains(inst)));
    editor.finish();
}

/// Each longest sequence of like ops in which one is made from the one before.
pub(super) fn chains(editor: &Editor, least: usize) -> Vec<Vec<Value>> {
    let is_update = |op| {
        matches!(
            op,
            Op::Fma
                | Op::Fadd
                | Op::Fmul
                | Op::Add
                | Op::Xor
                | Op::Fmin
                | Op::Fmax
                | Op::Smin
                | Op::Smax
                | Op::Umin
                | Op::Umax
        )
    };
    let mut links: SecondaryMap<Value, (usize, Option<Value>)> = editor.function.per_value();
    let (mut long, mut is_continued) = (Vec::new(), EntitySet::new());
    for (_, inst) in editor.insts_of(is_update) {
        let (data, value) = (&editor.function.insts[inst], editor.result(inst));
        let mut best = (0, None);
        for &arg in &data.args {
            let Some((op, deeper)) = editor.function.producer(arg).filter(|(op, _)| op.is_pure())
            else {
                continue;
            };
            for &earlier in if op == data.op { std::slice::from_ref(&arg) } else { deeper } {
                if links[earlier].0 > best.0
                    && editor.function.producer(earlier).is_some_and(|(op, _)| op == data.op)
                {
                    best = (links[earlier].0, Some(earlier));
                }
            }
        }
        // A constant that is added at the end is no step.
        if data.op == Op::Add && editor.bits(data.args[1]).is_some() {
            continue;
        }
        links[value] = (best.0 + 1, best.1);
        if links[value].0 >= least && best.1.is_some_and(|earlier| is_continued.insert(earlier)) {
            long.push(value);
        }
    }
    let chain = |last| {
        let mut chain: Vec<Value> =
            std::iter::successors(Some(last), |&value| links[value].1).take(1024).collect();
        chain.reverse();
        chain
    };
    long.into_iter().filter(|&last| !is_continued.contains(last)).map(chain).collect()
}

/// The stores through one base that follow each other with only loads between them.
pub(super) fn rows_of_stores(editor: &Editor, least: usize) -> Vec<Vec<Inst>> {
    let effects = editor.insts_of(Op::has_side_effects);
    let base = |inst: Inst| {
        let data = Some(&editor.function.insts[inst])
            .filter(|data| matches!(data.op, Op::Store { volatile: false }))?;
        let base = editor.binary(Op::PtrAdd, data.args[0]).map_or(data.args[0], |step| step.0);
        // Those of one struct or vector are no loop.
        editor
            .function
            .declared(base)
            .is_none_or(|declared| declared.builtin_type().is_some_and(|(ty, _)| !ty.is_vector()))
            .then_some(base)
    };
    let rows = effects.chunk_by(|a, b| a.0 == b.0 && base(a.1).is_some() && base(a.1) == base(b.1));
    rows.filter(|row| row.len() >= least)
        .map(|row| row.iter().map(|store| store.1).collect())
        .collect()
}

pub(super) struct Timeline {
    pub uses: Uses,
    insts: Vec<(Block, Inst)>,
    positions: SecondaryMap<Inst, usize>,
    /// For each position, how many ops with side effects come before it.
    effects: Vec<usize>,
}

/// The search for what the values of all iterations have in common.
struct Matcher<'a> {
    editor: &'a Editor<'a>,
    uses: &'a Uses,
    /// The result of each iteration, if one is carried.
    chain: &'a [Value],
    first: Option<Value>,
    carried_uses: usize,
    /// Each load of the pattern, on each iteration.
    loads: Vec<Vec<Inst>>,
    /// What the loop needs from before it.
    needs: Vec<Value>,
}

impl Matcher<'_> {
    fn pattern(&mut self, values: &[Value], depth: u32) -> Option<Pattern> {
        let (editor, ty) = (self.editor, self.editor.ty(values[0]));
        values.iter().all(|&value| editor.ty(value) == ty && !ty.is_vector()).then_some(())?;
        if values.iter().all(|&value| value == values[0]) {
            self.needs.push(values[0]);
            return Some(Pattern::Same(values[0]));
        } else if depth > 0
            && self.chain.split_last().is_some_and(|(_, earlier)| earlier == &values[1..])
        {
            self.carried_uses += 1;
            self.needs.push(values[0]);
            return (*self.first.get_or_insert(values[0]) == values[0]).then_some(Pattern::Carried);
        } else if let Some(step) = growth(editor, values) {
            self.needs.push(values[0]);
            return Some(Pattern::Growing(values[0], step));
        }
        let made: Vec<(Op, &[Value])> =
            values.iter().map(|&value| editor.function.producer(value)).collect::<Option<_>>()?;
        let (op, model) = made[made.len() - 1];
        let is_load = op == Op::Load { volatile: false };
        // An op that is used elsewhere stays, which is only harmless if it is a cheap one.
        let is_own = |&value: &Value| {
            depth == 0 || self.uses.of(value).len() == 1 || (!is_load && is_address_part(op))
        };
        (depth < MAX_DEPTH
            && (is_load || op.is_pure())
            && made.iter().all(|other| other.0 == op && other.1.len() == model.len())
            && values.iter().all(is_own))
        .then_some(())?;
        let insts: Vec<Inst> =
            values.iter().filter_map(|&value| editor.function.inst_of(value)).collect();
        insts.iter().all(|&inst| editor.function.insts[inst].results.len() == 1).then_some(())?;
        self.loads.extend(is_load.then_some(insts));
        let mut operands = vec![Vec::new(); model.len()];
        for (iteration, (_, args)) in made.iter().enumerate() {
            let fit = |a: usize, b: usize| {
                self.likeness(model[0], args[a], iteration)
                    + self.likeness(model[1], args[b], iteration)
            };
            let swaps = op.info().commutative && fit(1, 0) > fit(0, 1);
            for (index, operand) in operands.iter_mut().enumerate() {
                operand.push(args[if swaps && index < 2 { 1 - index } else { index }]);
            }
        }
        let operands = operands
            .iter()
            .map(|operand| self.pattern(operand, depth + 1))
            .collect::<Option<_>>()?;
        Some(Pattern::Made(op, ty, operands))
    }

    /// How much a value of some iteration looks like one of the last.
    fn likeness(&self, model: Value, value: Value, iteration: usize) -> u32 {
        let before = |iteration: usize| self.chain.get(iteration.wrapping_sub(1)).copied();
        match (self.editor.function.producer(model), self.editor.function.producer(value)) {
            _ if model == value => 4,
            _ if before(self.chain.len().wrapping_sub(1)) == Some(model) => {
                4 * u32::from(before(iteration) == Some(value))
            }
            (Some((Op::Load { .. }, a)), Some((Op::Load { .. }, b))) => {
                let (a, b) =
                    (Linear::of_pointer(self.editor, a[0]), Linear::of_pointer(self.editor, b[0]));
                1 + u32::from(a.0 == b.0) * (1 + u32::from(a.1.distance_from(&b.1).is_some()))
            }
            (a, b) => u32::from(a.map(|made| made.0) == b.map(|made| made.0)),
        }
    }
}

fn is_address_part(op: Op) -> bool {
    matches!(op, Op::PtrAdd | Op::Sext | Op::Zext | Op::Shl)
}

/// By how much each number or address is greater than the one before, if that is constant.
fn growth(editor: &Editor, values: &[Value]) -> Option<Bits> {
    let ty = editor.ty(values[0]);
    let parts = |value| match ty.space() {
        Some(_) => Some(Linear::of_pointer(editor, value)),
        None => (ty.is_int() && ty.bits() >= 32).then(|| (values[0], Linear::of(editor, value))),
    };
    let (base, first) = parts(values[0])?;
    let distance = |value| parts(value).filter(|other| other.0 == base)?.1.distance_from(&first);
    let step = distance(values[1])?;
    (0..)
        .zip(values)
        .all(|(iteration, &value)| distance(value) == Some(iteration * step))
        .then_some(step as Bits)
}

impl Timeline {
    pub fn new(editor: &Editor) -> Self {
        let (insts, mut positions, mut effects) =
            (editor.insts(), editor.function.per_inst(), vec![0]);
        for (position, &(_, inst)) in insts.iter().enumerate() {
            positions[inst] = position;
            effects.push(
                effects[position] + usize::from(editor.function.insts[inst].op.has_side_effects()),
            );
        }
        Self { uses: Uses::new(editor.function), insts, positions, effects }
    }

    fn matcher<'a>(&'a self, editor: &'a Editor, chain: &'a [Value]) -> Matcher<'a> {
        Matcher {
            editor,
            uses: &self.uses,
            chain,
            first: None,
            carried_uses: 0,
            loads: Vec::new(),
            needs: Vec::new(),
        }
    }

    /// The position of the last op that is not pure and that a value needs, or of the start of its
    /// last parameter's block.
    fn ready(
        &self,
        editor: &Editor,
        value: Value,
        known: &mut FxHashMap<Value, (usize, usize)>,
    ) -> (usize, usize) {
        if let Some(&ready) = known.get(&value) {
            return ready;
        }
        let home = editor.cfg.rpo(self.uses.home(editor.function, value));
        let ready =
            match editor.function.inst_of(value).map(|inst| (inst, &editor.function.insts[inst])) {
                Some((_, data)) if data.op.is_pure() => data
                    .args
                    .iter()
                    .map(|&arg| recurse(|| self.ready(editor, arg, known)))
                    .max()
                    .unwrap_or_default(),
                Some((inst, _)) => (home, self.positions[inst] + 1),
                None => (home, 0),
            };
        *known.entry(value).or_insert(ready)
    }

    /// Whether values can be computed before an op.
    fn are_ready(&self, editor: &Editor, values: &[Value], place: Inst) -> bool {
        let (position, mut known) = (self.positions[place], FxHashMap::default());
        let limit = (editor.cfg.rpo(self.insts[position].0), position);
        values.iter().all(|&value| self.ready(editor, value, &mut known) <= limit)
    }

    pub fn sum(&self, editor: &Editor, chain: &[Value]) -> Option<Run> {
        let mut matcher = self.matcher(editor, chain);
        let body = vec![matcher.pattern(chain, 0)?];
        let (&last, earlier) = chain.split_last()?;
        earlier
            .iter()
            .all(|&value| self.uses.of(value).len() == matcher.carried_uses)
            .then_some(())?;
        let loads = || matcher.loads.iter().flatten().map(|&load| self.positions[load]);
        let own = self.positions[editor.function.inst_of(last)?];
        let (first, end) = (loads().min().unwrap_or(own), loads().max().unwrap_or(own));
        let block = self.insts[first].0;
        // The loads may all move down to anywhere before the next side effect.
        let is_open = |&position: &usize| {
            self.insts[position].0 == block && self.effects[position] == self.effects[first]
        };
        let mut places = (end..=own).take_while(is_open).map(|position| self.insts[position].1);
        let place = places
            .clone()
            .last()
            .into_iter()
            .chain(places.next())
            .find(|&place| self.are_ready(editor, &matcher.needs, place))?;
        Some(Run {
            block,
            place,
            iterations: chain.len(),
            body,
            carried: Some((matcher.first?, last)),
            stores: Vec::new(),
        })
    }

    pub fn stores(&self, editor: &Editor, row: &[Inst]) -> Option<Run> {
        let mut matcher = self.matcher(editor, &[]);
        let operand = |index: usize| {
            row.iter().map(|&store| editor.function.insts[store].args[index]).collect::<Vec<_>>()
        };
        let body: Vec<Pattern> =
            (0..3).map(|index| matcher.pattern(&operand(index), 1)).collect::<Option<_>>()?;
        let before =
            |inst: Inst| (self.insts[self.positions[inst]].0, self.effects[self.positions[inst]]);
        let is_in_turn = |loads: &Vec<Inst>| {
            loads.iter().zip(row).all(|(&load, &store)| before(load) == before(store))
        };
        // Any other load among the stores would see more of them done.
        let others = self.insts[self.positions[row[0]]..self.positions[row[row.len() - 1]]].iter();
        let fixed = others.filter(|other| !editor.function.insts[other.1].op.is_pure()).count();
        let is_alone = fixed == (row.len() - 1) * (1 + matcher.loads.len());
        (is_alone
            && matcher.loads.iter().all(is_in_turn)
            && self.are_ready(editor, &matcher.needs, row[0]))
        .then(|| Run {
            block: before(row[0]).0,
            place: row[0],
            iterations: row.len(),
            body,
            carried: None,
            stores: row.to_vec(),
        })
    }
}

fn build(editor: &mut Editor, run: &Run) {
    editor.visit(run.place);
    editor.context.count(ROLL_UP_STEPS);
    let function = &mut *editor.function;
    let [header, body, after] = [(); 3].map(|()| function.add_block());
    let insts = &mut function.blocks[run.block].insts;
    let rest =
        insts.split_off(insts.iter().position(|&inst| inst == run.place).expect("it stands here"));
    function.blocks[after].insts = rest;
    function.blocks[after].exit = std::mem::take(&mut function.blocks[run.block].exit);
    function.blocks[after].exit_origin = function.blocks[run.block].exit_origin;
    function.blocks[header].exit_origin = editor.origin;
    let iteration = function.add_param(header, Type::I32);
    let carried = run.carried.map(|(first, _)| function.add_param(header, function.ty(first)));
    let grown = |editor: &mut Editor, first: Value, step: Bits| {
        let ty = editor.ty(first);
        let iterations = if ty.bits() > 32 {
            editor.sext(ty.int(), iteration)
        } else {
            editor.resize(ty.int(), iteration)
        };
        let distance = editor.make_by(Op::Mul, iterations, step);
        editor.make(if ty.is_int() { Op::Add } else { Op::PtrAdd }, ty, &[first, distance])
    };
    let values = instances(editor, &run.body, carried, &grown);
    match run.carried.zip(carried) {
        Some(((_, last), result)) => editor.replace(last, result),
        None => _ = editor.emit(Op::Store { volatile: false }, &values, &[]),
    }
    editor.function.blocks[body].insts = std::mem::take(&mut editor.unplaced);
    let (zero, next, iterations) =
        (editor.word(0), editor.make_by(Op::Add, iteration, 1), editor.word(run.iterations as u32));
    let stays = editor.slt(iteration, iterations);
    let jump = |counter, value: Option<Value>| {
        Exit::Jump(Edge { target: header, args: [counter].into_iter().chain(value).collect() })
    };
    editor.set_exit(run.block, jump(zero, run.carried.map(|(first, _)| first)));
    editor.set_exit(header, Exit::Branch(stays, [body, after].map(Edge::to)));
    editor.set_exit(body, jump(next, carried.map(|_| values[0])));
}

/// Builds patterns for one iteration. `grown` builds a value that grows.
pub(super) fn instances(
    editor: &mut Editor,
    patterns: &[Pattern],
    carried: Option<Value>,
    grown: &dyn Fn(&mut Editor, Value, Bits) -> Value,
) -> Vec<Value> {
    let instance = |pattern: &Pattern| match *pattern {
        Pattern::Same(value) => value,
        Pattern::Carried => carried.expect("only a sum has this pattern"),
        Pattern::Growing(first, step) => grown(editor, first, step),
        Pattern::Made(op, ty, ref operands) => {
            let args = instances(editor, operands, carried, grown);
            editor.make(op, ty, &args)
        }
    };
    patterns.iter().map(instance).collect()
}
