//! The ops for which HIP has a function, or needs one defined.

use unkern_ir::{Builtin, Flavour, Keyword, Op, Rounding, Space, Type, Value};

use super::Hip;
use super::intrinsics::{Intrinsic, Word};
use crate::backend::Token;
use crate::c::is_in_math_h;
use crate::lower::{Lowering, Number, Typed, integer_function};
use crate::tree::{
    BinaryOp, CType, Expr, FLOAT, HALF, Helper, INT, Instance, Math, Pointee, Pointer, Scalar,
    Statement, UINT, ULONG, literal,
};

/// Whether HIP's headers have a function under the same name.
pub fn is_in_hip(function: Builtin) -> bool {
    use Builtin::*;
    is_in_math_h(function) || matches!(function, Cospi | Sinpi | Rsqrt | Ilogb)
}

impl Lowering<'_, Hip> {
    /// An op on scalars that is one call, and not of a helper that C has too.
    pub(super) fn library_call(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        match op {
            Op::Atomic { .. } | Op::CompareSwap => self.atomic(op, args),
            Op::Query { what, dimension } => Some(self.query(what, dimension)),
            Op::Bitcast => Some((self.loaded_half(args[0])?.dereferenced().cast(FLOAT), HALF)),
            _ if let Some(call) = self.instruction(op, args, ty) => Some(call),
            Op::Fconvert { rounding }
                if rounding != Rounding::Nearest
                    && ty.bits() < self.function.ty(args[0]).bits() =>
            {
                let (to, operand) = (Scalar::of(ty, false), self.operands::<1>(args));
                let rounded = self.rounded(rounding, to, operand.into());
                Some((if to == HALF { rounded.cast(FLOAT) } else { rounded }, to))
            }
            _ => self.integer_call(op, args, ty),
        }
    }

    /// A conversion to a float that rounds in one direction.
    fn rounded(&mut self, rounding: Rounding, to: Scalar, operands: Vec<Expr>) -> Expr {
        let instance = Instance { rounding: Some(rounding), ..Helper::Rounded.into() };
        self.helper(instance, []);
        let to = self.symbols.print(|out| out.token(Token::Scalar(to))).string;
        self.intrinsic(Intrinsic::named(format!("{instance}<{to}>")), operands)
    }

    fn integer_call(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        use Word::*;
        let unsigned = Scalar::of(ty, false);
        let own = integer_function(op, ty).map_or(unsigned, |(_, [taken, _])| taken);
        let (function, given) = match (op, ty.bits()) {
            // Overloads would not do for 64 bits, where a literal may be of another type.
            (Op::Umin | Op::Smin, 32) => (Min, own),
            (Op::Umax | Op::Smax, 32) => (Max, own),
            (Op::UmulHigh, 32) => (UmulHigh, own),
            (Op::SmulHigh, 32) => (MulHigh, own),
            (Op::UmulHigh, 64) => (UmulHigh64, own),
            (Op::SmulHigh, 64) => (MulHigh64, own),
            (Op::Popcount, 32) => (Popcount, UINT),
            (Op::Popcount, 64) => (Popcount64, UINT),
            (Op::Clz, 32) => (Clz, INT),
            (Op::Clz, 64) => (Clz64, INT),
            (Op::ReverseBits, 32) => (Reverse, own),
            (Op::ReverseBits, 64) => (Reverse64, own),
            _ => return None,
        };
        let operand = |&arg: &Value| match function {
            Min | Max => self.exactly(arg, own),
            _ => self.convertible(arg, own),
        };
        let operands = Vec::from_iter(args.iter().map(operand));
        Some((self.intrinsic(function, operands), given))
    }

    pub(super) fn math_call(&mut self, function: Math, ty: Type, operands: Vec<Expr>) -> Expr {
        self.intrinsic(Intrinsic::Math { function, is_double: ty.element_bits() == 64 }, operands)
    }

    pub(super) fn builtin_call(
        &mut self,
        function: Builtin,
        flavour: Flavour,
        args: &[Value],
        ty: Type,
    ) -> Option<Typed> {
        use Builtin::*;
        let first = self.function.ty(args[0]);
        let taken = Scalar::of(first, flavour == Flavour::Signed).computed();
        self.builtin((function, flavour), args, ty, |cx, operands, own| {
            let divided = |a: Expr, b: &Expr| Expr::binary(BinaryOp::Divide, a, b.clone());
            Some(match function {
                _ if is_in_hip(function) => cx.math_call(Math::Library(function), first, operands),
                _ if function.is_geometric() => cx.geometric(function, first, operands),
                ConvertRtp => cx.rounded(Rounding::Up, own, operands),
                ConvertRtn => cx.rounded(Rounding::Down, own, operands),
                ConvertRtz => cx.rounded(Rounding::Zero, own, operands),
                Mad => cx.math_call(Math::Fma, first, operands),
                Recip => divided(literal::float(first.rounded(1.0), first), &operands[0]),
                Divide => divided(operands[0].clone(), &operands[1]),
                Rotate => {
                    let unsigned = Scalar::of(first, false);
                    let rotated = cx.helper(Helper::Rotate.of(unsigned), operands);
                    if own == unsigned { rotated } else { rotated.cast(own) }
                }
                _ if let Some(helper) = Helper::from_name(function.name()) => {
                    cx.helper(helper.of(taken), operands)
                }
                _ => cx.device_library_call(function, taken, operands)?,
            })
        })
    }

    /// A store of a vector, or of a float as a half.
    pub(super) fn special_store(&mut self, address: Value, value: Value) -> Option<Statement> {
        if self.function.ty(value).is_vector() {
            return self.vector_store(address, value);
        }
        let (pointer, wide) = self.stored_half(address, value)?;
        let half = wide.cast(CType::Stored(Pointee::Scalar(HALF)));
        Some(Statement::assign(pointer.dereferenced(), half))
    }

    pub(super) fn block_call(&mut self, op: Op, args: &[Value]) -> Expr {
        let operand = |(index, &arg): (usize, &Value)| match self.function.ty(arg) {
            ty if ty.space().is_some() => self.void_pointer(arg, index > 0),
            _ => self.convertible(arg, ULONG),
        };
        let mut operands = Vec::from_iter(args.iter().enumerate().map(operand));
        match op {
            Op::GroupCopy { element_bytes } => {
                let is_gather = self.function.ty(args[0]).space() == Some(Space::Local);
                operands.extend([literal::decimal(element_bytes), literal::boolean(is_gather)]);
                self.helper(Helper::GroupCopy, operands)
            }
            Op::FillMemory { .. } => self.intrinsic(Word::Memset, operands),
            _ => self.intrinsic(Word::Memmove, operands),
        }
    }

    /// A pointer as the operand for a `void *`.
    pub(super) fn void_pointer(&mut self, value: Value, is_const: bool) -> Expr {
        let pointer = self.pointer(value);
        Self::as_void(pointer, is_const)
    }

    pub(super) fn as_void((expr, from): (Expr, Pointer), is_const: bool) -> Expr {
        let to = Pointer { is_const, ..Pointer::plain(Space::Generic, Pointee::Void) };
        let converts = from.qualifies_as(to) && (is_const || from.space != Space::Constant);
        if converts { expr } else { expr.cast(to) }
    }
}
