//! New values that equal old ones.

use super::prelude::*;
use crate::facts::Fact;

const MAX_ITERATIONS: u64 = 32;
const BIT_OPCODES: &[u16] = &[op::BitwiseAnd, op::BitwiseOr, op::BitwiseXor, op::Not];

/// An opcode, the scalar type that it is for, and the operand with which it changes nothing.
/// Floats have none: even `x * 1.0` may flush a denormal.
const IDENTITIES: &[(u16, u16, u64)] = &[
    (op::IAdd, op::TypeInt, 0),
    (op::ISub, op::TypeInt, 0),
    (op::IMul, op::TypeInt, 1),
    (op::BitwiseOr, op::TypeInt, 0),
    (op::BitwiseXor, op::TypeInt, 0),
    (op::LogicalOr, op::TypeBool, 0),
    (op::LogicalAnd, op::TypeBool, 1),
];

const EQUATIONS: &[u16] = &[
    op::IAdd,
    op::ISub,
    op::SNegate,
    op::Not,
    op::LogicalNot,
    op::Bitcast,
    op::ConvertSToF,
    op::ConvertUToF,
];

pub const KINDS: &[Kind] = &[
    kind!(add_synonym, "at value opcode", 10, |f| {
        let (at, value) = spot_before_use(f)?;
        let scalar = f.lanes(f.type_of(value)).map(|it| it.op);
        let identity = f.pick(IDENTITIES).filter(|it| Some(it.1) == scalar);
        f.fields_at(at, &[value, identity.map_or(op::CopyObject, |it| it.0).into()])
    }),
    kind!(equation_instruction, "at type opcode operands*", 6, propose_equation),
    kind!(add_opphi_synonym, "block pairs*", 4, propose_phi),
    kind!(add_bit_instruction_synonym, "at", 1, |f| f
        .any_place(BIT_OPCODES)
        .filter(|_| f.below(6) == 0)),
    kind!(
        add_loop_to_create_int_constant_synonym,
        "at constant initial step count",
        2,
        propose_loop
    ),
    kind!(record_synonymous_constants, "first second", 1, |f| {
        let first = f.any_id(&[op::Constant]).filter(|&id| f.known(id).is_ok())?;
        let twin = Fields::new(&[f.type_of(first), 0]).with_list(f.def(first).args.to_vec());
        Some(Fields::new(&[first, f.first("add_constant_scalar", twin)?]))
    }),
];

/// A value that something uses, and a spot at which a synonym of it could serve that use.
pub fn spot_before_use(f: &Fuzzer) -> Option<(Node, Id)> {
    let user = f.instruction()?;
    let operand = f.pick(&f.id_positions(user).collect::<Vec<_>>())?;
    let value = f[user].args[operand];
    f.dependable(value).ok().map(|_| (f.before_use(user, operand), value))
}

fn add_synonym(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [value, opcode]) = (c.at(fields)?, fields.get());
    let ty = c.dependable(value)?;
    let synonym = if opcode == u32::from(op::CopyObject) {
        c.emit(at, op::CopyObject, ty, &[value])?
    } else {
        let scalar = c.lanes(ty).map(|it| it.op);
        let identity =
            IDENTITIES.iter().find(|it| u32::from(it.0) == opcode && Some(it.1) == scalar);
        let &(opcode, _, bits) = identity.ok_or("the opcode has no identity for the type")?;
        let neutral = c.number(ty, bits)?;
        c.emit(at, opcode, ty, &[value, neutral])?
    };
    c.equate(synonym, value);
    Ok(())
}

fn equation_instruction(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [ty, opcode]) = (c.at(fields)?, fields.get());
    let opcode = EQUATIONS.iter().copied().find(|&it| u32::from(it) == opcode);
    let opcode = opcode.ok_or("the opcode makes no equation")?;
    fields.list.iter().try_for_each(|&id| c.dependable(id).map(drop))?;
    let id = c.emit(at, opcode, c.plain(ty)?, &fields.list)?;
    let [a, b] = [0, 1].map(|at| c.def(id).arg(at));
    need(
        opcode != op::Bitcast || c.lanes(ty).zip(c.lanes(c.type_of(a))).is_some(),
        "only numbers are cast",
    )?;
    c.learn(Fact::Equation(id, opcode, [a, b]));
    let lanes = |ty| c.lanes(ty).filter(|it| it.op == op::TypeInt).map(|it| it.lanes);
    if opcode == op::Bitcast && lanes(ty).is_some() && lanes(ty) == lanes(c.type_of(a)) {
        c.equate(id, a);
    } else if let Some((inner, [x, y])) = c.facts.equation(a)
        && Some(opcode) == inverse(inner)
        // An undefined `y` could differ between its two uses.
        && (y == 0 || (c.def(y).is_constant() && c.facts.are_synonyms((y, None), (b, None))))
    {
        c.equate(id, x);
    }
    Ok(())
}

fn inverse(opcode: u16) -> Option<u16> {
    match opcode {
        op::IAdd => Some(op::ISub),
        op::ISub => Some(op::IAdd),
        op::SNegate | op::Not | op::LogicalNot => Some(opcode),
        _ => None,
    }
}

fn propose_equation(f: &mut Fuzzer) -> Option<Fields> {
    if let Some(id) = f.pick(&f.facts.solved).filter(|_| f.flag() == 1) {
        let (opcode, [_, other]) = f.facts.equation(id)?;
        let operands = if other == 0 { vec![id] } else { vec![id, other] };
        let words = [f.type_of(id), inverse(opcode)?.into()];
        return Some(f.fields_at(f.spot_after(id)?, &words)?.with_list(operands));
    }
    let (at, value) = spot_before_use(f)?;
    let (mut ty, mut operands) = (f.type_of(value), vec![value]);
    let lanes = f.lanes(ty)?;
    let opcode = match lanes.op {
        op::TypeBool => op::LogicalNot,
        op::TypeFloat => op::Bitcast,
        _ => f.pick(EQUATIONS)?,
    };
    let (bits, signed) = (f.below(100).into(), f.flag() & u32::from(f.is_shader));
    let scalar = match opcode {
        op::Bitcast => f.ensure(&|c| c.ty(op::TypeInt, &[lanes.width, signed])),
        op::ConvertSToF | op::ConvertUToF => f.ensure(&|c| c.ty(op::TypeFloat, &[32])),
        _ => None,
    };
    if let Some(scalar) = scalar {
        ty = f.ensure(&|c| {
            if lanes.lanes == 1 { Ok(scalar) } else { c.ty(op::TypeVector, &[scalar, lanes.lanes]) }
        })?;
    } else if matches!(opcode, op::IAdd | op::ISub) {
        operands.push(f.ensure(&|c| c.number(ty, bits))?);
    }
    Some(f.fields_at(at, &[ty, opcode.into()])?.with_list(operands))
}

fn add_opphi_synonym(c: &mut Context, fields: &Fields) -> Outcome {
    let block = c.block(fields.get::<1>()[0])?;
    let first = fields.list.first().copied().unwrap_or(0);
    c.dependable(first)?;
    let mut values = fields.list.iter().step_by(2);
    need(
        values.all(|&id| c.facts.are_synonyms((id, None), (first, None))),
        "the values are not synonyms",
    )?;
    let phi = c.join(block, first, &fields.list)?;
    c.equate(phi, first);
    Ok(())
}

fn propose_phi(f: &mut Fuzzer) -> Option<Fields> {
    let block = f.any(&[op::Label])?;
    let flow = f.flow(f.parent(block));
    let value = f.plain_value(f.terminator(flow.dominator(f, block)?), &|_| true)?;
    let pair = |from: Node| {
        let is_usable = |&id: &Id| {
            f.type_of(id) == f.type_of(value) && flow.is_available(f, id, f.terminator(from))
        };
        let other = f.pick(f.facts.synonyms((value, None))).filter(|it| it.1.is_none());
        [other.map(|it| it.0).filter(is_usable).unwrap_or(value), f[from].id]
    };
    Some(
        Fields::new(&[f[block].id])
            .with_list(f.predecessors(block).into_iter().flat_map(pair).collect()),
    )
}

fn add_bit_instruction_synonym(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    let opcode = c.one_of(at, BIT_OPCODES)?;
    let Instruction { ty, id, args, .. } = c[at].clone();
    args.iter().chain([&id]).try_for_each(|&id| c.dependable(id).map(drop))?;
    let width = c.scalar(ty).ok_or("the operation is on vectors")?.width;
    let (mut mask, mut result) = (c.number(ty, 1)?, c.zero(ty)?);
    for bit in 0..width {
        if bit > 0 {
            mask = c.emit(at, op::IAdd, ty, &[mask, mask])?;
        }
        let isolate = |&operand: &Id| c.emit(at, op::BitwiseAnd, ty, &[operand, mask]);
        let bits: Vec<Id> = args.iter().map(isolate).collect::<Outcome<_>>()?;
        let value = match opcode {
            op::Not => c.emit(at, op::BitwiseXor, ty, &[bits[0], mask])?,
            _ => c.emit(at, opcode, ty, &bits)?,
        };
        result = c.emit(at, op::BitwiseOr, ty, &[result, value])?;
    }
    c.equate(result, id);
    Ok(())
}

fn add_loop_to_create_int_constant_synonym(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [constant, initial, step, count]) = (c.at(fields)?, fields.get());
    let (ty, counter_type, rounds) = (c.type_of(constant), c.type_of(count), c.known(count)?);
    need((1..=MAX_ITERATIONS).contains(&rounds), "the loop is not short")?;
    let error =
        c.known(initial)?.wrapping_sub(c.known(step)?.wrapping_mul(rounds)) ^ c.known(constant)?;
    let width = c.scalar(ty).map_or(0, |it| it.width);
    need(error.trailing_zeros() >= width, "the loop does not compute the constant")?;
    let (zero, one, boolean) = (c.zero(counter_type)?, c.number(counter_type, 1)?, c.boolean()?);
    let head = c.parent(at);
    let tail = c.split(at)?;
    let body = c.block_after(head)?;
    let [from, label, exit] = [head, body, tail].map(|block| c[block].id);
    c.set_terminator(head, op::Branch, &[label]);
    let end = c.jump(body, tail);
    let counter = c.emit(end, op::Phi, counter_type, &[zero, from])?;
    let value = c.emit(end, op::Phi, ty, &[initial, from])?;
    let next_counter = c.emit(end, op::IAdd, counter_type, &[counter, one])?;
    let next_value = c.emit(end, op::ISub, ty, &[value, step])?;
    let again = c.emit(end, op::ULessThan, boolean, &[next_counter, count])?;
    c.edit_args(c.node(counter), |args| args.extend([next_counter, label]));
    c.edit_args(c.node(value), |args| args.extend([next_value, label]));
    if c.is_shader {
        c.emit_effect(end, op::LoopMerge, &[exit, label, 0]);
    }
    c.set_terminator(body, op::BranchConditional, &[again, label, exit]);
    // Inside the loop the value is not yet the constant.
    let synonym = c.emit(at, op::CopyObject, ty, &[next_value])?;
    c.equate(synonym, constant);
    Ok(())
}

fn propose_loop(f: &mut Fuzzer) -> Option<Fields> {
    let is_integer =
        |it: &(Node, Id)| f.def(f.type_of(it.1)).op == op::TypeInt && f.known(it.1).is_ok();
    let (at, constant) = (0..8).find_map(|_| spot_before_use(f).filter(is_integer))?;
    let (ty, step, rounds) = (f.type_of(constant), u64::from(f.below(9)), 1 + f.below(6));
    let initial = f.known(constant).ok()?.wrapping_add(step * u64::from(rounds));
    let initial = f.ensure(&|c| c.number(ty, initial))?;
    let (step, count) = (f.ensure(&|c| c.number(ty, step))?, f.ensure(&|c| c.unsigned(rounds))?);
    f.fields_at(at, &[constant, initial, step, count])
}

fn record_synonymous_constants(c: &mut Context, fields: &Fields) -> Outcome {
    let [first, second] = fields.get();
    let are_equal = c.known(first)? == c.known(second)? && c.type_of(first) == c.type_of(second);
    need(first != second && are_equal, "the two are not equal constants")?;
    c.equate(first, second);
    Ok(())
}
