//! Runs a binary and its source on the same inputs, and compares what they leave in memory.
//!
//! `invent` finds inputs and `reference` runs the binary on them. The source runs by the first
//! [`Route`] that can take it: `opencl`, `clang`, or the IR that it was printed from.

mod clang;
mod compare;
pub mod host;
mod invent;
mod opencl;
mod process;
mod races;
mod reference;
mod stages;
mod worker;

use std::path::PathBuf;

use unkern_interp::wave::{Form, Program};
use unkern_ir::{Keyword, Module, Rounding};
use unkern_passes::{self as passes, Stage};

pub use invent::invent;
pub use reference::{Case, Reference};
pub use stages::{Change, first_change};
pub use worker::serve;

use compare::Floats;
use reference::Contents;
use unkern_launch::Inputs;

/// The hidden command by which `unkern` starts the process that loads an OpenCL driver.
pub const WORKER_COMMAND: &str = "opencl-worker";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// The IR behind the source is the same, but the text was not run.
    SameIr,
    Differs,
    Inconclusive,
}

/// How source is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    OpenCl,
    Clang,
    Ir,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    /// `None` if it never came to running the source.
    pub route: Option<Route>,
    /// The share of the binary's basic blocks that the inputs reached.
    pub coverage: f64,
    pub launches: usize,
    /// What differs, or why there is no answer.
    pub detail: Option<String>,
    /// The inputs that show a difference.
    pub witness: Option<Inputs>,
}

/// OpenCL C that someone else wrote.
pub struct OwnSource {
    pub text: String,
    /// Where its `#include` lines look.
    pub directory: PathBuf,
}

pub struct Options {
    pub source: Option<OwnSource>,
    /// Those to try, in order.
    pub routes: Vec<Route>,
    pub passes: passes::Options,
    /// Checks each stage of the passes in place of source.
    pub by_stage: bool,
    pub seed: u32,
    /// For one given launch of the binary.
    pub step_limit: u64,
    /// A program that calls [`serve`] when it is given [`WORKER_COMMAND`] and a directory.
    pub worker: PathBuf,
}

/// Source to be compiled.
struct Text<'a> {
    code: &'a str,
    kernel: &'a str,
    directory: Option<&'a std::path::Path>,
}

/// What the source left in the buffers for each case, or how it failed there. It may stop short
/// after a failure.
type Runs = Vec<Result<Contents, Failure>>;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
enum Failure {
    /// The compiler is missing or cannot take this kind of source, so another route may.
    Incapable(String),
    Inconclusive(String),
    /// It did what the binary did not, such as crash.
    Misbehaved(String),
}

/// How the wave driver must read a module.
pub fn form_of(module: &Module) -> Form {
    let is_wave = Stage::from_name(&module.stage).is_some_and(|stage| stage < Stage::Thread);
    if is_wave && !module.is_typed { Form::Wave } else { Form::Thread }
}

/// Why the interpreter may not do what the hardware does, even where it runs to the end.
pub fn unfaithful(module: &Module) -> Vec<String> {
    let mut reasons: Vec<String> =
        module.functions.iter().flat_map(|function| function.gaps.clone()).collect();
    // A stack that is too small ends in a fault.
    reasons.retain(|reason| reason != unkern_ir::Kernel::UNKNOWN_STACK);
    if module.functions.iter().any(|function| function.floats.rounding != Rounding::Nearest) {
        reasons.push("the interpreter rounds floats to nearest, and this code does not".to_owned());
    }
    reasons
}

fn kernel_index(module: &Module, name: &str) -> Option<usize> {
    module.functions.iter().position(|function| function.kernel.is_some() && function.name == name)
}

/// Checks the kernel with the index `entry`, on the `given` inputs or else on invented ones.
///
/// The calling thread needs a stack of [`STACK_BYTES`](unkern_passes::STACK_BYTES).
pub fn verify(
    binary: &Module,
    entry: usize,
    given: Option<Vec<Inputs>>,
    options: &Options,
) -> Report {
    let name = &binary.functions[entry].name;
    let mut finished = binary.clone();
    // An unknown stage leaves the module as it is, which the checks below can work with.
    let advance = |module: &mut Module, stage| {
        let _ = passes::run(module, stage, &options.passes);
        kernel_index(module, name).unwrap_or(entry)
    };
    let program = Program::new(binary, entry, form_of(binary));
    let reference = match given {
        Some(launches) => Reference::of(&program, launches, options.step_limit),
        None => {
            // After this stage, addresses are parameters plus bytes.
            let entry = advance(&mut finished, Stage::Values);
            invent(&program, &finished.functions[entry], options.seed)
        }
    };
    let reference = match reference {
        Ok(reference) => reference,
        Err(why) => return Reference::default().report(Verdict::Inconclusive, None, why),
    };
    let report = if options.by_stage {
        stages::report(binary, name, &reference, &options.passes)
    } else {
        let last = if options.source.is_some() { Stage::Lift } else { Stage::LAST };
        let entry = advance(&mut finished, last);
        check_source(&reference, (&finished, entry), options)
    };
    match (report.verdict, unfaithful(binary).first()) {
        (Verdict::Inconclusive, _) | (_, None) => report,
        (_, Some(why)) => reference.report(
            Verdict::Inconclusive,
            report.route,
            format!("the binary cannot be run faithfully: {why}"),
        ),
    }
}

/// PoCL miscompiles some barriers in branches. Another compiler alone cannot clear the source, as
/// its waves would hide a barrier that is missing.
fn blames_driver(text: &Text, reference: &Reference, (module, entry): (&Module, usize)) -> bool {
    let function = &module.functions[entry];
    let is_same =
        |runs| reference.judge(runs, Route::Clang, Floats::Close).verdict == Verdict::Same;
    let mut apart = module.clone();
    apart.functions[entry].wave_size = Some(1);
    function.placed().any(|(block, inst)| {
        function.insts[inst].op == unkern_ir::Op::Barrier && block != function.entry()
    }) && is_same(reference.replay(&apart, entry))
        && clang::run(text, module, function, reference).is_ok_and(is_same)
}

fn check_source(
    reference: &Reference,
    (finished, entry): (&Module, usize),
    options: &Options,
) -> Report {
    let function = &finished.functions[entry];
    let kernel = function.kernel.as_ref().filter(|_| options.source.is_none());
    let printed = kernel.map(|kernel| unkern_source::print_kernel(finished, function, kernel));
    let code = printed.as_ref().map(|source| source.text()).unwrap_or_default();
    let text = match (&options.source, &printed) {
        (Some(own), _) => {
            Text { code: &own.text, kernel: &function.name, directory: Some(&own.directory) }
        }
        (None, printed) => Text {
            code: &code,
            kernel: printed.as_ref().map_or("", |it| it.name()),
            directory: None,
        },
    };
    let mut refusals = Vec::new();
    for &route in &options.routes {
        let runs = match route {
            Route::OpenCl if reference.splits_at_barrier(finished, entry) => {
                let why = "only some work-items reach a barrier, which OpenCL leaves undefined";
                Err(Failure::Incapable(why.to_owned()))
            }
            Route::OpenCl => opencl::run(&text, reference, &options.worker),
            Route::Clang => clang::run(&text, finished, function, reference),
            Route::Ir if options.source.is_some() => continue,
            Route::Ir => Ok(reference.replay(finished, entry)),
        };
        let mut report = match runs {
            Ok(runs) => reference.judge(runs, route, Floats::Close),
            Err(Failure::Incapable(why)) => {
                refusals.push(why);
                continue;
            }
            Err(Failure::Inconclusive(why) | Failure::Misbehaved(why)) => {
                reference.report(Verdict::Inconclusive, Some(route), why)
            }
        };
        if (route, report.verdict) == (Route::OpenCl, Verdict::Differs)
            && printed.is_some()
            && options.routes.contains(&Route::Clang)
            && blames_driver(&text, reference, (finished, entry))
        {
            let how = report.detail.unwrap_or_default();
            let why = format!(
                "the OpenCL driver may mishandle its barriers, as the source passes by clang, \
                 and its IR passes with no lanes in step; {how}"
            );
            return reference.report(Verdict::Inconclusive, Some(route), why);
        }
        if let (Verdict::Same, Some(gap)) =
            (report.verdict, printed.as_ref().and_then(|it| it.gaps.first()))
        {
            report.detail = Some(format!("the source is partial: {gap}"));
            report.verdict = Verdict::Inconclusive;
        }
        if route == Route::Ir && report.verdict == Verdict::Same {
            refusals.push("the text was not run".to_owned());
            (report.verdict, report.detail) = (Verdict::SameIr, Some(refusals.join("; ")));
        }
        return report;
    }
    refusals.push("nothing can run the source".to_owned());
    reference.report(Verdict::Inconclusive, None, refusals.join("; "))
}
