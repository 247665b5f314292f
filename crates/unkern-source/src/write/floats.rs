//! Float ops. A hardware approximation becomes the standard function, whose error is bounded.

use unkern_ir::eval::float::TWO_OVER_PI;
use unkern_ir::{Approximation, FloatCondition, Keyword, Op, Rounding, Type, Value};

use super::ctype::{INT, Scalar, UINT};
use super::integers::plain;
use super::{Dialect, Writer, literal};
use crate::tree::print::fill;
use crate::tree::{Expr, Test};

fn suffix(rounding: Rounding) -> &'static str {
    ["rte", "rtp", "rtn", "rtz"][rounding as usize]
}

impl Writer<'_> {
    fn floats<const N: usize>(&mut self, args: &[Value]) -> [Expr; N] {
        std::array::from_fn(|index| self.expr(args[index]).0)
    }

    fn math_on(&mut self, name: &str, args: &[Value]) -> Expr {
        let operands: Vec<Expr> = args.iter().map(|&arg| self.expr(arg).0).collect();
        self.math(name, self.function.ty(args[0]), operands)
    }

    /// Rounds a wider float to the `float` that holds a half.
    pub(super) fn rounded_to_half(&mut self, expr: Expr, from: Scalar, rounding: Rounding) -> Expr {
        self.rounding_helper("round_to_half_T_R", from, suffix(rounding), vec![expr])
    }

    /// Reads the bits of an expression as another type of the same size.
    pub(super) fn reinterpret(&mut self, expr: Expr, from: Scalar, to: Scalar) -> Expr {
        match (from, to) {
            _ if from.is_float() == to.is_float() => expr,
            (Scalar::Float(16), _) => self.helper("half_bits", from, [expr]),
            (_, Scalar::Float(16)) => self.helper("half_value", to, [expr]),
            _ => Expr::call(&format!("as_{to}"), [expr]),
        }
    }

    pub(super) fn conversion(
        &mut self,
        op: Op,
        args: &[Value],
        ty: Type,
    ) -> Option<(Expr, Scalar)> {
        let (to, from) =
            (Scalar::of(ty, op == Op::Ftos), Scalar::of(self.function.ty(*args.first()?), false));
        let expr = match op {
            Op::Bitcast if from.is_float() => {
                let [operand] = self.floats(args);
                self.reinterpret(operand, from, to)
            }
            Op::Bitcast if let Some(loaded) = self.half_load(args[0]) => loaded,
            Op::Bitcast => {
                let (operand, own) = self.number(args[0]);
                let operand = if own.bits() == from.bits() && from.bits() >= 32 {
                    operand
                } else {
                    self.exactly(args[0], from)
                };
                self.reinterpret(operand, from, to)
            }
            Op::Sitof | Op::Uitof => {
                let converted = self.read_as(args[0], op == Op::Sitof).0.cast(to);
                if ty == Type::F16 {
                    self.rounded_to_half(converted, to, Rounding::Nearest)
                } else {
                    converted
                }
            }
            Op::Ftos | Op::Ftou if self.dialect == Dialect::C => {
                let operand = self.floats::<1>(args);
                self.helper("truncate_T", to, operand)
            }
            Op::Ftos | Op::Ftou => Expr::call(&format!("convert_{to}_sat"), self.floats::<1>(args)),
            Op::Fconvert { rounding } => match (self.floats(args), from.bits(), ty.bits()) {
                ([operand], _, 16) => self.rounded_to_half(operand, from, rounding),
                ([operand], 16, 32) => operand,
                ([operand], 64, _) if rounding != Rounding::Nearest => {
                    (self.dialect == Dialect::OpenCl).then_some(())?;
                    Expr::call(&format!("convert_float_{}", suffix(rounding)), [operand])
                }
                ([operand], ..) => operand.cast(to),
            },
            Op::FrexpExponent => {
                let operand = self.floats::<1>(args);
                return Some((
                    self.helper("exponent_T", Scalar::Float(from.bits().max(32)), operand),
                    INT,
                ));
            }
            _ => return None,
        };
        Some((expr, to))
    }

    pub(super) fn float_op(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Expr> {
        let own = Scalar::Float(ty.bits().max(32));
        let constant = |number: f64| literal::float(ty.rounded(number), ty);
        let exact = match op {
            Op::Fneg => self.expr(args[0]).0.prefixed("-"),
            Op::Fabs => self.math_on("fabs", args),
            Op::Copysign => self.math_on("copysign", args),
            Op::Fmin => self.math_on("fmin", args),
            Op::Fmax => self.math_on("fmax", args),
            Op::FminSignalling | Op::FmaxSignalling => {
                let name = if op == Op::FminSignalling { "fmin" } else { "fmax" };
                let [a, b] = self.floats(args);
                self.helper(&format!("ieee_{name}_T"), own, [a, b])
            }
            Op::Flush if ty != Type::F16 => {
                let operand = self.floats::<1>(args);
                self.helper("flushed_T", own, operand)
            }
            Op::Flush => {
                let operand = self.floats::<1>(args);
                self.helper("flushed_half", own, operand)
            }
            Op::GradualFma => {
                let operands = self.floats::<3>(args);
                self.helper("gradual_fma", own, operands)
            }
            Op::Round { rounding } => {
                self.math_on(["rint", "ceil", "floor", "trunc"][rounding as usize], args)
            }
            Op::FrexpMantissa => {
                let operand = self.floats::<1>(args);
                self.helper("mantissa_T", own, operand)
            }
            // A `float` would round twice.
            Op::Fma if ty == Type::F16 => {
                let operands = self.floats::<3>(args).map(|operand| operand.cast("double"));
                let wide = self.math("fma", Type::F64, operands);
                self.rounded_to_half(wide, Scalar::Float(64), Rounding::Nearest)
            }
            _ => {
                let rounded = self.rounded_op(op, args, ty, &constant)?;
                if ty == Type::F16 {
                    self.rounded_to_half(rounded, own, Rounding::Nearest)
                } else {
                    rounded
                }
            }
        };
        Some(exact)
    }

    /// Whether neither a float nor its reciprocal can be denormal.
    fn is_moderate(&self, float: Value) -> bool {
        let maker = self.function.producer(float).map(|(op, _)| op);
        matches!(maker, Some(Op::Uitof | Op::Sitof | Op::FrexpMantissa))
    }

    /// `1 * x` or `fmax(x, x)` where denormals are flushed and the bits are seen. A compiler would drop either.
    pub(super) fn only_flushed(
        &mut self,
        op: Op,
        args: &[Value],
        result: Value,
    ) -> Option<(Expr, Scalar)> {
        let (function, ty) = (self.function, self.function.ty(result));
        (function.floats.flushes(ty) && ty != Type::F16 && self.is_seen_as_bits.contains(result))
            .then_some(())?;
        let is_one = |&it: &Value| function.as_constant(it) == Some(ty.rounded(1.0));
        (if op == Op::Fmul { args.iter().any(is_one) } else { args[0] == args[1] }).then_some(())?;
        let (operand, own) = (self.float_op(op, args, ty)?, Scalar::of(ty, false));
        Some((self.helper("flushed_T", own, [operand]), own))
    }

    /// Keeps a compiler from fusing a sum with the products among its operands.
    pub(super) fn forbid_fusing(&mut self, operands: &[Expr]) {
        let is_product = |expr: &Expr| matches!(expr, Expr::Binary("*", _));
        if operands.iter().any(|operand| {
            is_product(operand) || matches!(operand, Expr::Prefix(_, inner) if is_product(inner))
        }) {
            self.pragma("FP_CONTRACT OFF");
        }
    }

    fn rounded_op(
        &mut self,
        op: Op,
        args: &[Value],
        ty: Type,
        constant: &dyn Fn(f64) -> Expr,
    ) -> Option<Expr> {
        let own = Scalar::Float(ty.bits().max(32));
        let binary = |operator, [a, b]: [Expr; 2]| Expr::binary(operator, a, b);
        Some(match op {
            Op::Fadd | Op::Fsub => {
                let operands = self.floats::<2>(args);
                self.forbid_fusing(&operands);
                binary(if op == Op::Fadd { "+" } else { "-" }, operands)
            }
            Op::Fmul => binary("*", self.floats(args)),
            Op::Fdiv => binary("/", self.floats(args)),
            Op::Fma => self.math_on("fma", args),
            Op::Sqrt => self.math_on("sqrt", args),
            Op::Ldexp => {
                let operands = [self.expr(args[0]).0, self.exactly(args[1], INT)];
                self.math("ldexp", ty, operands)
            }
            Op::Fract => {
                let operands = [self.expr(args[0]).0, literal::float(ty.rounded(1.0) - 1, ty)];
                self.helper("fraction_T", own, operands)
            }
            Op::Approximate { function } => {
                let [x] = self.floats(args);
                let keeps_denormals = self.dialect == Dialect::OpenCl
                    && ty == Type::F32
                    && !self.function.floats.flushes(ty);
                // The hardware's estimates know no denormals, and the standard functions do.
                let reads_denormal = keeps_denormals && self.function.may_be_denormal(args[0]);
                let x = match function {
                    Approximation::Reciprocal if keeps_denormals && !self.is_moderate(args[0]) => {
                        return Some(self.helper("flushed_recip", own, [x]));
                    }
                    Approximation::Exp2 if keeps_denormals => {
                        return Some(self.helper("flushed_T", own, [Expr::call("exp2", [x])]));
                    }
                    Approximation::Sqrt | Approximation::Rsqrt | Approximation::Log2
                        if reads_denormal =>
                    {
                        self.helper("flushed_T", own, [x])
                    }
                    _ => x,
                };
                match function {
                    Approximation::Reciprocal => binary("/", [constant(1.0), x]),
                    Approximation::SinTurns | Approximation::CosTurns
                        if self.dialect == Dialect::C =>
                    {
                        return None;
                    }
                    Approximation::SinTurns => {
                        Expr::call("sinpi", [binary("*", [constant(2.0), x])])
                    }
                    Approximation::CosTurns => {
                        Expr::call("cospi", [binary("*", [constant(2.0), x])])
                    }
                    Approximation::Rsqrt if self.dialect == Dialect::C => {
                        binary("/", [constant(1.0), self.math("sqrt", ty, [x])])
                    }
                    named => self.math(named.name(), ty, [x]),
                }
            }
            Op::DivFmas => {
                let operands = self.floats::<4>(args);
                self.helper("division_step_T", own, operands)
            }
            Op::DivFixup => {
                let operands = self.floats::<3>(args);
                self.helper("division_fixup_T", own, operands)
            }
            Op::TrigPreop => {
                let words = TWO_OVER_PI.map(|word| format!("{word:#018x}ul"));
                self.declare("two_over_pi_bits", || {
                    fill("__constant ulong two_over_pi_bits[] = {\n    ", &words, "\n};\n", 4)
                });
                let operands = [self.expr(args[0]).0, self.convertible(args[1], UINT)];
                self.helper("two_over_pi_segment", own, operands)
            }
            _ => return None,
        })
    }

    /// The two results of `div_scale`.
    pub(super) fn division_scale(&mut self, args: &[Value]) -> [Expr; 2] {
        let (operands, ty) = (self.floats::<3>(args), Scalar::of(self.function.ty(args[0]), false));
        let scale = self.helper("division_scale_T", ty, operands.clone());
        let power = Expr::binary("&", scale.clone(), Expr::text("~1"));
        [Expr::call("ldexp", [operands[0].clone(), power]), Expr::binary("&", scale, Expr::text(1))]
    }

    pub(super) fn float_test(&mut self, op: Op, args: &[Value]) -> Option<Test> {
        use FloatCondition::*;
        let Op::Fcmp { condition } = op else {
            return (op == Op::Fclass).then(|| self.class_test(args));
        };
        let [a, b] = self.floats(args);
        let is_constant = self.function.as_constant(args[0]).is_some();
        let less = |operator, mirrored, a, b| {
            plain(if is_constant {
                Expr::binary(mirrored, b, a)
            } else {
                Expr::binary(operator, a, b)
            })
        };
        let equal = || {
            Test::new(
                Expr::binary("==", a.clone(), b.clone()),
                Expr::binary("!=", a.clone(), b.clone()),
            )
        };
        let unordered = || {
            plain(if a == b {
                Expr::call("isnan", [a.clone()])
            } else {
                Expr::call("isunordered", [a.clone(), b.clone()])
            })
        };
        Some(match condition {
            Oeq => equal(),
            Une => equal().opposite(),
            Uno => unordered(),
            Ord => unordered().opposite(),
            One => plain(Expr::call("islessgreater", [a, b])),
            Ueq => plain(Expr::call("islessgreater", [a, b])).opposite(),
            Olt => less("<", ">", a, b),
            Ole => less("<=", ">=", a, b),
            Ult => less(">=", "<=", a, b).opposite(),
            Ule => less(">", "<", a, b).opposite(),
        })
    }

    fn class_test(&mut self, args: &[Value]) -> Test {
        let (ty, [operand]) = (self.function.ty(args[0]), self.floats(args));
        let classes = self.function.as_constant(args[1]).map(|bits| bits & 0x3ff);
        for (set, name) in [(0x003, "isnan"), (0x204, "isinf"), (0x1f8, "isfinite")] {
            if classes == Some(set) || classes == Some(set ^ 0x3ff) {
                let test = plain(Expr::call(name, [operand]));
                return if classes == Some(set) { test } else { test.opposite() };
            }
        }
        let least_normal = literal::float(1 << unkern_ir::eval::float::layout(ty).0, ty);
        let class =
            self.helper("float_class_T", Scalar::Float(ty.bits().max(32)), [operand, least_normal]);
        let wanted = classes.map_or_else(
            || self.convertible(args[1], UINT),
            |bits| literal::integer(bits, UINT, false, true).0,
        );
        let found = Expr::binary("&", class, wanted);
        Test::new(
            Expr::binary("!=", found.clone(), Expr::text(0)),
            Expr::binary("==", found, Expr::text(0)),
        )
    }
}
