//! Facts about the launch or the compiler that source or a run relies on, and that no text can enforce.

use crate::{Function, Keyword};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requirement {
    /// Work-items share data within waves of the function's size, on the module's processor.
    WaveSize,
    FlushedSingles,
    /// Denormal halves and doubles are zero.
    FlushedDoubles,
    /// Denormal singles are kept, on a processor whose compilers flush them unless told.
    KeptSingles,
    /// No denormal reaches a minimum, a maximum or an atomic sum that keeps it in code that flushes.
    NormalOperands,
    /// No signalling NaN reaches a median, where the hardware would treat it unlike a quiet one.
    QuietNans,
    EqualGroups,
    /// Two buffer arguments are the same buffer, or do not overlap.
    SeparateBuffers,
    /// Two addresses in a buffer are the same if their low 32 bits are.
    SmallBuffers,
    /// Work-items do not rely on the lock-step of a wave where the source has no barrier.
    NoRaces,
    /// A barrier does not wait for the work-items that have ended or gone another way.
    LenientBarriers,
    /// Not all of a group leave early, as they would then run its loops on values that no work-item did.
    SomeoneStays,
    /// No index leaves its local or private array, where the hardware would wrap it, mask the access
    /// or reach another register.
    IndicesInRange,
    /// No specialisation constant is given another value than its default.
    DefaultConstants,
    /// A program's data keeps its layout.
    DataLayout,
    WrappingIntegers,
    LooseAliasing,
    /// Each float operation is rounded by itself, to its own type.
    StrictFloats,
    /// An index may lead from one member of a struct into another.
    Unoptimised,
    /// What calls a program's functions with structs or vectors is decompiled with it.
    OwnCallers,
    /// Calls between the program and other code pass plain words, as on its own processor.
    WordCalls,
    /// Only the program changes its memory, except where an access is volatile, and nothing its code.
    PlainMemory,
    /// Nothing that gets a computed NaN through memory or a call depends on its bits.
    AnyNan,
    /// The last bits of the hardware's estimates, library functions and matrix sums do not matter to a run.
    RoundedEstimates,
    /// Nor do the sign and payload of a NaN that it has computed.
    ComputedNans,
}

impl Keyword for Requirement {
    const ALL: &[Self] = &[
        Self::WaveSize,
        Self::FlushedSingles,
        Self::FlushedDoubles,
        Self::KeptSingles,
        Self::NormalOperands,
        Self::QuietNans,
        Self::EqualGroups,
        Self::SeparateBuffers,
        Self::SmallBuffers,
        Self::NoRaces,
        Self::LenientBarriers,
        Self::SomeoneStays,
        Self::IndicesInRange,
        Self::DefaultConstants,
        Self::DataLayout,
        Self::WrappingIntegers,
        Self::LooseAliasing,
        Self::StrictFloats,
        Self::Unoptimised,
        Self::OwnCallers,
        Self::WordCalls,
        Self::PlainMemory,
        Self::AnyNan,
        Self::RoundedEstimates,
        Self::ComputedNans,
    ];

    fn name(self) -> &'static str {
        [
            "wave_size",
            "flushed_singles",
            "flushed_doubles",
            "kept_singles",
            "normal_operands",
            "quiet_nans",
            "equal_groups",
            "separate_buffers",
            "small_buffers",
            "no_races",
            "lenient_barriers",
            "someone_stays",
            "indices_in_range",
            "default_constants",
            "data_layout",
            "wrapping_integers",
            "loose_aliasing",
            "strict_floats",
            "unoptimised",
            "own_callers",
            "word_calls",
            "plain_memory",
            "any_nan",
            "rounded_estimates",
            "computed_nans",
        ][self as usize]
    }
}

impl Requirement {
    /// The options by which clang meets it. Those that start with `-cl-` serve any OpenCL compiler.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::FlushedSingles => &["-cl-denorms-are-zero"],
            Self::FlushedDoubles => &["-Xclang", "-fdenormal-fp-math=preserve-sign"],
            Self::KeptSingles => &["-Xclang", "-fdenormal-fp-math-f32=ieee"],
            Self::WrappingIntegers => &["-fwrapv"],
            Self::LooseAliasing => &["-fno-strict-aliasing"],
            Self::StrictFloats => &["-ffp-contract=off"],
            Self::Unoptimised => &["-O0"],
            _ => &[],
        }
    }
}

impl Function {
    /// Records that a kernel now behaves as its input only where the requirement is met.
    pub fn require(&mut self, requirement: Requirement) {
        if let Some(kernel) = &mut self.kernel {
            kernel.requires.insert(requirement);
        }
    }
}
