//! Turns the code that fills the `printf` buffer back into calls.
//!
//! That code reserves room for a record by an atomic on the buffer's header, and then stores the
//! record. Once the buffer is taken to be empty, each store has a constant address.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unkern_ir::printf::{BUFFER, BUFFER_BYTES, FORMATS, Format, HEADER_BYTES};
use unkern_ir::{
    AtomicOp, Bits, Block, Build, Emit, Function, Inst, Module, Op, Type, Value, host_call,
};

use crate::Context;
use crate::analysis::cases::{Pair, cases};
use crate::edit::Editor;

/// Where in the buffer an access of up to a dword goes.
fn offset(editor: &Editor, inst: Inst) -> Option<u32> {
    let data = &editor.function.insts[inst];
    super::is_access(data.op).then_some(())?;
    let moved = *data.results.first().unwrap_or(&data.args[1]);
    let address = editor.bits(editor.unary(Op::IntToPtr, data.args[0])?)?;
    let offset = u32::try_from(address.checked_sub(BUFFER.into())?).ok()?;
    // Only the end of a vector of three is stored without the padding after it.
    let is_narrow = matches!(editor.ty(moved), Type::I8 | Type::I16) && data.results.is_empty();
    let is_whole = editor.ty(moved) == Type::I32 || is_narrow && offset % 4 == 0;
    (is_whole && offset < BUFFER_BYTES).then_some(offset)
}

pub(crate) fn grant_room(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    if module.global(FORMATS).is_none() {
        return;
    }
    let mut editor = Editor::new(function, context);
    editor.retain(|editor, _, inst| {
        let (op, args) = editor.visit(inst);
        let old = match (op, offset(editor, inst)) {
            (Op::Load { .. } | Op::Atomic { operation: AtomicOp::Add }, Some(0)) => editor.word(0),
            (Op::Load { .. }, Some(4)) => editor.word(BUFFER_BYTES),
            (Op::CompareSwap, Some(0)) => args[1],
            _ => return true,
        };
        editor.replace(editor.result(inst), old);
        false
    });
    editor.finish();
}

/// An optimiser merges the stores of like calls. This gives each format its own again, under a test
/// of the words that name it: OpenCL's id, or HIP's hash after the size.
pub(crate) fn split_chosen_records(function: &mut Function, context: &mut Context) {
    if context.module.global(FORMATS).is_none() {
        return;
    }
    let names: &[u32] = if host_call::is_buffered(&context.module) { &[4, 8] } else { &[0] };
    let mut editor = Editor::new(function, context);
    let mut records: Vec<(Block, Vec<(u32, Inst)>)> = Vec::new();
    for (block, inst) in editor.insts_of(|op| matches!(op, Op::Store { .. })) {
        let Some(at) = offset(&editor, inst).and_then(|it| it.checked_sub(HEADER_BYTES)) else {
            continue;
        };
        match records.last_mut() {
            Some((home, stores)) if *home == block && stores.iter().all(|it| it.0 != at) => {
                stores.push((at, inst));
            }
            _ => records.push((block, vec![(at, inst)])),
        }
    }
    let mut split = FxHashMap::default();
    for (_, stores) in records {
        let stored = |at| stores.iter().find(|it| Some(&it.0) == names.get(at));
        let words = [0, 1].map(|at| stored(at).map(|it| editor.function.insts[it.1].args[1]));
        let is_named = |case: &Pair| case.iter().flatten().count() == names.len();
        let all = cases(&mut editor, words).filter(|it| it.len() > 1 && it.iter().all(is_named));
        if let (Some(all), Some(last)) = (all, stores.last()) {
            split.extend(stores.iter().map(|it| (it.1, None)));
            split.insert(last.1, Some((words, all, stores)));
        }
    }
    editor.retain(|editor, _, inst| {
        let Some(record) = split.remove(&inst) else { return true };
        let Some((words, all, stores)) = record else { return false };
        for case in all {
            let known = Vec::from_iter(words.into_iter().flatten().zip(case.into_iter().flatten()));
            for &(_, store) in &stores {
                let (op, mut args) = editor.visit(store);
                for &(word, constant) in &known {
                    let is_it = editor.eq(word, constant);
                    args[1] = if args[1] == word { constant } else { args[1] };
                    args[2] = editor.and(args[2], is_it);
                }
                editor.emit(op, &args, &[]);
            }
        }
        false
    });
    editor.finish();
}

pub(crate) fn gather_records(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    if module.global(FORMATS).is_none() {
        return;
    }
    let mut editor = Editor::new(function, context);
    let (mut record, mut home, mut is_broken) = (BTreeMap::new(), None, false);
    let is_hip = host_call::is_buffered(module);
    editor.retain(|editor, block, inst| {
        let (Op::Store { .. }, args) = editor.visit(inst) else { return true };
        let place = offset(editor, inst).and_then(|offset| offset.checked_sub(HEADER_BYTES));
        let Some(place) = place.filter(|_| editor.is(args[2], 1)) else { return true };
        if home.replace(block) != Some(block) {
            is_broken |= !std::mem::take(&mut record).is_empty();
        }
        is_broken |= record.insert(place, editor.resize(Type::I32, args[1])).is_some();
        if let Some((id, words)) = completed(editor, module, &record) {
            editor.printf(id, &words);
            is_broken |= record.keys().any(|&at| at % 4 != 0 || at as usize > 4 * words.len());
            record.clear();
        } else if is_hip && let Some((id, words)) = completed_by_hip(editor, &record) {
            editor.printf(id, &words);
            record.clear();
        }
        false
    });
    editor.finish();
    if is_broken || !record.is_empty() || names_buffer(function) {
        function.add_gap("a call of printf cannot be put together from its stores");
    }
}

/// The format's id and the dwords of its arguments, once all have been stored.
fn completed(
    editor: &mut Editor,
    module: &Module,
    record: &BTreeMap<u32, Value>,
) -> Option<(u32, Vec<Value>)> {
    let format = Format::find(module, editor.bits(*record.get(&0)?)? as u32)?;
    let mut words = Vec::new();
    for conversion in format.conversions() {
        for within in (0..conversion.size).step_by(4) {
            let is_padding = within >= conversion.lanes * conversion.element_bytes();
            let word = record.get(&(4 + 4 * words.len() as u32)).copied();
            words.push(word.or_else(|| is_padding.then(|| editor.word(0)))?);
        }
    }
    Some((format.id, words))
}

/// The same for a record of HIP's, which starts with its size.
fn completed_by_hip(
    editor: &mut Editor,
    record: &BTreeMap<u32, Value>,
) -> Option<(u32, Vec<Value>)> {
    let size = editor.bits(*record.get(&0)?)? as u32 >> 2;
    (record.len() as u32 == size / 4 && record.keys().copied().eq((0..size).step_by(4)))
        .then_some(())?;
    let words = Vec::from_iter(record.values().copied());
    let known = Vec::from_iter(words.iter().map(|&it| editor.bits(it).map(|it| it as u32)));
    let call = host_call::Call::buffered(&editor.context.module, &known)?;
    let id = call.enter(Arc::make_mut(&mut editor.context.module))?;
    Some((id, call.places.iter().map(|&at| words[at]).collect()))
}

fn names_buffer(function: &Function) -> bool {
    let operands = function.placed().flat_map(|(_, inst)| function.insts[inst].args.clone());
    let mut values = operands.chain(function.blocks.values().flat_map(|block| block.exit.uses()));
    let highs = [BUFFER, host_call::BUFFER].map(|it| Bits::from(it >> 32));
    let is_near = |bits: Bits| highs.contains(&bits) || highs.contains(&(bits >> 32));
    values.any(|it| function.as_constant(it).is_some_and(is_near))
}
