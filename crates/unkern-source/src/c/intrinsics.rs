//! The functions, constants and types that only C output has, and their names.

use std::fmt;

use unkern_ir::{AtomicOp, Keyword, keywords};

use crate::tree::{CType, Math, Scalar};

keywords! {
    /// One that has a single name, and that the compiler or its own headers give.
    pub enum Word {
        Alloca = "__builtin_alloca",
        CompareSwap = "__sync_val_compare_and_swap",
        Exchange = "__atomic_exchange_n",
        Fence = "__atomic_thread_fence",
        PowiDouble = "__builtin_powi",
        PowiFloat = "__builtin_powif",
        Sequential = "__ATOMIC_SEQ_CST",
        Trap = "__builtin_trap",
        VaList = "va_list",
        VaStart = "va_start",
    }
}

/// A function of the standard library.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Standard {
    /// Under its name without a suffix, which is for a `double` or for any type.
    Math(Math),
    FloatMath(Math),
    Memmove,
    Memset,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    Word(Word),
    Library(Standard),
    /// The compiler's name for the same, which needs no declaration.
    BuiltIn(Standard),
    Fetch(AtomicOp),
    /// The output defines these itself.
    UpdateLoop(AtomicOp, Scalar),
    /// The struct in which a function returns several values.
    Results(Vec<CType>),
    /// A struct that is passed by value.
    Bytes {
        bytes: u32,
        align: u32,
    },
}

impl From<Word> for Intrinsic {
    fn from(word: Word) -> Self {
        Self::Word(word)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Math(function) => f.write_str(function.stem()),
            Self::FloatMath(function) => write!(f, "{}f", function.stem()),
            Self::Memmove => f.write_str("memmove"),
            Self::Memset => f.write_str("memset"),
        }
    }
}

impl fmt::Display for Intrinsic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Word(word) => f.write_str(word.name()),
            Self::Library(function) => function.fmt(f),
            Self::BuiltIn(function) => write!(f, "__builtin_{function}"),
            Self::Fetch(operation) => write!(f, "__atomic_fetch_{}", operation.name()),
            Self::UpdateLoop(operation, ty) => write!(f, "update_global_{}_{ty}", operation.name()),
            Self::Bytes { bytes, align } => write!(f, "Bytes_{bytes}_{align}"),
            Self::Results(types) => {
                f.write_str("Results")?;
                types.chunk_by(|a, b| a == b).try_for_each(|run| {
                    let word = if let CType::Scalar(it) = run[0] {
                        it.computed().short_name()
                    } else {
                        "pointer"
                    };
                    if run.len() > 1 {
                        write!(f, "_{word}x{}", run.len())
                    } else {
                        write!(f, "_{word}")
                    }
                })
            }
        }
    }
}
