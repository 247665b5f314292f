//! LLVM's intrinsics on numbers, which both LLVM IR and the SPIR-V that LLVM writes call by name.

use crate::{
    Build, Builtin, Checked, Emit, FloatCondition, Keyword, Op, Rounding, Type, Value, Values,
};

/// A name without the types that end it.
pub fn stem(name: &str) -> String {
    let is_type = |part: &str| {
        part == "bf16"
            || part.starts_with(['i', 'f', 'p', 'v'])
                && part[1..].starts_with(|it: char| it.is_ascii_digit())
    };
    let name =
        name.strip_prefix("experimental.").filter(|it| it.starts_with("vector.")).unwrap_or(name);
    name.split('.')
        .filter(|&part| part != "v2")
        .take_while(|part| !is_type(part))
        .collect::<Vec<_>>()
        .join(".")
}

fn plain_op(name: &str) -> Option<Op> {
    use Op::*;
    Some(match name {
        "ctpop" => Popcount,
        "ctlz" => Clz,
        "cttz" => Ctz,
        "bitreverse" => ReverseBits,
        "minnum" | "minimumnum" => Fmin,
        "maxnum" | "maximumnum" => Fmax,
        "floor" => Round { rounding: Rounding::Down },
        "ceil" => Round { rounding: Rounding::Up },
        "trunc" => Round { rounding: Rounding::Zero },
        "rint" | "nearbyint" | "roundeven" => Round { rounding: Rounding::Nearest },
        "is.fpclass" => Fclass,
        "fptosi.sat" => Ftos,
        "fptoui.sat" => Ftou,
        _ => {
            let same = [
                Abs, Smin, Smax, Umin, Umax, SaddSat, UaddSat, SsubSat, UsubSat, Sqrt, Fabs,
                Copysign, Fma, Ldexp,
            ];
            return same.into_iter().find(|op| op.name() == name.replace('.', "_"));
        }
    })
}

impl Checked<'_> {
    /// `name` is a [`stem`], and a vector is a list of scalars. `None` if there is no such intrinsic.
    pub fn llvm_intrinsic(
        &mut self,
        name: &str,
        operands: &[Values],
        results: &[Type],
    ) -> Option<Values> {
        let lanes = operands.first().filter(|_| !operands.iter().any(Values::is_empty))?.len();
        let at = |lane: usize| operands.iter().map(|it| it[lane % it.len()]).collect::<Values>();
        if results.len() == 2 * lanes {
            let pairs =
                (0..lanes).map(|lane| self.pair(name, &at(lane))).collect::<Option<Vec<_>>>()?;
            return Some(pairs.iter().map(|it| it.0).chain(pairs.iter().map(|it| it.1)).collect());
        }
        results
            .iter()
            .enumerate()
            .map(|(lane, &ty)| self.element(name, &at(lane), ty))
            .collect::<Option<Values>>()
            .filter(|it| it.len() == lanes)
    }

    /// An element of an intrinsic that has two results.
    fn pair(&mut self, name: &str, operands: &[Value]) -> Option<(Value, Value)> {
        let (a, ty) = (operands[0], self.type_of(operands[0]));
        let zero = self.constant(ty, 0);
        let (operation, b) = match (name, operands) {
            ("frexp", [_]) => {
                return Some((self.frexp_mantissa(a), self.frexp_exponent(a)));
            }
            ("sincos", [_]) => {
                return Some((
                    self.library(Builtin::Sin, operands),
                    self.library(Builtin::Cos, operands),
                ));
            }
            ("modf", [_]) => {
                let whole = self.round(Rounding::Zero, a);
                let (rest, is_whole) =
                    (self.fsub(a, whole), self.fcmp(FloatCondition::Oeq, a, whole));
                let rest = self.select(is_whole, zero, rest);
                return Some((self.copysign(rest, a), whole));
            }
            (_, &[_, b]) => (name.strip_suffix(".with.overflow")?, b),
            _ => return None,
        };
        let op = [Op::Add, Op::Sub, Op::Mul]
            .into_iter()
            .find(|op| Some(op.name()) == operation.get(1..))?;
        let wrapped = self.binary(op, a, b);
        let overflows = match operation {
            "uadd" => self.ult(wrapped, a),
            "usub" => self.ult(a, b),
            "sadd" | "ssub" => {
                let grows = if op == Op::Add { self.slt(zero, b) } else { self.slt(b, zero) };
                let has_grown = self.slt(a, wrapped);
                self.xor(grows, has_grown)
            }
            _ if ty.bits() > 64 => self.wide_product_overflows(operation == "smul", a, b, wrapped),
            "umul" => {
                let high = self.umul_high(a, b);
                self.ne(high, zero)
            }
            _ => {
                let (high, sign) = (
                    self.smul_high(a, b),
                    self.by_constant(Op::Ashr, wrapped, (ty.bits() - 1).into()),
                );
                self.ne(high, sign)
            }
        };
        Some((wrapped, overflows))
    }

    /// Whether `|a|` is more than the limit of the product's magnitude divided by `|b|`.
    fn wide_product_overflows(
        &mut self,
        is_signed: bool,
        mut a: Value,
        mut b: Value,
        wrapped: Value,
    ) -> Value {
        let ty = self.type_of(wrapped);
        let mut limit = self.constant(ty, u128::MAX);
        if is_signed {
            let signs = self.xor(a, b);
            let is_negative = self.by_constant(Op::Lshr, signs, (ty.bits() - 1).into());
            limit = self.by_constant(Op::Add, is_negative, ty.mask() >> 1);
            [a, b] = [a, b].map(|it| self.abs(it));
        }
        let divisor = self.by_constant(Op::Umax, b, 1);
        let most = self.udiv(limit, divisor);
        let zero = self.constant(ty, 0);
        let (exceeds, counts) = (self.ult(most, a), self.ne(b, zero));
        self.and(exceeds, counts)
    }

    fn element(&mut self, name: &str, operands: &[Value], ty: Type) -> Option<Value> {
        if let Some(op) = plain_op(name) {
            let operands = operands.get(..op.info().operands.len())?;
            return Some(match (op, operands) {
                (Op::Smin | Op::Smax | Op::Umin | Op::Umax, &[a, b]) => self.binary(op, a, b),
                (Op::Ldexp, &[a, power]) => {
                    let power = self.resized(power, Type::I32, true);
                    self.ldexp(a, power)
                }
                _ => self.emit(op, operands, &[ty])[0],
            });
        }
        Some(match (name, operands) {
            ("minimum" | "maximum", &[a, b]) => {
                let chosen = if name == "minimum" { self.fmin(a, b) } else { self.fmax(a, b) };
                let (has_nan, nan) = (self.fcmp(FloatCondition::Uno, a, b), self.fadd(a, b));
                self.select(has_nan, nan, chosen)
            }
            ("powi", &[a, power]) => {
                let power = self.resized(power, Type::I32, true);
                self.library(Builtin::Pown, &[a, power])
            }
            ("lround" | "llround" | "lrint" | "llrint", &[a]) => {
                let whole = if name.ends_with("rint") {
                    self.round(Rounding::Nearest, a)
                } else {
                    self.library(Builtin::Round, operands)
                };
                self.ftos(ty, whole)
            }
            ("scmp" | "ucmp", &[a, b]) => {
                let less = if name == "scmp" { "slt" } else { "ult" };
                let (above, below) = (self.compare(less, b, a)?, self.compare(less, a, b)?);
                let [above, below] = [above, below].map(|it| self.zext(ty, it));
                self.sub(above, below)
            }
            ("bswap", &[a]) => {
                let last = u128::from(ty.bytes() - 1);
                let byte = |this: &mut Self, index: u128| {
                    let low = this.by_constant(Op::Lshr, a, index * 8);
                    let low = this.by_constant(Op::And, low, 0xff);
                    this.by_constant(Op::Shl, low, (last - index) * 8)
                };
                let first = byte(self, 0);
                (1..=last).fold(first, |so_far, index| {
                    let next = byte(self, index);
                    self.or(so_far, next)
                })
            }
            ("fshl" | "fshr", &[high, low, count]) => self.funnel(name == "fshl", high, low, count),
            ("ptrmask", &[pointer, mask]) => {
                let (address, mask) =
                    (self.ptr_to_int(pointer), self.resized(mask, ty.int(), true));
                let masked = self.and(address, mask);
                let distance = self.sub(masked, address);
                self.ptr_add(pointer, distance)
            }
            ("convert.from.fp16", &[bits]) => {
                let half = self.bitcast(Type::F16, bits);
                self.fconvert(ty, half)
            }
            ("convert.to.fp16", &[a]) => {
                let half = self.fconvert(Type::F16, a);
                self.bitcast(ty, half)
            }
            _ => self.library(Builtin::from_name(name).filter(|_| ty.is_float())?, operands),
        })
    }

    fn funnel(&mut self, is_left: bool, high: Value, low: Value, count: Value) -> Value {
        let bits = self.type_of(high).bits();
        let known =
            self.function().as_constant(count).map(|count| (count % u128::from(bits)) as u32);
        if matches!(bits, 8 | 16 | 32 | 64)
            && (!is_left || high == low || known.is_some_and(|it| it > 0))
        {
            let mut count = self.resized(count, Type::I32, false);
            if is_left {
                let whole = self.word(bits);
                count = self.sub(whole, count);
            }
            return self.funnel_right(high, low, count);
        }
        let count = self.by_constant(Op::Urem, count, bits.into());
        let (count, last) = (self.resized(count, Type::I32, false), self.word(bits - 1));
        let rest = self.sub(last, count);
        let (high, low) = match is_left {
            true => (high, self.by_constant(Op::Lshr, low, 1)),
            false => (self.by_constant(Op::Shl, high, 1), low),
        };
        let (left, right) = if is_left { (count, rest) } else { (rest, count) };
        let (high, low) = (self.shl(high, left), self.lshr(low, right));
        self.or(high, low)
    }
}
