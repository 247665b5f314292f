//! The back end for HIP, whose build can be loaded in place of the input.
//!
//! Its output relies on no option but those of its requirements. It is C++, so beyond what OpenCL C
//! leaves undefined, a shift must mask its count and a conversion must stay in range. What only AMD's
//! compilers know is in `amd`.

mod amd;
mod arguments;
mod atomics;
mod intrinsics;
mod launch;
mod library;
mod names;
mod shared;
mod vectors;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;
use intrinsics::{Intrinsic, Word};
use rustc_hash::FxBuildHasher;
use unkern_ir::image::Handle;
use unkern_ir::{
    Function, Inst, Kernel, Op, OpClass, Query, Requirement, Scope, Space, Type, Value,
};

use crate::backend::{Backend, Rules, Token, VectorSyntax};
use crate::kernel::{self, Head, KernelBackend, KernelContext};
use crate::lower::{Lowering, Typed};
use crate::print::{INTEGER_HELPERS, Printer, Templates};
use crate::requirements::Terms;
use crate::source::ItemKind;
use crate::tree::{
    BinaryOp, CType, Expr, HALF, Helper, IntrinsicId, Math, Object, Parameter, Pointer, Scalar,
    Statement, ULONG, VOID_POINTER, literal,
};

/// The pragma comes first, as the header has the operators on vectors.
const HEADER: &str = "#pragma clang fp contract(off)\n#include <hip/hip_runtime.h>\n";
/// What a kernel without `__launch_bounds__` allows.
const DEFAULT_BLOCK_SIZE: u32 = 1024;

#[derive(Default)]
pub struct Hip {
    /// Whether all vectors are clang's own, and none is one of HIP's structs.
    has_native_vectors: bool,
    /// These two say what the text has named so far.
    native_vectors: RefCell<IndexSet<(Scalar, u32), FxBuildHasher>>,
    has_bit_cast: Cell<bool>,
}

impl Backend for Hip {
    type Intrinsic = Intrinsic;
    type Context<'a> = KernelContext<'a>;

    const NAME: &str = "HIP";
    const RULES: Rules = Rules {
        signed_overflow_wraps: false,
        shifts_mask_their_count: false,
        any_types_may_alias: false,
        has_flat_pointers: false,
        allows_recursion: true,
        estimates_flush_denormals: true,
        is_cpp: true,
    };

    fn is_reserved(name: &str) -> bool {
        names::is_reserved(name)
    }

    fn templates() -> &'static Templates {
        static ALL: LazyLock<Templates> = LazyLock::new(|| {
            let own = include_str!("helpers.hip");
            Templates::parse(&[own, amd::HELPERS, kernel::HELPERS, INTEGER_HELPERS])
        });
        &ALL
    }

    fn spell(&self, token: Token, out: &mut String) {
        let word = match token {
            Token::Scalar(HALF) => "_Float16",
            Token::Scalar(scalar) => scalar.standard_name(),
            Token::Vector(element, lanes) => &self.vector_name(element, lanes),
            Token::Space(Space::Constant) => "const ",
            Token::Storage(Space::Constant) => "static __device__ ",
            Token::Storage(Space::Global) | Token::Imported => "__device__ ",
            Token::Storage(Space::Local) => "__shared__ ",
            Token::Space(_) | Token::Storage(_) | Token::AlignmentAfter(_) => "",
            Token::Bitcast(element, lanes) => {
                self.has_bit_cast.set(true);
                *out += "bit_cast<";
                self.spell(
                    if lanes == 1 { Token::Scalar(element) } else { Token::Vector(element, lanes) },
                    out,
                );
                ">"
            }
            Token::FloatBits(Scalar::Float(32)) => "__uint_as_float",
            Token::FloatBits(Scalar::Float(_)) => "__longlong_as_double",
            Token::FloatBits(Scalar::Unsigned(32)) => "__float_as_uint",
            Token::FloatBits(Scalar::Signed(32)) => "__float_as_int",
            Token::FloatBits(ULONG) => "(uint64_t)__double_as_longlong",
            Token::FloatBits(_) => "__double_as_longlong",
            Token::Restrict => "__restrict__ ",
            Token::Static => "static __device__",
            Token::Least(ty) => &format!("INT{}_MIN", ty.bits()),
            Token::LeastNormal { is_double: true } => "__DBL_MIN__",
            Token::LeastNormal { is_double: false } => "__FLT_MIN__",
            // On Windows a `long` has 32 bits.
            Token::LongSuffix => "ll",
            Token::Infinity => "INFINITY",
            Token::Nan => "NAN",
            Token::AlignmentBefore(align) => &format!("__align__({align}) "),
        };
        *out += word;
    }

    fn has_type(function: &Function, ty: Type) -> bool {
        kernel::has_type(function, ty)
    }

    fn statement(cx: &mut Lowering<Self>, inst: Inst, out: &mut Vec<Statement>) -> Option<()> {
        let data = &cx.function.insts[inst];
        let call = match data.op {
            Op::Store { volatile: false }
                if let Some(store) = cx.special_store(data.args[0], data.args[1]) =>
            {
                out.push(store);
                return Some(());
            }
            Op::CopyMemory { .. } | Op::FillMemory { .. } | Op::GroupCopy { .. } => {
                cx.block_call(data.op, &data.args)
            }
            Op::BufferStore => cx.buffer_access(&data.args, cx.function.ty(data.args[1]), true).0,
            Op::Call | Op::CallIf => return cx.call_statements(inst, out),
            Op::Barrier => cx.intrinsic(Word::SyncThreads, []),
            Op::Fence { .. } => match cx.fence_scope(inst) {
                Some(Scope::Group) => cx.intrinsic(Word::BlockFence, []),
                Some(Scope::Device) => cx.intrinsic(Word::ThreadFence, []),
                Some(Scope::System) => cx.intrinsic(Word::SystemFence, []),
                None => return Some(()),
            },
            Op::WaveBarrier { certain } => {
                cx.context.crosses_lanes |= certain;
                cx.helper(Helper::SyncWave, [])
            }
            Op::Trap => cx.intrinsic(Word::Trap, []),
            Op::Printf { id } => {
                let call = cx.printf(id, &data.args)?;
                cx.with_plain_operands(call)
            }
            op if op.info().class == OpClass::Image => return None,
            _ => return cx.common_statement(inst, out),
        };
        out.push(Statement::evaluate(call));
        Some(())
    }

    fn expression(cx: &mut Lowering<Self>, op: Op, args: &[Value], result: Value) -> Option<Typed> {
        let ty = cx.function.ty(result);
        let (expr, own) = match op {
            Op::Builtin { function, flavour } => cx.builtin_call(function, flavour, args, ty)?,
            Op::CallVariadic { .. } => cx.printf_call(args)?,
            _ if op.info().class == OpClass::Image => return None,
            Op::Load { volatile: false } if ty.is_vector() => {
                cx.kernel_expression(op, args, result).or_else(|| cx.row_load(args[0], ty))?
            }
            _ if !ty.is_vector()
                && let Some((expr, own)) = cx.library_call(op, args, ty) =>
            {
                (expr, own.into())
            }
            _ => cx.kernel_expression(op, args, result)?,
        };
        Some((cx.with_plain_operands(expr), own))
    }

    fn math(
        cx: &mut Lowering<Self>,
        function: Math,
        ty: Type,
        operands: Vec<Expr>,
    ) -> Option<Expr> {
        Some(match ty.is_vector() {
            true => cx.lanewise_math(function, ty, operands),
            false => cx.math_call(function, ty, operands),
        })
    }

    fn vector_syntax(&self, element: Scalar, lanes: u32) -> VectorSyntax {
        if self.is_native(element, lanes) { VectorSyntax::Braces } else { VectorSyntax::Function }
    }

    fn query_stem(what: Query) -> Option<&'static str> {
        match what {
            Query::LocalId => Some("tid"),
            Query::GroupId => Some("block"),
            Query::LocalSize | Query::EnqueuedLocalSize => Some("block_size"),
            Query::NumGroups | Query::FullGroups => Some("blocks"),
            _ => None,
        }
    }

    fn pointer_from(cx: &mut Lowering<Self>, address: Expr, to: Pointer) -> Expr {
        let address = cx.generic_address(address, to.space);
        cx.cast(address, to)
    }
}

impl KernelBackend for Hip {
    const KEEPS_SYMBOL: bool = true;
    const PRINTS_VECTORS: bool = false;
    const TERMS: Terms = ["thread", "block", "block"];

    fn begin(cx: &mut Lowering<Self>) {
        cx.declare(ItemKind::Pragma, "hip_runtime.h", |out| out.push(HEADER));
        cx.symbols.backend.has_native_vectors = vectors::needs_native(cx.module);
        if cx.module.pointers.pointer(Space::Global).bits() != 64 {
            cx.gap("HIP has no 32-bit pointers to global memory");
        }
    }

    fn end(cx: &mut Lowering<Self>) {
        cx.declare_vectors();
        if cx.symbols.backend.has_bit_cast.get() {
            let text = Self::templates().named("bit_cast").expect("it has a template");
            cx.declare(ItemKind::Pragma, "bit_cast", |out| out.push(text));
        }
    }

    fn place_parameters(cx: &mut Lowering<Self>, kernel: &Kernel, list: &mut Vec<Parameter>) {
        cx.place_parameters(kernel, list);
    }

    fn segment_array(cx: &mut Lowering<Self>, array: Object, bytes: Range<u32>) -> Arc<Object> {
        cx.segment_array(array, bytes)
    }

    fn dynamic_array(cx: &mut Lowering<Self>, array: Object) -> Arc<Object> {
        cx.dynamic_array(array.pointer, shared::MOST_ALIGNMENT)
    }

    fn require(kernel: &Kernel, functions: &[&Function], requires: &mut BTreeSet<Requirement>) {
        launch::require(kernel, functions, requires);
    }

    fn flags(requirement: Requirement) -> &'static [&'static str] {
        amd::flags(requirement)
    }

    fn joined(_: &mut Lowering<Self>, [high, low]: [Expr; 2]) -> Expr {
        let raised = Expr::binary(BinaryOp::ShiftLeft, high.cast(ULONG), literal::decimal(32));
        Expr::binary(BinaryOp::BitOr, raised, low)
    }

    fn bitcast_macro(ty: &str) -> String {
        // Braces do not hide commas from a macro.
        format!("(...) __builtin_bit_cast({ty}, (__VA_ARGS__))")
    }

    fn is_builtin(name: &str) -> bool {
        names::is_in_headers(name)
    }

    fn widen_halves(cx: &mut Lowering<Self>, parameter: Expr, lanes: u32) -> Expr {
        vectors::build(HALF, lanes, |index| cx.cast(vectors::part(&parameter, index, lanes), HALF))
    }

    fn handle_type(cx: &mut Lowering<Self>, _: Handle) -> CType {
        cx.gap("HIP has none of OpenCL's images and samplers");
        Pointer { is_const: true, ..VOID_POINTER }.into()
    }

    fn buffer_function(cx: &mut Lowering<Self>, ty: CType, is_store: bool) -> IntrinsicId {
        let name = if is_store { "buffer_store" } else { "buffer_load" };
        let text = Self::templates().named(name).expect("it has a template");
        cx.declare(ItemKind::Pragma, name, |out| out.push(text));
        cx.intern(Intrinsic::named(format!("{name}<{}>", cx.type_name(ty))))
    }

    fn write_head(out: &mut Printer<Self>, head: &Head) {
        const START: &str = "extern \"C\" __global__ ";
        let symbol = &head.function.name;
        if head.name != symbol {
            write!(out, "{START}void ");
            out.reference(head.name);
            let types = Vec::from_iter(head.parameters.iter().map(|it| Parameter::new("", it.ty)));
            out.parameters(&types, false, "", None);
            out.push("\n    asm(");
            out.quoted_reference(symbol);
            out.push(");\n");
        }
        out.push(START);
        if let most @ 1..DEFAULT_BLOCK_SIZE = head.kernel.largest_group() {
            writeln!(out, "__launch_bounds__({most})");
        }
        out.push("void ");
    }
}
