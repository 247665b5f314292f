//! What a unit is run with.

use std::path::Path;

use unkern_interp::wave::Settings;
use unkern_ir::Module;
use unkern_launch::{ArgumentSpec, Inputs, Spec, Usage};
use unkern_passes::Stage;

use crate::error::{Error, ErrorKind, Result};
use crate::unit::advance;
use crate::{guard, text};

/// The sizes and arguments of one run. A program has only arguments, and starts from the default.
///
/// ```
/// let x: Vec<u8> = [1.0_f32, 2.0, 3.0, 4.0].iter().flat_map(|it| it.to_le_bytes()).collect();
/// let launch = unkern::Launch::default()
///     .global(&[4])
///     .argument("4")
///     .argument("2.5")
///     .bytes(x)
///     .argument("y=[4] fill 1");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Launch {
    spec: Spec,
    arguments: Vec<Argument>,
    max_steps: Option<u64>,
    pub(crate) threads: Option<usize>,
}

#[derive(Clone, Debug)]
enum Argument {
    Text(String),
    Bytes(Vec<u8>),
}

impl Launch {
    /// The launch of a TOML launch file, or the three of a `// launch:` header in OpenCL C. The
    /// files that it names are read from `directory` when it is run.
    pub fn parse(bytes: &[u8], directory: &Path) -> Result<Vec<Self>> {
        let parse = || unkern_launch::parse(&text::decode(bytes), directory).map_err(misfit);
        Ok(guard::caught(parse)?.into_iter().map(|spec| Self { spec, ..Self::default() }).collect())
    }

    /// The number of work-items, in one to three dimensions.
    pub fn global(mut self, size: &[u64]) -> Self {
        self.spec.global = size.to_vec();
        self
    }

    /// The number of work-items in a group. Without it, one is chosen.
    pub fn local(mut self, size: &[u64]) -> Self {
        self.spec.local = size.to_vec();
        self
    }

    /// The first global id.
    pub fn offset(mut self, id: &[u64]) -> Self {
        self.spec.offset = id.to_vec();
        self
    }

    /// Draws other random data for the buffers.
    pub fn seed(mut self, seed: u32) -> Self {
        self.spec.seed = seed;
        self
    }

    /// Adds an argument in the notation of `unkern run --arg`, such as `2.5` or `x=[256] range 0 9`.
    /// One with a name replaces an earlier one of that name. A program gets the text itself.
    pub fn argument(mut self, text: &str) -> Self {
        self.arguments.push(Argument::Text(text.to_owned()));
        self
    }

    /// Adds an argument as little-endian bytes: a buffer's contents, or the value itself.
    pub fn bytes(mut self, bytes: Vec<u8>) -> Self {
        self.arguments.push(Argument::Bytes(bytes));
        self
    }

    /// Ends the run after so many steps, in place of 2³². A step is one op in one wave, or one
    /// instruction of a program.
    pub fn max_steps(self, steps: u64) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    pub(crate) fn step_limit(&self) -> u64 {
        self.max_steps.unwrap_or(Settings::default().step_limit)
    }

    /// The kernel that it was written for.
    pub(crate) fn kernel(&self) -> Option<&str> {
        self.spec.kernel.as_deref()
    }

    /// A program's `argv`.
    pub(crate) fn command_line(&self) -> Vec<&[u8]> {
        let words = self.arguments.iter().map(|argument| match argument {
            Argument::Text(text) => text.as_bytes(),
            Argument::Bytes(bytes) => bytes,
        });
        [&b"main"[..]].into_iter().chain(words).collect()
    }

    /// The bytes of the arguments and buffers of a module's first function, which is a kernel.
    pub(crate) fn inputs(&self, module: &Module) -> Result<Inputs> {
        let mut spec = self.spec.clone();
        for (index, argument) in self.arguments.iter().enumerate() {
            let new = match argument {
                Argument::Text(text) => parse_argument(text)?,
                Argument::Bytes(bytes) => {
                    ArgumentSpec::of_bytes(&format!("argument {}", index + 1), bytes.clone())
                }
            };
            match spec.arguments.iter_mut().find(|old| old.name.is_some() && old.name == new.name) {
                Some(old) => *old = ArgumentSpec { to: old.to.take(), ..new },
                None => spec.arguments.push(new),
            }
        }
        spec.realise(&module.functions[0], || usage(module).unwrap_or_default()).map_err(misfit)
    }
}

/// Decompiles far enough to know the types of the kernel's parameters. If that fails, the launch
/// must state them.
fn usage(module: &Module) -> Result<Vec<Usage>> {
    guard::deep(|| {
        let mut module = module.clone();
        advance(&mut module, Stage::Values, &Default::default())?;
        Ok(unkern_verify::usage(&module.functions[0]))
    })
}

fn parse_argument(text: &str) -> Result<ArgumentSpec> {
    let is_name = |name: &str| name.trim().chars().all(|it| it.is_alphanumeric() || it == '_');
    let named = text.split_once('=').filter(|(name, _)| is_name(name));
    let (name, words) = named.map_or((None, text), |(name, words)| (Some(name.trim()), words));
    ArgumentSpec::parse(&format!("--arg {text}"), name, words, Path::new(""))
        .map_err(|error| Error::new(ErrorKind::Usage, error))
}

fn misfit(error: unkern_launch::LaunchError) -> Error {
    Error::new(ErrorKind::Launch, error)
}
