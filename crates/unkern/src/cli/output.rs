//! Sends a command's result to standard output or, all at once, to a file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::input::Input;

#[derive(clap::Args)]
pub struct Output {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Where a command writes.
pub type Sink<'a> = BufWriter<&'a mut dyn Write>;

impl Output {
    /// Runs `produce` on the destination. A file appears only once it is whole, and a reader that
    /// closes its pipe ends the output quietly.
    pub fn write(
        &self,
        input: &Input,
        produce: impl FnOnce(&mut Sink) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let is_stdout =
            |path: &Path| ["-", "/dev/stdout"].iter().any(|name| path == Path::new(name));
        let (name, result) = match self.output.as_deref().filter(|path| !is_stdout(path)) {
            None => ("standard output".to_owned(), fill(&mut io::stdout().lock(), produce)),
            Some(path) if is_same_file(path, &input.path) => {
                let message =
                    format_args!("{}: the output would overwrite the input", path.display());
                return Err(Failure::usage(message).with_help("give -o another name"));
            }
            Some(path) => (path.display().to_string(), write_path(path, produce)),
        };
        match result {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::io(name, "write", &error))
            }
            _ => Ok(()),
        }
    }
}

fn fill(
    destination: &mut dyn Write,
    produce: impl FnOnce(&mut Sink) -> io::Result<()>,
) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(1 << 16, destination);
    produce(&mut sink)?;
    sink.flush()
}

fn write_path(path: &Path, produce: impl FnOnce(&mut Sink) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // Devices, pipes and open descriptors cannot be replaced, only written to.
    let is_descriptor =
        ["/dev/fd", "/dev/stderr", "/proc"].iter().any(|prefix| path.starts_with(prefix));
    if is_descriptor || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&mut File::options().append(true).open(path)?, produce);
    }
    if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
    }
    let path = follow_links(path)?;
    let directory = path.parent().unwrap_or(Path::new("."));
    // Unlike a temporary file's, these permissions follow the umask.
    let create = |path: &Path| File::create_new(path);
    let mut temporary = tempfile::Builder::new().prefix(".unkern-").make_in(directory, create)?;
    if let Some(existing) = existing {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    fill(temporary.as_file_mut(), produce)?;
    temporary.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// The file that a chain of symbolic links ends at, which need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

#[cfg(unix)]
fn is_same_file(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    matches!((fs::metadata(a), fs::metadata(b)), (Ok(a), Ok(b)) if a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

#[cfg(not(unix))]
fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
