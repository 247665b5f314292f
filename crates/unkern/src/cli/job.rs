//! Runs the user's command for a limited time, and leaves nothing of it running after that.

use std::io::{self, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// `None` if the command ran out of time.
pub fn run(command: &mut Command, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let guard = Guard::over(command);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            // A test that ends by itself may mean to leave a server for the next.
            guard.into_iter().for_each(Guard::dismiss);
            return Ok(Some(status));
        }
        std::thread::sleep(
            (start.elapsed() / 16).clamp(Duration::from_micros(200), Duration::from_millis(50)),
        );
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
