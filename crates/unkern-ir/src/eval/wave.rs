//! Which lane a cross-lane op reads. Slices have one entry for each lane of the wave.

use crate::Bits;

/// Where a lane's result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Lane(usize),
    /// The lane asked for does not exist or is idle.
    Missing,
    /// The op leaves this lane alone.
    Disabled,
}

impl Source {
    pub(crate) fn pick(self, value: &[Bits], old: Bits, zero_fill: bool) -> Bits {
        match self {
            Self::Lane(lane) => value[lane],
            Self::Missing if zero_fill => 0,
            Self::Missing | Self::Disabled => old,
        }
    }

    fn checked(lane: Option<usize>, active: &[Bits]) -> Self {
        lane.filter(|&lane| active.get(lane) == Some(&1)).map_or(Self::Missing, Self::Lane)
    }
}

pub(crate) fn ballot(condition: &[Bits]) -> Bits {
    condition.iter().rev().fold(0, |mask, bit| mask << 1 | bit)
}

pub(crate) fn fetch(value: &[Bits], active: &[Bits], lane: usize) -> Bits {
    Source::checked(Some(lane), active).pick(value, 0, true)
}

pub(crate) fn receive(address: &[Bits], value: &[Bits], active: &[Bits], lane: usize) -> Bits {
    let sends_here =
        |&from: &usize| active[from] != 0 && address[from] as usize / 4 % value.len() == lane;
    (0..value.len()).rfind(sends_here).map_or(0, |from| value[from])
}

/// A dword of a `transpose_lanes`. `row` and `place` have the first dword of every lane, then the
/// second, and so on.
pub(crate) fn transposed(
    bits: usize,
    rows: usize,
    row: &[Bits],
    active: &[Bits],
    place: usize,
) -> Bits {
    let (width, size, piece) = (active.len(), 1 << rows.count_ones(), piece_bits(bits));
    let (dword, lane) = (place / width, place % width);
    let (tile, start) = (deposited(lane / size, !rows), lane % size * bits);
    (0..32).step_by(piece).fold(0, |all, shift| {
        let (index, from) = ((32 * dword + shift) / bits, start + (32 * dword + shift) % bits);
        let fetched = fetch(&row[from / 32 * width..], active, tile | deposited(index, rows));
        all | (fetched >> (from % 32) & ((1 << piece) - 1)) << shift
    })
}

/// The size of the largest pieces of packed elements that never straddle two dwords.
pub fn piece_bits(element_bits: usize) -> usize {
    1 << element_bits.trailing_zeros()
}

/// The low bits of a number, moved to those bits of a lane's number that `places` has.
pub fn deposited(number: usize, places: usize) -> usize {
    let places = (0..6).filter(|place| places >> place & 1 != 0);
    places.zip(0..).fold(0, |all, (place, bit)| all | (number >> bit & 1) << place)
}

/// Whether a `dpp` op may have this control code.
pub fn is_dpp_control(control: u32) -> bool {
    matches!(control, 0..=0xff | 0x101..=0x10f | 0x111..=0x11f | 0x121..=0x130 | 0x134 | 0x138 | 0x13c)
        || matches!(control, 0x140..=0x143 | 0x150..=0x16f)
}

pub(crate) fn dpp(control: u32, rows: u32, banks: u32, lane: usize, active: &[Bits]) -> Source {
    if rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 == 0 {
        return Source::Disabled;
    }
    let (row, column, amount) = (lane & !15, lane % 16, control as usize % 16);
    let size = active.len();
    let source = match control {
        0..=0xff => Some(lane & !3 | (control as usize >> (lane % 4 * 2) & 3)),
        0x101..=0x10f => (column + amount < 16).then_some(lane + amount),
        0x111..=0x11f => column.checked_sub(amount).map(|column| row + column),
        0x121..=0x12f => Some(row + (column + 16 - amount) % 16),
        0x130 => Some(lane + 1),
        0x134 => Some((lane + 1) % size),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + size - 1) % size),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..=0x15f => Some(row + amount),
        _ => Some(lane ^ amount),
    };
    Source::checked(source, active)
}

pub(crate) fn swizzle_source(pattern: u32, lane: usize) -> usize {
    let pattern = pattern as usize;
    if pattern & 0x8000 != 0 {
        return lane & !3 | (pattern >> (lane % 4 * 2) & 3);
    }
    lane & !31 | ((lane & pattern | pattern >> 5) ^ pattern >> 10) & 31
}

pub(crate) fn row_source(
    across: bool,
    fetch_idle: bool,
    selectors: Bits,
    lane: usize,
    active: &[Bits],
) -> Source {
    let row = (lane & !15) ^ if across { 16 } else { 0 };
    let source = row + (selectors >> (lane % 16 * 4) & 15) as usize;
    if fetch_idle && source < active.len() {
        Source::Lane(source)
    } else {
        Source::checked(Some(source), active)
    }
}
