//! What AMD's runtime passes for an image or a sampler, and the instructions that take it.
//!
//! ROCm's device libraries read some fields of a descriptor, and those are where the hardware has
//! them. The other bits are this model's own, so code that looks at them has a gap.

use super::access::{Placed, Precision, datum, three};
use super::{Addressing, ChannelOrder, ChannelType, Image, Sampler};
use crate::eval::{Datum, Event, Machine, Trap};
use crate::{Bits, ImageKind, ImageQuery, Keyword, Space, Type};

/// The dwords that follow an image's descriptor.
pub const TYPE_WORD: usize = 8;
pub const ORDER_WORD: usize = 9;
pub const WIDTH_WORD: usize = 10;

/// A dword's index, and some of its bits.
pub type Field = (usize, u32);
pub const UNNORMALIZED: Field = (0, 1 << 15);
pub const LINEAR: Field = (2, 1 << 20);

/// What the libraries' queries give for the numbers that HSA gives channel types, and for those that
/// it gives orders. They have no constant for ABGR.
pub const TYPE_CODES: [u32; 16] = [
    0x10d0, 0x10d1, 0x10d2, 0x10d3, 0x10df, 0x10d5, 0x10d4, 0x10d6, 0x10d7, 0x10d8, 0x10d9, 0x10da,
    0x10db, 0x10dc, 0x10dd, 0x10de,
];
pub const ORDER_CODES: [u32; 20] = [
    0x10b1, 0x10b0, 0x10ba, 0x10b2, 0x10bb, 0x10b3, 0x10b4, 0x10bc, 0x10b5, 0x10b6, 0x10b7, 666,
    0x10bf, 0x10c0, 0x10c1, 0x10c2, 0x10b8, 0x10b9, 0x10bd, 0x10be,
];

/// In the top of a descriptor's fourth dword.
const TAG: u32 = 0x6b << 24;

/// Where the descriptor of an image has one less than a size.
pub fn size_field(kind: ImageKind, what: ImageQuery, is_before_gfx9: bool) -> Option<Field> {
    match what {
        ImageQuery::Height if kind.dimensions() > 1 => Some((2, 0x3fff << 14)),
        ImageQuery::Depth if kind == ImageKind::Image3d => Some((4, 0x1fff)),
        ImageQuery::ArraySize if kind.is_array() && is_before_gfx9 => Some((5, 0x1fff << 13)),
        ImageQuery::ArraySize if kind.is_array() => Some((4, 0x1fff)),
        _ => None,
    }
}

/// The `form` of a `read_resource` or a `write_resource`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form(pub u32);

impl Form {
    const SAMPLED: u32 = 256;
    const HALF: u32 = 512;

    pub fn new(kinds: &[ImageKind], is_sampled: bool, is_half: bool) -> Self {
        let flags = u32::from(is_sampled) * Self::SAMPLED + u32::from(is_half) * Self::HALF;
        Self(kinds.iter().fold(flags, |form, &kind| form | 1 << kind as u32))
    }

    pub fn takes(self, kind: ImageKind) -> bool {
        self.0 >> kind as u32 & 1 != 0
    }

    pub fn is_sampled(self) -> bool {
        self.0 & Self::SAMPLED != 0
    }

    pub fn is_half(self) -> bool {
        self.0 & Self::HALF != 0
    }

    /// Cuts the words into the image's descriptor, the sampler's or a colour, and the coordinates.
    pub fn split<T>(self, is_write: bool, words: &[T]) -> Option<[&[T]; 3]> {
        let size = if self.takes(ImageKind::Image1dBuffer) { 4 } else { 8 };
        let (image, rest) = words.split_at_checked(size)?;
        let (other, place) =
            rest.split_at_checked(4 * usize::from(is_write || self.is_sampled()))?;
        Some([image, other, place])
    }

    pub(crate) fn fits(self, is_write: bool, operands: &[Type]) -> bool {
        let words = operands.get(1..).unwrap_or_default();
        let has_place = |place: &[Type]| {
            ImageKind::ALL.iter().all(|&it| !self.takes(it) || it.coordinates() <= place.len())
        };
        words.iter().all(|&it| it == Type::I32)
            && !(self.is_sampled() && (is_write || self.takes(ImageKind::Image1dBuffer)))
            && self.split(is_write, words).is_some_and(|[.., place]| has_place(place))
    }
}

impl Image {
    fn descriptor(&self, address: u64) -> [u32; 8] {
        let ([width, height, _], last) = (self.size, self.depth() - 1);
        let format = self.kind as u32 | (self.order as u32) << 8 | (self.channel_type as u32) << 16;
        let [sizes, slices, layers] = match self.kind {
            ImageKind::Image1dBuffer => [width, 0, 0],
            _ => [(height - 1) << 14 | (width - 1), last, last << 13],
        };
        [address as u32, (address >> 32) as u32, sizes, TAG | format, slices, layers, 0, 0]
    }

    /// What a kernel's parameter points to, given the address of the texels.
    pub fn record(&self, address: u64) -> [u32; 12] {
        let number =
            |codes: &[u32], code| codes.iter().take_while(|&&it| it != code).count() as u32;
        let mut words = [0; 12];
        words[..8].copy_from_slice(&self.descriptor(address));
        words[TYPE_WORD] = number(&TYPE_CODES, self.channel_type.code());
        words[ORDER_WORD] = number(&ORDER_CODES, self.order.code());
        words[WIDTH_WORD] = self.size[0];
        words
    }

    /// The image whose [`record`](Self::record) starts so, and the address of its texels.
    pub fn from_descriptor(words: &[u32]) -> Option<(Self, u64)> {
        let &[low, high, sizes, format, ..] = words else { return None };
        let [kind, order, channel_type, _] = format.to_le_bytes().map(usize::from);
        let (kind, slices) = (*ImageKind::ALL.get(kind)?, words.get(4).map_or(0, |it| it & 0x1fff));
        let size = match kind {
            ImageKind::Image1dBuffer => [sizes, 1, 1],
            ImageKind::Image1dArray => [sizes & 0x3fff, slices, 0].map(|last| last + 1),
            _ => [sizes & 0x3fff, sizes >> 14 & 0x3fff, slices].map(|last| last + 1),
        };
        let (order, channel_type) =
            (*ChannelOrder::ALL.get(order)?, *ChannelType::ALL.get(channel_type)?);
        let (image, address) =
            (Self { kind, size, order, channel_type }, u64::from(high) << 32 | u64::from(low));
        (order.takes(channel_type) && image.descriptor(address).starts_with(words))
            .then_some((image, address))
    }
}

impl Sampler {
    /// Its descriptor before gfx9.
    pub fn descriptor(self) -> [u32; 4] {
        let mode = match self.addressing {
            Addressing::Repeat => 0,
            Addressing::MirroredRepeat => 1,
            Addressing::ClampToEdge => 2,
            Addressing::None | Addressing::Clamp => 6,
        };
        let unnormalized = if self.is_normalized { 0 } else { UNNORMALIZED.1 };
        // Each axis has a mode, and there is one filter that shrinks and one that enlarges.
        let filters = if self.is_linear { 5 * LINEAR.1 } else { 0 };
        [0x1000_3000 | unnormalized | (mode * 0o111), 0xfff << 12, filters, 0]
    }

    /// The sampler for which ROCm's libraries have these words, on some generation. They make no
    /// difference between no addressing and a border.
    pub fn from_descriptor(words: [u32; 4]) -> Option<Self> {
        let [first, second, third, fourth] = words;
        let generation = (third & 0xff00_0000, fourth);
        matches!(generation, (0 | 0x8000_0000, 0) | (0x2000_0000, 0x4000_0000)).then_some(())?;
        let addressing = match first & 7 {
            0 => Addressing::Repeat,
            1 => Addressing::MirroredRepeat,
            2 => Addressing::ClampToEdge,
            _ => Addressing::Clamp,
        };
        let (is_normalized, is_linear) = (first & UNNORMALIZED.1 == 0, third & LINEAR.1 != 0);
        Some(Self { is_normalized, addressing, is_linear })
            .filter(|it| it.descriptor() == [first, second, third & 0xff_ffff, 0])
    }
}

fn foreign(machine: &mut dyn Machine) -> Trap {
    let unheard = || Trap("a descriptor is not that of an image or a sampler".to_owned());
    machine.event(Event::ForeignDescriptor).err().unwrap_or_else(unheard)
}

pub(super) fn placed_at(machine: &mut dyn Machine, handle: Bits) -> Result<Placed, Trap> {
    let mut half = |offset| machine.load(Space::Global, (handle as u64).wrapping_add(offset), 16);
    let halves = [half(0)?, half(16)?];
    let words: [u32; 8] = std::array::from_fn(|at| (halves[at / 4] >> (at % 4 * 32)) as u32);
    let (image, address) = Image::from_descriptor(&words).ok_or_else(|| foreign(machine))?;
    Ok(Placed { image, address })
}

/// The image, the four words after its descriptor if there are any, and the coordinates.
fn operands(
    machine: &mut dyn Machine,
    form: Form,
    is_write: bool,
    words: &[&[Bits]],
) -> Result<(Placed, [u32; 4], [u32; 3]), Trap> {
    let words: smallvec::SmallVec<[u32; 16]> = words.iter().map(|word| word[0] as u32).collect();
    let [descriptor, other, place] = form.split(is_write, &words).unwrap_or_default();
    let found = Image::from_descriptor(descriptor).filter(|(it, _)| form.takes(it.kind));
    let (image, address) = found.ok_or_else(|| foreign(machine))?;
    if form.is_half() && !image.channel_type.texel().is_float() {
        return Err(foreign(machine));
    }
    let other = other.try_into().unwrap_or_default();
    Ok((Placed { image, address }, other, three(place.iter().copied())))
}

pub(crate) fn read(
    machine: &mut dyn Machine,
    form: Form,
    when: bool,
    words: &[&[Bits]],
) -> Result<Datum, Trap> {
    if !when {
        return Ok(datum([0; 4], false));
    }
    let (placed, sampler, place) = operands(machine, form, false, words)?;
    let color = if form.is_sampled() {
        let sampler = Sampler::from_descriptor(sampler).ok_or_else(|| foreign(machine))?;
        placed.sample(machine, sampler, place.map(f32::from_bits), Precision::Fixed)?
    } else {
        placed.fetch(machine, place)?
    };
    Ok(datum(color, form.is_half()))
}

pub(crate) fn write(
    machine: &mut dyn Machine,
    form: Form,
    when: bool,
    words: &[&[Bits]],
) -> Result<Datum, Trap> {
    if when {
        let (placed, color, place) = operands(machine, form, true, words)?;
        placed.put(machine, place, color)?;
    }
    Ok(Datum::new())
}
