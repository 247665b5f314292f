//! The identifiers that C output may not use for its own things.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use unkern_ir::{Function, Linkage, Module};

use super::C;
use crate::backend::Backend;
use crate::names::{Names, is_generated, is_identifier_letter};
use crate::tree::Name;

const RESERVED: &str = "auto break case const continue default do double else enum extern float for goto if inline int \
    register restrict return signed sizeof static struct switch typedef union unsigned void volatile while asm typeof \
    bool true false alignas alignof constexpr nullptr static_assert thread_local NULL offsetof size_t ptrdiff_t wchar_t \
    max_align_t va_list va_start va_arg va_copy va_end linux unix i386 SIZE_MAX char uchar short ushort uint long ulong \
    int128 uint128 LONG_MIN isnan isinf isfinite isunordered islessgreater";

type Words = LazyLock<FxHashSet<&'static str>>;

pub fn is_reserved(name: &str) -> bool {
    is_reserved_by_c(name)
        || ["Results_", "Bytes_"].iter().any(|stem| name.starts_with(stem))
        || is_generated(name)
        || C::templates().may_define(name)
}

/// By the language or its freestanding headers.
pub fn is_reserved_by_c(name: &str) -> bool {
    static WORDS: Words = LazyLock::new(|| RESERVED.split(' ').collect());
    let is_of_stdint = |stem: &str, ends: &[&str]| {
        name.starts_with(stem) && ends.iter().any(|end| name.ends_with(end))
    };
    WORDS.contains(name)
        || name
            .strip_prefix('_')
            .is_some_and(|rest| rest.starts_with(|it: char| it == '_' || it.is_uppercase()))
        || ["int", "uint"].iter().any(|stem| is_of_stdint(stem, &["_t"]))
        || ["INT", "UINT", "PTRDIFF", "WCHAR", "WINT", "SIG_ATOMIC"]
            .iter()
            .any(|stem| is_of_stdint(stem, &["_MAX", "_MIN", "_C"]))
}

/// As [`Names::claim`], for a symbol that others know. It may belong to the implementation.
pub fn claim_symbol(names: &mut Names, wanted: &str) -> Name {
    let is_free = wanted.starts_with('_')
        && wanted.chars().all(is_identifier_letter)
        && !wanted.ends_with("__")
        && !wanted.starts_with("__builtin_");
    is_free.then(|| names.take(wanted)).flatten().unwrap_or_else(|| names.claim(wanted))
}

/// The functions of the library whose meaning compilers take for granted, but for those below.
const BUILT_IN: &str = "_Exit _exit abort abs aligned_alloc alloca bcmp bcopy bzero calloc dcgettext dgettext execl execle \
    execlp execv execve execvp exit feclearexcept fegetenv fegetexceptflag fegetround feholdexcept feraiseexcept fesetenv \
    fesetexceptflag fesetround fetestexcept feupdateenv ffs ffsimax ffsl ffsll fork fprintf fputc fputs free fscanf fwrite \
    gettext imaxabs index isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper \
    iswalnum iswalpha iswblank iswcntrl iswdigit iswgraph iswlower iswprint iswpunct iswspace iswupper iswxdigit isxdigit \
    labs llabs malloc memchr memcmp memcpy memmove mempcpy memset posix_memalign printf putc putchar puts realloc rindex \
    scanf snprintf sprintf sscanf stpcpy stpncpy strcasecmp strcat strchr strcmp strcpy strcspn strdup strfmon strftime \
    strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn strstr toascii tolower toupper \
    towlower towupper vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf";
/// Each of these also comes with a suffix for its type.
const BUILT_IN_MATH: &str = "acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin casinh catan catanh cbrt \
    ccos ccosh ceil cexp cimag clog clog10 conj copysign cos cosh cpow cproj creal csin csinh csqrt ctan ctanh drem erf \
    erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan j0 j1 jn ldexp \
    lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow pow10 \
    remainder remquo rint round roundeven scalb scalbln scalbn signbit significand sin sincos sinh sqrt tan tanh tgamma \
    trunc y0 y1 yn";

pub fn is_built_in(name: &str) -> bool {
    static PLAIN: Words = LazyLock::new(|| BUILT_IN.split(' ').collect());
    static MATH: Words = LazyLock::new(|| BUILT_IN_MATH.split(' ').collect());
    let name = name.strip_prefix("__").and_then(|it| it.strip_suffix("_chk")).unwrap_or(name);
    let name = name.strip_suffix("_unlocked").or(name.strip_suffix("_r")).unwrap_or(name);
    let suffixes = ["", "f", "l", "f16", "f32", "f32x", "f64", "f64x", "f128"];
    PLAIN.contains(name)
        || suffixes.iter().filter_map(|it| name.strip_suffix(it)).any(|it| MATH.contains(it))
}

fn is_own(function: &Function) -> bool {
    function.linkage != Linkage::Imported || function.binding.alias_of.is_some()
}

/// Whether a call that a compiler makes up, as of `puts` for `printf`, may get to the program's own code.
pub fn replaces_library(module: &Module) -> bool {
    let mut seen = module.functions.iter().filter(|it| it.linkage != Linkage::Internal);
    seen.any(|it| is_own(it) && is_built_in(&it.name))
}

/// An identifier for a function, where a compiler must not take it for its own built-in one.
pub fn disguise(function: &Function, replaces_library: bool) -> Option<String> {
    let prefix = if is_own(function) { "own" } else { replaces_library.then_some("library")? };
    is_built_in(&function.name).then(|| format!("{prefix}_{}", function.name))
}
