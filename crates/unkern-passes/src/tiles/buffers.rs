//! Makes one op of an access through a buffer descriptor, which is lifted as a test for each dword.
//!
//! An access at `address` under the test `last < size` is one at `offset = last - (bytes - 1)` in a
//! buffer that starts at `address - offset`. That holds for any test of this form. It is only said so
//! where the test is the hardware's, as a program's own reads better as it is.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Bits, Block, Build, Function, Inst, Op, Origin, Space, Type, Value};

use super::guards::Triangle;
use super::root_and_offset;
use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::rules::KEEP_TILES;

pub(crate) fn fold_range_checks(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let checks = Vec::from_iter(editor.cfg.order.iter().filter_map(|&it| Check::at(&editor, it)));
    if checks.is_empty() || !editor.context.is_on(KEEP_TILES) {
        return;
    }
    let accesses = editor.insts_of(crate::memory::is_access);
    let origins =
        FxHashSet::from_iter(accesses.iter().map(|it| editor.function.insts[it.1].origin));
    for check in checks {
        let fixed = check.triangle.fixed_ops(editor.function);
        let found: Option<Vec<Access>> =
            fixed.map(|it| check.access(&editor, it, &origins)).collect();
        if let Some(accesses) = found.filter(|it| !it.is_empty()) {
            check.fold(&mut editor, accesses);
        }
    }
    editor.finish();
}

/// A branch on `last < size` around one block.
struct Check {
    triangle: Triangle,
    last: Linear,
    size: Value,
}

struct Access {
    inst: Inst,
    ty: Type,
    offset: Linear,
    /// The buffer starts so far from this pointer, or else from zero.
    base: (Option<Value>, Linear),
}

impl Check {
    fn at(editor: &Editor, block: Block) -> Option<Self> {
        let triangle = Triangle::at(editor, block).filter(|it| it.truth)?;
        let (last, size) = editor.binary(Op::Ult, triangle.test)?;
        (editor.ty(last) == Type::I64).then(|| Self {
            triangle,
            last: Linear::of(editor, last),
            size,
        })
    }

    /// `origins` are those of all accesses. A test that has one of them is no instruction of its own.
    fn access(&self, editor: &Editor, inst: Inst, origins: &FxHashSet<Origin>) -> Option<Access> {
        let data = &editor.function.insts[inst];
        let ty = match data.op {
            Op::Load { volatile: false } => editor.ty(data.results[0]),
            Op::Store { volatile: false } => editor.ty(data.args[1]),
            _ => return None,
        };
        let has_type = [Type::I8, Type::I16, Type::I32, Type::F32].contains(&ty)
            && editor.ty(data.args[0]) == Type::pointer(Space::Global, 64);
        let (bytes, origin) =
            (Bits::from(ty.bytes()), editor.function.inst_of(self.triangle.test)?);
        let is_implied = match editor.function.insts[origin].origin {
            origin @ Origin::Address(_) => origins.contains(&origin),
            _ => bytes > 1 && self.last.constant % bytes == bytes - 1,
        };
        (has_type && is_implied && editor.is(*data.args.last()?, 1)).then_some(())?;
        let constant = Type::I64.wrap(self.last.constant.wrapping_sub(bytes - 1));
        let offset = Linear { constant, ..self.last.clone() };
        let (root, mut rest) = root_and_offset(editor, data.args[0]);
        let address = editor.unary(Op::IntToPtr, root).filter(|&it| editor.ty(it) == Type::I64);
        address.into_iter().for_each(|it| rest.add_sum(&Linear::of(editor, it), 1));
        offset.terms.iter().all(|it| rest.factor(it.0) != 0).then_some(())?;
        rest.add_sum(&offset, Bits::MAX);
        Some(Access { inst, ty, offset, base: (address.is_none().then_some(root), rest) })
    }

    fn fold(self, editor: &mut Editor, accesses: Vec<Access>) {
        let mut loaded = FxHashSet::default();
        for Access { inst, ty, offset, base: (root, rest) } in accesses {
            let (op, args) = editor.visit(inst);
            let (offset, rest) = (offset.build(editor), rest.build(editor));
            let base = match root {
                Some(root) => editor.ptr_add(root, rest),
                None => editor.int_to_ptr(editor.ty(args[0]), rest),
            };
            if matches!(op, Op::Load { .. }) {
                let (old, new) =
                    (editor.result(inst), editor.buffer_load(ty, base, offset, self.size));
                editor.replace(old, new);
                loaded.insert(old);
            } else {
                editor.buffer_store(base, args[1], offset, self.size);
            }
            editor.context.count(KEEP_TILES);
        }
        let (insts, test) = (std::mem::take(&mut editor.unplaced), self.triangle.test);
        self.triangle.flatten(editor, insts, |editor, yes, no| {
            let widened = [Op::Bitcast, Op::Zext, Op::Sext].map(|op| editor.unary(op, yes));
            let is_loaded =
                widened.into_iter().flatten().chain([yes]).any(|it| loaded.contains(&it));
            let is_zero = editor.is(no, 0) || editor.function.is_undefined(no);
            if is_loaded && is_zero { yes } else { editor.select(test, yes, no) }
        });
    }
}

/// Joins the dwords of one instruction. Each is checked alone either way.
pub(crate) fn merge_buffer_accesses(function: &mut Function, context: &mut Context) {
    context.has_tiles = true;
    let mut editor = Editor::new(function, context);
    let place = |inst: Inst| {
        let data = &editor.function.insts[inst];
        let (value, &[.., offset, size]) =
            (data.results.first().or(data.args.get(1))?, &data.args[..])
        else {
            return None;
        };
        let ty = editor.ty(*value);
        (matches!(data.op, Op::BufferLoad | Op::BufferStore) && ty.bits() == 32 && !ty.is_vector())
            .then(|| ((data.op, data.origin, data.args[0], size), Linear::of(&editor, offset)))
    };
    let follows = |a: &(Block, Inst), b: &(Block, Inst)| {
        let pair = (a.0 == b.0).then(|| place(a.1).zip(place(b.1))).flatten();
        pair.is_some_and(|(a, b)| a.0 == b.0 && b.1.distance_from(&a.1) == Some(4))
    };
    let fixed = editor.insts_of(|op| !op.is_pure());
    let mut groups = FxHashMap::default();
    for run in fixed.chunk_by(follows).flat_map(|it| it.chunks(4)) {
        let group = Vec::from_iter(run[..run.len() & !1].iter().map(|it| it.1));
        groups.extend(group.iter().map(|&it| (it, group.clone())));
    }
    let is_access = |op| matches!(op, Op::BufferLoad | Op::BufferStore);
    editor.retain_among(is_access, |editor, _, inst| {
        let Some(group) = groups.get(&inst) else { return true };
        let (op, args) = editor.visit(group[0]);
        if op == Op::BufferLoad && inst == group[0] {
            let old = Vec::from_iter(group.iter().map(|&it| editor.result(it)));
            let ty = super::vectors::vector_type(editor, &old);
            let whole = editor.buffer_load(ty, args[0], args[1], args[2]);
            super::vectors::replace_by_elements(editor, &old, whole);
        } else if op == Op::BufferStore && Some(&inst) == group.last() {
            let stored = Vec::from_iter(group.iter().map(|&it| editor.function.insts[it].args[1]));
            let bare = Vec::from_iter(stored.iter().map(|&it| super::uncast(editor, it)));
            let ty = super::vectors::vector_type(editor, &bare);
            let whole = super::vectors::build(editor, ty, &stored);
            editor.buffer_store(args[0], whole, args[2], args[3]);
        }
        false
    });
    editor.finish();
}
