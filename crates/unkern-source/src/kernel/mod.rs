//! What any language for GPU kernels shares: the signature's types, arrays and tables, vectors, the
//! built-ins for a wave, and requirements.
//!
//! Each kernel is printed alone, with all that it needs ahead of it.

mod aliasing;
mod atomics;
mod buffers;
mod callees;
mod dpp;
mod fences;
mod globals;
mod halves;
mod lanes;
mod matrix;
mod nulls;
mod printf;
mod requirements;
mod signature;
mod stochastic;
mod transpose;
mod vectors;

use std::collections::BTreeSet;
use std::fmt;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use callees::CalleeDefinition;
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
pub use signature::GroupSize;
use unkern_ir::eval::stochastic::Conversion;
use unkern_ir::image::{Handle, ImageAccess};
use unkern_ir::{
    AtomicOp, CallGraph, Function, Global, InstData, Kernel, Keyword, Module, Op, OpClass,
    Requirement, Space, Type, Value,
};

use crate::backend::{Backend, Token};
use crate::lower::{Analyses, Lowering, Typed};
use crate::names::{Names, without_number};
use crate::print::Printer;
use crate::requirements::{Terms, explain_with};
use crate::source::{Item, ItemKind, Source};
use crate::tree::{
    CType, DOUBLE, Expr, IntrinsicId, Name, Object, Parameter, Scalar, ULONG, literal,
};

/// The templates that serve any language for kernels.
pub const HELPERS: &str = include_str!("helpers.c");

pub trait KernelBackend:
    for<'a> Backend<Context<'a> = KernelContext<'a>, Intrinsic: From<KernelIntrinsic>>
{
    /// Whether a build has the input's symbol, whatever the kernel's name in the source.
    const KEEPS_SYMBOL: bool;
    const PRINTS_VECTORS: bool;
    const TERMS: Terms;

    /// Comes before a kernel or a callee is lowered, and may take names so that no local hides them.
    fn begin(cx: &mut Lowering<Self>);

    /// Comes after its text is printed, and may declare what that has turned out to need.
    fn end(_: &mut Lowering<Self>) {}

    /// Makes the parameters lie where the input has them. The kernel's body has been lowered.
    fn place_parameters(_: &mut Lowering<Self>, _: &Kernel, _: &mut Vec<Parameter>) {}

    /// Declares the array for these bytes of the kernel's local memory.
    fn segment_array(cx: &mut Lowering<Self>, array: Object, _bytes: Range<u32>) -> Arc<Object> {
        cx.add_local(array)
    }

    /// Declares a local array whose size the launch gives. It comes with the most that it can have.
    fn dynamic_array(cx: &mut Lowering<Self>, array: Object) -> Arc<Object> {
        cx.add_local(array)
    }

    /// Corrects the requirements of a kernel and its callees, which are `functions`.
    fn require(_: &Kernel, _functions: &[&Function], _: &mut BTreeSet<Requirement>) {}

    /// The options by which clang meets a requirement.
    fn flags(requirement: Requirement) -> &'static [&'static str] {
        requirement.flags()
    }

    /// A number of 64 bits from its high and its low half.
    fn joined(cx: &mut Lowering<Self>, halves: [Expr; 2]) -> Expr;

    /// What follows the name of a macro that takes bits as a vector type.
    fn bitcast_macro(ty: &str) -> String;

    /// Whether the language's library has a function of this name, which a callee must avoid.
    fn is_builtin(name: &str) -> bool;

    /// Reads a parameter of this many halves as floats.
    fn widen_halves(cx: &mut Lowering<Self>, parameter: Expr, lanes: u32) -> Expr;

    /// The type of a parameter that is an image or a sampler.
    fn handle_type(cx: &mut Lowering<Self>, handle: Handle) -> CType;

    /// The function that loads or stores such a value in a buffer, within its size.
    fn buffer_function(cx: &mut Lowering<Self>, ty: CType, is_store: bool) -> IntrinsicId;

    /// What stands before a kernel's name.
    fn write_head(out: &mut Printer<Self>, head: &Head);
}

/// What a kernel is declared with.
pub struct Head<'a> {
    pub function: &'a Function,
    pub kernel: &'a Kernel,
    pub name: &'a str,
    pub parameters: &'a [Parameter],
}

/// Whether a kernel can compute with values of this type.
pub fn has_type(function: &Function, ty: Type) -> bool {
    let has_lanes = matches!(ty.lanes(), 1..=4 | 8 | 16) && !(ty.is_vector() && ty.is_bool())
        || (ty.lanes(), ty.element_bits()) == (32, 32)
            && (function.wave_size.is_some() || function.is_formula());
    has_lanes && (!ty.is_int() || matches!(ty.element_bits(), 8 | 16 | 32 | 64))
}

/// What any language for kernels names alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum KernelIntrinsic {
    /// These four are clang's built-ins for AMD GPUs.
    Arguments,
    Lanes(lanes::LaneFunction),
    Matrix(matrix::MatrixFunction),
    Stochastic(Conversion),
    SparseAssembly(matrix::SparseAssembly),
    /// A macro that takes bits as a vector of so many `__bf16`.
    AsBfloats(u32),
    /// A function for a `transpose_lanes`, with its two immediates.
    Transpose(u32, u32),
    /// A macro for a DPP move.
    Move(dpp::Move, Scalar),
    /// A function for a `share_lane` in a group of this size.
    ShareLane(u32, Scalar),
    /// The type in which a callee returns several values.
    Results(Name),
    /// A function that does an atomic op by compare-and-swap.
    UpdateLoop(Space, AtomicOp, Scalar),
    Printf,
    TwoOverPi,
}

impl fmt::Display for KernelIntrinsic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Arguments => f.write_str("__builtin_amdgcn_kernarg_segment_ptr"),
            Self::Lanes(function) => write!(f, "__builtin_amdgcn_{}", function.name()),
            Self::Matrix(function) => write!(f, "__builtin_amdgcn_{function}"),
            Self::Stochastic(conversion) => stochastic::write_name(f, *conversion),
            Self::SparseAssembly(product) => product.fmt(f),
            Self::AsBfloats(lanes) => write!(f, "as_bfloat{lanes}"),
            Self::Transpose(bits, rows) => write!(f, "transposed_b{bits}_by_{rows:b}"),
            Self::Move(kind, ty) => write!(f, "{}_{ty}", kind.name()),
            Self::ShareLane(4, ty) => write!(f, "quad_lane_{ty}"),
            Self::ShareLane(_, ty) => write!(f, "row_lane_{ty}"),
            Self::Results(name) => f.write_str(name),
            Self::UpdateLoop(space, operation, ty) => {
                write!(f, "update_{}_{}_{ty}", space.name(), operation.name())
            }
            Self::Printf => f.write_str("printf"),
            Self::TwoOverPi => f.write_str("two_over_pi_bits"),
        }
    }
}

/// It passes from a kernel to each of its callees.
#[derive(Default)]
pub struct KernelContext<'a> {
    /// Whether the text depends on the size of a wave.
    pub crosses_lanes: bool,
    pub wave_size: Option<u32>,
    pub writes_local_memory: bool,
    pub writes_global_memory: bool,
    /// Whether it has an image that may be both read and written.
    pub shares_images: bool,
    /// These two are of the current function. The arrays are its segments and tables so far, by the
    /// ops that give their addresses.
    is_reversible: EntitySet<Value>,
    arrays: FxHashMap<(Op, Space), Arc<Object>>,
    /// What the private arrays need that are accessed as vectors.
    alignments: FxHashMap<Op, u32>,
    /// The module's globals, each with whether another holds its address.
    globals: FxHashMap<&'a str, (&'a Global, bool)>,
    /// The globals that stand at file scope so far, by their symbols.
    declared: FxHashMap<&'a str, Arc<Object>>,
    callees: FxHashMap<&'a str, &'a CalleeDefinition<'a>>,
    /// The parameters to which calls pass pointers of unlike types.
    mixed: FxHashSet<(String, usize)>,
}

impl<'a> KernelContext<'a> {
    /// `functions` are the kernel and its callees.
    fn new(module: &'a Module, functions: &[&Function], callees: &'a [CalleeDefinition]) -> Self {
        let mut writes = [false; Space::ALL.len()];
        for (function, data) in insts(functions) {
            if let Op::Store { .. }
            | Op::BufferStore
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
            wave_size: functions[0].wave_size,
            writes_local_memory: writes[Space::Local as usize],
            writes_global_memory: writes[Space::Global as usize],
            shares_images: functions[0].params().iter().any(|&it| {
                matches!(functions[0].handle(it), Some(Handle::Image(ImageAccess::ReadWrite, _)))
            }),
            globals,
            callees: callees.iter().map(|it| (&*it.function.name, it)).collect(),
            ..Self::default()
        }
    }

    pub fn global(&self, symbol: &str) -> Option<&'a Global> {
        self.globals.get(symbol).map(|it| it.0)
    }
}

pub fn insts<'a>(functions: &[&'a Function]) -> impl Iterator<Item = (&'a Function, &'a InstData)> {
    functions.iter().flat_map(|&it| it.placed().map(move |(_, inst)| (it, &it.insts[inst])))
}

pub fn print<B: KernelBackend>(module: &Module, function: &Function, kernel: &Kernel) -> Source {
    let root = module
        .functions
        .iter()
        .position(|it| it.name == function.name)
        .filter(|_| module.functions.len() > 1);
    let graph = root.map(|root| CallGraph::new(module, root));
    // Callers come first. Each group is a recursion, or else one function.
    let groups = graph.iter().flat_map(|graph| {
        graph.components.iter().rev().map(|component| {
            let members =
                component.iter().map(|&at| &module.functions[at]).filter(|it| it.is_kept());
            (Vec::from_iter(members), graph.is_recursive(component))
        })
    });
    let (groups, mut mixed) = (Vec::from_iter(groups), FxHashSet::default());
    loop {
        let count = mixed.len();
        let source = print_with::<B>(module, (function, kernel), &groups, &mut mixed);
        if mixed.len() == count {
            return source;
        }
    }
}

fn print_with<'a, B: KernelBackend>(
    module: &'a Module,
    (function, kernel): (&'a Function, &Kernel),
    groups: &[(Vec<&'a Function>, bool)],
    mixed: &mut FxHashSet<(String, usize)>,
) -> Source {
    let functions = Vec::from_iter(
        [function].into_iter().chain(groups.iter().flat_map(|it| it.0.iter().copied())),
    );
    let mut names = Names::new(B::is_reserved);
    let wanted = kernel.declared.as_ref().map_or(&function.name, |it| &it.identifier);
    let prefix = if B::KEEPS_SYMBOL && B::is_builtin(wanted) { "the_" } else { "" };
    let name = names.claim_function(&[prefix, wanted].concat());
    let callees =
        Vec::from_iter(functions[1..].iter().map(|it| CalleeDefinition::new::<B>(it, &mut names)));
    let context = KernelContext {
        is_reversible: lanes::reversible_operands(function),
        mixed: mixed.clone(),
        ..KernelContext::new(module, &functions, &callees)
    };
    let (analyses, file_scope) = (Analyses::of(function), Arc::new(names));
    let mut cx = Lowering::<B>::new(module, function, &analyses, context);
    cx.names = Names::inside(&file_scope);
    B::begin(&mut cx);
    let mut parameters = cx.kernel_parameters(kernel);
    cx.infer_roots();
    let body = cx.body();
    B::place_parameters(&mut cx, kernel, &mut parameters);

    let is_numbered = |name: &&Name| without_number(name).ends_with('_');
    let mut numbered_names =
        Vec::from_iter(file_scope.taken().chain(cx.names.taken()).filter(is_numbered).cloned());
    let (mut definitions, mut is_recursive) = (Vec::new(), false);
    for (members, is_recursion) in groups {
        let (mut waiting, mut pairs) =
            (Vec::from_iter(members.iter().map(|it| cx.context.callees[&*it.name])), Vec::new());
        while let Some((index, prototype)) =
            waiting.iter().enumerate().find_map(|(index, &it)| Some((index, it.prototype.get()?)))
        {
            let CalleeDefinition { function: callee, analyses, name, .. } = waiting.remove(index);
            let (is_reversible, arrays) =
                (lanes::reversible_operands(callee), FxHashMap::default());
            let context = KernelContext { is_reversible, arrays, ..take(&mut cx.context) };
            let mut inner = Lowering::<B>::new(module, callee, analyses, context);
            (inner.names, inner.declarations) =
                (Names::inside(&file_scope), take(&mut cx.declarations));
            let tables = inner.context.declared.values().map(|it| &it.name);
            tables
                .chain(cx.symbols.records.values().map(|it| &it.name))
                .for_each(|it| _ = inner.names.take(it));
            pairs.push(inner.define_callee(name, prototype));
            numbered_names.extend(inner.names.taken().filter(is_numbered).cloned());
            cx.gaps.extend(inner.gaps);
            (cx.context, cx.declarations) = (inner.context, inner.declarations);
            is_recursive |= is_recursion;
        }
        let (prototypes, bodies): (Vec<Item>, Vec<Item>) = pairs.into_iter().unzip();
        if bodies.len() > 1 {
            definitions.extend(
                bodies
                    .into_iter()
                    .map(|it| Item { kind: ItemKind::Announced, ..it })
                    .chain(prototypes),
            );
        } else {
            definitions.extend(bodies);
        }
    }
    mixed.extend(cx.context.mixed.iter().cloned());

    let mut requires = cx.requirements(kernel, &functions);
    requires.extend((is_recursive && !B::RULES.allows_recursion).then_some(Requirement::Recursion));
    let has_nulls = module.is_typed && nulls::needs_zero_nulls(&functions);
    requires.extend(has_nulls.then_some(Requirement::ZeroNulls));
    requires.extend(cx.context.shares_images.then_some(Requirement::ReadWriteImages));
    let mut kinds = kernel.parameters.iter().filter_map(|it| it.handle()?.kind());
    requires.extend(kinds.any(|it| it.has_depths()).then_some(Requirement::DepthImages));
    B::require(kernel, &functions, &mut requires);
    let requires = Vec::from_iter(requires);
    let explain =
        |&it: &Requirement| explain_with(B::flags(it), B::TERMS, it, module, function.wave_size);
    let explanations = Vec::from_iter(requires.iter().map(explain));
    let text = cx.symbols.print(|out| {
        kernel.declared.iter().for_each(|declared| out.note("Declared as ", &declared.signature));
        if *name != function.name && !B::KEEPS_SYMBOL {
            out.note("The kernel's own name is ", &function.name);
        }
        explanations.iter().for_each(|what| out.note("Requires ", what));
        cx.gaps.iter().for_each(|gap| out.note("PARTIAL: ", gap));
        B::write_head(out, &Head { function, kernel, name: &name, parameters: &parameters });
        out.reference(&name);
        out.parameters(&parameters, false, "", None);
        out.body(&cx.locals, &body);
    });
    B::end(&mut cx);
    let records = cx.symbols.records.values().map(|record| {
        let write = |out: &mut Printer<B>| {
            let aliasing = if record.may_alias { "__attribute__((may_alias)) " } else { "" };
            if let Some(number) = record.number {
                out.push("typedef ");
                out.ty(number);
                write!(out, " {aliasing}");
                out.reference(&record.name);
                return out.push(";\n");
            }
            out.struct_typedef(&record.members(), Printer::declarator, |out| {
                record.align.into_iter().for_each(|it| out.token(Token::AlignmentBefore(it)));
                out.push(aliasing);
                out.reference(&record.name)
            })
        };
        Item { kind: ItemKind::Shared, name: record.name.clone(), text: cx.symbols.print(write) }
    });
    let kernel = Item { kind: ItemKind::Kernel, name, text };
    let mut items: Vec<Item> = records
        .chain(cx.declarations.into_items())
        .chain(definitions.into_iter().rev())
        .chain([kernel])
        .collect();
    let is_directive = |item: &Item| {
        item.text.string.starts_with(['#', 't']) && !item.text.string.starts_with("template")
    };
    items.sort_by_key(|item| {
        (item.kind != ItemKind::Pragma, item.kind == ItemKind::Pragma && !is_directive(item))
    });
    Source {
        gaps: cx.gaps.into_iter().collect(),
        flags: requires.iter().flat_map(|&it| B::flags(it)).copied().collect(),
        symbol: B::KEEPS_SYMBOL.then(|| function.name.as_str().into()),
        requires,
        explanations,
        items,
        numbered_names,
    }
}

impl<B: KernelBackend> Lowering<'_, B> {
    fn may_name_arguments(&self) -> bool {
        let kernel = self.function.kernel.as_ref();
        kernel.is_some_and(|it| it.requires.contains(&Requirement::WithinArguments))
    }

    /// The expression for an op, as any language for kernels says it.
    pub fn kernel_expression(&mut self, op: Op, args: &[Value], result: Value) -> Option<Typed> {
        let (function, ty) = (self.function, self.function.ty(result));
        let (expr, own) = match op {
            Op::BufferLoad => self.buffer_access(args, ty, false),
            _ if op.is_matrix_product() => self.matrix_product(op, args, ty)?,
            Op::TransposeLanes { bits, rows } => self.transposed(bits, rows, args[0]),
            Op::StochasticCodes { from, to, count, scaled } => {
                self.stochastic_codes(Conversion { from, to, count, scaled }, args)?
            }
            _ if ty.is_vector() || args.iter().any(|&it| function.ty(it).is_vector()) => {
                self.vector_op(op, args, result)?
            }
            Op::Segment | Op::SegmentPart { .. } | Op::GlobalAddress { .. } => {
                return self.array_address(op, result);
            }
            Op::LaunchTable { index: 0 } if self.may_name_arguments() => {
                self.context.crosses_lanes = true;
                let address = self.intrinsic(KernelIntrinsic::Arguments, []);
                let ty = CType::from(self.pointer_type(result)?);
                return Some((address.cast(ty), ty));
            }
            Op::TrigPreop => (self.two_over_pi_segment(args), DOUBLE),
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
