//! Facts about the launch or the compiler that source or a run relies on, and that no text can enforce.

use crate::{Function, keywords};

keywords! {
    pub enum Requirement {
        /// Work-items share data within waves of the function's size, on the module's processor.
        WaveSize = "wave_size",
        FlushedSingles = "flushed_singles",
        /// Denormal halves and doubles are zero.
        FlushedDoubles = "flushed_doubles",
        /// Denormal singles are kept, on a processor whose compilers flush them unless told.
        KeptSingles = "kept_singles",
        /// No denormal reaches a minimum, a maximum or an atomic sum that keeps it in code that flushes.
        NormalOperands = "normal_operands",
        /// No signalling NaN reaches a median, where the hardware would treat it unlike a quiet one.
        QuietNans = "quiet_nans",
        /// No conversion to or from a narrow float meets a value for which AMD documents no result.
        OrdinaryConversions = "ordinary_conversions",
        /// No matrix product overflows, where the mode would make it saturate.
        FiniteProducts = "finite_products",
        /// No access of several dwords lies partly within its buffer.
        WholeAccesses = "whole_accesses",
        /// No tensor descriptor is of a reserved kind, skips a dimension or lists too many rows.
        ValidTensors = "valid_tensors",
        /// Where an operand comes straight from local memory, `m0` has an aligned address and a known type.
        DirectOperands = "direct_operands",
        /// What is reached by the address of the arguments, left over in a register, lies within them.
        WithinArguments = "within_arguments",
        /// Each image has channels of the class that source reads or writes, which the input does not say.
        SuitableImages = "suitable_images",
        /// An image may be both read and written, as OpenCL C 2.0 allows.
        ReadWriteImages = "read_write_images",
        /// An image may hold depths, as OpenCL C 2.0 and `cl_khr_depth_images` allow.
        DepthImages = "depth_images",
        EqualGroups = "equal_groups",
        /// Each group has the kernel's required size, in a language that has no attribute for it.
        GroupSize = "group_size",
        /// Global ids count from zero. The input itself takes no notice of a launch's offset.
        NoOffset = "no_offset",
        /// Two buffer arguments are the same buffer, or do not overlap.
        SeparateBuffers = "separate_buffers",
        /// Two addresses in a buffer are the same if their low 32 bits are.
        SmallBuffers = "small_buffers",
        /// A pointer whose top 16 bits the code clears, or uses as those of a buffer descriptor, has
        /// none of them set. Nor does a sum that moves it set one.
        NarrowAddresses = "narrow_addresses",
        /// The size of each group is a multiple of the wave's, as the code switches all lanes on.
        FullWaves = "full_waves",
        /// Neither the host nor another device takes part in its atomics, though those of the input allow it.
        DeviceAtomics = "device_atomics",
        /// Work-items do not rely on the lock-step of a wave where the source has no barrier.
        NoRaces = "no_races",
        /// A barrier does not wait for the work-items that have ended or gone another way.
        LenientBarriers = "lenient_barriers",
        /// Not all of a group leave early, as they would then run its loops on values that no work-item did.
        SomeoneStays = "someone_stays",
        /// No index leaves its local or private array, where the hardware would wrap it, mask the access
        /// or reach another register.
        IndicesInRange = "indices_in_range",
        /// No computed private address reaches the frame of a callee that computes none, even in its own callees.
        OwnFrames = "own_frames",
        /// The null pointers to local and private memory have no bit set, as they have none in the IR.
        ZeroNulls = "zero_nulls",
        /// The compiler accepts a function that calls itself, and the stack is deep enough.
        Recursion = "recursion",
        /// No specialisation constant is given another value than its default.
        DefaultConstants = "default_constants",
        /// A program's data keeps its layout.
        DataLayout = "data_layout",
        WrappingIntegers = "wrapping_integers",
        LooseAliasing = "loose_aliasing",
        /// Each float operation is rounded by itself, to its own type.
        StrictFloats = "strict_floats",
        /// An index may lead from one member of a struct into another.
        Unoptimised = "unoptimised",
        /// What calls a program's functions with structs or vectors is decompiled with it.
        OwnCallers = "own_callers",
        /// Calls between the program and other code pass plain words, as on its own processor.
        WordCalls = "word_calls",
        /// Only the program changes its memory, except where an access is volatile, and nothing its code.
        PlainMemory = "plain_memory",
        /// Nothing that gets a computed NaN through memory or a call depends on its bits.
        AnyNan = "any_nan",
        /// The last bits of the hardware's estimates and matrix sums do not matter to a run.
        RoundedEstimates = "rounded_estimates",
        /// Nor do the sign and payload of a NaN that it has computed.
        ComputedNans = "computed_nans",
        /// Nor does the precision of a linear filter's weights.
        CoarseFilters = "coarse_filters",
        /// Nor does the way that a stochastic rounding goes for its seed.
        AnyNeighbour = "any_neighbour",
    }
}

impl Requirement {
    /// The options by which clang meets it. Those that start with `-cl-` serve any OpenCL compiler.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::FlushedSingles => &["-cl-denorms-are-zero"],
            Self::FlushedDoubles => &["-Xclang", "-fdenormal-fp-math=preserve-sign"],
            Self::KeptSingles => &["-Xclang", "-fdenormal-fp-math-f32=ieee"],
            // Otherwise it takes OpenCL's word that there is none, and reserves a single frame.
            Self::Recursion => &["-mllvm", "-force-remove-attribute=norecurse"],
            Self::ReadWriteImages => &["-cl-std=CL2.0"],
            // For AMD GPUs, it declares their functions only then.
            Self::DepthImages => &["-Dcl_khr_depth_images"],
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
