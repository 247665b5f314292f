//! Compiles and runs source on this machine. All of it runs in confined processes.

pub mod assembler;
pub mod clang;
pub mod confine;
pub mod host;
mod images;
pub mod opencl;
mod process;
pub mod scratch;
pub mod worker;
