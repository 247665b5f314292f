//! What the binary does with each of a few launches, and how another run measures up to it.

use unkern_interp::wave::{Coverage, Order, Program, Settings, Statistics};
use unkern_interp::{Cause, Fault, Memory};
use unkern_ir::{Module, Op};

use super::compare::{Floats, Sides};
use super::races::{Detector, Race};
use super::{Failure, Report, Route, Runs, Verdict, form_of};
use unkern_launch::Inputs;

/// The bytes of each buffer.
pub type Contents = Vec<Vec<u8>>;

/// Other code for the same kernel may take this many times the binary's steps, and some more.
const STEP_FACTOR: u64 = 200;
const SPARE_STEPS: u64 = 1 << 22;
/// Other contents for what nothing wrote. One is not enough where such bits are computed with.
const FILLS: [u8; 5] = [0xa5, 0xff, 0xc3, 0x7f, 0x3f];

/// One launch, with the binary's results.
pub struct Case {
    pub inputs: Inputs,
    pub(super) addresses: Vec<u64>,
    before: Contents,
    expected: Contents,
    /// For each byte of each buffer, whether it comes from memory or registers that nothing wrote.
    undefined: Vec<Vec<bool>>,
    pub(super) statistics: Statistics,
    /// Whether the binary gave other results when its waves ran in the opposite order.
    pub(super) is_unstable: bool,
    pub(super) race: Option<Race>,
    pub(super) stores: bool,
}

#[derive(Default)]
pub struct Reference {
    pub cases: Vec<Case>,
}

fn contents(inputs: &Inputs, memory: &Memory) -> Contents {
    memory
        .objects()
        .iter()
        .take(inputs.buffers.len())
        .map(|object| object.bytes().to_vec())
        .collect()
}

pub(super) fn execute(
    program: &Program,
    inputs: &Inputs,
    settings: &Settings,
) -> Result<(Contents, Statistics), Fault> {
    let (launch, mut memory) = inputs.load_for(program.module());
    let statistics = program.run(&launch, &mut memory, settings)?;
    Ok((contents(inputs, &memory), statistics))
}

impl Case {
    /// Runs the binary watched for races, with other undefined bits, and backward.
    pub(super) fn study(program: &Program, inputs: Inputs, step_limit: u64) -> Result<Self, Fault> {
        let (launch, mut memory) = inputs.load_for(program.module());
        let addresses = memory.objects().iter().map(|object| object.address).collect();
        let before = contents(&inputs, &memory);
        let largest_group =
            program.kernel().kernel.as_ref().map_or(u32::MAX, |it| it.largest_group());
        let mut detector = Detector::new(program.wave_size(), largest_group);
        let settings = Settings { step_limit, ..Settings::default() };
        let statistics = program.run_observed(&launch, &mut memory, &settings, &mut detector)?;
        let expected = contents(&inputs, &memory);
        let settings = Settings { step_limit: step_limit_beside(&statistics), ..settings };
        let mut undefined = vec![Vec::new(); expected.len()];
        for &fill in &FILLS[..if detector.reads_unwritten { FILLS.len() } else { 1 }] {
            let refilled = execute(program, &inputs, &Settings { fill, ..settings });
            let buffers = expected.iter().zip(refilled.iter().flat_map(|it| &it.0));
            for (marks, (ours, theirs)) in undefined.iter_mut().zip(buffers) {
                if ours != theirs {
                    marks.resize(ours.len(), false);
                    (0..ours.len()).for_each(|at| marks[at] |= ours[at] != theirs[at]);
                }
            }
        }
        let backward = execute(program, &inputs, &Settings { order: Order::Backward, ..settings });
        let (race, stores) = (detector.worst, detector.writes > 0);
        let mut case = Self {
            inputs,
            addresses,
            before,
            expected,
            undefined,
            statistics,
            is_unstable: false,
            race,
            stores,
        };
        case.is_unstable = backward.map_or(true, |(actual, _)| {
            matches!(case.difference(&actual, Floats::Close), Ok(Some(_)))
        });
        Ok(case)
    }

    /// Whether the binary leaves a defined byte other than it found it.
    pub(super) fn changes_memory(&self) -> bool {
        self.before.iter().zip(&self.expected).zip(&self.undefined).any(
            |((before, after), undefined)| {
                (0..before.len())
                    .any(|at| before[at] != after[at] && undefined.get(at) != Some(&true))
            },
        )
    }

    fn sides<'a>(&'a self, actual: &'a Contents) -> impl Iterator<Item = Sides<'a>> {
        self.inputs.buffers.iter().zip(actual).enumerate().map(|(index, (buffer, actual))| {
            let (before, expected, undefined) =
                (&self.before[index], &self.expected[index], &self.undefined[index]);
            Sides { buffer, before, expected, actual, undefined }
        })
    }

    fn difference(&self, actual: &Contents, floats: Floats) -> Result<Option<String>, Failure> {
        let mut doubt = None;
        for sides in self.sides(actual) {
            match sides.difference(floats) {
                Some(how) if sides.may_differ_in_nans_only() => doubt = doubt.or(Some(how)),
                Some(how) => return Ok(Some(how)),
                None => {}
            }
        }
        doubt.map_or(Ok(None), |how| {
            Err(Failure::Inconclusive(format!("{how}; both are NaN if the buffer holds floats")))
        })
    }
}

fn step_limit_beside(binary: &Statistics) -> u64 {
    binary.steps.saturating_mul(STEP_FACTOR).saturating_add(SPARE_STEPS)
}

impl Reference {
    /// Fails with the reason if the binary does not get through a launch.
    pub fn of(program: &Program, launches: Vec<Inputs>, step_limit: u64) -> Result<Self, String> {
        let study = |(inputs, number)| {
            let stopped = |fault| format!("launch {number}: the binary stops: {fault}");
            Case::study(program, inputs, step_limit).map_err(stopped)
        };
        Ok(Self { cases: launches.into_iter().zip(1..).map(study).collect::<Result<_, _>>()? })
    }

    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        for case in &self.cases {
            coverage.merge(&case.statistics.coverage);
        }
        coverage
    }

    pub(super) fn report(
        &self,
        verdict: Verdict,
        route: Option<Route>,
        detail: impl Into<Option<String>>,
    ) -> Report {
        let (coverage, launches) = (self.coverage().block_share(), self.cases.len());
        Report { verdict, route, coverage, launches, detail: detail.into(), witness: None }
    }

    /// Runs other IR for the same kernel on each case.
    pub(super) fn replay(&self, module: &Module, entry: usize) -> Runs {
        let program = Program::new(module, entry, form_of(module));
        let run = |case: &Case| {
            let settings =
                Settings { step_limit: step_limit_beside(&case.statistics), ..Settings::default() };
            execute(&program, &case.inputs, &settings).map(|(contents, _)| contents).map_err(
                |fault| match fault.cause {
                    Cause::BadLaunch(_) | Cause::Unsupported(_) | Cause::StepLimit(_) => {
                        Failure::Inconclusive(fault.to_string())
                    }
                    _ => Failure::Misbehaved(fault.to_string()),
                },
            )
        };
        self.cases.iter().map(run).collect()
    }

    /// Whether work-items of the decompiled kernel skip a barrier that others of their group meet.
    pub(super) fn splits_at_barrier(&self, module: &Module, entry: usize) -> bool {
        let function = &module.functions[entry];
        if !function.placed().any(|(_, inst)| function.insts[inst].op == Op::Barrier) {
            return false;
        }
        let program = Program::new(module, entry, form_of(module));
        self.cases.iter().any(|case| {
            let settings =
                Settings { step_limit: step_limit_beside(&case.statistics), ..Settings::default() };
            execute(&program, &case.inputs, &settings).is_ok_and(|(_, it)| it.has_partial_barrier)
        })
    }

    pub(super) fn judge(&self, runs: Runs, route: Route, floats: Floats) -> Report {
        let mut doubt = None;
        for ((case, run), number) in self.cases.iter().zip(runs).zip(1..) {
            let difference = match run.and_then(|actual| case.difference(&actual, floats)) {
                Ok(difference) => difference,
                Err(Failure::Misbehaved(how)) => Some(how),
                Err(Failure::Incapable(why) | Failure::Inconclusive(why)) => {
                    doubt.get_or_insert(format!("launch {number}: {why}"));
                    continue;
                }
            };
            let is_racy = case.race == Some(Race::BetweenWaves)
                || case.race.is_some() && route == Route::OpenCl;
            match difference {
                _ if case.is_unstable => {
                    doubt.get_or_insert(format!(
                        "launch {number}: the binary's results depend on the order of its waves"
                    ));
                }
                Some(how) if is_racy => {
                    doubt.get_or_insert(format!(
                        "launch {number}: work-items race for memory, which may be why {how}"
                    ));
                }
                Some(how) => {
                    let report = self.report(
                        Verdict::Differs,
                        Some(route),
                        format!("launch {number}: {how}"),
                    );
                    return Report { witness: Some(case.inputs.clone()), ..report };
                }
                None => {}
            }
        }
        if !self.cases.iter().any(Case::changes_memory) {
            let stores = self.cases.iter().any(|case| case.stores);
            doubt.get_or_insert(
                if stores {
                    "neither side changes any buffer"
                } else {
                    "neither side stores anything"
                }
                .to_owned(),
            );
        }
        self.report(
            if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Same },
            Some(route),
            doubt,
        )
    }
}
