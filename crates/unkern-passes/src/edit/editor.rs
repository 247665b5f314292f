//! Builds ops in their simplest form, shares equal ones, and replaces values.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use unkern_ir::cfg::Cfg;
use unkern_ir::{
    Bits, Block, Def, Emit, Exit, Function, Inst, Op, Origin, Type, Value, Values, eval,
};

use crate::Context;
use crate::analysis::bits::possible_bits;
use crate::rules::{self, Node};

/// Rules build ops, which runs more rules. This ends the nesting on long chains.
const MAX_RULE_DEPTH: u32 = 40;

pub(crate) struct Editor<'a> {
    pub function: &'a mut Function,
    pub context: &'a mut Context,
    pub cfg: Cfg,
    /// The origin of the ops that are built next.
    pub origin: Origin,
    /// The ops built so far that need a place, for the pass to give them one.
    pub unplaced: Vec<Inst>,
    pub(super) has_changed: bool,
    shared: FxHashMap<(Op, Type, Values), Inst>,
    replacements: SecondaryMap<Value, Option<Value>>,
    /// The bits of each value that are certainly zero.
    zeros: SecondaryMap<Value, u64>,
    depth: u32,
}

impl<'a> Editor<'a> {
    pub(super) fn blank(function: &'a mut Function, context: &'a mut Context) -> Self {
        let shared = FxHashMap::with_capacity_and_hasher(
            function.insts.len().min(1 << 12),
            Default::default(),
        );
        Self {
            cfg: Cfg::new(function),
            function,
            context,
            origin: Origin::Unknown,
            unplaced: Vec::new(),
            has_changed: false,
            shared,
            replacements: SecondaryMap::new(),
            zeros: SecondaryMap::new(),
            depth: 0,
        }
    }

    pub fn new(function: &'a mut Function, context: &'a mut Context) -> Self {
        let mut editor = Self::blank(function, context);
        for (_, inst) in editor.insts() {
            if editor.function.insts[inst].op.is_pure() {
                editor.share(inst);
            }
        }
        editor
    }

    /// Every placed instruction, each after those that it uses.
    pub fn insts(&self) -> Vec<(Block, Inst)> {
        let of = |&block: &Block| {
            self.function.blocks[block].insts.iter().map(move |&inst| (block, inst))
        };
        self.cfg.order.iter().flat_map(of).collect()
    }

    /// An instruction's op and operands. What is built next takes its origin.
    pub fn visit(&mut self, inst: Inst) -> (Op, Values) {
        let data = &self.function.insts[inst];
        self.origin = data.origin;
        (data.op, data.args.clone())
    }

    pub fn result(&self, inst: Inst) -> Value {
        self.function.insts[inst].results[0]
    }

    /// Makes all uses of `old` use `new`, which must not be computed from it.
    pub fn replace(&mut self, old: Value, new: Value) {
        if self.current(new) != old {
            self.replacements[old] = Some(new);
            self.function.inherit_name(old, new);
            self.has_changed = true;
        }
    }

    pub fn set_arg(&mut self, inst: Inst, index: usize, value: Value) {
        self.has_changed |=
            std::mem::replace(&mut self.function.insts[inst].args[index], value) != value;
    }

    pub fn set_exit(&mut self, block: Block, exit: Exit) {
        self.has_changed |= self.function.blocks[block].exit != exit;
        self.function.blocks[block].exit = exit;
    }

    /// The value that stands for this one now.
    pub fn current(&self, mut value: Value) -> Value {
        while let Some(next) = self.replacements[value] {
            value = next;
        }
        value
    }

    /// Visits each instruction in order. The ops that `visit` builds come before it, and it stays
    /// if `visit` says so.
    pub fn retain(&mut self, mut visit: impl FnMut(&mut Self, Block, Inst) -> bool) {
        for index in 0..self.cfg.order.len() {
            let block = self.cfg.order[index];
            let mut kept = Vec::new();
            for inst in self.function.blocks[block].insts.clone() {
                self.origin = self.function.insts[inst].origin;
                let stays = visit(self, block, inst);
                self.has_changed |= !stays || !self.unplaced.is_empty();
                kept.append(&mut self.unplaced);
                kept.extend(stays.then_some(inst));
            }
            self.function.blocks[block].insts = kept;
        }
    }

    /// Applies the replacements and simplifies. Says whether the pass changed anything.
    pub fn finish(mut self) -> bool {
        if self.has_changed {
            self.apply_replacements();
            super::schedule(self.function, self.context.is_last);
            super::simplify(self.function, self.context);
        }
        self.has_changed
    }

    /// Leaves the function with floating ops.
    pub fn apply_replacements(&mut self) {
        let mut insts = std::mem::take(&mut self.function.insts);
        let mut blocks = std::mem::take(&mut self.function.blocks);
        insts
            .values_mut()
            .flat_map(|inst| &mut inst.args)
            .for_each(|arg| *arg = self.current(*arg));
        blocks.values_mut().for_each(|block| block.exit.map_uses(|value| self.current(value)));
        (self.function.insts, self.function.blocks) = (insts, blocks);
    }

    /// The block of which `value` is a parameter, unless that is the entry.
    pub fn merge_block(&self, value: Value) -> Option<Block> {
        match self.function.def(value) {
            Def::Parameter(block) if block != self.function.entry() => Some(block),
            _ => None,
        }
    }

    /// What `value` is on each edge into `block`: the argument, if it is a parameter there.
    pub fn on_edges(&self, block: Block, value: Value) -> SmallVec<[Value; 4]> {
        let index = self.function.blocks[block].params.iter().position(|&param| param == value);
        let edges = self.cfg.incoming(block).iter();
        edges.map(|edge| index.map_or(value, |index| edge.args(self.function)[index])).collect()
    }

    /// Adds a parameter, which is undefined until [`pass`](Self::pass) gives it its arguments.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let undefined = self.undefined(ty);
        for edge in self.cfg.incoming(block) {
            edge.edge_mut(self.function).args.push(undefined);
        }
        self.function.add_param(block, ty)
    }

    /// Sets what the edge with this index among the incoming ones passes to a parameter.
    pub fn pass(&mut self, param: Value, edge: usize, value: Value) {
        let block = self.merge_block(param).expect("a parameter");
        let index = self.function.blocks[block].params.iter().position(|&known| known == param);
        let arg = &mut self.cfg.incoming(block)[edge].edge_mut(self.function).args
            [index.expect("in use")];
        self.has_changed |= std::mem::replace(arg, value) != value;
    }

    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    pub fn bits(&self, value: Value) -> Option<Bits> {
        self.function.as_constant(value)
    }

    pub fn is(&self, value: Value, bits: Bits) -> bool {
        self.bits(value) == Some(self.ty(value).wrap(bits))
    }

    /// The bits of a value that may be set.
    pub fn possible(&self, value: Value) -> Bits {
        self.bits(value).unwrap_or_else(|| self.ty(value).wrap(!Bits::from(self.zeros[value])))
    }

    /// The op whose first result is `value`.
    pub fn node(&self, value: Value) -> Option<Node> {
        let (op, args) = self.function.producer(value)?;
        Some(Node::new(op, self.ty(value), args, value))
    }

    pub fn unary(&self, op: Op, value: Value) -> Option<Value> {
        self.function.producer(value).filter(|found| found.0 == op).map(|(_, args)| args[0])
    }

    pub fn binary(&self, op: Op, value: Value) -> Option<(Value, Value)> {
        self.function
            .producer(value)
            .filter(|found| found.0 == op)
            .map(|(_, args)| (args[0], args[1]))
    }

    /// Matches `op(x, constant)`.
    pub fn by_constant(&self, op: Op, value: Value) -> Option<(Value, Bits)> {
        self.binary(op, value).and_then(|(operand, constant)| Some((operand, self.bits(constant)?)))
    }

    /// Matches `select` and `masked`.
    pub fn choice(&self, value: Value) -> Option<Node> {
        self.node(value).filter(|node| matches!(node.op, Op::Select | Op::Masked))
    }

    /// Builds an op that has one result.
    pub fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.emit(op, args, &[ty])[0]
    }

    /// Builds `op(value, constant)`. The constant has the value's type, or is a shift count.
    pub fn make_by(&mut self, op: Op, value: Value, bits: Bits) -> Value {
        let ty = self.ty(value);
        let is_shift = matches!(op, Op::Shl | Op::Lshr | Op::Ashr);
        let constant = self.constant(if is_shift { Type::I32 } else { ty }, bits);
        self.make(op, ty, &[value, constant])
    }

    pub(super) fn share(&mut self, inst: Inst) {
        let data = &self.function.insts[inst];
        let result = data.results[0];
        self.shared.insert((data.op, self.function.ty(result), data.args.clone()), inst);
        let node = Node::new(data.op, self.ty(result), &data.args, result);
        self.zeros[result] = !possible_bits(self, node) as u64;
    }

    /// The results of a pure op, if folding, a rule or an equal op already gives them.
    pub(super) fn existing(&mut self, op: Op, args: &[Value], types: &[Type]) -> Option<Values> {
        let mut key = (op, types[0], Values::from_slice(args));
        let mut found = self.shared.get(&key);
        if found.is_none() && op.info().commutative {
            key.2.swap(0, 1);
            found = self.shared.get(&key);
        }
        if let Some(&inst) = found {
            return Some(self.function.insts[inst].results.clone());
        }
        if let Some(folded) = self.fold(op, args, types) {
            return Some(folded);
        }
        if types.len() > 1 || self.depth >= MAX_RULE_DEPTH {
            return None;
        }
        self.depth += 1;
        let filler = self.boolean(false);
        let simpler = rules::apply(self, Node::new(op, types[0], args, filler));
        self.depth -= 1;
        simpler.map(|value| smallvec![value])
    }

    fn fold(&mut self, op: Op, args: &[Value], types: &[Type]) -> Option<Values> {
        // A constant address still has to be given its base.
        if op == Op::IntToPtr {
            return None;
        }
        let bits =
            args.iter().map(|&arg| self.bits(arg)).collect::<Option<SmallVec<[Bits; 4]>>>()?;
        let results = eval::scalar(op, &self.function.types(args), types, &bits)?;
        Some(types.iter().zip(results).map(|(&ty, bits)| self.constant(ty, bits)).collect())
    }
}

impl Emit for Editor<'_> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        self.function.assert_well_typed(op, args, results);
        if op.is_pure()
            && let Some(values) = self.existing(op, args, results)
        {
            return values;
        }
        let inst = self.function.make_inst(op, args, results, self.origin);
        if op.is_pure() {
            self.share(inst)
        } else {
            self.unplaced.push(inst)
        }
        self.function.insts[inst].results.clone()
    }
}
