//! Numbers that ordinary launches lack: floats of all magnitudes, special ones, and those in a text.

use unkern_ir::Type;
use unkern_launch::Scalar;
use unkern_launch::random::Random;

use crate::watch::conditions::mantissa_bits;

/// Primes, so that no stride meets only some of the numbers. All special ones fit in one wave.
const MANY: usize = 251;
const FEW: usize = 61;
const MAX_LITERALS: usize = 80;

#[derive(Clone, Copy)]
pub enum Spread<'a> {
    /// A few powers of ten either way, at which products and sums stay finite.
    Wide,
    /// From the denormals to the largest.
    Whole,
    /// Zeros, infinities, NaN and the ends of the ranges, among plain numbers.
    Special,
    /// One size for all, as an argument has only one number in a launch.
    Single(Size),
    /// These and their neighbours.
    Near(&'a [f64]),
    /// Whole numbers from the first to the second. Little is rounded with them, so comparisons tie.
    Ties(i8, i8),
}

#[derive(Clone, Copy)]
pub enum Size {
    Large,
    Huge,
    Denormal,
    Zero,
    Infinite,
    Nan,
}

impl Size {
    pub const ALL: [Self; 6] =
        [Self::Large, Self::Huge, Self::Denormal, Self::Zero, Self::Infinite, Self::Nan];

    fn bits(self, ty: Type, random: &mut Random) -> u64 {
        let [one, infinity] = [1.0, f64::INFINITY].map(|it| ty.rounded(it) as u64);
        let octave = 1 << mantissa_bits(ty);
        let fraction = (random.unit() * octave as f64) as u64;
        match self {
            Self::Large => one + (if ty == Type::F16 { 8 } else { 20 }) * octave + fraction,
            Self::Huge => infinity - 4 * octave + fraction,
            Self::Denormal => fraction | 1,
            Self::Zero => 0,
            Self::Infinite => infinity,
            Self::Nan => infinity | octave >> 1,
        }
    }
}

fn shuffled(mut numbers: Vec<u64>, random: &mut Random) -> Vec<u64> {
    (1..numbers.len()).rev().for_each(|last| numbers.swap(last, random.below(last + 1)));
    numbers
}

fn specials(ty: Type) -> impl Iterator<Item = u64> {
    let [one, infinity] = [1.0, f64::INFINITY].map(|it| ty.rounded(it) as u64);
    let (normal, sign) = (1 << mantissa_bits(ty), ty.sign_bit() as u64);
    let sizes = [0, 1, normal - 1, normal, one, infinity - 1, infinity, infinity | normal >> 1];
    sizes.into_iter().flat_map(move |size| [size, size | sign])
}

impl Spread<'_> {
    /// Bits to repeat, unless it has none for the type.
    pub fn draw(self, scalar: Scalar, random: &mut Random) -> Option<Vec<u64>> {
        let ty = scalar.ty;
        let signed =
            |size: u64, random: &mut Random| size | random.pick(&[0, ty.sign_bit() as u64]);
        let numbers: Vec<u64> = match self {
            Self::Near(literals) => {
                let bits = |&it: &f64| {
                    if ty.is_float() { ty.rounded(it) as u64 } else { it as i128 as u64 }
                };
                literals
                    .iter()
                    .map(bits)
                    .flat_map(|it| [it, it.wrapping_add(1), it.wrapping_sub(1)])
                    .collect()
            }
            Self::Ties(low, high) => {
                let bits =
                    |it: i8| if ty.is_float() { ty.rounded(it.into()) as u64 } else { it as u64 };
                (low..=high).cycle().take(MANY).map(bits).collect()
            }
            _ if !ty.is_float() => return None,
            Self::Single(size) => vec![signed(size.bits(ty, random), random)],
            Self::Wide => {
                let octaves = if ty == Type::F16 { 6.0 } else { 20.0 };
                let size = |random: &mut Random| {
                    ty.rounded((octaves * (2.0 * random.unit() - 1.0)).exp2()) as u64
                };
                (0..MANY).map(|_| signed(size(random), random)).collect()
            }
            Self::Whole => {
                let size = |random: &mut Random| {
                    (random.unit() * (ty.rounded(f64::INFINITY) - 1) as f64) as u64
                };
                (0..MANY).map(|_| signed(size(random), random)).collect()
            }
            Self::Special => {
                let plain = std::iter::repeat_with(|| ty.rounded(8.0 * random.unit() - 4.0) as u64);
                specials(ty).chain(specials(ty)).chain(plain).take(FEW).collect()
            }
        };
        (!numbers.is_empty()).then(|| shuffled(numbers, random))
    }
}

/// The numbers that stand in some source, and their negatives.
pub fn literals(text: &str) -> Vec<f64> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter));
    let number = |word: &str| {
        let whole = Scalar::integer(word.trim_end_matches(['u', 'U', 'l', 'L']));
        whole.map(|it| it as f64).or_else(|_| Scalar::real(word)).ok()
    };
    let is_number =
        |word: &&str| word.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    let mut numbers: Vec<f64> = words.filter(is_number).filter_map(number).collect();
    numbers.sort_by(|a, b| b.total_cmp(a));
    numbers.dedup();
    numbers.into_iter().take(MAX_LITERALS).flat_map(|it| [it, -it]).collect()
}
