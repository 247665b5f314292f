//! Turns compiled accelerator code back into source.
//!
//! This library joins the other crates; the `unkern` command is a thin layer over it.

mod decompile;
pub mod launch;
pub mod listing;
mod module;
pub mod text;
pub mod verify;

pub use decompile::{decompile, gaps, is_program, lift};
pub use module::{Contents, LoadError, Module, load};
pub use unkern_amdgpu as amdgpu;
pub use unkern_container as container;
pub use unkern_interp as interp;
pub use unkern_ir as ir;
pub use unkern_llvm as llvm;
pub use unkern_mutate as mutate;
pub use unkern_passes as passes;
pub use unkern_power as power;
pub use unkern_source as source;
pub use unkern_spirv as spirv;
