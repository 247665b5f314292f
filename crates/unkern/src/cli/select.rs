//! Chooses code objects with `--arch` and `--object`, and kernels with `--kernel`.

use glob::Pattern;
use unkern::amdgpu::{Generation, Target};
use unkern::container::{Demangled, Kernel};
use unkern::{Module, ir};

use super::failure::Failure;
use super::input::Input;
use super::text::remark;

#[derive(clap::Args)]
pub struct Selection {
    /// Only kernels whose symbol or demangled name matches; may be repeated
    #[arg(long = "kernel", value_name = "GLOB")]
    patterns: Vec<Pattern>,
    #[command(flatten)]
    pub objects: Objects,
}

#[derive(clap::Args)]
pub struct Objects {
    /// Only code for this processor, such as gfx90a or gfx90a:xnack+
    #[arg(long, value_name = "ARCH", value_parser = Arch::parse)]
    pub arch: Option<Arch>,
    /// Only the code object with this number, as `list` shows it
    #[arg(long, value_name = "N")]
    object: Option<usize>,
}

/// What to take from a file with code for several processors, if no option says.
#[derive(Clone, Copy, PartialEq)]
pub enum Breadth {
    One,
    Supported,
    Every,
}

/// A processor, and the feature settings that the user asked for.
#[derive(Clone)]
pub struct Arch {
    pub target: Target,
    id: String,
}

impl Arch {
    fn parse(text: &str) -> Result<Self, String> {
        let id = text.to_ascii_lowercase();
        let mut parts = id.split(':');
        let Some(target) = parts.next().and_then(Target::from_name) else {
            let names: Vec<_> = Target::all().map(|target| target.name()).collect();
            return Err(format!("the processors are {}", names.join(", ")));
        };
        if !parts.all(|feature| ["xnack+", "xnack-", "sramecc+", "sramecc-"].contains(&feature)) {
            return Err("the features are xnack and sramecc, each followed by + or -".to_owned());
        }
        Ok(Self { target, id })
    }

    fn missing(&self, input: &Input, held: &str) -> Failure {
        input.failure(format_args!("there is no code for {}; the file holds {held}", self.id))
    }

    /// Code that leaves a feature open suits either setting.
    fn suits(&self, target_id: &str) -> bool {
        let agrees = |wanted: &str| {
            target_id.contains(wanted) || !target_id.contains(wanted.trim_end_matches(['+', '-']))
        };
        target_of(target_id) == Some(self.target) && self.id.split(':').skip(1).all(agrees)
    }
}

fn target_of(target_id: &str) -> Option<Target> {
    Target::from_name(target_id.split(':').next()?)
}

/// Lower is better: gfx9 has the plainest code, and `xnack-` is what most machines run.
fn preference(target_id: &str) -> impl Ord {
    let age = Target::all().position(|target| Some(target) == target_of(target_id));
    let is_gfx9 = target_of(target_id).is_some_and(|it| it.generation() == Generation::Gfx9);
    let xnack = (target_id.contains("xnack+"), !target_id.contains("xnack-"));
    (age.is_none(), !is_gfx9, age, xnack, target_id)
}

impl Objects {
    /// The numbers of the chosen code objects. It is an error if there is none.
    pub fn indices(&self, input: &Input, breadth: Breadth) -> Result<Vec<usize>, Failure> {
        let ids = input.contents()?.target_ids();
        let mut indices: Vec<usize> = match self.object {
            Some(index) if index < ids.len() => vec![index],
            Some(index) => {
                let failure = input.failure(format_args!("there is no code object {index}"));
                return Err(failure.with_help(format_args!("the last is {}", ids.len() - 1)));
            }
            None => (0..ids.len()).collect(),
        };
        let held = |indices: &[usize]| summary(indices.iter().map(|&index| ids[index].clone()));
        if let Some(arch) = &self.arch {
            let before = held(&indices);
            indices.retain(|&index| arch.suits(&ids[index]));
            match self.object {
                _ if !indices.is_empty() => {}
                None => return Err(arch.missing(input, &before)),
                Some(index) => {
                    let cause = format!("code object {index} is for {before}, not {}", arch.id);
                    return Err(input.failure(cause));
                }
            }
        } else if breadth != Breadth::One {
            let (supported, others): (Vec<_>, Vec<_>) =
                indices.iter().partition(|&&index| target_of(&ids[index]).is_some());
            if breadth == Breadth::Every || supported.is_empty() || others.is_empty() {
                return Ok(indices);
            }
            let cause = format!("leaving out the code for {}: not supported", held(&others));
            remark("warning", format_args!("{}: {cause}", input.name));
            return Ok(supported);
        }
        let best = indices.iter().map(|&index| ids[index].as_str()).min_by_key(|id| preference(id));
        let best = best.unwrap_or_default();
        // Objects that leave a feature open go with those that set it.
        let chosen = Arch::parse(best).ok();
        let (taken, left): (Vec<_>, Vec<_>) = indices.iter().partition(|&&index| {
            chosen.as_ref().map_or(ids[index] == best, |chosen| chosen.suits(&ids[index]))
        });
        if !left.is_empty() && self.arch.is_none() {
            let message = format!("taking the code for {best}; --arch chooses {}", held(&left));
            remark("note", format_args!("{}: {message}", input.name));
        }
        Ok(taken)
    }
}

impl Selection {
    /// Whether `--kernel` was given.
    pub fn names_kernels(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// The input's chosen code objects, which are for one processor. It is an error if there is
    /// none, or if a `--kernel` matches nothing in them.
    pub fn modules<'a>(&self, input: &'a Input) -> Result<Vec<Module<'a>>, Failure> {
        self.modules_across(input, Breadth::One)
    }

    pub fn modules_across<'a>(
        &self,
        input: &'a Input,
        breadth: Breadth,
    ) -> Result<Vec<Module<'a>>, Failure> {
        let modules = input.modules(&self.objects.indices(input, breadth)?)?;
        let kernels = modules.iter().flat_map(|module| &module.object.kernels);
        self.check_patterns(input, &kernels.map(|kernel| &kernel.name).collect::<Vec<_>>())?;
        Ok(modules)
    }

    /// The modules of IR text that `--arch` admits, with only the kernels that `--kernel` does.
    pub fn ir_modules(
        &self,
        input: &Input,
        mut modules: Vec<ir::Module>,
    ) -> Result<Vec<ir::Module>, Failure> {
        if self.objects.object.is_some() {
            return Err(Failure::usage("--object chooses a code object, and IR text has none"));
        }
        if let Some(arch) = &self.objects.arch {
            let held = summary(modules.iter().map(|module| module.target.clone()));
            modules.retain(|module| module.target == arch.target.name());
            if modules.is_empty() {
                return Err(arch.missing(input, &held));
            }
        }
        let kernels = modules
            .iter()
            .flat_map(|module| &module.functions)
            .filter(|function| function.kernel.is_some());
        self.check_patterns(input, &kernels.map(|kernel| &kernel.name).collect::<Vec<_>>())?;
        modules.retain_mut(|module| {
            module
                .functions
                .retain(|function| function.kernel.is_none() || self.admits(&function.name));
            !self.names_kernels()
                || module.functions.iter().any(|function| function.kernel.is_some())
        });
        Ok(modules)
    }

    fn check_patterns(&self, input: &Input, names: &[&String]) -> Result<(), Failure> {
        let is_idle = |pattern: &&Pattern| !names.iter().any(|name| matches(pattern, name));
        let Some(pattern) = self.patterns.iter().find(is_idle) else { return Ok(()) };
        let failure = input.failure(format_args!("no kernel matches `{pattern}`"));
        Err(match names {
            [] => failure.with_help("the file has no kernels"),
            _ => failure.with_help(format_args!(
                "the kernels are {}",
                summary(names.iter().map(|&name| match Demangled::new(name) {
                    Some(demangled) => demangled.identifier(),
                    None => name.clone(),
                }))
            )),
        })
    }

    pub fn admits(&self, name: &str) -> bool {
        !self.names_kernels() || self.patterns.iter().any(|pattern| matches(pattern, name))
    }

    /// A module's kernels that `--kernel` admits, in file order.
    pub fn kernels<'a>(&self, module: &'a Module) -> impl Iterator<Item = &'a Kernel> {
        module.object.kernels.iter().filter(move |kernel| self.admits(&kernel.name))
    }
}

/// A C++ kernel also goes by `scale`, `ns::scale`, `ns::scale<float>` and its whole signature.
fn matches(pattern: &Pattern, symbol: &str) -> bool {
    let fits = |name: &str| pattern.as_str() == name || pattern.matches(name);
    fits(symbol)
        || Demangled::new(symbol).is_some_and(|name| {
            let (short, template) = (name.identifier(), name.template_name());
            [&short, &template, name.qualified_name(), &name.signature].into_iter().any(fits)
        })
}

/// The first few distinct names.
fn summary(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 20;
    let mut names: Vec<_> = names.collect();
    names.sort();
    names.dedup();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
