//! `cargo xtask bench --spirv`: times transformations, and `disasm` beside `spirv-dis`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{UNKERN_RUNS, execute, seconds};
use crate::workspace_root;

pub fn run(unkern: &Path, scratch: &Path) -> Result<()> {
    let mut modules = Vec::new();
    for shader in std::fs::read_dir(workspace_root().join("corpus/shaders"))? {
        let (shader, module) = (shader?.path(), scratch.join(format!("{}.spv", modules.len())));
        let mut compiler = Command::new("glslangValidator");
        execute(compiler.args(["--target-env", "vulkan1.2", "-o"]).arg(&module).arg(shader))?;
        modules.push(module);
    }
    let timed = Command::new(env!("CARGO"))
        .args(["run", "--release", "--quiet", "-p", "unkern-mutate", "--example", "speed"])
        .args(&modules)
        .current_dir(workspace_root())
        .status()?;
    ensure!(timed.success(), "the mutation benchmark failed");

    let (example, large) =
        (workspace_root().join("examples/collatz.spv"), scratch.join("large.spv"));
    let mut mutate = Command::new(unkern);
    let time =
        seconds(mutate.arg("mutate").arg(example).args(["--steps", "20000", "-o"]).arg(&large), 3)?;
    println!("\n`unkern mutate --steps 20000`, as a process: {time:.3} s");
    let ours = seconds(Command::new(unkern).arg("disasm").arg(&large), UNKERN_RUNS)?;
    let theirs = seconds(Command::new("spirv-dis").arg("--raw-id").arg(&large), UNKERN_RUNS)?;
    println!("Its result as text: `unkern disasm` {ours:.3} s, `spirv-dis --raw-id` {theirs:.3} s");
    Ok(())
}
