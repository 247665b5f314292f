//! Gives work a limit, and keeps a panic from spreading beyond it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;
use unkern_ir::work::{STACK_BYTES, limited};

use crate::error::{Error, ErrorKind, Result};

const HOW_TO_REPORT: &str = "this is a bug in unkern; please report it to the project with this \
    message, the command, the output of `unkern --version` and, if you may share it, the input";

thread_local! {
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

/// Works on some units on all cores, and gives the result for each, in order. One that fails or panics
/// spoils no other. `RAYON_NUM_THREADS` limits the threads.
pub fn in_parallel<U: Sync, T: Send>(
    units: &[U],
    work: impl Fn(&U) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    let pool =
        rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build().map_err(|cause| {
            Error::new(ErrorKind::TooLarge, format_args!("cannot start a thread: {cause}"))
                .with_help(
                    "set RAYON_NUM_THREADS=1, or raise the limit on address space (`ulimit -v`)",
                )
        })?;
    Ok(pool.install(|| units.par_iter().with_max_len(1).map(|it| caught(|| work(it))).collect()))
}
