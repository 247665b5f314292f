//! Registers, constants and their types.

use std::fmt;

use crate::print::digits;

/// A register or a constant.
///
/// A constant holds the bits that the operation sees, for the operand's [`OperandType`], extended
/// with zeros to 64: `-1` as `I32` is `0xffff_ffff`, `1.0` as `F16` is `0x3c00`, and an `F64` literal
/// is in the high half. A 32-bit literal for 64 bits is sign-extended only for `*_i64` operations.
/// Packed types get one 32-bit value, to which `op_sel` and `op_sel_hi` then apply: `1.0` as `V2F16`
/// is `0x0000_3c00`, and as `V2F32` it is `0x3f80_0000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    Inline(u64),
    Literal(u64),
}

impl Operand {
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Register(register) => Some(register),
            _ => None,
        }
    }

    /// The bits of an inline constant or a literal.
    pub fn constant(self) -> Option<u64> {
        match self {
            Self::Inline(bits) | Self::Literal(bits) => Some(bits),
            Self::Register(_) => None,
        }
    }
}

/// Consecutive dwords of one register file.
///
/// Special registers are small files of their own: `vcc` is dwords 0 and 1 of `Vcc`, `vcc_lo` is
/// dword 0 and `vcc_hi` is dword 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register {
    pub file: RegisterFile,
    pub first: u16,
    pub dwords: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RegisterFile {
    Sgpr,
    Vgpr,
    /// Accumulation registers.
    Agpr,
    Ttmp,
    Vcc,
    Exec,
    M0,
    Scc,
    /// Reads as zero and discards writes.
    Null,
    FlatScratch,
    XnackMask,
    Tba,
    Tma,
    /// Only ever implicit.
    Mode,
    /// Reads as 1 if `vcc` is zero.
    Vccz,
    /// Reads as 1 if `exec` is zero.
    Execz,
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    LdsDirect,
    /// The flat address of the wave's scratch memory, on gfx125x.
    FlatScratchBase,
}

/// How an operation reads an operand's bits. Integer types have no sign. For matrix operands it is
/// the type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandType {
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
    V2I16,
    V2F16,
    V2Bf16,
    V2I32,
    V2F32,
    /// A bit for each lane: one dword in wave32, two in wave64.
    Mask,
    /// Only the size is known: addresses, memory data, scalar results and wide vectors.
    Untyped,
}

impl OperandType {
    /// Whether the value takes half a register.
    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::I16 | Self::F16 | Self::Bf16)
    }
}

impl Register {
    pub const fn new(file: RegisterFile, first: u16, dwords: u8) -> Self {
        Self { file, first, dwords }
    }

    pub(crate) fn end(self) -> u16 {
        self.first + u16::from(self.dwords)
    }

    /// Appends the assembler's spelling, such as `s[4:5]` or `vcc_lo`.
    pub(crate) fn print(self, out: &mut String) {
        use RegisterFile::*;
        let Self { file, first, dwords } = self;
        match file {
            Vgpr => out.push('v'),
            Sgpr => out.push('s'),
            _ => out.push_str(file.name()),
        }
        match (file, dwords) {
            (Sgpr | Vgpr | Agpr | Ttmp, 1) => digits::unsigned(first.into(), out),
            (Sgpr | Vgpr | Agpr | Ttmp, _) => {
                out.push('[');
                digits::unsigned(first.into(), out);
                out.push(':');
                digits::unsigned(u64::from(first) + u64::from(dwords) - 1, out);
                out.push(']');
            }
            (Vcc | Exec | FlatScratch | XnackMask | Tba | Tma, 1) | (FlatScratchBase, _) => {
                out.push_str(if first == 0 { "_lo" } else { "_hi" });
            }
            _ => {}
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        formatter.write_str(&text)
    }
}

impl RegisterFile {
    fn name(self) -> &'static str {
        use RegisterFile::*;
        match self {
            Sgpr => "s",
            Vgpr => "v",
            Agpr => "a",
            Ttmp => "ttmp",
            Vcc => "vcc",
            Exec => "exec",
            M0 => "m0",
            Scc => "src_scc",
            Null => "null",
            FlatScratch => "flat_scratch",
            XnackMask => "xnack_mask",
            Tba => "tba",
            Tma => "tma",
            Mode => "mode",
            Vccz => "src_vccz",
            Execz => "src_execz",
            SharedBase => "src_shared_base",
            SharedLimit => "src_shared_limit",
            PrivateBase => "src_private_base",
            PrivateLimit => "src_private_limit",
            PopsExitingWaveId => "src_pops_exiting_wave_id",
            LdsDirect => "src_lds_direct",
            FlatScratchBase => "src_flat_scratch_base",
        }
    }
}
