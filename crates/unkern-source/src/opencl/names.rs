//! The identifiers that OpenCL C output may not use for its own things.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use unkern_ir::{Builtin, Keyword};

use super::OpenCl;
use super::atomics::AtomicFunction;
use crate::backend::Backend;
use crate::names::{is_generated, without_number};

/// Keywords, types, macros, and the functions that the output calls.
const RESERVED: &str = "auto break case const continue default do else enum extern for goto if inline \
    register restrict return signed sizeof static struct switch typedef union unsigned void volatile \
    while asm typeof true false global local constant private generic kernel pipe read_only write_only \
    read_write size_t ptrdiff_t intptr_t uintptr_t sampler_t event_t queue_t vec_step main NULL NAN \
    INFINITY MAXFLOAT abs add_sat sub_sat atomic_work_item_fence barrier bitselect ceil clamp clz copysign exp10 log10 cos cospi exp exp2 fabs floor \
    fma fmax fmin frexp isfinite isinf isnan isnormal isordered isunordered islessgreater ldexp log log2 \
    max min mem_fence mul_hi pow popcount printf rint rotate rsqrt signbit sin sinpi sqrt tanh trunc upsample";
const SCALARS: [&str; 13] = [
    "bool", "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float",
    "double", "quad",
];
const PREFIXES: &str = "__ as_char as_uchar as_short as_ushort as_int as_uint as_long as_ulong as_float \
    as_double as_bfloat transposed_b swmmac_ convert_ get_enqueued_ get_global_ get_local_ get_group_ get_num_ get_work_ CLK_ CL_ cl_ FLT_ DBL_";

static STARTS: LazyLock<Vec<&str>> = LazyLock::new(|| PREFIXES.split(' ').collect());
static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());

/// The built-in functions that the output never calls, and that the IR has no op for.
const OTHER_BUILTINS: &str = "abs_diff all any async_work_group_copy cross degrees distance dot fdim fmod fract hadd \
    isequal isgreater isless length mad mad24 mad_hi mad_sat mix modf mul24 nan normalize prefetch radians remquo \
    rhadd round select shuffle shuffle2 sign sincos smoothstep step wait_group_events";

pub fn is_builtin(name: &str) -> bool {
    let plain =
        ["native_", "half_", "fast_"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    Builtin::from_name(plain).is_some() || OTHER_BUILTINS.split(' ').any(|it| it == plain)
}

pub fn is_reserved(name: &str) -> bool {
    let stem = without_number(name);
    let is_compound = || {
        let atomic = name.strip_prefix("atomic_").or(name.strip_prefix("atom_"));
        atomic.and_then(AtomicFunction::from_name).is_some()
            || STARTS.iter().any(|prefix| name.starts_with(prefix))
            || is_generated(name)
            || super::images::is_reserved(name)
            || OpenCl::templates().may_define(name)
    };
    WORDS.contains(name)
        || SCALARS.contains(&stem)
        || ["vload", "vstore", "vload_half", "vstore_half"].contains(&stem)
        || name.contains('_') && is_compound()
}
