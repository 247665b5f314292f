//! The ops for which OpenCL C has a built-in function, or needs one defined.

use std::rc::Rc;

use unkern_ir::{Builtin, Flavour, Op, Query, Rounding, Space, Type, Value};

use super::OpenCl;
use super::intrinsics::{Intrinsic, Word};
use crate::lower::{Lowering, Number, Typed, integer_function};
use crate::print::UNWRAPPED;
use crate::tree::{
    BYTES, BinaryOp, CType, Callee, Expr, Helper, Math, Parameter, Pointee, Pointer, Scalar,
    Statement, UCHAR, UINT, ULONG, literal,
};

impl Lowering<'_, OpenCl> {
    /// An op on scalars that is one call.
    pub(super) fn library_call(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        let unsigned = Scalar::of(ty, false);
        Some(match op {
            Op::Atomic { .. } | Op::CompareSwap => self.atomic(op, args)?,
            Op::Query { what: Query::WorkDim, .. } => {
                (self.intrinsic(Intrinsic::Query(Query::WorkDim), []), UINT)
            }
            Op::Query { what, dimension } => {
                let mut ask =
                    |what| self.intrinsic(Intrinsic::Query(what), [literal::decimal(dimension)]);
                let operator = match what {
                    Query::FullGroups => BinaryOp::Divide,
                    Query::LeftOver => BinaryOp::Remainder,
                    _ => return Some((ask(what), ULONG)),
                };
                (
                    Expr::binary(operator, ask(Query::GlobalSize), ask(Query::EnqueuedLocalSize)),
                    ULONG,
                )
            }
            Op::Bitcast => {
                let operands = index_and_base(self.loaded_half(args[0])?);
                (self.intrinsic(Word::LoadHalf, operands), unsigned)
            }
            Op::Ftos | Op::Ftou => {
                let (to, operand) = (Scalar::of(ty, op == Op::Ftos), self.operands::<1>(args));
                (self.intrinsic(Intrinsic::Saturate(to), operand), to)
            }
            Op::Fconvert { rounding }
                if rounding != Rounding::Nearest
                    && (self.function.ty(args[0]), ty) == (Type::F64, Type::F32) =>
            {
                let operand = self.operands::<1>(args);
                (self.intrinsic(Intrinsic::Round(unsigned, rounding), operand), unsigned)
            }
            Op::FunnelRight if args[0] == args[1] => {
                let count =
                    self.function.as_constant(args[2])?.wrapping_neg() % u128::from(ty.bits());
                let (count, own) = literal::integer(count, unsigned, true, false);
                let operands = [
                    self.exactly(args[0], unsigned),
                    if own == unsigned { count } else { count.cast(unsigned) },
                ];
                (self.intrinsic(Intrinsic::Integer(Helper::Rotate), operands), unsigned)
            }
            Op::Join => {
                let halves =
                    [args[1], args[0]].map(|it| self.exactly(it, Scalar::Unsigned(ty.bits() / 2)));
                (self.intrinsic(Word::Upsample, halves), unsigned)
            }
            _ => {
                let (function, [taken, given]) = integer_function(op, ty)?;
                let operands: Vec<Expr> =
                    args.iter().map(|&arg| self.exactly(arg, taken)).collect();
                (self.intrinsic(Intrinsic::Integer(function), operands), given)
            }
        })
    }

    pub(super) fn builtin_call(
        &mut self,
        function: Builtin,
        flavour: Flavour,
        args: &[Value],
        ty: Type,
    ) -> Option<Typed> {
        let real = Scalar::of(self.function.ty(args[0]), false);
        self.builtin((function, flavour), args, ty, |cx, operands, own| {
            let intrinsic = match function {
                Builtin::GammaSign => return Some(cx.helper(Helper::GammaSign.of(real), operands)),
                Builtin::QuotientBits => {
                    return Some(cx.helper(Helper::QuotientBits.of(real), operands));
                }
                Builtin::ConvertRtp => Intrinsic::Round(own.computed(), Rounding::Up),
                Builtin::ConvertRtn => Intrinsic::Round(own.computed(), Rounding::Down),
                Builtin::ConvertRtz => Intrinsic::Round(own.computed(), Rounding::Zero),
                Builtin::Recip | Builtin::Divide if flavour == Flavour::Plain => return None,
                _ => Intrinsic::Math(Math::Library(function), flavour),
            };
            Some(cx.intrinsic(intrinsic, operands))
        })
    }

    /// OpenCL C has no `memmove` or `memset`, so these call a function for their address spaces.
    pub(super) fn block_call(&mut self, op: Op, args: &[Value]) -> Expr {
        const EACH: &str = "for (ulong i = 0; i < count; i++)";
        let spaces = [0, 1].map(|it| self.function.ty(args[it]).space().unwrap_or(Space::Private));
        let (function, element, body) = match op {
            Op::GroupCopy { element_bytes: bytes } => (
                Intrinsic::GroupCopy(spaces, bytes),
                Pointee::with_lanes(Scalar::Unsigned(8 * bytes.min(8)), bytes.div_ceil(8)),
                [
                    "event_t done = async_work_group_strided_copy(to, from, count, stride, 0);",
                    "\n    wait_group_events(1, &done);",
                ],
            ),
            Op::FillMemory { .. } => {
                (Intrinsic::Fill(spaces[0]), BYTES, [EACH, "\n        to[i] = from;"])
            }
            _ if spaces[0] != spaces[1] => {
                (Intrinsic::Copy(spaces), BYTES, [EACH, "\n        to[i] = from[i];"])
            }
            _ => (
                Intrinsic::Copy(spaces),
                BYTES,
                [
                    EACH,
                    " {\n        ulong at = to < from ? i : count - 1 - i;\n        to[at] = from[at];\n    }",
                ],
            ),
        };
        let (mut operands, mut parameters) = (Vec::new(), Vec::new());
        for (&arg, name) in args.iter().zip(["to", "from", "count", "stride"]) {
            let ty = match self.function.ty(arg).space() {
                Some(space) => {
                    Pointer { is_const: name == "from", ..Pointer::plain(space, element) }.into()
                }
                None => Scalar::of(self.function.ty(arg), false).into(),
            };
            operands.push(self.passed(arg, ty));
            parameters.push(Parameter::new(name, ty));
        }
        let id = self.declared(function.clone(), |out, _| {
            write!(out, "static void {function}");
            out.parameters(&parameters, false, "", Some(UNWRAPPED));
            writeln!(out, "\n{{\n    {}{}\n}}", body[0], body[1]);
        });
        Expr::call(Callee::Intrinsic(id), operands)
    }

    /// The last two operands of `vloadn` and `vstoren`, and the elements that those move: the pointer's
    /// own if they have the size, and else bytes.
    fn row_place(
        &mut self,
        address: Value,
        ty: Type,
        is_written: bool,
    ) -> Option<([Expr; 2], Scalar)> {
        let (expr, from) = Some(self.address(address)).filter(|it| !it.1.is_volatile)?;
        let element = match from.pointee {
            Pointee::Scalar(own) if own.bits() == ty.element_bits() && own.bits() >= 32 => own,
            _ => matches!(ty.bytes(), 8 | 16).then_some(UCHAR)?,
        };
        let to =
            Pointer { is_const: from.is_const && !is_written, ..from.to(Pointee::Scalar(element)) };
        Some(([literal::decimal(0), self.pointer_as((expr, from), to)], element))
    }

    pub(super) fn row_load(&mut self, address: Value, ty: Type) -> Option<Typed> {
        let (operands, element) = self.row_place(address, ty, false)?;
        let row =
            self.intrinsic(Intrinsic::LoadRow((ty.bytes() / element.bytes()) as usize), operands);
        let own = Scalar::of(ty, element.is_signed());
        let row = if own == element { row } else { row.bitcast(own, ty.lanes() as u32) };
        Some((row, CType::with_lanes(own, ty.lanes())))
    }

    /// A store of a vector, or of a float as a half.
    pub(super) fn special_store(&mut self, address: Value, value: Value) -> Option<Statement> {
        let ty = self.function.ty(value);
        if ty.is_vector() {
            if !self.address(address).1.is_const
                && let Some((place, element)) = self.vector_place(address, ty)
            {
                return Some(Statement::assign(place, self.vector_of(value, element)));
            }
            let ([index, base], element) = self.row_place(address, ty, true)?;
            let (own, count) = (Scalar::of(ty, element.is_signed()), ty.bytes() / element.bytes());
            let row = self.vector_of(value, own);
            let row = if own == element { row } else { row.bitcast(element, count) };
            let call = self.intrinsic(Intrinsic::StoreRow(count as usize), [row, index, base]);
            return Some(Statement::evaluate(call));
        }
        let (pointer, wide) = self.stored_half(address, value)?;
        let [index, base] = index_and_base(pointer);
        Some(Statement::evaluate(self.intrinsic(Word::StoreHalf, [wide, index, base])))
    }
}

/// The last two operands of `vload_half` and `vstore_half`.
fn index_and_base(pointer: Expr) -> [Expr; 2] {
    match pointer {
        Expr::Binary(BinaryOp::Plus, pair) => {
            let [base, index] = Rc::unwrap_or_clone(pair);
            [index, base]
        }
        base => [literal::decimal(0), base],
    }
}
