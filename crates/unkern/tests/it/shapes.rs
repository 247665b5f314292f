//! Each kernel of some samples comes back in the shape that its comments ask for, and
//! behaves as its binary does.

use crate::unkern;
use crate::workshop::Workshop;

const SHAPES: &str = include_str!("../samples/shapes.cl");
const LOOKALIKES: &str = include_str!("../samples/lookalikes.cl");

fn check(source: &str, arch: &str, wave_size: u32) {
    let workshop = Workshop::new();
    let binary = workshop.compile_for(source, arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
    let records = unkern(&["decompile", &binary, "--json"]).json_lines();
    let cases: Vec<&str> = source.split("\n\n").filter(|case| case.contains("__kernel")).collect();
    assert_eq!(cases.len(), records.len());
    for (case, record) in cases.into_iter().zip(records) {
        let output = record["source"].as_str().unwrap();
        for line in case.lines() {
            let holds = match line.split_once(": ") {
                Some(("// has", text)) => output.contains(text),
                Some(("// lacks", text)) => !output.contains(text),
                _ => true,
            };
            assert!(holds, "{line}\n{output}");
        }
        assert!(output.lines().all(|line| line.len() <= 100), "{output}");
    }
    let verdicts = unkern(&["verify", &binary, "--json"]).stdout;
    assert!(verdicts.contains("\"same\"") && !verdicts.contains("\"differs\""), "{verdicts}");
}

#[test]
fn on_gfx900() {
    check(SHAPES, "gfx900", 64);
}

#[test]
fn on_gfx1030() {
    check(SHAPES, "gfx1030", 32);
}

#[test]
fn lookalikes_stay_what_they_are() {
    check(LOOKALIKES, "gfx900", 64);
}
