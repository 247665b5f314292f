//! Says a function in OpenCL C or C11 that has no undefined behaviour of its own making.
//!
//! The two share all but what `c` and `dialect` hold. C may rely on wrapping and on aliasing.

mod atomics;
mod c;
mod ctype;
mod data;
mod dialect;
mod floats;
mod formulas;
mod helpers;
mod infer;
mod integers;
mod lanes;
mod library;
mod linked;
mod literal;
mod matrix;
mod memory;
mod names;
mod printf;
mod requirements;
mod roles;
mod signature;
mod statements;
mod vectors;

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::cfg::{Cfg, Loops};
use unkern_ir::{
    Block, Def, Function, Inst, Kernel, Keyword, Module, Op, OpClass, Query, Rounding, Space, Type,
    Value,
};

use crate::tree::print::{Printer, Spelling};
use crate::tree::structure::structure;
use crate::tree::{Expr, Variable, calls, declare, polish};
use crate::unit::{Declaration, Source};
use crate::variables::Variables;
pub use c::{c_identifier, print_program};
use ctype::{CType, INT, Pointee, Pointer, Scalar, UINT, ULONG};
pub(crate) use data::is_fixed_local;
pub(crate) use dialect::Dialect;
use names::{Names, comment};
use signature::Record;

#[derive(Clone, Copy)]
struct Local {
    /// One of the values that it holds.
    value: Value,
    ty: CType,
    may_be_unset: bool,
    /// Holds a value for a moment, while variables change places.
    is_spare: bool,
}

struct Writer<'a> {
    dialect: Dialect,
    /// The rest of the module, in C.
    program: Option<&'a c::Program<'a>>,
    module: &'a Module,
    function: &'a Function,
    cfg: &'a Cfg,
    loops: &'a Loops,
    variables: &'a Variables,
    homes: SecondaryMap<Inst, Block>,
    /// Where the op that is being written is computed.
    block: Block,
    is_used: EntitySet<Value>,
    is_index: EntitySet<Value>,
    is_reversible: EntitySet<Value>,
    /// In a function that flushes denormals, the values that are used other than in float arithmetic.
    is_seen_as_bits: EntitySet<Value>,
    was_written: EntitySet<Value>,
    /// The block parameters that share each leader's variable.
    members: SecondaryMap<Value, Vec<Value>>,
    sign_votes: SecondaryMap<Value, i32>,
    pointers: SecondaryMap<Value, Option<Pointer>>,
    /// The parameters, the variables by their leaders, and the expressions already made.
    named: SecondaryMap<Value, Option<(Expr, CType)>>,
    locals: PrimaryMap<Variable, Local>,
    /// The variables that a call sets, with the cast that it needs to stand for one.
    call_results: FxHashMap<Variable, Option<String>>,
    names: Names,
    records: Vec<Record>,
    arrays: Vec<(Op, Space, String)>,
    /// The named locals and globals so far, by their addresses.
    objects: FxHashMap<Value, data::Object>,
    /// The declarations of the kernel's local and private arrays.
    own_arrays: String,
    /// The globals that `linked` has met, with their names in the source.
    linked: Vec<(String, String)>,
    declarations: Vec<Declaration>,
    gaps: Vec<String>,
    fences: Option<&'static str>,
    crosses_lanes: bool,
    /// Whether the pointer being written is followed at once, and so lies within its array.
    is_only_accessed: bool,
}

fn with_writer<T>(
    module: &Module,
    function: &Function,
    program: Option<&c::Program>,
    write: impl FnOnce(Writer) -> T,
) -> T {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg);
    let variables = Variables::new(function, &cfg, &loops);
    write(Writer {
        dialect: if program.is_some() { Dialect::C } else { Dialect::OpenCl },
        program,
        objects: FxHashMap::default(),
        module,
        function,
        cfg: &cfg,
        loops: &loops,
        variables: &variables,
        homes: SecondaryMap::with_default(function.entry()),
        block: function.entry(),
        is_used: EntitySet::with_capacity(function.value_count()),
        was_written: EntitySet::with_capacity(function.value_count()),
        is_index: EntitySet::new(),
        is_reversible: EntitySet::new(),
        is_seen_as_bits: EntitySet::new(),
        members: function.per_value(),
        sign_votes: SecondaryMap::new(),
        pointers: function.per_value(),
        named: function.per_value(),
        locals: PrimaryMap::new(),
        call_results: FxHashMap::default(),
        names: Names::default(),
        records: Vec::new(),
        arrays: Vec::new(),
        own_arrays: String::new(),
        linked: Vec::new(),
        declarations: Vec::new(),
        gaps: function.gaps.clone(),
        fences: None,
        crosses_lanes: false,
        is_only_accessed: false,
    })
}

/// Prints a kernel that has been through all passes. Whatever OpenCL C cannot say is marked in
/// place, and listed in the source's gaps.
pub fn print_kernel(module: &Module, function: &Function, kernel: &Kernel) -> Source {
    with_writer(module, function, None, |writer| kernel_source(writer, kernel))
}

fn kernel_source(mut writer: Writer, kernel: &Kernel) -> Source {
    let function = writer.function;
    let wanted = kernel.declared.as_ref().map_or(&function.name, |declared| &declared.identifier);
    let name = writer.names.claim(wanted);
    for (_, inst) in function.placed() {
        if let Op::Builtin { function, flavour } = function.insts[inst].op {
            writer.names.set_aside(function, flavour);
        }
    }
    let signature = writer.signature(&name, kernel);
    writer.survey();
    let (body, addresses) = writer.body();
    let requires = Vec::from_iter(writer.requirements(kernel));
    let explanations: Vec<String> = requires.iter().map(|&it| writer.explain(it)).collect();
    let notes = writer.notes(&name, &explanations);
    let text = format!("{notes}{signature}\n{{\n{}{body}}}\n", writer.own_arrays);
    let records = writer
        .records
        .iter()
        .map(|record| Declaration { name: record.name.clone(), text: record.declaration() });
    let (pragmas, rest): (Vec<_>, Vec<_>) =
        writer.declarations.into_iter().partition(|item| item.text.starts_with('#'));
    let declarations = pragmas.into_iter().chain(records).chain(rest).collect();
    Source {
        gaps: writer.gaps,
        requires,
        explanations,
        addresses,
        declarations,
        kernel: Declaration { name, text },
        functions: Vec::new(),
        is_program: false,
    }
}

impl<'a> Writer<'a> {
    fn survey(&mut self) {
        let function = self.function;
        self.homes.resize(function.insts.len());
        for (block, data) in &function.blocks {
            data.params
                .iter()
                .for_each(|&param| self.members[self.variables.leader(param)].push(param));
            data.exit.uses().for_each(|value| _ = self.is_used.insert(value));
            for &inst in &data.insts {
                self.homes[inst] = block;
                let data = &function.insts[inst];
                data.args.iter().for_each(|&arg| _ = self.is_used.insert(arg));
                if let Op::PtrIndex { .. } = data.op {
                    let widened = function
                        .producer(data.args[1])
                        .filter(|(op, _)| matches!(op, Op::Zext | Op::Sext));
                    self.is_index.insert(widened.map_or(data.args[1], |(_, args)| args[0]));
                }
            }
        }
        if function.floats.rounding != Rounding::Nearest {
            self.gap(&format!(
                "its floats round {}, which the source cannot ask for",
                function.floats.rounding.name()
            ));
        }
        self.sign_votes = infer::sign_votes(function, |value| self.variables.leader(value));
        self.is_seen_as_bits = self.seen_as_bits();
        self.is_reversible = self.reversible_operands();
        self.infer_pointers();
    }

    fn body(&mut self) -> (String, Vec<Vec<u64>>) {
        let mut graph = self.function.per_block();
        self.cfg.order.iter().for_each(|&block| graph[block] = self.node(block));
        let mut body = structure(graph, self.cfg, self.loops, self.module.has_plain_words);
        polish::polish(&mut body);
        if !self.call_results.is_empty() {
            calls::inline_calls(&mut body, &self.call_results);
        }
        let initial =
            |variable: Variable| self.locals[variable].may_be_unset.then(|| Expr::text(0));
        let order = declare::declare(&mut body, !self.cfg.is_reducible(), &initial);
        polish::form_for_loops(&mut body);
        let mut spellings = SecondaryMap::new();
        for variable in order {
            let local = self.locals[variable];
            let wraps = !matches!(local.ty, CType::Scalar(scalar) if scalar.is_signed());
            spellings[variable] = Spelling {
                name: self.name(local),
                ty: self.dialect.spell(&self.type_name(local.ty)).into_owned(),
                wraps,
            };
        }
        let mut printer = Printer {
            spellings: &spellings,
            dialect: self.dialect,
            labels: Vec::new(),
            text: String::new(),
            addresses: Vec::new(),
        };
        printer.statements(&body, 1);
        printer.addresses.iter_mut().for_each(|line| {
            line.sort_unstable();
            line.dedup();
        });
        (printer.text, printer.addresses)
    }

    /// The comments above the kernel.
    fn notes(&self, name: &str, requires: &[String]) -> String {
        let mut notes = Vec::new();
        let declared = self.function.kernel.as_ref().and_then(|kernel| kernel.declared.as_ref());
        notes.extend(declared.map(|declared| format!("Declared as {}", declared.signature)));
        if name != self.function.name {
            notes.push(format!("The kernel's own name is {}", self.function.name));
        }
        notes.extend(requires.iter().map(|what| format!("Requires {what}")));
        notes.extend(self.gaps.iter().map(|gap| format!("PARTIAL: {gap}")));
        notes.iter().map(|note| format!("// {}.\n", comment(note))).collect()
    }

    fn gap(&mut self, reason: &str) {
        if !self.gaps.iter().any(|known| known == reason) {
            self.gaps.push(reason.to_owned());
        }
    }

    /// The variable that holds a value. `natural` is the type of what is assigned to it.
    fn variable(&mut self, value: Value, natural: Option<CType>) -> (Variable, CType) {
        let leader = self.variables.leader(value);
        if let Some((Expr::Variable(variable), ty)) = self.named[leader] {
            return (variable, ty);
        }
        let ty = self.variable_type(value, natural);
        let variable = self.locals.push(Local { value, ty, may_be_unset: false, is_spare: false });
        self.named[leader] = Some((Expr::Variable(variable), ty));
        (variable, ty)
    }

    /// The op of a value that is written where it is used.
    fn inlined(&self, value: Value) -> Option<(Op, &'a [Value])> {
        let function = self.function;
        function
            .producer(value)
            .filter(|_| function.inst_of(value).is_some_and(|inst| self.variables.is_inlined(inst)))
    }

    fn is_printable(&self, ty: Type) -> bool {
        let has_lanes = matches!(ty.lanes(), 1..=4 | 8 | 16) && !(ty.is_vector() && ty.is_bool())
            || ty == Type::I32.with_lanes(32) && self.function.wave_size.is_some();
        let has_width = !ty.is_int() || matches!(ty.element_bits(), 8 | 16 | 32 | 64);
        match self.dialect {
            Dialect::OpenCl => has_lanes && has_width,
            Dialect::C => !ty.is_vector() && (has_width || ty.bits() == 128),
        }
    }

    /// The symbol of the function whose address a value is.
    fn callee(&self, address: Value) -> Option<&'a str> {
        let (Op::FunctionAddress { name }, _) = self.function.producer(address)? else {
            return None;
        };
        Some(self.function.symbol(name))
    }

    fn expr(&mut self, value: Value) -> (Expr, CType) {
        if let Some(known) = &self.named[value] {
            return known.clone();
        }
        let ty = self.function.ty(value);
        match self.function.def(value) {
            Def::Constant(bits) => self.constant(value, bits),
            Def::Undefined => self.constant(value, 0),
            Def::Result(inst, _) if self.variables.is_inlined(inst) => {
                let made = self.compute(inst).unwrap_or_else(|| {
                    (self.unsupported(inst, Some(value)), self.variable_type(value, None))
                });
                // An op may look at its operand twice, which must not double the work at each level.
                if ty.space().is_none()
                    && (!self.was_written.insert(value) || !self.gaps.is_empty())
                {
                    self.named[value] = Some(made.clone());
                }
                made
            }
            _ => {
                let (variable, ty) = self.variable(value, None);
                (Expr::Variable(variable), ty)
            }
        }
    }

    fn constant(&mut self, value: Value, bits: unkern_ir::Bits) -> (Expr, CType) {
        let (ty, ctype) = (self.function.ty(value), self.variable_type(value, None));
        let (expr, own) = match () {
            () if ty.is_bool() => (Expr::text(bits != 0), Scalar::Bool),
            () if ty.is_float() => (literal::float(bits, ty.element()), Scalar::of(ty, false)),
            () => literal::integer(
                bits,
                Scalar::of(ty, ty.signed(bits).unsigned_abs() < 1 << 16),
                false,
                false,
            ),
        };
        match ctype {
            CType::Pointer(pointer) if bits == 0 && self.dialect == Dialect::C => {
                (Expr::text("NULL"), CType::Pointer(pointer.to(Pointee::Void)))
            }
            CType::Scalar(_) if ty.is_int() && ty.bits() < 32 => (
                literal::integer(bits, Scalar::of(ty, false), false, false).0,
                CType::Scalar(Scalar::of(ty, false)),
            ),
            CType::Scalar(_) => (expr, CType::Scalar(own)),
            _ => (expr.cast(self.type_name(ctype)), ctype),
        }
    }

    /// The expression for an op that has one result, if the language can say it.
    fn compute(&mut self, inst: Inst) -> Option<(Expr, CType)> {
        self.block = self.homes[inst];
        let data = &self.function.insts[inst];
        let (op, args, &[result]) = (data.op, &data.args[..], &data.results[..]) else {
            return None;
        };
        let ty = self.function.ty(result);
        let types = self.function.types(args);
        let has_vectors = ty.is_vector() || types.iter().any(|ty| ty.is_vector());
        if !types.iter().chain([&ty]).all(|&ty| self.is_printable(ty)) {
            return None;
        }
        match op {
            Op::Builtin { function, flavour } => {
                return self.builtin_call(function, flavour, args, ty);
            }
            Op::Call | Op::CallVariadic { .. } if self.dialect == Dialect::C => {
                return self.call_in_c(inst).map(|(call, returns)| (call, returns[0]));
            }
            Op::Call => return self.formula_call(args),
            Op::CallVariadic { .. } => return self.kernel_call(args),
            _ if self.dialect == Dialect::C
                && (matches!(op, Op::Query { .. }) || op.info().class == OpClass::Wave) =>
            {
                return None;
            }
            _ => {}
        }
        if let Some(product) = self.matrix_product(op, args, ty) {
            return Some(product);
        }
        if has_vectors && !matches!(op, Op::Extract { .. }) {
            let (expr, element) = self.vector_op(op, args, ty, None)?;
            return Some((expr, CType::Vector(element, ty.lanes() as u32)));
        }
        if ty.space().is_some() {
            return self
                .pointer_op(op, args, result)
                .map(|(expr, pointer)| (expr, CType::Pointer(pointer)));
        }
        let (expr, own) = match op {
            Op::Select | Op::Masked => {
                let (sides, own) = match ty.is_int() {
                    true => self.integer_sides([args[1], args[2]], ty),
                    false => {
                        ([args[1], args[2]].map(|side| self.expr(side).0), Scalar::of(ty, false))
                    }
                };
                let [yes, no] = sides;
                integers::narrowed(
                    (Expr::Conditional(Box::new([self.test(args[0]).holds, yes, no])), own),
                    ty,
                    false,
                )
            }
            Op::Load { volatile } => self.load(args[0], ty, volatile),
            Op::Atomic { .. } | Op::CompareSwap if self.dialect == Dialect::C => {
                self.atomic_in_c(op, args)?
            }
            Op::Atomic { .. } | Op::CompareSwap => self.atomic(op, args)?,
            Op::PtrToInt => {
                let own = Scalar::of(ty, false);
                let address = self.pointer(args[0]).0;
                (
                    if own == ULONG || self.module.has_plain_words {
                        address.cast("size_t")
                    } else {
                        address.cast("size_t").cast(own)
                    },
                    own,
                )
            }
            Op::Extract { index } => {
                let (vector, element) = self.number(args[0]);
                (
                    Expr::Member(
                        Box::new(vector),
                        memory::component(index, types[0].lanes() as u32),
                    ),
                    element,
                )
            }
            Op::FunctionAddress { .. } if self.dialect == Dialect::C => {
                (self.function_name(result)?.cast("size_t").cast(ULONG), ULONG)
            }
            Op::FunctionAddress { name } => {
                let number = self.function_number(self.function.symbol(name))?;
                (Expr::text(format!("{number}ul")), ULONG)
            }
            Op::Query { what: Query::WorkDim, .. } => (Expr::call("get_work_dim", []), UINT),
            Op::Query { what: what @ (Query::FullGroups | Query::LeftOver), dimension } => {
                let [total, size] = ["get_global_size", "get_enqueued_local_size"]
                    .map(|name| Expr::call(name, [Expr::text(dimension)]));
                (
                    Expr::binary(if what == Query::FullGroups { "/" } else { "%" }, total, size),
                    ULONG,
                )
            }
            Op::Query { what, dimension } => {
                (Expr::call(&format!("get_{}", what.name()), [Expr::text(dimension)]), ULONG)
            }
            Op::Add if self.counts_all_lanes_below(args) => (self.lane_index(), UINT),
            Op::Dpp { .. } | Op::Dpp8 { .. } if self.is_reversible.contains(result) => {
                let moved = self.wave_op(op, args, ty)?.0;
                (self.helper("kept_apart", INT, [moved]), INT)
            }
            _ if op.info().class == OpClass::Wave => self.wave_op(op, args, ty)?,
            _ if ty.is_bool() => (self.logic(op, args)?.holds, Scalar::Bool),
            _ if let Some(converted) = self.conversion(op, args, ty) => converted,
            Op::Fmul | Op::Fmax | Op::Fmin | Op::FmaxSignalling | Op::FminSignalling
                if let Some(flushed) = self.only_flushed(op, args, result) =>
            {
                flushed
            }
            _ if ty.is_float() => (self.float_op(op, args, ty)?, Scalar::of(ty, false)),
            _ => self.integer_op(op, args, ty)?,
        };
        Some((expr, CType::Scalar(own)))
    }
}
