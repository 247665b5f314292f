//! Draws the images and the samplers of a launch.

use unkern_interp::Grid;
use unkern_ir::image::{ChannelOrder, ChannelType, Handle, Image, ImageAccess, Sampler};
use unkern_ir::{Function, ImageKind, ImageQuery, Keyword, Op, Texel, Value};
use unkern_launch::random::Random;

const MAX_TEXELS: u64 = 1 << 15;
/// What each device allows in each dimension.
const MAX_SIZE: u32 = 2048;

/// More than a byte counts.
const WIDE: u32 = 300;

/// How an image departs from the one that suits the launch.
#[derive(Clone, Copy)]
pub enum Oddity {
    /// Some work-items have no texel.
    Short,
    Wide,
    Format(ChannelOrder, ChannelType),
}

/// What a kernel does with an image.
#[derive(Clone, Copy)]
pub struct ImageUse {
    kind: ImageKind,
    pub channel_type: ChannelType,
    asks_format: bool,
    is_written: bool,
}

impl ImageUse {
    /// A user's `source` knows the class of the channels better than a decompiler does.
    pub fn of(function: &Function, image: Value, source: Option<&str>) -> Option<Self> {
        let kind = function.handle(image).and_then(Handle::kind)?;
        let ops = || {
            let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
            insts.filter(move |it| it.args.first() == Some(&image)).map(|it| it.op)
        };
        let index = function.params().iter().position(|&it| it == image)?;
        let texel = source.and_then(|text| texel_in(text, &function.name, index));
        let channel_type = match texel.or_else(|| Some(ops().find_map(Op::image_access)?.1)) {
            _ if kind.has_depths() => ChannelType::Float,
            Some(Texel::Int) => ChannelType::SignedInt32,
            Some(Texel::Uint) => ChannelType::UnsignedInt32,
            _ => ChannelType::Float,
        };
        let asks_format = ops().any(|op| op == Op::QueryImage { what: ImageQuery::ChannelOrder });
        let is_written =
            !matches!(function.handle(image)?, Handle::Image(ImageAccess::ReadOnly, _));
        Some(Self { kind, channel_type, asks_format, is_written })
    }

    pub fn oddities(&self) -> Vec<Oddity> {
        let formats = match self.kind.has_depths() {
            true => vec![Oddity::Format(ChannelOrder::Depth, ChannelType::UnormInt16)],
            false => vec![
                Oddity::Format(ChannelOrder::Rgba, ChannelType::UnormInt8),
                Oddity::Format(ChannelOrder::Bgra, ChannelType::UnormInt8),
                Oddity::Format(ChannelOrder::R, ChannelType::Float),
            ],
        };
        let takes_any = !self.is_written && self.channel_type == ChannelType::Float;
        let formats = formats.into_iter().filter(|_| takes_any);
        [Oddity::Short, Oddity::Wide].into_iter().chain(formats).collect()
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
        let order = match self.asks_format {
            _ if self.kind.has_depths() => ChannelOrder::Depth,
            true => own.pick(&[ChannelOrder::Rgba, ChannelOrder::R]),
            false => ChannelOrder::Rgba,
        };
        Image { kind: self.kind, size, order, channel_type: self.channel_type }
    }
}

impl Oddity {
    pub fn apply(self, mut image: Image) -> Image {
        match self {
            Self::Short => image.size = image.size.map(|it| it.div_ceil(2)),
            Self::Wide => image.size[0] = image.size[0].max(WIDE),
            Self::Format(order, ty) => (image.order, image.channel_type) = (order, ty),
        }
        image
    }
}

/// The class of the first call on the kernel's parameter of this index.
fn texel_in(source: &str, kernel: &str, index: usize) -> Option<Texel> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let lists = source.match_indices(kernel).filter(|it| !source[..it.0].ends_with(is_word));
    let list =
        { lists }.find_map(|it| source[it.0 + kernel.len()..].trim_start().strip_prefix('('))?;
    let declared = list.split(')').next()?.split(',').nth(index)?;
    let image = declared.split(|it| !is_word(it)).rfind(|it| !it.is_empty())?;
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
