//! Merges the accesses to the elements of one vector.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::{Build, Function, Inst, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;
use crate::rules::MERGE_VECTORS;

/// An access to one element of a vector that a parameter is declared to point to.
#[derive(Clone, Copy)]
struct Element {
    inst: Inst,
    vector: Value,
    ty: Type,
    index: u32,
}

pub(crate) fn merge_vector_accesses(function: &mut Function, context: &mut Context) {
    let has_vectors = function
        .kernel
        .iter()
        .flat_map(|kernel| &kernel.parameters)
        .any(|p| p.builtin_type().is_some_and(|(ty, _)| ty.is_vector()));
    if !has_vectors || !context.is_on(MERGE_VECTORS) {
        return;
    }
    let mut editor = Editor::new(function, context);
    let (mut groups, mut is_merged) = (SecondaryMap::<Inst, Vec<Element>>::new(), EntitySet::new());
    for data in editor.function.blocks.values() {
        let placed: Vec<Inst> = data
            .insts
            .iter()
            .copied()
            .filter(|&inst| !editor.function.insts[inst].op.is_pure())
            .collect();
        let op = |inst: Inst| editor.function.insts[inst].op;
        let vector = |inst| element(&editor, inst).map(|element| element.vector);
        // Loads may pass each other. Stores pass nothing.
        for run in placed.chunk_by(|&a, &b| {
            op(a) == op(b) && (matches!(op(a), Op::Load { .. }) || vector(a) == vector(b))
        }) {
            let elements: Vec<Element> =
                run.iter().filter_map(|&inst| element(&editor, inst)).collect();
            for first in elements.iter().filter(|element| element.index == 0) {
                let mut group: Vec<Element> =
                    elements.iter().copied().filter(|other| other.vector == first.vector).collect();
                let is_load = matches!(op(first.inst), Op::Load { .. });
                let place = if is_load { group[0].inst } else { group[group.len() - 1].inst };
                group.sort_by_key(|element| element.index);
                let is_whole =
                    group.iter().map(|element| element.index).eq(0..first.ty.lanes() as u32);
                if is_whole && group.iter().all(|element| is_merged.insert(element.inst)) {
                    groups[place] = group;
                }
            }
        }
    }
    editor.retain(|editor, _, inst| {
        if let [first, ..] = groups[inst][..] {
            merge(editor, first, &groups[inst]);
        }
        !is_merged.contains(inst)
    });
    editor.finish();
}

fn element(editor: &Editor, inst: Inst) -> Option<Element> {
    let data = &editor.function.insts[inst];
    let scalar = match data.op {
        Op::Load { volatile: false } => editor.ty(data.results[0]),
        Op::Store { volatile: false } => editor.ty(data.args[1]),
        _ => return None,
    };
    let (vector, offset) =
        editor.by_constant(Op::PtrAdd, data.args[0]).unwrap_or((data.args[0], 0));
    let step = editor.node(vector).and_then(|node| {
        if let Op::PtrIndex { stride } = node.op { Some((node.a, stride)) } else { None }
    });
    let (ty, _) = editor.function.declared(step.map_or(vector, |step| step.0))?.builtin_type()?;
    let size = ty.element().bytes();
    let fits = ty.is_vector()
        && ty.element() != Type::F16
        && scalar.bytes() == size
        && offset % u128::from(size) == 0
        && offset < ty.bytes().into();
    let is_aligned = step.is_none_or(|step| step.1 == size * ty.lanes().next_power_of_two() as u32);
    let is_plain = data.op.guard_index().is_some_and(|guard| editor.is(data.args[guard], 1))
        && ty.lanes() != 3;
    (fits && is_aligned && is_plain).then(|| Element {
        inst,
        vector,
        ty,
        index: offset as u32 / size,
    })
}

fn merge(editor: &mut Editor, first: Element, group: &[Element]) {
    editor.context.count(MERGE_VECTORS);
    if matches!(editor.visit(first.inst).0, Op::Load { .. }) {
        let whole = editor.load(first.ty, first.vector);
        for element in group {
            let (old, part) = (editor.result(element.inst), editor.extract(element.index, whole));
            let new = editor.bitcast(editor.ty(old), part);
            editor.replace(old, new);
        }
    } else {
        let part = |element: &Element| {
            editor.bitcast(first.ty.element(), editor.function.insts[element.inst].args[1])
        };
        let parts: Vec<Value> = group.iter().map(part).collect();
        let whole = editor.vector(first.ty, &parts);
        editor.store(first.vector, whole);
    }
}
