//! Rules that give a few ops back the name that the source had for them.

use unkern_ir::work::recurse;
use unkern_ir::{Approximation, Bits, Build, Emit, FloatCondition, Op, Type, Value};

use super::{Rule, rule};
use crate::analysis::linear::Linear;
use crate::edit::Editor;

const RECIPROCAL: Op = Op::Approximate { function: Approximation::Reciprocal };

fn is_negation(e: &Editor, value: Value, of: Value) -> bool {
    e.binary(Op::Sub, value).is_some_and(|(zero, x)| e.is(zero, 0) && x == of)
}

fn is_sign_of(e: &Editor, sign: Value, of: Value) -> bool {
    let ty = e.ty(of);
    // Setting low bits leaves the sign alone.
    let before = e
        .by_constant(Op::Or, of)
        .filter(|found| found.1 < ty.sign_bit())
        .map_or(of, |found| found.0);
    e.by_constant(Op::Ashr, sign)
        .is_some_and(|(x, count)| [of, before].contains(&x) && count == Bits::from(ty.bits() - 1))
}

/// How many of a value's top bits are surely equal.
fn sign_bits(e: &Editor, value: Value) -> u32 {
    let ty = e.ty(value);
    let zeros = e.possible(value).leading_zeros() - (Bits::BITS - ty.bits());
    zeros.max(match e.node(value).map(|n| (n.op, n, e.bits(n.b))) {
        Some((Op::Ashr, n, Some(count))) => {
            recurse(|| sign_bits(e, n.a)) + count as u32 % ty.bits()
        }
        Some((Op::Sext, n, _)) => ty.bits() - e.ty(n.a).bits() + 1,
        _ => 1,
    })
}

/// `x` and `k`, if a value is `x + (x < 0 ? 2^k - 1 : 0)`.
fn biased(e: &Editor, value: Value) -> Option<(Value, Bits)> {
    let width = Bits::from(e.ty(value).bits());
    e.node(value).filter(|n| n.op == Op::Add)?.both_ways().into_iter().find_map(|(x, bias)| {
        let (sign, count) = e.by_constant(Op::Lshr, bias)?;
        (is_sign_of(e, sign, x) || (sign == x && count == width - 1)).then_some((x, width - count))
    })
}

/// The operand of a count of zeros that gives all ones for zero, as the hardware's does.
fn counted_by(e: &Editor, op: Op, value: Value) -> Option<Value> {
    let choice = e.choice(value).filter(|choice| e.is(choice.b, Bits::MAX))?;
    e.unary(op, choice.c).filter(|&it| e.by_constant(Op::Eq, choice.a) == Some((it, 0)))
}

/// The number whose product with an odd one is 1.
fn inverse(ty: Type, odd: Bits) -> Bits {
    let closer = |guess: Bits, _| guess.wrapping_mul(2_u128.wrapping_sub(odd.wrapping_mul(guess)));
    ty.wrap((0..6).fold(odd, closer))
}

pub(super) const RULES: &[Rule] = &[
    // A product with the inverse of a divisor's odd part maps its multiples to the lowest numbers,
    // or with a sign to those around zero. The rotation makes all that lack its twos large.
    rule("divisibility", "ult of mul add funnel_right", |e, n| {
        let (ty, count) = (e.ty(n.a), e.bits(n.b)?);
        let turn = e.node(n.a).filter(|it| it.op == Op::FunnelRight && it.a == it.b);
        let (sum, twos) = turn.map_or(Some((n.a, 0)), |it| Some((it.a, e.bits(it.c)?)))?;
        let (product, bias) = e.by_constant(Op::Add, sum).unwrap_or((sum, 0));
        let (x, factor) = e.by_constant(Op::Mul, product).filter(|it| it.1 % 2 == 1)?;
        (twos < ty.bits().into() && ty.bits() <= 64).then_some(())?;
        let divisor = inverse(ty, factor) << twos;
        (inverse(ty, factor) > 1 && divisor < ty.sign_bit()).then_some(())?;
        let each_side = (ty.sign_bit() - 1) / divisor;
        let op = match (bias, count) {
            (0, _) if count == ty.mask() / divisor + 1 => Op::Urem,
            _ if (bias, count) == (each_side << twos, 2 * each_side + 1) => Op::Srem,
            _ => return None,
        };
        let (remainder, zero) = (e.make_by(op, x, divisor), e.constant(ty, 0));
        Some(e.eq(remainder, zero))
    }),
    rule("zeros_of_both_halves", "umin of umin", |e, n| {
        let width = Bits::from(n.ty.bits());
        let both = e.node(n.a).filter(|it| it.op == Op::Umin && width == 32 && e.is(n.b, 64))?;
        let (op, near, far) = both.both_ways().into_iter().find_map(|(near, far)| {
            let (far, _) = e.by_constant(Op::UaddSat, far).filter(|it| it.1 == width)?;
            let halves = |op| Some((op, counted_by(e, op, near)?, counted_by(e, op, far)?));
            halves(Op::Clz).or(halves(Op::Ctz))
        })?;
        let whole = if op == Op::Clz { e.join(far, near) } else { e.join(near, far) };
        let zeros = e.make(op, Type::I64, &[whole]);
        Some(e.trunc(n.ty, zeros))
    }),
    rule("absolute_by_maximum", "smax of sub", |e, n| {
        let (x, _) = n.both_ways().into_iter().find(|&(x, negated)| is_negation(e, negated, x))?;
        Some(e.abs(x))
    }),
    // (x + s) ^ s and (x ^ s) - s, with s the sign of x.
    rule("absolute_by_sign", "xor sub of ashr", |e, n| {
        let inner_op = if n.op == Op::Xor { Op::Add } else { Op::Xor };
        let x = n.both_ways().into_iter().take(if n.op == Op::Xor { 2 } else { 1 }).find_map(
            |(inner, sign)| {
                let pairs = e.node(inner).filter(|inner| inner.op == inner_op)?.both_ways();
                pairs.into_iter().find(|&(x, other)| other == sign && is_sign_of(e, sign, x))
            },
        )?;
        Some(e.abs(x.0))
    }),
    rule("sign_of_both_halves", "sext of ashr", |e, n| {
        let (upper, _) =
            e.by_constant(Op::Ashr, n.a).filter(|&(upper, _)| is_sign_of(e, n.a, upper))?;
        let whole = e.unary(Op::High, upper).filter(|&whole| e.ty(whole) == n.ty)?;
        Some(e.make_by(Op::Ashr, whole, Bits::from(n.ty.bits() - 1)))
    }),
    // n - n / d * d, with the product in any form.
    rule("remainder", "add sub of mul shl", |e, n| {
        let is_quotient = |value| e.node(value).filter(|q| matches!(q.op, Op::Udiv | Op::Sdiv));
        let (x, quotient) = n
            .both_ways()
            .into_iter()
            .take(if n.op == Op::Add { 2 } else { 1 })
            .find_map(|(x, product)| {
                let product =
                    e.node(product).filter(|product| matches!(product.op, Op::Mul | Op::Shl))?;
                product.both_ways().into_iter().find_map(|(quotient, factor)| {
                    let quotient = is_quotient(quotient).filter(|quotient| quotient.a == x)?;
                    let scale = e
                        .bits(factor)
                        .map(|bits| if product.op == Op::Shl { 1 << (bits % 64) } else { bits });
                    let taken = scale.map(|scale| {
                        n.ty.wrap(if n.op == Op::Add { scale.wrapping_neg() } else { scale })
                    });
                    let is_divisor = taken.map_or(
                        (n.op, product.op, factor) == (Op::Sub, Op::Mul, quotient.b),
                        |taken| e.is(quotient.b, taken),
                    );
                    is_divisor.then_some((x, quotient))
                })
            })?;
        Some(e.make(
            if quotient.op == Op::Udiv { Op::Urem } else { Op::Srem },
            n.ty,
            &[x, quotient.b],
        ))
    }),
    rule("signed_division_by_power", "ashr of add", |e, n| {
        let (x, power) = biased(e, n.a)
            .filter(|&(_, power)| e.is(n.b, power) && power + 1 < n.ty.bits().into())?;
        Some(e.make_by(Op::Sdiv, x, 1 << power))
    }),
    rule("signed_remainder_by_power", "sub of and", |e, n| {
        let (sum, mask) = e.by_constant(Op::And, n.b)?;
        let (x, power) = biased(e, sum).filter(|&(x, power)| {
            x == n.a && mask == n.ty.wrap(Bits::MAX << power) && power + 1 < n.ty.bits().into()
        })?;
        Some(e.make_by(Op::Srem, x, 1 << power))
    }),
    // A 24-bit multiply extends operands that often fit anyway.
    rule("sign_is_already_there", "ashr of shl", |e, n| {
        let (x, count) = e.by_constant(Op::Shl, n.a).filter(|&(_, count)| e.is(n.b, count))?;
        (Bits::from(sign_bits(e, x)) > count).then_some(x)
    }),
    // ((x << k) >> 31) & c picks c by one bit of x.
    rule("mask_from_bit", "and of ashr", |e, n| {
        let top = Bits::from(n.ty.bits() - 1);
        let (moved, _) = e
            .by_constant(Op::Ashr, n.a)
            .filter(|&(_, count)| count == top && e.bits(n.b).is_some())?;
        let (x, count) = e.by_constant(Op::Shl, moved).filter(|&(_, count)| count <= top)?;
        let (bit, zero) = (e.make_by(Op::And, x, 1 << (top - count)), e.constant(n.ty, 0));
        let is_clear = e.eq(bit, zero);
        Some(e.select(is_clear, zero, n.b))
    }),
    rule("narrow_an_upper_test", "eq of join", |e, n| {
        let (_, high) = e.binary(Op::Join, n.a).filter(|&(low, _)| e.is(low, 0) && e.is(n.b, 0))?;
        let zero = e.constant(e.ty(high), 0);
        Some(e.eq(high, zero))
    }),
    rule("scale_twice", "shl mul of mul shl", |e, n| {
        let inner = e
            .node(n.a)
            .filter(|inner| inner.op != n.op && matches!(inner.op, Op::Mul | Op::Shl))?;
        let [a, b] = [n, inner].map(|node| {
            e.bits(node.b).map(|bits| if node.op == Op::Shl { 1 << (bits % 64) } else { bits })
        });
        let factor = Some(a?.wrapping_mul(b?)).filter(|&factor| factor < 1 << 20)?;
        Some(e.make_by(Op::Mul, inner.a, factor))
    }),
    rule("leading_zeros_of_zero", "umin", |e, n| {
        let counted = |op| Some((op, counted_by(e, op, n.a)?));
        let (op, x) = counted(Op::Clz).or(counted(Op::Ctz))?;
        e.is(n.b, n.ty.bits().into()).then(|| e.make(op, n.ty, &[x]))
    }),
    rule("copy_sign_bit", "bitcast of or", |e, n| {
        let both = e.node(n.a).filter(|both| n.ty.is_float() && both.op == Op::Or)?;
        let (magnitude, sign) = both.both_ways().into_iter().find_map(|(low, top)| {
            let magnitude =
                e.by_constant(Op::And, low).filter(|found| found.1 == n.ty.sign_bit() - 1)?.0;
            Some((
                magnitude,
                e.by_constant(Op::And, top).filter(|found| found.1 == n.ty.sign_bit())?.0,
            ))
        })?;
        let [magnitude, sign] = [magnitude, sign].map(|bits| e.bitcast(n.ty, bits));
        Some(e.copysign(magnitude, sign))
    }),
    // The upper half is exact as a double, so the sum rounds once.
    rule("convert_in_halves", "fadd of ldexp", |e, n| {
        let (op, low, high) = n.both_ways().into_iter().filter(|_| n.ty == Type::F64).find_map(
            |(upper, lower)| {
                let upper =
                    e.node(e.by_constant(Op::Ldexp, upper).filter(|found| found.1 == 32)?.0)?;
                let low = e.unary(Op::Uitof, lower)?;
                (matches!(upper.op, Op::Uitof | Op::Sitof)
                    && [low, upper.a].map(|half| e.ty(half)) == [Type::I32; 2])
                    .then_some((upper.op, low, upper.a))
            },
        )?;
        let whole = e.join(low, high);
        Some(e.make(op, n.ty, &[whole]))
    }),
    // Not exact. ldexp(mantissa(a) * rcp(mantissa(b)), exponent(a) - exponent(b)) is OpenCL's a / b.
    rule("divide_mantissas", "ldexp", |e, n| {
        let product =
            e.node(n.a).filter(|product| product.op == Op::Fmul && !e.context.is_exact)?;
        let (above, b) = product.both_ways().into_iter().find_map(|(above, below)| {
            Some((above, e.unary(Op::FrexpMantissa, e.unary(RECIPROCAL, below)?)?))
        })?;
        let (mut exponent, lowered) = (Linear::of(e, n.b), e.frexp_exponent(b));
        exponent.add(lowered, 1);
        let a = match (e.unary(Op::FrexpMantissa, above), &exponent.terms[..]) {
            (Some(a), &[(raised, 1)])
                if exponent.constant == 0 && e.unary(Op::FrexpExponent, raised) == Some(a) =>
            {
                a
            }
            (None, []) if e.bits(above).is_some() => {
                let power = e.constant(Type::I32, exponent.constant);
                Some(e.ldexp(above, power)).filter(|&a| {
                    e.bits(a).is_some_and(|bits| (n.ty.real(bits) as f32).is_normal())
                })?
            }
            _ => return None,
        };
        Some(e.fdiv(a, b))
    }),
    // Not exact. s * (a * rcp(b * s)), where s scales a huge b down, is a / b without denormals.
    rule("divide_scaled", "fmul of select masked", |e, n| {
        let (a, b) = n
            .both_ways()
            .into_iter()
            .filter(|_| !e.context.is_exact && e.function.floats.flushes(n.ty))
            .find_map(|(scale, rest)| {
                let choice = e
                    .choice(scale)
                    .filter(|choice| e.is(choice.b, 0x2f80_0000) && e.is(choice.c, 0x3f80_0000))?;
                let (limit, size) =
                    e.binary(Op::Fcmp { condition: FloatCondition::Olt }, choice.a)?;
                let b = e.unary(Op::Fabs, size).filter(|_| e.is(limit, 0x6f80_0000))?;
                e.node(rest).filter(|rest| rest.op == Op::Fmul)?.both_ways().into_iter().find_map(
                    |(a, below)| {
                        let scaled = e
                            .node(e.unary(RECIPROCAL, below)?)
                            .filter(|scaled| scaled.op == Op::Fmul)?;
                        scaled.both_ways().contains(&(b, scale)).then_some((a, b))
                    },
                )
            })?;
        Some(e.fdiv(a, b))
    }),
];
