//! Divides a buffer into numbers. Each has the type that it was stored as, or else the declared one.

use std::ops::Range;

use unkern_ir::Type;
use unkern_launch::Scalar;

use crate::case::Area;
use crate::watch::stores::Piece;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Plain(Scalar),
    Bfloat,
}

#[derive(Clone)]
pub struct Element {
    pub range: Range<usize>,
    pub format: Format,
    /// What the store of its first bytes said.
    pub piece: Piece,
}

impl Element {
    pub fn is_float(&self) -> bool {
        !matches!(self.format, Format::Plain(scalar) if !scalar.ty.is_float())
    }

    pub fn bits<'a>(&self, area: &'a [u8]) -> &'a [u8] {
        &area[self.range.clone()]
    }

    /// Its type and its bits in an area, with a bfloat widened.
    fn read(&self, area: &[u8]) -> (Scalar, u64) {
        match self.format {
            Format::Plain(scalar) => (scalar, scalar.read(self.bits(area))),
            Format::Bfloat => {
                let bits = Scalar { ty: Type::I16, is_signed: false }.read(self.bits(area));
                (Scalar { ty: Type::F32, is_signed: true }, bits << 16)
            }
        }
    }

    /// Zero for an integer.
    pub fn real(&self, area: &[u8]) -> f64 {
        let (scalar, bits) = self.read(area);
        if self.is_float() { scalar.ty.real(bits.into()) } else { 0.0 }
    }

    /// How far apart it is in two areas. Only a NaN is near a NaN.
    pub fn distance(&self, ours: &[u8], theirs: &[u8]) -> f64 {
        let ((scalar, a), (_, b)) = (self.read(ours), self.read(theirs));
        if !self.is_float() {
            return scalar.ty.signed(a.wrapping_sub(b).into()).abs() as f64;
        }
        match (self.real(ours), self.real(theirs)) {
            (a, b) if a == b || a.is_nan() && b.is_nan() => 0.0,
            (a, b) if a.is_nan() || b.is_nan() => f64::INFINITY,
            (a, b) => (a - b).abs(),
        }
    }

    pub fn show(&self, area: &[u8]) -> String {
        let (scalar, bits) = self.read(area);
        match self.real(area).is_nan() {
            true => format!("NaN ({bits:#x})"),
            false => scalar.show(bits),
        }
    }
}

impl Area {
    /// The element that holds a byte. Bytes between the fields of records count as numbers.
    fn element_at(&self, at: usize) -> Element {
        let piece = |index: usize| self.stored.pieces.get(index).copied().unwrap_or_default();
        if let Piece::Float { bytes, part } = piece(at / 2) {
            let is_whole = |first: &usize| {
                (0..bytes / 2)
                    .all(|part| piece(first + usize::from(part)) == Piece::Float { bytes, part })
            };
            if let Some(first) = (at / 2).checked_sub(part.into()).filter(is_whole) {
                let scalar = Scalar { ty: Type::float(8 * u32::from(bytes)), is_signed: true };
                let range = 2 * first..2 * first + scalar.bytes();
                return Element { range, format: Format::Plain(scalar), piece: piece(first) };
            }
        }
        let (record, offset) = (at - at % self.layout.stride, at % self.layout.stride);
        let field = self.layout.fields.partition_point(|field| field.0 <= offset).checked_sub(1);
        let declared =
            field.map(|index| self.layout.fields[index]).map(|(start, it)| (record + start, it));
        let declared = declared
            .filter(|(start, it)| (at + 1..=self.expected.len()).contains(&(start + it.bytes())));
        let (start, scalar) = declared.unwrap_or((at, Scalar::UCHAR));
        let upper_half = Piece::Float { bytes: 4, part: 1 };
        // A float whose lower half is cleared is still that float.
        if piece(at / 2) == upper_half && scalar.ty != Type::F32 {
            return Element {
                range: at & !1..(at & !1) + 2,
                format: Format::Bfloat,
                piece: upper_half,
            };
        }
        let piece = piece((start + scalar.bytes() - 1) / 2);
        Element { range: start..start + scalar.bytes(), format: Format::Plain(scalar), piece }
    }

    /// Those that hold a byte for which a test is true.
    pub fn elements(&self, is_wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = Element> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let element = self.element_at((next..self.expected.len()).find(|&at| is_wanted(at))?);
            next = element.range.end;
            Some(element)
        })
    }

    /// Whether the buffer's own type has an integer where an element starts.
    pub fn has_integer_at(&self, element: &Element) -> bool {
        let offset = element.range.start % self.layout.stride;
        self.layout.fields.iter().rfind(|it| it.0 <= offset).is_some_and(|it| it.1.ty.is_int())
    }

    /// Such as `y[3]`.
    pub fn place(&self, element: &Element) -> String {
        let (start, size) = (element.range.start, element.range.len());
        if let Some(part) = self.parts.iter().find(|part| part.range.contains(&start)) {
            let index = (part.range.len() > size)
                .then(|| format!("[{}]", (start - part.range.start) / size));
            return format!("the variable {}{}", part.name, index.unwrap_or_default());
        }
        let (name, stride) = (&self.name, self.layout.stride);
        match size >= stride {
            true => format!("{name}[{}]", start / stride),
            false => format!("{name}[{}] at byte {}", start / stride, start % stride),
        }
    }
}
