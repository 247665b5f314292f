//! Runs ranges of groups on several threads, with exactly the result that one thread gives.
//!
//! Each thread works on its own view of memory and notes what it touches. The views are merged in
//! order. A range that touched what an earlier one changed has seen stale data, so the launch goes
//! on from there on one thread.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::schedule::Scheduler;
use super::{Order, Program, Settings, Statistics};
use crate::environment::Environment;
use crate::memory::GRAIN;
use crate::{Fault, Memory, Object};

/// The most memory that the threads' copies may take together.
const MAX_COPIED_BYTES: usize = 2 << 30;
/// Less work than this is not worth starting threads for.
const MIN_SHARED_STEPS: u64 = 200_000;
/// The bytes that are compared at a time.
const CHUNK: usize = 64 * GRAIN;

pub fn run(
    program: &Program,
    environment: &Environment,
    memory: &mut Memory,
    settings: &Settings,
) -> Result<Statistics, Fault> {
    let mut scheduler = Scheduler::new(program, environment, settings);
    let mut groups = 0..environment.grid.group_count();
    let writable = memory.objects().iter().filter(|object| object.is_writable);
    let bytes: usize = writable.map(|object| object.bytes().len()).sum();
    let threads = settings.threads.min(MAX_COPIED_BYTES / bytes.max(1)) as u64;
    if threads > 1 && settings.order == Order::Forward && !program.communicates() {
        // The first group tells how much work there is.
        scheduler.run(0..1, memory, None, &|| false)?;
        groups.start = 1;
        if scheduler.statistics.steps.saturating_mul(groups.end - 1) >= MIN_SHARED_STEPS {
            let step_limit = settings.step_limit.saturating_sub(scheduler.statistics.steps);
            let share =
                Share { program, environment, settings: Settings { step_limit, ..*settings } };
            groups.start = share.run(groups.clone(), threads, memory, &mut scheduler.statistics);
        }
    }
    scheduler.run(groups, memory, None, &|| false)?;
    Ok(scheduler.statistics)
}

struct Share<'a> {
    program: &'a Program<'a>,
    environment: &'a Environment,
    settings: Settings,
}

impl Share<'_> {
    /// Gives the first group that is still to run. A fault is left for one thread to meet again.
    fn run(
        &self,
        groups: Range<u64>,
        threads: u64,
        memory: &mut Memory,
        total: &mut Statistics,
    ) -> u64 {
        let length = (groups.end - groups.start).div_ceil(threads);
        let starts = groups.clone().step_by(length as usize);
        let ranges: Vec<Range<u64>> =
            starts.map(|start| start..groups.end.min(start + length)).collect();
        let (before, first_failed) = (memory.clone(), AtomicU64::new(u64::MAX));
        let settings = Settings { step_limit: self.settings.step_limit / threads, ..self.settings };
        let speculate = |range: &Range<u64>| {
            let mut view = before.clone();
            for object in view.objects_mut().iter_mut().filter(|object| object.is_writable) {
                object.touched = vec![false; object.bytes.len().div_ceil(GRAIN)];
            }
            let is_abandoned = || first_failed.load(Ordering::Relaxed) < range.start;
            let mut scheduler = Scheduler::new(self.program, self.environment, &settings);
            let is_done = scheduler.run(range.clone(), &mut view, None, &is_abandoned).is_ok();
            if !is_done || scheduler.statistics.steps >= settings.step_limit {
                first_failed.fetch_min(range.start, Ordering::Relaxed);
            }
            (view, scheduler.statistics)
        };
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let spawn =
                |range| std::thread::Builder::new().spawn_scoped(scope, move || speculate(range));
            let workers: Vec<_> = ranges.iter().map_while(|range| spawn(range).ok()).collect();
            let rethrow = |panic| std::panic::resume_unwind(panic);
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(rethrow)).collect()
        });
        let mut next = groups.start;
        for (range, (view, statistics)) in ranges.iter().zip(outcomes) {
            let mut objects = view.objects().iter().zip(before.objects()).zip(memory.objects());
            if range.start >= first_failed.load(Ordering::Relaxed)
                || objects.any(|((seen, before), now)| is_stale(seen, before, now))
            {
                break;
            }
            let objects = view.objects().iter().zip(before.objects()).zip(memory.objects_mut());
            objects.for_each(|((seen, before), now)| merge(seen, before, now));
            total.steps += statistics.steps;
            total.has_partial_barrier |= statistics.has_partial_barrier;
            total.has_computed_nan |= statistics.has_computed_nan;
            total.coverage.merge(&statistics.coverage);
            next = range.end;
        }
        next
    }
}

/// The ranges of bytes, none longer than a grain, in which two versions of an object differ.
fn changes<'a>(
    old: &'a Object,
    new: &'a Object,
    touched: &'a [bool],
) -> impl Iterator<Item = Range<usize>> + 'a {
    let size = if Arc::ptr_eq(&old.bytes, &new.bytes) { 0 } else { old.bytes.len() };
    let pieces = |whole: Range<usize>, step| {
        whole.clone().step_by(step).map(move |start| start..whole.end.min(start + step))
    };
    let matters = move |range: &Range<usize>| {
        touched[range.start / GRAIN..range.end.div_ceil(GRAIN)].contains(&true)
            && old.bytes[range.clone()] != new.bytes[range.clone()]
    };
    pieces(0..size, CHUNK)
        .filter(matters)
        .flat_map(move |chunk| pieces(chunk, GRAIN))
        .filter(matters)
}

fn is_stale(seen: &Object, before: &Object, now: &Object) -> bool {
    changes(before, now, &seen.touched).next().is_some()
}

fn merge(seen: &Object, before: &Object, now: &mut Object) {
    if Arc::ptr_eq(&seen.bytes, &before.bytes) {
        return;
    }
    if Arc::ptr_eq(&now.bytes, &before.bytes) {
        now.bytes = Arc::clone(&seen.bytes);
        return;
    }
    // No earlier range has changed what this one touched, so all of that can be copied.
    let grains = now.bytes_mut().chunks_mut(GRAIN).zip(seen.bytes.chunks(GRAIN)).zip(&seen.touched);
    grains
        .filter(|&(_, &is_touched)| is_touched)
        .for_each(|((now, seen), _)| now.copy_from_slice(seen));
}
