//! Reads the input file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use memmap2::Mmap;
use unkern::container::{Error, Format};
use unkern::{Contents, LoadError, Module, ir};

use super::failure::Failure;
use super::text::remark;

/// A pipe or a device may never end.
const STREAM_LIMIT: u64 = 1 << 30;

pub struct Input {
    /// What messages call the file.
    pub name: String,
    pub bytes: Bytes,
    /// Where the bytes came from, so that output never replaces them.
    pub path: PathBuf,
    /// The further files of one program.
    pub linked: Vec<Input>,
    contents: OnceLock<Contents>,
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
        Ok(Self {
            name,
            bytes,
            path: path.to_owned(),
            linked: Vec::new(),
            contents: OnceLock::new(),
        })
    }

    pub fn read_linked(path: &Path, others: &[PathBuf]) -> Result<Self, Failure> {
        let first = Self::read(path)?;
        Ok(Self {
            linked: others.iter().map(|path| Self::read(path)).collect::<Result<_, _>>()?,
            ..first
        })
    }

    /// Where the file's code objects are.
    pub fn contents(&self) -> Result<&Contents, Failure> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents);
        }
        let contents = Contents::read(&self.bytes).map_err(|error| self.load_failure(&error))?;
        for warning in contents.listing.iter().flat_map(|listing| &listing.warnings) {
            remark("warning", format_args!("{}: {warning}", self.name));
        }
        Ok(self.contents.get_or_init(|| contents))
    }

    /// Reads some of the file's code objects.
    pub fn modules(&self, indices: &[usize]) -> Result<Vec<Module<'_>>, Failure> {
        self.contents()?.modules(&self.bytes, indices).map_err(|error| self.load_failure(&error))
    }

    pub fn load_failure(&self, error: &LoadError) -> Failure {
        match help(error) {
            Some(help) => self.failure(error).with_help(help),
            None => self.failure(error),
        }
    }

    /// The modules in the file, if it is unkern's or LLVM's IR text, or SPIR-V.
    pub fn ir(&self) -> Result<Option<Vec<ir::Module>>, Failure> {
        if let Some(program) = self.llvm()? {
            return Ok(Some(vec![program.module]));
        }
        if self.is_spirv() {
            return Ok(Some(vec![self.spirv_kernels()?]));
        } else if !unkern::text::is_text(&self.bytes) {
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

fn help(error: &LoadError) -> Option<&'static str> {
    let format = match error {
        LoadError::UnknownProcessor(_) | LoadError::UnsupportedProcessor(_) => {
            return Some("unkern reads code for gfx600 to gfx1201");
        }
        LoadError::InObject { cause, .. } => return help(cause),
        LoadError::Container(Error::Unsupported(format)) => format,
        _ => return None,
    };
    Some(match format {
        Format::Gzip | Format::Zip | Format::Xz | Format::Zstd => "unpack it first",
        Format::Cubin | Format::CudaFatBinary | Format::Ptx => {
            "unkern reads no NVIDIA code; NVIDIA's cuobjdump and nvdisasm do"
        }
        Format::LlvmBitcode => super::llvm::BITCODE_HELP,
        Format::SpirV => "`list`, `disasm`, `decompile` and `mutate` read SPIR-V",
        Format::LlvmText => "`lift`, `decompile`, `run`, `verify` and `power` read LLVM IR",
        Format::GitLfsPointer => "fetch the real file with `git lfs pull`",
        Format::Text => {
            "give the compiled binary, or a listing from clang -S, amdgpu-dis or clrxdisasm"
        }
        Format::Unknown => "for bare machine code, use `unkern disasm --raw --arch ARCH`",
        _ => return None,
    })
}
