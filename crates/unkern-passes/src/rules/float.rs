//! Rules about floats.

use unkern_ir::{Approximation, Build, Op, Type, Value};

use super::{Node, Rule, rule};
use crate::edit::Editor;

fn fused(e: &Editor, value: Value) -> Option<Node> {
    e.node(value).filter(|n| matches!(n.op, Op::Fma | Op::GradualFma))
}

/// Whether `estimate` is LLVM's refinement of a reciprocal toward `numerator / denominator`.
fn is_quotient_estimate(
    e: &Editor,
    estimate: Value,
    denominator: Value,
    numerator: Value,
) -> Option<()> {
    let last = e.node(estimate).filter(|n| n.op == Op::DivFmas)?;
    let scaling = &e.function.insts[e.function.inst_of(e.function.producer(estimate)?.1[3])?];
    (scaling.op == Op::DivScale && scaling.args[..] == [numerator, denominator, numerator])
        .then_some(())?;
    let above = scaling.results[0];
    let is_below = |value| {
        e.function.operands_of(Op::DivScale, value) == Some(&[denominator, denominator, numerator])
    };
    // `target - denominator * factor`
    let is_error = |value, factor, target: &dyn Fn(Value) -> bool| {
        fused(e, value).is_some_and(|n| {
            let is_product = |(a, b)| b == factor && e.unary(Op::Fneg, a).is_some_and(is_below);
            target(n.c) && n.both_ways().into_iter().any(is_product)
        })
    };
    // `old + error * inverse` gives `old`.
    let corrected = |n: Node, inverse: Option<Value>, target: &dyn Fn(Value) -> bool| {
        let is_step = |(error, by)| by == inverse.unwrap_or(n.c) && is_error(error, n.c, target);
        n.both_ways().into_iter().any(is_step).then_some(n.c)
    };
    let is_double = last.ty == Type::F64;
    let inverse =
        last.both_ways().into_iter().find(|it| is_error(it.0, last.c, &|it| it == above))?.1;
    let product = if is_double {
        last.c
    } else {
        corrected(fused(e, last.c)?, Some(inverse), &|it| it == above)?
    };
    // Where denormals are on for the division alone, the product is a sum with minus zero.
    let product = e
        .node(product)
        .filter(|n| n.op == Op::Fmul || n.op == Op::GradualFma && e.is(n.c, n.ty.sign_bit()))?;
    product.both_ways().contains(&(above, inverse)).then_some(())?;
    let mut first = inverse;
    for _ in 0..1 + usize::from(is_double) {
        first = corrected(fused(e, first)?, None, &|it| e.is(it, last.ty.rounded(1.0)))?;
    }
    e.unary(Op::Approximate { function: Approximation::Reciprocal }, first)
        .filter(|&it| is_below(it))
        .map(drop)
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
    // Not exact: OpenCL's `/` may be a few units off in the last place.
    rule("fold_float_division", "div_fixup", |e, n| {
        (!e.context.is_exact && is_quotient_estimate(e, n.a, n.b, n.c).is_some())
            .then(|| e.fdiv(n.c, n.b))
    }),
];
