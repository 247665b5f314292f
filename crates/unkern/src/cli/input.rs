//! Reads the input file.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use unkern::container::{Error, Format};
use unkern::{LoadError, Module, ir};

use super::failure::Failure;

/// A pipe or a device may never end.
const STREAM_LIMIT: u64 = 1 << 30;

pub struct Input {
    /// What messages call the file.
    pub name: String,
    pub bytes: Vec<u8>,
    /// Where the bytes came from, so that output never replaces them.
    pub path: PathBuf,
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (name, path, bytes) = if path == Path::new("-") {
            ("standard input".to_owned(), Path::new("/dev/stdin"), read_stream(io::stdin().lock()))
        } else if path.is_file() {
            (path.display().to_string(), path, fs::read(path))
        } else {
            (path.display().to_string(), path, File::open(path).and_then(read_stream))
        };
        let bytes = bytes.map_err(|error| Failure::io(&name, "read", &error))?;
        Ok(Self { name, bytes, path: path.to_owned() })
    }

    /// The code objects in the file.
    pub fn modules(&self) -> Result<Vec<Module<'_>>, Failure> {
        unkern::load(&self.bytes).map_err(|error| match help(&error) {
            Some(help) => self.failure(error).with_help(help),
            None => self.failure(error),
        })
    }

    /// The modules in the file, if it is IR text.
    pub fn ir(&self) -> Result<Option<Vec<ir::Module>>, Failure> {
        if self.bytes.starts_with(b"\x7fELF") {
            return Ok(None);
        }
        let text = unkern::text::decode(&self.bytes);
        let parsed = ir::text::is_ir(&text).then(|| ir::text::parse_all(&text)).transpose();
        parsed.map_err(|error| {
            let place = format_args!("{}:{}:{}", self.name, error.line, error.column);
            Failure::in_file(place, &error.cause)
        })
    }

    /// A fault in this file.
    pub fn failure(&self, cause: impl Display) -> Failure {
        Failure::in_file(&self.name, cause)
    }
}

fn read_stream(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if stream.take(STREAM_LIMIT).read_to_end(&mut bytes)? as u64 == STREAM_LIMIT {
        return Err(io::Error::other("the stream reaches 1 GiB; save it to a file first"));
    }
    Ok(bytes)
}

fn help(error: &LoadError) -> Option<&'static str> {
    let format = match error {
        LoadError::UnknownProcessor(_) => return Some("unkern reads code for gfx8 to gfx12"),
        LoadError::Container(Error::Unsupported(format)) => format,
        LoadError::Container(_) => return None,
    };
    Some(match format {
        Format::Gzip | Format::Zip | Format::Xz | Format::Zstd | Format::Archive => {
            "unpack it first"
        }
        Format::OffloadBundle | Format::CompressedOffloadBundle => {
            "take out a code object with `clang-offload-bundler --unbundle`"
        }
        Format::GitLfsPointer => "fetch the real file with `git lfs pull`",
        Format::Text => "give the compiled binary, which is often named .hsaco or .co",
        Format::Unknown => "for bare machine code, use `unkern disasm --raw --arch ARCH`",
        _ => return None,
    })
}
