//! Which blocks, accesses and outcomes of decisions some launches reach.

use unkern_interp::wave::{self, Settings, Tapped, each_bit};
use unkern_interp::{Fault, Memory, Observer, WorkItem};
use unkern_launch::Inputs;

use super::{Decision, DecisionKind, Site, Watched};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    True = 1,
    False = 2,
    /// The search aims at these two as well, but coverage does not count them.
    BarelyTrue = 4,
    BarelyFalse = 8,
}

impl Outcome {
    pub fn is_edge(self) -> bool {
        self as u8 & COUNTED == 0
    }
}

const COUNTED: u8 = Outcome::True as u8 | Outcome::False as u8;

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    pub flow: wave::Coverage,
    /// A set of [`Outcome`]s for each site.
    outcomes: Vec<u8>,
}

/// How many of some parts were reached.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub reached: usize,
    pub total: usize,
}

impl Coverage {
    pub fn has(&self, site: usize, outcome: Outcome) -> bool {
        self.outcomes.get(site).is_some_and(|set| set & outcome as u8 != 0)
    }

    pub fn merge(&mut self, other: &Self) {
        self.flow.merge(&other.flow);
        self.outcomes.resize(other.outcomes.len().max(self.outcomes.len()), 0);
        self.outcomes.iter_mut().zip(&other.outcomes).for_each(|(ours, theirs)| *ours |= theirs);
    }

    fn adds(&self, known: &Self, kinds: u8) -> bool {
        let known_at = |site: usize| known.outcomes.get(site).copied().unwrap_or(0);
        known.flow.clone().merge(&self.flow) > 0
            || self
                .outcomes
                .iter()
                .enumerate()
                .any(|(site, set)| set & kinds & !known_at(site) != 0)
    }

    /// Whether it has something that counts and that `known` lacks.
    pub fn adds_to(&self, known: &Self) -> bool {
        self.adds(known, COUNTED)
    }

    /// Whether `known` has all of it, the edges of comparisons too.
    pub fn is_within(&self, known: &Self) -> bool {
        !self.adds(known, u8::MAX)
    }

    /// Counts blocks, accesses and outcomes alike.
    pub fn tally(&self, watched: &Watched) -> Tally {
        let flow = self.flow.blocks.iter().chain(&self.flow.accesses).copied();
        let outcomes = watched.decisions().flat_map(|(site, decision)| {
            decision.outcomes().iter().map(move |&outcome| self.has(site, outcome))
        });
        flow.chain(outcomes).fold(Tally::default(), |tally, is_reached| Tally {
            reached: tally.reached + usize::from(is_reached),
            total: tally.total + 1,
        })
    }
}

/// One launch that has run to its end.
pub struct Run {
    pub memory: Memory,
    pub steps: u64,
    pub coverage: Coverage,
    /// For each decision that was made, the first wave to make it, and that wave's active lanes.
    pub deciders: Vec<Option<(WorkItem, u64)>>,
}

/// Notes the outcomes of decisions.
pub struct CoverageRecorder<'a> {
    sites: &'a [Site],
    outcomes: Vec<u8>,
    deciders: Vec<Option<(WorkItem, u64)>>,
}

impl<'a> CoverageRecorder<'a> {
    pub fn new(watched: &'a Watched) -> Self {
        let (sites, count) = (&watched.sites[..], watched.sites.len());
        Self { sites, outcomes: vec![0; count], deciders: vec![None; count] }
    }

    pub fn coverage(self, flow: wave::Coverage) -> Coverage {
        Coverage { flow, outcomes: self.outcomes }
    }
}

impl Decision {
    /// The lanes in which it is true.
    pub fn holds(&self, op: &Tapped) -> u64 {
        match self.kind {
            DecisionKind::Comparison(comparison) => comparison.holds(op),
            DecisionKind::Select => op.operand(0, 0).mask(),
            DecisionKind::Branch | DecisionKind::Guard => op.result(0, 0).mask(),
        }
    }
}

impl Observer for CoverageRecorder<'_> {
    fn watches_accesses(&self) -> bool {
        false
    }

    fn tapped(&mut self, op: &mut Tapped) {
        let Site::Decision(decision) = &self.sites[op.id as usize] else { return };
        let seen = &mut self.outcomes[op.id as usize];
        self.deciders[op.id as usize].get_or_insert((op.first, op.lanes));
        if *seen & COUNTED != COUNTED {
            let holds = decision.holds(op);
            *seen |= if holds & op.lanes != 0 { Outcome::True as u8 } else { 0 };
            let is_false = !holds & op.lanes != 0 && decision.outcomes().contains(&Outcome::False);
            *seen |= if is_false { Outcome::False as u8 } else { 0 };
        }
        if let DecisionKind::Comparison(comparison) = decision.kind {
            let edges = comparison.edges().iter().fold(0, |all, &edge| all | edge as u8);
            if edges & !*seen == 0 {
                return;
            }
            let [a, b] = [op.operand(0, 0), op.operand(1, 0)];
            for lane in each_bit(op.lanes) {
                *seen |= match comparison.gap([a.get(lane), b.get(lane)]) {
                    -1 => edges & Outcome::BarelyTrue as u8,
                    0 => edges & Outcome::BarelyFalse as u8,
                    _ => 0,
                };
            }
        }
    }
}

impl Watched<'_> {
    pub fn run(&self, inputs: &Inputs, step_limit: u64) -> Result<Run, Fault> {
        let (launch, mut memory) = inputs.load_for(self.program.module());
        let (settings, mut recorder) =
            (Settings { step_limit, ..Settings::default() }, CoverageRecorder::new(self));
        let statistics =
            self.program.run_observed(&launch, &mut memory, &settings, &mut recorder)?;
        let deciders = std::mem::take(&mut recorder.deciders);
        let coverage = recorder.coverage(statistics.coverage);
        Ok(Run { memory, steps: statistics.steps, coverage, deciders })
    }
}
