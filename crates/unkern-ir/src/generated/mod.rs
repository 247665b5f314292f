//! What `cargo xtask codegen` makes of `ops.spec`.

pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod dispatch;
/// The meaning of each op. Types are those of one element where the op works on each.
pub mod meaning;
pub(crate) mod names;
pub(crate) mod op;
pub(crate) mod properties;
pub(crate) mod syntax;
