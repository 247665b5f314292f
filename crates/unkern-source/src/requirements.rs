//! Says in words what source needs of its compiler, its launch and the code around it.

use unkern_ir::{Module, Requirement, Space};

/// `wave_size` is that of the kernel, if the source is one.
pub fn explain(requirement: Requirement, module: &Module, wave_size: Option<u32>) -> String {
    explain_with(requirement.flags(), OPENCL_TERMS, requirement, module, wave_size)
}

/// What a language calls a work-item, a work-group, and a work-group for short.
pub(crate) type Terms = [&'static str; 3];
pub(crate) const OPENCL_TERMS: Terms = ["work-item", "work-group", "group"];

/// The same for a language whose compiler meets it by these options.
pub(crate) fn explain_with(
    flags: &[&str],
    [item, work_group, group]: Terms,
    requirement: Requirement,
    module: &Module,
    wave_size: Option<u32>,
) -> String {
    let what = match requirement {
        Requirement::WaveSize => &format!(
            "waves of {} lanes, within which its {item}s share data, as on {}",
            wave_size.unwrap_or(1),
            module.target
        ),
        Requirement::DataLayout => &format!(
            "a little-endian processor with {}-bit pointers",
            module.pointers.pointer(Space::Generic).bits()
        ),
        Requirement::FlushedSingles => "denormal floats flushed to zero",
        Requirement::FlushedDoubles => "denormal halves and doubles flushed to zero",
        Requirement::KeptSingles => "denormal floats kept",
        Requirement::OrdinaryConversions => "no narrow conversion whose result AMD leaves open",
        Requirement::DirectOperands => "a defined type and an aligned address for `src_lds_direct`",
        Requirement::WithinArguments => "no access by the arguments' address that goes past them",
        Requirement::WholeAccesses => "no access that lies across the end of its buffer",
        Requirement::FiniteProducts => "no overflow in a matrix product",
        Requirement::NormalOperands => "no denormal in a minimum, a maximum or an atomic sum",
        Requirement::QuietNans => "no signalling NaN in a clamp or a median",
        Requirement::SuitableImages => "images whose channel types suit the calls on them",
        Requirement::CoarseFilters => {
            "no exact weights in a linear filter, of which GPUs keep 8 bits"
        }
        Requirement::ReadWriteImages => "images that are both read and written",
        Requirement::DepthImages => "depth images",
        Requirement::EqualGroups => &format!("{work_group}s that all have one size"),
        Requirement::GroupSize => {
            let size = module.functions.iter().find_map(|it| it.kernel.as_ref()?.required_size);
            let [x, y, z] = size.unwrap_or([1; 3]);
            &format!("{work_group}s of exactly {x} by {y} by {z} {item}s")
        }
        Requirement::NoOffset => "a launch without a global offset",
        Requirement::SeparateBuffers => "buffers that are the same or do not overlap",
        Requirement::SmallBuffers => "buffers under 4 GiB, and no index that overflows",
        Requirement::NarrowAddresses => {
            "pointers that fit in 48 bits, also as the kernel advances them"
        }
        Requirement::FullWaves => &format!("{work_group}s that fill all their waves"),
        Requirement::DeviceAtomics => {
            "atomics in which neither the host nor another device takes part"
        }
        Requirement::NoRaces => {
            &format!("no race between {item}s, as the binary's lanes run in step")
        }
        Requirement::LenientBarriers => {
            &format!("barriers that only some {item}s may reach, as on an AMD GPU")
        }
        Requirement::SomeoneStays => {
            &format!("a {item} in each {group} that stays for the loops with barriers")
        }
        Requirement::IndicesInRange => "local and private indices within their arrays",
        Requirement::OwnFrames => "no private index that leads into the stack frame of a callee",
        Requirement::ZeroNulls => {
            "local and private null pointers whose bits are zero, which an AMD GPU's are not"
        }
        Requirement::Recursion => "recursion, which OpenCL forbids, and a stack deep enough for it",
        Requirement::DefaultConstants => "the default values of its specialisation constants",
        Requirement::WrappingIntegers => "signed integers that wrap",
        Requirement::LooseAliasing => "pointers of any types that may alias",
        Requirement::StrictFloats => "floats that are rounded at each operation (not on x87)",
        Requirement::Unoptimised => {
            "indices that may lead from one member of a struct into another"
        }
        Requirement::OwnCallers => {
            "the functions that take its structs and vectors, and their callers, to be in this file"
        }
        Requirement::WordCalls => {
            "other files to pass and take values in the words that are declared here"
        }
        Requirement::PlainMemory => {
            "code that is not overwritten, and plain accesses that no device or thread sees"
        }
        Requirement::AnyNan => "NaNs whose bits do not matter once they leave their function",
        Requirement::RoundedEstimates => {
            "no exact last bits from estimates or matrix sums, as a GPU's may differ"
        }
        Requirement::ValidTensors => "tensor descriptors that are valid",
        Requirement::AnyNeighbour => {
            "no particular way for a stochastic rounding, as a GPU's may go to the other neighbour"
        }
        Requirement::ComputedNans => {
            "no particular sign or payload of a computed NaN, as a GPU's may differ"
        }
    };
    match flags {
        [] => what.to_owned(),
        flags => format!("{what}, by {}", flags.join(" ")),
    }
}
