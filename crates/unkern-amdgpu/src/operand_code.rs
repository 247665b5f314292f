//! The code by which every encoding names a register or a constant.

use crate::{Feature, Generation, OperandType, Register, RegisterFile, Target};

pub const VCC: u32 = 106;
pub const WIDE_LITERAL: u32 = 254;
pub const LITERAL: u32 = 255;
pub const VGPR: u32 = 256;
/// Turns a vector register into an accumulation register.
pub const ACCUMULATOR: u32 = 512;

/// An operand before its type gives constants their bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Register(Register),
    Integer(i8),
    Float(&'static InlineFloat),
    Literal,
    /// A literal of 64 bits.
    WideLiteral,
}

#[derive(PartialEq)]
pub struct InlineFloat {
    pub text: &'static str,
    half: u16,
    brain: u16,
    single: u32,
    double: u64,
}

const fn exact(text: &'static str, value: f32, half: u16) -> InlineFloat {
    let single = value.to_bits();
    InlineFloat {
        text,
        half,
        brain: (single >> 16) as u16,
        single,
        double: (value as f64).to_bits(),
    }
}

pub static INLINE_FLOATS: [InlineFloat; 9] = [
    exact("0.5", 0.5, 0x3800),
    exact("-0.5", -0.5, 0xb800),
    exact("1.0", 1.0, 0x3c00),
    exact("-1.0", -1.0, 0xbc00),
    exact("2.0", 2.0, 0x4000),
    exact("-2.0", -2.0, 0xc000),
    exact("4.0", 4.0, 0x4400),
    exact("-4.0", -4.0, 0xc400),
    // 1 / (2 * pi).
    InlineFloat {
        text: "0.15915494",
        half: 0x3118,
        brain: 0x3e22,
        single: 0x3e22_f983,
        double: 0x3fc4_5f30_6dc9_c882,
    },
];

impl InlineFloat {
    pub fn bits(&self, value_type: OperandType) -> u64 {
        use OperandType::*;
        match value_type {
            I16 | F16 | V2F16 => self.half.into(),
            Bf16 | V2Bf16 => self.brain.into(),
            I64 | F64 => self.double,
            I32 | F32 | V2I16 | V2I32 | V2F32 | Mask | Untyped => self.single.into(),
        }
    }
}

/// `None` if the code is reserved, or if the registers run past the end of their file.
pub fn decode(code: u32, dwords: u8, target: Target) -> Option<Source> {
    let generation = target.generation();
    let low = (code & 0xff) as u16;
    let range = |file, first: u16, limit| {
        (first + u16::from(dwords) <= limit)
            .then_some(Source::Register(Register::new(file, first, dwords)))
    };
    match (code & VGPR, code & ACCUMULATOR) {
        (0, _) => {}
        // As in LLVM, a range may run on past `v255`.
        (_, 0) => return Some(Source::Register(Register::new(RegisterFile::Vgpr, low, dwords))),
        _ => return range(RegisterFile::Agpr, low, 256),
    }
    // The hardware ignores the low bits of a scalar range's first register.
    let aligned = |first: u16| first & !(u16::from(dwords).next_power_of_two().min(4) - 1);
    let sgprs = match generation {
        Generation::Gfx6 | Generation::Gfx7 => 104,
        Generation::Gfx8 | Generation::Gfx9 => 102,
        _ => 106,
    };
    let first_ttmp = first_ttmp(target);
    match low {
        _ if low < sgprs => range(RegisterFile::Sgpr, aligned(low), 106),
        _ if (first_ttmp..124).contains(&low) => {
            range(RegisterFile::Ttmp, aligned(low - first_ttmp), 16)
        }
        128..=192 => Some(Source::Integer((low - 128) as i8)),
        193..=208 => Some(Source::Integer(-((low - 192) as i8))),
        248 if generation < Generation::Gfx8 => None,
        240..=248 => Some(Source::Float(&INLINE_FLOATS[usize::from(low - 240)])),
        254 if target.has(Feature::Gfx1250Instructions) => Some(Source::WideLiteral),
        255 => Some(Source::Literal),
        _ => special(low, dwords, generation).map(Source::Register),
    }
}

pub fn first_ttmp(target: Target) -> u16 {
    if target.generation() <= Generation::Gfx8 { 112 } else { 108 }
}

fn special(code: u16, dwords: u8, generation: Generation) -> Option<Register> {
    use RegisterFile::*;
    let half_of =
        |file| (code % 2 + u16::from(dwords) <= 2).then_some(Register::new(file, code % 2, dwords));
    let file = match code {
        102 | 103 => return half_of(FlatScratch),
        104 | 105 if generation == Generation::Gfx6 => return None,
        104 | 105 if generation == Generation::Gfx7 => return half_of(FlatScratch),
        104 | 105 => return half_of(XnackMask),
        106 | 107 => return half_of(Vcc),
        108 | 109 => return half_of(Tba),
        110 | 111 => return half_of(Tma),
        126 | 127 => return half_of(Exec),
        // gfx11 swapped these two.
        124 | 125 if (code == 124) == (generation >= Generation::Gfx11) => Null,
        124 | 125 if dwords == 1 => M0,
        230 | 231 => return half_of(FlatScratchBase),
        235 => SharedBase,
        236 => SharedLimit,
        237 => PrivateBase,
        238 => PrivateLimit,
        239 => PopsExitingWaveId,
        251 => Vccz,
        252 => Execz,
        253 => Scc,
        254 if dwords == 1 => LdsDirect,
        _ => return None,
    };
    Some(Register::new(file, 0, dwords))
}
