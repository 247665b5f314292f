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

/// Declares an enum with a name for each case.
#[macro_export]
macro_rules! keywords {
    ($(#[$doc:meta])* pub enum $type:ident { $($(#[$own:meta])* $case:ident = $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$doc])*
        pub enum $type { $($(#[$own])* $case,)* }

        impl $crate::Keyword for $type {
            const ALL: &[Self] = &[$(Self::$case,)*];

            fn name(self) -> &'static str {
                match self { $(Self::$case => $name,)* }
            }
        }
    };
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

impl OpInfo {
    #[inline]
    const fn is_pure(&self) -> bool {
        self.effects as u8 <= Effects::Launch as u8 && !matches!(self.lanes, Lanes::Crosses)
    }
}

/// By the op's index. It has an entry for every byte, which saves a check of bounds.
pub(crate) static PURE: [bool; 256] = {
    let (mut pure, mut op) = ([false; 256], 0);
    while op < OPS.len() {
        pure[op] = OPS[op].is_pure();
        op += 1;
    }
    pure
};

static GUARDS: [Option<u8>; OPS.len()] = {
    let mut guards = [None; OPS.len()];
    let mut op = 0;
    while op < OPS.len() {
        let mut index = OPS[op].operands.len();
        while index > 0 && !OPS[op].is_pure() {
            index -= 1;
            if matches!(OPS[op].operands[index].as_bytes(), b"when" | b"active") {
                guards[op] = Some(index as u8);
            }
        }
        op += 1;
    }
    guards
};

impl Op {
    #[inline]
    pub fn info(self) -> &'static OpInfo {
        &OPS[self.index()]
    }

    pub fn name(self) -> &'static str {
        self.info().name
    }

    #[inline]
    pub fn is_convergent(self) -> bool {
        self.info().lanes == Lanes::Crosses
    }

    /// Whether the op gives the same results wherever it stands, and may be moved or merged.
    #[inline]
    pub fn is_pure(self) -> bool {
        PURE[self.index()]
    }

    /// Whether the op must stay even if its results are unused.
    #[inline]
    pub fn has_side_effects(self) -> bool {
        self.info().effects > Effects::Read || matches!(self, Op::Load { volatile: true })
    }

    /// The place of the `when` or `active` operand: the execution bit under which the op runs.
    #[inline]
    pub fn guard_index(self) -> Option<usize> {
        GUARDS[self.index()].map(usize::from)
    }
}

impl AtomicOp {
    pub fn is_float(self) -> bool {
        matches!(self, Self::Fadd | Self::FaddFlushed | Self::Fmin | Self::Fmax)
    }
}
