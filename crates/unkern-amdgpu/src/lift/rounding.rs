//! Float arithmetic while the mode register rounds in one direction.
//!
//! The IR's arithmetic rounds to nearest. A narrow operation is done on doubles instead, with a
//! lowest bit that says whether anything was lost, and a directed conversion then rounds it once.

use unkern_container::KernelDescriptor;
use unkern_ir::{Build, Emit, FloatCondition, FloatMode, Op, Rounding, Type, Value};

use super::control::MODE;
use super::lifter::Lifter;

/// The rounding and denormal bits of the `MODE` register, as far as they are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    bits: u8,
    known: u8,
}

/// Which denormals become zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Flushing {
    pub inputs: bool,
    pub outputs: bool,
}

impl Flushing {
    pub const NONE: Self = Self { inputs: false, outputs: false };
    pub const BOTH: Self = Self { inputs: true, outputs: true };
}

impl Mode {
    const ROUNDING: u8 = 15;
    const DENORMALS: u8 = 0xf0;
    const HALF_DENORMALS: u8 = 0xc0;
    pub const NEAREST: Self = Self::new(0);

    pub fn at_launch(descriptor: &KernelDescriptor) -> Self {
        Self::new((descriptor.rsrc[0] >> 12) as u8)
    }

    const fn new(bits: u8) -> Self {
        Self { bits, known: u8::MAX }
    }

    /// The mode in which ops need nothing added, in a function with these `floats`.
    pub fn plain(floats: FloatMode) -> Self {
        Self::new(if floats.flushes(Type::F32) { Self::HALF_DENORMALS } else { Self::DENORMALS })
    }

    pub fn flushing(self, ty: Type) -> Option<Flushing> {
        let shift = if ty == Type::F32 { 4 } else { 6 };
        let kept = self.get(3 << shift)? >> shift;
        Some(Flushing { inputs: kept & 1 == 0, outputs: kept & 2 == 0 })
    }

    pub fn flushes_as(self, other: Self) -> bool {
        self.get(Self::DENORMALS).is_some_and(|bits| other.get(Self::DENORMALS) == Some(bits))
    }

    pub fn flushing_as(mut self, other: Self) -> Self {
        self.set(Self::DENORMALS, other.get(Self::DENORMALS));
        self
    }

    /// For an instruction that only uses halves as a means.
    pub fn keep_halves(&mut self) {
        self.set(Self::HALF_DENORMALS, Some(Self::HALF_DENORMALS));
    }

    /// What `s_getreg_b32` reads, given its register, offset and width.
    pub fn field(self, (register, offset, width): (u32, u32, u32)) -> Option<u32> {
        (register == MODE && offset + width <= u8::BITS).then_some(())?;
        Some(u32::from(self.get((((1_u32 << width) - 1) << offset) as u8)?) >> offset)
    }

    fn get(self, mask: u8) -> Option<u8> {
        (self.known & mask == mask).then_some(self.bits & mask)
    }

    pub fn set(&mut self, mask: u8, bits: Option<u8>) {
        self.bits = self.bits & !mask | bits.unwrap_or(0) & mask;
        self.known = if bits.is_some() { self.known | mask } else { self.known & !mask };
    }

    /// Keeps what both say.
    pub fn meet(&mut self, other: Self) {
        self.set(self.bits ^ other.bits | !other.known, None);
    }

    pub fn rounds_as(self, other: Self) -> bool {
        self.get(Self::ROUNDING).is_some_and(|bits| other.get(Self::ROUNDING) == Some(bits))
    }

    fn rounding(self, ty: Type) -> Option<Rounding> {
        let shift = if ty == Type::F32 { 0 } else { 2 };
        let ways = [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::Zero];
        Some(ways[usize::from(self.get(3 << shift)? >> shift)])
    }
}

impl Lifter<'_> {
    /// What an op gives under the current mode, unless that is the op itself. One that cannot be
    /// said makes its instruction opaque.
    pub fn directed(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Value> {
        let rounds = match op {
            Op::Fconvert { rounding } => {
                rounding == Rounding::Nearest && ty.bits() < self.type_of(args[0]).bits()
            }
            Op::Sitof | Op::Uitof => ty != Type::F64,
            Op::Fadd | Op::Fsub | Op::Fmul | Op::Fma | Op::Ldexp | Op::Fract | Op::DivFmas => true,
            Op::MatrixProduct { total, .. } | Op::SparseMatrixProduct { total, .. } => {
                self.is_misrounded |= total != unkern_ir::MatrixElement::I32;
                false
            }
            Op::ScaledMatrixProduct { .. } => {
                self.is_misrounded = true;
                false
            }
            _ => false,
        };
        let rounding = rounds.then(|| self.mode.rounding(ty))?;
        (rounding != Some(Rounding::Nearest)).then_some(())?;
        let mode = std::mem::replace(&mut self.mode, self.program.plain_mode);
        let result = rounding.filter(|_| ty != Type::F64).and_then(|rounding| {
            let wide = self.on_doubles(op, args, rounding)?;
            Some(self.fconvert_with(ty, rounding, wide))
        });
        self.mode = mode;
        self.is_misrounded |= result.is_none();
        result
    }

    fn on_doubles(&mut self, op: Op, args: &[Value], rounding: Rounding) -> Option<Value> {
        let mut widen = |&arg: &Value| match self.type_of(arg) {
            Type::F16 | Type::F32 => self.fconvert(Type::F64, arg),
            _ => arg,
        };
        let wide: Vec<Value> = args.iter().map(&mut widen).collect();
        Some(match (op, &wide[..]) {
            (Op::Fconvert { .. }, &[a]) => a,
            (Op::Sitof, &[a]) => self.sitof(Type::F64, a),
            (Op::Uitof, &[a]) => self.uitof(Type::F64, a),
            (Op::Fmul, &[a, b]) => self.fmul(a, b),
            (Op::Fadd, &[a, b]) => self.odd_sum(a, b, rounding),
            (Op::Fsub, &[a, b]) => {
                let negated = self.fneg(b);
                self.odd_sum(a, negated, rounding)
            }
            (Op::Fma, &[a, b, c]) => {
                let product = self.fmul(a, b);
                self.odd_sum(product, c, rounding)
            }
            (Op::Ldexp, &[a, exponent]) => {
                // This far takes any narrow float out of its range, and none out of a double's.
                let (least, most) = (self.like(exponent, -500), self.like(exponent, 500));
                let raised = self.smax(exponent, least);
                let exponent = self.smin(raised, most);
                self.ldexp(a, exponent)
            }
            _ => return None,
        })
    }

    /// The sum if it is exact, and else that of its two neighbours whose lowest bit is set.
    pub fn odd_sum(&mut self, a: Value, b: Value, rounding: Rounding) -> Value {
        let sum = self.fadd(a, b);
        let of_b = self.fsub(sum, a);
        let of_a = self.fsub(sum, of_b);
        let (lost_of_a, lost_of_b) = (self.fsub(a, of_a), self.fsub(b, of_b));
        let (lost, zero) = (self.fadd(lost_of_a, lost_of_b), self.like(sum, 0));
        let (bits, lost_bits) = (self.bits_of(sum), self.bits_of(lost));
        let signs = self.xor(bits, lost_bits);
        let is_too_large = self.shr_by(false, signs, 63);
        let (truncated, one) = (self.sub(bits, is_too_large), self.like(bits, 1));
        let odd = self.or(truncated, one);
        let is_inexact = self.fcmp(FloatCondition::One, lost, zero);
        let mut bits = self.select(is_inexact, odd, bits);
        if rounding == Rounding::Down {
            // A sum that cancels is then negative zero.
            let (a, b) = (self.bits_of(a), self.bits_of(b));
            let either = self.or(a, b);
            let sign = self.and_with(either, i64::MIN);
            let is_zero = self.fcmp(FloatCondition::Oeq, sum, zero);
            bits = self.select(is_zero, sign, bits);
        }
        self.bitcast(Type::F64, bits)
    }
}
