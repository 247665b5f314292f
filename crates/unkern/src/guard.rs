//! Gives work the stack that it needs and a limit, and keeps a panic from spreading beyond it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;
use unkern_ir::work::{Threads, limited};
use unkern_passes::STACK_BYTES;

use crate::Unit;
use crate::error::{Error, ErrorKind, Result};

const HOW_TO_REPORT: &str = "this is a bug in unkern; please report it to the project with this \
    message, the command, the output of `unkern --version` and, if you may share it, the input";

thread_local! {
    /// Whether this thread's stack has [`STACK_BYTES`].
    static IS_DEEP: Cell<bool> = const { Cell::new(false) };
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

/// Works on some units on all cores, and gives the result for each, in order. One that fails or panics
/// spoils no other. `RAYON_NUM_THREADS` limits the threads.
pub fn in_parallel<'a, T: Send>(
    units: &[Unit<'a>],
    work: impl Fn(&Unit<'a>) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .start_handler(|_| IS_DEEP.set(true))
        .num_threads(thread_count().min(units.len()).max(1))
        .build()
        .map_err(no_thread)?;
    Ok(pool.install(|| units.par_iter().with_max_len(1).map(|it| caught(|| work(it))).collect()))
}

/// For a front end to share out the functions of one unit.
pub fn threads() -> Threads {
    Threads { count: thread_count(), stack_bytes: STACK_BYTES }
}

/// One for each core, but the stacks may take only a quarter of a limited address space.
fn thread_count() -> usize {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|it| it.parse().ok());
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    asked.filter(|&count| count > 0).unwrap_or_else(cores).min(address_space() / (4 * STACK_BYTES))
}

#[cfg(target_os = "linux")]
fn address_space() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

#[cfg(not(target_os = "linux"))]
fn address_space() -> usize {
    usize::MAX
}

fn no_thread(cause: impl std::fmt::Display) -> Error {
    let (size, kind) = (STACK_BYTES >> 20, ErrorKind::TooLarge);
    Error::new(kind, format_args!("cannot start a thread with a stack of {size} MiB: {cause}"))
        .with_help("raise the limit on address space (`ulimit -v`)")
}
