//! How a texel lies in memory, with the conversions of the OpenCL specification.

use crate::{Bits, Texel, Type, keywords};

keywords! {
    /// In the order of OpenCL's constants.
    pub enum ChannelOrder {
        R = "r",
        A = "a",
        Rg = "rg",
        Ra = "ra",
        Rgb = "rgb",
        Rgba = "rgba",
        Bgra = "bgra",
        Argb = "argb",
        Intensity = "intensity",
        Luminance = "luminance",
        Depth = "depth",
    }
}

keywords! {
    /// In the order of OpenCL's constants.
    pub enum ChannelType {
        SnormInt8 = "snorm_int8",
        SnormInt16 = "snorm_int16",
        UnormInt8 = "unorm_int8",
        UnormInt16 = "unorm_int16",
        UnormShort565 = "unorm_short_565",
        UnormShort555 = "unorm_short_555",
        UnormInt101010 = "unorm_int_101010",
        SignedInt8 = "signed_int8",
        SignedInt16 = "signed_int16",
        SignedInt32 = "signed_int32",
        UnsignedInt8 = "unsigned_int8",
        UnsignedInt16 = "unsigned_int16",
        UnsignedInt32 = "unsigned_int32",
        HalfFloat = "half_float",
        Float = "float",
    }
}

/// The bits of a texel's red, green, blue and alpha, as singles or as integers.
pub(super) type Color = [u32; 4];

impl ChannelOrder {
    pub const FIRST_CODE: u32 = 0x10b0;

    /// OpenCL's constant for it.
    pub fn code(self) -> u32 {
        if self == Self::Depth { 0x10bd } else { Self::FIRST_CODE + self as u32 }
    }

    /// The part of a colour that each channel in memory holds.
    pub(super) fn channels(self) -> &'static [usize] {
        match self {
            Self::R | Self::Intensity | Self::Luminance | Self::Depth => &[0],
            Self::A => &[3],
            Self::Rg => &[0, 1],
            Self::Ra => &[0, 3],
            Self::Rgb => &[0, 1, 2],
            Self::Rgba => &[0, 1, 2, 3],
            Self::Bgra => &[2, 1, 0, 3],
            Self::Argb => &[3, 0, 1, 2],
        }
    }

    pub(super) fn takes(self, ty: ChannelType) -> bool {
        match self {
            Self::Rgb => ty.is_packed(),
            _ if ty.is_packed() => false,
            Self::Bgra | Self::Argb => ty.number().0 == Type::I8,
            Self::Intensity | Self::Luminance => ty.texel().is_float(),
            Self::Depth => matches!(ty, ChannelType::UnormInt16 | ChannelType::Float),
            _ => true,
        }
    }
}

impl ChannelType {
    pub const FIRST_CODE: u32 = 0x10d0;

    /// OpenCL's constant for it.
    pub fn code(self) -> u32 {
        Self::FIRST_CODE + self as u32
    }

    /// The type of the numbers in memory, and whether they have a sign.
    pub fn number(self) -> (Type, bool) {
        use ChannelType::*;
        match self {
            SnormInt8 | SignedInt8 => (Type::I8, true),
            SnormInt16 | SignedInt16 => (Type::I16, true),
            SignedInt32 => (Type::I32, true),
            UnormInt8 | UnsignedInt8 => (Type::I8, false),
            UnormInt16 | UnsignedInt16 | UnormShort565 | UnormShort555 => (Type::I16, false),
            UnsignedInt32 | UnormInt101010 => (Type::I32, false),
            HalfFloat => (Type::F16, true),
            Float => (Type::F32, true),
        }
    }

    /// Whether one number holds all channels.
    pub(super) fn is_packed(self) -> bool {
        (Self::UnormShort565..=Self::UnormInt101010).contains(&self)
    }

    /// The class of the functions that read and write it.
    pub fn texel(self) -> Texel {
        match self {
            Self::SignedInt8 | Self::SignedInt16 | Self::SignedInt32 => Texel::Int,
            Self::UnsignedInt8 | Self::UnsignedInt16 | Self::UnsignedInt32 => Texel::Uint,
            _ => Texel::Float,
        }
    }

    /// The first bit and the type of a channel within its texel.
    fn field(self, channel: usize) -> (u32, Type) {
        let (first, bits) = match self {
            Self::UnormShort565 => [(11, 5), (5, 6), (0, 5)][channel],
            Self::UnormShort555 => (10 - 5 * channel as u32, 5),
            Self::UnormInt101010 => (20 - 10 * channel as u32, 10),
            _ => return (channel as u32 * self.number().0.bits(), self.number().0),
        };
        (first, Type::integer(bits))
    }

    fn widen(self, ty: Type, bits: Bits) -> u32 {
        match (self.texel(), self.number().1) {
            _ if ty.bits() == 32 => bits as u32,
            (Texel::Int, _) => ty.signed(bits) as u32,
            (Texel::Uint, _) => bits as u32,
            _ if ty.is_float() => (ty.real(bits) as f32).to_bits(),
            (_, true) => (ty.signed(bits) as f32 / (ty.mask() >> 1) as f32).max(-1.0).to_bits(),
            (_, false) => (bits as f32 / ty.mask() as f32).to_bits(),
        }
    }

    fn narrow(self, ty: Type, word: u32) -> Bits {
        let real = f32::from_bits(word);
        let scaled = |most: Bits| (real * most as f32).round_ties_even();
        match (self.texel(), self.number().1) {
            _ if ty.bits() == 32 => word.into(),
            (Texel::Int, _) => ty.saturated((word as i32).into()),
            (Texel::Uint, _) => ty.mask().min(word.into()),
            _ if ty.is_float() => ty.rounded(real.into()),
            (_, true) => ty.saturated((scaled(ty.mask() >> 1) as i32).into()),
            (_, false) => ty.mask().min((scaled(ty.mask()) as u32).into()),
        }
    }
}

impl super::Image {
    /// The colour of a texel. That of zeros is the border's.
    pub(super) fn unpack(&self, texel: Bits) -> Color {
        let one = if self.channel_type.texel().is_float() { 1_f32.to_bits() } else { 1 };
        let mut color = [0, 0, 0, one];
        for (channel, &part) in self.order.channels().iter().enumerate() {
            let (first, ty) = self.channel_type.field(channel);
            color[part] = self.channel_type.widen(ty, ty.wrap(texel >> first));
        }
        match self.order {
            ChannelOrder::Intensity => [color[0]; 4],
            ChannelOrder::Luminance => [color[0], color[0], color[0], one],
            _ => color,
        }
    }

    pub(super) fn pack(&self, color: Color) -> Bits {
        self.order.channels().iter().enumerate().fold(0, |texel, (channel, &part)| {
            let (first, ty) = self.channel_type.field(channel);
            texel | self.channel_type.narrow(ty, color[part]) << first
        })
    }
}
