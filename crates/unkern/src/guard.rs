//! Gives work the stack that it needs and a limit, and keeps a panic from spreading beyond it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use unkern_ir::work::limited;
use unkern_passes::STACK_BYTES;

use crate::error::{Error, ErrorKind, Result};

const HOW_TO_REPORT: &str = "this is a bug in unkern; please report it to the project with this \
    message, the command, the output of `unkern --version` and, if you may share it, the input";

thread_local! {
    /// Whether this thread's stack has [`STACK_BYTES`].
    pub static IS_DEEP: Cell<bool> = const { Cell::new(false) };
    /// The source line of this thread's last panic, if a hook has noted it.
    pub static PANIC_PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// Turns a panic, and work beyond the limit, into an error.
pub fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let work = || limited(work).unwrap_or_else(|it| Err(Error::new(ErrorKind::TooLarge, it)));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("");
        let place = PANIC_PLACE.take().map(|place| format!(" at {place}")).unwrap_or_default();
        let cause = format_args!("internal error: unkern panicked{place}: {text}");
        Err(Error::new(ErrorKind::Internal, cause).with_help(HOW_TO_REPORT))
    })
}

/// As [`caught`], on a stack that is deep enough for the passes.
pub fn deep<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if IS_DEEP.get() {
        return caught(work);
    }
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
                IS_DEEP.set(true);
                caught(work)
            });
        thread.map_err(no_thread)?.join().expect("the thread catches its panics")
    })
}

pub fn no_thread(cause: impl std::fmt::Display) -> Error {
    let (size, kind) = (STACK_BYTES >> 20, ErrorKind::TooLarge);
    Error::new(kind, format_args!("cannot start a thread with a stack of {size} MiB: {cause}"))
        .with_help("raise the limit on address space (`ulimit -v`)")
}
