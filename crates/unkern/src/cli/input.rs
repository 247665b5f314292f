//! Reads input files, and remembers them so that no output replaces one.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use memmap2::Mmap;

use super::excerpt::at_span;
use super::failure::Failure;
use super::output::is_same_file;
use super::terminal::remark;
use crate::{Error, ErrorKind, text};

/// Every file that the command has read.
static READ: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A pipe or a device may never end.
const STREAM_LIMIT: u64 = 1 << 30;

pub struct Input {
    /// What messages call the file.
    pub name: String,
    pub bytes: Bytes,
    pub path: PathBuf,
    /// The further files of one program.
    pub linked: Vec<Input>,
}

pub enum Bytes {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (name, path, bytes) = if path == Path::new("-") {
            ("standard input".to_owned(), Path::new("/dev/stdin"), read_stream(io::stdin().lock()))
        } else {
            (path.display().to_string(), path, File::open(path).and_then(read_file))
        };
        let bytes = bytes.map_err(|error| Failure::io(&name, "read", &error))?;
        note_read(path);
        Ok(Self { name, bytes, path: path.to_owned(), linked: Vec::new() })
    }

    pub fn read_linked(path: &Path, others: &[PathBuf]) -> Result<Self, Failure> {
        let first = Self::read(path)?;
        Ok(Self {
            linked: others.iter().map(|path| Self::read(path)).collect::<Result<_, _>>()?,
            ..first
        })
    }

    /// Reads this file, with those linked to it.
    pub fn open(&self) -> Result<crate::File<'_>, Failure> {
        let all: Vec<&[u8]> = [self].into_iter().chain(&self.linked).map(|it| &*it.bytes).collect();
        let file = crate::File::link(&all).map_err(|error| self.error(error))?;
        for warning in file.warnings() {
            remark("warning", format_args!("{}: {warning}", self.name));
        }
        Ok(file)
    }

    /// An error of the library, with the name of the file at fault.
    pub fn error(&self, error: Error) -> Failure {
        let input = error.input().checked_sub(1).map_or(self, |index| &self.linked[index]);
        let failure = match (error.span.clone(), error.position()) {
            _ if error.kind() == ErrorKind::Usage => Failure::usage(&error),
            (Some(span), _) => {
                at_span(&input.name, &text::decode(&input.bytes), span, &error.cause)
            }
            (_, Some((line, column))) => {
                Failure::in_file(format_args!("{}:{line}:{column}", input.name), &error.cause)
            }
            _ => input.failure(&error),
        };
        failure.with_help_of(&error)
    }

    /// A fault in this file.
    pub fn failure(&self, cause: impl Display) -> Failure {
        Failure::in_file(&self.name, cause)
    }
}

fn read_file(file: File) -> io::Result<Bytes> {
    // A small file is quicker to read, and some file systems cannot be mapped.
    if file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() >= 1 << 20) {
        // SAFETY: sound unless another program changes the file while unkern runs.
        if let Ok(map) = unsafe { Mmap::map(&file) } {
            return Ok(Bytes::Mapped(map));
        }
    }
    read_stream(file)
}

fn read_stream(stream: impl Read) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    if stream.take(STREAM_LIMIT).read_to_end(&mut bytes)? as u64 == STREAM_LIMIT {
        return Err(io::Error::other("the stream reaches 1 GiB; save it to a file first"));
    }
    Ok(Bytes::Read(bytes))
}

pub fn note_read(path: &Path) {
    READ.lock().expect("nothing panics with this lock").push(path.to_owned());
}

pub fn has_been_read(path: &Path) -> bool {
    READ.lock().expect("nothing panics with this lock").iter().any(|it| is_same_file(path, it))
}
