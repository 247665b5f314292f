//! Identifiers: valid, distinct, and where possible telling.

use std::rc::Rc;
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Builtin, Keyword};

use super::Dialect;

/// Keywords, types, macros, and the functions that the output calls.
const RESERVED: &str = "auto break case const continue default do else enum extern for goto if inline \
    register restrict return signed sizeof static struct switch typedef union unsigned void volatile \
    while asm typeof true false global local constant private generic kernel pipe read_only write_only \
    read_write size_t ptrdiff_t intptr_t uintptr_t sampler_t event_t queue_t vec_step main NULL NAN \
    INFINITY MAXFLOAT abs add_sat sub_sat barrier bitselect ceil clamp clz copysign exp10 log10 cos cospi exp exp2 fabs floor \
    fma fmax fmin frexp isfinite isinf isnan isnormal isordered isunordered islessgreater ldexp log log2 \
    max min mem_fence mul_hi pow popcount printf rint rotate rsqrt signbit sin sinpi sqrt tanh trunc upsample";
const SCALARS: [&str; 13] = [
    "bool", "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float",
    "double", "quad",
];
const PREFIXES: [&str; 23] = [
    "__",
    "as_char",
    "as_uchar",
    "as_short",
    "as_ushort",
    "as_int",
    "as_uint",
    "as_long",
    "as_ulong",
    "as_float",
    "as_double",
    "convert_",
    "get_enqueued_",
    "get_global_",
    "get_local_",
    "get_group_",
    "get_num_",
    "get_work_",
    "CLK_",
    "CL_",
    "cl_",
    "FLT_",
    "DBL_",
];

static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());

fn is_reserved(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_atomic =
        ["atomic_", "atom_"].iter().filter_map(|prefix| name.strip_prefix(prefix)).any(|rest| {
            ["add", "sub", "inc", "dec", "min", "max", "and", "or", "xor", "xchg", "cmpxchg"]
                .contains(&rest)
        });
    WORDS.contains(name)
        || SCALARS.contains(&stem)
        || ["vload", "vstore", "vload_half", "vstore_half"].contains(&stem)
        || is_atomic
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || super::helpers::is_helper(name, Dialect::OpenCl)
}

#[derive(Default)]
pub(super) struct Names {
    dialect: Dialect,
    /// The names of the scope around this one.
    outer: Rc<FxHashSet<String>>,
    taken: FxHashSet<String>,
    /// Those of `taken` that are the library's.
    borrowed: FxHashSet<String>,
    counts: FxHashMap<String, u32>,
}

impl Names {
    pub fn new(dialect: Dialect, outer: Rc<FxHashSet<String>>) -> Self {
        Self { dialect, outer, ..Self::default() }
    }

    pub fn into_taken(self) -> FxHashSet<String> {
        self.taken
    }

    fn take(&mut self, name: &str) -> bool {
        !self.outer.contains(name) && self.taken.insert(name.to_owned())
    }

    /// The wanted name, or the nearest to it that is free.
    pub fn claim(&mut self, wanted: &str) -> String {
        // A stem that has been numbered before has passed the checks.
        if self.counts.contains_key(wanted) && self.taken.contains(wanted) {
            return self.numbered(wanted, 2);
        }
        let mut stem: String =
            wanted.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let is_reserved = match self.dialect {
            Dialect::OpenCl => is_reserved(&stem),
            Dialect::C => {
                super::c::is_reserved(&stem)
                    || stem.starts_with("__")
                    || stem
                        .strip_prefix('_')
                        .is_some_and(|rest| rest.starts_with(char::is_uppercase))
            }
        };
        if is_reserved || !stem.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            stem = format!("the_{}", stem.trim_start_matches('_'));
        }
        if self.take(&stem) { stem } else { self.numbered(&stem, 2) }
    }

    /// As `claim`, in C, for a symbol that others know. It may belong to the implementation.
    pub fn claim_symbol(&mut self, wanted: &str) -> String {
        let is_free = wanted.starts_with('_')
            && !wanted.contains(super::dialect::is_gap)
            && !wanted.ends_with("__")
            && !wanted.starts_with("__builtin_");
        if is_free && self.take(wanted) { wanted.to_owned() } else { self.claim(wanted) }
    }

    /// Keeps locals from hiding a built-in function that the body calls.
    pub fn set_aside(&mut self, function: Builtin, flavour: unkern_ir::Flavour) {
        self.taken.extend([
            function.name().to_owned(),
            format!("{}_{}", flavour.name(), function.name()),
        ]);
    }

    /// Whether a function of C's library can be called by this name, which no local then gets.
    pub fn borrow_from_library(&mut self, name: &str) -> bool {
        let is_free = self.borrowed.contains(name) || self.take(name);
        self.borrowed.extend(is_free.then(|| name.to_owned()));
        is_free
    }

    /// A stem with the first free number from `first` on.
    pub fn numbered(&mut self, stem: &str, first: u32) -> String {
        let gap = if stem.ends_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
        let count = self.counts.entry(stem.to_owned()).or_insert(first);
        loop {
            let name = [stem, gap, &count.to_string()].concat();
            *count += 1;
            if !self.outer.contains(&name) && self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    /// The first free one of some names.
    pub fn first_of(&mut self, wanted: &[&str]) -> String {
        let free =
            wanted.iter().find(|name| !self.taken.contains(**name) && !self.outer.contains(**name));
        self.claim(free.unwrap_or(&wanted[0]))
    }
}

/// Text from the input, made safe to stand in a line comment.
pub(super) fn comment(text: &str) -> String {
    // A backslash, or its trigraph, would join the next line to the comment.
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '?' if escaped.ends_with('?') => escaped += " ?",
            ' '..='~' if c != '\\' => escaped.push(c),
            _ => escaped += &format!("<U+{:04X}>", u32::from(c)),
        }
    }
    escaped
}
