//! Checks source against the code that it should match.

use std::path::{Path, PathBuf};

use unkern_interp::wave::Settings;
use unkern_launch::Inputs;
use unkern_verify::{self as verify, OwnSource, Subject};
pub use unkern_verify::{Route, Verdict};

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::{LiftOptions, amdgpu};
use crate::text::counted;
use crate::{Language, Launch, Unit, guard};

/// How to verify. By default, the decompiler's source is checked on invented inputs.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    source: Option<(String, PathBuf)>,
    language: Language,
    launches: Vec<Launch>,
    route: Option<Route>,
    is_exact: bool,
    seed: u32,
    worker: Option<PathBuf>,
    by_stage: bool,
}

impl VerifyOptions {
    /// Checks this source in place of the decompiler's. Its `#include` lines look in `directory`.
    pub fn source(self, text: &str, directory: &Path) -> Self {
        Self { source: Some((text.to_owned(), directory.to_owned())), ..self }
    }

    /// The language of a kernel's source, whether that is the decompiler's or given. HIP is run by
    /// [`Route::Clang`].
    pub fn language(self, language: Language) -> Self {
        Self { language, ..self }
    }

    /// Adds inputs to try, in place of invented ones. A program takes one launch.
    pub fn launch(mut self, launch: Launch) -> Self {
        self.launches.push(launch);
        self
    }

    /// Runs the source in this way only, and not by the first route that can take it.
    pub fn route(self, route: Route) -> Self {
        Self { route: Some(route), ..self }
    }

    /// Decompiles as [`DecompileOptions::exact`](crate::DecompileOptions::exact) does.
    pub fn exact(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
    }

    /// Runs a kernel's IR after each stage of the passes in place of source, bit for bit, and names the
    /// first stage that changes the results.
    pub fn by_stage(self, by_stage: bool) -> Self {
        Self { by_stage, ..self }
    }

    /// Invents other inputs.
    pub fn seed(self, seed: u32) -> Self {
        Self { seed, ..self }
    }

    /// Where the `unkern` command is, if not on the path. An OpenCL driver may crash, so it is loaded
    /// in a process of that command. Without one, [`Route::OpenCl`] is skipped.
    pub fn worker(self, command: &Path) -> Self {
        Self { worker: Some(command.to_owned()), ..self }
    }
}

/// The result of [`Unit::verify`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verification {
    /// The answer.
    pub verdict: Verdict,
    /// `None` if it never came to running the source.
    pub route: Option<Route>,
    /// The share of the binary's blocks, accesses and outcomes of decisions that the inputs reached,
    /// from 0 to 1. For a program, that of its functions.
    pub coverage: f64,
    /// How many launches were compared.
    pub launches: usize,
    /// How many elements of buffers and variables those launches stored.
    pub stored: usize,
    /// How many of them were not compared, as they depend on unwritten memory or on rounding.
    pub left_out: usize,
    /// What differs, or why there is no answer.
    pub detail: Option<String>,
    /// The inputs that show a difference, and the kernel's name.
    witness: Option<(Inputs, String)>,
    is_of_kernel: bool,
}

impl Unit<'_> {
    /// Runs a kernel and its source on the same inputs, and compares all that they leave. A program runs
    /// on the interpreter and its source on the host, and their output and status are compared.
    ///
    /// ```
    /// use unkern::{File, Route, Selection, Verdict, VerifyOptions};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/saxpy.hsaco");
    /// let bytes = std::fs::read(path)?;
    /// let file = File::open(&bytes)?;
    /// let saxpy = &file.list(&Selection::default())?[0];
    /// let result = saxpy.verify(&VerifyOptions::default().route(Route::Ir))?;
    /// assert_eq!((result.verdict, result.coverage), (Verdict::SameIr, 1.0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify(&self, options: &VerifyOptions) -> Result<Verification> {
        self.check_has_source()?;
        options.language.check_fits(self)?;
        if options.route == Some(Route::OpenCl) && options.language != Language::OpenCl {
            return Err(Error::new(ErrorKind::Usage, "an OpenCL driver cannot run HIP"));
        }
        let is_for_kernel = options.by_stage || options.route.is_some_and(|it| it != Route::Host);
        if is_for_kernel && !self.is_kernel() {
            let cause = "a program is only compared with its source on the host";
            return Err(Error::new(ErrorKind::Usage, cause));
        }
        let step_limit = options.launches.iter().map(Launch::step_limit).max();
        let settings = verify::Options {
            source: options.source.clone().map(|(text, directory)| OwnSource { text, directory }),
            language: options.language.back_end(),
            routes: options
                .route
                .map_or(vec![Route::OpenCl, Route::Clang, Route::Ir], |it| vec![it]),
            passes: unkern_passes::Options {
                exact: options.is_exact,
                ids_from_zero: options.language.counts_ids_from_zero(),
                ..Default::default()
            },
            by_stage: options.by_stage,
            seed: options.seed,
            step_limit: step_limit.unwrap_or(Settings::default().step_limit),
            worker: options.worker.clone().unwrap_or_else(|| "unkern".into()),
            lift: amdgpu::lift_compiled,
        };
        guard::caught(|| {
            let Some(program) = self.frontend.executable() else {
                let module = &self.runnable(LiftOptions::default())?;
                let launches = options.launches.iter().map(|launch| launch.inputs(module));
                let (launches, variables) =
                    (launches.collect::<Result<_>>()?, &self.frontend.variables(module));
                return Ok(self.check(Subject::Kernel { module, variables, launches }, &settings));
            };
            let launch = options.launches.first().cloned().unwrap_or_default();
            program.check(&self.scope, &launch)?;
            let module =
                self.lifted(LiftOptions { is_exact: options.is_exact, ..LiftOptions::default() })?;
            match program.trial(&launch, &module) {
                Ok(trial) => {
                    Ok(self.check(Subject::Program { module: module.into(), trial }, &settings))
                }
                Err(error) if is_stop(&error) => Ok(Verification::failed(&error)),
                Err(error) => Err(error),
            }
        })
    }

    fn check(&self, subject: Subject, settings: &verify::Options) -> Verification {
        let verify::Report { verdict, route, coverage, launches, elements, detail, witness } =
            verify::verify(subject, settings);
        let verify::Share { stored, left_out } = elements;
        let (witness, is_of_kernel) =
            (witness.map(|it| (it, self.name().to_owned())), self.is_kernel());
        Verification {
            verdict,
            route,
            coverage,
            launches,
            stored,
            left_out,
            detail,
            witness,
            is_of_kernel,
        }
    }
}

/// Whether a program has started and not reached its end, which leaves nothing to compare.
fn is_stop(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Fault | ErrorKind::StepLimit | ErrorKind::Unsupported)
        || !error.backtrace().is_empty()
}

impl Verification {
    /// That of a unit which could not be worked on. It is inconclusive, with the error for its detail.
    pub fn failed(error: &Error) -> Self {
        let help = error.help().map(|help| format!("; {help}")).unwrap_or_default();
        Self {
            verdict: Verdict::Inconclusive,
            route: None,
            coverage: 0.0,
            launches: 0,
            stored: 0,
            left_out: 0,
            detail: Some(format!("{error}{help}")),
            witness: None,
            is_of_kernel: false,
        }
    }

    /// How much was tested, such as `5 launches, 100% coverage`.
    pub fn extent(&self) -> String {
        let (launches, share) = (counted(self.launches, "launch"), (100.0 * self.coverage).floor());
        let measure = if self.is_of_kernel { "coverage" } else { "of functions" };
        let mut text = format!("{launches}, {share}% {measure}");
        if self.left_out > 0 {
            text += &format!(", {} of {} stored elements left out", self.left_out, self.stored);
        }
        text
    }

    /// Whether a launch of a kernel shows a difference.
    pub fn has_witness(&self) -> bool {
        self.witness.is_some()
    }

    /// That launch as `STEM.toml` and the files that it reads, each with its name. Empty without one.
    pub fn witness_files(&self, stem: &str) -> Vec<(String, Vec<u8>)> {
        let files =
            |(inputs, kernel): &(Inputs, String)| unkern_launch::to_files(inputs, kernel, stem);
        self.witness.as_ref().map(files).unwrap_or_default()
    }
}
