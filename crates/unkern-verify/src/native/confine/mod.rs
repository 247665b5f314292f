//! Keeps a process from acting on the host.
//!
//! Landlock lets it write only in its scratch folder, and read only what it needs to run. A seccomp
//! filter refuses each system call that is not known to stay within those bounds, sockets among
//! them. It has no capabilities, and limits on memory, processor time and the size of files. All of
//! that is set before the program starts, and holds for whatever the program starts in turn.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod calls;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod paths;

use std::path::{Path, PathBuf};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use linux::confine;
pub use paths::{drivers, included, installation};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It reads text that comes from an input, which can name files to include.
    Compiler,
    /// It compiles such text and runs the result, perhaps on a GPU.
    Driver,
    /// It is such code, and starts nothing.
    Program,
}

/// What a process may use besides the system's libraries.
pub struct Confinement<'a> {
    pub role: Role,
    pub scratch: &'a Path,
    pub readable: Vec<PathBuf>,
    /// A backstop, in case its parent cannot end it.
    pub processor_seconds: u64,
}

/// Fails with the reason if this system cannot confine a process.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn confine(_: &mut std::process::Command, _: &Confinement) -> Result<(), String> {
    Err("that needs Linux on x86-64 or AArch64".to_owned())
}
