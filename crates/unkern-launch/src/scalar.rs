//! The number types of OpenCL C, as launches and results spell them.

use std::fmt;

use unkern_ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub ty: Type,
    pub is_signed: bool,
}

/// A scalar, or a vector of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub scalar: Scalar,
    pub lanes: usize,
}

const NAMES: [(&str, Type, bool); 11] = [
    ("char", Type::I8, true),
    ("uchar", Type::I8, false),
    ("short", Type::I16, true),
    ("ushort", Type::I16, false),
    ("int", Type::I32, true),
    ("uint", Type::I32, false),
    ("long", Type::I64, true),
    ("ulong", Type::I64, false),
    ("half", Type::F16, true),
    ("float", Type::F32, true),
    ("double", Type::F64, true),
];

impl Scalar {
    pub const UCHAR: Self = Self { ty: Type::I8, is_signed: false };
    pub const INT: Self = Self { ty: Type::I32, is_signed: true };

    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(_, ty, is_signed)| Self { ty, is_signed })
    }

    pub fn bytes(self) -> usize {
        self.ty.bytes() as usize
    }

    /// The least and the greatest integer.
    pub fn range(self) -> (i128, i128) {
        let least = if self.is_signed { -(self.ty.sign_bit() as i128) } else { 0 };
        (least, least + self.ty.mask() as i128)
    }

    /// The bits at the start of `bytes`.
    pub fn read(self, bytes: &[u8]) -> u64 {
        bytes[..self.bytes()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    pub fn write(self, bits: u64, bytes: &mut [u8]) {
        bytes[..self.bytes()].copy_from_slice(&bits.to_le_bytes()[..self.bytes()]);
    }

    pub fn integer(word: &str) -> Result<i128, String> {
        let digits =
            word.strip_prefix(['-', '+']).unwrap_or(word).replace('_', "").to_ascii_lowercase();
        let (radix, digits) = match digits.split_at_checked(2) {
            Some(("0x", digits)) => (16, digits),
            Some(("0o", digits)) => (8, digits),
            Some(("0b", digits)) => (2, digits),
            _ => (10, digits.as_str()),
        };
        let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
        let size =
            i128::from(size.ok_or_else(|| format!("`{word}` is not a whole number of 64 bits"))?);
        Ok(if word.starts_with('-') { -size } else { size })
    }

    pub fn real(word: &str) -> Result<f64, String> {
        Self::decimal(word)
    }

    fn decimal<T: std::str::FromStr>(word: &str) -> Result<T, String> {
        let as_in_c = || word.strip_suffix(['f', 'F'])?.parse().ok();
        word.parse().ok().or_else(as_in_c).ok_or_else(|| format!("`{word}` is not a number"))
    }

    /// An integer that fits this type.
    pub fn fitting(self, word: &str) -> Result<i128, String> {
        let (number, (least, most)) = (Self::integer(word)?, self.range());
        if !(least..=most).contains(&number) {
            return Err(format!("{word} is outside the range of {self}, {least} to {most}"));
        }
        Ok(number)
    }

    pub fn parse(self, word: &str) -> Result<u64, String> {
        let bits = if self.ty.is_float() {
            // By way of a double, it would be rounded twice.
            let bits = self.ty.rounded(match self.ty {
                Type::F32 => Self::decimal::<f32>(word)?.into(),
                _ => Self::real(word)?,
            });
            if self.ty.real(bits).is_infinite() && word.contains(|it: char| it.is_ascii_digit()) {
                return Err(format!("{word} is outside the range of {self}"));
            }
            bits
        } else {
            self.fitting(word)? as u128
        };
        Ok(self.ty.wrap(bits) as u64)
    }

    /// Text that [`parse`](Self::parse) turns back into the same number.
    pub fn show(self, bits: u64) -> String {
        match self.ty {
            Type::F64 => format!("{:?}", f64::from_bits(bits)),
            ty if ty.is_float() => format!("{:?}", ty.real(bits.into()) as f32),
            ty if self.is_signed => ty.signed(bits.into()).to_string(),
            _ => bits.to_string(),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let found = NAMES.iter().find(|entry| (entry.1, entry.2) == (self.ty, self.is_signed));
        f.write_str(found.map_or("a number", |entry| entry.0))
    }
}

impl Element {
    /// Reads a name such as `uint` or `float4`.
    pub fn named(name: &str) -> Result<Self, String> {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let lanes = match &name[stem.len()..] {
            "" => Some(1),
            digits => digits.parse().ok().filter(|lanes| matches!(lanes, 2..=4 | 8 | 16)),
        };
        match (NAMES.iter().find(|entry| entry.0 == stem), lanes) {
            (Some(&(_, ty, is_signed)), Some(lanes)) => {
                Ok(Self { scalar: Scalar { ty, is_signed }, lanes })
            }
            _ => Err(format!("`{name}` is not a number type of OpenCL C, such as uint or float4")),
        }
    }

    /// The number type in a declaration such as `__global const unsigned int *x`.
    pub fn declared(declaration: &str) -> Option<Self> {
        let words = || declaration.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let is_unsigned = words().any(|word| word == "unsigned");
        let found = words().find_map(|word| Self::named(word).ok());
        let mut element = found.or_else(|| Self::named("uint").ok().filter(|_| is_unsigned))?;
        element.scalar.is_signed &= !is_unsigned || element.scalar.ty.is_float();
        Some(element)
    }

    /// The scalars that it takes in memory: a vector of three has the room of four.
    pub fn stride(self) -> usize {
        self.lanes.next_power_of_two()
    }

    pub fn bytes(self) -> usize {
        self.stride() * self.scalar.bytes()
    }
}

impl From<Scalar> for Element {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, lanes: 1 }
    }
}
