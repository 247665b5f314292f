//! Works on the units of an input in parallel, so that one that fails spoils no other.

use std::io::Write;

use rayon::prelude::*;
use unkern_passes::{self as passes, STACK_BYTES};

use super::failure::{Failure, Status};
use super::input::Input;
use super::terminal::{Progress, remark};
use crate::error::Result;
use crate::unit::Hits;
use crate::{DecompileOptions, Error, Unit, guard};

#[derive(clap::Args)]
pub struct Passes {
    /// Leave out every fold that may change the last bit of a float
    #[arg(long)]
    exact: bool,
    /// Switch off a rewrite rule; may be repeated
    #[arg(long = "without", value_name = "RULE", value_parser = rule)]
    disabled_rules: Vec<String>,
    /// Count on standard error how often each rule applied
    #[arg(long)]
    stats: bool,
}

fn rule(name: &str) -> Result<String, String> {
    let names: Vec<&str> = passes::rule_names().collect();
    if names.contains(&name) {
        Ok(name.to_owned())
    } else {
        Err(format!("the rules are {}", names.join(", ")))
    }
}

impl Passes {
    pub fn options(&self) -> DecompileOptions {
        let mut options = DecompileOptions::default().exact(self.exact);
        options.passes.disabled_rules.clone_from(&self.disabled_rules);
        options
    }

    /// Prints what `--stats` asks for.
    pub fn report<'a>(&self, hits: impl Iterator<Item = &'a Hits> + Clone) {
        let total = |name| {
            let own = hits.clone().flatten().filter(|hit| hit.0 == name);
            own.map(|hit| u64::from(hit.1)).sum::<u64>()
        };
        let totals = passes::rule_names().filter(|_| self.stats).map(|name| (total(name), name));
        let mut totals: Vec<_> = totals.filter(|entry| entry.0 > 0).collect();
        totals.sort_by_key(|&(count, name)| (std::cmp::Reverse(count), name));
        let lines: String =
            totals.iter().map(|(count, name)| format!("{count:>9} {name}\n")).collect();
        let _ = std::io::stderr().write_all(lines.as_bytes());
    }
}

/// The result for each unit, in order. If every unit fails, so does the command.
pub fn each_unit<T: Send>(
    input: &Input,
    units: &[Unit],
    work: impl Fn(&Unit) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>, Failure> {
    let pool = rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .start_handler(|_| guard::IS_DEEP.set(true))
        .num_threads(thread_count().min(units.len()).max(1))
        .build()
        .map_err(|error| input.error(guard::no_thread(error)))?;
    let progress = Progress::new(units.len(), "kernels");
    let work = |unit| {
        let result = guard::caught(|| work(unit));
        progress.step();
        result
    };
    let results: Vec<_> = pool.install(|| units.par_iter().with_max_len(1).map(work).collect());
    match results.first() {
        None => Err(input.failure("the file has no kernels")),
        Some(Err(error)) if results.iter().all(Result::is_err) => Err(input.error(error.clone())),
        _ => Ok(results),
    }
}

/// One for each core, but the stacks may take only a quarter of a limited address space.
fn thread_count() -> usize {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|it| it.parse().ok());
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    asked.filter(|&count| count > 0).unwrap_or_else(cores).min(address_space() / (4 * STACK_BYTES))
}

#[cfg(target_os = "linux")]
fn address_space() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes only to `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

#[cfg(not(target_os = "linux"))]
fn address_space() -> usize {
    usize::MAX
}

/// Says on standard error which units are partial or left out, and gives the exit status.
pub fn report_gaps<'a>(
    input: &Input,
    units: impl IntoIterator<Item = (&'a str, Result<&'a [String], &'a Error>)>,
) -> Status {
    let mut status = Status::Done;
    for (name, gaps) in units {
        match gaps {
            Ok([]) => continue,
            Ok([first, rest @ ..]) => {
                let more = (!rest.is_empty()).then(|| format!(" (and {} more)", rest.len()));
                let (file, more) = (&input.name, more.unwrap_or_default());
                remark("warning", format_args!("{file}: {name} is partial: {first}{more}"));
            }
            Err(error) => {
                let cause = format_args!("{name} is left out: {error}");
                input.failure(cause).with_help_of(error).report();
            }
        }
        status = Status::Partial;
    }
    status
}
