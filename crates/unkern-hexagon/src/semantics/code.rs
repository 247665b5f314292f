//! Builds IR with operators, so that semantics read as formulas.

use std::cell::{RefCell, RefMut};
use std::ops;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unkern_ir::{
    Appender, Bits, Block, Build, Edge, Emit, Exit, Function, Op, Origin, Space, Type, Value,
    Values, eval,
};

pub(crate) const POINTER: Type = Type::pointer(Space::Generic, 32);

/// Appends ops to a block. It folds constants, undoes the splitting of pairs, and shares equal ops.
pub(crate) struct Builder {
    pub function: Function,
    block: Block,
    pub origin: Origin,
    shared: FxHashMap<(Op, Type, [Value; 2]), Value>,
}

impl Builder {
    pub fn block(&self) -> Block {
        self.block
    }

    fn simpler(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Value> {
        let function = &self.function;
        let bits = |index: usize| function.as_constant(args[index]);
        if op != Op::IntToPtr
            && let Some(all) = (0..args.len()).map(bits).collect::<Option<SmallVec<[Bits; 4]>>>()
            && let Some([result, _]) = eval::scalar(op, &function.types(args), &[ty], &all)
        {
            return Some(self.constant(ty, result));
        }
        let inner = function.producer(*args.first()?);
        match (op, inner) {
            (
                Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Lshr | Op::Ashr | Op::PtrAdd,
                _,
            ) if bits(1) == Some(0) => Some(args[0]),
            (Op::Add | Op::Or | Op::Xor, _) if bits(0) == Some(0) => Some(args[1]),
            (Op::And, _) if bits(1) == Some(ty.mask()) => Some(args[0]),
            (Op::Select, _) => Some(args[if bits(0)? == 0 { 2 } else { 1 }]),
            (Op::Trunc, Some((Op::Join | Op::Zext | Op::Sext, parts))) => {
                Some(parts[0]).filter(|&it| function.ty(it) == ty)
            }
            (Op::High, Some((Op::Join, parts))) => Some(parts[1]),
            (Op::Join, Some((Op::Trunc, &[whole]))) => {
                (function.producer(args[1]) == Some((Op::High, &[whole]))).then_some(whole)
            }
            (Op::Bitcast, Some((Op::Bitcast, &[own]))) => Some(own),
            _ => None,
        }
    }
}

impl Emit for Builder {
    fn function(&mut self) -> &mut Function {
        &mut self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        let mut key = None;
        if let (&[ty], true) = (results, op.is_pure()) {
            if let [a] | [a, _] = *args {
                key = Some((op, ty, [a, args[args.len() - 1]]));
            }
            let known = key.and_then(|key| self.shared.get(&key).copied());
            if let Some(value) = known.or_else(|| self.simpler(op, args, ty)) {
                return unkern_ir::values_of(&[value]);
            }
        }
        let (block, origin) = (self.block, self.origin);
        let made = Appender { function: &mut self.function, block, origin }.emit(op, args, results);
        self.shared.extend(key.map(|key| (key, made[0])));
        made
    }
}

pub(crate) struct Code(RefCell<Builder>);

/// A value, and the code that operators on it go into.
#[derive(Clone, Copy)]
pub(crate) struct Term<'c> {
    pub code: &'c Code,
    pub value: Value,
}

impl Code {
    pub fn new(name: &str) -> Self {
        let function = Function::new(name);
        let (block, origin, shared) = (function.entry(), Origin::Unknown, FxHashMap::default());
        Self(RefCell::new(Builder { function, block, origin, shared }))
    }

    pub fn finish(&self) -> Function {
        std::mem::replace(&mut self.builder().function, Function::new(""))
    }

    pub fn builder(&self) -> RefMut<'_, Builder> {
        self.0.borrow_mut()
    }

    pub fn term(&self, value: Value) -> Term<'_> {
        Term { code: self, value }
    }

    pub fn make(&self, build: impl FnOnce(&mut Builder) -> Value) -> Term<'_> {
        self.term(build(&mut self.builder()))
    }

    pub fn constant(&self, ty: Type, number: i64) -> Term<'_> {
        self.make(|it| it.constant(ty, number as Bits))
    }

    pub fn word(&self, number: u32) -> Term<'_> {
        self.constant(Type::I32, number.into())
    }

    pub fn long(&self, number: i64) -> Term<'_> {
        self.constant(Type::I64, number)
    }

    pub fn truth(&self, holds: bool) -> Term<'_> {
        self.constant(Type::BOOL, holds.into())
    }

    pub fn parameter(&self, ty: Type) -> Term<'_> {
        self.make(|it| it.function.add_param(it.function.entry(), ty))
    }

    pub fn add_block(&self) -> Block {
        self.builder().function.add_block()
    }

    pub fn enter(&self, block: Block) {
        let mut builder = self.builder();
        builder.block = block;
        builder.shared.clear();
    }

    pub fn exit(&self, exit: Exit) {
        let builder = &mut *self.builder();
        let data = &mut builder.function.blocks[builder.block];
        (data.exit, data.exit_origin) = (exit, builder.origin);
    }

    /// Goes on in a block that runs if the condition holds. Gives the block for the other case.
    pub fn fork(&self, condition: Term) -> Block {
        let (yes, no) = (self.add_block(), self.add_block());
        self.exit(Exit::Branch(condition.value, [yes, no].map(Edge::to)));
        self.enter(yes);
        no
    }

    /// Values that `body` makes do not outlive it.
    pub fn when(&self, condition: Option<Term>, body: impl FnOnce()) {
        let Some(condition) = condition else { return body() };
        let after = self.fork(condition);
        body();
        self.exit(Exit::Jump(Edge::to(after)));
        self.enter(after);
    }

    /// A loop from zero up to `count`, which is not zero.
    pub fn each<'c>(&'c self, count: u32, body: impl FnOnce(Term<'c>)) {
        let (header, after) = (self.add_block(), self.add_block());
        let index = self.make(|it| it.function.add_param(header, Type::I32));
        self.exit(Exit::Jump(Edge { target: header, args: vec![self.word(0).value] }));
        self.enter(header);
        body(index);
        let next = index + 1;
        let again = Edge { target: header, args: vec![next.value] };
        self.exit(Exit::Branch(next.ne(i64::from(count)).value, [again, Edge::to(after)]));
        self.enter(after);
    }

    /// Lanes of so many bits, the lowest first, in one number of `whole` bits.
    pub fn pack<'c>(
        &'c self,
        whole: u32,
        bits: u32,
        lanes: impl IntoIterator<Item = Term<'c>>,
    ) -> Term<'c> {
        let place = |(index, lane): (usize, Term<'c>)| {
            lane.zx(bits).zx(whole) << (index as i64 * i64::from(bits))
        };
        lanes
            .into_iter()
            .enumerate()
            .map(place)
            .fold(self.constant(Type::integer(whole), 0), |all, it| all | it)
    }
}

/// A term, or a number that takes the type that is wanted.
pub(crate) trait Operand<'c>: Copy {
    fn term(self, code: &'c Code, ty: Type) -> Term<'c>;
}

impl<'c> Operand<'c> for Term<'c> {
    fn term(self, _: &'c Code, _: Type) -> Term<'c> {
        self
    }
}

impl<'c> Operand<'c> for i64 {
    fn term(self, code: &'c Code, ty: Type) -> Term<'c> {
        code.constant(ty, self)
    }
}

impl<'c> Term<'c> {
    pub fn ty(self) -> Type {
        self.code.builder().function.ty(self.value)
    }

    pub fn bits(self) -> u32 {
        self.ty().bits()
    }

    pub fn known(self) -> Option<u64> {
        self.code.builder().function.as_constant(self.value).map(|it| it as u64)
    }

    /// A constant of the same type.
    pub fn like(self, number: i64) -> Self {
        self.code.constant(self.ty(), number)
    }

    pub fn convert(self, op: Op, ty: Type) -> Self {
        self.code.make(|it| it.emit(op, &[self.value], &[ty])[0])
    }

    pub fn unary(self, op: Op) -> Self {
        self.convert(op, self.ty())
    }

    fn combine(self, op: Op, other: Self, ty: Type) -> Self {
        self.code.make(|it| it.emit(op, &[self.value, other.value], &[ty])[0])
    }

    pub fn binary(self, op: Op, other: impl Operand<'c>) -> Self {
        let ty = self.ty();
        self.combine(op, other.term(self.code, ty), ty)
    }

    pub fn test(self, op: Op, other: impl Operand<'c>) -> Self {
        self.combine(op, other.term(self.code, self.ty()), Type::BOOL)
    }

    /// The count is taken modulo the width.
    pub fn shift(self, op: Op, count: impl Operand<'c>) -> Self {
        self.combine(op, count.term(self.code, Type::I32).zx(32), self.ty())
    }

    pub fn lshr(self, count: impl Operand<'c>) -> Self {
        self.shift(Op::Lshr, count)
    }

    pub fn eq(self, other: impl Operand<'c>) -> Self {
        self.test(Op::Eq, other)
    }

    pub fn ne(self, other: impl Operand<'c>) -> Self {
        self.test(Op::Ne, other)
    }

    pub fn lt(self, other: impl Operand<'c>) -> Self {
        self.test(Op::Slt, other)
    }

    pub fn gt(self, other: impl Operand<'c>) -> Self {
        other.term(self.code, self.ty()).lt(self)
    }

    pub fn below(self, other: impl Operand<'c>) -> Self {
        self.test(Op::Ult, other)
    }

    pub fn above(self, other: impl Operand<'c>) -> Self {
        other.term(self.code, self.ty()).below(self)
    }

    pub fn min(self, other: impl Operand<'c>) -> Self {
        self.binary(Op::Smin, other)
    }

    pub fn max(self, other: impl Operand<'c>) -> Self {
        self.binary(Op::Smax, other)
    }

    pub fn abs(self) -> Self {
        self.unary(Op::Abs)
    }

    pub fn has(self, mask: i64) -> Self {
        (self & mask).ne(0)
    }

    pub fn select(self, yes: Self, no: impl Operand<'c>) -> Self {
        let no = no.term(self.code, yes.ty());
        self.code.make(|it| it.select(self.value, yes.value, no.value))
    }

    /// Cut to so many bits, or widened.
    pub fn resize(self, bits: u32, is_signed: bool) -> Self {
        let op = match self.bits() {
            own if own == bits => return self,
            own if own > bits => Op::Trunc,
            _ if is_signed => Op::Sext,
            _ => Op::Zext,
        };
        self.convert(op, Type::integer(bits))
    }

    pub fn sx(self, bits: u32) -> Self {
        self.resize(bits, true)
    }

    pub fn zx(self, bits: u32) -> Self {
        self.resize(bits, false)
    }

    /// The low bits as a signed number of the same type.
    pub fn signed_low(self, bits: u32) -> Self {
        let unused = i64::from(self.bits() - bits);
        (self << unused) >> unused
    }

    pub fn high(self) -> Self {
        self.convert(Op::High, self.ty().half())
    }

    pub fn join(self, high: Self) -> Self {
        self.combine(Op::Join, high, self.ty().double())
    }

    /// A lane, widened to 64 bits.
    pub fn lane(self, index: u32, bits: u32, is_signed: bool) -> Self {
        self.lshr(i64::from(index * bits)).zx(bits).resize(64, is_signed)
    }

    /// The nearest number that a lane of so many bits can hold.
    pub fn clamp(self, bits: u32, is_signed: bool) -> Self {
        let least = if is_signed { -1 << (bits - 1) } else { 0 };
        self.max(least).min(least + ((1 << bits) - 1))
    }

    pub fn float(self) -> Self {
        self.convert(Op::Bitcast, Type::float(self.bits()))
    }

    pub fn raw(self) -> Self {
        self.convert(Op::Bitcast, self.ty().int())
    }

    pub fn pointer(self) -> Self {
        self.convert(Op::IntToPtr, POINTER)
    }

    /// A pointer, moved by some bytes.
    pub fn moved(self, bytes: impl Operand<'c>) -> Self {
        let ty = self.ty();
        self.combine(Op::PtrAdd, bytes.term(self.code, Type::I32).zx(ty.bits()), ty)
    }

    pub fn load(self, bits: u32, when: Option<Self>) -> Self {
        let when = when.unwrap_or(self.code.truth(true)).value;
        self.code.make(|it| it.load_with(Type::integer(bits), false, self.value, when))
    }

    pub fn store(self, value: Self, when: Option<Self>) {
        let when = when.unwrap_or(self.code.truth(true)).value;
        self.code.builder().store_with(false, self.value, value.value, when);
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $how:ident $op:ident,)*) => {$(
        impl<'c, T: Operand<'c>> ops::$name<T> for Term<'c> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.$how(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add binary Add, Sub sub binary Sub, Mul mul binary Mul,
    BitAnd bitand binary And, BitOr bitor binary Or, BitXor bitxor binary Xor,
    Shl shl shift Shl, Shr shr shift Ashr,
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Op::Not)
    }
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.like(0) - self
    }
}

pub(crate) fn sum<'c>(terms: impl IntoIterator<Item = Term<'c>>) -> Term<'c> {
    terms.into_iter().reduce(|all, it| all + it).expect("a sum has terms")
}
