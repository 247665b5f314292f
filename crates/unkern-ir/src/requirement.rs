//! Facts about the launch or the compiler that source relies on, and that no text can enforce.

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
    EqualGroups,
    /// Two buffer arguments are the same buffer, or do not overlap.
    SeparateBuffers,
    /// Work-items do not rely on the lock-step of a wave where the source has no barrier.
    NoRaces,
    /// Local and private addresses wrap at 32 bits, or no index makes them.
    NarrowPointers,
}

impl Keyword for Requirement {
    const ALL: &[Self] = &[
        Self::WaveSize,
        Self::FlushedSingles,
        Self::FlushedDoubles,
        Self::KeptSingles,
        Self::EqualGroups,
        Self::SeparateBuffers,
        Self::NoRaces,
        Self::NarrowPointers,
    ];

    fn name(self) -> &'static str {
        [
            "wave_size",
            "flushed_singles",
            "flushed_doubles",
            "kept_singles",
            "equal_groups",
            "separate_buffers",
            "no_races",
            "narrow_pointers",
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
