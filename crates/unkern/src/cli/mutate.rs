//! `unkern mutate`: variants of a SPIR-V module that compute the same.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use glob::Pattern;
use rayon::prelude::*;
use unkern_mutate::{self as mutate, Context, Kind, Log, Options, Rules};
use unkern_spirv::Module;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::{Folder, Output};
use super::terminal::{Progress, remark};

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
    kinds: Vec<Pattern>,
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

fn kind_pattern(text: &str) -> Result<Pattern, String> {
    let names: Vec<&str> = mutate::kinds().map(|kind| kind.name).collect();
    let pattern = Pattern::new(text).ok().filter(|it| names.iter().any(|name| it.matches(name)));
    pattern.ok_or_else(|| format!("the kinds are {}", names.join(", ")))
}

impl Mutate {
    pub fn run(&self) -> Result<Status, Failure> {
        let others: Vec<PathBuf> = self.donors.iter().chain(&self.facts).cloned().collect();
        let input = Input::read_linked(&self.file, &others)?;
        let (donor_files, facts) = input.linked.split_at(self.donors.len());
        let read = |facts: &Input| {
            mutate::read_uniforms(&crate::text::decode(&facts.bytes))
                .map_err(|error| facts.failure(error))
        };
        let uniforms = facts.first().map(read).transpose()?.unwrap_or_default();
        let is_chosen = |kind: &&Kind| {
            self.kinds.is_empty() || self.kinds.iter().any(|it| it.matches(kind.name))
        };
        let kinds: Vec<&Kind> = mutate::kinds().filter(is_chosen).collect();
        let rules = Rules::default();
        let context = || input.context(rules, &uniforms, facts.first().unwrap_or(&input));
        for obstacle in context()?.obstacles() {
            remark("warning", format_args!("{}: {obstacle}", input.name));
        }
        // Each variant reads its own modules, whose analyses are not shared between threads.
        let variant = |seed: u64| {
            let mut context = context()?;
            let donors: Vec<Module> = [&input]
                .into_iter()
                .chain(donor_files)
                .map(Input::spirv)
                .collect::<Result<_, _>>()?;
            let original = self.validate.then(|| context.clone());
            let options = Options { seed, steps: self.steps, kinds: &kinds, donors: &donors };
            let log = Log {
                rules,
                uniforms: uniforms.clone(),
                records: mutate::mutate(&mut context, options),
            };
            if log.records.len() < self.steps {
                let found = log.records.len();
                remark(
                    "warning",
                    format_args!(
                        "{}: with seed {seed}, only {found} transformations apply",
                        input.name
                    ),
                );
            }
            let verdict =
                original.map_or(Ok(()), |original| self.check_steps(&input, original, &log, seed));
            Ok::<_, Failure>((context.to_bytes(), log.to_json(), verdict))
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
        mut context: Context,
        log: &Log,
        seed: u64,
    ) -> Result<(), Failure> {
        if let Some(complaint) = self.complaint(&context)? {
            return Err(input.failure(format_args!("spirv-val rejects the input: {complaint}")));
        }
        for (index, record) in log.records.iter().enumerate() {
            let refusal = context.apply(record).err().map(str::to_owned);
            if let Some(complaint) =
                refusal.map_or_else(|| self.complaint(&context), |it| Ok(Some(it)))?
            {
                let kind = record.kind.name;
                let cause = format_args!(
                    "seed {seed}: transformations[{index}], {kind}, is faulty: {complaint}"
                );
                let help =
                    format_args!("`unkern replay --first {}` gives the module after it", index + 1);
                return Err(input.failure(cause).with_status(Status::Difference).with_help(help));
            }
        }
        Ok(())
    }

    /// What spirv-val has against the module.
    fn complaint(&self, module: &Module) -> Result<Option<String>, Failure> {
        let run = || {
            let (mut file, _listed) =
                unkern_verify::scratch::Listed::path(tempfile::NamedTempFile::new)?;
            file.write_all(&module.to_bytes())?;
            let environment = self.target_env.iter().flat_map(|name| ["--target-env", name]);
            Command::new("spirv-val")
                .args(environment)
                .arg(file.path())
                .stdin(Stdio::null())
                .output()
        };
        let failure =
            |error| Failure::io("spirv-val", "run", &error).with_help("it is part of SPIRV-Tools");
        let result = run().map_err(failure)?;
        let text = String::from_utf8_lossy(if result.stderr.is_empty() {
            &result.stdout
        } else {
            &result.stderr
        });
        Ok((!result.status.success()).then(|| text.lines().next().unwrap_or("").to_owned()))
    }
}
