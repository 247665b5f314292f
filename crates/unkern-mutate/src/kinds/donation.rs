//! Functions from other modules. A record holds the whole body, so nothing in it is trusted.

use unkern_spirv::{Construct, Section};

use super::calls::check_arguments;
use super::memory::clamp;
use super::prelude::*;
use crate::donor::donate;
use crate::values::is_private;

/// How often all loops of a livesafe function together go round.
const LOOP_LIMIT: u32 = 6;

pub const KINDS: &[Kind] = &[kind!(add_function, "livesafe instructions*", 1, |f| {
    let index = f.below(f.donors.len() as u32) as usize;
    let function = f.pick(f.donors.get(index)?.past_with_opcode(op::Function))?;
    // A function comes again only now and then.
    let is_new = !f.donated.contains_key(&(index, f.donors[index][function].id));
    if is_new || f.below(4) == 0 {
        donate(f, index, function, 0);
    }
    None
})];

/// The opcodes that the checker has full rules for, and that any stage may use.
pub fn is_donatable(opcode: u16) -> bool {
    matches!(
        opcode,
        op::Function..=op::FunctionCall
            | op::Variable
            | op::Load..=op::CopyMemory
            | op::AccessChain
            | op::VectorExtractDynamic..=op::Transpose
            | op::ConvertFToU..=op::FConvert
            | op::Bitcast
            | op::SNegate..=op::IsInf
            | op::LogicalEqual..=op::FUnordGreaterThanEqual
            | op::ShiftRightLogical..=op::Not
            | op::Phi..=op::Switch
            | op::Return
            | op::ReturnValue
    )
}

pub fn decode_function(mut words: &[u32]) -> Option<Vec<Instruction>> {
    let mut body = Vec::new();
    while let Some(&first) = words.first() {
        let instruction = words.split_off(..(first >> 16) as usize)?;
        body.push(Instruction::decode(first as u16, instruction.get(1..)?)?);
    }
    let is_bound = |it: &&Instruction| matches!(it.op, op::Function | op::FunctionEnd);
    let is_whole = body.first()?.op == op::Function && body.last()?.op == op::FunctionEnd;
    (is_whole && body.iter().filter(is_bound).count() == 2).then_some(body)
}

fn add_function(c: &mut Context, fields: &Fields) -> Outcome {
    let is_livesafe = fields.get::<1>()[0] != 0;
    let body = decode_function(&fields.list).ok_or("the words are not one function")?;
    let id = body[0].id;
    let mut open = Section::Functions.node();
    for instruction in body {
        need(is_donatable(instruction.op), "a donated function may not have this opcode")?;
        if instruction.id != 0 {
            c.claim(instruction.id)?;
        }
        open = c.module.place(open, instruction)?;
    }
    let function = c.function(id)?;
    let nodes = c.descendants(function);
    for &node in [function].iter().chain(&nodes) {
        check_instruction(c, node)?;
    }
    c.check_edits()?;
    c.mark(id, Mark::Donated);
    for &node in &nodes {
        match c[node].op {
            op::Label if !is_livesafe => c.mark_dead(node),
            op::Variable | op::FunctionParameter if c.pointer(c[node].ty).is_some() => {
                c.mark(c[node].id, Mark::IrrelevantPointee);
            }
            _ => {}
        }
    }
    if is_livesafe {
        limit_loops(c, function)?;
        nodes.into_iter().try_for_each(|node| make_safe(c, node))?;
        c.mark(id, Mark::Livesafe);
    }
    Ok(())
}

fn check_instruction(c: &Context, node: Node) -> Outcome {
    let it = &c[node];
    let is_in_head = || c.position(node) < c.position(c.entry_block(node));
    let is_in_place = match c[c.parent(node)].op {
        op::Label => it.op != op::FunctionParameter,
        _ if it.op == op::FunctionParameter => is_in_head(),
        _ => matches!(it.op, op::Function | op::Label | op::FunctionEnd),
    };
    let has_no_extras = match it.op {
        op::Function => it.arg(0) == 0,
        op::Load => it.args.len() == 1,
        op::Store | op::CopyMemory | op::Variable => it.args.len() == 2,
        op::SelectionMerge | op::LoopMerge => {
            c.is_shader && it.args.len() == c.ids(node).len() + 1 && it.args.last() == Some(&0)
        }
        op::BranchConditional => it.args.len() == 3,
        _ => true,
    };
    need(
        is_in_place && has_no_extras,
        "a donated instruction is out of place or has extra operands",
    )?;
    match (it.op, c.pointer(it.ty)) {
        (op::Variable | op::FunctionParameter | op::AccessChain, Some((class, pointee)))
            if is_private(class) =>
        {
            c.plain(pointee)?;
        }
        (op::Function | op::FunctionCall, _) if c.def(it.ty).op == op::TypeVoid => {}
        _ if it.ty != 0 => drop(c.plain(it.ty)?),
        _ => {}
    }
    for id in c.ids(node).into_iter().filter(|_| it.op != op::Function) {
        let is_own =
            c.function_of(c.node(id)) == c.function_of(node) && c.def(id).op != op::Function;
        let is_lent = (c.def(id).is_constant() && c.dependable(id).is_ok())
            || c.has(id, Mark::Donated)
            || (c.has(id, Mark::IrrelevantPointee)
                && c.pointer(c.type_of(id)).is_some_and(|it| is_private(it.0)));
        need(is_own || is_lent, "a donated function uses something of the module's own")?;
    }
    if it.op == op::FunctionCall { check_arguments(c, it.args_from(1)) } else { Ok(()) }
}

fn make_safe(c: &mut Context, node: Node) -> Outcome {
    let it = c[node].clone();
    match it.op {
        op::FunctionCall => need(c.has(it.arg(0), Mark::Livesafe), "the callee is not livesafe")?,
        op::UDiv | op::SDiv | op::UMod | op::SRem | op::SMod => {
            need(c.index(it.arg(1)).is_some_and(|it| it > 0), "a divisor may be zero")?;
        }
        op::VectorExtractDynamic | op::VectorInsertDynamic => {
            let last = it.args.len() - 1;
            let index = clamp(c, node, c.type_of(it.arg(0)), it.arg(last))?;
            c.module.set_arg(node, last, index);
        }
        op::AccessChain => {
            let (_, mut ty) = c.usable_pointer(it.arg(0))?;
            for at in 1..it.args.len() {
                let index = clamp(c, node, ty, it.args[at])?;
                ty = c.indexed(ty, index).unwrap_or(0);
                c.module.set_arg(node, at, index);
            }
            c.mark(it.id, Mark::Clamped);
        }
        _ => {}
    }
    Ok(())
}

/// Makes each back edge count, and leave its loop once the count is used up.
fn limit_loops(c: &mut Context, function: Node) -> Outcome {
    let flow = c.flow(function);
    let mut latches = Vec::new();
    for block in c.blocks(function) {
        for header in flow.successors(c, block) {
            if !c.is_shader {
                need(c.position(header) > c.position(block), "a kernel's loop cannot be limited")?;
            } else if c.is_loop_header(header)
                && (header == block || flow.constructs(c, block)?[0] == Construct::Continue(header))
            {
                latches.push((block, header));
            }
        }
    }
    if latches.is_empty() {
        return Ok(());
    }
    let (one, limit, boolean) = (c.unsigned(1)?, c.unsigned(LOOP_LIMIT)?, c.boolean()?);
    let ty = c.type_of(one);
    let counter = c.add_local_variable(function, ty)?;
    for (latch, header) in latches {
        let (end, branch) = (c.end(latch), c[c.terminator(latch)].clone());
        let count = c.emit(end, op::Load, ty, &[counter])?;
        let next = c.emit(end, op::IAdd, ty, &[count, one])?;
        c.emit_effect(end, op::Store, &[counter, next]);
        let mut again = c.emit(end, op::ULessThan, boolean, &[count, limit])?;
        let (top, exit) = (c[header].id, c[c.end(header)].arg(0));
        if !c.targets(latch).any(|label| label == exit) {
            c.pad_phis(c.node(exit), latch)?;
        } else if branch.arg(1) == top {
            again = c.emit(end, op::LogicalAnd, boolean, &[again, branch.arg(0)])?;
        } else {
            let stays = c.emit(end, op::LogicalNot, boolean, &[branch.arg(0)])?;
            again = c.emit(end, op::LogicalAnd, boolean, &[again, stays])?;
        }
        c.set_terminator(latch, op::BranchConditional, &[again, top, exit]);
    }
    Ok(())
}
