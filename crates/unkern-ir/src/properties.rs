//! What the spec says about each op, apart from its types and meaning.

use crate::{AtomicOp, Bits, OPS, Op, OpClass, Type};

/// An enum whose cases have names in the IR's text.
pub trait Keyword: Copy + 'static {
    const ALL: &[Self];

    fn name(self) -> &'static str;

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|case| case.name() == name)
    }
}

/// What an op depends on or changes besides its operands and results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effects {
    None,
    /// Reads facts that are fixed for the whole launch.
    Launch,
    /// Reads memory.
    Read,
    /// Changes nothing, but must stay where it is.
    Marker,
    /// Reads and writes memory.
    Write,
    /// May do anything.
    All,
}

/// How an op relates to the other lanes of its wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    Independent,
    /// Depends on which lane it runs in.
    Positional,
    /// Is convergent: depends on which other lanes run it at the same time.
    Crosses,
}

#[derive(Debug)]
pub struct OpInfo {
    pub name: &'static str,
    pub class: OpClass,
    pub effects: Effects,
    pub lanes: Lanes,
    /// The first two operands may change places.
    pub commutative: bool,
    pub operands: &'static [&'static str],
    /// The values that the last of the named operands have when left out.
    pub defaults: &'static [(Type, Bits)],
    pub results: &'static [&'static str],
    pub examples: &'static [&'static str],
}

impl Op {
    #[inline]
    pub fn info(self) -> &'static OpInfo {
        &OPS[self.index()]
    }

    pub fn name(self) -> &'static str {
        self.info().name
    }

    pub fn is_convergent(self) -> bool {
        self.info().lanes == Lanes::Crosses
    }

    /// Whether the op gives the same results wherever it stands, and may be moved or merged.
    #[inline]
    pub fn is_pure(self) -> bool {
        let info = self.info();
        info.effects <= Effects::Launch && info.lanes != Lanes::Crosses
    }

    /// Whether the op must stay even if its results are unused.
    pub fn has_side_effects(self) -> bool {
        self.info().effects > Effects::Read || self == Op::Load { volatile: true }
    }

    /// The place of the `when` or `active` operand: the execution bit under which the op runs.
    pub fn guard_index(self) -> Option<usize> {
        let info = self.info();
        let is_guard = |name: &&str| matches!(*name, "when" | "active");
        if self.is_pure() { None } else { info.operands.iter().position(is_guard) }
    }
}

impl AtomicOp {
    pub fn is_float(self) -> bool {
        matches!(self, Self::Fadd | Self::Fmin | Self::Fmax)
    }
}
