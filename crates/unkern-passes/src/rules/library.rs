//! Rules that name OpenCL's built-in functions. Other passes cannot see into those, so they run last.

use std::f64::consts::TAU;

use unkern_ir::{Approximation, Bits, Build, Builtin, Emit, Flavour, Op, Type, Value};

use super::{Node, Rule, rule};
use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// Whether an op may become a built-in now.
fn is_due(e: &Editor, n: Node) -> Option<()> {
    let has_type = matches!(n.ty.bits(), 32 | 64);
    (e.context.is_last && e.function.kernel.is_some() && has_type).then_some(())
}

fn call(e: &mut Editor, function: Builtin, is_signed: bool, args: &[Value]) -> Value {
    let flavour = if is_signed { Flavour::Signed } else { Flavour::Plain };
    e.make(Op::Builtin { function, flavour }, e.ty(args[0]), args)
}

/// The operands of a commutative op of which one is a constant, that one last.
fn with_constant(e: &Editor, op: Op, value: Value) -> Option<(Value, Value)> {
    let node = e.node(value).filter(|node| node.op == op)?;
    node.both_ways().into_iter().find(|pair| e.bits(pair.1).is_some())
}

/// Whether a value is an op on these two operands, in either order.
fn has_operands(e: &Editor, op: Op, value: Value, (a, b): (Value, Value)) -> bool {
    e.binary(op, value).is_some_and(|found| found == (a, b) || found == (b, a))
}

pub(super) const RULES: &[Rule] = &[
    // `clamp` is undefined if its bounds cross, so they must be constants.
    rule("name_clamp", "smin smax umin umax fmin", |e, n| {
        is_due(e, n)?;
        let (inner, outer) = n.both_ways().into_iter().find(|pair| e.bits(pair.1).is_some())?;
        let opposite = match n.op {
            Op::Smin => Op::Smax,
            Op::Smax => Op::Smin,
            Op::Umin => Op::Umax,
            Op::Umax => Op::Umin,
            _ => Op::Fmax,
        };
        let (x, inner) = with_constant(e, opposite, inner)?;
        let (low, high) =
            if matches!(n.op, Op::Smax | Op::Umax) { (outer, inner) } else { (inner, outer) };
        let (is_signed, least, most) =
            (matches!(n.op, Op::Smin | Op::Smax), e.bits(low)?, e.bits(high)?);
        let is_ordered = match n.op {
            Op::Fmin => n.ty.real(least) < n.ty.real(most),
            _ if is_signed => n.ty.signed(least) < n.ty.signed(most),
            _ => least < most,
        };
        is_ordered.then(|| call(e, Builtin::Clamp, is_signed, &[x, low, high]))
    }),
    // NaN becomes the lower bound, so that must be zero.
    rule("name_saturation", "ftos ftou", |e, n| {
        let clamp = e.node(n.a).filter(|clamp| {
            matches!(clamp.op, Op::Builtin { function: Builtin::Clamp, .. }) && e.is(clamp.b, 0)
        })?;
        let most = clamp.ty.real(e.bits(clamp.c)?);
        let narrow = [Type::I8, Type::I16]
            .into_iter()
            .find(|narrow| narrow.mask() as f64 == most && narrow.bits() < n.ty.bits())?;
        let converted = e.ftou(narrow, clamp.a);
        Some(e.zext(n.ty, converted))
    }),
    // a ^ (m & (a ^ b)) and (a & ~m) | (b & m)
    rule("name_bitselect", "xor or of and", |e, n| {
        is_due(e, n)?;
        let (a, b, mask) = n.both_ways().into_iter().find_map(|(first, second)| {
            let masked = e.node(second).filter(|masked| masked.op == Op::And)?;
            masked.both_ways().into_iter().filter(|pair| e.bits(pair.1).is_none()).find_map(
                |(bits, mask)| {
                    if n.op == Op::Or {
                        let kept = e.node(first).filter(|kept| kept.op == Op::And)?;
                        let (a, _) = kept
                            .both_ways()
                            .into_iter()
                            .find(|pair| e.unary(Op::Not, pair.1) == Some(mask))?;
                        return Some((a, (bits, false), mask));
                    }
                    let flipped = e.unary(Op::Not, bits);
                    let both = e.node(flipped.unwrap_or(bits)).filter(|both| both.op == Op::Xor)?;
                    let (_, b) = both.both_ways().into_iter().find(|pair| pair.0 == first)?;
                    Some((first, (b, flipped.is_some()), mask))
                },
            )
        })?;
        let b = if b.1 { e.not(b.0) } else { b.0 };
        Some(call(e, Builtin::Bitselect, false, &[a, b, mask]))
    }),
    rule("upper_half_by_shift", "zext of high", |e, n| {
        let whole = e.unary(Op::High, n.a).filter(|&it| e.ty(it) == n.ty);
        is_due(e, n).and(whole).map(|it| e.make_by(Op::Lshr, it, (n.ty.bits() / 2).into()))
    }),
    rule("name_rotate", "funnel_right", |e, n| {
        is_due(e, n).filter(|()| n.a == n.b && e.bits(n.c).is_none())?;
        let zero = e.constant(e.ty(n.c), 0);
        let left = e.binary(Op::Sub, n.c).filter(|&(from, _)| {
            e.bits(from).is_some_and(|bits| bits % Bits::from(n.ty.bits()) == 0)
        });
        let left = left.map_or_else(|| e.sub(zero, n.c), |(_, left)| left);
        let left = e.resize(n.ty, left);
        Some(call(e, Builtin::Rotate, false, &[n.a, left]))
    }),
    rule("name_abs_diff", "sub of umax smax", |e, n| {
        is_due(e, n)?;
        let most = e.node(n.a).filter(|most| matches!(most.op, Op::Umax | Op::Smax))?;
        let least = if most.op == Op::Umax { Op::Umin } else { Op::Smin };
        has_operands(e, least, n.b, (most.a, most.b))
            .then(|| call(e, Builtin::AbsDiff, most.op == Op::Smax, &[most.a, most.b]))
    }),
    // (a >> 1) + (b >> 1) + (a & b & 1), and (a & b) + ((a ^ b) >> 1)
    rule("name_hadd", "add of and", |e, n| {
        is_due(e, n)?;
        let halved = |value| {
            e.node(value).filter(|half| matches!(half.op, Op::Ashr | Op::Lshr) && e.is(half.b, 1))
        };
        let short = n.both_ways().into_iter().find_map(|(shared, rest)| {
            let (pair, half) = (e.binary(Op::And, shared)?, halved(rest)?);
            has_operands(e, Op::Xor, half.a, pair).then_some((pair, half.op))
        });
        let (pair, shift) = short.or_else(|| {
            n.both_ways().into_iter().find_map(|(halves, carry)| {
                let (both, _) = e.by_constant(Op::And, carry).filter(|found| found.1 == 1)?;
                let [(a, 1), (b, 1)] =
                    Some(Linear::of(e, halves)).filter(|sum| sum.constant == 0)?.terms[..]
                else {
                    return None;
                };
                let (a, b) = (halved(a)?, halved(b)?);
                (a.op == b.op && has_operands(e, Op::And, both, (a.a, b.a)))
                    .then_some(((a.a, b.a), a.op))
            })
        })?;
        Some(call(e, Builtin::Hadd, shift == Op::Ashr, &[pair.0, pair.1]))
    }),
    // The cuts stay, as OpenCL leaves open what becomes of larger operands.
    rule("name_mul24", "mul of and ashr", |e, n| {
        is_due(e, n).filter(|()| n.ty == Type::I32)?;
        let is_signed = |factor| match e.by_constant(Op::Ashr, factor) {
            Some((raised, 8)) => {
                matches!(e.by_constant(Op::Shl, raised), Some((_, 8))).then_some(true)
            }
            _ => matches!(e.by_constant(Op::And, factor), Some((_, 0xff_ffff))).then_some(false),
        };
        let is_signed = is_signed(n.a).filter(|&first| is_signed(n.b) == Some(first))?;
        Some(call(e, Builtin::Mul24, is_signed, &[n.a, n.b]))
    }),
    rule("name_mad24", "add of builtin", |e, n| {
        n.both_ways().into_iter().find_map(|(product, addend)| {
            let product = e.node(product)?;
            let Op::Builtin { function: Builtin::Mul24, flavour } = product.op else { return None };
            Some(call(
                e,
                Builtin::Mad24,
                flavour == Flavour::Signed,
                &[product.a, product.b, addend],
            ))
        })
    }),
    // Not exact. The hardware takes its angles in turns.
    rule("name_native_angle", "approximate", |e, n| {
        let function = match n.op {
            Op::Approximate { function: Approximation::SinTurns } => Builtin::Sin,
            Op::Approximate { function: Approximation::CosTurns } => Builtin::Cos,
            _ => return None,
        };
        is_due(e, n).filter(|()| n.ty == Type::F32 && !e.context.is_exact)?;
        let (angle, scale) = with_constant(e, Op::Fmul, e.unary(Op::Fract, n.a).unwrap_or(n.a))?;
        e.is(scale, n.ty.rounded(1.0 / TAU))
            .then(|| e.make(Op::Builtin { function, flavour: Flavour::Native }, n.ty, &[angle]))
    }),
];
