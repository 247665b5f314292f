//! The words that code loads through an image or a sampler, and the queries that they answer.

use unkern_ir::image::amd::{self, Field};
use unkern_ir::{Build, Emit, Function, ImageQuery, Op, Space, Type, Value, Values};

use super::choices::{Parallel, alternatives, kind_of};
use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// A record's bytes, with the room that a scalar load may overhang.
const RECORD_BYTES: u128 = 64;

pub(crate) fn name_descriptor_words(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut handles = Parallel::new(editor.context.pointers.pointer(Space::Constant));
    for (_, inst) in editor.insts_of(|op| op == Op::Load { volatile: false }) {
        let (args, ty) = (editor.visit(inst).1, editor.ty(editor.result(inst)));
        let Some((handle, offset)) = place_in_record(&mut editor, &mut handles, args[0]) else {
            continue;
        };
        if ty.is_int() && !ty.is_vector() && offset % 4 + ty.bytes() <= 4 {
            let word = editor.descriptor_word(offset / 4, handle);
            let moved = editor.make_by(Op::Lshr, word, (offset % 4 * 8).into());
            let loaded = editor.resize(ty, moved);
            editor.replace(editor.result(inst), loaded);
        }
    }
    editor.finish();
}

fn split(editor: &Editor, pointer: Value) -> (Value, u128) {
    editor.by_constant(Op::PtrAdd, pointer).unwrap_or((pointer, 0))
}

/// The image or sampler that a pointer leads into, and how far.
fn place_in_record(editor: &mut Editor, handles: &mut Parallel, at: Value) -> Option<(Value, u32)> {
    let (base, outer) = split(editor, at);
    let all = alternatives(editor, &[base])?;
    let inner = split(editor, all.first()?[0]).1;
    let handle = |it: &Values| {
        let (handle, offset) = split(editor, it[0]);
        let is_constant = editor.ty(handle).space() == Some(Space::Constant);
        editor.function.handle(handle).filter(|_| offset == inner && is_constant).map(|_| handle)
    };
    let found: Vec<Value> = all.iter().map(handle).collect::<Option<_>>()?;
    (inner + outer < RECORD_BYTES).then_some(())?;
    all.into_iter().zip(found).for_each(|(alternative, it)| handles.define(alternative, it));
    Some((handles.build(editor, &[base]), (inner + outer) as u32))
}

/// A value that is the bits of `mask` in a descriptor's word, moved right by `shift`.
#[derive(Clone, Copy)]
pub(super) struct Excerpt {
    pub handle: Value,
    pub index: usize,
    pub mask: u32,
    pub shift: i32,
}

impl Excerpt {
    pub fn of(editor: &Editor, value: Value) -> Option<Self> {
        let mut steps = Vec::new();
        let mut node = editor.node(value)?;
        let (handle, index) = loop {
            match node.op {
                Op::DescriptorWord { index } => break (node.a, index as usize),
                Op::And | Op::Lshr | Op::Shl if steps.len() < 4 && node.ty.bits() <= 32 => {
                    steps.push((node.op, editor.bits(node.b)? as u32, node.ty))
                }
                Op::Trunc | Op::Zext | Op::High if steps.len() < 4 && node.ty.bits() <= 32 => {
                    let count = if node.op == Op::High { node.ty.bits() } else { 0 };
                    steps.push((Op::Lshr, count, node.ty))
                }
                _ => return None,
            }
            node = editor.node(node.a)?;
        };
        let mut own = Self { handle, index, mask: u32::MAX, shift: 0 };
        for (op, number, ty) in steps.into_iter().rev() {
            let count = i32::try_from(number).ok().filter(|&it| op == Op::And || it < 32);
            match op {
                Op::And => own.keep(number),
                Op::Lshr => own.shift += count?,
                _ => own.shift -= count?,
            }
            own.keep(ty.mask() as u32);
        }
        Some(own)
    }

    /// Drops the bits of the word that do not end up among these.
    fn keep(&mut self, bits: u32) {
        let count = self.shift.unsigned_abs();
        let from = if self.shift < 0 { bits.checked_shr(count) } else { bits.checked_shl(count) };
        self.mask &= from.unwrap_or(0);
    }

    pub fn is(self, handle: Value, field: Field) -> bool {
        (self.handle, (self.index, self.mask)) == (handle, field)
    }
}

/// ROCm's libraries find the number of layers elsewhere there.
pub(super) fn is_before_gfx9(editor: &Editor) -> bool {
    let name = editor.context.module.target.as_bytes();
    matches!(name, [b'g', b'f', b'x', b'6'..=b'8', ..])
}

pub(crate) fn name_image_queries(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        let &[result] = &editor.function.insts[inst].results[..] else { continue };
        let new = match op {
            Op::Load { volatile: false } if editor.ty(result) == Type::I32 => {
                looked_up(&mut editor, args[0])
            }
            Op::Eq | Op::Ne => compared(&mut editor, op, &args),
            Op::DescriptorWord { .. } => whole_word(&mut editor, result),
            _ => size(&mut editor, result),
        };
        new.into_iter().for_each(|new| editor.replace(result, new));
    }
    editor.finish();
}

/// For the word that numbers an image's order or type: the image, the query and its answers.
fn numbered(editor: &Editor, word: Value) -> Option<(Value, ImageQuery, &'static [u32])> {
    let node = editor.node(word)?;
    let Op::DescriptorWord { index } = node.op else { return None };
    kind_of(editor, node.a)?;
    match index as usize {
        amd::TYPE_WORD => Some((node.a, ImageQuery::ChannelDataType, &amd::TYPE_CODES)),
        amd::ORDER_WORD => Some((node.a, ImageQuery::ChannelOrder, &amd::ORDER_CODES)),
        _ => None,
    }
}

/// The library's table of constants.
fn looked_up(editor: &mut Editor, pointer: Value) -> Option<Value> {
    let (base, offset) = editor.binary(Op::PtrAdd, pointer)?;
    let (base, outer) = split(editor, base);
    let Op::GlobalAddress { name } = editor.node(base)?.op else { return None };
    let offset = Linear::of(editor, offset);
    let [(index, 4)] = offset.terms[..] else { return None };
    let word = editor.unary(Op::Sext, index).or(editor.unary(Op::Zext, index))?;
    let (image, what, codes) = numbered(editor, word)?;
    let table = editor.context.module.global(editor.function.symbol(name))?;
    let start = usize::try_from(offset.ty.wrap(offset.constant + outer)).ok()?;
    let byte = |at: usize| table.bytes.get(start.checked_add(at)?).copied().or(Some(0));
    let bytes = codes.iter().flat_map(|it| it.to_le_bytes());
    let is_fixed = table.space == Space::Constant && table.links.is_empty();
    (is_fixed && bytes.enumerate().all(|(at, it)| byte(at) == Some(it)))
        .then(|| editor.query_image(what, image))
}

/// A compiler tests the number in place of what the table has for it.
fn compared(editor: &mut Editor, op: Op, args: &[Value]) -> Option<Value> {
    let (image, what, codes) = numbered(editor, args[0])?;
    let code = *codes.get(usize::try_from(editor.bits(args[1])?).ok()?)?;
    let sides = [editor.query_image(what, image), editor.word(code)];
    Some(editor.make(op, Type::BOOL, &sides))
}

fn whole_word(editor: &mut Editor, word: Value) -> Option<Value> {
    let Excerpt { handle, index, .. } = Excerpt::of(editor, word)?;
    if index == amd::WIDTH_WORD {
        return kind_of(editor, handle).map(|_| editor.query_image(ImageQuery::Width, handle));
    }
    let (image, what, codes) = numbered(editor, word)?;
    let (answer, mut number) = (editor.query_image(what, image), editor.word(0));
    for (index, &code) in (0..).zip(codes).skip(1) {
        let (index, code) = (editor.word(index), editor.word(code));
        let is_it = editor.eq(answer, code);
        number = editor.select(is_it, index, number);
    }
    Some(number)
}

fn size(editor: &mut Editor, value: Value) -> Option<Value> {
    let own = Excerpt::of(editor, value)?;
    let (kind, is_old) = (kind_of(editor, own.handle)?, is_before_gfx9(editor));
    let holds = |what| {
        let (index, mask) = amd::size_field(kind, what, is_old)?;
        (index == own.index && own.mask & !mask == 0).then_some((what, mask))
    };
    let (what, mask) = [ImageQuery::Height, ImageQuery::Depth, ImageQuery::ArraySize]
        .into_iter()
        .find_map(holds)?;
    let (first, size) = (mask.trailing_zeros(), editor.query_image(what, own.handle));
    let mut last = editor.make_by(Op::Add, size, u32::MAX.into());
    if own.mask != mask {
        last = editor.make_by(Op::And, last, (own.mask >> first).into());
    }
    let left = first as i32 - own.shift;
    (left.abs() < 32).then_some(())?;
    let moved =
        editor.make_by(if left < 0 { Op::Lshr } else { Op::Shl }, last, left.unsigned_abs().into());
    Some(editor.resize(editor.ty(value), moved))
}
