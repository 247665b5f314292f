//! Turns unkern's IR into simpler IR, stage by stage, until it can be printed as source.
//!
//! Every pass keeps the function's behaviour, or records a gap that makes it partial. No pass
//! knows a container or a mnemonic. `pipeline/table.rs` lists them in order.

mod analysis;
mod calls;
mod context;
mod edit;
mod flow;
mod idioms;
mod images;
mod loops;
mod memory;
mod pipeline;
pub mod recover;
mod rules;
mod tiles;
mod typed;
mod values;
mod wave;

pub use calls::flatten;
pub(crate) use context::Context;
pub use pipeline::{Stage, UnknownStage, fingerprint, pass_names, run, run_pass};
pub use typed::segments::lay_out_segments;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Leaves out every fold that may change the last bit of a float.
    pub exact: bool,
    /// In a kernel that takes no notice of a global offset, counts global ids from zero.
    pub ids_from_zero: bool,
    /// The names of the rules to leave out.
    pub disabled_rules: Vec<String>,
}

/// The names of all rules.
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    rules::all().map(|rule| rule.name).chain(rules::LARGER)
}
