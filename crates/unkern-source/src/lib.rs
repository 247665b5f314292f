//! Turns unkern's IR into source text. Nothing here knows a container or a mnemonic.
//!
//! A function goes through four steps:
//!
//! 1. `out_of_ssa` decides which values stand where they are used, and which share a variable.
//! 2. `lower` says each op as typed expressions and statements of the syntax `tree`.
//! 3. `structure` nests the blocks as `if`s and loops, and declares each variable.
//! 4. `print` writes the tree, once. Nothing reads that text again.
//!
//! `opencl`, `hip` and `c` are the back ends, which those steps know only through `backend`. `kernel` has
//! what any language for kernels shares.
//!
//! No recursion follows the size of the input: the tree has a bounded depth, and all walks of the
//! IR's graphs use worklists.

mod backend;
mod c;
mod hip;
mod kernel;
mod language;
mod lower;
mod names;
mod opencl;
mod out_of_ssa;
mod print;
pub mod requirements;
mod source;
mod structure;
mod text;
mod tree;

pub use c::{c_identifier, print_program, print_program_without_addresses};
pub use language::Language;
pub use opencl::print_kernel;
pub use source::{Source, whole_file, write_file};
