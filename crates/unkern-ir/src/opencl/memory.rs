//! The built-in functions that take pointers, and those that synchronise.

use super::{Argument, numbers};
use crate::{
    AtomicOp, Build, Builtin, Checked, Emit, Flavour, Keyword, Rounding, Scope, Type, Value,
};

pub(super) fn call(
    code: &mut Checked,
    name: &str,
    arguments: &[Argument],
    result: Option<Type>,
) -> Option<Vec<Value>> {
    match (name, arguments) {
        ("barrier" | "work_group_barrier" | "wait_group_events", _) => code.barrier(),
        ("mem_fence" | "read_mem_fence" | "write_mem_fence", _) => code.fence_with(Scope::Group),
        ("atomic_work_item_fence", [.., scope]) => {
            // Clang counts work-item, group, device, all devices and sub-group.
            let scope = match code.function().as_constant(scope.elements[0]) {
                Some(0 | 1 | 4) => Scope::Group,
                Some(2) => Scope::Device,
                _ => Scope::System,
            };
            code.fence_with(scope);
        }
        ("prefetch", _) => {}
        (
            "async_work_group_copy" | "async_work_group_strided_copy",
            [to, from, count, rest @ .., event],
        ) => {
            let count = code.resize(Type::I64, count.elements[0]);
            let stride = match rest {
                [stride] => code.resize(Type::I64, stride.elements[0]),
                _ => code.constant(Type::I64, 1),
            };
            code.group_copy(to.pointee_bytes, to.elements[0], from.elements[0], count, stride);
            return Some(event.elements.clone());
        }
        (_, [offset, start]) if name.starts_with("vload") => {
            let ty = result?;
            let places = vector_places(code, name, start, offset, ty);
            let load = |place| {
                if !name.contains("_half") {
                    return code.load(ty.element(), place);
                }
                let bits = code.load(Type::I16, place);
                let half = code.bitcast(Type::F16, bits);
                code.fconvert(ty.element(), half)
            };
            return Some(places.into_iter().map(load).collect());
        }
        (_, [data, offset, start]) if name.starts_with("vstore") => {
            let ty = code.type_of(data.elements[0]).with_lanes(data.elements.len() as u16);
            for (place, mut value) in
                vector_places(code, name, start, offset, ty).into_iter().zip(data.elements.clone())
            {
                if name.contains("_half") {
                    let rounding = numbers::rounding(name).unwrap_or(Rounding::Nearest);
                    let half = code.fconvert_with(Type::F16, rounding, value);
                    value = code.bitcast(Type::I16, half);
                }
                code.store(place, value);
            }
        }
        ("fract" | "frexp" | "lgamma_r" | "modf" | "remquo" | "sincos", [first, .., out]) => {
            let element = |(lane, &a): (usize, &Value)| {
                let b = arguments[1].elements.get(lane).copied().unwrap_or(a);
                let (returned, stored) = two_results(code, name, a, b);
                let offset = lane as u32 * code.type_of(stored).bytes();
                let place = code.moved(out.elements[0], offset.into());
                code.store(place, stored);
                returned
            };
            return Some(first.elements.iter().enumerate().map(element).collect());
        }
        (_, [place, operands @ ..]) => {
            let operation = name.strip_prefix("atomic_").or(name.strip_prefix("atom_"))?;
            return Some(vec![atomic(code, operation, place, operands, result?)?]);
        }
        _ => return None,
    }
    Some(Vec::new())
}

/// Where `vload` or `vstore` finds each element.
fn vector_places(
    code: &mut Checked,
    name: &str,
    start: &Argument,
    offset: &Argument,
    ty: Type,
) -> Vec<Value> {
    let size = if name.contains("_half") { 2 } else { ty.element().bytes() };
    let lanes = if name.contains("a_half") { ty.lanes().next_power_of_two() } else { ty.lanes() };
    let index = code.type_of(start.elements[0]).int();
    let stride = code.constant(index, lanes as u128 * u128::from(size));
    let offset = code.resize(index, offset.elements[0]);
    let bytes = code.mul(offset, stride);
    let first = code.ptr_add(start.elements[0], bytes);
    (0..ty.lanes() as u32).map(|lane| code.moved(first, (lane * size).into())).collect()
}

/// What a function returns, and what it stores.
fn two_results(code: &mut Checked, name: &str, a: Value, b: Value) -> (Value, Value) {
    let ty = code.type_of(a);
    let mut builtin =
        |ty, function, rest: &[Value]| code.builtin(ty, function, Flavour::Plain, a, rest);
    let (rest, whole) = match name {
        "sincos" => return (builtin(ty, Builtin::Sin, &[]), builtin(ty, Builtin::Cos, &[])),
        "lgamma_r" => {
            return (
                builtin(ty, Builtin::Lgamma, &[]),
                builtin(Type::I32, Builtin::GammaSign, &[]),
            );
        }
        "remquo" => {
            return (
                builtin(ty, Builtin::Remainder, &[b]),
                builtin(Type::I32, Builtin::QuotientBits, &[b]),
            );
        }
        "frexp" => return (code.frexp_mantissa(a), code.frexp_exponent(a)),
        "fract" => (code.fract(a), code.round(Rounding::Down, a)),
        _ => {
            let whole = code.round(Rounding::Zero, a);
            let rest = code.fsub(a, whole);
            (code.copysign(rest, a), whole)
        }
    };
    // Infinities and zeros leave a zero of their own sign.
    let (classes, zero) = (code.word(0x264), code.real(ty, 0.0));
    let (has_no_rest, zero) = (code.fclass(a, classes), code.copysign(zero, a));
    (code.select(has_no_rest, zero, rest), whole)
}

fn atomic(
    code: &mut Checked,
    name: &str,
    place: &Argument,
    operands: &[Argument],
    ty: Type,
) -> Option<Value> {
    let (pointer, one) = (place.elements[0], code.constant(ty, 1));
    let by_sign = |signed, unsigned| if place.is_signed { signed } else { unsigned };
    let operands: Vec<Value> = operands.iter().map(|operand| operand.elements[0]).collect();
    let (operation, value) = match (name, &operands[..]) {
        ("cmpxchg", &[expected, new]) => return Some(code.compare_swap(pointer, expected, new)),
        ("xchg", &[value]) if ty.is_float() => {
            let bits = code.bitcast(ty.int(), value);
            let old = code.atomic(AtomicOp::Exchange, pointer, bits);
            return Some(code.bitcast(ty, old));
        }
        ("xchg", &[value]) => (AtomicOp::Exchange, value),
        ("inc", []) => (AtomicOp::Add, one),
        ("dec", []) => (AtomicOp::Sub, one),
        ("min", &[value]) => (by_sign(AtomicOp::Smin, AtomicOp::Umin), value),
        ("max", &[value]) => (by_sign(AtomicOp::Smax, AtomicOp::Umax), value),
        ("add" | "sub" | "and" | "or" | "xor", &[value]) => (AtomicOp::from_name(name)?, value),
        _ => return None,
    };
    Some(code.atomic(operation, pointer, value))
}
