//! The scalar operations that C lacks: saturation, lanes, bit fields and shifts both ways.
//!
//! Lanes are computed exactly, in 64 bits, and then packed.

use std::cell::Cell;

use smallvec::SmallVec;
use unkern_ir::Op;

use super::code::{Code, Term, sum};
use super::plain::relate;
use super::syntax::{self, Assign};
use super::{cabac, float, multiply};

/// An operation with its operands.
pub(super) struct Site<'c> {
    pub code: &'c Code,
    pub name: &'static str,
    pub modifiers: &'static str,
    /// In the order of the syntax. A half has 16 bits, and a predicate is a word.
    pub arguments: SmallVec<[Term<'c>; 3]>,
    /// A letter for each: `R`, `P` for a pair, `p`, `h` for a half, or `I`.
    pub kinds: String,
    /// The result's former value, if the instruction reads it.
    pub old: Option<Term<'c>>,
    pub assign: Assign,
    pub is_conjugate: bool,
    /// The result's width.
    pub bits: u32,
    /// Whether something has saturated.
    pub overflow: Cell<Option<Term<'c>>>,
    /// A second result, which goes to a predicate.
    pub predicate: Cell<Option<Term<'c>>>,
}

/// The width and signedness that a name's ending gives its lanes.
pub(super) fn lane_type(suffix: &str) -> Option<(u32, bool)> {
    let place = ["b", "h", "w"].iter().position(|&it| it == suffix.trim_start_matches('u'))?;
    Some((8 << place, !suffix.starts_with('u')))
}

/// Shifts by a count from -64 to 63. A negative one goes the other way.
pub(super) fn shift_both_ways<'c>(
    value: Term<'c>,
    count: Term<'c>,
    is_left: bool,
    is_signed: bool,
) -> Term<'c> {
    let right = if is_signed { Op::Ashr } else { Op::Lshr };
    let (forth, back) = if is_left { (Op::Shl, right) } else { (right, Op::Shl) };
    count.lt(0).select(value.shift(back, !count).shift(back, 1), value.shift(forth, count))
}

/// The bits at the top that equal the sign bit.
pub(super) fn leading_bits(value: Term) -> Term {
    (value ^ value >> i64::from(value.bits() - 1)).unary(Op::Clz)
}

/// `count` is less than 64.
fn low_ones(count: Term) -> Term {
    (count.code.long(1) << count) - 1
}

/// Shifts right, and rounds to the nearest, or at a tie to the even one.
fn convergent<'c>(value: Term<'c>, count: Term<'c>) -> Term<'c> {
    let (kept, below) = (value >> count, count - 1);
    let is_up = (value >> below).has(1) & ((value & low_ones(below)).ne(0) | kept.has(1));
    count.eq(0).select(value, kept + is_up.zx(64))
}

impl<'c> Site<'c> {
    pub fn has(&self, modifier: &str) -> bool {
        syntax::has(self.modifiers, modifier)
    }

    pub fn note_overflow(&self, happened: Term<'c>) {
        self.overflow.set(Some(self.overflow.get().map_or(happened, |before| before | happened)));
    }

    pub fn saturate(&self, value: Term<'c>, bits: u32, is_signed: bool) -> Term<'c> {
        let clamped = value.clamp(bits, is_signed);
        self.note_overflow(clamped.ne(value));
        clamped
    }

    /// Saturates if the syntax says so.
    pub fn limit(&self, value: Term<'c>, bits: u32, is_signed: bool) -> Term<'c> {
        if self.has("sat") { self.saturate(value, bits, is_signed) } else { value }
    }

    /// Fills the result with lanes.
    pub fn lanes(&self, bits: u32, lane: impl FnMut(u32) -> Term<'c>) -> Term<'c> {
        self.code.pack(self.bits, bits, (0..self.bits / bits).map(lane))
    }

    /// Joins a lane with that of the old result, if the instruction accumulates.
    pub fn accumulate(&self, index: u32, bits: u32, value: Term<'c>) -> Term<'c> {
        self.old.map_or(value, |old| self.assign.apply(old.lane(index, bits, true), value))
    }

    /// The last operand as a shift count.
    fn count(&self) -> Term<'c> {
        let count = self.arguments[self.arguments.len() - 1];
        if self.kinds.ends_with('I') { count } else { count.signed_low(7) }
    }

    pub fn compute(&self) -> Option<Term<'c>> {
        let families = [
            Self::whole,
            Self::shifts,
            Self::bit_fields,
            Self::lanewise,
            Self::moves,
            Self::reductions,
        ];
        let others = || {
            multiply::compute(self)
                .or_else(|| float::compute(self))
                .or_else(|| cabac::compute(self))
        };
        let result = families.iter().find_map(|family| family(self)).or_else(others)?;
        Some(if result.ty().is_bool() { result } else { result.zx(self.bits) })
    }

    fn saturating_sum(&self, a: Term<'c>, b: Term<'c>) -> Term<'c> {
        let limited = a.binary(Op::SaddSat, b);
        self.note_overflow(limited.ne(a + b));
        limited
    }

    /// Arithmetic on whole registers.
    fn whole(&self) -> Option<Term<'c>> {
        let (a, b) = (self.arguments[0], self.arguments.get(1).copied());
        let (wide, word) = (a.sx(64), |it: Term<'c>, index| it.lane(index, 32, false));
        let chosen = u32::from(self.has("hi"));
        Some(match self.name {
            "add" | "sub" if self.has("carry") => {
                let b = if self.name == "add" { b? } else { !b? };
                let (partial, carry) = (a + b, self.arguments[2].zx(64) & 1);
                self.predicate.set(Some(partial.below(a) | (partial + carry).below(partial)));
                partial + carry
            }
            "add" if a.bits() == 64 => self.saturating_sum(a, b?),
            "add" | "sub" => {
                let exact = if self.name == "add" { wide + b?.sx(64) } else { wide - b?.sx(64) };
                let limited = self.limit(exact, a.bits(), true).sx(a.bits()).sx(32);
                if self.has("<<16") { limited << 16 } else { limited }
            }
            "abs" => self.limit(wide.abs(), 32, true),
            "neg" => self.limit(-wide, 32, true),
            "sat" => self.saturate(a, 32, true),
            "satb" | "satub" | "sath" | "satuh" => {
                let (bits, is_signed) = lane_type(&self.name[3..])?;
                self.saturate(wide, bits, is_signed)
            }
            "round" if b.is_none() => self.saturating_sum(a, a.like(1 << 31)).high(),
            "round" => self.limit(wide + ((wide.like(1) << (b? & 31)) >> 1), 32, true) >> (b? & 31),
            "cround" => convergent(wide, b? & i64::from(a.bits() - 1)),
            "clip" | "vclip" => {
                let limit = self.code.long(1) << b?;
                self.lanes(32, |index| a.lane(index, 32, true).max(-limit).min(limit - 1))
            }
            "modwrap" => a.lt(0).select(a + b?, a.below(b?).select(a, a - b?)),
            "boundscheck" => {
                !word(a, chosen).below(word(b?, 0)) & word(a, chosen).below(word(b?, 1))
            }
            "tlbmatch" => {
                let mask = a.like(-1).zx(32) << (a.zx(32).unary(Op::Ctz).min(6) * 2) & 0x07ff_ffff;
                a.lt(0) & ((a.high() ^ b?) & mask).eq(0)
            }
            "fastcorner9" => {
                let ring = (a << 8 | b?) * 0x1_0001;
                (0..8).fold(ring, |run, _| run & run.lshr(1)).ne(0)
            }
            "vitpack" => a & 0x55 | b? & 0xaa,
            _ => return None,
        })
    }

    fn shifts(&self) -> Option<Term<'c>> {
        let (name, a) = (self.name.trim_start_matches('v'), self.arguments[0]);
        let (kind, suffix) =
            name.split_at_checked(3).filter(|it| ["asl", "asr", "lsl", "lsr"].contains(&it.0))?;
        let (is_left, is_signed, count) =
            (kind.ends_with('l'), kind.starts_with('a'), self.count());
        let bits = if suffix.is_empty() { a.bits() } else { lane_type(&suffix[..1])?.0 };
        let shifted = |index: u32| {
            let lane = a.lane(index, bits, is_signed);
            // Beyond 32 places, anything but zero has overflowed already.
            let count = if self.has("sat") { count.max(-32).min(32) } else { count };
            let exact = match self.kinds.ends_with('I') {
                true if is_left => lane << count,
                true if is_signed => lane >> count,
                true => lane.lshr(count),
                false => shift_both_ways(lane, count, is_left, is_signed),
            };
            if self.has("rnd") || self.has("raw") { (exact >> 1) + (exact & 1) } else { exact }
        };
        Some(match suffix {
            "" => self.limit(shifted(0), 32, true),
            "hub" => self.lanes(8, |index| self.saturate(shifted(index), 8, false)),
            _ => self.lanes(bits * self.bits / 64, shifted),
        })
    }

    fn bit_fields(&self) -> Option<Term<'c>> {
        let (a, b, code) = (self.arguments[0], self.arguments.get(1).copied(), self.code);
        let bit = || shift_both_ways(code.long(1), self.count(), true, false).zx(32);
        let parity = || Some((a & b?).unary(Op::Popcount) & 1);
        let field = || Some((b?.high() & 63, b?.zx(32).signed_low(7)));
        let inserted = |bits: Term<'c>, width, offset: Term<'c>| {
            let mask = low_ones(width) << offset;
            Some(self.old?.zx(64) & !mask | bits.zx(64) << offset & mask)
        };
        // Swaps the middle quarters of each group of `4 * step` bits.
        let shuffle = |all: Term<'c>, (step, mask): (i64, i64)| {
            let differing = (all ^ all.lshr(step)) & mask;
            all ^ differing ^ differing << step
        };
        let steps = [
            (1, 0x2222_2222_2222_2222),
            (2, 0x0c0c_0c0c_0c0c_0c0c),
            (4, 0x00f0_00f0_00f0_00f0),
            (8, 0x0000_ff00_0000_ff00),
            (16, 0xffff_0000),
        ];
        Some(match self.name {
            "setbit" => a | bit(),
            "clrbit" => a & !bit(),
            "togglebit" => a ^ bit(),
            "tstbit" => (a & bit()).ne(0),
            "bitsplit" => (a & low_ones(b? & 31).zx(32)).join(a.lshr(b?)),
            "clb" => leading_bits(a),
            "normamt" => a.eq(0).select(a, leading_bits(a) - 1),
            "parity" => parity()?,
            "lfs" => a.lshr(1) | parity()? << 63,
            "deinterleave" => steps.into_iter().fold(a, shuffle),
            "interleave" => steps.into_iter().rev().fold(a, shuffle),
            "extractu" | "extract" => {
                let (width, offset) = field()?;
                let bits = shift_both_ways(a.zx(64), offset, false, false) & low_ones(width);
                let sign = (code.long(1) << width).lshr(1);
                if self.name == "extract" { (bits ^ sign) - sign } else { bits }
            }
            "insert" => {
                let (width, offset) = field()?;
                offset.lt(0).select(code.long(0), inserted(a, width, offset)?)
            }
            name => {
                let scale = "bhwd".find(name.strip_prefix("tableidx")?)? as i64;
                let bits = shift_both_ways(a.zx(64), self.arguments[2] + scale, false, false);
                inserted(bits, b?, code.word(scale as u32))?
            }
        })
    }

    /// One operation on each lane.
    fn lanewise(&self) -> Option<Term<'c>> {
        let (a, b, code) = (self.arguments[0], self.arguments.get(1).copied(), self.code);
        if let Some((width, relation)) =
            self.name.strip_prefix("vcmp").and_then(|it| it.split_once('.'))
        {
            let (bits, is_signed, b) = (lane_type(width)?.0, relation != "gtu", b?);
            let other = |index| match self.kinds.ends_with('I') {
                true if bits == 8 && relation == "eq" => b.lane(0, 8, true),
                true => b.resize(64, is_signed),
                false => b.lane(index, bits, is_signed),
            };
            let holds = |index: u32| relate(relation, a.lane(index, bits, is_signed), other(index));
            let own = |index: u32| {
                holds(index).select(code.word(((1 << (bits / 8)) - 1) << (index * bits / 8)), 0)
            };
            return Some(sum((0..64 / bits).map(own)));
        }
        let stems = [
            "vabsdiff", "vabs", "vadd", "vsub", "vavg", "vnavg", "vmax", "vmin", "vxaddsub",
            "vxsubadd",
        ];
        let (stem, (bits, is_signed)) = stems
            .iter()
            .find_map(|&stem| Some((stem, lane_type(self.name.strip_prefix(stem)?)?)))?;
        if self.name == "vminub" {
            let is_above = |index| a.lane(index, 8, false).gt(b.unwrap_or(a).lane(index, 8, false));
            self.predicate.set(Some(sum((0..8).map(|it| is_above(it).zx(32) << i64::from(it)))));
        }
        let halve = |exact: Term<'c>| match () {
            () if self.has("rnd") => (exact + 1) >> 1,
            () if self.has("crnd") => (exact + (exact >> 1 & exact & 1)) >> 1,
            () => exact >> 1,
        };
        Some(self.lanes(bits, |index| {
            let partner = if stem.starts_with("vx") { index ^ 1 } else { index };
            let (x, y) =
                (a.lane(index, bits, is_signed), b.unwrap_or(a).lane(partner, bits, is_signed));
            let exact = match stem {
                "vabsdiff" => (x - y).abs(),
                "vabs" => x.abs(),
                "vadd" => x + y,
                "vsub" => x - y,
                "vavg" => halve(x + y),
                "vnavg" => halve(x - y),
                "vmax" => x.max(y),
                "vmin" => x.min(y),
                _ => {
                    let exact =
                        if (stem == "vxaddsub") == (index % 2 == 0) { x + y } else { x - y };
                    if self.has("rnd") { halve(exact) } else { exact }
                }
            };
            self.limit(exact, bits, is_signed)
        }))
    }

    /// Operations that move lanes, or change their width.
    fn moves(&self) -> Option<Term<'c>> {
        let (a, code) = (self.arguments[0], self.code);
        let b = self.arguments.get(1).copied().unwrap_or(a);
        let half = |index| a.lane(index, 16, true);
        let negated =
            |lane: Term<'c>, when: Term<'c>| self.saturate(when.select(-lane, lane), 16, true);
        let bytes = |predicate: Term<'c>| self.lanes(8, |index| predicate.has(1 << index).sx(8));
        let (is_odd, moved) = (u32::from(self.name.contains('o')), || (self.arguments[2] & 7) * 8);
        let own_bits = if self.name.ends_with('b') { 8 } else { 16 };
        Some(match self.name {
            "swiz" => self.lanes(8, |index| a.lane(3 - index, 8, false)),
            "mask" => bytes(a),
            "vmux" => b & bytes(a) | self.arguments[2] & !bytes(a),
            "valignb" => b.lshr(moved()) | (a << (moved() ^ 63)) << 1,
            "vspliceb" => b << moved() | a & low_ones(moved()),
            "packhl" => {
                self.lanes(16, |index| [b, a][index as usize % 2].lane(index / 2, 16, false))
            }
            "shuffeb" | "shuffeh" | "shuffob" | "shuffoh" => self.lanes(own_bits, |index| {
                [b, a][index as usize % 2].lane(index & !1 | is_odd, own_bits, false)
            }),
            "vtrunehb" | "vtrunohb" | "vtrunewh" | "vtrunowh" => self.lanes(own_bits, |index| {
                let (source, count) = (2 * index + is_odd, 64 / own_bits);
                [b, a][(source / count) as usize].lane(source % count, own_bits, false)
            }),
            "vsplatb" | "vsplath" => self.lanes(own_bits, |_| a),
            "vsxtbh" | "vzxtbh" | "vsxthw" | "vzxthw" => {
                let bits = lane_type(&self.name[4..5])?.0;
                self.lanes(2 * bits, |index| a.lane(index, bits, self.name.starts_with("vs")))
            }
            "vsathb" | "vsathub" | "vsatwh" | "vsatwuh" => {
                let (from, (to, is_signed)) =
                    (lane_type(&self.name[4..5])?.0, lane_type(&self.name[5..])?);
                let lanes = (0..a.bits() / from)
                    .map(|index| self.saturate(a.lane(index, from, true), to, is_signed));
                code.pack(self.bits, if self.bits == 64 { from } else { to }, lanes)
            }
            "vaddhub" => self
                .lanes(8, |index| self.saturate(half(index) + b.lane(index, 16, true), 8, false)),
            "vrndwh" => {
                self.lanes(16, |index| self.limit(a.lane(index, 32, true) + 0x8000, 32, true) >> 16)
            }
            "vconj" => self.lanes(16, |index| negated(half(index), code.truth(index % 2 == 1))),
            "vcnegh" => self.lanes(16, |index| negated(half(index), b.has(1 << index))),
            "vcrotate" => self.lanes(16, |index| {
                let (lane, is_negated) =
                    rotated([half(index & 2), half(index | 1)], b >> i64::from(index & 2), index);
                negated(lane, is_negated)
            }),
            "vacsh" => {
                let mut decisions = code.word(0);
                let old = self.old?;
                let result = self.lanes(16, |index| {
                    let step = b.lane(index, 16, true);
                    let (stay, come) = (old.lane(index, 16, true) + step, half(index) - step);
                    decisions = decisions | stay.gt(come).select(code.word(3 << (2 * index)), 0);
                    self.saturate(stay.max(come), 16, true)
                });
                self.predicate.set(Some(decisions));
                result
            }
            _ => return None,
        })
    }

    /// Operations across lanes.
    fn reductions(&self) -> Option<Term<'c>> {
        let (a, b) = (self.arguments[0], *self.arguments.get(1)?);
        Some(match self.name {
            "vraddub" | "vrsadub" => self.lanes(32, |word| {
                let each = |index| {
                    let (x, y) = (a.lane(index, 8, false), b.lane(index, 8, false));
                    if self.name == "vraddub" { x + y } else { (x - y).abs() }
                };
                self.accumulate(word, 32, sum((4 * word..4 * word + 4).map(each)))
            }),
            "vraddh" | "vradduh" => sum((0..8).map(|index| {
                [a, b][index as usize / 4].lane(index % 4, 16, self.name == "vraddh")
            })),
            "vrcnegh" => {
                let each = |index: u32| {
                    b.has(1 << index).select(-a.lane(index, 16, true), a.lane(index, 16, true))
                };
                self.old? + sum((0..4).map(each))
            }
            "vrcrotate" => self.lanes(32, |part| {
                let each = |index: u32| {
                    let turns = b >> (self.arguments[2] * 8 + i64::from(2 * index));
                    let (lane, is_negated) =
                        rotated([0, 1].map(|it| a.lane(2 * index + it, 8, true)), turns, part);
                    is_negated.select(-lane, lane)
                };
                self.accumulate(part, 32, sum((0..4).map(each)))
            }),
            name => {
                let suffix = name.strip_prefix("vrmax").or(name.strip_prefix("vrmin"))?;
                let ((bits, is_signed), old) = (lane_type(suffix)?, self.old?);
                let (mut best, mut address) = (old.lane(0, bits, is_signed), old.high());
                for index in 0..64 / bits {
                    let lane = a.lane(index, bits, is_signed);
                    let wins =
                        if name.starts_with("vrmax") { lane.gt(best) } else { lane.lt(best) };
                    (best, address) = (
                        wins.select(lane, best),
                        wins.select(b | i64::from(index * bits / 8), address),
                    );
                }
                best.zx(32).join(address)
            }
        })
    }
}

/// The real or, for an odd `part`, the imaginary part of a complex number that is multiplied by
/// 1, -i, i or -1, as the low bits of `turns` say; and whether it is still to be negated.
fn rotated<'c>(number: [Term<'c>; 2], turns: Term<'c>, part: u32) -> (Term<'c>, Term<'c>) {
    let (own, is_swapped) = (part as usize % 2, turns.has(1) ^ turns.has(2));
    (is_swapped.select(number[1 - own], number[own]), turns.has(if own == 0 { 2 } else { 1 }))
}
