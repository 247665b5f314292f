//! What is known of the `MODE` register at an instruction.

use unkern_container::KernelDescriptor;
use unkern_ir::{FloatMode, Rounding, Type};

use super::control::MODE;
use crate::Generation;

/// The bits of the register that bear on results, as far as they are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    bits: u32,
    known: u32,
}

/// Which denormals become zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Flushing {
    pub inputs: bool,
    pub outputs: bool,
}

impl Flushing {
    pub const NONE: Self = Self { inputs: false, outputs: false };
    pub const BOTH: Self = Self { inputs: true, outputs: true };
}

impl Mode {
    const ROUNDING: u32 = 15;
    const DENORMALS: u32 = 0xf0;
    const HALF_DENORMALS: u32 = 0xc0;
    /// `FP16_OVFL`, from gfx9 on.
    const SATURATES: u32 = 1 << 23;
    /// Up to gfx9: vector instructions do nothing.
    pub const SKIPS: u32 = 1 << 28;
    const FLOATS: u32 = Self::ROUNDING | Self::DENORMALS | Self::SATURATES;
    pub const NEAREST: Self = Self::new(0);

    pub fn at_launch(descriptor: &KernelDescriptor) -> Self {
        let saturates = if descriptor.fp16_overflow { Self::SATURATES } else { 0 };
        Self::new(descriptor.rsrc[0] >> 12 & 0xff | saturates)
    }

    const fn new(bits: u32) -> Self {
        Self { bits, known: u32::MAX }
    }

    /// The mode in which ops need nothing added, in a function with these `floats`.
    pub fn plain(floats: FloatMode) -> Self {
        Self::new(if floats.flushes(Type::F32) { Self::HALF_DENORMALS } else { Self::DENORMALS })
    }

    pub fn flushing(self, ty: Type) -> Option<Flushing> {
        let shift = if ty == Type::F32 { 4 } else { 6 };
        let kept = self.get(3 << shift)? >> shift;
        Some(Flushing { inputs: kept & 1 == 0, outputs: kept & 2 == 0 })
    }

    pub fn flushes_as(self, other: Self) -> bool {
        self.get(Self::DENORMALS).is_some_and(|bits| other.get(Self::DENORMALS) == Some(bits))
    }

    pub fn flushing_as(mut self, other: Self) -> Self {
        self.set(Self::DENORMALS, other.get(Self::DENORMALS));
        self
    }

    /// Whether a narrow float that would overflow becomes the largest finite one.
    pub fn saturates(self) -> Option<bool> {
        self.get(Self::SATURATES).map(|bit| bit != 0)
    }

    pub fn without_saturation(mut self) -> Self {
        self.set(Self::SATURATES, Some(0));
        self
    }

    pub fn with_saturation(mut self, saturates: Option<bool>) -> Self {
        self.set(Self::SATURATES, saturates.map(|it| if it { Self::SATURATES } else { 0 }));
        self
    }

    pub fn may_skip(self) -> bool {
        self.get(Self::SKIPS) != Some(0)
    }

    /// The bits of a hardware register's field, if they are all about floats.
    pub fn float_bits(
        (register, offset, width): (u32, u32, u32),
        generation: Generation,
    ) -> Option<u32> {
        let mask = u32::try_from(((1_u64 << width) - 1) << offset).ok()?;
        let floats = if generation < Generation::Gfx9 { 0xff } else { Self::FLOATS };
        (register == MODE && mask & !floats == 0).then_some(mask)
    }

    /// What `s_getreg_b32` reads, given its register, offset and width.
    pub fn field(self, field: (u32, u32, u32), generation: Generation) -> Option<u32> {
        Some(self.get(Self::float_bits(field, generation)?)? >> field.1)
    }

    fn get(self, mask: u32) -> Option<u32> {
        (self.known & mask == mask).then_some(self.bits & mask)
    }

    pub fn set(&mut self, mask: u32, bits: Option<u32>) {
        self.bits = self.bits & !mask | bits.unwrap_or(0) & mask;
        self.known = if bits.is_some() { self.known | mask } else { self.known & !mask };
    }

    /// Keeps what both say.
    pub fn meet(&mut self, other: Self) {
        self.set(self.bits ^ other.bits | !other.known, None);
    }

    pub fn rounds_as(self, other: Self) -> bool {
        self.get(Self::ROUNDING).is_some_and(|bits| other.get(Self::ROUNDING) == Some(bits))
    }

    pub fn rounding(self, ty: Type) -> Option<Rounding> {
        let shift = if ty == Type::F32 { 0 } else { 2 };
        let ways = [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::Zero];
        Some(ways[(self.get(3 << shift)? >> shift) as usize])
    }
}
