//! Runs another program, for a limited time.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::Failure;

const MAX_LOG_BYTES: u64 = 1 << 20;

pub struct Ended {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    /// Its standard error.
    pub log: String,
}

/// Stops the program once it `is_late`, given the time since it started.
pub fn run(
    command: &mut Command,
    directory: &Path,
    is_late: impl FnMut(Duration) -> bool,
) -> io::Result<Ended> {
    run_into(command, Stdio::null(), directory, is_late)
}

/// The same, with a place for its standard output.
pub fn run_into(
    command: &mut Command,
    stdout: Stdio,
    directory: &Path,
    mut is_late: impl FnMut(Duration) -> bool,
) -> io::Result<Ended> {
    let log = directory.join("log");
    let mut child =
        command.stdin(Stdio::null()).stdout(stdout).stderr(File::create(&log)?).spawn()?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break Some(status),
            None if is_late(start.elapsed()) => {
                child.kill()?;
                child.wait()?;
                break None;
            }
            None => std::thread::sleep(Duration::from_millis(4)),
        }
    };
    let mut text = Vec::new();
    File::open(&log)?.take(MAX_LOG_BYTES).read_to_end(&mut text)?;
    Ok(Ended { status, log: String::from_utf8_lossy(&text).into_owned() })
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
