//! Runs a binary and its source on the same inputs, and compares what they leave in memory.
//!
//! `invent` finds inputs, and a `case` is what the binary does with them, as `watch` sees it. The
//! source runs by the first of the `routes` that can take it, and `judge` gives the verdict. A
//! [`program`] is one run, on the host. The crate knows no input format: it is handed IR, and a
//! [`Lifter`] for what clang builds.

mod arguments;
mod case;
mod invent;
mod judge;
mod native;
pub mod program;
mod reference;
mod routes;
mod stages;
pub mod variables;
mod watch;

use std::path::PathBuf;

use unkern_interp::wave::Form;
use unkern_ir::image::FOREIGN_USE;
use unkern_ir::{CallGraph, Denormals, Function, Keyword, Module, Requirement, Rounding};
use unkern_launch::Inputs;
use unkern_passes::{self as passes, Stage};

pub use case::Binary;
pub use invent::{Hints, invent, usage};
pub use judge::Share;
pub use native::assembler::assemble;
pub use native::scratch;
pub use native::worker::serve;
pub use reference::Reference;
pub use stages::{Change, first_change};
pub use unkern_source::Language;

use case::Effects;
use routes::Candidate;
use variables::Variable;
use watch::Watched;

/// The hidden command by which `unkern` starts the process that loads an OpenCL driver.
pub const WORKER_COMMAND: &str = "opencl-worker";

/// Whether a unit and its source agree. It displays as `unkern verify` prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Every launch left the same results. That is a test, and no proof.
    Same,
    /// The IR behind the source did, but the text was not run.
    SameIr,
    /// A launch shows a difference.
    Differs,
    /// There is no answer.
    Inconclusive,
}

/// How source is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// On an installed OpenCL driver.
    OpenCl,
    /// Compiled by clang for the binary's GPU, and then interpreted.
    Clang,
    /// The IR that the text was printed from is interpreted, which needs no other program.
    Ir,
    /// Built by the host's C compiler, and run there. This is for programs.
    Host,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(["same", "same-ir", "differs", "inconclusive"][*self as usize])
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(["opencl", "clang", "ir", "host"][*self as usize])
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    /// `None` if it never came to running the source.
    pub route: Option<Route>,
    /// The share of the blocks, the accesses and the outcomes of decisions that the inputs reached, in
    /// the binary and in a user's source.
    pub coverage: f64,
    pub launches: usize,
    /// Those that the launches stored. It is zero if they were not all compared.
    pub elements: Share,
    /// What differs, or why there is no answer.
    pub detail: Option<String>,
    /// The inputs that show a difference.
    pub witness: Option<Inputs>,
}

/// Source as clang has compiled it, and a [`Lifter`] has read it. Its kernel is the first function.
pub struct Compiled {
    pub module: Module,
    pub variables: Vec<Variable>,
    /// Some clangs and libraries have no `printf`.
    pub can_print: bool,
}

/// Lifts the named kernel of an object file, or says why not. `None` if it has no such kernel.
pub type Lifter = fn(object: &[u8], kernel: &str) -> Result<Option<Compiled>, String>;

/// What is checked, as its front end has lifted it.
pub enum Subject<'a> {
    /// The first function of the module.
    Kernel {
        module: &'a Module,
        /// Those that its code object names.
        variables: &'a [Variable],
        /// If there are none, they are invented.
        launches: Vec<Inputs>,
    },
    Program {
        module: Box<Module>,
        trial: program::Trial,
    },
}

/// Source that someone else wrote.
pub struct OwnSource {
    pub text: String,
    /// Where its `#include` lines look.
    pub directory: PathBuf,
}

pub struct Options {
    pub source: Option<OwnSource>,
    /// That of a kernel's source.
    pub language: Language,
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
    pub lift: Lifter,
}

/// Source to be compiled.
struct Text<'a> {
    code: &'a str,
    language: Language,
    /// Its symbol in a build.
    kernel: &'a str,
    directory: Option<&'a std::path::Path>,
    requires: &'a [Requirement],
}

impl Text<'_> {
    fn flags(&self) -> impl Iterator<Item = &'static str> {
        self.requires.iter().flat_map(|&it| self.language.flags(it)).copied()
    }

    /// The files that its `#include` lines name. The decompiler's text has none.
    fn included(&self) -> Vec<PathBuf> {
        self.directory.map(|it| native::confine::included(self.code, it)).unwrap_or_default()
    }
}

/// What the source did in each case, or how it failed there.
type Runs = Vec<Result<Effects, Failure>>;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
enum Failure {
    /// The compiler is missing or cannot take this kind of source, so another route may.
    Incapable(String),
    Inconclusive(String),
    /// It did what the binary did not, such as crash.
    Misbehaved(String),
}

impl Failure {
    fn into_reason(self) -> String {
        let (Self::Incapable(why) | Self::Inconclusive(why) | Self::Misbehaved(why)) = self;
        why
    }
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
    reasons.extend(looks_into_handles(module).then(|| FOREIGN_USE.to_owned()));
    reasons
}

/// Only the passes show what machine code does with the descriptors of its images.
fn looks_into_handles(module: &Module) -> bool {
    let has_gap = |module: &Module| {
        module.functions.iter().any(|it| it.gaps.iter().any(|it| it == FOREIGN_USE))
    };
    if !module.functions.iter().any(Function::has_handles) || has_gap(module) {
        return false;
    }
    let mut recovered = module.clone();
    passes::run(&mut recovered, Stage::Memory, &passes::Options::default()).is_ok()
        && has_gap(&recovered)
}

/// Compilers often reserve one frame for a whole recursion. A deeper stack shows what the code means.
fn with_stack(module: &Module, entry: usize) -> Option<Module> {
    const RECURSION_BYTES: u32 = 16 << 10;
    let is_guessed =
        module.functions[entry].gaps.iter().any(|it| it == unkern_ir::Kernel::UNKNOWN_STACK);
    let needs_stack =
        !is_guessed && !module.is_typed && CallGraph::new(module, entry).has_recursion();
    let mut deeper = needs_stack.then(|| module.clone())?;
    let bytes = &mut deeper.functions[entry].kernel.as_mut()?.private_bytes;
    *bytes = bytes.saturating_add(RECURSION_BYTES);
    Some(deeper)
}

fn kernel_index(module: &Module, name: &str) -> Option<usize> {
    module.functions.iter().position(|function| function.kernel.is_some() && function.name == name)
}

/// Runs some code and its source on the same inputs, and compares.
pub fn verify(subject: Subject, options: &Options) -> Report {
    match subject {
        Subject::Kernel { module, variables, launches } => {
            let given = Some(launches).filter(|it| !it.is_empty());
            verify_kernel(module, 0, variables, given, options)
        }
        Subject::Program { module, trial } => program::verify(*module, trial, options),
    }
}

fn verify_kernel(
    module: &Module,
    entry: usize,
    symbols: &[Variable],
    given: Option<Vec<Inputs>>,
    options: &Options,
) -> Report {
    let deeper = with_stack(module, entry);
    let binary = Binary::new(deeper.as_ref().unwrap_or(module), entry, symbols);
    let name = &module.functions[entry].name;
    let mut finished = module.clone();
    // An unknown stage leaves the module as it is, which the checks below can work with.
    let advance = |module: &mut Module, stage| {
        let _ = passes::run(module, stage, &options.passes);
        kernel_index(module, name).unwrap_or(entry)
    };
    // A user's source is compiled to treat denormals as the binary does.
    let floats = module.functions[entry].floats;
    let mut float_mode = vec![if floats.single == Denormals::Flush {
        Requirement::FlushedSingles
    } else {
        Requirement::KeptSingles
    }];
    float_mode.extend((floats.other == Denormals::Flush).then_some(Requirement::FlushedDoubles));
    let own = options.source.as_ref().map(|own| {
        let text = Text {
            code: &own.text,
            language: options.language,
            kernel: name,
            directory: Some(&own.directory),
            requires: &float_mode,
        };
        Candidate::new(text, (module, entry), None, options.lift)
    });
    let rebuilt = own.as_ref().and_then(|own| own.rebuilt().ok());
    let source = rebuilt.map(|rebuilt| Watched::new(&rebuilt.module, 0));
    let reference = match given {
        Some(launches) => Reference::of(&binary, launches, options.step_limit),
        None => {
            // After this stage, addresses are parameters plus bytes.
            let entry = advance(&mut finished, Stage::Values);
            let hints = Hints {
                rebuilt: source.as_ref(),
                text: options.source.as_ref().map(|it| &*it.text),
                lacks_offsets: options.language == Language::Hip && options.source.is_some(),
            };
            invent(&binary, &passes::flatten(&finished, entry), hints, options.seed)
        }
    };
    let mut reference = match reference {
        Ok(reference) => reference,
        Err(why) => {
            return Reference::new(&binary, Vec::new()).report(Verdict::Inconclusive, None, why);
        }
    };
    source.iter().for_each(|source| reference.count_in(source));
    let report = match &own {
        _ if options.by_stage => stages::report(module, name, &reference, &options.passes),
        Some(own) => own.check(&reference, options),
        None => {
            let entry = advance(&mut finished, Stage::LAST);
            check_decompiled(&reference, (&finished, entry), options)
        }
    };
    match (report.verdict, unfaithful(module).first()) {
        (Verdict::Inconclusive, _) | (_, None) => report,
        (_, Some(why)) => reference.report(
            Verdict::Inconclusive,
            report.route,
            format!("the binary cannot be run faithfully: {why}"),
        ),
    }
}

fn check_decompiled(
    reference: &Reference,
    (finished, entry): (&Module, usize),
    options: &Options,
) -> Report {
    let function = &finished.functions[entry];
    let Some(kernel) = &function.kernel else {
        return reference.report(Verdict::Inconclusive, None, "it is not a kernel".to_owned());
    };
    let printed = options.language.print_kernel(finished, function, kernel);
    let code = printed.text();
    let (language, requires) = (options.language, &printed.requires);
    let text = Text { code: &code, language, kernel: printed.symbol(), directory: None, requires };
    let binary = (reference.binary.module(), reference.binary.entry);
    let report = Candidate::new(text, binary, Some((finished, entry)), options.lift)
        .check(reference, options);
    // Partial text makes no claim that a difference could refute.
    let Some(gap) = printed.gaps.first() else { return report };
    let rest = report.detail.map(|detail| format!("; {detail}")).unwrap_or_default();
    let detail = Some(format!("the source is partial: {gap}{rest}"));
    Report { verdict: Verdict::Inconclusive, detail, witness: None, ..report }
}
