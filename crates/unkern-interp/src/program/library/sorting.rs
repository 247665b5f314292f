//! `qsort` and `bsearch`. They call back into the program, so each waits between its comparisons.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Answer, Call, Process, Stop};
use crate::Observer;
use crate::program::Callee;
use crate::program::process::Caller;

/// A call that waits for a comparison.
#[derive(Clone)]
pub struct Waiting {
    base: u64,
    size: u64,
    comparison: usize,
    work: Work,
}

#[derive(Clone)]
enum Work {
    /// A merge sort of indices, which is stable as glibc's is. Runs of `width` are merged in pairs.
    Sort {
        order: Vec<u32>,
        merged: Vec<u32>,
        width: usize,
        runs: [Range<usize>; 2],
    },
    Search {
        key: u64,
        range: Range<u64>,
    },
}

/// Two addresses to compare, or the result.
enum Next {
    Compare(u64, u64),
    Done(u64),
}

impl Waiting {
    fn next(&mut self, answer: Option<Ordering>) -> Next {
        let at = |index: u64| self.base.wrapping_add(index.wrapping_mul(self.size));
        let middle = |range: &Range<u64>| range.start.midpoint(range.end);
        match &mut self.work {
            Work::Search { key, range } => {
                match answer {
                    Some(Ordering::Equal) => return Next::Done(at(middle(range))),
                    Some(Ordering::Less) => range.end = middle(range),
                    Some(Ordering::Greater) => range.start = middle(range) + 1,
                    None => {}
                }
                if range.is_empty() {
                    Next::Done(0)
                } else {
                    Next::Compare(*key, at(middle(range)))
                }
            }
            Work::Sort { order, merged, width, runs } => {
                merged.extend(
                    answer
                        .and_then(|it| runs[usize::from(it.is_gt())].next())
                        .map(|index| order[index]),
                );
                while runs.iter().any(Range::is_empty) {
                    merged.extend(runs.iter_mut().flatten().map(|index| order[index]));
                    if merged.len() == order.len() {
                        (*order, *width) = (std::mem::take(merged), 2 * *width);
                    }
                    if *width >= order.len() {
                        return Next::Done(0);
                    }
                    let [start, split, end] =
                        [0, 1, 2].map(|count| order.len().min(merged.len() + count * *width));
                    *runs = [start..split, split..end];
                }
                Next::Compare(at(order[runs[0].start].into()), at(order[runs[1].start].into()))
            }
        }
    }
}

pub fn sort(call: &mut Call) -> Answer {
    let [base, count, size, comparison] = call.numbers()?;
    call.process.check(base, count.saturating_mul(size), true)?;
    let order = (0..if size == 0 { 0 } else { count as u32 }).collect();
    begin(
        call,
        base,
        size,
        comparison,
        Work::Sort { order, merged: Vec::new(), width: 1, runs: [0..0, 0..0] },
    )
}

pub fn search(call: &mut Call) -> Answer {
    let [key, base, count, size, comparison] = call.numbers()?;
    begin(call, base, size, comparison, Work::Search { key, range: 0..count })
}

fn begin(call: &mut Call, base: u64, size: u64, address: u64, work: Work) -> Answer {
    let program = call.process.program;
    let comparison = program
        .layout
        .function_at(address)
        .filter(|&index| matches!(program.callees.get(index), Some(Callee::Defined)));
    let comparison = comparison.ok_or_else(|| {
        Stop::Unsupported("a comparison must be a function that the program defines".to_owned())
    })?;
    call.process.state.waiting.push(Waiting { base, size, comparison, work });
    resume(call.process, None, call.observer).map(|()| 0)
}

/// Goes on with the latest waiting call, at which the process stands.
pub fn resume(
    process: &mut Process,
    answer: Option<Ordering>,
    observer: &mut dyn Observer,
) -> Result<(), Stop> {
    let mut waiting = process.state.waiting.pop().expect("a comparison has a caller");
    let result = match waiting.next(answer) {
        Next::Done(result) => result,
        Next::Compare(a, b) => {
            let function = waiting.comparison;
            process.state.waiting.push(waiting);
            process.push_frame(function, Caller::Library, process.state.varying.len(), observer)?;
            let (base, parameters) =
                (process.frame().base, &process.program.code.routines[function].parameters);
            parameters
                .iter()
                .zip([a, b])
                .for_each(|(slot, bits)| slot.set(&mut process.state.cells[base..], bits.into()));
            return Ok(());
        }
    };
    if let Waiting { base, size, work: Work::Sort { order, .. }, .. } = waiting {
        let before = process.readable(base, order.len() as u64 * size, observer)?;
        let sorted: Vec<u8> = order
            .iter()
            .flat_map(|&index| &before[index as usize * size as usize..][..size as usize])
            .copied()
            .collect();
        process.writable(base, sorted.len() as u64, observer)?.copy_from_slice(&sorted);
    }
    super::finish(process, result.into());
    Ok(())
}
