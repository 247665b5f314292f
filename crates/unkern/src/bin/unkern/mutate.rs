//! `unkern mutate`: variants of a SPIR-V module that compute the same.

use std::io::Write;
use std::path::PathBuf;

use rayon::prelude::*;
use unkern::mutate::{Options, Original, Rejected, Variant};

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::{Folder, Output};
use crate::terminal::Progress;

/// Change a SPIR-V module at random, in ways that keep what it computes
///
/// If -o names a folder or ends in a slash, each variant goes there as SEED.spv, beside its log SEED.json.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern mutate examples/collatz.spv --seed 1 -o variant.spv --log variant.json\n  unkern mutate examples/collatz.spv --count 10 -o variants/"
)]
pub struct Mutate {
    /// A SPIR-V binary, or - for standard input
    file: PathBuf,
    /// The same seed gives the same variant
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The number of transformations
    #[arg(long, value_name = "K", default_value_t = 300)]
    steps: usize,
    /// A module to copy functions from; may be repeated
    #[arg(long = "donor", value_name = "FILE")]
    donors: Vec<PathBuf>,
    /// A JSON file with the values of uniforms
    #[arg(long, value_name = "FILE")]
    facts: Option<PathBuf>,
    /// Only these kinds, and those that they need; globs, with commas between
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kind_pattern)]
    kinds: Vec<String>,
    /// Make this many variants, from consecutive seeds, in the folder that -o names
    #[arg(long, value_name = "N", conflicts_with = "log", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,
    /// Run spirv-val after each step, and name the first record whose result it rejects
    #[arg(long)]
    validate: bool,
    /// The environment for --validate, such as vulkan1.2
    #[arg(long, value_name = "ENV", requires = "validate")]
    target_env: Option<String>,
    /// Write the transformations here, for `replay` and `shrink`
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn kind_pattern(glob: &str) -> Result<String, unkern::Error> {
    Options::default().kinds(glob).map(|_| glob.to_owned())
}

fn original(input: &Input) -> Result<Original<'_>, Failure> {
    Original::read(&input.bytes).map_err(|error| input.error(error))
}

impl Mutate {
    fn options<'a>(&self, input: &Input, donors: &'a [Input]) -> Result<Options<'a>, Failure> {
        let mut options = Options::default().steps(self.steps);
        options = self
            .kinds
            .iter()
            .try_fold(options, |it, glob| it.kinds(glob))
            .expect("clap has checked them");
        for facts in &input.linked {
            options = options.facts(&facts.bytes).map_err(|error| facts.error(error))?;
        }
        donors.iter().try_fold(options, |it, donor| Ok(it.donor(original(donor)?)))
    }

    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read_linked(&self.file, self.facts.as_slice())?;
        let donors: Vec<Input> =
            self.donors.iter().map(|it| Input::read(it)).collect::<Result<_, _>>()?;
        let (original, options) = (original(&input)?, self.options(&input, &donors)?);
        let obstacles = original.obstacles(&options).map_err(|error| input.error(error))?;
        obstacles.iter().for_each(|obstacle| input.remark("warning", obstacle));
        let variant = |seed: u64| {
            let variant =
                original.mutate(&options.clone().seed(seed)).map_err(|it| input.error(it))?;
            let found = variant.log.kinds().len();
            if found < self.steps {
                input.remark(
                    "warning",
                    format_args!("with seed {seed}, only {found} transformations apply"),
                );
            }
            let verdict = self.check_steps(&input, original, &variant, seed);
            Ok::<_, Failure>((variant.bytes, variant.log.to_string(), verdict))
        };
        let Some(path) = self.output.folder() else {
            if self.count.is_some() {
                return Err(Failure::usage("--count needs a folder").with_help("add -o variants/"));
            }
            self.log.iter().try_for_each(|log| self.output.check_beside(log))?;
            let (module, log, verdict) = variant(self.seed)?;
            if let Some(path) = &self.log {
                Output::to(path).write(|out| out.write_all(log.as_bytes()))?;
            }
            self.output.write_binary(&module)?;
            return verdict.map(|()| Status::Done);
        };
        if self.log.is_some() {
            return Err(Failure::usage(
                "in a folder each variant has its own log; leave out --log",
            ));
        }
        let count = self.count.unwrap_or(1);
        let progress = Progress::new(count as usize, "variants");
        (0..count).into_par_iter().try_for_each(|offset| {
            let seed = self.seed.wrapping_add(offset.into());
            let (module, log, verdict) = variant(seed)?;
            let folder = Folder::create(path)?;
            folder.write(&format!("{seed}.json"), log.as_bytes())?;
            folder.write(&format!("{seed}.spv"), &module)?;
            progress.step();
            verdict
        })?;
        Ok(Status::Done)
    }

    fn check_steps(
        &self,
        input: &Input,
        original: Original,
        variant: &Variant,
        seed: u64,
    ) -> Result<(), Failure> {
        let validate = || original.validate(&variant.log, self.target_env.as_deref());
        let rejected =
            self.validate.then(validate).transpose().map_err(|error| input.error(error))?;
        let Some(Rejected { index, kind, reason, .. }) = rejected.flatten() else { return Ok(()) };
        let cause =
            format_args!("seed {seed}: transformations[{index}], {kind}, is faulty: {reason}");
        let help = format_args!("`unkern replay --first {}` gives the module after it", index + 1);
        Err(input.failure(cause).with_status(Status::Difference).with_help(help))
    }
}
