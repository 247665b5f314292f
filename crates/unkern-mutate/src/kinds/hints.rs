//! Controls, weights and decorations, none of which promises anything.

use unkern_spirv::decoration;

use super::prelude::*;

/// In each control mask, the lowest two bits ask for a thing and for its opposite.
const REQUESTS: u32 = 0b11;
const DONT_UNROLL: u32 = 2;
const PEEL_OR_PARTIAL_COUNT: u32 = 0x180;
const VOLATILE: u32 = 1;
const NONTEMPORAL: u32 = 4;
const ACCESSES: &[u16] = &[op::Load, op::Store, op::CopyMemory];
const FLOAT_ARITHMETIC: &[u16] = &[op::FAdd, op::FSub, op::FMul, op::FDiv, op::FNegate, op::Dot];

pub const KINDS: &[Kind] = &[
    kind!(set_function_control, "function control", 1, |f| {
        Some(Fields::new(&[f.any_id(&[op::Function])?, f.below(3)]))
    }),
    kind!(set_selection_control, "at control", 2, |f| f
        .fields_at(f.any(&[op::SelectionMerge])?, &[f.below(3)])),
    kind!(set_loop_control, "at control", 2, |f| f
        .fields_at(f.any(&[op::LoopMerge])?, &[f.below(3)])),
    kind!(set_memory_operands_mask, "at volatile nontemporal", 2, |f| {
        f.fields_at(f.any(ACCESSES)?, &[f.flag(), f.flag()])
    }),
    kind!(adjust_branch_weights, "at true false", 2, |f| {
        f.fields_at(f.any(&[op::BranchConditional])?, &[f.below(100), f.below(100)])
    }),
    kind!(add_no_contraction_decoration, "id", 1, |f| Some(Fields::new(&[
        f.any_id(FLOAT_ARITHMETIC)?
    ]))),
    kind!(add_relaxed_decoration, "id", 3, |f| {
        Some(Fields::new(&[f[f.pick(f.children(f.node(f.marked(Mark::Dead)?)))?].id]))
    }),
];

fn set_control(c: &mut Context, node: Node, operand: usize, control: u32) -> Outcome {
    need(control < REQUESTS, "the control is contradictory, or is a promise")?;
    set_word(c, node, operand, c[node].arg(operand) & !REQUESTS | control)
}

fn set_word(c: &mut Context, node: Node, operand: usize, word: u32) -> Outcome {
    need(c[node].arg(operand) != word, "nothing would change")?;
    c.edit_args(node, |args| {
        args.resize(args.len().max(operand + 1), 0);
        args[operand] = word;
    });
    Ok(())
}

fn set_function_control(c: &mut Context, fields: &Fields) -> Outcome {
    let [function, control] = fields.get();
    set_control(c, c.function(function)?, 0, control)
}

fn set_selection_control(c: &mut Context, fields: &Fields) -> Outcome {
    let merge = c.at(fields)?;
    c.one_of(merge, &[op::SelectionMerge])?;
    set_control(c, merge, 1, fields.get::<1>()[0])
}

fn set_loop_control(c: &mut Context, fields: &Fields) -> Outcome {
    let (merge, [control]) = (c.at(fields)?, fields.get());
    c.one_of(merge, &[op::LoopMerge])?;
    let clashes = control == DONT_UNROLL && c[merge].arg(2) & PEEL_OR_PARTIAL_COUNT != 0;
    set_control(c, merge, 2, if clashes { REQUESTS } else { control })
}

fn set_memory_operands_mask(c: &mut Context, fields: &Fields) -> Outcome {
    let (access, [volatile, nontemporal]) = (c.at(fields)?, fields.get());
    let operand = if c.one_of(access, ACCESSES)? == op::Load { 1 } else { 2 };
    let added = u32::from(volatile != 0) * VOLATILE + u32::from(nontemporal != 0) * NONTEMPORAL;
    set_word(c, access, operand, c[access].arg(operand) & !NONTEMPORAL | added)
}

fn adjust_branch_weights(c: &mut Context, fields: &Fields) -> Outcome {
    let (branch, [yes, no]) = (c.at(fields)?, fields.get());
    c.one_of(branch, &[op::BranchConditional])?;
    need(yes.checked_add(no).is_some_and(|sum| sum > 0), "the weights add up to 0, or overflow")?;
    c.edit_args(branch, |args| {
        args.truncate(3);
        args.extend([yes, no]);
    });
    Ok(())
}

fn decorate_once(c: &mut Context, id: Id, decoration: u32) -> Outcome {
    need(c.is_shader, "only a shader may have this")?;
    need(c.decoration(id, decoration).is_none(), "the id has the decoration")?;
    c.decorate(&[id, decoration]);
    Ok(())
}

fn add_no_contraction_decoration(c: &mut Context, fields: &Fields) -> Outcome {
    let [id] = fields.get();
    c.one_of(c.node(id), FLOAT_ARITHMETIC)?;
    decorate_once(c, id, decoration::NO_CONTRACTION)
}

fn add_relaxed_decoration(c: &mut Context, fields: &Fields) -> Outcome {
    let [id] = fields.get();
    need(
        c.lanes(c.type_of(id)).is_some_and(|it| it.width == 32),
        "the result is not of 32-bit numbers",
    )?;
    need(c.is_dead(c.node(id)), "the block is not known to be dead")?;
    decorate_once(c, id, decoration::RELAXED_PRECISION)
}
