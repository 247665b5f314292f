//! Finds the operand fields that an instruction does not use. LLVM demands zeros in some of them,
//! but the hardware ignores them, and other assemblers fill them otherwise.

use super::instruction::Instruction;

/// The first bit and the width of a family's operand fields.
fn fields(instruction: &Instruction) -> &'static [(u32, u32)] {
    match (instruction.encoding, instruction.size) {
        ("Sop1", _) => &[(0, 8), (16, 7)],
        ("Sopk", _) => &[(16, 7)],
        ("Sopp", _) => &[(0, 16)],
        ("Vop1", _) => &[(0, 9), (17, 8)],
        ("Sdwa", _) => &[(56, 8)],
        ("Vop3" | "Vop3p", 8) | ("Dpp16" | "Dpp8", 12) => &[(0, 8), (32, 9), (41, 9), (50, 9)],
        ("Vopd", _) if instruction.value >> 24 & 0xff == 0xcf => {
            &[(48, 8), (56, 8), (72, 8), (80, 8)]
        }
        ("Vopd", _) => &[(9, 8), (41, 8)],
        ("Ds", _) => &[(32, 8), (40, 8), (48, 8), (56, 8)],
        ("Flat" | "Global" | "Scratch", 8) => &[(32, 8), (40, 8), (56, 8)],
        ("Flat" | "Global" | "Scratch", _) => &[(32, 8), (55, 8), (64, 8)],
        _ => &[],
    }
}

/// The bits of those fields that no operand has a part in, and that hold no fixed one.
pub fn unused_bits(instruction: &Instruction) -> u128 {
    // What loads a product's scales has no third source. Each release of LLVM fills it in its own way.
    if (instruction.encoding, instruction.size) == ("Vop3p", 16) {
        return 0x1ff << 50;
    }
    let positions = instruction.slots.iter().flat_map(|slot| &slot.bits);
    let taken =
        positions.fold(instruction.value, |all, bit| all | 1_u128.unbounded_shl(bit.0.into()));
    let fields = fields(instruction).iter().map(|&(first, width)| ((1_u128 << width) - 1) << first);
    fields.filter(|field| field & taken == 0).sum()
}
