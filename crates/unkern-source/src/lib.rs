//! Turns unkern's IR into source text.
//!
//! `variables` takes a function out of SSA form, `write` says each op in OpenCL C or C11, and `tree`
//! arranges the statements and prints them. Nothing here knows a container or a mnemonic.

mod tree;
mod unit;
mod variables;
mod write;

pub use unit::{Source, whole_file, write_file};
pub use write::{c_identifier, print_kernel, print_program};
