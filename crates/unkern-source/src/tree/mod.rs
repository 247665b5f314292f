//! The typed syntax tree of a language of C's family.
//!
//! It holds types, numbers and the meanings of calls, and no word of any one language. Its only
//! strings are identifiers and comments. What only one language has is an [`IntrinsicId`].
//!
//! Its depth is bounded, so any walk may recurse: see `MAX_DEPTH` in `out_of_ssa::inlining` and in
//! `structure`'s `calls` and `simplify`, `MAX_TERMS` in `expr`, and `MAX_LOOP_DEPTH` in `layout`.

mod callee;
mod declaration;
mod expr;
pub mod literal;
mod statement;
mod switch;
mod types;

use std::sync::Arc;

pub use callee::{Callee, Helper, Instance, Math, rounding_suffix};
use cranelift_entity::entity_impl;
pub use declaration::{Initializer, Local, Object, Parameter, Record};
pub use expr::{BinaryOp, Expr, Member, Test, UnaryOp};
pub use literal::Literal;
pub use statement::{Addresses, If, Loop, Part, Statement};
pub use switch::{Cases, Switch};
pub use types::*;

/// An identifier.
pub type Name = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(u32);
entity_impl!(Variable);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(u32);
entity_impl!(Label);

/// A struct that a kernel's signature names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordId(u32);
entity_impl!(RecordId);

/// A function, constant or type of a back end, by its place among those that a function uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntrinsicId(u32);
entity_impl!(IntrinsicId);
