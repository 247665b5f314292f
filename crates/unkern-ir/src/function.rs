//! Functions in SSA form.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cse::Memo;
use crate::properties::PURE;
use crate::work;
use crate::{Binding, Bits, Declared, FloatMode, Hook, Kernel, Linkage, OPS, Op, Parameter, Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "%");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "inst");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "b");

/// A string in one function's table.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(u32);
entity_impl!(Symbol, "symbol");

impl Symbol {
    /// For naming an op whatever its symbol, as in [`Function::may_have`].
    pub const ANY: Self = Self(0);
}

pub type Values = SmallVec<[Value; 4]>;

/// Copies a short list several times faster than `clone` does, and with no branch on its length.
#[inline(always)]
pub fn values_of(list: &[Value]) -> Values {
    match list.len().wrapping_sub(1) {
        last @ 0..4 => {
            let items = [list[0], list[last.min(1)], list[last.min(2)], list[last]];
            Values::from_buf_and_len(items, list.len())
        }
        _ => other_values_of(list),
    }
}

#[inline(never)]
fn other_values_of(list: &[Value]) -> Values {
    Values::from_slice(list)
}

/// Where in the input an op came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Origin {
    #[default]
    Unknown,
    Address(u64),
    Line {
        file: Symbol,
        line: u32,
    },
}

/// What defines a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    Parameter(Block),
    Result(Inst, u32),
    /// Every element has these bits.
    Constant(Bits),
    /// Any bits will do.
    Undefined,
}

/// A [`Def`] in less room. A constant's bits are in a table of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PackedDef {
    Parameter(Block),
    /// Ends with the index of the op, so that most patterns fail without a look at the instruction.
    Result(Inst, u16, u8),
    Constant(u32),
    Undefined,
}

/// A small number for what gives a value: the index of the op whose first result it is, or else
/// one of those that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Maker(pub u8);

impl Maker {
    pub const CONSTANT: Self = Self(OPS.len() as u8);
    pub const UNDEFINED: Self = Self(Self::CONSTANT.0 + 1);
    pub const OTHER: Self = Self(Self::CONSTANT.0 + 2);
    pub const COUNT: usize = Self::OTHER.0 as usize + 1;
}

/// A set of ops, whatever their immediates.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OpSet([bool; OPS.len()]);

impl OpSet {
    pub const EMPTY: Self = Self([false; OPS.len()]);

    #[inline]
    pub fn insert(&mut self, op: Op) {
        self.0[op.index()] = true;
    }

    #[inline]
    fn contains(&self, op: Op) -> bool {
        self.0[op.index()]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct InstData {
    /// Only its immediates may change, as the results remember which op it is.
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub origin: Origin,
}

/// A jump, with a value for each of the target's parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub args: Vec<Value>,
}

impl Edge {
    pub fn to(target: Block) -> Self {
        Self { target, args: Vec::new() }
    }
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    Jump(Edge),
    /// Takes the first edge if the condition holds, else the second.
    Branch(Value, [Edge; 2]),
    Return(Vec<Value>),
    #[default]
    Unreachable,
}

impl Exit {
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) | Self::Unreachable => &[],
        }
    }

    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) | Self::Unreachable => &mut [],
        }
    }

    /// The condition or the returned values: what the exit uses apart from its edges' arguments.
    #[inline]
    pub fn operands(&self) -> &[Value] {
        match self {
            Self::Branch(condition, _) => std::slice::from_ref(condition),
            Self::Return(values) => values,
            Self::Jump(_) | Self::Unreachable => &[],
        }
    }

    /// Every value that the exit uses.
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.args)).copied()
    }

    #[inline]
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        match self {
            Self::Branch(condition, _) => *condition = map(*condition),
            Self::Return(values) => values.iter_mut().for_each(|value| *value = map(*value)),
            Self::Jump(_) | Self::Unreachable => {}
        }
        for edge in self.edges_mut() {
            edge.args.iter_mut().for_each(|value| *value = map(*value));
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub exit: Exit,
    pub exit_origin: Origin,
}

/// A function. Blocks that the entry does not reach, and instructions in no block, do not count.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub name: String,
    pub returns: Vec<Type>,
    pub kernel: Option<Kernel>,
    /// What the source called a callee whose symbol is mangled.
    pub signature: Option<Box<Declared>>,
    /// The number of lanes that its wave ops assume.
    pub wave_size: Option<u32>,
    pub floats: FloatMode,
    /// Why the function may not do all that its input does. Any entry makes it partial.
    pub gaps: Vec<String>,
    /// The blocks of an imported function say nothing but its parameters.
    pub linkage: Linkage,
    pub binding: Binding,
    pub hook: Option<Hook>,
    /// Whether it takes any number of arguments after its parameters.
    pub is_variadic: bool,
    /// Whether the address of each load and store is known to be a multiple of its size.
    pub is_aligned: bool,
    /// What the source called some of the values.
    pub names: FxHashMap<Value, Symbol>,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub insts: PrimaryMap<Inst, InstData>,
    pub(crate) values: PrimaryMap<Value, (Type, PackedDef)>,
    pub(crate) constants: Vec<Bits>,
    /// The undefined value of each type is under `None`.
    pub(crate) interned: FxHashMap<(Type, Option<Bits>), Value>,
    pub(crate) memo: Memo,
    /// The blocks and instructions, after [`pack`](Self::pack).
    pub(crate) packed: Option<Box<crate::pack::Packed>>,
    /// The ops of all instructions, those in no block too.
    pub(crate) made: OpSet,
    symbols: PrimaryMap<Symbol, String>,
    symbols_by_text: FxHashMap<String, Symbol>,
}

impl Function {
    /// A function with an empty entry block.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            returns: Vec::new(),
            kernel: None,
            signature: None,
            wave_size: None,
            floats: FloatMode::default(),
            gaps: Vec::new(),
            linkage: Linkage::Exported,
            binding: Binding::default(),
            hook: None,
            is_variadic: false,
            is_aligned: false,
            names: FxHashMap::default(),
            blocks: [BlockData::default()].into_iter().collect(),
            insts: PrimaryMap::new(),
            values: PrimaryMap::new(),
            constants: Vec::new(),
            interned: FxHashMap::default(),
            memo: Memo::default(),
            packed: None,
            made: OpSet::EMPTY,
            symbols: PrimaryMap::new(),
            symbols_by_text: FxHashMap::default(),
        }
    }

    /// The first block. No edge leads to it, and its parameters are the function's.
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    pub fn params(&self) -> &[Value] {
        &self.blocks[self.entry()].params
    }

    /// How the source declared a value, if that is a kernel's parameter.
    pub fn declared(&self, value: Value) -> Option<&Parameter> {
        self.kernel
            .as_ref()?
            .parameters
            .get(self.params().iter().position(|&param| param == value)?)
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        work::spend(work::VALUE);
        let value = self.values.push((ty, PackedDef::Parameter(block)));
        self.blocks[block].params.push(value);
        value
    }

    /// Makes an instruction that stands in no block yet.
    #[inline]
    pub fn make_inst(&mut self, op: Op, args: &[Value], types: &[Type], origin: Origin) -> Inst {
        work::spend(work::VALUE + args.len() + types.len());
        self.made.insert(op);
        let (&[ty], 1..=4) = (types, args.len()) else {
            return self.make_uncommon_inst(op, args, types, origin);
        };
        let def = PackedDef::Result(self.insts.next_key(), 0, op.index() as u8);
        let results = values_of(&[self.values.push((ty, def))]);
        self.insts.push(InstData { op, args: values_of(args), results, origin })
    }

    #[inline(never)]
    fn make_uncommon_inst(
        &mut self,
        op: Op,
        args: &[Value],
        types: &[Type],
        origin: Origin,
    ) -> Inst {
        let inst = self.insts.next_key();
        let define = |(index, &ty): (usize, &Type)| {
            let index = u16::try_from(index).expect("an op has fewer than 2^16 results");
            self.values.push((ty, PackedDef::Result(inst, index, op.index() as u8)))
        };
        let results = types.iter().enumerate().map(define).collect();
        self.insts.push(InstData { op, args: values_of(args), results, origin })
    }

    pub fn intern_constant(&mut self, ty: Type, bits: Bits) -> Value {
        self.intern(ty, Some(ty.wrap(bits)))
    }

    pub fn intern_undefined(&mut self, ty: Type) -> Value {
        self.intern(ty, None)
    }

    fn intern(&mut self, ty: Type, bits: Option<Bits>) -> Value {
        if let Some(&known) = self.interned.get(&(ty, bits)) {
            return known;
        } else if self.interned.is_empty() && self.index_fixed_values() {
            return self.intern(ty, bits);
        }
        let def =
            bits.map_or(PackedDef::Undefined, |_| PackedDef::Constant(self.constants.len() as u32));
        self.constants.extend(bits);
        let value = self.values.push((ty, def));
        self.interned.insert((ty, bits), value);
        value
    }

    /// Makes again the index that `shrink` drops. Says whether it has anything.
    #[cold]
    fn index_fixed_values(&mut self) -> bool {
        let entry = |(value, &(ty, def))| match def {
            PackedDef::Constant(index) => Some(((ty, Some(self.constants[index as usize])), value)),
            PackedDef::Undefined => Some(((ty, None), value)),
            _ => None,
        };
        self.interned.extend(self.values.iter().filter_map(entry));
        !self.interned.is_empty()
    }

    /// The constants and the undefined values, in no order. A function that was shrunk must be compacted first.
    pub fn fixed_values(&self) -> impl Iterator<Item = Value> + '_ {
        debug_assert!(self.constants.is_empty() || !self.interned.is_empty());
        self.interned.values().copied()
    }

    /// Makes room for so many more instructions.
    pub fn reserve(&mut self, insts: usize) {
        self.insts.reserve(insts);
        self.values.reserve(insts + insts / 2);
    }

    /// Compacts it and gives back its spare memory and its indices, for when it waits among many others.
    pub fn shrink(&mut self) {
        self.compact();
        self.drop_unused_symbols();
        self.insts.shrink_to_fit();
        self.values.shrink_to_fit();
        self.blocks.shrink_to_fit();
        self.constants.shrink_to_fit();
        (self.interned, self.symbols_by_text) = Default::default();
        self.blocks.values_mut().for_each(|block| block.insts.shrink_to_fit());
    }

    fn drop_unused_symbols(&mut self) {
        let (mut old, mut renumbered) = (std::mem::take(&mut self.symbols), SecondaryMap::new());
        let mut keep = |symbol: &mut Symbol| {
            let new: &mut Option<Symbol> = &mut renumbered[*symbol];
            *symbol =
                *new.get_or_insert_with(|| self.symbols.push(std::mem::take(&mut old[*symbol])));
        };
        self.insts.values_mut().filter_map(|it| it.op.symbol_mut()).for_each(&mut keep);
        self.names.values_mut().for_each(&mut keep);
        let exits = self.blocks.values_mut().map(|it| &mut it.exit_origin);
        for origin in self.insts.values_mut().map(|it| &mut it.origin).chain(exits) {
            if let Origin::Line { file, .. } = origin {
                keep(file);
            }
        }
        self.symbols.shrink_to_fit();
    }

    pub fn intern_symbol(&mut self, text: &str) -> Symbol {
        if self.symbols_by_text.is_empty() {
            self.symbols_by_text.extend(self.symbols.iter().map(|it| (it.1.clone(), it.0)));
        }
        self.symbols_by_text.get(text).copied().unwrap_or_else(|| {
            let symbol = self.symbols.push(text.to_owned());
            self.symbols_by_text.insert(text.to_owned(), symbol);
            symbol
        })
    }

    /// Names a value, unless it has a name or is a constant.
    pub fn suggest_name(&mut self, value: Value, name: Symbol) {
        if matches!(self.def(value), Def::Parameter(_) | Def::Result(..)) {
            self.names.entry(value).or_insert(name);
        }
    }

    /// Passes a value's name on to the one that replaces it.
    #[inline]
    pub fn inherit_name(&mut self, old: Value, new: Value) {
        if let Some(&name) = self.names.get(&old) {
            self.suggest_name(new, name);
        }
    }

    pub fn name_of(&self, value: Value) -> Option<&str> {
        self.names.get(&value).map(|&name| self.symbol(name))
    }

    pub fn symbol(&self, symbol: Symbol) -> &str {
        &self.symbols[symbol]
    }

    /// Records a reason why the function is partial.
    pub fn add_gap(&mut self, reason: impl Into<String>) {
        let reason = reason.into();
        work::spend(self.gaps.len() / 4);
        if !self.gaps.contains(&reason) {
            self.gaps.push(reason);
        }
    }

    /// Changes the type of a parameter or a result. Its uses must follow.
    pub fn retype(&mut self, value: Value, ty: Type) {
        self.values[value].0 = ty;
    }

    /// One more than the highest value's index.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// A side table that starts at its full size, so that filling it never has to grow it.
    pub fn per_value<T: Clone + Default>(&self) -> SecondaryMap<Value, T> {
        sized(self.values.len())
    }

    pub fn per_inst<T: Clone + Default>(&self) -> SecondaryMap<Inst, T> {
        sized(self.insts.len())
    }

    pub fn per_block<T: Clone + Default>(&self) -> SecondaryMap<Block, T> {
        sized(self.blocks.len())
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].0
    }

    #[inline]
    pub fn types(&self, values: &[Value]) -> SmallVec<[Type; 4]> {
        match *values {
            [only] => SmallVec::from_buf_and_len([self.ty(only); 4], 1),
            [a, b] => SmallVec::from_buf_and_len([a, b, b, b].map(|it| self.ty(it)), 2),
            _ => values.iter().map(|&value| self.ty(value)).collect(),
        }
    }

    #[inline]
    pub fn def(&self, value: Value) -> Def {
        match self.values[value].1 {
            PackedDef::Parameter(block) => Def::Parameter(block),
            PackedDef::Result(inst, index, _) => Def::Result(inst, index.into()),
            PackedDef::Constant(index) => Def::Constant(self.constants[index as usize]),
            PackedDef::Undefined => Def::Undefined,
        }
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<Bits> {
        let PackedDef::Constant(index) = self.values[value].1 else { return None };
        Some(self.constants[index as usize])
    }

    #[inline]
    pub fn is_undefined(&self, value: Value) -> bool {
        matches!(self.values[value].1, PackedDef::Undefined)
    }

    /// The instruction that has `value` among its results.
    #[inline]
    pub fn inst_of(&self, value: Value) -> Option<Inst> {
        if let PackedDef::Result(inst, ..) = self.values[value].1 { Some(inst) } else { None }
    }

    /// The block that has `value` among its parameters.
    #[inline]
    pub fn block_of(&self, value: Value) -> Option<Block> {
        if let PackedDef::Parameter(block) = self.values[value].1 { Some(block) } else { None }
    }

    /// The op and operands of the instruction whose first result is `value`.
    #[inline]
    pub fn producer(&self, value: Value) -> Option<(Op, &[Value])> {
        let PackedDef::Result(inst, 0, _) = self.values[value].1 else { return None };
        Some((self.insts[inst].op, &self.insts[inst].args))
    }

    /// The operands of the instruction whose first result is `value`, if it has this op.
    #[inline(always)]
    pub fn operands_of(&self, op: Op, value: Value) -> Option<&[Value]> {
        let PackedDef::Result(inst, 0, index) = self.values[value].1 else { return None };
        let data = (usize::from(index) == op.index()).then(|| &self.insts[inst])?;
        (data.op == op).then_some(&data.args)
    }

    /// The instruction that has `value` among its results, if its op is pure.
    #[inline]
    pub fn pure_inst_of(&self, value: Value) -> Option<Inst> {
        let PackedDef::Result(inst, _, index) = self.values[value].1 else { return None };
        PURE[usize::from(index)].then_some(inst)
    }

    #[inline]
    pub fn maker(&self, value: Value) -> Maker {
        match self.values[value].1 {
            PackedDef::Result(_, 0, index) => Maker(index),
            PackedDef::Constant(_) => Maker::CONSTANT,
            PackedDef::Undefined => Maker::UNDEFINED,
            PackedDef::Result(..) | PackedDef::Parameter(_) => Maker::OTHER,
        }
    }

    /// Whether a block holds the op, with any immediates.
    pub fn has_op(&self, op: Op) -> bool {
        self.may_have(op) && self.placed().any(|(_, it)| self.insts[it].op.index() == op.index())
    }

    /// A quick test that fails only if no instruction has the op, with any immediates.
    #[inline]
    pub fn may_have(&self, op: Op) -> bool {
        self.made.contains(op)
    }

    /// Rewrites every use of a value in the blocks.
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        for block in self.blocks.values_mut() {
            for &inst in &block.insts {
                for arg in &mut self.insts[inst].args {
                    let new = map(*arg);
                    if std::mem::replace(arg, new) != new {
                        self.memo.forget(inst);
                    }
                }
            }
            block.exit.map_uses(&mut map);
        }
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        self.blocks[block].exit.edges().iter().map(|edge| edge.target)
    }

    /// The values that a block defines, in order.
    pub fn values_in(&self, block: Block) -> impl Iterator<Item = Value> + '_ {
        let data = &self.blocks[block];
        data.params.iter().chain(data.insts.iter().flat_map(|&it| &self.insts[it].results)).copied()
    }

    /// Every instruction that stands in a block, with that block.
    pub fn placed(&self) -> impl Iterator<Item = (Block, Inst)> + '_ {
        self.blocks
            .iter()
            .flat_map(|(block, data)| data.insts.iter().map(move |&inst| (block, inst)))
    }
}

fn sized<K: EntityRef, T: Clone + Default>(size: usize) -> SecondaryMap<K, T> {
    let mut table = SecondaryMap::new();
    table.resize(size);
    table
}
