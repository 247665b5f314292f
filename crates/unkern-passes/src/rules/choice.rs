//! Rules about comparisons and choices.

use unkern_ir::{Bits, Build, Emit, FloatCondition, Op, Type, Value};

use super::{Rule, rule};
use crate::edit::Editor;

/// The comparison that holds exactly when `op(a, b)` does not, and whether it takes `(b, a)`.
fn negation(op: Op) -> Option<(Op, bool)> {
    use FloatCondition::*;
    Some(match op {
        Op::Eq => (Op::Ne, false),
        Op::Ne => (Op::Eq, false),
        Op::Ult => (Op::Ule, true),
        Op::Ule => (Op::Ult, true),
        Op::Slt => (Op::Sle, true),
        Op::Sle => (Op::Slt, true),
        Op::Fcmp { condition: Ult } => (Op::Fcmp { condition: Ole }, true),
        Op::Fcmp { condition: Ule } => (Op::Fcmp { condition: Olt }, true),
        _ => return None,
    })
}

/// The condition and the two constants between which a value chooses.
fn two_constants(e: &Editor, value: Value) -> Option<(Value, Bits, Bits)> {
    let n = e.node(value)?;
    match n.op {
        Op::Select => Some((n.a, e.bits(n.b)?, e.bits(n.c)?)),
        Op::Zext if e.ty(n.a).is_bool() => Some((n.a, 1, 0)),
        _ => None,
    }
}

pub(super) const RULES: &[Rule] = &[
    // Each relation has one form, so that a test and its opposite are seen to be related. The
    // printer turns a negated comparison around again.
    rule("one_form_of_comparison", "ne ule sle fcmp", |e, n| {
        let (op, swaps) = negation(n.op)?;
        let opposite = e.make(op, n.ty, &if swaps { [n.b, n.a] } else { [n.a, n.b] });
        Some(e.not(opposite))
    }),
    // c < x is the opposite of x < c + 1.
    rule("constant_bound_last", "ult slt of constant", |e, n| {
        let (bound, ty) = (e.bits(n.a)?, e.ty(n.a));
        if bound == ty.mask() >> u32::from(n.op == Op::Slt) {
            return Some(e.boolean(false));
        }
        let next = e.constant(ty, bound.wrapping_add(1));
        let below = n.with(e, n.b, next);
        Some(e.not(below))
    }),
    rule("compare_with_itself", "eq ult slt", |e, n| {
        (n.a == n.b).then(|| e.boolean(n.op == Op::Eq))
    }),
    rule("compare_out_of_range", "eq ult of constant", |e, n| match (n.op, e.bits(n.b)?) {
        (Op::Eq, bits) if bits & !e.possible(n.a) != 0 => Some(e.boolean(false)),
        (Op::Ult, bound) if bound == 0 || bound > e.possible(n.a) => Some(e.boolean(bound != 0)),
        _ => None,
    }),
    rule("below_one", "ult of constant", |e, n| {
        let zero = e.is(n.b, 1).then(|| e.constant(e.ty(n.a), 0))?;
        Some(e.eq(n.a, zero))
    }),
    // A test or a cast of `c ? 1 : 0` is decided on each side.
    rule("into_constant_choice", "eq ult slt and xor trunc high of select zext", |e, n| {
        let (condition, yes, no) = two_constants(e, n.a).filter(|_| e.bits(n.b).is_some())?;
        let [yes, no] = [yes, no].map(|bits| {
            let side = e.constant(e.ty(n.a), bits);
            n.with(e, side, n.b)
        });
        Some(e.select(condition, yes, no))
    }),
    rule("decided_choice", "select masked", |e, n| match e.bits(n.a) {
        Some(truth) => Some(if truth != 0 { n.b } else { n.c }),
        None if n.b == n.c || e.function.is_undefined(n.c) => Some(n.b),
        None => (e.function.is_undefined(n.b) || e.function.is_undefined(n.a)).then_some(n.c),
    }),
    rule("choice_on_opposite", "select masked of not", |e, n| {
        let condition = e.unary(Op::Not, n.a).filter(|_| n.op == Op::Select || !n.ty.is_bool())?;
        Some(e.make(n.op, n.ty, &[condition, n.c, n.b]))
    }),
    rule("choice_made_twice", "select masked", |e, n| {
        let (yes, no) = (e.given(n.a, true, n.b), e.given(n.a, false, n.c));
        ((yes, no) != (n.b, n.c)).then(|| e.make(n.op, n.ty, &[n.a, yes, no]))
    }),
    rule("choice_is_logic", "select", |e, n| {
        let (yes, no) = (e.bits(n.b), e.bits(n.c));
        if n.ty != Type::BOOL || yes.or(no).is_none() {
            return None;
        }
        let (other, fixed) = if let Some(no) = no { (n.b, no) } else { (n.c, yes?) };
        let condition = if (fixed == 0) == no.is_some() { n.a } else { e.not(n.a) };
        Some(if fixed == 0 { e.and(condition, other) } else { e.or(condition, other) })
    }),
    rule("choice_is_zero_or_one", "select of constant", |e, n| {
        let condition = match (e.bits(n.b)?, e.bits(n.c)?) {
            (1, 0) if n.ty.is_int() => n.a,
            (0, 1) if n.ty.is_int() => e.not(n.a),
            _ => return None,
        };
        Some(e.zext(n.ty, condition))
    }),
    rule("choice_is_extreme", "select of ult slt", |e, n| {
        let test = e.node(n.a).filter(|test| matches!(test.op, Op::Ult | Op::Slt))?;
        let op = match (test.op, (test.a, test.b) == (n.b, n.c), (test.a, test.b) == (n.c, n.b)) {
            (Op::Ult, true, _) => Op::Umin,
            (Op::Ult, _, true) => Op::Umax,
            (_, true, _) => Op::Smin,
            (_, _, true) => Op::Smax,
            _ => return None,
        };
        Some(e.make(op, n.ty, &[test.a, test.b]))
    }),
];
