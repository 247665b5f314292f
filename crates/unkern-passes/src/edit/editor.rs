//! Builds ops in their simplest form, shares equal ones, and replaces values.

use std::sync::Arc;

use smallvec::SmallVec;
use unkern_ir::cfg::{Cfg, Incoming};
use unkern_ir::ssa::remove_copied_params;
use unkern_ir::{
    Bits, Block, Emit, Exit, Function, Inst, Key, Maker, Op, Origin, Type, Value, Values, values_of,
};

use super::replacements::Replacements;
use crate::Context;
use crate::analysis::known_bits::possible_bits;
use crate::rules::{self, Node};

/// Rules build ops, which runs more rules. This ends the nesting on long chains.
const MAX_RULE_DEPTH: u32 = 40;

pub(crate) struct Editor<'a> {
    pub function: &'a mut Function,
    pub context: &'a mut Context,
    pub cfg: Arc<Cfg>,
    /// The origin of the ops that are built next.
    pub origin: Origin,
    /// The ops built so far that need a place, for the pass to give them one.
    pub unplaced: Vec<Inst>,
    pub(super) has_changed: bool,
    pub(super) replacements: Replacements,
    /// The constant that stands for the operands that an op does not have.
    filler: Value,
    depth: u32,
}

impl<'a> Editor<'a> {
    /// An editor for which no op is in its simplest form yet, unless an earlier one made it so.
    pub fn blank(function: &'a mut Function, context: &'a mut Context) -> Self {
        Self {
            cfg: function.cfg(),
            filler: function.intern_constant(Type::BOOL, 0),
            function,
            context,
            origin: Origin::Unknown,
            unplaced: Vec::new(),
            has_changed: false,
            replacements: Replacements::default(),
            depth: 0,
        }
    }

    /// An editor for a function that is as simple as the rules make it.
    pub fn new(function: &'a mut Function, context: &'a mut Context) -> Self {
        let mut editor = Self::blank(function, context);
        if !editor.function.cse_is_filled() {
            for &block in &editor.cfg.clone().order {
                for index in 0..editor.function.blocks[block].insts.len() {
                    let inst = editor.function.blocks[block].insts[index];
                    let data = &editor.function.insts[inst];
                    if data.op.is_pure() {
                        editor.admit(Key::of(data.op, &data.args), inst);
                    }
                }
            }
        }
        editor
    }

    /// Every placed instruction, each after those that it uses.
    pub fn insts(&self) -> Vec<(Block, Inst)> {
        self.insts_of(|_| true)
    }

    /// Those of [`insts`](Self::insts) whose op is wanted.
    pub fn insts_of(&self, is_wanted: impl Fn(Op) -> bool) -> Vec<(Block, Inst)> {
        let mut found = Vec::new();
        for &block in &self.cfg.order {
            for &inst in &self.function.blocks[block].insts {
                if is_wanted(self.function.insts[inst].op) {
                    found.push((block, inst));
                }
            }
        }
        found
    }

    /// An instruction's op and operands. What is built next takes its origin.
    #[inline(always)]
    pub fn visit(&mut self, inst: Inst) -> (Op, Values) {
        let data = &self.function.insts[inst];
        self.origin = data.origin;
        (data.op, values_of(&data.args))
    }

    #[inline]
    pub fn result(&self, inst: Inst) -> Value {
        self.function.insts[inst].results[0]
    }

    /// Makes all uses of `old` use `new`, which must not be computed from it.
    pub fn replace(&mut self, old: Value, new: Value) {
        if self.current(new) != old {
            self.function.inherit_name(old, new);
            self.replacements.insert(old, new);
            self.has_changed = true;
        }
    }

    pub fn set_arg(&mut self, inst: Inst, index: usize, value: Value) {
        if std::mem::replace(&mut self.function.insts[inst].args[index], value) != value {
            self.function.cse_remove(inst);
            self.has_changed = true;
        }
    }

    pub fn set_edge_arg(&mut self, edge: Incoming, index: usize, value: Value) {
        let arg = &mut edge.edge_mut(self.function).args[index];
        self.has_changed |= std::mem::replace(arg, value) != value;
    }

    pub fn set_exit(&mut self, block: Block, exit: Exit) {
        self.has_changed |= self.function.blocks[block].exit != exit;
        self.function.blocks[block].exit = exit;
    }

    pub fn map_exit(&mut self, block: Block, map: impl Fn(Value) -> Value) {
        self.function.blocks[block].exit.map_uses(|old| {
            let new = map(old);
            self.has_changed |= new != old;
            new
        });
    }

    /// The value that stands for this one now.
    #[inline]
    pub fn current(&self, mut value: Value) -> Value {
        while let Some(next) = self.replacements.get(value) {
            value = next;
        }
        value
    }

    /// Visits each instruction in order whose op is wanted. The ops that `visit` builds come before
    /// it, and it stays if `visit` says so.
    pub fn retain_among(
        &mut self,
        is_wanted: impl Fn(Op) -> bool,
        mut visit: impl FnMut(&mut Self, Block, Inst) -> bool,
    ) {
        for index in 0..self.cfg.order.len() {
            let block = self.cfg.order[index];
            let mut kept = Vec::with_capacity(self.function.blocks[block].insts.len());
            for inst in self.function.blocks[block].insts.clone() {
                if !is_wanted(self.function.insts[inst].op) {
                    kept.push(inst);
                    continue;
                }
                self.origin = self.function.insts[inst].origin;
                let stays = visit(self, block, inst);
                self.has_changed |= !stays || !self.unplaced.is_empty();
                if !self.unplaced.is_empty() {
                    kept.append(&mut self.unplaced);
                }
                if stays {
                    kept.push(inst);
                }
            }
            self.function.blocks[block].insts = kept;
        }
    }

    /// The same for all instructions.
    pub fn retain(&mut self, visit: impl FnMut(&mut Self, Block, Inst) -> bool) {
        self.retain_among(|_| true, visit);
    }

    /// Applies the replacements and simplifies. Says whether the pass changed anything.
    pub fn finish(self) -> bool {
        let has_changed = self.has_changed;
        if has_changed {
            super::simplify::settle(self.function, self.context, self.replacements);
        }
        has_changed
    }

    /// Finishes, and tries the rules on all ops again.
    pub fn finish_afresh(mut self) {
        self.function.cse_clear();
        self.has_changed = true;
        self.finish();
    }

    /// Applies the replacements and removes dead code, but tries no rule.
    pub fn prune(self) {
        let mut insts = std::mem::take(&mut self.function.insts);
        let mut blocks = std::mem::take(&mut self.function.blocks);
        insts
            .values_mut()
            .flat_map(|inst| &mut inst.args)
            .for_each(|arg| *arg = self.current(*arg));
        for data in blocks.values_mut() {
            data.insts.retain(|&inst| !insts[inst].op.is_pure());
            data.exit.map_uses(|value| self.current(value));
        }
        (self.function.insts, self.function.blocks) = (insts, blocks);
        super::schedule::schedule(self.function, false);
        let cfg = self.function.cfg();
        remove_copied_params(self.function, &cfg);
        super::cleanup::remove_needless_blocks(self.function, self.context.is_last);
        self.context.invalidate();
        self.context.compact(self.function);
    }

    /// The block of which `value` is a parameter, unless that is the entry.
    #[inline]
    pub fn merge_block(&self, value: Value) -> Option<Block> {
        self.function.block_of(value).filter(|&block| block != self.function.entry())
    }

    /// What `value` is on each edge into `block`: the argument, if it is a parameter there.
    pub fn on_edges(&self, block: Block, value: Value) -> SmallVec<[Value; 4]> {
        let index = self.function.blocks[block].params.iter().position(|&param| param == value);
        let mut passed = SmallVec::new();
        for edge in self.cfg.incoming(block) {
            passed.push(index.map_or(value, |index| edge.args(self.function)[index]));
        }
        passed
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
        self.set_edge_arg(self.cfg.incoming(block)[edge], index.expect("in use"), value);
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    #[inline]
    pub fn bits(&self, value: Value) -> Option<Bits> {
        self.function.as_constant(value)
    }

    #[inline]
    pub fn is(&self, value: Value, bits: Bits) -> bool {
        self.bits(value).is_some_and(|own| own == self.ty(value).wrap(bits))
    }

    /// The bits of a value that may be set.
    #[inline]
    pub fn possible(&self, value: Value) -> Bits {
        self.bits(value)
            .unwrap_or_else(|| self.ty(value).wrap(!Bits::from(self.function.zeros(value))))
    }

    /// The op whose first result is `value`.
    #[inline]
    pub fn node(&self, value: Value) -> Option<Node> {
        let (op, args) = self.function.producer(value)?;
        Some(Node::new(op, self.ty(value), args, value))
    }

    #[inline(always)]
    pub fn unary(&self, op: Op, value: Value) -> Option<Value> {
        self.function.operands_of(op, value).map(|args| args[0])
    }

    #[inline(always)]
    pub fn binary(&self, op: Op, value: Value) -> Option<(Value, Value)> {
        self.function.operands_of(op, value).map(|args| (args[0], args[1]))
    }

    /// Matches `op(x, constant)`.
    #[inline(always)]
    pub fn by_constant(&self, op: Op, value: Value) -> Option<(Value, Bits)> {
        let (operand, constant) = self.binary(op, value)?;
        Some((operand, self.bits(constant)?))
    }

    /// Matches `select` and `masked`.
    #[inline]
    pub fn choice(&self, value: Value) -> Option<Node> {
        if self.is_choice(value) { self.node(value) } else { None }
    }

    #[inline]
    pub fn is_choice(&self, value: Value) -> bool {
        let maker = usize::from(self.function.maker(value).0);
        maker == Op::Select.index() || maker == Op::Masked.index()
    }

    /// Builds an op that has one result.
    pub fn make(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        if !op.is_pure() {
            return self.emit(op, args, &[ty])[0];
        }
        self.function.assert_well_typed(op, args, &[ty]);
        let key = Key::of(op, args);
        self.existing(key, op, ty, args).unwrap_or_else(|| {
            let inst = self.function.make_inst(op, args, &[ty], self.origin);
            self.admit(key, inst);
            self.result(inst)
        })
    }

    /// Builds `op(value, constant)`. The constant has the value's type, or is a shift count.
    pub fn make_by(&mut self, op: Op, value: Value, bits: Bits) -> Value {
        let ty = self.ty(value);
        let is_shift = matches!(op, Op::Shl | Op::Lshr | Op::Ashr);
        let constant = self.constant(if is_shift { Type::I32 } else { ty }, bits);
        self.make(op, ty, &[value, constant])
    }

    /// Enters an op in the CSE table, with its known bits.
    pub(super) fn admit(&mut self, key: Key, inst: Inst) {
        self.function.cse_insert(key, inst);
        let data = &self.function.insts[inst];
        let (result, ty) = (data.results[0], self.ty(data.results[0]));
        if ty.is_int() {
            let zeros = !possible_bits(self, Node::new(data.op, ty, &data.args, result));
            self.function.note_zeros(result, zeros as u64);
        }
    }

    /// The one result of a pure op, if an equal op, folding or a rule already gives it.
    pub(super) fn existing(&mut self, key: Key, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        if let Some(inst) = self.function.cse_lookup(key, op, ty, args) {
            return Some(self.result(inst));
        } else if let Some([bits, _]) = self.fold(op, args, &[ty]) {
            return Some(self.constant(ty, bits));
        } else if self.depth >= MAX_RULE_DEPTH {
            return None;
        }
        self.depth += 1;
        let simpler = match op {
            Op::Vector | Op::Extract { .. } => rules::simplify_vector_op(self, op, ty, args),
            Op::Bitcast if ty.is_vector() => rules::simplify_vector_op(self, op, ty, args),
            _ => rules::apply(self, Node::new(op, ty, args, self.filler)),
        };
        self.depth -= 1;
        simpler
    }

    /// The same for an op with several results, for which there are no rules.
    pub(super) fn existing_all(
        &mut self,
        key: Key,
        op: Op,
        types: &[Type],
        args: &[Value],
    ) -> Option<Values> {
        if let Some(inst) = self.function.cse_lookup(key, op, types[0], args) {
            return Some(values_of(&self.function.insts[inst].results));
        }
        let results = self.fold(op, args, types)?;
        Some(types.iter().zip(results).map(|(&ty, bits)| self.constant(ty, bits)).collect())
    }

    #[inline]
    fn fold(&self, op: Op, args: &[Value], types: &[Type]) -> Option<[Bits; 2]> {
        // A constant address still has to be given its base.
        let is_open = |&arg: &Value| self.function.maker(arg) != Maker::CONSTANT;
        if args.iter().any(is_open) || matches!(op, Op::IntToPtr) {
            return None;
        }
        let bits: SmallVec<[Bits; 4]> = args.iter().filter_map(|&arg| self.bits(arg)).collect();
        self.function.floats.scalar(op, &self.function.types(args), types, &bits)
    }
}

impl Emit for Editor<'_> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        if let ([ty], true) = (results, op.is_pure()) {
            return values_of(&[self.make(op, *ty, args)]);
        }
        self.function.assert_well_typed(op, args, results);
        let key = Key::of(op, args);
        if op.is_pure()
            && let Some(values) = self.existing_all(key, op, results, args)
        {
            return values;
        }
        let inst = self.function.make_inst(op, args, results, self.origin);
        if op.is_pure() {
            self.admit(key, inst)
        } else {
            self.unplaced.push(inst)
        }
        values_of(&self.function.insts[inst].results)
    }
}
