//! Tells what some bytes are, and hands them to their reader.

use std::collections::BTreeMap;
use std::sync::Arc;

use unkern_container::hexagon::is_hexagon;
use unkern_container::{Format, identify};
use unkern_ir as ir;
use unkern_spirv::{self as spirv, LowerError};

use crate::error::{Error, ErrorKind, Result};
use crate::hexagon::{self, Machine};
use crate::objects::{Module, Objects};
use crate::selection::Selection;
use crate::unit::{Code, SharedIr, Unit};
use crate::{guard, text};

const BITCODE_HELP: &str =
    "turn it into text with `llvm-dis FILE.bc -o FILE.ll`, or compile with `clang -S -emit-llvm`";

/// An input, in any format that unkern reads.
///
/// That is an AMD GPU code object, a library, archive or bundle of them, an assembly listing,
/// an ELF file for Hexagon, SPIR-V, LLVM IR as text, or unkern's own IR text. The format is told from the content. Opening
/// reads little of a large library: a code object is unpacked and read once it is selected.
pub struct File<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) content: Content<'a>,
}

pub(crate) enum Content<'a> {
    Hexagon(Arc<Machine<'a>>),
    Objects(Box<Objects>),
    /// It is read again for each use, as its tree cannot be shared among threads.
    Spirv,
    Ir {
        modules: Vec<Arc<SharedIr>>,
        /// For each source file that debug info names, the directory in which it was compiled.
        directories: BTreeMap<String, String>,
        /// The functions whose calls the compiler may have inlined or dropped, and whether debug info shows that it did.
        inlined: BTreeMap<String, bool>,
    },
}

impl<'a> File<'a> {
    /// Reads the bytes of a file. Text may be UTF-8 or UTF-16, with any line ends.
    ///
    /// ```
    /// use unkern::{ErrorKind, File};
    ///
    /// let error = File::open(b"\x1f\x8b\x08").unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Unsupported);
    /// assert_eq!(error.help(), Some("unpack it first"));
    /// ```
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        Self::link(&[bytes])
    }

    /// Links several files of LLVM IR into one program. Given one file, it is [`open`](Self::open).
    pub fn link(inputs: &[&'a [u8]]) -> Result<Self> {
        let bytes = inputs.first().copied().unwrap_or_default();
        let content = guard::caught(|| match inputs.iter().position(|input| !is_llvm(input)) {
            None if !inputs.is_empty() => read_llvm(inputs),
            Some(at) if identify(inputs[at]) == Format::LlvmBitcode => {
                let cause = "this is LLVM bitcode, and unkern reads LLVM IR as text";
                Err(Error::new(ErrorKind::Unsupported, cause).with_help(BITCODE_HELP).in_input(at))
            }
            Some(at) if inputs.len() > 1 => {
                let format = identify(inputs[at]);
                let cause = format_args!("this is {format}, and only LLVM IR text can be linked");
                Err(Error::new(ErrorKind::Unsupported, cause).in_input(at))
            }
            _ => read_other(bytes),
        })?;
        Ok(Self { bytes, content })
    }

    /// Where the file may not say all that its binary did, as a listing can lose a sign.
    pub fn warnings(&self) -> &[String] {
        match &self.content {
            Content::Objects(objects) => objects.listing.as_ref().map_or(&[], |it| &it.warnings),
            _ => &[],
        }
    }

    /// The selected kernels in file order, or the program that the file holds.
    ///
    /// Unless the selection names a processor, there is a unit for each processor that a kernel
    /// was built for. A SPIR-V shader is no kernel, and is refused.
    pub fn list(&self, selection: &Selection) -> Result<Vec<Unit<'_>>> {
        guard::caught(|| match &self.content {
            Content::Objects(_) => {
                let modules = self.code_objects(selection)?;
                Ok(modules.iter().flat_map(|it| Unit::in_code_object(it, selection)).collect())
            }
            Content::Hexagon(machine) => {
                machine.check(selection).and_then(|()| machine.image())?;
                Ok(vec![Unit { code: Code::Hexagon(machine.clone()) }])
            }
            Content::Spirv => {
                let module = Arc::new(SharedIr::new(self.spirv_kernels()?));
                Ok(Unit::in_ir(&selection.ir_modules(&[module])?, selection))
            }
            Content::Ir { modules, .. } => {
                Ok(Unit::in_ir(&selection.ir_modules(modules)?, selection))
            }
        })
    }

    pub(crate) fn hexagon(&self) -> Option<&Machine<'a>> {
        if let Content::Hexagon(machine) = &self.content { Some(machine) } else { None }
    }

    /// The program, if the file holds one and no kernels.
    pub(crate) fn program(&self) -> Option<Unit<'_>> {
        match &self.content {
            Content::Hexagon(machine) => Some(Unit { code: Code::Hexagon(machine.clone()) }),
            Content::Ir { modules, .. } if modules.len() == 1 && modules[0].is_program() => {
                Unit::in_ir(modules, &Selection::default()).pop()
            }
            _ => None,
        }
    }

    /// The selected code objects. It is an error if a pattern matches no kernel in them.
    pub(crate) fn code_objects(&self, selection: &Selection) -> Result<Vec<Arc<Module<'_>>>> {
        let objects = self.objects()?;
        let modules = objects.modules(self.bytes, &selection.object_indices(objects)?)?;
        let kernels = modules.iter().flat_map(|module| &module.object.kernels);
        selection.check_patterns(&kernels.map(|kernel| &*kernel.name).collect::<Vec<_>>())?;
        Ok(modules.into_iter().map(Arc::new).collect())
    }

    pub(crate) fn objects(&self) -> Result<&Objects> {
        let what = match &self.content {
            Content::Objects(objects) => return Ok(objects),
            Content::Hexagon(_) => {
                let cause = "this is Hexagon code, which has no code objects";
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
            Content::Spirv => "a SPIR-V module",
            Content::Ir { .. } => "IR text",
        };
        let cause = format_args!("this is {what}, which holds no machine code");
        Err(Error::new(ErrorKind::Unsupported, cause)
            .with_help("`unkern lift` prints it as unkern's IR, and `unkern decompile` as source"))
    }

    fn spirv_kernels(&self) -> Result<ir::Module> {
        ir::work::grant(self.bytes.len(), ir::work::PER_BYTE);
        read_spirv(self.bytes)?.lower().map_err(|error| {
            let (kind, help) = match error {
                LowerError::Shader(_) => {
                    (ErrorKind::Unsupported, "SPIRV-Cross turns a shader into GLSL, HLSL or MSL")
                }
                LowerError::NoEntryPoint => (
                    ErrorKind::Unsupported,
                    "spirv-link joins a library to the kernels that use it",
                ),
                LowerError::Invalid(_) => (
                    ErrorKind::Invalid,
                    "`unkern disasm` shows the instructions, and spirv-val checks them",
                ),
            };
            Error::new(kind, error).with_help(help)
        })
    }
}

impl std::fmt::Debug for File<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("File").field("format", &identify(self.bytes)).finish_non_exhaustive()
    }
}

pub(crate) fn read_spirv(bytes: &[u8]) -> Result<spirv::Module> {
    if !spirv::is_spirv(bytes) {
        let what = if bytes.is_empty() { "empty".into() } else { identify(bytes).to_string() };
        let cause = format_args!("this is {what}, not a SPIR-V binary");
        return Err(Error::new(ErrorKind::Unsupported, cause)
            .with_help("glslangValidator -V compiles GLSL, and spirv-as assembles text"));
    }
    spirv::Module::read(bytes).map_err(|error| Error::new(ErrorKind::Invalid, error))
}

/// Whether a file is LLVM's IR text or unkern's.
pub(crate) fn is_ir(bytes: &[u8]) -> bool {
    is_llvm(bytes) || (text::is_text(bytes) && ir::text::is_ir(&text::decode(bytes)))
}

fn is_llvm(bytes: &[u8]) -> bool {
    // A licence may stand ahead of the first line of IR.
    text::is_text(bytes) && unkern_llvm::is_llvm(&text::decode(&bytes[..bytes.len().min(1 << 16)]))
}

fn read_llvm<'a>(inputs: &[&[u8]]) -> Result<Content<'a>> {
    let texts: Vec<_> = inputs.iter().map(|bytes| text::decode(bytes)).collect();
    ir::work::grant(texts.iter().map(|text| text.len()).sum(), ir::work::PER_BYTE);
    let read = unkern_llvm::read(&texts.iter().map(|text| &**text).collect::<Vec<_>>());
    let program = read.map_err(|error| {
        let position = text::position(&texts[error.file], error.span.start);
        Error::new(ErrorKind::Invalid, &error).in_input(error.file).at(position, Some(error.span))
    })?;
    let modules = vec![Arc::new(SharedIr::new(program.module))];
    Ok(Content::Ir { modules, directories: program.directories, inlined: program.inlined })
}

fn read_other(bytes: &[u8]) -> Result<Content<'_>> {
    if is_hexagon(bytes) {
        return hexagon::Options::default().read(bytes).map(Content::Hexagon);
    } else if spirv::is_spirv(bytes) {
        return read_spirv(bytes).map(|_| Content::Spirv);
    }
    let text = text::is_text(bytes).then(|| text::decode(bytes));
    let Some(text) = text.as_deref().filter(|text| ir::text::is_ir(text)) else {
        return Ok(Content::Objects(Box::new(Objects::read(bytes, text.as_deref())?)));
    };
    ir::work::grant(text.len(), ir::work::PER_BYTE);
    let modules = ir::text::parse_all(text).map_err(|error| {
        Error::new(ErrorKind::Invalid, &error.cause).at((error.line, error.column), None)
    })?;
    let modules = modules.into_iter().map(|module| Arc::new(SharedIr::new(module))).collect();
    Ok(Content::Ir { modules, directories: BTreeMap::new(), inlined: BTreeMap::new() })
}
