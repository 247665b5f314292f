//! `cargo xtask isa`: turns LLVM's TableGen descriptions into decoder tables.

mod amdgpu;
mod hexagon;
mod llvm;
mod records;

use std::path::PathBuf;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask isa [--check] [--llvm DIR] [amdgpu | hexagon]";

pub fn run(options: &[String]) -> Result<()> {
    let mut check = false;
    let mut folder = None;
    let mut only = None;
    let mut options = options.iter();
    while let Some(option) = options.next() {
        match (option.as_str(), options.as_slice()) {
            ("--check", _) => check = true,
            ("--llvm", [_, ..]) => folder = options.next().map(PathBuf::from),
            (target @ ("amdgpu" | "hexagon"), _) => only = Some(target),
            _ => bail!(USAGE),
        }
    }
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
