//! Boolean ops and comparisons, each with the best way to say its opposite.

use unkern_ir::{FloatCondition, Op, Value};

use super::Lowering;
use crate::backend::Backend;
use crate::tree::BinaryOp::*;
use crate::tree::{Expr, Helper, Math, Pointee, Scalar, Test, UINT, VOID_POINTER, literal};

impl<B: Backend> Lowering<'_, B> {
    pub fn test(&mut self, value: Value) -> Test {
        let inlined = self.inlined(value).and_then(|(op, args)| self.logic(op, args));
        inlined.unwrap_or_else(|| Test::plain(self.expr(value).0))
    }

    pub(super) fn logic(&mut self, op: Op, args: &[Value]) -> Option<Test> {
        let pair = || [args[0], args[1]];
        Some(match op {
            Op::Not => self.test(args[0]).opposite(),
            Op::And => self.test(args[0]).and(self.test(args[1])),
            Op::Or => self.test(args[0]).or(self.test(args[1])),
            Op::Xor => Test::equality(pair().map(|it| self.test(it).holds)).opposite(),
            Op::Eq => Test::equality(self.equated(pair())),
            Op::Ne => Test::equality(self.equated(pair())).opposite(),
            Op::Ult | Op::Slt => {
                Test::comparison(self.ordered(pair(), op == Op::Slt).0, Less, GreaterEqual)
            }
            Op::Ule | Op::Sle => {
                Test::comparison(self.ordered(pair(), op == Op::Sle).0, LessEqual, Greater)
            }
            Op::Fcmp { condition } => self.float_test(condition, args)?,
            Op::Fclass => self.class_test(args)?,
            _ => return None,
        })
    }

    /// Two operands that C finds equal exactly if their bits are.
    fn equated(&mut self, values: [Value; 2]) -> [Expr; 2] {
        let (ty, is_constant) =
            (self.function.ty(values[0]), self.function.as_constant(values[1]).is_some());
        if B::RULES.has_flat_pointers && ty.space().is_some() {
            let [a, b] = values.map(|value| self.pointer(value));
            let pointees = [a.1.pointee, b.1.pointee];
            let is_plain = pointees[0] == pointees[1] || pointees.contains(&Pointee::Void);
            return [a.0, if is_plain { b.0 } else { b.0.cast(VOID_POINTER) }];
        }
        // The null pointer of some address spaces has other bits on a GPU.
        if self.module.is_typed && self.function.as_constant(values[1]) == Some(0) {
            let cast = self.inlined(values[0]).filter(|it| it.0 == Op::PtrToInt);
            let tested =
                cast.filter(|_| !B::RULES.has_flat_pointers).map_or(values[0], |it| it.1[0]);
            if self.function.ty(tested).space().is_some() {
                return [self.pointer(tested).0, literal::decimal(0)];
            }
        }
        let [a, b] = values.map(|value| self.number(value));
        if a.1.bits() == ty.bits() && b.1.bits() == ty.bits() && ty.bits() >= 32 && !is_constant {
            return [a.0, b.0];
        }
        self.ordered(values, a.1.is_signed() && (b.1.is_signed() || is_constant)).0
    }

    /// No comparison of order is turned into its opposite, which would differ for a NaN.
    fn float_test(&mut self, condition: FloatCondition, args: &[Value]) -> Option<Test> {
        use FloatCondition::*;
        let ([a, b], ty) = (self.operands(args), self.function.ty(args[0]));
        let is_constant = self.function.as_constant(args[0]).is_some();
        let compared = |operator, mirrored, a, b| {
            Test::plain(if is_constant {
                Expr::binary(mirrored, b, a)
            } else {
                Expr::binary(operator, a, b)
            })
        };
        let test = match condition {
            Oeq | Une => Test::equality([a, b]),
            Uno | Ord if a == b => Test::plain(B::math(self, Math::IsNan, ty, vec![a])?),
            Uno | Ord => Test::plain(B::math(self, Math::IsUnordered, ty, vec![a, b])?),
            One | Ueq => Test::plain(B::math(self, Math::IsLessGreater, ty, vec![a, b])?),
            Olt => compared(Less, Greater, a, b),
            Ole => compared(LessEqual, GreaterEqual, a, b),
            Ult => compared(GreaterEqual, LessEqual, a, b),
            Ule => compared(Greater, Less, a, b),
        };
        Some(if matches!(condition, Une | Ord | Ueq | Ult | Ule) { test.opposite() } else { test })
    }

    fn class_test(&mut self, args: &[Value]) -> Option<Test> {
        let (ty, [operand]) = (self.function.ty(args[0]), self.operands(args));
        let classes = self.function.as_constant(args[1]).map(|bits| bits & 0x3ff);
        for (set, function) in [(0x003, Math::IsNan), (0x204, Math::IsInf), (0x1f8, Math::IsFinite)]
        {
            if classes == Some(set) || classes == Some(set ^ 0x3ff) {
                let test = Test::plain(B::math(self, function, ty, vec![operand])?);
                return Some(if classes == Some(set) { test } else { test.opposite() });
            }
        }
        let least_normal = literal::float(1 << unkern_ir::eval::float::layout(ty).0, ty);
        let class = self.helper(
            Helper::FloatClass.of(Scalar::of(ty, false).computed()),
            [operand, least_normal],
        );
        let wanted = match classes {
            Some(bits) => literal::integer(bits, UINT, false, true).0,
            None => self.convertible(args[1], UINT),
        };
        Some(Test::equality([Expr::binary(BitAnd, class, wanted), literal::decimal(0)]).opposite())
    }
}
