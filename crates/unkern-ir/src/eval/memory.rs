//! Loads, stores and atomic updates in terms of a machine's bytes.

use super::float::{flush, maximum, minimum};
use super::{Datum, Machine, Trap, one};
use crate::{AtomicOp, Bits, NarrowFloat, Query, Space, Type};

/// The space and address of each element.
fn places(pointer: Type, address: Bits, ty: Type) -> impl Iterator<Item = (Space, u64)> {
    let space = pointer.space().unwrap_or(Space::Generic);
    let step = Bits::from(ty.element().bytes());
    (0..ty.lanes() as Bits).map(move |index| (space, pointer.wrap(address + index * step) as u64))
}

pub(crate) fn load(
    machine: &mut dyn Machine,
    pointer: Type,
    address: Bits,
    ty: Type,
    when: bool,
) -> Result<Datum, Trap> {
    let bytes = ty.element().bytes();
    let element = |(space, at)| Ok(if when { ty.wrap(machine.load(space, at, bytes)?) } else { 0 });
    places(pointer, address, ty).map(element).collect()
}

pub(crate) fn store(
    machine: &mut dyn Machine,
    pointer: Type,
    address: Bits,
    ty: Type,
    value: &[Bits],
    when: bool,
) -> Result<Datum, Trap> {
    for ((space, at), &element) in places(pointer, address, ty).zip(value).filter(|_| when) {
        machine.store(space, at, ty.element().bytes(), element)?;
    }
    Ok(Datum::new())
}

/// The address of each element that ends within its buffer.
fn places_within(
    base: Bits,
    ty: Type,
    [offset, size]: [Bits; 2],
) -> impl Iterator<Item = Option<u64>> {
    let bytes = u64::from(ty.element().bytes());
    (0..ty.lanes() as u64).map(move |index| {
        let start = (offset as u64).wrapping_add(index * bytes);
        (start.wrapping_add(bytes - 1) < size as u64).then(|| start.wrapping_add(base as u64))
    })
}

pub(crate) fn load_within(
    machine: &mut dyn Machine,
    base: Bits,
    ty: Type,
    range: [Bits; 2],
) -> Result<Datum, Trap> {
    let element = |place: Option<u64>| match place {
        Some(at) => Ok(ty.wrap(machine.load(Space::Global, at, ty.element().bytes())?)),
        None => Ok(0),
    };
    places_within(base, ty, range).map(element).collect()
}

pub(crate) fn store_within(
    machine: &mut dyn Machine,
    base: Bits,
    ty: Type,
    value: &[Bits],
    range: [Bits; 2],
) -> Result<Datum, Trap> {
    for (place, &element) in places_within(base, ty, range).zip(value) {
        if let Some(at) = place {
            machine.store(Space::Global, at, ty.element().bytes(), element)?;
        }
    }
    Ok(Datum::new())
}

pub(crate) fn update(
    machine: &mut dyn Machine,
    pointer: Type,
    address: Bits,
    ty: Type,
    when: bool,
    change: impl Fn(Bits) -> Bits,
) -> Result<Datum, Trap> {
    let old = load(machine, pointer, address, ty, when)?[0];
    store(machine, pointer, address, ty, &[change(old)], when)?;
    Ok(one(old))
}

/// A pointer's type and address.
type Place = (Type, Bits);

pub(crate) fn copy(
    machine: &mut dyn Machine,
    to: Place,
    from: Place,
    bytes: Bits,
) -> Result<Datum, Trap> {
    for index in 0..bytes {
        let offset = if to.1 > from.1 { bytes - 1 - index } else { index };
        let byte = load(machine, from.0, from.1 + offset, Type::I8, true)?;
        store(machine, to.0, to.1 + offset, Type::I8, &byte, true)?;
    }
    Ok(Datum::new())
}

pub(crate) fn fill(
    machine: &mut dyn Machine,
    to: Place,
    byte: Bits,
    bytes: Bits,
) -> Result<Datum, Trap> {
    for offset in 0..bytes {
        store(machine, to.0, to.1 + offset, Type::I8, &[byte], true)?;
    }
    Ok(Datum::new())
}

/// The group's first work-item does all the work.
pub(crate) fn copy_for_group(
    machine: &mut dyn Machine,
    to: Place,
    from: Place,
    size: u32,
    [count, stride]: [Bits; 2],
) -> Result<Datum, Trap> {
    let is_first = (0..3).all(|dimension| machine.query(Query::LocalId, dimension) == 0);
    for index in (0..count).take_while(|_| is_first && stride > 0) {
        let element = |(pointer, start): Place| {
            let step = if pointer.space() == Some(Space::Local) { 1 } else { stride };
            (pointer, pointer.wrap(start.wrapping_add((index * step).wrapping_mul(size.into()))))
        };
        copy(machine, element(to), element(from), size.into())?;
    }
    Ok(Datum::new())
}

/// What an atomic op stores.
pub fn combine(operation: AtomicOp, ty: Type, old: Bits, value: Bits) -> Bits {
    let each_half = |add: &dyn Fn(Bits, Bits) -> Bits| {
        add(old & 0xffff, value & 0xffff) | add(old >> 16 & 0xffff, value >> 16 & 0xffff) << 16
    };
    let sum = |ty: Type, a, b| ty.rounded(ty.real(a) + ty.real(b));
    ty.wrap(match operation {
        AtomicOp::Exchange => value,
        AtomicOp::Add => old.wrapping_add(value),
        AtomicOp::Sub => old.wrapping_sub(value),
        AtomicOp::And => old & value,
        AtomicOp::Or => old | value,
        AtomicOp::Xor => old ^ value,
        AtomicOp::Smin => ty.signed(old).min(ty.signed(value)) as Bits,
        AtomicOp::Smax => ty.signed(old).max(ty.signed(value)) as Bits,
        AtomicOp::Umin => old.min(value),
        AtomicOp::Umax => old.max(value),
        AtomicOp::Increment if old >= value => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > value => value,
        AtomicOp::Decrement => old - 1,
        AtomicOp::ReverseSub => value.wrapping_sub(old),
        AtomicOp::SubClamp => old.saturating_sub(value),
        AtomicOp::SubIfFits => old.checked_sub(value).unwrap_or(old),
        AtomicOp::Fadd => sum(ty, old, value),
        AtomicOp::FaddFlushed => flush(ty, sum(ty, flush(ty, old), flush(ty, value))),
        AtomicOp::Fmin => minimum(ty, old, value),
        AtomicOp::Fmax => maximum(ty, old, value),
        AtomicOp::FaddHalves => each_half(&|a, b| sum(Type::F16, a, b)),
        AtomicOp::FaddBfloats => each_half(&|a, b| {
            NarrowFloat::Bf16.nearest(Type::F32.real(sum(Type::F32, a << 16, b << 16)))
        }),
    })
}
