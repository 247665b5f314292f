//! Turns unkern's IR into source text.
//!
//! `variables` takes a function out of SSA form, `opencl` says each op in OpenCL C, and `tree`
//! arranges the statements and prints them. Nothing here knows a container or a mnemonic.

mod opencl;
mod tree;
mod unit;
mod variables;

pub use opencl::print_kernel;
pub use unit::{Source, whole_file};
