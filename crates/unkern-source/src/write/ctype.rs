//! The types of OpenCL C, and by other names those of C.

use std::fmt;

use unkern_ir::{Keyword, Kind, Space, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scalar {
    Bool,
    Signed(u32),
    Unsigned(u32),
    /// A 16-bit float is computed as the `float` of the same value, as devices need not have `half`.
    Float(u32),
}

pub(super) const INT: Scalar = Scalar::Signed(32);
pub(super) const UINT: Scalar = Scalar::Unsigned(32);
pub(super) const UCHAR: Scalar = Scalar::Unsigned(8);
pub(super) const ULONG: Scalar = Scalar::Unsigned(64);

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

    pub fn name(self) -> &'static str {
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
            Self::Float(_) => "float",
        }
    }

    /// The name of the type in memory.
    pub fn stored_name(self) -> String {
        if self == Self::Float(16) { "half".to_owned() } else { self.to_string() }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pointee {
    Scalar(Scalar),
    /// A scalar that may have any alignment, and may overlap data of any other type.
    Loose(Scalar),
    Vector(Scalar, u32),
    /// A struct, by its index among the kernel's.
    Record(usize),
    /// A `void *`, in C.
    Address,
    Void,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    pub space: Space,
    pub pointee: Pointee,
    pub is_const: bool,
    pub is_volatile: bool,
}

impl Pointer {
    pub fn plain(space: Space, pointee: Pointee) -> Self {
        Self { space, pointee, is_const: false, is_volatile: false }
    }

    pub fn to(self, pointee: Pointee) -> Self {
        Self { pointee, ..self }
    }

    /// What stands before the pointee's name.
    pub fn qualifiers(self) -> String {
        let mut text = String::with_capacity(32);
        if !matches!(self.space, Space::Private | Space::Generic) {
            text.extend(["__", self.space.name(), " "]);
        }
        text.extend((self.is_const && self.space != Space::Constant).then_some("const "));
        text.extend(self.is_volatile.then_some("volatile "));
        text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CType {
    Scalar(Scalar),
    Vector(Scalar, u32),
    Pointer(Pointer),
}
