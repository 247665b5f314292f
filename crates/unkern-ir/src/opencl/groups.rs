//! The `work_group_` functions of OpenCL C 2.0, said with what 1.2 has.
//!
//! A work-item shows its value to the others in one slot of local memory, between two barriers.
//! A reduction lets each do so in turn, which needs no more memory for a larger group.

use super::Argument;
use crate::lowering::used_symbols;
use crate::{
    Build, Checked, Edge, Emit, Exit, Global, Linkage, Module, Op, Query, Space, Type, Value,
    Variable,
};

/// The name of that memory.
pub const GROUP_SLOT: &str = "group.exchange";

/// Gives a module the local memory that its `work_group_` functions need, if it has any.
pub fn add_group_slot(module: &mut Module) {
    if used_symbols(module).contains(GROUP_SLOT) {
        let variable = Variable {
            linkage: Linkage::Internal,
            element: Some(Type::I64),
            ..Variable::default()
        };
        let (name, (bytes, links)) = (GROUP_SLOT.to_owned(), Default::default());
        module.globals.push(Global {
            name,
            space: Space::Local,
            align: 8,
            size: 8,
            bytes,
            links,
            variable,
        });
    }
}

/// `x + width * (y + height * z)`, where `size` gives the width and the height.
pub(super) fn linear(code: &mut Checked, place: [Value; 3], size: Query) -> Value {
    (0..2).rev().fold(place[2], |rows, dimension| {
        let length = code.query(size, dimension);
        let before = code.mul(rows, length);
        code.add(before, place[dimension as usize])
    })
}

pub(super) fn own_number(code: &mut Checked) -> Value {
    let place = [0, 1, 2].map(|dimension| code.query(Query::LocalId, dimension));
    linear(code, place, Query::LocalSize)
}

/// `name` is what follows `work_group_`.
pub(super) fn call(code: &mut Checked, name: &str, arguments: &[Argument]) -> Option<Vec<Value>> {
    let (first, rest) = arguments.split_first()?;
    let element = |&value: &Value| match name {
        "broadcast" => {
            let mut place = [code.constant(Type::I64, 0); 3];
            for (coordinate, &given) in
                place.iter_mut().zip(rest.iter().flat_map(|it| &it.elements))
            {
                *coordinate = code.resize(Type::I64, given);
            }
            // A lone coordinate counts along the first dimension, or through the whole group.
            let speaker = linear(code, place, Query::LocalSize);
            Some(show(code, speaker, value))
        }
        "all" | "any" => {
            let bits = code.as_integer(value);
            let holds = code.with_type(bits, Type::BOOL);
            let (op, start) = if name == "all" { (Op::Umin, 1) } else { (Op::Umax, 0) };
            let (number, start) = (code.zext(Type::I32, holds), code.word(start));
            let folded = fold(code, op, start, number, None);
            let ty = code.type_of(value);
            let folded = code.resize(ty.int(), folded);
            Some(code.with_type(folded, ty))
        }
        _ => {
            let (extent, operation) = name.rsplit_once('_')?;
            let counts = match extent {
                "reduce" => None,
                "scan_inclusive" => Some(Op::Ule),
                "scan_exclusive" => Some(Op::Ult),
                _ => return None,
            };
            let (op, start) = monoid(code, operation, value, first.is_signed)?;
            Some(fold(code, op, start, value, counts))
        }
    };
    first.elements.iter().map(element).collect()
}

/// The op for values like this one, and its identity.
fn monoid(code: &mut Checked, name: &str, like: Value, is_signed: bool) -> Option<(Op, Value)> {
    let ty = code.type_of(like);
    let (op, bits) = match (name, ty.is_float(), is_signed) {
        ("add", true, _) => (Op::Fadd, 0),
        ("min", true, _) => (Op::Fmin, ty.rounded(f64::INFINITY)),
        ("max", true, _) => (Op::Fmax, ty.rounded(f64::NEG_INFINITY)),
        ("add", ..) => (Op::Add, 0),
        ("min", _, true) => (Op::Smin, ty.mask() >> 1),
        ("max", _, true) => (Op::Smax, ty.sign_bit()),
        ("min", ..) => (Op::Umin, ty.mask()),
        ("max", ..) => (Op::Umax, 0),
        _ => return None,
    };
    Some((op, code.constant(ty, bits)))
}

/// What `value` is in the work-item with the number `speaker`.
fn show(code: &mut Checked, speaker: Value, value: Value) -> Value {
    let (ty, name) = (code.type_of(value), code.function().intern_symbol(GROUP_SLOT));
    let local = code.pointers.pointer(Space::Local);
    let (slot, own) = (code.global_address(local, name), own_number(code));
    let (speaks, bits) = (code.eq(own, speaker), code.resized(value, Type::I64, false));
    code.store_with(false, slot, bits, speaks);
    code.barrier();
    let heard = code.load(Type::I64, slot);
    code.barrier();
    let bits = code.resize(ty.int(), heard);
    code.with_type(bits, ty)
}

/// Joins the values of the work-items whose numbers compare so with this one's, or of all.
fn fold(code: &mut Checked, op: Op, start: Value, value: Value, counts: Option<Op>) -> Value {
    let [x, y, z] = [0, 1, 2].map(|dimension| code.query(Query::LocalSize, dimension));
    let area = code.mul(x, y);
    let (size, first) = (code.mul(area, z), code.constant(Type::I64, 0));
    let (ty, round) = (code.type_of(start), code.function().add_block());
    let [member, so_far] = [Type::I64, ty].map(|ty| code.function().add_param(round, ty));
    code.end_block(Exit::Jump(Edge { target: round, args: vec![first, start] }));
    code.appender.block = round;
    let heard = show(code, member, value);
    let mut total = code.binary(op, so_far, heard);
    if let Some(comparison) = counts {
        let own = own_number(code);
        let is_counted = code.emit(comparison, &[member, own], &[Type::BOOL])[0];
        total = code.select(is_counted, total, so_far);
    }
    let next = code.by_constant(Op::Add, member, 1);
    let has_more = code.ult(next, size);
    code.branch_away(has_more, Edge { target: round, args: vec![next, total] });
    total
}
