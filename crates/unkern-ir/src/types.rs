//! The types of values.

use std::fmt;

use crate::eval::float;
use crate::{Keyword, MAX_INT_BITS, MAX_VECTOR_BITS, Rounding, Space};

/// One element's bits, with zeros above its width.
pub type Bits = u128;

/// What a type's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Pointer(Space),
}

impl Space {
    /// What a run and source take for the `aperture` of local or private memory.
    pub const fn aperture(self) -> u32 {
        if matches!(self, Self::Local) { 0x1000_0000 } else { 0x2000_0000 }
    }
}

/// A scalar, or a vector of scalars.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type(u32);

/// From the top, that word has 4 bits for the kind, 12 for an element's width and 16 for the lanes.
const KIND_SHIFT: u32 = 28;
const WIDTH_SHIFT: u32 = 16;
const WIDEST: u32 = 0xfff;
const BOOL: u32 = 0;
const INT: u32 = 1;
const FLOAT: u32 = 2;
/// The first address space. The others follow.
const POINTER: u32 = 3;

impl Type {
    pub const BOOL: Self = Self::scalar(BOOL, 1);
    pub const I8: Self = Self::integer(8);
    pub const I16: Self = Self::integer(16);
    pub const I32: Self = Self::integer(32);
    pub const I64: Self = Self::integer(64);
    pub const F16: Self = Self::float(16);
    pub const F32: Self = Self::float(32);
    pub const F64: Self = Self::float(64);

    /// A width that does not fit stays one that is not valid.
    #[inline]
    const fn scalar(kind: u32, bits: u32) -> Self {
        Self(kind << KIND_SHIFT | (if bits < WIDEST { bits } else { WIDEST }) << WIDTH_SHIFT | 1)
    }

    #[inline]
    const fn kind_code(self) -> u32 {
        self.0 >> KIND_SHIFT
    }

    #[inline]
    const fn reshaped(self, kind: u32, bits: u32) -> Self {
        Self::scalar(kind, bits).with_lanes(self.0 as u16)
    }

    #[inline]
    pub const fn integer(bits: u32) -> Self {
        Self::scalar(INT, bits)
    }

    #[inline]
    pub const fn float(bits: u32) -> Self {
        Self::scalar(FLOAT, bits)
    }

    /// [`PointerWidths::pointer`](crate::PointerWidths::pointer) gives the one that a module uses.
    pub const fn pointer(space: Space, bits: u32) -> Self {
        Self::scalar(POINTER + space as u32, bits)
    }

    #[inline]
    pub const fn with_lanes(self, lanes: u16) -> Self {
        Self(self.0 & !0xffff | lanes as u32)
    }

    /// Whether the type is within the IR's limits.
    pub fn is_valid(self) -> bool {
        let bits = self.element_bits();
        let element_fits = match self.kind() {
            Kind::Bool => bits == 1,
            Kind::Int => (1..=MAX_INT_BITS).contains(&bits),
            Kind::Float => matches!(bits, 16 | 32 | 64),
            Kind::Pointer(_) => (16..=64).contains(&bits) && !self.is_vector(),
        };
        element_fits && (1..=MAX_VECTOR_BITS).contains(&self.bits())
    }

    #[inline]
    pub const fn kind(self) -> Kind {
        match self.kind_code() {
            BOOL => Kind::Bool,
            INT => Kind::Int,
            FLOAT => Kind::Float,
            code => Kind::Pointer(Space::ALL[(code - POINTER) as usize]),
        }
    }

    #[inline]
    pub const fn lanes(self) -> usize {
        self.0 as u16 as usize
    }

    #[inline]
    pub const fn element_bits(self) -> u32 {
        self.0 >> WIDTH_SHIFT & WIDEST
    }

    /// The width of the whole value.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.element_bits() * self.lanes() as u32
    }

    /// The size in memory. Each element takes whole bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.element_bits().div_ceil(8) * self.lanes() as u32
    }

    pub fn is_bool(self) -> bool {
        self.kind_code() == BOOL
    }

    pub fn is_int(self) -> bool {
        self.kind_code() == INT
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.kind_code() == FLOAT
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        self.lanes() > 1
    }

    /// The address space, if this is a pointer.
    #[inline]
    pub fn space(self) -> Option<Space> {
        if let Kind::Pointer(space) = self.kind() { Some(space) } else { None }
    }

    #[inline]
    pub const fn element(self) -> Self {
        self.with_lanes(1)
    }

    /// A `bool` for each element.
    pub const fn bools(self) -> Self {
        self.reshaped(BOOL, 1)
    }

    #[inline]
    pub const fn half(self) -> Self {
        self.reshaped(self.kind_code(), self.element_bits() / 2)
    }

    #[inline]
    pub const fn double(self) -> Self {
        self.reshaped(self.kind_code(), self.element_bits() * 2)
    }

    /// The integer type of the same shape.
    #[inline]
    pub const fn int(self) -> Self {
        self.reshaped(INT, self.element_bits())
    }

    /// All bits of an element.
    #[inline]
    pub const fn mask(self) -> Bits {
        Bits::MAX >> (Bits::BITS - self.element_bits())
    }

    #[inline]
    pub const fn sign_bit(self) -> Bits {
        1 << (self.element_bits() - 1)
    }

    /// Drops the bits that an element has no room for.
    #[inline]
    pub const fn wrap(self, bits: Bits) -> Bits {
        bits & self.mask()
    }

    /// An element as a two's-complement number.
    #[inline]
    pub const fn signed(self, bits: Bits) -> i128 {
        let unused = Bits::BITS - self.element_bits();
        (bits << unused) as i128 >> unused
    }

    /// The element nearest to a signed number.
    #[inline]
    pub fn saturated(self, number: i128) -> Bits {
        let most = (self.mask() >> 1) as i128;
        self.wrap(number.clamp(-most - 1, most) as Bits)
    }

    /// The value of a float element.
    #[inline]
    pub fn real(self, bits: Bits) -> f64 {
        match self.element_bits() {
            16 => float::widen_half(bits as u16),
            32 => f64::from(f32::from_bits(bits as u32)),
            _ => f64::from_bits(bits as u64),
        }
    }

    /// The float element nearest to a number.
    #[inline]
    pub fn rounded(self, number: f64) -> Bits {
        match self.element_bits() {
            16 => float::round(self, number, Rounding::Nearest),
            32 => Bits::from((number as f32).to_bits()),
            _ => Bits::from(number.to_bits()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind() {
            Kind::Bool => write!(f, "bool")?,
            Kind::Int => write!(f, "i{}", self.element_bits())?,
            Kind::Float => write!(f, "f{}", self.element_bits())?,
            Kind::Pointer(space) => write!(f, "ptr<{}>", space.name())?,
        }
        if self.is_vector() { write!(f, "x{}", self.lanes()) } else { Ok(()) }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
