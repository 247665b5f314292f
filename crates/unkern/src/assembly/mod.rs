//! Machine code and SPIR-V as text.

pub mod runs;
pub mod writer;

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use unkern_amdgpu::{Decoder, Target};

use crate::error::{Error, ErrorKind, Result};
use crate::file::{Content, File, read_spirv};
use crate::hexagon::{self, Machine};
use crate::objects::Module;
use crate::{Selection, guard};
use runs::{Run, kernel_runs, module_runs};
use writer::Writer;

/// Code that is ready to be printed. It is decoded as it is written, so none of the text is kept.
pub struct Assembly<'a>(Listed<'a>);

enum Listed<'a> {
    Objects(Vec<Arc<Module<'a>>>, Selection),
    /// Bare code, from address 0.
    Raw(&'a [u8], Target),
    Spirv(String),
    Hexagon(Arc<Machine<'a>>),
}

/// One instruction of machine code, one packet of Hexagon code, or bytes that are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instruction<'a> {
    /// The address that the file states.
    pub address: u64,
    /// Its encoding.
    pub bytes: &'a [u8],
    /// In LLVM's syntax; `None` for data.
    pub text: Option<&'a str>,
}

impl File<'_> {
    /// The selected machine code, or a whole module of SPIR-V. Unless the selection names kernels,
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
            Content::Hexagon(machine) => {
                machine.check(selection).and_then(|()| Listed::hexagon(machine))
            }
            Content::Spirv if selection.names_kernels() => {
                Err(Error::new(ErrorKind::Usage, "SPIR-V is printed as a whole module"))
            }
            Content::Spirv => Ok(Listed::Spirv(read_spirv(self.bytes)?.disassemble())),
            _ => Ok(Listed::Objects(self.code_objects(selection)?, selection.clone())),
        })
        .map(Assembly)
    }
}

impl<'a> Listed<'a> {
    fn hexagon(machine: &Arc<Machine<'a>>) -> Result<Self> {
        match machine.binary.regions.iter().any(|it| it.is_executable && !it.bytes.is_empty()) {
            true => Ok(Self::Hexagon(machine.clone())),
            false => Err(Error::new(ErrorKind::NotFound, "the file has no code")),
        }
    }
}

impl<'a> Assembly<'a> {
    /// Bare code for a processor such as `gfx1100` or `hexagon`, starting at address 0.
    pub fn raw(bytes: &'a [u8], arch: &str) -> Result<Self> {
        let arch = Selection::default().arch(arch)?.arch.expect("it has just been set");
        match arch.target {
            Some(target) => Ok(Self(Listed::Raw(bytes, target))),
            None => Listed::hexagon(&hexagon::Options::default().base(0).read(bytes)?).map(Self),
        }
    }

    /// Writes what `unkern disasm` prints. Control codes in names are escaped.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Listed::Spirv(text) = &self.0 {
            return out.write_all(text.as_bytes());
        }
        let mut out = BufWriter::with_capacity(1 << 16, out);
        if let Listed::Hexagon(machine) = &self.0 {
            machine.write_listing(&mut out)?;
        }
        self.each_part(|target, runs| {
            writeln!(out, "// {}", target.name())?;
            let mut writer = Writer::new(runs);
            runs.iter().try_for_each(|run| writer.write(&mut out, run))
        })?;
        out.flush()
    }

    /// Shows each instruction of machine code to `visit`, until that fails. SPIR-V has none. Like
    /// llvm-objdump, it takes code from gfx10 on for wave32.
    pub fn for_each<E>(
        &self,
        mut visit: impl FnMut(Instruction) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Listed::Hexagon(machine) = &self.0 {
            return machine.listing().runs().try_for_each(|run| {
                run.visit(|item| {
                    let text = item.packet.ok().map(|it| it.llvm_text());
                    visit(Instruction {
                        address: item.address.into(),
                        bytes: item.bytes,
                        text: text.as_deref(),
                    })
                })
            });
        }
        let mut text = String::new();
        self.each_part(|target, runs| {
            let decoder = Decoder::new(target);
            runs.iter().flat_map(|run| run.items(&decoder)).try_for_each(|item| {
                text.clear();
                item.instruction.iter().for_each(|it| it.print(item.address, &mut text));
                let text = item.instruction.is_some().then_some(text.as_str());
                visit(Instruction { address: item.address, bytes: item.bytes, text })
            })
        })
    }

    fn each_part<E>(
        &self,
        mut visit: impl FnMut(Target, &[Run]) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.0 {
            &Listed::Raw(bytes, target) => {
                visit(target, &[Run { labels: &[], address: 0, bytes, target }])
            }
            Listed::Objects(modules, selection) => modules.iter().try_for_each(|module| {
                let kernels = module.object.kernels.iter().filter(|it| selection.admits(&it.name));
                let runs = match selection.names_kernels() {
                    true => kernels.flat_map(|kernel| kernel_runs(module, kernel)).collect(),
                    false => module_runs(module),
                };
                visit(module.target, &runs)
            }),
            Listed::Spirv(_) | Listed::Hexagon(_) => Ok(()),
        }
    }
}

impl std::fmt::Debug for Assembly<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Assembly").finish_non_exhaustive()
    }
}
