//! The options that say how to launch a kernel.

use std::path::{Path, PathBuf};

use unkern::text::parse_sizes;

use crate::failure::Failure;
use crate::input::Input;
use unkern::{Error, ErrorKind, Launch, Unit};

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
#[derive(Default)]
pub struct Launches {
    pub file: Option<Input>,
    pub all: Vec<Launch>,
}

impl LaunchOptions {
    pub fn is_given(&self) -> bool {
        self.launch.is_some()
            || !self.arguments.is_empty()
            || [&self.global, &self.local, &self.offset].iter().any(|it| it.is_some())
    }

    /// What the command line says replaces what the file says. Only kernels need a size. `shared` adds the
    /// command's own options.
    pub fn read(
        &self,
        units: &[Unit],
        shared: impl Fn(Launch) -> Launch,
    ) -> Result<Launches, Failure> {
        let file = self.launch.as_deref().map(Input::read).transpose()?;
        let written = match (&file, &self.launch) {
            (Some(file), Some(path)) => {
                let directory = path.parent().unwrap_or(Path::new(""));
                Launch::parse(&file.bytes, directory).map_err(|error| file.error(error))?
            }
            _ if self.global.is_some() || !units.iter().any(Unit::is_kernel) => {
                vec![Launch::default()]
            }
            _ => {
                let help = "give --launch FILE, or --global SIZE and an --arg for each parameter";
                return Err(Failure::usage("the launch has no size").with_help(help));
            }
        };
        let complete = |mut launch: Launch| {
            launch = self.global.iter().fold(launch, |it, size| it.global(size));
            launch = self.local.iter().fold(launch, |it, size| it.local(size));
            launch = self.offset.iter().fold(launch, |it, id| it.offset(id));
            launch = self.seed.into_iter().fold(launch, Launch::seed);
            self.arguments.iter().fold(shared(launch), |it, text| it.argument(text))
        };
        Ok(Launches { file, all: written.into_iter().map(complete).collect() })
    }
}

impl Launches {
    /// Keeps the kernels that they were written for, if there is any.
    pub fn narrow(&self, units: &mut Vec<Unit>) {
        self.all.iter().take(1).for_each(|launch| launch.narrow(units));
    }

    /// Lays an error at the door of the launch or of the input.
    pub fn blame(&self, input: &Input, error: Error) -> Failure {
        match (error.kind(), &self.file) {
            (ErrorKind::Launch, Some(file)) => file.error(error),
            (ErrorKind::Launch, None) => Failure::in_file("the launch", error),
            _ => input.error(error),
        }
    }
}
