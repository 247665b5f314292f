//! The identifiers that C output may not use for its own things.

use crate::write::dialect::is_respelled;
use crate::write::{Dialect, helpers};

const RESERVED: &str = "auto break case const continue default do double else enum extern float for goto if inline int \
    register restrict return signed sizeof static struct switch typedef union unsigned void volatile while asm typeof \
    bool true false alignas alignof constexpr nullptr static_assert thread_local NULL offsetof size_t ptrdiff_t wchar_t \
    max_align_t va_list va_start va_arg va_copy va_end linux unix i386 SIZE_MAX";

/// Whether a name is taken, even for a symbol that others know by it.
pub fn is_reserved(name: &str) -> bool {
    let is_of_stdint = |stem: &str, ends: &[&str]| {
        name.starts_with(stem) && ends.iter().any(|end| name.ends_with(end))
    };
    RESERVED.split_ascii_whitespace().any(|word| word == name)
        || is_respelled(name)
        || ["int", "uint"].iter().any(|stem| is_of_stdint(stem, &["_t"]))
        || ["INT", "UINT", "PTRDIFF", "WCHAR", "WINT", "SIG_ATOMIC"]
            .iter()
            .any(|stem| is_of_stdint(stem, &["_MAX", "_MIN", "_C"]))
        || ["Results_", "Bytes_"].iter().any(|stem| name.starts_with(stem))
        || helpers::is_helper(name, Dialect::C)
}
