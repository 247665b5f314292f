//! Which memory a variable's section lies in.

use unkern_ir::Global;

use crate::Options;

/// The names in the linker scripts of TI, of CMU's libraries and of avr-libc. What start-up code
/// does not set, or what lies beside the code, outlasts a failure on a device with FRAM.
const NON_VOLATILE: [&str; 19] = [
    "nvm",
    "nv_vars",
    "ro_nv_vars",
    "persistent",
    "persistent_hifram",
    "noinit",
    "fram",
    "fram_vars",
    "hifram",
    "info",
    "infoa",
    "infob",
    "infoc",
    "infod",
    "infomem",
    "eeprom",
    "rodata",
    "const",
    "text",
];
const VOLATILE: [&str; 2] = ["sram", "learam"];
/// These lie where the globals without a section do.
const ORDINARY: [&str; 5] = ["", "data", "bss", "sdata", "sbss"];
/// These may stand before a name.
const PREFIXES: [&str; 5] = ["", "ti", "lower", "upper", "either"];

/// `None` if the section is unknown.
fn is_in_nvm(options: &Options, section: &str) -> Option<bool> {
    if let Some(given) = options.sections.iter().find(|it| it.name == section) {
        return Some(given.is_nvm);
    }
    let lowered = section.trim().to_ascii_lowercase();
    let name = lowered.split('.').find(|part| !PREFIXES.contains(part)).unwrap_or(&lowered);
    match name {
        _ if NON_VOLATILE.contains(&name) => Some(true),
        _ if VOLATILE.contains(&name) => Some(false),
        // A linker script may place `.upper.bss` or `.data.nv` apart from the rest.
        _ if ORDINARY.contains(&lowered.trim_start_matches('.')) => Some(options.nvm.globals),
        _ => options.nvm.globals.then_some(true),
    }
}

/// `None` if that depends on a section that is unknown.
pub fn is_kept(options: &Options, global: &Global) -> Option<bool> {
    if options.restore.globals { Some(false) } else { is_in_nvm(options, &global.variable.section) }
}
