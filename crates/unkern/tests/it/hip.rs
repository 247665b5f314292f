//! What HIP adds to a kernel: its `printf` and `assert`, and SPIR-V in a fat binary.

use std::process::Command;

use crate::unkern;
use crate::workshop::Workshop;

const SOURCE: &str = include_str!("../samples/device.hip");
const SAID: &str = "item 0:  0.25 of many 100000000%\nitem 1:  0.50 of many 200000000%\n";

fn build(workshop: &Workshop, compiler: &str, options: &str) -> String {
    let (source, built) = (workshop.write("device.hip", SOURCE), workshop.path("built"));
    let output = Command::new(compiler)
        .args([&source, "-o", &built, "-O2", "-w", "-nogpuinc", "--offload-device-only"])
        .args(options.split(' '))
        .output()
        .expect("these tests need clang-19 and clang-22");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    built
}

fn with_libraries(workshop: &Workshop, options: &str) -> String {
    let directory = std::env::var("ROCM_DEVICE_LIB_PATH");
    let directory = directory.as_deref().unwrap_or("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode");
    let common = format!("-DPRINTS --rocm-device-lib-path={directory}");
    // Older libraries have the buffer's allocator only among OpenCL's functions.
    let common = format!("{common} -Xclang -mlink-builtin-bitcode -Xclang {directory}/opencl.bc");
    build(workshop, "clang-19", &format!("{common} {options}"))
}

fn launch<'a>(command: &'a str, file: &'a str, kernel: &'a str, n: &'a str) -> Vec<&'a str> {
    let sizes = ["--global", "4", "--local", "4"];
    [
        &[command, file, "--kernel", kernel, "--arg", "[] as int values 1 2 3 4", "--arg", n],
        &sizes[..],
    ]
    .concat()
}

fn check_printing(options: &str) {
    let workshop = Workshop::new();
    let file = with_libraries(&workshop, options);
    let run = [launch("run", &file, "say", "int:2"), vec!["--quiet"]].concat();
    assert_eq!(unkern(&run).success(), SAID);
    let source = unkern(&["decompile", &file, "--kernel", "say"]).success();
    assert!(source.contains(r#"printf("item %d: %5.2f %s %lx%%\n", "#), "{source}");
    assert!(unkern(&launch("verify", &file, "say", "int:3")).success().starts_with("same "));
    let in_hip = [launch("verify", &file, "say", "int:3"), vec!["--language", "hip"]].concat();
    assert!(unkern(&in_hip).success().starts_with("same "));
}

#[test]
fn printf_by_host_calls() {
    check_printing("--offload-arch=gfx900 -mcode-object-version=4");
}

#[test]
fn printf_by_host_calls_in_waves_of_32() {
    check_printing("--offload-arch=gfx1030 -mcode-object-version=4");
}

#[test]
fn printf_by_the_buffer() {
    check_printing("--offload-arch=gfx900 -mcode-object-version=4 -mprintf-kind=buffered");
}

#[test]
fn printf_at_o0() {
    check_printing("--offload-arch=gfx900 -mcode-object-version=4 -O0");
}

#[test]
fn printf_in_a_loop_and_with_chosen_strings() {
    let workshop = Workshop::new();
    let file = with_libraries(&workshop, "--offload-arch=gfx900 -mcode-object-version=4");
    for (kernel, calls) in [("each", 2), ("chosen", 4), ("same_for_all", 2)] {
        let source = unkern(&["decompile", &file, "--kernel", kernel]).success();
        assert_eq!(source.matches("printf(").count(), calls, "{source}");
        assert!(unkern(&launch("verify", &file, kernel, "int:2")).success().starts_with("same "));
    }
    assert_eq!(unkern(&["decompile", &file, "--kernel", "vote"]).status, 3);
}

#[test]
fn an_assertion_at_o0() {
    let workshop = Workshop::new();
    let file = with_libraries(&workshop, "--offload-arch=gfx900 -mcode-object-version=4 -O0");
    let source = unkern(&["decompile", &file, "--kernel", "insist"]).success();
    assert!(source.contains(r#"printf("failed: %s\n", "x < n");"#), "{source}");
}

#[test]
fn calls_whose_stores_were_merged_come_apart() {
    let workshop = Workshop::new();
    let options = "--offload-arch=gfx900 -mcode-object-version=4 -mprintf-kind=buffered";
    let file = with_libraries(&workshop, options);
    let source = unkern(&["decompile", &file, "--kernel", "either"]).success();
    assert!(source.contains("odd %d") && source.contains("even %d"), "{source}");
    assert!(unkern(&launch("verify", &file, "either", "int:3")).success().starts_with("same "));
}

#[test]
fn a_failed_assertion_says_why() {
    let workshop = Workshop::new();
    let file = with_libraries(&workshop, "--offload-arch=gfx900 -mcode-object-version=4");
    assert!(unkern(&launch("run", &file, "check", "int:5")).success().contains("2 3 4 5"));
    let failed = unkern(&launch("run", &file, "check", "int:4"));
    assert!(
        failed.stderr.contains("the code traps") && failed.stderr.contains("\"too large\""),
        "{}",
        failed.stderr
    );
    let source = unkern(&["decompile", &file, "--kernel", "check"]).success();
    assert!(
        source.contains(r#"printf("too large\n");"#) && source.contains("__builtin_trap"),
        "{source}"
    );
}

#[test]
fn spirv_in_a_fat_binary_is_read_for_the_gpu_that_is_asked_for() {
    let workshop = Workshop::new();
    let options = "-nogpulib --offload-arch=amdgcnspirv -use-spirv-backend --no-gpu-bundle-output";
    let (module, file) = (build(&workshop, "clang-22", options), workshop.path("bundle"));
    let bundled = Command::new("clang-offload-bundler-19")
        .args([
            "-type=o",
            "-targets=host-x86_64-unknown-linux-gnu,hip-spirv64-amd-amdhsa--amdgcnspirv",
        ])
        .args(["-input=/dev/null", &format!("-input={module}"), &format!("-output={file}")])
        .status();
    assert!(bundled.unwrap().success());
    assert_eq!(unkern(&["list", &file, "--json"]).json_lines()[0]["arch"], "amdgcnspirv");
    let numbers = Vec::from_iter((0..64).map(|it| it.to_string())).join(" ");
    let (x, terms) = (format!("[] as int values {numbers}"), "float:10 int:100");
    let launch = ["--global", "64", "--local", "64", "--arg", &x, "--arg", terms];
    for (arch, lanes) in [("amdgcnspirv", 64), ("gfx1100", 32)] {
        let chosen = [&[&file, "--arch", arch, "--json"], &launch[..]].concat();
        let expected = (0..64).map(|i| (63 - (i ^ 1)).max(10) + 100 + i / lanes * lanes);
        let printed = unkern(&[&["run"], &chosen[..]].concat()).json_lines();
        assert_eq!(printed[0]["values"], serde_json::json!(Vec::from_iter(expected)), "{arch}");
        assert_eq!(unkern(&[&["verify"], &chosen[..]].concat()).json_lines()[0]["verdict"], "same");
    }
}

#[test]
fn a_kernel_that_indexes_an_array_at_o0_is_complete() {
    let source = "__kernel void pick(__global int *x, int n) {
        int seen[40];
        for (int k = 0; k < n; k++) seen[k] = x[get_global_id(0)] * k + get_local_size(0);
        x[get_global_id(0)] = seen[get_global_id(0) % n];
    }";
    let workshop = Workshop::new();
    let file = workshop.compile_for(source, "gfx900", 64, &["-O0", "-cl-kernel-arg-info"]);
    let ran = unkern(&launch("run", &file, "pick", "3"));
    assert!(ran.status == 0 && ran.stdout.contains("4 6 10 4"), "{}{}", ran.stdout, ran.stderr);
    let source = unkern(&["decompile", &file]).success();
    assert!(source.contains("the stack frame of a callee"), "{source}");
    assert!(unkern(&launch("verify", &file, "pick", "3")).success().starts_with("same "));
}

#[test]
fn a_generic_pointer_is_kept_on_the_stack() {
    let source = "__kernel void pick(__global int *x, int n) {
        int own[2] = {10, 20}, *kept[2] = {own, x};
        __local int shared[4];
        int *chosen = n > 1 ? kept[x[get_local_id(0)] % 2] : shared;
        chosen[chosen == own ? 1 : get_local_id(0)] = 7;
        x[get_local_id(0)] += own[1];
    }";
    let workshop = Workshop::new();
    let options = ["-O0", "-cl-std=CL2.0", "-cl-kernel-arg-info"];
    let file = workshop.compile_for(source, "gfx900", 64, &options);
    assert!(unkern(&launch("run", &file, "pick", "2")).success().contains("27 9 27 11"));
    for n in ["1", "2"] {
        assert!(unkern(&launch("verify", &file, "pick", n)).success().starts_with("same "));
    }
}

#[test]
fn an_atomic_reaches_private_memory_by_a_kept_pointer() {
    let source = "__kernel void add(__global int *x, int n) {
        int own = 100, *mine = x + get_local_id(0), *kept[2] = {&own, mine};
        int old = __atomic_fetch_add(kept[*mine % 2], n, __ATOMIC_RELAXED);
        *mine += own + old;
    }";
    let workshop = Workshop::new();
    let file = workshop.compile_for(
        source,
        "gfx900",
        64,
        &["-O0", "-cl-std=CL2.0", "-cl-kernel-arg-info"],
    );
    assert!(unkern(&launch("run", &file, "add", "3")).success().contains("105 205 109 207"));
    assert!(unkern(&launch("verify", &file, "add", "3")).success().starts_with("same "));
}

#[test]
fn calls_in_a_row_stay_apart_and_a_format_keeps_its_bytes_or_is_a_gap() {
    let workshop = Workshop::new();
    let file = with_libraries(&workshop, "--offload-arch=gfx900 -mcode-object-version=4 -DLATIN");
    let source = unkern(&["decompile", &file, "--kernel", "thrice"]).success();
    assert_eq!(source.matches("printf(").count(), 3, "{source}");
    assert!(unkern(&launch("verify", &file, "thrice", "int:3")).success().starts_with("same "));
    assert_eq!(unkern(&["decompile", &file, "--kernel", "latin"]).status, 3);
}

#[test]
fn a_small_struct_between_large_ones_is_indexed() {
    let workshop = Workshop::new();
    let file = build(&workshop, "clang-19", "-DSTRUCTS -nogpulib --offload-arch=gfx900");
    let large = "int:1 int:2 int:3 int:4 int:5 int:6";
    let arguments = ["[1] as int fill 0", large, "short:7 short:8 short:9 short:10", large, "1"];
    let arguments = arguments.into_iter().flat_map(|it| ["--arg", it]);
    let command = Vec::from_iter(["verify", &file, "--global", "1"].into_iter().chain(arguments));
    assert!(unkern(&command).success().starts_with("same "));
}

#[test]
fn spirv_calls_the_intrinsics_of_llvm() {
    let workshop = Workshop::new();
    let options = "-nogpulib --offload-arch=amdgcnspirv -use-spirv-backend --no-gpu-bundle-output";
    let file = build(&workshop, "clang-22", &format!("{options} -DNUMBERS"));
    let arguments = ["--arg", "[] as int values 4 2 5 4", "--arg", "int:3"];
    let printed = unkern(&[&["run", &file, "--json", "--global", "1"], &arguments[..]].concat());
    assert_eq!(printed.json_lines()[0]["values"], serde_json::json!([3, 0, 3, 1]));
}

#[test]
fn a_stack_has_a_size_only_if_each_frame_shows_its_own() {
    let source = "__attribute__((noinline)) int pick(int n) {
        int own[6000];
        for (int k = 0; k < n; k++) own[k] = k * n;
        return own[n / 2];
    }
    __kernel void call(__global int *x, int n) { x[0] = pick(n); }";
    let workshop = Workshop::new();
    let file = workshop.compile_for(source, "gfx900", 64, &["-O0", "-cl-kernel-arg-info"]);
    let source = unkern(&["decompile", &file]).success();
    assert!(source.contains("uint stack[60"), "{source}");
}

#[test]
fn a_callee_that_is_built_apart_gets_room_or_leaves_a_gap() {
    let workshop = Workshop::new();
    let head = "int other(int16 a, int16 b, int16 c, int16 d, int n)";
    workshop.write(
        "k.cl",
        format!("{head}; kernel void k(global int *x, int n) {{ *x = other(n, n, n, n, n); }}"),
    );
    let build = |body: &str| {
        workshop.write("other.cl", format!("{head} {{ {body} }}"));
        let compiler =
            "clang-19 -c -nogpulib -cl-kernel-arg-info -target amdgcn-amd-amdhsa -mcpu=gfx900";
        workshop.tool(&format!("{compiler} -O0 k.cl"));
        workshop.tool(&format!("{compiler} -O2 other.cl"));
        workshop.tool("ld.lld-19 -shared k.o other.o -o linked");
        workshop.path("linked")
    };
    let file = build("return a.s1 * 3;");
    assert!(unkern(&launch("run", &file, "k", "5")).success().contains("15 2 3 4"));
    let file =
        build("int own[6000]; for (int k = 0; k < n; k++) own[k] = k * n; return own[n / 2];");
    let outcome = unkern(&["decompile", &file]);
    assert!(
        outcome.status == 3 && outcome.stdout.contains("size of the stack"),
        "{}",
        outcome.stderr
    );
}
