//! Machine code and SPIR-V as text.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::error::{Error, ErrorKind, Result};
use crate::file::Content;
use crate::frontend::amdgpu::RawCode;
use crate::frontend::hexagon::records::PacketDetails;
use crate::frontend::{Frontend, MachineCode};
use crate::selection::Chosen;
use crate::{File, OpenOptions, Selection, guard, spirv};

/// Code that is ready to be printed. It is decoded as it is written, so none of the text is kept.
pub struct Assembly<'a>(Listed<'a>);

enum Listed<'a> {
    Modules(Vec<(Arc<dyn Frontend + 'a>, Chosen)>),
    Raw(RawCode<'a>),
    Spirv(String),
}

/// One instruction of machine code, one packet of Hexagon code, or bytes that are none. It serialises
/// as the record of `unkern disasm --json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instruction<'a> {
    /// The address that the file states.
    pub address: u64,
    /// Its encoding.
    pub bytes: &'a [u8],
    /// In LLVM's syntax; `None` for data.
    pub text: Option<&'a str>,
    pub(crate) packet: Option<PacketDetails<'a>>,
}

impl Serialize for Instruction<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Record<'a> {
            address: u64,
            size: usize,
            text: Option<&'a str>,
            #[serde(flatten)]
            packet: Option<PacketDetails<'a>>,
        }
        let Self { address, bytes, text, packet } = *self;
        Record { address, size: bytes.len(), text, packet }.serialize(serializer)
    }
}

impl File<'_> {
    /// The selected machine code, or a whole module of SPIR-V. Unless the selection names some,
    /// other functions and padding are included.
    ///
    /// ```
    /// use unkern::{File, Selection};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/saxpy.hsaco");
    /// let bytes = std::fs::read(path)?;
    /// let file = File::open(&bytes)?;
    /// let mut text = Vec::new();
    /// file.disassemble(&Selection::default())?.write(&mut text)?;
    /// assert!(String::from_utf8(text)?.contains("v_fma_f32 v2, s1, v2, v3"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn disassemble(&self, selection: &Selection) -> Result<Assembly<'_>> {
        guard::caught(|| match &self.content {
            &Content::Raw(code) => Ok(Listed::Raw(code)),
            Content::Spirv if selection.names_kernels() => {
                Err(Error::new(ErrorKind::Usage, "SPIR-V is printed as a whole module"))
            }
            Content::Spirv => Ok(Listed::Spirv(spirv::read(self.bytes)?.disassemble())),
            _ => Listed::of(self.frontends(selection)?, selection),
        })
        .map(Assembly)
    }
}

impl<'a> Listed<'a> {
    fn of(modules: Vec<Arc<dyn Frontend + 'a>>, selection: &Selection) -> Result<Self> {
        modules.iter().try_for_each(|module| module.machine_code().map(drop))?;
        let chosen = selection.choose(&modules)?;
        Ok(Self::Modules(modules.into_iter().zip(chosen).collect()))
    }

    fn parts(&self) -> Vec<(&dyn MachineCode, Option<&[usize]>)> {
        match self {
            Self::Modules(modules) => (modules.iter())
                .filter_map(|(module, chosen)| {
                    Some((module.machine_code().ok()?, chosen.as_deref()))
                })
                .collect(),
            Self::Raw(code) => vec![(code, None)],
            Self::Spirv(_) => Vec::new(),
        }
    }
}

impl<'a> Assembly<'a> {
    /// Bare code for a processor such as `gfx1100` or `hexagon`, starting at address 0.
    pub fn raw(bytes: &'a [u8], arch: &str) -> Result<Self> {
        match OpenOptions::default().arch(arch)?.raw(true).open(bytes)?.content {
            Content::Raw(code) => Ok(Self(Listed::Raw(code))),
            Content::Modules(modules) => Listed::of(modules, &Selection::default()).map(Self),
            _ => unreachable!("bare code is in no container"),
        }
    }

    /// Writes what `unkern disasm` prints. Control codes in names are escaped.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Listed::Spirv(text) = &self.0 {
            return out.write_all(text.as_bytes());
        }
        let mut out = BufWriter::with_capacity(1 << 16, out);
        self.0.parts().into_iter().try_for_each(|(code, chosen)| code.write(chosen, &mut out))?;
        out.flush()
    }

    /// Shows each instruction of machine code to `visit`, until that fails. SPIR-V has none. Like
    /// llvm-objdump, it takes code from gfx10 on for wave32.
    pub fn for_each<E>(
        &self,
        mut visit: impl FnMut(Instruction) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        let mut visit = |instruction: Instruction| {
            result = visit(instruction);
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let _ = self
            .0
            .parts()
            .into_iter()
            .try_for_each(|(code, chosen)| code.visit(chosen, &mut visit));
        result
    }
}

impl std::fmt::Debug for Assembly<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Assembly").finish_non_exhaustive()
    }
}
