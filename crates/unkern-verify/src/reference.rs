//! What the binary does with each of a few launches, and other IR for the same kernel beside it.

use unkern_interp::wave::Program;
use unkern_interp::{Cause, Fault};
use unkern_ir::{Flavour, Module, Op};
use unkern_launch::Inputs;

use crate::case::{Binary, Case, Effects, Provenance, execute, initial_memory};
use crate::judge::{Finding, Floats, Share, Terms};
use crate::variables::{self, Side, Variable};
use crate::watch::Watched;
use crate::watch::coverage::{Coverage, Tally};
use crate::watch::races::{Detector, Race};
use crate::{Failure, Report, Route, Verdict, form_of};

pub struct Reference<'a> {
    pub(crate) binary: &'a Binary<'a>,
    pub(crate) cases: Vec<Case>,
    /// What the cases reach of a user's source.
    pub(crate) source_tally: Tally,
}

/// Other IR for the binary's kernel.
pub(crate) struct Rival<'m> {
    program: Program<'m>,
    entry: usize,
    variables: Vec<Variable>,
}

impl<'m> Rival<'m> {
    /// Its variables are the module's globals, unless there are `symbols` for them.
    pub fn new(module: &'m Module, entry: usize, symbols: Option<&[Variable]>) -> Self {
        let variables = symbols.map_or_else(|| variables::in_module(module), <[_]>::to_vec);
        Self { program: Program::new(module, entry, form_of(module)), entry, variables }
    }

    pub fn has_barrier(&self) -> bool {
        self.program.module().functions.iter().any(|function| function.has_op(Op::Barrier))
    }

    /// Whether work-items skip a barrier that others of their group meet.
    pub fn splits_at_barrier(&self, case: &Case) -> bool {
        self.has_barrier()
            && execute(&self.program, &case.inputs, &case.settings())
                .is_ok_and(|(_, it)| it.has_partial_barrier)
    }

    pub fn race(&self, case: &Case) -> Option<Race> {
        self.race_by(case, |watched| Detector::new(watched))
    }

    pub fn harmful_race(&self, case: &Case) -> Option<Race> {
        self.race_by(case, |watched| Detector::without_retries(watched))
    }

    /// Whether a wave overwrites what another wrote, with nothing to order them.
    pub fn has_clashing_writes(&self, case: &Case) -> bool {
        self.race_by(case, |watched| Detector::of_writes(watched)) == Some(Race::BetweenWaves)
    }

    fn race_by(&self, case: &Case, new: for<'w> fn(&'w Watched) -> Detector<'w>) -> Option<Race> {
        let (launch, mut memory) = case.inputs.load_for(self.program.module());
        let watched = Watched::new(self.program.module(), self.entry);
        let mut detector = new(&watched);
        // A fault leaves what was seen before it.
        let _ = watched.program.run_observed(&launch, &mut memory, &case.settings(), &mut detector);
        detector.finish().0
    }

    /// Its effects, with its variables where the binary has them.
    pub fn run(&self, binary: &Binary, case: &Case) -> Result<Effects, Failure> {
        let failure = |fault: Fault| match fault.cause {
            Cause::BadLaunch(_) | Cause::Unsupported(_) | Cause::StepLimit(_) => {
                Failure::Inconclusive(fault.to_string())
            }
            _ => Failure::Misbehaved(fault.to_string()),
        };
        let (mut effects, _) =
            execute(&self.program, &case.inputs, &case.settings()).map_err(failure)?;
        let buffers = case.inputs.buffers.len();
        let (after, globals) = (effects.areas.split_off(buffers), &case.areas[buffers..]);
        let before = match after.is_empty() {
            true => Vec::new(),
            false => {
                let first = initial_memory(&self.program, &case.inputs).map_err(failure)?;
                variables::contents(self.program.module(), &first, buffers)
            }
        };
        let [before, after] = [&before, &after].map(|all| all.iter().map(Vec::as_slice).collect());
        let ours = Side {
            variables: &binary.variables,
            before: globals.iter().map(|area| &area.before[..]).collect(),
            after: globals.iter().map(|area| &area.expected[..]).collect(),
        };
        effects.areas.extend(variables::translate(
            &Side { variables: &self.variables, before, after },
            &ours,
        )?);
        Ok(effects)
    }
}

impl<'a> Reference<'a> {
    pub(crate) fn new(binary: &'a Binary<'a>, cases: Vec<Case>) -> Self {
        Self { binary, cases, source_tally: Tally::default() }
    }

    /// Fails with the reason if the binary does not get through a launch.
    pub fn of(
        binary: &'a Binary<'a>,
        launches: Vec<Inputs>,
        step_limit: u64,
    ) -> Result<Self, String> {
        let study = |(inputs, number)| {
            let stopped = |fault| format!("launch {number}: the binary stops: {fault}");
            Case::study(binary, inputs, Provenance::Given, step_limit).map_err(stopped)
        };
        Ok(Self::new(binary, launches.into_iter().zip(1..).map(study).collect::<Result<_, _>>()?))
    }

    /// Counts a user's source in the coverage, as it may test for what the binary does not.
    pub(crate) fn count_in(&mut self, source: &Watched) {
        let mut coverage = Coverage::default();
        let runs =
            self.cases.iter().flat_map(|case| source.run(&case.inputs, case.settings().step_limit));
        runs.for_each(|run| coverage.merge(&run.coverage));
        self.source_tally = coverage.tally(source);
    }

    pub(crate) fn report(
        &self,
        verdict: Verdict,
        route: Option<Route>,
        detail: impl Into<Option<String>>,
    ) -> Report {
        let mut coverage = Coverage::default();
        self.cases.iter().for_each(|case| coverage.merge(&case.coverage));
        let (ours, theirs) = (coverage.tally(&self.binary.watched), self.source_tally);
        Report {
            verdict,
            route,
            coverage: (ours.reached + theirs.reached) as f64
                / (ours.total + theirs.total).max(1) as f64,
            launches: self.cases.len(),
            elements: Share::default(),
            detail: detail.into(),
            witness: None,
        }
    }

    /// The verdict on IR that the passes have made of the binary, whose lanes still run in step.
    pub(crate) fn judge_ir(&self, module: &Module, entry: usize, floats: Floats) -> Report {
        let (rival, terms) =
            (Rival::new(module, entry, None), Terms { floats, harmless: Some(Race::WithinWave) });
        let is_open = |op| {
            matches!(
                op,
                Op::Builtin { flavour: Flavour::Half | Flavour::Native | Flavour::Fast, .. }
            )
        };
        let is_open = floats == Floats::Close
            && module.functions[entry].insts.values().any(|it| is_open(it.op));
        let finding = |case: &Case| match self.finding(case, rival.run(self.binary, case), terms) {
            Finding::Differs(how) if is_open && case.provenance == Provenance::Extreme => {
                Finding::Doubt(format!(
                    "native functions are undefined for extreme numbers, which may be why {how}"
                ))
            }
            finding => finding,
        };
        let findings = self.cases.iter().map(finding);
        self.verdict(findings, Route::Ir)
    }
}
