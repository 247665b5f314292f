//! Executes unkern's IR.
//!
//! Two drivers share the evaluator of `unkern_ir::eval` and one [`Observer`]. [`wave`] runs a kernel as a
//! GPU does, with the lanes of a wave in step. [`program`] runs a C program, with a checked memory and a
//! library of its own. Both expect a module that has passed the IR's verifier.

mod conversion;
mod draft;
mod environment;
mod fault;
mod grid;
mod host;
mod machine;
mod memory;
mod observer;
pub mod printf;
pub mod program;
pub mod wave;

pub use environment::{Argument, Launch};
pub use fault::{Cause, Fault, Nearest, Stray};
pub use grid::{Grid, WorkItem};
pub use memory::{Memory, Object};
pub use observer::{Access, Executed, Made, Observer, Place, Unobserved};
