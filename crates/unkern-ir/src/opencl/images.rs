//! The functions on images and samplers.

use crate::image::Sampler;
use crate::{
    Build, Checked, Emit, ImageKind, ImageQuery, Keyword, Op, Rounding, Texel, Type, Value, Values,
};

/// Clang calls this for a sampler that is a constant.
pub const SAMPLER_INITIALIZER: &str = "__translate_sampler_initializer";

/// The kind of image that a mangled function takes first.
pub(super) fn kind_in(symbol: &str) -> Option<ImageKind> {
    let rest = symbol.split_once("ocl_")?.1;
    let access = ["_ro", "_wo", "_rw"].iter().filter_map(|it| rest.find(it)).min()?;
    ImageKind::from_name(&rest[..access])
}

pub(super) fn sampler(code: &mut Checked, flags: &[Values], ty: &[Type]) -> Option<Vec<Value>> {
    let ([flags], &[ty]) = (flags, ty) else { return None };
    let flags = code.function().as_constant(*flags.first()?)?;
    let sampler = Sampler::from_flags(flags.try_into().ok()?).filter(|_| ty.space().is_some())?;
    Some(vec![code.constant(ty, sampler.handle())])
}

/// The value that says a place, if these are its coordinates.
pub fn place(code: &mut dyn Emit, kind: ImageKind, coordinates: &[Value]) -> Option<Value> {
    let mut used = coordinates.get(..kind.coordinates())?.to_vec();
    let ty = code.type_of(used[0]);
    used.resize(used.len().next_power_of_two(), code.constant(ty, 0));
    Some(match used[..] {
        [only] => only,
        _ => code.emit(Op::Vector, &used, &[ty.with_lanes(used.len() as u16)])[0],
    })
}

/// Gives the four channels, or a depth.
pub fn read(
    code: &mut Checked,
    (kind, texel): (ImageKind, Texel),
    image: Value,
    sampler: Option<Value>,
    coordinates: &[Value],
) -> Option<Values> {
    let (place, when) = (place(code, kind, coordinates)?, code.boolean(true));
    let ty = [kind.color(texel)?];
    let color = match sampler {
        Some(it) => code.emit(Op::SampleImage { kind, texel }, &[image, it, place, when], &ty),
        None => code.emit(Op::ReadImage { kind, texel }, &[image, place, when], &ty),
    };
    let mut channels = code.elements(color[0]);
    if texel == Texel::Half {
        channels.iter_mut().for_each(|it| *it = convert(code, *it, Type::F16));
    }
    Some(channels)
}

pub fn write(
    code: &mut Checked,
    (kind, texel): (ImageKind, Texel),
    image: Value,
    coordinates: &[Value],
    channels: &[Value],
) -> Option<Values> {
    let mut channels = Values::from_slice(channels.get(..kind.color(texel)?.lanes())?);
    if texel == Texel::Half {
        channels.iter_mut().for_each(|it| *it = convert(code, *it, Type::F32));
    }
    let (place, color) = (place(code, kind, coordinates)?, code.whole(&channels)?);
    let when = code.boolean(true);
    Some(code.emit(Op::WriteImage { kind, texel }, &[image, place, color, when], &[]))
}

fn convert(code: &mut Checked, value: Value, to: Type) -> Value {
    code.emit(Op::Fconvert { rounding: Rounding::Nearest }, &[value], &[to])[0]
}

/// The extent of each coordinate.
pub fn sizes(kind: ImageKind) -> impl Iterator<Item = ImageQuery> {
    let all = [ImageQuery::Width, ImageQuery::Height, ImageQuery::Depth];
    all.into_iter().take(kind.dimensions()).chain(kind.is_array().then_some(ImageQuery::ArraySize))
}

pub(super) fn call(
    code: &mut Checked,
    name: &str,
    kind: ImageKind,
    operands: &[Values],
    results: &[Type],
) -> Option<Vec<Value>> {
    let image = *operands.first()?.first()?;
    let access = |prefix| {
        let suffix = name.strip_prefix(prefix)?;
        Some((kind, *Texel::ALL.iter().find(|it| it.suffix() == suffix)?))
    };
    let is_pointer = |code: &mut Checked, it: &Values| {
        it.first().is_some_and(|&it| code.type_of(it).space().is_some())
    };
    let made = match (access("read_image"), access("write_image"), &operands[1..]) {
        (Some(access), _, [place]) => read(code, access, image, None, place)?,
        (Some(access), _, [sampler, place]) if is_pointer(code, sampler) => {
            read(code, access, image, Some(sampler[0]), place)?
        }
        (_, Some(access), [place, color]) => write(code, access, image, place, color)?,
        (.., []) if name == "get_image_dim" => {
            let sizes = sizes(kind).take(kind.dimensions());
            let mut sizes: Values = sizes.map(|what| code.query_image(what, image)).collect();
            sizes.resize(results.len(), code.word(0));
            sizes
        }
        (.., []) => {
            let (what, &[ty]) = (ImageQuery::from_name(name.strip_prefix("get_image_")?)?, results)
            else {
                return None;
            };
            let answer = code.query_image(what, image);
            Values::from_slice(&[code.resize(ty, answer)])
        }
        _ => return None,
    };
    Some(made.into_vec())
}
