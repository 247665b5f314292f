//! `unkern verify`: its verdicts, its routes and the inputs that it invents.

use serde_json::Value;

use crate::workshop::Workshop;
use crate::{command, example, unkern};

const SAXPY: &str = "examples/saxpy.hsaco";

/// The exit status, and the record of each kernel.
pub fn verify_with(arguments: &[&str], environment: &[(&str, &str)]) -> (i32, Vec<Value>) {
    let output = command(&[&["verify", "--json"], arguments].concat())
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    let records = String::from_utf8(output.stdout).unwrap();
    (
        output.status.code().unwrap(),
        records.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
    )
}

#[track_caller]
pub fn expect(arguments: &[&str], status: i32, verdict: &str, route: &str, detail: &str) -> Value {
    let (got, mut records) = verify_with(arguments, &[]);
    let record = records.pop().expect("a kernel was checked");
    let text = |key: &str| record[key].as_str().unwrap_or("");
    assert_eq!((got, text("verdict"), text("route")), (status, verdict, route), "{record}");
    assert!(text("detail").contains(detail), "{record}");
    record
}

fn saxpy_with(workshop: &Workshop, old: &str, new: &str) -> String {
    let source = String::from_utf8(example("saxpy.cl")).unwrap();
    assert!(source.contains(old));
    workshop.write("edited.cl", source.replace(old, new))
}

#[test]
fn the_decompiled_text_is_the_same_by_each_compiler() {
    let record = expect(&[SAXPY], 0, "same", "opencl", "");
    assert_eq!((&record["name"], &record["coverage"]), (&"saxpy".into(), &1.0.into()));
    expect(&["examples/reduction.hsaco", "--route", "clang"], 0, "same", "clang", "");
}

#[test]
fn only_a_missing_compiler_leads_to_the_next_route() {
    let workshop = Workshop::new();
    let (no_driver, no_clang) =
        (("OCL_ICD_VENDORS", &*workshop.path("")), ("UNKERN_CLANG", &*workshop.path("clang")));
    let (status, records) = verify_with(&[SAXPY], &[no_driver]);
    assert_eq!((status, &records[0]["route"]), (0, &"clang".into()));
    let output = command(&["verify", SAXPY]).envs([no_driver, no_clang]).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(
        output.stdout.starts_with(b"same-ir ")
            && String::from_utf8_lossy(&output.stderr).contains("install an OpenCL driver")
    );
    let (status, records) =
        verify_with(&[SAXPY, "--source", "examples/saxpy.cl"], &[no_driver, no_clang]);
    assert_eq!((status, &records[0]["verdict"]), (3, &"inconclusive".into()));

    let broken = saxpy_with(&workshop, "alpha * x[i]", "beta * x[i]");
    expect(
        &[SAXPY, "--source", &broken],
        3,
        "inconclusive",
        "opencl",
        "does not compile: line 10:16",
    );
    expect(
        &[SAXPY, "--source", &broken, "--route", "clang"],
        3,
        "inconclusive",
        "clang",
        "does not compile: line 10:16",
    );
}

#[test]
fn a_difference_comes_with_a_command_that_shows_it_again() {
    let workshop = Workshop::new();
    let source = saxpy_with(&workshop, "i < n", "i <= n");
    for route in ["opencl", "clang"] {
        expect(
            &[SAXPY, "--source", &source, "--launch", &source, "--route", route],
            4,
            "differs",
            route,
            "launch 1: y[250] is ",
        );
    }
    for keep in [&[][..], &["--keep", &workshop.path("kept")]] {
        let record = expect(
            &[&[SAXPY, "--source", &source, "--seed", "5"], keep].concat(),
            4,
            "differs",
            "opencl",
            "y[",
        );
        let words: Vec<&str> = record["reproduce"].as_str().unwrap().split(' ').collect();
        assert_eq!(
            (&words[..2], words.contains(&"--launch")),
            (&["unkern", "verify"][..], !keep.is_empty())
        );
        let (_, difference) = record["detail"].as_str().unwrap().split_once(": ").unwrap();
        expect(&words[2..], 4, "differs", "opencl", difference);
    }
}

#[test]
fn computed_floats_get_a_tolerance_and_nothing_else_does() {
    let workshop = Workshop::new();
    for (new, status, verdict) in [
        ("y[i] = (alpha * x[i] + y[i]) * 1.00001f;", 0, "same"),
        ("y[i] = (alpha * x[i] + y[i]) * 1.001f;", 4, "differs"),
        ("y[i] = alpha * x[i] + y[i]; else y[i] *= 1.00001f;", 4, "differs"),
    ] {
        let source = saxpy_with(&workshop, "y[i] = alpha * x[i] + y[i];", new);
        expect(
            &[SAXPY, "--source", &source, "--launch", &source, "--route", "clang"],
            status,
            verdict,
            "clang",
            "",
        );
    }
}

#[test]
fn source_that_strays_or_crashes_differs() {
    let workshop = Workshop::new();
    for (store, detail) in [("y[270] = 1;", "stores outside y"), ("y[1L << 45] = 1;", "crashed")] {
        let source = saxpy_with(&workshop, "if (i < n)", &format!("{store} if (i < n)"));
        expect(&[SAXPY, "--source", &source, "--launch", &source], 4, "differs", "opencl", detail);
    }
}

#[test]
fn no_stores_prove_nothing() {
    let source = "examples/saxpy.cl";
    expect(
        &[SAXPY, "--source", source, "--launch", source, "--arg", "n=0"],
        3,
        "inconclusive",
        "opencl",
        "neither side stores",
    );
    expect(
        &[SAXPY, "--launch", source, "--arg", "x=[2]"],
        3,
        "inconclusive",
        "",
        "the binary stops",
    );
}

#[test]
fn results_that_depend_on_scheduling_are_inconclusive() {
    let workshop = Workshop::new();
    let binary = workshop.compile(
        "__kernel void ticket(__global int *next, __global int *out) { out[get_global_id(0)] = atomic_inc(next); }
        __kernel void last_wins(__global int *out) { *out = get_global_id(0); }",
    );
    for kernel in ["ticket", "last_wins"] {
        expect(
            &[&binary, "--kernel", kernel, "--route", "ir"],
            3,
            "inconclusive",
            "ir",
            "depend on the order",
        );
    }
}

#[test]
fn bytes_that_the_binary_leaves_undefined_are_not_compared() {
    let workshop = Workshop::new();
    let source = "__kernel void k(__global int2 *out) { volatile __local int a[64]; out[get_global_id(0)] = (int2)(7, a[3]); }";
    let binary = workshop.compile(source);
    for (old, new, status, verdict) in [("a[3]", "5", 0, "same"), ("7", "5", 4, "differs")] {
        let source = workshop.write("edited.cl", source.replace(old, new));
        expect(&[&binary, "--source", &source, "--route", "clang"], status, verdict, "clang", "");
    }
}

#[test]
fn pointers_inside_structs_are_followed_on_both_sides() {
    let workshop = Workshop::new();
    let source = include_str!("../samples/structs.cl");
    let binary = workshop.compile_for(source, "gfx900", 64, &["-O2"]);
    let (good, launch) =
        (workshop.write("good.cl", source), "crates/unkern/tests/stored/launch-1.toml");
    expect(&[&binary, "--source", &good, "--launch", launch], 0, "same", "opencl", "");
    assert_eq!(expect(&[&binary, "--source", &good], 0, "same", "opencl", "")["coverage"], 1.0);
    let bad = workshop.write("bad.cl", source.replace("offsets[i]", "offsets[0]"));
    let record = expect(
        &[&binary, "--source", &bad, "--keep", &workshop.path("kept")],
        4,
        "differs",
        "opencl",
        "arg0.24[",
    );
    let words: Vec<&str> = record["reproduce"].as_str().unwrap().split(' ').collect();
    expect(&words[2..], 4, "differs", "opencl", "");
}

#[test]
fn invented_inputs_reach_every_block_without_names_or_types() {
    let kernels = [
        "app_spmv_csr",
        "app_bfs_step",
        "app_convolution",
        "basic_div_var_32",
        "flow_switch",
        "mem_gather_scatter",
        "mem_local_params",
    ];
    let read = |name| {
        std::fs::read_to_string(format!("{}/corpus/kernels/{name}.cl", crate::ROOT)).unwrap()
    };
    let far = "__kernel void far(__global float *x) { x[get_global_id(0) * 500] += 1; }";
    let workshop = Workshop::new();
    let binary = workshop.compile_for(&(kernels.map(read).concat() + far), "gfx1030", 32, &["-O2"]);
    let (_, records) = verify_with(&[&binary, "--route", "ir"], &[]);
    assert_eq!(records.len(), kernels.len() + 1);
    for record in records {
        // Some corrections inside a division are never needed.
        let least = if record["name"] == "divide_by_variables" { 0.85 } else { 1.0 };
        assert!(
            record["verdict"] == "same-ir" && record["coverage"].as_f64().unwrap() >= least,
            "{record}"
        );
    }
}

#[test]
fn large_groups_and_barriers_that_some_work_items_skip_go_to_clang() {
    let workshop = Workshop::new();
    let source =
        "__kernel __attribute__((amdgpu_flat_work_group_size(1, 1024))) void k(__global uint *x) {
            __local uint stage[1024];
            uint i = get_local_id(0);
            if (i & 64) return;
            stage[i] = x[i] + (i >> 8);
            barrier(CLK_LOCAL_MEM_FENCE);
            x[i] = stage[i ^ 512];
        }";
    let (binary, source) = (workshop.compile(source), workshop.write("k.cl", source));
    expect(
        &[&binary, "--source", &source, "--global", "1024", "--local", "1024", "--arg", "[1024]"],
        0,
        "same",
        "clang",
        "",
    );
}

#[test]
fn leftovers_in_local_memory_are_not_compared_even_where_equal_ones_cancel() {
    let workshop = Workshop::new();
    let source = |result: &str| {
        format!(
            "__kernel void k(__global uint *out) {{
                volatile __local uint stale[4];
                out[0] = {result}, out[1] = 5;
            }}"
        )
    };
    let binary = workshop.compile(&source("(stale[0] ^ stale[1]) >> 24"));
    let other = workshop.write("other.cl", source("9"));
    let launch = ["--global", "1", "--arg", "[2] fill 1"];
    expect(&[&[&binary, "--source", &other][..], &launch].concat(), 0, "same", "opencl", "");
}

#[test]
fn a_driver_s_fault_with_barriers_is_no_difference() {
    let workshop = Workshop::new();
    let binary = workshop.compile(include_str!("../samples/branching_barriers.cl"));
    let outcome = unkern(&["verify", &binary]);
    let is_excused = outcome.status == 3 && outcome.stdout.contains("mishandle its barriers");
    assert!(outcome.status == 0 || is_excused, "{}", outcome.stdout);
}

#[test]
fn a_computed_index_finds_its_own_among_several_structs() {
    let source = "
        typedef struct { int count; long sizes[4]; } Shape;
        typedef struct { float scales[4]; } Scales;
        __kernel void k(Shape from, Shape to, Scales by, uint rank, __global long *out) {
            long sum = 0;
            #pragma nounroll
            for (uint i = 1; i <= min(rank, 4u); i++)
                sum = 3 * sum + from.sizes[i - 1] - to.sizes[i - 1] + as_int(by.scales[i - 1]);
            out[get_global_id(0)] = sum;
        }";
    let workshop = Workshop::new();
    let binary = workshop.compile_for(source, "gfx1030", 32, &["-O2"]);
    let record = expect(&[&binary, "--route", "clang"], 0, "same", "clang", "");
    assert!(record["coverage"].as_f64().unwrap() > 0.8, "{record}");
}
