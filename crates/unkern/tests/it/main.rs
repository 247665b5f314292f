//! Tests of the real binary.

mod api;
mod bad_input;
mod callees;
mod confinement;
mod decompile;
mod disasm;
mod fences;
mod functions;
mod hand_written;
mod hexagon;
mod hip;
mod hip_source;
mod images;
mod intrinsics;
mod lanes;
mod launch_data;
mod libraries;
mod limits;
mod linking;
mod list;
mod listings;
mod maths;
mod matrices;
mod names;
mod newer_gpus;
mod output;
mod passes;
mod power;
mod programs;
mod random_ir;
mod requirements;
mod run;
mod runtime;
mod shapes;
mod spirv;
mod spirv_kernels;
mod stored;
mod tensors;
mod tiles;
mod verify;
mod verify_depth;
mod votes;
mod workshop;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn success(self) -> String {
        assert_eq!((self.status, self.stderr.as_str()), (0, ""));
        self.stdout
    }

    #[track_caller]
    fn json_lines(self) -> Vec<serde_json::Value> {
        self.success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn fails(self, status: i32, message: &str) {
        assert_eq!((self.status, self.stdout.as_str()), (status, ""), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{}", self.stderr);
    }
}

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_unkern"));
    command.args(arguments).current_dir(ROOT);
    command
}

fn unkern(arguments: &[&str]) -> Outcome {
    unkern_with_stdin(arguments, &[])
}

fn unkern_with_stdin(arguments: &[&str], stdin: &[u8]) -> Outcome {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(stdin).unwrap();
    file.rewind().unwrap();
    let output = command(arguments).stdin(file).output().unwrap();
    Outcome {
        status: output.status.code().expect("a signal ended the process"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn example(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(ROOT).join("examples").join(name)).unwrap()
}
