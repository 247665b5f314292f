//! Rules about the launch, lanes and address spaces.

use unkern_ir::{Bits, Build, Emit, Op, Query, Value};

use super::{Rule, rule};
use crate::edit::Editor;

/// The dimension in which a value answers a query, at any width that holds 32 bits.
fn asks(e: &Editor, value: Value, query: Query) -> Option<u32> {
    let whole = e.unary(Op::Trunc, value).filter(|_| e.ty(value).bits() >= 32).unwrap_or(value);
    match e.node(whole)?.op {
        Op::Query { what, dimension } if what == query => Some(dimension),
        _ => None,
    }
}

fn is_all_or_none(e: &Editor, mask: Value, depth: u32) -> bool {
    let is_part = |part| is_all_or_none(e, part, depth - 1);
    match e.node(mask).filter(|_| depth > 0) {
        Some(n) if n.op == Op::Select => is_part(n.b) && is_part(n.c),
        Some(n) if n.op == Op::Not => is_part(n.a),
        _ => e.is(mask, 0) || e.is(mask, Bits::MAX),
    }
}

pub(super) const RULES: &[Rule] = &[
    rule("required_size", "query", |e, n| {
        let Op::Query { what: Query::LocalSize, dimension } = n.op else { return None };
        let size = e.function.kernel.as_ref()?.required_size?[dimension as usize];
        Some(e.constant(n.ty, size.into()))
    }),
    rule("group_is_in_launch", "ult of trunc query", |e, n| {
        (asks(e, n.a, Query::GroupId)? == asks(e, n.b, Query::NumGroups)?).then(|| e.boolean(true))
    }),
    // The last group is as large as the others: min(size, total - group * size) = size.
    rule("group_is_full", "umin", |e, n| {
        n.both_ways().into_iter().find_map(|(size, rest)| {
            let (dimension, (total, before)) =
                (asks(e, size, Query::LocalSize)?, e.binary(Op::Sub, rest)?);
            let product = e.node(before).filter(|product| product.op == Op::Mul)?;
            let is_start =
                |(group, by)| by == size && asks(e, group, Query::GroupId) == Some(dimension);
            (asks(e, total, Query::GlobalSize)? == dimension
                && product.both_ways().into_iter().any(is_start))
            .then_some(size)
        })
    }),
    // A work-item's distance from the global offset fits in 32 bits.
    rule("widen_distance_from_offset", "zext of sub", |e, n| {
        let (id, offset) = e.binary(Op::Sub, n.a).filter(|_| n.ty.bits() == 64)?;
        let dimension = asks(e, id, Query::GlobalId)?;
        (asks(e, offset, Query::GlobalOffset)? == dimension).then(|| {
            let (id, offset) =
                (e.query(Query::GlobalId, dimension), e.query(Query::GlobalOffset, dimension));
            e.sub(id, offset)
        })
    }),
    rule("bit_of_plain_mask", "lane_bit", |e, n| {
        if e.is(n.a, 0) || e.is(n.a, Bits::MAX) {
            return Some(e.boolean(!e.is(n.a, 0)));
        }
        let (condition, active) = e.binary(Op::Ballot, n.a)?;
        Some(e.and(active, condition))
    }),
    // Some lane runs this, so a mask that is all ones or zero alone decides whether any is in it.
    rule("all_lanes_or_none", "eq of and", |e, n| {
        let both = e.node(n.a).filter(|both| both.op == Op::And && e.is(n.b, 0))?;
        let (_, mask) = both.both_ways().into_iter().find(|&(lanes, mask)| {
            e.binary(Op::Ballot, lanes)
                .is_some_and(|(vote, active)| e.is(vote, 1) && e.is(active, 1))
                && is_all_or_none(e, mask, 4)
        })?;
        Some(e.eq(mask, n.b))
    }),
    rule("no_lanes_to_count", "count_below", |e, n| e.is(n.a, 0).then_some(n.a)),
];
