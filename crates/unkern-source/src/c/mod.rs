//! The back end for C11, which says a whole module as one program.
//!
//! Its output requires wrapping integers and loose aliasing, as the code that it comes from has both.
//! It includes only the headers of a freestanding compiler.

mod assembly;
mod calls;
mod frames;
mod globals;
mod intrinsics;
mod library;
mod names;
mod preamble;
mod program;
mod signature;

use std::cell::Cell;
use std::sync::LazyLock;

use intrinsics::{Intrinsic, Word};
pub use library::is_in_math_h;
pub use names::{is_built_in, is_reserved_by_c};
use preamble::Basic;
use program::Program;
pub use program::{c_identifier, print_program, print_program_without_addresses};
use unkern_ir::{Function, Inst, Keyword, Op, Type, Value};

use crate::backend::{Backend, Rules, Token};
use crate::lower::{Lowering, Typed};
use crate::print::{INTEGER_HELPERS, Templates};
use crate::tree::{
    CType, Expr, Literal, Math, Pointee, Pointer, Scalar, Statement, ULONG, VOID_POINTER,
};

#[derive(Default)]
pub struct C {
    /// A bit for each [`Basic`] that has been written.
    basics: Cell<u8>,
}

impl C {
    fn basic(&self, basic: Basic) -> &'static str {
        self.basics.update(|bits| bits | 1 << basic as u8);
        basic.name()
    }
}

impl Backend for C {
    type Intrinsic = Intrinsic;
    type Context<'a> = &'a Program<'a>;

    const NAME: &str = "C";
    const RULES: Rules = Rules {
        signed_overflow_wraps: true,
        shifts_mask_their_count: false,
        any_types_may_alias: true,
        has_flat_pointers: true,
        allows_recursion: true,
        estimates_flush_denormals: false,
        is_cpp: false,
    };

    fn is_reserved(name: &str) -> bool {
        names::is_reserved(name)
    }

    fn templates() -> &'static Templates {
        static ALL: LazyLock<Templates> =
            LazyLock::new(|| Templates::parse(&[include_str!("helpers.c"), INTEGER_HELPERS]));
        &ALL
    }

    fn spell(&self, token: Token, out: &mut String) {
        let word = match token {
            Token::Scalar(scalar) => scalar.standard_name(),
            Token::FloatBits(to) => return self.spell(Token::Bitcast(to, 1), out),
            Token::Static => "static",
            Token::Restrict => "restrict ",
            Token::LeastNormal { .. } => unreachable!("no template for C has it"),
            Token::Bitcast(Scalar::Float(64), _) => self.basic(Basic::AsDouble),
            Token::Bitcast(Scalar::Float(_), _) => self.basic(Basic::AsFloat),
            Token::Bitcast(to, _) => {
                self.basic(if to.bits() == 64 { Basic::AsUlong } else { Basic::AsUint })
            }
            Token::Least(ty) => {
                if ty.bits() == 32 {
                    "INT32_MIN"
                } else {
                    "INT64_MIN"
                }
            }
            // A `long` may have only 32 bits.
            Token::LongSuffix => "ll",
            Token::Infinity => self.basic(Basic::Infinity),
            Token::Nan => self.basic(Basic::Nan),
            Token::Space(_) | Token::Storage(_) | Token::Imported | Token::AlignmentAfter(_) => "",
            Token::AlignmentBefore(align) => &format!("_Alignas({align}) "),
            // Only a stub has one.
            Token::Vector(element, lanes) => &format!("{element}{lanes}"),
        };
        *out += word;
    }

    fn has_type(_: &Function, ty: Type) -> bool {
        !ty.is_vector() && (!ty.is_int() || matches!(ty.bits(), 8 | 16 | 32 | 64 | 128))
    }

    fn statement(cx: &mut Lowering<Self>, inst: Inst, out: &mut Vec<Statement>) -> Option<()> {
        let (function, data) = (cx.function, &cx.function.insts[inst]);
        let statement = match data.op {
            Op::Call | Op::CallVariadic { .. } => return cx.call_statements(inst, out),
            Op::Store { volatile } if function.ty(data.args[1]).space().is_some() => {
                let place = cx.pointer_place(data.args[0], volatile, true);
                Statement::assign(place, cx.passed(data.args[1], VOID_POINTER.into()))
            }
            Op::CopyMemory { .. } | Op::FillMemory { .. } => {
                Statement::evaluate(cx.block_call(data.op, &data.args))
            }
            Op::StartArguments { .. } if function.is_variadic => {
                Statement::evaluate(cx.start_arguments(data.args[0])?)
            }
            Op::Fence { .. } => {
                let order = Expr::Intrinsic(cx.intern(Word::Sequential));
                Statement::evaluate(cx.intrinsic(Word::Fence, [order]))
            }
            Op::Trap => Statement::evaluate(cx.intrinsic(Word::Trap, [])),
            Op::Release => return Some(()),
            Op::StackTop if !cx.is_used.contains(data.results[0]) => return Some(()),
            _ => return cx.common_statement(inst, out),
        };
        out.push(statement);
        Some(())
    }

    fn expression(cx: &mut Lowering<Self>, op: Op, args: &[Value], result: Value) -> Option<Typed> {
        let ty = cx.function.ty(result);
        let untyped = |expr| Some((expr, Pointer::plain(ty.space()?, Pointee::Void).into()));
        match op {
            Op::Builtin { function, flavour } => cx.builtin_call(function, flavour, args, ty),
            Op::Atomic { .. } | Op::CompareSwap => cx.atomic(op, args),
            Op::FunctionAddress { .. } => {
                Some((cx.function_name(result)?.cast(CType::Size).cast(ULONG), ULONG.into()))
            }
            Op::GlobalAddress { name } => {
                cx.context.address_of_global(cx.function.symbol(name)).map(|it| (it.0, it.1.into()))
            }
            Op::IntToPtr if let Some(name) = cx.function_name(args[0]) => {
                untyped(name.cast(VOID_POINTER))
            }
            Op::Load { volatile } if ty.space().is_some() => {
                untyped(cx.pointer_place(args[0], volatile, false))
            }
            Op::Allocate { align, .. } if !cx.is_fixed_local(result) => {
                untyped(cx.varying_local(result, align)?)
            }
            Op::StackTop => untyped(Expr::Literal(Literal::Null)),
            _ => cx.common_expression(op, args, result),
        }
    }

    fn math(
        cx: &mut Lowering<Self>,
        function: Math,
        ty: Type,
        operands: Vec<Expr>,
    ) -> Option<Expr> {
        cx.math_call(function, ty, operands)
    }
}

impl Lowering<'_, C> {
    /// The memory at an address, as a place that holds a `void *`.
    fn pointer_place(&mut self, address: Value, is_volatile: bool, is_written: bool) -> Expr {
        let from = self.address(address);
        let is_const = from.1.is_const && !is_written;
        let to = Pointer { pointee: Pointee::Address, is_const, is_volatile, ..from.1 };
        self.recast(from, to).dereferenced()
    }
}
