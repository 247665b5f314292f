//! Selections that are added around code, or taken away from it.

use rustc_hash::FxHashMap;
use unkern_spirv::Role;

use super::prelude::*;

pub const KINDS: &[Kind] = &[
    kind!(wrap_region_in_selection, "entry exit condition", 6, |f| {
        let [entry, exit] = f.region_bounds(1)?;
        let condition = if f.is_at_least(6) { f.ensure(&|c| c.unsigned(0)) } else { f.condition() };
        Some(Fields::new(&[entry, exit, condition?]))
    }),
    kind!(duplicate_region_with_selection, "entry exit condition", 3, |f| {
        let [entry, exit] = f.region_bounds(0)?;
        Some(Fields::new(&[entry, exit, f.condition()?]))
    }),
    kind!(flatten_conditional_branch, "at", 5, |f| f.any_place(&[op::BranchConditional])),
    kind!(replace_opselect_with_conditional_branch, "at", 3, |f| f.any_place(&[op::Select])),
];

fn wrap_region_in_selection(c: &mut Context, fields: &Fields) -> Outcome {
    let [entry, exit, condition] = fields.get();
    let (entry, exit) = (c.block(entry)?, c.block(exit)?);
    let first = c.sole_successor(entry)?;
    c.region(entry, exit)?;
    c.known(condition)?;
    need(entry != exit && c.role(exit)? == Role::Plain, "the exit cannot become a merge block")?;
    c.fork(entry, condition, [first, first], exit);
    // From SPIR-V 1.6 the arms of a branch must differ, but a switch may have only a default.
    if c.def(c.type_of(condition)).op == op::TypeInt {
        c.set_terminator(entry, op::Switch, &[condition, c[first].id]);
    }
    Ok(())
}

/// The condition is a constant, so barriers and derivatives keep their invocations.
fn duplicate_region_with_selection(c: &mut Context, fields: &Fields) -> Outcome {
    let [entry, exit, condition] = fields.get();
    c.known(condition)?;
    let region = c.isolate(entry, exit)?;
    let escaping = c.escaping(&region.blocks);
    let mut map = FxHashMap::default();
    let copies = c.copy_blocks(&region.blocks, region.head, &mut map)?;
    c.fork(region.head, condition, [region.blocks[0], copies[0]], region.tail);
    let last = c[region.last].id;
    for (id, users) in escaping {
        let phi = c.join(region.tail, id, &[id, last, map[&id], map[&last]])?;
        users.into_iter().for_each(|user| c.substitute(user, id, phi));
    }
    Ok(())
}

/// The straight run of blocks that only `header` leads to, and the block after it.
fn arm(c: &Context, header: Node, label: Id) -> Outcome<(Vec<Node>, Node)> {
    let (mut blocks, mut next) = (Vec::new(), c.node(label));
    while c.predecessors(next).len() == 1 && next != header {
        let is_straight = c.merge(next).is_none() && c.phis(next).is_empty();
        need(is_straight && c.role(next)? == Role::Plain, "an arm is not straight code")?;
        blocks.push(next);
        next = c.sole_successor(next)?;
    }
    Ok((blocks, next))
}

fn flatten_conditional_branch(c: &mut Context, fields: &Fields) -> Outcome {
    let branch = c.at(fields)?;
    c.one_of(branch, &[op::BranchConditional])?;
    let (header, condition) = (c.parent(branch), c[branch].arg(0));
    c.dependable(condition)?;
    let (yes, join) = arm(c, header, c[branch].arg(1))?;
    let (no, other_join) = arm(c, header, c[branch].arg(2))?;
    let merge = c.merge(header);
    let is_own = merge
        .map_or(!c.is_shader, |it| c[it].op == op::SelectionMerge && c[it].arg(0) == c[join].id);
    let meet = join == other_join && yes != no && c.predecessors(join).len() == 2;
    need(is_own && meet && !c.is_loop_header(join), "the arms do not meet at the merge block")?;
    for phi in c.phis(join) {
        let [a, b] = [&yes, &no].map(|arm| c.incoming(phi, arm.last().copied().unwrap_or(header)));
        c.rewrite(phi, op::Select, &[condition, a, b])?;
    }
    c.module.detach(merge.unwrap_or_default());
    c.set_terminator(header, op::Branch, &[c[join].id]);
    for (blocks, taken) in [(yes, true), (no, false)] {
        for block in blocks {
            for node in c.children(block).to_vec() {
                if !c[node].is_terminator() {
                    hoist(c, node, branch, condition, taken)?;
                }
            }
            c.module.detach(c.terminator(block));
            c.erase(block);
        }
    }
    Ok(())
}

/// Moves an instruction of an arm before `end`, under a selection of its own if it needs one.
fn hoist(c: &mut Context, node: Node, end: Node, condition: Id, taken: bool) -> Outcome {
    let Instruction { op: opcode, ty, id, .. } = c[node];
    need(!matches!(opcode, op::ControlBarrier | op::MemoryBarrier), "an arm has a barrier")?;
    let (was_dead, head) = (c.is_dead(node), c.parent(end));
    // What was known of it held only when its arm ran.
    if id != 0 {
        c.mark(id, Mark::Unsteady);
    }
    if c.is_pure(node) || c[node].is_line() {
        c.module.attach(node, head, c.position(end));
        return Ok(());
    }
    let tail = c.split(end)?;
    let guarded = c.block_after(head)?;
    if was_dead {
        c.mark_dead(guarded);
    }
    c.module.attach(node, guarded, 0);
    c.jump(guarded, tail);
    c.fork(head, condition, if taken { [guarded, tail] } else { [tail, guarded] }, tail);
    let users = c.code_users(id);
    if !users.is_empty() {
        let pairs = [id, c[guarded].id, c.zero(ty)?, c[head].id];
        let phi = c.join(tail, id, &pairs)?;
        users.into_iter().for_each(|user| c.substitute(user, id, phi));
    }
    Ok(())
}

fn replace_opselect_with_conditional_branch(c: &mut Context, fields: &Fields) -> Outcome {
    let select = c.at(fields)?;
    c.one_of(select, &[op::Select])?;
    let [condition, yes, no] = [0, 1, 2].map(|at| c[select].arg(at));
    need(c.scalar(c.dependable(condition)?).is_some(), "the condition is a vector")?;
    c.joinable(c[select].ty)?;
    let head = c.parent(select);
    let tail = c.split(select)?;
    let arm = c.block_after(head)?;
    c.jump(arm, tail);
    c.fork(head, condition, [arm, tail], tail);
    c.rewrite(select, op::Phi, &[yes, c[arm].id, no, c[head].id])
}
