//! Holds each integer of a width that C lacks in the next wider one, with zeros above it.

use smallvec::smallvec;
use unkern_ir::{Appender, Bits, Build, Emit, Function, Op, Type, Value, Values};

use super::rebuild::{Changed, by, moved, rebuild};

pub(crate) fn widen_odd_integers(function: &mut Function) -> bool {
    rebuild(function, |ty| smallvec![wide(ty)], rewrite)
}

fn wide(ty: Type) -> Type {
    if ty.is_int() && !ty.is_vector() {
        Type::integer(ty.bits().max(8).next_power_of_two())
    } else {
        ty
    }
}

/// With copies of its sign above it.
fn signed(code: &mut Appender, value: Value, ty: Type) -> Value {
    let spare = (wide(ty).bits() - ty.bits()).into();
    if spare == 0 {
        return value;
    }
    let raised = by(code, Op::Shl, value, spare);
    by(code, Op::Ashr, raised, spare)
}

/// The offset and type of the accesses that cover a number's bytes.
fn pieces(ty: Type) -> impl Iterator<Item = (u32, Type)> {
    let sizes = [16, 8, 4, 2, 1].into_iter().filter(move |size| ty.bytes() & size != 0);
    sizes.map(move |size| (ty.bytes() & !(2 * size - 1), Type::integer(8 * size)))
}

fn rewrite(
    code: &mut Appender,
    Changed { op, operand_types, result_types, operands }: Changed,
) -> Option<Values> {
    if let (Op::Store { volatile }, &[pointer, value, when]) = (op, operands) {
        for (offset, piece) in pieces(operand_types[1]) {
            let (place, lowered) = (
                moved(code, pointer, offset.into()),
                by(code, Op::Lshr, value, (8 * offset).into()),
            );
            let part = code.resize(piece, lowered);
            code.store_with(volatile, place, part, when);
        }
        return Some(Values::new());
    }
    let (&[ty], &[from, ..]) = (result_types, operand_types) else { return None };
    let (to, mut x) = (wide(ty), Values::from_slice(operands));
    if matches!(op, Op::Shl | Op::Lshr | Op::Ashr) {
        x[1] = by(code, Op::Urem, x[1], ty.bits().into());
    }
    let spare = Bits::from(wide(from).bits().saturating_sub(from.bits()));
    use Op::*;
    if matches!(
        op,
        Sdiv | Srem
            | Abs
            | Smin
            | Smax
            | SaddSat
            | SsubSat
            | Slt
            | Sle
            | Sext
            | Sitof
            | Ashr
            | SmulHigh
    ) {
        let count = if op == Ashr { 1 } else { x.len() };
        x[..count].iter_mut().for_each(|operand| *operand = signed(code, *operand, from));
    }
    let plain = |code: &mut Appender, op, operands: &[Value]| code.emit(op, operands, &[to])[0];
    let within_signed = |code: &mut Appender, value| {
        let below = by(code, Smin, value, ty.mask() >> 1);
        by(code, Smax, below, ty.signed(ty.sign_bit()) as Bits)
    };
    let result = match op {
        Zext | Sext if from.is_bool() => plain(code, op, &x),
        Sext if wide(from) != to => plain(code, op, &x),
        Zext | Sext | Trunc => code.resize(to, x[0]),
        UaddSat | Ftou => {
            let whole = plain(code, op, &x);
            by(code, Umin, whole, ty.mask())
        }
        SaddSat | SsubSat | Ftos => {
            let whole = plain(code, op, &x);
            within_signed(code, whole)
        }
        UmulHigh | SmulHigh => {
            x[0] = by(code, Shl, x[0], spare);
            plain(code, op, &x)
        }
        Clz | Ctz | ReverseBits => {
            let whole = plain(code, op, &x);
            match op {
                Clz => by(code, Sub, whole, spare),
                Ctz => by(code, Umin, whole, ty.bits().into()),
                _ => by(code, Lshr, whole, spare),
            }
        }
        Load { volatile } => pieces(ty).fold(code.constant(to, 0), |so_far, (offset, piece)| {
            let place = moved(code, x[0], offset.into());
            let loaded = code.load_with(piece, volatile, place, x[1]);
            let widened = code.resize(to, loaded);
            let raised = by(code, Shl, widened, (8 * offset).into());
            code.or(so_far, raised)
        }),
        Add | Sub | Mul | Udiv | Sdiv | Urem | Srem | Abs | Umin | Umax | Smin | Smax | UsubSat
        | And | Or | Xor | Not | Shl | Lshr | Ashr | Popcount | Eq | Ne | Ult | Ule | Slt | Sle
        | Select | Sitof | Uitof => plain(code, op, &x),
        _ => return None,
    };
    let is_clean =
        to == ty || matches!(op, And | Or | Xor | Lshr | Udiv | Urem | Umin | Umax | Select | Zext);
    Some(smallvec![if is_clean { result } else { by(code, And, result, ty.mask()) }])
}
