//! `cargo xtask isa`: turns LLVM's TableGen descriptions into decoder tables.

mod amdgpu;
mod hexagon;
mod llvm;
mod records;

use std::path::PathBuf;

use anyhow::Result;

use crate::Mode;

const AMDGPU: llvm::Release = llvm::Release("22.1.8");
const HEXAGON: llvm::Release = llvm::Release("19.1.7");

#[derive(clap::Args)]
pub struct Options {
    /// Only this architecture
    #[arg(value_parser = ["amdgpu", "hexagon"])]
    only: Option<String>,
    /// The `llvm` folder of LLVM's source, for that architecture [default: Debian's, downloaded]
    #[arg(long = "llvm", value_name = "FOLDER", requires = "only")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    mode: Mode,
}

pub fn run(Options { only, folder, mode: Mode { check } }: Options) -> Result<()> {
    let only = only.as_deref();
    let source = |release| match &folder {
        Some(folder) => llvm::Source::at(folder.clone(), release),
        None => llvm::Source::from_debian(release),
    };
    if only != Some("hexagon") {
        amdgpu::generate(&source(AMDGPU)?, check)?;
    }
    if only != Some("amdgpu") {
        hexagon::generate(&source(HEXAGON)?, check)?;
    }
    Ok(())
}
