//! Source, machine code and control flow side by side, in one HTML page that needs no network.

mod entries;

use std::io::{self, Write};

use unkern_report::Entry;

use crate::error::{Error, ErrorKind, Result};
use crate::text::Escaped;
use crate::{DecompileOptions, RuleCounts, Unit, Verdict, VerifyOptions, in_parallel};

/// How to make a [`Report`].
#[derive(Clone, Debug)]
pub struct ReportOptions {
    decompile: DecompileOptions,
    verify: Option<VerifyOptions>,
    max_functions: usize,
}

impl Default for ReportOptions {
    fn default() -> Self {
        Self { decompile: DecompileOptions::default(), verify: None, max_functions: 1000 }
    }
}

impl ReportOptions {
    /// Makes the source in this way.
    pub fn decompile(self, options: DecompileOptions) -> Self {
        Self { decompile: options.lines(true), ..self }
    }

    /// Adds the verdict on each unit.
    pub fn verify(self, options: VerifyOptions) -> Self {
        Self { verify: Some(options), ..self }
    }

    /// Refuses more functions than this, in place of 1,000.
    pub fn max_functions(self, max_functions: usize) -> Self {
        Self { max_functions, ..self }
    }
}

/// A page that is ready to be written.
///
/// ```
/// use unkern::{File, Report, ReportOptions, Selection};
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/saxpy.hsaco");
/// let bytes = std::fs::read(path)?;
/// let file = File::open(&bytes)?;
/// let report = Report::new(&file.list(&Selection::default())?, &ReportOptions::default())?;
/// let mut page = Vec::new();
/// report.write("saxpy", &mut page)?;
/// assert!(String::from_utf8(page)?.contains("v_fma_f32"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Report {
    entries: Vec<Entry>,
    results: Vec<Result<Reported>>,
}

/// What a page says of a unit that has source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reported {
    /// Those of its [`Source`](crate::Source).
    pub gaps: Vec<String>,
    /// If it was asked for.
    pub verdict: Option<Verdict>,
    /// The rewrite rules that applied.
    pub rule_counts: RuleCounts,
}

impl Report {
    /// Works on the units in parallel. One that fails is listed with its error. A program is decompiled
    /// whole, even if only some of its functions are shown.
    pub fn new(units: &[Unit], options: &ReportOptions) -> Result<Self> {
        Self::with_progress(units, options, || {})
    }

    /// The same, and calls `step` from any thread after each unit.
    pub fn with_progress(
        units: &[Unit],
        options: &ReportOptions,
        step: impl Fn() + Sync,
    ) -> Result<Self> {
        let counts = units.iter().map(|unit| Ok(unit.definitions()?.len()));
        let (count, limit) = (counts.sum::<Result<usize>>()?, options.max_functions);
        if count > limit {
            let cause = format_args!("it has {count} functions, and a report takes {limit}");
            return Err(Error::new(ErrorKind::TooLarge, cause).with_help(
                "choose some with --kernel GLOB or --object N, which `unkern list` shows, \
                 or raise --max-functions",
            ));
        }
        let described = in_parallel(units, |unit| {
            let described = entries::describe(unit, options);
            step();
            described
        })?;
        let mut report = Self { entries: Vec::new(), results: Vec::new() };
        for (unit, described) in units.iter().zip(described) {
            let (entries, result) = match described {
                Ok((entries, reported)) => (entries, Ok(reported)),
                Err(error) => (vec![entries::failed(unit, &error)], Err(error)),
            };
            report.entries.extend(entries);
            report.results.push(result);
        }
        Ok(report)
    }

    /// One for each unit, in order.
    pub fn results(&self) -> &[Result<Reported>] {
        &self.results
    }

    /// Writes the page.
    pub fn write(&self, title: &str, mut out: &mut dyn Write) -> io::Result<()> {
        unkern_report::write(&mut out, &Escaped(title).to_string(), &Vec::from_iter(&self.entries))
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Report").field("results", &self.results).finish_non_exhaustive()
    }
}
