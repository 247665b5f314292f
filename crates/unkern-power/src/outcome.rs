//! How a run ends, and what it leaves behind.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::Number;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// With the status modulo 256.
    Exit(u8),
    Limit,
    Trap(String),
    /// It has met something that has no meaning in the IR.
    Unsupported(String),
    /// The program or its options are at fault, as with a call of an unknown function.
    BadInput(String),
}

impl End {
    /// What went wrong, if anything did.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Trap(cause) | Self::Unsupported(cause) | Self::BadInput(cause) => Some(cause),
            Self::Exit(_) | Self::Limit => None,
        }
    }

    /// Its `end` and `exit` in a result.
    pub(crate) fn fields(&self) -> (&'static str, Option<u8>) {
        match *self {
            Self::Exit(status) => ("exit", Some(status)),
            Self::Limit => ("limit", None),
            _ => ("trap", None),
        }
    }
}

/// The arguments of one call of an output.
pub type Call = Box<[Number]>;

/// The result of a run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    /// `exit`, `trap` or `limit`.
    pub end: &'static str,
    pub exit: Option<u8>,
    /// The log of each output.
    pub outputs: BTreeMap<String, Vec<Call>>,
    #[serde(serialize_with = "as_text")]
    pub stdout: Vec<u8>,
}

fn as_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub step: u64,
    pub line: u32,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum EventKind {
    Checkpoint,
    Failure,
    Input { name: String, value: Number },
    Output { name: String, args: Call },
    Log { name: String, value: Number },
}
