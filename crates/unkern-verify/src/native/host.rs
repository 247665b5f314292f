//! Builds a C program with the host's compiler, and runs it.

use std::fs;
use std::io::{ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::confine::{Confinement, Role, included, installation};
use super::process::{self, first_error};
use super::scratch::Scratch;

const BUILD_TIME: Duration = Duration::from_secs(600);
const FLAGS: [&str; 5] = ["-std=c11", "-w", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off"];
/// The x87 would round floats in another way.
const X86_FLAGS: [&str; 2] = ["-msse2", "-mfpmath=sse"];

/// What a program has done.
#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    /// `None` if a signal or the limit on time ended it.
    pub status: Option<u8>,
    pub is_late: bool,
    pub stdout: Vec<u8>,
}

/// Builds a text and `host.c` with `$CC`, or else `cc`, and runs that until it has taken `time` or written
/// more than `most` bytes. The text's `#include` lines look in `directory`. An error says why that cannot be done.
pub fn build_and_run(
    text: &str,
    pointer_bits: u32,
    directory: Option<&Path>,
    time: Duration,
    most: u64,
) -> Result<Ran, String> {
    let texts = [text, include_str!("host.c")];
    let scratch = |error: std::io::Error| format!("cannot work in a temporary directory: {error}");
    let folder = Scratch::new().map_err(scratch)?;
    let program = folder.path().join("program");
    let sources: Vec<_> =
        (0..texts.len()).map(|it| folder.path().join(format!("source{it}.c"))).collect();
    sources
        .iter()
        .zip(texts)
        .try_for_each(|(path, text)| fs::write(path, text))
        .map_err(scratch)?;
    let compiler = std::env::var("CC")
        .ok()
        .filter(|it| !it.trim().is_empty())
        .unwrap_or_else(|| "cc".to_owned());
    let width = (pointer_bits != usize::BITS).then_some("-m32");
    let builder = width.map_or(compiler.clone(), |flag| format!("{compiler} {flag}"));
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().expect("it is not empty"));
    command.args(words).args(FLAGS).args(width).args(if cfg!(target_arch = "x86_64") {
        &X86_FLAGS[..]
    } else {
        &[]
    });
    directory.inspect(|it| _ = command.arg("-I").arg(it));
    command.args(&sources).args(["-lm", "-o"]).arg(&program);
    let mut readable: Vec<_> =
        compiler.split_whitespace().flat_map(|it| installation(it.as_ref())).collect();
    readable.extend(directory.iter().flat_map(|directory| included(texts[0], directory)));
    let processor_seconds = BUILD_TIME.as_secs();
    let bounds =
        Confinement { role: Role::Compiler, scratch: folder.path(), readable, processor_seconds };
    let built = process::run(&mut command, &bounds, Stdio::null(), |time| time > BUILD_TIME);
    let built = built.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => format!("`{compiler}` is not run: {error}"),
        _ => format!("cannot run `{compiler}`: {error}; set CC to a C compiler"),
    })?;
    if !built.status.is_some_and(|it| it.success()) {
        let cause = first_error(&built.log).replace(&format!("{}/", folder.path().display()), "");
        return Err(format!("`{builder}` cannot build the source: {cause}"));
    }
    // The confined linker could not.
    #[cfg(unix)]
    process::open_left(&program)
        .and_then(|it| it.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)))
        .map_err(scratch)?;
    let mut command = Command::new(&program);
    command.current_dir(folder.path()).env_clear();
    let mut output = tempfile::tempfile_in(folder.path()).map_err(scratch)?;
    let is_full = || output.metadata().is_ok_and(|it| it.len() > most);
    let (sink, processor_seconds) =
        (output.try_clone().map_err(scratch)?.into(), 2 * time.as_secs());
    let bounds =
        Confinement { role: Role::Program, readable: Vec::new(), processor_seconds, ..bounds };
    let ended = process::run(&mut command, &bounds, sink, |taken| taken > time || is_full());
    let ended = ended.map_err(|error| format!("cannot run what `{builder}` builds: {error}"))?;
    let (mut stdout, is_late) = (Vec::new(), ended.status.is_none() && !is_full());
    output
        .rewind()
        .and_then(|()| output.take(most + 1).read_to_end(&mut stdout))
        .map_err(scratch)?;
    let status = ended.status.and_then(|it| it.code()).map(|it| it as u8);
    Ok(Ran { status, is_late, stdout })
}
