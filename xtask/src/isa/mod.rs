//! `cargo xtask isa`: turns LLVM's TableGen descriptions into decoder tables.

mod amdgpu;
mod hexagon;
mod llvm;
mod records;

use std::path::PathBuf;

use anyhow::Result;

use crate::Mode;

#[derive(clap::Args)]
pub struct Options {
    /// Only this architecture
    #[arg(value_parser = ["amdgpu", "hexagon"])]
    only: Option<String>,
    /// The `llvm` folder of LLVM's source [default: Debian's, downloaded]
    #[arg(long = "llvm", value_name = "FOLDER")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    mode: Mode,
}

pub fn run(Options { only, folder, mode: Mode { check } }: Options) -> Result<()> {
    let only = only.as_deref();
    let source = match folder {
        Some(folder) => llvm::Source::at(folder)?,
        None => llvm::Source::from_debian()?,
    };
    if only != Some("hexagon") {
        amdgpu::generate(&source, check)?;
    }
    if only != Some("amdgpu") {
        hexagon::generate(&source, check)?;
    }
    Ok(())
}
