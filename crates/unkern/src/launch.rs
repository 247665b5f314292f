//! What a unit is run with.

use std::borrow::Cow;
use std::path::Path;

use unkern_interp::wave::Settings;
use unkern_ir::Module;
use unkern_launch::{ArgumentSpec, Inputs, Spec, Usage};
use unkern_passes::Stage;

use crate::error::{Error, ErrorKind, Result};
use crate::power::System;
use crate::unit::advance;
use crate::{Unit, guard, text};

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
    pub(crate) arguments: Vec<Argument>,
    pub(crate) max_steps: Option<u64>,
    pub(crate) threads: Option<usize>,
    pub(crate) trace: Option<Vec<u64>>,
    pub(crate) function: Option<String>,
    pub(crate) system: Option<System>,
}

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    Text(String),
    Bytes(Vec<u8>),
}

impl Launch {
    /// The launch of a TOML launch file, or the three of a `// launch:` header in OpenCL C. The
    /// files that it names are read from `directory` when it is run.
    pub fn parse(bytes: &[u8], directory: &Path) -> Result<Vec<Self>> {
        let parse = || unkern_launch::parse(&text::decode(bytes)?, directory).map_err(misfit);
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

    /// Uses at most so many threads for a kernel, in place of all cores. The result is the same.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count.max(1)), ..self }
    }

    /// Writes each instruction and op of the work-item with this global id, with its values, to the
    /// stream for errors. [`Unit::run`] gives that as [`Outcome::stderr`](crate::Outcome::stderr).
    pub fn trace(self, id: &[u64]) -> Self {
        Self { trace: Some(id.to_vec()), ..self }
    }

    /// Calls a function of Hexagon code, by its symbol or address, in place of starting the program.
    /// Each argument is then a number such as `7`, `7ll` or `1.5f`, a symbol, `text=TEXT`, `hex=00ff`,
    /// `zeros=COUNT` or [`bytes`](Self::bytes).
    pub fn call(self, function: &str) -> Self {
        Self { function: Some(function.to_owned()), ..self }
    }

    /// Runs a program in LLVM IR on a system that loses power. The default limit is then 100,000,000 steps.
    pub fn system(self, system: System) -> Self {
        Self { system: Some(system), ..self }
    }

    /// Keeps of some units the kernels that it was written for, if there is any.
    pub fn narrow(&self, units: &mut Vec<Unit>) {
        let is_wanted = |unit: &Unit| Some(unit.name()) == self.spec.kernel.as_deref();
        if units.iter().any(is_wanted) {
            units.retain(is_wanted);
        }
    }

    pub(crate) fn step_limit(&self) -> u64 {
        self.max_steps.unwrap_or(Settings::default().step_limit)
    }

    /// Whether it has what only a kernel takes.
    pub(crate) fn is_for_kernel(&self) -> bool {
        let Spec { global, local, offset, .. } = &self.spec;
        self.trace.is_some() || [global, local, offset].iter().any(|it| !it.is_empty())
    }

    pub(crate) fn refuse_system(&self) -> Result<()> {
        let cause = "the options on power need a program in LLVM IR";
        self.system.as_ref().map_or(Ok(()), |_| Err(Error::new(ErrorKind::Usage, cause)))
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.command_line().into_iter().skip(1).map(String::from_utf8_lossy)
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
    guard::caught(|| {
        let mut module = module.clone();
        advance(&mut module, Stage::Values, &Default::default())?;
        Ok(unkern_verify::usage(&unkern_passes::flatten(&module, 0)))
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
