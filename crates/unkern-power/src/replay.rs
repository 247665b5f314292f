//! Tries the schedules of all hazards. One device goes along the reference, and each replay starts
//! from a copy of it.

use std::collections::BTreeMap;

use crate::locate::{Attempt, Hazard, Located};
use crate::outcome::Call;
use crate::repeated_input::Trial;
use crate::{Device, End, Failure, Kind, Outcome};

/// What it costs to copy a device, in steps.
const FORK_WORK: u64 = 256;

/// The first round has one schedule for each pair of source lines, and the second has the rest.
pub(crate) fn replay(
    located: &mut Located,
    (reference, steps): (&Outcome, u64),
    [first, second, mut scratch]: [Device; 3],
) {
    let limit = steps.saturating_mul(10).saturating_add(10_000);
    for (round, mut base) in [first, second].into_iter().enumerate() {
        // By where they start, as the base cannot go back.
        let mut askers: BTreeMap<(u64, Failure), Vec<(usize, Attempt)>> = BTreeMap::new();
        for (index, hazard) in located.hazards.iter().enumerate() {
            for (&failure, &attempt) in &hazard.rounds[round] {
                askers.entry((attempt.start, failure)).or_default().push((index, attempt));
            }
        }
        for ((start, failure), mut asking) in askers {
            asking.retain(|it| located.wants_replay(it.0));
            if asking.is_empty() {
                continue;
            }
            base.run(start);
            // A failure after the last step does nothing.
            let is_effective = failure.after < steps;
            asking.retain(|&(index, attempt)| {
                let hazard = &mut located.hazards[index];
                hazard.replays += 1;
                let scratch = &mut scratch;
                let trial = Trial {
                    base: &base,
                    scratch,
                    failure,
                    limit,
                    work: FORK_WORK,
                    skipped: (0, 0),
                };
                is_effective
                    && (hazard.kind != Kind::RepeatedInput || confirm(hazard, attempt, trial))
            });
            if asking.is_empty() {
                continue;
            }
            scratch.fork_from(&base, Some(failure));
            let end = scratch.run(limit).unwrap_or(End::Limit);
            for (index, attempt) in asking {
                let hazard = &mut located.hazards[index];
                hazard.work += FORK_WORK + scratch.steps() - base.steps();
                let change = match hazard.kind {
                    Kind::RepeatedOutput => scratch
                        .logs()
                        .filter(|log| log.0 == hazard.object)
                        .find_map(|log| log_change(reference, log))
                        .inspect(|_| hazard.confirm(failure, [("output", attempt.earlier)])),
                    _ => change(reference, &scratch, &end),
                };
                hazard.change = hazard.change.take().or(change.map(|it| (failure, it)));
            }
        }
    }
}

/// Whether a schedule shows a `repeated-input`.
fn confirm(hazard: &mut Hazard, attempt: Attempt, mut trial: Trial) -> bool {
    let input = trial.base.board.options.inputs.iter().position(|it| it.name == hazard.object);
    let writes = input.and_then(|input| trial.stranded_writes(input));
    hazard.is_hidden |= writes.is_none() && input.is_some_and(|input| trial.is_hidden(input));
    hazard.work += trial.work;
    let Some(writes) = writes else { return false };
    let writes = writes.into_iter().map(|site| ("write", site));
    hazard.confirm(trial.failure, writes.chain([("input", attempt.earlier)]));
    true
}

/// How a result differs from the reference's, if it does.
fn change(reference: &Outcome, device: &Device, end: &End) -> Option<String> {
    match end {
        _ if end.fields() == (reference.end, reference.exit) => {}
        End::Exit(status) => {
            return Some(format!(
                "the exit status is {status}, not {}",
                reference.exit.unwrap_or(0)
            ));
        }
        End::Limit => return Some("the program does not end".to_owned()),
        _ => return Some(format!("the program traps: {}", end.cause()?)),
    }
    device.logs().find_map(|log| log_change(reference, log)).or_else(|| {
        let same = reference.stdout.iter().zip(device.stdout()).take_while(|(a, b)| a == b).count();
        let line = 1 + reference.stdout[..same].iter().filter(|&&byte| byte == b'\n').count();
        (reference.stdout != device.stdout())
            .then(|| format!("standard output differs in line {line}"))
    })
}

fn log_change(reference: &Outcome, (name, calls): (&str, &[Call])) -> Option<String> {
    let expected = &reference.outputs[name];
    let show = |call: &Call| {
        format!("{name}({})", call.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    };
    match calls.iter().zip(expected).position(|(a, b)| a != b) {
        _ if calls.len() != expected.len() => {
            Some(format!("the calls of {name} number {}, not {}", calls.len(), expected.len()))
        }
        Some(index) => Some(format!(
            "call {} is {}, not {}",
            index + 1,
            show(&calls[index]),
            show(&expected[index])
        )),
        None => None,
    }
}
