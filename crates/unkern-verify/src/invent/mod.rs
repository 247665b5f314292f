//! Finds inputs for a kernel with no help.
//!
//! `regions` and `roles` read from the decompiled IR how the kernel uses each argument. `plan` draws
//! sizes and values that suit those uses. The search here runs the binary on plan after plan, grows
//! buffers that turn out too short, and keeps the launches that reach something new. Then come
//! `extremes`, and `steer` aims at the outcomes of decisions that are still missing.

mod descent;
mod extremes;
mod images;
mod knobs;
mod plan;
mod regions;
mod roles;
mod steer;
mod usage;

use unkern_interp::{Cause, Fault};
use unkern_ir::Function;
use unkern_launch::Inputs;
use unkern_launch::random::Random;

use crate::Reference;
use crate::case::{Binary, Case, Provenance};
use crate::watch::Watched;
use crate::watch::coverage::Coverage;
use crate::watch::races::Race;
use extremes::{Size, Spread};
use plan::{Plan, Planner};
use regions::RegionKind;
pub use usage::usage;

/// Short launches come first. The limit doubles whenever this many in a row overrun it.
const OVERRUNS: u32 = 6;
const FIRST_STEP_LIMIT: u64 = 1 << 16;
/// A large kernel starts with room for so many runs through its ops.
const FIRST_PASSES: u64 = 32;
const LONG_STEP_LIMIT: u64 = 1 << 19;
const STEP_LIMIT: u64 = 1 << 23;
/// The work that a search may do, counted in steps.
const BUDGET: u64 = 60_000_000;
/// The steps that making this many bytes of input is worth, and what watching for races multiplies steps by.
const BYTES_PER_STEP: usize = 4;
const STUDY_FACTOR: u64 = 20;
const MIN_TRIALS: usize = 16;
/// The search ends after this many trials that reach nothing new.
const PATIENCE: usize = 120;
const MAX_GROWTHS: usize = 16;
const GROWTHS_PER_BUFFER: usize = 3;
/// After so many, lanes are taken to race in step whatever the launch.
const MAX_RACY_STUDIES: usize = 16;
const MIN_CASES: usize = 3;
const MAX_CASES: usize = 24;
/// Beyond this many, a launch must reach a new block or access, and not just a new outcome.
const MAX_CASES_FOR_OUTCOMES: usize = 10;
/// The plans that extreme numbers are tried in.
const MAX_EXTREME_PLANS: usize = 3;
const LITERAL_LAUNCHES: usize = 16;

/// What is known of a user's source, which may test for what the binary does not.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    pub(crate) rebuilt: Option<&'a Watched<'a>>,
    pub(crate) text: Option<&'a str>,
    /// Whether its language has no global offset, so that no launch should have one.
    pub(crate) lacks_offsets: bool,
}

struct Search<'a> {
    binary: &'a Binary<'a>,
    planner: Planner,
    spent: u64,
    step_limit: u64,
    overruns: u32,
    kept: Vec<(Plan, Case)>,
    /// Plans that reach what no kept one does, yet are unfit to be compared.
    unfit: Vec<(Plan, Coverage)>,
    coverage: Coverage,
    /// That of the kept launches without any race.
    clean_coverage: Coverage,
    most_changed: usize,
    racy_studies: usize,
    /// The best launch that races or stores mostly undefined bytes, in case there is no other.
    fallback: Option<Case>,
    /// A launch without a race whose results still depend on the order of its atomics.
    unordered: Option<Case>,
    last_fault: Option<Fault>,
}

/// Launches that run to their end, or why there are none. `decompiled` is the kernel after the passes.
pub fn invent<'a>(
    binary: &'a Binary<'a>,
    decompiled: &Function,
    hints: Hints,
    seed: u32,
) -> Result<Reference<'a>, String> {
    let mut random = Random::new(&decompiled.name, 0, seed);
    let source = hints.rebuilt.and_then(|it| it.program.kernel().kernel.as_ref());
    let mut search = Search {
        binary,
        planner: Planner::new(binary.plain.kernel(), decompiled, source, hints)
            .ok_or("it is not a kernel")?,
        spent: 0,
        step_limit: (FIRST_PASSES * binary.plain.kernel().inst_count() as u64)
            .clamp(FIRST_STEP_LIMIT, LONG_STEP_LIMIT),
        overruns: 0,
        kept: Vec::new(),
        unfit: Vec::new(),
        coverage: Coverage::default(),
        clean_coverage: Coverage::default(),
        most_changed: 0,
        racy_studies: 0,
        fallback: None,
        unordered: None,
        last_fault: None,
    };
    let mut last_gain = 0;
    for trial in 0.. {
        let is_content = search.coverage.flow.is_complete()
            && search.useful() >= MIN_CASES
            && trial >= MIN_TRIALS;
        if is_content
            || trial > last_gain + PATIENCE
            || search.unordered.is_some()
            || search.spent > BUDGET
            || search.kept.len() == MAX_CASES
        {
            break;
        }
        search.unfit.retain(|(_, reached)| search.coverage.flow.clone().merge(&reached.flow) > 0);
        let plan = match search.kept.len() {
            _ if trial % 3 == 2 && !search.unfit.is_empty() => search
                .planner
                .separate(&search.unfit[random.below(search.unfit.len())].0, &mut random),
            count @ 1.. if trial % 2 == 1 => {
                search.planner.vary(&search.kept[random.below(count)].0, &mut random)
            }
            _ => search.planner.draw(&mut random),
        };
        if search.try_plan(plan) {
            last_gain = trial;
        }
    }
    // Lanes that race in step may be meant to, but not if the same code also runs without that.
    let clean = std::mem::take(&mut search.clean_coverage);
    search.kept.retain(|(_, case)| {
        case.race.is_none() || clean.flow.clone().merge(&case.coverage.flow) > 0
    });
    let (plans, mut cases): (Vec<Plan>, Vec<Case>) =
        std::mem::take(&mut search.kept).into_iter().unzip();
    if search.unordered.is_none() {
        search.add_extremes(&plans, &mut cases, hints, &mut random);
        for watched in [&binary.watched].into_iter().chain(hints.rebuilt) {
            let steered = steer::steer(watched, &search.planner, &cases, &mut random);
            steered.into_iter().for_each(|inputs| _ = search.add_extreme(inputs, &mut cases));
        }
    }
    if let Some(unordered) = search.unordered {
        // The other launches may be stable only because a single wave does all the atomics.
        cases.iter_mut().for_each(|case| case.race = Some(Race::BetweenWaves));
        cases.push(unordered);
    }
    if !cases.iter().any(Case::has_effect) {
        cases.extend(search.fallback);
    }
    match search.last_fault {
        Some(fault)
            if !cases.iter().any(Case::has_effect) && !search.coverage.flow.is_complete() =>
        {
            Err(format!(
                "found no inputs that get the kernel to its stores and its end; give --launch. The last fault: {fault}"
            ))
        }
        _ => Ok(Reference::new(binary, cases)),
    }
}

impl Search<'_> {
    /// How many kept launches store and have no race.
    fn useful(&self) -> usize {
        self.kept.iter().filter(|(_, case)| case.stores() && case.race.is_none()).count()
    }

    /// Puts each spread of numbers into the plan that reaches most, or else into the next best.
    fn add_extremes(
        &mut self,
        plans: &[Plan],
        cases: &mut Vec<Case>,
        hints: Hints,
        random: &mut Random,
    ) {
        let mut order: Vec<usize> =
            (0..plans.len()).filter(|&index| cases[index].has_effect()).collect();
        order.sort_by_key(|&index| {
            let accesses = cases[index].coverage.flow.accesses.iter().filter(|it| **it).count();
            (std::cmp::Reverse(accesses), cases[index].statistics.steps)
        });
        // A source that has been compiled shows its conditions better than its text does.
        let literals = hints
            .text
            .filter(|_| hints.rebuilt.is_none())
            .map(extremes::literals)
            .unwrap_or_default();
        let in_buffers = [Spread::Wide, Spread::Whole, Spread::Special, Spread::Near(&literals)];
        let in_arguments = Size::ALL
            .map(Spread::Single)
            .into_iter()
            .chain([Spread::Near(&literals); LITERAL_LAUNCHES]);
        // People get ties and narrow counters wrong in ways that the decompiler does not.
        let is_users = hints.text.is_some();
        let ties = [Spread::Ties(-10, 10), Spread::Ties(1, 1)].into_iter().filter(|_| is_users);
        let all = in_buffers
            .into_iter()
            .chain(ties)
            .map(|it| (it, RegionKind::Buffer))
            .chain(in_arguments.map(|it| (it, RegionKind::Value)));
        for (spread, kind) in all {
            order.iter().take(MAX_EXTREME_PLANS).any(|&index| {
                let plan = self.planner.spread(&plans[index], spread, kind, random);
                plan.and_then(|mut it| self.run(&mut it))
                    .is_some_and(|it| self.add_extreme(it.0, cases))
            });
        }
        if let Some(&best) = order.first().filter(|_| is_users) {
            self.step_limit = self.step_limit.max(LONG_STEP_LIMIT);
            let odd = self.planner.with_odd_images(&plans[best]);
            for mut plan in self.planner.lengthened(&plans[best]).into_iter().chain(odd) {
                if let Some((inputs, ..)) = self.run(&mut plan) {
                    self.add_extreme(inputs, cases);
                }
            }
            let crowded = Vec::from(self.planner.crowded(&plans[best]));
            // No image is that wide.
            let crowded =
                if self.binary.plain.kernel().has_handles() { Vec::new() } else { crowded };
            for mut choices in self.planner.reshaped(&plans[best]).into_iter().chain([crowded]) {
                choices.iter_mut().any(|plan| {
                    self.run(plan).is_some_and(|(inputs, ..)| self.add_extreme(inputs, cases))
                });
            }
        }
    }

    /// Says whether the launch is fit to be compared. It may race no more than the others do.
    fn add_extreme(&self, inputs: Inputs, cases: &mut Vec<Case>) -> bool {
        let usual = cases.iter().map(|case| case.race).max().flatten();
        let case = Case::study(self.binary, inputs, Provenance::Extreme, 4 * self.step_limit).ok();
        let case =
            case.filter(|it| it.race <= usual && !it.is_unstable && !it.is_mostly_undefined());
        case.map(|case| cases.push(case)).is_some()
    }

    /// The inputs, what they reach and how many bytes they change, after buffers have grown enough.
    fn run(&mut self, plan: &mut Plan) -> Option<(Inputs, Coverage, usize)> {
        for _ in 0..MAX_GROWTHS.max(GROWTHS_PER_BUFFER * self.planner.buffers.len()) {
            let inputs = self.planner.inputs(plan);
            let size: usize = inputs.buffers.iter().map(|buffer| buffer.data.bytes.len()).sum();
            self.spent += (size / BYTES_PER_STEP) as u64;
            let fault = match self.binary.watched.run(&inputs, self.step_limit) {
                Ok(run) => {
                    self.spent += run.steps;
                    if self.kept.iter().any(|(_, case)| case.stores()) {
                        self.overruns = 0;
                    }
                    let plain = inputs
                        .buffers
                        .iter()
                        .zip(run.memory.objects())
                        .filter(|(buffer, _)| buffer.data.pointers.is_empty());
                    let changed = plain
                        .flat_map(|(buffer, after)| buffer.data.bytes.iter().zip(after.bytes()))
                        .filter(|(a, b)| a != b)
                        .count();
                    return Some((inputs, run.coverage, changed));
                }
                Err(fault) => self.last_fault.insert(fault),
            };
            match &fault.cause {
                Cause::Stray(stray) if self.planner.grow(plan, stray) && self.spent < BUDGET => {}
                Cause::StepLimit(steps) => {
                    self.spent += steps;
                    self.overruns += 1;
                    if self.overruns.is_multiple_of(OVERRUNS) {
                        self.step_limit = STEP_LIMIT.min(2 * self.step_limit);
                    }
                    break;
                }
                _ => break,
            }
        }
        None
    }

    /// Says whether the plan reached something new.
    fn try_plan(&mut self, mut plan: Plan) -> bool {
        let Some((inputs, coverage, changed)) = self.run(&mut plan) else { return false };
        let is_new = self.coverage.flow.clone().merge(&coverage.flow) > 0;
        let decides_anew =
            self.kept.len() < MAX_CASES_FOR_OUTCOMES && coverage.adds_to(&self.coverage);
        let is_wanted = is_new || decides_anew || changed > 2 * self.most_changed;
        let is_needed =
            changed > 0 && self.useful() < MIN_CASES && self.racy_studies < MAX_RACY_STUDIES;
        if !is_wanted && !is_needed {
            return false;
        }
        let Ok(case) = Case::study(self.binary, inputs, Provenance::Ordinary, 2 * self.step_limit)
        else {
            return false;
        };
        self.spent += STUDY_FACTOR * case.statistics.steps;
        if case.is_unstable && case.race.is_none() {
            self.unordered = Some(case);
            return false;
        }
        if case.race > Some(Race::InStep) || case.is_unstable || case.is_mostly_undefined() {
            let rank =
                |case: &Case| (case.has_effect(), !case.is_unstable, std::cmp::Reverse(case.race));
            if self.fallback.as_ref().is_none_or(|old| rank(old) < rank(&case)) {
                self.fallback = Some(case);
            }
            self.unfit.push((plan, coverage));
            return false;
        }
        if case.race.is_none() {
            self.clean_coverage.merge(&coverage);
        } else if !is_wanted {
            self.racy_studies += 1;
            return false;
        }
        self.coverage.merge(&coverage);
        self.most_changed = self.most_changed.max(changed);
        self.kept.push((plan, case));
        is_new
    }
}
