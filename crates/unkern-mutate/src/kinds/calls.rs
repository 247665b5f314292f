//! Calls that are added, made from a region, or replaced by their callee.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_spirv::{Section, attribute, storage};

use super::prelude::*;
use crate::fuzzer::MAX_COPIED;
use crate::values::is_private;

/// Drivers inline everything, so calls upon calls soon make a module too large to compile.
const MAX_CALLERS: usize = 3;

pub const KINDS: &[Kind] = &[
    kind!(function_call, "at callee arguments*", 6, propose_call),
    kind!(outline_function, "entry exit", 4, |f| Some(Fields::new(&f.region_bounds(0)?))),
    kind!(inline_function, "at", 3, |f| {
        let call = f.any(&[op::FunctionCall])?;
        let callee = f.node(f[call].arg(0));
        let is_small =
            f.children(callee).len() <= MAX_COPIED && f.descendants(callee).len() <= MAX_COPIED;
        f.fields_at(call, &[]).filter(|_| is_small)
    }),
];

impl Context {
    pub(super) fn calls_of(&self, function: Id) -> Vec<Node> {
        let mut calls = self.users(function);
        calls.retain(|&user| self[user].op == op::FunctionCall);
        calls
    }

    /// Whether `caller` is the function or calls it, however indirectly.
    fn reaches(&self, caller: Id, function: Id) -> bool {
        let mut seen = FxHashSet::from_iter([function]);
        let mut pending = vec![function];
        while let Some(next) = pending.pop() {
            let callers =
                self.calls_of(next).into_iter().map(|call| self[self.function_of(call)].id);
            pending.extend(callers.filter(|&it| seen.insert(it)));
        }
        seen.contains(&caller)
    }

    /// An empty function at the end of the module, and its parameters.
    pub(super) fn add_function(&mut self, signature: &[Id]) -> Outcome<(Node, Vec<Id>)> {
        let (ty, id) = (self.ty(op::TypeFunction, signature)?, self.fresh()?);
        let head = Instruction::new(op::Function, signature[0], id, &[0, ty]);
        let function = self.module.append(Section::Functions.node(), head);
        let end = self.close(function, op::FunctionEnd, &[]);
        let parameter = |&ty: &Id| self.emit(end, op::FunctionParameter, ty, &[]);
        Ok((function, signature[1..].iter().map(parameter).collect::<Outcome<_>>()?))
    }
}

/// In a shader, a pointer argument is a whole object in memory that the invocation owns.
pub fn check_arguments(c: &Context, arguments: &[Id]) -> Outcome {
    for &id in arguments.iter().filter(|&&id| c.pointer(c.type_of(id)).is_some()) {
        let (class, _) = c.usable_pointer(id)?;
        let is_passable =
            c.is_object(id) && (is_private(class) || class == storage::UNIFORM_CONSTANT);
        need(is_passable || !c.is_shader, "a pointer argument is no variable or parameter")?;
    }
    Ok(())
}

fn function_call(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [callee]) = (c.at(fields)?, fields.get());
    let result = c[c.function(callee)?].ty;
    need(c.is_dead(at) || c.has(callee, Mark::Livesafe), "the callee is not livesafe")?;
    need(!c.reaches(callee, c[c.function_of(at)].id), "the call would be recursive")?;
    // Any other function may hold what some stage must not reach.
    let suits_the_stage = c.has(callee, Mark::Donated)
        || matches!(&c.entry_points()[..], [entry] if entry.function != callee && c.reaches(entry.function, callee));
    need(suits_the_stage, "the callee is an entry point, or may not suit the stage")?;
    check_arguments(c, &fields.list)?;
    for &argument in &fields.list {
        if c.pointer(c.type_of(argument)).is_none() {
            c.operand(argument, at)?;
        } else if !c.is_dead(at) {
            c.writable(argument, at)?;
            need(c.has_irrelevant_pointee(argument), "the pointee is not irrelevant")?;
        }
    }
    let id = c.emit(at, op::FunctionCall, result, &[&[callee], &fields.list[..]].concat())?;
    c.mark(id, Mark::Irrelevant);
    Ok(())
}

fn propose_call(f: &mut Fuzzer) -> Option<Fields> {
    let at = f.daring_spot()?;
    let callee = if f.is_dead(at) { f.any_id(&[op::Function])? } else { f.marked(Mark::Livesafe)? };
    let caller = f[f.function_of(at)].id;
    (f.calls_of(callee).len() < MAX_CALLERS && f.calls_of(caller).len() < 2).then_some(())?;
    let mut arguments = Vec::new();
    for parameter in f.parameters(f.node(callee)) {
        let ty = f[parameter].ty;
        arguments.push(match f.pointer(ty) {
            None => f.value_of(at, ty)?,
            Some((storage::FUNCTION, pointee)) => {
                f.first("add_local_variable", Fields::new(&[caller, pointee]))?
            }
            Some((class, pointee)) => {
                f.first("add_global_variable", Fields::new(&[pointee, class]))?
            }
        });
    }
    Some(f.fields_at(at, &[callee])?.with_list(arguments))
}

fn outline_function(c: &mut Context, fields: &Fields) -> Outcome {
    let [entry, exit] = fields.get();
    let region = c.isolate(entry, exit)?;
    let code: Vec<Node> =
        region.blocks.iter().flat_map(|&block| c.children(block)).copied().collect();
    let mut inputs = Vec::new();
    for id in code.iter().flat_map(|&node| c.ids(node)) {
        let home = c.parent(c.node(id));
        let is_outer = c.function_of(home) != Node::NONE && !region.blocks.contains(&home);
        if is_outer && c.def(id).op != op::Label && !inputs.contains(&id) {
            need(c.decoration(id, NON_UNIFORM).is_none(), "a decoration would lose its meaning")?;
            inputs.push(id);
        }
    }
    check_arguments(c, &inputs)?;
    let escaping = c.escaping(&region.blocks);
    let outputs: Vec<Id> = escaping.iter().map(|it| it.0).collect();
    let members: Vec<Id> =
        outputs.iter().map(|&id| c.plain(c.type_of(id))).collect::<Outcome<_>>()?;
    let result = c.ty(if members.is_empty() { op::TypeVoid } else { op::TypeStruct }, &members)?;
    let signature: Vec<Id> =
        [result].into_iter().chain(inputs.iter().map(|&id| c.type_of(id))).collect();
    let (function, parameters) = c.add_function(&signature)?;
    inputs.iter().zip(&parameters).for_each(|(&input, &parameter)| c.inherit(parameter, input));
    for &block in &region.blocks {
        c.module.attach(block, function, c.children(function).len() - 1);
    }
    for node in code {
        let inside = |id| inputs.iter().position(|&it| it == id).map_or(id, |at| parameters[at]);
        let instruction = c.mapped(node, &inside);
        if instruction != c[node] {
            c.module.replace(node, instruction);
        }
    }
    if outputs.is_empty() {
        c.set_terminator(region.last, op::Return, &[]);
    } else {
        let packed = c.emit(c.terminator(region.last), op::CompositeConstruct, result, &outputs)?;
        c.set_terminator(region.last, op::ReturnValue, &[packed]);
    }
    let jump = c.terminator(region.head);
    c.module.set_arg(jump, 0, c[region.tail].id);
    let call =
        c.emit(jump, op::FunctionCall, result, &[&[c[function].id], &inputs[..]].concat())?;
    for (index, (id, users)) in escaping.into_iter().enumerate() {
        let part = c.emit(jump, op::CompositeExtract, members[index], &[call, index as u32])?;
        c.inherit(part, id);
        users.into_iter().for_each(|user| c.substitute(user, id, part));
    }
    Ok(())
}

pub const NON_UNIFORM: u32 = 5300;

fn inline_function(c: &mut Context, fields: &Fields) -> Outcome {
    let call = c.at(fields)?;
    c.one_of(call, &[op::FunctionCall])?;
    let callee = c.function(c[call].arg(0))?;
    let blocks: Vec<Node> = c.blocks(callee).collect();
    let returns =
        |&at: &usize| matches!(c[c.terminator(blocks[at])].op, op::Return | op::ReturnValue);
    let [last] = (0..blocks.len()).filter(returns).collect::<Vec<_>>()[..] else {
        return Err("the callee does not have one return");
    };
    let mut map = FxHashMap::default();
    for (index, parameter) in c.parameters(callee).into_iter().enumerate() {
        let (Instruction { ty, id, .. }, mut argument) =
            (c[parameter].clone(), c[call].arg(index + 1));
        need(!c.has_attribute(id, attribute::BY_VALUE), "a parameter is a copy of its pointee")?;
        // The uses of an irrelevant argument may not be irrelevant one by one.
        if c.is_plain(ty) {
            argument = c.emit(call, op::CopyObject, ty, &[argument])?;
            c.inherit(argument, id);
        }
        map.insert(id, argument);
    }
    let head = c.parent(call);
    let tail = c.split(call)?;
    let copies = c.copy_blocks(&blocks, head, &mut map)?;
    if c.is_dead(head) {
        copies.iter().for_each(|&copy| c.mark_dead(copy));
    }
    c.set_terminator(head, op::Branch, &[c[copies[0]].id]);
    let (entry, start) = (c.entry_block(head), c.start(copies[0]));
    for variable in c.children(copies[0]).to_vec() {
        if c[variable].op == op::Variable {
            c.module.attach(variable, entry, 0);
            if let Some(&value) = c[variable].args.get(1) {
                c.emit_effect(start, op::Store, &[c[variable].id, value]);
            }
        }
    }
    match c[c.terminator(copies[last])].args.first() {
        Some(&value) => c.rewrite(call, op::CopyObject, &[value])?,
        None => c.erase(call),
    }
    c.set_terminator(copies[last], op::Branch, &[c[tail].id]);
    Ok(())
}
