//! Integer ops.
//!
//! An expression may have a narrower type than its value, if C's own conversion then gives the
//! value. Arithmetic that can overflow is done unsigned, unless the output may rely on wrapping.

use std::rc::Rc;

use unkern_ir::{Block, Def, Exit, Op, Type, Value};

use super::{Lowering, Number};
use crate::backend::Backend;
use crate::tree::BinaryOp::{self, *};
use crate::tree::{CType, Expr, Helper, INT, Literal, Scalar, UINT, ULONG, UnaryOp, literal};

/// The function that an op is, and the types that it takes and gives.
pub fn integer_function(op: Op, ty: Type) -> Option<(Helper, [Scalar; 2])> {
    let (function, is_signed) = match op {
        Op::Abs => (Helper::Abs, true),
        Op::UmulHigh | Op::SmulHigh => (Helper::MulHi, op == Op::SmulHigh),
        Op::Umin | Op::Smin => (Helper::Min, op == Op::Smin),
        Op::Umax | Op::Smax => (Helper::Max, op == Op::Smax),
        Op::UaddSat | Op::SaddSat => (Helper::AddSat, op == Op::SaddSat),
        Op::UsubSat | Op::SsubSat => (Helper::SubSat, op == Op::SsubSat),
        Op::Popcount => (Helper::Popcount, false),
        Op::Clz => (Helper::Clz, false),
        _ => return None,
    };
    Some((function, [Scalar::of(ty, is_signed), Scalar::of(ty, is_signed && op != Op::Abs)]))
}

impl<B: Backend> Lowering<'_, B> {
    pub fn number(&mut self, value: Value) -> Number {
        match self.expr(value) {
            (expr, CType::Scalar(scalar) | CType::Vector(scalar, _)) => (expr, scalar),
            (expr, _) => (expr.cast(CType::Size), ULONG),
        }
    }

    /// An expression of exactly this integer type.
    pub fn exactly(&mut self, value: Value, ty: Scalar) -> Expr {
        let (expr, own) = match self.function.as_constant(value) {
            Some(bits) => literal::integer(bits, ty, true, false),
            None => self.number(value),
        };
        if own == ty { expr } else { without_cast(expr, own, ty).cast(ty) }
    }

    /// An expression that gives the value when C converts it to an integer type no wider than that.
    pub fn convertible(&mut self, value: Value, ty: Scalar) -> Expr {
        match self.function.as_constant(value) {
            Some(bits) if ty != Scalar::Bool => literal::integer(bits, ty, false, false).0,
            _ => {
                let (expr, own) = self.number(value);
                without_cast(expr, own, ty)
            }
        }
    }

    /// An expression whose number, and not only whose bits, is the value read with this sign.
    pub fn read_as(&mut self, value: Value, is_signed: bool) -> Number {
        let ty = Scalar::of(self.function.ty(value), is_signed);
        if let Some(bits) = self.function.as_constant(value) {
            return literal::integer(bits, ty, false, false);
        }
        let (expr, own) = self.number(value);
        let is_same = own == ty || (own.bits() < ty.bits() && (is_signed || !own.is_signed()));
        if is_same { (expr, own) } else { (without_cast(expr, own, ty).cast(ty), ty) }
    }

    /// Two operands that C will convert to `ty`, which has at least 32 bits.
    fn converted_pair(&mut self, values: [Value; 2], ty: Scalar, is_mask: bool) -> [Expr; 2] {
        let constants = values.map(|value| self.function.as_constant(value));
        let mut sides = [0, 1].map(|side| match constants[side] {
            Some(bits) => literal::integer(bits, ty, false, is_mask),
            None => self.number(values[side]),
        });
        for side in if constants[1].is_some() { [1, 0] } else { [0, 1] } {
            let is_enough = ty.common(sides[1 - side].1) == ty || sides[side].1.common(ty) != ty;
            if sides[0].1.common(sides[1].1) != ty && is_enough && sides[side].1 != ty {
                sides[side] = match constants[side] {
                    Some(bits) => literal::integer(bits, ty, true, is_mask),
                    None => (without_cast(sides[side].0.clone(), sides[side].1, ty).cast(ty), ty),
                };
            }
        }
        sides.map(|side| side.0)
    }

    /// Two operands whose numbers are their values read with this sign, and stay so when compared.
    pub(super) fn ordered(&mut self, values: [Value; 2], is_signed: bool) -> ([Expr; 2], Scalar) {
        let [a, b] = values.map(|value| self.read_as(value, is_signed));
        let common = a.1.common(b.1);
        let may_be_negative = |side: &Number| {
            side.1.is_signed()
                && !matches!(side.0, Expr::Literal(Literal::Integer { is_negative: false, .. }))
        };
        if common.is_signed() || !(may_be_negative(&a) || may_be_negative(&b)) {
            return ([a.0, b.0], common);
        }
        let ty = Scalar::of(self.function.ty(values[0]), is_signed).promoted();
        ([a.0.cast(ty), b.0], ty)
    }

    fn wrapping(&mut self, operator: BinaryOp, values: [Value; 2], ty: Type) -> Number {
        let mut wide = Scalar::Unsigned(ty.bits().max(32));
        if B::RULES.signed_overflow_wraps {
            let variables =
                values.into_iter().filter(|&it| self.function.as_constant(it).is_none());
            let natural = variables.map(|it| self.number(it).1).fold(INT, Scalar::common);
            wide = Scalar::integer(wide.bits(), natural.is_signed());
        }
        let [a, b] = self.converted_pair(values, wide, false);
        narrowed((Expr::binary(operator, a, b), wide), ty, false)
    }

    fn bitwise(&mut self, operator: BinaryOp, values: [Value; 2], ty: Type) -> Number {
        let [a, b] = values.map(|value| self.number(value));
        let small = self.function.as_constant(values[1]).filter(|&bits| bits <= i32::MAX as u128);
        if let Some(bits) = small.filter(|_| ty.bits() >= 32) {
            return (
                Expr::binary(operator, a.0, literal::integer(bits, INT, false, true).0),
                a.1.promoted(),
            );
        }
        let common = a.1.common(b.1);
        if ty.bits() >= 32
            && common.bits() == ty.bits()
            && self.function.as_constant(values[1]).is_none()
        {
            return (Expr::binary(operator, a.0, b.0), common);
        }
        let wide = Scalar::Unsigned(ty.bits().max(32));
        let [a, b] = self.converted_pair(values, wide, true);
        narrowed((Expr::binary(operator, a, b), wide), ty, false)
    }

    fn shift(&mut self, op: Op, args: &[Value], ty: Type) -> Number {
        let own = Scalar::of(ty, op == Op::Ashr);
        let (mut shifted, mut count) =
            (self.exactly(args[0], own), self.convertible(args[1], UINT));
        let is_short =
            |value| self.function.as_constant(value).is_some_and(|it| it < ty.bits().into());
        let is_masked = match B::RULES.shifts_mask_their_count {
            true => ty.bits() >= 32,
            false => self.function.operands_of(Op::And, args[1]).is_some_and(|it| is_short(it[1])),
        };
        if !is_masked && !is_short(args[1]) {
            count = Expr::binary(BitAnd, count, literal::decimal(ty.bits() - 1));
        }
        // A byte that is shifted right, or not as far as the sign, can stay the `int` that it promotes to.
        let mut result = own.promoted();
        if let (Expr::Cast(_, inner), Some(count)) = (&shifted, self.function.as_constant(args[1]))
            && let (bare, Scalar::Unsigned(bits @ (8 | 16))) = self.number(args[0])
            && bare == **inner
            && ty.bits() == 32
            && (op != Op::Shl || u128::from(bits) + count < 32)
        {
            (shifted, result) = (bare, INT);
        }
        narrowed(
            (
                Expr::binary(if op == Op::Shl { ShiftLeft } else { ShiftRight }, shifted, count),
                result,
            ),
            ty,
            op == Op::Ashr,
        )
    }

    /// Whether a loop's test has shown its counter to be less than some number, in a block of its body.
    fn is_below_a_bound(&self, counter: Value, block: Block) -> bool {
        let Def::Parameter(header) = self.function.def(counter) else { return false };
        let Exit::Branch(test, [body, _]) = &self.function.blocks[header].exit else {
            return false;
        };
        matches!(self.function.producer(*test), Some((Op::Slt, args)) if args[0] == counter)
            && self.cfg.incoming(body.target).len() == 1
            && self.cfg.dominates(body.target, block)
    }

    pub(super) fn integer_op(&mut self, op: Op, args: &[Value], result: Value) -> Option<Number> {
        let ty = self.function.ty(result);
        let (unsigned, signed) = (Scalar::of(ty, false), Scalar::of(ty, true));
        let pair = || [args[0], args[1]];
        let constant = |index: usize| self.function.as_constant(args[index]);
        Some(match op {
            _ if let Some(small) = self.small_arithmetic(op, args, result) => small,
            Op::Add
                if let Some(bits) = constant(1).filter(|&bits| {
                    (-(1 << 24)..0).contains(&ty.signed(bits)) && ty.bits() >= 32
                }) =>
            {
                let (left, own) = self.number(args[0]);
                let result =
                    if B::RULES.signed_overflow_wraps && own == signed { signed } else { unsigned };
                let (right, _) =
                    literal::integer(ty.wrap(bits.wrapping_neg()), result, own != result, false);
                (Expr::binary(Minus, left, right), result)
            }
            Op::Add
                if constant(1) == Some(1)
                    && self.is_below_a_bound(
                        args[0],
                        self.block_of[self.function.inst_of(result)?],
                    )
                    && self.number(args[0]).1 == signed =>
            {
                (Expr::binary(Plus, self.number(args[0]).0, literal::decimal(1)), signed)
            }
            Op::Add => self.wrapping(Plus, pair(), ty),
            Op::Sub if constant(0) == Some(0) && ty.bits() >= 32 => {
                (self.exactly(args[1], unsigned).unary(UnaryOp::Negate), unsigned)
            }
            Op::Sub => self.wrapping(Minus, pair(), ty),
            Op::Mul => self.wrapping(Times, pair(), ty),
            Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem => {
                let is_signed = matches!(op, Op::Sdiv | Op::Srem);
                let ([a, b], common) = self.ordered(pair(), is_signed);
                let operator = if matches!(op, Op::Udiv | Op::Sdiv) { Divide } else { Remainder };
                narrowed((Expr::binary(operator, a, b), common), ty, is_signed)
            }
            Op::And => self.bitwise(BitAnd, pair(), ty),
            Op::Or => self.bitwise(BitOr, pair(), ty),
            Op::Xor => self.bitwise(BitXor, pair(), ty),
            Op::Not => {
                let (operand, own) = self.number(args[0]);
                let (operand, own) = if own.promoted().bits() >= ty.bits() {
                    (operand, own.promoted())
                } else {
                    (operand.cast(unsigned), unsigned)
                };
                narrowed((operand.unary(UnaryOp::Complement), own), ty, false)
            }
            Op::Shl | Op::Lshr | Op::Ashr => self.shift(op, args, ty),
            Op::FunnelRight if let Some(count) = constant(2).filter(|_| args[0] == args[1]) => {
                let left = literal::decimal(count.wrapping_neg() as u32 % ty.bits());
                let operands = [self.convertible(args[0], unsigned), left];
                (self.helper(Helper::Rotate.of(unsigned), operands), unsigned)
            }
            Op::FunnelRight => {
                let operands = [(args[0], unsigned), (args[1], unsigned), (args[2], UINT)]
                    .map(|(arg, ty)| self.convertible(arg, ty));
                (self.helper(Helper::FunnelRight.of(unsigned), operands), unsigned)
            }
            Op::Ctz | Op::ReverseBits => {
                let helper =
                    if op == Op::Ctz { Helper::TrailingZeros } else { Helper::ReverseBits };
                let operand = self.convertible(args[0], unsigned);
                (self.helper(helper.of(unsigned), [operand]), unsigned)
            }
            Op::Zext | Op::Sext if self.function.ty(args[0]).is_bool() => {
                let test = self.test(args[0]).holds;
                if op == Op::Zext {
                    (test, Scalar::Bool)
                } else {
                    narrowed((test.unary(UnaryOp::Negate), INT), ty, true)
                }
            }
            Op::Zext | Op::Sext => self.read_as(args[0], op == Op::Sext),
            Op::Trunc => match self.number(args[0]) {
                (expr, own) if own.bits() <= ty.bits() => (expr, own),
                (expr, own) => (without_cast(expr, own, unsigned).cast(unsigned), unsigned),
            },
            Op::High => {
                let whole = self.exactly(args[0], Scalar::Unsigned(ty.bits() * 2));
                (
                    Expr::binary(ShiftRight, whole, literal::decimal(ty.bits())).cast(unsigned),
                    unsigned,
                )
            }
            Op::Join => {
                let ([low, high], wide) = (
                    [args[0], args[1]].map(|half| self.read_as(half, false).0),
                    Scalar::Unsigned(ty.bits().max(32)),
                );
                let raised =
                    Expr::binary(ShiftLeft, high.cast(wide), literal::decimal(ty.bits() / 2));
                narrowed((Expr::binary(BitOr, raised, low), wide), ty, false)
            }
            _ => {
                let (helper, [own, given]) = integer_function(op, ty)?;
                let operands: Vec<Expr> =
                    args.iter().map(|&it| self.convertible(it, own)).collect();
                (self.helper(helper.of(own), operands), given)
            }
        })
    }

    /// A choice between two integers.
    pub fn integer_sides(&mut self, values: [Value; 2], ty: Type) -> ([Expr; 2], Scalar) {
        let [a, b] = values.map(|value| self.number(value));
        let common = a.1.common(b.1);
        let is_lossless = common.bits() >= ty.bits()
            || common.is_signed()
            || !(a.1.is_signed() || b.1.is_signed());
        if ty.bits() >= 32 && is_lossless {
            return ([a.0, b.0], common);
        }
        let unsigned = Scalar::of(ty, false);
        (
            if ty.bits() >= 32 {
                self.converted_pair(values, unsigned, false)
            } else {
                values.map(|value| self.read_as(value, false).0)
            },
            unsigned.promoted(),
        )
    }
}

/// Cuts a result that C has computed in more bits than its type has.
pub fn narrowed((expr, own): Number, ty: Type, is_signed: bool) -> Number {
    let narrow = Scalar::of(ty, is_signed);
    if own.bits() > ty.bits() { (expr.cast(narrow), narrow) } else { (expr, own) }
}

/// Drops an integer cast that a conversion to `ty` makes needless.
pub fn without_cast(expr: Expr, own: Scalar, ty: Scalar) -> Expr {
    match expr {
        Expr::Cast(to, inner)
            if to == own.into()
                && own.bits() >= ty.bits()
                && ty != Scalar::Bool
                && !own.is_float() =>
        {
            Rc::unwrap_or_clone(inner)
        }
        expr => expr,
    }
}
