//! What `lift` and `decompile` share: the kernels of an input as IR, worked on in parallel.

use std::io::Write;

use rayon::prelude::*;
use unkern::ir::{self, Keyword};
use unkern::passes::{self, Options, STACK_BYTES, Stage};

use super::failure::{Failure, Status};
use super::input::Input;
use super::select::Selection;
use super::text::{Progress, remark};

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

pub fn stage(name: &str) -> Result<Stage, String> {
    let names: Vec<&str> = Stage::ALL.iter().map(|stage| stage.name()).collect();
    Stage::from_name(name).ok_or_else(|| format!("the stages are {}", names.join(", ")))
}

impl Passes {
    /// Takes each selected kernel through the stages up to `last`, and then through `finish`,
    /// which also gets the number of the code object, if there is one. The results are in file order.
    pub fn run<T: Send>(
        &self,
        input: &Input,
        selection: &Selection,
        last: Stage,
        finish: impl Fn(Option<usize>, ir::Module) -> T + Sync,
    ) -> Result<Vec<T>, Failure> {
        let options = Options { exact: self.exact, disabled_rules: self.disabled_rules.clone() };
        let process = |code_object, mut module: ir::Module| {
            let hits =
                passes::run(&mut module, last, &options).map_err(|error| input.failure(error))?;
            Ok((finish(code_object, module), hits))
        };
        let done = match input.ir()? {
            Some(modules) => {
                in_parallel(selection.ir_modules(input, modules)?, |module| process(None, module))
            }
            None => {
                let modules = selection.modules(input)?;
                let kernels = modules.iter().flat_map(|module| {
                    selection.kernels(module).map(move |kernel| (module, kernel))
                });
                in_parallel(kernels.collect(), |(module, kernel)| {
                    let ir = unkern::lift(module, kernel).map_err(|error| input.failure(error))?;
                    process(Some(module.index), ir)
                })
            }
        }?;
        if done.is_empty() {
            return Err(input.failure("the file has no kernels"));
        }
        let (results, hits): (Vec<T>, Vec<_>) = done.into_iter().unzip();
        if self.stats {
            print_hits(&hits.concat());
        }
        Ok(results)
    }
}

pub fn in_parallel<I: Send, T: Send>(
    items: Vec<I>,
    work: impl Fn(I) -> Result<T, Failure> + Sync,
) -> Result<Vec<T>, Failure> {
    let threads = rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .num_threads(usize::from(items.len() <= 1));
    let pool = threads.build().map_err(|error| {
        Failure::in_file("unkern", format_args!("cannot start threads: {error}"))
    })?;
    let progress = Progress::new(items.len(), "kernels");
    let work = |item| {
        let result = work(item);
        progress.step();
        result
    };
    // Collected first, so that the error reported is the first in the file on every run.
    let results: Vec<_> =
        pool.install(|| items.into_par_iter().with_max_len(1).map(work).collect());
    results.into_iter().collect()
}

fn print_hits(hits: &[(&str, u32)]) {
    let total =
        |name| hits.iter().filter(|hit| hit.0 == name).map(|hit| u64::from(hit.1)).sum::<u64>();
    let mut totals: Vec<(u64, &str)> =
        passes::rule_names().map(|name| (total(name), name)).filter(|entry| entry.0 > 0).collect();
    totals.sort_by_key(|&(count, name)| (std::cmp::Reverse(count), name));
    let lines: String = totals.iter().map(|(count, name)| format!("{count:>9} {name}\n")).collect();
    let _ = std::io::stderr().write_all(lines.as_bytes());
}

/// Says on standard error which kernels are partial, and gives the exit status.
pub fn report_gaps<'a>(
    input: &Input,
    kernels: impl Iterator<Item = (&'a str, &'a [String])>,
) -> Status {
    let mut status = Status::Done;
    for (name, gaps) in kernels {
        let Some((first, rest)) = gaps.split_first() else { continue };
        let more =
            if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
        remark("warning", format_args!("{}: {name} is partial: {first}{more}", input.name));
        status = Status::Partial;
    }
    status
}

/// The wave driver has no stack of variables, so a typed kernel's get their places first.
pub fn runnable(input: &Input, modules: Vec<ir::Module>) -> Result<Vec<ir::Module>, Failure> {
    if !modules.iter().any(|module| module.is_typed) {
        return Ok(modules);
    }
    in_parallel(modules, |mut module| {
        if module.is_typed {
            passes::run(&mut module, Stage::Spills, &Options::default())
                .map_err(|error| input.failure(error))?;
            passes::lay_out_segments(&mut module);
        }
        Ok(module)
    })
}
