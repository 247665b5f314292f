//! What kind of system the program runs on.

use serde::{Serialize, Serializer};
use unkern_ir::{Bits, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Regions {
    pub globals: bool,
    pub stack: bool,
    pub heap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Each call of the checkpoint function is a checkpoint.
    Static,
    /// A checkpoint may precede any step, and power then lasts at most `depth` steps.
    Dynamic { depth: u64 },
}

/// When an input's samples may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Before the next checkpoint.
    MostRecent,
    /// After it.
    LongTerm,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: String,
    /// Returned in turn, cyclically.
    pub values: Vec<Number>,
    pub freshness: Option<Freshness>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub name: String,
    pub is_idempotent: bool,
}

/// Where a linker script puts a section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    pub is_nvm: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub nvm: Regions,
    /// What a checkpoint saves even though it is in NVM.
    pub restore: Regions,
    pub sections: Vec<Section>,
    /// The name of the checkpoint function.
    pub checkpoint: String,
    pub mode: Mode,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// The steps that one charge lasts.
    pub budget: Option<u64>,
    pub max_steps: u64,
    /// A function to call after each resume.
    pub on_restore: Option<String>,
}

impl Options {
    pub(crate) fn keeps_stack(&self) -> bool {
        self.nvm.stack && !self.restore.stack
    }
}

impl Default for Options {
    fn default() -> Self {
        let (nvm, restore, inputs, outputs, budget, on_restore) = Default::default();
        let checkpoint = "checkpoint".to_owned();
        Self {
            nvm,
            restore,
            sections: Vec::new(),
            checkpoint,
            mode: Mode::Static,
            inputs,
            outputs,
            budget,
            max_steps: 100_000_000,
            on_restore,
        }
    }
}

/// What an input returns or an output is given. Two are equal if they are logged alike.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    /// Integers are signed, and pointers are addresses.
    pub(crate) fn of((ty, bits): (Type, Bits)) -> Self {
        match () {
            () if ty.is_float() => Self::Real(ty.real(bits)),
            () if ty.is_int() => Self::Integer(ty.signed(bits)),
            () => Self::Integer(bits as i128),
        }
    }

    /// As C converts it.
    pub(crate) fn to(self, ty: Type) -> Bits {
        let (integer, real) = match self {
            Self::Integer(integer) => (integer, integer as f64),
            Self::Real(real) => (real as i128, real),
        };
        match () {
            () if ty.is_float() => ty.rounded(real),
            () if ty.is_bool() => (real != 0.0).into(),
            () => ty.wrap(integer as Bits),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Real(a), Self::Real(b)) => a == b || (a.is_nan() && b.is_nan()),
            _ => false,
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Real(real) => write!(f, "{real:?}"),
        }
    }
}

/// JSON has no infinities and no NaN, so those are strings.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Integer(integer) => serializer.serialize_i128(integer),
            Self::Real(real) if real.is_finite() => serializer.serialize_f64(real),
            Self::Real(_) => serializer.collect_str(self),
        }
    }
}
