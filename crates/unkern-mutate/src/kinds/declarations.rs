//! Types, constants and variables.

use unkern_spirv::{decoration, storage};

use super::prelude::*;
use crate::build::literal;

pub const KINDS: &[Kind] = &[
    kind!(add_type_boolean, "", 1, |_| Some(Fields::default())),
    kind!(add_type_int, "width signed", 1, |f| Some(Fields::new(&[8 << f.below(4), f.flag()]))),
    kind!(add_type_float, "width", 1, |f| Some(Fields::new(&[16 << f.below(3)]))),
    kind!(add_type_vector, "component count", 1, |f| {
        Some(Fields::new(&[f.plain_type()?, 2 + f.below(3)]))
    }),
    kind!(add_type_matrix, "column count", 2, |f| {
        Some(Fields::new(&[f.any_id(&[op::TypeVector])?, 2 + f.below(3)]))
    }),
    kind!(add_type_struct, "members*", 1, |f| {
        Some(Fields::default().with_list((0..=f.below(4)).filter_map(|_| f.plain_type()).collect()))
    }),
    kind!(add_type_array, "element length", 1, |f| {
        let (element, length) = (f.plain_type()?, 1 + f.below(6));
        Some(Fields::new(&[element, f.ensure(&|c| c.unsigned(length))?]))
    }),
    kind!(add_type_pointer, "storage pointee", 1, |f| {
        Some(Fields::new(&[storage::PRIVATE + f.flag(), f.plain_type()?]))
    }),
    kind!(add_type_function, "result parameters*", 1, |f| {
        let parameters = (0..f.below(4)).filter_map(|_| f.plain_type()).collect();
        Some(Fields::new(&[f.plain_type()?]).with_list(parameters))
    }),
    kind!(add_constant_boolean, "value irrelevant", 1, |f| Some(Fields::new(&[
        f.flag(),
        f.flag()
    ]))),
    kind!(add_constant_scalar, "type irrelevant words*", 2, propose_scalar),
    kind!(add_constant_composite, "type irrelevant parts*", 2, propose_composite),
    kind!(add_constant_null, "type", 1, |f| Some(Fields::new(&[f.plain_type()?]))),
    kind!(add_global_undef, "type", 1, |f| Some(Fields::new(&[f.plain_type()?]))),
    kind!(add_spec_constant_op, "type opcode operands*", 2, propose_spec_constant),
    kind!(add_global_variable, "pointee storage", 1, |f| {
        let class = f.pick(&[storage::PRIVATE, storage::PRIVATE, storage::WORKGROUP])?;
        Some(Fields::new(&[f.plain_type()?, class]))
    }),
    kind!(add_local_variable, "function pointee", 2, |f| {
        Some(Fields::new(&[f.any_id(&[op::Function])?, f.plain_type()?]))
    }),
];

/// The record that adds a type or constant.
pub fn declaration(wanted: &Instruction) -> Option<(&'static str, Fields)> {
    let words = Fields::new(&wanted.args);
    let list = |words: &[u32], from| Fields::new(words).with_list(wanted.args_from(from).to_vec());
    Some(match wanted.op {
        op::TypeBool => ("add_type_boolean", words),
        op::TypeInt => ("add_type_int", words),
        op::TypeFloat => ("add_type_float", words),
        op::TypeVector => ("add_type_vector", words),
        op::TypeMatrix => ("add_type_matrix", words),
        op::TypeArray => ("add_type_array", words),
        op::TypePointer => ("add_type_pointer", words),
        op::TypeStruct => ("add_type_struct", list(&[], 0)),
        op::TypeFunction => ("add_type_function", list(&[wanted.arg(0)], 1)),
        op::ConstantTrue => ("add_constant_boolean", Fields::new(&[1, 0])),
        op::ConstantFalse => ("add_constant_boolean", Fields::new(&[0, 0])),
        op::Constant => ("add_constant_scalar", list(&[wanted.ty, 0], 0)),
        op::ConstantComposite => ("add_constant_composite", list(&[wanted.ty, 0], 0)),
        op::ConstantNull => ("add_constant_null", Fields::new(&[wanted.ty])),
        _ => return None,
    })
}

fn add_unique_type(c: &mut Context, opcode: u16, args: &[u32]) -> Outcome {
    need(c.equal_globals(&Instruction::effect(opcode, args)).is_empty(), "the type exists")?;
    c.add_global(opcode, 0, args).map(drop)
}

fn add_type_boolean(c: &mut Context, _: &Fields) -> Outcome {
    add_unique_type(c, op::TypeBool, &[])
}

fn add_type_int(c: &mut Context, fields: &Fields) -> Outcome {
    let [width, signed] = fields.get();
    need(c.has_width(op::TypeInt, width), "the width needs a capability")?;
    need(signed <= u32::from(c.is_shader), "the module has no such signedness")?;
    add_unique_type(c, op::TypeInt, &[width, signed])
}

fn add_type_float(c: &mut Context, fields: &Fields) -> Outcome {
    let [width] = fields.get();
    need(c.has_width(op::TypeFloat, width), "the width needs a capability")?;
    add_unique_type(c, op::TypeFloat, &[width])
}

fn add_type_vector(c: &mut Context, fields: &Fields) -> Outcome {
    let [component, count] = fields.get();
    need(c.scalar(c.plain(component)?).is_some(), "a component is no scalar")?;
    need((2..=4).contains(&count), "the count is not 2, 3 or 4")?;
    add_unique_type(c, op::TypeVector, &[component, count])
}

fn add_type_matrix(c: &mut Context, fields: &Fields) -> Outcome {
    let [column, count] = fields.get();
    need(c.is_shader, "only a shader may have this")?;
    need(matches!(c.shape(c.plain(column)?), Some((_, 2..=4, 1))), "a column is no float vector")?;
    need((2..=4).contains(&count), "the count is not 2, 3 or 4")?;
    add_unique_type(c, op::TypeMatrix, &[column, count])
}

fn check_member(c: &Context, member: Id) -> Outcome {
    need(c.def(member).is_type(), "a member is no type")?;
    need(c.def(member).op != op::TypeFunction, "a member is a function type")?;
    let is_block = [decoration::BLOCK, decoration::BUFFER_BLOCK].map(|it| c.decoration(member, it));
    need(!c.has_member_decoration(member, decoration::BUILT_IN), "a member has BuiltIn members")?;
    need(is_block == [None, None], "a member is a Block or BufferBlock")?;
    c.plain(member).map(drop)
}

fn add_type_struct(c: &mut Context, fields: &Fields) -> Outcome {
    need((1..=255).contains(&fields.list.len()), "a struct needs 1 to 255 members")?;
    fields.list.iter().try_for_each(|&member| check_member(c, member))?;
    c.add_global(op::TypeStruct, 0, &fields.list).map(drop)
}

fn add_type_array(c: &mut Context, fields: &Fields) -> Outcome {
    let [element, length] = fields.get();
    check_member(c, element)?;
    c.known(length)?;
    need(c.index(length).is_some_and(|it| it > 0), "the length is no positive integer")?;
    c.add_global(op::TypeArray, 0, &[element, length]).map(drop)
}

fn add_type_pointer(c: &mut Context, fields: &Fields) -> Outcome {
    let [class, pointee] = fields.get();
    // Any other class may need a capability, which a pointer type of the module vouches for.
    let is_known = matches!(class, storage::FUNCTION | storage::WORKGROUP)
        || (class == storage::PRIVATE && c.is_shader)
        || (class <= storage::STORAGE_BUFFER
            && c.with_opcode(op::TypePointer).any(|it| c[it].arg(0) == class));
    need(is_known, "the module has no such storage class")?;
    c.add_global(op::TypePointer, 0, &[class, c.plain(pointee)?]).map(drop)
}

fn add_type_function(c: &mut Context, fields: &Fields) -> Outcome {
    let [result] = fields.get();
    if c.def(result).op != op::TypeVoid {
        c.joinable(result)?;
    }
    let is_passable = |&ty: &Id| c.is_plain(ty) || c.pointer(ty).is_some();
    let fits = fields.list.len() <= 255 && fields.list.iter().all(is_passable);
    need(fits, "a function cannot take these parameters")?;
    add_unique_type(c, op::TypeFunction, &[&[result], &fields.list[..]].concat())
}

fn add_constant(
    c: &mut Context,
    opcode: u16,
    ty: Id,
    args: &[u32],
    irrelevant: u32,
) -> Outcome<Id> {
    let id = c.add_global(opcode, c.plain(ty)?, args)?;
    if irrelevant != 0 {
        c.mark(id, Mark::Irrelevant);
    }
    Ok(id)
}

fn add_constant_boolean(c: &mut Context, fields: &Fields) -> Outcome {
    let [value, irrelevant] = fields.get();
    let (opcode, ty) =
        (if value != 0 { op::ConstantTrue } else { op::ConstantFalse }, c.boolean()?);
    add_constant(c, opcode, ty, &[], irrelevant).map(drop)
}

fn add_constant_scalar(c: &mut Context, fields: &Fields) -> Outcome {
    let [ty, irrelevant] = fields.get();
    let bits = fields.list.iter().take(2).rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
    let fits = c.scalar(ty).is_some_and(|it| it.width != 0 && literal(it, bits)[..] == fields.list);
    need(fits, "the words are no number of the type")?;
    add_constant(c, op::Constant, ty, &fields.list, irrelevant).map(drop)
}

fn propose_scalar(f: &mut Fuzzer) -> Option<Fields> {
    let ty = f.scalar(f.any_id(&[op::TypeInt, op::TypeFloat])?)?;
    let small = f.below(33) as i32 - 16;
    let bits = match (ty.op, ty.width) {
        (op::TypeFloat, 32) => (small as f32 / 4.0).to_bits().into(),
        (op::TypeFloat, 64) => (f64::from(small) / 4.0).to_bits(),
        _ if f.flag() == 1 => f.bits(),
        _ => small as u64,
    };
    Some(Fields::new(&[ty.id, f.flag()]).with_list(literal(ty, bits).to_vec()))
}

fn add_constant_composite(c: &mut Context, fields: &Fields) -> Outcome {
    let [ty, irrelevant] = fields.get();
    need(fields.list.iter().all(|&part| c.def(part).is_constant()), "a part is no constant")?;
    let id = add_constant(c, op::ConstantComposite, ty, &fields.list, irrelevant)?;
    for (index, &part) in fields.list.iter().enumerate() {
        c.equate_data((id, Some(index as u32)), (part, None));
    }
    Ok(())
}

fn propose_composite(f: &mut Fuzzer) -> Option<Fields> {
    let ty = f.plain_type()?;
    let mut parts = Vec::new();
    for index in 0..f.part_count(ty).filter(|&count| count <= 16)? {
        let part = f.part(ty, index)?;
        let other = f.any_id(&[op::Constant]).filter(|&id| f.type_of(id) == part);
        parts.push(other.or_else(|| f.ensure(&|c| c.zero(part)))?);
    }
    Some(Fields::new(&[ty, f.flag()]).with_list(parts))
}

fn add_constant_null(c: &mut Context, fields: &Fields) -> Outcome {
    add_constant(c, op::ConstantNull, fields.get::<1>()[0], &[], 0).map(drop)
}

fn add_global_undef(c: &mut Context, fields: &Fields) -> Outcome {
    let id = add_constant(c, op::Undef, fields.get::<1>()[0], &[], 0)?;
    c.mark(id, Mark::Unsteady);
    Ok(())
}

/// The opcodes that every module may fold, with their numbers of operands.
const SPEC_OPCODES: &[(u16, usize)] = &[
    (op::SNegate, 1),
    (op::Not, 1),
    (op::IAdd, 2),
    (op::ISub, 2),
    (op::IMul, 2),
    (op::BitwiseAnd, 2),
    (op::BitwiseOr, 2),
    (op::BitwiseXor, 2),
];

fn add_spec_constant_op(c: &mut Context, fields: &Fields) -> Outcome {
    let [ty, opcode] = fields.get();
    let is_allowed =
        SPEC_OPCODES.iter().any(|it| (it.0.into(), it.1) == (opcode, fields.list.len()));
    need(is_allowed, "a constant cannot be made with this opcode")?;
    let fits =
        |&id: &Id| c.type_of(id) == ty && (c.def(id).is_constant() || c.def(id).is_spec_constant());
    let is_integer = c.scalar(ty).is_some_and(|it| it.op == op::TypeInt);
    need(
        is_integer && fields.list.iter().all(fits),
        "an operand is no integer constant of the type",
    )?;
    add_constant(c, op::SpecConstantOp, ty, &[&[opcode], &fields.list[..]].concat(), 0).map(drop)
}

fn propose_spec_constant(f: &mut Fuzzer) -> Option<Fields> {
    let (opcode, count) = f.pick(SPEC_OPCODES)?;
    let constant = || f.any_id(&[op::Constant, op::SpecConstant, op::SpecConstantOp]);
    let operands: Vec<Id> = (0..count).map(|_| constant()).collect::<Option<_>>()?;
    Some(Fields::new(&[f.type_of(operands[0]), opcode.into()]).with_list(operands))
}

fn add_global_variable(c: &mut Context, fields: &Fields) -> Outcome {
    let [pointee, class] = fields.get();
    let id = c.add_global_variable(class, pointee)?;
    c.mark(id, Mark::IrrelevantPointee);
    Ok(())
}

fn add_local_variable(c: &mut Context, fields: &Fields) -> Outcome {
    let [function, pointee] = fields.get();
    let id = c.add_local_variable(c.function(function)?, pointee)?;
    c.mark(id, Mark::IrrelevantPointee);
    Ok(())
}
