//! Matrix instructions: MFMA and WMMA, and the sparse SMFMAC and SWMMAC.

use unkern_ir::{
    Build, Emit, Keyword, MatrixElement, MatrixLayout, Op, Requirement, Type, Value, Values,
};

use super::lifter::Lifter;
use super::operands::{SOURCES, number};
use super::variable;
use crate::{Feature, Field, Generation, Instruction, Operand, Register, RegisterFile};

/// AMD's names for OCP's floats, in the order of their numbers.
const OCP_FLOATS: [(&str, MatrixElement); 5] = [
    ("fp8", MatrixElement::E4m3),
    ("bf8", MatrixElement::E5m2),
    ("fp6", MatrixElement::E2m3),
    ("bf6", MatrixElement::E3m2),
    ("fp4", MatrixElement::E2m1),
];

/// What a name such as `f32_16x16x4bf16_1k` says.
struct MatrixShape<'a> {
    total: MatrixElement,
    /// Whether sums of singles become bfloats at the end.
    narrows: bool,
    size: u32,
    depth: u32,
    factors: [&'a str; 2],
}

impl<'a> MatrixShape<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (total, rest) = name.split_once('_')?;
        let (size, rest) = rest.split_once('x')?;
        let (_, rest) = rest.split_once('x')?;
        let (depth, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        let is_type = |word: &&str| word.starts_with(['b', 'f', 'i', 'x']);
        let mut factors = rest.split('_').filter(is_type);
        let left = factors.next()?;
        Some(Self {
            total: MatrixElement::from_name(
                total.strip_prefix("bf16f32").map_or(total, |_| "f32"),
            )?,
            narrows: total == "bf16f32",
            size: size.parse().ok()?,
            depth: depth.parse().ok()?,
            factors: [left, factors.next().unwrap_or(left)],
        })
    }
}

impl Lifter<'_> {
    /// `name` is what follows the family, such as `v_mfma_`.
    pub fn matrix(&mut self, instruction: &Instruction, family: &str, name: &str) -> Option<()> {
        (self.operands.indices == [None; 4]).then_some(())?;
        let name = name.strip_prefix("scale_").or(name.strip_prefix("scale16_")).unwrap_or(name);
        let MatrixShape { total, narrows, size, depth, factors } = MatrixShape::parse(name)?;
        let layout = match (family, size) {
            ("mfma", 4) => MatrixLayout::Mfma4,
            ("mfma" | "smfmac", 16) => MatrixLayout::Mfma16,
            ("mfma" | "smfmac", _) => MatrixLayout::Mfma32,
            _ if self.target.generation() == Generation::Gfx11 => MatrixLayout::WmmaReplicated,
            _ => MatrixLayout::Wmma,
        };
        let is_scaled = matches!(factors[0], "f8f6f4" | "f4");
        let formats = match layout.is_mfma() {
            true => [Field::Cbsz, Field::Blgp],
            false => [Field::MatrixAFmt, Field::MatrixBFmt],
        };
        let modifiers = SOURCES.map(|field| instruction.modifiers(field));
        let [left, right] = [0, 1].map(|place| match factors[place].strip_prefix("iu") {
            Some(bits) if modifiers[place].neg => MatrixElement::from_name(&format!("i{bits}")),
            Some(bits) => MatrixElement::from_name(&format!("u{bits}")),
            None if factors[0] == "f4" => Some(MatrixElement::E2m1),
            None if is_scaled => {
                let format = number(instruction, formats[place]);
                OCP_FLOATS.get(format as usize).map(|it| it.1)
            }
            None => OCP_FLOATS
                .iter()
                .find(|it| it.0 == factors[place])
                .map(|it| it.1)
                .filter(|_| layout.is_mfma() && !self.has_unsigned_zero())
                .or(MatrixElement::from_name(factors[place])),
        });
        let (left, right) = (left?, right?);
        let clamp = number(instruction, Field::Clamp) != 0;
        (!clamp || total == MatrixElement::I32).then_some(())?;
        // Under `FP16_OVFL`, an MFMA saturates whatever its type, and a WMMA if that has 16 bits.
        let saturates =
            (layout.is_mfma() || total.bits() == 16 || narrows) && self.mode.saturates()?;
        (!saturates || total == MatrixElement::F32 && !narrows).then_some(())?;
        let destination = instruction.register(Field::Vdst)?;
        let is_spread = layout == MatrixLayout::WmmaReplicated && total.bits() == 16;
        let high = is_spread && modifiers[2].op_sel;
        let a = self.factor(instruction, 0, left)?;
        let b = self.factor(instruction, 1, right)?;
        let (exec, flushes) = (self.exec(), self.flushes_products_of(left));
        let widens = self.options.is_strict || self.has_narrowed(exec);
        let active = if widens { self.is_any_active() } else { exec };
        let sum = if family.starts_with('s') {
            let held = self.type_of(a).bits() / left.bits() as u32;
            let indices = self.sparse_indices(instruction, held)?;
            let c = self.all_dwords(destination, widens)?;
            let c = self.packed_dwords(&c);
            self.sparse_matrix_product_with(
                layout, left, right, total, depth, clamp, a, b, c, indices, active,
            )
        } else if is_scaled {
            let c = self.addend(instruction, total, destination.dwords, widens)?;
            let [first, second] = [self.scale(instruction, 0)?, self.scale(instruction, 1)?];
            let control = scale_control(instruction)?;
            let product = |lifter: &mut Self, control, [a, b, c]: [Value; 3]| {
                lifter.scaled_matrix_product_with(
                    layout, left, right, control, a, b, c, first, second, active,
                )
            };
            match factors[0] {
                "f4" => self.by_halves(control, [a, b, c], product)?,
                _ => product(self, control, [a, b, c]),
            }
        } else {
            let blocks = u32::from(destination.dwords) * 64 / size / size;
            let control = control(instruction, total, blocks)?;
            let c =
                self.addend(instruction, total, destination.dwords << u8::from(narrows), widens)?;
            (self.type_of(a) == self.type_of(b)).then_some(())?;
            self.matrix_product_with(
                layout, left, right, total, depth, control, clamp, high, a, b, c, active,
            )
        };
        let mut dwords = self.dwords_of(sum);
        if narrows {
            let pair = |singles: &[Value]| {
                let [low, high] = [0, 1].map(|at| {
                    let single = self.bitcast(Type::F32, singles[at]);
                    self.nearest_bfloat(single)
                });
                Some(self.join(low?, high?))
            };
            dwords = dwords.chunks(2).map(pair).collect::<Option<_>>()?;
        }
        let destination = Register { dwords: dwords.len() as u8, ..destination };
        for dword in dwords.iter_mut().filter(|_| flushes) {
            let single = self.bitcast(Type::F32, *dword);
            let single = self.flush(single);
            *dword = self.bits_of(single);
        }
        if saturates {
            self.assume_no_overflow(instruction, &dwords)?;
        }
        if is_spread && instruction.register(Field::Src2) != Some(destination) {
            for (at, dword) in (0..).zip(&mut dwords) {
                let old = self.read_dword(destination, at, widens)?;
                let half = self.piece(*dword, Type::I16, high.into());
                *dword = self.with_half(old, half, high);
            }
        }
        if !widens {
            return self.write_dwords(destination, &dwords);
        }
        for (variable, &dword) in variable::all_of(destination).zip(&dwords) {
            let old = self.get_raw(variable);
            let kept = self.select(active, dword, old);
            self.stage_in_all_lanes(variable, kept);
        }
        Some(())
    }

    /// A product of 32 rows is two of 16, each with the scales from its own half of the wave.
    fn by_halves(
        &mut self,
        control: u32,
        operands: [Value; 3],
        product: impl Fn(&mut Self, u32, [Value; 3]) -> Value,
    ) -> Option<Value> {
        (control & 1 == 0).then_some(())?;
        let ([a, b, c], mut sums) = (operands.map(|it| self.dwords_of(it)), Values::new());
        let padding = [self.word(0); 8];
        for ((half, a), c) in (0..).zip(a.chunks(8)).zip(c.chunks(8)) {
            let operands = [&[a, &padding].concat(), &[&b[..], &padding].concat(), c];
            let operands = operands.map(|it| self.packed_dwords(it));
            let sum = product(self, control | half, operands);
            sums.extend(self.dwords_of(sum));
        }
        Some(self.packed_dwords(&sums))
    }

    pub fn dwords_of(&mut self, packed: Value) -> Values {
        (0..self.type_of(packed).lanes() as u32).map(|at| self.extract(at, packed)).collect()
    }

    fn assume_no_overflow(&mut self, instruction: &Instruction, sums: &[Value]) -> Option<()> {
        let addend = instruction.register(Field::Src2).filter(|it| it.dwords > 1);
        let addends = addend.map_or(Some(Values::new()), |it| self.all_dwords(it, false))?;
        for (at, &sum) in sums.iter().enumerate() {
            self.assume(Requirement::FiniteProducts, "a matrix product that overflows", |lifter| {
                let single = lifter.bitcast(Type::F32, sum);
                let is_infinite = lifter.is_infinite(single);
                addends.get(at).map_or(is_infinite, |&addend| {
                    let is_new = lifter.ne(sum, addend);
                    lifter.and(is_infinite, is_new)
                })
            });
        }
        Some(())
    }

    /// A factor's scales. An MFMA's one is moved to the lowest byte.
    fn scale(&mut self, instruction: &Instruction, place: usize) -> Option<Value> {
        let field = [Field::ScaleSrc0, Field::ScaleSrc1][place];
        if instruction.operand(field).is_none() {
            return Some(self.word(0x7f7f_7f7f));
        }
        let (register, modifiers) =
            (instruction.register(field)?, instruction.modifiers(SOURCES[place]));
        (register.file == RegisterFile::Vgpr).then_some(())?;
        if self.is_gfx1250() {
            let dwords = self.all_dwords(register, true)?;
            return Some(self.packed_dwords(&dwords));
        }
        let scales = self.read_dword(register, 0, true)?;
        Some(self.shr_by(
            false,
            scales,
            8 * u32::from(modifiers.op_sel) + 16 * u32::from(modifiers.op_sel_hi),
        ))
    }

    fn is_any_active(&mut self) -> Value {
        let exec = self.exec();
        let mask = self.function.operands_of(Op::LaneBit, exec).map(|args| args[0]);
        let mask = mask.unwrap_or_else(|| self.ballot(self.mask_type(), exec));
        self.differs(mask, 0)
    }

    /// Whether this block has switched lanes off. Unless all are off, a product still runs in all.
    /// Compiled code instead branches around it, on a condition that the wave shares.
    pub fn has_narrowed(&self, exec: Value) -> bool {
        let function = &self.function;
        let all = self.mask_type().mask();
        match function.producer(exec) {
            Some((Op::LaneBit, &[mask])) => {
                function.as_constant(mask) != Some(all)
                    && function.operands_of(Op::Or, mask).is_none()
            }
            made => made.is_some_and(|(op, _)| op != Op::Live),
        }
    }

    /// The set of indices that the instruction chooses, for so many elements in each lane.
    fn sparse_indices(&mut self, instruction: &Instruction, held: u32) -> Option<Value> {
        let [broadcast, block, key] =
            [Field::Cbsz, Field::Abid, Field::IndexKey].map(|field| number(instruction, field));
        let first_bit = 2 * held * if broadcast == 0 { block | key } else { 0 };
        (first_bit < 32).then_some(())?;
        let sets = instruction.register(Field::Idx).or(instruction.register(Field::Src2))?;
        let mut sets = self.all_dwords(sets, true)?;
        sets[0] = self.shr_by(false, sets[0], first_bit);
        Some(self.packed_dwords(&sets))
    }

    fn factor(
        &mut self,
        instruction: &Instruction,
        place: usize,
        ty: MatrixElement,
    ) -> Option<Value> {
        let modifiers = instruction.modifiers(SOURCES[place]);
        let flipped = match ty {
            _ if modifiers.abs => return None,
            MatrixElement::F16 | MatrixElement::Bf16 => {
                i64::from(modifiers.neg) << 15 | i64::from(modifiers.neg_hi) << 31
            }
            // Here `neg` has given the sign of the type.
            MatrixElement::I4 | MatrixElement::I8 if !modifiers.neg_hi => 0,
            _ => (!modifiers.neg && !modifiers.neg_hi).then_some(0)?,
        };
        let mut dwords = self.all_dwords(instruction.register(SOURCES[place])?, true)?;
        if instruction.operation().contains("f8f6f4") {
            dwords.resize(if self.is_gfx1250() { 16 } else { 8 }, self.word(0));
        }
        // Of an MFMA's factors, only singles heed the mode. The IR's product does not.
        if ty == MatrixElement::F32 && !self.is_gfx1250() && self.mode.flushing(Type::F32)?.inputs {
            let single = self.bitcast(Type::F32, dwords[0]);
            let single =
                if self.function.may_be_denormal(single) { self.flush(single) } else { single };
            dwords[0] = self.bits_of(single);
        }
        if self.flushes_products_of(ty) {
            for dword in &mut dwords {
                let [low, high] = [0, 1].map(|at| {
                    let half = self.piece(*dword, Type::I16, at);
                    self.without_denormal(half, ty == MatrixElement::Bf16)
                });
                *dword = self.join(low, high);
            }
        }
        self.negate_doubles(instruction, place, ty, &mut dwords);
        Some(self.with_signs(dwords, 0, flipped))
    }

    /// gfx90a flushes all that goes into or out of a product of 16-bit floats, whatever the mode.
    pub fn flushes_narrow_products(&self) -> bool {
        self.target.has(Feature::Gfx90aInstructions)
            && !self.target.has(Feature::ArchitectedFlatScratch)
    }

    /// Source needs no flush, as it has the same instruction.
    fn flushes_products_of(&self, ty: MatrixElement) -> bool {
        matches!(ty, MatrixElement::F16 | MatrixElement::Bf16)
            && self.options.is_strict
            && self.flushes_narrow_products()
    }

    /// The bits of a half or a bfloat.
    pub fn without_denormal(&mut self, bits: Value, is_bfloat: bool) -> Value {
        let exponent = self.and_with(bits, if is_bfloat { 0x7f80 } else { 0x7c00 });
        let (is_small, sign) = (self.equals(exponent, 0), self.and_with(bits, 0x8000));
        self.select(is_small, sign, bits)
    }

    /// With doubles, each bit of `blgp` negates one of the three matrices.
    fn negate_doubles(
        &mut self,
        instruction: &Instruction,
        place: usize,
        ty: MatrixElement,
        dwords: &mut [Value],
    ) {
        if ty == MatrixElement::F64 && number(instruction, Field::Blgp) >> place & 1 != 0 {
            let sign = self.word(1 << 31);
            dwords.iter_mut().skip(1).step_by(2).for_each(|high| *high = self.xor(*high, sign));
        }
    }

    fn addend(
        &mut self,
        instruction: &Instruction,
        ty: MatrixElement,
        count: u8,
        raw: bool,
    ) -> Option<Value> {
        let mut dwords = match instruction.operand(Field::Src2)? {
            Operand::Register(register) => self.all_dwords(register, raw)?,
            // What a 16-bit constant puts in the upper half is not documented.
            Operand::Inline(bits) if ty.bits() > 16 || bits == 0 => {
                let shifts = (0..usize::from(count)).map(|at| 32 * at % ty.bits().max(32));
                shifts.map(|shift| self.word((bits >> shift) as u32)).collect()
            }
            _ => return None,
        };
        self.negate_doubles(instruction, 2, ty, &mut dwords);
        // On the addend, `neg_hi` takes the magnitude.
        let modifiers = instruction.modifiers(Field::Src2);
        let (cleared, flipped) = (modifiers.abs || modifiers.neg_hi, modifiers.neg);
        (dwords.len() == count.into() && (ty == MatrixElement::F32 || !cleared && !flipped))
            .then_some(())?;
        Some(self.with_signs(dwords, i64::from(cleared) << 31, i64::from(flipped) << 31))
    }

    pub fn all_dwords(&mut self, register: Register, raw: bool) -> Option<Values> {
        (0..register.dwords.into()).map(|dword| self.read_dword(register, dword, raw)).collect()
    }

    fn with_signs(&mut self, mut dwords: Values, cleared: i64, flipped: i64) -> Value {
        for dword in dwords.iter_mut().filter(|_| cleared | flipped != 0) {
            let (kept, flipped) = (self.and_with(*dword, !cleared), self.like(*dword, flipped));
            *dword = self.xor(kept, flipped);
        }
        self.packed_dwords(&dwords)
    }

    /// One dword as it is, and more as a vector. An earlier product's result is passed on whole.
    pub fn packed_dwords(&mut self, dwords: &[Value]) -> Value {
        let ty = Type::I32.with_lanes(dwords.len() as u16);
        let source = |(index, &dword): (u32, &Value)| match self.function.producer(dword) {
            Some((op, &[vector])) if op == Op::Extract { index } => Some(vector),
            _ => None,
        };
        let mut sources = (0..).zip(dwords).map(source);
        match sources.next().flatten().filter(|&it| sources.all(|other| other == Some(it))) {
            Some(vector) if self.type_of(vector) == ty => vector,
            _ if ty.is_vector() => self.vector(ty, dwords),
            _ => dwords[0],
        }
    }
}

/// `None` for a broadcast among more blocks than there are, and for any with doubles.
fn control(instruction: &Instruction, total: MatrixElement, blocks: u32) -> Option<u32> {
    let [size, block, pattern] =
        [Field::Cbsz, Field::Abid, Field::Blgp].map(|field| number(instruction, field));
    if total == MatrixElement::F64 {
        // Only gfx940 and later, which spell the type apart, can negate.
        let can_negate = instruction.mnemonic().ends_with("_f64");
        return (size | block == 0 && (pattern == 0 || can_negate)).then_some(0);
    }
    let control = size | block << 3 | pattern << 7;
    (control == 0 || 1 << size <= blocks && block < 1 << size).then_some(control)
}

fn scale_control(instruction: &Instruction) -> Option<u32> {
    let [a, b] = [
        [Field::MatrixAScale, Field::MatrixAScaleFmt],
        [Field::MatrixBScale, Field::MatrixBScaleFmt],
    ]
    .map(|fields| fields.map(|field| number(instruction, field)))
    .map(|[half, format]| (half < 2 && format < 3).then_some(half | format << 1));
    Some(a? | b? << 4)
}
