//! Names the type of each parameter of a kernel that the input has none for.
//!
//! A launch passes bytes, and back ends let guessed types alias, so they only decide how the source reads.

use rustc_hash::FxHashMap;
use unkern_ir::{Function, InstData, Op, Type, Value};

use super::{Word, retype_parameters};
use crate::recover::insts;
use crate::recover::types::Evidence;
use crate::{Context, edit};

/// How far an address is followed back to its parameter.
const MAX_STEPS: usize = 16;

pub(crate) fn infer_parameter_types(function: &mut Function, context: &mut Context) {
    let Some(kernel) = &function.kernel else { return };
    let untyped = kernel.parameters.iter().zip(function.params()).enumerate();
    let untyped: Vec<(usize, Value)> = untyped
        .filter(|(_, (parameter, _))| parameter.type_name.is_empty())
        .map(|(index, (_, &value))| (index, value))
        .collect();
    if untyped.is_empty() {
        return;
    }
    let mut evidence = Evidence::of(function);
    let elements = accessed_elements(function, &mut evidence);
    let mut words =
        Vec::from_iter(function.params().iter().map(|&it| Word::Start(function.ty(it))));
    let mut has_changed = false;
    for (index, value) in untyped {
        let (ty, own) = (function.ty(value), *evidence.hints(value));
        let name = match elements.get(&value) {
            Some(&(element, is_signed)) => type_name(element, is_signed).map(|name| name + "*"),
            None if [Type::I32, Type::I64].contains(&ty)
                && evidence.is_only_float(function, value) =>
            {
                words[index] = Word::Start(Type::float(ty.bits()));
                has_changed = true;
                type_name(Type::float(ty.bits()), true)
            }
            None if ty.is_int() && own.is_signed => type_name(ty, true),
            None => None,
        };
        if let (Some(name), Some(kernel)) = (name, &mut function.kernel) {
            kernel.parameters[index].type_name = name;
            kernel.parameters[index].is_guessed = true;
        }
    }
    if has_changed {
        retype_parameters(function, &words);
        edit::simplify(function, context);
    }
}

/// For each pointer that others are made from: the narrowest type accessed, and whether it is signed.
fn accessed_elements(
    function: &Function,
    evidence: &mut Evidence,
) -> FxHashMap<Value, (Type, bool)> {
    let mut elements: FxHashMap<Value, (Type, bool)> = FxHashMap::default();
    for data in insts(function) {
        let Some((ty, is_signed)) = accessed_element(function, evidence, data) else { continue };
        let step = |&pointer: &Value| match function.producer(pointer)? {
            (Op::PtrAdd, args) => Some(args[0]),
            _ => None,
        };
        let bases = std::iter::successors(Some(data.args[0]), step).take(MAX_STEPS);
        let known = elements.entry(bases.last().unwrap_or(data.args[0])).or_insert((ty, is_signed));
        if (ty.bits(), !ty.is_float()) < (known.0.bits(), !known.0.is_float()) {
            *known = (ty, is_signed);
        }
        known.1 |= is_signed && ty == known.0;
    }
    elements
}

/// The type as which an access serves, and whether that is signed.
pub(super) fn accessed_element(
    function: &Function,
    evidence: &mut Evidence,
    data: &InstData,
) -> Option<(Type, bool)> {
    let value = match data.op {
        Op::Load { .. } => data.results[0],
        Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => data.args[1],
        _ => return None,
    };
    let (ty, own) = (function.ty(value).element(), *evidence.hints(value));
    let is_float = ty.is_int() && ty.bits() >= 16 && own.casts > 0;
    Some((if is_float { Type::float(ty.bits().min(64)) } else { ty }, own.is_signed))
}

pub(super) fn type_name(ty: Type, is_signed: bool) -> Option<String> {
    let name = match (ty.is_float(), ty.bits()) {
        (true, 32) => "float",
        (true, 64) => "double",
        (true, _) => return None,
        (_, 8) => "char",
        (_, 16) => "short",
        (_, 32) => "int",
        (_, 64) => "long",
        _ => return None,
    };
    Some(format!("{}{name}", if is_signed || ty.is_float() { "" } else { "u" }))
}
