//! Reads the sources and writes the result of an ALU instruction, in whatever encoding.

use unkern_ir::eval::wave::is_dpp_control;
use unkern_ir::{Build, Emit, FloatCondition, Op, Type, Value};

use super::lifter::Lifter;
use super::variable::M0;
use crate::{
    Encoding, Field, Generation, Instruction, Operand, Register, RegisterFile, SourceModifiers,
};

pub const SOURCES: [Field; 3] = [Field::Src0, Field::Src1, Field::Src2];
/// The place of the destination, after the sources.
const DESTINATION: usize = 3;
const SDWA_DWORD: u32 = 6;
const DPP_IDENTITY: u32 = 0xe4;

/// Which part of its sources an operation works on.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Part {
    #[default]
    Whole,
    /// The low or the high result of a packed operation.
    Packed { high: bool },
    /// Each source is an `f32` or either half of a dword.
    Mixed,
}

/// How the current instruction's operands are to be read.
#[derive(Default)]
pub struct Operands {
    pub part: Part,
    /// What is added to the register number of each source and of the destination.
    pub indices: [Option<Value>; 4],
    /// Whether the semantics have dealt with the `clamp` bit.
    handles_clamp: bool,
    /// In which lanes DPP lets the write happen, if it can stop it.
    enabled: Option<Value>,
}

/// A field that is zero where the encoding lacks it.
pub fn number(instruction: &Instruction, field: Field) -> u32 {
    instruction.immediate(field).unwrap_or(0) as u32
}

/// The type and the index of the piece that an SDWA field selects, unless that is the whole dword.
fn selection(instruction: &Instruction, field: Field) -> Option<Option<(Type, u32)>> {
    let is_sdwa = instruction.encoding() == Encoding::Sdwa;
    match is_sdwa.then(|| instruction.immediate(field)).flatten().map_or(SDWA_DWORD, |it| it as u32)
    {
        byte @ 0..4 => Some(Some((Type::I8, byte))),
        word @ (4 | 5) => Some(Some((Type::I16, word - 4))),
        SDWA_DWORD => Some(None),
        _ => None,
    }
}

impl Lifter<'_> {
    /// Whether an integer result saturates. An operation that never asks is opaque with `clamp`.
    pub fn saturates(&mut self, instruction: &Instruction) -> bool {
        self.operands.handles_clamp = true;
        number(instruction, Field::Clamp) != 0
    }

    /// Sets up the indices of an operation such as `movrels`.
    pub fn index_by_m0(&mut self, stem: &str) -> Option<()> {
        let m0 = self.get(M0);
        let (source, destination) = match stem {
            "movrels" => (Some(m0), None),
            "movreld" => (None, Some(m0)),
            "movrelsd" => (Some(m0), Some(m0)),
            "movrelsd_2" => {
                (Some(self.field_at(false, m0, 0, 10)), Some(self.field_at(false, m0, 16, 10)))
            }
            _ => return None,
        };
        self.operands.indices = [source, None, None, destination];
        Some(())
    }

    fn index(&self, instruction: &Instruction, place: usize, register: Register) -> Option<Value> {
        let applies =
            register.file == RegisterFile::Vgpr || matches!(instruction.encoding(), Encoding::Sop1);
        self.operands.indices[place].filter(|_| applies)
    }

    pub fn sources<const N: usize>(
        &mut self,
        instruction: &Instruction,
        ty: Type,
    ) -> Option<[Value; N]> {
        let mut values = [self.source(instruction, 0, ty)?; N];
        for (place, value) in values.iter_mut().enumerate().skip(1) {
            *value = self.source(instruction, place, ty)?;
        }
        Some(values)
    }

    /// A source as a value of this type, with all its modifiers.
    pub fn source(&mut self, instruction: &Instruction, place: usize, ty: Type) -> Option<Value> {
        let modifiers = instruction.modifiers(SOURCES[place]);
        let (mut value, negates, absolute) = match self.operands.part {
            Part::Whole => {
                (self.selected(instruction, place, ty, modifiers)?, modifiers.neg, modifiers.abs)
            }
            Part::Packed { high } => self.packed_source(instruction, place, ty, high)?,
            Part::Mixed => {
                let value = self.mixed_source(instruction, place)?;
                (value, modifiers.neg, modifiers.abs || modifiers.neg_hi)
            }
        };
        (ty.is_float() || !negates && !absolute).then_some(())?;
        value = self.reinterpret(ty, value);
        if absolute {
            value = self.fabs(value);
        }
        Some(if negates { self.fneg(value) } else { value })
    }

    /// The bits of a source that SDWA or `op_sel` selects.
    fn selected(
        &mut self,
        instruction: &Instruction,
        place: usize,
        ty: Type,
        modifiers: SourceModifiers,
    ) -> Option<Value> {
        let whole = self.source_bits(instruction, place, ty.bits().max(32))?;
        let selector = [Field::Src0Sel, Field::Src1Sel].get(place);
        if let Some((piece, index)) =
            selector.map_or(Some(None), |&it| selection(instruction, it))?
        {
            let piece = self.piece(whole, piece, index);
            return Some(self.extend(modifiers.sext, ty.int(), piece));
        }
        // Outside SDWA the bit is that of `neg`, whose effect on integers is not documented.
        (!modifiers.sext || instruction.encoding() == Encoding::Sdwa).then_some(())?;
        if modifiers.op_sel {
            (ty.bits() == 16 && instruction.register(SOURCES[place]).is_some()).then_some(())?;
        }
        Some(self.piece(whole, ty.int(), modifiers.op_sel.into()))
    }

    /// All 32 or 64 bits of a source, after indexing and DPP.
    pub fn source_bits(
        &mut self,
        instruction: &Instruction,
        place: usize,
        bits: u32,
    ) -> Option<Value> {
        let is_moved = matches!(instruction.encoding(), Encoding::Dpp16 | Encoding::Dpp8)
            && place == self.moved_place(instruction);
        let register = match instruction.operand(SOURCES[place])? {
            Operand::Register(register) if register.file == RegisterFile::Vgpr => register,
            _ if is_moved => return None,
            Operand::Register(register) if register.file == RegisterFile::LdsDirect => {
                return (place == 0 && bits == 32).then(|| self.direct_operand(instruction))?;
            }
            Operand::Register(register) => register,
            Operand::Inline(constant) | Operand::Literal(constant) => {
                return Some(self.constant(Type::integer(bits), constant.into()));
            }
        };
        (u32::from(register.dwords) * 32 == bits).then_some(())?;
        let index = self.index(instruction, place, register);
        if index.is_none() && !is_moved {
            return self.read(register);
        }
        let mut read = |dword| match index {
            Some(index) => self.read_indexed(register, dword, index).filter(|_| !is_moved),
            None => self.moved_source(instruction, register, dword),
        };
        let low = read(0)?;
        if bits == 32 { Some(low) } else { read(1).map(|high| self.join(low, high)) }
    }

    /// The source that DPP moves. Some reversed operations swap their sources before that.
    fn moved_place(&self, instruction: &Instruction) -> usize {
        let name = instruction.operation();
        let swaps = match name.split('_').nth(1) {
            Some("subrev" | "subbrev") => !name.contains("_f"),
            Some("lshlrev" | "lshrrev" | "ashrrev") => self.target.generation() < Generation::Gfx11,
            _ => false,
        };
        swaps.into()
    }

    fn moved_source(
        &mut self,
        instruction: &Instruction,
        register: Register,
        dword: u32,
    ) -> Option<Value> {
        let (value, zero) = (self.read_dword(register, dword, true)?, self.word(0));
        let moved = self.move_between_lanes(instruction, value, zero)?;
        if instruction.encoding() == Encoding::Dpp8 || self.operands.enabled.is_some() {
            return Some(moved);
        }
        let [rows, banks] = [Field::RowMask, Field::BankMask].map(|it| number(instruction, it));
        let one = self.word(1);
        let marker = if number(instruction, Field::BoundCtrl) == 0 {
            self.move_between_lanes(instruction, one, zero)?
        } else if (rows, banks) != (15, 15) {
            let active = self.exec();
            self.dpp_with(DPP_IDENTITY, rows, banks, false, one, zero, active)
        } else {
            return Some(moved);
        };
        self.operands.enabled = Some(self.differs(marker, 0));
        Some(moved)
    }

    /// Applies an instruction's DPP fields to a dword.
    pub fn move_between_lanes(
        &mut self,
        instruction: &Instruction,
        value: Value,
        old: Value,
    ) -> Option<Value> {
        let [control, rows, banks, zero_fill, fetches_idle] =
            [Field::DppCtrl, Field::RowMask, Field::BankMask, Field::BoundCtrl, Field::Fi]
                .map(|field| number(instruction, field));
        let active = if fetches_idle != 0 { self.boolean(true) } else { self.exec() };
        if instruction.encoding() == Encoding::Dpp8 {
            return Some(self.dpp8(number(instruction, Field::Dpp8), value, active));
        }
        is_dpp_control(control)
            .then(|| self.dpp_with(control, rows, banks, zero_fill != 0, value, old, active))
    }

    /// The constant of `v_fmaak_f32` and the like.
    pub fn extra_constant(&mut self, instruction: &Instruction, ty: Type) -> Option<Value> {
        Some(self.constant(ty, instruction.operand(Field::Imm)?.constant()?.into()))
    }

    /// This lane's bit of the mask in `Src2`.
    pub fn mask_source(&mut self, instruction: &Instruction) -> Option<Value> {
        let file = instruction.register(Field::Src2).map(|register| register.file);
        (!matches!(file, Some(RegisterFile::Vgpr | RegisterFile::Agpr))).then_some(())?;
        let mask = self.source_bits(instruction, 2, self.target.wave_size())?;
        Some(self.own_vote(mask).unwrap_or_else(|| self.lane_bit(mask)))
    }

    /// The condition that the lanes now running have put in a mask. It is this lane's bit wherever
    /// the result is kept.
    fn own_vote(&mut self, mask: Value) -> Option<Value> {
        let (active, function) = (self.exec(), &self.function);
        let half_of =
            |half, wanted| function.producer(half).filter(|it| it.0 == wanted).map(|it| it.1[0]);
        let whole = match function.producer(mask)? {
            (Op::Join, &[low, high]) => {
                half_of(low, Op::Trunc).filter(|&it| half_of(high, Op::High) == Some(it))?
            }
            _ => mask,
        };
        let (Op::Masked, &[voters, condition, _]) =
            function.producer(half_of(whole, Op::Ballot)?)?
        else {
            return None;
        };
        (voters == active).then_some(condition)
    }

    /// A condition that is false in the lanes that do not run the instruction.
    pub fn in_running_lanes(&mut self, condition: Value) -> Value {
        let condition = self.operands.enabled.map_or(condition, |it| self.and(it, condition));
        let (active, no) = (self.exec(), self.boolean(false));
        self.masked(active, condition, no)
    }

    /// Writes a bit for each lane to `Sdst`.
    pub fn write_mask(&mut self, instruction: &Instruction, condition: Value) -> Option<()> {
        // gfx8's SDWA comparisons leave `vcc` unnamed.
        let destination = instruction.register(Field::Sdst).unwrap_or(self.vcc());
        if destination.file == RegisterFile::Null {
            return Some(());
        }
        let condition = self.in_running_lanes(condition);
        let mask = self.ballot(self.mask_type(), condition);
        self.write(destination, mask)
    }

    /// The bits of a result after `omod` and `clamp`.
    pub fn finish(&mut self, instruction: &Instruction, mut value: Value) -> Option<Value> {
        let ty = self.type_of(value);
        let (scale, clamps) = (number(instruction, Field::Omod), number(instruction, Field::Clamp));
        if !ty.is_float() {
            return (scale == 0 && (clamps == 0 || self.operands.handles_clamp)).then_some(value);
        }
        let is_gfx12 = self.target.generation() >= Generation::Gfx12;
        if scale != 0 && (is_gfx12 || !self.is_ieee() && self.mode.flushing(ty)?.outputs) {
            // It leaves no denormal and no negative zero.
            let (factor, zero) =
                (self.real(ty, [1.0, 2.0, 4.0, 0.5][scale as usize & 3]), self.real(ty, 0.0));
            value = self.flushed(value);
            value = self.fmul(value, factor);
            value = self.flushed(value);
            value = self.fadd(value, zero);
        }
        if self.saturates(instruction) {
            let mut clamped = self.clamp(value, 0.0, 1.0);
            if !self.program.kernel.descriptor.dx10_clamp && !is_gfx12 {
                let is_nan = self.fcmp(FloatCondition::Uno, value, value);
                clamped = self.select(is_nan, value, clamped);
            }
            value = clamped;
        }
        Some(self.bits_of(value))
    }

    pub fn write_result(
        &mut self,
        instruction: &Instruction,
        field: Field,
        value: Value,
    ) -> Option<()> {
        let register = instruction.register(field)?;
        let mut value = self.finish(instruction, value)?;
        let is_half = self.type_of(value) == Type::I16;
        let is_vector = matches!(register.file, RegisterFile::Vgpr | RegisterFile::Agpr);
        let is_high = instruction.writes_high_half()
            || is_half && instruction.operation().contains("_mixhi_");
        if let Some((piece, index)) = selection(instruction, Field::DstSel)? {
            value = self.placed(instruction, register, value, piece, index)?;
        } else if is_half && is_vector && (is_high || self.keeps_other_half(instruction)) {
            let old = self.old_dword(instruction, register, 0)?;
            value = self.with_half(old, value, is_high);
        } else if is_high {
            return None;
        } else if is_half {
            value = self.zext(Type::I32, value);
        }
        let index = self.index(instruction, DESTINATION, register);
        if index.is_none() && self.operands.enabled.is_none() {
            return self.write(register, value);
        }
        let mut dwords = self.dwords(value);
        if let Some(enabled) = self.operands.enabled {
            for (dword, new) in (0..).zip(&mut dwords) {
                let old = self.old_dword(instruction, register, dword)?;
                *new = self.select(enabled, *new, old);
            }
        }
        match index {
            Some(index) => self.write_indexed(register, &dwords, index),
            None => self.write_dwords(register, &dwords),
        }
    }

    fn old_dword(
        &mut self,
        instruction: &Instruction,
        register: Register,
        dword: u32,
    ) -> Option<Value> {
        match self.index(instruction, DESTINATION, register) {
            Some(index) => self.read_indexed(register, dword, index),
            None => self.read_dword(register, dword, false),
        }
    }

    /// Whether a 16-bit result leaves the rest of its register alone, rather than clearing it.
    fn keeps_other_half(&self, instruction: &Instruction) -> bool {
        match self.target.generation() {
            _ if instruction.encoding() == Encoding::Sdwa => false,
            Generation::Gfx6 | Generation::Gfx7 | Generation::Gfx8 => false,
            // What gfx8 already had goes on clearing, apart from the multiply-adds.
            Generation::Gfx9 => {
                instruction.immediate(Field::OpSel).is_some()
                    && !instruction.mnemonic().contains("legacy")
                    || matches!(
                        instruction.operation(),
                        "v_mac_f16" | "v_madak_f16" | "v_madmk_f16"
                    )
            }
            _ => true,
        }
    }

    /// Puts a result in the piece of a dword that SDWA selects.
    fn placed(
        &mut self,
        instruction: &Instruction,
        register: Register,
        value: Value,
        piece: Type,
        index: u32,
    ) -> Option<Value> {
        let (unused, offset) = (number(instruction, Field::DstUnused), index * piece.bits());
        let value = self.resize(piece, value);
        if unused == 2 && piece == Type::I16 {
            let old = self.old_dword(instruction, register, 0)?;
            return Some(self.with_half(old, value, index == 1));
        }
        let extended = self.extend(unused == 1, Type::I32, value);
        let raised = self.shl_by(extended, offset);
        match unused {
            0 | 1 => Some(raised),
            2 => {
                let old = self.old_dword(instruction, register, 0)?;
                let others = self.and_with(old, !(0xff << offset));
                Some(self.or(others, raised))
            }
            _ => None,
        }
    }
}
