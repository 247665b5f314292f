//! Development tasks: benchmarks, the archive, and the generators of code and tables.

mod bench;
mod catalogue;
mod codegen;
mod dist;
mod isa;
mod spirv;

use std::path::Path;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask (bench [OPTIONS] | catalogue (--check | FOLDER) | codegen [--check] | dist [--debug] | isa [--check] | spirv [--check])";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((task, options)) = arguments.split_first() else { bail!(USAGE) };
    match task.as_str() {
        "bench" => bench::run(options),
        "catalogue" => catalogue::run(options),
        "codegen" => codegen::run(options),
        "dist" => dist::run(options),
        "isa" => isa::run(options),
        "spirv" => spirv::run(options),
        _ => bail!(USAGE),
    }
}

fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Writes a generated file, or under `check` fails if the committed one differs.
fn write_generated(relative_path: &str, contents: &[u8], check: bool) -> Result<()> {
    let path = workspace_root().join(relative_path);
    if std::fs::read(&path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    if check {
        bail!("{relative_path} is stale; run the same task without --check");
    }
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    Ok(std::fs::write(path, contents)?)
}
