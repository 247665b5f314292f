//! The base of the generated builders.

use crate::{Bits, Block, Function, Op, Origin, PointerWidths, Type, Value, Values, check_types};

/// Something that takes new ops. It gets a method for each op from [`Build`](crate::Build).
pub trait Emit {
    fn function(&mut self) -> &mut Function;

    /// Adds an op, and gives its results.
    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values;

    fn type_of(&mut self, value: Value) -> Type {
        self.function().ty(value)
    }

    /// The constant with these bits, cut to the type's width.
    fn constant(&mut self, ty: Type, bits: Bits) -> Value {
        self.function().intern_constant(ty, bits)
    }

    fn boolean(&mut self, truth: bool) -> Value {
        self.constant(Type::BOOL, truth.into())
    }

    fn word(&mut self, bits: u32) -> Value {
        self.constant(Type::I32, bits.into())
    }

    /// The float constant nearest to a number.
    fn real(&mut self, ty: Type, number: f64) -> Value {
        self.constant(ty, ty.rounded(number))
    }

    fn undefined(&mut self, ty: Type) -> Value {
        self.function().intern_undefined(ty)
    }

    /// The lower half of an integer.
    fn low(&mut self, whole: Value) -> Value {
        let half = self.type_of(whole).half();
        self.emit(Op::Trunc, &[whole], &[half])[0]
    }

    /// An integer at another width: cut, or widened with zeros.
    fn resize(&mut self, ty: Type, value: Value) -> Value {
        let from = self.type_of(value);
        let op = if from.bits() > ty.bits() { Op::Trunc } else { Op::Zext };
        if from == ty { value } else { self.emit(op, &[value], &[ty])[0] }
    }
}

impl Function {
    /// Checks an op against the spec before it is built, in builds with debug assertions.
    ///
    /// # Panics
    /// If its types or constraints do not hold.
    #[inline]
    #[track_caller]
    pub fn assert_well_typed(&self, op: Op, args: &[Value], results: &[Type]) {
        if cfg!(debug_assertions)
            && let Err(cause) = check_types(op, &self.types(args), results)
        {
            panic!("building `{}`: {cause}", self.name);
        }
    }
}

/// Adds ops to the end of a block, exactly as they are given.
pub struct Appender<'a> {
    pub function: &'a mut Function,
    pub block: Block,
    pub origin: Origin,
}

impl<'a> Appender<'a> {
    pub fn new(function: &'a mut Function, block: Block) -> Self {
        Self { function, block, origin: Origin::Unknown }
    }
}

impl Emit for Appender<'_> {
    fn function(&mut self) -> &mut Function {
        self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        self.function.assert_well_typed(op, args, results);
        let inst = self.function.make_inst(op, args, results, self.origin);
        self.function.blocks[self.block].insts.push(inst);
        self.function.insts[inst].results.clone()
    }
}

/// Adds ops whose types come from an input, and so may be wrong. It keeps the first complaint, and
/// gives undefined results in place of that op's.
pub struct Checked<'a> {
    pub appender: Appender<'a>,
    pub pointers: PointerWidths,
    pub error: Option<String>,
}

impl<'a> Checked<'a> {
    /// Starts in the entry block.
    pub fn new(function: &'a mut Function, pointers: PointerWidths) -> Self {
        let entry = function.entry();
        Self { appender: Appender::new(function, entry), pointers, error: None }
    }
}

impl Emit for Checked<'_> {
    fn function(&mut self) -> &mut Function {
        self.appender.function
    }

    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        let Err(cause) = check_types(op, &self.function().types(args), results) else {
            return self.appender.emit(op, args, results);
        };
        self.error.get_or_insert(cause);
        results.iter().map(|&ty| self.undefined(ty)).collect()
    }
}
