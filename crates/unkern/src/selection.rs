//! Chooses code objects by processor or number, and functions by name or address.

use std::cell::LazyCell;
use std::sync::Arc;

use glob::Pattern;
use unkern_amdgpu::{Generation, Target};
use unkern_container::{Demangled, Directory};

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::Frontend;
use crate::frontend::amdgpu::objects::Objects;
use crate::text::summary;
use crate::{Format, Function};

/// A part of a file. The default is all of it that unkern can read.
///
/// ```
/// let selection = unkern::Selection::default().arch("gfx90a")?.kernel("blas::gemm<*>")?;
/// # Ok::<(), unkern::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Selection {
    patterns: Vec<Pattern>,
    pub(crate) arch: Option<Arch>,
    pub(crate) object: Option<usize>,
}

/// The indices of the functions of a module that are named, or `None` for all of it.
pub(crate) type Chosen = Option<Vec<usize>>;

/// A processor, and the feature settings that were asked for.
#[derive(Clone, Debug)]
pub(crate) struct Arch {
    /// `None` for Hexagon and `amdgcnspirv`.
    pub target: Option<Target>,
    pub id: String,
}

impl Selection {
    /// Adds the kernels, or the functions of a program, whose symbol matches a glob. One in C++ also goes
    /// by `scale`, `blas::scale`, `blas::scale<float>` and its whole signature. An address such as
    /// `0x1a40` chooses the one whose code holds it.
    pub fn kernel(mut self, glob: &str) -> Result<Self> {
        self.patterns.push(Pattern::new(glob).map_err(|it| Error::new(ErrorKind::Usage, it))?);
        Ok(self)
    }

    /// Keeps only the code for a processor, such as `gfx90a` or `gfx90a:xnack+`. Of two builds for
    /// it, the one with `xnack-` is taken.
    pub fn arch(self, name: &str) -> Result<Self> {
        Ok(Self { arch: Some(Arch::parse(name)?), ..self })
    }

    /// Keeps only one code object. They are numbered from 0, in file order.
    pub fn object(self, number: usize) -> Self {
        Self { object: Some(number), ..self }
    }

    pub(crate) fn names_kernels(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub(crate) fn admits(&self, name: &str) -> bool {
        let function = Function::named(name);
        !self.names_kernels() || self.patterns.iter().any(matcher(&function))
    }

    /// The numbers of the selected code objects, whether or not their processors are supported.
    pub(crate) fn all_object_indices(&self, objects: &Objects) -> Result<Vec<usize>> {
        let ids = &objects.target_ids;
        let mut indices: Vec<usize> = match self.object {
            Some(index) if index < ids.len() => vec![index],
            Some(index) => {
                let error = not_found(format_args!("there is no code object {index}"));
                return Err(error.with_help(format_args!("the last is {}", ids.len() - 1)));
            }
            None => (0..ids.len()).collect(),
        };
        let Some(arch) = &self.arch else { return Ok(indices) };
        let held = summary(indices.iter().map(|&index| ids[index].clone()));
        // As the runtime does, a GPU without code of its own takes the SPIR-V.
        let is_portable = |&index: &usize| ids[index] == Directory::PORTABLE;
        if arch.target.is_some()
            && !indices.iter().any(|&it| arch.suits(&ids[it]))
            && indices.iter().any(is_portable)
        {
            return Ok(indices.into_iter().filter(is_portable).collect());
        }
        indices.retain(|&index| arch.suits(&ids[index]));
        match (preferred(objects, &indices), self.object) {
            // Objects that leave a feature open go with those that set it.
            (Some(best), _) => indices.retain(|&index| best.suits(&ids[index])),
            (None, _) if !indices.is_empty() => {}
            (None, None) => return Err(arch.missing(&held)),
            (None, Some(index)) => {
                let cause = format_args!("code object {index} is for {held}, not {}", arch.id);
                return Err(not_found(cause));
            }
        }
        Ok(indices)
    }

    /// Those of them that can be read, unless there is none.
    pub(crate) fn object_indices(&self, objects: &Objects) -> Result<Vec<usize>> {
        let (supported, others): (Vec<_>, Vec<_>) = self
            .all_object_indices(objects)?
            .into_iter()
            .partition(|&index| target_of(&objects.target_ids[index]).is_some());
        Ok(if supported.is_empty() { others } else { supported })
    }

    /// Those modules that are for the selected processor, of a file that has no code objects.
    pub(crate) fn by_processor<'a>(
        &self,
        format: Format,
        modules: &[Arc<dyn Frontend + 'a>],
    ) -> Result<Vec<Arc<dyn Frontend + 'a>>> {
        let names_gpu = self.arch.as_ref().is_some_and(|it| it.target.is_some());
        if format == Format::Hexagon && (self.object.is_some() || names_gpu) {
            let cause = "Hexagon code has no code objects or GPUs to choose from";
            return Err(Error::new(ErrorKind::Usage, cause));
        } else if self.object.is_some() {
            let cause = "--object chooses a code object, and IR text has none";
            return Err(Error::new(ErrorKind::Usage, cause));
        }
        let mut modules = modules.to_vec();
        if let Some(arch) = &self.arch {
            let held = summary(modules.iter().map(|module| module.target().arch.clone()));
            modules.retain(|it| it.target().arch == arch.target.map_or(&*arch.id, |it| it.name()));
            if modules.is_empty() {
                return Err(arch.missing(&held));
            }
        }
        Ok(modules)
    }

    /// One for each module. It is an error if a pattern matches nothing.
    pub(crate) fn choose(&self, modules: &[Arc<dyn Frontend + '_>]) -> Result<Vec<Chosen>> {
        if !self.names_kernels() {
            return Ok(vec![None; modules.len()]);
        }
        let (mut is_used, mut all_chosen) = (vec![false; self.patterns.len()], Vec::new());
        for module in modules {
            let mut chosen = Vec::new();
            for index in 0..module.function_count()? {
                let (function, mut is_chosen) = (module.function(index), false);
                let matches = matcher(&function);
                for (pattern, is_used) in self.patterns.iter().zip(&mut is_used) {
                    if !(is_chosen && *is_used) && matches(pattern) {
                        (is_chosen, *is_used) = (true, true);
                    }
                }
                chosen.extend(is_chosen.then_some(index));
            }
            all_chosen.push(Some(chosen));
        }
        match is_used.iter().position(|it| !it) {
            Some(idle) => Err(no_match(&self.patterns[idle], modules)),
            None => Ok(all_chosen),
        }
    }
}

fn no_match(pattern: &Pattern, modules: &[Arc<dyn Frontend + '_>]) -> Error {
    let has_kernels = modules.iter().any(|it| it.target().has_kernels);
    let noun = if has_kernels { "kernel" } else { "function" };
    let error = not_found(format_args!("no {noun} matches `{pattern}`"));
    let names = modules.iter().flat_map(|module| {
        (0..module.function_count().unwrap_or(0)).map(|index| module.function(index).name)
    });
    match summary(names.map(|name| Demangled::new(name).map_or(name.into(), |it| it.identifier())))
    {
        names if names.is_empty() => error.with_help(format_args!("the file has no {noun}s")),
        names => error.with_help(format_args!("the {noun}s are {names}")),
    }
}

impl Arch {
    pub fn parse(text: &str) -> Result<Self> {
        let usage = |cause: &str| Err(Error::new(ErrorKind::Usage, cause));
        let id = text.to_ascii_lowercase();
        if id == "hexagon" || id == Directory::PORTABLE {
            return Ok(Self { target: None, id });
        }
        let mut parts = id.split(':');
        let Some(target) = parts.next().and_then(Target::from_name) else {
            let names: Vec<_> = Target::all().map(|target| target.name()).collect();
            return usage(&format!(
                "the processors are {}, amdgcnspirv and hexagon",
                names.join(", ")
            ));
        };
        if !parts.all(|feature| ["xnack+", "xnack-", "sramecc+", "sramecc-"].contains(&feature)) {
            return usage("the features are xnack and sramecc, each followed by + or -");
        }
        Ok(Self { target: Some(target), id })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    fn missing(&self, held: &str) -> Error {
        not_found(format_args!("there is no code for {}; the file holds {held}", self.id))
    }

    /// Code that leaves a feature open suits either setting.
    pub fn suits(&self, target_id: &str) -> bool {
        let agrees = |wanted: &str| {
            target_id.contains(wanted) || !target_id.contains(wanted.trim_end_matches(['+', '-']))
        };
        self.id == target_id
            || self.target.is_some()
                && target_of(target_id) == self.target
                && self.id.split(':').skip(1).all(agrees)
    }
}

fn not_found(cause: std::fmt::Arguments) -> Error {
    Error::new(ErrorKind::NotFound, cause)
}

fn target_of(target_id: &str) -> Option<Target> {
    Target::from_name(target_id.split(':').next()?)
}

/// The processor to take from some code objects, if only one is wanted. Gfx9 has the plainest code,
/// and `xnack-` is what most machines run.
pub(crate) fn preferred(objects: &Objects, indices: &[usize]) -> Option<Arch> {
    let arches = indices.iter().filter_map(|&index| Arch::parse(&objects.target_ids[index]).ok());
    arches.min_by_key(|Arch { target, id }| {
        let age = Target::all().position(|other| Some(other) == *target);
        let xnack = (id.contains("xnack+"), !id.contains("xnack-"));
        (
            target.is_none(),
            target.is_none_or(|it| it.generation() != Generation::Gfx9),
            age,
            xnack,
            id.clone(),
        )
    })
}

/// Whether a pattern names a function. That is demangled at most once, however many patterns there are.
fn matcher<'a>(function: &'a Function) -> impl Fn(&Pattern) -> bool + 'a {
    let demangled = LazyCell::new(|| {
        let name = Demangled::new(function.name)?;
        Some([
            name.identifier(),
            name.template_name(),
            name.qualified_name().into(),
            name.signature,
        ])
    });
    move |pattern| {
        let holds_address = || {
            let address = u64::from_str_radix(pattern.as_str().strip_prefix("0x")?, 16).ok()?;
            Some(address.checked_sub(function.address?)? < function.code_bytes?.max(1))
        };
        let fits = |name: &str| pattern.as_str() == name || pattern.matches(name);
        fits(function.name)
            || holds_address() == Some(true)
            || demangled.iter().flatten().any(|name| fits(name))
    }
}
