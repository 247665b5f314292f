//! The tools with which every pass changes a function.
//!
//! Between passes each op stands in a block. Inside a pass, pure ops float: an [`Editor`] makes
//! them without a place, and scheduling then puts each one where it is needed.

mod cleanup;
mod editor;
mod liveness;
mod repair;
mod replacements;
mod schedule;
mod simplify;
mod sweep;

pub(crate) use editor::Editor;
pub(crate) use repair::{Definition, repair};
pub(crate) use simplify::simplify;
