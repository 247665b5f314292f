//! Bounds the work that one input can cause, the same on every machine.
//!
//! A few bytes can ask for a great deal: a recursion to inline, huge values to split, thousands of
//! registers alive across thousands of blocks. So whatever may grow faster than its input [`spend`]s
//! steps, each of which takes some tens of nanoseconds or a few bytes. The count belongs to the
//! thread, and running out unwinds to [`limited`], so no pass has to carry it or to handle it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;

/// The steps that any job has, whatever its size.
const BASE: usize = 1 << 26;
/// What is [`grant`]ed for each byte of text or SPIR-V, for each byte of machine code, and for each op
/// that goes through the passes. Compiled libraries take up to some 200 for an op.
pub const PER_BYTE: usize = 1 << 6;
pub const PER_CODE_BYTE: usize = 1 << 9;
pub const PER_OP: usize = 1 << 12;
/// What a new op or parameter costs.
pub(crate) const VALUE: usize = 32;

/// An ordinary stack. A job gets one of its own if less than half of this is left.
pub const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(usize::MAX) };
}

#[derive(Debug, thiserror::Error)]
#[error("this takes more work than the limit for an input of its size")]
pub struct Exhausted;

/// Runs a job with steps of its own. Outside of one there is no limit.
pub fn limited<T>(job: impl FnOnce() -> T) -> Result<T, Exhausted> {
    let outer = LEFT.replace(BASE);
    let job = || stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, job);
    let result = catch_unwind(AssertUnwindSafe(job));
    LEFT.set(outer);
    result.map_err(|payload| *payload.downcast().unwrap_or_else(|other| resume_unwind(other)))
}

/// Takes a step of a recursion whose depth follows the input, on more stack if little is left.
///
/// That is for rewrites that build a value from its rewritten operands. A plain walk uses a worklist.
#[inline]
pub fn recurse<T>(step: impl FnOnce() -> T) -> T {
    // Rules nest inside such a step, and take much room in a debug build.
    stacker::maybe_grow(STACK_BYTES / 8, STACK_BYTES, step)
}

pub fn grant(count: usize, rate: usize) {
    LEFT.set(LEFT.get().saturating_add(count.saturating_mul(rate)));
}

#[inline]
pub fn spend(steps: usize) {
    match LEFT.get().checked_sub(steps) {
        Some(left) => LEFT.set(left),
        None => give_up(),
    }
}

/// Fewer parts than this are not worth a thread.
const LEAST_PARTS: usize = 32;

/// The result of a job for each part, in order, from as many threads as rayon would use.
///
/// All parts draw on the calling thread's steps, and a panic in one goes on from here. These are not
/// rayon's own threads, so a caller may hold a lock that other jobs wait for.
pub fn map_in_parallel<A, T: Send>(
    parts: impl ExactSizeIterator<Item = A> + Send,
    job: impl Fn(A) -> T + Sync,
) -> Vec<T> {
    let threads = match parts.len() / LEAST_PARTS {
        0 | 1 => return parts.map(job).collect(),
        most => rayon::current_num_threads().min(most),
    };
    // Both are gone once a part has panicked.
    let shared = Mutex::new(Some((parts.enumerate(), LEFT.get())));
    let shared = || shared.lock().expect("nothing panics with this lock");
    let next = || {
        let (index, part, before) = shared()
            .as_mut()
            .and_then(|(parts, steps)| parts.next().map(|(index, part)| (index, part, *steps)))?;
        LEFT.set(before);
        let (result, after) = (job(part), LEFT.get());
        let mut shared = shared();
        let (_, steps) = shared.as_mut()?;
        *steps = steps.saturating_add(after.saturating_sub(before));
        *steps = steps.saturating_sub(before.saturating_sub(after));
        Some((index, result))
    };
    let work = || {
        let done = catch_unwind(AssertUnwindSafe(|| Vec::from_iter(std::iter::from_fn(next))));
        done.inspect_err(|_| *shared() = None)
    };
    let shares: Vec<_> = std::thread::scope(|scope| {
        let start =
            |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let helpers: Vec<_> = (1..threads).flat_map(start).collect();
        [work()].into_iter().chain(helpers.into_iter().map(|it| it.join().flatten())).collect()
    });
    LEFT.set(shared().take().map_or(0, |(_, steps)| steps));
    let shares = shares.into_iter().map(|share| share.unwrap_or_else(|panic| resume_unwind(panic)));
    let mut results: Vec<(usize, T)> = shares.flatten().collect();
    results.sort_unstable_by_key(|it| it.0);
    results.into_iter().map(|it| it.1).collect()
}

#[cold]
fn give_up() -> ! {
    resume_unwind(Box::new(Exhausted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_share_the_steps_of_their_job() {
        let job = |steps| map_in_parallel(0..256_usize, |index| (spend(steps), index).1);
        assert_eq!(limited(|| job(BASE / 256)).unwrap(), Vec::from_iter(0..256));
        assert!(limited(|| (job(BASE / 256), spend(1))).is_err());
        assert!(limited(|| job(BASE / 128)).is_err());
    }

    #[test]
    fn a_job_has_its_own_steps_and_what_it_is_granted() {
        let job = || {
            spend(BASE);
            assert!(limited(|| spend(BASE + 1)).is_err());
            grant(2, 3);
            spend(6);
        };
        assert!(limited(job).is_ok());
        assert!(limited(|| (job(), spend(1))).is_err());
        assert!(catch_unwind(|| limited(|| panic!())).is_err());
    }
}
