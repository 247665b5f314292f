//! Tests programs that lose power and resume from a checkpoint. `docs/power-model.md` is the contract.
//!
//! A [`Board`] is a program with the memory and peripherals that [`Options`] give it, and a
//! [`Device`] is one run on it. [`analyse`] watches a run without failures to locate hazards, and
//! then replays them.

mod board;
mod device;
mod gaps;
mod locate;
mod options;
mod outcome;
mod repeated_input;
mod replay;
mod report;
mod schedule;
mod sections;

use std::collections::BTreeMap;

pub use board::{Board, idle_names};
pub use device::Device;
pub use options::{Freshness, Input, Mode, Number, Options, Output, Regions, Section};
pub use outcome::{End, Event, EventKind, Outcome};
pub use report::{Access, Finding, Kind, Report};
pub use schedule::{Failure, Schedule};

/// The reference cannot be run to its end, so there is nothing to compare with.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Broken<'m> {
    pub cause: String,
    /// Innermost first. Empty if the program did not start.
    pub backtrace: Vec<unkern_interp::program::Location<'m>>,
}

/// Finds the hazards of a program, and replays `replays` schedules for each.
///
/// `inlined` has the functions whose calls the compiler may have inlined or dropped, and
/// whether it is known to have.
pub fn analyse<'m>(
    board: &'m Board<'m>,
    inlined: &BTreeMap<String, bool>,
    replays: usize,
) -> Result<Report, Broken<'m>> {
    let start = |schedule| {
        Device::new(board, &[b"main"], schedule)
            .map_err(|cause| Broken { cause, backtrace: Vec::new() })
    };
    let mut reference = start(Schedule::Never)?;
    let (end, mut located) = locate::locate(board, &mut reference, replays);
    if let Some(cause) = end.cause() {
        return Err(Broken { cause: cause.to_owned(), backtrace: reference.backtrace() });
    }
    let (steps, mut gaps) = (reference.steps(), reference.gaps());
    gaps.extend(gaps::gaps(board, inlined, &located));
    let reference = reference.into_outcome(&end);
    if end != End::Limit {
        if replays > 0 && !located.hazards.is_empty() {
            let device = || start(Schedule::Given(Vec::new()));
            replay::replay(&mut located, (&reference, steps), [device()?, device()?, device()?]);
        }
        gaps.extend(located.gaps());
    }
    let longest_window = (board.options.mode == Mode::Static).then_some(located.longest_window);
    Ok(Report {
        complete: end != End::Limit,
        steps,
        longest_window,
        reference,
        findings: located.findings(board),
        gaps,
    })
}
