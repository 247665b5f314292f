//! Which bits of a value may be set.

use unkern_ir::{Bits, Op, Query, Type};

use crate::edit::Editor;
use crate::rules::Node;

/// All bits up to the highest that `limit` has.
pub(crate) fn up_to(limit: Bits) -> Bits {
    Bits::MAX.checked_shr(limit.leading_zeros()).unwrap_or(0)
}

/// How far a constant shifts. It seldom has to wrap, and dividing is slow.
#[inline]
pub(crate) fn shift_count(ty: Type, count: Bits) -> u32 {
    if (count as u32) < ty.bits() { count as u32 } else { count as u32 % ty.bits() }
}

fn from_bit(lowest: u32) -> Bits {
    Bits::MAX.checked_shl(lowest).unwrap_or(0)
}

pub(crate) fn possible_bits(editor: &Editor, node: Node) -> Bits {
    let ty = node.ty;
    if !ty.is_int() || ty.is_vector() {
        return Bits::MAX;
    }
    let (a, b) = (editor.possible(node.a), editor.possible(node.b));
    let is_shift = matches!(node.op, Op::Shl | Op::Lshr | Op::Ashr);
    let count = editor.bits(node.b).filter(|_| is_shift).map(|count| shift_count(ty, count));
    let from = editor.ty(node.a);
    match (node.op, count) {
        (Op::And, _) => a & b,
        (Op::Or | Op::Xor, _) => a | b,
        (Op::Add, _) if a & b == 0 => a | b,
        (Op::Add, _) => up_to(a.saturating_add(b)) & from_bit((a | b).trailing_zeros()),
        (Op::Sub, _) => from_bit((a | b).trailing_zeros()),
        (Op::Mul, _) => {
            up_to(a.saturating_mul(b)) & from_bit(a.trailing_zeros() + b.trailing_zeros())
        }
        (Op::UmulHigh, _) => up_to((a * b) >> ty.bits()),
        (Op::Shl, Some(count)) => a << count,
        (Op::Shl, None) => from_bit(a.trailing_zeros()),
        (Op::Lshr, Some(count)) => a >> count,
        (Op::Udiv, _) if editor.bits(node.b).is_some_and(|divisor| divisor > 0) => up_to(a / b),
        (Op::Urem, _) if editor.bits(node.b).is_some_and(|divisor| divisor > 0) => {
            up_to(a.min(b - 1))
        }
        (Op::Lshr | Op::Udiv | Op::Urem | Op::UsubSat, _) => up_to(a),
        (Op::Ashr, Some(count)) => (ty.signed(a) >> count) as Bits,
        (Op::Umin, _) => up_to(a.min(b)),
        (Op::Umax | Op::Smin | Op::Smax, _) => a | b,
        (Op::Zext | Op::Trunc, _) => a,
        (Op::Sext, _) => from.signed(a) as Bits,
        (Op::High, _) => a >> ty.bits(),
        (Op::Join, _) => a | b << from.bits(),
        (Op::Select | Op::Masked, _) => b | editor.possible(node.c),
        (Op::Popcount | Op::Clz | Op::Ctz, _) => up_to(ty.bits().into()),
        (Op::CountBelow { .. }, _) => 63,
        (Op::PtrToInt, _)
            if editor
                .node(node.a)
                .is_some_and(|table| matches!(table.op, Op::LaunchTable { .. })) =>
        {
            from_bit(4) & !from_bit(48)
        }
        // A descriptor is aligned for the scalar loads that read it.
        (Op::PtrToInt, _)
            if editor.ty(node.a).space() == Some(unkern_ir::Space::Constant)
                && editor.function.handle(node.a).is_some() =>
        {
            from_bit(4)
        }
        (Op::Query { what, dimension }, _) => up_to(largest_answer(editor, what, dimension)),
        _ => Bits::MAX,
    }
}

fn largest_answer(editor: &Editor, what: Query, dimension: u32) -> Bits {
    // A dispatch packet has 16 bits for a group's size, and 32 for the launch's.
    let size = editor.function.kernel.as_ref().map_or(u16::MAX.into(), |kernel| {
        kernel.required_size.map_or(kernel.max_group_size, |size| size[dimension as usize])
    });
    match what {
        Query::LocalId => size.saturating_sub(1).into(),
        Query::LocalSize | Query::EnqueuedLocalSize | Query::LeftOver => size.into(),
        Query::GroupId | Query::NumGroups | Query::FullGroups | Query::GlobalSize => {
            u32::MAX.into()
        }
        Query::WorkDim => 3,
        Query::GlobalOffset | Query::GlobalId => u64::MAX.into(),
    }
}
