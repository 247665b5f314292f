//! Runs source by the first route that can take it, and checks a driver's differences with clang.

use std::cell::OnceCell;

use unkern_ir::{CallGraph, Function, Module, Op, Requirement};

use crate::case::{Case, Provenance};
use crate::judge::{Finding, Floats, Terms};
use crate::native::{clang, opencl};
use crate::reference::Rival;
use crate::watch::races::Race;
use crate::{
    Compiled, Failure, Language, Lifter, Options, Reference, Report, Route, Text, Verdict,
    variables,
};

/// Source for the binary's kernel.
pub struct Candidate<'a> {
    text: Text<'a>,
    binary: (&'a Module, usize),
    /// The IR that the text was printed from, unless it is a user's.
    printed_from: Option<(&'a Module, usize)>,
    lift: Lifter,
    rebuilt: OnceCell<Result<Compiled, Failure>>,
}

impl<'a> Candidate<'a> {
    pub fn new(
        text: Text<'a>,
        binary: (&'a Module, usize),
        printed_from: Option<(&'a Module, usize)>,
        lift: Lifter,
    ) -> Self {
        Self { text, binary, printed_from, lift, rebuilt: OnceCell::new() }
    }

    pub fn rebuilt(&self) -> Result<&Compiled, Failure> {
        let (module, entry) = self.binary;
        let rebuild = || clang::rebuild(&self.text, module, &module.functions[entry], self.lift);
        self.rebuilt.get_or_init(rebuild).as_ref().map_err(Failure::clone)
    }

    fn rival(&self) -> Result<Rival<'_>, Failure> {
        match self.rebuilt()? {
            Compiled { can_print: false, .. } if self.text.code.contains("printf(") => {
                Err(Failure::Incapable("this clang and its libraries have no printf".to_owned()))
            }
            Compiled { module, variables, .. } => Ok(Rival::new(module, 0, Some(variables))),
        }
    }

    pub fn check(&self, reference: &Reference, options: &Options) -> Report {
        let is_shifted = |function: &Function| {
            function.kernel.as_ref().is_some_and(|it| it.requires.contains(&Requirement::NoOffset))
                && reference.cases.iter().any(|case| case.inputs.grid.offset != [0; 3])
        };
        let mut refusals = Vec::new();
        for &route in &options.routes {
            let report = match (route, self.printed_from) {
                (Route::OpenCl, _) if self.text.language != Language::OpenCl => continue,
                (Route::OpenCl, _) => self.by_opencl(reference, options),
                (Route::Clang, _) => self.by_clang(reference),
                (Route::Ir, None) | (Route::Host, _) => continue,
                // That IR counts its ids from zero, though the text does not need it.
                (Route::Ir, Some((module, entry))) if is_shifted(&module.functions[entry]) => {
                    continue;
                }
                (Route::Ir, Some((module, entry))) => {
                    Ok(reference.judge_ir(module, entry, Floats::Close))
                }
            };
            match report {
                Ok(report) if (route, report.verdict) == (Route::Ir, Verdict::Same) => {
                    refusals.push("the text was not run".to_owned());
                    return Report {
                        verdict: Verdict::SameIr,
                        detail: Some(refusals.join("; ")),
                        ..report
                    };
                }
                Ok(report) if report.verdict == Verdict::Same && self.printed_from.is_none() => {
                    return self.confirm_order(reference, report);
                }
                Ok(report) => return report,
                Err(Failure::Incapable(why)) => refusals.push(why),
                Err(failure) => {
                    return reference.report(
                        Verdict::Inconclusive,
                        Some(route),
                        failure.into_reason(),
                    );
                }
            }
        }
        refusals.push("nothing can run the source".to_owned());
        reference.report(Verdict::Inconclusive, None, refusals.join("; "))
    }

    /// A user's source that lacks a barrier or an atomic may still pass in the order that was run.
    fn confirm_order(&self, reference: &Reference, same: Report) -> Report {
        let mut insts = self.binary.0.functions.iter().flat_map(|it| it.insts.values());
        let has_atomics = insts.any(|it| matches!(it.op, Op::Atomic { .. } | Op::CompareSwap));
        let report = if has_atomics { self.confirm_atomics(reference, same) } else { same };
        let Some(rival) = self.rival().ok().filter(|_| report.verdict == Verdict::Same) else {
            return report;
        };
        let meant = self.knows_waves().then_some(Race::InStep);
        let races = |case: &Case| case.race.is_none() && rival.harmful_race(case) > meant;
        let Some(index) = reference.cases.iter().position(races) else { return report };
        let why = "the source's work-items race and the binary's do not, so it may lack a barrier";
        reference.report(
            Verdict::Inconclusive,
            report.route,
            format!("launch {}: {why}", index + 1),
        )
    }

    fn knows_waves(&self) -> bool {
        let words = ["volatile", "__shfl", "__ballot", "__syncwarp"];
        opencl::needs_waves(self.text.code) || words.iter().any(|it| self.text.code.contains(it))
    }

    /// A plain update loses nothing where work-items run one after another, as they may on a driver.
    /// The interpreter runs lanes in step, but waves in turn, so there only a race shows it.
    fn confirm_atomics(&self, reference: &Reference, same: Report) -> Report {
        let doubt = |why: String| reference.report(Verdict::Inconclusive, same.route, why);
        let unchecked = |why: String| {
            doubt(format!(
                "an OpenCL driver may hide a missing atomic, and clang cannot tell: {why}"
            ))
        };
        if same.route == Some(Route::OpenCl) {
            match self.by_clang(reference) {
                Ok(report) if report.verdict == Verdict::Same => {}
                Ok(report) if report.verdict == Verdict::Differs => return report,
                Ok(report) => return unchecked(report.detail.unwrap_or_default()),
                Err(failure) => return unchecked(failure.into_reason()),
            }
        }
        let binary = Rival::new(self.binary.0, self.binary.1, None);
        let first_race = self.rival().ok().and_then(|rival| {
            reference.cases.iter().position(|case| {
                rival.has_clashing_writes(case) && !binary.has_clashing_writes(case)
            })
        });
        match first_race {
            Some(index) => doubt(format!(
                "launch {}: the source's waves overwrite each other and the binary's do not, so it may lack an atomic",
                index + 1
            )),
            None => same,
        }
    }

    /// The lanes of a wave run in step as in the binary, but a compiler keeps their accesses in order
    /// only for source that asks it to. An invented launch may race where no real one would, so the
    /// decompiler's barriers need not cover that.
    fn clang_terms(&self, case: &Case) -> Terms {
        let asks = self.knows_waves();
        let harmless = match case.provenance {
            _ if self.text.requires.contains(&Requirement::NoRaces) && !asks => None,
            Provenance::Given => Some(Race::WithinWave),
            _ => (asks && self.printed_from.is_none()).then_some(Race::InStep),
        };
        Terms { floats: Floats::Close, harmless }
    }

    fn by_clang(&self, reference: &Reference) -> Result<Report, Failure> {
        let rival = self.rival()?;
        let finding = |case| {
            reference.finding(case, rival.run(reference.binary, case), self.clang_terms(case))
        };
        Ok(reference.verdict(reference.cases.iter().map(finding), Route::Clang))
    }

    /// Why a driver cannot show what the source does.
    fn obstacle(&self, reference: &Reference) -> Option<&'static str> {
        let has_variables = |module| variables::writable(module).next().is_some();
        if opencl::needs_waves(self.text.code)
            || self.text.requires.contains(&Requirement::WaveSize)
        {
            return Some("the source crosses lanes, which OpenCL drivers do each in their own way");
        }
        if self.text.requires.contains(&Requirement::FlushedDoubles) {
            return Some("OpenCL cannot be told to flush denormal doubles");
        }
        let rebuilt = self.printed_from.is_none().then(|| self.rebuilt().ok()).flatten();
        if has_variables(self.binary.0) || rebuilt.is_some_and(|it| has_variables(&it.module)) {
            return Some("an OpenCL driver does not show the variables of a module");
        }
        if self.text.requires.contains(&Requirement::Recursion)
            || rebuilt.is_some_and(|it| CallGraph::new(&it.module, 0).has_recursion())
        {
            return Some("OpenCL drivers need not allow recursion");
        }
        if reference.cases.iter().all(|case| case.is_open_for(self.text.code)) {
            return Some("OpenCL leaves an access to an image open in each launch");
        }
        let (module, entry) = self.printed_from.unwrap_or(self.binary);
        let rival = Rival::new(module, entry, None);
        let splits = reference.cases.iter().any(|case| rival.splits_at_barrier(case));
        splits.then_some("only some work-items reach a barrier, which OpenCL leaves undefined")
    }

    fn by_opencl(&self, reference: &Reference, options: &Options) -> Result<Report, Failure> {
        if let Some(why) = self.obstacle(reference) {
            return Err(Failure::Incapable(why.to_owned()));
        }
        let (runs, rival) = (opencl::run(&self.text, reference, &options.worker)?, OnceCell::new());
        let (mut overruled, mut is_driver_suspect, mut is_source_suspect) = (0, false, false);
        let finding = |(case, run): (&Case, _)| {
            if case.is_open_for(self.text.code)
                && let Some(rival) = rival.get_or_init(|| self.rival().ok())
            {
                return reference.finding(
                    case,
                    rival.run(reference.binary, case),
                    self.clang_terms(case),
                );
            }
            // For a given launch, the decompiler must have put in the barriers that waves do without.
            let owes_order = case.provenance == Provenance::Given && self.printed_from.is_some();
            let terms =
                Terms { floats: Floats::Close, harmless: owes_order.then_some(Race::InStep) };
            let how = match reference.finding(case, run, terms) {
                Finding::Differs(how) => how,
                finding => return finding,
            };
            let rival = rival.get_or_init(|| self.rival().ok()).as_ref();
            let (finding, is_cleared) = self.second_opinion(reference, case, rival, how);
            is_driver_suspect |= matches!(finding, Finding::Doubt(_));
            is_source_suspect |= !is_cleared;
            overruled += usize::from(matches!(finding, Finding::Agrees(_)));
            finding
        };
        let mut report =
            reference.verdict(reference.cases.iter().zip(runs).map(finding), Route::OpenCl);
        // The decompiler's barriers have been shown to be enough, so clang's waves hide nothing.
        let has_barrier = self.printed_from.is_some() && self.text.code.contains("barrier");
        if is_driver_suspect
            && !is_source_suspect
            && has_barrier
            && report.verdict == Verdict::Inconclusive
            && options.routes.contains(&Route::Clang)
        {
            return Ok(self
                .by_clang(reference)
                .ok()
                .filter(|it| it.verdict == Verdict::Same)
                .unwrap_or(report));
        }
        if overruled > 0 && report.verdict == Verdict::Same {
            report.detail = Some(format!(
                "{overruled} of the launches, with extreme numbers, agree by clang only"
            ));
        }
        Ok(report)
    }

    /// Drivers have faults, such as PoCL 3.1 with some barriers in branches. And C leaves some results
    /// open for extreme numbers, where the binary's own GPU is the measure. Also says whether the source
    /// is free of blame for any doubt.
    fn second_opinion(
        &self,
        reference: &Reference,
        case: &Case,
        rival: Option<&Rival>,
        how: String,
    ) -> (Finding, bool) {
        let terms = self.clang_terms(case);
        let by_clang =
            rival.map(|rival| reference.finding(case, rival.run(reference.binary, case), terms));
        let has_barrier = self.text.code.contains("barrier");
        if matches!(by_clang, Some(Finding::Differs(_))) {
            return (Finding::Differs(how), false);
        }
        if self.relies_on_waves(reference, case, rival) {
            // Where a group is one wave, the binary does not show that an invented launch races.
            let may_race = case.provenance != Provenance::Given && self.printed_from.is_some();
            let finding = match may_race {
                true => Finding::Doubt(format!(
                    "the results need the lanes of a wave in step, which may be why {how}"
                )),
                false => Finding::Differs(how),
            };
            return (finding, false);
        }
        let suspect = if has_barrier {
            "mishandle its barriers"
        } else {
            "be at fault, or the source leaves the result open"
        };
        let finding = match by_clang {
            Some(agrees @ Finding::Agrees(_)) if case.provenance == Provenance::Extreme => agrees,
            Some(Finding::Agrees(_)) => Finding::Doubt(format!(
                "the OpenCL driver may {suspect}, as the source passes by clang; {how}"
            )),
            _ if has_barrier => Finding::Doubt(format!(
                "the OpenCL driver may {suspect}, and clang cannot check it; {how}"
            )),
            _ => Finding::Differs(how),
        };
        (finding, true)
    }

    /// Whether the source lacks a barrier, which clang's waves would hide.
    fn relies_on_waves(&self, reference: &Reference, case: &Case, rebuilt: Option<&Rival>) -> bool {
        let Some((module, entry)) = self.printed_from else {
            // Where a group is one wave, clang leaves the barriers out, and races do not show.
            let kernel = self.binary.0.functions[self.binary.1].kernel.as_ref();
            let is_one_wave =
                kernel.is_some_and(|it| it.largest_group() <= reference.binary.plain.wave_size());
            let shares =
                kernel.is_some_and(|it| it.local_bytes > 0) || self.text.code.contains("local ");
            return is_one_wave
                && case.provenance == Provenance::Given
                && shares
                && !self.text.code.contains("barrier")
                || rebuilt.is_some_and(|rival| rival.race(case).is_some());
        };
        let mut apart = module.clone();
        apart.functions[entry].wave_size = Some(1);
        let terms = Terms { floats: Floats::Close, harmless: Some(Race::BetweenWaves) };
        let differs = |module| {
            let run = Rival::new(module, entry, None).run(reference.binary, case);
            matches!(reference.finding(case, run, terms), Finding::Differs(_))
        };
        differs(&apart) && !differs(module)
    }
}
