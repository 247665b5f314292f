//! Instructions that move within a block, or to its neighbours.

use super::prelude::*;

pub const KINDS: &[Kind] = &[
    kind!(move_instruction_down, "at", 5, |f| f.fields_at(f.spot()?, &[])),
    kind!(propagate_instruction_up, "at", 5, |f| f.fields_at(f.start(f.any(&[op::Label])?), &[])),
    kind!(propagate_instruction_down, "at", 5, |f| f
        .fields_at(f.neighbour(f.end(f.any(&[op::Label])?), -1), &[])),
];

fn move_instruction_down(c: &mut Context, fields: &Fields) -> Outcome {
    let at = c.at(fields)?;
    let pair = [at, c.neighbour(at, 1)];
    let is_plain_load = |&node: &Node| c[node].op == op::Load && c[node].args.len() == 1;
    let commute = pair.iter().any(|&node| c.is_pure(node)) || pair.iter().all(is_plain_load);
    need(commute, "the order of the two may matter")?;
    c.module.attach(at, c.parent(at), c.position(at) + 1);
    Ok(())
}

fn movable(c: &Context, fields: &Fields) -> Outcome<Node> {
    let at = c.at(fields)?;
    need(c.is_pure(at), "the instruction may have an effect")?;
    c.joinable(c[at].ty).map(|_| at)
}

/// Puts a copy of an instruction before `next`, with a new id.
fn copy_before(c: &mut Context, next: Node, copy: Instruction) -> Outcome<Id> {
    let id = c.emit(next, copy.op, copy.ty, &copy.args)?;
    c.adopt(id, copy.id).map(|()| id)
}

fn propagate_instruction_up(c: &mut Context, fields: &Fields) -> Outcome {
    let at = movable(c, fields)?;
    let block = c.parent(at);
    let is_local = |id: Id| c.parent(c.node(id)) == block;
    let is_ready = c.ids(at).into_iter().all(|id| !is_local(id) || c.def(id).op == op::Phi);
    need(is_ready, "an operand is computed in the same block")?;
    let predecessors = c.predecessors(block);
    need(!predecessors.is_empty(), "the block has no neighbour on that side")?;
    let mut pairs = Vec::new();
    for from in predecessors {
        c.block(c[from].id)?;
        let arriving =
            |id: Id| if c.parent(c.node(id)) == block { c.incoming(c.node(id), from) } else { id };
        let copy = copy_before(c, c.end(from), c.mapped(at, &arriving))?;
        // It now also runs on the way to other blocks, where its operands may be anything.
        c.mark(copy, Mark::Unsteady);
        pairs.extend([copy, c[from].id]);
    }
    c.module.attach(at, block, 0);
    c.rewrite(at, op::Phi, &pairs)
}

fn propagate_instruction_down(c: &mut Context, fields: &Fields) -> Outcome {
    let at = movable(c, fields)?;
    let (block, id) = (c.parent(at), c[at].id);
    let flow = c.flow(c.parent(block));
    let successors = flow.successors(c, block);
    need(!successors.is_empty(), "the block has no neighbour on that side")?;
    let mut copies = Vec::new();
    for successor in successors {
        need(c.predecessors(successor) == [block], "a successor has another predecessor")?;
        copies.push((successor, copy_before(c, c.start(successor), c[at].clone())?));
    }
    let serving = |c: &Context, copies: &[(Node, Id)], place: Node| {
        let copy = copies.iter().find(|it| flow.dominates(c, it.0, place));
        copy.map(|it| it.1).ok_or("no copy would reach a use")
    };
    let join = c.merge(block).map(|merge| c.node(c[merge].arg(0)));
    if let Some(join) =
        join.filter(|&it| flow.is_reachable(c, it) && serving(c, &copies, it).is_err())
    {
        let mut pairs = Vec::new();
        for from in c.predecessors(join) {
            pairs.extend([serving(c, &copies, from)?, c[from].id]);
        }
        copies.push((join, c.join(join, id, &pairs)?));
    }
    for user in c.code_users(id) {
        for operand in c.id_positions(user).filter(|&at| c[user].args[at] == id).collect::<Vec<_>>()
        {
            let copy = serving(c, &copies, c.parent(c.before_use(user, operand)))?;
            c.module.set_arg(user, operand, copy);
        }
    }
    c.erase(at);
    Ok(())
}
