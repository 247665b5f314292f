//! Gives a type to each parameter that the input has none for, from how the kernel uses it.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::{Function, Op, Origin, Type, Value};

use crate::{Context, edit};

/// How far an address is followed back to its parameter.
const MAX_STEPS: usize = 16;

/// What the uses of a value say about it.
#[derive(Clone, Copy, Default)]
struct Hints {
    uses: u32,
    as_float: u32,
    is_signed: bool,
}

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
    let hints = gather_hints(function);
    let elements = accessed_elements(function, &hints);
    let mut has_changed = false;
    for (index, value) in untyped {
        let (ty, own) = (function.ty(value), hints[value]);
        let name = match elements.get(&value) {
            Some(&(element, is_signed)) => type_name(element, is_signed).map(|name| name + "*"),
            None if ty.is_int() && ty.bits() >= 32 && own.uses > 0 && own.as_float == own.uses => {
                make_float(function, index);
                has_changed = true;
                type_name(Type::float(ty.bits()), true)
            }
            None if ty.is_int() && own.is_signed => type_name(ty, true),
            None => None,
        };
        if let (Some(name), Some(kernel)) = (name, &mut function.kernel) {
            kernel.parameters[index].type_name = name;
        }
    }
    if has_changed {
        edit::simplify(function, context);
    }
}

fn gather_hints(function: &Function) -> SecondaryMap<Value, Hints> {
    let mut hints: SecondaryMap<Value, Hints> = function.per_value();
    for block in function.blocks.values() {
        block.exit.uses().for_each(|value| hints[value].uses += 1);
        for data in block.insts.iter().map(|&inst| &function.insts[inst]) {
            for &arg in &data.args {
                let own = &mut hints[arg];
                own.uses += 1;
                own.as_float +=
                    u32::from(data.op == Op::Bitcast && function.ty(data.results[0]).is_float());
                own.is_signed |= matches!(
                    data.op,
                    Op::Sext | Op::Slt | Op::Sle | Op::Smin | Op::Smax | Op::Ashr
                );
            }
        }
    }
    hints
}

/// For each pointer that others are made from: the narrowest type accessed, and whether it is signed.
fn accessed_elements(
    function: &Function,
    hints: &SecondaryMap<Value, Hints>,
) -> FxHashMap<Value, (Type, bool)> {
    let mut elements: FxHashMap<Value, (Type, bool)> = FxHashMap::default();
    for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let value = match data.op {
            Op::Load { .. } => data.results[0],
            Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => data.args[1],
            _ => continue,
        };
        let (ty, own) = (function.ty(value).element(), hints[value]);
        let was_float = matches!(function.producer(value), Some((Op::Bitcast, &[from])) if function.ty(from).is_float());
        let is_float = ty.is_int() && ty.bits() >= 16 && (own.as_float > 0 || was_float);
        let ty = if is_float { Type::float(ty.bits().min(64)) } else { ty };
        let step = |&pointer: &Value| match function.producer(pointer)? {
            (Op::PtrAdd, args) => Some(args[0]),
            _ => None,
        };
        let bases = std::iter::successors(Some(data.args[0]), step).take(MAX_STEPS);
        let known = elements.entry(bases.last().unwrap_or(value)).or_insert((ty, own.is_signed));
        if (ty.bits(), !ty.is_float()) < (known.0.bits(), !known.0.is_float()) {
            *known = (ty, own.is_signed);
        }
        known.1 |= own.is_signed && ty == known.0;
    }
    elements
}

/// Replaces an integer parameter with a float that has its bits.
fn make_float(function: &mut Function, index: usize) {
    let (entry, old) = (function.entry(), function.params()[index]);
    let ty = function.ty(old);
    let new = function.add_param(entry, Type::float(ty.bits()));
    function.blocks[entry].params.swap_remove(index);
    let cast = function.make_inst(Op::Bitcast, &[new], &[ty], Origin::default());
    function.blocks[entry].insts.insert(0, cast);
    let bits = function.insts[cast].results[0];
    function.map_uses(|value| if value == old { bits } else { value });
}

fn type_name(ty: Type, is_signed: bool) -> Option<String> {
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
