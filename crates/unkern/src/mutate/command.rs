//! Asks other programs about a module: the user's test, and `spirv-val`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use unkern_verify::scratch::Scratch;
use wait_timeout::ChildExt;

use crate::error::{Error, ErrorKind, Result};

/// A program that says by its exit status whether a module is interesting.
pub struct TestCommand {
    program: OsString,
    arguments: Vec<OsString>,
    limit: Duration,
    folder: Scratch,
}

fn cannot(action: &str, what: &OsStr, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format_args!("{}: cannot {action}: {error}", what.display()))
}

fn temporary_folder() -> Result<Scratch> {
    Scratch::new().map_err(|error| cannot("make", "a temporary folder".as_ref(), error))
}

fn write_candidate(folder: &Scratch, module: &[u8]) -> Result<PathBuf> {
    let path = folder.path().join("candidate.spv");
    std::fs::write(&path, module).map_err(|error| cannot("write", path.as_ref(), error))?;
    Ok(path)
}

impl TestCommand {
    /// The path of each module is appended to the arguments. After `limit`, all that the program has
    /// started is stopped.
    pub fn new(program: &OsStr, arguments: &[OsString], limit: Duration) -> Result<Self> {
        let (program, arguments) = (program.to_owned(), arguments.to_vec());
        Ok(Self { program, arguments, limit, folder: temporary_folder()? })
    }

    /// Whether the program exits with 0 on a module. `None` if it runs out of time.
    pub fn run(&mut self, module: &[u8]) -> Result<Option<bool>> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(write_candidate(&self.folder, module)?);
        succeeds(&mut command, self.limit).map_err(|error| cannot("run", &self.program, error))
    }
}

impl std::fmt::Debug for TestCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("TestCommand").field("program", &self.program).finish_non_exhaustive()
    }
}

/// What spirv-val has against a module.
pub fn spirv_val(module: &[u8], environment: Option<&str>) -> Result<Option<String>> {
    let (folder, mut command) = (temporary_folder()?, Command::new("spirv-val"));
    command.args(environment.iter().flat_map(|name| ["--target-env", name]));
    let result = command.arg(write_candidate(&folder, module)?).stdin(Stdio::null()).output();
    let result = result.map_err(|error| {
        cannot("run", "spirv-val".as_ref(), error).with_help("it is part of SPIRV-Tools")
    })?;
    let log = if result.stderr.is_empty() { &result.stdout } else { &result.stderr };
    let first_line = || String::from_utf8_lossy(log).lines().next().unwrap_or("").to_owned();
    Ok((!result.status.success()).then(first_line))
}

fn succeeds(command: &mut Command, limit: Duration) -> io::Result<Option<bool>> {
    let guard = Guard::over(command);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    if let Some(status) = child.wait_timeout(limit)? {
        // A test that ends by itself may mean to leave a server for the next.
        guard.into_iter().for_each(Guard::dismiss);
        return Ok(Some(status.success()));
    }
    drop(guard);
    child.kill()?;
    child.wait().map(|_| None)
}

/// A shell that leads the command's process group, and kills that group when its input closes.
/// The input also closes if unkern is killed, which a signal handler could not promise.
struct Guard(Child);

impl Guard {
    #[cfg(unix)]
    fn over(command: &mut Command) -> Option<Self> {
        use std::os::unix::process::CommandExt;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read line || kill -s KILL 0"]).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guard = Self(shell.spawn().ok()?);
        command.process_group(guard.0.id() as i32);
        Some(guard)
    }

    #[cfg(not(unix))]
    fn over(_: &mut Command) -> Option<Self> {
        None
    }

    fn dismiss(mut self) {
        // It is gone already if the command killed its own group.
        let _ = self.0.stdin.take().map(|mut input| input.write_all(b"\n"));
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}
