//! Changes single numbers of a launch until one work-item makes one decision another way.
//!
//! The numbers are the kernel's arguments and what that work-item loads. Each is first given the
//! values that the comparisons saw, and then moved in shrinking steps while the distance falls.

use unkern_interp::wave::{Settings, Tapped};
use unkern_interp::{Cause, Observer, WorkItem};
use unkern_ir::{Space, Type};
use unkern_launch::{Inputs, Scalar};

use super::knobs::Knob;
use super::plan::Planner;
use crate::watch::conditions::{Comparison, FAR, Sample, mantissa_bits, ordinal};
use crate::watch::coverage::Outcome;
use crate::watch::{Decision, DecisionKind, Site, Watched};

/// The loads before a decision that are taken to matter, and the comparisons that are copied from.
const MAX_LOADS: usize = 12;
const MAX_GUIDES: usize = 3;
/// A number that changes nothing for so many values is left alone.
const IDLE_GUESSES: usize = 3;
const MAX_PASSES: usize = 3;
/// The steps that starting a run is worth, and the bytes of input that one step is.
const STEPS_TO_START: u64 = 300;
const BYTES_PER_STEP: usize = 128;

#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub site: usize,
    pub decision: &'a Decision,
    pub outcome: Outcome,
}

/// The nearest that the work-item came to the goal in one run.
#[derive(Clone)]
struct Approach {
    /// Below 1 if it got there.
    distance: f64,
    /// For each comparison that the decision depends on.
    samples: Vec<Option<Sample>>,
    /// The addresses and sizes of its last loads before that.
    loads: Vec<(u64, u32)>,
}

struct Follower<'a> {
    sites: &'a [Site],
    goal: Goal<'a>,
    item: WorkItem,
    comparisons: &'a [(usize, Comparison)],
    buffers: &'a [(u64, usize)],
    now: Approach,
    best: Option<Approach>,
}

impl Observer for Follower<'_> {
    fn watches_accesses(&self) -> bool {
        false
    }

    fn tapped(&mut self, op: &mut Tapped) {
        let (site, lane) = (op.id as usize, self.item.index.wrapping_sub(op.first.index) as usize);
        if lane >= 64 || op.lanes >> lane & 1 == 0 {
            return;
        }
        if let Site::Load { bytes } = self.sites[site] {
            let (pointer, loads) = (op.operand(0, 0), &mut self.now.loads);
            let load = (pointer.get(lane), bytes);
            let is_inside =
                |&(start, size): &(u64, usize)| load.0.wrapping_sub(start) < size as u64;
            let is_global = !matches!(pointer.ty.space(), Some(Space::Local | Space::Private));
            if is_global && self.buffers.iter().any(is_inside) && !loads.contains(&load) {
                loads.drain(..loads.len().saturating_sub(MAX_LOADS - 1));
                loads.push(load);
            }
        }
        if let Some(index) = self.comparisons.iter().position(|it| it.0 == site) {
            self.now.samples[index] = Some(self.comparisons[index].1.sample(op, lane));
        }
        if site == self.goal.site {
            self.now.distance = self.distance(self.goal.decision.holds(op) >> lane & 1 != 0);
            if self.best.as_ref().is_none_or(|best| self.now.distance < best.distance) {
                self.best = Some(self.now.clone());
            }
        }
    }
}

impl Follower<'_> {
    fn distance(&self, holds: bool) -> f64 {
        let of_site = |site, outcome| {
            let index = self.comparisons.iter().position(|it| it.0 == site);
            let distance = |index: usize| {
                Some(self.comparisons[index].1.distance(self.now.samples[index]?, outcome))
            };
            index.and_then(distance).unwrap_or(FAR)
        };
        let Goal { site, decision, outcome } = self.goal;
        let Some(formula) = decision.formula.as_ref().filter(|_| !outcome.is_edge()) else {
            return of_site(site, outcome);
        };
        let distance = formula.distance(outcome, &of_site);
        match holds == (outcome == Outcome::True) {
            true if distance < 1.0 => distance,
            true => 0.0,
            false => distance.max(1.0),
        }
    }
}

impl Goal<'_> {
    /// Those that it depends on, each with its site.
    pub fn comparisons(&self, watched: &Watched) -> Vec<(usize, Comparison)> {
        let mut sites = Vec::new();
        match &self.decision.formula {
            _ if self.outcome.is_edge() => sites.push(self.site),
            Some(formula) => formula.sites(&mut sites),
            None => {}
        }
        let comparison = |site: usize| match watched.sites[site] {
            Site::Decision(Decision { kind: DecisionKind::Comparison(it), .. }) => Some((site, it)),
            _ => None,
        };
        sites.into_iter().filter_map(comparison).collect()
    }
}

pub struct Descent<'a> {
    watched: &'a Watched<'a>,
    goal: Goal<'a>,
    item: WorkItem,
    comparisons: Vec<(usize, Comparison)>,
    /// The address and the size of each.
    buffers: Vec<(u64, usize)>,
    step_limit: u64,
    /// The work that is left, counted in steps.
    budget: &'a mut u64,
    pub inputs: Inputs,
    /// Whether it has changed more than plain data of that work-item.
    pub is_disruptive: bool,
}

/// The place of some bits in the order of their type.
fn position(scalar: Scalar, bits: u64) -> i128 {
    if scalar.ty.is_float() { ordinal(scalar.ty, bits) } else { scalar.ty.signed(bits.into()) }
}

/// Integers wrap around, and floats end at the largest that is finite.
fn bits_at(ty: Type, position: i128) -> u64 {
    if !ty.is_float() {
        return ty.wrap(position as u128) as u64;
    }
    let size = position.unsigned_abs().min(ty.rounded(f64::INFINITY) - 1);
    (size | if position < 0 { ty.sign_bit() } else { 0 }) as u64
}

impl<'a> Descent<'a> {
    pub fn new(
        watched: &'a Watched<'a>,
        goal: Goal<'a>,
        item: WorkItem,
        inputs: Inputs,
        step_limit: u64,
        budget: &'a mut u64,
    ) -> Self {
        let (_, memory) = inputs.load_for(watched.program.module());
        let buffers = memory.objects().iter().map(|it| (it.address, it.bytes().len())).collect();
        let comparisons = goal.comparisons(watched);
        Self {
            watched,
            goal,
            item,
            comparisons,
            buffers,
            step_limit,
            budget,
            inputs,
            is_disruptive: false,
        }
    }

    /// Runs the work-item's group.
    fn approach(&mut self) -> Option<Approach> {
        (*self.budget > 0).then_some(())?;
        let (launch, mut memory) = self.inputs.load_for(self.watched.program.module());
        let now = Approach {
            distance: FAR,
            samples: vec![None; self.comparisons.len()],
            loads: Vec::new(),
        };
        let (goal, item, comparisons, buffers) =
            (self.goal, self.item, &self.comparisons[..], &self.buffers[..]);
        let mut follower = Follower {
            sites: &self.watched.sites,
            goal,
            item,
            comparisons,
            buffers,
            now,
            best: None,
        };
        let settings = Settings { step_limit: self.step_limit, ..Settings::default() };
        let run = self.watched.program.run_groups(
            &launch,
            item.group..item.group + 1,
            &mut memory,
            &settings,
            &mut follower,
        );
        let steps = match &run {
            Ok(statistics) => statistics.steps,
            Err(fault) if matches!(fault.cause, Cause::StepLimit(_)) => self.step_limit,
            Err(_) => self.step_limit / 8,
        };
        let bytes: usize = buffers.iter().map(|it| it.1).sum();
        *self.budget =
            self.budget.saturating_sub(STEPS_TO_START + steps + (bytes / BYTES_PER_STEP) as u64);
        run.ok().and(follower.best)
    }

    /// Keeps a value if it comes nearer. Gives whether it did, or `None` if it changed nothing.
    fn attempt(&mut self, knob: &Knob, bits: u64, best: &mut Approach) -> Option<bool> {
        let old = knob.read(&self.inputs);
        if !knob.may_be(bits) || bits == old {
            return Some(false);
        }
        knob.write(&mut self.inputs, bits);
        match self.approach() {
            Some(approach) if approach.distance < best.distance => {
                self.is_disruptive |= !knob.is_plain_data();
                *best = approach;
                Some(true)
            }
            other => {
                knob.write(&mut self.inputs, old);
                other.is_none_or(|it| it.samples != best.samples).then_some(false)
            }
        }
    }

    /// Values that would settle a comparison if the number were its operand, or an addend of it.
    fn guesses(&self, knob: &Knob, best: &Approach) -> Vec<u64> {
        let (ty, old) = (knob.scalar.ty, knob.read(&self.inputs));
        let from_real = |real: f64| {
            ty.wrap(if ty.is_float() { ty.rounded(real) } else { real as i128 as u128 }) as u64
        };
        let mut guesses = Vec::new();
        let seen = self
            .comparisons
            .iter()
            .zip(&best.samples)
            .filter_map(|(it, sample)| Some((it.1, (*sample)?)));
        for (comparison, Sample { operands, .. }) in seen.rev().take(MAX_GUIDES) {
            let (its, shortfall) = (comparison.ty, comparison.shortfall(operands));
            let copied = |bits: u64| match its.is_float() {
                false if ty.is_float() && its.bits() == ty.bits() => bits,
                false if ty.is_float() => from_real(its.signed(bits.into()) as f64),
                false => bits_at(ty, its.signed(bits.into())),
                true => from_real(its.real(bits.into())),
            };
            let moved = |sign: i128| match ty.is_float() {
                true => from_real(ty.real(old.into()) + sign as f64 * shortfall),
                false if its.is_float() => {
                    bits_at(ty, position(knob.scalar, old) + sign * (shortfall as i64 as i128))
                }
                false => bits_at(
                    ty,
                    position(knob.scalar, old)
                        + sign * its.signed(operands[1].wrapping_sub(operands[0]).into()),
                ),
            };
            let centres = [moved(1), moved(-1), copied(operands[1]), copied(operands[0])];
            for step in [0, -1, 1] {
                guesses.extend(centres.map(|bits| bits_at(ty, position(knob.scalar, bits) + step)));
            }
            guesses.extend(
                (!ty.is_float())
                    .then_some(ty.wrap((old ^ operands[0] ^ operands[1]).into()) as u64),
            );
        }
        let sign = ty.sign_bit() as u64;
        // These two go early, as they show best whether the number matters at all.
        guesses.splice(
            guesses.len().min(1)..guesses.len().min(1),
            [from_real(1.0), old ^ sign ^ sign >> 4],
        );
        guesses.extend([0, from_real(-1.0), sign, old ^ sign]);
        match ty.is_float() {
            true => guesses.extend(
                [f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(from_real).into_iter().chain([1]),
            ),
            false => guesses.push(sign - 1),
        }
        let mut distinct = Vec::new();
        guesses
            .into_iter()
            .for_each(|it| distinct.extend((it != old && !distinct.contains(&it)).then_some(it)));
        distinct
    }

    /// Says whether the number matters.
    fn guess(&mut self, knob: &Knob, best: &mut Approach) -> bool {
        let mut matters = false;
        for (count, bits) in
            self.guesses(knob, best).into_iter().filter(|&it| knob.may_be(it)).enumerate()
        {
            if best.distance < 1.0 || count == IDLE_GUESSES && !matters {
                break;
            }
            matters |= self.attempt(knob, bits, best).is_some();
        }
        matters
    }

    /// The step doubles while it helps, and halves when it does not. Floats start near where they
    /// are, as periodic functions are chaotic far out.
    fn slide(&mut self, knob: &Knob, best: &mut Approach) {
        let ty = knob.scalar.ty;
        let widest = 1_i128 << (ty.bits() - 2);
        let mut step = if ty.is_float() { 1 << mantissa_bits(ty) } else { widest };
        for _ in 0..3 * ty.bits() {
            if step == 0 || best.distance == 0.0 || *self.budget == 0 {
                return;
            }
            let (start, was) = (position(knob.scalar, knob.read(&self.inputs)), best.distance);
            let helps = [step, -step]
                .into_iter()
                .find(|it| self.attempt(knob, bits_at(ty, start + it), best) == Some(true));
            step = match helps {
                Some(step) if was - best.distance < 1.0 => (2 * step).clamp(-widest, widest),
                // It has at least halved the distance, so the goal is within another such step.
                Some(step) => step,
                None if best.distance < 1.0 && step.abs() >> (mantissa_bits(ty) / 2) == 0 => 0,
                None => step / 2,
            };
        }
    }

    /// Says whether the inputs now reach the goal. Unless it `is_thorough`, it only guesses.
    pub fn run(&mut self, planner: &Planner, is_thorough: bool) -> bool {
        let Some(mut best) = self.approach() else { return false };
        for _ in 0..MAX_PASSES {
            let start = best.distance;
            let place = |&(address, bytes): &(u64, u32)| {
                let buffer = self.buffers.iter().rposition(|it| it.0 <= address)?;
                Some((buffer, (address - self.buffers[buffer].0) as usize, bytes as usize))
            };
            let loads: Vec<_> = best.loads.iter().rev().filter_map(place).collect();
            let mut knobs = planner.knobs(&self.inputs, &loads);
            knobs.retain(|knob| best.distance >= 1.0 && self.guess(knob, &mut best));
            if best.distance < 1.0 {
                // The last one got there, perhaps only narrowly.
                knobs.last().inspect(|knob| self.slide(knob, &mut best));
            }
            for knob in knobs.iter().filter(|_| is_thorough) {
                if best.distance >= 1.0 {
                    self.slide(knob, &mut best);
                }
            }
            if best.distance < 1.0 || best.distance >= start {
                break;
            }
        }
        best.distance < 1.0
    }
}
