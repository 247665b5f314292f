//! What a GPU gives a kernel for free is in its source, or stands above it as a requirement.

use crate::unkern;
use crate::workshop::Workshop;

const ONE_WAVE: &str = "__attribute__((amdgpu_flat_work_group_size(1, 64)))";
const HEAD: &str = "__kernel void k(__global int *x, __global int *y, int n) { \
    __local int t[128]; int l = get_local_id(0), g = get_global_id(0);";

/// The source's JSON record, after it has passed on a driver whose work-items do not run in step.
#[track_caller]
fn on_a_driver(attribute: &str, body: &str, sizes: [&str; 2]) -> serde_json::Value {
    let workshop = Workshop::new();
    let binary =
        workshop.compile(&format!("{attribute} {HEAD} {} }}", body.replace("SYNC", "barrier(3)")));
    let arguments = ["--arg", "[256] perm", "--arg", "[256] perm", "--arg", "6"];
    let launch =
        ["verify", &binary, "--route", "opencl", "--global", sizes[0], "--local", sizes[1]];
    let verdict = unkern(&[&launch[..], &arguments].concat());
    let record = unkern(&["decompile", &binary, "--json"]).json_lines().remove(0);
    assert!(verdict.status == 0, "{}\n{}", verdict.stdout, record["source"].as_str().unwrap());
    record
}

#[test]
fn work_items_that_return_are_carried_past_barriers() {
    let bodies = [
        "if (g >= n) return; t[l] = x[g]; SYNC; y[g] = t[n - 1 - l];",
        "if (g >= n) { y[g] = -1; return; } t[l] = x[g]; SYNC; y[g] = t[n - 1 - l];",
        "if (g >= n) return; t[l] = x[g]; if (l == 2) return; SYNC; y[g] = t[n - 1 - l];",
        "if (g >= n) return; int s = 0; for (int i = 0; i < n; i++) { t[l] = x[g + i]; SYNC; s += t[l ^ 1]; SYNC; } y[g] = s;",
        "if (g >= n) return; int s = 0; for (int i = 0; i < x[g] % 5; i++) s += x[i]; t[l] = s; SYNC; y[g] = t[l ^ 1];",
        "for (int i = 0; i < n; i++) { if (l / 2 + i > 4) return; t[l] = y[g] + i; SYNC; y[g] = t[l ^ 1]; SYNC; }",
    ];
    for body in bodies {
        let requires = on_a_driver("", body, ["16", "16"])["requires"].to_string();
        assert!(!requires.contains("barriers that only"), "{body}");
    }
    on_a_driver(ONE_WAVE, bodies[0], ["16", "16"]);
}

#[test]
fn a_dropped_barrier_comes_back_in_a_group_of_any_shape() {
    on_a_driver(
        ONE_WAVE,
        "int r = get_local_id(1); if (r == 3) t[l] = x[l]; SYNC; y[r * 8 + l] = t[l];",
        ["8,4", "8,4"],
    );
    on_a_driver(ONE_WAVE, "int v = x[l]; SYNC; x[l] = v + 1;", ["4,2,4", "4,2,4"]);
    let one_row = "__attribute__((reqd_work_group_size(16, 1, 1)))";
    on_a_driver(one_row, "int v = x[l / 2]; SYNC; x[l / 2] = v + 1;", ["16", "16"]);
}

#[test]
fn and_before_a_store_in_a_branch() {
    for body in [
        "t[l] = x[l]; if (l >= n) return; SYNC; y[l] = t[n - 1 - l]; SYNC; t[l] = 0;",
        "if (l >= n) return; int v = x[n - 1 - l]; SYNC; x[l] = v;",
        "if (l >= n) return; int v = x[0]; SYNC; if (l == 0) x[0] = -1; y[l] = v;",
    ] {
        on_a_driver("__attribute__((reqd_work_group_size(16, 1, 1)))", body, ["16", "16"]);
    }
}

#[test]
fn and_between_atomics_and_past_a_pointer_of_each_work_item_s_own() {
    for body in [
        "atomic_add(x + (l & 1), 1); SYNC; y[l] = atomic_or(x + (l & 1), 1024) & 1023;",
        "__global int *p = n ? x + l : y + 2 * l; p[0] = l; SYNC; p[64] = p[1];",
    ] {
        on_a_driver("__attribute__((reqd_work_group_size(16, 1, 1)))", body, ["16", "16"]);
    }
}

#[test]
fn requirements_stand_in_the_text_and_in_the_record() {
    let cases = [
        ("", "y[g] = x[g];", "", None),
        ("", "x[g] += n;", "", None),
        ("", "x[l] = x[l ^ 1] + 1;", "", Some("no race")),
        ("", "y[l] = 1; y[l ^ 1] = 2;", "", Some("no race")),
        ("", "y[2 * g] = 1; y[2 * g + 1] = n;", "", None),
        ("", "y[g] = as_int(clamp(as_float(x[g]), 2.0f, 3.0f));", "", Some("no signalling NaN")),
        ("", "y[g] = as_int(clamp((float)x[g], 2.0f, 3.0f));", "", None),
        (
            "",
            "if (get_local_id(1)) ((volatile __local int *)t)[l] = n; y[g] = ((volatile __local int *)t)[l];",
            "",
            Some("no race"),
        ),
        (
            "",
            "if (l >= n) return; for (uint s = n; s != 1; s >>= 1) { x[l] += s; barrier(3); }",
            "",
            Some("a work-item in each group"),
        ),
        (
            "",
            "y[g] = (int)(x[g] * 0.3f);",
            "-cl-denorms-are-zero",
            Some("denormal floats flushed to zero"),
        ),
        ("", "y[g] = get_local_size(0);", "", Some("work-groups that all have one size")),
        ("", "y[g] = get_local_size(0);", "-cl-std=CL2.0", None),
        ("", "t[l] = 1; barrier(1); y[g] = t[x[g]];", "", Some("local and private indices")),
        ("", "y[g] = 1; x[g] = y[n];", "", Some("no race between work-items")),
        (
            "",
            "y[g] = l; x[g] = ((volatile __global int *)y)[g + 1];",
            "",
            Some("waves of 64 lanes"),
        ),
        (
            "__attribute__((reqd_work_group_size(64, 1, 1)))",
            "y[l] = x[l];",
            "",
            Some("buffers that are the same"),
        ),
        (
            "",
            "if (x[g]) { t[l] = 1; barrier(1); } else { barrier(1); y[g] = t[l ^ 1]; }",
            "",
            Some("barriers that only some"),
        ),
        (
            "",
            "for (int i = l; i < n; i += 64) { barrier(2); y[i] = 1; }",
            "",
            Some("barriers that only some"),
        ),
    ];
    for (attribute, body, option, wanted) in cases {
        let workshop = Workshop::new();
        let options = ["-O2", "-cl-kernel-arg-info", option];
        let binary =
            workshop.compile_for(&format!("{attribute} {HEAD} {body} }}"), "gfx900", 64, &options);
        let record = unkern(&["decompile", &binary, "--json"]).json_lines().remove(0);
        let (source, requires) =
            (record["source"].as_str().unwrap(), record["requires"].as_array().unwrap());
        let found =
            requires.iter().find(|it| it.as_str().unwrap().starts_with(wanted.unwrap_or("")));
        assert_eq!(found.is_some(), wanted.is_some(), "{source}");
        assert!(
            requires
                .iter()
                .all(|it| source.contains(&format!("// Requires {}.", it.as_str().unwrap())))
        );
        assert_eq!(record["flags"].to_string().contains("denorms"), option.contains("denorms"));
    }
}

#[test]
fn an_op_that_only_flushes_a_denormal_stays() {
    let workshop = Workshop::new();
    let source = "__kernel void k(__global float *x) { *x = __builtin_canonicalizef(*x); }";
    let binary = workshop.compile_for(source, "gfx900", 64, &["-O2", "-cl-denorms-are-zero"]);
    let rebuilt = workshop.compile_for(
        &unkern(&["decompile", &binary]).success(),
        "gfx900",
        64,
        &["-O2", "-cl-denorms-are-zero"],
    );
    let outcome = unkern(&["run", &rebuilt, "--global", "1", "--arg", "[] as uint values 5"]);
    assert!(outcome.success().ends_with(": 0\n"));
}

#[test]
fn ops_that_treat_denormals_in_their_own_way_say_so() {
    let workshop = Workshop::new();
    let decompiled = |arch, option, body: &str| {
        let source = format!("__kernel void k(__global float *x, float y) {{ {body} }}");
        unkern(&["decompile", &workshop.compile_for(&source, arch, 64, &["-O2", option])]).success()
    };
    let sum = r#"__asm volatile("global_atomic_add_f32 %0, %1, off" :: "v"(x), "v"(y));"#;
    let most = r#"__asm("v_max_f32 %0, %1, %2" : "=v"(*x) : "v"(y), "v"(x[1]));"#;
    let (flush, required) = ("-cl-denorms-are-zero", "// Requires no denormal");
    assert!(decompiled("gfx90a", "", sum).contains("flushed_float(old)"));
    assert!(decompiled("gfx942", flush, sum).contains(required));
    assert!(!decompiled("gfx942", "", sum).contains("flush"));
    assert!(decompiled("gfx803", flush, most).contains(required));
    assert!(!decompiled("gfx900", flush, most).contains(required));
}

#[test]
fn a_dpp_move_is_kept_out_of_a_reversed_subtraction() {
    let workshop = Workshop::new();
    let moved = "__builtin_amdgcn_update_dpp(0, x[g], 0xb1, 15, 15, true)";
    for (value, is_kept) in [(format!("y[g] - {moved}"), true), (format!("y[g] ^ {moved}"), false)]
    {
        let options = ["-O2", "-mllvm", "-amdgpu-dpp-combine=false"];
        let binary =
            workshop.compile_for(&format!("{HEAD} y[g] = {value}; }}"), "gfx900", 64, &options);
        assert_eq!(unkern(&["decompile", &binary]).success().contains("kept_apart("), is_kept);
        assert!(unkern(&["verify", &binary]).success().starts_with("same "));
    }
}
