//! The assembler is the inverse of the printer, and agrees with LLVM's.

use std::io::Write;
use std::process::{Command, Stdio};

use unkern_amdgpu::{Assembler, Decoder, Encoding, Instruction, Target};

fn target(name: &str) -> Target {
    Target::from_name(name).unwrap()
}

/// One instruction for each encoding, other than those for graphics.
pub fn samples(target: Target) -> impl Iterator<Item = Instruction> {
    use Encoding::*;
    let is_compute = |it: &Instruction| {
        !matches!(it.encoding(), Exp | Vintrp | LdsDirect | Mimg)
            && !it.mnemonic().contains("interp")
    };
    Decoder::new(target).samples().filter(is_compute)
}

#[test]
fn every_encoding_assembles_from_its_own_text() {
    let mut faults = Vec::new();
    for name in [
        "gfx600", "gfx700", "gfx803", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1200",
        "gfx1251",
    ] {
        let assembler = Assembler::new(target(name));
        let texts: Vec<_> = samples(target(name)).map(|it| it.to_string()).collect();
        assert!(texts.len() > 1000, "{name}");
        for text in texts {
            // A scalar offset of zero has several encodings.
            let plain = |text: &str| text.replace(" offset:0x0", "").replace("null", "0x0");
            let (again, text) =
                (assembler.assemble(&text).map(|it| plain(&it.to_string())), plain(&text));
            faults
                .extend((again.as_ref() != Ok(&text)).then(|| format!("{name} {text}: {again:?}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The bytes that LLVM gives each line, where it takes the line.
fn llvm_bytes(processor: &str, lines: &[String]) -> Vec<Option<Vec<u8>>> {
    let mut source = tempfile::NamedTempFile::new().unwrap();
    for (number, line) in lines.iter().enumerate() {
        writeln!(source, "line{number}:\n{line}").unwrap();
    }
    let output = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn", "-show-encoding", &format!("-mcpu={processor}")])
        .arg(source.path())
        .stderr(Stdio::null())
        .output()
        .expect("the tests need llvm-mc-22; scripts/test installs it");
    let bytes = |part: &str| {
        let (list, _) = part.split_once("encoding: [")?.1.split_once(']')?;
        list.split(',').map(|byte| u8::from_str_radix(byte.get(2..)?, 16).ok()).collect()
    };
    String::from_utf8(output.stdout).unwrap().split("line").skip(1).map(bytes).collect()
}

/// LLVM cannot disassemble these two, so its assembler is the judge.
#[test]
fn gfx6_and_gfx7_decode_what_llvm_assembles() {
    for name in ["gfx600", "gfx700"] {
        let texts: Vec<_> = samples(target(name)).map(|it| it.to_string()).collect();
        let (encodings, mut judged) = (llvm_bytes(name, &texts), 0);
        assert_eq!(encodings.len(), texts.len());
        for (text, bytes) in texts.iter().zip(encodings) {
            let Some(bytes) = bytes else { continue };
            let decoded = Decoder::new(target(name)).decode(&bytes).map(|it| it.to_string());
            assert_eq!(decoded.as_ref(), Some(text), "{name} {bytes:x?}");
            judged += 1;
        }
        assert!(judged * 4 > texts.len() * 3, "{name}: {judged} of {}", texts.len());
    }
}

#[test]
fn operands_and_options_mean_what_they_do_to_llvm() {
    let cases = [
        (
            "gfx600",
            "s_load_dwordx2 s[0:1], s[4:5], 0x9; buffer_load_dword v1, v[2:3], s[4:7], 0 addr64 offset:8",
        ),
        (
            "gfx700",
            "s_load_dword s1, s[2:3], 0x12345; s_mov_b32 flat_scratch_lo, s103; v_mov_b32 v0, 0.15915494",
        ),
        (
            "gfx900",
            "v_add_f32 v0, -|v1|, 0.5 clamp mul:2; v_mul_f32 v0, 3.5, v1; v_add_f16 v0, 1.5, v1;\
             v_add_f64 v[0:1], -1.0, v[2:3]; v_and_b32 v0, 0xffffffff, v1; s_mov_b64 s[0:1], 0xffffffff;\
             v_add_u32_sdwa v0, sext(v1), s2 dst_sel:WORD_1 src1_sel:BYTE_2; s_movk_i32 s0, -2;\
             v_mov_b32 v0, v1 row_bcast:15 row_mask:0xa bound_ctrl:0; s_waitcnt lgkmcnt(1) & vmcnt(33);\
             global_atomic_add v0, v[2:3], v1, off offset:-8 glc; ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,4);\
             v_pk_add_f16 v0, v1, v2 op_sel:[1,0] op_sel_hi:[0,1] neg_hi:[1,0]; s_add_u32 s0, s1, (1 << 8) + 3;\
             s_getreg_b32 s0, hwreg(HW_REG_MODE, 4, 2); v_madmk_f32 v0, v1, 0x41200000, v2; s_branch -3",
        ),
        (
            "gfx1100",
            "v_dual_mul_f32 v0, 0x12345, v1 :: v_dual_mov_b32 v3, 0x12345; v_fma_f32 v0, 9.0, v1, 9.0;\
             v_cmp_lt_i32 s3, s1, v2; v_mov_b32 v0, v1 dpp8:[7,6,5,4,3,2,1,0] fi:1;\
             s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT); v_mad_u16 v0, v1, v2, v3 op_sel:[0,1,0,1]",
        ),
        (
            "gfx90a",
            "v_mfma_f32_4x4x1f32 a[0:3], v0, a5, 0 cbsz:1; global_load_dword a1, v[2:3], off",
        ),
        ("gfx1030", "image_sample v[0:2], [v4, v9], s[0:7], s[8:11] dmask:0x7 dim:SQ_RSRC_IMG_2D"),
        (
            "gfx1100",
            "v_add_f16 v1.h, v200.l, -v3.h; v_mul_f16 v1.l, v2.h, v3.l; s_mov_b32 s0, lit(1); ds_read_b32 v0, v1",
        ),
        (
            "gfx950",
            "v_bitop3_b32 v0, v1, v2, s3 bitop3:0x96; ds_swizzle_b32 v0, v1 offset:swizzle(ROTATE,1,3);\
             v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:3], v[4:9], a[0:3], v10, v11 op_sel:[0,1,0] op_sel_hi:[1,0,0] cbsz:4 blgp:2",
        ),
        (
            "gfx1250",
            "s_mov_b64 s[0:1], 0xffffffff; s_add_nc_u64 s[0:1], s[0:1], -400; s_mov_b64 s[0:1], lit64(1);\
             v_add_f64 v[0:1], 0.1, v[2:3]; v_add_f64 v[0:1], 10.0, v[2:3]; v_fmamk_f64 v[0:1], v[2:3], 0x40240000, v[4:5];\
             global_load_b32 v0, v1, s[2:3] offset:8 scale_offset nv; v_mov_b64 v[0:1], src_flat_scratch_base_lo;\
             v_dual_fma_f32 v0, -v1, v2, -v3 :: v_dual_bitop2_b32 v5, v6, v7 bitop3:0x40; s_set_vgpr_msb 0x41;\
             v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[8:15], v[16:27], v[0:7] matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_BF6",
        ),
        ("gfx1200", "global_load_b32 v0, v1, s[2:3] offset:-4 th:TH_LOAD_NT scope:SCOPE_DEV"),
    ];
    for (name, lines) in cases {
        let lines: Vec<_> = lines.split(';').map(|line| line.trim().to_owned()).collect();
        let (assembler, decoder) = (Assembler::new(target(name)), Decoder::new(target(name)));
        for (line, bytes) in lines.iter().zip(llvm_bytes(name, &lines)) {
            let theirs = decoder.decode(&bytes.expect(line)).unwrap();
            let ours = assembler.assemble(line).unwrap();
            assert_eq!((ours.to_string(), ours.size()), (theirs.to_string(), theirs.size()));
        }
    }
}

#[test]
fn slips_are_named() {
    let assembler = Assembler::new(target("gfx900"));
    for (line, cause) in [
        ("v_frobnicate v0", "gfx900 has no instruction `v_frobnicate`"),
        ("v_add_f32 v0, v1", "needs 3 operands"),
        ("s_mov_b32 s0, v1", "operand 2: `v1` cannot stand there"),
        ("s_mov_b64 s[1:2], 0", "operand 1: `s[1:2]` cannot stand there"),
        ("v_mov_b32 v256, 0", "operand 1: `v256` cannot stand there"),
        ("v_fma_f32 v0, 9.0, v1, v2", "no room for a literal"),
        ("s_add_u32 s0, 100, 200", "room for one literal"),
        ("ds_read_b32 v0, v1 offset:65536", "65536 is out of range"),
        ("global_load_dword v0, v[0:1], off fast", "unexpected `fast`"),
        ("s_waitcnt lgkmcnt(16)", "`lgkmcnt(16)` is out of range"),
    ] {
        let error = assembler.assemble(line).unwrap_err();
        assert!(error.contains(cause), "{line}: {error}");
    }
}
