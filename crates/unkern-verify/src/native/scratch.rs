//! Temporary files and folders, and the processes that work in them. They are listed, so that a
//! program which must end at once can still leave none behind.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;
use std::{fs, io, thread};

/// A dying process may still write, and another thread may hold the list.
const TRIES: usize = 100;
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, PartialEq)]
enum Thing {
    Path(PathBuf),
    /// A group of processes.
    Group(u32),
}

static THINGS: Mutex<Vec<Thing>> = Mutex::new(Vec::new());

fn things() -> MutexGuard<'static, Vec<Thing>> {
    THINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps something on the list until it is dropped.
pub struct Listed(Thing);

impl Listed {
    /// Makes a file or a folder, which is never there without being listed.
    pub fn path<T: AsRef<Path>>(make: impl FnOnce() -> io::Result<T>) -> io::Result<(T, Self)> {
        Self::made(make, |made| Thing::Path(made.as_ref().to_owned()))
    }

    /// Starts a process that leads a group.
    pub(super) fn group(
        command: &mut std::process::Command,
    ) -> io::Result<(std::process::Child, Self)> {
        Self::made(|| command.spawn(), |child| Thing::Group(child.id()))
    }

    fn made<T>(
        make: impl FnOnce() -> io::Result<T>,
        name: fn(&T) -> Thing,
    ) -> io::Result<(T, Self)> {
        let mut things = things();
        let made = make()?;
        things.push(name(&made));
        let listed = Self(name(&made));
        Ok((made, listed))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let mut things = things();
        if let Thing::Group(leader) = self.0 {
            kill(leader);
        }
        things.retain(|thing| *thing != self.0);
    }
}

/// A temporary folder.
pub struct Scratch {
    folder: tempfile::TempDir,
    _listed: Listed,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let (folder, _listed) =
            Listed::path(|| tempfile::Builder::new().prefix("unkern-").tempdir())?;
        Ok(Self { folder, _listed })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

#[cfg_attr(not(unix), expect(unused_variables))]
fn kill(leader: u32) {
    // SAFETY: this takes no pointers.
    #[cfg(unix)]
    unsafe {
        libc::killpg(leader as i32, libc::SIGKILL)
    };
}

/// Ends the listed processes and removes the listed paths. Any thread that then wants another waits
/// for ever, so the program must exit next.
pub fn abandon() {
    let lock = || match THINGS.try_lock() {
        Ok(things) => Some(things),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            thread::sleep(PAUSE);
            None
        }
    };
    let Some(things) = (0..TRIES).find_map(|_| lock()) else { return };
    // A process is listed after its folder.
    for thing in things.iter().rev() {
        match thing {
            Thing::Group(leader) => kill(*leader),
            Thing::Path(path) => {
                for _ in (0..TRIES).take_while(|_| path.exists()) {
                    if fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_err() {
                        thread::sleep(PAUSE);
                    }
                }
            }
        }
    }
    std::mem::forget(things);
}
