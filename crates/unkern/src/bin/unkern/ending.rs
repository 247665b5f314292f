//! Ends the command early, on a signal or for lack of memory, and leaves nothing temporary behind.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use unkern::process;

use crate::failure::Status;

/// Starts a thread that waits for Ctrl-C and its like. Without one, they still end the command.
#[cfg(unix)]
pub fn watch_signals() {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    // One that is ignored, as under `nohup`, stays so.
    let is_heeded = |&signal: &i32| {
        // SAFETY: zeros are a valid action, and this call only reads the current one into it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            action.sa_sigaction != libc::SIG_IGN
        }
    };
    let (ready, wait) = std::sync::mpsc::channel::<()>();
    let watch = move || {
        let signals = signal_hook::iterator::Signals::new(
            [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(is_heeded),
        );
        drop(ready);
        if let Some(signal) = signals.ok().and_then(|mut it| it.forever().next()) {
            IS_ENDING.store(true, Ordering::SeqCst);
            process::abandon();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    if std::thread::Builder::new().stack_size(256 << 10).spawn(watch).is_ok() {
        let _ = wait.recv();
    }
}

#[cfg(not(unix))]
pub fn watch_signals() {}

static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// Work that has lost its files and processes to an early end must not report on that.
pub fn yield_to_early_end() {
    while IS_ENDING.load(Ordering::SeqCst) {
        std::thread::park();
    }
}

/// For the allocator to call when the system refuses it.
#[cold]
pub fn out_of_memory(bytes: usize) -> ! {
    thread_local!(static IS_CLEANING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    // Cleaning up may itself run out.
    if !IS_CLEANING.replace(true) {
        while IS_ENDING.swap(true, Ordering::SeqCst) {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        let mut text = std::io::Cursor::new([0; 256]);
        let _ = writeln!(
            text,
            "error: out of memory: cannot get {bytes} more bytes\n help: choose fewer kernels or \
             smaller buffers, or raise the limit on memory"
        );
        let text = &text.get_ref()[..text.position() as usize];
        // SAFETY: the pointer and the length are those of `text`. Another thread may hold the stream's lock.
        unsafe { libc::write(2, text.as_ptr().cast(), text.len() as _) };
        process::abandon();
    }
    // SAFETY: this takes no pointers. Unlike `exit`, it runs nothing that may allocate.
    unsafe { libc::_exit(Status::BadInput.code().into()) }
}
