//! Sends a command's result to standard output or, all at once, to a file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::failure::Failure;
use crate::input::has_been_read;

#[derive(clap::Args, Default)]
pub struct Output {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Where a command writes.
pub type Sink<'a> = BufWriter<&'a mut dyn Write>;

impl Output {
    /// The destination, if it is a folder or is spelled as one.
    pub fn folder(&self) -> Option<&Path> {
        let ends_in_slash = |path: &Path| path.to_string_lossy().ends_with(std::path::is_separator);
        self.output.as_deref().filter(|path| path.is_dir() || ends_in_slash(path))
    }

    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    /// Whether what is written may be coloured.
    pub fn has_colour(&self) -> bool {
        self.output.is_none() && crate::terminal::has_colour(&io::stdout())
    }

    pub fn to(path: &Path) -> Self {
        Self { output: Some(path.to_owned()) }
    }

    /// Fails if a result that is not for reading as text would go to a terminal.
    pub fn refuse_terminal(&self, what: &str) -> Result<(), Failure> {
        if self.output.is_none() && io::IsTerminal::is_terminal(&io::stdout()) {
            let failure = Failure::usage(format_args!("the result is {what}"));
            return Err(failure.with_help("name a file with -o"));
        }
        Ok(())
    }

    pub fn write_binary(&self, bytes: &[u8]) -> Result<(), Failure> {
        self.refuse_terminal("binary")?;
        self.write(|out| out.write_all(bytes))
    }

    /// Fails unless both this and a second output can be written without harm to anything.
    pub fn check_beside(&self, other: &Path) -> Result<(), Failure> {
        let own = self.output.as_deref().unwrap_or(Path::new("-"));
        if let Some(path) = [own, other].into_iter().find(|path| has_been_read(path)) {
            return Err(overwrites_input(path));
        }
        let [first, second] = [own, other].map(|path| std::path::absolute(path).ok());
        if (first == second && own != Path::new("/dev/null")) || is_same_file(own, other) {
            return Err(Failure::usage(format_args!("{}: both outputs go there", other.display())));
        }
        Ok(())
    }

    /// Runs `produce` on the destination. A file appears only once it is whole, and a reader that
    /// closes its pipe ends the output quietly.
    pub fn write(&self, produce: impl FnOnce(&mut Sink) -> io::Result<()>) -> Result<(), Failure> {
        crate::ending::yield_to_early_end();
        let is_stdout =
            |path: &Path| ["-", "/dev/stdout"].iter().any(|name| path == Path::new(name));
        let (name, result) = match self.output.as_deref().filter(|path| !is_stdout(path)) {
            None => ("standard output".to_owned(), fill(&mut io::stdout().lock(), produce)),
            Some(path) if has_been_read(path) => return Err(overwrites_input(path)),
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

fn overwrites_input(path: &Path) -> Failure {
    let message = format_args!("{}: the output would overwrite the input", path.display());
    Failure::usage(message).with_help("give -o another name")
}

/// A folder that a command writes files into.
pub struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub fn create(path: &'a Path) -> Result<Self, Failure> {
        fs::create_dir_all(path)
            .map_err(|error| Failure::io(path.display(), "make the folder", &error))?;
        Ok(Self(path))
    }

    /// Writes a whole file. A link of that name is replaced, not followed out of the folder.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, Failure> {
        let path = self.0.join(name);
        if has_been_read(&path) {
            return Err(overwrites_input(&path));
        }
        let existing = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file);
        match replace(&path, existing, |out| out.write_all(bytes)) {
            Ok(()) => Ok(path),
            Err(error) => Err(Failure::io(path.display(), "write", &error)),
        }
    }
}

/// Text from an input as a part of a file name: short, and with nothing that a path gives a meaning to.
pub fn file_name(text: &str) -> String {
    let keep = |it: char| if it.is_ascii_alphanumeric() || "+-".contains(it) { it } else { '_' };
    text.chars().take(100).map(keep).collect()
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
    replace(&follow_links(path)?, existing, produce)
}

fn replace(
    path: &Path,
    existing: Option<fs::Metadata>,
    produce: impl FnOnce(&mut Sink) -> io::Result<()>,
) -> io::Result<()> {
    if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
    }
    let directory = path.parent().unwrap_or(Path::new("."));
    // Unlike a temporary file's, these permissions follow the umask.
    let create = |path: &Path| File::create_new(path);
    let make = || tempfile::Builder::new().prefix(".unkern-").make_in(directory, create);
    let (mut temporary, _listed) = unkern::process::temporary(make)?;
    if let Some(existing) = existing {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    fill(temporary.as_file_mut(), produce)?;
    temporary.persist(path).map(drop).map_err(|failure| failure.error)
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
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    matches!((fs::metadata(a), fs::metadata(b)), (Ok(a), Ok(b)) if a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino()))
}

#[cfg(not(unix))]
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}
