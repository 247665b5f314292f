//! An opened file, and the modules and units that a selection takes from it.

use std::sync::Arc;

use unkern_container::Directory;

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::amdgpu::RawCode;
use crate::frontend::amdgpu::objects::Objects;
use crate::frontend::{Frontend, no_machine_code};
use crate::selection::preferred;
use crate::text::summary;
use crate::{Format, OpenOptions, Selection, Target, Unit, guard, spirv};

/// An input, in any format that unkern reads.
///
/// That is an AMD GPU code object, a library, archive or bundle of them, an assembly listing,
/// an ELF file for Hexagon, SPIR-V, LLVM IR as text, or unkern's own IR text. The format is told from the content. Opening
/// reads little of a large library: a code object is unpacked and read once it is selected.
pub struct File<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) format: Format,
    pub(crate) content: Content<'a>,
}

pub(crate) enum Content<'a> {
    /// They have been read.
    Modules(Vec<Arc<dyn Frontend + 'a>>),
    /// Each is read once it is selected.
    Objects(Box<Objects>),
    /// It is read again for each use, as its tree cannot be shared among threads.
    Spirv,
    Raw(RawCode<'a>),
}

/// A part of a file that was compiled and linked as one: a code object, a module of IR, or a program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Module<'a> {
    /// What it was built for.
    pub target: Target,
    /// Those that are selected. There may be none.
    pub units: Vec<Unit<'a>>,
}

impl<'a> File<'a> {
    /// Reads the bytes of a file. Text may be UTF-8, or UTF-16 with a byte-order mark, with any line ends.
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
        OpenOptions::default().link(inputs)
    }

    /// What it has been read as.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Where the file may not say all that its binary did, as a listing can lose a sign.
    pub fn warnings(&self) -> &[String] {
        match &self.content {
            Content::Objects(objects) => &objects.warnings,
            _ => &[],
        }
    }

    /// The selected kernels in file order, or the program that the file holds. If the selection names
    /// functions of a program, its unit has only those.
    ///
    /// Unless the selection names a processor, there is a unit for each processor that a kernel
    /// was built for. A SPIR-V shader is no kernel, and is refused.
    pub fn list(&self, selection: &Selection) -> Result<Vec<Unit<'_>>> {
        Ok(self.modules(selection)?.into_iter().flat_map(|module| module.units).collect())
    }

    /// The same units, by the modules that hold them.
    pub fn modules(&self, selection: &Selection) -> Result<Vec<Module<'_>>> {
        guard::caught(|| {
            let frontends = self.frontends(selection)?;
            let chosen = selection.choose(&frontends)?;
            let module = |(frontend, chosen)| {
                let units = Unit::all_in(frontend, chosen)?;
                Ok(Module { target: frontend.target().clone(), units })
            };
            frontends.iter().zip(chosen).map(module).collect()
        })
    }

    /// How many code objects it holds, whether or not their processors are supported.
    pub fn code_object_count(&self) -> usize {
        self.objects().map_or(0, |objects| objects.target_ids.len())
    }

    /// Narrows a selection to one processor, unless it names one. Gives a note if that leaves code out.
    pub fn for_one_processor(&self, selection: &Selection) -> Result<(Selection, Option<String>)> {
        let (mut selection, mut note) = (selection.clone(), None);
        if let (Ok(objects), None) = (self.objects(), &selection.arch) {
            let indices = selection.all_object_indices(objects)?;
            selection.arch = preferred(objects, &indices).inspect(|best| {
                let ids = indices.iter().map(|&index| objects.target_ids[index].clone());
                let (left, id) = (summary(ids.filter(|id| !best.suits(id))), best.id());
                note = (!left.is_empty())
                    .then(|| format!("taking the code for {id}; --arch chooses {left}"));
            });
        }
        Ok((selection, note))
    }

    /// A warning if a selection has code for processors that are not supported, which is passed over.
    pub fn unsupported(&self, selection: &Selection) -> Option<String> {
        let objects = self.objects().ok()?;
        let (all, taken) =
            (selection.all_object_indices(objects), selection.object_indices(objects).ok()?);
        let left = all.ok()?.into_iter().filter(|index| taken.binary_search(index).is_err());
        let ids = summary(left.map(|index| objects.target_ids[index].clone()));
        let why = if ids == Directory::PORTABLE { "--arch chooses it" } else { "not supported" };
        (!ids.is_empty()).then(|| format!("leaving out the code for {ids}: {why}"))
    }

    /// The modules for the selected processors.
    pub(crate) fn frontends(&self, selection: &Selection) -> Result<Vec<Arc<dyn Frontend + '_>>> {
        let gpu = selection.arch.as_ref().and_then(|it| it.target);
        match &self.content {
            Content::Objects(objects) => {
                let indices = selection.object_indices(objects)?;
                if indices.iter().all(|&it| objects.target_ids[it] == Directory::PORTABLE) {
                    let read = |&it| Ok(Arc::new(objects.portable(self.bytes, it, gpu)?) as _);
                    return indices.iter().map(read).collect();
                }
                let modules = objects.modules(self.bytes, &indices)?;
                Ok(modules.into_iter().map(|it| Arc::new(it) as _).collect())
            }
            Content::Modules(modules) => selection.by_processor(self.format, modules),
            Content::Spirv => {
                let module = Arc::new(spirv::kernels(self.bytes, gpu)?);
                selection.by_processor(self.format, &[module])
            }
            Content::Raw(_) => Err(Error::no_kernels()),
        }
    }

    pub(crate) fn objects(&self) -> Result<&Objects> {
        let unsupported = |cause| Error::new(ErrorKind::Unsupported, cause);
        Err(match (&self.content, self.format) {
            (Content::Objects(objects), _) => return Ok(objects),
            (Content::Raw(_), _) => unsupported("this is bare code, which has no code objects"),
            (_, Format::Hexagon) => unsupported("this is Hexagon code, which has no code objects"),
            (_, Format::Spirv) => no_machine_code("a SPIR-V module"),
            _ => no_machine_code("IR text"),
        })
    }
}

impl std::fmt::Debug for File<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("File").field("format", &self.format).finish_non_exhaustive()
    }
}
