//! Puts scalars into dwords as registers hold them, and takes them out again.

use unkern_ir::{Build, Checked, Emit, Op, Type, Value, Values};

pub fn bits_in(types: &[Type]) -> u32 {
    types.iter().map(|ty| ty.bits()).sum()
}

fn joined(code: &mut Checked, low: Value, high: Value) -> Value {
    let (function, ty) = (&*code.appender.function, code.appender.function.ty(low));
    match [low, high].map(|it| function.as_constant(it)) {
        [Some(low), Some(high)] => code.constant(ty.double(), low | high << ty.bits()),
        _ => code.join(low, high),
    }
}

fn halves(code: &mut Checked, whole: Value) -> [Value; 2] {
    let half = code.type_of(whole).half();
    match code.function().as_constant(whole) {
        Some(bits) => [bits, bits >> half.bits()].map(|it| code.constant(half, it)),
        None => [code.low(whole), code.high(whole)],
    }
}

/// Integers of one width as integers of another, lowest first. Zeros fill the last.
fn regrouped(code: &mut Checked, mut parts: Values, bits: u32) -> Option<Values> {
    loop {
        let ty = code.type_of(*parts.first()?);
        (ty.bits() >= 8 && ty.bits().is_power_of_two()).then_some(())?;
        parts = match ty.bits().cmp(&bits) {
            std::cmp::Ordering::Equal => return Some(parts),
            std::cmp::Ordering::Greater => parts.iter().flat_map(|&it| halves(code, it)).collect(),
            std::cmp::Ordering::Less => {
                let pair = |pair: &[Value]| match *pair {
                    [low, high] => joined(code, low, high),
                    _ => code.resized(pair[0], ty.double(), false),
                };
                parts.chunks(2).map(pair).collect()
            }
        };
    }
}

/// `None` for scalars of different or odd sizes.
pub fn packed(code: &mut Checked, scalars: &[Value]) -> Option<Values> {
    let types = code.function().types(scalars);
    types.iter().all(|ty| ty.bits() == types[0].bits()).then_some(())?;
    let bits = |(&it, ty): (&Value, &Type)| {
        code.resized(it, if ty.is_bool() { Type::I32 } else { ty.int() }, false)
    };
    let parts = scalars.iter().zip(&types).map(bits).collect();
    regrouped(code, parts, 32)
}

pub fn unpacked(code: &mut Checked, dwords: &[Value], types: &[Type]) -> Option<Values> {
    let Some(first) = types.first() else { return Some(Values::new()) };
    let bits = if first.is_bool() { 32 } else { first.bits() };
    (bits.is_power_of_two() && bits >= 8).then_some(())?;
    types.iter().all(|ty| ty.bits() == first.bits()).then_some(())?;
    let parts = regrouped(code, dwords.into(), bits).filter(|it| it.len() >= types.len())?;
    Some(parts.into_iter().zip(types).map(|(part, &ty)| code.with_type(part, ty)).collect())
}

/// The pointer of this type that an address was made from, moved by what was added to it since.
pub fn rebased(code: &mut Checked, address: Value, ty: Type) -> Option<Value> {
    let (mut terms, mut rest) = (Vec::new(), address);
    let function = &*code.appender.function;
    let start = loop {
        rest = match function.producer(rest)? {
            (Op::PtrToInt, &[pointer]) if function.ty(pointer) == ty => break pointer,
            (Op::Add, &[base, term]) if terms.len() < 4 => {
                terms.push(term);
                base
            }
            (Op::Join, &[low, high]) => {
                let whole = function.operands_of(Op::Trunc, low)?[0];
                (function.operands_of(Op::High, high)?[0] == whole).then_some(whole)?
            }
            _ => return None,
        };
    };
    Some(terms.into_iter().rfold(start, |pointer, term| code.ptr_add(pointer, term)))
}
