//! Tests programs that lose power and resume from a checkpoint. `docs/power-model.md` is the contract.
//!
//! A [`Board`] is a program with the memory and peripherals that [`Options`] give it, and a
//! [`Device`] is one run on it. [`analyse`] watches a run without failures to locate hazards, and
//! then replays them.

mod board;
mod device;
mod locate;
mod options;
mod outcome;
mod replay;
mod report;
mod schedule;

pub use board::Board;
pub use device::Device;
pub use options::{Freshness, Input, Mode, Number, Options, Output, Regions};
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

/// Finds the hazards of a program, and replays at most `replays` schedules for each.
pub fn analyse<'m>(board: &'m Board<'m>, replays: usize) -> Result<Report, Broken<'m>> {
    let start = |schedule| {
        Device::new(board, &[b"main"], schedule)
            .map_err(|cause| Broken { cause, backtrace: Vec::new() })
    };
    let mut reference = start(Schedule::Never)?;
    let (end, mut located) = locate::locate(board, &mut reference, replays);
    if let Some(cause) = end.cause() {
        return Err(Broken { cause: cause.to_owned(), backtrace: reference.backtrace() });
    }
    let (steps, gaps) = (reference.steps(), reference.gaps());
    let reference = reference.into_outcome(&end);
    if end != End::Limit && replays > 0 {
        let [base, scratch] =
            [start(Schedule::Given(Vec::new()))?, start(Schedule::Given(Vec::new()))?];
        replay::replay(&mut located, (&reference, steps), base, scratch);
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
