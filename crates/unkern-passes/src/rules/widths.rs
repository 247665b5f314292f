//! Rules about widening, narrowing, and the halves of 64-bit values.

use unkern_ir::{Bits, Build, Emit, Op, Type, Value};

use super::bits::only;
use super::{Rule, rule};
use crate::edit::Editor;

/// Whether `high` is all copies of the sign of `low`.
pub(crate) fn is_sign_of(e: &Editor, high: Value, low: Value) -> bool {
    let top = Bits::from(e.ty(low).bits() - 1);
    let has_no_sign = |part| e.possible(part) & e.ty(low).sign_bit() == 0;
    let parts = e.node(low).filter(|n| n.op == Op::Or).map(|n| n.both_ways());
    let is_from =
        |(signed, rest)| has_no_sign(rest) && e.by_constant(Op::Ashr, high) == Some((signed, top));
    if parts.is_some_and(|parts| parts.into_iter().any(is_from)) {
        return true;
    }
    let unshifted = e.by_constant(Op::Ashr, low).map_or(low, |(x, _)| x);
    e.by_constant(Op::Ashr, high) == Some((unshifted, top))
}

pub(super) const RULES: &[Rule] = &[
    // A 64-bit value travels as two registers. Rejoining its own halves gives it back.
    rule("rejoin_halves", "join of high trunc", |e, n| {
        let whole =
            e.unary(Op::High, n.b).or(e.unary(Op::Trunc, n.a)).filter(|&x| e.ty(x) == n.ty)?;
        (e.low(whole) == n.a && e.high(whole) == n.b).then_some(whole)
    }),
    rule("join_with_zero", "join of constant", |e, n| e.is(n.b, 0).then(|| e.zext(n.ty, n.a))),
    rule("join_with_sign", "join of ashr", |e, n| {
        is_sign_of(e, n.b, n.a).then(|| e.sext(n.ty, n.a))
    }),
    // A choice between two doubles needs no instruction for the half in which they agree.
    rule("choose_whole_constant", "join of select", |e, n| {
        let choice = e
            .choice(n.b)
            .filter(|it| [n.a, it.b, it.c].iter().all(|&part| e.bits(part).is_some()))?;
        let (yes, no) = (e.join(n.a, choice.b), e.join(n.a, choice.c));
        Some(e.select(choice.a, yes, no))
    }),
    rule("upper_half", "high of join sext", |e, n| {
        let whole = e.node(n.a)?;
        match whole.op {
            Op::Join => Some(whole.b),
            Op::Sext if e.ty(whole.a) == n.ty => {
                Some(e.make_by(Op::Ashr, whole.a, Bits::from(n.ty.bits() - 1)))
            }
            _ => None,
        }
    }),
    rule("shift_to_upper_half", "trunc of lshr ashr", |e, n| {
        let (whole, count) = e.by_constant(Op::Lshr, n.a).or(e.by_constant(Op::Ashr, n.a))?;
        (e.ty(whole) == n.ty.double() && count == n.ty.bits().into()).then(|| e.high(whole))
    }),
    rule("narrow_a_resize", "trunc of zext sext trunc join", |e, n| {
        let inner = e
            .node(n.a)
            .filter(|inner| matches!(inner.op, Op::Zext | Op::Sext | Op::Trunc | Op::Join))?;
        let from = e.ty(inner.a);
        if from.is_int() && from.bits() >= n.ty.bits() {
            return Some(e.resize(n.ty, inner.a));
        }
        (inner.op != Op::Join).then(|| e.make(inner.op, n.ty, &[inner.a]))
    }),
    rule("bits_cut_off", "trunc of and or xor add zext sext", |e, n| {
        let simpler = only(e, n.a, n.ty.mask());
        (simpler != n.a).then(|| e.trunc(n.ty, simpler))
    }),
    rule("funnel_of_one_value", "funnel_right", |e, n| {
        let whole =
            e.unary(Op::High, n.a).filter(|&whole| e.unary(Op::Trunc, n.b) == Some(whole))?;
        let moved = e.make_by(Op::Lshr, whole, e.bits(n.c)? % Bits::from(n.ty.bits()));
        Some(e.trunc(n.ty, moved))
    }),
    rule("shift_by_half", "shl lshr", |e, n| {
        let half =
            Some(n.ty.half()).filter(|half| n.ty == Type::I64 && e.is(n.b, half.bits().into()))?;
        let zero = e.constant(half, 0);
        let (low, high) = if n.op == Op::Shl { (zero, e.low(n.a)) } else { (e.high(n.a), zero) };
        Some(e.join(low, high))
    }),
    // {0, h} | l is {l, h}.
    rule("fill_lower_half", "or add xor of join", |e, n| {
        let (high, rest) = n.both_ways().into_iter().find_map(|(upper, rest)| {
            let (low, high) = e.binary(Op::Join, upper)?;
            (e.is(low, 0) && e.possible(rest) <= n.ty.half().mask()).then_some((high, rest))
        })?;
        let low = e.low(rest);
        Some(e.join(low, high))
    }),
    rule("count_both_halves", "add of popcount", |e, n| {
        let is_upper = |x| {
            let parts = e.binary(Op::And, x).map_or([x, x], <[Value; 2]>::from);
            parts.into_iter().all(|part| e.unary(Op::High, part).is_some())
        };
        let (a, b) = (e.unary(Op::Popcount, n.a)?, e.unary(Op::Popcount, n.b)?);
        let (low, high) =
            [(a, b), (b, a)].into_iter().find(|it| n.ty == Type::I32 && is_upper(it.1))?;
        let whole = e.join(low, high);
        let count = e.popcount(whole);
        Some(e.low(count))
    }),
    rule("widen_twice", "zext sext of zext sext", |e, n| {
        let inner = e.node(n.a).filter(|inner| inner.op == n.op || inner.op == Op::Zext)?;
        let keeps_sign = inner.op == n.op || e.ty(inner.a).bits() < inner.ty.bits();
        keeps_sign.then(|| e.make(inner.op, n.ty, &[inner.a]))
    }),
    rule("widen_what_fitted", "zext of trunc", |e, n| {
        let whole = e.unary(Op::Trunc, n.a)?;
        (e.possible(whole) <= e.ty(n.a).mask()).then(|| e.resize(n.ty, whole))
    }),
    rule("widen_without_sign", "sext", |e, n| {
        (e.possible(n.a) & e.ty(n.a).sign_bit() == 0).then(|| e.zext(n.ty, n.a))
    }),
    // (x << 24) >> 24 with the sign is a signed byte.
    rule("signed_field", "ashr of shl", |e, n| {
        let ((x, left), right) = (e.by_constant(Op::Shl, n.a)?, e.bits(n.b)?);
        let kept =
            n.ty.bits().checked_sub(left as u32).filter(|bits| matches!(bits, 8 | 16 | 32))?;
        (left == right && left > 0).then(|| {
            let narrow = e.trunc(Type::integer(kept), x);
            e.sext(n.ty, narrow)
        })
    }),
    // {0, i} >> 30 is how compilers write (long)i * 4.
    rule("scale_from_upper_half", "ashr lshr of join", |e, n| {
        let (_, index) = e.binary(Op::Join, n.a).filter(|&(low, _)| e.is(low, 0))?;
        let left = Bits::from(n.ty.bits() / 2).checked_sub(e.bits(n.b)?)?;
        let wide = if n.op == Op::Ashr { e.sext(n.ty, index) } else { e.zext(n.ty, index) };
        Some(e.make_by(Op::Shl, wide, left))
    }),
    rule("cast_back", "bitcast", |e, n| {
        if e.ty(n.a) == n.ty {
            Some(n.a)
        } else {
            e.unary(Op::Bitcast, n.a).filter(|&x| e.ty(x) == n.ty)
        }
    }),
    rule("address_back", "ptr_to_int", |e, n| e.unary(Op::IntToPtr, n.a)),
];
