//! Turns compiled accelerator code back into source.
//!
//! Open some bytes as a [`File`], whatever their format. [`File::list`] gives its [`Unit`]s: each
//! kernel, or the one program. A unit can be decompiled, run and verified.
//!
//! ```
//! use unkern::{DecompileOptions, File, Selection};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/saxpy.hsaco");
//! let bytes = std::fs::read(path)?;
//! let file = File::open(&bytes)?;
//! for unit in file.list(&Selection::default())? {
//!     let source = unit.decompile(&DecompileOptions::default())?;
//!     assert!(source.gaps().is_empty());
//!     assert!(source.text().contains("y[gid] = fma(alpha, x[gid], y[gid]);"));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Job | Call |
//! | --- | --- |
//! | open | [`File::open`], [`File::link`], [`OpenOptions`] |
//! | list | [`File::list`], [`File::modules`], [`File::interface`] |
//! | extract | [`File::extract`] |
//! | disassemble | [`File::disassemble`] |
//! | lift | [`Unit::lift`] |
//! | decompile | [`Unit::decompile`], [`Language`] |
//! | run and trace | [`Unit::run`], [`Unit::load`] |
//! | verify | [`Unit::verify`] |
//! | report | [`Report::new`] |
//! | mutate, replay and shrink | [`mutate::Original`] |
//! | test power failures | [`File::power`] |
//!
//! Units are independent, so threads can share them out, as [`in_parallel`] does. No input makes a call panic: a fault
//! of unkern's own comes back as [`ErrorKind::Internal`], and spoils only that unit. Names and
//! messages hold text from the input as it is, so escape them for wherever they go.
//!
//! The feature `cli`, which is on by default, builds the `unkern` command, which uses only this API. What this page lists
//! stays compatible from release to release; the `unkern-*` crates behind it do not.

#![warn(missing_docs)]

mod assembly;
mod decompile;
mod describe;
mod error;
mod extract;
mod file;
mod frontend;
mod guard;
pub mod hexagon;
mod language;
mod launch;
mod lift;
pub mod mutate;
mod open;
pub mod power;
pub mod process;
mod report;
mod reuse;
mod run;
mod selection;
pub mod spirv;
pub mod text;
mod unit;
mod verify;

pub use assembly::{Assembly, Instruction};
pub use decompile::{DecompileOptions, Source};
pub use describe::{Function, Parameter, Resources, Target};
pub use error::{Error, ErrorKind, Frame};
pub use extract::{CodeObject, CodeObjects};
pub use file::{File, Module};
pub use guard::in_parallel;
pub use language::Language;
pub use launch::Launch;
pub use lift::{Ir, Stage};
pub use open::{Format, OpenOptions};
pub use report::{Report, ReportOptions, Reported};
pub use reuse::decompile_all;
pub use run::{Buffer, Outcome, Passed, Returned, Run, Streams};
pub use selection::Selection;
pub use unit::{RuleCounts, Unit};
pub use verify::{Route, Verdict, Verification, VerifyOptions};
