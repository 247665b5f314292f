//! Runs another program, confined and for a limited time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

use super::confine::{Confinement, confine};
use super::scratch::Listed;
use crate::Failure;

/// How often a process is asked whether it is late.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
const MAX_LOG_BYTES: u64 = 1 << 20;

pub struct Ended {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    /// Its standard error.
    pub log: String,
}

/// Stops the program once it `is_late`, given the time since it started. Nothing that it has started
/// outlives it. Where it cannot be confined it is not started, and the error is `Unsupported`.
pub fn run(
    command: &mut Command,
    bounds: &Confinement,
    stdout: Stdio,
    mut is_late: impl FnMut(Duration) -> bool,
) -> io::Result<Ended> {
    confine(command, bounds).map_err(|why| {
        let cause = format!("what comes from an input is only built and run confined, and {why}");
        io::Error::new(io::ErrorKind::Unsupported, cause)
    })?;
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command.envs(["HOME", "TMPDIR", "XDG_CACHE_HOME"].map(|name| (name, bounds.scratch)));
    // It has no name, which the program could give to a link.
    let mut log = tempfile::tempfile_in(bounds.scratch)?;
    command.stdin(Stdio::null()).stdout(stdout).stderr(log.try_clone()?);
    let (mut child, group) = Listed::group(command)?;
    let start = Instant::now();
    let status = loop {
        match child.wait_timeout(CHECK_INTERVAL)? {
            Some(status) => break Some(status),
            None if is_late(start.elapsed()) => {
                child.kill()?;
                child.wait()?;
                break None;
            }
            None => {}
        }
    };
    drop(group);
    let mut text = Vec::new();
    log.rewind()?;
    log.take(MAX_LOG_BYTES).read_to_end(&mut text)?;
    Ok(Ended { status, log: String::from_utf8_lossy(&text).into_owned() })
}

/// Opens what a confined process has left. A link could lead anywhere, and a pipe could block.
pub fn open_left(path: &std::path::Path) -> io::Result<File> {
    match path.symlink_metadata()?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

pub fn scratch_failure(error: impl std::fmt::Display) -> Failure {
    Failure::Inconclusive(format!("cannot work in a temporary directory: {error}"))
}

/// The first error of a compiler's log, without the name of the temporary file.
pub fn first_error(log: &str) -> String {
    let is_error =
        |line: &&str| line.to_ascii_lowercase().contains("error") || line.contains("Cannot find");
    let line = log.lines().find(is_error).or(log.lines().next()).unwrap_or("it gives no reason");
    match line.rsplit_once(".cl:") {
        Some((_, rest)) => format!("line {}", rest.replace(" error:", "")),
        None => line.trim().to_owned(),
    }
}
