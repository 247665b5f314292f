//! Rules that compute small integers in 32 bits, as C does. They hide the narrow ops from other
//! passes, so they run last.

use unkern_ir::{Build, Emit, Op, Type};

use super::{Rule, rule};

pub(super) const RULES: &[Rule] = &[
    rule("promote_operation", "zext", |e, n| {
        let narrow = e
            .node(n.a)
            .filter(|narrow| e.context.is_last && n.ty == Type::I32 && narrow.ty.is_int())?;
        let wide = match narrow.op {
            Op::Trunc => e.resize(n.ty, narrow.a),
            Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Udiv | Op::Urem => {
                let operands = [narrow.a, narrow.b].map(|operand| e.zext(n.ty, operand));
                e.make(narrow.op, n.ty, &operands)
            }
            Op::Shl | Op::Lshr if e.bits(narrow.b).is_some() => {
                let operand = e.zext(n.ty, narrow.a);
                e.make(narrow.op, n.ty, &[operand, narrow.b])
            }
            _ => return None,
        };
        Some(e.make_by(Op::And, wide, narrow.ty.mask()))
    }),
    rule("promote_upper_half", "high", |e, n| {
        let moved =
            (e.context.is_last && n.ty == Type::I16).then(|| e.make_by(Op::Lshr, n.a, 16))?;
        Some(e.trunc(n.ty, moved))
    }),
    rule("promote_halves", "join", |e, n| {
        let [low, high] = (e.context.is_last && n.ty == Type::I32)
            .then(|| [n.a, n.b].map(|half| e.zext(n.ty, half)))?;
        let raised = e.make_by(Op::Shl, high, 16);
        Some(e.or(low, raised))
    }),
];
