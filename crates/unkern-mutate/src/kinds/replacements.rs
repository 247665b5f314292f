//! One use of an id takes another, which a fact allows.

use std::cmp::Ordering;

use unkern_spirv::storage;

use super::calls::NON_UNIFORM;
use super::prelude::*;
use super::synonyms::spot_before_use;

pub const KINDS: &[Kind] = &[
    kind!(replace_id_with_synonym, "at operand id synonym", 30, propose_synonym),
    kind!(replace_irrelevant_id, "at operand id replacement", 8, |f| {
        let id = f.marked(Mark::Irrelevant)?;
        let (user, operand) = f.use_of(id)?;
        let replacement = f.value_of(f.before_use(user, operand as usize), f.type_of(id))?;
        f.fields_at(user, &[operand, id, replacement])
    }),
    kind!(replace_opphi_id_from_dead_predecessor, "at operand id replacement", 6, |f| {
        let (phi, label) = f.use_of(f.marked(Mark::Dead)?).filter(|it| f[it.0].op == op::Phi)?;
        let operand = label.checked_sub(1)? as usize;
        let replacement = f.value_of(f.before_use(phi, operand), f[phi].ty)?;
        f.fields_at(phi, &[operand as u32, f[phi].arg(operand), replacement])
    }),
    kind!(
        replace_boolean_constant_with_constant_binary,
        "at operand id opcode left right",
        8,
        |f| {
            let id = f.any_id(&[op::ConstantTrue, op::ConstantFalse])?;
            let (user, operand) = f.use_of(id)?;
            let (left, right) = (f.any_id(&[op::Constant])?, f.any_id(&[op::Constant])?);
            let opcodes = || {
                op::IEqual + f.below((op::FUnordGreaterThanEqual - op::IEqual + 1).into()) as u16
            };
            let wanted = f.known_truth(id).ok();
            let opcode =
                (0..12).map(|_| opcodes()).find(|&it| compare(f, it, left, right) == wanted)?;
            f.fields_at(user, &[operand, id, opcode.into(), left, right])
        }
    ),
    kind!(replace_constant_with_uniform, "at operand id variable indices*", 6, |f| {
        let known = f.uniforms.get(f.below(f.uniforms.len() as u32) as usize)?;
        let id = f.pick(f.equal_globals(&Instruction::new(
            op::Constant,
            known.ty,
            0,
            &known.fact.words,
        )))?;
        let (user, operand) = f.use_of(id)?;
        Some(
            f.fields_at(user, &[operand, id, known.variable])?
                .with_list(known.fact.indices.clone()),
        )
    }),
];

/// The instruction and operand of a use that need not stay a constant, and the id there.
fn replaceable(c: &Context, fields: &Fields) -> Outcome<(Node, usize, Id)> {
    let (user, [operand, id]) = (c.at(fields)?, fields.get());
    let (it, operand) = (&c[user], operand as usize);
    need(
        c.id_positions(user).any(|at| at == operand) && it.args[operand] == id,
        "there is no such use",
    )?;
    c.plain(c.type_of(id))?;
    let may_vary = match it.op {
        op::Variable | op::Load | op::CopyMemory => false,
        op::Store | op::PtrAccessChain | op::InBoundsPtrAccessChain => operand == 1,
        op::ImageSampleImplicitLod..=op::ImageFetch => operand == 1,
        op::AtomicIAdd..=op::AtomicXor => operand == 3,
        op::ExtInst => matches!(&*c.def(it.arg(0)).string(0), "GLSL.std.450" | "OpenCL.std"),
        // An index into the stage's interface, or among descriptors, has rules of its own.
        op::AccessChain | op::InBoundsAccessChain => {
            c.pointer(it.ty).is_some_and(|(class, _)| match class {
                storage::WORKGROUP..=storage::FUNCTION => true,
                storage::UNIFORM | storage::STORAGE_BUFFER => operand > 1,
                _ => false,
            })
        }
        _ => c.is_well_typed(user).is_some(),
    };
    need(may_vary && c.decoration(id, NON_UNIFORM).is_none(), "the operand must stay as it is")?;
    Ok((user, operand, id))
}

fn replace_id_with_synonym(c: &mut Context, fields: &Fields) -> Outcome {
    let ((user, operand, id), [_, _, synonym]) = (replaceable(c, fields)?, fields.get());
    need(
        id != synonym && c.facts.are_synonyms((id, None), (synonym, None)),
        "the values are not synonyms",
    )?;
    let ignores_sign = matches!(
        c[user].op,
        op::IAdd | op::ISub | op::IMul | op::IEqual..=op::SLessThanEqual | op::BitwiseOr..=op::Not
    );
    need(ignores_sign || c.type_of(id) == c.type_of(synonym), "the opcode minds the signedness")?;
    c.module.set_arg(user, operand, synonym);
    Ok(())
}

fn propose_synonym(f: &mut Fuzzer) -> Option<Fields> {
    (0..4).find_map(|_| {
        let id = if f.flag() == 1 { f.pick(&f.facts.related)?.0 } else { spot_before_use(f)?.1 };
        let (user, operand) = f.use_of(id)?;
        let (flow, at) = (f.flow(f.function_of(user)), f.before_use(user, operand as usize));
        let is_usable =
            |it: &(Id, Option<u32>)| it.1.is_none() && it.0 != id && flow.is_available(f, it.0, at);
        let (synonym, _) =
            (0..6).find_map(|_| f.pick(f.facts.synonyms((id, None))).filter(is_usable))?;
        f.fields_at(user, &[operand, id, synonym])
    })
}

/// Puts any other value of the type in a place where the value does not matter.
fn replace_freely(c: &mut Context, user: Node, operand: usize, replacement: Id) -> Outcome {
    let id = c[user].args[operand];
    let ty = c.operand(replacement, c.before_use(user, operand))?;
    need(
        replacement != id && ty == c.type_of(id),
        "the replacement is no other value of the type",
    )?;
    c.module.set_arg(user, operand, replacement);
    Ok(())
}

fn replace_irrelevant_id(c: &mut Context, fields: &Fields) -> Outcome {
    let (user, operand, id) = replaceable(c, fields)?;
    need(c.has(id, Mark::Irrelevant), "the value is not irrelevant")?;
    replace_freely(c, user, operand, fields.get::<3>()[2])
}

fn replace_opphi_id_from_dead_predecessor(c: &mut Context, fields: &Fields) -> Outcome {
    let (phi, operand, _) = replaceable(c, fields)?;
    c.one_of(phi, &[op::Phi])?;
    need(c.has(c[phi].arg(operand + 1), Mark::Dead), "the block is not known to be dead")?;
    replace_freely(c, phi, operand, fields.get::<3>()[2])
}

/// The result of comparing two constants, if every driver must agree on it.
fn compare(c: &Context, opcode: u16, left: Id, right: Id) -> Option<bool> {
    let ty = c.scalar(c.type_of(left)).filter(|it| it.id == c.type_of(right) && it.width != 0)?;
    let [a, b] = [c.known(left).ok()?, c.known(right).ok()?].map(|bits| bits << (64 - ty.width));
    let float = |bits: u64| match ty.width {
        32 => Some(f32::from_bits((bits >> 32) as u32))
            .filter(|it| it.is_normal() || *it == 0.0)
            .map(f64::from),
        64 => Some(f64::from_bits(bits)).filter(|it| it.is_normal() || *it == 0.0),
        _ => None,
    };
    let order = match (ty.op, opcode) {
        (op::TypeFloat, op::FOrdEqual..=op::FUnordGreaterThanEqual) => {
            float(a)?.partial_cmp(&float(b)?)?
        }
        (
            op::TypeInt,
            op::SGreaterThan | op::SGreaterThanEqual | op::SLessThan | op::SLessThanEqual,
        ) => (a as i64).cmp(&(b as i64)),
        (op::TypeInt, op::IEqual..=op::SLessThanEqual) => a.cmp(&b),
        _ => return None,
    };
    let holds = match opcode {
        op::IEqual | op::FOrdEqual | op::FUnordEqual => Ordering::is_eq,
        op::INotEqual | op::FOrdNotEqual | op::FUnordNotEqual => Ordering::is_ne,
        op::ULessThan | op::SLessThan | op::FOrdLessThan | op::FUnordLessThan => Ordering::is_lt,
        op::UGreaterThan | op::SGreaterThan | op::FOrdGreaterThan | op::FUnordGreaterThan => {
            Ordering::is_gt
        }
        op::ULessThanEqual
        | op::SLessThanEqual
        | op::FOrdLessThanEqual
        | op::FUnordLessThanEqual => Ordering::is_le,
        _ => Ordering::is_ge,
    };
    Some(holds(order))
}

fn replace_boolean_constant_with_constant_binary(c: &mut Context, fields: &Fields) -> Outcome {
    let ((user, operand, id), [_, _, opcode, left, right]) =
        (replaceable(c, fields)?, fields.get());
    let opcode = opcode.try_into().unwrap_or(0);
    need(
        compare(c, opcode, left, right) == Some(c.known_truth(id)?),
        "the comparison may give another value",
    )?;
    let result = c.emit(c.before_use(user, operand), opcode, c.type_of(id), &[left, right])?;
    c.module.set_arg(user, operand, result);
    Ok(())
}

fn replace_constant_with_uniform(c: &mut Context, fields: &Fields) -> Outcome {
    let ((user, operand, id), [_, _, variable]) = (replaceable(c, fields)?, fields.get());
    c.known(id)?;
    let ty = c.type_of(id);
    let is_known = c.uniforms.iter().any(|it| {
        (it.variable, it.ty) == (variable, ty)
            && it.fact.indices == fields.list
            && it.fact.words[..] == c.def(id).args[..]
    });
    need(is_known, "no fact says that the uniform holds the constant")?;
    let (class, _) = c.usable_pointer(variable)?;
    let mut args = vec![variable];
    for &index in &fields.list {
        args.push(c.unsigned(index)?);
    }
    let (at, pointer_type) = (c.before_use(user, operand), c.ty(op::TypePointer, &[class, ty])?);
    let pointer = c.emit(at, op::AccessChain, pointer_type, &args)?;
    let value = c.emit(at, op::Load, ty, &[pointer])?;
    c.module.set_arg(user, operand, value);
    Ok(())
}
