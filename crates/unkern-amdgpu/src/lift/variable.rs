//! Numbers the registers, as variables of the SSA builder.

use unkern_ir::Type;

use crate::{Register, RegisterFile};

pub type Variable = u32;

/// Each SGPR's variable is its own number.
pub const SGPR_COUNT: u32 = 106;
pub const VCC: Variable = 106;
pub const TTMP: Variable = 108;
pub const M0: Variable = 124;
/// A plain register in wave32.
pub const EXEC_HIGH: Variable = 127;
pub const FLAT_SCRATCH: Variable = 128;
pub const XNACK_MASK: Variable = 130;
pub const SCC: Variable = 132;
/// This lane's execution bit.
pub const EXEC: Variable = 133;
/// The bit that `s_setvskip` sets.
pub const VSKIP: Variable = 134;
pub const VGPR: Variable = 256;
/// No processor has both these and more than 256 vector registers.
const AGPR: Variable = 512;
pub const COUNT: usize = 1280;

/// The variable of one of a register's dwords, if it has one.
pub fn of(register: Register, dword: u32) -> Option<Variable> {
    let number = u32::from(register.first) + dword;
    let (first, count) = match register.file {
        RegisterFile::Sgpr => (0, SGPR_COUNT),
        RegisterFile::Vgpr => (VGPR, 1024),
        RegisterFile::Agpr => (AGPR, 256),
        RegisterFile::Vcc => (VCC, 2),
        RegisterFile::Ttmp => (TTMP, 16),
        RegisterFile::M0 => (M0, 1),
        RegisterFile::Scc => (SCC, 1),
        RegisterFile::FlatScratch => (FLAT_SCRATCH, 2),
        RegisterFile::XnackMask => (XNACK_MASK, 2),
        RegisterFile::Exec => return Some(if number == 0 { EXEC } else { EXEC_HIGH }),
        _ => return None,
    };
    (number < count).then_some(first + number)
}

pub fn all_of(register: Register) -> impl Iterator<Item = Variable> {
    (0..register.dwords).filter_map(move |dword| of(register, dword.into()))
}

pub fn type_of(variable: Variable) -> Type {
    if matches!(variable, SCC | EXEC | VSKIP) { Type::BOOL } else { Type::I32 }
}
