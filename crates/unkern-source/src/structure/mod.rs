//! Arranges a graph of statements as nested `if`s and loops.
//!
//! `conditions` joins branches, and `layout` gives each block a place, with a `goto` wherever no
//! other jump fits. That is right for any graph. `simplify` and the steps after it only trade one
//! form for an equal one.

mod calls;
mod conditions;
mod counted_loops;
mod initialisers;
mod layout;
mod scopes;
mod simplify;

pub use calls::{CallResult, inline_calls};
pub use counted_loops::form_for_loops;
use cranelift_entity::SecondaryMap;
pub use initialisers::split_passed_initialisers;
pub use scopes::declare_variables;
use unkern_ir::Block;
use unkern_ir::cfg::Cfg;

use crate::tree::{Statement, Test};

/// An edge, with the assignments that are made on it.
#[derive(Clone, PartialEq)]
pub struct Arm {
    pub copies: Vec<Statement>,
    pub target: Block,
}

#[derive(Clone, Default)]
pub enum Terminator {
    Jump(Arm),
    Branch(Test, [Arm; 2]),
    /// Tests of one subject, with an arm for each and one for the rest.
    Switch(Vec<Test>, Vec<Arm>),
    #[default]
    Return,
    /// The last statement has returned a value.
    Returned,
}

impl Terminator {
    fn arms(&self) -> &[Arm] {
        match self {
            Self::Jump(arm) => std::slice::from_ref(arm),
            Self::Branch(_, arms) => arms,
            Self::Switch(_, arms) => arms,
            Self::Return | Self::Returned => &[],
        }
    }
}

#[derive(Clone, Default)]
pub struct Node {
    pub statements: Vec<Statement>,
    pub terminator: Terminator,
}

pub type Graph = SecondaryMap<Block, Node>;

pub struct Structured {
    pub body: Vec<Statement>,
    /// Whether some cycle is made of `goto`s alone, and so may enter the scope of a variable.
    pub has_goto_loops: bool,
}

/// With `keeps_switches`, a run of tests becomes a `switch` even if its cases share code.
pub fn structure(mut graph: Graph, cfg: &Cfg, keeps_switches: bool) -> Structured {
    let mut absorbed = conditions::merge_short_circuits(&mut graph, cfg);
    if keeps_switches {
        conditions::merge_cases(&mut graph, cfg, &mut absorbed);
    }
    let too_deep = |&block: &Block| cfg.loops().depth(block) > layout::MAX_LOOP_DEPTH;
    Structured {
        body: simplify::simplify(layout::lay_out(graph, cfg, absorbed)),
        has_goto_loops: !cfg.is_reducible() || cfg.order.iter().any(too_deep),
    }
}
