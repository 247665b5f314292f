//! What is known about routines by their names: the compiler's runtime, and the C library.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use unkern_ir::{Op, Type};

use crate::semantics::code::POINTER;

/// The library function that a routine is, under its usual name.
pub(crate) fn plain_name(name: &str) -> &str {
    if name.starts_with("__hexagon_memcpy_likely_aligned") { "memcpy" } else { name }
}

/// The operator that a routine of the compiler's runtime computes.
pub(crate) fn operator(name: &str) -> Option<(Op, Type)> {
    let own = name.strip_prefix("__hexagon_")?.strip_suffix(['2', '3'])?;
    let (stem, mode) = own.split_at_checked(own.len().checked_sub(2)?)?;
    let types = [("si", Type::I32), ("di", Type::I64), ("sf", Type::F32), ("df", Type::F64)];
    let ty = types.iter().find(|it| it.0 == mode)?.1;
    let ops: &[(&str, Op)] = match ty.is_float() {
        true => &[
            ("div", Op::Fdiv),
            ("add", Op::Fadd),
            ("sub", Op::Fsub),
            ("mul", Op::Fmul),
            ("sqrt", Op::Sqrt),
        ],
        false => &[("div", Op::Sdiv), ("udiv", Op::Udiv), ("mod", Op::Srem), ("umod", Op::Urem)],
    };
    ops.iter().find(|it| it.0 == stem).map(|it| (it.1, ty))
}

/// What a routine does that saves or restores the registers which a callee must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spill {
    Save,
    /// Ends its caller's frame, and returns from its caller.
    Return,
    /// Ends its caller's frame, and returns to its caller.
    Leave,
}

/// Also gives the last of the registers.
pub(crate) fn spill(name: &str) -> Option<(Spill, u8)> {
    let (kind, rest) = name.strip_prefix("__")?.split_once("_r16_through_r")?;
    let (last, tail) = rest.split_at_checked(2)?;
    let kind = match (kind, tail) {
        ("save", "" | "_stkchk") => Spill::Save,
        ("restore", "_and_deallocframe") => Spill::Return,
        ("restore", "_and_deallocframe_before_tailcall") => Spill::Leave,
        _ => return None,
    };
    Some((kind, last.parse().ok().filter(|it| (17..28).contains(it))?))
}

/// Whether a name is that of a helper, which stands for an instruction that C lacks.
pub(crate) fn is_helper(name: &str) -> bool {
    name.starts_with("Q6_")
}

pub(crate) fn is_float_helper(name: &str) -> bool {
    let operation = name.split('_').skip(2).find(|&it| it != "convert");
    is_helper(name) && operation.is_some_and(|it| it.starts_with("sf") || it.starts_with("df"))
}

/// Functions of C's library that have no prototype here, and return no plain word.
const RETURN_OTHERWISE: &str =
    "div ldiv lldiv imaxdiv mallinfo inet_makeaddr difftime strtold wcstold";

/// Why the source of a call to an import may not do what the call does.
pub(crate) fn hazard(name: &str) -> Option<&'static str> {
    let plain = name.trim_start_matches('_').trim_start_matches("isoc99_");
    match plain {
        "setjmp" | "sigsetjmp" | "vfork" | "getcontext" => Some("returns twice"),
        _ if RETURN_OTHERWISE.split_ascii_whitespace().any(|it| it == name) => {
            Some("returns a struct or a float, whose type varies with the C library")
        }
        _ => plain
            .strip_prefix('v')
            .filter(|it| takes_format(it) || it.ends_with("scanf"))
            .map(|_| "takes a `va_list`, which has another layout on other processors"),
    }
}

pub(crate) fn takes_format(name: &str) -> bool {
    name.ends_with("printf") || name == "syslog"
}

/// Whether plain words are known not to serve for a call of an import.
pub(crate) fn needs_types(name: &str) -> bool {
    let is_typed = |it: Prototype| {
        it.is_variadic
            || it.parameters.iter().chain(&it.result).any(|ty| ty.is_float() || ty.bits() == 64)
    };
    hazard(name).is_some() || prototype(name).is_some_and(is_typed)
}

/// How a function of C's library is declared.
#[derive(Clone, Debug)]
pub(crate) struct Prototype {
    pub parameters: Vec<Type>,
    pub result: Option<Type>,
    pub is_variadic: bool,
    pub never_returns: bool,
}

/// The result and the parameters of some functions. The letters stand for `int`, a pointer,
/// `long long`, `float`, `double`, `void`, no return, and more arguments.
const PROTOTYPES: &[(&str, &str)] = &[
    ("i:", "getchar rand clock"),
    (
        "i:i",
        "putchar abs labs toupper tolower isalpha isdigit isspace isalnum isupper islower isprint close",
    ),
    ("i:p", "puts strlen atoi atol fflush fclose fgetc getc feof ferror"),
    ("i:ip", "fputc putc"),
    ("i:pp", "strcmp strcasecmp fputs strspn strcspn"),
    ("i:pi", "strnlen"),
    ("i:ppi", "memcmp bcmp strncmp strncasecmp strtol strtoul"),
    ("i:ipi", "read write"),
    ("i:piip", "fread fwrite"),
    ("i:p.", "printf scanf"),
    ("i:pp.", "sprintf fprintf sscanf fscanf asprintf"),
    ("i:ip.", "dprintf"),
    ("v:ip.", "syslog"),
    ("i:pip.", "snprintf"),
    ("p:", "__errno_location"),
    ("p:i", "malloc strerror"),
    ("p:p", "strdup getenv"),
    ("p:ii", "calloc memalign aligned_alloc"),
    ("p:pi", "realloc strchr strrchr"),
    ("p:pp", "strcpy strcat strstr fopen"),
    ("p:pii", "memset memchr"),
    ("p:ppi", "memcpy memmove strncpy strncat"),
    ("p:pip", "fgets"),
    ("l:l", "llabs"),
    ("l:ppi", "strtoll strtoull"),
    (
        "f:f",
        "sqrtf sinf cosf tanf asinf acosf atanf tanhf expf exp2f logf log2f log10f floorf ceilf roundf truncf rintf fabsf",
    ),
    (
        "f:f",
        "sinhf coshf asinhf acoshf atanhf cbrtf expm1f log1pf logbf erff erfcf lgammaf tgammaf nearbyintf",
    ),
    ("f:ff", "powf fmodf atan2f hypotf fminf fmaxf fdimf copysignf remainderf nextafterf"),
    ("f:fp", "frexpf modff"),
    ("f:pp", "strtof"),
    ("f:p", "nanf"),
    ("f:f", "exp10f j0f j1f y0f y1f"),
    ("d:d", "exp10 j0 j1 y0 y1"),
    ("i:f", "lroundf lrintf ilogbf"),
    ("l:f", "llroundf llrintf"),
    ("v:fpp", "sincosf"),
    ("f:fff", "fmaf"),
    ("f:fi", "ldexpf scalbnf"),
    (
        "d:d",
        "sqrt sin cos tan asin acos atan tanh exp exp2 log log2 log10 floor ceil round trunc rint fabs",
    ),
    ("d:d", "sinh cosh asinh acosh atanh cbrt expm1 log1p logb erf erfc lgamma tgamma nearbyint"),
    ("d:dd", "pow fmod atan2 hypot fmin fmax fdim copysign remainder nextafter"),
    ("d:dp", "frexp modf"),
    ("d:", "drand48"),
    ("i:d", "lround lrint ilogb"),
    ("l:d", "llround llrint"),
    ("l:p", "atoll"),
    ("v:dpp", "sincos"),
    ("d:ddd", "fma"),
    ("d:di", "ldexp scalbn"),
    ("d:p", "atof nan erand48"),
    ("d:pp", "strtod"),
    ("v:i", "srand"),
    ("v:p", "free perror"),
    ("n:", "abort __stack_chk_fail"),
    ("n:i", "exit _exit _Exit"),
    ("n:ppip", "__assert_fail"),
];

pub(crate) fn prototype(name: &str) -> Option<Prototype> {
    static BY_NAME: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| {
        PROTOTYPES.iter().flat_map(|it| it.1.split(' ').map(|name| (name, it.0))).collect()
    });
    if let Some((op, ty)) = operator(name) {
        return Some(operator_prototype(op, ty));
    }
    let (result, parameters) = BY_NAME.get(plain_name(name))?.split_once(':')?;
    let ty =
        |letter| Some([Type::I32, POINTER, Type::I64, Type::F32, Type::F64]["iplfd".find(letter)?]);
    Some(Prototype {
        parameters: parameters.chars().filter_map(ty).collect(),
        result: result.chars().find_map(ty),
        is_variadic: parameters.ends_with('.'),
        never_returns: result == "n",
    })
}

/// What is known of a function that a file defines. Only its result counts.
pub(crate) fn own_prototype(name: &str) -> Option<Prototype> {
    prototype(if name == "main" { "rand" } else { name })
}

pub(crate) fn operator_prototype(op: Op, ty: Type) -> Prototype {
    let parameters = vec![ty; if op == Op::Sqrt { 1 } else { 2 }];
    Prototype { parameters, result: Some(ty), is_variadic: false, never_returns: false }
}

/// Whether a function of the library returns its first argument.
pub(crate) fn gives_first(name: &str) -> bool {
    matches!(name, "memcpy" | "memmove" | "memset" | "strcpy" | "strcat" | "strncpy" | "strncat")
}

impl Prototype {
    /// The first register of each parameter, and its type.
    pub fn places(&self) -> impl Iterator<Item = (u8, Type)> {
        self.parameters.iter().scan(0, |next: &mut u8, &ty| {
            let words = ty.bytes() as u8 / 4;
            *next = next.next_multiple_of(words) + words;
            Some((*next - words, ty))
        })
    }

    /// A bit for each register that it takes.
    pub fn takes(&self) -> u8 {
        self.places().fold(0, |all, (number, ty)| all | words(ty) << number)
    }

    /// The same for its result.
    pub fn gives(&self) -> u8 {
        self.result.map_or(0, words)
    }
}

fn words(ty: Type) -> u8 {
    if ty.bits() == 64 { 3 } else { 1 }
}
