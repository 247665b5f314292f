//! Pointers, loads, stores and copies.

use unkern_spirv::storage;

use super::prelude::*;
use crate::values::is_private;

const INVOCATION_SCOPE: u32 = 4;

pub const KINDS: &[Kind] = &[
    kind!(access_chain, "at base indices*", 6, propose_chain),
    kind!(load, "at pointer atomic", 5, |f| {
        let (at, pointer) = spot_and_pointer(f)?;
        f.fields_at(at, &[pointer, atomic_choice(f, pointer)])
    }),
    kind!(store, "at pointer value atomic", 6, |f| {
        let (at, pointer) = spot_and_pointer(f)?;
        let pointee = f
            .writable(pointer, at)
            .ok()
            .filter(|_| f.is_dead(at) || f.has_irrelevant_pointee(pointer))?;
        let irrelevant = f.value(at, &|it| it.ty == pointee && f.has(it.id, Mark::Irrelevant));
        let value = irrelevant.or_else(|| f.value_of(at, pointee))?;
        f.fields_at(at, &[pointer, value, atomic_choice(f, pointer)])
    }),
    kind!(add_copy_memory, "at source", 3, propose_pointer),
    kind!(push_id_through_variable, "at value", 3, |f| {
        let at = f.spot()?;
        f.fields_at(at, &[f.plain_value(at, &|_| true)?])
    }),
    kind!(mutate_pointer, "at pointer", 3, propose_pointer),
    kind!(replace_copy_memory_with_load_store, "at", 2, |f| f.any_place(&[op::CopyMemory])),
    kind!(replace_load_store_with_copy_memory, "at", 4, |f| f.any_place(&[op::Store])),
    kind!(replace_copy_object_with_store_load, "at", 2, |f| f.any_place(&[op::CopyObject])),
    kind!(toggle_access_chain_instruction, "at", 2, |f| {
        f.any_place(&[op::AccessChain, op::InBoundsAccessChain])
    }),
];

fn spot_and_pointer(f: &Fuzzer) -> Option<(Node, Id)> {
    if let Some(pointer) = f.marked(Mark::IrrelevantPointee).filter(|_| f.below(3) == 0) {
        return Some((f.spot_after(pointer)?, pointer));
    }
    let at = f.daring_spot()?;
    Some((at, f.value(at, &|it| f.pointer(it.ty).is_some())?))
}

fn propose_pointer(f: &mut Fuzzer) -> Option<Fields> {
    let (at, pointer) = spot_and_pointer(f)?;
    f.fields_at(at, &[pointer])
}

/// An index into a composite type that is in range whatever `index` holds.
pub fn clamp(c: &mut Context, at: Node, composite: Id, index: Id) -> Outcome<Id> {
    let (ty, count) = (c.type_of(index), c.part_count(composite));
    let is_index =
        c.indexed(composite, index).is_some() && c.scalar(ty).is_some_and(|it| it.width >= 32);
    need(is_index, "the index does not fit the type")?;
    let count = count.ok_or("the array has no fixed length")?;
    if c.index(index).is_some_and(|index| index < count) {
        return Ok(index);
    }
    let (limit, zero, boolean) = (c.number(ty, count.into())?, c.zero(ty)?, c.boolean()?);
    let is_inside = c.emit(at, op::ULessThan, boolean, &[index, limit])?;
    c.emit(at, op::Select, ty, &[is_inside, index, zero])
}

fn access_chain(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [base]) = (c.at(fields)?, fields.get());
    let (class, mut ty) = c.usable_pointer(base)?;
    let mut args = vec![base];
    for &index in &fields.list {
        c.dependable(index)?;
        // Elsewhere a computed index can need a capability.
        let is_fixed = c.index(index).is_some_and(|index| c.part(ty, index).is_some());
        need(is_fixed || is_private(class), "only private memory takes a computed index")?;
        args.push(clamp(c, at, ty, index)?);
        ty = c.indexed(ty, index).unwrap_or(0);
    }
    let pointer = c.ty(op::TypePointer, &[class, ty])?;
    let id = c.emit(at, op::AccessChain, pointer, &args)?;
    c.mark(id, Mark::Clamped);
    Ok(())
}

fn propose_chain(f: &mut Fuzzer) -> Option<Fields> {
    let (at, base) = spot_and_pointer(f)?;
    let (class, mut ty) = f.usable_pointer(base).ok()?;
    let mut indices = Vec::new();
    while let Some(count) = f.part_count(ty).filter(|_| indices.is_empty() || f.below(4) != 0) {
        let part = f.below(count);
        let may_vary = is_private(class) && f.def(ty).op != op::TypeStruct && f.flag() == 1;
        let is_integer = |ty| f.def(ty).op == op::TypeInt;
        let computed = may_vary.then(|| f.plain_value(at, &is_integer)).flatten();
        indices.push(computed.or_else(|| f.ensure(&|c| c.unsigned(part)))?);
        ty = f.part(ty, part)?;
    }
    (!indices.is_empty()).then_some(())?;
    Some(f.fields_at(at, &[base])?.with_list(indices))
}

fn can_be_atomic(c: &Context, pointer: Id) -> bool {
    c.pointer(c.type_of(pointer)).is_some_and(|(class, pointee)| {
        matches!(class, storage::WORKGROUP | storage::CROSS_WORKGROUP | storage::STORAGE_BUFFER)
            && c.scalar(pointee).is_some_and(|it| it.op == op::TypeInt && it.width == 32)
    })
}

fn atomic_choice(f: &Fuzzer, pointer: Id) -> u32 {
    u32::from(can_be_atomic(f, pointer)) & f.flag()
}

/// The pointer, with a scope and memory semantics if the access is atomic.
fn address(c: &mut Context, pointer: Id, atomic: u32) -> Outcome<Vec<Id>> {
    if atomic == 0 {
        return Ok(vec![pointer]);
    }
    need(can_be_atomic(c, pointer), "the memory has no atomics")?;
    Ok(vec![pointer, c.unsigned(INVOCATION_SCOPE)?, c.unsigned(0)?])
}

/// Only variables that a transformation added are sure to have a value.
fn holds_a_value(c: &Context, pointer: Id) -> bool {
    c.has_irrelevant_pointee(pointer)
        && c.pointer(c.type_of(pointer)).is_some_and(|it| is_private(it.0))
}

fn load(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [pointer, atomic]) = (c.at(fields)?, fields.get());
    let ty = c.readable(pointer, at)?;
    let args = address(c, pointer, atomic)?;
    let id = c.emit(at, if atomic == 0 { op::Load } else { op::AtomicLoad }, ty, &args)?;
    c.mark(id, Mark::Irrelevant);
    if !holds_a_value(c, pointer) {
        c.mark(id, Mark::Unsteady);
    }
    Ok(())
}

fn store(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [pointer, value, atomic]) = (c.at(fields)?, fields.get());
    need(
        c.writable(pointer, at)? == c.operand(value, at)?,
        "the value is not of the pointee's type",
    )?;
    need(c.is_dead(at) || c.has_irrelevant_pointee(pointer), "the pointee is not irrelevant")?;
    let mut args = address(c, pointer, atomic)?;
    args.push(value);
    c.emit_effect(at, if atomic == 0 { op::Store } else { op::AtomicStore }, &args);
    Ok(())
}

fn add_copy_memory(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [source]) = (c.at(fields)?, fields.get());
    let variable = c.add_local_variable(at, c.readable(source, at)?)?;
    c.emit_effect(at, op::CopyMemory, &[variable, source]);
    if holds_a_value(c, source) {
        c.mark(variable, Mark::IrrelevantPointee);
    }
    Ok(())
}

fn push_id_through_variable(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [value]) = (c.at(fields)?, fields.get());
    let ty = c.dependable(value)?;
    let variable = c.add_local_variable(at, ty)?;
    c.emit_effect(at, op::Store, &[variable, value]);
    let copy = c.emit(at, op::Load, ty, &[variable])?;
    c.equate(copy, value);
    Ok(())
}

fn mutate_pointer(c: &mut Context, fields: &Fields) -> Outcome {
    let (at, [pointer]) = (c.at(fields)?, fields.get());
    let ty = c.writable(pointer, at)?;
    let zero = c.zero(ty)?;
    let saved = c.emit(at, op::Load, ty, &[pointer])?;
    c.mark(saved, Mark::Unsteady);
    c.emit_effect(at, op::Store, &[pointer, zero]);
    c.emit_effect(at, op::Store, &[pointer, saved]);
    Ok(())
}

/// The pointer and the other operand of a store or copy without memory operands.
fn bare_operands(c: &Context, node: Node) -> Outcome<[Id; 2]> {
    c[node].args[..].try_into().map_err(|_| "the access has memory operands")
}

fn replace_copy_memory_with_load_store(c: &mut Context, fields: &Fields) -> Outcome {
    let copy = c.at(fields)?;
    c.one_of(copy, &[op::CopyMemory])?;
    let [target, source] = bare_operands(c, copy)?;
    let ty = c.plain(c.pointer(c.type_of(source)).map_or(0, |it| it.1))?;
    let value = c.emit(copy, op::Load, ty, &[source])?;
    c.mark(value, Mark::Unsteady);
    c.rewrite(copy, op::Store, &[target, value])
}

fn replace_load_store_with_copy_memory(c: &mut Context, fields: &Fields) -> Outcome {
    let store = c.at(fields)?;
    c.one_of(store, &[op::Store])?;
    let [target, value] = bare_operands(c, store)?;
    let (load, block) = (c.node(value), c.parent(store));
    let is_near = c[load].op == op::Load && c[load].args.len() == 1 && c.parent(load) == block;
    need(is_near, "the value is no plain load in the same block")?;
    c.plain(c[load].ty)?;
    let mut between =
        c.children(block).get(c.position(load)..c.position(store)).into_iter().flatten();
    let is_quiet =
        between.all(|&node| c.is_pure(node) || c[node].op == op::Load || c[node].is_line());
    need(is_quiet, "memory may change between the load and the store")?;
    c.rewrite(store, op::CopyMemory, &[target, c[load].arg(0)])
}

fn replace_copy_object_with_store_load(c: &mut Context, fields: &Fields) -> Outcome {
    let copy = c.at(fields)?;
    c.one_of(copy, &[op::CopyObject])?;
    let variable = c.add_local_variable(copy, c[copy].ty)?;
    c.emit_effect(copy, op::Store, &[variable, c[copy].arg(0)]);
    c.rewrite(copy, op::Load, &[variable])
}

fn toggle_access_chain_instruction(c: &mut Context, fields: &Fields) -> Outcome {
    let chain = c.at(fields)?;
    let opcode = match c.one_of(chain, &[op::AccessChain, op::InBoundsAccessChain])? {
        op::AccessChain => op::InBoundsAccessChain,
        _ => op::AccessChain,
    };
    need(
        opcode == op::AccessChain || c.is_in_bounds(c[chain].id),
        "an index may be out of bounds",
    )?;
    c.module.replace(chain, Instruction { op: opcode, ..c[chain].clone() });
    Ok(())
}
