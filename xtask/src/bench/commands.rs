//! `cargo xtask bench --commands FILE...`: times each command that takes a file, and the library,
//! beside the tool that people read its format with.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::library::{PARTIAL, best};
use crate::cargo;

const RUNS: usize = 3;

/// A listing must be for gfx900.
fn peer(file: &Path) -> &'static [&'static str] {
    match file.extension().and_then(|it| it.to_str()) {
        Some("ll") => &["llvm-as-22", "--disable-output"],
        Some("spv") => &["spirv-dis"],
        Some("s") => &["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-filetype=null"],
        _ => &["llvm-objdump-22", "-d"],
    }
}

/// Processor time, or nothing if the program does not take the file.
fn cell(program: &Path, options: &[&str], file: &Path) -> Result<String> {
    let mut trial = Command::new(program);
    trial.args(options).arg(file).stdout(Stdio::null()).stderr(Stdio::null());
    if !matches!(trial.status()?.code(), Some(0 | PARTIAL)) {
        return Ok(String::new());
    }
    Ok(format!("{:.3}", best(program, options, &[file.to_owned()], PARTIAL, RUNS)?.cpu))
}

pub fn run(unkern: &Path, files: &[PathBuf], scratch: &Path) -> Result<()> {
    cargo("build --release --example decompile")?;
    let (example, out) = (unkern.with_file_name("examples/decompile"), scratch.join("output"));
    let out = out.to_string_lossy();
    let commands: [&[&str]; 6] = [
        &["list"],
        &["disasm"],
        &["lift"],
        &["decompile"],
        &["report", "-o", &out],
        &["mutate", "-o", &out],
    ];
    let names = commands.map(|command| format!("`{}`", command[0])).join(" | ");
    println!("Seconds of processor time, with one thread\n");
    println!("| File | Peer | Its time | {names} | The library's `decompile` |");
    println!("| --- | --- |{}", " ---: |".repeat(commands.len() + 2));
    for file in files {
        let peer = peer(file);
        let mut cells = vec![cell(Path::new(peer[0]), &peer[1..], file)?];
        for command in commands {
            cells.push(cell(unkern, command, file)?);
        }
        cells.push(cell(&example, &[], file)?);
        println!("| {} | `{}` | {} |", file.display(), peer[0], cells.join(" | "));
    }
    Ok(())
}
