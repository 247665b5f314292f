//! Integer and boolean ops.
//!
//! An expression may have a narrower type than its value, if C's own conversion then gives the
//! value. Arithmetic that can overflow is done unsigned, as OpenCL C leaves signed overflow undefined.
//! C output is compiled to wrap.

use unkern_ir::{Def, Exit, Op, Type, Value};

use super::ctype::{CType, INT, Scalar, UINT};
use super::{Dialect, Writer, literal};
use crate::tree::{Expr, Test};

type Number = (Expr, Scalar);

impl Writer<'_> {
    pub(super) fn number(&mut self, value: Value) -> Number {
        match self.expr(value) {
            (expr, CType::Scalar(scalar) | CType::Vector(scalar, _)) => (expr, scalar),
            (expr, CType::Pointer(_)) => (expr.cast("size_t"), Scalar::Unsigned(64)),
        }
    }

    /// An expression of exactly this integer type.
    pub(super) fn exactly(&mut self, value: Value, ty: Scalar) -> Expr {
        let (expr, own) = match self.function.as_constant(value) {
            Some(bits) => literal::integer(bits, ty, true, false),
            None => self.number(value),
        };
        if own == ty { expr } else { without_cast(expr, own, ty).cast(ty) }
    }

    /// An expression that gives the value when C converts it to an integer type no wider than that.
    pub(super) fn convertible(&mut self, value: Value, ty: Scalar) -> Expr {
        match self.function.as_constant(value) {
            Some(bits) if ty != Scalar::Bool => literal::integer(bits, ty, false, false).0,
            _ => {
                let (expr, own) = self.number(value);
                without_cast(expr, own, ty)
            }
        }
    }

    /// An expression whose number, and not only whose bits, is the value read with this sign.
    pub(super) fn read_as(&mut self, value: Value, is_signed: bool) -> Number {
        let ty = Scalar::of(self.function.ty(value), is_signed);
        if let Some(bits) = self.function.as_constant(value) {
            return literal::integer(bits, ty, false, false);
        }
        let (expr, own) = self.number(value);
        let is_same = own == ty || (own.bits() < ty.bits() && (is_signed || !own.is_signed()));
        if is_same { (expr, own) } else { (without_cast(expr, own, ty).cast(ty), ty) }
    }

    /// Two operands that C will convert to `ty`, which has at least 32 bits.
    fn operands(&mut self, values: [Value; 2], ty: Scalar, is_mask: bool) -> [Expr; 2] {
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
    fn ordered(&mut self, values: [Value; 2], is_signed: bool) -> ([Expr; 2], Scalar) {
        let [a, b] = values.map(|value| self.read_as(value, is_signed));
        let common = a.1.common(b.1);
        let is_negative = |side: &Number| {
            side.1.is_signed()
                && !matches!(&side.0, Expr::Text(text) if text.starts_with(|c: char| c.is_ascii_digit()))
        };
        if common.is_signed() || !(is_negative(&a) || is_negative(&b)) {
            return ([a.0, b.0], common);
        }
        let ty = Scalar::of(self.function.ty(values[0]), is_signed).promoted();
        ([a.0.cast(ty), b.0], ty)
    }

    fn wrapping(&mut self, operator: &'static str, values: [Value; 2], ty: Type) -> Number {
        let mut wide = Scalar::Unsigned(ty.bits().max(32));
        if self.dialect == Dialect::C {
            let variables =
                values.into_iter().filter(|&it| self.function.as_constant(it).is_none());
            let natural = variables.map(|it| self.number(it).1).fold(INT, Scalar::common);
            wide = Scalar::integer(wide.bits(), natural.is_signed());
        }
        let [a, b] = self.operands(values, wide, false);
        narrowed((Expr::binary(operator, a, b), wide), ty, false)
    }

    fn bitwise(&mut self, operator: &'static str, values: [Value; 2], ty: Type) -> Number {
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
        let [a, b] = self.operands(values, wide, true);
        narrowed((Expr::binary(operator, a, b), wide), ty, false)
    }

    fn shift(&mut self, op: Op, args: &[Value], ty: Type) -> Number {
        let own = Scalar::of(ty, op == Op::Ashr);
        let (mut shifted, mut count) =
            (self.exactly(args[0], own), self.convertible(args[1], UINT));
        // OpenCL C takes the count modulo the promoted width, and C not at all.
        let is_masked = self.dialect == Dialect::C
            && matches!(self.function.producer(args[1]), Some((Op::And, &[_, mask])) if self.function.as_constant(mask).is_some_and(|it| it < ty.bits().into()));
        if (ty.bits() < 32 || self.dialect == Dialect::C)
            && !is_masked
            && self.function.as_constant(args[1]).is_none_or(|count| count >= ty.bits().into())
        {
            count = Expr::binary("&", count, Expr::text(ty.bits() - 1));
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
            (Expr::binary(if op == Op::Shl { "<<" } else { ">>" }, shifted, count), result),
            ty,
            op == Op::Ashr,
        )
    }

    /// Whether a loop's test has shown its counter to be less than some number, here in its body.
    fn is_below_a_bound(&self, counter: Value) -> bool {
        let Def::Parameter(header) = self.function.def(counter) else { return false };
        let Exit::Branch(test, [body, _]) = &self.function.blocks[header].exit else {
            return false;
        };
        matches!(self.function.producer(*test), Some((Op::Slt, args)) if args[0] == counter)
            && self.cfg.incoming(body.target).len() == 1
            && self.cfg.dominates(body.target, self.block)
    }

    fn builtin(&mut self, name: &str, args: &[Value], ty: Scalar) -> Number {
        if self.dialect == Dialect::C {
            let operands: Vec<Expr> = args.iter().map(|&arg| self.convertible(arg, ty)).collect();
            return (self.helper(&format!("{name}_T"), ty, operands), ty);
        }
        (Expr::Call(name.to_owned(), args.iter().map(|&arg| self.exactly(arg, ty)).collect()), ty)
    }

    pub(super) fn integer_op(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        let (unsigned, signed) = (Scalar::of(ty, false), Scalar::of(ty, true));
        let pair = || [args[0], args[1]];
        let constant = |index: usize| self.function.as_constant(args[index]);
        Some(match op {
            Op::Add
                if let Some(bits) = constant(1).filter(|&bits| {
                    (-(1 << 24)..0).contains(&ty.signed(bits)) && ty.bits() >= 32
                }) =>
            {
                let (left, own) = self.number(args[0]);
                let result =
                    if self.dialect == Dialect::C && own == signed { signed } else { unsigned };
                let (right, _) =
                    literal::integer(ty.wrap(bits.wrapping_neg()), result, own != result, false);
                (Expr::binary("-", left, right), result)
            }
            Op::Add
                if constant(1) == Some(1)
                    && self.is_below_a_bound(args[0])
                    && self.number(args[0]).1 == signed =>
            {
                (Expr::binary("+", self.number(args[0]).0, Expr::text(1)), signed)
            }
            Op::Add => self.wrapping("+", pair(), ty),
            Op::Sub if constant(0) == Some(0) && ty.bits() >= 32 => {
                (self.exactly(args[1], unsigned).prefixed("-"), unsigned)
            }
            Op::Sub => self.wrapping("-", pair(), ty),
            Op::Mul => self.wrapping("*", pair(), ty),
            Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem => {
                let is_signed = matches!(op, Op::Sdiv | Op::Srem);
                let ([a, b], common) = self.ordered(pair(), is_signed);
                let operator = if matches!(op, Op::Udiv | Op::Sdiv) { "/" } else { "%" };
                narrowed((Expr::binary(operator, a, b), common), ty, is_signed)
            }
            Op::And => self.bitwise("&", pair(), ty),
            Op::Or => self.bitwise("|", pair(), ty),
            Op::Xor => self.bitwise("^", pair(), ty),
            Op::Not => {
                let (operand, own) = self.number(args[0]);
                let (operand, own) = if own.promoted().bits() >= ty.bits() {
                    (operand, own.promoted())
                } else {
                    (operand.cast(unsigned), unsigned)
                };
                narrowed((operand.prefixed("~"), own), ty, false)
            }
            Op::Shl | Op::Lshr | Op::Ashr => self.shift(op, args, ty),
            Op::FunnelRight if let Some(count) = constant(2).filter(|_| args[0] == args[1]) => {
                let left = literal::integer(
                    count.wrapping_neg() % u128::from(ty.bits()),
                    unsigned,
                    true,
                    false,
                );
                if self.dialect == Dialect::C {
                    let operands = [
                        self.convertible(args[0], unsigned),
                        Expr::text(count.wrapping_neg() % u128::from(ty.bits())),
                    ];
                    return Some((self.helper("rotate_T", unsigned, operands), unsigned));
                }
                let left = if left.1 == unsigned { left.0 } else { left.0.cast(unsigned) };
                (Expr::call("rotate", [self.exactly(args[0], unsigned), left]), unsigned)
            }
            Op::FunnelRight => {
                let operands = [(args[0], unsigned), (args[1], unsigned), (args[2], UINT)]
                    .map(|(arg, ty)| self.convertible(arg, ty));
                (self.helper("funnel_right_T", unsigned, operands), unsigned)
            }
            Op::Abs => (self.builtin("abs", args, signed).0, unsigned),
            Op::UmulHigh => self.builtin("mul_hi", args, unsigned),
            Op::SmulHigh => self.builtin("mul_hi", args, signed),
            Op::Umin => self.builtin("min", args, unsigned),
            Op::Umax => self.builtin("max", args, unsigned),
            Op::Smin => self.builtin("min", args, signed),
            Op::Smax => self.builtin("max", args, signed),
            Op::UaddSat => self.builtin("add_sat", args, unsigned),
            Op::SaddSat => self.builtin("add_sat", args, signed),
            Op::UsubSat => self.builtin("sub_sat", args, unsigned),
            Op::SsubSat => self.builtin("sub_sat", args, signed),
            Op::Popcount => self.builtin("popcount", args, unsigned),
            Op::Clz => self.builtin("clz", args, unsigned),
            Op::Ctz | Op::ReverseBits => {
                let operand = self.convertible(args[0], unsigned);
                (
                    self.helper(
                        if op == Op::Ctz { "trailing_zeros_T" } else { "reverse_bits_T" },
                        unsigned,
                        [operand],
                    ),
                    unsigned,
                )
            }
            Op::Zext | Op::Sext if self.function.ty(args[0]).is_bool() => {
                let test = self.test(args[0]).holds;
                if op == Op::Zext {
                    (test, Scalar::Bool)
                } else {
                    narrowed((test.prefixed("-"), INT), ty, true)
                }
            }
            Op::Zext | Op::Sext => self.read_as(args[0], op == Op::Sext),
            Op::Trunc => match self.number(args[0]) {
                (expr, own) if own.bits() <= ty.bits() => (expr, own),
                (expr, own) => (without_cast(expr, own, unsigned).cast(unsigned), unsigned),
            },
            Op::High => {
                let whole = self.exactly(args[0], Scalar::Unsigned(ty.bits() * 2));
                (Expr::binary(">>", whole, Expr::text(ty.bits())).cast(unsigned), unsigned)
            }
            Op::Join if self.dialect == Dialect::C => {
                let ([low, high], wide) = (
                    [args[0], args[1]].map(|half| self.read_as(half, false).0),
                    Scalar::Unsigned(ty.bits().max(32)),
                );
                let raised = Expr::binary("<<", high.cast(wide), Expr::text(ty.bits() / 2));
                narrowed((Expr::binary("|", raised, low), wide), ty, false)
            }
            Op::Join => (
                self.builtin("upsample", &[args[1], args[0]], Scalar::Unsigned(ty.bits() / 2)).0,
                unsigned,
            ),
            _ => return None,
        })
    }

    /// A choice between two integers.
    pub(super) fn integer_sides(&mut self, values: [Value; 2], ty: Type) -> ([Expr; 2], Scalar) {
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
                self.operands(values, unsigned, false)
            } else {
                values.map(|value| self.read_as(value, false).0)
            },
            unsigned.promoted(),
        )
    }

    pub(super) fn test(&mut self, value: Value) -> Test {
        let inlined = self.inlined(value).and_then(|(op, args)| self.logic(op, args));
        inlined.unwrap_or_else(|| plain(self.expr(value).0))
    }

    pub(super) fn logic(&mut self, op: Op, args: &[Value]) -> Option<Test> {
        let compared = |[a, b]: [Expr; 2], holds, fails| {
            Test::new(Expr::binary(holds, a.clone(), b.clone()), Expr::binary(fails, a, b))
        };
        Some(match op {
            Op::Not => self.test(args[0]).opposite(),
            Op::And => self.test(args[0]).and(self.test(args[1])),
            Op::Or => self.test(args[0]).or(self.test(args[1])),
            Op::Xor => compared([self.test(args[0]).holds, self.test(args[1]).holds], "!=", "=="),
            Op::Eq | Op::Ne
                if self.dialect == Dialect::C && self.function.ty(args[0]).space().is_some() =>
            {
                let equal = compared(self.compared_pointers([args[0], args[1]]), "==", "!=");
                if op == Op::Eq { equal } else { equal.opposite() }
            }
            Op::Eq | Op::Ne => {
                let [a, b] = [args[0], args[1]].map(|arg| self.number(arg));
                let is_signed = a.1.is_signed()
                    && (b.1.is_signed() || self.function.as_constant(args[1]).is_some());
                let bits = self.function.ty(args[0]).bits();
                let is_plain = a.1.bits() == bits
                    && b.1.bits() == bits
                    && bits >= 32
                    && self.function.as_constant(args[1]).is_none();
                let sides = if is_plain {
                    [a.0, b.0]
                } else {
                    self.ordered([args[0], args[1]], is_signed).0
                };
                if op == Op::Eq { compared(sides, "==", "!=") } else { compared(sides, "!=", "==") }
            }
            Op::Ult | Op::Slt => {
                compared(self.ordered([args[0], args[1]], op == Op::Slt).0, "<", ">=")
            }
            Op::Ule | Op::Sle => {
                compared(self.ordered([args[0], args[1]], op == Op::Sle).0, "<=", ">")
            }
            _ => return self.float_test(op, args),
        })
    }
}

/// A condition whose opposite is only its negation.
pub(super) fn plain(holds: Expr) -> Test {
    Test::new(holds.clone(), holds.prefixed("!"))
}

/// Cuts a result that C has computed in more bits than its type has.
pub(super) fn narrowed((expr, own): Number, ty: Type, is_signed: bool) -> Number {
    let narrow = Scalar::of(ty, is_signed);
    if own.bits() > ty.bits() { (expr.cast(narrow), narrow) } else { (expr, own) }
}

/// Drops an integer cast that a conversion to `ty` makes needless.
pub(super) fn without_cast(expr: Expr, own: Scalar, ty: Scalar) -> Expr {
    match expr {
        Expr::Cast(name, inner)
            if own.bits() >= ty.bits()
                && ty != Scalar::Bool
                && !own.is_float()
                && name == own.name() =>
        {
            *inner
        }
        expr => expr,
    }
}
