//! Why a run stopped, and where.

use std::fmt;

use unkern_ir::{Function, Keyword, Origin, Space};

use crate::{Grid, WorkItem};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// The launch does not suit the kernel, so nothing ran.
    #[error("{0}")]
    BadLaunch(String),
    #[error("{0}")]
    Stray(Box<Stray>),
    #[error("not every wave of the group reaches this barrier: {0}")]
    Barrier(String),
    #[error(
        "deadlock: every work-item that is left waits or repeats itself, and memory stays the same"
    )]
    Deadlock,
    #[error("still running after {0} steps")]
    StepLimit(u64),
    #[error("{0}")]
    Trap(String),
    /// The run met something that has no meaning in the IR.
    #[error("{0}")]
    Unsupported(String),
}

/// An access outside every object, or a write to a read-only one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stray {
    pub space: Space,
    pub address: u64,
    pub bytes: u32,
    pub is_write: bool,
    pub nearest: Option<Nearest>,
}

/// The object that is closest to a stray access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nearest {
    /// Its place among the objects of its memory.
    pub index: usize,
    pub name: String,
    pub size: u64,
    /// From the object's start to the access.
    pub offset: i64,
}

impl fmt::Display for Stray {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { bytes, address, .. } = self;
        let verb = if self.is_write { "write" } else { "read" };
        write!(f, "stray {bytes}-byte {verb} at {} address {address:#x}", self.space.name())?;
        let Some(Nearest { name, size, offset, .. }) = &self.nearest else {
            return write!(f, ", where there are no objects");
        };
        match u64::try_from(*offset) {
            Ok(offset) if offset + u64::from(*bytes) <= *size => {
                write!(f, ": offset {offset} of {name}, which is read-only")
            }
            _ => write!(f, ": offset {offset} of {name}, which has {size} bytes"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub cause: Cause,
    /// The kernel or program.
    pub entry: String,
    /// The instruction's address or source line, and the function if it is not the entry.
    pub place: String,
    /// The work-item's global id.
    pub item: Vec<u64>,
}

impl Fault {
    pub(crate) fn before_start(entry: &Function, why: String) -> Self {
        let (entry, cause) = (entry.name.clone(), Cause::BadLaunch(why));
        Self { cause, entry, place: String::new(), item: Vec::new() }
    }

    pub(crate) fn at(cause: Cause, entry: &Function, function: &Function, origin: Origin) -> Self {
        let mut place = describe(function, origin);
        if function.name != entry.name {
            place = format!("{place} in {}", function.name);
        }
        Self { cause, entry: entry.name.clone(), place, item: Vec::new() }
    }

    pub(crate) fn in_item(self, grid: &Grid, item: WorkItem) -> Self {
        let id = grid.global_id(item).into_iter().take(grid.dimensions as usize);
        Self { item: id.collect(), ..self }
    }
}

pub(crate) fn describe(function: &Function, origin: Origin) -> String {
    match origin {
        Origin::Unknown => "an unknown address".to_owned(),
        Origin::Address(address) => format!("{address:#x}"),
        Origin::Line { file, line } => format!("{}:{line}", function.symbol(file)),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.entry)?;
        if !self.place.is_empty() {
            write!(f, " at {}", self.place)?;
        }
        if !self.item.is_empty() {
            let id: Vec<String> = self.item.iter().map(u64::to_string).collect();
            write!(f, ", work-item {}", id.join(","))?;
        }
        write!(f, ": {}", self.cause)
    }
}

impl std::error::Error for Fault {}
