use std::fs;
use std::process::{Command, Stdio};

use crate::workshop::Workshop;
use crate::{command, example, unkern, unkern_with_stdin};

const SHADER: &str = "examples/collatz.spv";

impl Workshop {
    pub fn assemble(&self, text: &str) -> Vec<u8> {
        let source = self.write("text", text);
        let arguments = ["--preserve-numeric-ids", &source, "-o", &self.path("assembled")];
        assert!(Command::new("spirv-as").args(arguments).status().unwrap().success(), "{text}");
        self.read("assembled")
    }
}

#[test]
fn list_shows_the_entry_point() {
    let records = unkern(&["list", SHADER, "--json"]).json_lines();
    assert_eq!(records[0]["execution_model"], "GLCompute");
    assert_eq!(records[0]["reqd_work_group_size"], serde_json::json!([16, 1, 1]));
    assert!(unkern(&["list", SHADER]).success().contains("Uniform Result (set 0, binding 1)"));
}

#[test]
fn the_text_assembles_to_the_same_instructions() {
    let scratch = Workshop::new();
    let mut odd = scratch.assemble(
        r#"OpName %1 "a \"quoted\" \\ name"
        %1 = OpTypeFloat 32 %2 = OpTypeFloat 16 %3 = OpTypeInt 64 1 %4 = OpTypeFloat 64
        %5 = OpConstant %1 0x1.8p+128 %6 = OpConstant %1 -0x1.4p-140 %7 = OpConstant %2 0x1.004p-3
        %8 = OpConstant %3 -5000000000 %9 = OpConstant %4 1e300 %10 = OpConstant %1 -0.0
        %11 = OpTypeStruct %1"#,
    );
    odd.extend([0x0002_7fff_u32, 7].map(u32::to_le_bytes).as_flattened());
    for module in [example("collatz.spv"), odd] {
        let swapped: Vec<u8> =
            module.chunks(4).flat_map(|word| word.iter().rev()).copied().collect();
        let text = unkern_with_stdin(&["disasm", "-"], &swapped).success();
        assert_eq!(scratch.assemble(&text)[20..], module[20..], "{text}");
        let log =
            scratch.write("empty.json", "\u{feff}{\"version\": 1,\r\n\"transformations\": []}");
        unkern_with_stdin(&["replay", "-", &log, "-o", &scratch.path("same")], &swapped).success();
        assert_eq!(scratch.read("same"), swapped);
    }
}

#[test]
fn a_variant_replays_and_shrinks() {
    let scratch = Workshop::new();
    let [log, again, small] = ["4.json", "again", "small.json"].map(|name| scratch.path(name));
    unkern(&[
        "mutate",
        SHADER,
        "--seed",
        "3",
        "--count",
        "2",
        "--steps",
        "20",
        "--validate",
        "-o",
        &scratch.path(""),
    ])
    .success();
    assert_ne!(scratch.read("3.spv"), scratch.read("4.spv"));
    unkern(&["replay", SHADER, &log, "-o", &again]).success();
    assert_eq!(scratch.read("again"), scratch.read("4.spv"));
    unkern(&["replay", SHADER, &log, "--first", "0", "-o", &again]).success();
    assert_eq!(scratch.read("again"), example("collatz.spv"));

    let shrink = ["shrink", SHADER, &log, "-o", &again, "--log", &small, "--timeout"];
    let differs = format!("! cmp -s {SHADER} \"$0\"");
    let outcome = unkern(&[&shrink[..], &["60", "--", "sh", "-c", &differs]].concat());
    assert!(
        outcome.status == 0 && outcome.stderr.contains("1 of 20 records"),
        "{}",
        outcome.stderr
    );
    unkern(&[&shrink[..], &["0.05", "--", "sh", "-c", "exec sleep 60"]].concat())
        .fails(1, "reached --timeout");
    unkern(&[&shrink[..], &["60", "--", "false"]].concat())
        .fails(1, "the whole log is not interesting");
}

/// The test is a script whose child hangs, as a driver would. That child holds a pipe open.
#[cfg(unix)]
#[test]
fn a_test_ends_with_its_children() {
    let scratch = Workshop::new();
    let log = scratch.write("log", r#"{"version": 1, "transformations": []}"#);
    let (pipe, small) = (scratch.path("pipe"), scratch.path("small"));
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let script = format!("(sleep 30; echo survived) >{pipe} & wait");
    for (timeout, is_interrupted) in [("1", false), ("60", true)] {
        let arguments = ["shrink", SHADER, &log, "-o", &small, "--timeout", timeout, "--"];
        let mut shrink = command(&arguments);
        let mut shrink = shrink.args(["sh", "-c", &script]).stderr(Stdio::null()).spawn().unwrap();
        let reader = fs::File::open(&pipe).unwrap();
        if is_interrupted {
            shrink.kill().unwrap();
        }
        assert_eq!(std::io::read_to_string(reader).unwrap(), "");
        shrink.wait().unwrap();
    }
}

#[test]
fn bad_modules_logs_and_facts_are_named() {
    let scratch = Workshop::new();
    let out = scratch.path("out");
    unkern_with_stdin(&["disasm", "-"], &example("collatz.spv")[..24])
        .fails(1, "byte 0x14: the file ends inside");
    unkern(&["mutate", "examples/saxpy.hsaco", "-o", &out]).fails(1, "not a SPIR-V binary");
    unkern(&["decompile", SHADER]).fails(1, "SPIRV-Cross");
    unkern(&["mutate", SHADER, "-o", &out, "--log", &out]).fails(2, "both outputs");
    for (log, message) in [
        (r#"{"version": 2}"#, "log: the log has version 2"),
        (
            r#"{"version": 1, "transformations": [{"kind": "x"}]}"#,
            "transformations[0]: there is no kind",
        ),
        (r#"{"version": 1, "transformations": [{"kind": "merge_blocks"}]}"#, "\"block\" must be"),
        ("{", "line 1 column 1"),
    ] {
        unkern(&["replay", SHADER, &scratch.write("log", log), "-o", &out]).fails(1, message);
    }
    let facts = scratch
        .write("facts", r#"{"uniforms": [{"set": 0, "binding": 9, "indices": [], "words": []}]}"#);
    unkern(&["mutate", SHADER, "--facts", &facts, "-o", &out])
        .fails(1, "facts: uniforms[0]: no uniform block");
    assert!(!fs::exists(out).unwrap());
}
