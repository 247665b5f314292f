//! Finds the first element in which a run differs from the binary's by more than rounding explains.
//!
//! Bits that agree need no tolerance. For those that do not, the binary runs again with other
//! rounding errors, and each element may be off by a multiple of how far it moves there.

use unkern_ir::{Denormals, Type};

use super::elements::{Element, Format};
use super::printed;
use crate::case::{Area, Binary, Case, Effects};
use crate::watch::rounding::Strength;
use crate::watch::stores::Piece;

/// Errors are drawn at random, and may cancel in any one run.
const PERTURBED_RUNS: u64 = 12;
/// An element with a tolerance beyond this share of its size is as good as not compared.
const LOOSE: f64 = 0.125;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floats {
    /// Wide enough for fused multiply-adds and another maths library, and narrow enough to notice
    /// a double that was computed as a float.
    Close,
    /// Only NaNs may differ, from each other.
    Exact,
}

/// How much was stored, and how much of that could not be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub stored: usize,
    pub left_out: usize,
}

impl Share {
    pub fn is_mostly_left_out(self) -> bool {
        2 * self.left_out > self.stored
    }
}

impl std::iter::Sum for Share {
    fn sum<I: Iterator<Item = Self>>(shares: I) -> Self {
        shares.fold(Self::default(), |a, b| Self {
            stored: a.stored + b.stored,
            left_out: a.left_out + b.left_out,
        })
    }
}

/// Of one area that does not differ.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agreement {
    pub elements: Share,
    pub bytes: Share,
}

/// An element whose bits differ.
struct Suspect {
    area: usize,
    element: Element,
    /// How far the other run is from the binary's.
    error: f64,
    size: f64,
    /// Whether arithmetic made it. A copy or a constant gets no tolerance.
    is_computed: bool,
    /// The furthest that other rounding has moved it.
    sensitivity: f64,
}

impl Suspect {
    /// What a result may be off by however well it is conditioned, as libraries differ.
    fn least_tolerance(&self) -> f64 {
        let share = match self.element.format {
            _ if !self.is_computed || !self.size.is_finite() => return 0.0,
            Format::Bfloat => 8e-3,
            Format::Plain(scalar) if scalar.ty == Type::F16 => 2e-3,
            Format::Plain(scalar) if scalar.ty == Type::F32 => 5e-5,
            Format::Plain(_) => 1e-11,
        };
        share * self.size
    }

    fn tolerance(&self) -> f64 {
        // Narrow floats move by whole steps of their own, which are already large.
        let factor =
            if self.element.is_float() && self.element.range.len() == 2 { 2.0 } else { 8.0 };
        self.least_tolerance() + factor * self.sensitivity
    }

    fn is_excused(&self) -> bool {
        self.error <= self.tolerance() && self.tolerance() > 0.0
    }

    fn is_left_out(&self) -> bool {
        let is_loose = !self.size.is_finite() || self.error > LOOSE * self.size;
        is_loose && self.error > self.least_tolerance()
    }
}

impl Area {
    fn is_undefined(&self, element: &Element) -> bool {
        self.undefined.get(element.range.clone()).is_some_and(|marks| marks.contains(&true))
    }

    /// Whether other bits are the same number, as far as the hardware fixes it.
    fn is_alike(&self, element: &Element, actual: &[u8], floats: Floats, flushes: bool) -> bool {
        let (ours, theirs) = (element.real(&self.expected), element.real(actual));
        let is_stored = self.stored.bytes.get(element.range.start) == Some(&true);
        let is_single = element.format == Format::Bfloat || element.range.len() == 4;
        let flushes = flushes && !self.has_integer_at(element);
        let is_zero =
            |it: f64| it == 0.0 || flushes && is_single && it.abs() < f32::MIN_POSITIVE.into();
        match element.piece {
            _ if !element.is_float() || !is_stored => false,
            Piece::Integer => false,
            _ if ours.is_nan() && theirs.is_nan() => true,
            Piece::Float { .. } if self.is_declared_integer => false,
            Piece::Float { .. } => floats == Floats::Close && is_zero(ours) && is_zero(theirs),
            Piece::Unknown => false,
        }
    }
}

impl Case {
    /// Fails with the first difference. Gives how well each area could be compared.
    pub fn compare(
        &self,
        binary: &Binary,
        actual: &Effects,
        floats: Floats,
    ) -> Result<Vec<Agreement>, String> {
        let sizes_agree =
            self.areas.iter().map(|it| it.expected.len()).eq(actual.areas.iter().map(Vec::len));
        if !sizes_agree {
            return Err("the source leaves buffers of other sizes".to_owned());
        }
        let flushes = binary.plain.kernel().floats.single == Denormals::Flush;
        let mut suspects = Vec::new();
        for (index, (area, actual)) in self.areas.iter().zip(&actual.areas).enumerate() {
            if area.expected == *actual {
                continue;
            }
            let differing = area.elements(|at| area.expected[at] != actual[at]);
            let differing = differing
                .filter(|it| !area.is_undefined(it) && !area.is_alike(it, actual, floats, flushes));
            suspects.extend(differing.map(|element| Suspect {
                area: index,
                error: element.distance(&area.expected, actual),
                size: element.real(&area.expected).abs(),
                element,
                is_computed: false,
                sensitivity: 0.0,
            }));
        }
        if floats == Floats::Close {
            self.measure_sensitivity(binary, &mut suspects);
        }
        if let Some(first) = suspects.iter().find(|it| !it.is_excused()) {
            let (area, element) = (&self.areas[first.area], &first.element);
            let count =
                suspects.iter().filter(|it| it.area == first.area && !it.is_excused()).count();
            let (place, total) = (area.place(element), area.elements(|_| true).count());
            let [actual, expected] =
                [&actual.areas[first.area], &area.expected].map(|it| element.show(it));
            return Err(format!(
                "{place} is {actual}, and the binary gives {expected} ({count} of {total} differ)"
            ));
        }
        printed::compare(&self.printed.calls, &actual.printed, floats)?;
        let mut agreements: Vec<Agreement> = self.areas.iter().map(Area::agreement).collect();
        for suspect in suspects.iter().filter(|it| it.is_left_out()) {
            agreements[suspect.area].elements.left_out += 1;
            agreements[suspect.area].bytes.left_out += suspect.element.range.len();
        }
        Ok(agreements)
    }

    fn measure_sensitivity(&self, binary: &Binary, suspects: &mut [Suspect]) {
        for seed in 0..PERTURBED_RUNS {
            if suspects.iter().all(Suspect::is_excused) {
                return;
            }
            let strength = if seed % 3 == 0 { Strength::Coarse } else { Strength::Fine };
            let Some(memory) =
                binary.perturbed().run(&self.inputs, &self.settings(), strength, seed)
            else {
                continue;
            };
            let moved = Effects::of(binary.module(), &self.inputs, &memory);
            for suspect in suspects.iter_mut() {
                let (ours, theirs) =
                    (&self.areas[suspect.area].expected, &moved.areas[suspect.area]);
                let distance = suspect.element.distance(ours, theirs);
                suspect.is_computed |= distance > 0.0;
                if strength == Strength::Fine {
                    suspect.sensitivity = suspect.sensitivity.max(distance);
                }
            }
        }
    }
}

impl Area {
    /// Apart from what rounding decides.
    fn agreement(&self) -> Agreement {
        let stored = self.elements(|at| self.stored.bytes[at]).take(self.stored.bytes.len());
        let share = |it: Element| Share { stored: 1, left_out: self.is_undefined(&it).into() };
        Agreement { elements: stored.map(share).sum(), bytes: self.stored_bytes() }
    }
}
