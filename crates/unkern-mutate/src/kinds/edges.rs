//! Blocks, and edges that are never taken.

use unkern_spirv::{Construct, Role};

use super::prelude::*;
use crate::values::FRAGMENT;

pub const KINDS: &[Kind] = &[
    kind!(split_block, "at", 8, |f| f.fields_at(f.spot()?, &[])),
    kind!(merge_blocks, "block", 4, any_block),
    kind!(move_block_down, "block", 4, any_block),
    kind!(add_dead_block, "block condition", 8, |f| {
        Some(Fields::new(&[branching_block(f)?, f.condition()?]))
    }),
    kind!(add_dead_break, "block target condition", 4, |f| propose_shortcut(f, 0)),
    kind!(add_dead_continue, "block target condition", 4, |f| propose_shortcut(f, 1)),
    kind!(replace_branch_from_dead_block_with_exit, "block opcode", 2, |f| {
        let opcode = f.pick(&[op::Return, op::Kill, op::Unreachable])?;
        Some(Fields::new(&[f.marked(Mark::Dead)?, opcode.into()]))
    }),
    kind!(add_loop_preheader, "block", 2, |f| {
        let header = f.any(&[op::LoopMerge]).map(|merge| f.parent(merge));
        Some(Fields::new(&[f[header.or_else(|| f.any(&[op::Label]))?].id]))
    }),
    kind!(swap_conditional_branch_operands, "at", 3, |f| f.any_place(&[op::BranchConditional])),
];

fn any_block(f: &mut Fuzzer) -> Option<Fields> {
    Some(Fields::new(&[f.any_id(&[op::Label])?]))
}

fn branching_block(f: &Fuzzer) -> Option<Id> {
    Some(f[f.parent(f.any(&[op::Branch])?)].id)
}

fn split_block(c: &mut Context, fields: &Fields) -> Outcome {
    c.split(c.at(fields)?).map(drop)
}

/// Joins a block to its predecessor.
fn merge_blocks(c: &mut Context, fields: &Fields) -> Outcome {
    let second = c.block(fields.get::<1>()[0])?;
    let [first] = c.predecessors(second)[..] else {
        return Err("the block does not have one predecessor");
    };
    c.sole_successor(first)?;
    need(c.role(second)? == Role::Plain, "the block is a merge block or continue target")?;
    for phi in c.phis(second) {
        c.rewrite(phi, op::CopyObject, &[c[phi].arg(0)])?;
    }
    let loop_merge = c.merge(first);
    c.module.detach(c.terminator(first));
    c.move_tail(c.children(second)[0], first);
    if let Some(merge) = loop_merge {
        c.module.attach(merge, first, c.children(first).len() - 2);
    }
    c.erase(second);
    Ok(())
}

fn move_block_down(c: &mut Context, fields: &Fields) -> Outcome {
    let block = c.block(fields.get::<1>()[0])?;
    let next = c.block(c[c.neighbour(block, 1)].id)?;
    let function = c.parent(block);
    need(!c.flow(function).dominates(c, block, next), "the block dominates the next")?;
    let is_case =
        |it: Node| c.predecessors(it).iter().any(|&from| c[c.terminator(from)].op == op::Switch);
    need(!is_case(block) || !is_case(next), "the cases of a switch keep their order")?;
    c.module.attach(block, function, c.position(next));
    Ok(())
}

/// The targets of a branch on a constant, of which it takes the first.
fn arms(c: &Context, condition: Id, taken: Node, other: Node) -> Outcome<[Node; 2]> {
    Ok(if c.known_truth(condition)? { [taken, other] } else { [other, taken] })
}

fn add_dead_block(c: &mut Context, fields: &Fields) -> Outcome {
    let [label, condition] = fields.get();
    let block = c.block(label)?;
    let successor = c.sole_successor(block)?;
    let can_merge = !c.is_loop_header(block)
        && !c.is_loop_header(successor)
        && c.role(successor)? == Role::Plain
        && (!c.is_shader || c.predecessors(successor).len() == 1);
    need(can_merge, "the successor cannot become a merge block")?;
    let dead = c.block_after(block)?;
    c.mark_dead(dead);
    c.jump(dead, successor);
    c.fork(block, condition, arms(c, condition, successor, dead)?, successor);
    for phi in c.phis(successor) {
        let pair = [c.incoming(phi, block), c[dead].id];
        c.edit_args(phi, |args| args.extend(pair));
    }
    Ok(())
}

fn add_shortcut(c: &mut Context, fields: &Fields, is_wanted: fn(Role) -> bool) -> Outcome {
    let [block, target, condition] = fields.get();
    let (block, target) = (c.block(block)?, c.block(target)?);
    let successor = c.sole_successor(block)?;
    let is_exit = c.is_shader && target != successor && is_wanted(c.role(target)?);
    need(is_exit, "the target is no further exit of a construct")?;
    let [yes, no] = arms(c, condition, successor, target)?.map(|arm| c[arm].id);
    c.pad_phis(target, block)?;
    c.set_terminator(block, op::BranchConditional, &[condition, yes, no]);
    Ok(())
}

fn add_dead_break(c: &mut Context, fields: &Fields) -> Outcome {
    add_shortcut(c, fields, |role| matches!(role, Role::Merge(_)))
}

fn add_dead_continue(c: &mut Context, fields: &Fields) -> Outcome {
    add_shortcut(c, fields, |role| matches!(role, Role::ContinueTarget(_)))
}

/// `operand` says which of the merge instruction's blocks is the target.
fn propose_shortcut(f: &mut Fuzzer, operand: usize) -> Option<Fields> {
    let label = branching_block(f)?;
    let block = f.node(label);
    let around = f.flow(f.parent(block)).constructs(f, block).ok()?;
    let wants_loop = operand == 1 || f.flag() == 1;
    let header = around.into_iter().find(|it| it.is_loop() || !wants_loop)?.header()?;
    let target = f[f.merge(header)?].arg(operand);
    Some(Fields::new(&[label, target, f.condition()?]))
}

fn replace_branch_from_dead_block_with_exit(c: &mut Context, fields: &Fields) -> Outcome {
    let [label, opcode] = fields.get();
    let block = c.block(label)?;
    need(c.is_dead(block), "the block is not known to be dead")?;
    let successor = c.sole_successor(block)?;
    let flow = c.flow(c.parent(block));
    let stays = |&from: &Node| {
        from != block
            && flow.is_reachable(c, from)
            && !flow.dominates(c, block, from)
            && !flow.dominates(c, successor, from)
    };
    need(c.predecessors(successor).iter().any(stays), "the successor would become unreachable")?;
    match u16::try_from(opcode) {
        Ok(op::Return) => c.return_zero(block)?,
        Ok(op::Unreachable) => c.set_terminator(block, op::Unreachable, &[]),
        Ok(op::Kill) if c.model == Some(FRAGMENT) => c.set_terminator(block, op::Kill, &[]),
        _ => return Err("the stage has no such exit"),
    }
    for phi in c.phis(successor) {
        let kept = c[phi].args.chunks(2).filter(|pair| pair.last() != Some(&label));
        let kept = kept.flatten().copied().collect();
        c.edit_args(phi, |args| *args = kept);
    }
    Ok(())
}

fn add_loop_preheader(c: &mut Context, fields: &Fields) -> Outcome {
    let [label] = fields.get();
    let header = c.block(label)?;
    let flow = c.flow(c.parent(header));
    let is_latch = |&from: &Node| {
        flow.dominates(c, header, from)
            || flow.constructs(c, from).is_ok_and(|it| it.contains(&Construct::Continue(header)))
    };
    let (latches, entries): (Vec<Node>, Vec<Node>) =
        c.predecessors(header).into_iter().partition(is_latch);
    need(!latches.is_empty(), "the block heads no loop")?;
    let id = c.fresh()?;
    c.inherit(id, label);
    for user in c.code_users(label) {
        let from = c.parent(user);
        let is_outside = c[user].is_merge() || !latches.contains(&from);
        if is_outside && from != header && c[user].op != op::Phi {
            c.substitute(user, label, id);
        }
    }
    let preheader = c.module.insert_before(header, Instruction::new(op::Label, 0, id, &[]));
    let jump = c.jump(preheader, header);
    for phi in c.phis(header) {
        let pairs = |c: &Context, from: &[Node]| -> Vec<Id> {
            from.iter().flat_map(|&from| [c.incoming(phi, from), c[from].id]).collect()
        };
        let initial = c.emit(jump, op::Phi, c[phi].ty, &pairs(c, &entries))?;
        let args = [vec![initial, id], pairs(c, &latches)].concat();
        c.edit_args(phi, |old| *old = args.into());
    }
    Ok(())
}

fn swap_conditional_branch_operands(c: &mut Context, fields: &Fields) -> Outcome {
    let branch = c.at(fields)?;
    c.one_of(branch, &[op::BranchConditional])?;
    let condition = c[branch].arg(0);
    let opposite =
        c.emit(c.before_use(branch, 0), op::LogicalNot, c.type_of(condition), &[condition])?;
    c.edit_args(branch, |args| {
        args[0] = opposite;
        args[1..].chunks_mut(2).for_each(<[u32]>::reverse);
    });
    Ok(())
}
