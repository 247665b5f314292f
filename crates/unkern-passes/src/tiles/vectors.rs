//! Keeps whole the vectors that matrix products and wide accesses work on.
//!
//! The lifter takes each vector apart into its registers. Here, where registers are only put together
//! again, the loads, stores and block parameters that carry them become those of one vector.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Block, Build, Function, Inst, MatrixElement, Op, Space, Type, Value};

use super::{distance, root_and_offset, uncast};
use crate::Context;
use crate::analysis::uses::Use;
use crate::edit::Editor;
use crate::rules::KEEP_TILES;

pub(crate) fn has_tiles(function: &Function, context: &Context) -> bool {
    let is_tile = |(_, inst): (Block, Inst)| {
        let data = &function.insts[inst];
        let is_wide =
            || data.args.iter().chain(&data.results).any(|&it| function.ty(it).is_vector());
        data.op.is_matrix_product()
            || matches!(data.op, Op::BufferLoad | Op::BufferStore) && is_wide()
    };
    context.is_on(KEEP_TILES) && function.placed().any(is_tile)
}

/// The type of a vector of these dwords: floats if most are.
pub(super) fn vector_type(editor: &Editor, elements: &[Value]) -> Type {
    let floats = elements.iter().filter(|&&it| editor.ty(it).is_float()).count();
    let element = if 2 * floats > elements.len() { Type::F32 } else { Type::I32 };
    element.with_lanes(elements.len() as u16)
}

fn cast(editor: &mut Editor, ty: Type, value: Value) -> Value {
    if editor.ty(value) == ty { value } else { editor.bitcast(ty, value) }
}

pub(super) fn build(editor: &mut Editor, ty: Type, elements: &[Value]) -> Value {
    let elements = Vec::from_iter(elements.iter().map(|&it| cast(editor, ty.element(), it)));
    editor.vector(ty, &elements)
}

pub(super) fn replace_by_elements(editor: &mut Editor, old: &[Value], whole: Value) {
    for (index, &old) in (0..).zip(old) {
        let element = editor.extract(index, whole);
        let new = cast(editor, editor.ty(old), element);
        editor.replace(old, new);
    }
}

/// Makes the total of a product of floats a vector of floats.
pub(crate) fn type_totals(function: &mut Function, context: &mut Context) {
    context.has_tiles = true;
    let mut editor = Editor::new(function, context);
    editor.retain_among(Op::is_matrix_product, |editor, _, inst| {
        let ((op, mut args), old) = (editor.visit(inst), editor.result(inst));
        let total = match op {
            Op::MatrixProduct { total, .. } | Op::SparseMatrixProduct { total, .. } => total,
            _ => MatrixElement::F32,
        };
        let (words, floats) = (editor.ty(old), Type::F32.with_lanes(editor.ty(old).lanes() as u16));
        if total != MatrixElement::F32 || words == floats {
            return true;
        }
        args[2] = editor.bitcast(floats, args[2]);
        let new = editor.make(op, floats, &args);
        let new = editor.bitcast(words, new);
        editor.replace(old, new);
        false
    });
    editor.finish();
}

/// Each call goes one block or one access further.
pub(crate) fn keep_vectors(function: &mut Function, context: &mut Context) {
    context.has_tiles = true;
    let mut editor = Editor::new(function, context);
    let vectors = editor.insts_of(|op| op == Op::Vector);
    let bare = |&(_, inst): &(Block, Inst)| {
        Vec::from_iter(editor.function.insts[inst].args.iter().map(|&it| uncast(&editor, it)))
    };
    let mut wanted = Vec::from_iter(vectors.iter().map(bare));
    wanted.retain(|it| editor.ty(it[0]).bits() == 32);
    wanted.sort_by_key(|it| std::cmp::Reverse(it.len()));
    let in_vectors = FxHashSet::from_iter(wanted.iter().flatten().copied());
    let mut rows = rows(&editor);
    rows.retain(|row| match editor.function.insts[row[0]].op {
        Op::Load { .. } => row.iter().any(|&it| in_vectors.contains(&editor.result(it))),
        _ => row.iter().all(|&it| is_only_moved(&editor, editor.function.insts[it].args[1])),
    });
    wanted.extend(editor.cfg.order.iter().flat_map(|&block| given_vectors(&editor, block)));
    merge_rows(&mut editor, &rows);
    let mut taken = FxHashSet::default();
    for params in wanted {
        let Some(block) = editor.merge_block(params[0]) else { continue };
        let is_free = |it: &Value| editor.merge_block(*it) == Some(block) && !taken.contains(it);
        if params.iter().all(is_free) && FxHashSet::from_iter(&params).len() == params.len() {
            merge_params(&mut editor, block, &params);
            taken.extend(params);
        }
    }
    editor.finish();
}

fn is_only_moved(editor: &Editor, value: Value) -> bool {
    let value = uncast(editor, value);
    editor.merge_block(value).is_some()
        || matches!(
            editor.function.producer(value),
            Some((Op::Extract { .. } | Op::Load { .. }, _))
        )
}

/// The loads, or the stores, by which one instruction moves two or four dwords in a row.
fn rows(editor: &Editor) -> Vec<Vec<Inst>> {
    let access = |inst: Inst| {
        let data = &editor.function.insts[inst];
        matches!(data.op, Op::Load { volatile: false } | Op::Store { volatile: false })
            .then_some(())?;
        let ty = editor.ty(*data.results.first().unwrap_or(&data.args[1]));
        let declared = editor.function.declared(root_and_offset(editor, data.args[0]).0);
        let is_plain = [Type::I32, Type::F32].contains(&ty)
            && matches!(editor.ty(data.args[0]).space()?, Space::Global | Space::Local)
            && declared.is_none_or(|it| !it.is_volatile)
            && editor.is(*data.args.last()?, 1);
        is_plain.then_some(data)
    };
    let follows = |a: &(Block, Inst), b: &(Block, Inst)| {
        access(a.1).zip(access(b.1)).is_some_and(|(first, next)| {
            (a.0, first.op, first.origin) == (b.0, next.op, next.origin)
                && distance(editor, first.args[0], next.args[0]) == Some(4)
        })
    };
    let fixed = editor.insts_of(|op| !op.is_pure());
    let rows = fixed.chunk_by(follows).flat_map(|it| it.chunks(4)).filter(|it| it.len() % 2 == 0);
    rows.map(|row| row.iter().map(|it| it.1).collect()).collect()
}

fn merge_rows(editor: &mut Editor, rows: &[Vec<Inst>]) {
    let rows =
        FxHashMap::from_iter(rows.iter().flat_map(|row| row.iter().map(move |&it| (it, row))));
    editor.retain_among(crate::memory::is_access, |editor, _, inst| {
        let Some(row) = rows.get(&inst) else { return true };
        let (op, args) = editor.visit(row[0]);
        if matches!(op, Op::Load { .. }) && inst == row[0] {
            let old = Vec::from_iter(row.iter().map(|&it| editor.result(it)));
            let whole = editor.load(vector_type(editor, &old), args[0]);
            replace_by_elements(editor, &old, whole);
        } else if matches!(op, Op::Store { .. }) && Some(&inst) == row.last() {
            let stored = |&it: &Inst| uncast(editor, editor.function.insts[it].args[1]);
            let stored = Vec::from_iter(row.iter().map(stored));
            let whole = build(editor, vector_type(editor, &stored), &stored);
            editor.store(args[0], whole);
        }
        false
    });
}

/// The parameters of a block to which some edge passes all the elements of one vector.
fn given_vectors(editor: &Editor, block: Block) -> Vec<Vec<Value>> {
    let params = &editor.function.blocks[block].params;
    let mut found = Vec::new();
    for edge in editor.cfg.incoming(block) {
        let mut places: FxHashMap<Value, usize> = FxHashMap::default();
        let mut groups: Vec<Vec<Option<Value>>> = Vec::new();
        for (&param, &arg) in params.iter().zip(edge.args(editor.function)) {
            let made = editor.function.producer(uncast(editor, arg));
            if let Some((Op::Extract { index }, &[whole])) = made
                && editor.ty(param).bits() == 32
                && editor.ty(whole).lanes().is_power_of_two()
            {
                let place = *places.entry(whole).or_insert(groups.len());
                groups
                    .extend((place == groups.len()).then(|| vec![None; editor.ty(whole).lanes()]));
                groups[place][index as usize] = Some(param);
            }
        }
        found
            .extend(groups.into_iter().filter_map(|it| it.into_iter().collect::<Option<Vec<_>>>()));
    }
    found
}

fn merge_params(editor: &mut Editor, block: Block, params: &[Value]) {
    let passed = Vec::from_iter(params.iter().map(|&it| editor.on_edges(block, it)));
    let is_float = |&it: &Value| editor.ty(uncast(editor, it)).is_float();
    let ty = match passed.iter().all(|it| it.iter().any(is_float)) {
        true => Type::F32.with_lanes(params.len() as u16),
        false => vector_type(editor, params),
    };
    let whole = editor.add_param(block, ty);
    for edge in 0..passed[0].len() {
        let vector = build(editor, ty, &Vec::from_iter(passed.iter().map(|it| it[edge])));
        editor.pass(whole, edge, vector);
    }
    replace_by_elements(editor, params, whole);
    editor.context.count(KEEP_TILES);
}

/// Makes floats of a vector parameter that is given or used as floats, and is no number otherwise.
pub(crate) fn type_vector_params(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let casts = editor.insts_of(|op| op == Op::Bitcast);
    let cast_to_floats =
        FxHashSet::from_iter(casts.iter().map(|it| editor.function.insts[it.1].args[0]));
    for block in editor.cfg.clone().order.iter().copied().skip(1) {
        for old in editor.function.blocks[block].params.clone() {
            let ty = editor.ty(old);
            if !ty.is_vector() || ty.element() != Type::I32 {
                continue;
            }
            let passed = editor.on_edges(block, old);
            if cast_to_floats.contains(&old) || passed.iter().any(|&it| uncast(&editor, it) != it) {
                let floats = Type::F32.with_lanes(ty.lanes() as u16);
                let new = editor.add_param(block, floats);
                for (edge, arg) in passed.into_iter().enumerate() {
                    let arg = editor.bitcast(floats, arg);
                    editor.pass(new, edge, arg);
                }
                let words = editor.bitcast(ty, new);
                editor.replace(old, words);
            }
        }
    }
    editor.finish();
}

/// Loads as floats the vectors and the dwords of buffers that are only used as such.
pub(crate) fn type_loads(function: &mut Function, context: &mut Context) {
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    editor.retain_among(crate::memory::is_access, |editor, _, inst| {
        let (op, args) = editor.visit(inst);
        let Some(&old) = editor.function.insts[inst].results.first() else { return true };
        let (ty, mut has_cast) = (editor.ty(old), false);
        let enter = |place: Use| match place {
            Use::Operand(user, _) => match editor.function.insts[user].op {
                Op::Bitcast => Some(false).inspect(|_| has_cast = true),
                op => matches!(op, Op::Extract { .. }).then_some(true),
            },
            _ => None,
        };
        let is_wide = op == Op::BufferLoad || ty.is_vector() && editor.context.has_tiles;
        if !is_wide
            || ty.element() != Type::I32
            || uses.spread(editor.function, [old], enter).is_none()
            || !has_cast
        {
            return true;
        }
        let floats = editor.make(op, Type::F32.with_lanes(ty.lanes() as u16), &args);
        let words = editor.bitcast(ty, floats);
        editor.replace(old, words);
        false
    });
    editor.finish();
}
