//! Finds inputs for a kernel with no help.
//!
//! `regions` and `roles` read from the decompiled IR how the kernel uses each argument. `plan` draws
//! sizes and values that suit those uses. The search here runs the binary on plan after plan, grows
//! buffers that turn out too short, and keeps the launches that reach something new.

mod plan;
mod regions;
mod roles;

use unkern_interp::wave::{Coverage, Program, Settings};
use unkern_interp::{Cause, Fault};
use unkern_ir::Function;

use super::races::Race;
use super::reference::execute;
use super::{Case, Reference};
use plan::{Plan, Planner};
use unkern_launch::Inputs;
use unkern_launch::random::Random;

/// Short launches come first. The limit doubles whenever this many in a row overrun it.
const OVERRUNS: u32 = 6;
const FIRST_STEP_LIMIT: u64 = 1 << 16;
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
const MIN_CASES: usize = 3;
const MAX_CASES: usize = 24;

struct Search<'a> {
    program: &'a Program<'a>,
    planner: Planner,
    spent: u64,
    step_limit: u64,
    overruns: u32,
    kept: Vec<(Plan, Case)>,
    coverage: Coverage,
    most_changed: usize,
    /// The best launch with a race, in case there is none without.
    fallback: Option<Case>,
    /// A launch without a race whose results still depend on the order of its atomics.
    unordered: Option<Case>,
    last_fault: Option<Fault>,
}

/// Launches of `program` that run to their end, or why there are none. `decompiled` is its kernel
/// after the passes.
pub fn invent(program: &Program, decompiled: &Function, seed: u32) -> Result<Reference, String> {
    let mut random = Random::new(&decompiled.name, 0, seed);
    let mut search = Search {
        program,
        planner: Planner::new(program.kernel(), decompiled).ok_or("it is not a kernel")?,
        spent: 0,
        step_limit: FIRST_STEP_LIMIT,
        overruns: 0,
        kept: Vec::new(),
        coverage: Coverage::default(),
        most_changed: 0,
        fallback: None,
        unordered: None,
        last_fault: None,
    };
    let mut last_gain = 0;
    for trial in 0.. {
        let is_content =
            search.coverage.is_complete() && search.kept.len() >= MIN_CASES && trial >= MIN_TRIALS;
        if is_content
            || trial > last_gain + PATIENCE
            || search.unordered.is_some()
            || search.spent > BUDGET
            || search.kept.len() == MAX_CASES
        {
            break;
        }
        let plan = match search.kept.len() {
            count @ 1.. if trial % 2 == 1 => {
                search.planner.vary(&search.kept[random.below(count)].0, &mut random)
            }
            _ => search.planner.draw(&mut random),
        };
        if search.try_plan(plan) {
            last_gain = trial;
        }
    }
    let mut cases: Vec<Case> = search.kept.into_iter().map(|(_, case)| case).collect();
    if let Some(unordered) = search.unordered {
        // The other launches may be stable only because a single wave does all the atomics.
        cases.iter_mut().for_each(|case| case.race = Some(Race::BetweenWaves));
        cases.push(unordered);
    }
    if !cases.iter().any(Case::changes_memory) {
        cases.extend(search.fallback);
    }
    match search.last_fault {
        Some(fault)
            if !cases.iter().any(Case::changes_memory) && !search.coverage.is_complete() =>
        {
            Err(format!(
                "found no inputs that get the kernel to its stores and its end; give --launch. The last fault: {fault}"
            ))
        }
        _ => Ok(Reference { cases }),
    }
}

impl Search<'_> {
    /// The inputs, what they reach and how many bytes they change, after buffers have grown enough.
    fn run(&mut self, plan: &mut Plan) -> Option<(Inputs, Coverage, usize)> {
        let settings = Settings { step_limit: self.step_limit, ..Settings::default() };
        for _ in 0..MAX_GROWTHS {
            let inputs = self.planner.inputs(plan);
            let size: usize = inputs.buffers.iter().map(|buffer| buffer.data.bytes.len()).sum();
            self.spent += (size / BYTES_PER_STEP) as u64;
            let fault = match execute(self.program, &inputs, &settings) {
                Ok((contents, statistics)) => {
                    self.spent += statistics.steps;
                    if self.kept.iter().any(|(_, case)| case.stores) {
                        self.overruns = 0;
                    }
                    let plain = inputs
                        .buffers
                        .iter()
                        .zip(&contents)
                        .filter(|(buffer, _)| buffer.data.pointers.is_empty());
                    let changed = plain
                        .flat_map(|(buffer, after)| buffer.data.bytes.iter().zip(after))
                        .filter(|(a, b)| a != b)
                        .count();
                    return Some((inputs, statistics.coverage, changed));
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
        let is_new = self.coverage.clone().merge(&coverage) > 0;
        let useful = self.kept.iter().filter(|(_, case)| case.stores).count();
        if !(is_new || changed > 2 * self.most_changed || changed > 0 && useful < MIN_CASES) {
            return false;
        }
        let Ok(case) = Case::study(self.program, inputs, 2 * self.step_limit) else { return false };
        self.spent += STUDY_FACTOR * case.statistics.steps;
        if case.is_unstable && case.race.is_none() {
            self.unordered = Some(case);
            return false;
        }
        if case.race.is_some() {
            let rank = |case: &Case| {
                (case.changes_memory(), !case.is_unstable, std::cmp::Reverse(case.race))
            };
            if self.fallback.as_ref().is_none_or(|old| rank(old) < rank(&case)) {
                self.fallback = Some(case);
            }
            return false;
        }
        self.coverage.merge(&coverage);
        self.most_changed = self.most_changed.max(changed);
        self.kept.push((plan, case));
        is_new
    }
}
