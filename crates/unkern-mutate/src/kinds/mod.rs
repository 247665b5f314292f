//! The kinds of transformation, by topic.
//!
//! Each has a function that tests its precondition and makes its edits, named as the kind is, and
//! a pass that proposes fields at random. The checker of `unkern-spirv` is the rest of every
//! precondition: operand types, dominance, the order of instructions, and structure.

mod calls;
mod composites;
mod declarations;
mod donation;
mod edges;
mod functions;
mod hints;
mod memory;
mod motion;
mod parameters;
mod regions;
mod replacements;
mod rewrites;
mod synonyms;

pub(crate) use declarations::declaration;
pub(crate) use donation::{decode_function, is_donatable};

use crate::Context;
use crate::context::Outcome;
use crate::fuzzer::Fuzzer;
use crate::record::Fields;

/// What every topic uses.
mod prelude {
    pub use unkern_spirv::{Id, Instruction, Node, need, op};

    pub use super::Kind;
    pub(super) use super::kind;
    pub use crate::Context;
    pub use crate::context::Outcome;
    pub use crate::facts::Mark;
    pub use crate::fuzzer::Fuzzer;
    pub use crate::record::Fields;
}

pub struct Kind {
    pub name: &'static str,
    /// The names of its fields in a log: `at` is a place, and a name with `*` is a list.
    fields: &'static str,
    /// How often its pass is tried, against the others.
    pub(crate) weight: u8,
    pub(crate) apply: fn(&mut Context, &Fields) -> Outcome,
    pub(crate) propose: fn(&mut Fuzzer) -> Option<Fields>,
}

/// Takes the kind's name from its function, so that the two cannot differ.
macro_rules! kind {
    ($apply:ident, $fields:literal, $weight:literal, $propose:expr) => {
        Kind {
            name: stringify!($apply),
            fields: $fields,
            weight: $weight,
            apply: $apply,
            propose: $propose,
        }
    };
}
use kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Place,
    Word,
    List,
}

pub fn kinds() -> impl Iterator<Item = &'static Kind> {
    [
        declarations::KINDS,
        edges::KINDS,
        regions::KINDS,
        donation::KINDS,
        calls::KINDS,
        functions::KINDS,
        parameters::KINDS,
        memory::KINDS,
        synonyms::KINDS,
        composites::KINDS,
        replacements::KINDS,
        rewrites::KINDS,
        motion::KINDS,
        hints::KINDS,
    ]
    .into_iter()
    .flatten()
}

impl Kind {
    pub fn named(name: &str) -> Option<&'static Self> {
        kinds().find(|kind| kind.name == name)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Field)> {
        self.fields.split_whitespace().map(|name| match name.strip_suffix('*') {
            Some(name) => (name, Field::List),
            None => (name, if name == "at" { Field::Place } else { Field::Word }),
        })
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kind {}

impl std::fmt::Debug for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
