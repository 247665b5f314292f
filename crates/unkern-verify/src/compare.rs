//! Finds the first element in which two runs differ.

use std::ops::Range;

use unkern_ir::Type;

use unkern_launch::{Buffer, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floats {
    /// Wide enough for fused multiply-adds and another maths library, and narrow enough to notice
    /// a double that was computed as a float.
    Close,
    /// Only NaNs may differ, from each other.
    Exact,
}

fn tolerance(scalar: Scalar) -> f64 {
    match scalar.bytes() {
        2 => 2e-3,
        4 => 5e-5,
        _ => 1e-11,
    }
}

/// One buffer before a launch, and after each side's run.
pub struct Sides<'a> {
    pub buffer: &'a Buffer,
    pub before: &'a [u8],
    pub expected: &'a [u8],
    pub actual: &'a [u8],
    /// For each byte, whether the binary leaves it undefined. Empty if it leaves none so.
    pub undefined: &'a [bool],
}

/// The bytes and the type of each number; bytes between the fields of records count as numbers.
pub fn elements(buffer: &Buffer) -> impl Iterator<Item = (Range<usize>, Scalar)> {
    let (layout, size) = (&buffer.layout, buffer.data.bytes.len());
    let mut start = 0;
    std::iter::from_fn(move || {
        let field =
            layout.fields.binary_search_by_key(&(start % layout.stride), |field| field.0).ok();
        let scalar =
            field.map(|index| layout.fields[index].1).filter(|it| start + it.bytes() <= size);
        let (scalar, first) = (scalar.unwrap_or(Scalar::UCHAR), start);
        start += scalar.bytes();
        (start <= size).then_some((first..start, scalar))
    })
}

impl Sides<'_> {
    /// Whether every word that differs could be part of a NaN on both sides, in a buffer whose
    /// types are a guess. Which NaN an operation gives is left open.
    pub fn may_differ_in_nans_only(&self) -> bool {
        let is_nan = |ty: Type, bytes: &[u8], at: usize| {
            let scalar = Scalar { ty, is_signed: true };
            let number =
                bytes.get(at - at % scalar.bytes()..).filter(|rest| rest.len() >= scalar.bytes());
            number.is_some_and(|number| ty.real(scalar.read(number).into()).is_nan())
        };
        // Small negative integers look like NaNs too, but a NaN keeps its payload or loses all of it.
        let is_excused = |at: usize| {
            let word = |bytes: &[u8]| {
                bytes[at & !3..].first_chunk().map_or(0, |&word| u32::from_le_bytes(word))
            };
            let (ours, theirs) = (word(self.expected), word(self.actual));
            let is_kept = (ours ^ theirs) & !0x8048_0000 == 0
                || ours & 0x7_ffff == 0
                || theirs & 0x7_ffff == 0;
            is_kept
                && [Type::F32, Type::F64]
                    .into_iter()
                    .any(|ty| is_nan(ty, self.expected, at) && is_nan(ty, self.actual, at))
        };
        self.buffer.layout.is_guess
            && (0..self.expected.len())
                .all(|at| self.expected[at] == self.actual[at] || is_excused(at))
    }

    /// Names the first element that differs and counts the others.
    pub fn difference(&self, floats: Floats) -> Option<String> {
        if self.expected == self.actual {
            return None;
        }
        let real = |scalar: Scalar, bytes: &[u8]| scalar.ty.real(scalar.read(bytes).into());
        // Only values that the binary computed get a tolerance.
        let computed = |(range, scalar): &(Range<usize>, Scalar)| {
            let value =
                scalar.ty.is_float().then(|| real(*scalar, &self.expected[range.start..]))?;
            (value.is_finite() && value != real(*scalar, &self.before[range.start..]))
                .then_some(value.abs())
        };
        // A result that cancels to almost zero keeps the error of its typical operands.
        let typical = median(elements(self.buffer).filter_map(|it| computed(&it)).collect());
        let differs = |element: &(Range<usize>, Scalar)| {
            let (range, scalar) = element.clone();
            let (expected, actual) = (&self.expected[range.clone()], &self.actual[range.clone()]);
            if expected == actual || self.undefined.get(range).is_some_and(|it| it.contains(&true))
            {
                return false;
            }
            if !scalar.ty.is_float() {
                return true;
            }
            let (expected, actual) = (real(scalar, expected), real(scalar, actual));
            let is_near =
                |size: f64| (actual - expected).abs() <= tolerance(scalar) * (size + typical);
            let is_close = floats == Floats::Close
                && (expected == actual || computed(element).is_some_and(is_near));
            !(is_close || expected.is_nan() && actual.is_nan())
        };
        let mut differing = elements(self.buffer).filter(differs);
        let (range, scalar) = differing.next()?;
        let (layout, name) = (&self.buffer.layout, &self.buffer.name);
        let mut place = format!("{name}[{}]", range.start / layout.stride);
        if layout.stride != scalar.bytes() {
            place += &format!(" at byte {}", range.start % layout.stride);
        }
        let [actual, expected] = [self.actual, self.expected]
            .map(|bytes| scalar.show(scalar.read(&bytes[range.start..])));
        let (count, total) = (differing.count() + 1, elements(self.buffer).count());
        Some(format!(
            "{place} is {actual}, and the binary gives {expected} ({count} of {total} differ)"
        ))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let middle = |index| values.get(index).map_or(0.0, |value: &f64| value / 2.0);
    middle(values.len().saturating_sub(1) / 2) + middle(values.len() / 2)
}
