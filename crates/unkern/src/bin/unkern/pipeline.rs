//! Works on the units of an input in parallel, so that one that fails spoils no other.

use std::collections::BTreeMap;
use std::io::Write;

use unkern::{DecompileOptions, Error, RuleCounts, Unit};

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::terminal::Progress;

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

fn rule(name: &str) -> Result<String, Error> {
    DecompileOptions::default().without(name).map(|_| name.to_owned())
}

impl Passes {
    pub fn options(&self) -> DecompileOptions {
        let options = DecompileOptions::default().exact(self.exact);
        self.disabled_rules
            .iter()
            .try_fold(options, |it, rule| it.without(rule))
            .expect("clap has checked them")
    }

    /// Prints what `--stats` asks for.
    pub fn report<'a>(&self, counts: impl Iterator<Item = &'a RuleCounts>) {
        let mut totals = BTreeMap::<&str, u64>::new();
        for &(rule, count) in counts.flatten().filter(|it| self.stats && it.1 > 0) {
            *totals.entry(rule).or_default() += u64::from(count);
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let lines: String =
            totals.iter().map(|(rule, count)| format!("{count:>9} {rule}\n")).collect();
        let _ = std::io::stderr().write_all(lines.as_bytes());
    }
}

/// The result for each unit, in order. If every unit fails, so does the command.
pub fn each_unit<T: Send>(
    input: &Input,
    units: &[Unit],
    work: impl Fn(&Unit) -> Result<T, Error> + Sync,
) -> Result<Vec<Result<T, Error>>, Failure> {
    with_progress(input, units, |step| {
        unkern::in_parallel(units, |unit| {
            let result = work(unit);
            step();
            result
        })
    })
}

/// The same for a job that shares out the units itself, and takes a step after each.
pub fn with_progress<T>(
    input: &Input,
    units: &[Unit],
    job: impl FnOnce(&(dyn Fn() + Sync)) -> Result<Vec<Result<T, Error>>, Error>,
) -> Result<Vec<Result<T, Error>>, Failure> {
    let progress = Progress::new(units.len(), "kernels");
    let results = job(&|| progress.step());
    let results = results.map_err(|error| input.error(error))?;
    check_any(input, &results).map(|()| results)
}

/// Fails if there is no result that is not an error.
pub fn check_any<T>(input: &Input, results: &[Result<T, Error>]) -> Result<(), Failure> {
    match results.first() {
        None => Err(input.failure("the file has no kernels")),
        Some(Err(error)) if results.iter().all(Result::is_err) => Err(input.error(error.clone())),
        _ => Ok(()),
    }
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
                let more = more.unwrap_or_default();
                input.remark("warning", format_args!("{name} is partial: {first}{more}"));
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
