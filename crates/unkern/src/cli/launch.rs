//! The options that say how to launch a kernel.

use std::path::{Path, PathBuf};

use unkern::launch::{self, ArgumentSpec, Spec, parse_sizes};

use super::failure::Failure;
use super::input::Input;

/// An alias keeps clap from taking the list for a repeated option.
type Sizes = Vec<u64>;

#[derive(clap::Args)]
pub struct LaunchOptions {
    /// Sizes and arguments: a TOML launch file, or OpenCL C with a `// launch:` header
    #[arg(long, value_name = "FILE")]
    pub launch: Option<PathBuf>,
    /// The number of work-items, such as 256 or 32,16
    #[arg(long, value_name = "SIZE", value_parser = parse_sizes)]
    pub global: Option<Sizes>,
    /// The number of work-items in a group
    #[arg(long, value_name = "SIZE", value_parser = parse_sizes)]
    pub local: Option<Sizes>,
    /// The first global id
    #[arg(long, value_name = "ID", value_parser = parse_sizes)]
    pub offset: Option<Sizes>,
    /// An argument, such as 2.5, 'x=[256] range 0 9' or 'x=[] from x.npy'; may be repeated
    #[arg(long = "arg", value_name = "[NAME=]VALUE", allow_hyphen_values = true)]
    pub arguments: Vec<String>,
    /// Draw other random data
    #[arg(long, value_name = "NUMBER")]
    pub seed: Option<u32>,
}

/// The launches that the options describe.
pub struct Launches {
    /// What messages call their origin.
    pub name: String,
    pub file: Option<Input>,
    pub specs: Vec<Spec>,
}

impl LaunchOptions {
    pub fn is_given(&self) -> bool {
        let sizes = [&self.global, &self.local, &self.offset];
        self.launch.is_some()
            || sizes.iter().any(|size| size.is_some())
            || !self.arguments.is_empty()
    }

    /// What the command line says replaces what the file says.
    pub fn read(&self) -> Result<Launches, Failure> {
        let file = self.launch.as_deref().map(Input::read).transpose()?;
        let mut specs = match (&file, &self.launch) {
            (Some(file), Some(path)) => {
                let directory = path.parent().unwrap_or(Path::new(""));
                launch::parse(&file.bytes, directory).map_err(|error| file.failure(error))?
            }
            _ if self.global.is_some() => vec![Spec::default()],
            _ => {
                let help = "give --launch FILE, or --global SIZE and an --arg for each parameter";
                return Err(Failure::usage("the launch has no size").with_help(help));
            }
        };
        let argument = |text: &String| {
            let is_name =
                |name: &str| name.trim().chars().all(|it| it.is_alphanumeric() || it == '_');
            let named = text.split_once('=').filter(|(name, _)| is_name(name));
            let (name, words) =
                named.map_or((None, text.as_str()), |(name, words)| (Some(name.trim()), words));
            ArgumentSpec::parse(&format!("--arg {text}"), name, words, Path::new(""))
                .map_err(Failure::usage)
        };
        let arguments = self.arguments.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        for spec in &mut specs {
            for (given, sizes) in [
                (&self.global, &mut spec.global),
                (&self.local, &mut spec.local),
                (&self.offset, &mut spec.offset),
            ] {
                given.iter().for_each(|given| given.clone_into(sizes));
            }
            spec.seed = self.seed.unwrap_or(spec.seed);
            for argument in &arguments {
                match spec
                    .arguments
                    .iter_mut()
                    .find(|old| old.name.is_some() && old.name == argument.name)
                {
                    Some(old) => *old = ArgumentSpec { to: old.to.take(), ..argument.clone() },
                    None => spec.arguments.push(argument.clone()),
                }
            }
        }
        let name = file.as_ref().map_or("the launch".to_owned(), |file| file.name.clone());
        Ok(Launches { name, file, specs })
    }
}

impl Launches {
    /// The kernel that they were written for.
    pub fn kernel(&self) -> Option<&str> {
        self.specs.first()?.kernel.as_deref()
    }
}

/// The kernels that a launch was written for, if the file has any of them.
pub fn narrow<T>(mut kernels: Vec<T>, name: fn(&T) -> &str, wanted: Option<&str>) -> Vec<T> {
    if kernels.iter().any(|it| Some(name(it)) == wanted) {
        kernels.retain(|it| Some(name(it)) == wanted);
    }
    kernels
}
