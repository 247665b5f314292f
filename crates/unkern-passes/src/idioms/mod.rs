//! Folds what compilers expand into many instructions: division, and library functions.
//!
//! A candidate is found by its telltale instruction, and samples may nominate what it computes. They
//! never decide: it is replaced only if it is proved, or if its whole body is a known one.

pub(crate) mod bodies;
pub(crate) mod bypass;
pub(crate) mod catalogue;
pub(crate) mod division;
mod expansions;
pub(crate) mod functions;
pub(crate) mod natives;
pub(crate) mod outline;
pub(crate) mod probe;
mod proof;
pub(crate) mod reductions;
pub(crate) mod safe_division;
pub(crate) mod wide;
