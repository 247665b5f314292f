//! Synonyms between composites and their parts.

use super::prelude::*;
use super::synonyms::spot_before_use;

/// The lane of a shuffle that is undefined.
const NO_LANE: u32 = u32::MAX;
/// Float arithmetic is left out: a driver may fuse the scalar form and not the vector one.
const LANEWISE: &[u16] = &[
    op::IAdd,
    op::ISub,
    op::IMul,
    op::BitwiseAnd,
    op::BitwiseOr,
    op::BitwiseXor,
    op::LogicalAnd,
    op::LogicalOr,
];

pub const KINDS: &[Kind] = &[
    kind!(composite_construct, "at type parts*", 5, propose_construct),
    kind!(composite_extract, "at composite index", 6, |f| {
        let known =
            f.pick(&f.facts.related).and_then(|(id, part)| Some((f.spot_after(id)?, id, part?)));
        let (at, composite, index) = known.or_else(|| spot_and_part(f))?;
        f.fields_at(at, &[composite, index])
    }),
    kind!(composite_insert, "at composite index value", 3, |f| {
        let (at, composite, index) = spot_and_part(f)?;
        let value = f.value_of(at, f.part(f.type_of(composite), index)?)?;
        f.fields_at(at, &[composite, index, value])
    }),
    kind!(vector_shuffle, "at first second lanes*", 3, propose_shuffle),
    kind!(expand_vector_reduction, "at", 1, |f| f.any_place(&[op::Any, op::All])),
    kind!(wrap_vector_synonym, "at count lane", 3, |f| {
        let count = 2 + f.below(3);
        f.fields_at(f.any(LANEWISE)?, &[count, f.below(count)])
    }),
    kind!(compute_data_synonym_fact_closure, "first second", 4, |f| {
        let first = f.pick(&f.facts.related)?;
        let second = f.pick(f.facts.synonyms(first))?;
        Some(Fields::new(&[first.0, second.0]))
    }),
];

fn spot_and_part(f: &Fuzzer) -> Option<(Node, Id, u32)> {
    let at = f.spot()?;
    let composite = f.plain_value(at, &|ty| f.part_count(ty).is_some())?;
    Some((at, composite, f.below(f.part_count(f.type_of(composite))?)))
}

fn part_type(c: &Context, composite: Id, index: u32) -> Outcome<Id> {
    c.part(c.type_of(composite), index).ok_or("the value has no such part")
}

fn composite_construct(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [ty]) = (c.at(fields)?, fields.get());
    fields.list.iter().try_for_each(|&part| c.operand(part, at).map(drop))?;
    let whole = c.emit(at, op::CompositeConstruct, c.plain(ty)?, &fields.list)?;
    let mut data = Vec::new();
    for &part in &fields.list {
        // A vector may be built from shorter ones.
        match c.part_count(c.type_of(part)).filter(|_| c.lanes(ty).is_some()) {
            Some(count) => data.extend((0..count).map(|lane| (part, Some(lane)))),
            None => data.push((part, None)),
        }
    }
    (0..).zip(data).for_each(|(index, datum)| c.equate_data((whole, Some(index)), datum));
    Ok(())
}

fn propose_construct(f: &mut Fuzzer) -> Option<Fields> {
    let (at, used) = spot_before_use(f)?;
    let (lane, lanes) = (f.type_of(used), 2 + f.below(3));
    let ty = match f.scalar(lane).filter(|_| f.flag() == 1) {
        Some(_) => f.ensure(&|c| c.ty(op::TypeVector, &[lane, lanes]))?,
        None => f.plain_type()?,
    };
    let mut parts = Vec::new();
    for index in 0..f.part_count(ty).filter(|&count| count <= 16)? {
        let part = f.part(ty, index)?;
        parts.push(if part == lane && f.flag() == 1 { used } else { f.value_of(at, part)? });
    }
    Some(f.fields_at(at, &[ty])?.with_list(parts))
}

fn composite_extract(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [composite, index]) = (c.at(fields)?, fields.get());
    c.operand(composite, at)?;
    let part =
        c.emit(at, op::CompositeExtract, part_type(c, composite, index)?, &[composite, index])?;
    c.equate_data((part, None), (composite, Some(index)));
    Ok(())
}

fn composite_insert(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [composite, index, value]) = (c.at(fields)?, fields.get());
    let ty = c.operand(composite, at)?;
    c.operand(value, at)?;
    part_type(c, composite, index)?;
    let whole = c.emit(at, op::CompositeInsert, ty, &[value, composite, index])?;
    for part in 0..c.part_count(ty).unwrap_or(0) {
        let source = if part == index { (value, None) } else { (composite, Some(part)) };
        c.equate_data((whole, Some(part)), source);
    }
    Ok(())
}

fn vector_shuffle(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [first, second]) = (c.at(fields)?, fields.get());
    c.operand(second, at)?;
    let lanes = c.lanes(c.operand(first, at)?).ok_or("the type is no scalar or vector")?;
    let ty = c.ty(op::TypeVector, &[lanes.id, fields.list.len() as u32])?;
    let id = c.emit(at, op::VectorShuffle, ty, &[&[first, second], &fields.list[..]].concat())?;
    if fields.list.contains(&NO_LANE) {
        c.mark(id, Mark::Unsteady);
    }
    for (index, &lane) in (0..).zip(&fields.list) {
        let source =
            lane.checked_sub(lanes.lanes).map_or((first, Some(lane)), |it| (second, Some(it)));
        c.equate_data((id, Some(index)), source);
    }
    Ok(())
}

fn propose_shuffle(f: &mut Fuzzer) -> Option<Fields> {
    let at = f.spot()?;
    let first = f.plain_value(at, &|ty| f.def(ty).op == op::TypeVector)?;
    let ty = f.type_of(first);
    let second = f.plain_value(at, &|other| other == ty).unwrap_or(first);
    let total = 2 * f.part_count(ty)?;
    let lanes =
        (0..2 + f.below(3)).map(|_| if f.below(16) == 0 { NO_LANE } else { f.below(total) });
    Some(f.fields_at(at, &[first, second])?.with_list(lanes.collect()))
}

fn expand_vector_reduction(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    let join =
        if c.one_of(at, &[op::Any, op::All])? == op::Any { op::LogicalOr } else { op::LogicalAnd };
    let (ty, vector) = (c[at].ty, c[at].arg(0));
    let count = c.part_count(c.dependable(vector)?).unwrap_or(0);
    let mut result = c.emit(at, op::CompositeExtract, ty, &[vector, 0])?;
    for index in 1..count {
        let lane = c.emit(at, op::CompositeExtract, ty, &[vector, index])?;
        result = c.emit(at, join, ty, &[result, lane])?;
    }
    c.equate(result, c[at].id);
    Ok(())
}

fn wrap_vector_synonym(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [count, lane]) = (c.at(fields)?, fields.get());
    let opcode = c.one_of(at, LANEWISE)?;
    need(lane < count && count <= 4, "the vector has no such lane")?;
    let mut vectors = Vec::new();
    for operand in c[at].args.clone() {
        let scalar = c.dependable(operand)?;
        let (ty, mut parts) =
            (c.ty(op::TypeVector, &[scalar, count])?, vec![c.zero(scalar)?; count as usize]);
        parts[lane as usize] = operand;
        vectors.push(c.emit(at, op::CompositeConstruct, ty, &parts)?);
    }
    let ty = c.ty(op::TypeVector, &[c[at].ty, count])?;
    let result = c.emit(at, opcode, ty, &vectors)?;
    c.equate_data((result, Some(lane)), (c[at].id, None));
    Ok(())
}

/// Equal composites have equal parts, and equal parts make equal composites.
fn compute_data_synonym_fact_closure(c: &mut Context, fields: &Fields) -> Outcome {
    let [first, second] = fields.get();
    let ty = c.dependable(first)?;
    let count = c.part_count(ty).filter(|_| c.type_of(second) == ty);
    let parts = 0..count.ok_or("the two are not composites of one type")?;
    let agree = |part| c.facts.are_synonyms((first, part), (second, part));
    need(agree(None) != parts.clone().map(Some).all(agree), "nothing new follows")?;
    for part in parts.map(Some).chain([None]) {
        c.equate_data((first, part), (second, part));
    }
    Ok(())
}
