//! The names of operands.

/// In [`Field::Cpol`].
pub(crate) const SCALE_OFFSET: u32 = 1 << 11;

/// Names an operand. These are LLVM's names, merged where several mean the same.
///
/// Those up to [`Imm`](Self::Imm) are registers or constants, read with `Instruction::operand`.
/// The rest are numbers, read with `Instruction::immediate`.
///
/// An addressing mode shows in which fields exist:
///
/// | Family | Address |
/// | --- | --- |
/// | SMEM | `Sbase` + `Soffset` (if any) + `Offset` (if any) |
/// | FLAT | `Vaddr` (2 dwords) + `Offset` |
/// | GLOBAL | `Vaddr` (2 dwords) + `Offset`, or `Saddr` + `Vaddr` (1 dword, unsigned) + `Offset` |
/// | SCRATCH | `Saddr` (if any) + `Vaddr` (if any) + `Offset` |
/// | MUBUF, MTBUF | `Srsrc`, `Soffset`, `Offset`; `Vaddr` holds the index under `Idxen`, then the offset under `Offen` |
/// | DS | `Addr` + `Offset`, or `Offset0` and `Offset1` in elements |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The result of a vector instruction, also of every vector load and returning atomic (an atomic
    /// without it returns nothing). A scalar register for `v_readlane`, `v_readfirstlane` and `v_s_*`.
    Vdst,
    /// The second result of `v_swap*` and `v_permlane*_swap*`.
    Vdst1,
    /// What a ray intersection writes back to its addresses.
    RayOriginOut,
    RayDirOut,
    /// The result of a scalar instruction, or the mask that a compare or a carry writes. Where the
    /// encoding implies `vcc`, that is given. `v_cmpx` has none from gfx10 on. `s_cmpk_*` and
    /// `s_setreg_b32` read it.
    Sdst,
    /// For `s_addk_i32` and `s_mulk_i32`, the same register as `Sdst`.
    Src0,
    /// In `v_madmk` and `v_fmamk` the addend (`Src0 * Imm + Src1`).
    Src1,
    /// Also the mask of `v_cndmask_b32` and a carry-in (`vcc` where the encoding implies it), and the
    /// accumulator of `v_mac`, `v_fmac` and `v_dot*c` (the same register as `Vdst`).
    Src2,
    /// Only exports have it.
    Src3,
    /// The destination's earlier value, where part of it survives: DPP, 16-bit loads, `v_writelane`.
    Old,
    /// The address of a DS instruction.
    Addr,
    Data0,
    Data1,
    /// What a flat, buffer or image instruction stores, or gives to an atomic.
    Vdata,
    /// What a scalar store or atomic writes to memory.
    Sdata,
    Vaddr,
    /// Further image addresses, when each has a register of its own.
    Vaddr1,
    Vaddr2,
    Vaddr3,
    Vaddr4,
    Vaddr5,
    Vaddr6,
    Vaddr7,
    Vaddr8,
    Vaddr9,
    Vaddr10,
    Vaddr11,
    Saddr,
    Sbase,
    /// Can be a constant, or `null`.
    Soffset,
    /// A buffer or image descriptor.
    Srsrc,
    /// A sampler.
    Ssamp,
    /// The sparsity index of a matrix operation.
    Idx,
    /// The scales of a matrix operation's factors.
    ScaleSrc0,
    ScaleSrc1,
    /// The constant of `v_madak`, `v_fmamk` and the like, as a literal. For `s_setreg_imm32_b32` it
    /// is a number.
    Imm,

    /// Sign-extended for branches (in dwords) and for the SOPK instructions that treat it as signed.
    Simm16,
    /// In bytes, with its sign. For `ds_swizzle_b32`, the pattern.
    Offset,
    Offset0,
    Offset1,
    /// 1 if a buffer instruction takes an offset from `Vaddr`.
    Offen,
    /// 1 if a buffer instruction takes an index from `Vaddr`.
    Idxen,
    /// Before gfx8: 1 if a buffer instruction adds a 64-bit `Vaddr` to the base, and checks no range.
    Addr64,
    /// Before gfx12: glc (sc0) is 1, slc (nt) 2, dlc 4, scc (sc1) 16. On gfx12: the temporal hint in
    /// bits 2:0 and the scope in bits 4:3. On gfx125x, bit 11 scales the offset by the size of the access.
    Cpol,
    /// Bit 0 of `Cpol`, before gfx12.
    Glc,
    Gds,
    Format,
    Clamp,
    /// 0 none, 1 times two, 2 times four, 3 halved.
    Omod,
    /// Raw bits; `Instruction::modifiers` interprets them.
    Src0Modifiers,
    Src1Modifiers,
    Src2Modifiers,
    /// A bit for each source; outside VOP3P, bit 3 is for the destination.
    OpSel,
    /// A bit for each source, as are the next two.
    OpSelHi,
    NegLo,
    NegHi,
    ByteSel,
    /// SDWA: 0 to 3 a byte, 4 and 5 a word, 6 the dword. Likewise the next two.
    DstSel,
    Src0Sel,
    Src1Sel,
    /// SDWA: 0 pads with zeros, 1 extends the sign, 2 preserves.
    DstUnused,
    DppCtrl,
    RowMask,
    BankMask,
    /// 1 if a lane without a source reads zero; 0 if it is not written.
    BoundCtrl,
    /// 1 if DPP reads inactive lanes too.
    Fi,
    /// Eight lane selects of three bits, lowest first.
    Dpp8,
    Cbsz,
    Abid,
    Blgp,
    IndexKey,
    /// The format of a factor's elements: fp8, bf8, fp6, bf6 or fp4. MFMA has it in `Cbsz` and `Blgp`.
    MatrixAFmt,
    MatrixBFmt,
    MatrixAScale,
    MatrixBScale,
    MatrixAScaleFmt,
    MatrixBScaleFmt,
    MatrixAReuse,
    MatrixBReuse,
    ScaleSel,
    /// A truth table. `Src0` gives bit 2 of its index, and `Src2` bit 0.
    Bitop3,
    Dmask,
    Dim,
    Unorm,
    R128,
    A16,
    D16,
    Da,
    Tfe,
    Lwe,
    Tgt,
    En,
    Vm,
    Compr,
    Attr,
    Attrchan,
    High,
    Waitexp,
    Waitvdst,
    Waitvsrc,
}

impl Field {
    /// `Src0`, `Src1` and `Src2`, each with the field that holds its modifiers.
    pub(crate) const SOURCES: [(Self, Self); 3] = [
        (Self::Src0, Self::Src0Modifiers),
        (Self::Src1, Self::Src1Modifiers),
        (Self::Src2, Self::Src2Modifiers),
    ];

    /// The place in the list of an image instruction's addresses.
    pub(crate) fn address_number(self) -> Option<u8> {
        (self as u8).checked_sub(Self::Vaddr as u8).filter(|_| self as u8 <= Self::Vaddr11 as u8)
    }
}
