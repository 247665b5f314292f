//! Rules about the launch, lanes and address spaces.

use unkern_ir::{Bits, Build, Emit, FieldContent, Op, Query, Requirement, Value};

use super::{Node, Rule, rule};
use crate::edit::Editor;

/// The dimension in which a value answers a query, at any width that holds the answer or 32 bits.
fn asks(e: &Editor, value: Value, query: Query) -> Option<u32> {
    let fits = |&whole: &Value| e.ty(value).bits() >= 32 || e.possible(whole) <= e.ty(value).mask();
    let whole = e.unary(Op::Trunc, value).filter(fits).unwrap_or(value);
    match e.node(whole)?.op {
        Op::Query { what, dimension } if what == query => Some(dimension),
        _ => None,
    }
}

/// For a rewrite that takes `local_size` for the size that the launch asked for. It is that anyway
/// where it comes from a launch table.
pub(crate) fn rely_on_equal_groups(e: &mut Editor) {
    let mut fields = e.function.kernel.iter().flat_map(|it| &it.tables).flat_map(|it| &it.fields);
    if !fields.any(|field| matches!(field.content, FieldContent::Query(Query::LocalSize, _))) {
        e.function.require(Requirement::EqualGroups);
    }
}

fn required_size(e: &Editor, dimension: u32) -> Option<Bits> {
    Some(e.function.kernel.as_ref()?.required_size?[dimension as usize].into())
}

/// The dimension, if a value is the number of work-items in the full groups.
fn items_in_full_groups(e: &Editor, value: Value) -> Option<u32> {
    let product = e.node(value).filter(|product| product.op == Op::Mul)?;
    product.both_ways().into_iter().find_map(|(groups, size)| {
        asks(e, groups, Query::FullGroups)
            .filter(|&it| asks(e, size, Query::EnqueuedLocalSize) == Some(it))
    })
}

fn answer(e: &mut Editor, n: Node, what: Query, dimension: u32) -> Value {
    let whole = e.query(what, dimension);
    e.resize(n.ty, whole)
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
        let Op::Query { what: what @ (Query::LocalSize | Query::EnqueuedLocalSize), dimension } =
            n.op
        else {
            return None;
        };
        let size = required_size(e, dimension)?;
        if what == Query::LocalSize {
            rely_on_equal_groups(e);
        }
        Some(e.constant(n.ty, size))
    }),
    rule("count_groups", "udiv urem", |e, n| {
        let dimension = asks(e, n.a, Query::GlobalSize)?;
        if asks(e, n.b, Query::EnqueuedLocalSize) == Some(dimension) {
            let what = if n.op == Op::Udiv { Query::FullGroups } else { Query::LeftOver };
            return Some(answer(e, n, what, dimension));
        }
        let is_size = asks(e, n.b, Query::LocalSize) == Some(dimension)
            || required_size(e, dimension).is_some_and(|size| e.is(n.b, size));
        is_size.then(|| e.function.require(Requirement::EqualGroups))?;
        Some(match n.op {
            Op::Udiv => answer(e, n, Query::NumGroups, dimension),
            _ => e.constant(n.ty, 0),
        })
    }),
    rule("groups_fill_launch", "mul of trunc query", |e, n| {
        let dimension = n.both_ways().into_iter().find_map(|(groups, size)| {
            asks(e, groups, Query::NumGroups)
                .filter(|&it| asks(e, size, Query::LocalSize) == Some(it))
        })?;
        rely_on_equal_groups(e);
        Some(answer(e, n, Query::GlobalSize, dimension))
    }),
    // full * size + left = total, and full + (left != 0) = groups.
    rule("add_partial_group", "add of trunc query", |e, n| {
        let (what, dimension) = n.both_ways().into_iter().find_map(|(asked, other)| {
            if let Some(dimension) = asks(e, asked, Query::LeftOver) {
                return (items_in_full_groups(e, other)? == dimension)
                    .then_some((Query::GlobalSize, dimension));
            }
            let (dimension, test) = (asks(e, asked, Query::FullGroups)?, e.unary(Op::Zext, other)?);
            let tested = match e.binary(Op::Ult, test) {
                Some((full, total)) => items_in_full_groups(e, full)
                    .filter(|&it| asks(e, total, Query::GlobalSize) == Some(it)),
                None => {
                    let is_none = e.by_constant(Op::Eq, e.unary(Op::Not, test)?)?;
                    asks(e, is_none.0, Query::LeftOver).filter(|_| is_none.1 == 0)
                }
            };
            (tested? == dimension).then_some((Query::NumGroups, dimension))
        })?;
        Some(answer(e, n, what, dimension))
    }),
    // group < full ? size : left
    rule("choose_own_size", "select of ult", |e, n| {
        let ((group, full), dimension) = (e.binary(Op::Ult, n.a)?, asks(e, n.c, Query::LeftOver)?);
        let is_own = asks(e, group, Query::GroupId)? == dimension
            && asks(e, full, Query::FullGroups)? == dimension
            && asks(e, n.b, Query::EnqueuedLocalSize)? == dimension;
        is_own.then(|| answer(e, n, Query::LocalSize, dimension))
    }),
    rule("group_is_in_launch", "ult of trunc query", |e, n| {
        (asks(e, n.a, Query::GroupId)? == asks(e, n.b, Query::NumGroups)?).then(|| e.boolean(true))
    }),
    // min(size, total - group * size) is the group's own size.
    rule("group_is_full", "umin", |e, n| {
        let (asked, dimension) = n.both_ways().into_iter().find_map(|(size, rest)| {
            let (total, before) = e.binary(Op::Sub, rest)?;
            let dimension = asks(e, total, Query::GlobalSize)?;
            let sizes = [Query::LocalSize, Query::EnqueuedLocalSize];
            let asked = sizes.into_iter().find(|&it| asks(e, size, it) == Some(dimension))?;
            let product = e.node(before).filter(|product| product.op == Op::Mul)?;
            let is_start =
                |(group, by)| by == size && asks(e, group, Query::GroupId) == Some(dimension);
            product.both_ways().into_iter().any(is_start).then_some((asked, dimension))
        })?;
        if asked == Query::LocalSize {
            rely_on_equal_groups(e);
        }
        Some(answer(e, n, Query::LocalSize, dimension))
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
