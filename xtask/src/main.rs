//! Development tasks: benchmarks, the archive, and the generators of code and tables.

mod bench;
mod catalogue;
mod codegen;
mod device_libraries;
mod dist;
mod isa;
mod spirv;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time the command beside its peers
    Bench(bench::Options),
    /// Write the fingerprints of library bodies
    Catalogue {
        /// The folder of ROCm 6's device libraries
        #[arg(required_unless_present = "check", conflicts_with = "check")]
        rocm6: Option<PathBuf>,
        #[command(flatten)]
        mode: Mode,
    },
    /// Generate code from the op spec
    Codegen(Mode),
    /// Make the archive
    Dist {
        /// With an unoptimised command, which is enough to test the rest
        #[arg(long)]
        debug: bool,
    },
    /// Generate the instruction tables from LLVM's
    Isa(isa::Options),
    /// Generate the SPIR-V grammar
    Spirv(Mode),
}

#[derive(clap::Args)]
struct Mode {
    /// Write nothing, and fail if what is committed is stale
    #[arg(long)]
    check: bool,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(options),
        Task::Catalogue { rocm6, mode } => catalogue::run(rocm6.unwrap_or_default(), mode.check),
        Task::Codegen(mode) => codegen::run(mode.check),
        Task::Dist { debug } => dist::run(debug),
        Task::Isa(options) => isa::run(options),
        Task::Spirv(mode) => spirv::run(mode.check),
    }
}

/// What a program prints. Status 3 only says that some of unkern's output is partial.
fn output(command: &mut Command) -> Result<String> {
    let done = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&done.stderr);
    ensure!(matches!(done.status.code(), Some(0 | 3)), "{command:?}: {errors}");
    Ok(String::from_utf8(done.stdout)?)
}

fn cargo(arguments: &str) -> Result<String> {
    output(Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(workspace_root()))
}

fn target_folder() -> PathBuf {
    workspace_root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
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
