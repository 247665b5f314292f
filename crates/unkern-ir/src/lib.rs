//! The declared SSA IR of unkern.
//!
//! Ops are declared in `ops.spec`. A [`Module`] holds [`Function`]s, whose blocks take parameters
//! in place of phis. Constants are values of their own and stand in no block. `docs/ir.md`
//! describes the model and its text form.

mod builder;
mod call_graph;
pub mod cfg;
mod compact;
mod cse;
pub mod eval;
mod function;
mod generated;
pub mod host_call;
pub mod image;
pub mod intrinsics;
pub mod lowering;
mod module;
mod oddities;
pub mod opencl;
mod pack;
pub mod part;
pub mod printf;
mod properties;
pub mod random;
mod relocate;
mod requirement;
pub mod ssa;
pub mod text;
mod types;
mod typing;
pub mod unmodelled;
mod verify;
pub mod work;

pub use builder::{Appender, Checked, Emit};
pub use call_graph::CallGraph;
pub use cse::Key;
pub use function::{
    Block, BlockData, Def, Edge, Exit, Function, Inst, InstData, Maker, Origin, Symbol, Value,
    Values, values_of,
};
pub use generated::build::Build;
pub use generated::check::check_types;
pub use generated::names::*;
pub use generated::op::Op;
pub use generated::properties::OPS;
pub use module::{
    Binding, Declared, Denormals, Field, FieldContent, FloatMode, Global, Hook, Kernel,
    LaunchTable, Layout, Link, Linkage, Module, Parameter, Phase, PointerWidths, Variable,
};
pub use properties::{Effects, Keyword, Lanes, OpInfo};
pub use requirement::Requirement;
pub use types::{Bits, Kind, Type};
pub use verify::{VerifyError, verify, verify_function};
