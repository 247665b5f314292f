//! Runs ranges of groups on several threads, with exactly the result that one thread gives.
//!
//! In each round, every thread takes a range and keeps what it does to memory in [`Draft`]s. Those are
//! then applied in order. A range that has read what an earlier one changes has seen stale data, so
//! it is dropped with those after it. Rounds are short, which keeps the drafts small.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::schedule::Scheduler;
use super::{Order, Program, Settings, Statistics};
use crate::draft::{Applied, Draft};
use crate::environment::Environment;
use crate::{Fault, Memory};

/// Less work than this is not worth starting threads for.
const MIN_SHARED_STEPS: u64 = 200_000;
/// The work that a thread is meant to do in one round.
const ROUND_STEPS: u64 = 1 << 19;
/// A range is given up once it has taken so many times what was expected.
const OVERRUN: u64 = 16;

pub fn run(
    program: &Program,
    environment: &Environment,
    memory: &mut Memory,
    settings: &Settings,
) -> Result<Statistics, Fault> {
    let mut scheduler = Scheduler::new(program, environment, settings);
    let (mut groups, threads) = (0..environment.grid.group_count(), settings.threads as u64);
    let may_share = threads > 1 && settings.order == Order::Forward && !program.communicates();
    let (mut group_steps, mut wasted) = (None, 0);
    while may_share && !groups.is_empty() {
        let (first, before) = (groups.start, scheduler.statistics.steps);
        // A group by itself tells how much work there is and which objects are written, or meets the
        // fault that has stopped a thread.
        let Some(steps): Option<u64> = group_steps else {
            scheduler.run(first..first + 1, memory, None, &|| false)?;
            (groups.start, group_steps) = (first + 1, Some(scheduler.statistics.steps - before));
            continue;
        };
        let left = groups.end - first;
        if steps.saturating_mul(left) < MIN_SHARED_STEPS || wasted > 8 * ROUND_STEPS + before / 4 {
            break;
        }
        let length = (ROUND_STEPS / steps.max(1)).clamp(1, left.div_ceil(threads));
        let step_limit = (OVERRUN.saturating_mul(steps.max(ROUND_STEPS)))
            .min(settings.step_limit.saturating_sub(before) / threads);
        let starts = groups.clone().step_by(length as usize).take(settings.threads);
        let ranges = Vec::from_iter(starts.map(|start| start..groups.end.min(start + length)));
        let round = Round { program, environment, settings: Settings { step_limit, ..*settings } };
        let outcomes = round.speculate(&ranges, memory);
        let kept = apply(&outcomes, memory, &mut scheduler.statistics);
        wasted += outcomes[kept..].iter().map(|it| it.statistics.steps).sum::<u64>();
        wasted += if kept < ranges.len() { ROUND_STEPS / 8 } else { 0 };
        groups.start = ranges[..kept].last().map_or(first, |range| range.end);
        group_steps = (kept == ranges.len())
            .then(|| (scheduler.statistics.steps - before) / (groups.start - first));
    }
    scheduler.run(groups, memory, None, &|| false)?;
    Ok(scheduler.statistics)
}

struct Round<'a> {
    program: &'a Program<'a>,
    environment: &'a Environment,
    settings: Settings,
}

struct Outcome {
    /// For each object, unless the range has not come to its end.
    drafts: Option<Vec<Option<Box<Draft>>>>,
    statistics: Statistics,
}

impl Round<'_> {
    /// The outcomes of as many ranges as there are threads for.
    fn speculate(&self, ranges: &[Range<u64>], memory: &Memory) -> Vec<Outcome> {
        let first_failed = AtomicU64::new(u64::MAX);
        let run = |range: &Range<u64>| {
            let is_abandoned = || first_failed.load(Ordering::Relaxed) < range.start;
            let mut scheduler = Scheduler::new(self.program, self.environment, &self.settings);
            let mut view = memory.for_drafts();
            let is_done = scheduler.run(range.clone(), &mut view, None, &is_abandoned).is_ok()
                && scheduler.statistics.steps < self.settings.step_limit;
            if !is_done {
                first_failed.fetch_min(range.start, Ordering::Relaxed);
            }
            let drafts = view.objects_mut().iter_mut().map(|object| object.draft.take());
            let drafts = (is_done && !is_abandoned()).then(|| drafts.collect());
            Outcome { drafts, statistics: scheduler.statistics }
        };
        std::thread::scope(|scope| {
            let spawn = |range| std::thread::Builder::new().spawn_scoped(scope, move || run(range));
            let workers = Vec::from_iter(ranges[1..].iter().map_while(|it| spawn(it).ok()));
            let rethrow = |panic| std::panic::resume_unwind(panic);
            let others = workers.into_iter().map(|worker| worker.join().unwrap_or_else(rethrow));
            [run(&ranges[0])].into_iter().chain(others).collect()
        })
    }
}

/// Applies the outcomes up to the first that has failed or is stale, and gives their number.
fn apply(outcomes: &[Outcome], memory: &mut Memory, total: &mut Statistics) -> usize {
    let mut applied = Vec::from_iter(memory.objects().iter().map(|_| Applied::default()));
    for (count, Outcome { drafts, statistics }) in outcomes.iter().enumerate() {
        let Some(drafts) = drafts else { return count };
        let drafts = drafts.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        if drafts.clone().any(|(at, draft)| draft.is_stale(&applied[at])) {
            return count;
        }
        for (at, draft) in drafts {
            let object = memory.objects_mut()[at].bytes_mut();
            total.has_computed_nan |= draft.apply(object, &mut applied[at]);
        }
        total.steps += statistics.steps;
        total.has_partial_barrier |= statistics.has_partial_barrier;
        total.has_computed_nan |= statistics.has_computed_nan;
        total.coverage.merge(&statistics.coverage);
    }
    outcomes.len()
}
