//! Checks source against the code that it should match.

use std::path::{Path, PathBuf};

use unkern_amdgpu::lift;
use unkern_interp::wave::Settings;
use unkern_launch::Inputs;
use unkern_verify::{self as verify, OwnSource};

use crate::error::{Error, ErrorKind, Result};
use crate::hexagon::verify::Trial;
use crate::text::counted;
use crate::unit::Code;
use crate::{Launch, Unit, guard};

/// How to verify. By default, the decompiler's source is checked on invented inputs.
#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    source: Option<(String, PathBuf)>,
    launches: Vec<Launch>,
    route: Option<Route>,
    is_exact: bool,
    seed: u32,
    worker: Option<PathBuf>,
    /// Checks each stage of the passes in place of source.
    pub(crate) by_stage: bool,
    /// Those of a function in Hexagon code.
    pub(crate) arguments: Vec<unkern_hexagon::run::Argument>,
}

impl VerifyOptions {
    /// Checks this OpenCL C in place of the decompiler's. Its `#include` lines look in `directory`.
    pub fn source(self, text: &str, directory: &Path) -> Self {
        Self { source: Some((text.to_owned(), directory.to_owned())), ..self }
    }

    /// Adds inputs to try, in place of invented ones.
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
    /// Built by the host's C compiler, and run there. This is for Hexagon code.
    Host,
}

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

/// The result of [`Unit::verify`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verification {
    /// The answer.
    pub verdict: Verdict,
    /// `None` if it never came to running the source.
    pub route: Option<Route>,
    /// The share of the binary's blocks, accesses and outcomes of decisions that the inputs reached,
    /// from 0 to 1. For Hexagon code, that of its functions.
    pub coverage: f64,
    /// How many launches were compared.
    pub launches: usize,
    /// How many elements of buffers and variables those launches stored.
    pub stored: usize,
    /// How many of them were not compared, as they depend on unwritten memory or on rounding.
    pub left_out: usize,
    /// What differs, or why there is no answer.
    pub detail: Option<String>,
    /// The inputs that show a difference.
    pub(crate) witness: Option<Inputs>,
}

const ROUTES: [(Route, verify::Route); 3] = [
    (Route::OpenCl, verify::Route::OpenCl),
    (Route::Clang, verify::Route::Clang),
    (Route::Ir, verify::Route::Ir),
];

impl Unit<'_> {
    /// Runs a kernel and its source on the same inputs, and compares all that they leave. Hexagon code runs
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
        if let Code::Hexagon(machine) = &self.code {
            if options.by_stage || options.route.is_some_and(|it| it != Route::Host) {
                return Err(Error::new(
                    ErrorKind::Usage,
                    "Hexagon code is only compared with its source on the host",
                ));
            }
            let trial = Trial {
                source: options.source.as_ref().map(|it| (&*it.0, &*it.1)),
                arguments: &options.arguments,
                is_exact: options.is_exact,
                max_steps: options.launches.first().cloned().unwrap_or_default().step_limit(),
            };
            return guard::deep(|| machine.verify(&trial));
        } else if !self.is_kernel() {
            return Err(Error::new(ErrorKind::NotFound, "the file has no kernels"));
        }
        let own = |(text, directory)| OwnSource { text, directory };
        let routes = ROUTES.iter().filter(|it| options.route.is_none_or(|route| route == it.0));
        let step_limit = options.launches.iter().map(Launch::step_limit).max();
        let settings = verify::Options {
            source: options.source.clone().map(own),
            routes: routes.map(|it| it.1).collect(),
            passes: unkern_passes::Options { exact: options.is_exact, ..Default::default() },
            by_stage: options.by_stage,
            seed: options.seed,
            step_limit: step_limit.unwrap_or(Settings::default().step_limit),
            worker: options.worker.clone().unwrap_or_else(|| "unkern".into()),
        };
        let report = guard::deep(|| {
            let module = self.runnable(lift::Options::default())?;
            let inputs = options.launches.iter().map(|launch| launch.inputs(&module));
            let inputs = Some(inputs.collect::<Result<Vec<_>>>()?).filter(|it| !it.is_empty());
            let symbols =
                self.gpu().map(|(gpu, _)| verify::variables::in_object(&gpu.object, &module));
            Ok(verify::verify(&module, 0, &symbols.unwrap_or_default(), inputs, &settings))
        })?;
        let verify::Report { verdict, route, coverage, launches, elements, detail, witness } =
            report;
        let verify::Share { stored, left_out } = elements;
        let verdict = match verdict {
            verify::Verdict::Same => Verdict::Same,
            verify::Verdict::SameIr => Verdict::SameIr,
            verify::Verdict::Differs => Verdict::Differs,
            verify::Verdict::Inconclusive => Verdict::Inconclusive,
        };
        let route = ROUTES.iter().find(|it| Some(it.1) == route).map(|it| it.0);
        Ok(Verification { verdict, route, coverage, launches, stored, left_out, detail, witness })
    }
}

impl Verification {
    /// That of a unit which could not be worked on.
    pub(crate) fn failed(error: &Error) -> Self {
        let help = error.help().map(|help| format!("; {help}")).unwrap_or_default();
        let (verdict, detail) = (Verdict::Inconclusive, Some(format!("{error}{help}")));
        Self {
            verdict,
            route: None,
            coverage: 0.0,
            launches: 0,
            stored: 0,
            left_out: 0,
            detail,
            witness: None,
        }
    }

    /// Such as `5 launches, 100% coverage`.
    pub(crate) fn extent(&self, unit: &Unit) -> String {
        let (launches, share) = (counted(self.launches, "launch"), (100.0 * self.coverage).floor());
        let mut text = format!(
            "{launches}, {share}% {}",
            if unit.is_kernel() { "coverage" } else { "of functions" }
        );
        if self.left_out > 0 {
            text += &format!(", {} of {} stored elements left out", self.left_out, self.stored);
        }
        text
    }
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
