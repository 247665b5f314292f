//! What `verify` must notice, and what it must not take for a difference.

use serde_json::Value;

use crate::verify::{expect, verify_with};
use crate::workshop::Workshop;

/// Verifies `source` against the code of `binary`, with invented inputs.
#[track_caller]
fn check(binary: &str, source: &str, options: &[&str]) -> (i32, Value) {
    let workshop = Workshop::new();
    let flags = ["-O2", "-cl-kernel-arg-info", "-Xclang", "-cl-std=CL2.0"];
    let (binary, source) =
        (workshop.compile_for(binary, "gfx900", 64, &flags), workshop.write("other.cl", source));
    let (status, mut records) =
        verify_with(&[&[&*binary, "--source", &source], options].concat(), &[]);
    (status, records.pop().expect("a kernel was checked"))
}

#[track_caller]
fn assert_differs(binary: &str, source: &str, detail: &str) {
    let (status, record) = check(binary, source, &["--route", "clang"]);
    assert!(
        status == 4 && record["detail"].as_str().unwrap().contains(detail),
        "{source}: {record}"
    );
}

fn map(ty: &str, body: &str) -> String {
    format!(
        "__kernel void k(__global const {ty} *xs, __global const {ty} *ns, __global {ty} *out, {ty} a) {{
            int i = get_global_id(0);
            {ty} x = xs[i], n = ns[i];
            {body};
        }}"
    )
}

#[test]
fn a_rare_condition_is_found_on_either_side() {
    for (ty, plain, needle) in [
        ("uint", "x * 3 + 1", "r - 3000007 < 3"),
        ("int", "x + n", "x == 123456 && n == -77777"),
        ("ulong", "x >> 7", "(r ^ 0x5555555555) == 0x123456789abc"),
        ("int", "x - a", "a == 987654 && x > 0"),
        ("float", "x * x", "r > 1234.5f && r < 1234.9f"),
        ("double", "x * n", "fabs(r - 0.7) < 1e-7"),
    ] {
        let without = map(ty, &format!("out[i] = {plain}"));
        let with = map(ty, &format!("{ty} r = {plain}; out[i] = {needle} ? r + 32 : r"));
        assert_differs(&with, &without, "out[");
        assert_differs(&without, &with, "out[");
    }
}

#[test]
fn a_boundary_that_is_off_by_one_is_found() {
    for (ty, ours, theirs) in
        [("int", "x > 70000", "x > 70001"), ("float", "x > 2.75f", "x >= 2.75f")]
    {
        let [ours, theirs] = [ours, theirs].map(|test| map(ty, &format!("if ({test}) out[i] = n")));
        assert_differs(&ours, &theirs, "out[");
    }
}

#[test]
fn floats_take_all_magnitudes_and_special_values() {
    for (ours, theirs) in [
        ("x", "x + 0.0f"),
        ("x", "x * 0x1p-100f * 0x1p100f"),
        ("0.0f", "x - x"),
        ("a", "a * 0x1p100f * 0x1p-100f"),
    ] {
        let [ours, theirs] = [ours, theirs].map(|it| map("float", &format!("out[i] = {it}")));
        assert_differs(&ours, &theirs, "out[");
    }
}

#[test]
fn an_outcome_that_is_not_reached_shows_in_the_coverage() {
    let plain = map("uint", "out[i] = x");
    let hidden = map("uint", "out[i] = rotate(x * x, 7u) == 3 << 7 ? n : x");
    let coverage = |binary, source| {
        check(binary, source, &["--route", "clang"]).1["coverage"].as_f64().unwrap()
    };
    assert_eq!(coverage(&plain, &plain), 1.0);
    assert!(coverage(&hidden, &plain) < 1.0 && coverage(&plain, &hidden) < 1.0);
}

#[test]
fn each_element_has_the_tolerance_of_its_own_rounding() {
    let launch = [
        "--global",
        "64",
        "--arg",
        "[64] range 1 2",
        "--arg",
        "[64] range 1 2",
        "--arg",
        "[64]",
        "--arg",
        "1.0001",
    ];
    for (ours, theirs, status) in [
        ("fma(x, a, -x)", "x * a; out[i] -= x", 0),
        ("i & 1 ? x * n : x * 1e9f", "i & 1 ? x * n * 1.001f : x * 1e9f", 4),
        ("x", "x * 1.000001f", 4),
        ("as_float(-1 - (int)x)", "as_float(-2 - (int)x)", 4),
    ] {
        let [ours, theirs] = [ours, theirs].map(|it| map("float", &format!("out[i] = {it}")));
        let (got, record) = check(&ours, &theirs, &[&launch[..], &["--route", "clang"]].concat());
        assert_eq!(got, status, "{theirs}: {record}");
    }
}

#[test]
fn an_element_has_the_type_that_it_was_stored_as() {
    let staged = |value: &str| {
        format!(
            "__kernel void k(__global const float *x, __global uchar *out) {{
                __local float stage[256];
                int i = get_global_id(0), l = get_local_id(0);
                stage[l] = {value};
                barrier(CLK_LOCAL_MEM_FENCE);
                ((__global float *)out)[i] = stage[l ^ 1];
            }}"
        )
    };
    let launch = ["--global", "64", "--arg", "[64]", "--arg", "[256]", "--route", "clang"];
    assert_eq!(check(&staged("x[i] * 0.3f"), &staged("x[i] * 0.3000001f"), &launch).0, 0);
    assert_differs(&staged("x[i] * 0.3f"), &staged("x[i] * 0.31f"), "and the binary gives");
    let bfloat = |bias: &str| {
        map("ushort", &format!("out[i] = as_uint(as_float((uint)x << 16) * 1.37f) {bias} >> 16"))
    };
    let (status, record) = check(&bfloat("+ 0x8000"), &bfloat(""), &["--route", "clang"]);
    assert!(status == 4 && record["detail"].as_str().unwrap().contains('.'), "{record}");
}

#[test]
fn integers_that_spell_zeros_or_denormals_are_not_equal() {
    let workshop = Workshop::new();
    let kernel = |value: &str| {
        format!("__kernel void k(__global uint *out, __global float *x) {{ *out = {value}; }}")
    };
    for (ours, theirs) in [
        ("as_uint(*x * 0.5f) >> 16", "108"),
        ("as_uint(*x * 0.5f)", "108"),
        ("as_uint(*x * 0.5f)", "0x80000000"),
    ] {
        let flags = ["-O2", "-cl-kernel-arg-info", "-cl-denorms-are-zero"];
        let binary = workshop.compile_for(&kernel(ours), "gfx900", 64, &flags);
        let launch = ["--global", "1", "--arg", "[1] fill 9", "--arg", "[1] fill 0"];
        for (value, expected) in [(theirs, 4), ("0", 0)] {
            let source = workshop.write("other.cl", kernel(value));
            let options = [&*binary, "--source", &source, "--route", "clang"];
            let (status, records) = verify_with(&[&options[..], &launch].concat(), &[]);
            assert_eq!(status, expected, "{ours}, {value}: {records:?}");
        }
    }
}

#[test]
fn a_missing_atomic_is_noticed_though_work_items_run_in_turn() {
    let atomic = map("uint", "atomic_inc(&out[x & 15])");
    let looped =
        "uint old; do old = out[x & 15]; while (atomic_cmpxchg(&out[x & 15], old, old + 1) != old)";
    assert_eq!(check(&atomic, &map("uint", looped), &[]).0, 0);
    assert_eq!(check(&atomic, &map("uint", "out[x & 15]++"), &[]).0, 4);
    let [ours, theirs] = ["atomic_add(out, x)", "*out += x"].map(|it| {
        map("uint", &format!("if (!(get_local_id(0) | get_local_id(1) | get_local_id(2))) {it}"))
    });
    let (status, record) = check(&ours, &theirs, &[]);
    assert!(status == 3 && record["detail"].as_str().unwrap().contains("atomic"), "{record}");
}

#[test]
fn a_missing_barrier_is_noticed_though_the_order_of_the_run_hides_it() {
    let body = "local int t[256]; int l = get_local_id(0); t[l] = x; @ out[i] = t[0] + t[l]";
    let [ours, theirs] = ["barrier(1);", ""].map(|it| map("int", &body.replace('@', it)));
    assert_eq!(check(&ours, &ours, &[]).0, 0);
    let with_swap = map("int", &body.replace('@', "local int flag; atomic_cmpxchg(&flag, 0, 1);"));
    for theirs in [theirs, with_swap] {
        let (status, record) = check(&ours, &theirs, &[]);
        assert!(status == 3 && record["detail"].as_str().unwrap().contains("barrier"), "{record}");
    }
}

#[test]
fn what_only_the_source_asks_of_the_launch_is_varied() {
    for more in ["get_global_offset(0)", "get_group_id(2)", "get_local_id(1)", "get_work_dim() - 1"]
    {
        assert_differs(
            &map("int", "out[i] = x"),
            &map("int", &format!("out[i] = x + {more}")),
            "out[",
        );
    }
}

#[test]
fn ties_long_lengths_and_large_ids_are_tried() {
    for (ty, body, ours, theirs) in [
        ("int", "int s = 0; for (int j = 0; j < a; j++) s += xs[@]; out[i] = s", "j", "(uchar)j"),
        ("int", "out[i] = @", "i", "(ushort)i"),
        ("int", "if (i < a) out[i] = xs[@]", "i", "(short)i & 0xffff"),
        ("float", "out[i] = x * 2.5f @ 5.0f", ">", ">="),
        ("float", "out[i] = x * 2.5f @ n * 2.5f", ">", ">="),
    ] {
        let [ours, theirs] = [ours, theirs].map(|it| map(ty, &body.replace('@', it)));
        assert_differs(&ours, &theirs, "out[");
    }
}

#[test]
fn variables_are_compared_by_name() {
    let source = |variables: &str, body: &str| {
        format!("{variables}\n{}", map("int", &format!("out[i] = x; {body}")))
    };
    let binary = source(
        "__global int first, table[1024] = {5};",
        "table[i & 1023] = n; if (i == 0) first = a",
    );
    let reordered =
        binary.replace("first, table[1024] = {5}", "spare = 1, table[1024] = {5}, first");
    assert_eq!(check(&binary, &reordered, &[]).0, 0);
    assert_differs(&binary, &binary.replace("= n;", "= n + 1;"), "the variable table[");
    assert_differs(&binary, &binary.replace("first = a", ""), "the variable first is 0");
    assert_eq!(check(&binary, &binary.replace("first", "other"), &[]).0, 3);
    let (status, record) = check(&source("", ""), &source("__global int count;", "count = 1"), &[]);
    assert!(status == 4 && record["detail"].as_str().unwrap().contains("`count`"), "{record}");
    let workshop = Workshop::new();
    let own = workshop.compile_for(&binary, "gfx900", 64, &["-O2", "-Xclang", "-cl-std=CL2.0"]);
    expect(&[&own], 0, "same", "clang", "");
}

#[test]
fn the_verdict_says_what_was_left_out() {
    let source = |second: &str| {
        format!(
            "__kernel void k(__global int4 *out) {{ volatile __local int a[4]; out[0] = (int4)(7, {second}, {second}, a[3]); }}"
        )
    };
    let launch = ["--global", "1", "--arg", "[1]", "--route", "clang"];
    let (status, record) = check(&source("8"), &source("8"), &launch);
    assert_eq!((status, &record["stored"], &record["left_out"]), (0, &4.into(), &1.into()));
    let (status, record) = check(&source("a[1]"), &source("9"), &launch);
    assert!(
        status == 3 && record["detail"].as_str().unwrap().starts_with("3 of the 4 elements"),
        "{record}"
    );
}

#[test]
fn what_c_leaves_open_at_extreme_numbers_is_no_difference() {
    let source = "__kernel void k(__global const float *x, __global int *out) { out[get_global_id(0)] = x[get_global_id(0)]; }";
    let (status, record) = check(source, source, &[]);
    assert_eq!((status, &record["route"]), (0, &"opencl".into()), "{record}");
}

#[test]
fn a_missing_barrier_is_not_excused_by_the_waves_of_clang() {
    let source = "__kernel void k(__global int *x) {
        __local int stage[256];
        stage[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = stage[get_local_size(0) - 1 - get_local_id(0)];
    }";
    let (status, record) = check(
        source,
        &source.replace("barrier(CLK_LOCAL_MEM_FENCE)", ""),
        &["--global", "64", "--arg", "[64]"],
    );
    assert_eq!(status, 4, "{record}");
}

#[test]
fn the_sign_of_a_nan_at_an_odd_address_is_no_difference() {
    let source = "typedef float __attribute__((aligned(1))) loose;
        __kernel void k(__global uchar *out, __global const float *in) {
            *(__global loose *)(out + 1) = as_float(as_uint(in[0] - in[1]) ^ SIGN);
        }";
    let workshop = Workshop::new();
    let binary = workshop.compile(&source.replace("SIGN", "0"));
    let other = workshop.write("other.cl", source.replace("SIGN", "0x80000000"));
    for (values, verdict) in [("inf inf", "inconclusive"), ("3 1", "differs")] {
        let data = format!("[] as float values {values}");
        let launch = ["--global", "1", "--arg", "[8] as uchar fill 0", "--arg", &data];
        let said = crate::unkern(
            &[&["verify", &binary, "--source", &other, "--route", "clang"], &launch[..]].concat(),
        );
        assert!(said.stdout.starts_with(verdict), "{}{}", said.stdout, said.stderr);
    }
}

#[test]
fn a_converted_bfloat_is_compared_as_a_float() {
    let source = "__kernel void k(__global uchar *out, __global const float *in) {
            *(__global ushort *)out = __builtin_astype((__bf16)(in[0] - in[1]), ushort) ^ SIGN;
        }";
    let workshop = Workshop::new();
    let binary = workshop.compile_for(&source.replace("SIGN", "0"), "gfx950", 64, &["-O2"]);
    let other = workshop.write("other.cl", source.replace("SIGN", "0x8000"));
    for (values, verdict) in [("inf inf", "same"), ("3 1", "differs")] {
        let data = format!("[] as float values {values}");
        let launch = ["--global", "1", "--arg", "[2] as uchar fill 0", "--arg", &data];
        let said = crate::unkern(
            &[&["verify", &binary, "--source", &other, "--route", "clang"], &launch[..]].concat(),
        );
        assert!(said.stdout.starts_with(verdict), "{}{}", said.stdout, said.stderr);
    }
}
