//! The families of instruction encodings.

/// The family of an instruction's encoding. The gfx12 families go by their older names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    /// Packed, mixed-precision, dot-product and matrix operations.
    Vop3p,
    /// VOP1, VOP2 or VOPC with sub-dword selects.
    Sdwa,
    /// Any vector ALU family with `Field::DppCtrl`: `Src0` comes from another lane.
    Dpp16,
    /// Any vector ALU family with `Field::Dpp8`: `Src0` comes from another lane.
    Dpp8,
    /// A pair of operations, or one half of such a pair; see `Instruction::halves`.
    Vopd,
    Vintrp,
    Vinterp,
    LdsDirect,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
    /// Also gfx12's VIMAGE and VSAMPLE.
    Mimg,
    Exp,
}

impl Encoding {
    /// Whether it runs once for the wave, and names no vector register.
    pub fn is_scalar(self) -> bool {
        use Encoding::*;
        matches!(self, Sop1 | Sop2 | Sopc | Sopk | Sopp | Smem)
    }
}
