//! Says a function as a typed tree that has no undefined behaviour of its own making.
//!
//! Types come first: those of pointers in `infer`, and the fields of structs in `records`. Each op
//! then becomes an expression with a known type, which is cast only where C's own conversions would
//! give another value. An op that the language cannot say calls a stub, and that is a gap.

mod conditions;
mod declare;
mod edges;
mod floats;
mod infer;
mod integers;
mod memory;
mod naming;
pub mod objects;
mod ranges;
mod records;
mod statements;

use std::sync::Arc;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
pub use declare::{Declarations, part_name};
pub use floats::{heeds_denormal_mode, math_function};
use indexmap::IndexSet;
pub use infer::{Accesses, sign_votes};
pub use integers::{integer_function, narrowed};
pub use memory::{element, is_segment, stored_type};
use ranges::Ranges;
use records::DeclaredFields;
use rustc_hash::{FxBuildHasher, FxHashMap};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Bits, Block, Def, Function, Inst, Keyword, Module, Op, Rounding, Value};

use crate::backend::{Backend, VectorSyntax};
use crate::names::Names;
use crate::out_of_ssa::Variables;
use crate::print::Symbols;
use crate::structure::{self, Structured};
use crate::tree::{
    CType, Callee, Expr, IntrinsicId, Literal, Local, Name, Object, Pointee, Pointer, RecordId,
    Scalar, Statement, ULONG, Variable, literal,
};

/// An expression and its type.
pub type Typed = (Expr, CType);
/// The same for a scalar, or for a vector and its elements.
pub type Number = (Expr, Scalar);

/// What is found out about a function before it is lowered.
pub struct Analyses {
    cfg: Cfg,
    variables: Variables,
    ranges: Ranges,
}

impl Analyses {
    pub fn of(function: &Function) -> Self {
        let cfg = Cfg::new(function);
        let ranges = Ranges::of(function, &cfg);
        let variables = Variables::new(function, &cfg, &|it| ranges.is_digit(function, it));
        Self { variables, ranges, cfg }
    }
}

/// What a variable holds.
#[derive(Clone, Copy)]
struct VariableInfo {
    /// One of its values.
    value: Value,
    ty: CType,
    may_be_unset: bool,
    /// Holds a value for a moment, while variables change places.
    is_temporary: bool,
}

pub struct Lowering<'a, B: Backend> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub cfg: &'a Cfg,
    variables: &'a Variables,
    pub ranges: &'a Ranges,
    pub context: B::Context<'a>,
    pub symbols: Symbols<B>,
    pub names: Names,
    pub declarations: Declarations,
    pub gaps: IndexSet<String, FxBuildHasher>,
    /// The types of the function's results, and their struct if there are several.
    pub returns: (&'a [CType], Option<IntrinsicId>),
    /// The function's identifier, if its stubs share a scope with those of others.
    pub stub_owner: Option<Name>,
    pub block_of: SecondaryMap<Inst, Block>,
    pub is_used: EntitySet<Value>,
    sign_votes: SecondaryMap<Value, i32>,
    /// By the leaders of the variables.
    pub pointers: SecondaryMap<Value, Option<Pointer>>,
    /// The parameters, the variables by their leaders, and the expressions already made.
    lowered: SecondaryMap<Value, Option<Typed>>,
    slots: PrimaryMap<Variable, VariableInfo>,
    /// The block parameters that a loop steps by an amount that it does not load.
    counters: EntitySet<Value>,
    /// In a function that flushes denormals, the values that are used other than in float arithmetic.
    is_seen_as_bits: EntitySet<Value>,
    /// The variables that a call sets.
    pub call_results: FxHashMap<Variable, structure::CallResult>,
    /// The named locals and globals so far, by their addresses.
    pub objects: FxHashMap<Value, Arc<Object>>,
    pub locals: Vec<Local>,
    declared_fields: SecondaryMap<RecordId, DeclaredFields>,
    /// Whether the pointer being lowered is followed at once, and so lies within its array.
    is_only_accessed: bool,
}

impl<'a, B: Backend> Lowering<'a, B> {
    pub fn new(
        module: &'a Module,
        function: &'a Function,
        analyses: &'a Analyses,
        context: B::Context<'a>,
    ) -> Self {
        let (mut block_of, mut is_used) = (
            SecondaryMap::with_default(function.entry()),
            EntitySet::with_capacity(function.value_count()),
        );
        block_of.resize(function.insts.len());
        for (block, data) in &function.blocks {
            data.exit.uses().for_each(|value| _ = is_used.insert(value));
            for &inst in &data.insts {
                block_of[inst] = block;
                function.insts[inst].args.iter().for_each(|&arg| _ = is_used.insert(arg));
            }
        }
        Self {
            module,
            function,
            cfg: &analyses.cfg,
            variables: &analyses.variables,
            ranges: &analyses.ranges,
            context,
            symbols: Symbols::new(!function.is_aligned),
            names: Names::new(B::is_reserved),
            declarations: Declarations::default(),
            gaps: function.gaps.iter().cloned().collect(),
            returns: (&[], None),
            stub_owner: None,
            counters: naming::counters(function, &analyses.cfg, &block_of),
            block_of,
            is_used,
            sign_votes: sign_votes(
                function,
                |it| analyses.variables.leader(it),
                |it| analyses.ranges.has(it),
            ),
            pointers: function.per_value(),
            lowered: function.per_value(),
            slots: PrimaryMap::new(),
            is_seen_as_bits: floats::seen_as_bits(function),
            call_results: FxHashMap::default(),
            objects: FxHashMap::default(),
            locals: Vec::new(),
            declared_fields: SecondaryMap::new(),
            is_only_accessed: false,
        }
    }

    pub fn parameter_name(&mut self, known: Option<&str>, index: usize) -> Name {
        match known {
            Some(name) => self.names.claim(name),
            None => self.names.claim(&format!("arg{index}")),
        }
    }

    /// Says how the body reads a parameter.
    pub fn bind_parameter(&mut self, value: Value, (expr, ty): Typed) {
        if let CType::Pointer(pointer) = ty {
            self.pointers[value] = Some(pointer);
        }
        self.lowered[value] = Some((expr, ty));
    }

    /// The function's statements. Its parameters must be bound, and its arrays have their types.
    pub fn body(&mut self) -> Vec<Statement> {
        let rounding = self.function.floats.rounding;
        if rounding != Rounding::Nearest {
            self.gap(format!(
                "its floats round {}, which the source cannot ask for",
                rounding.name()
            ));
        }
        self.infer_pointers();
        self.recover_fields();
        let mut graph = self.function.per_block();
        self.cfg.order.iter().for_each(|&block| graph[block] = self.node(block));
        let Structured { mut body, has_goto_loops } =
            structure::structure(graph, self.cfg, self.module.has_plain_words);
        structure::inline_calls(&mut body, std::mem::take(&mut self.call_results));
        let initial = |variable: Variable| {
            Some(self.slots[variable]).filter(|it| it.may_be_unset).map(|it| self.zero(it.ty))
        };
        let order = structure::declare_variables(&mut body, has_goto_loops, &initial);
        structure::form_for_loops(&mut body);
        if B::RULES.is_cpp {
            structure::split_passed_initialisers(&mut body);
        }
        self.name_variables(&order, &body);
        body
    }

    fn zero(&self, ty: CType) -> Expr {
        match ty {
            CType::Vector(element, lanes)
                if self.symbols.backend.vector_syntax(element.computed(), lanes)
                    == VectorSyntax::Function =>
            {
                Expr::call(Callee::Vector(element, lanes), [literal::decimal(0)])
            }
            _ => literal::decimal(0),
        }
    }

    pub fn gap(&mut self, reason: impl Into<String>) {
        self.gaps.insert(reason.into());
    }

    /// The variable that holds a value. `natural` is the type of what is assigned to it.
    pub fn variable(&mut self, value: Value, natural: Option<CType>) -> (Variable, CType) {
        let leader = self.variables.leader(value);
        if let Some((Expr::Variable(variable), ty)) = self.lowered[leader] {
            return (variable, ty);
        }
        let ty = self.variable_type(value, natural);
        let variable =
            self.slots.push(VariableInfo { value, ty, may_be_unset: false, is_temporary: false });
        self.lowered[leader] = Some((Expr::Variable(variable), ty));
        (variable, ty)
    }

    /// The op of a value that is written where it is used.
    pub fn inlined(&self, value: Value) -> Option<(Op, &'a [Value])> {
        let inst = self.function.inst_of(value).filter(|&inst| self.variables.is_inlined(inst))?;
        Some((self.function.insts[inst].op, &self.function.insts[inst].args))
    }

    /// The symbol of the function whose address a value is.
    pub fn callee(&self, address: Value) -> Option<&'a str> {
        let (Op::FunctionAddress { name }, _) = self.function.producer(address)? else {
            return None;
        };
        Some(self.function.symbol(name))
    }

    pub fn expr(&mut self, value: Value) -> Typed {
        if let Some(known) = &self.lowered[value] {
            return known.clone();
        }
        match self.function.def(value) {
            Def::Constant(bits) => self.constant(value, bits),
            Def::Undefined => self.constant(value, 0),
            Def::Result(inst, _) if self.variables.is_inlined(inst) => {
                let made = self.compute(inst).unwrap_or_else(|| {
                    (self.stub_call(inst, Some(value)), self.variable_type(value, None))
                });
                // A pointer's form depends on its use.
                if self.function.ty(value).space().is_none() {
                    self.lowered[value] = Some(made.clone());
                }
                made
            }
            _ => {
                let (variable, ty) = self.variable(value, None);
                (Expr::Variable(variable), ty)
            }
        }
    }

    fn constant(&mut self, value: Value, bits: Bits) -> Typed {
        let (ty, ctype) = (self.function.ty(value), self.variable_type(value, None));
        let plain = Scalar::of(ty, false);
        let (expr, own) = match ctype {
            CType::Pointer(pointer) if bits == 0 && B::RULES.has_flat_pointers => {
                return (Expr::Literal(Literal::Null), pointer.to(Pointee::Void).into());
            }
            _ if ty.is_bool() => (literal::boolean(bits != 0), plain),
            _ if ty.is_float() => (literal::float(bits, ty.element()), plain),
            CType::Scalar(_) if ty.bits() < 32 => (literal::stored(bits, plain), plain),
            _ => literal::integer(
                bits,
                Scalar::of(ty, ty.signed(bits).unsigned_abs() < 1 << 16),
                false,
                false,
            ),
        };
        match ctype {
            CType::Scalar(_) => (expr, own.into()),
            // Only machine code has something at address zero.
            CType::Pointer(to) if bits != 0 || !self.module.is_typed => {
                (B::pointer_from(self, expr, to), ctype)
            }
            _ => (self.cast(expr, ctype), ctype),
        }
    }

    /// The expression for an op that has one result, if the language can say it.
    pub fn compute(&mut self, inst: Inst) -> Option<Typed> {
        let (function, data) = (self.function, &self.function.insts[inst]);
        let &[result] = &data.results[..] else { return None };
        let has_types =
            data.args.iter().chain([&result]).all(|&it| B::has_type(function, function.ty(it)));
        B::expression(has_types.then_some(self)?, data.op, &data.args, result)
    }

    /// The expression for an op on scalars and pointers, as any language says it.
    pub fn common_expression(&mut self, op: Op, args: &[Value], result: Value) -> Option<Typed> {
        let ty = self.function.ty(result);
        if ty.space().is_some() {
            return self.pointer_op(op, args, result).map(|(expr, pointer)| (expr, pointer.into()));
        }
        let (expr, own) = match op {
            Op::Select | Op::Masked => {
                let ([yes, no], own) = match ty.is_int() {
                    true => self.integer_sides([args[1], args[2]], ty),
                    false => (self.operands(&args[1..]), Scalar::of(ty, false)),
                };
                narrowed((Expr::conditional(self.test(args[0]).holds, yes, no), own), ty, false)
            }
            Op::Load { volatile } => self.load(args[0], ty, volatile),
            Op::PtrToInt => {
                let (address, own) =
                    (self.pointer(args[0]).0.cast(CType::Size), Scalar::of(ty, false));
                (
                    if own == ULONG || self.module.has_plain_words {
                        address
                    } else {
                        address.cast(own)
                    },
                    own,
                )
            }
            _ if ty.is_bool() => (self.logic(op, args)?.holds, Scalar::Bool),
            _ if let Some(converted) = self.conversion(op, args, ty) => converted,
            _ if ty.is_float() => (self.float_op(op, args, result)?, Scalar::of(ty, false)),
            _ => self.integer_op(op, args, result)?,
        };
        Some((expr, own.into()))
    }

    /// The first operands, in their own types.
    pub fn operands<const N: usize>(&mut self, args: &[Value]) -> [Expr; N] {
        std::array::from_fn(|index| self.expr(args[index]).0)
    }
}
