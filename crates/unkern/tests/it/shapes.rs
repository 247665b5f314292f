//! Each kernel of `samples/shapes.cl` comes back in the shape that its comments ask for, and
//! behaves as its binary does.

use crate::unkern;
use crate::workshop::Workshop;

const SOURCE: &str = include_str!("../samples/shapes.cl");

fn check(arch: &str, wave_size: u32) {
    let workshop = Workshop::new();
    let binary = workshop.compile_for(SOURCE, arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
    let records = unkern(&["decompile", &binary, "--json"]).json_lines();
    let cases: Vec<&str> = SOURCE.split("\n\n").filter(|case| case.contains("__kernel")).collect();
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
    check("gfx900", 64);
}

#[test]
fn on_gfx1030() {
    check("gfx1030", 32);
}
