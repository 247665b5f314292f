//! HIP as an output language, and `verify` of it.

use std::collections::BTreeSet;
use std::process::Command;

use crate::workshop::Workshop;
use crate::{ROOT, command, unkern};

const SOURCE: &str = include_str!("../samples/replace.hip");
const SAXPY: [&str; 4] = ["verify", "examples/saxpy.hsaco", "--launch", "examples/saxpy.toml"];

/// A code object for gfx90a, built against HIP's own headers.
fn build(workshop: &Workshop, source: &str, name: &str) -> String {
    let directory = std::env::var("ROCM_DEVICE_LIB_PATH");
    let directory = directory.as_deref().unwrap_or("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode");
    let output = Command::new("clang-19")
        .args([source, "-o", &workshop.path(name), &format!("--rocm-device-lib-path={directory}")])
        .args(["-O2", "--offload-arch=gfx90a", "--offload-device-only", "--no-gpu-bundle-output"])
        .output()
        .expect("these tests need clang-19");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    workshop.path(name)
}

/// What a loader reads of each kernel.
fn interface(file: &str) -> BTreeSet<String> {
    let notes = Command::new("llvm-readelf-19").args(["--notes", file]).output().unwrap().stdout;
    let keys =
        [".symbol", ".offset", ".size", ".group_segment_fixed_size", ".max_flat_workgroup_size"];
    let lines = str::from_utf8(&notes).unwrap().lines().map(|it| it.trim_start_matches([' ', '-']));
    let kept = lines.filter(|line| keys.iter().any(|key| line.starts_with(key)));
    // The symbol is the last of a kernel's entries, and kernels may come in any order.
    let text = Vec::from_iter(kept).join("\n") + "\n";
    text.split_inclusive(".kd\n").map(str::to_owned).collect()
}

#[test]
fn a_build_can_take_the_place_of_the_original() {
    let workshop = Workshop::new();
    let original = build(&workshop, &workshop.write("original.hip", SOURCE), "original");
    let source = workshop.path("decompiled.hip");
    unkern(&["decompile", &original, "-o", &source]).success();
    let text = String::from_utf8(workshop.read("decompiled.hip")).unwrap();
    assert!(
        text.contains("blockIdx.x * blockDim.x + threadIdx.x") && !text.contains("offset"),
        "{text}"
    );
    let rebuilt = build(&workshop, &source, "rebuilt");
    assert!(interface(&original).iter().any(|it| it.contains("_Z4turnIfEvPT_c4Pair5Terms.kd")));
    assert_eq!(interface(&original), interface(&rebuilt));
    let listing = unkern(&["disasm", &rebuilt, "--kernel", "scale"]).success();
    assert!(listing.contains("load_dwordx4") && listing.contains("store_dwordx4"), "{listing}");

    let turn = ["[128] as float", "char:5", "float:2 float:3", "double:0 int:1 int:7"];
    let scale = ["[512] as float", "float:3", "[1] as int fill 0"];
    for (kernel, arguments) in [("*turn*", &turn[..]), ("scale", &scale)] {
        let mut launch = vec!["--kernel", kernel, "--global", "64", "--local", "64"];
        launch.extend(arguments.iter().flat_map(|it| ["--arg", it]));
        let run = |words: &[&str]| unkern(&[words, &launch].concat()).success();
        assert_eq!(run(&["run", &original]), run(&["run", &rebuilt]));
        assert!(run(&["verify", &original, "--language", "hip"]).contains("by clang"));
        run(&["verify", &original, "--source", &workshop.path("original.hip")]);
    }
}

#[test]
fn a_source_that_differs_or_lies_elsewhere_is_not_the_same() {
    let workshop = Workshop::new();
    let verify = |parameters: &str, sign: &str| {
        let text = format!(
            "#include <hip/hip_runtime.h>
            extern \"C\" __global__ void saxpy({parameters}, const float *x, float *y) {{
                int i = blockIdx.x * blockDim.x + threadIdx.x;
                if (i < n) y[i] = alpha * x[i] {sign} y[i];
            }}"
        );
        unkern(&[&SAXPY[..], &["--source", &workshop.write("own.hip", text)]].concat())
    };
    verify("int n, float alpha", "+").success();
    assert_eq!(verify("int n, float alpha", "-").status, 4);
    let moved = verify("int n, double alpha", "+");
    assert!(moved.status == 3 && moved.stdout.contains("4 bytes at offset 4"), "{}", moved.stdout);
}

#[test]
fn clang_alone_will_do_and_installed_headers_serve_a_source_that_needs_more() {
    let workshop = Workshop::new();
    let mut alone = command(&[&SAXPY[..], &["--language", "hip"]].concat());
    let output = alone.env("ROCM_DEVICE_LIB_PATH", workshop.path("absent")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));

    let source = "#include <hip/hip_runtime.h>\n#include <vector>
        extern \"C\" __global__ void saxpy(int n, float alpha, const float *x, float *y) {
            int i = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
            if (i < n) y[i] += alpha * x[i];
        }";
    unkern(&[&SAXPY[..], &["--source", &workshop.write("own.hip", source)]].concat()).success();
}

#[test]
fn arguments_with_holes_between_them_verify() {
    let workshop = Workshop::new();
    let listing = unkern(&["lift", "examples/saxpy.hsaco", "--after", "elements"]).success();
    let moved = listing.replace("field 16 size 8 param 3", "field 24 size 8 param 3");
    let moved = moved.lines().filter(|it| !it.contains("field ") || it.contains(" param "));
    let file = workshop.write("moved.ir", Vec::from_iter(moved).join("\n"));
    assert!(unkern(&["decompile", &file, "--language", "hip"]).success().contains("Bytes padding"));
    unkern(&["verify", &file, SAXPY[2], SAXPY[3], "--language", "hip"]).success();
}

#[test]
fn counts_and_conversions_out_of_range_keep_their_results() {
    let source = "__kernel void edges(__global int *x, __global float *y) {
        int i = get_global_id(0);
        x[i] = (x[i] << (i + 30)) + convert_int_sat(y[i] * 1e9f) + abs(x[i] | INT_MIN) + clz(i);
        y[i] = convert_uchar_sat(y[i] * 300) + (ulong)x[i] % 1000 + min(i - 2u, 9u);
    }";
    let workshop = Workshop::new();
    let file = workshop.compile(source);
    let launch = ["--global", "6", "--offset", "1", "--arg", "[] values 0 0 1 -1 7 9 0"];
    let floats = ["--arg", "[] values 0 nan inf -inf 3 -3 0.5", "--language", "hip"];
    unkern(&[&["verify", &file], &launch[..], &floats].concat()).success();
}

#[test]
fn opencl_s_functions_keep_their_results() {
    let workshop = Workshop::new();
    for name in ["halves", "integers", "vectors"] {
        let (source, file) =
            (format!("{ROOT}/corpus/builtins/{name}.cl"), workshop.path("built.ll"));
        let options = ["-target", "spir64", "-cl-kernel-arg-info", "-O2", "-w", "-S", "-emit-llvm"];
        let built = Command::new("clang-19").args([&source, "-o", &file]).args(options).status();
        assert!(built.unwrap().success());
        unkern(&["verify", &file, "--launch", &source, "--language", "hip"]).success();
    }
}

#[test]
fn the_language_comes_from_the_option_or_the_output() {
    let workshop = Workshop::new();
    let decompile =
        |words: &[&str]| unkern(&[&["decompile", "examples/saxpy.hsaco"], words].concat());
    let hip = decompile(&["--language", "hip"]).success();
    assert!(hip.contains("threadIdx.x"), "{hip}");
    decompile(&["-o", &workshop.path("a.hip")]).success();
    assert_eq!(workshop.read("a.hip"), hip.as_bytes());
    decompile(&["-o", &workshop.path("all/"), "--language", "hip"]).success();
    assert_eq!(workshop.read("all/saxpy.hip"), hip.as_bytes());
    decompile(&["-o", &workshop.path("b.hip"), "--language", "opencl"]).success();
    assert_eq!(workshop.read("b.hip"), decompile(&[]).success().as_bytes());
    decompile(&["--language", "ada"]).fails(2, "the languages are opencl and hip");

    let program = workshop.write("main.ll", "define i32 @main() {\n ret i32 0\n}\n");
    unkern(&["decompile", &program, "--language", "hip"]).fails(2, "HIP is for kernels");
    let by_driver = [&SAXPY[..], &["--language", "hip", "--route", "opencl"]].concat();
    unkern(&by_driver).fails(2, "cannot run HIP");
}

#[test]
fn names_that_the_headers_declare_are_avoided() {
    let workshop = Workshop::new();
    let original = workshop.compile(
        "typedef ulong key_t;
        kernel void fadd(global key_t *keys) { keys[get_global_id(0)] += 1; }
        kernel void drand48_r(global int *out) { *out = 1; }",
    );
    unkern(&["decompile", &original, "-o", &workshop.path("out.hip")]).success();
    let symbols = interface(&build(&workshop, &workshop.path("out.hip"), "rebuilt"));
    assert!(symbols.iter().any(|it| it.ends_with(" fadd.kd\n")), "{symbols:?}");
}

/// All that the kernel stores in `b` looks like an integer, yet `a` and `b` may be one buffer.
#[test]
fn guessed_types_may_alias() {
    const BODY: &str = "{ int i = ID; float x = a[i] * 3; b[i] = 0; o[i] = x + a[i]; }";
    let workshop = Workshop::new();
    let hip = format!(
        "#include <hip/hip_runtime.h>\nextern \"C\" __global__ void k(float *a, float *b, float *o) {}",
        BODY.replace("ID", "threadIdx.x")
    );
    let from_hip = build(&workshop, &workshop.write("original.hip", hip), "original");
    let check = |original: &str| {
        let [hip, opencl] = ["out.hip", "out.cl"].map(|name| workshop.path(name));
        for source in [&hip, &opencl] {
            unkern(&["decompile", original, "-o", source]).success();
        }
        let text = std::fs::read_to_string(opencl).unwrap();
        for rebuilt in [build(&workshop, &hip, "rebuilt"), workshop.compile(&text)] {
            let listing = unkern(&["disasm", &rebuilt]).success();
            assert_eq!(listing.matches("global_load_dword").count(), 2, "{text}");
        }
    };
    check(&from_hip);
    let kernel = "kernel void k(global in_t *a, global out_t *b, global float *o)";
    let body = BODY.replace("ID", "get_global_id(0)");
    check(&workshop.compile(&format!("typedef float in_t, out_t; {kernel} {body}")));
    let body = body.replace("[i]", "[i].x").replace("o[i].x", "o[i]");
    check(
        &workshop
            .compile(&format!("typedef struct {{ float x, y; }} in_t, out_t; {kernel} {body}")),
    );
}
