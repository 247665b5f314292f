//! The names that a program gets from the C library or the linker, whether or not this library has them.
//!
//! A run takes a weak import that it cannot supply for null. That is right only if nothing would
//! have defined it.

const C_LIBRARY: &str = include_str!("symbols.txt");
const LINKER: [&str; 3] = ["end", "edata", "etext"];
/// Start-up code calls these if they are there, and a program cannot tell.
const OPTIONAL: [&str; 6] = [
    "__cxa_finalize",
    "__deregister_frame_info",
    "__gmon_start__",
    "__register_frame_info",
    "_ITM_",
    "_Jv_",
];
/// The bounds of a section are null if it does not exist, and the readers check for that.
const SECTION_BOUNDS: [&str; 2] = ["__start_", "__stop_"];

/// The gap for taking a weak import of this name for null, if the system may well define it.
pub fn null_import_gap(name: &str) -> Option<String> {
    let is_defined = match name.strip_prefix("_Z") {
        Some(mangled) => is_from_cxx_library(mangled),
        // C keeps these names for its implementation.
        None if name.starts_with('_') => {
            !OPTIONAL.iter().chain(&SECTION_BOUNDS).any(|it| name.starts_with(it))
        }
        None => LINKER.contains(&name) || C_LIBRARY.lines().skip(1).any(|it| it == name),
    };
    is_defined.then(|| {
        format!("the weak import `{name}` is taken for null, but the system may define it")
    })
}

/// Whether a mangled name is in `std`, or is that of `new` or `delete`.
fn is_from_cxx_library(mangled: &str) -> bool {
    mangled.trim_start_matches(['N', 'K']).starts_with('S')
        || ["nw", "na", "dl", "da"].iter().any(|it| mangled.starts_with(it))
}
