//! Rules about logic and shifts.

use unkern_ir::{Bits, Build, Emit, Op, Type, Value};

use super::{Rule, rule};
use crate::analysis::known_bits::up_to;
use crate::edit::Editor;

/// A value that agrees with `value` in the `wanted` bits, and is simpler if possible.
pub(crate) fn only(e: &Editor, value: Value, wanted: Bits) -> Value {
    let Some(n) = e.node(value) else { return value };
    let reach = if n.op == Op::Add { up_to(wanted) } else { wanted };
    let kept = match n.op {
        Op::And if e.bits(n.b).is_some_and(|mask| wanted & !mask == 0) => n.a,
        Op::Or | Op::Xor | Op::Add if e.possible(n.b) & reach == 0 => n.a,
        Op::Or | Op::Xor | Op::Add if e.possible(n.a) & reach == 0 => n.b,
        Op::Zext | Op::Sext if wanted & !e.ty(n.a).mask() == 0 => {
            return e
                .unary(Op::Trunc, n.a)
                .filter(|&whole| e.ty(whole) == n.ty)
                .map_or(value, |x| only(e, x, wanted));
        }
        _ => return value,
    };
    unkern_ir::work::recurse(|| only(e, kept, wanted))
}

fn are_opposite(e: &Editor, a: Value, b: Value) -> bool {
    e.unary(Op::Not, a) == Some(b) || e.unary(Op::Not, b) == Some(a)
}

pub(super) const RULES: &[Rule] = &[
    rule("mask_keeps_all", "and of constant", |e, n| {
        (e.possible(n.a) & !e.bits(n.b)? == 0).then_some(n.a)
    }),
    rule("and_false", "and of constant", |e, n| (n.ty.is_bool() && e.is(n.b, 0)).then_some(n.b)),
    rule("mask_sets_all", "or of constant", |e, n| {
        (e.possible(n.a) & !e.bits(n.b)? == 0).then_some(n.b)
    }),
    rule("flip_all", "xor of constant", |e, n| e.is(n.b, Bits::MAX).then(|| e.not(n.a))),
    rule("flip_twice", "not of not", |e, n| e.unary(Op::Not, n.a)),
    rule("with_opposite", "and or xor of not", |e, n| {
        are_opposite(e, n.a, n.b)
            .then(|| e.constant(n.ty, if n.op == Op::And { 0 } else { Bits::MAX }))
    }),
    // x & (x & y) = x & y, x & (x | y) = x, and their duals.
    rule("absorb", "and or of and or", |e, n| {
        n.both_ways().into_iter().find_map(|(x, other)| {
            let inner = e.node(other).filter(|inner| matches!(inner.op, Op::And | Op::Or))?;
            (inner.a == x || inner.b == x).then_some(if inner.op == n.op { other } else { x })
        })
    }),
    // x ^ (x ^ y) = y, and x ^ (x & y) = x & ~y: how `else` is made from the saved mask.
    rule("flip_part", "xor of xor and", |e, n| {
        let (x, op, y) = n.both_ways().into_iter().find_map(|(x, other)| {
            let inner = e
                .node(other)
                .filter(|inner| inner.op == Op::Xor || (inner.op == Op::And && n.ty.is_bool()))?;
            inner.both_ways().into_iter().find(|pair| pair.0 == x).map(|pair| (x, inner.op, pair.1))
        })?;
        if op == Op::Xor {
            return Some(y);
        }
        let rest = e.not(y);
        Some(e.and(x, rest))
    }),
    rule("unmasked_operand", "and of constant", |e, n| {
        let simpler = only(e, n.a, e.bits(n.b)?);
        (simpler != n.a).then(|| n.with(e, simpler, n.b))
    }),
    rule("count_wraps", "shl lshr ashr", |e, n| {
        let wanted = Some(n.ty.bits()).filter(|bits| bits.is_power_of_two())? - 1;
        let count = match e.bits(n.b) {
            Some(count) if count <= wanted.into() && e.ty(n.b) == Type::I32 => return None,
            Some(count) => e.word(count as u32 & wanted),
            None => only(e, n.b, wanted.into()),
        };
        (count != n.b).then(|| n.with(e, n.a, count))
    }),
    rule("bits_shifted_out", "shl lshr ashr of and or xor add zext sext", |e, n| {
        let count = e.bits(n.b)? as u32 % n.ty.bits();
        let simpler = only(
            e,
            n.a,
            if n.op == Op::Shl { n.ty.mask() >> count } else { n.ty.wrap(Bits::MAX << count) },
        );
        (simpler != n.a).then(|| n.with(e, simpler, n.b))
    }),
    rule("shift_twice", "shl lshr ashr of shl lshr ashr", |e, n| {
        let ((x, first), width) = (e.by_constant(n.op, n.a)?, Bits::from(n.ty.bits()));
        let total = first % width + e.bits(n.b)? % width;
        (total < width || n.op == Op::Ashr).then(|| e.make_by(n.op, x, total.min(width - 1)))
    }),
    // (x << a) >> b is a field of x.
    rule("shift_there_and_back", "lshr of shl", |e, n| {
        let ((x, left), right) = (e.by_constant(Op::Shl, n.a)?, e.bits(n.b)?);
        (left <= right && right < n.ty.bits().into()).then(|| {
            let moved = e.make_by(Op::Lshr, x, right - left);
            e.make_by(Op::And, moved, n.ty.mask() >> right)
        })
    }),
    // (x & m) >> k keeps the mask small, and may make it needless.
    rule("shift_before_mask", "lshr of and", |e, n| {
        let ((x, mask), count) =
            (e.by_constant(Op::And, n.a).filter(|_| e.context.is_last)?, e.bits(n.b)?);
        let moved = e.lshr(x, n.b);
        Some(e.make_by(Op::And, moved, mask >> (count % Bits::from(n.ty.bits()))))
    }),
    // (x ^ c) >> k shifts x by itself, where that undoes a shift to the left.
    rule("shift_before_flip", "lshr of xor", |e, n| {
        let ((x, bits), count) = (e.by_constant(Op::Xor, n.a)?, e.bits(n.b)?);
        e.by_constant(Op::Shl, x).filter(|&(_, left)| left == count)?;
        let moved = e.lshr(x, n.b);
        Some(e.make_by(Op::Xor, moved, bits >> (count % Bits::from(n.ty.bits()))))
    }),
    rule("shift_without_sign", "ashr", |e, n| {
        (e.possible(n.a) & n.ty.sign_bit() == 0).then(|| e.lshr(n.a, n.b))
    }),
    rule("funnel_by_zero", "funnel_right", |e, n| {
        (e.bits(n.c)? % Bits::from(n.ty.bits()) == 0).then_some(n.b)
    }),
];
