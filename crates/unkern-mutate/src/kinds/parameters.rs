//! Other ways to pass the same values to a function.

use unkern_spirv::{decoration, storage};

use super::prelude::*;

pub const KINDS: &[Kind] = &[
    kind!(add_parameter, "function argument", 2, |f| {
        let function = f.any_id(&[op::Function]).filter(|&id| callers(f, id).is_ok())?;
        let constant = f.marked(Mark::Irrelevant).filter(|&id| f.def(id).is_constant());
        Some(Fields::new(&[function, constant.or_else(|| f.any_id(&[op::Constant]))?]))
    }),
    kind!(permute_function_parameters, "function order*", 2, |f| {
        let function = f.parent(f.any(&[op::FunctionParameter])?);
        Some(Fields::new(&[f[function].id]).with_list(f.permutation(f.parameters(function).len())))
    }),
    kind!(replace_parameter_with_global, "parameter", 2, |f| {
        Some(Fields::new(&[f.any_id(&[op::FunctionParameter])?]))
    }),
    kind!(replace_params_with_struct, "parameters*", 2, |f| {
        let parameters = f.parameters(f.parent(f.any(&[op::FunctionParameter])?));
        let chosen = parameters.into_iter().filter(|&it| f.is_plain(f[it].ty) && f.below(4) != 0);
        Some(Fields::default().with_list(chosen.map(|it| f[it].id).collect()))
    }),
];

/// A function whose signature nothing but its calls depends on, and those calls.
fn callers(c: &Context, id: Id) -> Outcome<(Node, Vec<Node>)> {
    let function = c.function(id)?;
    let is_internal = c
        .users(id)
        .iter()
        .all(|&it| matches!(c[it].op, op::FunctionCall | op::Name | op::Decorate));
    let is_linked = c.decoration(id, decoration::LINKAGE).is_some();
    let may_be_named = c.constraints.as_ref().is_some_and(|it| it.unknown_words.contains(&id));
    need(!may_be_named, "an unknown instruction may name the function")?;
    need(is_internal && !is_linked, "the function is an entry point or is exported")?;
    Ok((function, c.calls_of(id)))
}

/// Gives the function the type that its parameters now spell.
fn retype(c: &mut Context, function: Node) -> Outcome {
    let nodes = [function].into_iter().chain(c.parameters(function));
    let signature: Vec<Id> = nodes.map(|node| c[node].ty).collect();
    let ty = c.ty(op::TypeFunction, &signature)?;
    c.module.set_arg(function, 1, ty);
    Ok(())
}

fn append_parameter(c: &mut Context, function: Node, ty: Id) -> Outcome<Id> {
    let next = c.parameters(function).last().map_or(0, |&last| c.position(last) + 1);
    c.emit(c.children(function)[next], op::FunctionParameter, ty, &[])
}

/// A plain parameter, and its place among the operands of a call.
fn parameter(c: &Context, id: Id) -> Outcome<(Node, usize)> {
    let node = c.node(id);
    let index = c.parameters(c.function_of(node)).iter().position(|&it| it == node);
    let index = index.ok_or("there is no such parameter")?;
    c.plain(c[node].ty).map(|_| (node, index + 1))
}

/// Makes a parameter's id the result of an instruction at the start of its function.
fn demote(c: &mut Context, node: Node, opcode: u16, args: &[u32]) -> Outcome {
    let start = c.start(c.entry_block(node));
    c.module.attach(node, c.parent(start), c.position(start));
    c.rewrite(node, opcode, args)
}

pub fn check_permutation(order: &[u32], count: usize) -> Outcome {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    let is_new = sorted != order && sorted.into_iter().eq(0..count as u32);
    need(is_new, "the order is no new permutation")
}

fn add_parameter(c: &mut Context, fields: &Fields) -> Outcome {
    let [function, argument] = fields.get();
    let (function, calls) = callers(c, function)?;
    need(c.def(argument).is_constant(), "the argument is no constant")?;
    let id = append_parameter(c, function, c.plain(c.type_of(argument))?)?;
    c.mark(id, Mark::Irrelevant);
    calls.into_iter().for_each(|call| c.edit_args(call, |args| args.push(argument)));
    retype(c, function)
}

fn permute_function_parameters(c: &mut Context, fields: &Fields) -> Outcome {
    let (function, calls) = callers(c, fields.get::<1>()[0])?;
    let parameters = c.parameters(function);
    check_permutation(&fields.list, parameters.len())?;
    for (position, &from) in fields.list.iter().enumerate() {
        c.module.attach(parameters[from as usize], function, position);
    }
    for call in calls {
        let operands = [0].into_iter().chain(fields.list.iter().map(|&from| from as usize + 1));
        let permuted = operands.map(|at| c[call].arg(at)).collect();
        c.edit_args(call, |args| *args = permuted);
    }
    retype(c, function)
}

fn replace_parameter_with_global(c: &mut Context, fields: &Fields) -> Outcome {
    let (node, operand) = parameter(c, fields.get::<1>()[0])?;
    let (function, calls) = callers(c, c[c.parent(node)].id)?;
    let variable = c.add_global_variable(storage::PRIVATE, c[node].ty)?;
    for call in calls {
        c.emit_effect(call, op::Store, &[variable, c[call].arg(operand)]);
        c.edit_args(call, |args| drop_operands(args, &[operand]));
    }
    demote(c, node, op::Load, &[variable])?;
    retype(c, function)
}

fn drop_operands(args: &mut unkern_spirv::Words, dropped: &[usize]) {
    *args = (0..args.len()).filter(|at| !dropped.contains(at)).map(|at| args[at]).collect();
}

fn replace_params_with_struct(c: &mut Context, fields: &Fields) -> Outcome {
    let chosen: Vec<(Node, usize)> =
        fields.list.iter().map(|&id| parameter(c, id)).collect::<Outcome<_>>()?;
    let (nodes, operands): (Vec<Node>, Vec<usize>) = chosen.into_iter().unzip();
    let home = c.parent(nodes.first().copied().unwrap_or_default());
    let are_siblings =
        operands.is_sorted_by(|a, b| a < b) && nodes.iter().all(|&it| c.parent(it) == home);
    need(are_siblings, "the parameters are not of one function, in order")?;
    let (function, calls) = callers(c, c[home].id)?;
    let members: Vec<Id> = nodes.iter().map(|&node| c[node].ty).collect();
    let ty = c.ty(op::TypeStruct, &members)?;
    let whole = append_parameter(c, function, ty)?;
    for call in calls {
        let parts: Vec<Id> = operands.iter().map(|&at| c[call].arg(at)).collect();
        let packed = c.emit(call, op::CompositeConstruct, ty, &parts)?;
        c.edit_args(call, |args| {
            drop_operands(args, &operands);
            args.push(packed);
        });
    }
    for (index, node) in nodes.into_iter().enumerate() {
        demote(c, node, op::CompositeExtract, &[whole, index as u32])?;
    }
    retype(c, function)
}
