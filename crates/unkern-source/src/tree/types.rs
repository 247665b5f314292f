//! The types of the tree. Their sizes are fixed, and each back end has its own words for them.

use std::fmt;

use unkern_ir::{Kind, Space, Type};

use super::{IntrinsicId, RecordId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    Signed(u32),
    Unsigned(u32),
    /// A 16-bit float is computed as the `float` of the same value, as devices need not have `half`.
    Float(u32),
}

pub const INT: Scalar = Scalar::Signed(32);
pub const UINT: Scalar = Scalar::Unsigned(32);
pub const UCHAR: Scalar = Scalar::Unsigned(8);
pub const LONG: Scalar = Scalar::Signed(64);
pub const HALF: Scalar = Scalar::Float(16);
pub const FLOAT: Scalar = Scalar::Float(32);
pub const DOUBLE: Scalar = Scalar::Float(64);
pub const ULONG: Scalar = Scalar::Unsigned(64);

impl Scalar {
    pub fn integer(bits: u32, is_signed: bool) -> Self {
        if is_signed { Self::Signed(bits) } else { Self::Unsigned(bits) }
    }

    pub fn of(ty: Type, is_signed: bool) -> Self {
        match ty.kind() {
            Kind::Bool => Self::Bool,
            Kind::Float => Self::Float(ty.element_bits()),
            Kind::Int | Kind::Pointer(_) => Self::integer(ty.element_bits(), is_signed),
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::Signed(bits) | Self::Unsigned(bits) | Self::Float(bits) => bits,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The type in which C computes with a value of this one.
    pub fn promoted(self) -> Self {
        if self.bits() < 32 && !self.is_float() { INT } else { self }
    }

    /// C's usual arithmetic conversions, for integers.
    pub fn common(self, other: Self) -> Self {
        let (a, b) = (self.promoted(), other.promoted());
        if a.bits() > b.bits() || (a.bits() == b.bits() && b.is_signed()) { a } else { b }
    }

    /// The type of the variables and expressions that hold its values.
    pub fn computed(self) -> Self {
        if self == HALF { Self::Float(32) } else { self }
    }

    /// Its name in C and C++ with `stdint.h`. A 16-bit float is the `float` that holds it.
    pub fn standard_name(self) -> &'static str {
        let names = match self {
            Self::Signed(_) => ["int8_t", "int16_t", "int", "int64_t", "__int128"],
            Self::Unsigned(_) => ["uint8_t", "uint16_t", "uint32_t", "uint64_t", "__uint128_t"],
            Self::Bool | Self::Float(_) => return self.computed().short_name(),
        };
        names[self.bytes().next_power_of_two().ilog2() as usize]
    }

    /// The word for it within generated names, such as `min_uint`.
    pub fn short_name(self) -> &'static str {
        let unsigned = |bits| match bits {
            ..=8 => "uchar",
            9..=16 => "ushort",
            17..=32 => "uint",
            33..=64 => "ulong",
            _ => "uint128",
        };
        match self {
            Self::Bool => "bool",
            Self::Signed(bits) => &unsigned(bits)[1..],
            Self::Unsigned(bits) => unsigned(bits),
            Self::Float(64) => "double",
            HALF => "half",
            Self::Float(_) => "float",
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.short_name())
    }
}

/// The type of something in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pointee {
    Scalar(Scalar),
    /// A scalar that may have any alignment, and may overlap data of any other type.
    Loose(Scalar),
    Vector(Scalar, u32),
    Record(RecordId),
    Intrinsic(IntrinsicId),
    /// A `void *`, where pointers are flat.
    Address,
    Void,
}

pub const BYTES: Pointee = Pointee::Scalar(UCHAR);

impl Pointee {
    /// A vector, or for one lane a scalar.
    pub fn with_lanes(element: Scalar, lanes: u32) -> Self {
        if lanes == 1 { Self::Scalar(element) } else { Self::Vector(element, lanes) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub space: Space,
    pub pointee: Pointee,
    pub is_const: bool,
    pub is_volatile: bool,
}

impl Pointer {
    pub const fn plain(space: Space, pointee: Pointee) -> Self {
        Self { space, pointee, is_const: false, is_volatile: false }
    }

    pub fn to(self, pointee: Pointee) -> Self {
        Self { pointee, ..self }
    }

    /// Whether a pointer of this type gains or keeps its qualifiers as one of the other.
    pub fn qualifies_as(self, other: Self) -> bool {
        self.is_const <= other.is_const && self.is_volatile <= other.is_volatile
    }
}

pub const VOID_POINTER: Pointer = Pointer::plain(Space::Generic, Pointee::Void);

/// The type of an expression, a variable or a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CType {
    Scalar(Scalar),
    Vector(Scalar, u32),
    Pointer(Pointer),
    /// `size_t`.
    Size,
    /// `char **`, on which compilers insist for the pointers that `main` takes.
    Strings,
    /// A type exactly as it is in memory, such as a struct or a `half`.
    Stored(Pointee),
}

pub const VOID: CType = CType::Stored(Pointee::Void);

impl CType {
    /// A vector, or for one lane a scalar.
    pub fn with_lanes(element: Scalar, lanes: usize) -> Self {
        if lanes == 1 { Self::Scalar(element) } else { Self::Vector(element, lanes as u32) }
    }
}

impl From<Scalar> for CType {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<Pointer> for CType {
    fn from(pointer: Pointer) -> Self {
        Self::Pointer(pointer)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionType {
    pub returns: CType,
    pub parameters: Vec<CType>,
    pub is_variadic: bool,
}
