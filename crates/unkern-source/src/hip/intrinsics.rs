//! The functions, constants and types that only HIP output has, and their names.

use std::fmt;

use unkern_ir::{Keyword, keywords};

use crate::kernel::KernelIntrinsic;
use crate::tree::{Math, Name};

keywords! {
    /// One that has a single name.
    pub enum Word {
        AtomicAdd = "atomicAdd",
        AtomicAnd = "atomicAnd",
        AtomicCas = "atomicCAS",
        AtomicExch = "atomicExch",
        AtomicMax = "atomicMax",
        AtomicMin = "atomicMin",
        AtomicOr = "atomicOr",
        AtomicSub = "atomicSub",
        AtomicXor = "atomicXor",
        BlockDim = "blockDim",
        BlockFence = "__threadfence_block",
        BlockIdx = "blockIdx",
        Clz = "__clz",
        Clz64 = "__clzll",
        GridDim = "gridDim",
        Max = "max",
        Memmove = "__builtin_memmove",
        Memset = "__builtin_memset",
        Min = "min",
        MulHigh = "__mulhi",
        MulHigh64 = "__mul64hi",
        Popcount = "__popc",
        Popcount64 = "__popcll",
        Reverse = "__brev",
        Reverse64 = "__brevll",
        SyncThreads = "__syncthreads",
        SystemFence = "__threadfence_system",
        ThreadFence = "__threadfence",
        ThreadIdx = "threadIdx",
        Trap = "__builtin_trap",
        UmulHigh = "__umulhi",
        UmulHigh64 = "__umul64hi",
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    Word(Word),
    Kernel(KernelIntrinsic),
    /// One dimension of `threadIdx` or its kin.
    Coordinate(Word, u32),
    /// For a `float` or a `double`.
    Math {
        function: Math,
        is_double: bool,
    },
    /// One whose name is put together, mostly from the types that it is for.
    Named(Name),
}

impl Intrinsic {
    pub fn named(name: impl Into<Name>) -> Self {
        Self::Named(name.into())
    }
}

impl From<Word> for Intrinsic {
    fn from(word: Word) -> Self {
        Self::Word(word)
    }
}

impl From<KernelIntrinsic> for Intrinsic {
    fn from(builtin: KernelIntrinsic) -> Self {
        Self::Kernel(builtin)
    }
}

impl fmt::Display for Intrinsic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Word(word) => f.write_str(word.name()),
            Self::Kernel(ref builtin) => builtin.fmt(f),
            Self::Coordinate(word, dimension) => {
                write!(f, "{}.{}", word.name(), ["x", "y", "z"][dimension as usize])
            }
            Self::Math { function, is_double } => {
                // The tests of a class are overloaded.
                let has_suffix = !is_double && !function.stem().starts_with("is");
                write!(f, "{}{}", function.stem(), if has_suffix { "f" } else { "" })
            }
            Self::Named(ref name) => f.write_str(name),
        }
    }
}
