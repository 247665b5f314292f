//! Chooses code objects with `--arch` and kernels with `--kernel`.

use glob::Pattern;
use unkern::amdgpu::Target;
use unkern::container::Kernel;
use unkern::{Module, ir};

use super::failure::Failure;
use super::input::Input;

#[derive(clap::Args)]
pub struct Selection {
    /// Only kernels whose name matches; may be repeated
    #[arg(long = "kernel", value_name = "GLOB")]
    patterns: Vec<Pattern>,
    /// Only code for this processor, such as gfx90a or gfx90a:xnack-
    #[arg(long, value_name = "ARCH", value_parser = Arch::parse)]
    pub arch: Option<Arch>,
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
    fn suits(&self, module: &Module) -> bool {
        let features = module.object.processor.feature_suffix();
        let agrees = |wanted: &str| {
            features.contains(wanted) || !features.contains(wanted.trim_end_matches(['+', '-']))
        };
        self.target.name() == module.target.name() && self.id.split(':').skip(1).all(agrees)
    }
}

impl Selection {
    /// Whether `--kernel` was given.
    pub fn names_kernels(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// The input's code objects that `--arch` admits. It is an error if there is none, or if a
    /// `--kernel` matches nothing in them.
    pub fn modules<'a>(&self, input: &'a Input) -> Result<Vec<Module<'a>>, Failure> {
        let mut modules = input.modules()?;
        if let Some(arch) = &self.arch {
            if !modules.iter().any(|module| arch.suits(module)) {
                let held = summary(modules.iter().map(Module::target_id));
                return Err(arch.missing(input, &held));
            }
            modules.retain(|module| arch.suits(module));
        }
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
        if let Some(arch) = &self.arch {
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
        let is_idle = |pattern: &&Pattern| !names.iter().any(|name| pattern.matches(name));
        let Some(pattern) = self.patterns.iter().find(is_idle) else { return Ok(()) };
        let failure = input.failure(format_args!("no kernel matches `{pattern}`"));
        Err(match names {
            [] => failure.with_help("the file has no kernels"),
            _ => failure.with_help(format_args!(
                "the kernels are {}",
                summary(names.iter().copied().cloned())
            )),
        })
    }

    fn admits(&self, name: &str) -> bool {
        !self.names_kernels() || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// A module's kernels that `--kernel` admits, in file order.
    pub fn kernels<'a>(&self, module: &'a Module) -> impl Iterator<Item = &'a Kernel> {
        module.object.kernels.iter().filter(move |kernel| self.admits(&kernel.name))
    }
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
