//! Merges the accesses to the elements of one vector.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::{Bits, Build, Emit, Function, Inst, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;
use crate::pipeline::table::DROP_UNUSED_BITS;
use crate::rules::MERGE_VECTORS;

/// An access to elements of a vector that a parameter is declared to point to.
#[derive(Clone, Copy)]
struct Element {
    inst: Inst,
    vector: Value,
    ty: Type,
    index: u32,
    /// How many elements it moves.
    count: u32,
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
    let had_words = split_words(function, context);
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
    // Each round frees one more element from the word that held it.
    for _ in 0..if had_words { 4 } else { 0 } {
        if !DROP_UNUSED_BITS.run(function, context) {
            break;
        }
    }
}

/// Gives each small element an access of its own, where a word moves several.
fn split_words(function: &mut Function, context: &mut Context) -> bool {
    let mut editor = Editor::new(function, context);
    editor.retain(|editor, _, inst| {
        let Some(word) = element(editor, inst).filter(|word| word.count > 1) else { return true };
        let ((op, args), small) = (editor.visit(inst), word.ty.element());
        let wide = Type::integer(small.bits() * word.count);
        let mut whole = editor.constant(wide, 0);
        for part in 0..word.count {
            let offset = Bits::from((word.index + part) * small.bytes());
            let offset = editor.constant(editor.ty(word.vector).int(), offset);
            let (place, shift) =
                (editor.ptr_add(word.vector, offset), (part * small.bits()).into());
            if matches!(op, Op::Load { .. }) {
                let loaded = editor.load(small, place);
                let widened = editor.zext(wide, loaded);
                let placed = editor.make_by(Op::Shl, widened, shift);
                whole = editor.or(whole, placed);
            } else {
                let moved = editor.make_by(Op::Lshr, args[1], shift);
                let stored = editor.trunc(small, moved);
                editor.store(place, stored);
            }
        }
        if matches!(op, Op::Load { .. }) {
            editor.replace(editor.result(inst), whole);
        }
        false
    });
    editor.finish()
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
    let (size, is_word) = (ty.element().bytes(), [Type::I16, Type::I32].contains(&scalar));
    let fits = ty.is_vector()
        && ty.element() != Type::F16
        && (scalar.bytes() == size || (size < scalar.bytes() && is_word))
        && offset % u128::from(size) == 0
        && offset < ty.bytes().into()
        && offset as u32 + scalar.bytes() <= ty.bytes();
    let is_aligned = step.is_none_or(|step| step.1 == size * ty.lanes().next_power_of_two() as u32);
    let is_plain = data.op.guard_index().is_some_and(|guard| editor.is(data.args[guard], 1))
        && ty.lanes() != 3;
    (fits && is_aligned && is_plain).then(|| Element {
        inst,
        vector,
        ty,
        index: offset as u32 / size,
        count: scalar.bytes() / size,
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
