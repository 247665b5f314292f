//! Says the built-in functions of OpenCL C 1.2, all but those on images, in ops.
//!
//! A front end gives [`call`] the function's name in OpenCL C and its operands. A vector goes in
//! and comes out as a list of scalars.

mod memory;
mod numbers;

use crate::{Build, Builtin, Checked, Emit, Flavour, Keyword, Query, Type, Value};

#[derive(Clone, Debug, Default)]
pub struct Argument {
    /// One value, or each element of a vector.
    pub elements: Vec<Value>,
    /// Whether its integers are signed, or those that it points to.
    pub is_signed: bool,
    /// The size of what it points to. Only the asynchronous copies need it.
    pub pointee_bytes: u32,
}

/// Builds a call, and gives the elements of its result. `None` if there is no such function. Types
/// that do not suit the function leave an error in `code`.
pub fn call(
    code: &mut Checked,
    name: &str,
    arguments: &[Argument],
    result: Option<Type>,
) -> Option<Vec<Value>> {
    if arguments.iter().any(|argument| argument.elements.is_empty()) {
        return None;
    }
    if let Some(values) = memory::call(code, name, arguments, result) {
        return Some(values);
    }
    let result = result?;
    if let Some(what) = name.strip_prefix("get_").and_then(Query::from_name) {
        let answer = query(code, what, arguments.first().map(|dimension| dimension.elements[0]));
        return Some(vec![code.resize(result, answer)]);
    }
    if let Some(values) = whole_vectors(code, name, arguments, result) {
        return Some(values);
    }
    let is_signed = arguments.first()?.is_signed;
    let element = |lane: usize| {
        // A scalar operand serves every element.
        let at = |argument: &Argument| argument.elements[lane % argument.elements.len()];
        numbers::element(
            code,
            name,
            &arguments.iter().map(at).collect::<Vec<_>>(),
            is_signed,
            result,
        )
    };
    (0..result.lanes()).map(element).collect()
}

/// The element at an index that need not be constant. One beyond the end gives the last.
pub fn choose(code: &mut Checked, elements: &[Value], index: Value) -> Option<Value> {
    let (&last, rest) = elements.split_last()?;
    if let Some(bits) = code.function().as_constant(index) {
        return Some(elements[bits.min(rest.len() as u128) as usize]);
    }
    let ty = code.type_of(index);
    let reachable = rest.iter().enumerate().filter(|(at, _)| *at as u128 <= ty.mask());
    Some(reachable.rev().fold(last, |others, (at, &element)| {
        let at = code.constant(ty, at as u128);
        let is_here = code.eq(index, at);
        code.select(is_here, element, others)
    }))
}

fn query(code: &mut Checked, what: Query, dimension: Option<Value>) -> Value {
    let is_size = matches!(what, Query::LocalSize | Query::GlobalSize | Query::NumGroups);
    let beyond = code.constant(Type::I64, is_size.into());
    let dimension = dimension.unwrap_or_else(|| code.word(0));
    match code.function().as_constant(dimension) {
        Some(known @ 0..3) => code.query(what, known as u32),
        Some(_) => beyond,
        None => {
            let [x, y, z] = [0, 1, 2].map(|known| code.query(what, known));
            choose(code, &[x, y, z, beyond], dimension).unwrap_or(beyond)
        }
    }
}

/// The functions that do not work element by element.
fn whole_vectors(
    code: &mut Checked,
    name: &str,
    arguments: &[Argument],
    result: Type,
) -> Option<Vec<Value>> {
    match (name, arguments) {
        ("any" | "all", [vector]) => {
            let signs: Vec<Value> =
                vector.elements.iter().map(|&it| numbers::is_negative(code, it)).collect();
            let join = |a, b| if name == "any" { code.or(a, b) } else { code.and(a, b) };
            let holds = signs.into_iter().reduce(join)?;
            Some(vec![code.zext(result, holds)])
        }
        ("shuffle" | "shuffle2", [sources @ .., mask]) => {
            let elements: Vec<Value> = sources.iter().flat_map(|it| it.elements.clone()).collect();
            let last = elements.len().checked_sub(1)? as u128;
            let pick = |&index: &Value| {
                let ty = code.type_of(index);
                let index = match code.function().as_constant(index) {
                    Some(bits) => code.constant(ty, bits & last),
                    None => {
                        let last = code.constant(ty, last);
                        code.and(index, last)
                    }
                };
                choose(code, &elements, index)
            };
            mask.elements.iter().map(pick).collect()
        }
        _ => {
            let fast = name.strip_prefix("fast_");
            let function =
                Builtin::from_name(fast.unwrap_or(name)).filter(|it| it.is_geometric())?;
            let whole = |argument: &Argument| match argument.elements[..] {
                [only] => only,
                ref elements => code.vector(result.with_lanes(elements.len() as u16), elements),
            };
            let operands: Vec<Value> = arguments.iter().map(whole).collect();
            let flavour = if fast.is_some() { Flavour::Fast } else { Flavour::Plain };
            let made = code.builtin(result, function, flavour, *operands.first()?, &operands[1..]);
            Some(match result.lanes() as u32 {
                1 => vec![made],
                lanes => (0..lanes).map(|index| code.extract(index, made)).collect(),
            })
        }
    }
}
