//! Instructions that move values between lanes or between registers.

use unkern_ir::{Build, Emit, Type, Value};

use super::lifter::Lifter;
use super::operands::number;
use super::variable::{self, VGPR};
use crate::{Encoding, Field, Generation, Instruction};

/// Patterns from here on are rotations and FFT steps.
const SWIZZLE_LIMIT: u32 = 0xc000;

impl Lifter<'_> {
    /// A register operand as all lanes have it.
    fn raw(&mut self, instruction: &Instruction, field: Field) -> Option<Value> {
        self.read_dword(instruction.register(field)?, 0, true)
    }

    pub fn lane_operation(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let destination = instruction.register(Field::Vdst)?;
        if let ("writelane_b32", [None, None, None, Some(index)]) = (name, self.operands.indices) {
            let [value, lane] = self.sources(instruction, Type::I32)?;
            return self.write_indexed_lane(destination, index, value, lane);
        }
        (self.operands.indices == [None; 4]).then_some(())?;
        let result = match name {
            "readfirstlane_b32" => {
                // With no lane active, it reads an idle one.
                let raw =
                    self.options.is_strict.then(|| self.raw(instruction, Field::Src0)).flatten();
                let (value, active) =
                    (raw.or_else(|| self.source_bits(instruction, 0, 32))?, self.exec());
                self.read_first_lane(value, active)
            }
            "readlane_b32" => {
                let value = self.raw(instruction, Field::Src0)?;
                let lane = self.source_bits(instruction, 1, 32)?;
                self.read_lane(value, lane)
            }
            "writelane_b32" => {
                let old = self.raw(instruction, Field::Vdst)?;
                let [value, lane] = self.sources(instruction, Type::I32)?;
                let written = self.write_lane(old, value, lane);
                self.stage_in_all_lanes(variable::of(destination, 0)?, written);
                return Some(());
            }
            "swap_b32" => {
                let other = instruction.register(Field::Src0)?;
                (variable::of(other, 0)? >= VGPR).then_some(())?;
                let old = self.read(destination)?;
                self.write(other, old)?;
                self.read(other)?
            }
            "swap_b16" => return self.swap_halves_of_registers(instruction),
            "permlane16_swap_b32" => return self.swap_rows(instruction, 16),
            "permlane32_swap_b32" => return self.swap_rows(instruction, 32),
            "permlane64_b32" if self.target.wave_size() == 32 => return Some(()),
            "permlane64_b32" => {
                let (value, all) = (self.raw(instruction, Field::Src0)?, self.boolean(true));
                self.swap_halves(value, all)
            }
            "permlane16_b32" | "permlanex16_b32" | "permlane16_var_b32" | "permlanex16_var_b32" => {
                self.permute_in_rows(instruction, name)?
            }
            _ => self.permute_in_groups(instruction, name.strip_prefix("permlane_")?)?,
        };
        self.write(destination, result)
    }

    fn swap_halves_of_registers(&mut self, instruction: &Instruction) -> Option<()> {
        let (first, second) =
            (instruction.register(Field::Vdst)?, instruction.register(Field::Src0)?);
        (variable::of(second, 0)? >= VGPR).then_some(())?;
        let places = [instruction.writes_high_half(), instruction.modifiers(Field::Src0).op_sel];
        let (a, b) = (self.read(first)?, self.read(second)?);
        let [given, taken] = [(a, places[0]), (b, places[1])]
            .map(|(dword, is_high)| self.piece(dword, Type::I16, is_high.into()));
        let a = self.with_half(a, taken, places[0]);
        let b = self.with_half(if first == second { a } else { b }, given, places[1]);
        if first != second {
            self.write(first, a)?;
        }
        self.write(second, b)
    }

    /// The shuffles of gfx125x. Their last source is the size of a group of lanes.
    fn permute_in_groups(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let place = usize::from(name != "idx_gen_b32");
        let (choice, size) = (
            self.source_bits(instruction, place, 32)?,
            self.source_bits(instruction, place + 1, 32)?,
        );
        let count = self.known(size).filter(|&it| it.is_power_of_two() && it <= 32)?;
        let (lane, last) = (self.lane(), i64::from(count) - 1);
        let (first, own) = (self.and_with(lane, !last), self.and_with(lane, last));
        let (partner, exists) = match name {
            "bcast_b32" | "idx_gen_b32" => {
                let chosen = self.and_with(choice, last);
                (self.or(first, chosen), self.boolean(true))
            }
            "up_b32" => (self.sub(lane, choice), self.ule(choice, own)),
            "down_b32" => {
                let room = self.sub(size, own);
                (self.add(lane, choice), self.ult(choice, room))
            }
            "xor_b32" => {
                let (partner, end) = (self.xor(lane, choice), self.add(first, size));
                (partner, self.ult(partner, end))
            }
            _ => return None,
        };
        let partner = self.select(exists, partner, lane);
        let (address, active) = (self.shl_by(partner, 2), self.exec());
        if place == 0 {
            return Some(address);
        }
        let value = self.raw(instruction, Field::Src0)?;
        self.expect_active(address, "a shuffle with an idle lane");
        Some(self.gather_lanes(address, value, active))
    }

    /// Swaps the odd rows of the destination, which have so many lanes, with the even rows of the source.
    fn swap_rows(&mut self, instruction: &Instruction, row: u32) -> Option<()> {
        let (first, second) =
            (instruction.register(Field::Vdst)?, instruction.register(Field::Src0)?);
        (variable::of(second, 0)? >= VGPR).then_some(())?;
        let (a, b) = (self.raw(instruction, Field::Vdst)?, self.raw(instruction, Field::Src0)?);
        let (lane, distance, active) = (self.lane(), self.word(row), self.exec());
        let (own_row, partner) = (self.and(lane, distance), self.xor(lane, distance));
        let (is_odd, address) = (self.differs(own_row, 0), self.shl_by(partner, 2));
        self.expect_active(address, "a swap with an idle lane");
        let given = self.select(is_odd, a, b);
        let taken = self.gather_lanes(address, given, active);
        if first == second {
            return self.write(first, taken);
        }
        let (a, b) = (self.select(is_odd, taken, a), self.select(is_odd, b, taken));
        self.write(first, a).and(self.write(second, b))
    }

    /// AMD's guide does not say what an idle partner gives.
    pub fn expect_active(&mut self, address: Value, otherwise: &str) {
        let active = self.exec();
        if self.options.is_strict || self.has_narrowed(active) {
            let one = self.word(1);
            let answer = self.gather_lanes(address, one, active);
            let is_idle = self.equals(answer, 0);
            let text = self.function.intern_symbol(otherwise);
            let when = self.and(active, is_idle);
            self.opaque(&[], text, when, &[]);
        }
    }

    fn permute_in_rows(&mut self, instruction: &Instruction, name: &str) -> Option<Value> {
        let low = self.source_bits(instruction, 1, 32)?;
        let (value, old) =
            (self.raw(instruction, Field::Src0)?, self.raw(instruction, Field::Vdst)?);
        let [fetch_idle, zero_fill] =
            [Field::Src0, Field::Src1].map(|it| instruction.modifiers(it).op_sel);
        let (across, active) = (name.starts_with("permlanex"), self.exec());
        if name.contains("_var_") {
            // Each lane has its own selector, and those of a `permute_row` are the wave's.
            let (lane, own) = (self.lane(), self.and_with(low, 15));
            let (row, other) = (self.and_with(lane, !15), self.word(16 * u32::from(across)));
            let row = self.xor(row, other);
            let source = self.or(row, own);
            let (address, one) = (self.shl_by(source, 2), self.word(1));
            let readable = if fetch_idle { self.boolean(true) } else { active };
            let fetched = self.gather_lanes(address, value, readable);
            if fetch_idle || zero_fill {
                return Some(fetched);
            }
            let answer = self.gather_lanes(address, one, active);
            let is_idle = self.equals(answer, 0);
            return Some(self.select(is_idle, old, fetched));
        }
        let high = self.source_bits(instruction, 2, 32)?;
        let selectors = self.join(low, high);
        let old = if fetch_idle || zero_fill { self.word(0) } else { old };
        Some(self.permute_row_with(across, fetch_idle, zero_fill, value, old, selectors, active))
    }

    pub fn lane(&mut self) -> Value {
        let all = self.word(u32::MAX);
        let (low, high) = (self.count_below(0, all), self.count_below(32, all));
        self.add(low, high)
    }

    /// Holds in the first active lane, which then stands for the wave. With none, the wave would
    /// act and no work-item could.
    pub fn is_first_lane(&mut self) -> Value {
        let active = self.exec();
        let any = self.any_lane(active);
        let none = self.not(any);
        let text = self.function.intern_symbol("a scalar write while no lane is active");
        self.opaque(&[], text, none, &[]);
        let lane = self.lane();
        let first = self.read_first_lane(lane, active);
        let is_first = self.eq(lane, first);
        self.and(active, is_first)
    }

    /// An integer as the first active lane has it.
    pub fn share_first(&mut self, value: Value) -> Value {
        let active = self.exec();
        let dwords = self.dwords(value).into_iter().map(|it| self.read_first_lane(it, active));
        let dwords: Vec<Value> = dwords.collect();
        if let [low, high] = dwords[..] { self.join(low, high) } else { dwords[0] }
    }

    /// A plain `v_mov_b32` with DPP, whose disabled lanes keep the destination with no extra test.
    pub fn move_with_dpp(&mut self, instruction: &Instruction) -> Option<Value> {
        let is_plain = instruction.encoding() == Encoding::Dpp16
            && instruction.operation() == "v_mov_b32"
            && instruction.modifiers(Field::Src0) == Default::default()
            && self.operands.indices == [None; 4];
        is_plain.then_some(())?;
        let value = self.raw(instruction, Field::Src0)?;
        let fields = [Field::RowMask, Field::BankMask, Field::BoundCtrl];
        let old = match fields.map(|field| number(instruction, field)) {
            // No lane keeps what it had.
            [15, 15, 1] => self.word(0),
            _ => self.read(instruction.register(Field::Vdst)?)?,
        };
        self.move_between_lanes(instruction, value, old)
    }

    /// The DS instructions that use no memory.
    pub fn permute_through_lds(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        let (offset, active) = (number(instruction, Field::Offset), self.exec());
        let result = if name == "swizzle_b32" {
            let value = self.raw(instruction, Field::Addr)?;
            (offset < SWIZZLE_LIMIT).then(|| self.swizzle(offset, value, active))?
        } else {
            let address = self.read(instruction.register(Field::Addr)?)?;
            let mut address = self.plus(address, offset.into());
            let generation = self.target.generation();
            if self.target.wave_size() == 64
                && matches!(generation, Generation::Gfx10 | Generation::Gfx11)
            {
                // Each half of the wave keeps to itself.
                let (within, lane) = (self.and_with(address, 31 * 4), self.lane());
                let half = self.and_with(lane, 32);
                let half = self.shl_by(half, 2);
                address = self.or(within, half);
            }
            let value = self.raw(instruction, Field::Data0)?;
            if name.starts_with("bpermute") {
                let readable = if name.contains("_fi_") { self.boolean(true) } else { active };
                self.gather_lanes(address, value, readable)
            } else {
                self.scatter_lanes(address, value, active)
            }
        };
        self.write(instruction.register(Field::Vdst)?, result)
    }
}
