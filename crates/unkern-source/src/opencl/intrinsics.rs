//! The functions and constants that only OpenCL C output has, and their names.

use std::fmt;

use unkern_ir::{Flavour, Keyword, Query, Rounding, Space, keywords};

use super::atomics::AtomicFunction;
use super::images::ImageWord;
use crate::kernel::KernelIntrinsic;
use crate::tree::{Helper, Math, Scalar, rounding_suffix};

keywords! {
    /// One that has a single name.
    pub enum Word {
        AllFences = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE | CLK_IMAGE_MEM_FENCE",
        Barrier = "barrier",
        BothFences = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE",
        GlobalFence = "CLK_GLOBAL_MEM_FENCE",
        ImageFence = "atomic_work_item_fence",
        ImageOrder = "CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item",
        LoadHalf = "vload_half",
        LocalFence = "CLK_LOCAL_MEM_FENCE",
        MemFence = "mem_fence",
        StoreHalf = "vstore_half",
        TotalOrder = "__ATOMIC_SEQ_CST",
        Trap = "__builtin_trap",
        Upsample = "upsample",
        WideFence = "__atomic_thread_fence",
    }
}

keywords! {
    pub enum Pragma {
        Halves = "EXTENSION cl_khr_fp16 : enable",
        LongAtomics = "EXTENSION cl_khr_int64_base_atomics : enable",
        MoreLongAtomics = "EXTENSION cl_khr_int64_extended_atomics : enable",
        NoContraction = "FP_CONTRACT OFF",
        VolumeWrites = "EXTENSION cl_khr_3d_image_writes : enable",
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    Word(Word),
    Kernel(KernelIntrinsic),
    Image(ImageWord),
    Math(Math, Flavour),
    /// The built-in function that other languages need this helper for.
    Integer(Helper),
    Query(Query),
    Saturate(Scalar),
    Round(Scalar, Rounding),
    /// From this many halves.
    ToFloats(u32),
    /// These two move a vector of this many elements through a pointer to scalars.
    LoadRow(usize),
    StoreRow(usize),
    /// On a word of this type.
    Atomic(AtomicFunction, Scalar),
    /// The output defines these itself.
    Fill(Space),
    Buffer {
        is_store: bool,
        element: Scalar,
        lanes: u32,
    },
    Copy([Space; 2]),
    /// With the bytes of an element.
    GroupCopy([Space; 2], u32),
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
            Self::Image(word) => word.fmt(f),
            Self::Math(function, Flavour::Plain | Flavour::Signed) => f.write_str(function.stem()),
            Self::Math(function, flavour) => write!(f, "{}_{}", flavour.name(), function.stem()),
            Self::Integer(function) => f.write_str(function.name()),
            Self::Query(what) => write!(f, "get_{}", what.name()),
            Self::Saturate(to) => write!(f, "convert_{to}_sat"),
            Self::Round(to, rounding) => write!(f, "convert_{to}_{}", rounding_suffix(rounding)),
            Self::ToFloats(1) => f.write_str("convert_float"),
            Self::ToFloats(lanes) => write!(f, "convert_float{lanes}"),
            Self::LoadRow(lanes) => write!(f, "vload{lanes}"),
            Self::StoreRow(lanes) => write!(f, "vstore{lanes}"),
            Self::Atomic(function, word) if word.bits() == 32 => {
                write!(f, "atomic_{}", function.name())
            }
            Self::Atomic(function, _) => write!(f, "atom_{}", function.name()),
            Self::Buffer { is_store, element, lanes } => {
                write!(f, "buffer_{}_{element}", if is_store { "store" } else { "load" })?;
                if lanes > 1 { write!(f, "{lanes}") } else { Ok(()) }
            }
            Self::Fill(to) => write!(f, "memory_fill_{}", to.name()),
            Self::Copy([to, from]) => write!(f, "memory_copy_{}_{}", to.name(), from.name()),
            Self::GroupCopy([to, from], bytes) => {
                write!(f, "memory_share_{}", Scalar::Unsigned(8 * bytes.min(8)))?;
                (bytes > 8).then(|| write!(f, "{}", bytes / 8)).transpose()?;
                write!(f, "_{}_{}", to.name(), from.name())
            }
        }
    }
}
