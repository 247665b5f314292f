//! The scalar ALU.

use unkern_ir::{Build, Emit, Op, Type, Value};

use super::arithmetic::Format;
use super::lifter::Lifter;
use super::variable::SCC;
use crate::{Encoding, Field, Instruction, Register, RegisterFile};

impl Lifter<'_> {
    pub fn scalar(&mut self, instruction: &Instruction) -> Option<()> {
        let name = instruction.operation().strip_prefix("s_")?;
        if name == "sext_i32_i8" {
            let value = self.source(instruction, 0, Type::I32)?;
            let extended = self.field_at(true, value, 0, 8);
            return self.write_result(instruction, Field::Sdst, extended);
        }
        let (stem, format) = Format::split(name)?;
        if let Some(holds) = self.scalar_test(instruction, stem, format) {
            self.stage(SCC, holds);
            return Some(());
        }
        let result = if let Some(conversion) = name.strip_prefix("cvt_") {
            self.convert(instruction, conversion)?
        } else if format.ty.is_float() {
            self.float(instruction, stem, format)?
        } else if let Some((logic, kind @ ("saveexec" | "wrexec"))) = stem.split_once('_') {
            self.change_exec(instruction, logic, kind == "saveexec", format.ty)?
        } else if instruction.operand(Field::Src1).is_some()
            || instruction.encoding() == Encoding::Sopk
        {
            self.scalar_binary(instruction, stem, format)?
        } else {
            self.scalar_unary(instruction, stem, format)?
        };
        self.write_result(instruction, Field::Sdst, result)
    }

    fn scalar_test(
        &mut self,
        instruction: &Instruction,
        stem: &str,
        format: Format,
    ) -> Option<Value> {
        if let Some(relation) = stem.strip_prefix("cmp_") {
            let [a, b] = self.sources(instruction, format.ty)?;
            self.compare(relation, format, a, b)
        } else if let Some(relation) = stem.strip_prefix("cmpk_") {
            let a = self.read(instruction.register(Field::Sdst)?)?;
            let b = self.short_constant(instruction, format.signed)?;
            self.compare(relation, format, a, b)
        } else {
            let wanted = stem.strip_prefix("bitcmp")?;
            let value = self.source(instruction, 0, format.ty)?;
            let place = self.source(instruction, 1, Type::I32)?;
            let lowered = self.lshr(value, place);
            let bit = self.and_with(lowered, 1);
            Some(if wanted == "0" { self.equals(bit, 0) } else { self.differs(bit, 0) })
        }
    }

    fn short_constant(&mut self, instruction: &Instruction, signed: bool) -> Option<Value> {
        let bits = instruction.immediate(Field::Simm16)? as u16;
        Some(self.word(if signed { bits as i16 as u32 } else { bits.into() }))
    }

    /// Sets SCC to whether the result is not zero.
    fn flagged(&mut self, result: Value) -> Value {
        let is_set = self.differs(result, 0);
        self.stage(SCC, is_set);
        result
    }

    fn logic(&mut self, name: &str, a: Value, b: Value) -> Option<Value> {
        let (name, a, b) = match name {
            "andn1" | "orn1" => (&name[..name.len() - 2], self.not(a), b),
            "andn2" | "orn2" => (&name[..name.len() - 2], a, self.not(b)),
            _ => (name, a, b),
        };
        let result = match name {
            "and" | "nand" => self.and(a, b),
            "or" | "nor" => self.or(a, b),
            "xor" | "xnor" => self.xor(a, b),
            _ => return None,
        };
        let result =
            if matches!(name, "nand" | "nor" | "xnor") { self.not(result) } else { result };
        Some(self.flagged(result))
    }

    fn change_exec(
        &mut self,
        instruction: &Instruction,
        logic: &str,
        gives_old: bool,
        ty: Type,
    ) -> Option<Value> {
        let exec = Register::new(RegisterFile::Exec, 0, (ty.bits() / 32) as u8);
        (instruction.register(Field::Sdst)?.file != RegisterFile::Exec).then_some(())?;
        let (operand, old) = (self.source(instruction, 0, ty)?, self.read(exec)?);
        let new = self.logic(logic, operand, old)?;
        self.write(exec, new)?;
        Some(if gives_old { old } else { new })
    }

    fn scalar_unary(
        &mut self,
        instruction: &Instruction,
        stem: &str,
        format: Format,
    ) -> Option<Value> {
        let destination = instruction.register(Field::Sdst)?;
        if stem.starts_with("movrel") {
            self.index_by_m0(stem)?;
        }
        let is_dword = matches!(stem, "bitset0" | "bitset1" | "sext_i32");
        let a = self.source(instruction, 0, if is_dword { Type::I32 } else { format.ty })?;
        let result = match stem {
            "mov" | "movrels" | "movreld" | "movrelsd_2" => return Some(a),
            "cmov" => return self.move_if_scc(destination, a),
            "brev" => return Some(self.reverse_bits(a)),
            "sext_i32" => return Some(self.field_at(true, a, 0, 16)),
            "ff1_i32" => return Some(self.first_bit(a, false)),
            "ff0_i32" => {
                let flipped = self.not(a);
                return Some(self.first_bit(flipped, false));
            }
            "flbit" | "flbit_i32" if format.signed => return Some(self.first_unlike_sign(a)),
            "flbit_i32" => return Some(self.first_bit(a, true)),
            "bitset0" | "bitset1" => {
                let (old, one) = (self.read(destination)?, self.constant(format.ty, 1));
                let bit = self.shl(one, a);
                if stem == "bitset1" {
                    return Some(self.or(old, bit));
                }
                let others = self.not(bit);
                return Some(self.and(old, others));
            }
            "bitreplicate_b64" => return Some(self.double_each_bit(a)),
            "not" => self.not(a),
            "abs" => self.magnitude(a),
            "bcnt0_i32" | "bcnt1_i32" => {
                let counted = if stem == "bcnt0_i32" { self.not(a) } else { a };
                let count = self.popcount(counted);
                self.resize(Type::I32, count)
            }
            "wqm" => {
                let (any, all) = (self.any_in_quad(a), self.like(a, 15));
                self.mul(any, all)
            }
            "quadmask" => {
                let any = self.any_in_quad(a);
                (0..format.ty.bits() / 4).fold(self.like(a, 0), |mask, quad| {
                    let lowered = self.shr_by(false, any, 3 * quad);
                    let bit = self.and_with(lowered, 1 << quad);
                    self.or(mask, bit)
                })
            }
            _ => return None,
        };
        Some(self.flagged(result))
    }

    fn move_if_scc(&mut self, destination: Register, new: Value) -> Option<Value> {
        let (condition, old) = (self.get(SCC), self.read(destination)?);
        Some(self.select(condition, new, old))
    }

    fn magnitude(&mut self, value: Value) -> Value {
        let zero = self.like(value, 0);
        let negated = self.sub(zero, value);
        self.smax(value, negated)
    }

    /// Sets the lowest bit of each group of four if any of them is set, and clears the rest.
    fn any_in_quad(&mut self, mask: Value) -> Value {
        let any = [1, 2].into_iter().fold(mask, |mask, count| {
            let lowered = self.shr_by(false, mask, count);
            self.or(mask, lowered)
        });
        self.and_with(any, 0x1111_1111_1111_1111)
    }

    fn double_each_bit(&mut self, dword: Value) -> Value {
        let wide = self.zext(Type::I64, dword);
        let spread = [16, 8, 4, 2, 1].into_iter().fold(wide, |bits, count| {
            let raised = self.shl_by(bits, count);
            let both = self.or(bits, raised);
            self.and_with(both, (u64::MAX / ((1 << count) + 1)) as i64)
        });
        let raised = self.shl_by(spread, 1);
        self.or(spread, raised)
    }

    fn scalar_binary(
        &mut self,
        instruction: &Instruction,
        stem: &str,
        format: Format,
    ) -> Option<Value> {
        let Format { ty, signed } = format;
        let (stem, a, b) = if let Some(stem) = stem.strip_suffix('k') {
            let destination = instruction.register(Field::Sdst)?;
            let constant = self.short_constant(instruction, true)?;
            match stem {
                "mov" => return Some(constant),
                "cmov" => return self.move_if_scc(destination, constant),
                _ => (stem, self.read(destination)?, constant),
            }
        } else {
            let types = match stem {
                "lshl" | "lshr" | "ashr" | "bfe" => [ty, Type::I32],
                _ if stem == "bfm" || stem.starts_with("pack_") => [Type::I32; 2],
                _ => [ty; 2],
            };
            (stem, self.source(instruction, 0, types[0])?, self.source(instruction, 1, types[1])?)
        };
        let result = match stem {
            "add" | "sub" | "addc" | "subb" => return Some(self.scalar_sum(stem, format, a, b)),
            "mul" => return Some(self.mul(a, b)),
            "mul_hi" if signed => return Some(self.smul_high(a, b)),
            "mul_hi" => return Some(self.umul_high(a, b)),
            "min" | "max" => {
                let is_min = stem == "min";
                let chose_first = self.compare(if is_min { "lt" } else { "ge" }, format, a, b)?;
                self.stage(SCC, chose_first);
                return Some(if is_min {
                    self.least(format, a, b)
                } else {
                    self.most(format, a, b)
                });
            }
            "cselect" => {
                let condition = self.get(SCC);
                return Some(self.select(condition, a, b));
            }
            "bfm" => {
                let ones = self.low_ones(ty, a);
                return Some(self.shl(ones, b));
            }
            "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
                return Some(self.scaled_sum(a, stem[4..5].parse().ok()?, b));
            }
            "pack_ll_b32" | "pack_lh_b32" | "pack_hl_b32" | "pack_hh_b32" => {
                let low = self.piece(a, Type::I16, (&stem[5..6] == "h").into());
                let high = self.piece(b, Type::I16, (&stem[6..7] == "h").into());
                return Some(self.join(low, high));
            }
            "lshl" => self.restored_aperture(a, b).unwrap_or_else(|| self.shl(a, b)),
            "lshr" | "ashr" => self.shr(stem == "ashr", a, b),
            "bfe" => self.scalar_field(format, a, b),
            "absdiff" => {
                let difference = self.sub(a, b);
                self.magnitude(difference)
            }
            _ => return self.logic(stem, a, b),
        };
        Some(self.flagged(result))
    }

    fn scalar_sum(&mut self, stem: &str, format: Format, a: Value, b: Value) -> Value {
        let adds = stem.starts_with("add");
        if format.signed || format.ty == Type::I64 {
            let result = if adds { self.add(a, b) } else { self.sub(a, b) };
            if format.signed {
                let limited = if adds { self.sadd_sat(a, b) } else { self.ssub_sat(a, b) };
                let overflows = self.ne(result, limited);
                self.stage(SCC, overflows);
            }
            return result;
        }
        let carry =
            if matches!(stem, "addc" | "subb") { self.get(SCC) } else { self.boolean(false) };
        let (result, carry) =
            if adds { self.add_carry_with(a, b, carry) } else { self.sub_borrow_with(a, b, carry) };
        self.stage(SCC, carry);
        result
    }

    fn scaled_sum(&mut self, a: Value, count: u32, b: Value) -> Value {
        let scaled = self.shl_by(a, count);
        let sum = self.add(scaled, b);
        let largest = self.word(u32::MAX >> count);
        let (shifts_out, carries) = (self.ult(largest, a), self.ult(sum, b));
        let overflows = self.or(shifts_out, carries);
        self.stage(SCC, overflows);
        sum
    }

    fn scalar_field(&mut self, format: Format, value: Value, control: Value) -> Value {
        let width = self.field_at(false, control, 16, 7);
        let offset = self.and_with(control, i64::from(format.ty.bits()) - 1);
        let field = self.field(format.signed, value, offset, width);
        if self.known(width).is_some() {
            return field;
        }
        let bits = self.word(format.ty.bits());
        let (fits, rest) = (self.ult(width, bits), self.shr(format.signed, value, offset));
        self.select(fits, field, rest)
    }

    /// `s_getreg_b32` gives an aperture's upper 16 bits, and the others are zero.
    fn restored_aperture(&self, value: Value, count: Value) -> Option<Value> {
        let (Op::Lshr, &[aperture, lowered_by]) = self.function.producer(value)? else {
            return None;
        };
        let is_aperture = matches!(self.function.producer(aperture)?.0, Op::Aperture { .. });
        (is_aperture && lowered_by == count && self.known(count) == Some(16)).then_some(aperture)
    }
}
