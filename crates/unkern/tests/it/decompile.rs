//! `lift` and `decompile`, as a user runs them.

use std::process::Command;

use crate::workshop::Workshop;
use crate::{ROOT, example, unkern, unkern_with_stdin};

const EXAMPLES: [&str; 3] =
    ["examples/saxpy.hsaco", "examples/palette.hsaco", "examples/reduction.hsaco"];

/// Whether clang accepts a source, without a warning. With `arch` it must also link for that GPU.
#[track_caller]
fn assert_compiles(source: &str, arch: Option<&str>) {
    let workshop = Workshop::new();
    let libraries = std::env::var("ROCM_DEVICE_LIB_PATH");
    let libraries = libraries.as_deref().unwrap_or("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode");
    let for_gpu = format!(
        "-cl-std=CL2.0 -target amdgcn-amd-amdhsa -mcpu={} -O1 -mcode-object-version=4 --rocm-device-lib-path={libraries}",
        arch.unwrap_or("")
    );
    let portable = [
        "-cl-std=CL1.2 -target spir64 -fsyntax-only",
        "-cl-std=CL2.0 -target spir64 -fsyntax-only",
    ];
    for options in if arch.is_some() { vec![&*for_gpu] } else { portable.to_vec() } {
        let mut clang = Command::new("clang-19");
        clang
            .args([
                "-x",
                "cl",
                "-Werror",
                &workshop.write("out.cl", source),
                "-o",
                &workshop.path("out"),
            ])
            .args(options.split(' '));
        let output = clang.output().expect("these tests need clang-19");
        assert!(output.status.success(), "{}\n{source}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn the_readme_shows_real_output() {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    assert!(readme.contains(&unkern(&["decompile", EXAMPLES[0]]).success()));
    let source = String::from_utf8(example("saxpy.cl")).unwrap();
    assert!(readme.contains(&source[source.find("__kernel").unwrap()..]));
    let assembly = unkern(&["disasm", EXAMPLES[0], "--kernel", "saxpy"]).success();
    let shown = readme.split("```asm\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(shown.lines().filter(|line| *line != "...").all(|line| assembly.contains(line)));
}

#[test]
fn ir_text_of_any_stage_decompiles_as_the_binary_does() {
    for file in EXAMPLES {
        let expected = unkern(&["decompile", file]).success();
        assert_compiles(&expected, None);
        for stage in [
            "lift", "spills", "thread", "exec", "memory", "values", "barriers", "loops", "elements",
        ] {
            let text = unkern(&["lift", file, "--after", stage]).success();
            assert!(text.starts_with("unkern-ir 1\n"));
            assert_eq!(
                unkern_with_stdin(&["decompile", "-"], text.as_bytes()).success(),
                expected,
                "{stage}"
            );
        }
    }
}

#[test]
fn ir_text_is_read_as_editors_save_it() {
    let text = unkern(&["lift", EXAMPLES[0]]).success();
    let windows = format!("\u{feff}; caf\u{e9}\r\n{}", text.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = [b"; caf\xe9\n", text.as_bytes()].concat();
    for saved in [windows.as_bytes(), &wide, &latin] {
        assert_eq!(
            unkern_with_stdin(&["decompile", "-"], saved).success(),
            unkern(&["decompile", EXAMPLES[0]]).success()
        );
    }
}

#[test]
fn bad_ir_text_names_its_line() {
    let text = unkern(&["lift", EXAMPLES[0]]).success();
    let broken = text.replacen("= live", "= alive", 1);
    let line = broken.lines().position(|line| line.contains("alive")).unwrap() + 1;
    unkern_with_stdin(&["decompile", "-"], broken.as_bytes())
        .fails(1, &format!("standard input:{line}:"));
    let unknown = text.replace("stage \"lift\"", "stage \"later\"");
    unkern_with_stdin(&["decompile", "-"], unknown.as_bytes()).fails(1, "no stage \"later\"");
    unkern(&["lift", EXAMPLES[0], "--after", "later"]).fails(2, "the stages are");
}

#[test]
fn the_graph_is_dot() {
    let graph = unkern(&["lift", EXAMPLES[0], "--after", "exec", "--cfg"]).success();
    assert!(graph.starts_with("digraph \"saxpy\" {") && graph.contains("b0 -> b1 [label=true];"));
}

#[test]
fn an_instruction_without_semantics_makes_only_its_kernel_partial() {
    let workshop = Workshop::new();
    let binary = workshop.compile(
        "__kernel void first(__global float *x) { x[0] = x[1] / x[2]; }
        __kernel void odd(__global float *x) { x[0] = __builtin_amdgcn_cubeid(x[1], x[2], x[3]) + 1; }
        __kernel void last(__global int *x) { x[0] = 7; }",
    );
    let outcome = unkern(&["decompile", &binary, "--json"]);
    assert!(outcome.status == 3 && outcome.stderr.contains("odd is partial"), "{}", outcome.stderr);
    let records: Vec<serde_json::Value> =
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary: Vec<String> = records
        .iter()
        .map(|record| format!("{} {} {}", record["name"], record["arch"], record["complete"]))
        .collect();
    assert_eq!(
        summary,
        ["\"first\" \"gfx900\" true", "\"odd\" \"gfx900\" false", "\"last\" \"gfx900\" true"]
    );
    assert!(records[1]["source"].as_str().unwrap().contains("// UNSUPPORTED at 0x"));
    records.iter().for_each(|record| assert_compiles(record["source"].as_str().unwrap(), None));
    assert_compiles(&unkern(&["decompile", &binary]).stdout, None);
    assert!(unkern(&["decompile", &binary, "--kernel", "*st"]).success().contains("x[0] = 7;"));
}

#[test]
fn cross_lane_output_links_and_keeps_its_loop() {
    let source = "__kernel void reduce(__global int *x) {
            int sum = x[get_global_id(0)];
            sum += __builtin_amdgcn_update_dpp(0, sum, 0x111, 15, 15, false);
            sum += __builtin_amdgcn_update_dpp(0, sum, 0x112, 15, 15, false);
            x[get_global_id(0)] = __builtin_amdgcn_readlane(sum, 3);
        }
        __kernel void shuffle(__global int *x, int turns) {
            int value = x[get_global_id(0)];
            for (int k = 0; k < turns; k++)
                value = value * 3 + __builtin_amdgcn_ds_bpermute((get_local_id(0) + k) * 4, value);
            x[get_global_id(0)] = value;
        }";
    for (arch, wave_size) in [("gfx900", 64), ("gfx1030", 32)] {
        let workshop = Workshop::new();
        let binary = workshop.compile_for(source, arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
        let output = unkern(&["decompile", &binary]).success();
        assert_eq!(output.matches("row_shr_int(").count(), 3, "{output}");
        assert!(
            output.contains("for (int i = 0; i < turns; i++)")
                && output.contains("__builtin_amdgcn_ds_bpermute"),
            "{output}"
        );
        assert!(output.contains(&format!("waves of {wave_size} lanes")));
        assert_compiles(&output, Some(arch));
    }
}

#[test]
fn names_from_the_input_stay_names() {
    let text = unkern(&["lift", EXAMPLES[0]]).success();
    let text = text
        .replace("func \"saxpy\"", "func \"a*/\\u{a}#error\\\\\"")
        .replace("param \"n\"", "param \"fma\"")
        .replace("param \"alpha\"", "param \"y\"");
    let output = unkern_with_stdin(
        &["decompile", "-"],
        text.replace("\"float*\"", "\"x; } int*\"").as_bytes(),
    )
    .success();
    assert!(output.lines().all(|line| !line.starts_with("#error")), "{output}");
    assert_compiles(&output, None);
}

#[test]
fn a_rule_can_be_counted_and_switched_off() {
    let workshop = Workshop::new();
    let binary = workshop.compile("__kernel void k(__global uint *x) { x[0] = x[1] / 7; }");
    let counted = unkern(&["decompile", &binary, "--stats"]);
    assert!(
        counted.stdout.contains("/ 7") && counted.stderr.contains("1 fold_division"),
        "{}",
        counted.stderr
    );
    assert!(
        unkern(&["decompile", &binary, "--without", "fold_division"]).success().contains("mul_hi")
    );
    unkern(&["decompile", &binary, "--without", "nothing"]).fails(2, "the rules are");
}

#[test]
fn each_statement_knows_its_instructions() {
    let instructions = unkern(&["disasm", EXAMPLES[0], "--json"]).json_lines();
    let store = instructions
        .iter()
        .find(|it| it["text"].as_str().is_some_and(|text| text.starts_with("global_store")))
        .unwrap();
    let record = unkern(&["decompile", EXAMPLES[0], "--json", "--annotate"]).json_lines().remove(0);
    let entry = record["lines"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["addresses"].as_array().unwrap().contains(&store["address"]))
        .unwrap();
    let source = record["source"].as_str().unwrap();
    let line = source.lines().nth(entry["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(
        line.contains("y[gid] = ")
            && line.ends_with(&format!(" {:#x}", store["address"].as_u64().unwrap())),
        "{line}"
    );
    assert_compiles(source, None);
}
