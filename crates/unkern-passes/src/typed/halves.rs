//! Holds each 128-bit integer in two of 64 bits. Compilers make them for the closed forms of sums
//! and for copies, which need no division or float.

use smallvec::smallvec;
use unkern_ir::{Appender, Build, Emit, Function, Op, Type, Value, Values};

use super::rebuild::{Changed, by, moved, rebuild};

const WIDE: Type = Type::integer(128);

pub(crate) fn split_wide_integers(function: &mut Function) -> bool {
    rebuild(
        function,
        |ty| if ty == WIDE { smallvec![Type::I64; 2] } else { smallvec![ty] },
        rewrite,
    )
}

fn rewrite(
    code: &mut Appender,
    Changed { op, operand_types, result_types, operands }: Changed,
) -> Option<Values> {
    let (half, zero) = (Type::I64, code.constant(Type::I64, 0));
    let on_half = |code: &mut Appender, op, a, b| code.emit(op, &[a, b], &[half])[0];
    Some(match (op, operands) {
        (Op::And | Op::Or | Op::Xor, &[a, b, c, d]) => {
            smallvec![on_half(code, op, a, c), on_half(code, op, b, d)]
        }
        (Op::Not, &[low, high]) => smallvec![code.not(low), code.not(high)],
        (Op::Select, &[condition, a, b, c, d]) => {
            smallvec![code.select(condition, a, c), code.select(condition, b, d)]
        }
        (Op::Add | Op::Sub, &[a, b, c, d]) => {
            let (low, high) = (on_half(code, op, a, c), on_half(code, op, b, d));
            let carries = if op == Op::Add { code.ult(low, a) } else { code.ult(a, c) };
            let carry = code.zext(half, carries);
            smallvec![low, on_half(code, op, high, carry)]
        }
        (Op::Mul, &[a, b, c, d]) => {
            let (carried, first, second) = (code.umul_high(a, c), code.mul(a, d), code.mul(b, c));
            let crossed = code.add(first, second);
            smallvec![code.mul(a, c), code.add(carried, crossed)]
        }
        (Op::Eq | Op::Ne, &[a, b, c, d]) => {
            let (low, high) = (code.xor(a, c), code.xor(b, d));
            let differing = code.or(low, high);
            code.emit(op, &[differing, zero], &[Type::BOOL])
        }
        (Op::Ult | Op::Ule | Op::Slt | Op::Sle, &[a, b, c, d]) => {
            let low = if matches!(op, Op::Ult | Op::Slt) { code.ult(a, c) } else { code.ule(a, c) };
            let (is_tied, high) = (code.eq(b, d), code.emit(op, &[b, d], &[Type::BOOL])[0]);
            smallvec![code.select(is_tied, low, high)]
        }
        (Op::Zext | Op::Sext, &[narrow]) => {
            let low =
                if operand_types[0] == half { narrow } else { code.emit(op, operands, &[half])[0] };
            smallvec![low, if op == Op::Sext { by(code, Op::Ashr, low, 63) } else { zero }]
        }
        (Op::Trunc, &[low, _]) => smallvec![code.resize(result_types[0], low)],
        (Op::Shl | Op::Lshr | Op::Ashr, &[low, high, count]) => shift(code, op, low, high, count),
        (Op::Load { volatile }, &[pointer, when]) => {
            let second = moved(code, pointer, 8);
            [pointer, second]
                .into_iter()
                .map(|place| code.load_with(half, volatile, place, when))
                .collect()
        }
        (Op::Store { volatile }, &[pointer, low, high, when]) => {
            let second = moved(code, pointer, 8);
            code.store_with(volatile, pointer, low, when);
            code.store_with(volatile, second, high, when);
            Values::new()
        }
        _ => return None,
    })
}

fn shift(code: &mut Appender, op: Op, low: Value, high: Value, count: Value) -> Values {
    let (half, zero, none) = (Type::I64, code.constant(Type::I64, 0), code.word(0));
    let (whole_halves, rest) = (by(code, Op::And, count, 64), by(code, Op::Xor, count, 63));
    let is_far = code.ne(whole_halves, none);
    // Bits leave the `source` half for the `other`.
    let (source, other, along, against) = match op {
        Op::Shl => (low, high, Op::Shl, Op::Lshr),
        _ => (high, low, Op::Lshr, Op::Shl),
    };
    let nudged = by(code, against, source, 1);
    let [shifted, kept, crossing] =
        [(op, source, count), (along, other, count), (against, nudged, rest)]
            .map(|(op, value, count)| code.emit(op, &[value, count], &[half])[0]);
    let (mixed, emptied) =
        (code.or(kept, crossing), if op == Op::Ashr { by(code, op, high, 63) } else { zero });
    let (source, other) =
        (code.select(is_far, emptied, shifted), code.select(is_far, shifted, mixed));
    if op == Op::Shl { smallvec![source, other] } else { smallvec![other, source] }
}
