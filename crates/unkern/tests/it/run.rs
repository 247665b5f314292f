//! `unkern run` and the launch formats.

use serde_json::json;

use crate::workshop::Workshop;
use crate::{example, unkern, unkern_with_stdin};

const SAXPY: &str = "examples/saxpy.hsaco";
const STRUCTS: &str = include_str!("../samples/structs.cl");
const LAUNCH_1: &str = include_str!("../stored/launch-1.toml");

fn saxpy(arguments: [&str; 4], options: &[&str]) -> crate::Outcome {
    let arguments = arguments.into_iter().flat_map(|argument| ["--arg", argument]);
    unkern(
        &["run", SAXPY, "--global", "4"]
            .into_iter()
            .chain(arguments)
            .chain(options.iter().copied())
            .collect::<Vec<_>>(),
    )
}

const PLAIN: [&str; 4] = ["3", "-2", "[] values 1 2 3 4", "[4] fill 10"];

#[test]
fn a_launch_fits_on_the_command_line() {
    assert_eq!(saxpy(PLAIN, &[]).success(), "y[0]: 8.0 6.0 4.0 10.0\n");
    let special = saxpy(["y=[4] fill 1", "2", "alpha=3e38", "[4] fill 2"], &["--json"]);
    assert_eq!(
        special.json_lines(),
        [json!({"name": "y", "type": "float", "values": ["inf", "inf", 1.0, 1.0]})]
    );
}

#[test]
fn version_1_of_the_launch_file_is_read_however_it_is_saved() {
    let workshop = Workshop::new();
    let expected = "job.out[0]: 101.5 102.5 103.5 -1.0\nids[0]: 19 21 23 25\n";
    // This binary has neither names nor types for its parameters.
    let binary = workshop.compile_for(STRUCTS, "gfx1100", 32, &["-O2"]);
    let wide: Vec<u8> =
        format!("\u{feff}{LAUNCH_1}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in
        [LAUNCH_1.into(), format!("\u{feff}{}", LAUNCH_1.replace('\n', "\r\n")).into_bytes(), wide]
    {
        assert_eq!(
            unkern(&["run", &binary, "--launch", &workshop.write("launch", bytes)]).success(),
            expected
        );
    }
}

#[test]
fn a_header_draws_the_data_that_numpy_draws() {
    // The numbers come from scoreboard/kernelboard/header.py.
    let source = "// launch: global 1; local 1
// arg a: [6]
// arg b: [3] | [3] range -5 5
// arg c: [4] sorted 0 90
// arg d: [4] perm
// arg e: [2] | [2] grid 0 4 0.5
// arg f: [2]
__kernel void data(__global char *a, __global long *b, __global ushort *c, __global int *d, __global float *e, __global double *f)
{ a[0] ^= 1; b[0] ^= 1; c[0] ^= 1; d[0] ^= 1; e[0] += 8; f[0] += 8; }";
    let workshop = Workshop::new();
    let (binary, launch) =
        (workshop.compile_for(source, "gfx900", 64, &["-O2"]), workshop.write("data.cl", source));
    let turn = |number| unkern(&["run", &binary, "--launch", &launch, "--turn", number]).success();
    assert_eq!(
        turn("1"),
        "a[0]: -56 1 -64 -28 -111 94\n\
b[0]: -4044051566677984398 8390933594625761168 -23\n\
c[0]: 1 35 49 90\n\
d[0]: 0 0 2 3\n\
e[0]: 7.5956573 -0.2757087\n\
f[0]: 7.313374431852484 -0.17495962711500201\n"
    );
    assert_eq!(
        turn("2"),
        "a[0]: -61 1 -15 -39 -26 71\n\
b[0]: -3 5 -4\n\
c[0]: 1 35 44 90\n\
d[0]: 2 1 0 2\n\
e[0]: 8.5 1.5\n\
f[0]: 7.229419794657829 0.9723762357530548\n"
    );
}

pub fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn buffers_come_from_and_go_to_files() {
    let workshop = Workshop::new();
    let big_endian = [1_f32, 3.0, 2.0, 4.0].map(f32::to_be_bytes).concat();
    workshop.write(
        "x.npy",
        npy("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 2), }\n", &big_endian),
    );
    workshop.write("y.raw", [10_f32; 4].map(f32::to_le_bytes).concat());
    let text = "version = 1\nglobal = 4\narg = [{value = 4}, {value = 2}, {from = 'x.npy', to = 'x.raw'}, {from = 'y.raw', to = 'y.npy'}]";
    assert_eq!(
        unkern(&["run", SAXPY, "--launch", &workshop.write("launch.toml", text)]).success(),
        ""
    );
    assert_eq!(workshop.read("x.raw"), [1_f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat());
    let header = format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (4,), }");
    assert_eq!(
        workshop.read("y.npy"),
        npy(&header, &[12_f32, 14.0, 16.0, 18.0].map(f32::to_le_bytes).concat())
    );
}

#[test]
fn a_bad_array_file_is_named_with_its_fault() {
    let workshop = Workshop::new();
    let header = |descr, shape| {
        format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}")
    };
    for (bytes, cause) in [
        (npy(&header("<f8", "2,"), &[0; 16]), "it holds double values, not float"),
        (npy(&header("<f4", "99999999999, 99999999999"), &[0; 16]), "does not match its 16 bytes"),
        (npy(&header("|O", "4,"), &[0; 16]), "`|O` is not a number type"),
        (b"\x93NUMPY\x01\x00\xff".to_vec(), "cut short"),
        (vec![0; 15], "its 15 bytes are not a whole number of elements"),
    ] {
        let argument = format!("[] from {}", workshop.write("x", bytes));
        saxpy(["4", "1", &argument, "[4]"], &[]).fails(1, cause);
    }
}

#[test]
fn a_bad_launch_is_named_with_its_line_and_fault() {
    let workshop = Workshop::new();
    let (toml, header) = (example("saxpy.toml"), example("saxpy.cl"));
    for (good, old, new, message) in [
        (
            &toml,
            "version = 1",
            "version = 2",
            "line 2: this unkern reads only launch files with `version = 1`",
        ),
        (&toml, "version = 1", "", "it has no version"),
        (&toml, "count = 16", "cuont = 16", "line 17: unknown field `cuont`"),
        (&toml, "value = 12", "value = 1.5", "line 7: n: `1.5` is not a whole number"),
        (&toml, "value = 12", "value = 3000000000", "outside the range of int"),
        (&toml, "count = 16", "count = 999999999999", "more than 1 GiB"),
        (&toml, "[8]", "[5]", "the global size 16 is not a multiple of the local size 5"),
        (&toml, "\"alpha\"", "\"beta\"", "saxpy has no parameter `beta`; it has n, alpha, x, y"),
        (&header, "range -4 4", "range 4 -4", "line 3: x: the range from 4 to -4 is empty"),
        (&header, "// arg n: 250 | 131", "", "there is no argument for `n`"),
        (&header, "local 64", "lokal 64", "line 2: `lokal` is not global, local or offset"),
        (&header, "// launch:", "//", "it has no `// launch:` line"),
    ] {
        let launch = workshop.write("bad", String::from_utf8_lossy(good).replacen(old, new, 1));
        let outcome = unkern(&["run", SAXPY, "--launch", &launch]);
        assert!(outcome.stderr.contains(&launch), "{}", outcome.stderr);
        outcome.fails(1, message);
    }
    unkern(&["run", SAXPY]).fails(2, "the launch has no size");
    unkern(&["run", SAXPY, "--launch", "examples/saxpy.cl", "--global", "512", "--local", "512"])
        .fails(1, "at most 256");
}

#[test]
fn a_fault_stops_the_run_and_writes_nothing() {
    let workshop = Workshop::new();
    let save = format!("y={}", workshop.write("y", "old"));
    let outcome = saxpy(["4", "1", "[3]", "[4]"], &["--save", &save]);
    assert!(
        outcome.stderr.contains("saxpy at 0x1")
            && outcome.stderr.contains("work-item 3: stray 4-byte read")
    );
    outcome.fails(134, "offset 12 of x, which has 12 bytes");
    assert_eq!(workshop.read("y"), b"old");
    saxpy(PLAIN, &["--save", &format!("y={SAXPY}")]).fails(2, "would overwrite an input");

    let binary = workshop.compile("__kernel void k(__global ulong *x, int n) { if (n) __builtin_trap(); for (ulong i = 1; i; i++) x[i & 1] += i; }");
    let run = |n| {
        unkern(&[
            "run",
            &binary,
            "--global",
            "1",
            "--arg",
            "[2]",
            "--arg",
            n,
            "--max-steps",
            "5000",
        ])
    };
    run("1").fails(134, "the code traps");
    run("0").fails(124, "still running after 5000 steps");
}

#[test]
fn a_trace_shows_one_work_item() {
    let trace = saxpy(PLAIN, &["--trace", "2"]).stderr;
    let fused = trace
        .lines()
        .skip_while(|line| !line.contains(": v_fma_f32 "))
        .find(|line| line.contains("= fma"));
    assert!(fused.unwrap().ends_with("; 4.0"), "{trace}");
    saxpy(PLAIN, &["--trace", "4"]).fails(2, "no work-item");
}

#[test]
fn ir_text_runs_at_any_stage() {
    for stage in ["lift", "thread", "barriers"] {
        let ir = unkern(&["lift", SAXPY, "--after", stage]).success();
        let printed =
            unkern_with_stdin(&["run", "-", "--launch", "examples/saxpy.toml"], ir.as_bytes())
                .success();
        assert!(
            printed.ends_with("y[8]: 109.0 104.5 106.0 110.5 100.0 100.0 100.0 100.0\n"),
            "{printed}"
        );
    }
    let program = "unkern-ir 1\ntarget \"none\"\nstage \"lift\"\npointers generic 16 global 16 constant 16 local 16 private 16
        func \"main\" -> (i32) {\nb0(%0: i32):\n%1: i32 = mul %0, 6_i32\nreturn %1\n}\n";
    assert_eq!(
        unkern_with_stdin(&["run", "-", "--arg", "-7"], program.as_bytes()).success(),
        "-42\n"
    );
}
