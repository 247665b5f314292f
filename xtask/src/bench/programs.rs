//! `cargo xtask bench --suite programs`: times `unkern run` beside LLVM's own interpreter, and
//! `unkern power` at two sizes. It needs clang-19 and lli-19.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::execute;
use super::library::{Seconds, best};
use crate::workspace_root;

const WORKLOADS: [&str; 4] = ["calls", "checksum", "matrix", "tree"];
const RUNS: usize = 5;
/// The rounds that give `windows.c` about 40,000 steps, and ten times as many.
const ROUNDS: [u32; 2] = [12, 129];

fn compile(name: &str, options: &[&str], scratch: &Path) -> Result<[PathBuf; 1]> {
    let (source, ir) = (
        workspace_root().join(format!("corpus/workloads/{name}.c")),
        scratch.join(format!("{name}.ll")),
    );
    // LLVM's interpreter has no `fmuladd`.
    execute(
        Command::new("clang-19")
            .args(["-O0", "-ffp-contract=off", "-S", "-emit-llvm"])
            .args(options)
            .arg(source)
            .arg("-o")
            .arg(&ir),
    )?;
    Ok([ir])
}

pub fn run(unkern: &Path, scratch: &Path) -> Result<()> {
    println!(
        "| Workload | Steps | `lli-19 -force-interpreter` | `unkern run` | Ratio |\n| --- | ---: | ---: | ---: | ---: |"
    );
    for name in WORKLOADS {
        let ir = compile(name, &[], scratch)?;
        let counted = Command::new(unkern).args(["run", "--stats"]).args(&ir).output()?;
        // Both must end with the same status, which is the workload's checksum.
        let status = counted.status.code().context("a signal ended unkern")?;
        let theirs = best(Path::new("lli-19"), &["-force-interpreter"], &ir, status, 1)?.cpu;
        let ours = best(unkern, &["run"], &ir, status, RUNS)?.cpu;
        let steps = String::from_utf8_lossy(&counted.stderr).replace(" steps\n", "");
        println!("| `{name}` | {steps} | {theirs:.2} s | {ours:.3} s | {:.0}× |", theirs / ours);
    }
    println!("\n| `unkern power` | Elapsed | Processor |\n| --- | ---: | ---: |");
    for rounds in ROUNDS {
        let (ir, options) = (
            compile("windows", &["-g", &format!("-DROUNDS={rounds}")], scratch)?,
            ["power", "--nvm", "globals"],
        );
        let report =
            String::from_utf8(Command::new(unkern).args(options).args(&ir).output()?.stdout)?;
        ensure!(
            report.contains("the same in 64 replays"),
            "the finding does not use all its replays:\n{report}"
        );
        let summary = report.lines().last().and_then(|line| line.split(';').next()).unwrap_or("");
        let Seconds { wall, cpu } = best(unkern, &options, &ir, 4, 3 * RUNS)?;
        println!("| {summary} | {:.0} ms | {:.0} ms |", 1000.0 * wall, 1000.0 * cpu);
    }
    Ok(())
}
