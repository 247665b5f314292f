//! Executes unkern's IR.
//!
//! Two drivers share one [`Memory`] and the evaluator of `unkern_ir::eval`. [`wave`] runs a kernel
//! as a GPU does, with the lanes of a wave in step. [`scalar`] runs one work-item or program at a
//! time. [`program`] runs a C program, with a checked memory and a library of its own. All expect a module that has passed the IR's verifier.

mod conversion;
mod environment;
mod fault;
mod grid;
mod machine;
mod memory;
mod observer;
pub mod printf;
pub mod program;
pub mod scalar;
pub mod wave;

pub use environment::{Argument, Launch};
pub use fault::{Cause, Fault, Nearest, Stray};
pub use grid::{Grid, WorkItem};
pub use memory::{Memory, Object};
pub use observer::{Access, Executed, Made, Observer, Place, Unobserved};
