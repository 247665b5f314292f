//! Finds the names in a kernel's signature that stand for numbers, as `real` does for `float`.
//!
//! Metadata has only the name. It is taken for a number if all accesses under it have one size, and
//! their addresses step by just that. Back ends let such a guess alias, so it only decides how the source reads.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use unkern_ir::{Function, Op, Parameter, Space, Type, Value, work};

use super::kernels::{accessed_element, type_name};
use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::memory::elements::gcd;
use crate::recover::insts;
use crate::recover::types::Evidence;

/// What the accesses under one name have in common.
#[derive(Default)]
struct Usage {
    types: Vec<(Type, bool)>,
    step: u32,
}

fn unknown_name(parameter: &Parameter) -> Option<&str> {
    let name = parameter.type_name.trim_end_matches('*');
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    let is_open = parameter.layout.is_none() && parameter.builtin_type().is_none();
    let is_other = matches!(name, "" | "void") || parameter.type_name.ends_with("**");
    (is_plain && is_open && !is_other && parameter.handle().is_none()).then_some(name)
}

pub(crate) fn resolve_typedefs(function: &mut Function, context: &mut Context) {
    let Some(kernel) = function.kernel.as_ref().filter(|_| function.is_launched()) else { return };
    if !kernel.parameters.iter().any(|it| unknown_name(it).is_some()) {
        return;
    }
    let (mut parameters, mut evidence) = (kernel.parameters.clone(), Evidence::of(function));
    let editor = Editor::new(function, context);
    let mut names: BTreeMap<String, Usage> = BTreeMap::new();
    for data in insts(editor.function) {
        let Some(element) = accessed_element(editor.function, &mut evidence, data) else {
            continue;
        };
        let (bases, step) = bases_and_step(&editor, data.args[0]);
        for declared in bases.into_iter().filter_map(|it| Some((it, editor.function.declared(it)?)))
        {
            let Some(name) = unknown_name(declared.1) else { continue };
            let usage = names.entry(name.to_owned()).or_default();
            let is_copy = editor.ty(declared.0).space() == Some(Space::Private);
            usage.types.push(element);
            usage.step = gcd(usage.step, if is_copy { declared.1.size } else { step });
        }
    }
    let numbers = names.into_iter().filter_map(|(name, Usage { types, step })| {
        types.iter().all(|it| it.0.bytes() == step).then_some(())?;
        let (ty, is_signed) = types.into_iter().max_by_key(|it| (it.0.is_float(), it.1))?;
        // `int64_t` and its like say more of the sign than uses do.
        let is_signed = name.starts_with("int") || (is_signed && !name.starts_with("uint"));
        Some((name, step, type_name(ty, is_signed)?))
    });
    for (name, size, number) in numbers {
        let own = parameters.iter_mut().filter(|it| unknown_name(it) == Some(&name));
        let own = Vec::from_iter(own);
        if own.iter().all(|it| it.type_name.ends_with('*') || it.size == size) {
            own.into_iter().for_each(|it| it.typedef_of.clone_from(&number));
        }
    }
    editor.function.kernel.iter_mut().for_each(|it| it.parameters.clone_from(&parameters));
}

/// The pointers from which one is made, and what divides all of its distances from them that vary.
fn bases_and_step(editor: &Editor, pointer: Value) -> (Vec<Value>, u32) {
    let (mut bases, mut step, mut seen) = (Vec::new(), 0, FxHashSet::default());
    let mut pending = vec![(pointer, false)];
    while let Some((pointer, is_carried)) = pending.pop() {
        work::spend(1);
        match (editor.merge_block(pointer), editor.node(pointer).map(|it| (it.op, it))) {
            _ if !seen.insert(pointer) => {}
            (Some(block), _) => {
                let passed = editor.on_edges(block, pointer).into_iter();
                let advances = |it| Linear::of_pointer(editor, it).0 == pointer;
                pending.extend(passed.map(|it| (it, advances(it))));
            }
            (_, Some((Op::Select, choice))) => {
                pending.extend([(choice.b, false), (choice.c, false)])
            }
            (_, Some((Op::PtrAdd, _))) => {
                let (base, offset) = Linear::of_pointer(editor, pointer);
                let factors = offset.terms.iter().map(|it| it.1);
                let factors = factors.chain(is_carried.then_some(offset.constant));
                step = factors
                    .fold(step, |all, it| gcd(all, offset.ty.signed(it).unsigned_abs() as u32));
                pending.push((base, false));
            }
            _ => bases.push(pointer),
        }
    }
    (bases, step)
}
