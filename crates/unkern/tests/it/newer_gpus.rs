//! What OpenCL has no words for runs to a known result, and its source behaves the same.

use crate::unkern;
use crate::workshop::Workshop;

/// Each of 64 work-items has `x` and `y`, and leaves a result in `z`, which is also in `out` at first.
#[track_caller]
fn check(arch: &str, code: &str, inputs: &[u32], expected: &[u32]) {
    let workshop = Workshop::new();
    let source = format!(
        "__kernel void k(__global uint *out, __global const uint *in) {{
            uint l = get_local_id(0), x = in[2 * l], y = in[2 * l + 1], z = out[l];
            {code};
            out[l] = z;
        }}"
    );
    let wave_size = if arch.len() == 6 { 64 } else { 32 };
    let binary = workshop.compile_for(
        &source,
        arch,
        wave_size,
        &["-O2", "-cl-std=CL2.0", "-cl-kernel-arg-info"],
    );
    // The lanes that have no known result compare the source with the binary.
    let others = (1..).map(|at: u32| at.wrapping_mul(0x9e37_79b9));
    let words = inputs.iter().copied().chain(others).take(128);
    let file = workshop.write("in", Vec::from_iter(words.flat_map(u32::to_le_bytes)));
    let input = format!("[] from {file}");
    let launch = ["--global", "64", "--local", "64", "--arg", "[64] fill 0", "--arg", &input];
    let outcome = unkern(&[&["run", &binary, "--json"], &launch[..]].concat());
    assert_eq!(outcome.status, 0, "{code}: {}", outcome.stderr);
    let printed: serde_json::Value =
        serde_json::from_str(outcome.stdout.lines().next().unwrap()).unwrap();
    let found = &printed["values"].as_array().unwrap()[..expected.len()];
    assert_eq!(serde_json::json!(found), serde_json::json!(expected), "{code}");
    let outcome = unkern(&[&["verify", &binary], &launch[..]].concat());
    assert_eq!(outcome.status, 0, "{code}: {}", outcome.stdout);
}

fn assembly(text: &str) -> String {
    format!(r#"__asm__("{}" : "+v"(z) : "v"(x), "v"(y))"#, text.replace("; ", r"\n"))
}

#[test]
fn singles_become_narrow_floats() {
    let singles =
        [1.0625, -0.0, 464.0, -465.0, 0.003, f32::INFINITY, 60000.0, 5.0].map(f32::to_bits);
    let both = assembly("v_cvt_pk_fp8_f32 %0, %1, %2; v_cvt_pk_bf8_f32 %0, %1, %2 op_sel:[0,0,1]");
    check("gfx950", &both, &singles, &[0x803c_8038, 0xdf5f_ff7e, 0x7c1a_7f02, 0x457b_4a7f]);
    check("gfx942", &both, &singles, &[0x0040_0040, 0xe363_8080, 0x801e_8003, 0x497f_5280]);
    let scaled = assembly("v_cvt_scalef32_pk_fp4_f32 %0, %1, %2, 2.0");
    let finite =
        format!("x = x << 1 > 0xff000000 ? 0 : x, y = y << 1 > 0xff000000 ? 0 : y; {scaled}");
    check("gfx950", &finite, &singles, &[0x81, 0xf7, 0x70, 0x47]);
}

/// Lane `l` sums a hash of the bits that the codes from `4 * l` on stand for.
#[test]
fn every_byte_float_widens() {
    let sum = |function: &str| {
        format!(
            "for (uint i = 0; i < 4; i++) z += as_uint(__builtin_amdgcn_{function}(4 * l + i, 0)) >> 20"
        )
    };
    check("gfx950", &sum("cvt_f32_fp8"), &[], &[0x3b0 + 0x3b8 + 0x3bc]);
    check("gfx950", &sum("cvt_f32_bf8"), &[], &[0x378 + 0x380 + 0x384]);
    check("gfx942", &sum("cvt_f32_fp8"), &[], &[0x3a8 + 0x3b0 + 0x3b4]);
    check("gfx942", &sum("cvt_f32_bf8"), &[], &[0x370 + 0x378 + 0x37c]);
}

#[test]
fn six_bit_floats_go_both_ways() {
    for (kind, expected) in [("fp6", 1.125_f32), ("bf6", 1.25)] {
        let code = format!(
            "typedef float floats __attribute__((ext_vector_type(32)));
            float16 all = l ? (l - 32.0f) / 2.25f : 1.15f;
            floats back = __builtin_amdgcn_cvt_scalef32_pk32_f32_{kind}(
                __builtin_amdgcn_cvt_scalef32_2xpk16_{kind}_f32(all, -all, 1.0f), 1.0f);
            z = as_uint(back[10])"
        );
        check("gfx950", &code, &[], &[expected.to_bits()]);
    }
}

#[test]
fn pairs_of_bfloats_add_atomically() {
    let add = |value| {
        format!(
            "__builtin_amdgcn_global_atomic_fadd_v2bf16((__global short2 *)out + l, as_short2({value}))"
        )
    };
    let code = format!("{}; {}; return", add("x"), add("y"));
    check("gfx942", &code, &[0x4000_3f81, 0x4040_3b80], &[0x40a0_3f82]);
}

#[test]
fn modes_change_what_instructions_do() {
    let saturated = assembly("s_setreg_imm32_b32 hwreg(1, 23, 1), 1; v_pk_mul_f16 %0, %1, %1");
    check("gfx942", &saturated, &[0x7c00_dc00], &[0x7c00_7bff]);
    let skipped = r#"__asm__("s_setvskip %1, 0\n v_add_u32 %0, 1, %0\n s_setvskip %1, 1\n v_add_u32 %0, 2, %0\n s_setvskip 0, 0"
        : "+v"(z) : "s"(in[0]))"#;
    check("gfx942", skipped, &[1], &[2, 2]);
    let upward = r#"double sum = x;
        __asm__("s_setreg_imm32_b32 hwreg(1, 2, 2), 1\n v_add_f64 %0, %0, %1\n s_setreg_imm32_b32 hwreg(1, 2, 2), 0"
            : "+v"(sum) : "v"(y * 0x1p-60));
        z = as_ulong(sum)"#;
    check("gfx942", upward, &[1, 1], &[1]);
}

#[test]
fn loads_transpose() {
    let code = |load: &str| {
        format!(
            "__local uint2 rows[64];
            rows[l] = (uint2)(l * 0x01010101 + 0x40, x);
            barrier(CLK_LOCAL_MEM_FENCE);
            z = as_uint2(__builtin_amdgcn_{load}((__local void *)(rows + l))).y"
        )
    };
    check("gfx950", &code("ds_read_tr16_b64_v4i16"), &[], &[0x0c4c_0848, 0x0c0c_0808]);
    check("gfx950", &code("ds_read_tr8_b64_v2i32"), &[], &[0x4e4c_4a48, 0x0e0c_0a08]);
    check("gfx1250", &code("ds_load_tr4_b64_v2i32"), &[], &[0x7654_3210, 0x5555_5555]);
}

/// Each element of a row has the number of its lane, so a column shows the lanes of its tile.
#[test]
fn loads_of_six_bits_transpose() {
    let code = |load: &str| {
        format!(
            "__local uint4 rows[64];
            ulong ones = (l % 32) * 0x1041041041041041;
            rows[l] = (uint4)(ones, ones >> 32, ones >> 16, x);
            barrier(CLK_LOCAL_MEM_FENCE);
            int3 column = __builtin_amdgcn_{load}_tr6_b96_v3i32((__local void *)(rows + l));
            z = l % 2 ? column.y : l % 4 ? column.z : column.x"
        )
    };
    let packed = |rows: [u128; 16]| {
        let all = rows.iter().rev().fold(0, |all, row| all << 6 | row);
        [0, 32, 64].map(|shift| (all >> shift) as u32)
    };
    let neighbours = std::array::from_fn(|it| it as u128);
    check("gfx950", &code("ds_read"), &[], &packed(neighbours));
    check("gfx1250", &code("ds_load"), &[], &packed(neighbours.map(|it| it / 4 * 8 + it % 4)));
}

/// All of the upper rows are 2 and all of the lower 1, against columns of 1.5.
#[test]
fn a_product_has_32_rows() {
    let code = |call: &str| {
        format!(
            "int16 a = (int16)((int8)0x44444444, (int8)0x22222222);
            int8 b = l < 32 ? 0x33333333 : x;
            float16 c = __builtin_amdgcn_wmma{call};
            z = l % 2 ? c[15] : c[0]"
        )
    };
    check("gfx1250", &code("_f32_32x16x128_f4(a, b, 0, (float16)l)"), &[], &[384, 193]);
    let scaled = "_scale_f32_32x16x128_f4(a, b, 0, (float16)l, 0, 0, \
        l & 16 ? 0x81818181 : 0x7f7f7f7f, 0, 0, (l >> 6) + 0x7e7e7e7e, 0, 0)";
    check("gfx1250", &code(scaled), &[], &[192, 385]);
}

#[test]
fn a_product_of_singles_ends_as_bfloats() {
    let code = "typedef __bf16 factors __attribute__((ext_vector_type(16)));
        factors ones = __builtin_astype((int8)0x3f803f80, factors);
        float8 c = (float8)(0.125f, 0.375f, (float2)0, (float4)l);
        z = as_uint4(__builtin_amdgcn_wmma_bf16f32_16x16x32_bf16(0, ones, 0, ones, 0, c, 0, 0)).x";
    check("gfx1250", code, &[], &[0x4202_4200]);
}

#[test]
fn a_generic_pointer_is_private_or_global() {
    let code = "uint own[4] = {10, 20, 30, l};
        __asm__(\"\" : \"+v\"(x));
        generic uint *chosen = x & 1 ? (generic uint *)own : (generic uint *)(out + l);
        z = chosen[y & 3 & -(x & 1)] + 100 * __builtin_amdgcn_is_private(chosen)";
    check("gfx1250", code, &[1, 1, 0, 1, 1, 3], &[120, 0, 102]);
}

/// The odd lanes' global addresses are stray.
#[test]
fn an_asynchronous_load_to_nowhere_fetches_nothing() {
    let code = "__local int items[64];
        items[l] = 7;
        barrier(CLK_LOCAL_MEM_FENCE);
        __local int *to = l % 2 ? (__local int *)0x7fffffff : items + l;
        __builtin_amdgcn_global_load_async_to_lds_b32((__global int *)in + l + l % 2 * 1000, to, 0, 0);
        __builtin_amdgcn_s_wait_asynccnt(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        z = items[l]";
    check("gfx1250", code, &[1, 2, 3, 4], &[1, 7, 3, 7]);
}

#[test]
fn atomic_sums_of_bfloats_keep_denormals_where_singles_are_flushed() {
    let source = "__kernel void k(__global uint *out, __global const uint *in) {
        uint i = get_global_id(0), tiny = in[i] & (i % 2 ? 0x80ff8fffu : 0x87ff807fu);
        out[i] = (tiny * 0x9e3779b1u) & 0x87ff81ffu;
        __builtin_amdgcn_global_atomic_fadd_v2bf16((__global short2 *)out + i, as_short2(tiny));
    }";
    let workshop = Workshop::new();
    let binary = workshop.compile_for(source, "gfx950", 64, &["-O2", "-cl-denorms-are-zero"]);
    let words = Vec::from_iter((0..1024_u32).map(|it| it.wrapping_mul(0x85eb_ca6b).to_string()));
    let data = format!("[] as uint values {}", words.join(" "));
    let launch = ["--global", "1024", "--arg", "[1024] as uint fill 0", "--arg", &data];
    let verdict =
        unkern(&[&["verify", &binary, "--route", "clang", "--exact"], &launch[..]].concat());
    assert!(verdict.success().starts_with("same "));
}

/// Clang 22 ignores the dword that its built-in for this is to merge the codes into.
#[test]
fn pairs_round_at_random_to_four_bits() {
    let code = r#"z = 0x11223344;
        __asm__("v_cvt_scalef32_sr_pk_fp4_bf16 %0, %1, %2, 2.0 op_sel:[0,0,0,1]"
            : "+v"(z) : "v"(x & 0xc0ffc0ff), "v"(y))"#;
    let inputs = [0xc020_4020, 0x8000_0000, 0xc020_4020, 0x7fff_ffff];
    check("gfx950", code, &inputs, &[0x11a3_3344, 0x11b2_3344]);
}
