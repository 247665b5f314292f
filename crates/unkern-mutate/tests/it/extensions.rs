//! Modules that only a current assembler and validator understand.

use std::process::Command;

use unkern_mutate::{Context, Log, Rules};
use unkern_spirv::{Module, op};

use crate::{Sample, all_kinds, run};

/// `scripts/test` installs these.
fn tool(name: &str) -> Command {
    let mut command =
        Command::new(format!("{}/../../.venv/conda/bin/{name}", env!("CARGO_MANIFEST_DIR")));
    command.args(["--target-env", "vulkan1.2"]);
    command
}

fn sample() -> Sample {
    let file = tempfile::NamedTempFile::new().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/extensions.spvasm");
    run(tool("spirv-as").args(["--preserve-numeric-ids", source, "-o"]).arg(file.path()));
    let module = Module::read(&std::fs::read(file.path()).unwrap()).unwrap();
    Sample { module, environment: "vulkan1.2", uniforms: Vec::new() }
}

#[test]
fn variants_keep_to_the_rules_of_extensions() {
    let (sample, file) = (sample(), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(sample.context().obstacles(), [""; 0]);
    for seed in 0..20 {
        let (variant, records) = sample.mutate(seed, 300, &all_kinds());
        assert_eq!(records.len(), 300);
        assert!(
            variant
                .users(90)
                .iter()
                .all(|&it| matches!(variant[it].op, op::EntryPoint | op::Decorate))
        );
        std::fs::write(file.path(), variant.to_bytes()).unwrap();
        run(tool("spirv-val").arg(file.path()));
    }
}

#[test]
fn a_log_replays_under_the_rules_that_made_it() {
    let record = r#"{"kind": "load", "at": {"base": 91, "opcode": 62, "skip": 0}, "pointer": 90, "atomic": 0, "fresh": [99]}"#;
    let parse =
        |rules| Log::parse(&format!(r#"{{"version": 1, {rules} "transformations": [{record}]}}"#));
    for (field, rules, applied) in [("", Rules::Core, 1), (r#""rules": 2,"#, Rules::Extended, 0)] {
        let log = parse(field).unwrap();
        assert_eq!(log.rules, rules);
        let mut context = Context::under(rules, sample().module, &[]).unwrap();
        assert_eq!(context.replay(&log.records).len(), applied);
    }
    assert!(parse(r#""rules": 3,"#).is_err());
}
