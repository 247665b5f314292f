//! How a function ends, and the order of functions and variables.

use super::prelude::*;

const EARLY_EXITS: &[u16] = &[op::Kill, op::Unreachable, op::TerminateInvocation];

pub const KINDS: &[Kind] = &[
    kind!(merge_function_returns, "function", 2, |f| {
        Some(Fields::new(&[f[f.function_of(f.any(&[op::Return, op::ReturnValue])?)].id]))
    }),
    kind!(add_early_terminator_wrapper, "opcode", 1, |f| {
        Some(Fields::new(&[f[f.any(EARLY_EXITS)?].op.into()])).filter(|_| f.below(4) == 0)
    }),
    kind!(wrap_early_terminator_in_function, "at wrapper", 1, |f| {
        let exit = f.any(EARLY_EXITS).filter(|&it| f.entry_block(it) != f.parent(it))?;
        f.block(f[f.parent(exit)].id).ok()?;
        let label = f.first("add_early_terminator_wrapper", Fields::new(&[f[exit].op.into()]))?;
        f.fields_at(exit, &[f[f.function_of(f.node(label))].id])
    }),
    kind!(swap_two_functions, "first second", 1, |f| {
        Some(Fields::new(&[f.any_id(&[op::Function])?, f.any_id(&[op::Function])?]))
    }),
    kind!(swap_function_variables, "first second", 2, |f| {
        let first = f.any(&[op::Variable])?;
        let block = f.parent(first);
        let second = f.pick(&f.children(block)[..f.position(first)])?;
        Some(Fields::new(&[f[first].id, f[second].id]))
    }),
];

/// Each return becomes a break from a loop that runs once. One that stands in other loops sets a
/// flag, which their merge blocks test.
fn merge_function_returns(c: &mut Context, fields: &Fields) -> Outcome {
    let function = c.function(fields.get::<1>()[0])?;
    let flow = c.flow(function);
    // Each return and each loop to leave, with the merge block of the loop around it.
    let (mut returns, mut exits) = (Vec::new(), Vec::new());
    for block in c
        .blocks(function)
        .filter(|&it| matches!(c[c.terminator(it)].op, op::Return | op::ReturnValue))
    {
        let loops = flow.constructs(c, block)?.into_iter().filter(|it| it.is_loop());
        let merges: Vec<Node> =
            loops.filter_map(|it| Some(c.node(c[c.merge(it.header()?)?].arg(0)))).collect();
        returns.push((c.terminator(block), merges.first().copied()));
        for (index, &merge) in merges.iter().enumerate() {
            let exit = (merge, merges.get(index + 1).copied());
            if !exits.contains(&exit) {
                exits.push(exit);
            }
        }
    }
    need(returns.len() > 1, "the function has at most one return")?;
    let (ty, boolean, set) = (c[function].ty, c.boolean()?, c.truth(true)?);
    let value =
        if c.def(ty).op == op::TypeVoid { None } else { Some(c.add_local_variable(function, ty)?) };
    let flag = c.add_local_variable(function, boolean)?;
    let entry = c.entry_block(function);
    let body = c.split(c.start(entry))?;
    let label = Instruction::new(op::Label, 0, c.fresh()?, &[]);
    c.inherit(label.id, c[entry].id);
    let last = c.module.insert_before(c.terminator(function), label);
    let end = c.close(last, op::Return, &[]);
    if let Some(variable) = value {
        let result = c.emit(end, op::Load, ty, &[variable])?;
        c.set_terminator(last, op::ReturnValue, &[result]);
    }
    if c.is_shader {
        let header = c.block_after(entry)?;
        let latch = c.block_after(c.neighbour(last, -1))?;
        c.set_terminator(entry, op::Branch, &[c[header].id]);
        c.close(header, op::LoopMerge, &[c[last].id, c[latch].id, 0]);
        c.jump(header, body);
        c.jump(latch, header);
    }
    for (merge, outer) in exits {
        let (rest, outer) = (c.split(c.start(merge))?, outer.unwrap_or(last));
        let has_returned = c.emit(c.terminator(merge), op::Load, boolean, &[flag])?;
        c.set_terminator(merge, op::BranchConditional, &[has_returned, c[outer].id, c[rest].id]);
        c.pad_phis(outer, merge)?;
        // A return now passes through it, even if nothing did before.
        need(!c.is_dead(merge) || c.is_dead(entry), "a return would pass through a dead block")?;
    }
    for (exit, merge) in returns {
        let (block, target) = (c.parent(exit), merge.unwrap_or(last));
        if let Some(variable) = value {
            c.emit_effect(exit, op::Store, &[variable, c[exit].arg(0)]);
        }
        c.emit_effect(exit, op::Store, &[flag, set]);
        c.set_terminator(block, op::Branch, &[c[target].id]);
        c.pad_phis(target, block)?;
    }
    Ok(())
}

fn add_early_terminator_wrapper(c: &mut Context, fields: &Fields) -> Outcome {
    let opcode = u16::try_from(fields.get::<1>()[0]).unwrap_or(0);
    // An exit that the module already has needs no further capability.
    let is_known = EARLY_EXITS.contains(&opcode) && c.with_opcode(opcode).next().is_some();
    need(is_known, "the module has no such early exit")?;
    let void = c.ty(op::TypeVoid, &[])?;
    let (function, _) = c.add_function(&[void])?;
    let label = Instruction::new(op::Label, 0, c.fresh()?, &[]);
    let block = c.module.insert(function, 0, label);
    c.close(block, opcode, &[]);
    Ok(())
}

fn wrap_early_terminator_in_function(c: &mut Context, fields: &Fields) -> Outcome {
    let (exit, [wrapper]) = (c.at(fields)?, fields.get());
    let opcode = c.one_of(exit, EARLY_EXITS)?;
    let function = c.function(wrapper)?;
    let body: Vec<u16> = c.descendants(function).into_iter().map(|node| c[node].op).collect();
    let is_entry = c.entry_points().iter().any(|entry| entry.function == wrapper);
    let is_wrapper =
        body == [op::Label, opcode, op::FunctionEnd] && function != c.function_of(exit);
    need(is_wrapper && !is_entry, "the function does not wrap this exit")?;
    c.emit(exit, op::FunctionCall, c[function].ty, &[wrapper])?;
    c.return_zero(c.parent(exit))
}

fn swap(c: &mut Context, first: Node, second: Node) -> Outcome {
    need(
        first != second && c.parent(first) == c.parent(second),
        "the two are not distinct siblings",
    )?;
    let (parent, mut pair) = (c.parent(first), [first, second]);
    pair.sort_by_key(|&node| c.position(node));
    let [early, late] = pair.map(|node| c.position(node));
    c.module.attach(pair[1], parent, early);
    c.module.attach(pair[0], parent, late);
    Ok(())
}

fn swap_two_functions(c: &mut Context, fields: &Fields) -> Outcome {
    let [first, second] = fields.get();
    swap(c, c.function(first)?, c.function(second)?)
}

fn swap_function_variables(c: &mut Context, fields: &Fields) -> Outcome {
    let [first, second] = fields.get().map(|id| c.node(id));
    let is_local = |node: Node| c[node].op == op::Variable && !c.is_global(node);
    need(is_local(first) && is_local(second), "there is no such local variable")?;
    swap(c, first, second)
}
