//! Turns AMD's reads and writes of images into OpenCL's.

use rustc_hash::FxHashMap;
use unkern_ir::image::amd::Form;
use unkern_ir::image::{Handle, ImageAccess, Sampler};
use unkern_ir::opencl::images::place;
use unkern_ir::{
    Build, Emit, Function, ImageKind, Inst, Op, Requirement, Space, Texel, Type, Value, Values,
};

use super::choices::{Parallel, alternatives, candidates, kind_of};
use super::places;
use super::texels::Classes;
use crate::Context;
use crate::edit::Editor;

/// An instruction in the terms of source.
struct Access {
    kind: ImageKind,
    image: Value,
    sampler: Option<Value>,
    coordinates: Vec<Value>,
    /// Empty for a read.
    channels: Values,
    is_half: bool,
}

pub(crate) fn name_image_accesses(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let is_raw = |op| matches!(op, Op::ReadResource { .. } | Op::WriteResource { .. });
    let mut handles = Parallel::new(editor.context.pointers.pointer(Space::Constant));
    let (mut accesses, mut links) = (FxHashMap::default(), Vec::new());
    for (_, inst) in editor.insts_of(is_raw) {
        let Some((access, images)) = understand(&mut editor, &mut handles, inst) else { continue };
        let words = editor.function.insts[inst].results.iter().chain(&access.channels);
        links.extend(words.chain(&images).map(|&other| (images[0], other)));
        accesses.insert(inst, (access, images[0]));
    }
    let mut classes = Classes::new(editor.function, &links);
    let mut colors = FxHashMap::default();
    editor.retain_among(is_raw, |editor, _, inst| {
        let Some((access, first)) = accesses.get(&inst) else { return true };
        let texel = match access.is_half {
            _ if access.kind.has_depths() => Texel::Float,
            true => Texel::Half,
            false => classes.of(*first),
        };
        let when = editor.visit(inst).1[0];
        colors.extend(emit(editor, access, texel, when).map(|new| (editor.result(inst), new)));
        if !access.kind.has_depths() {
            editor.function.require(Requirement::SuitableImages);
        }
        false
    });
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Extract { .. })) {
        if let (Op::Extract { index }, args) = editor.visit(inst)
            && let Some(&color) = colors.get(&args[0])
        {
            let given = editor.function.operands_of(Op::Vector, color).map(|it| it[index as usize]);
            let channel = given.unwrap_or_else(|| editor.extract(index, color));
            let bits = cast(&mut editor, Type::I32, channel);
            editor.replace(editor.result(inst), bits);
        }
    }
    let mut colors = Vec::from_iter(colors);
    colors.sort_unstable();
    for (old, new) in colors {
        let bits = cast(&mut editor, Texel::Uint.color(), new);
        editor.replace(old, bits);
    }
    editor.finish();
}

fn cast(editor: &mut Editor, ty: Type, value: Value) -> Value {
    if editor.ty(value) == ty { value } else { editor.bitcast(ty, value) }
}

/// Gives the four channels that are read.
fn emit(editor: &mut Editor, access: &Access, texel: Texel, when: Value) -> Option<Value> {
    let (&Access { kind, image, .. }, ty) = (access, texel.color());
    let place = place(editor, kind, &access.coordinates).expect("it has all its coordinates");
    if !access.channels.is_empty() {
        let channels: Values =
            access.channels.iter().map(|&it| cast(editor, ty.element(), it)).collect();
        let color = if kind.has_depths() { channels[0] } else { editor.vector(ty, &channels) };
        editor.emit(Op::WriteImage { kind, texel }, &[image, place, color, when], &[]);
        return None;
    }
    let own = kind.color(texel).expect("depths are floats");
    let color = match access.sampler {
        Some(it) => editor.make(Op::SampleImage { kind, texel }, own, &[image, it, place, when]),
        None => editor.make(Op::ReadImage { kind, texel }, own, &[image, place, when]),
    };
    if own == ty {
        return Some(color);
    }
    let [zero, one] = [0.0, 1.0].map(|it| editor.real(own, it));
    let alpha = editor.select(when, one, zero);
    Some(editor.vector(ty, &[color, zero, zero, alpha]))
}

/// Also gives the parameters that its image may be.
fn understand(
    editor: &mut Editor,
    handles: &mut Parallel,
    inst: Inst,
) -> Option<(Access, Vec<Value>)> {
    let (op, args) = editor.visit(inst);
    let (Op::ReadResource { form } | Op::WriteResource { form }) = op else { return None };
    let (form, is_write) = (Form(form), matches!(op, Op::WriteResource { .. }));
    let [descriptor, other, given] = form.split(is_write, &args[1..])?;
    let image = described(editor, handles, descriptor)?;
    let (kind, images) =
        (kind_of(editor, image).filter(|&it| form.takes(it))?, candidates(editor, image)?);
    let allows = |&it: &Value| match editor.function.handle(it) {
        Some(Handle::Image(ImageAccess::ReadOnly, _)) => !is_write,
        Some(Handle::Image(ImageAccess::WriteOnly, _)) => is_write,
        _ => !form.is_sampled(),
    };
    (images.iter().all(allows) && !(kind.has_depths() && form.is_half())).then_some(())?;
    let (sampler, coordinates) = if form.is_sampled() {
        let sampler = described(editor, handles, other)?;
        let is_sampler = |&it: &Value| editor.function.handle(it).and_then(Handle::kind).is_none();
        candidates(editor, sampler)?.iter().all(is_sampler).then_some(())?;
        (Some(sampler), places::recover(editor, (image, kind), sampler, given)?)
    } else {
        (None, given.to_vec())
    };
    let channels = if is_write { other.into() } else { Values::new() };
    Some((Access { kind, image, sampler, coordinates, channels, is_half: form.is_half() }, images))
}

/// The image or sampler whose descriptor these words are on every path.
fn described(editor: &mut Editor, handles: &mut Parallel, words: &[Value]) -> Option<Value> {
    for group in alternatives(editor, words)? {
        let owner =
            |(index, &word): (u32, &Value)| editor.unary(Op::DescriptorWord { index }, word);
        let owners: Option<Vec<Value>> = (0..).zip(&group).map(owner).collect();
        let handle = match owners {
            Some(owners) => owners.iter().all(|&it| it == owners[0]).then_some(owners[0])?,
            None => {
                let bits: Option<Vec<u32>> =
                    group.iter().map(|&it| Some(editor.bits(it)? as u32)).collect();
                let sampler = Sampler::from_descriptor(bits?.try_into().ok()?)?;
                editor.constant(editor.context.pointers.pointer(Space::Constant), sampler.handle())
            }
        };
        handles.define(group, handle);
    }
    Some(handles.build(editor, words))
}
