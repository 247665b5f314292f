//! One encoding of each family, as llvm-mc assembles it.

use unkern_amdgpu::Encoding::{self, *};

use crate::decode;

#[track_caller]
fn check(processor: &str, words: &[u32], encoding: Encoding, text: &str) {
    let instruction = decode(processor, words);
    assert_eq!((instruction.to_string().as_str(), instruction.encoding()), (text, encoding));
}

#[test]
fn scalar() {
    check("gfx803", &[0xbe84_206a], Sop1, "s_and_saveexec_b64 s[4:5], vcc");
    check("gfx900", &[0x8000_ff6f, 0x1234_5678], Sop2, "s_add_u32 s0, ttmp3, 0x12345678");
    check("gfx1030", &[0xbf04_d07c], Sopc, "s_cmp_lt_i32 m0, -16");
    check("gfx1100", &[0xb882_0901], Sopk, "s_getreg_b32 s2, hwreg(HW_REG_MODE, 4, 2)");
    check("gfx900", &[0xbf8c_4071], Sopp, "s_waitcnt vmcnt(17) lgkmcnt(0)");
    check(
        "gfx1100",
        &[0xbf87_0491],
        Sopp,
        "s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(SALU_CYCLE_1)",
    );
    check("gfx1100", &[0xbfb6_0003], Sopp, "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)");
    check(
        "gfx900",
        &[0xc00b_4202, 0x0400_0010],
        Smem,
        "s_load_dwordx4 s[8:11], s[4:5], s2 offset:0x10 glc",
    );
    check("gfx1200", &[0xf400_a100, 0xf8ff_fff8], Smem, "s_load_b96 s[4:6], s[0:1], -0x8");
}

#[test]
fn vector() {
    check("gfx803", &[0x7e00_1ef8], Vop1, "v_cvt_f32_f64_e32 v0, 0.15915494309189532");
    check("gfx900", &[0x2e02_0702, 0x4049_0fdb], Vop2, "v_madmk_f32 v1, v2, 0x40490fdb, v3");
    check("gfx1030", &[0x5002_0480], Vop2, "v_add_co_ci_u32_e32 v1, vcc_lo, 0, v2, vcc_lo");
    check("gfx1030", &[0x7d08_0002], Vopc, "v_cmp_gt_i32_e32 vcc_lo, s2, v0");
    check(
        "gfx900",
        &[0xd1cb_8100, 0x680d_e901],
        Vop3,
        "v_fma_f32 v0, -|v1|, neg(2.0), s3 clamp mul:2",
    );
    check(
        "gfx90a",
        &[0xd3b0_4000, 0x8c18_0902],
        Vop3p,
        "v_pk_fma_f32 v[0:1], v[2:3], s[4:5], v[6:7] op_sel_hi:[1,0,1] neg_lo:[0,0,1]",
    );
    check(
        "gfx942",
        &[0xd3c2_8900, 0x5412_0300],
        Vop3p,
        "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, a1, a[4:7] cbsz:1 abid:1 blgp:2",
    );
    check(
        "gfx1100",
        &[0xcc40_4010, 0x1c42_1100],
        Vop3p,
        "v_wmma_f32_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]",
    );
    check(
        "gfx900",
        &[0x2802_06f9, 0x860a_0502],
        Sdwa,
        "v_or_b32_sdwa v1, sext(v2), s3 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:BYTE_2 src1_sel:DWORD",
    );
    check(
        "gfx803",
        &[0x7e00_02fa, 0xaf09_4201],
        Dpp16,
        "v_mov_b32_dpp v0, v1 row_bcast:15 row_mask:0xa bank_mask:0xf bound_ctrl:1",
    );
    check(
        "gfx1100",
        &[0xd655_0000, 0x040e_04ea, 0x0539_7701],
        Dpp8,
        "v_add3_u32_e64_dpp v0, v1, v2, v3 dpp8:[7,6,5,4,3,2,1,0] fi:1",
    );
    check(
        "gfx1200",
        &[0xca02_0081, 0x0000_0702, 0x4120_0000],
        Vopd,
        "v_dual_mov_b32 v0, 1 :: v_dual_fmaak_f32 v1, v2, v3, 0x41200000",
    );
}

#[test]
fn memory() {
    check(
        "gfx900",
        &[0xd8ee_c801, 0x0000_0004],
        Ds,
        "ds_read2_b64 v[0:3], v4 offset0:1 offset1:200",
    );
    check(
        "gfx900",
        &[0xd87a_401f, 0x0000_0001],
        Ds,
        "ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,16)",
    );
    check("gfx803", &[0xdd09_0000, 0x0000_0402], Flat, "flat_atomic_add v0, v[2:3], v4 glc");
    check(
        "gfx942",
        &[0xde75_9ff8, 0x0084_0200],
        Global,
        "global_store_dwordx2 v0, a[2:3], s[4:5] offset:-8 sc0 sc1",
    );
    check(
        "gfx1200",
        &[0xed05_4020, 0x0030_0000, 0xffff_fc00],
        Scratch,
        "scratch_load_b64 v[0:1], off, s32 offset:-4 th:TH_LOAD_LU",
    );
    check(
        "gfx1030",
        &[0xe030_900c, 0x8000_0001],
        Mubuf,
        "buffer_load_dword v0, v1, s[0:3], 0 offen offset:12 dlc",
    );
    check(
        "gfx1100",
        &[0xe990_0000, 0x0400_0000],
        Mtbuf,
        "tbuffer_load_format_x v0, off, s[0:3], s4 format:[BUF_FMT_32_32_FLOAT]",
    );
}

#[test]
fn graphics() {
    check(
        "gfx900",
        &[0xf000_1700, 0x0000_0004],
        Mimg,
        "image_load v[0:2], v4, s[0:7] dmask:0x7 unorm",
    );
    check(
        "gfx1030",
        &[0xf080_0f12, 0x0040_0004, 0x0000_0609],
        Mimg,
        "image_sample v[0:3], [v4, v9, v6], s[0:7], s[8:11] dmask:0xf dim:SQ_RSRC_IMG_3D",
    );
    check(
        "gfx1200",
        &[0xd0c1_8001, 0x0000_0000, 0x0000_0904],
        Mimg,
        "image_store v[0:1], [v4, v9], s[0:7] dmask:0x3 dim:SQ_RSRC_IMG_2D",
    );
    check("gfx900", &[0xc400_1c03, 0x0000_0000], Exp, "exp mrt0 v0, v0, off, off done compr vm");
    check("gfx900", &[0xd400_0901], Vintrp, "v_interp_p1_f32_e32 v0, v1, attr2.y");
    check(
        "gfx1100",
        &[0xcd00_0700, 0x440e_0501],
        Vinterp,
        "v_interp_p10_f32 v0, v1, -v2, v3 wait_exp:7",
    );
    check("gfx1100", &[0xce0f_0e01], LdsDirect, "lds_param_load v1, attr3.z wait_vdst:15");
}

#[test]
fn unused_fields_are_ignored() {
    check("gfx1100", &[0xd444_0006, 0x0202_0082], Vop3, "v_cmp_gt_i32_e64 s6, 2, v0");
    check("gfx1100", &[0xd800_0000, 0x0300_0102], Ds, "ds_add_u32 v2, v1");
    check("gfx900", &[0xd86c_0000, 0x0305_0402], Ds, "ds_read_b32 v3, v2");
    check("gfx900", &[0xbf8a_0001], Sopp, "s_barrier");
    check(
        "gfx1250",
        &[0xcc35_0000, 0x0202_3501, 0xcc33_0012, 0x0202_250a],
        Vop3p,
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[18:25], v[10:25], v[18:33], 0, v1, v26",
    );
    check(
        "gfx803",
        &[0x7e00_02f9, 0x0605_0601],
        Sdwa,
        "v_mov_b32_sdwa v0, v1 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_1",
    );
    check(
        "gfx1200",
        &[0xca10_0e81, 0x0000_0e82],
        Vopd,
        "v_dual_mov_b32 v0, 1 :: v_dual_mov_b32 v1, 2",
    );
}

/// The words are llvm-mc-19's.
#[test]
fn what_llvm_has_dropped_still_decodes() {
    check("gfx1150", &[0xbf93_0001], Sopp, "s_singleuse_vdst 0x1");
    check("gfx1200", &[0xbe80_577d], Sop1, "s_wakeup_barrier m0");
    check("gfx942", &[0xe0f8_0000, 0], Mubuf, "buffer_wbinvl1");
    check(
        "gfx1100",
        &[0xe0c4_0004, 0x0342_0001],
        Mubuf,
        "buffer_load_lds_b32 v1, s[8:11], s3 offen offset:4",
    );
}
