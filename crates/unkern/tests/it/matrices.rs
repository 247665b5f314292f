//! Matrix instructions give the product of the matrices that their lanes were loaded with.

use crate::unkern;
use crate::workshop::Workshop;

/// The indices say, in terms of the lane `l` and its element `e`, where that element comes from.
/// They follow AMD's guides to these instructions.
struct Case {
    call: &'static str,
    /// The blocks, rows and depth.
    shape: [usize; 3],
    /// The type and the count of a lane's factors, and the same for its sums.
    types: [(&'static str, usize); 2],
    /// The block and the depth of a factor's element; its row is `l % rows`.
    factor: &'static str,
    /// The block and the row of a sum; its column is `l % rows`.
    sum: &'static str,
}

const fn case(
    call: &'static str,
    shape: [usize; 3],
    types: [(&'static str, usize); 2],
    factor: &'static str,
    sum: &'static str,
) -> Case {
    Case { call, shape, types, factor, sum }
}

#[rustfmt::skip]
const CDNA: [Case; 7] = [
    case("mfma_f32_16x16x4f32(a[0], b[0], c, 0, 0, 0)", [1, 16, 4], [("float", 1), ("float", 4)], "0, l / 16", "0, 4 * (l / 16) + e"),
    case("mfma_f32_32x32x1f32(a[0], b[0], c, 0, 0, 0)", [2, 32, 1], [("float", 1), ("float", 32)], "l / 32, 0", "e / 16, 8 * (e / 4 % 4) + 4 * (l / 32) + e % 4"),
    case("mfma_f32_32x32x8f16(a, b, c, 0, 0, 0)", [1, 32, 8], [("half", 4), ("float", 16)], "0, 4 * (l / 32) + e", "0, 8 * (e / 4) + 4 * (l / 32) + e % 4"),
    case("mfma_f32_16x16x4f16(a, b, c, 0, 0, 0)", [4, 16, 4], [("half", 4), ("float", 16)], "l / 16, e", "e / 4, 4 * (l / 16) + e % 4"),
    case("mfma_i32_4x4x4i8(as_int(a), as_int(b), c, 0, 0, 0)", [16, 4, 4], [("char", 4), ("int", 4)], "l / 4, e", "l / 4, e"),
    case("mfma_f64_16x16x4f64(a[0], b[0], c, 0, 0, 0)", [1, 16, 4], [("double", 1), ("double", 4)], "0, l / 16", "0, 4 * e + l / 16"),
    // Every block takes the last one's left factor.
    case("mfma_f32_16x16x1f32(a[0], b[0], c, 2, 3, 0)", [4, 16, 1], [("float", 1), ("float", 16)], "l / 16, 0", "e / 4, 4 * (l / 16) + e % 4"),
];

#[rustfmt::skip]
const CDNA3: [Case; 5] = [
    case("mfma_f64_16x16x4f64(a[0], b[0], c, 0, 0, 5) * -1", [1, 16, 4], [("double", 1), ("double", 4)], "0, l / 16", "0, 4 * e + l / 16"),
    case("smfmac_f32_16x16x32_f16(held, b, c, which, 0, 0)", [1, 16, 32], [("half", 8), ("float", 4)], "0, 8 * (l / 16) + e", "0, 4 * (l / 16) + e"),
    case("smfmac_f32_32x32x16_f16(held, b, c, which << 16, 0, 2)", [1, 32, 16], [("half", 8), ("float", 16)], "0, 8 * (l / 32) + e", "0, 8 * (e / 4) + 4 * (l / 32) + e % 4"),
    case("smfmac_i32_16x16x64_i8(as_int2(held), as_int4(b), c, which << 16, 0, 1)", [1, 16, 64], [("char", 16), ("int", 4)], "0, 16 * (l / 16) + e", "0, 4 * (l / 16) + e"),
    // A broadcast size leaves the choice of indices at the first.
    case("smfmac_i32_16x16x64_i8(as_int2(held), as_int4(b), c, which, 1, 1)", [1, 16, 64], [("char", 16), ("int", 4)], "0, 16 * (l / 16) + e", "0, 4 * (l / 16) + e"),
];

#[rustfmt::skip]
const RDNA3: [Case; 2] = [
    case("wmma_f32_16x16x16_f16_w32(a, b, c)", [1, 16, 16], [("half", 16), ("float", 8)], "0, e", "0, 2 * e + l / 16"),
    case("wmma_i32_16x16x16_iu8_w32(1, as_int4(a), 1, as_int4(b), c, 0)", [1, 16, 16], [("char", 16), ("int", 8)], "0, e", "0, 2 * e + l / 16"),
];

#[rustfmt::skip]
const RDNA4: [Case; 4] = [
    case("swmmac_f32_16x16x32_f16_w32(held, b, c, which)", [1, 16, 32], [("half", 16), ("float", 8)], "0, 16 * (e / 8) + 8 * (l / 16) + e % 8", "0, 8 * (l / 16) + e"),
    case("swmmac_i32_16x16x32_iu8_w32(1, as_int2(held), 1, as_int4(b), c, which, 0)", [1, 16, 32], [("char", 16), ("int", 8)], "0, 16 * (l / 16) + e", "0, 8 * (l / 16) + e"),
    case("wmma_f32_16x16x16_f16_w32_gfx12(-a, b, -c) * -1", [1, 16, 16], [("half", 8), ("float", 8)], "0, 8 * (l / 16) + e", "0, 8 * (l / 16) + e"),
    case("wmma_f16_16x16x16_f16_w32_gfx12(a, b, c)", [1, 16, 16], [("half", 8), ("half", 8)], "0, 8 * (l / 16) + e", "0, 8 * (l / 16) + e"),
];

#[rustfmt::skip]
const CDNA4: [Case; 6] = [
    case("smfmac_f32_16x16x64_bf16(held, RUNS(8), c, which << 16, 0, 1)", [1, 16, 64], [("__bf16", 16), ("float", 4)], "0, 16 * (l / 16) + e", "0, 4 * (l / 16) + e"),
    case("smfmac_i32_32x32x64_i8(as_int4(held), as_int8(RUNS(16)), c, which, 0, 0)", [1, 32, 64], [("char", 32), ("int", 16)], "0, 32 * (l / 32) + e", "0, 8 * (e / 4) + 4 * (l / 32) + e % 4"),
    case("mfma_f32_16x16x32_f16(a, b, c, 0, 0, 0)", [1, 16, 32], [("half", 8), ("float", 4)], "0, 8 * (l / 16) + e", "0, 4 * (l / 16) + e"),
    case("mfma_f32_32x32x16_bf16(a, b, c, 0, 0, 0)", [1, 32, 16], [("__bf16", 8), ("float", 16)], "0, 8 * (l / 32) + e", "0, 8 * (e / 4) + 4 * (l / 32) + e % 4"),
    case("mfma_i32_16x16x64_i8(as_int4(a), as_int4(b), c, 0, 0, 0)", [1, 16, 64], [("char", 16), ("int", 4)], "0, 16 * (l / 16) + e", "0, 4 * (l / 16) + e"),
    case("mfma_f32_16x16x32_fp8_bf8(as_long(BYTES(a, E4M3)), as_long(BYTES(b, E5M2)), c, 0, 0, 0)", [1, 16, 32], [("char", 8), ("float", 4)], "0, 8 * (l / 16) + e", "0, 4 * (l / 16) + e"),
];

/// The scales of a row of one factor undo those of a column of the other.
#[rustfmt::skip]
const SCALED: [Case; 2] = [
    case("mfma_scale_f32_16x16x128_f8f6f4(as_int8(BYTES(a, E4M3)), as_int8(BYTES(b, E5M2)), c, 0, 1, 1, 120 + l / 16 << 8, 2, 134 - l / 16 << 16)", [1, 16, 128], [("char", 32), ("float", 4)], "0, 64 * (e / 16) + 16 * (l / 16) + e % 16", "0, 4 * (l / 16) + e"),
    case("mfma_scale_f32_32x32x64_f8f6f4(SIXES(a, E2M3), SIXES(b, E3M2), c, 2, 3, 0, 0, 0, 0)", [1, 32, 64], [("char", 32), ("float", 16)], "0, 32 * (l / 32) + e", "0, 8 * (e / 4) + 4 * (l / 32) + e % 4"),
];

#[rustfmt::skip]
const GFX1250: [Case; 9] = [
    case("wmma_scale_f32_16x16x128_f8f6f4(0, as_int16(BYTES(a, E4M3)), 1, as_int16(BYTES(b, E5M2)), 0, c, 0, 1, 0x04f87078, 0, 0, 0x8e6f807f, 0, 0)", [1, 16, 128], [("char", 64), ("float", 8)], "0, 32 * (e / 16) + 16 * (l / 16) + e % 16", "0, 8 * (l / 16) + e"),
    case("wmma_f32_16x16x128_f8f6f4(0, as_int16(BYTES(a, E4M3)), 1, as_int16(BYTES(b, E5M2)), 0, c)", [1, 16, 128], [("char", 64), ("float", 8)], "0, 32 * (e / 16) + 16 * (l / 16) + e % 16", "0, 8 * (l / 16) + e"),
    case("wmma_scale_f32_16x16x128_f8f6f4(0, as_int16(BYTES(a, E4M3)), 1, as_int16(BYTES(b, E5M2)), 0, c, 1, 0, l < 16 ? 0 : 0x7c7d7e7f, 0, 2, l < 16 ? 0x50484038 : 0, 0, 0)", [1, 16, 128], [("char", 64), ("float", 8)], "0, 32 * (e / 16) + 16 * (l / 16) + e % 16", "0, 8 * (l / 16) + e"),
    case("wmma_scale16_f32_16x16x128_f8f6f4(0, as_int16(BYTES(a, E4M3)), 1, as_int16(BYTES(b, E5M2)), 0, c, 0, 0, l < 16 ? 0x78797a7b7c7d7e7f : 0, 1, 0, l < 16 ? 0 : 0x868584838281807f, 0, 0)", [1, 16, 128], [("char", 64), ("float", 8)], "0, 32 * (e / 16) + 16 * (l / 16) + e % 16", "0, 8 * (l / 16) + e"),
    case("wmma_f32_16x16x4_f32(0, a, 0, b, 0, c, 0, 0)", [1, 16, 4], [("float", 2), ("float", 8)], "0, 2 * (l / 16) + e", "0, 8 * (l / 16) + e"),
    case("wmma_f16_16x16x32_f16(0, a, 0, b, 0, c, 0, 0)", [1, 16, 32], [("half", 16), ("half", 8)], "0, 16 * (e / 8) + 8 * (l / 16) + e % 8", "0, 8 * (l / 16) + e"),
    case("wmma_f32_16x16x32_bf16(0, a, 0, b, 0, c, 0, 0)", [1, 16, 32], [("__bf16", 16), ("float", 8)], "0, 16 * (e / 8) + 8 * (l / 16) + e % 8", "0, 8 * (l / 16) + e"),
    case("wmma_i32_16x16x64_iu8(1, as_int8(a), 1, as_int8(b), c, 0, 0)", [1, 16, 64], [("char", 32), ("int", 8)], "0, 16 * (e / 8) + 8 * (l / 16) + e % 8", "0, 8 * (l / 16) + e"),
    case("wmma_f32_16x16x64_fp8_bf8(as_int8(BYTES(a, E4M3)), as_int8(BYTES(b, E5M2)), 0, c, 0, 0)", [1, 16, 64], [("char", 32), ("float", 8)], "0, 16 * (e / 8) + 8 * (l / 16) + e % 8", "0, 8 * (l / 16) + e"),
];

/// `SPREAD` moves the indices from beside their elements to where gfx125x has them.
#[rustfmt::skip]
const GFX1250_SPARSE: [Case; 4] = [
    case("swmmac_f32_16x16x64_f16(0, held, 0, b, c, SPREAD(16), 0, 0)", [1, 16, 64], [("half", 32), ("float", 8)], "0, 32 * (e / 16) + 16 * (l / 16) + e % 16", "0, 8 * (l / 16) + e"),
    case("swmmac_bf16_16x16x64_bf16(0, held, 0, b, c, SPREAD(16), 0, 0)", [1, 16, 64], [("__bf16", 32), ("__bf16", 8)], "0, 32 * (e / 16) + 16 * (l / 16) + e % 16", "0, 8 * (l / 16) + e"),
    case("swmmac_i32_(\"16x16x128_iu8\", as_int8(held), as_int16(b), \" neg_lo:[1,1,0]\")", [1, 16, 128], [("char", 64), ("int", 8)], "0, 64 * (e / 32) + 32 * (l / 16) + e % 32", "0, 8 * (l / 16) + e"),
    case("swmmac_f32_(\"16x16x128_fp8_bf8\", as_int8(BYTES(held, E4M3)), as_int16(BYTES(b, E5M2)), \"\")", [1, 16, 128], [("char", 64), ("float", 8)], "0, 64 * (e / 32) + 32 * (l / 16) + e % 32", "0, 8 * (l / 16) + e"),
];

/// The numbers from 0 to 5 in OCP's formats, a byte each, and macros that encode factors so. `RUNS`
/// loads the dense factor of a sparse product as gfx950 has it.
const NARROW: &str = "
#define E4M3 0x4a4844403800ul
#define E5M2 0x454442403c00ul
#define E2M3 0x1a1814100800ul
#define E3M2 0x151412100c00ul
#define CODE(x, table, sign) ((uint)(table >> 8 * (x < 0 ? -x : x)) & 255 | (x < 0 ? sign : 0))
#define ALL(x) _Pragma(\"unroll\") for (int e = 0; e < vec_step(x); e++)
#define BYTES(x, table) ({ ALL(x) x[e] = CODE(x[e], table, 128); x; })
#define RUNS(n) ({ ALL(b) b[e] = right[(e / n * depth / 2 + l / rows * n + e % n) * rows + l % rows]; b; })
#define SPREAD(n) ({ uint own = which >> l / 16 * n & (1ul << n) - 1, other = which >> (n - l / 16 * n) & (1ul << n) - 1; \
    other = __builtin_amdgcn_ds_bpermute(4 * (l ^ 16), other); l < 16 ? (ulong)other << n | own : (ulong)own << n | other; })
#define SPARSE(name, a, b, more) ({ __asm__(name \" %0, %1, %2, %3\" more : \"+v\"(c) : \"v\"(a), \"v\"(b), \"v\"(SPREAD(32))); c; })
#define __builtin_amdgcn_swmmac_i32_(shape, ...) SPARSE(\"v_swmmac_i32_\" shape, __VA_ARGS__)
#define __builtin_amdgcn_swmmac_f32_(shape, ...) SPARSE(\"v_swmmac_f32_\" shape, __VA_ARGS__)
#define SIXES(x, table) ({ int8 all = 0; ALL(x) { ulong code = (ulong)CODE(x[e], table, 32) << 6 * e % 32; \
    all[6 * e / 32] |= code; all[6 * e / 32 + 1] |= code >> 32; } all; })
";

/// A sparse product keeps the terms `k` of a row for which `(k + row) % 4 < 2`.
const COMPRESS: &str = "
    __typeof__(a.lo) held;
    ulong which = 0;
    _Pragma(\"unroll\") for (int e = 0; e < vec_step(held); e++) {
        int first = -l & 3, place = first == 3 ? e % 2 * 3 : first + e % 2;
        _Pragma(\"unroll\") for (int k = 0; k < 4; k++) held[e] = k == 0 || k == place ? a[e / 2 * 4 + k] : held[e];
        which |= (ulong)place << 2 * e;
    }";

fn kernel((index, case): (usize, &Case)) -> String {
    let Case { call, shape: [_, rows, depth], types: [(f, factors), (s, sums)], factor, sum } =
        case;
    let compress = if call.starts_with('s') { COMPRESS } else { "" };
    format!(
        "__kernel void k{index}(__global const int *left, __global const int *right, __global int *out) {{
            int l = get_local_id(0), rows = {rows}, depth = {depth};
            typedef {f} factors __attribute__((ext_vector_type({factors})));
            typedef {s} sums __attribute__((ext_vector_type({sums})));
            factors a, b;
            sums c;
            #pragma unroll
            for (int e = 0; e < {factors}; e++) {{
                int2 at = (int2)({factor});
                a[e] = left[(at.x * {rows} + l % {rows}) * {depth} + at.y];
                b[e] = right[(at.x * {depth} + at.y) * {rows} + l % {rows}];
            }}
            #define EACH _Pragma(\"unroll\") for (int e = 0; e < {sums}; e++)
            #define PLACE out[(((int2)({sum})).x * {rows} + ((int2)({sum})).y) * {rows} + l % {rows}]
            EACH c[e] = PLACE;
            {compress}
            c = __builtin_amdgcn_{call};
            EACH PLACE = c[e];
        }}\n"
    )
}

fn check(arch: &str, wave_size: u32, cases: &[Case]) {
    let workshop = Workshop::new();
    let kernels: String = cases.iter().enumerate().map(kernel).collect();
    let source = format!("#pragma OPENCL EXTENSION cl_khr_fp16 : enable{NARROW}{kernels}");
    let binary = workshop.compile_for(&source, arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
    let matrix = |seed: i32| (0..2048).map(|at| (at * at * seed + at) % 23 % 11 - 5).collect();
    let [left, right, addend]: [Vec<i32>; 3] = [3, 7, 13].map(matrix);
    let lanes = wave_size.to_string();
    let mut launch = ["--global", &lanes, "--local", &lanes].map(str::to_owned).to_vec();
    for (name, values) in [("left", &left), ("right", &right), ("addend", &addend)] {
        let bytes: Vec<u8> = values.iter().flat_map(|it| it.to_le_bytes()).collect();
        launch.extend(["--arg".to_owned(), format!("[] from {}", workshop.write(name, bytes))]);
    }
    let launch: Vec<&str> = launch.iter().map(String::as_str).collect();
    for (index, &Case { call, shape: [blocks, rows, depth], .. }) in cases.iter().enumerate() {
        let mut expected = addend.clone();
        for (at, sum) in expected[..blocks * rows * rows].iter_mut().enumerate() {
            let (block, row, column) = (at / rows / rows, at / rows % rows, at % rows);
            let own = if call.ends_with("2, 3, 0)") { 3 } else { block };
            let term = |k| {
                left[(own * rows + row) * depth + k] * right[(block * depth + k) * rows + column]
            };
            let is_held = |k: &usize| !call.starts_with('s') || (k + row) % 4 < 2;
            *sum += (0..depth).filter(is_held).map(term).sum::<i32>();
        }
        let run = ["run", &binary, "--kernel", &format!("k{index}"), "--json"];
        let outcome = unkern(&[&run, &launch[..]].concat());
        assert_eq!(
            (outcome.status, outcome.stderr.contains("last bits")),
            (0, !call.contains("_i32_"))
        );
        let printed: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(printed["values"], serde_json::json!(expected), "{call}");
    }
    let outcome = unkern(&[&["verify", &binary], &launch[..]].concat());
    assert_eq!(outcome.status, 0, "{}", outcome.stdout);
    assert_eq!(outcome.stdout.matches("by clang").count(), cases.len());
    // These have the most kinds of vectors.
    if arch == "gfx950" {
        unkern(&[&["verify", &binary, "--language", "hip"], &launch[..]].concat()).success();
    }
}

#[test]
fn mfma() {
    check("gfx90a", 64, &CDNA);
    check("gfx942", 64, &CDNA3);
}

#[test]
fn wmma() {
    check("gfx1100", 32, &RDNA3);
    check("gfx1200", 32, &RDNA4);
}

#[test]
fn gfx950() {
    check("gfx950", 64, &CDNA4);
}

#[test]
fn scaled() {
    check("gfx950", 64, &SCALED);
}

#[test]
fn gfx1250() {
    check("gfx1250", 32, &GFX1250);
}

#[test]
fn gfx1250_sparse() {
    check("gfx1250", 32, &GFX1250_SPARSE);
}
