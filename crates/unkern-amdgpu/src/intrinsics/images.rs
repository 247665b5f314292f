//! The intrinsics behind OpenCL's functions on images. They become the ops that the instructions do.

use unkern_ir::image::amd::Form;
use unkern_ir::{
    Build, Checked, Emit, ImageKind, Keyword, Op, Rounding, Texel, Type, Value, Values,
};

use super::{Call, Intrinsics};
use crate::Feature;
use crate::channels::Channels;

fn convert(code: &mut Checked, value: Value, to: Type) -> Value {
    code.emit(Op::Fconvert { rounding: Rounding::Nearest }, &[value], &[to])[0]
}

/// A coordinate or a channel as the bits of a single or of a 32-bit integer.
fn widened(code: &mut Checked, value: Value) -> Option<Value> {
    let wide = match code.type_of(value) {
        Type::F16 => convert(code, value, Type::F32),
        Type::I16 | Type::I32 | Type::F32 => value,
        _ => return None,
    };
    Some(code.resized(wide, Type::I32, false))
}

/// The types of what is loaded or stored, if those are words or halves.
fn data_types(is_write: bool, call: &mut Call) -> Option<Vec<Type>> {
    let types = match is_write {
        true => call.code.function().types(call.operands.first()?).to_vec(),
        false => call.results.to_vec(),
    };
    let first = *types.first().filter(|it| matches!(**it, Type::F16 | Type::F32 | Type::I32))?;
    (types.len() <= 4 && types.iter().all(|&it| it == first)).then_some(types)
}

impl Intrinsics {
    /// `name` starts with `image`.
    pub(super) fn image(&self, name: &str, call: &mut Call) -> Option<Values> {
        let (operation, shape) = name.rsplit_once('.')?;
        let (is_write, is_sampled) = match operation {
            "image.load" => (false, false),
            "image.store" => (true, false),
            "image.sample.lz" => (false, true),
            "image.sample" if self.target_for(call)?.has(Feature::Gfx90aInstructions) => {
                (false, true)
            }
            _ => return None,
        };
        let shape = ImageKind::from_name(&format!("image{}", shape.replace("array", "_array")))?;
        // The data of a store and the mask come first. Flags for odd forms follow the descriptors.
        let start = 1 + usize::from(is_write);
        let middle = start + shape.coordinates();
        let end = middle + 1 + usize::from(is_sampled);
        (end..=end + usize::from(is_sampled))
            .all(|at| call.immediate(at) == Some(0))
            .then_some(())?;
        let is_half = data_types(is_write, call)?[0] == Type::F16;
        let channels = Channels { mask: call.immediate(start - 1).filter(|&it| it < 16)?, is_half };
        let fits = |it: &ImageKind| it.without_depths() == shape && channels.suit(*it, is_write);
        let kinds = Vec::from_iter(ImageKind::ALL.iter().copied().filter(fits));
        let place: Values = (start..middle).map(|at| call.scalar(at)).collect::<Option<_>>()?;
        let (form, descriptors) =
            (Form::new(&kinds, is_sampled, is_half), call.operands[middle..end].concat());
        self.move_texel((form, is_write), channels, descriptors, &place, call)
    }

    /// A formatted access by an index alone, which may be one to an `image1d_buffer_t`.
    pub(super) fn image_buffer(&self, name: &str, call: &mut Call) -> Option<Values> {
        let is_write = match name.strip_prefix("struct")?.trim_start_matches(".ptr") {
            ".buffer.load.format" => false,
            ".buffer.store.format" => true,
            _ => return None,
        };
        let (at, types) = (usize::from(is_write), data_types(is_write, call)?);
        (at + 2..at + 4).all(|offset| call.immediate(offset) == Some(0)).then_some(())?;
        let channels = Channels { mask: (1 << types.len()) - 1, is_half: types[0] == Type::F16 };
        let form = Form::new(&[ImageKind::Image1dBuffer], false, channels.is_half);
        let (descriptor, index) = (call.operands[at].to_vec(), call.scalar(at + 1)?);
        self.move_texel((form, is_write), channels, descriptor, &[index], call)
    }

    fn move_texel(
        &self,
        (form, is_write): (Form, bool),
        channels: Channels,
        mut words: Vec<Value>,
        place: &[Value],
        call: &mut Call,
    ) -> Option<Values> {
        let (target, count) = (self.target_for(call)?, channels.indices().count());
        let code = &mut *call.code;
        if is_write {
            // ROCm stores a depth with a mask of four, which takes whatever is in the next registers.
            let given = call.operands[0].iter().map(|&it| widened(code, it));
            let mut given: Values = given.collect::<Option<_>>()?;
            given.resize(count, code.undefined(Type::I32));
            words.extend(channels.stored(target, given, code.word(0))?);
        }
        for &coordinate in place {
            words.push(widened(code, coordinate)?);
        }
        form.split(is_write, &words).filter(|[.., rest]| rest.len() == place.len())?;
        let when = code.boolean(true);
        if is_write {
            code.write_resource(form.0, when, &words);
            return Some(Values::new());
        }
        (1..=call.results.len()).contains(&count).then_some(())?;
        let color = code.read_resource(Texel::Uint.color(), form.0, when, &words);
        let mut indices = channels.indices();
        let result = |&ty: &Type| {
            let Some(index) = indices.next() else { return code.undefined(ty) };
            let bits = code.extract(index, color);
            let whole = code.with_type(bits, if channels.is_half { Type::F32 } else { ty });
            if channels.is_half { convert(code, whole, ty) } else { whole }
        };
        Some(call.results.iter().map(result).collect())
    }
}
