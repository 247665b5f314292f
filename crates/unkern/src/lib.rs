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
//! | open | [`File::open`], [`File::link`] |
//! | list | [`File::list`] |
//! | disassemble | [`File::disassemble`] |
//! | decompile | [`Unit::decompile`] |
//! | run | [`Unit::run`] |
//! | verify | [`Unit::verify`] |
//!
//! Units are independent, so they can be shared among threads. No input makes a call panic: a fault
//! of unkern's own comes back as [`ErrorKind::Internal`], and spoils only that unit. Names and
//! messages hold text from the input as it is, so escape them for wherever they go.
//!
//! The feature `cli`, which is on by default, builds the `unkern` command. What this page lists
//! stays compatible from release to release; the `unkern-*` crates behind it do not.

#![warn(missing_docs)]
// The command line also needs some details that are no part of the API.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod assembly;
#[cfg(feature = "cli")]
mod cli;
mod decompile;
mod describe;
mod error;
mod file;
mod guard;
pub mod hexagon;
mod launch;
mod objects;
mod run;
mod selection;
mod text;
mod unit;
mod verify;

pub use assembly::{Assembly, Instruction};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::{ending::out_of_memory, main as command_line};
pub use decompile::{DecompileOptions, Source};
pub use describe::{Parameter, Resources};
pub use error::{Error, ErrorKind};
pub use file::File;
pub use launch::Launch;
pub use run::{Buffer, Outcome};
pub use selection::Selection;
pub use unit::Unit;
pub use verify::{Route, Verdict, Verification, VerifyOptions};
