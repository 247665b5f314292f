//! The ways to fill a buffer.

use super::Scalar;
use super::random::Random;

#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    /// Integers of all magnitudes, and edge values.
    Varied,
    /// Both ends count.
    Integers {
        low: i128,
        high: i128,
        is_sorted: bool,
    },
    Reals {
        low: f64,
        high: f64,
        is_sorted: bool,
    },
    /// `low` plus up to `steps` times `step`.
    Grid {
        low: f64,
        step: f64,
        steps: u64,
    },
    Permutation,
    /// These bits, over and over.
    Repeat(Vec<u64>),
}

impl Fill {
    pub fn parse(scalar: Scalar, words: &[String]) -> Result<Self, String> {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let is_float = scalar.ty.is_float();
        let backward = |low, high| format!("the range from {low} to {high} is empty or endless");
        Ok(match words[..] {
            [] if is_float => Self::Reals { low: -1.0, high: 1.0, is_sorted: false },
            [] => Self::Varied,
            [kind @ ("range" | "sorted"), from, to] if is_float => {
                let (low, high) = (Scalar::real(from)?, Scalar::real(to)?);
                (0.0..f64::INFINITY)
                    .contains(&(high - low))
                    .then_some(())
                    .ok_or_else(|| backward(from, to))?;
                Self::Reals { low, high, is_sorted: kind == "sorted" }
            }
            [kind @ ("range" | "sorted"), from, to] => {
                let (low, high) = (scalar.fitting(from)?, scalar.fitting(to)?);
                (low <= high).then_some(()).ok_or_else(|| backward(from, to))?;
                Self::Integers { low, high, is_sorted: kind == "sorted" }
            }
            ["grid", from, to, step] => {
                let (low, step) = (Scalar::real(from)?, Scalar::real(step)?);
                let steps = ((Scalar::real(to)? - low) / step).round_ties_even();
                (0.0..1e15).contains(&steps).then_some(()).ok_or_else(|| backward(from, to))?;
                Self::Grid { low, step, steps: steps as u64 }
            }
            ["perm"] => Self::Permutation,
            ["fill" | "values", ref numbers @ ..] if !numbers.is_empty() => Self::Repeat(
                numbers.iter().map(|word| scalar.parse(word)).collect::<Result<_, _>>()?,
            ),
            _ => {
                let known = "range LO HI, sorted LO HI, grid LO HI STEP, perm, fill V, values V...";
                return Err(format!("`{}` is none of the fills: {known}", words.join(" ")));
            }
        })
    }

    /// Writes one scalar at the start of each of the `places`.
    pub fn write(&self, scalar: Scalar, places: std::slice::ChunksMut<u8>, random: &mut Random) {
        let (ty, count) = (scalar.ty, places.len());
        let from_real =
            |real: f64| if ty.is_float() { ty.rounded(real) as u64 } else { real as i128 as u64 };
        let emit = |values: &mut dyn Iterator<Item = u64>| {
            places.zip(values).for_each(|(place, bits)| scalar.write(bits, place));
        };
        match *self {
            Self::Varied => emit(&mut varied(scalar, count, random).into_iter()),
            Self::Integers { low, high, is_sorted } => {
                let (span, shifted) =
                    ((high - low) as u64, |drawn: u64| drawn.wrapping_add(low as u64));
                let drawn = random.integers(span, ty.bits()).take(count);
                if is_sorted {
                    emit(&mut sorted(drawn.collect(), 0, span, u64::cmp).map(shifted));
                } else {
                    emit(&mut drawn.map(shifted));
                }
            }
            Self::Reals { low, high, is_sorted } => {
                let drawn = (0..count).map(|_| low + (high - low) * random.unit());
                if is_sorted {
                    emit(&mut sorted(drawn.collect(), low, high, f64::total_cmp).map(from_real));
                } else {
                    emit(&mut drawn.map(from_real));
                }
            }
            Self::Grid { low, step, steps } => {
                emit(
                    &mut random
                        .integers(steps, 64)
                        .map(|drawn| from_real(low + step * drawn as f64)),
                );
            }
            Self::Permutation => {
                let mut numbers: Vec<u32> = (0..count as u32).collect();
                (1..count).rev().for_each(|last| numbers.swap(last, random.below(last + 1)));
                emit(&mut numbers.into_iter().map(|number| from_real(number.into())));
            }
            Self::Repeat(ref bits) => emit(&mut bits.iter().copied().cycle()),
        }
    }
}

fn sorted<T>(
    mut values: Vec<T>,
    first: T,
    last: T,
    order: fn(&T, &T) -> std::cmp::Ordering,
) -> impl Iterator<Item = T> {
    values.sort_unstable_by(order);
    if let Some(place) = values.first_mut() {
        *place = first;
    }
    if let Some(place) = values.last_mut() {
        *place = last;
    }
    values.into_iter()
}

/// Five eighths random bits, a quarter shortened, an eighth edge values.
fn varied(scalar: Scalar, count: usize, random: &mut Random) -> Vec<u64> {
    let (ty, least) = (scalar.ty, scalar.range().0);
    let drawn = random.integers(ty.mask() as u64, ty.bits()).take(count);
    let mut values: Vec<u64> = drawn.map(|drawn| drawn.wrapping_add(least as u64)).collect();
    let mut small = |limit: u32| -> Vec<u8> {
        random.integers(u64::from(limit) - 1, 64).take(count).map(|it| it as u8).collect()
    };
    let (top, half) = (ty.sign_bit() as u64, 1 << (ty.bits() / 2));
    let edges = [0, 1, u64::MAX, top, top - 1, half, half - 1];
    let (shifts, edge, kinds) = (small(ty.bits()), small(edges.len() as u32), small(8));
    for (index, value) in values.iter_mut().enumerate() {
        match kinds[index] {
            0 => *value = edges[usize::from(edge[index])],
            1 | 2 if scalar.is_signed => *value = (*value as i64 >> shifts[index]) as u64,
            1 | 2 => *value >>= shifts[index],
            _ => {}
        }
    }
    values
}
