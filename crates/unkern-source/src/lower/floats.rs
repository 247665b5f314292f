//! Float ops. A hardware approximation becomes the standard function, whose error is bounded.
//!
//! A half is computed as a `float` and rounded after each op. That gives the half's own result, as a
//! `float` has more than twice its digits.

use cranelift_entity::EntitySet;
use unkern_ir::{
    Approximation, Builtin, Flavour, Function, Keyword, NarrowFloat, Op, OpClass, Rounding, Type,
    Value,
};

use super::{Lowering, Number, Typed};
use crate::backend::Backend;
use crate::tree::BinaryOp::*;
use crate::tree::{
    CType, DOUBLE, Expr, HALF, Helper, INT, Instance, Math, Scalar, UINT, UnaryOp, literal,
};

pub fn heeds_denormal_mode(op: Op) -> bool {
    let only_moves_bits = matches!(op, Op::Fneg | Op::Fabs | Op::Copysign);
    matches!(op, Op::Fcmp { .. } | Op::Fconvert { .. } | Op::Builtin { .. })
        || op.info().class == OpClass::Float && !only_moves_bits
}

pub fn seen_as_bits(function: &Function) -> EntitySet<Value> {
    let mut seen = EntitySet::new();
    if function.floats.flushes(Type::F32) || function.floats.flushes(Type::F64) {
        let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
        let operands =
            insts.filter(|data| !heeds_denormal_mode(data.op)).flat_map(|data| &data.args);
        seen.extend(
            operands.copied().chain(function.blocks.values().flat_map(|it| it.exit.uses())),
        );
    }
    seen
}

/// The standard function that an op is, on scalars and on vectors.
pub fn math_function(op: Op) -> Option<Math> {
    Some(match op {
        Op::Fabs => Math::Fabs,
        Op::Copysign => Math::Copysign,
        Op::Fmin => Math::Fmin,
        Op::Fmax => Math::Fmax,
        Op::Fma => Math::Fma,
        Op::Sqrt => Math::Library(Builtin::Sqrt),
        Op::Round { rounding } => Math::Round(rounding),
        _ => return None,
    })
}

impl<B: Backend> Lowering<'_, B> {
    /// Calls a helper on all of an op's operands, in their own types.
    fn helper_on(&mut self, helper: impl Into<Instance>, args: &[Value]) -> Expr {
        let operands: Vec<Expr> = args.iter().map(|&arg| self.expr(arg).0).collect();
        self.helper(helper, operands)
    }

    /// Rounds a wider float to the `float` that holds a half.
    pub fn rounded_to_half(&mut self, expr: Expr, from: Scalar, rounding: Rounding) -> Expr {
        self.helper(
            Instance { rounding: Some(rounding), ..Helper::RoundToHalf.of(from.computed()) },
            [expr],
        )
    }

    /// Reads the bits of an expression as another type of the same size.
    pub fn reinterpret(&mut self, expr: Expr, from: Scalar, to: Scalar) -> Expr {
        match (from, to) {
            _ if from.is_float() == to.is_float() => expr,
            (HALF, _) => self.helper(Helper::HalfBits, [expr]),
            (_, HALF) => self.helper(Helper::HalfValue, [expr]),
            _ => expr.float_bits(to),
        }
    }

    pub(super) fn conversion(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        let (to, from) =
            (Scalar::of(ty, op == Op::Ftos), Scalar::of(self.function.ty(*args.first()?), false));
        let expr = match op {
            // The helper rounds by itself.
            Op::Bitcast
                if let Some((Op::Fconvert { rounding: Rounding::Nearest }, wide)) =
                    self.inlined(args[0])
                    && (from, self.function.ty(wide[0])) == (HALF, Type::F32) =>
            {
                self.helper_on(Helper::HalfBits, wide)
            }
            Op::Bitcast => {
                let (operand, own) = self.number(args[0]);
                let has_size = from.is_float() || (own.bits() == from.bits() && from.bits() >= 32);
                let operand = if has_size { operand } else { self.exactly(args[0], from) };
                self.reinterpret(operand, from, to)
            }
            Op::Sitof | Op::Uitof => {
                let converted = self.read_as(args[0], op == Op::Sitof).0.cast(to.computed());
                if to == HALF {
                    self.rounded_to_half(converted, to, Rounding::Nearest)
                } else {
                    converted
                }
            }
            Op::Ftos | Op::Ftou => self.helper_on(Helper::Truncate.of(to), args),
            Op::Fconvert { rounding } => match (self.operands(args), from.bits(), ty.bits()) {
                ([operand], _, 16) => self.rounded_to_half(operand, from, rounding),
                ([operand], 16, 32) => operand,
                (_, 64, _) if rounding != Rounding::Nearest => return None,
                ([operand], ..) => operand.cast(to),
            },
            Op::NarrowCode { format } => {
                let helper = self.narrow_helper("to", format, Helper::NarrowCode)?;
                self.helper_on(helper, args)
            }
            Op::NarrowValue { format } => {
                let helper = self.narrow_helper("from", format, Helper::NarrowValue)?;
                let code = self.convertible(args[0], UINT);
                self.helper(helper, [code])
            }
            Op::FrexpExponent => {
                return Some((self.helper_on(Helper::Exponent.of(from.computed()), args), INT));
            }
            _ => return None,
        };
        Some((expr, to))
    }

    /// A helper such as `to_e4m3`. The one that it calls is declared here.
    fn narrow_helper(&mut self, way: &str, format: NarrowFloat, inner: Helper) -> Option<Helper> {
        if format != NarrowFloat::Bf16 {
            self.helper(inner, []);
        }
        Helper::from_name(&format!("{way}_{}", format.name()))
    }

    pub(super) fn float_op(&mut self, op: Op, args: &[Value], result: Value) -> Option<Expr> {
        let ty = self.function.ty(result);
        let own = Scalar::of(ty, false).computed();
        let expr = match op {
            Op::Fneg => self.expr(args[0]).0.unary(UnaryOp::Negate),
            Op::Fabs | Op::Copysign | Op::Fmin | Op::Fmax | Op::Round { .. } => {
                self.rounded_op(op, args, ty)?
            }
            Op::FminSignalling => self.helper_on(Helper::IeeeFmin.of(own), args),
            Op::FmaxSignalling => self.helper_on(Helper::IeeeFmax.of(own), args),
            Op::Flush if ty == Type::F16 => self.helper_on(Helper::FlushedHalf, args),
            Op::Flush => self.helper_on(Helper::Flushed.of(own), args),
            Op::GradualFma => self.helper_on(Helper::GradualFma, args),
            Op::DirectedFma { rounding } => self.helper_on(
                Instance { rounding: Some(rounding), ..Helper::DirectedFma.into() },
                args,
            ),
            Op::FrexpMantissa => self.helper_on(Helper::Mantissa.of(own), args),
            // A `float` would round twice.
            Op::Fma if ty == Type::F16 => {
                let operands = self.operands::<3>(args).map(|operand| operand.cast(DOUBLE));
                let wide = B::math(self, Math::Fma, Type::F64, operands.into())?;
                self.rounded_to_half(wide, DOUBLE, Rounding::Nearest)
            }
            _ if ty == Type::F16 => {
                let wide = self.rounded_op(op, args, ty)?;
                self.rounded_to_half(wide, own, Rounding::Nearest)
            }
            _ => self.rounded_op(op, args, ty)?,
        };
        Some(if self.only_flushes(op, args, result) {
            self.helper(Helper::Flushed.of(own), [expr])
        } else {
            expr
        })
    }

    /// `1 * x` or `fmax(x, x)` where denormals are flushed and the bits are seen. A compiler would drop either.
    fn only_flushes(&self, op: Op, args: &[Value], result: Value) -> bool {
        let (function, ty) = (self.function, self.function.ty(result));
        let is_identity = || match op {
            Op::Fmul => args.iter().any(|&it| function.as_constant(it) == Some(ty.rounded(1.0))),
            Op::Fmax | Op::Fmin | Op::FmaxSignalling | Op::FminSignalling => args[0] == args[1],
            _ => false,
        };
        self.is_seen_as_bits.contains(result)
            && function.floats.flushes(ty)
            && ty != Type::F16
            && is_identity()
    }

    /// A sum or a difference, which a compiler must not fuse with the products among its operands.
    pub fn unfused(&mut self, op: Op, [a, b]: [Expr; 2]) -> Expr {
        let is_product = |expr: &Expr| matches!(expr, Expr::Binary(Times, _));
        if [&a, &b]
            .iter()
            .any(|it| is_product(it) || matches!(it, Expr::Unary(_, inner) if is_product(inner)))
        {
            B::forbid_contraction(self);
        }
        Expr::binary(if op == Op::Fadd { Plus } else { Minus }, a, b)
    }

    /// An op at the precision of the type in which it is computed.
    fn rounded_op(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Expr> {
        let own = Scalar::of(ty, false).computed();
        Some(match op {
            Op::Fadd | Op::Fsub => {
                let operands = self.operands(args);
                self.unfused(op, operands)
            }
            Op::Fmul => Expr::Binary(Times, self.operands(args).into()),
            Op::Fdiv => Expr::Binary(Divide, self.operands(args).into()),
            Op::Ldexp => {
                let operands = vec![self.expr(args[0]).0, self.exactly(args[1], INT)];
                B::math(self, Math::Ldexp, ty, operands)?
            }
            Op::Fract => {
                let operands = [self.expr(args[0]).0, literal::float(ty.rounded(1.0) - 1, ty)];
                self.helper(Helper::Fraction.of(own), operands)
            }
            Op::Approximate { function } => self.approximation(function, args[0], ty)?,
            Op::DivFmas => self.helper_on(Helper::DivisionStep.of(own), args),
            Op::DivFixup => self.helper_on(Helper::DivisionFixup.of(own), args),
            _ => {
                let function = math_function(op)?;
                let operands = args.iter().map(|&arg| self.expr(arg).0).collect();
                B::math(self, function, ty, operands)?
            }
        })
    }

    fn approximation(&mut self, function: Approximation, arg: Value, ty: Type) -> Option<Expr> {
        use Approximation::*;
        let (mut x, flushed) = (self.expr(arg).0, Helper::Flushed.of(Scalar::of(ty, false)));
        let constant = |number: f64| literal::float(ty.rounded(number), ty);
        // The hardware's estimates know no denormals, and the standard functions do.
        let must_flush = B::RULES.estimates_flush_denormals
            && ty == Type::F32
            && !self.function.floats.flushes(ty);
        // Neither such a float nor its reciprocal can be denormal.
        let is_moderate = matches!(
            self.function.producer(arg),
            Some((Op::Uitof | Op::Sitof | Op::FrexpMantissa, _))
        );
        if must_flush
            && matches!(function, Sqrt | Rsqrt | Log2)
            && self.function.may_be_denormal(arg)
        {
            x = self.helper(flushed, [x]);
        } else if matches!(function, SinTurns | CosTurns) {
            x = Expr::binary(Times, constant(2.0), x);
        }
        let mut call = |function| B::math(self, Math::Library(function), ty, vec![x.clone()]);
        let estimate = match function {
            Reciprocal if must_flush && !is_moderate => self.helper(Helper::FlushedRecip, [x]),
            Reciprocal => Expr::binary(Divide, constant(1.0), x),
            Rsqrt => call(Builtin::Rsqrt)
                .or_else(|| Some(Expr::binary(Divide, constant(1.0), call(Builtin::Sqrt)?)))?,
            Sqrt => call(Builtin::Sqrt)?,
            SinTurns => call(Builtin::Sinpi)?,
            CosTurns => call(Builtin::Cospi)?,
            Exp => call(Builtin::Exp)?,
            Exp2 => call(Builtin::Exp2)?,
            Exp10 => call(Builtin::Exp10)?,
            Log => call(Builtin::Log)?,
            Log2 => call(Builtin::Log2)?,
            Log10 => call(Builtin::Log10)?,
            Tanh => call(Builtin::Tanh)?,
        };
        Some(if must_flush && function == Exp2 {
            self.helper(flushed, [estimate])
        } else {
            estimate
        })
    }

    /// A `builtin` op. `call` gets its operands and the type of its result's elements.
    pub fn builtin(
        &mut self,
        (function, flavour): (Builtin, Flavour),
        args: &[Value],
        ty: Type,
        call: impl FnOnce(&mut Self, Vec<Expr>, Scalar) -> Option<Expr>,
    ) -> Option<Typed> {
        let (first, is_signed) = (self.function.ty(args[0]), flavour == Flavour::Signed);
        let operand = |(index, &arg): (usize, &Value)| match self.function.ty(arg) {
            own if own.is_float() => self.expr(arg).0,
            own => self.exactly(arg, Scalar::of(own, is_signed || (index > 0 && first.is_float()))),
        };
        let operands = args.iter().enumerate().map(operand).collect();
        let own = Scalar::of(ty, first.is_float() || (is_signed && function != Builtin::AbsDiff));
        if own == HALF && (ty.is_vector() || first.is_int() || function == Builtin::Nextafter) {
            return None;
        }
        let mut expr = call(self, operands, own)?;
        if own == HALF {
            expr = self.rounded_to_half(expr, Scalar::of(first, false), Rounding::Nearest);
        }
        Some((expr, CType::with_lanes(own, ty.lanes())))
    }

    /// The two results of `div_scale`.
    pub(super) fn division_scale(&mut self, args: &[Value]) -> Option<[Expr; 2]> {
        let ty = self.function.ty(args[0]);
        let scale = self.helper_on(Helper::DivisionScale.of(Scalar::of(ty, false)), args);
        let power =
            Expr::binary(BitAnd, scale.clone(), literal::decimal(1).unary(UnaryOp::Complement));
        let operands = vec![self.expr(args[0]).0, power];
        Some([
            B::math(self, Math::Ldexp, ty, operands)?,
            Expr::binary(BitAnd, scale, literal::decimal(1)),
        ])
    }
}
