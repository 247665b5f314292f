//! Turns compiled accelerator code back into source.
//!
//! This library joins the other crates; the `unkern` command is a thin layer over it.

pub mod listing;
mod module;

pub use module::{LoadError, Module, load};
pub use unkern_amdgpu as amdgpu;
pub use unkern_container as container;
