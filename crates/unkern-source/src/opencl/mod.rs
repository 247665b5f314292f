//! The back end for OpenCL C.
//!
//! Its output relies on no option but those of its requirements. Signed overflow is undefined, and so
//! is reading memory as another type, so the shared code avoids both.

mod atomics;
mod buffers;
mod images;
mod intrinsics;
mod library;
mod names;

use std::fmt::Write;
use std::sync::LazyLock;

use intrinsics::{Intrinsic, Pragma, Word};
use unkern_ir::image::{Handle, ImageAccess};
use unkern_ir::{
    Flavour, Function, Inst, Kernel, Keyword, Module, Op, OpClass, Scope, Space, Type, Value,
};

use crate::backend::{Backend, Rules, Token};
use crate::kernel::{self, GroupSize, Head, KernelBackend, KernelContext};
use crate::lower::{Lowering, Typed};
use crate::print::{Printer, Templates};
use crate::requirements::{OPENCL_TERMS, Terms};
use crate::source::{ItemKind, Source};
use crate::tree::{CType, Expr, HALF, Helper, IntrinsicId, Math, Scalar, Statement};

/// Prints a kernel that has been through all passes. Whatever OpenCL C cannot say is marked in
/// place, and listed in the source's gaps.
pub fn print_kernel(module: &Module, function: &Function, kernel: &Kernel) -> Source {
    kernel::print::<OpenCl>(module, function, kernel)
}

#[derive(Default)]
pub struct OpenCl;

impl Backend for OpenCl {
    type Intrinsic = Intrinsic;
    type Context<'a> = KernelContext<'a>;

    const NAME: &str = "OpenCL C";
    const RULES: Rules = Rules {
        signed_overflow_wraps: false,
        shifts_mask_their_count: true,
        any_types_may_alias: false,
        has_flat_pointers: false,
        allows_recursion: false,
        estimates_flush_denormals: true,
        is_cpp: false,
    };

    fn is_reserved(name: &str) -> bool {
        names::is_reserved(name)
    }

    fn templates() -> &'static Templates {
        static ALL: LazyLock<Templates> =
            LazyLock::new(|| Templates::parse(&[include_str!("helpers.cl"), kernel::HELPERS]));
        &ALL
    }

    fn spell(&self, token: Token, out: &mut String) {
        match token {
            Token::Scalar(scalar) => *out += scalar.short_name(),
            Token::Vector(element, lanes) => _ = write!(out, "{element}{lanes}"),
            Token::Space(Space::Generic)
            | Token::Storage(_)
            | Token::Imported
            | Token::AlignmentBefore(_) => {}
            Token::Static => *out += "static",
            Token::Restrict => *out += "restrict ",
            Token::LeastNormal { is_double } => {
                *out += if is_double { "DBL_MIN" } else { "FLT_MIN" }
            }
            Token::Space(space) => out.extend(["__", space.name(), " "]),
            Token::Bitcast(element, 1) | Token::FloatBits(element) => {
                out.extend(["as_", element.short_name()])
            }
            Token::Bitcast(element, lanes) => _ = write!(out, "as_{element}{lanes}"),
            Token::Least(ty) => *out += if ty.bits() == 32 { "INT_MIN" } else { "LONG_MIN" },
            Token::LongSuffix => *out += "l",
            Token::Infinity => *out += "INFINITY",
            Token::Nan => *out += "NAN",
            Token::AlignmentAfter(align) => _ = write!(out, " __attribute__((aligned({align})))"),
        }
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
            Op::Barrier => cx.barrier(),
            Op::Fence { .. } => match cx.fence_scope(inst) {
                Some(Scope::Group) => cx.fenced(Word::MemFence, Word::BothFences),
                // AMD's `mem_fence` reaches only the group, and OpenCL C 1.2 has no wider one.
                Some(_) => cx.fenced(Word::WideFence, Word::TotalOrder),
                None => return Some(()),
            },
            Op::WaveBarrier { certain } => {
                cx.context.crosses_lanes |= certain;
                cx.helper(if certain { Helper::SyncWave } else { Helper::OrderLanes }, [])
            }
            // Without the fence, a work-item need not see what it has written itself.
            Op::WriteImage { .. } if cx.context.shares_images && cx.is_shared(data.args[0]) => {
                out.push(Statement::evaluate(cx.image_write(data.op, &data.args)?));
                cx.fenced(Word::ImageFence, Word::ImageOrder)
            }
            Op::WriteImage { .. } => cx.image_write(data.op, &data.args)?,
            Op::Trap => cx.intrinsic(Word::Trap, []),
            Op::Printf { id } => cx.printf(id, &data.args)?,
            _ => return cx.common_statement(inst, out),
        };
        out.push(Statement::evaluate(call));
        Some(())
    }

    fn expression(cx: &mut Lowering<Self>, op: Op, args: &[Value], result: Value) -> Option<Typed> {
        let ty = cx.function.ty(result);
        match op {
            Op::Builtin { function, flavour } => cx.builtin_call(function, flavour, args, ty),
            Op::CallVariadic { .. } => cx.printf_call(args),
            _ if op.info().class == OpClass::Image => cx.image_expression(op, args),
            Op::Load { volatile: false } if ty.is_vector() => {
                cx.kernel_expression(op, args, result).or_else(|| cx.row_load(args[0], ty))
            }
            _ if !ty.is_vector()
                && let Some((expr, own)) = cx.library_call(op, args, ty) =>
            {
                Some((expr, own.into()))
            }
            _ => cx.kernel_expression(op, args, result),
        }
    }

    fn math(cx: &mut Lowering<Self>, function: Math, _: Type, operands: Vec<Expr>) -> Option<Expr> {
        Some(cx.intrinsic(Intrinsic::Math(function, Flavour::Plain), operands))
    }

    fn declare_vector(cx: &mut Lowering<Self>, element: Scalar, lanes: u32) {
        if element == HALF {
            cx.pragma(Pragma::Halves);
        }
        // OpenCL C has none so long.
        if lanes > 16 {
            let name = format!("{element}{lanes}");
            cx.declare(ItemKind::Shared, &*name, |out| {
                writeln!(
                    out,
                    "typedef {element} {name} __attribute__((ext_vector_type({lanes})));"
                );
                writeln!(out, "#define as_{name}(x) __builtin_astype((x), {name})");
            });
        }
    }

    fn forbid_contraction(cx: &mut Lowering<Self>) {
        cx.pragma(Pragma::NoContraction);
    }
}

impl KernelBackend for OpenCl {
    const KEEPS_SYMBOL: bool = false;
    const PRINTS_VECTORS: bool = true;
    const TERMS: Terms = OPENCL_TERMS;

    fn begin(cx: &mut Lowering<Self>) {
        for (_, inst) in cx.function.placed() {
            if let Op::Builtin { function, flavour } = cx.function.insts[inst].op {
                cx.names.take(function.name());
                cx.names.take(&[flavour.name(), "_", function.name()].concat());
            }
        }
    }

    fn is_builtin(name: &str) -> bool {
        names::is_builtin(name)
    }

    fn widen_halves(cx: &mut Lowering<Self>, parameter: Expr, lanes: u32) -> Expr {
        cx.pragma(Pragma::Halves);
        cx.intrinsic(Intrinsic::ToFloats(lanes), [parameter])
    }

    fn handle_type(cx: &mut Lowering<Self>, handle: Handle) -> CType {
        cx.handle_type(handle)
    }

    fn joined(cx: &mut Lowering<Self>, halves: [Expr; 2]) -> Expr {
        cx.intrinsic(Word::Upsample, halves)
    }

    fn bitcast_macro(ty: &str) -> String {
        format!("(x) __builtin_astype((x), {ty})")
    }

    fn buffer_function(cx: &mut Lowering<Self>, ty: CType, is_store: bool) -> IntrinsicId {
        cx.buffer_function(ty, is_store)
    }

    fn write_head(out: &mut Printer<Self>, head: &Head) {
        out.push("__kernel ");
        match GroupSize::of(head.function, head.kernel) {
            Some(GroupSize::Exactly([x, y, z])) => {
                writeln!(out, "__attribute__((reqd_work_group_size({x}, {y}, {z})))")
            }
            Some(GroupSize::AtMost(most)) => {
                writeln!(out, "__attribute__((amdgpu_flat_work_group_size(1, {most})))")
            }
            None => {}
        }
        out.push("void ");
    }
}

impl Lowering<'_, OpenCl> {
    fn pragma(&mut self, pragma: Pragma) {
        if !self.declarations.contains(pragma.name()) {
            self.declare(ItemKind::Pragma, pragma.name(), |out| {
                writeln!(out, "#pragma OPENCL {}", pragma.name())
            });
        }
    }

    /// Whether an image that is written may be read too.
    fn is_shared(&self, image: Value) -> bool {
        !matches!(self.function.handle(image), Some(Handle::Image(ImageAccess::WriteOnly, _)))
    }

    /// It orders all the memory that the kernel writes.
    fn barrier(&mut self) -> Expr {
        let flags = match (self.context.writes_local_memory, self.context.writes_global_memory) {
            _ if self.context.shares_images => Word::AllFences,
            (true, true) => Word::BothFences,
            (false, true) => Word::GlobalFence,
            (_, false) => Word::LocalFence,
        };
        self.fenced(Word::Barrier, flags)
    }

    fn fenced(&mut self, function: Word, flags: Word) -> Expr {
        let flags = Expr::Intrinsic(self.intern(flags));
        self.intrinsic(function, [flags])
    }
}
