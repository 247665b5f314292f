//! What concerns a whole process, and so is for a program to ask for: panics, early ends, and the
//! worker in which `verify` loads an OpenCL driver.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::path::Path;

use unkern_verify::scratch;

use crate::error::Result;
use crate::guard;

/// The first argument with which a [worker](crate::VerifyOptions::worker) is started. The second is a
/// directory, and the program must then call [`serve`] and exit.
pub const WORKER_COMMAND: &str = unkern_verify::WORKER_COMMAND;

/// Does the job that `verify` has left in a directory.
pub fn serve(directory: &Path) -> Result<()> {
    Ok(unkern_verify::serve(directory)?)
}

/// Replaces the process's panic hook, and runs `main`. A panic then prints nothing, and comes back as an
/// [`Internal`](crate::ErrorKind::Internal) error that names its source line.
pub fn with_quiet_panics<T>(main: impl FnOnce() -> T) -> Result<T> {
    std::panic::set_hook(Box::new(|panic| {
        guard::PANIC_PLACE.set(panic.location().map(ToString::to_string));
        let trace = Backtrace::capture();
        if trace.status() == BacktraceStatus::Captured {
            let _ = write!(io::stderr(), "{trace}");
        }
    }));
    guard::caught(|| Ok(main()))
}

/// Ends the processes that unkern has started and removes its temporary files, for a program that must
/// exit at once. Any call that then needs another waits for ever.
pub fn abandon() {
    scratch::abandon();
}

/// Makes a file or a folder of the caller's own, which [`abandon`] removes as long as the second
/// result lives.
pub fn temporary<T: AsRef<Path>, F: FnOnce() -> io::Result<T>>(
    make: F,
) -> io::Result<(T, impl Sized + use<T, F>)> {
    scratch::Listed::path(make)
}
