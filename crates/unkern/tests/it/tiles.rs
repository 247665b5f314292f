//! Unrolled tiles come back as loops over arrays, which behave as the binary does.

use std::fmt::Write;

use unkern_ir::random::SplitMix64;

use crate::unkern;
use crate::workshop::Workshop;

const PRODUCT: &str = r#"
typedef half half4 __attribute__((ext_vector_type(4)));
uint4 load_dwords(uint4 buffer, uint offset, uint more, uint policy) __asm("llvm.amdgcn.raw.buffer.load.v4i32");

__kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void product(__global float4 *out, __global const uint *in, uint size, uint depth)
{
    uint lane = get_local_id(0);
    uint4 buffer = (uint4)(as_uint2((ulong)in), size, 0x20000);
    float4 acc[4] = {0};
    for (uint k = 0; k < depth; k++) {
        uint4 a[4], b[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            a[i] = load_dwords(buffer, (k * 64 + lane) * 16 + i * 256, 0, 0);
            b[i] = load_dwords(buffer, (k * 64 + lane) * 16 + i * 256 + 2048, 0, 0);
        }
#pragma unroll
        for (int i = 0; i < 16; i++) {
            uint4 x = a[i % 2 * 2 + i / 8], y = b[i / 2 % 2 * 2 + i / 8];
            acc[i % 4] = __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(i / 4 % 2 ? x.zw : x.xy),
                as_half4(i / 4 % 2 ? y.zw : y.xy), acc[i % 4], 0, 0, 0);
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        out[i * 64 + lane] = acc[i];
}"#;

#[test]
fn a_tile_of_products_is_one_nest_of_loops() {
    let workshop = Workshop::new();
    let source = format!("#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n{PRODUCT}");
    let binary = workshop.compile_for(&source, "gfx90a", 64, &["-O2", "-cl-kernel-arg-info"]);
    // The buffer ends within a load.
    let launch =
        "--global 64 --local 64 --arg [256] --arg [2048]_fill_0x3c003800 --arg 4102 --arg 3";
    let launch = Vec::from_iter(launch.split(' ').map(|it| it.replace('_', " ")));
    for language in ["opencl", "hip"] {
        let text = unkern(&["decompile", &binary, "--language", language]).success();
        let kernel = text.split_once("void product(").unwrap().1;
        assert_eq!(kernel.matches("mfma_f32_16x16x16_f16(").count(), 1, "{text}");
        assert!(kernel.matches("buffer_load").count() <= 2 && kernel.contains("acc[4]"), "{text}");
        let words = ["verify", &binary, "--language", language].into_iter();
        let verdict = unkern(&Vec::from_iter(words.chain(launch.iter().map(String::as_str))));
        assert!(verdict.success().contains("same"));
    }
}

/// Three arrays go round a loop, and each step makes one from others, in some order of their elements.
fn random_kernel(random: &mut SplitMix64, name: usize) -> String {
    let each = "\n#pragma unroll\nfor (int i = 0; i < 8; i++)";
    let element = |random: &mut SplitMix64| {
        let index = ["i", "i", "i", "7 - i", "i ^ 1", "(i + 4) % 8", "i / 2"][random.below(7)];
        format!("{}[{index}]", ["a", "b", "c"][random.below(3)])
    };
    let mut steps = String::new();
    for _ in 0..2 + random.below(3) {
        let ([x, y], to) = ([(); 2].map(|()| element(random)), ["a", "b", "c"][random.below(3)]);
        let _ = match random.below(5) {
            0 => write!(steps, "{each} t[i] = {x}; {each} {to}[i] = t[i];"),
            1 => write!(
                steps,
                "if ((k + id) % 3) {{ {each} t[i] = {x} * {y} ^ k; {each} {to}[i] = t[i]; }}"
            ),
            2 => write!(steps, "{each} own[i + 8] = {x} * own[i + {}] ^ k;", random.below(16)),
            3 => write!(steps, "{each} if (id + i < n) own[i] = {x} * {y};"),
            _ => write!(steps, "{each} t[i] = ({x} ^ k) * {y} + own[i]; {each} {to}[i] = t[i];"),
        };
    }
    format!(
        "__kernel void k{name}(__global uint *all, uint n)
        {{
            uint id = get_global_id(0), a[8], b[8], c[8], t[8];
            __global uint *own = all + 32ul * id;
            {each} a[i] = own[i], b[i] = own[i + 8] * n, c[i] = own[i + 16] ^ n;
            #pragma nounroll
            for (uint k = 0; k < (n + id) % 4; k++) {{ {steps} }}
            {each} own[i + 24] = (a[i] ^ b[i]) * c[i] + n;
        }}\n"
    )
}

#[test]
fn random_arrays_keep_their_results() {
    let (workshop, mut random) = (Workshop::new(), SplitMix64(1));
    let source = String::from_iter((0..12).map(|it| random_kernel(&mut random, it)));
    let binary = workshop.compile_for(&source, "gfx900", 64, &["-O2", "-cl-kernel-arg-info"]);
    let records = unkern(&["decompile", &binary, "--json"]).json_lines();
    let rolled = records.iter().filter(|it| it["source"].as_str().unwrap().contains("tile[i]"));
    assert!(rolled.count() >= 6);
    for record in &records {
        let launch = ["--global", "64", "--arg", "[2048] range 0 1000000000", "--arg", "37"];
        let words = ["verify", &binary, "--kernel", record["name"].as_str().unwrap()];
        assert!(unkern(&[&words[..], &launch].concat()).success().contains("same"));
    }
}

/// Decompiles for gfx900, and has `verify` compare on two buffers and a number.
fn text_and_verdict(source: &str, more: &[&str]) -> (String, String) {
    let workshop = Workshop::new();
    let binary = workshop.compile(source);
    let buffer = "[16384] range 0 1000";
    let launch =
        ["--global", "64", "--local", "64", "--arg", buffer, "--arg", buffer, "--arg", "3"];
    let verdict = unkern(&[&["verify", &binary][..], &launch, more].concat()).success();
    (unkern(&["decompile", &binary]).success(), verdict)
}

#[test]
fn what_is_read_from_an_idle_lane_stays_in_a_variable() {
    let source = r#"#define EACH _Pragma("unroll") for (int k = 0; k < 16; k++)
        __kernel void f(__global uint *in, __global uint *out, uint n) {
            uint id = get_local_id(0), x[16];
            EACH x[k] = in[id + 64 * k] * in[id + 64 * k + 8192] + id;
            EACH out[id + 64 * k + 8192] = x[k];
            if (id > n)
                EACH out[id + 64 * k] = __builtin_amdgcn_readlane(x[k], 0) * x[k] + n;
        }"#;
    let (text, verdict) = text_and_verdict(source, &["--passes"]);
    assert_eq!(text.matches("__builtin_amdgcn_readlane").count(), 16, "{text}");
    assert!(verdict.contains("same"), "{verdict}");
}

#[test]
fn a_pure_call_takes_no_other_past_a_load() {
    let source = "__attribute__((noinline)) int bump(__global int *p, int n) { return *p += n; }
        __attribute__((noinline)) int twist(int x) { return x * 3 + 1; }
        __kernel void f(__global int *in, __global int *out, int n) {
            int id = get_global_id(0), twisted = twist(bump(in + id, n));
            out[id] = in[id] - twisted;
        }";
    let (text, verdict) = text_and_verdict(source, &[]);
    assert!(!text.contains("- twist(bump("), "{text}");
    assert!(verdict.contains("same"), "{verdict}");
}

#[test]
fn a_table_leaves_a_later_kernel_its_name() {
    let workshop = Workshop::new();
    let binary = workshop.compile(
        "__constant uint numbers[] = {3000, 910, 170, 12345, 77, 991, 55555, 130};
        __kernel void first(__global uint *out) { *out = numbers[*out % 8]; }
        __kernel void table(__global uint *out) { *out = 1; }",
    );
    let text = unkern(&["decompile", &binary]).success();
    assert!(text.contains("void table(") && text.contains("table_2[8]"), "{text}");
}
