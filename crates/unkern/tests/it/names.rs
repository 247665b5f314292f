//! Text from an input stays text, wherever it goes.

use std::process::Command;

use crate::workshop::Workshop;
use crate::{unkern, unkern_with_stdin};

/// In the notation of IR text: the ends of a comment, a string, a line and an element, then a
/// terminal's codes, a mark that reorders text, and a trigraph that would join the next line.
const HOSTILE: &str =
    r#"*/\"');}\u{a}#error out\u{d}#error out</script>\u{1b}[2J\u{9b}\u{202e}\\??/"#;

/// IR text with `HOSTILE` at the end of each string that is free to say anything.
fn with_hostile_strings(text: &str) -> String {
    let hostile = |line: &str| {
        let is_fixed = ["stage ", "bytes "].iter().any(|it| line.trim_start().starts_with(it));
        let parts = line.split('"').enumerate().map(|(index, part)| match index % 2 {
            1 if !is_fixed => format!("{part}{HOSTILE}"),
            _ => part.to_owned(),
        });
        parts.collect::<Vec<_>>().join("\"") + "\n"
    };
    text.lines().map(hostile).collect()
}

fn check(workshop: &Workshop, input: &str, compiler: &str) {
    let text = with_hostile_strings(&unkern(&["lift", input]).stdout);
    let commands = ["decompile", "decompile --json", "list", "lift", "lift --cfg", "report"];
    for command in commands.into_iter().chain(["verify --route ir", "run", "list --kernel none"]) {
        let arguments: Vec<_> = command.split(' ').chain(["-"]).collect();
        let outcome = unkern_with_stdin(&arguments, text.as_bytes());
        let printed = outcome.stdout.clone() + &outcome.stderr;
        assert!(!printed.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{command}: {printed:?}");
        assert!(
            !printed.contains("\n#error") && !printed.contains("panicked"),
            "{command}: {printed}"
        );
        assert!(!commands.contains(&command) || [0, 3].contains(&outcome.status), "{printed}");
        if command == "report" {
            assert_eq!(
                printed.matches("</script").count(),
                printed.matches("\n<script").count() + outcome.stderr.matches("</script").count()
            );
        } else if command == "decompile" {
            assert!(printed.contains("error_out"), "{printed}");
            let mut clang = Command::new("clang-19");
            clang.args(compiler.split(' ')).args(["-fsyntax-only", "-trigraphs", "-w"]);
            let done = clang.arg(workshop.write("out", &outcome.stdout)).output().unwrap();
            assert!(done.status.success(), "{}{printed}", String::from_utf8_lossy(&done.stderr));
        }
    }
}

#[test]
fn no_string_of_a_kernel_leaves_its_place() {
    let workshop = Workshop::new();
    let opencl = "-x cl -cl-std=CL2.0 -target spir64";
    for name in ["palette.hsaco", "saxpy.spv"] {
        check(&workshop, &format!("examples/{name}"), opencl);
    }
    let text =
        unkern(&["lift", "examples/libscale.so", "--object", "0", "--kernel", "scale"]).stdout;
    check(&workshop, &workshop.write("structs.ir", text), opencl);
}

#[test]
fn no_string_of_a_program_leaves_its_place() {
    let workshop = Workshop::new();
    let source = workshop.write(
        "in.c",
        r#"int outside(int); extern int shared; static int kept __attribute__((section(".nvm"))) = 3;
           int *pointer = &kept;
           int work(int given) { static int calls; int local[4] = {given}; __asm__("rdtsc" : "=r"(calls));
               return outside(local[shared & 3]) + *pointer + calls++; }"#,
    );
    let ir = workshop.path("in.ll");
    let clang =
        Command::new("clang-19").args(["-g", "-S", "-emit-llvm", &source, "-o", &ir]).status();
    assert!(clang.unwrap().success());
    check(&workshop, &ir, "-x c -std=c11");
}
