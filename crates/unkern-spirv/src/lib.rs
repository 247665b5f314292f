//! SPIR-V as a tree of instructions that can be edited in place, and written back word for word.
//!
//! Sections hold global instructions and functions, a function holds its parameters and labels,
//! and a label holds its block. Every edit is journalled, so [`Module::check_edits`] looks only at
//! what changed and [`Module::roll_back`] undoes it. [`Module::lower`] says a module of OpenCL
//! kernels in unkern's IR.

mod binary;
mod check;
mod flow;
pub mod grammar;
mod instruction;
mod lower;
mod module;
#[path = "generated/op.rs"]
pub mod op;
mod query;
mod structure;
mod text;
mod typing;

pub use binary::{ReadError, is_spirv};
pub use flow::Flow;
pub use instruction::{Id, Instruction, Words, attribute, decoration, storage};
pub use lower::LowerError;
pub use module::{Header, MAX_ID, Module, Node, Section};
pub use query::{EntryPoint, Scalar};
pub use structure::{Construct, Role};

/// A broken rule, in words.
pub type Fault = &'static str;

/// `Ok` if the condition holds.
pub fn need(condition: bool, fault: Fault) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(fault) }
}
