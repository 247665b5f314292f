//! Images and samplers: their types, their formats, and what reads and writes them.
//!
//! At run time an image is the address of a record, which `amd` lays out as AMD's runtime does, so
//! that machine code finds its sizes there. A sampler is the address of its descriptor in a table of
//! all, or just that offset.

pub mod access;
pub mod amd;
mod format;

use std::fmt;

pub use format::{ChannelOrder, ChannelType};
use rustc_hash::FxHashSet;

use crate::{
    Bits, Function, ImageKind, ImageQuery, Keyword, Op, Parameter, Texel, Type, Value, keywords,
};

/// The gap of a kernel that looks into a handle by itself. A run of it shows this model's bits.
pub const FOREIGN_USE: &str = "it uses an image or a sampler as no function of OpenCL C does";

impl ImageKind {
    /// Whether OpenCL C has the query for it.
    pub fn has(self, what: ImageQuery) -> bool {
        match what {
            ImageQuery::Height => self.dimensions() > 1,
            ImageQuery::Depth => self.dimensions() > 2,
            ImageQuery::ArraySize => self.is_array(),
            _ => true,
        }
    }

    /// The number of coordinates, without a layer.
    pub fn dimensions(self) -> usize {
        match self.without_depths() {
            Self::Image3d => 3,
            Self::Image2d | Self::Image2dArray => 2,
            _ => 1,
        }
    }

    pub fn is_array(self) -> bool {
        matches!(self.without_depths(), Self::Image1dArray | Self::Image2dArray)
    }

    /// The kind of the same shape that holds colours.
    pub fn without_depths(self) -> Self {
        match self {
            Self::Image2dDepth => Self::Image2d,
            Self::Image2dArrayDepth => Self::Image2dArray,
            _ => self,
        }
    }

    pub fn has_depths(self) -> bool {
        self != self.without_depths()
    }

    /// The type of a texel, if OpenCL C has functions of that class for it.
    pub fn color(self, texel: Texel) -> Option<Type> {
        match self.has_depths() {
            true => (texel == Texel::Float).then_some(Type::F32),
            false => Some(texel.color()),
        }
    }

    pub fn coordinates(self) -> usize {
        self.dimensions() + usize::from(self.is_array())
    }

    /// Three coordinates travel in a vector of four.
    pub fn is_place(self, ty: Type) -> bool {
        ty.element_bits() == 32 && ty.lanes() == self.coordinates().next_power_of_two()
    }
}

impl Texel {
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Half)
    }

    /// The type of four channels.
    pub fn color(self) -> Type {
        if self.is_float() { Type::F32 } else { Type::I32 }.with_lanes(4)
    }

    /// What follows `read_image` and `write_image`.
    pub fn suffix(self) -> &'static str {
        ["f", "h", "i", "ui"][self as usize]
    }
}

keywords! {
    pub enum ImageAccess {
        ReadOnly = "read_only",
        WriteOnly = "write_only",
        ReadWrite = "read_write",
    }
}

/// The type of a parameter that only built-in functions look into. It displays as in OpenCL C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handle {
    Image(ImageAccess, ImageKind),
    Sampler,
}

impl Handle {
    /// Reads what it displays as.
    pub fn named(name: &str) -> Option<Self> {
        match name.strip_suffix("_t")?.split_once(' ') {
            Some((access, kind)) => {
                Some(Self::Image(ImageAccess::from_name(access)?, ImageKind::from_name(kind)?))
            }
            None => (name == "sampler_t").then_some(Self::Sampler),
        }
    }

    pub fn kind(self) -> Option<ImageKind> {
        if let Self::Image(_, kind) = self { Some(kind) } else { None }
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Image(access, kind) => write!(f, "{} {}_t", access.name(), kind.name()),
            Self::Sampler => f.write_str("sampler_t"),
        }
    }
}

impl Parameter {
    pub fn handle(&self) -> Option<Handle> {
        Handle::named(&self.type_name)
    }
}

impl Function {
    /// The type of a kernel's parameter, if that is an image or a sampler.
    pub fn handle(&self, value: Value) -> Option<Handle> {
        self.ty(value).space().and_then(|_| self.declared(value)?.handle())
    }

    /// The sampler that a constant stands for.
    pub fn constant_sampler(&self, value: Value) -> Option<Sampler> {
        let bits =
            self.as_constant(self.operands_of(Op::IntToPtr, value).map_or(value, |it| it[0]))?;
        Sampler::from_handle(bits).filter(|it| it.handle() == bits)
    }

    /// Whether it samples through a constant whose filter is linear.
    pub fn has_linear_constant(&self) -> bool {
        self.placed().map(|(_, inst)| &self.insts[inst]).any(|data| match data.op {
            Op::SampleImage { .. } => {
                self.constant_sampler(data.args[1]).is_some_and(|it| it.is_linear)
            }
            Op::ReadResource { form } => {
                let sampler = amd::Form(form).split(false, &data.args[1..]).unwrap_or_default()[1];
                let word = sampler.get(amd::LINEAR.0).and_then(|&it| self.as_constant(it));
                word.is_some_and(|it| it as u32 & amd::LINEAR.1 != 0)
            }
            _ => false,
        })
    }

    /// The images and samplers that are used as plain pointers.
    pub fn escaping_handles(&self) -> Vec<Value> {
        let mut handles = self.params().to_vec();
        handles.retain(|&it| self.handle(it).is_some());
        if handles.is_empty() {
            return handles;
        }
        let insts = self.placed().map(|(_, inst)| &self.insts[inst]);
        let operands = insts.flat_map(|it| it.args[it.op.handle_count()..].iter().copied());
        let used: FxHashSet<Value> =
            operands.chain(self.blocks.values().flat_map(|it| it.exit.uses())).collect();
        handles.retain(|it| used.contains(it));
        handles
    }

    pub fn has_handles(&self) -> bool {
        self.kernel.iter().flat_map(|it| &it.parameters).any(|it| it.handle().is_some())
    }
}

impl Op {
    /// How many of its first operands are images or samplers.
    pub fn handle_count(self) -> usize {
        match self {
            Self::SampleImage { .. } => 2,
            Self::QueryImage { .. } | Self::DescriptorWord { .. } => 1,
            Self::ReadImage { .. } | Self::WriteImage { .. } => 1,
            _ => 0,
        }
    }

    /// For a read or a write of an image, the image's kind and the class of its channels.
    pub fn image_access(self) -> Option<(ImageKind, Texel)> {
        match self {
            Self::ReadImage { kind, texel }
            | Self::SampleImage { kind, texel }
            | Self::WriteImage { kind, texel } => Some((kind, texel)),
            _ => None,
        }
    }
}

/// An image apart from its texels, which lie without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub kind: ImageKind,
    /// The extent of each coordinate, and then ones.
    pub size: [u32; 3],
    pub order: ChannelOrder,
    pub channel_type: ChannelType,
}

impl Image {
    /// The largest that AMD's descriptors hold. Devices have such limits too.
    pub fn largest(kind: ImageKind) -> [u32; 3] {
        match kind {
            ImageKind::Image1d => [1 << 14, 1, 1],
            ImageKind::Image1dBuffer => [1 << 27, 1, 1],
            ImageKind::Image1dArray => [1 << 14, 1 << 13, 1],
            _ if kind.coordinates() == 2 => [1 << 14, 1 << 14, 1],
            _ => [1 << 14, 1 << 14, 1 << 13],
        }
    }

    /// Says why no device has such an image.
    pub fn check(&self) -> Result<(), String> {
        let mut sizes = self.size.into_iter().zip(Self::largest(self.kind));
        if let Some((size, most)) = sizes.find(|&(size, most)| !(1..=most).contains(&size)) {
            return Err(format!("its size {size} is not from 1 to {most}"));
        }
        let (order, ty) = (self.order.name(), self.channel_type.name());
        if self.kind.has_depths() != (self.order == ChannelOrder::Depth) {
            return Err(format!("an {}_t cannot have the order {order}", self.kind.name()));
        }
        let fits = self.order.takes(self.channel_type);
        fits.then_some(()).ok_or_else(|| format!("OpenCL has no {order} images of {ty}"))
    }

    /// The numbers that a texel takes in memory.
    pub fn numbers_per_texel(&self) -> u32 {
        if self.channel_type.is_packed() { 1 } else { self.order.channels().len() as u32 }
    }

    pub fn texel_bytes(&self) -> u32 {
        self.numbers_per_texel() * self.channel_type.number().0.bytes()
    }

    pub fn texels(&self) -> u64 {
        self.size.iter().map(|&it| u64::from(it)).product()
    }

    /// The number of slices or layers.
    pub fn depth(&self) -> u32 {
        self.size[if self.kind == ImageKind::Image1dArray { 1 } else { 2 }]
    }
}

keywords! {
    /// What a sampler does outside an image. The order is that of OpenCL's constants.
    pub enum Addressing {
        None = "none",
        ClampToEdge = "clamp_to_edge",
        Clamp = "clamp",
        Repeat = "repeat",
        MirroredRepeat = "mirrored_repeat",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampler {
    pub is_normalized: bool,
    pub addressing: Addressing,
    pub is_linear: bool,
}

impl Sampler {
    /// The distance between the samplers of two neighbouring values of the flags.
    pub const BYTES: u32 = 16;
    pub const LINEAR_FLAG: u32 = 0x20;
    /// The size and the alignment of the table of all samplers.
    pub const TABLE_BYTES: u32 = 64 * Self::BYTES;

    pub fn all() -> impl Iterator<Item = Self> {
        (0..64).filter_map(Self::from_flags)
    }

    /// Reads constants such as `CLK_FILTER_LINEAR`, as clang defines them.
    pub fn from_flags(flags: u32) -> Option<Self> {
        let addressing = *Addressing::ALL.get((flags >> 1 & 7) as usize)?;
        let is_linear = *[false, true].get((flags >> 4).wrapping_sub(1) as usize)?;
        Some(Self { is_normalized: flags & 1 != 0, addressing, is_linear })
    }

    pub fn flags(self) -> u32 {
        u32::from(self.is_normalized)
            | (self.addressing as u32) << 1
            | 16 << u32::from(self.is_linear)
    }

    /// The constant that stands for it.
    pub fn handle(self) -> Bits {
        (self.flags() * Self::BYTES).into()
    }

    pub fn from_handle(handle: Bits) -> Option<Self> {
        Self::from_flags(handle as u32 % Self::TABLE_BYTES / Self::BYTES)
    }

    /// OpenCL repeats only normalised coordinates.
    pub fn is_defined(self) -> bool {
        self.is_normalized || self.addressing < Addressing::Repeat
    }
}
