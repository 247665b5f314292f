//! Arguments and arrays are read as the kernel means them, or refused.

use crate::run::npy;
use crate::workshop::Workshop;
use crate::{Outcome, unkern};

const KERNELS: &str = "
    __kernel void scale(__global float *x, float a) { x[get_global_id(0)] *= a; }
    __kernel void shift(__global int *x, int a) { x[get_global_id(0)] += a; }
    __kernel void wide(__global double *x, double a) { x[get_global_id(0)] *= a; }
    __kernel void set(__global float *x, float a) { x[get_global_id(0)] = a; }
    __kernel void three(__global float3 *x, float a) { x[get_global_id(0)] *= a; }
    __kernel void four(__global float4 *x, float a) { x[get_global_id(0)] *= a; }
    __kernel void bytes(__global uchar *x, uchar a) { x[get_global_id(0)] += a; }";

fn run(binary: &str, kernel: &str, buffer: &str, value: &str) -> Outcome {
    unkern(&["run", binary, "--kernel", kernel, "--global", "2", "--arg", buffer, "--arg", value])
}

fn array(workshop: &Workshop, descr: &str, shape: &str, data: &[u8]) -> String {
    let header = format!("{{'descr': '<{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    format!("[] from {}", workshop.write("x.npy", npy(&header, data)))
}

fn floats(count: u8) -> Vec<u8> {
    (1..=count).flat_map(|it| f32::from(it).to_le_bytes()).collect()
}

/// HIP's metadata has no types.
fn compile_as_hip(workshop: &Workshop, source: &str) -> String {
    let source = source
        .replace("__global ", "")
        .replace("__kernel", "extern \"C\" __attribute__((global))")
        .replace("get_global_id(0)", "__builtin_amdgcn_workitem_id_x()");
    let (source, binary) = (workshop.write("k.hip", source), workshop.path("k.co"));
    let flags = "-x hip -O2 --cuda-device-only --no-gpu-bundle-output --offload-arch=gfx900 -nogpuinc -nogpulib";
    let built = std::process::Command::new("clang-19")
        .args(flags.split(' '))
        .args([&source, "-o", &binary])
        .status();
    assert!(built.unwrap().success());
    binary
}

#[test]
fn a_float_is_rounded_once() {
    let workshop = Workshop::new();
    let binary = workshop.compile("__kernel void set(__global float *x, float a) { *x = a; }");
    let printed = run(&binary, "set", "[1]", "1.00000005960464477540").success();
    assert!(printed.ends_with(" 1.0000001\n"), "{printed}");
}

#[test]
fn whole_numbers_that_may_be_meant_as_floats_need_a_type() {
    let workshop = Workshop::new();
    let binary = compile_as_hip(
        &workshop,
        "struct Pair { float a, b; };
        __kernel void set(float *x, float a) { x[get_global_id(0)] = a; }
        __kernel void negate(float *x, float *y) { x[get_global_id(0)] = -y[get_global_id(0)]; }
        __kernel void pair(float *x, Pair p) { x[get_global_id(0)] = p.a * get_global_id(0) + p.b; }
        __kernel void brain(float *x, __bf16 a) { x[get_global_id(0)] = 3.0f * (float)a; }",
    );
    for (kernel, unclear, clear, printed) in [
        ("set", "2", "float:2", "2.0 2.0"),
        ("negate", "[] values 1 2", "[] as float values 1 2", "-1.0 -2.0"),
        ("pair", "2", "float:2 float:1", "1.0 3.0"),
        ("brain", "2", "ushort:0x4000", "6.0 6.0"),
    ] {
        run(&binary, kernel, "[2] as float", unclear).fails(1, "arg1: the code does not show");
        let output = run(&binary, kernel, "[2] as float", clear).success();
        assert!(output.starts_with(&format!("arg0[0]: {printed}\n")), "{output}");
    }
    assert_eq!(run(&binary, "set", "[2] fill 9", "2").success(), "arg0[0]: 2 2\n");
    assert_eq!(run(&binary, "set", "[2] as float", "0").success(), "arg0[0]: 0.0 0.0\n");
}

#[test]
fn an_argument_without_a_declared_type_has_the_one_that_the_code_shows() {
    let workshop = Workshop::new();
    let binary = compile_as_hip(&workshop, &KERNELS.lines().take(5).collect::<String>());
    for (kernel, buffer, value, printed) in [
        ("scale", "[] values 1 2", "2", "2.0 4.0"),
        ("wide", "[] values 1 2", "-3", "-3.0 -6.0"),
        ("shift", "[] values -1 -2", "-3", "-4 -5"),
        ("shift", "[] values 1 2", "4000000000", "4000000001 4000000002"),
        ("set", "[2] as float", "2.5", "2.5 2.5"),
    ] {
        assert_eq!(run(&binary, kernel, buffer, value).success(), format!("arg0[0]: {printed}\n"));
    }
    run(&binary, "shift", "[2]", "2.0").fails(1, "`2.0` is not a whole number");
    run(&binary, "scale", "[2]", "1e40").fails(1, "outside the range of float");
    for (kernel, descr, count, cause) in [
        ("scale", "f8", 2, "it holds double values, not float"),
        ("scale", "i4", 4, "it holds int values, not float"),
        ("wide", "f4", 4, "it holds float values, not double"),
        ("shift", "f4", 4, "it holds float values, not uint"),
        ("shift", "i8", 2, "it holds long values, not uint"),
        ("shift", "i2", 8, "it holds short values, not uint"),
        ("set", "f8", 2, "it holds double values"),
    ] {
        run(&binary, kernel, &array(&workshop, descr, &format!("{count},"), &[0; 16]), "2")
            .fails(1, cause);
    }
    assert_eq!(
        run(&binary, "set", &array(&workshop, "f4", "2,", &floats(2)), "0.5").success(),
        "arg0[0]: 0.5 0.5\n"
    );
}

#[test]
fn the_rows_of_an_array_must_be_the_kernel_s_vectors() {
    let workshop = Workshop::new();
    let binary = workshop.compile(KERNELS);
    let rows = |kernel, shape, count| {
        run(&binary, kernel, &array(&workshop, "f4", shape, &floats(count)), "2")
    };
    let printed = rows("three", "2, 3", 6).success();
    assert!(
        printed.starts_with("x[0]: 2.0 4.0 6.0 ") && printed.contains(" 8.0 10.0 12.0 "),
        "{printed}"
    );
    assert!(rows("four", "2, 4", 8).success().ends_with(" 14.0 16.0\n"));
    rows("four", "4, 3", 12).fails(1, "its rows have 3 numbers, and each float4 takes 4");
    rows("three", "4, 2", 8).fails(1, "its rows have 2 numbers");
    for shape in ["12,", "12, 1"] {
        rows("three", shape, 12).fails(1, "12 numbers may be 4 float3 or 3 padded ones");
    }
    let flat = |count, head| {
        let from = array(&workshop, "f4", &format!("{count},"), &floats(count)).replace("[]", head);
        run(&binary, "three", &from, "2").success()
    };
    for (count, head, second) in
        [(6, "[]", 8), (12, "[4]", 8), (8, "[]", 10), (12, "[3]", 10), (12, "[] as float", 10)]
    {
        let printed = flat(count, head);
        assert_eq!(printed.split(' ').nth(5), Some(&*format!("{second}.0")), "{count} {head}");
    }
    run(&binary, "three", "[] values 1 2 3 4 5 6 7 8 9 10 11 12", "2").fails(1, "padded ones");
    run(&binary, "three", "[] values 1 2 3 4 5 6", "2")
        .fails(1, "room for 4 numbers, and 6 are listed");
}

#[test]
fn text_and_archives_are_not_taken_for_raw_numbers() {
    let workshop = Workshop::new();
    let binary = workshop.compile(KERNELS);
    let wide: Vec<u8> = "\u{feff}1 2\r\n3\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes, cause) in [
        ("x", &b"1.0 2.0\n"[..], "numbers written as text"),
        ("x.bin", b"\xef\xbb\xbf1,2\r\n", "numbers written as text"),
        ("x", &wide, "numbers written as text"),
        ("x", b"left,right\n1,2\n\n", "numbers written as text"),
        ("x.bin", b"\xb5m\r\"1\"\r2\r", "numbers written as text"),
        ("x", b"name,n\nab,1\ncd,2", "it is text"),
        ("x.CSV", b"a,b\n1,c\n", "it is text"),
        ("x", b"PK\x03\x04\0\0\0\0", "a zip archive"),
        ("x", b"\x1f\x8b\x08\0\0\0\0\0", "a gzip file"),
        ("x.safetensors", &floats(2), "safetensors"),
        ("x.npy", &floats(2), "lacks the header"),
    ] {
        let path = workshop.write(name, bytes);
        for kernel in ["scale", "bytes"] {
            let outcome = run(&binary, kernel, &format!("[] from {path}"), "2");
            assert!(outcome.stderr.contains(&path), "{}", outcome.stderr);
            outcome.fails(1, cause);
        }
    }
    for (name, bytes) in [("grey.raw", &[b'a'; 16][..]), ("x", b"aa"), ("x", b"aa\xff\0")] {
        let from = format!("[] from {}", workshop.write(name, bytes));
        assert!(run(&binary, "bytes", &from, "1").success().starts_with("x[0]: 98 98"));
    }
    let numbers = workshop.write("numbers", "1 2");
    run(&binary, "bytes", &format!("[] from {numbers}"), "1").fails(1, "numbers written as text");
    assert_eq!(
        run(&binary, "bytes", &format!("[] as uchar from {numbers}"), "1").success(),
        "x[0]: 50 33 50\n"
    );
}

#[test]
fn a_dimension_that_is_chosen_at_run_time_is_no_index_into_a_struct() {
    let source = "struct Six { int v[6]; };
    __kernel void ask(__global uint *out, struct Six six, uint d) {
        out[0] = six.v[d] + 100 * get_global_offset(d) + 10000 * get_num_groups(d);
    }";
    for (arch, options) in [("gfx900", "-O2"), ("gfx900", "-O0"), ("gfx950", "-O2")] {
        let workshop = Workshop::new();
        let file = workshop.compile_for(source, arch, 64, &[options, "-cl-kernel-arg-info"]);
        for (d, expected) in [("0", "20701"), ("1", "30802"), ("2", "40903"), ("3", "10004")] {
            let six = "int:1 int:2 int:3 int:4 int:5 int:6";
            let sizes = [&file, "--global", "2,3,4", "--local", "1,1,1", "--offset", "7,8,9"];
            let launch = [&sizes[..], &["--arg", "[1] fill 0", "--arg", six, "--arg", d]].concat();
            let run = |command| unkern(&[&[command], &launch[..]].concat()).stdout;
            assert_eq!(run("run"), format!("out[0]: {expected}\n"), "{arch} {options}");
            let verdict = run("verify");
            assert!(verdict.starts_with("same "), "{arch} {options}: {verdict}");
        }
    }
}

#[test]
fn a_dimension_that_counts_down_is_no_index_into_a_struct() {
    let source = "struct Six { int v[6]; };
    __kernel void ask(__global ulong *out, struct Six six, uint n) { *out = get_global_offset(2 - n % 3); }
    __kernel void each(__global uint *out, uint n, struct Six six) {
        uint all = 0;
        for (uint d = 0; d < n && d < 3; d++) all = all * 100 + get_global_offset(2 - d);
        *out = all;
    }";
    let workshop = Workshop::new();
    let file = workshop.compile_for(source, "gfx950", 64, &["-O2", "-cl-kernel-arg-info"]);
    let source = unkern(&["decompile", &file]).stdout;
    assert!(source.contains("void ask(") && !source.contains("&six"), "{source}");
}
