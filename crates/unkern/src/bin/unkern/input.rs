//! Reads input files, and remembers them so that no output replaces one.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use memmap2::Mmap;

use crate::failure::Failure;
use crate::output::is_same_file;
use crate::select::Select;
use crate::terminal::remark;
use unkern::{Error, OpenOptions};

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
    /// The segments of split firmware, or the paths at which they are not.
    parts: Vec<Result<Input, PathBuf>>,
}

/// The options on how to read a file.
#[derive(clap::Args)]
#[group(id = "hexagon")]
#[command(next_help_heading = "Hexagon")]
pub struct Reading {
    /// Read the file as bare Hexagon code and data, whose first byte has this address
    #[arg(long, value_name = "ADDRESS", value_parser = unkern::text::parse_address)]
    base: Option<u32>,
    /// A function, by symbol or address: `run` and `verify` call it, and other commands add it to those that they find
    #[arg(long = "function", value_name = "FUNCTION")]
    functions: Vec<String>,
    /// The length of an HVX vector [default: 128]
    #[arg(long, value_name = "BYTES", value_parser = ["64", "128"])]
    vector_bytes: Option<String>,
}

impl Reading {
    pub fn options(&self, select: &Select) -> OpenOptions<'static> {
        let mut options = self.base.into_iter().fold(OpenOptions::default(), OpenOptions::base);
        options = self.functions.iter().fold(options, |all, name| all.function(name));
        options = self
            .vector_bytes
            .iter()
            .flat_map(|it| it.parse())
            .fold(options, OpenOptions::vector_bytes);
        select
            .objects
            .arch
            .iter()
            .try_fold(options, |it, name| it.arch(name))
            .expect("clap has checked it")
    }

    /// The function for a command to call.
    pub fn callee(&self, command: &str) -> Result<Option<&str>, Failure> {
        match &self.functions[..] {
            [_, _, ..] => Err(Failure::usage(format_args!("`{command}` calls one --function"))),
            functions => Ok(functions.first().map(String::as_str)),
        }
    }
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
        Ok(Self { name, bytes, path: path.to_owned(), linked: Vec::new(), parts: Vec::new() })
    }

    pub fn read_linked(path: &Path, others: &[PathBuf]) -> Result<Self, Failure> {
        let first = Self::read(path)?;
        Ok(Self {
            linked: others.iter().map(|path| Self::read(path)).collect::<Result<_, _>>()?,
            ..first
        })
    }

    /// Adds the segments that lie beside it, if it is split firmware, or its kpack archives.
    pub fn with_parts(self, options: &OpenOptions) -> Result<Self, Failure> {
        let read =
            |path: PathBuf| if path.is_file() { Self::read(&path).map(Ok) } else { Ok(Err(path)) };
        let paths = options.part_paths(&self.path, &self.bytes);
        Ok(Self { parts: paths.into_iter().map(read).collect::<Result<_, _>>()?, ..self })
    }

    /// Reads a file with all that belongs to it.
    pub fn read_whole(
        path: &Path,
        others: &[PathBuf],
        options: &OpenOptions,
    ) -> Result<Self, Failure> {
        Self::read_linked(path, others)?.with_parts(options)
    }

    /// Opens this file, with those linked to it.
    pub fn open<'a>(&'a self, mut options: OpenOptions<'a>) -> Result<unkern::File<'a>, Failure> {
        for (number, part) in self.parts.iter().enumerate() {
            options = match part {
                Ok(part) => options.part(number, &part.bytes),
                Err(path) => options.missing_part(number, path),
            };
        }
        if let Some(folder) = self.path.parent().filter(|_| self.path != Path::new("/dev/stdin")) {
            options = options.include_from(&Path::new(".").join(folder));
        }
        let all: Vec<&[u8]> = [self].into_iter().chain(&self.linked).map(|it| &*it.bytes).collect();
        let file = options.link(&all).map_err(|error| self.error(error))?;
        file.warnings().iter().for_each(|warning| self.remark("warning", warning));
        Ok(file)
    }

    /// Prints a note or a warning about this file.
    pub fn remark(&self, kind: &str, message: impl Display) {
        remark(kind, format_args!("{}: {message}", self.name));
    }

    /// An error of the library, with the name of the file at fault.
    pub fn error(&self, error: Error) -> Failure {
        let input = error.input().checked_sub(1).map_or(self, |index| &self.linked[index]);
        Failure::of(&input.name, &error)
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
