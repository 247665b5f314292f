//! Changes a SPIR-V module without changing what it computes.
//!
//! A [`Record`] holds every choice of one transformation. Its kind tests what behaviour depends
//! on and makes the edits, and the module's own checker then tests what validity depends on. If
//! either refuses, the edits are undone. So any list of records gives a valid, equivalent module.

mod blocks;
mod build;
mod context;
mod donor;
mod facts;
mod fuzzer;
mod kinds;
mod log;
mod record;
mod rules;
mod shrink;
mod values;

pub use context::{Context, ModuleError};
pub use facts::Uniform;
pub use fuzzer::{Options, mutate};
pub use kinds::{Kind, kinds};
pub use log::{Log, LogError, read_uniforms};
pub use record::{Fields, Place, Record};
pub use rules::Rules;
pub use shrink::{Judge, shrink};
pub use unkern_spirv::Fault;
