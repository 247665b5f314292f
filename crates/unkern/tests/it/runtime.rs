//! What a kernel needs beyond its arguments: `printf`, pointers to functions, data of its module,
//! local memory that the launch sizes, and the mode register.

use std::process::Command;

use crate::unkern;
use crate::workshop::Workshop;

/// Reserves a record as ROCm's device libraries do. Debian's also define `printf` itself, which
/// keeps clang 19 from compiling its calls.
const PRINTS: &str = r#"
__global char *__printf_alloc(uint bytes) {
    __global uint *header = ((__global uint *__constant *)__builtin_amdgcn_implicitarg_ptr())[9];
    for (uint used = __atomic_load_n(header, __ATOMIC_RELAXED); used + bytes + 8 <= header[1];)
        if (__atomic_compare_exchange_n(header, &used, used + bytes, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return (__global char *)header + 8 + used;
    return 0;
}
__kernel void prints(__global int *out, float x) {
    int id = __builtin_amdgcn_workitem_id_x();
    if (id != 1)
        out[id] = printf("%d: \"%5.2f\" %s %#lx %v2hld\n", id, x * id, "table", 5L << 32 | id, (int2)(id, -id));
    if (id == 2)
        printf("100%% done %v3hd\n", (short3)(id, -1, 7));
}"#;

const POINTERS: &str = r#"
#define KERNEL extern "C" __attribute__((global)) void
static __attribute__((device)) int twice(int x) { return 2 * x; }
static __attribute__((device)) int square(int x) { return x * x; }
static __attribute__((device)) int negate(int x) { return -x; }
static __attribute__((device)) int (*const steps[])(int) = {twice, square, negate, twice};
KERNEL chosen(int *data, int n) {
    int id = __builtin_amdgcn_workitem_id_x();
    data[id] = (n > 3 ? twice : square)(data[id]);
}
KERNEL indexed(int *data) {
    int id = __builtin_amdgcn_workitem_id_x();
    data[id] = steps[data[id] & 3](data[id]);
}
KERNEL foreign(long *data) { data[1] = (data[2] ? twice : (int (*)(int))data[0])(3); }"#;
const HIP: &str = "--offload-arch=gfx900 --cuda-device-only -nogpuinc";

const GLOBALS: &str = r#"
__global int counts[4] = {1, 2, 3, 4};
__constant int primes[4] = {2, 3, 5, 7};
__constant int *__global cursor = &primes[1];
__kernel void first(__global int *out) { out[get_global_id(0)] = counts[get_global_id(0) & 3] + *cursor; }
__kernel void second(__global float *out) { *out = as_float(counts[1]++); cursor = primes; }"#;

const SHARED: &str = r#"
extern __attribute__((shared)) int rest[];
__attribute__((global)) void mirror(int *out) {
    __attribute__((shared)) int own[128];
    int id = __builtin_amdgcn_workitem_id_x();
    own[id] = id, rest[id] = 10 * id;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"), __builtin_amdgcn_s_barrier();
    out[id] = rest[127 - id] + own[id ^ 1];
}"#;

fn without_libraries(workshop: &Workshop, name: &str, source: &str, options: &str) -> String {
    let binary = workshop.path("built");
    let mut clang = Command::new("clang-19");
    clang.args([&workshop.write(name, source), "-o", &binary, "-O2", "-nogpulib"]);
    let output = clang.args(options.split(' ')).output().expect("these tests need clang-19");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    binary
}

#[test]
fn printf_is_run_and_decompiled() {
    let workshop = Workshop::new();
    let expected = "0: \" 0.00\" table 0x500000000 0,0\n2: \" 3.00\" table 0x500000002 2,-2\n100% done 2,-1,7\n";
    let run = |file: &str| {
        unkern(&["run", file, "-q", "--global", "3", "--arg", "[3] fill 9", "--arg", "1.5"])
            .success()
    };
    for arch in ["gfx900", "gfx1100"] {
        let options = format!("-target amdgcn-amd-amdhsa -mcpu={arch} -cl-std=CL2.0");
        let binary = without_libraries(&workshop, "in.cl", PRINTS, &options);
        assert_eq!(run(&binary), expected);
        let ir = unkern(&["lift", &binary, "--after", "elements"]).success();
        assert_eq!(run(&workshop.write("final.ir", ir)), expected);
        let source = unkern(&["decompile", &binary]).success();
        let allocator = &PRINTS[..PRINTS.find("__kernel").unwrap()];
        let ids = "#define get_local_id(axis) __builtin_amdgcn_workitem_id_x()\n\
            #define upsample(high, low) ((ulong)(high) << 32 | (low))\n";
        let again =
            without_libraries(&workshop, "out.cl", &[allocator, ids, &source].concat(), &options);
        assert_eq!(run(&again), expected, "{source}");
    }
}

#[test]
fn calls_through_pointers_are_whole_if_their_targets_are_known() {
    let workshop = Workshop::new();
    let binary = without_libraries(&workshop, "in.hip", POINTERS, HIP);
    for kernel in ["chosen", "indexed"] {
        assert!(unkern(&["verify", &binary, "--kernel", kernel]).success().starts_with("same "));
    }
    let outcome = unkern(&["decompile", &binary, "--kernel", "foreign"]);
    assert_eq!(outcome.status, 3);
    assert!(outcome.stdout.contains("may come from outside"), "{}", outcome.stdout);
}

#[test]
fn kernels_of_one_file_share_its_variables() {
    let workshop = Workshop::new();
    let binary = workshop.compile_for(GLOBALS, "gfx900", 64, &["-O2", "-cl-std=CL2.0"]);
    let source = unkern(&["decompile", &binary]).success();
    assert_eq!(source.matches("__global ulong module_data").count(), 1, "{source}");
    let launch = ["--kernel", "first", "--global", "4", "--arg", "[4] fill 0"];
    let again = workshop.compile_for(&source, "gfx900", 64, &["-O2", "-cl-std=CL2.0"]);
    assert!(unkern(&[&["run", &again][..], &launch].concat()).success().ends_with(": 4 5 6 7\n"));
}

#[test]
fn extern_shared_memory_has_room() {
    let workshop = Workshop::new();
    let binary = without_libraries(&workshop, "in.hip", SHARED, HIP);
    let launch = ["--global", "128", "--local", "128", "--arg", "[128] fill 0"];
    let printed = unkern(&[&["run", &binary, "--json"][..], &launch].concat()).json_lines();
    let expected: Vec<i32> = (0..128).map(|id| 10 * (127 - id) + (id ^ 1)).collect();
    assert_eq!(printed[0]["values"], serde_json::json!(expected));
    assert!(unkern(&["decompile", &binary]).success().contains("shared[16384]"));
    assert!(unkern(&[&["verify", &binary][..], &launch].concat()).success().starts_with("same "));
}

#[test]
fn directed_rounding_survives_decompiling() {
    let source = r#"__kernel void rounds(__global float *data, float x) {
        float sum = data[get_global_id(0)];
        __asm("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1\nv_add_f32 %0, %1, %0\n"
              "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 0" : "+v"(sum) : "v"(x));
        ((__global uint *)data)[get_global_id(0)] = as_uint(sum);
    }"#;
    let workshop = Workshop::new();
    let text = unkern(&["decompile", &workshop.compile(source)]).success();
    let launch = ["--global", "2", "--arg", "[] values 1 -1", "--arg", "1e-30"];
    let printed = unkern(&[&["run", &workshop.compile(&text)][..], &launch].concat()).success();
    assert_eq!(printed, "data[0]: 1.0000001 -0.99999994\n", "{text}");
}

#[test]
fn only_a_use_of_what_the_runtime_knows_is_a_gap() {
    let head = "ulong id(void) __asm(\"llvm.amdgcn.dispatch.id\");
        #define FAR __attribute__((noinline))
        #define PACKET ((constant uint *)__builtin_amdgcn_dispatch_ptr())
        #define LANE __builtin_amdgcn_workitem_id_x()
        FAR int own(void) { return id(); }
        FAR int signal(void) { return PACKET[14]; }
        FAR int size(void) { return PACKET[3]; }
        FAR void put(global int *out, int x) { *out = x; }";
    let cases = [
        ("*out = id();", 3),
        ("int x = id(); *out = x;", 3),
        ("constant uint *p = PACKET; *out = p[14];", 3),
        ("int x = id(); if (LANE) x = 5; out[LANE] = x;", 3),
        ("*out = n ? PACKET[14] : out[1];", 3),
        ("if (LANE < (int)id()) *out = 1;", 3),
        ("int x = 0; for (int i = 0; i < n; i++) { out[i] = x; x = PACKET[14]; }", 3),
        ("*out = PACKET[n + 12];", 3),
        ("for (constant uint *p = PACKET + 12; n-- >= 0;) *out += *p++;", 3),
        ("*out = own();", 3),
        ("*out = signal();", 3),
        ("put(out, PACKET[14]);", 3),
        ("constant uint *p = PACKET; *out = p[3];", 0),
        ("*out = ((constant ushort *)PACKET)[1];", 0),
        ("put(out, size()); put(out + 1, size());", 0),
    ];
    let kernel =
        |(at, (body, _))| format!("kernel void k{at}(global int *out, int n) {{ {body} }}");
    let source = String::from_iter(cases.into_iter().enumerate().map(kernel));
    let workshop = Workshop::new();
    for build in ["gfx900 -O2", "gfx900 -O0", "gfx1100 -O0"] {
        let options = format!("-target amdgcn-amd-amdhsa -mcpu={build}");
        let binary = without_libraries(&workshop, "in.cl", &[head, &source].concat(), &options);
        for (at, (body, status)) in cases.into_iter().enumerate() {
            let chosen = [&binary, "--kernel", &format!("k{at}")];
            let text = workshop.write("k.ir", unkern(&[&["lift"], &chosen[..]].concat()).stdout);
            let launch = ["--global", "2", "--arg", "[4]", "--arg", "2"];
            for command in [
                [&["run"], &chosen[..], &launch].concat(),
                [&["run", &text], &launch[..]].concat(),
                [&["decompile"], &chosen[..]].concat(),
            ] {
                assert_eq!(unkern(&command).status, status, "{build} {}: {body}", command[0]);
            }
        }
    }
}

/// A kernel that stores `v1`. The scratch descriptor is in `s[16:19]`, and the wave's offset in `s13`.
fn with_scratch(way: &str) -> String {
    format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\n.text\n.type k,@function\nk:
            s_mov_b32 s13, s9\ns_load_dwordx2 s[10:11], s[4:5], 0\ns_load_dword s8, s[4:5], 8
            s_mov_b64 s[16:17], s[0:1]\ns_mov_b64 s[18:19], s[2:3]
            v_mov_b32 v1, 7
            {way}
            v_lshlrev_b32 v0, 2, v0\nglobal_store_dword v0, v1, s[10:11]\ns_endpgm
            .rodata\n.amdhsa_kernel k
            .amdhsa_user_sgpr_private_segment_buffer 1\n.amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_user_sgpr_flat_scratch_init 1\n.amdhsa_private_segment_fixed_size 4
            .amdhsa_system_sgpr_private_segment_wavefront_offset 1
            .amdhsa_next_free_vgpr 4\n.amdhsa_next_free_sgpr 32\n.end_amdhsa_kernel
.amdgpu_metadata\n---\namdhsa.version: [1, 2]
amdhsa.kernels: [{{.name: k, .symbol: k.kd, .kernarg_segment_size: 12, .kernarg_segment_align: 8,
  .group_segment_fixed_size: 0, .private_segment_fixed_size: 4, .wavefront_size: 64, .sgpr_count: 32,
  .vgpr_count: 4, .max_flat_workgroup_size: 64, .args: [
  {{.size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global, .type_name: 'uint*'}},
  {{.size: 4, .offset: 8, .value_kind: by_value, .type_name: uint}}]}}]\n...\n.end_amdgpu_metadata\n")
}

#[test]
fn the_base_of_scratch_memory_is_neither_data_nor_moved() {
    let old = "buffer_store_dword v0, off, s[16:19], s13\nbuffer_load_dword v1, off, s[16:19], s13";
    let flat = "s_add_u32 flat_scratch_lo, s6, s13\ns_addc_u32 flat_scratch_hi, s7, 0
        s_mov_b32 s20, 0\nscratch_store_dword off, v0, s20\nMOVE\nscratch_load_dword v1, off, s20";
    let workshop = Workshop::new();
    for (way, status) in [
        (old.to_owned(), 0),
        (format!("{old}\nv_mov_b32 v1, s13"), 3),
        (format!("{old}\ns_add_u32 s20, s13, 64\ns_lshr_b32 s20, s20, 6\nv_mov_b32 v1, s20"), 3),
        (flat.replace("MOVE", ""), 0),
        (flat.replace("MOVE", "s_add_u32 flat_scratch_lo, flat_scratch_lo, 256"), 3),
        (flat.replace("MOVE", "s_mov_b32 flat_scratch_lo, s6"), 3),
    ] {
        let file = workshop.write("k.s", with_scratch(&way));
        let run = unkern(&["run", &file, "--global", "2", "--arg", "[2]", "--arg", "2"]);
        assert_eq!([run.status, unkern(&["decompile", &file]).status], [status; 2], "{way}");
    }
}

#[test]
fn only_a_use_of_an_initial_register_that_is_not_modelled_is_a_gap() {
    // Each leaves a result in `v1`. `s8` holds the argument, which is 2.
    let ways = [
        ("v_mov_b32 v1, REG", 3),
        ("v_cmp_lt_u32 vcc, REG, v0\ns_and_b64 exec, exec, vcc", 3),
        ("s_cmp_eq_u32 REG, 0\ns_cselect_b64 vcc, -1, 0\nv_cndmask_b32 v1, 5, v0, vcc", 3),
        ("s_mov_b32 vcc_lo, REG\ns_mov_b32 vcc_hi, 0\nv_cndmask_b32 v1, 5, v0, vcc", 3),
        ("s_or_b32 exec_lo, REG, 1", 3),
        ("s_and_b32 exec_lo, REG, 3", 3),
        ("v_writelane_b32 v1, REG, 1\nv_add_u32 v1, 1, v1", 3),
        ("v_mov_b32 v1, REG\ns_mov_b64 exec, 1\nv_mov_b32 v1, 5\ns_mov_b64 exec, 3", 3),
        ("s_cmp_eq_u32 s8, 2\ns_cbranch_scc1 1\ns_mov_b32 REG, 5\nv_mov_b32 v1, REG", 3),
        ("v_mov_b32 v1, REG\nv_readfirstlane_b32 s9, v1\nv_mov_b32 v1, s9", 3),
        ("v_mov_b32 v2, REG\nSAVE\nLOAD", 3),
        ("v_mov_b32 v2, 0\nv_writelane_b32 v2, REG, 1\nSAVE\nLOAD", 3),
        ("s_mov_b32 s9, REG", 0),
        ("v_mov_b32 v2, REG\nSAVE", 0),
        ("v_mov_b32 v1, REG\nv_and_b32 v1, 0, v1", 0),
        (
            "s_cmp_eq_u32 s8, 2\ns_cbranch_scc0 1\ns_mov_b32 REG, 5\ns_cbranch_scc0 1\nv_mov_b32 v1, REG",
            0,
        ),
    ];
    let workshop = Workshop::new();
    let registers = [
        ("s0", "the scratch descriptor"),
        ("s3", "the scratch descriptor"),
        ("s6", "the address of scratch memory"),
        ("s13", "the wave's offset in scratch memory"),
        ("ttmp3", "a trap handler's register"),
        ("xnack_mask_lo", "the lanes that replay"),
    ];
    for ((register, what), (way, status)) in
        registers.iter().flat_map(|it| ways.map(|way| (it, way)))
    {
        let way = way.replace("SAVE", "buffer_store_dword v2, off, s[16:19], 0");
        let way =
            way.replace("LOAD", "buffer_load_dword v1, off, s[16:19], 0").replace("REG", register);
        let listing =
            with_scratch(&format!("s_add_u32 s16, s16, s9\ns_addc_u32 s17, s17, 0\n{way}"));
        let file = workshop.write("k.s", listing);
        let run = unkern(&["run", &file, "--global", "2", "--arg", "[2]", "--arg", "2"]);
        let source = unkern(&["decompile", &file]);
        assert_eq!(
            [run.status, source.status],
            [status; 2],
            "{way}\n{}{}",
            run.stderr,
            source.stdout
        );
        assert_eq!(source.stderr.contains(what), status == 3, "{way}\n{}", source.stderr);
    }
}

#[test]
fn products_of_halves_flush_denormals_on_gfx90a() {
    let source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        typedef half H2 __attribute__((ext_vector_type(2)));
        typedef half H4 __attribute__((ext_vector_type(4)));
        typedef float F4 __attribute__((ext_vector_type(4)));
        kernel void dot(global float *x, global H2 *a) { *x = __builtin_amdgcn_fdot2(a[0], a[2], 0, 0); }
        kernel void mfma(global float *x, global H4 *a) {
            *x = __builtin_amdgcn_mfma_f32_4x4x4f16(a[0], a[1], (F4)0, 0, 0, 0)[0];
        }";
    let workshop = Workshop::new();
    // The smallest half times 2^14, and one times one.
    let factors = "[] as ushort values 1 0x3c00 0 0 0x7400 0x3c00 0 0";
    for (gpu, sum) in [("gfx90a", ": 1.0\n"), ("gfx942", ": 1.0009766\n")] {
        let options = format!("-target amdgcn-amd-amdhsa -mcpu={gpu}");
        let binary = without_libraries(&workshop, "in.cl", source, &options);
        for kernel in ["dot", "mfma"] {
            let run = unkern(&[
                "run", &binary, "--kernel", kernel, "--global", "64", "--arg", "[1]", "--arg",
                factors,
            ]);
            assert!(run.stdout.ends_with(sum), "{gpu} {kernel}: {}{}", run.stdout, run.stderr);
            assert_eq!(run.stderr.contains("last bits"), kernel == "mfma");
        }
    }
}

#[test]
fn a_run_says_where_a_gpu_may_give_other_bits() {
    let source = "kernel void sum(global float *x) { x[0] += x[1]; }
        kernel void wide(global float *x) { x[0] = (double)x[0] * x[1] + x[1]; }
        kernel void copy(global float *x) { x[1] = -x[0]; }
        kernel void estimate(global float *x) { x[0] = __builtin_amdgcn_rcpf(x[1]); }";
    let workshop = Workshop::new();
    let options = "-target amdgcn-amd-amdhsa -mcpu=gfx900";
    let binary = without_libraries(&workshop, "in.cl", source, options);
    for (kernel, values, need) in [
        ("sum", "1 2", None),
        ("sum", "inf -inf", Some("computed NaN")),
        ("wide", "0 inf", Some("computed NaN")),
        ("copy", "nan 2", None),
        ("estimate", "1 3", Some("last bits")),
    ] {
        let values = format!("[] values {values}");
        let run = unkern(&[
            "run", &binary, "--kernel", kernel, "--global", "1", "--arg", &values, "--json",
        ]);
        assert_eq!(run.status, 0, "{}", run.stderr);
        for told in [&run.stdout, &run.stderr] {
            assert_eq!(told.contains("require"), need.is_some(), "{kernel} {values}: {told}");
            assert!(need.is_none_or(|it| told.contains(it)), "{kernel} {values}: {told}");
        }
    }
}

#[test]
fn a_kernel_that_asks_the_device_library_for_its_id_runs_unoptimised() {
    let workshop = Workshop::new();
    let source = "kernel void k(global int *out) { out[get_global_id(0)] = 7; }";
    let binary = workshop.compile_for(source, "gfx900", 64, &["-O0"]);
    let run = unkern(&["run", &binary, "--global", "2", "--arg", "[2] fill 0"]);
    assert_eq!(run.success(), "arg0[0]: 7 7\n");
}
