//! What any language for GPU kernels shares: the signature's types, arrays and tables, vectors, the
//! built-ins for a wave, and requirements.
//!
//! Each kernel is printed alone, with all that it needs ahead of it.

mod formulas;
mod globals;
mod lanes;
mod matrix;
mod requirements;
mod signature;
mod vectors;

use std::fmt;
use std::sync::Arc;

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
pub use signature::GroupSize;
use unkern_ir::{Function, Global, Kernel, Keyword, Module, Op, OpClass, Space, Value};

use crate::backend::Backend;
use crate::lower::{Analyses, Lowering, Typed};
use crate::names::without_number;
use crate::print::Printer;
use crate::requirements::explain;
use crate::source::{Item, ItemKind, Source};
use crate::tree::{CType, Expr, Object, ULONG, literal};

pub trait KernelBackend:
    for<'a> Backend<Context<'a> = KernelContext<'a>, Intrinsic: From<Amdgcn>>
{
    /// Takes the names of the built-ins that this kernel calls, so that no local hides them.
    fn reserve_names(cx: &mut Lowering<Self>);

    /// Reads a parameter of this many halves as floats.
    fn widen_halves(cx: &mut Lowering<Self>, parameter: Expr, lanes: u32) -> Expr;

    /// What stands before a kernel's name.
    fn write_head(out: &mut Printer<Self>, size: Option<GroupSize>);
}

/// One of clang's built-ins for AMD GPUs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Amdgcn {
    Lanes(lanes::LaneFunction),
    Matrix(matrix::MatrixFunction),
}

impl fmt::Display for Amdgcn {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Lanes(function) => write!(f, "__builtin_amdgcn_{}", function.name()),
            Self::Matrix(function) => write!(f, "__builtin_amdgcn_{function}"),
        }
    }
}

pub struct KernelContext<'a> {
    /// Whether the text depends on the size of a wave.
    pub crosses_lanes: bool,
    pub writes_local_memory: bool,
    pub writes_global_memory: bool,
    is_reversible: EntitySet<Value>,
    /// The module's globals, each with whether another holds its address.
    globals: FxHashMap<&'a str, (&'a Global, bool)>,
    /// The segments and tables so far, by the ops that give their addresses.
    arrays: FxHashMap<(Op, Space), Arc<Object>>,
    /// The linked globals so far, by their symbols.
    linked: FxHashMap<&'a str, Arc<Object>>,
}

impl<'a> KernelContext<'a> {
    fn new(module: &'a Module, function: &Function) -> Self {
        let mut writes = [false; Space::ALL.len()];
        for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
            if let Op::Store { .. }
            | Op::Atomic { .. }
            | Op::CompareSwap
            | Op::CopyMemory { .. }
            | Op::FillMemory { .. }
            | Op::GroupCopy { .. } = data.op
                && let Some(space) = function.ty(data.args[0]).space()
            {
                writes[space as usize] = true;
            }
        }
        let mut globals: FxHashMap<_, _> =
            module.globals.iter().rev().map(|it| (&*it.name, (it, false))).collect();
        for link in module.globals.iter().flat_map(|it| &it.links) {
            globals.entry(&link.target).and_modify(|it| it.1 = true);
        }
        Self {
            crosses_lanes: false,
            writes_local_memory: writes[Space::Local as usize],
            writes_global_memory: writes[Space::Global as usize],
            is_reversible: lanes::reversible_operands(function),
            globals,
            arrays: FxHashMap::default(),
            linked: FxHashMap::default(),
        }
    }

    pub fn global(&self, symbol: &str) -> Option<&'a Global> {
        self.globals.get(symbol).map(|it| it.0)
    }
}

pub fn print<B: KernelBackend>(module: &Module, function: &Function, kernel: &Kernel) -> Source {
    let analyses = Analyses::of(function);
    let mut cx =
        Lowering::<B>::new(module, function, &analyses, KernelContext::new(module, function));
    let name = cx.names.claim(kernel.declared.as_ref().map_or(&function.name, |it| &it.identifier));
    B::reserve_names(&mut cx);
    let parameters = cx.kernel_parameters(kernel);
    cx.infer_roots();
    let body = cx.body();
    let requires = Vec::from_iter(cx.requirements(kernel));
    let explanations: Vec<String> =
        requires.iter().map(|&it| explain(it, module, function.wave_size)).collect();
    let text = cx.symbols.print(|out| {
        kernel.declared.iter().for_each(|declared| out.note("Declared as ", &declared.signature));
        if *name != function.name {
            out.note("The kernel's own name is ", &function.name);
        }
        explanations.iter().for_each(|what| out.note("Requires ", what));
        cx.gaps.iter().for_each(|gap| out.note("PARTIAL: ", gap));
        B::write_head(out, GroupSize::of(function, kernel));
        out.reference(&name);
        out.parameters(&parameters, false, "", None);
        out.body(&cx.locals, &body);
    });
    let records = cx.symbols.records.values().map(|record| {
        let write = |out: &mut Printer<B>| {
            out.struct_typedef(&record.members(), Printer::declarator, |out| {
                out.reference(&record.name)
            })
        };
        Item { kind: ItemKind::Shared, name: record.name.clone(), text: cx.symbols.print(write) }
    });
    let kernel = Item { kind: ItemKind::Kernel, name, text };
    let mut items: Vec<Item> =
        records.chain(cx.declarations.into_items()).chain([kernel]).collect();
    items.sort_by_key(|item| item.kind != ItemKind::Pragma);
    let numbered_names =
        cx.names.taken().filter(|it| without_number(it).ends_with('_')).cloned().collect();
    Source { gaps: cx.gaps.into_iter().collect(), requires, explanations, items, numbered_names }
}

impl<B: KernelBackend> Lowering<'_, B> {
    /// The expression for an op, as any language for kernels says it.
    pub fn kernel_expression(&mut self, op: Op, args: &[Value], result: Value) -> Option<Typed> {
        let (function, ty) = (self.function, self.function.ty(result));
        let (expr, own) = match op {
            Op::Call => self.formula_call(args)?,
            Op::MatrixProduct { .. } | Op::SparseMatrixProduct { .. } => {
                self.matrix_product(op, args, ty)?
            }
            _ if ty.is_vector() || args.iter().any(|&it| function.ty(it).is_vector()) => {
                self.vector_op(op, args, ty)?
            }
            Op::Segment | Op::SegmentPart { .. } | Op::GlobalAddress { .. } => {
                return self.array_address(op, result);
            }
            Op::FunctionAddress { name } => (
                literal::suffixed(self.function_number(function.symbol(name))?, ULONG, false),
                ULONG,
            ),
            Op::Add if self.counts_all_lanes_below(args) => self.lane_index(),
            _ if op.info().class == OpClass::Wave => self.wave_op(op, args, result)?,
            _ => return self.common_expression(op, args, result),
        };
        Some((expr, CType::with_lanes(own, ty.lanes())))
    }
}
