//! Files that users have stored. Those in `tests/stored` never change: a new version of a format
//! gets a new file beside them.

use crate::workshop::Workshop;
use crate::{ROOT, example, unkern};

const STORED: &str = "crates/unkern/tests/stored";

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{ROOT}/{STORED}/{name}")).unwrap()
}

#[test]
fn ir_text_of_version_1_runs_and_decompiles() {
    let file = format!("{STORED}/kernel-1.ir");
    let launch =
        ["--global", "2", "--arg=2", "--arg=3", "--arg=[] values 1 2", "--arg=[2] fill 10"];
    assert_eq!(unkern(&[&["run", &file][..], &launch].concat()).success(), "y[0]: 13.0 16.0\n");
    assert!(unkern(&["decompile", &file]).success().contains("fma(alpha, x["));
}

#[test]
fn a_config_of_version_1_gives_its_system() {
    let [program, config] = ["program-1.ir", "config-1.toml"].map(|it| format!("{STORED}/{it}"));
    let outcome = unkern(&["power", &program, "--config", &config]);
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let kinds: Vec<_> = findings.map(|it| it["kind"].as_str().unwrap()).collect();
    assert_eq!((outcome.status, kinds), (4, vec!["data-access", "stale-input"]));
    assert_eq!(report["reference"]["exit"], 12);
    assert_eq!(unkern(&["run", &program, "--config", &config]).status, 15);
}

#[test]
fn a_log_of_version_1_gives_its_variant() {
    let workshop = Workshop::new();
    let [module, log] = ["log-1.original.spv", "log-1.json"].map(|it| format!("{STORED}/{it}"));
    unkern(&["replay", &module, &log, "-o", &workshop.path("variant")]).success();
    assert!(workshop.read("variant") == stored("log-1.variant.spv"));
}

#[test]
fn every_text_reads_the_same_however_it_was_saved() {
    let workshop = Workshop::new();
    let corpus = |name: &str| std::fs::read(format!("{ROOT}/{name}")).unwrap();
    let facts = b"{\n\"uniforms\": []\n}\n".to_vec();
    let cases = [
        (stored("kernel-1.ir"), "decompile FILE"),
        (corpus("corpus/formats/pick.amdcl2.asm"), "decompile FILE"),
        (corpus("crates/unkern/tests/samples/llvm/version6.ll"), "decompile FILE"),
        (example("saxpy.toml"), "run examples/saxpy.hsaco --launch FILE"),
        (example("saxpy.cl"), "run examples/saxpy.hsaco --launch FILE"),
        (stored("config-1.toml"), "power STORED/program-1.ir --config FILE"),
        (stored("log-1.json"), "replay STORED/log-1.original.spv FILE --first 30"),
        (facts, "mutate examples/collatz.spv --steps 5 --facts FILE"),
    ];
    for (bytes, line) in cases {
        let result = |bytes: &[u8]| {
            let line =
                line.replace("STORED", STORED).replace("FILE", &workshop.write("file", bytes));
            let done = crate::command(&line.split(' ').collect::<Vec<_>>()).output().unwrap();
            (done.status.code(), done.stdout, done.stderr)
        };
        let text = String::from_utf8(bytes).unwrap();
        let expected = result(text.as_bytes());
        assert!(matches!(expected.0, Some(0 | 4)) && !expected.1.is_empty(), "{line}");
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for (number, variant) in [
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.trim_end().replace('\n', "\r").into_bytes(),
        ]
        .iter()
        .enumerate()
        {
            assert!(result(variant) == expected, "{line}, variant {number}");
        }
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let (status, _, message) = result(&Vec::from_iter(text.encode_utf16().flat_map(unit)));
            let message = String::from_utf8(message).unwrap();
            assert!(
                status == Some(1) && message.contains("without a byte-order mark"),
                "{line}: {message}"
            );
        }
    }
}
