//! What an analysis has found. These types are the JSON report.

use serde::{Serialize, Serializer};

use crate::Outcome;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// False if the reference hit the step limit.
    pub complete: bool,
    pub steps: u64,
    /// The smallest budget that gives no finding, in static mode.
    pub longest_window: Option<u64>,
    pub reference: Outcome,
    /// By kind, and then by object.
    pub findings: Vec<Finding>,
    /// Why there may be more findings.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub object: String,
    /// Whether the schedule changes the result. `None` if nothing was replayed.
    pub changed: Option<bool>,
    pub fail_at: Option<String>,
    /// The number of schedules that were replayed.
    pub replays: usize,
    /// What the schedule changes, or how long the longest window is, in words.
    pub effect: Option<String>,
    pub accesses: Vec<Access>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Access {
    pub op: &'static str,
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// In the order of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    ActivationRecord,
    DataAccess,
    MemoryMap,
    NoProgress,
    RepeatedInput,
    RepeatedOutput,
    StaleInput,
    UnsavedInput,
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::ActivationRecord,
        Self::DataAccess,
        Self::MemoryMap,
        Self::NoProgress,
        Self::RepeatedInput,
        Self::RepeatedOutput,
        Self::StaleInput,
        Self::UnsavedInput,
    ];

    /// Whether a hazard is a finding only once a replay has confirmed it.
    pub(crate) fn needs_replay(self) -> bool {
        matches!(self, Self::RepeatedInput | Self::RepeatedOutput)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ActivationRecord => "activation-record",
            Self::DataAccess => "data-access",
            Self::MemoryMap => "memory-map",
            Self::NoProgress => "no-progress",
            Self::RepeatedInput => "repeated-input",
            Self::RepeatedOutput => "repeated-output",
            Self::StaleInput => "stale-input",
            Self::UnsavedInput => "unsaved-input",
        }
    }

    /// What goes wrong, in one sentence about the object.
    pub fn hazard(self) -> &'static str {
        match self {
            Self::ActivationRecord => {
                "Its frame is overwritten while a checkpoint still resumes in it."
            }
            Self::DataAccess => {
                "It is read and then written, so after a failure the read sees the new value."
            }
            Self::MemoryMap => "The block is freed while a checkpoint still needs it.",
            Self::NoProgress => "A window that starts here needs more steps than one charge gives.",
            Self::RepeatedInput => {
                "After a failure a new sample takes another path, and what the old one wrote stays."
            }
            Self::RepeatedOutput => {
                "A failure after the call makes the program act on the world again."
            }
            Self::StaleInput => {
                "A sample is used after a checkpoint, when any time may have passed."
            }
            Self::UnsavedInput => {
                "A sample is used before a checkpoint has saved it, so a failure takes another."
            }
        }
    }

    /// How such a bug is usually fixed.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::ActivationRecord => {
                "Take a checkpoint after the return and before the next call, or have checkpoints save the stack (--restore stack)."
            }
            Self::DataAccess => {
                "Take a checkpoint between the read and the write, write to a second copy and switch at the checkpoint, or have checkpoints save it (--restore)."
            }
            Self::MemoryMap => {
                "Put off the free until the next checkpoint is complete, or have checkpoints save the heap (--restore heap)."
            }
            Self::NoProgress => {
                "Add a checkpoint inside the window, usually in its loop, or store more energy."
            }
            Self::RepeatedInput => {
                "Take a checkpoint between the sample and the writes, or write the same variables on every path."
            }
            Self::RepeatedOutput => {
                "Note in non-volatile memory that the call was made and skip it on resume, or make repeating it harmless."
            }
            Self::StaleInput => {
                "Take the sample after the checkpoint, or move the checkpoint behind its last use."
            }
            Self::UnsavedInput => "Take a checkpoint between the sample and its first use.",
        }
    }
}
