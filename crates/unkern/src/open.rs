//! Tells what some bytes are, and hands them to their reader. This is the one place that chooses a front end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use unkern_amdgpu::listing::Unexpanded;
use unkern_container::hexagon::{Binary, is_hexagon, segment_count};
use unkern_container::{self as container, identify};
use unkern_hexagon::Settings;
use unkern_ir as ir;

use crate::error::{Error, ErrorKind, Result};
use crate::file::Content;
use crate::frontend::amdgpu::objects::{Objects, pack_paths};
use crate::frontend::amdgpu::{RawCode, macros};
use crate::frontend::hexagon::Hexagon;
use crate::frontend::ir::IrModule;
use crate::selection::Arch;
use crate::{File, guard, spirv, text};

const BITCODE_HELP: &str =
    "turn it into text with `llvm-dis FILE.bc -o FILE.ll`, or compile with `clang -S -emit-llvm`";

/// The reader that a file goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A code object, or a library, archive or bundle of them. Any other binary file is tried as one.
    AmdGpu,
    /// AMD GPU assembly. Any other text is tried as that.
    Listing,
    /// An ELF file for Hexagon, or bare code for it.
    Hexagon,
    /// A SPIR-V binary.
    Spirv,
    /// LLVM IR as text.
    LlvmIr,
    /// unkern's own IR as text.
    IrText,
}

/// How to read a file that does not say all about itself: bare code, split firmware, or code with
/// functions that are not found.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions<'a> {
    arch: Option<Arch>,
    is_raw: bool,
    base: Option<u32>,
    parts: BTreeMap<usize, Result<&'a [u8], String>>,
    functions: Vec<String>,
    vector_bytes: Option<u32>,
    folder: Option<PathBuf>,
}

impl<'a> OpenOptions<'a> {
    /// Says which processor the file should be for, such as `gfx1100` or `hexagon`.
    pub fn arch(self, name: &str) -> Result<Self> {
        Ok(Self { arch: Some(Arch::parse(name)?), ..self })
    }

    /// Reads bare code for the [`arch`](Self::arch), from address 0. Bare GPU code can only be disassembled.
    pub fn raw(self, is_raw: bool) -> Self {
        Self { is_raw, ..self }
    }

    /// Reads bare Hexagon code and data, whose first byte has this address and is the entry.
    pub fn base(self, address: u32) -> Self {
        Self { base: Some(address), ..self }
    }

    /// Gives a segment of split firmware: 2 for the file that ends in `.b02`. A kpack archive takes any number.
    pub fn part(mut self, number: usize, bytes: &'a [u8]) -> Self {
        self.parts.insert(number, Ok(bytes));
        self
    }

    /// Says where a segment was looked for in vain. That is an error only if the segment is needed.
    pub fn missing_part(mut self, number: usize, path: &Path) -> Self {
        self.parts.insert(number, Err(format!("there is no {}", path.display())));
        self
    }

    /// Where each segment would lie if the file at `path` is the head of split firmware, or the kpack
    /// archives of a library that has its GPU code in those.
    pub fn part_paths(&self, path: &Path, bytes: &[u8]) -> Vec<PathBuf> {
        if self.base.is_none() && !self.is_raw && !is_hexagon(bytes) {
            return pack_paths(path, bytes);
        }
        let count = if self.base.is_none() && is_hexagon(bytes) { segment_count(bytes) } else { 0 };
        let find = |number: usize| {
            // Firmware partitions are FAT, so a copy may have its names in capitals.
            let [small, capital] =
                ['b', 'B'].map(|it| path.with_extension(format!("{it}{number:02}")));
            if !small.is_file() && capital.is_file() { capital } else { small }
        };
        (0..count).map(find).collect()
    }

    /// Adds a function to those that are found in Hexagon code, by its symbol or by an address such as `0x1a40`.
    pub fn function(mut self, name: &str) -> Self {
        self.functions.push(name.to_owned());
        self
    }

    /// Sets the length of an HVX vector to 64 or 128 bytes. The default is 128.
    pub fn vector_bytes(self, bytes: u32) -> Self {
        Self { vector_bytes: Some(bytes), ..self }
    }

    /// Lets a listing `.include` files from this folder and those within it. Without one, it can include none.
    pub fn include_from(self, folder: &Path) -> Self {
        Self { folder: Some(folder.to_owned()), ..self }
    }

    /// What some bytes would be read as. It does not check that they are sound.
    pub fn format(&self, bytes: &[u8]) -> Format {
        match () {
            () if self.base.is_some() || (self.is_raw && self.names_hexagon()) => Format::Hexagon,
            () if self.is_raw => Format::AmdGpu,
            () if is_hexagon(bytes) => Format::Hexagon,
            () if unkern_spirv::is_spirv(bytes) => Format::Spirv,
            () if !text::is_text(bytes) => Format::AmdGpu,
            // A licence may stand ahead of the first line of IR.
            () if unkern_llvm::is_llvm(&text::lossy(&bytes[..bytes.len().min(1 << 16)])) => {
                Format::LlvmIr
            }
            () if ir::text::is_ir(&text::lossy(bytes)) => Format::IrText,
            () => Format::Listing,
        }
    }

    /// Reads the bytes of a file.
    pub fn open(&self, bytes: &'a [u8]) -> Result<File<'a>> {
        self.link(&[bytes])
    }

    /// Links several files of LLVM IR into one program. Given one file, it is [`open`](Self::open).
    pub fn link(&self, inputs: &[&'a [u8]]) -> Result<File<'a>> {
        let bytes = inputs.first().copied().unwrap_or_default();
        guard::caught(|| {
            let format = self.format(bytes);
            self.check(format, inputs)?;
            let content = match format {
                Format::Hexagon => self.read_hexagon(bytes)?,
                Format::AmdGpu if self.is_raw => self.read_raw(bytes)?,
                Format::AmdGpu => {
                    let packs = Vec::from_iter(self.parts.values().flatten().copied());
                    Content::Objects(Box::new(Objects::read(bytes, None, &packs)?))
                }
                Format::Listing => Content::Objects(Box::new(self.read_listing(bytes)?)),
                Format::Spirv => spirv::read(bytes).map(|_| Content::Spirv)?,
                Format::LlvmIr => read_llvm(inputs, self.arch.as_ref().and_then(|it| it.target))?,
                Format::IrText => read_ir(&text::lossy(bytes))?,
            };
            Ok(File { bytes, format, content })
        })
    }

    fn names_hexagon(&self) -> bool {
        self.arch.as_ref().is_some_and(|it| it.id == "hexagon")
    }

    /// Fails if the options or the further inputs do not go with the first one's format.
    fn check(&self, format: Format, inputs: &[&[u8]]) -> Result<()> {
        let is_ir = matches!(format, Format::LlvmIr | Format::IrText);
        if format != Format::Hexagon && self.names_hexagon() && !is_ir {
            return Err(Error::new(ErrorKind::Unsupported, "this is no ELF file for Hexagon")
                .with_help("--base ADDRESS reads it as bare code"));
        } else if format != Format::Hexagon
            && (!self.functions.is_empty() || self.vector_bytes.is_some())
        {
            let cause = "--function and --vector-bytes are for Hexagon code";
            return Err(Error::new(ErrorKind::Usage, cause));
        } else if inputs.len() == 1 && (self.is_raw || self.base.is_some()) {
            return Ok(());
        }
        for (at, input) in inputs.iter().enumerate() {
            text::refuse_unmarked(input).map_err(|error| error.in_input(at))?;
            let error = match identify(input) {
                container::Format::LlvmBitcode => {
                    let cause = "this is LLVM bitcode, and unkern reads LLVM IR as text";
                    Error::new(ErrorKind::Unsupported, cause).with_help(BITCODE_HELP)
                }
                other if inputs.len() > 1 && self.format(input) != Format::LlvmIr => {
                    let cause =
                        format_args!("this is {other}, and only LLVM IR text can be linked");
                    Error::new(ErrorKind::Unsupported, cause)
                }
                _ => continue,
            };
            return Err(error.in_input(at));
        }
        Ok(())
    }

    fn read_listing(&self, bytes: &[u8]) -> Result<Objects> {
        let text = text::lossy(bytes);
        match Unexpanded::find(&text) {
            Some(listing) => {
                let arch = self.arch.as_ref().map(|it| &*it.id);
                Objects::of_assembled(macros::assemble(&listing, arch, self.folder.as_deref())?)
            }
            None => Objects::read(bytes, Some(&text), &[]),
        }
    }

    fn read_raw(&self, bytes: &'a [u8]) -> Result<Content<'a>> {
        match self.arch.as_ref().and_then(|it| it.target) {
            _ if bytes.is_empty() => Err(Error::new(ErrorKind::Invalid, container::Error::Empty)),
            Some(gpu) => Ok(Content::Raw(RawCode(bytes, gpu))),
            None => Err(Error::new(ErrorKind::Usage, "bare code needs a processor")),
        }
    }

    fn read_hexagon(&self, bytes: &'a [u8]) -> Result<Content<'a>> {
        let vector_bytes = self.vector_bytes.unwrap_or(Settings::default().vector_bytes);
        if !matches!(vector_bytes, 64 | 128) {
            return Err(Error::new(ErrorKind::Usage, "a vector has 64 or 128 bytes"));
        } else if self.base.is_some_and(|it| it % 4 != 0) {
            return Err(Error::new(ErrorKind::Usage, "code starts at a multiple of 4"));
        }
        let part = |number| {
            let missing = || Err(format!("its part {number} is not given"));
            self.parts.get(&number).cloned().unwrap_or_else(missing)
        };
        let binary = match self.base.or(self.is_raw.then_some(0)) {
            Some(base) => Binary::raw(bytes, base),
            None => Binary::parse(bytes, part),
        };
        let binary = binary.map_err(|cause| Error::new(ErrorKind::Invalid, cause))?;
        Ok(Content::Modules(vec![Arc::new(Hexagon::new(binary, vector_bytes, &self.functions)?)]))
    }
}

fn read_llvm<'a>(inputs: &[&[u8]], gpu: Option<unkern_amdgpu::Target>) -> Result<Content<'a>> {
    let texts: Vec<_> = inputs.iter().map(|bytes| text::lossy(bytes)).collect();
    ir::work::grant(texts.iter().map(|text| text.len()).sum(), ir::work::PER_BYTE);
    let read = unkern_llvm::read_for(&texts.iter().map(|text| &**text).collect::<Vec<_>>(), gpu);
    let program = read.map_err(|error| {
        let invalid = Error::new(ErrorKind::Invalid, &error).in_input(error.file);
        invalid.at_span(&texts[error.file], error.span)
    })?;
    let mut module = IrModule::new(program.module).with_strict(program.strict);
    (module.directories, module.inlined) = (program.directories, program.inlined);
    Ok(Content::Modules(vec![Arc::new(module)]))
}

fn read_ir<'a>(text: &str) -> Result<Content<'a>> {
    ir::work::grant(text.len(), ir::work::PER_BYTE);
    let modules = ir::text::parse_all(text).map_err(|error| {
        Error::new(ErrorKind::Invalid, &error.cause).at(error.line, error.column)
    })?;
    Ok(Content::Modules(modules.into_iter().map(|it| Arc::new(IrModule::new(it)) as _).collect()))
}
