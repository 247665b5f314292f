//! Rules about operand order, undefined operands, sums and products.

use unkern_ir::{Bits, Build, Emit, Op};

use super::{Rule, rule};

pub(super) const RULES: &[Rule] = &[
    // An op that can give any result from some operand is as undefined as that operand.
    rule(
        "spread_undefined",
        "add sub xor not trunc high bitcast fneg lane_bit of undefined",
        |e, n| {
            (e.function.is_undefined(n.a) || e.function.is_undefined(n.b))
                .then(|| e.undefined(n.ty))
        },
    ),
    rule("undefined_is_zero", "and or mul shl lshr ashr join zext sext of undefined", |e, n| {
        let [a, b] =
            [n.a, n.b].map(|x| if e.function.is_undefined(x) { e.constant(e.ty(x), 0) } else { x });
        let is_wholly = n.op == Op::Join && a != n.a && b != n.b;
        ((a, b) != (n.a, n.b)).then(|| if is_wholly { e.undefined(n.ty) } else { n.with(e, a, b) })
    }),
    rule(
        "constant_last",
        "add mul umul_high smul_high and or xor eq ne umin umax smin smax of constant",
        |e, n| (e.bits(n.a).is_some() && e.bits(n.b).is_none()).then(|| n.with(e, n.b, n.a)),
    ),
    rule(
        "zero_changes_nothing",
        "add sub or xor shl lshr ashr umax ptr_add ptr_index of constant",
        |e, n| e.is(n.b, 0).then_some(n.a),
    ),
    rule("no_bit_can_be_set", "and mul umul_high shl lshr ashr trunc high umin query", |e, n| {
        (n.ty.wrap(crate::analysis::known_bits::possible_bits(e, n)) == 0)
            .then(|| e.constant(n.ty, 0))
    }),
    rule("same_operands", "and or xor sub umin umax smin smax", |e, n| {
        (n.a == n.b)
            .then(|| if matches!(n.op, Op::Xor | Op::Sub) { e.constant(n.ty, 0) } else { n.a })
    }),
    rule("subtract_constant", "sub of constant", |e, n| {
        Some(e.make_by(Op::Add, n.a, e.bits(n.b)?.wrapping_neg()))
    }),
    // (x op c) op d = x op (c op d)
    rule("combine_constants", "add mul and or xor umin umax smin smax of constant", |e, n| {
        e.bits(n.b)?;
        let (x, c) = e.binary(n.op, n.a).filter(|&(_, c)| e.bits(c).is_some())?;
        let both = n.with(e, c, n.b);
        Some(n.with(e, x, both))
    }),
    // (x + c) + y = (x + y) + c, so that constants meet.
    rule("constant_outward", "add sub of add", |e, n| {
        if e.bits(n.b).is_some() {
            return None;
        }
        let (sum, constant) = match (e.by_constant(Op::Add, n.a), e.by_constant(Op::Add, n.b)) {
            (Some((x, c)), _) => (n.with(e, x, n.b), c),
            (_, Some((y, c))) => {
                (n.with(e, n.a, y), if n.op == Op::Sub { c.wrapping_neg() } else { c })
            }
            _ => return None,
        };
        Some(e.make_by(Op::Add, sum, constant))
    }),
    rule("add_negation", "add of sub", |e, n| {
        let negated = |x| e.binary(Op::Sub, x).filter(|&(zero, _)| e.is(zero, 0)).map(|(_, y)| y);
        let (x, y) = n.both_ways().into_iter().find_map(|(x, y)| Some((x, negated(y)?)))?;
        Some(e.sub(x, y))
    }),
    // (x - y) + y = x
    rule("add_back", "add of sub", |e, n| {
        n.both_ways()
            .into_iter()
            .find_map(|(a, y)| e.binary(Op::Sub, a).filter(|sub| sub.1 == y).map(|sub| sub.0))
    }),
    // (x + y) - y = x
    rule("take_back", "sub of add", |e, n| {
        let (x, y) = e.binary(Op::Add, n.a)?;
        if y == n.b { Some(x) } else { (x == n.b).then_some(y) }
    }),
    rule("multiply_by_minus_one", "mul of constant", |e, n| {
        let zero = e.is(n.b, Bits::MAX).then(|| e.constant(n.ty, 0))?;
        Some(e.sub(zero, n.a))
    }),
    rule("multiply_by_power", "mul of constant", |e, n| {
        let factor = e.bits(n.b).filter(|factor| factor.is_power_of_two())?;
        Some(e.make_by(Op::Shl, n.a, Bits::from(factor.trailing_zeros())))
    }),
    // (x << k) + x = x * (2^k + 1)
    rule("shift_and_add", "add sub of shl", |e, n| {
        let (x, count) = e.by_constant(Op::Shl, n.a).filter(|&(x, _)| x == n.b)?;
        let power: Bits = 1 << (count as u32 % n.ty.bits());
        Some(e.make_by(Op::Mul, x, if n.op == Op::Add { power + 1 } else { power - 1 }))
    }),
    rule("merge_pointer_steps", "ptr_add of ptr_add", |e, n| {
        let (base, first) = e.binary(Op::PtrAdd, n.a)?;
        let both = e.add(first, n.b);
        Some(e.ptr_add(base, both))
    }),
];
