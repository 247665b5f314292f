//! Rules about floats.

use unkern_ir::{Approximation, Build, Op, Value};

use super::{Rule, rule};
use crate::edit::Editor;

/// How many ops deep the estimate of a division may be.
const NEWTON_DEPTH: u32 = 16;

/// Whether a value is a few steps of Newton's method toward `numerator / denominator`.
fn is_quotient_estimate(e: &Editor, value: Value, denominator: Value, numerator: Value) -> bool {
    // Every step is a product or sum of the two scaled operands and the reciprocal.
    fn is_step(e: &Editor, value: Value, operands: (Value, Value), depth: u32) -> bool {
        let Some(n) = e.node(value).filter(|_| depth > 0) else { return e.bits(value).is_some() };
        let mut args = e.function.producer(value).into_iter().flat_map(|(_, args)| args);
        match n.op {
            Op::DivScale => (n.b, n.c) == operands,
            Op::Fma
            | Op::GradualFma
            | Op::Fmul
            | Op::Fneg
            | Op::Approximate { function: Approximation::Reciprocal } => {
                args.all(|&arg| is_step(e, arg, operands, depth - 1))
            }
            _ => false,
        }
    }
    let last = e.node(value).filter(|n| n.op == Op::DivFmas);
    last.is_some_and(|n| {
        [n.a, n.b, n.c].into_iter().all(|x| is_step(e, x, (denominator, numerator), NEWTON_DEPTH))
    })
}

/// A value without the `max(x, x)` by which compilers quieten a NaN.
fn unquieted(e: &mut Editor, value: Value) -> Value {
    let Some(n) = e.node(value) else { return value };
    match n.op {
        Op::Fmax | Op::FmaxSignalling if n.a == n.b => n.a,
        Op::Fneg | Op::Fabs => match unquieted(e, n.a) {
            inner if inner == n.a => value,
            inner => e.make(n.op, n.ty, &[inner]),
        },
        _ => value,
    }
}

pub(super) const RULES: &[Rule] = &[
    rule("negate_twice", "fneg", |e, n| e.unary(Op::Fneg, n.a)),
    rule("sign_is_dropped", "fabs", |e, n| {
        let inner = e.unary(Op::Fneg, n.a).or(e.unary(Op::Fabs, n.a))?;
        Some(e.fabs(inner))
    }),
    rule("add_negated", "fadd of fneg", |e, n| {
        let (x, y) =
            n.both_ways().into_iter().find_map(|(x, y)| Some((x, e.unary(Op::Fneg, y)?)))?;
        Some(e.fsub(x, y))
    }),
    rule("extreme_of_itself", "fmin fmax", |e, n| {
        let is_flushed = e.function.floats.flushes(n.ty) && e.function.may_be_denormal(n.a);
        (n.a == n.b && !is_flushed).then_some(n.a)
    }),
    rule("extreme_of_quiet", "fmin_signalling fmax_signalling", |e, n| {
        let op = if n.op == Op::FminSignalling { Op::Fmin } else { Op::Fmax };
        let may_signal = e.function.may_signal(n.a) || e.function.may_signal(n.b);
        (!may_signal).then(|| e.make(op, n.ty, &[n.a, n.b]))
    }),
    rule("needless_quieting", "fmin fmax", |e, n| {
        let (a, b) = (unquieted(e, n.a), unquieted(e, n.b));
        ((a, b) != (n.a, n.b) && a != b).then(|| e.make(n.op, n.ty, &[a, b]))
    }),
    rule("needless_flush", "flush", |e, n| (!e.function.may_be_denormal(n.a)).then_some(n.a)),
    rule("sign_bit_as_float", "bitcast of xor and", |e, n| {
        let inner = e.node(n.a).filter(|_| n.ty.is_float())?;
        let op = match (inner.op, e.bits(inner.b)?) {
            (Op::Xor, bits) if bits == n.ty.sign_bit() => Op::Fneg,
            (Op::And, bits) if bits == n.ty.sign_bit() - 1 => Op::Fabs,
            _ => return None,
        };
        let number = e.bitcast(n.ty, inner.a);
        Some(e.make(op, n.ty, &[number]))
    }),
    // Not exact: fewer steps than compilers take could differ in the last bit.
    rule("fold_float_division", "div_fixup", |e, n| {
        (!e.context.is_exact && is_quotient_estimate(e, n.a, n.b, n.c)).then(|| e.fdiv(n.c, n.b))
    }),
];
