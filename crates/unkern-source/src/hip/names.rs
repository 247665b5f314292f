//! The identifiers that HIP output may not use for its own things.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use unkern_ir::{Builtin, Keyword};

use super::intrinsics::Word;
use super::library::is_in_hip;
use super::{Hip, amd, shared};
use crate::backend::Backend;
use crate::c::{is_built_in, is_reserved_by_c};
use crate::names::{is_generated, without_number};

type Words = LazyLock<FxHashSet<&'static str>>;

/// What C++ and HIP add to C's words, and the plain macros of the headers.
const RESERVED: &str = "and and_eq bitand bitor catch char8_t char16_t char32_t class compl concept const_cast consteval \
    constinit co_await co_return co_yield decltype delete dynamic_cast explicit export friend mutable namespace new \
    noexcept not not_eq operator or or_eq private protected public reinterpret_cast requires static_cast template this \
    throw try typeid typename using virtual xor xor_eq main std dim3 warpSize printf errno stdin stdout stderr assert \
    math_errhandling sched_priority BUFSIZ EOF WEOF EDOM ERANGE INFINITY NAN SNAN MAXFLOAT MASK1 MASK2 NZERO";
/// The functions of `math.h` that are ops of their own.
const MATH: [&str; 10] =
    ["fabs", "copysign", "fmin", "fmax", "fma", "ldexp", "rint", "ceil", "floor", "trunc"];
const PREFIXES: &str = "as_bfloat rounded_rt swmmac_ transposed_b update_generic_ HIP_ CUDA_ M_ FP_ HUGE_ CHAR_ SCHAR_ UCHAR_ SHRT_ USHRT_ LONG_ \
    ULONG_ LLONG_ ULLONG_ RAND_ SEEK_ EXIT_ PATH_ NAME_ LINE_ CLOCK_ BYTE_ BIG_ LITTLE_ ICMP_ TEXTURE_ HW_ID_ MAX_INPUT";
/// Other functions and types of the headers, which only a name at file scope must avoid.
const DECLARED: &str = include_str!("declared.txt");
/// What those headers add to a name for its variants.
const SUFFIXES: [&str; 10] =
    ["f", "l", "f32", "f32x", "f64", "f64x", "64", "_l", "_r", "_unlocked"];

fn is_math(name: &str) -> bool {
    MATH.contains(&name) || Builtin::from_name(name).is_some_and(is_in_hip)
}

/// Such as `float4` or `halfx8`.
fn is_vector(name: &str) -> bool {
    let stem = without_number(name);
    let element = stem.strip_suffix('x').unwrap_or(stem);
    let signed = element.strip_prefix('u').unwrap_or(element);
    stem != name
        && ["char", "short", "int", "long", "longlong", "half", "float", "double"].contains(&signed)
}

/// Whether the output may declare a function or an array of this name for some type.
fn is_made_for_type(name: &str) -> bool {
    let Some((stem, ty)) = name.split_once('_') else { return false };
    let scalar = without_number(ty).trim_end_matches('_');
    let is_scalar = |it: &str| is_vector(&[it, "1"].concat());
    let is_geometric = Builtin::from_name(stem).is_some_and(Builtin::is_geometric);
    match stem {
        "shared" => scalar.strip_suffix('s').is_some_and(is_scalar),
        _ if is_geometric => is_scalar(scalar),
        _ => (is_math(stem) || ["load", "store"].contains(&stem)) && is_vector(ty),
    }
}

pub fn is_reserved(name: &str) -> bool {
    static WORDS: Words = LazyLock::new(|| RESERVED.split(' ').collect());
    static STARTS: LazyLock<Vec<&str>> = LazyLock::new(|| PREFIXES.split(' ').collect());
    let is_compound = || {
        STARTS.iter().any(|prefix| name.starts_with(prefix))
            || name == shared::FIXED
            || is_generated(name)
            || is_made_for_type(name)
    };
    WORDS.contains(name)
        || is_reserved_by_c(name)
        || name == amd::SHARED_POINTER
        || Word::from_name(name).is_some()
        || name.strip_prefix("hip").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        || is_math(name)
        || name.strip_suffix('f').is_some_and(is_math)
        || is_vector(name.strip_prefix("make_").unwrap_or(name))
        || name.contains('_') && (is_compound() || Hip::templates().may_define(name))
}

pub fn is_in_headers(name: &str) -> bool {
    static WORDS: Words = LazyLock::new(|| DECLARED.split_whitespace().collect());
    is_built_in(name)
        || name.starts_with("pthread_")
        || WORDS.contains(name)
        || SUFFIXES.iter().filter_map(|it| name.strip_suffix(it)).any(|it| WORDS.contains(it))
        || name.strip_prefix("atomic").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}
