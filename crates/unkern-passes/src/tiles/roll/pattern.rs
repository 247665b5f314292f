//! Finds the body of one loop, by following the operands of all its iterations together.
//!
//! An op moves into the loop if nothing else uses it. Tuples are taken from the last back, so all the
//! loop's uses of one are counted by its turn. A cheap op is computed again instead.

use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Bits, Block, Inst, Op, Origin, Type, Value};

use super::grouped;
use super::model::{Loop, Node, Target, is_storable, part_of, pieces};
use super::order::Role;
use super::plan::{LOOP_COST, Plan};
use super::sequence::Sequence;
use super::shapes::is_free;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::memory::is_access;
use crate::tiles::root_and_offset;

/// The most ops that are computed again for one tuple.
const MAX_REPEATED: u32 = 12;

/// What may move into the loop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Loads,
    Arithmetic,
}

struct Tuple {
    values: Vec<Value>,
    /// The index of the nest of loops in which it is needed.
    nest: usize,
    /// How often the ops that have moved use each of the values.
    uses: usize,
}

/// A first value, and the multiples of values or of one by which the others differ from it.
type Steps = Vec<(Option<Value>, Sequence)>;

pub(super) struct Builder<'p, 'a> {
    plan: &'p mut Plan<'a>,
    block: Block,
    reach: Reach,
    nodes: Vec<Node>,
    /// The tuple of each node that is yet to be found.
    tuples: FxHashMap<usize, Tuple>,
    known: FxHashMap<(usize, Vec<Value>), usize>,
    queue: BinaryHeap<(usize, usize)>,
    /// For each, the numbers of iterations from the outermost loop on.
    nests: Vec<Vec<usize>>,
    members: Vec<(Inst, usize)>,
    fills: Vec<Loop>,
    /// The values of the first iteration that are left to another loop, with their like.
    twins: FxHashSet<Value>,
    /// The nodes that are to read new arrays.
    stored: Vec<(usize, Tuple)>,
}

/// About how much text an op takes.
fn weight(op: Op) -> i64 {
    match op {
        Op::Bitcast
        | Op::Zext
        | Op::Sext
        | Op::Trunc
        | Op::Extract { .. }
        | Op::PtrIndex { .. } => 0,
        _ if op.is_pure() => 1,
        Op::Load { .. } | Op::Store { .. } => 2,
        _ => 4,
    }
}

impl<'p, 'a> Builder<'p, 'a> {
    fn new(plan: &'p mut Plan<'a>, block: Block, count: usize, reach: Reach) -> Self {
        let (tuples, known, queue, members, fills, twins, stored) = Default::default();
        let (nodes, nests) = (vec![Node::Carried], vec![vec![count]]);
        Self {
            plan,
            block,
            reach,
            nodes,
            tuples,
            known,
            queue,
            nests,
            members,
            fills,
            twins,
            stored,
        }
    }

    /// The loop whose iterations end in these ops, and each of its members with its iteration.
    pub fn for_ops(
        plan: &'p mut Plan<'a>,
        roots: &[Inst],
        target: Target,
        reach: Reach,
    ) -> Option<(Loop, Vec<(Inst, usize)>)> {
        let mut this = Self::new(plan, plan.order.blocks[roots[0]], roots.len(), reach);
        this.twins = this.plan.shapes.twins(this.plan.editor, roots[0]);
        this.nodes[0] = this.moved(roots, 0);
        while let Some((_, node)) = this.queue.pop() {
            let tuple = this.tuples.remove(&node).expect("it is queued once");
            this.plan.spend(tuple.values.len());
            match this.follow(&tuple) {
                Some(found) => this.nodes[node] = found,
                None if is_storable(this.plan.editor.ty(tuple.values[0])) => {
                    this.stored.push((node, tuple))
                }
                None => return None,
            }
        }
        this.add_arrays();
        let count = roots.len() as i64;
        this.plan.gain += if count > 1 { 2 * (count - 1) - LOOP_COST } else { -1 };
        let iterations = std::mem::take(&mut this.members);
        let members = iterations.iter().map(|it| it.0).collect();
        Some((Loop { members, ..this.finish(target) }, iterations))
    }

    /// One op by itself.
    pub fn for_op(plan: &'p mut Plan<'a>, inst: Inst, target: Target) -> Loop {
        let mut this = Self::new(plan, plan.order.blocks[inst], 1, Reach::Arithmetic);
        let args = &this.plan.editor.function.insts[inst].args;
        let operand = |&it: &Value| {
            let same = this.same(it);
            this.add(same)
        };
        let operands = args.iter().map(operand).collect();
        this.nodes[0] = this.like(inst, operands);
        this.plan.gain -= 1;
        Loop { members: vec![inst], ..this.finish(target) }
    }

    /// The loop that passes arguments to parameters of a block. It reads none of those itself, as
    /// another such loop may have changed them.
    pub fn for_arguments(
        plan: &'p mut Plan<'a>,
        block: Block,
        args: &[Value],
        target: Target,
    ) -> Loop {
        let mut this = Self::new(plan, block, args.len(), Reach::Arithmetic);
        let editor = this.plan.editor;
        let is_own = |&it: &Value| editor.merge_block(it) == Some(block);
        let reads_own = args.iter().any(|&it| {
            let elements = pieces(editor, it).unwrap_or_default();
            is_own(&it)
                || elements.iter().any(is_own)
                || part_of(editor, it).is_some_and(|it| is_own(&it.0))
        });
        this.plan.gain += 2 * args.len() as i64;
        this.nodes[0] = match this.fixed(args, 0) {
            Some(node) => {
                this.plan.gain -= LOOP_COST;
                node
            }
            None => this.plan.element(args).filter(|_| !reads_own).unwrap_or_else(|| {
                let (array, offsets, fills) = this.plan.add_array(args, reads_own);
                this.fills = fills;
                Node::Element { array, ty: editor.ty(args[0]), offsets }
            }),
        };
        this.finish(target)
    }

    /// Like tuples share an array, in which the values of one iteration are neighbours.
    fn add_arrays(&mut self) {
        let (editor, stored) = (self.plan.editor, std::mem::take(&mut self.stored));
        let kind = |(node, tuple): &(usize, Tuple)| {
            let first = tuple.values[0];
            let is_apart = editor.ty(first).is_vector() || editor.function.inst_of(first).is_none();
            (tuple.nest, editor.ty(first), self.plan.shapes.of(first, 2), is_apart.then_some(*node))
        };
        for mut group in grouped(stored, kind) {
            group.sort_by_cached_key(|it| self.plan.indices_behind(it.1.values[0]));
            group.retain(|(node, tuple)| {
                let known = self.plan.element(&tuple.values);
                known.map(|it| self.nodes[*node] = self.read(it, tuple.nest)).is_none()
            });
            let Some(count) = group.first().map(|it| it.1.values.len()) else { continue };
            let all = Vec::from_iter(
                (0..count).flat_map(|at| group.iter().map(move |it| it.1.values[at])),
            );
            let (array, offsets, fills) = self.plan.add_array(&all, false);
            self.fills.extend(fills);
            for (index, (node, tuple)) in group.iter().enumerate() {
                let offsets = offsets.iter().copied().skip(index).step_by(group.len()).collect();
                self.nodes[*node] =
                    self.read(Node::Element { array, ty: editor.ty(all[0]), offsets }, tuple.nest);
            }
        }
    }

    fn finish(self, target: Target) -> Loop {
        if let Target::Slots(_, offsets) = &target {
            self.plan.pay_for(&sequence_of(offsets, &self.nests[0]));
        }
        Loop {
            count: self.nests[0][0],
            nodes: self.nodes,
            target,
            members: Vec::new(),
            fills: self.fills,
        }
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The node for a tuple, which is found later. `is_moved` says whether its user has moved.
    fn want(&mut self, values: Vec<Value>, nest: usize, is_moved: bool) -> usize {
        let node = *self.known.entry((nest, values.clone())).or_insert(self.nodes.len());
        if node == self.nodes.len() {
            let insts = values.iter().filter_map(|&it| self.plan.editor.function.inst_of(it));
            self.queue
                .push((insts.map(|it| self.plan.order.positions[it]).max().unwrap_or(0), node));
            self.nodes.push(Node::Carried);
            self.tuples.insert(node, Tuple { values, nest, uses: 0 });
        }
        self.tuples.entry(node).and_modify(|it| it.uses += usize::from(is_moved));
        node
    }

    fn same(&mut self, value: Value) -> Node {
        self.plan.pin(value);
        Node::Same(value)
    }

    /// The node for one value, or for constants.
    fn fixed(&mut self, values: &[Value], nest: usize) -> Option<Node> {
        let (editor, ty) = (self.plan.editor, self.plan.editor.ty(values[0]));
        if values.iter().all(|&it| it == values[0]) {
            return Some(self.same(values[0]));
        }
        let numbers = values.iter().map(|&it| editor.bits(it).map(|it| ty.int().signed(it)));
        let has_table = is_storable(ty) && !ty.is_vector() && ty != Type::F16;
        let numbers: Vec<i128> = has_table.then(|| numbers.collect::<Option<_>>())??;
        let sequence = match ty.is_int() {
            true => Sequence::of(&numbers, &self.nests[nest]),
            false => Sequence::table(numbers),
        };
        match ty.is_int() && sequence.has_small_table() || !sequence.has_table() {
            true => self.plan.pay_for(&sequence),
            // Coefficients and keys read well in a table.
            false => self.plan.gain -= sequence.cost(),
        }
        Some(Node::Numbers(ty, sequence))
    }

    /// `None` for a tuple that needs an array.
    fn follow(&mut self, &Tuple { ref values, nest, uses }: &Tuple) -> Option<Node> {
        let editor = self.plan.editor;
        if let Some(node) = self.fixed(values, nest).or_else(|| self.in_one_vector(values, nest)) {
            return Some(node);
        } else if let Some(steps) = self.steps(values, nest) {
            return Some(self.stepped(values, steps));
        }
        let alike = self.alike(values);
        let is_element = alike
            .as_ref()
            .is_some_and(|it| matches!(editor.function.insts[it[0]].op, Op::Extract { .. }));
        if let Some(node) = self.plan.element(values).filter(|_| !is_element) {
            return Some(self.read(node, nest));
        }
        let Some(insts) = alike else {
            let (op, operands) = self.padded(values)?;
            let operands = operands.map(|it| self.want(it, nest, false)).into();
            let insts = values.iter().filter_map(|&it| editor.function.inst_of(it));
            let first =
                insts.filter(|&it| editor.function.insts[it].op == op && self.plan.repeat(it));
            self.plan.gain += weight(op) * (first.count() as i64 - 1);
            return Some(Node::Op {
                op,
                ty: Some(editor.ty(values[0])),
                origin: Origin::Unknown,
                operands,
            });
        };
        let is_homeless = values.iter().all(|&it| self.plan.tiles.homes[it].is_none());
        (is_homeless && !self.is_better_in_array(values, &insts)).then_some(())?;
        let mut seen = FxHashSet::default();
        let can_move = |&it: &Inst| {
            self.plan.can_hide(it)
                && self.plan.order.blocks[it] == self.block
                && self.plan.uses.of(editor.result(it)).len() == uses
                && (self.reach == Reach::Loads || self.plan.order.roles[it] == Role::Free)
                && seen.insert(it)
        };
        if !self.twins.contains(&values[0]) && insts.iter().all(can_move) {
            return Some(self.moved(&insts, nest));
        }
        (is_free(editor, insts[0]) || self.is_formula(values, nest, &mut { MAX_REPEATED }))
            .then_some(())?;
        let first = insts.iter().filter(|&&it| self.plan.repeat(it)).count() as i64;
        self.plan.gain += weight(editor.function.insts[insts[0]].op) * (first - 1);
        Some(self.op(insts[0], self.operands(&insts), nest, false))
    }

    /// The node for elements of one vector, where those are kept whole.
    fn in_one_vector(&mut self, values: &[Value], nest: usize) -> Option<Node> {
        let (editor, ty) = (self.plan.editor, self.plan.editor.ty(values[0]));
        let (whole, _) =
            part_of(editor, values[0]).filter(|_| editor.context.has_tiles && !ty.is_vector())?;
        let index = |&it: &Value| {
            let part = part_of(editor, it)
                .filter(|part| part.0 == whole && self.plan.tiles.homes[it].is_none());
            part.map(|it| (it.1 / ty.bytes()).into())
        };
        let indices =
            Sequence::of(&values.iter().map(index).collect::<Option<Vec<_>>>()?, &self.nests[nest]);
        self.plan.pay_for(&indices);
        let whole = self.same(whole);
        let operands = vec![self.add(whole), self.add(Node::Numbers(Type::I32, indices))];
        Some(Node::Op { op: Op::ExtractAt, ty: Some(ty), origin: Origin::Unknown, operands })
    }

    fn read(&mut self, node: Node, nest: usize) -> Node {
        if let Node::Element { offsets, .. } = &node {
            self.plan.pay_for(&sequence_of(offsets, &self.nests[nest]));
        }
        node
    }

    /// Whether vectors are better read from an array than put together in the loop.
    fn is_better_in_array(&self, values: &[Value], insts: &[Inst]) -> bool {
        let (editor, data) = (self.plan.editor, &self.plan.editor.function.insts[insts[0]]);
        let start = |&it: &Value| part_of(editor, it).map(|it| it.1);
        let is_computed = |&it: &Value| self.plan.shapes.of(it, 1) != self.plan.shapes.of(it, 2);
        data.op == Op::Vector
            && (values.iter().any(|it| start(it) != start(&values[0]))
                || (data.args.len() > 2 || data.args.iter().all(is_computed))
                    && editor.ty(self.plan.carriers(values)[0]).lanes() < data.args.len())
    }

    /// The ops that give a tuple, if one op can stand for them.
    fn alike(&self, values: &[Value]) -> Option<Vec<Inst>> {
        let function = &*self.plan.editor.function;
        let single =
            |&it: &Value| function.inst_of(it).filter(|&it| function.insts[it].results.len() == 1);
        let insts: Vec<Inst> = values.iter().map(single).collect::<Option<_>>()?;
        let kind = |inst: Inst| {
            let data = &function.insts[inst];
            let may_pad = matches!(data.op, Op::Add | Op::Or | Op::Xor);
            (self.plan.signature(inst), may_pad && function.as_constant(data.args[1]).is_some())
        };
        let model = kind(insts[0]);
        insts.iter().all(|&it| kind(it) == model).then_some(insts)
    }

    /// The tuples of the operands of like ops.
    fn operands(&self, insts: &[Inst]) -> Vec<Vec<Value>> {
        let (editor, model) = (self.plan.editor, &self.plan.editor.function.insts[insts[0]]);
        let mut operands = vec![Vec::with_capacity(insts.len()); model.args.len()];
        for args in insts.iter().map(|&it| &editor.function.insts[it].args) {
            let fit = |own: usize, other: usize| {
                self.plan.shapes.likeness(editor, model.args[own], args[other])
            };
            let swaps =
                model.op.info().commutative && fit(0, 1) + fit(1, 0) > fit(0, 0) + fit(1, 1);
            for (index, operand) in operands.iter_mut().enumerate() {
                operand.push(args[if swaps && index < 2 { 1 - index } else { index }]);
            }
        }
        operands
    }

    fn op(&mut self, model: Inst, operands: Vec<Vec<Value>>, nest: usize, is_moved: bool) -> Node {
        let operands = operands.into_iter().map(|it| self.want(it, nest, is_moved)).collect();
        self.like(model, operands)
    }

    fn like(&self, model: Inst, operands: Vec<usize>) -> Node {
        let (editor, data) = (self.plan.editor, &self.plan.editor.function.insts[model]);
        Node::Op {
            op: data.op,
            ty: data.results.first().map(|&it| editor.ty(it)),
            origin: data.origin,
            operands,
        }
    }

    /// Makes like ops members, with as many of each iteration as of the others.
    fn adopt(&mut self, insts: &[Inst]) {
        let each = insts.len() / self.nests[0][0];
        self.members.extend(insts.iter().enumerate().map(|(at, &it)| (it, at / each)));
        self.plan.irregular += usize::from(is_in_struct(self.plan.editor, insts[0]));
        self.plan.gain +=
            weight(self.plan.editor.function.insts[insts[0]].op) * (insts.len() as i64 - 1);
    }

    /// Moves like ops into the loop. If they end chains, those become an inner loop.
    fn moved(&mut self, insts: &[Inst], nest: usize) -> Node {
        let chains = Vec::from_iter(insts.iter().map(|&it| self.plan.chain(it)));
        let Some(steps @ 1..) = chains.iter().map(Vec::len).min() else {
            self.adopt(insts);
            return self.op(insts[0], self.operands(insts), nest, true);
        };
        let all = &self.plan.editor.function.insts;
        let links = Vec::from_iter(chains.iter().flat_map(|it| it[..steps].iter().rev().copied()));
        let (model, carrier) = links[steps - 1];
        let members = Vec::from_iter(links.iter().map(|it| it.0));
        self.adopt(&members);
        self.plan.gain -= LOOP_COST + 2;
        self.nests.push([&self.nests[nest][..], &[steps]].concat());
        let firsts = links.iter().step_by(steps).map(|&(inst, carrier)| all[inst].args[carrier]);
        let (first, inner) = (self.want(firsts.collect(), nest, true), self.nests.len() - 1);
        let mut operands = self.operands(&members);
        if carrier < 2 {
            operands[1 - carrier] =
                links.iter().map(|&(inst, carrier)| all[inst].args[1 - carrier]).collect();
        }
        let operand = |(index, tuple)| match index == carrier {
            true => self.add(Node::Carried),
            false => self.want(tuple, inner, true),
        };
        let operands = operands.into_iter().enumerate().map(operand).collect();
        Node::Fold { first, steps, step: self.add(self.like(model, operands)) }
    }

    /// The op that some of a tuple have and the rest lack, as it would do nothing for them.
    fn padded(&self, values: &[Value]) -> Option<(Op, [Vec<Value>; 2])> {
        let (editor, ty) = (self.plan.editor, self.plan.editor.ty(values[0]));
        let zero =
            *self.plan.zeros.iter().find(|&&it| editor.ty(it) == ty.int() && !ty.is_float())?;
        let step = |value: Value| {
            let node = editor.node(value).filter(|_| self.plan.tiles.homes[value].is_none())?;
            let is_neutral = match node.op {
                Op::Add | Op::Or | Op::Xor => editor.bits(node.b).is_some(),
                op => matches!(op, Op::PtrAdd | Op::PtrIndex { .. }),
            };
            is_neutral.then_some(node)
        };
        let rank = |op: &Op| [Op::Add, Op::PtrAdd].contains(op);
        let op = values.iter().filter_map(|&it| Some(step(it)?.op)).max_by_key(rank)?;
        let split =
            |&it: &Value| step(it).filter(|it| it.op == op).map_or((it, zero), |it| (it.a, it.b));
        let (bases, steps): (Vec<Value>, Vec<Value>) = values.iter().map(split).unzip();
        Some((op, [bases, steps]))
    }

    /// How integers differ, if it is by regular multiples of a few values.
    fn steps(&self, values: &[Value], nest: usize) -> Option<Steps> {
        let (editor, ty) = (self.plan.editor, self.plan.editor.ty(values[0]));
        let base = |&it: &Value| editor.by_constant(Op::Add, it).map_or(it, |it| it.0);
        // One base and constants read best as just that.
        let is_plain = values
            .iter()
            .all(|it| base(it) == base(&values[0]) && self.plan.tiles.homes[*it].is_none());
        ([Type::I32, Type::I64].contains(&ty) && !is_plain).then_some(())?;
        let (first, mut terms) = (Linear::of(editor, values[0]), Vec::new());
        let mut differences = Vec::with_capacity(values.len());
        for &value in values {
            let mut difference = Linear::of(editor, value);
            difference.add_sum(&first, Bits::MAX);
            difference
                .terms
                .iter()
                .for_each(|it| terms.extend((!terms.contains(&it.0)).then_some(it.0)));
            (terms.len() <= 2 && 2 * terms.len() < values.len()).then_some(())?;
            differences.push(difference);
        }
        // Two that cancel only stand for a choice between two first values.
        let cancel = |sum: &Linear| {
            ty.wrap(terms.iter().fold(0, |all: Bits, &it| all.wrapping_add(sum.factor(it)))) == 0
        };
        (terms.len() < 2 || !differences.iter().all(cancel)).then_some(())?;
        let is_hidden = |&it: &Value| {
            editor.function.inst_of(it).is_some_and(|it| self.plan.tiles.owners[it].is_some())
        };
        let sequence = |term: Option<Value>| {
            let factor = |sum: &Linear| ty.signed(term.map_or(sum.constant, |it| sum.factor(it)));
            let sequence =
                Sequence::of(&Vec::from_iter(differences.iter().map(factor)), &self.nests[nest]);
            (!sequence.has_table() && !term.as_ref().is_some_and(is_hidden))
                .then_some((term, sequence))
        };
        terms.into_iter().map(Some).chain([None]).map(sequence).collect()
    }

    fn stepped(&mut self, values: &[Value], steps: Steps) -> Node {
        let (editor, ty) = (self.plan.editor, self.plan.editor.ty(values[0]));
        let insts = values[1..].iter().filter_map(|&it| editor.function.inst_of(it));
        self.plan.gain += insts.filter(|&it| self.plan.repeat(it)).count() as i64;
        let op = |op, operands: [usize; 2]| Node::Op {
            op,
            ty: Some(ty),
            origin: Origin::Unknown,
            operands: operands.into(),
        };
        let mut sum = self.same(values[0]);
        for (term, sequence) in steps {
            self.plan.gain -= sequence.cost() + 1;
            let mut part = self.add(Node::Numbers(ty, sequence));
            if let Some(term) = term {
                let term = self.same(term);
                let product = op(Op::Mul, [part, self.add(term)]);
                part = self.add(product);
            }
            sum = op(Op::Add, [self.add(sum), part]);
        }
        sum
    }

    /// Whether a few pure ops give a tuple from the counters and what all iterations share.
    fn is_formula(&self, values: &[Value], nest: usize, budget: &mut u32) -> bool {
        let editor = self.plan.editor;
        if values.iter().all(|&it| it == values[0])
            || values.iter().all(|&it| editor.bits(it).is_some())
        {
            return true;
        } else if *budget == 0 || values.iter().any(|&it| self.plan.tiles.homes[it].is_some()) {
            return false;
        } else if self.steps(values, nest).is_some() {
            return true;
        }
        *budget -= 1;
        let operands = match self.alike(values) {
            Some(insts) if editor.function.insts[insts[0]].op.is_pure() => {
                Some(self.operands(&insts))
            }
            Some(_) => None,
            None => self.padded(values).map(|it| it.1.into()),
        };
        operands.is_some_and(|all| all.iter().all(|it| self.is_formula(it, nest, budget)))
    }
}

/// Whether an access is to a field of a struct or an element of a vector, which has a name but no index.
fn is_in_struct(editor: &Editor, inst: Inst) -> bool {
    let data = &editor.function.insts[inst];
    let root = is_access(data.op).then(|| root_and_offset(editor, data.args[0]).0);
    let Some(declared) = root.and_then(|it| editor.function.declared(it)) else { return false };
    let moved = editor.ty(*data.results.first().unwrap_or(&data.args[1]));
    declared.builtin_type().is_none_or(|it| it.0.is_vector() && !moved.is_vector())
}

fn sequence_of(offsets: &[u32], counts: &[usize]) -> Sequence {
    Sequence::of(&Vec::from_iter(offsets.iter().map(|&it| it.into())), counts)
}
