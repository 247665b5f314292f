//! Tries the schedules of all hazards. One device goes along the reference, and each replay starts
//! from a copy of it.

use std::collections::BTreeMap;

use crate::locate::Located;
use crate::outcome::Call;
use crate::{Device, End, Failure, Kind, Outcome};

pub(crate) fn replay<'b>(
    located: &mut Located,
    (reference, steps): (&Outcome, u64),
    mut base: Device<'b>,
    mut scratch: Device<'b>,
) {
    let mut askers: BTreeMap<Failure, Vec<usize>> = BTreeMap::new();
    for (index, hazard) in located.hazards.iter().enumerate() {
        hazard.schedules.keys().for_each(|&failure| askers.entry(failure).or_default().push(index));
    }
    // A later failure may have an earlier checkpoint, which the base must not pass.
    let mut furthest: Vec<u64> = askers.keys().map(|failure| failure.shared_steps()).collect();
    (1..furthest.len())
        .rev()
        .for_each(|index| furthest[index - 1] = furthest[index - 1].min(furthest[index]));
    let limit = steps.saturating_mul(10).saturating_add(10_000);
    for ((failure, mut asking), furthest) in askers.into_iter().zip(furthest) {
        // Each call of an output is an access of its own, so all are tried.
        asking.retain(|&index| {
            located.hazards[index].change.is_none()
                || located.hazards[index].kind == Kind::RepeatedOutput
        });
        if asking.is_empty() {
            continue;
        }
        // A failure after the last step does nothing.
        let end = (failure.after < steps).then(|| {
            base.run(furthest);
            scratch.fork_from(&base, failure);
            scratch.run(limit).unwrap_or(End::Limit)
        });
        for index in asking {
            let hazard = &mut located.hazards[index];
            let change = end.as_ref().and_then(|end| match hazard.kind {
                Kind::RepeatedOutput => scratch
                    .logs()
                    .filter(|log| log.0 == hazard.object)
                    .find_map(|log| log_change(reference, log)),
                _ => change(reference, &scratch, end),
            });
            hazard.note_replay(failure, change);
        }
    }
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
