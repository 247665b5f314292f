//! Reads, samples and writes texels by the formulas of the OpenCL specification.
//!
//! Where that leaves a result open, this does what AMD's GPUs do, and tells the machine.

use super::format::Color;
use super::{Addressing, Image, Sampler, amd};
use crate::eval::{Datum, Event, Machine, Trap};
use crate::{Bits, ImageKind, ImageQuery, Space, Texel, Type};

/// In texels. Beyond the first, a driver's integers overflow, and beyond the second the ways to repeat
/// an image round differently.
const FAR: f32 = 1e9;
const FAR_FOR_REPEATS: f32 = 32768.0;

/// An image with the address of its texels.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub image: Image,
    pub address: u64,
}

/// How a sampler finds the nearest texel.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Exact,
    /// It first rounds the place to a 64th of a texel, which AMD's library allows for.
    Fixed,
}

pub(crate) fn query(machine: &mut dyn Machine, what: ImageQuery, at: Bits) -> Result<Bits, Trap> {
    if what == ImageQuery::Width {
        return machine.load(
            Space::Global,
            (at as u64).wrapping_add(4 * amd::WIDTH_WORD as u64),
            4,
        );
    }
    let image = amd::placed_at(machine, at)?.image;
    Ok(Bits::from(match what {
        ImageQuery::Width => image.size[0],
        ImageQuery::Height => image.size[1],
        ImageQuery::Depth | ImageQuery::ArraySize => image.depth(),
        ImageQuery::ChannelDataType => image.channel_type.code(),
        ImageQuery::ChannelOrder => image.order.code(),
    }))
}

fn open(
    machine: &mut dyn Machine,
    (kind, texel): (ImageKind, Texel),
    handle: Bits,
) -> Result<Placed, Trap> {
    let placed = amd::placed_at(machine, handle)?;
    let own = placed.image.channel_type.texel();
    if placed.image.kind != kind {
        return Err(Trap("an image is accessed as one of another kind".to_owned()));
    } else if own != texel && !(own.is_float() && texel.is_float()) {
        machine.event(Event::OpenTexel)?;
    }
    Ok(placed)
}

/// The first three numbers, and then zeros.
pub(super) fn three(words: impl IntoIterator<Item = u32>) -> [u32; 3] {
    let mut words = words.into_iter();
    [(); 3].map(|()| words.next().unwrap_or(0))
}

pub(super) fn datum(color: Color, is_half: bool) -> Datum {
    let rounded = |word: u32| Type::F32.rounded(Type::F16.real(Type::F16.rounded(real(word))));
    color.into_iter().map(|word| if is_half { rounded(word) } else { word.into() }).collect()
}

fn real(word: u32) -> f64 {
    f32::from_bits(word).into()
}

pub(crate) fn read(
    machine: &mut dyn Machine,
    access: (ImageKind, Texel),
    handle: Bits,
    sampler: Option<Bits>,
    (ty, place): (Type, &[Bits]),
    when: bool,
) -> Result<Datum, Trap> {
    let lanes = if access.0.has_depths() { 1 } else { 4 };
    if !when {
        return Ok(Datum::from_elem(0, lanes));
    }
    let (placed, place) =
        (open(machine, access, handle)?, three(place.iter().map(|&it| it as u32)));
    let color = match sampler.map(Sampler::from_handle) {
        None => placed.fetch(machine, place)?,
        Some(None) => {
            return Err(Trap("a sampler has flags that OpenCL does not define".to_owned()));
        }
        Some(Some(sampler)) if ty.is_float() => {
            placed.sample(machine, sampler, place.map(f32::from_bits), Precision::Exact)?
        }
        Some(Some(sampler)) => {
            if sampler.is_linear || sampler.is_normalized {
                machine.event(Event::OpenTexel)?;
            }
            placed.sample(machine, sampler, place.map(|it| it as i32 as f32), Precision::Exact)?
        }
    };
    let mut color = datum(color, access.1 == Texel::Half);
    color.truncate(lanes);
    Ok(color)
}

pub(crate) fn write(
    machine: &mut dyn Machine,
    access: (ImageKind, Texel),
    handle: Bits,
    place: &[Bits],
    color: &[Bits],
    when: bool,
) -> Result<Datum, Trap> {
    if when {
        let color = [0, 1, 2, 3].map(|at| color.get(at).map_or(0, |&it| it as u32));
        let color = datum(color, access.1 == Texel::Half);
        let (place, color) = (place.iter().map(|&it| it as u32), |at: usize| color[at] as u32);
        open(machine, access, handle)?.put(machine, three(place), [0, 1, 2, 3].map(color))?;
    }
    Ok(Datum::new())
}

/// The two texels around a place on one axis, and the weight of the second. `None` is the border.
type Neighbours = ([Option<u32>; 2], f64);

impl Sampler {
    fn neighbours(self, place: f32, size: u32, precision: Precision) -> Neighbours {
        let scale = if self.is_normalized { size as f32 } else { 1.0 };
        let scaled = f64::from(match self.addressing {
            _ if !self.is_normalized || precision == Precision::Fixed && !self.is_linear => {
                place * scale
            }
            Addressing::Repeat => (place - place.floor()) * scale,
            Addressing::MirroredRepeat => {
                (place - 2.0 * (0.5 * place).round_ties_even()).abs() * scale
            }
            _ => place * scale,
        });
        let start = match precision {
            _ if self.is_linear => f64::from((scaled - 0.5) as f32),
            Precision::Exact => scaled,
            Precision::Fixed => (scaled * 64.0).round_ties_even() / 64.0,
        };
        let (first, size) = (i64::from(start.floor() as i32), i64::from(size));
        let inside = |index: i64| match self.addressing {
            Addressing::None | Addressing::Clamp => (0..size).contains(&index).then_some(index),
            Addressing::ClampToEdge => Some(index.clamp(0, size - 1)),
            Addressing::Repeat => Some(index.rem_euclid(size)),
            Addressing::MirroredRepeat => {
                Some(index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)))
            }
        };
        let weight = if start.is_finite() { start - start.floor() } else { 0.0 };
        ([first, first + 1].map(|index| inside(index).map(|it| it as u32)), weight)
    }
}

impl Placed {
    /// Coordinates that its kind does not have are ignored.
    fn address_of(&self, place: [u32; 3]) -> Option<u64> {
        let axes = place.into_iter().zip(self.image.size).take(self.image.kind.coordinates());
        let index = axes.rev().try_fold(0, |index, (at, size)| {
            (at < size).then(|| index * u64::from(size) + u64::from(at))
        })?;
        Some(self.address.wrapping_add(index * u64::from(self.image.texel_bytes())))
    }

    pub(super) fn fetch(&self, machine: &mut dyn Machine, place: [u32; 3]) -> Result<Color, Trap> {
        Ok(self.image.unpack(match self.address_of(place) {
            Some(address) => machine.load(Space::Global, address, self.image.texel_bytes())?,
            None => machine.event(Event::OpenTexel).map(|()| 0)?,
        }))
    }

    pub(super) fn put(
        &self,
        machine: &mut dyn Machine,
        place: [u32; 3],
        color: Color,
    ) -> Result<(), Trap> {
        let Some(at) = self.address_of(place) else { return machine.event(Event::OpenTexel) };
        machine.store(Space::Global, at, self.image.texel_bytes(), self.image.pack(color))
    }

    pub(super) fn sample(
        &self,
        machine: &mut dyn Machine,
        mut sampler: Sampler,
        place: [f32; 3],
        precision: Precision,
    ) -> Result<Color, Trap> {
        let Image { kind, size, channel_type, .. } = self.image;
        let blends_integers = sampler.is_linear && !channel_type.texel().is_float();
        let scale = |axis: usize| if sampler.is_normalized { size[axis] as f32 } else { 1.0 };
        let is_within =
            |most| (0..kind.coordinates()).all(|at| (place[at] * scale(at)).abs() < most);
        let is_uncertain = |axis: usize| {
            let found = |precision| sampler.neighbours(place[axis], size[axis], precision).0[0];
            let corner = (place[axis] * scale(axis)).floor() / scale(axis);
            let by_corner = sampler.neighbours(corner, size[axis], Precision::Fixed).0[0];
            precision == Precision::Exact && !sampler.is_linear && found(precision) != by_corner
        };
        if sampler.addressing >= Addressing::Repeat
            && (!is_within(FAR_FOR_REPEATS) || (0..kind.dimensions()).any(is_uncertain))
        {
            machine.event(Event::UncertainTexel)?;
        }
        if blends_integers || !is_within(FAR) || !sampler.is_defined() {
            sampler.is_linear &= !blends_integers;
            machine.event(Event::OpenTexel)?;
        }
        let axes: [Neighbours; 3] = [0, 1, 2].map(|axis| match axis < kind.dimensions() {
            true => sampler.neighbours(place[axis], size[axis], precision),
            false => ([Some((place[axis].round_ties_even() as u32).min(size[axis] - 1)); 2], 0.0),
        });
        let mut corner = |sides: usize| match [0, 1, 2].map(|at| axes[at].0[sides >> at & 1]) {
            [Some(x), Some(y), Some(z)] => self.fetch(machine, [x, y, z]),
            _ => {
                let is_open = sampler.addressing == Addressing::None;
                machine.event(if is_open { Event::OpenTexel } else { Event::Border })?;
                Ok(self.image.unpack(0))
            }
        };
        if !sampler.is_linear {
            return corner(0);
        }
        let mut sums = [0.0; 4];
        for sides in 0..1 << kind.dimensions() {
            let share =
                |at: usize| if sides >> at & 1 == 0 { 1.0 - axes[at].1 } else { axes[at].1 };
            let weight: f64 = (0..kind.dimensions()).map(share).product();
            sums.iter_mut().zip(corner(sides)?).for_each(|(sum, it)| *sum += weight * real(it));
        }
        Ok(sums.map(|sum| (sum as f32).to_bits()))
    }
}
