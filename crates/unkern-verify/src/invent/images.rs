//! Draws the images and the samplers of a launch.

use unkern_interp::Grid;
use unkern_ir::image::{ChannelOrder, ChannelType, Handle, Image, Sampler};
use unkern_ir::{Function, ImageKind, ImageQuery, Keyword, Op, Texel, Value};
use unkern_launch::random::Random;

const MAX_TEXELS: u64 = 1 << 15;
/// What each device allows in each dimension.
const MAX_SIZE: u32 = 2048;

/// What a kernel does with an image.
#[derive(Clone, Copy)]
pub struct ImageUse {
    kind: ImageKind,
    pub channel_type: ChannelType,
    asks_format: bool,
}

impl ImageUse {
    /// A user's `source` knows the class of the channels better than a decompiler does.
    pub fn of(function: &Function, image: Value, source: Option<&str>) -> Option<Self> {
        let kind = function.handle(image).and_then(Handle::kind)?;
        let ops = || {
            let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
            insts.filter(move |it| it.args.first() == Some(&image)).map(|it| it.op)
        };
        let name = function.declared(image).map_or("", |it| &it.name);
        let texel = source.and_then(|text| texel_in(text, &function.name, name));
        let channel_type = match texel.or_else(|| Some(ops().find_map(Op::image_access)?.1)) {
            Some(Texel::Int) => ChannelType::SignedInt32,
            Some(Texel::Uint) => ChannelType::UnsignedInt32,
            _ => ChannelType::Float,
        };
        let asks_format = ops().any(|op| op == Op::QueryImage { what: ImageQuery::ChannelOrder });
        Some(Self { kind, channel_type, asks_format })
    }

    /// It has room for each work-item's own texel, and its sizes differ. `common` is the same
    /// for all images of a launch.
    pub fn draw(&self, grid: &Grid, common: &mut Random, own: &mut Random) -> Image {
        let (factor, largest) = (common.pick(&[1, 1, 1, 2]), Image::largest(self.kind));
        let mut size = [0, 1, 2].map(|axis| {
            let items = u64::from(grid.global[axis]).saturating_add(grid.offset[axis]);
            let least = if items == 1 { 2 + common.below(6) as u64 } else { items * factor };
            (least + own.pick(&[0, 0, 1, 3])).min(largest[axis].min(MAX_SIZE).into()) as u32
        });
        while size.iter().map(|&it| u64::from(it)).product::<u64>() > MAX_TEXELS {
            size.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
        }
        let orders = [ChannelOrder::Rgba, ChannelOrder::R];
        let order = if self.asks_format { own.pick(&orders) } else { orders[0] };
        Image { kind: self.kind, size, order, channel_type: self.channel_type }
    }
}

/// The class of the first call on an image of this name, from the kernel's own name on.
fn texel_in(source: &str, kernel: &str, image: &str) -> Option<Texel> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let words = source.split(|it| !is_word(it)).filter(|it| !it.is_empty());
    let words: Vec<&str> = words
        .skip_while(|&it| it != kernel)
        .take_while(|it| !it.ends_with("kernel") || *it == kernel)
        .collect();
    words.windows(2).filter(|pair| pair[1] == image).find_map(|pair| {
        let suffix = pair[0].strip_prefix("read_image").or(pair[0].strip_prefix("write_image"))?;
        Texel::ALL.iter().copied().find(|it| it.suffix() == suffix)
    })
}

/// Half of the time it is one that suits any call.
pub fn draw_sampler(random: &mut Random) -> Sampler {
    let is_plain = random.below(2) == 0;
    let suits = |it: &Sampler| it.is_defined() && !(is_plain && (it.is_linear || it.is_normalized));
    random.pick(&Sampler::all().filter(suits).collect::<Vec<_>>())
}
