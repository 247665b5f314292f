//! Says the built-in functions of OpenCL C 1.2 in ops. Of 2.0 it has
//! the `work_group_` functions and the queries.
//!
//! A front end gives [`call`] the function's name in OpenCL C and its operands. A vector goes in
//! and comes out as a list of scalars.

mod groups;
pub mod images;
pub mod mangled;
mod memory;
mod numbers;

use crate::{Build, Builtin, Checked, Emit, Flavour, Keyword, Query, Type, Value, Values};
pub use groups::{GROUP_SLOT, add_group_slot};
pub use numbers::relation;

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
    if let Some(what) = name.strip_prefix("get_") {
        let answer = named_query(code, what, arguments.first().map(|it| it.elements[0]))?;
        return Some(vec![code.resize(result, answer)]);
    }
    if let Some(name) = name.strip_prefix("work_group_") {
        return groups::call(code, name, arguments);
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

/// As [`call`], by the symbol that clang gives the function. `results` has a type for each element.
pub fn call_mangled(
    code: &mut Checked,
    symbol: &str,
    operands: &[Values],
    results: &[Type],
) -> Option<Vec<Value>> {
    if symbol == images::SAMPLER_INITIALIZER {
        return images::sampler(code, operands, results);
    }
    let (name, parameters) = mangled::demangle(symbol).filter(|it| it.1.len() == operands.len())?;
    if let Some(kind) = images::kind_in(symbol) {
        return images::call(code, name, kind, operands, results);
    }
    let argument = |(elements, parameter): (&Values, mangled::Parameter)| Argument {
        elements: elements.to_vec(),
        is_signed: parameter.is_signed,
        pointee_bytes: parameter.bytes,
    };
    let arguments: Vec<Argument> = operands.iter().zip(parameters).map(argument).collect();
    call(code, name, &arguments, whole_type(results))
}

/// The scalar or vector type whose elements have these types. `None` for no elements.
pub fn whole_type(elements: &[Type]) -> Option<Type> {
    elements.first().map(|ty| ty.with_lanes(elements.len() as u16))
}

/// OpenCL's name for a scalar or vector type.
pub fn type_name(ty: Type, is_signed: bool) -> String {
    let names = if ty.is_float() {
        ["", "half", "float", "double"]
    } else {
        ["char", "short", "int", "long"]
    };
    let name = names.get(ty.element().bytes().ilog2() as usize).unwrap_or(&"");
    let lanes = if ty.is_vector() { ty.lanes().to_string() } else { String::new() };
    format!("{}{name}{lanes}", if is_signed || ty.is_float() { "" } else { "u" })
}

/// Clang spells a vector's base type with an attribute.
pub fn short_type_name(name: &str) -> String {
    let vector = name
        .split_once(" __attribute__((ext_vector_type(")
        .and_then(|(element, rest)| Some((element, rest.split_once(")))")?)));
    vector.map_or(name.to_owned(), |(element, (lanes, star))| format!("{element}{lanes}{star}"))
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

fn named_query(code: &mut Checked, name: &str, dimension: Option<Value>) -> Option<Value> {
    Some(match name {
        "full_groups" | "left_over" => return None,
        "local_linear_id" => groups::own_number(code),
        "global_linear_id" => {
            let place = [0, 1, 2].map(|dimension| {
                let [id, offset] =
                    [Query::GlobalId, Query::GlobalOffset].map(|it| code.query(it, dimension));
                code.sub(id, offset)
            });
            groups::linear(code, place, Query::GlobalSize)
        }
        _ => query(code, Query::from_name(name)?, dimension),
    })
}

fn query(code: &mut Checked, what: Query, dimension: Option<Value>) -> Value {
    let is_size = matches!(
        what,
        Query::LocalSize | Query::EnqueuedLocalSize | Query::GlobalSize | Query::NumGroups
    );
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
            let operands =
                arguments.iter().map(|it| code.whole(&it.elements)).collect::<Option<Vec<_>>>()?;
            let flavour = if fast.is_some() { Flavour::Fast } else { Flavour::Plain };
            let made = code.builtin(result, function, flavour, *operands.first()?, &operands[1..]);
            Some(code.elements(made).into_vec())
        }
    }
}
