//! `decbin`, one step of H.264's arithmetic decoder. The tables are that standard's.

use unkern_ir::Op;

use super::code::Term;
use super::dsp::Site;

/// The range of the less probable symbol: four for each state.
const RANGES: [u8; 256] = [
    128, 176, 208, 240, 128, 167, 197, 227, 128, 158, 187, 216, 123, 150, 178, 205, 116, 142, 169,
    195, 111, 135, 160, 185, 105, 128, 152, 175, 100, 122, 144, 166, 95, 116, 137, 158, 90, 110,
    130, 150, 85, 104, 123, 142, 81, 99, 117, 135, 77, 94, 111, 128, 73, 89, 105, 122, 69, 85, 100,
    116, 66, 80, 95, 110, 62, 76, 90, 104, 59, 72, 86, 99, 56, 69, 81, 94, 53, 65, 77, 89, 51, 62,
    73, 85, 48, 59, 69, 80, 46, 56, 66, 76, 43, 53, 63, 72, 41, 50, 59, 69, 39, 48, 56, 65, 37, 45,
    54, 62, 35, 43, 51, 59, 33, 41, 48, 56, 32, 39, 46, 53, 30, 37, 43, 50, 29, 35, 41, 48, 27, 33,
    39, 45, 26, 31, 37, 43, 24, 30, 35, 41, 23, 28, 33, 39, 22, 27, 32, 37, 21, 26, 30, 35, 20, 24,
    29, 33, 19, 23, 27, 31, 18, 22, 26, 30, 17, 21, 25, 28, 16, 20, 23, 27, 15, 19, 22, 25, 14, 18,
    21, 24, 14, 17, 20, 23, 13, 16, 19, 22, 12, 15, 18, 21, 12, 14, 17, 20, 11, 14, 16, 19, 11, 13,
    15, 18, 10, 12, 15, 17, 10, 12, 14, 16, 9, 11, 13, 15, 9, 11, 12, 14, 8, 10, 12, 14, 8, 9, 11,
    13, 7, 9, 11, 12, 7, 9, 10, 12, 7, 8, 10, 11, 6, 8, 9, 11, 6, 7, 9, 10, 6, 7, 8, 9, 2, 2, 2, 2,
];

/// The state after the less probable symbol.
const NEXT_STATES: [u8; 64] = [
    0, 0, 1, 2, 2, 4, 4, 5, 6, 7, 8, 9, 9, 11, 11, 12, 13, 13, 15, 15, 16, 16, 18, 18, 19, 19, 21,
    21, 22, 22, 23, 24, 24, 25, 26, 26, 27, 27, 28, 29, 29, 30, 30, 30, 31, 32, 32, 33, 33, 33, 34,
    34, 35, 35, 35, 36, 36, 36, 37, 37, 37, 38, 38, 63,
];

/// A table's byte, with no memory to hold the table.
pub(super) fn look_up<'c>(table: &[u8], index: Term<'c>) -> Term<'c> {
    let rows = (0..).zip(table.as_chunks().0);
    let row = rows.fold(index.code.long(0), |rest, (number, bytes)| {
        index.lshr(3).eq(number as i64).select(rest.like(i64::from_le_bytes(*bytes)), rest)
    });
    row.lshr(index * 8).zx(32) & 0xff
}

pub(super) fn compute<'c>(site: &Site<'c>) -> Option<Term<'c>> {
    let ("decbin", &[coder, context]) = (site.name, &site.arguments[..]) else { return None };
    let (state, likely) = (context.high() & 63, context.high().lshr(8) & 1);
    let [range, offset] = [coder.zx(32), coder.high()].map(|it| it.shift(Op::Shl, context.zx(32)));
    let unlikely_range = look_up(&RANGES, state * 4 + (range.lshr(29) & 3)) << 23;
    let likely_range = (range & 0xff80_0000) - unlikely_range;
    let is_likely = offset.below(likely_range);
    site.predicate.set(Some(is_likely.select(likely, likely ^ 1)));
    let kept = (state + state.lt(62).zx(32)) | likely << 8 | likely_range;
    let changed =
        look_up(&NEXT_STATES, state) | (likely ^ state.eq(0).zx(32)) << 8 | unlikely_range;
    Some(is_likely.select(kept.join(offset), changed.join(offset - likely_range)))
}
