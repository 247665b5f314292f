//! Aims at the outcomes of decisions that no launch has reached.

use unkern_interp::WorkItem;
use unkern_interp::wave::each_bit;
use unkern_launch::Inputs;
use unkern_launch::random::Random;

use super::descent::{Descent, Goal};
use super::plan::Planner;
use crate::case::{Case, Provenance};
use crate::watch::coverage::{Coverage, Run};
use crate::watch::{DecisionKind, Watched};

/// The work for one kernel, counted in steps, and the share of it that one goal may take.
const BUDGET: u64 = 12_000_000;
const GOAL_BUDGET: u64 = BUDGET / 8;
const MAX_NEW_LAUNCHES: usize = 24;
/// A changed launch may take this many times the steps of the first, and some more.
const STEP_FACTOR: u64 = 3;
const SPARE_STEPS: u64 = 4096;

/// Guesses are cheap, so all goals get those first. Each later round starts from other launches.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    Guess,
    Descend,
    Edges,
    Retry,
}

struct Launch {
    inputs: Inputs,
    run: Run,
    /// Numbers of all magnitudes make a poor start.
    is_poor_start: bool,
    /// What was known before it, if it is a new one.
    follows: Option<Coverage>,
}

struct Steering<'a> {
    watched: &'a Watched<'a>,
    planner: &'a Planner,
    random: &'a mut Random,
    launches: Vec<Launch>,
    known: Coverage,
    budget: u64,
}

/// Variants of some cases that reach more of `watched`, which is the binary or its source.
pub fn steer(
    watched: &Watched,
    planner: &Planner,
    cases: &[Case],
    random: &mut Random,
) -> Vec<Inputs> {
    let launch = |case: &Case| {
        let run = watched.run(&case.inputs, case.settings().step_limit).ok()?;
        let is_poor_start = case.provenance == Provenance::Extreme;
        Some(Launch { inputs: case.inputs.clone(), run, is_poor_start, follows: None })
    };
    let (launches, mut known): (Vec<Launch>, _) =
        (cases.iter().filter_map(launch).collect(), Coverage::default());
    launches.iter().for_each(|launch| known.merge(&launch.run.coverage));
    let mut steering = Steering { watched, planner, random, launches, known, budget: BUDGET };
    for round in [Round::Guess, Round::Descend, Round::Edges, Round::Retry] {
        // The last decisions are nearest to the results. Earlier ones are often inside a library function.
        for (site, decision) in watched.decisions().rev() {
            let outcomes = match decision.kind {
                DecisionKind::Comparison(comparison) if round == Round::Edges => comparison.edges(),
                _ if round == Round::Edges => &[],
                _ => decision.outcomes(),
            };
            outcomes
                .iter()
                .for_each(|&outcome| _ = steering.pursue(Goal { site, decision, outcome }, round));
        }
    }
    steering.launches.into_iter().filter(|it| it.follows.is_some()).map(|it| it.inputs).collect()
}

impl Steering<'_> {
    /// A launch, and a work-item that makes the decision in it.
    fn start(&mut self, goal: Goal, round: Round) -> Option<(usize, WorkItem)> {
        // A guard is computed in idle lanes too, and its last comparison is not.
        let last = goal.comparisons(self.watched).iter().map(|it| it.0).max()?;
        let site = if matches!(goal.decision.kind, DecisionKind::Guard) { last } else { goal.site };
        let mut starts: Vec<usize> = (0..self.launches.len()).rev().collect();
        starts.retain(|&index| self.launches[index].run.deciders[site].is_some());
        starts.sort_by_key(|&index| {
            let Launch { inputs, run, is_poor_start, follows } = &self.launches[index];
            (
                *is_poor_start,
                (run.steps / inputs.grid.group_count()).max(1).ilog2(),
                follows.is_none(),
            )
        });
        let choices = if round == Round::Retry { starts.len().max(1) } else { 1 };
        let index = *starts.get(self.random.below(choices))?;
        let (first, lanes) = self.launches[index].run.deciders[site]?;
        let lane = each_bit(lanes).nth(self.random.below(lanes.count_ones() as usize))?;
        Some((index, WorkItem { index: first.index + lane as u32, ..first }))
    }

    fn pursue(&mut self, goal: Goal, round: Round) -> Option<()> {
        let new = self.launches.iter().filter(|it| it.follows.is_some()).count();
        // Edges must leave room for the outcomes that count.
        let room = if round == Round::Edges { MAX_NEW_LAUNCHES / 2 } else { MAX_NEW_LAUNCHES };
        (self.budget > 0 && new < room && !self.known.has(goal.site, goal.outcome)).then_some(())?;
        let (index, item) = self.start(goal, round)?;
        let Launch { inputs, run, is_poor_start, follows } = &self.launches[index];
        let (step_limit, allowed) =
            (STEP_FACTOR * run.steps + SPARE_STEPS, self.budget.min(GOAL_BUDGET));
        let (group_limit, mut left) =
            (step_limit / inputs.grid.group_count() + SPARE_STEPS, allowed);
        let mut descent =
            Descent::new(self.watched, goal, item, inputs.clone(), group_limit, &mut left);
        let is_exact = goal.comparisons(self.watched).iter().all(|it| !it.1.ty.is_float());
        let is_reached =
            descent.run(self.planner, round != Round::Guess && (round != Round::Edges || is_exact));
        let Descent { inputs, is_disruptive, .. } = descent;
        self.budget -= allowed - left;
        is_reached.then_some(())?;
        self.budget = self.budget.saturating_sub(run.steps);
        let changed = self.watched.run(&inputs, step_limit).ok()?;
        changed.coverage.has(goal.site, goal.outcome).then_some(())?;
        // One launch serves many goals, each in another work-item, while it loses none of them.
        let replaces = follows.clone().filter(|before| {
            let mut rest = before.clone();
            rest.merge(&changed.coverage);
            !is_disruptive && run.coverage.is_within(&rest)
        });
        let follows = replaces.clone().or_else(|| Some(self.known.clone()));
        self.known.merge(&changed.coverage);
        let launch = Launch { inputs, run: changed, is_poor_start: *is_poor_start, follows };
        match replaces {
            Some(_) => self.launches[index] = launch,
            None => self.launches.push(launch),
        }
        Some(())
    }
}
