//! Integer arithmetic of the vector unit.

use unkern_ir::{Build, Emit, Op, Space, Type, Value};

use super::arithmetic::Format;
use super::lifter::Lifter;
use super::operands::SOURCES;
use crate::{Field, Generation, Instruction};

/// Selectors of `v_perm_b32`: those below the first are bytes, those above the second give 0xff.
const FIRST_SIGN_SELECTOR: u32 = 8;
const ZERO_SELECTOR: u32 = 12;

impl Lifter<'_> {
    pub fn integer(
        &mut self,
        instruction: &Instruction,
        stem: &str,
        format: Format,
    ) -> Option<Value> {
        let Format { ty, signed } = format;
        Some(match stem {
            "mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" => {
                self.source(instruction, 0, ty)?
            }
            "movrels" | "movreld" | "movrelsd" | "movrelsd_2" => {
                self.index_by_m0(stem)?;
                self.source(instruction, 0, ty)?
            }
            "not" | "bfrev" | "ffbl" | "ffbh" => {
                let a = self.source(instruction, 0, ty)?;
                match stem {
                    "not" => self.not(a),
                    "bfrev" => self.reverse_bits(a),
                    _ if signed => self.first_unlike_sign(a),
                    _ => self.first_bit(a, stem == "ffbh"),
                }
            }
            "cndmask" => {
                let (no, yes) =
                    (self.choice(instruction, 0, ty)?, self.choice(instruction, 1, ty)?);
                let condition = self.mask_source(instruction)?;
                self.select(condition, yes, no)
            }
            "lshlrev" | "lshrrev" | "ashrrev" | "lshl" | "lshr" | "ashr" => {
                let place = usize::from(stem.ends_with("rev"));
                let count =
                    self.source(instruction, 1 - place, Type::integer(ty.bits().min(32)))?;
                let (count, value) =
                    (self.resize(Type::I32, count), self.source(instruction, place, ty)?);
                if stem.starts_with("lshl") {
                    self.shl(value, count)
                } else {
                    self.shr(signed, value, count)
                }
            }
            "lshl_add" if ty == Type::I64 => {
                let (value, addend) =
                    (self.source(instruction, 0, ty)?, self.source(instruction, 2, ty)?);
                let count = self.source(instruction, 1, Type::I32)?;
                let count = self.and_with(count, 7);
                let scaled =
                    if self.known(count) == Some(0) { value } else { self.shl(value, count) };
                self.add(scaled, addend)
            }
            "add_co" | "sub_co" | "subrev_co" | "addc" | "subb" | "subbrev" => {
                self.sum_with_carry(instruction, stem)?
            }
            "mad" => self.product(instruction, format, ty, true)?,
            "mad_u32" | "mad_i32" => self.product(instruction, format, Type::I32, true)?,
            "mad_u64" | "mad_i64" => self.wide_multiply_add(instruction, signed)?,
            "mad_nc_u64" | "mad_nc_i64" => {
                let [a, b] = self.factors(instruction, format, Type::I64)?;
                let (product, addend) = (self.mul(a, b), self.source(instruction, 2, Type::I64)?);
                self.add(product, addend)
            }
            "bitop2" => self.by_truth_table(instruction, 2, ty)?,
            "bitop3" => self.by_truth_table(instruction, 3, ty)?,
            "ashr_pk_i8" | "ashr_pk_u8" => {
                let [low, high, count] = self.sources(instruction, ty)?;
                let [low, high] = [low, high].map(|source| {
                    let lowered = self.ashr(source, count);
                    self.saturate(true, lowered, Format::integer(8, stem.ends_with("i8")))
                });
                self.join(low, high)
            }
            "prng" => {
                let state = self.source(instruction, 0, ty)?;
                let (raised, sign) = (self.shl_by(state, 1), self.shr_by(true, state, 31));
                let taps = self.and_with(sign, 197);
                self.xor(raised, taps)
            }
            "sad" if ty == Type::I16 => self.sum_of_differences(instruction, 16, false, 0)?,
            "sad" => self.sum_of_differences(instruction, 32, false, 0)?,
            "sat_pk_u8" => {
                let dword = self.source(instruction, 0, Type::I32)?;
                let [low, high] = [0, 1].map(|index| {
                    let half = self.piece(dword, Type::I16, index);
                    self.saturate(true, half, Format::integer(8, false))
                });
                let both = self.join(low, high);
                let is_half = self.target.generation() >= Generation::Gfx11;
                if is_half { both } else { self.zext(Type::I32, both) }
            }
            "min" | "max" | "min3" | "max3" | "med3" | "minmax" | "maxmin" => {
                self.extremum(instruction, stem, format)?
            }
            _ if instruction.operand(SOURCES[2]).is_some() => {
                self.ternary(instruction, stem, format)?
            }
            _ => self.binary(instruction, stem, format)?,
        })
    }

    /// A source of `v_cndmask`, which may have a float's modifiers.
    fn choice(&mut self, instruction: &Instruction, place: usize, ty: Type) -> Option<Value> {
        let modifiers = instruction.modifiers(SOURCES[place]);
        let ty = if modifiers.neg || modifiers.abs { Type::float(ty.bits()) } else { ty };
        let value = self.source(instruction, place, ty)?;
        Some(self.bits_of(value))
    }

    /// On gfx125x, a generic address of private memory is a base, an offset, and the lane's number
    /// in the highest bits. The IR's aperture stands for both the base and the lane.
    fn flat_private(&mut self, base: Value, place: Value) -> Option<Value> {
        let function = &self.function;
        let &[low, aperture] = function.operands_of(Op::Join, base)? else { return None };
        let is_private = function.producer(aperture)?.0 == Op::Aperture { space: Space::Private };
        (is_private && function.as_constant(low) == Some(0) && self.is_gfx1250()).then_some(())?;
        let [offset, high] = match function.operands_of(Op::Join, place) {
            Some(&[offset, high]) => [offset, high],
            _ => [self.trunc(Type::I32, place), self.high(place)],
        };
        let all = self.word(u32::MAX);
        let lane = self.count_below(0, all);
        let own = self.shl_by(lane, 20);
        let distance = self.sub(high, own);
        let high = self.add(aperture, distance);
        Some(self.join(offset, high))
    }

    fn binary(&mut self, instruction: &Instruction, stem: &str, format: Format) -> Option<Value> {
        let [a, b] = self.sources(instruction, format.ty)?;
        Some(match stem {
            "add_nc"
                if let Some(pointer) =
                    self.flat_private(a, b).or_else(|| self.flat_private(b, a)) =>
            {
                pointer
            }
            "add" | "add_nc" => self.sum(instruction, format.signed, a, b),
            "sub" | "sub_nc" => self.difference(instruction, format.signed, a, b),
            "subrev" => self.difference(instruction, format.signed, b, a),
            "mul" | "mul_lo" => self.mul(a, b),
            "mul_hi" if format.signed => self.smul_high(a, b),
            "mul_hi" => self.umul_high(a, b),
            "and" => self.and(a, b),
            "or" => self.or(a, b),
            "xor" => self.xor(a, b),
            "xnor" => {
                let differing = self.xor(a, b);
                self.not(differing)
            }
            "bfm" => {
                let ones = self.low_ones(format.ty, a);
                self.shl(ones, b)
            }
            "bcnt_u32" | "mbcnt_lo_u32" | "mbcnt_hi_u32" => {
                let count = match stem {
                    "bcnt_u32" => self.popcount(a),
                    "mbcnt_lo_u32" => self.count_below(0, a),
                    _ => self.count_below(32, a),
                };
                self.add(count, b)
            }
            _ => return None,
        })
    }

    fn ternary(&mut self, instruction: &Instruction, stem: &str, format: Format) -> Option<Value> {
        type Binary<'a> = fn(&mut Lifter<'a>, Value, Value) -> Value;
        let [a, b, c] = self.sources(instruction, format.ty)?;
        let (first, second): (Binary, Binary) = match stem {
            "add3" => (Self::add, Self::add),
            "or3" => (Self::or, Self::or),
            "xor3" => (Self::xor, Self::xor),
            "and_or" => (Self::and, Self::or),
            "lshl_or" => (Self::shl, Self::or),
            "lshl_add" => (Self::shl, Self::add),
            "add_lshl" => (Self::add, Self::shl),
            "xad" => (Self::xor, Self::add),
            "add_max" | "add_min" => {
                let sum = if format.signed { self.sadd_sat(a, b) } else { self.uadd_sat(a, b) };
                return Some(if stem == "add_max" {
                    self.most(format, sum, c)
                } else {
                    self.least(format, sum, c)
                });
            }
            "alignbit" => return Some(self.funnel_right(a, b, c)),
            "alignbyte" => {
                let count = self.shl_by(c, 3);
                return Some(self.funnel_right(a, b, count));
            }
            "bfe" => {
                let width = self.and_with(c, 31);
                return Some(self.field(format.signed, a, b, width));
            }
            "bfi" => {
                let others = self.not(a);
                let (inserted, kept) = (self.and(a, b), self.and(others, c));
                return Some(self.or(inserted, kept));
            }
            _ => return None,
        };
        let inner = first(self, a, b);
        Some(second(self, inner, c))
    }

    fn sum(&mut self, instruction: &Instruction, signed: bool, a: Value, b: Value) -> Value {
        match (self.saturates(instruction), signed) {
            (false, _) => self.add(a, b),
            (true, true) => self.sadd_sat(a, b),
            (true, false) => self.uadd_sat(a, b),
        }
    }

    fn difference(&mut self, instruction: &Instruction, signed: bool, a: Value, b: Value) -> Value {
        match (self.saturates(instruction), signed) {
            (false, _) => self.sub(a, b),
            (true, true) => self.ssub_sat(a, b),
            (true, false) => self.usub_sat(a, b),
        }
    }

    fn sum_with_carry(&mut self, instruction: &Instruction, stem: &str) -> Option<Value> {
        let [a, b] = self.sources(instruction, Type::I32)?;
        let (a, b) = if stem.contains("rev") { (b, a) } else { (a, b) };
        let (adds, takes_carry) = (stem.starts_with("add"), !stem.ends_with("_co"));
        let carry = if takes_carry { self.mask_source(instruction)? } else { self.boolean(false) };
        let (result, carry) =
            if adds { self.add_carry_with(a, b, carry) } else { self.sub_borrow_with(a, b, carry) };
        self.write_mask(instruction, carry)?;
        if !self.saturates(instruction) {
            return Some(result);
        }
        if takes_carry {
            let limit = self.word(if adds { u32::MAX } else { 0 });
            return Some(self.select(carry, limit, result));
        }
        Some(if adds { self.uadd_sat(a, b) } else { self.usub_sat(a, b) })
    }

    /// Two factors of a format, which may have 24 bits, extended to `ty`.
    fn factors(
        &mut self,
        instruction: &Instruction,
        format: Format,
        ty: Type,
    ) -> Option<[Value; 2]> {
        let bits = format.ty.bits();
        let sources = self.sources(instruction, Type::integer(bits.next_power_of_two()))?;
        Some(sources.map(|source| {
            let factor = self.field_at(format.signed, source, 0, bits);
            self.extend(format.signed, ty, factor)
        }))
    }

    fn product(
        &mut self,
        instruction: &Instruction,
        format: Format,
        ty: Type,
        adds: bool,
    ) -> Option<Value> {
        let saturates = self.saturates(instruction);
        let working = if saturates { ty.double() } else { ty };
        let [a, b] = self.factors(instruction, format, working)?;
        let mut result = self.mul(a, b);
        if adds {
            let addend = self.source(instruction, 2, ty)?;
            let addend = self.extend(format.signed, working, addend);
            result = self.add(result, addend);
        }
        Some(if saturates {
            self.saturate(format.signed, result, Format { ty, ..format })
        } else {
            result
        })
    }

    fn wide_multiply_add(&mut self, instruction: &Instruction, signed: bool) -> Option<Value> {
        let [a, b] = self.factors(instruction, Format::integer(32, signed), Type::I64)?;
        let (product, addend) = (self.mul(a, b), self.source(instruction, 2, Type::I64)?);
        let sum = self.add(product, addend);
        // The mask gets bit 64 of the exact sum.
        let top = if signed {
            let zero = self.like(sum, 0);
            let negated = self.sub(zero, product);
            self.slt(addend, negated)
        } else {
            self.ult(sum, addend)
        };
        self.write_mask(instruction, top)?;
        Some(sum)
    }

    /// Operations on bytes and on 24-bit numbers.
    pub fn narrow_integer(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let format = Format::integer(24, name.ends_with("i24"));
        match name {
            "mul_i32_i24" | "mul_u32_u24" => self.product(instruction, format, Type::I32, false),
            "mad_i32_i24" | "mad_u32_u24" => self.product(instruction, format, Type::I32, true),
            "mul_hi_i32_i24" | "mul_hi_u32_u24" => {
                let [a, b] = self.factors(instruction, format, Type::I32)?;
                Some(if format.signed { self.smul_high(a, b) } else { self.umul_high(a, b) })
            }
            "sad_u8" => self.sum_of_differences(instruction, 8, false, 0),
            "sad_hi_u8" => self.sum_of_differences(instruction, 8, false, 16),
            "msad_u8" => self.sum_of_differences(instruction, 8, true, 0),
            "lerp_u8" => {
                let sources = self.sources::<3>(instruction, Type::I32)?;
                let bytes = [0, 8, 16, 24].map(|offset| {
                    let [a, b] =
                        [0, 1].map(|place| self.field_at(false, sources[place], offset, 8));
                    let (sum, rounding) =
                        (self.add(a, b), self.field_at(false, sources[2], offset, 1));
                    let sum = self.add(sum, rounding);
                    let mean = self.shr_by(false, sum, 1);
                    self.shl_by(mean, offset)
                });
                bytes.into_iter().reduce(|all, byte| self.or(all, byte))
            }
            _ => None,
        }
    }

    /// Four sums of differences, each over the first source moved on by one more byte.
    pub fn quad_differences(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let ty = if name.ends_with("u32_u8") { Type::I32 } else { Type::I16 };
        let bytes = self.source(instruction, 0, Type::I64)?;
        let (reference, addends) =
            (self.source(instruction, 1, Type::I32)?, instruction.register(Field::Src2)?);
        let mut sums = Vec::new();
        for index in 0..4 {
            let window = self.shr_by(false, bytes, 8 * index);
            let window = self.trunc(Type::I32, window);
            let total = self.differences(window, reference, 8, name.starts_with('m'))?;
            let addend = self.read_dword(addends, index * ty.bits() / 32, false)?;
            let (total, addend) =
                (self.resize(ty, total), self.piece(addend, ty, index % (32 / ty.bits())));
            sums.push(self.sum(instruction, false, total, addend));
        }
        if ty == Type::I16 {
            sums = sums.chunks(2).map(|pair| self.join(pair[0], pair[1])).collect();
        }
        self.write_dwords(instruction.register(Field::Vdst)?, &sums)
    }

    fn sum_of_differences(
        &mut self,
        instruction: &Instruction,
        width: u32,
        skips_zeros: bool,
        shift: u32,
    ) -> Option<Value> {
        let [a, b, addend] = self.sources(instruction, Type::I32)?;
        let total = self.differences(a, b, width, skips_zeros)?;
        let total = self.shl_by(total, shift);
        Some(self.sum(instruction, false, total, addend))
    }

    /// With `skips_zeros`, a piece counts for nothing where `b` is zero.
    fn differences(&mut self, a: Value, b: Value, width: u32, skips_zeros: bool) -> Option<Value> {
        let mut total = None;
        for offset in (0..32).step_by(width as usize) {
            let [a, b] = [a, b].map(|source| self.field_at(false, source, offset, width));
            let (larger, smaller) = (self.umax(a, b), self.umin(a, b));
            let mut distance = self.sub(larger, smaller);
            if skips_zeros {
                let is_zero = self.equals(b, 0);
                distance = self.select(is_zero, b, distance);
            }
            total = Some(total.map_or(distance, |total| self.add(total, distance)));
        }
        total
    }

    /// `v_perm_b32`. `known` is its selector, where an earlier block has set that.
    pub fn permute_bytes(
        &mut self,
        instruction: &Instruction,
        known: Option<u32>,
    ) -> Option<Value> {
        let [high, low, selectors] = self.sources(instruction, Type::I32)?;
        let Some(selectors) = self.known(selectors).or(known) else {
            let pair = self.join(low, high);
            let bytes = [0, 8, 16, 24].map(|offset| {
                let selector = self.field_at(false, selectors, offset, 8);
                let byte = self.selected_byte(pair, selector);
                self.shl_by(byte, offset)
            });
            return bytes.into_iter().reduce(|all, byte| self.or(all, byte));
        };
        let selectors = selectors.to_le_bytes().map(u32::from);
        let mut parts = Vec::new();
        let mut place = 0;
        while let Some(&selector) = selectors.get(place) {
            // Bytes that stay next to each other move together.
            let follows = |&step: &u32| {
                selectors.get(place + step as usize) == Some(&(selector + step))
                    && selector % 4 + step < 4
                    && selector < FIRST_SIGN_SELECTOR
            };
            let length = 1 + (1..4).take_while(follows).count() as u32;
            let part = match selector {
                0..FIRST_SIGN_SELECTOR => {
                    let source = if selector < 4 { low } else { high };
                    Some(self.field_at(false, source, selector % 4 * 8, length * 8))
                }
                FIRST_SIGN_SELECTOR..ZERO_SELECTOR => {
                    let source = if selector < 10 { low } else { high };
                    let sign = self.field_at(true, source, selector % 2 * 16 + 15, 1);
                    Some(self.and_with(sign, 0xff))
                }
                ZERO_SELECTOR => None,
                _ => Some(self.word(0xff)),
            };
            parts.extend(part.map(|part| self.shl_by(part, place as u32 * 8)));
            place += length as usize;
        }
        Some(
            parts
                .into_iter()
                .reduce(|all, part| self.or(all, part))
                .unwrap_or_else(|| self.word(0)),
        )
    }

    fn selected_byte(&mut self, pair: Value, selector: Value) -> Value {
        let offset = self.shl_by(selector, 3);
        let byte = self.lshr(pair, offset);
        let half_offset = self.shl_by(selector, 4);
        let sign_offset = self.plus(half_offset, 15);
        let sign = self.lshr(pair, sign_offset);
        let [byte, sign] = [byte, sign].map(|wide| self.low(wide));
        let sign = self.field_at(true, sign, 0, 1);
        let is_ones = self.differs(selector, ZERO_SELECTOR.into());
        let mut chosen = self.sext(Type::I32, is_ones);
        for (limit, value) in [(ZERO_SELECTOR, sign), (FIRST_SIGN_SELECTOR, byte)] {
            let limit = self.word(limit);
            let is_below = self.ult(selector, limit);
            chosen = self.select(is_below, value, chosen);
        }
        self.and_with(chosen, 0xff)
    }
}
