//! `cargo xtask isa`: turns LLVM's TableGen descriptions into decoder tables.

mod amdgpu;
mod llvm;
mod records;

use std::path::PathBuf;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask isa [--check] [--llvm DIR]";

pub fn run(options: &[String]) -> Result<()> {
    let mut check = false;
    let mut folder = None;
    let mut options = options.iter();
    while let Some(option) = options.next() {
        match (option.as_str(), options.as_slice()) {
            ("--check", _) => check = true,
            ("--llvm", [_, ..]) => folder = options.next().map(PathBuf::from),
            _ => bail!(USAGE),
        }
    }
    let source = match folder {
        Some(folder) => llvm::Source::at(folder)?,
        None => llvm::Source::from_debian()?,
    };
    amdgpu::generate(&source, check)
}
