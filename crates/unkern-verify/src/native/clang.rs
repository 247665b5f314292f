//! Compiles source for the binary's own GPU, and lifts the result for the interpreter.

use std::ffi::OsString;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use unkern_ir::{Function, Module, Requirement, Space};

use super::confine::{Confinement, Role, installation};
use super::process::{self, first_error, scratch_failure};
use super::scratch::Scratch;
use crate::{Compiled, Failure, Language, Lifter, Text, arguments, unfaithful};

const BUILD_TIME: Duration = Duration::from_secs(300);
/// For an input that is no AMD code.
const STAND_IN_TARGET: &str = "gfx900";
const HIP_HEADER: &str = include_str!("hip_runtime.h");
const NO_LIBRARIES: &str = "ROCm's device libraries are not installed";
const LIBRARY_PLACES: [&str; 4] = [
    "/opt/rocm/amdgcn/bitcode",
    "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
    "/usr/lib64/amdgcn/bitcode",
    "/usr/lib/amdgcn/bitcode",
];
/// What a clang says if it is too old for the GPU or for the device libraries.
pub(super) const REFUSALS: [&str; 7] = [
    "unsupported HIP gpu architecture",
    "invalid target ID",
    "unknown target",
    "not a recognized processor",
    "No available targets",
    "invalid integral value",
    "cannot open file",
];

/// The compiler that `UNKERN_CLANG` names, or else those on the path, newest first.
pub(super) fn compilers() -> Vec<PathBuf> {
    if let Some(named) = env::var_os("UNKERN_CLANG") {
        return vec![named.into()];
    }
    let version = |name: OsString| match name.to_str()?.trim_end_matches(".exe") {
        "clang" | "amdclang" => Some(0),
        name => name.strip_prefix("clang-")?.parse::<u32>().ok(),
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let entries = env::split_paths(&path)
        .filter_map(|directory| fs::read_dir(directory).ok())
        .flatten()
        .flatten();
    let mut found: Vec<(u32, PathBuf)> =
        entries.filter_map(|it| Some((version(it.file_name())?, it.path()))).collect();
    found.sort_by_key(|&(version, _)| std::cmp::Reverse(version));
    found.dedup_by(|a, b| a.1.file_name() == b.1.file_name());
    found.into_iter().map(|(_, path)| path).collect()
}

/// ROCm's device libraries, which hold OpenCL's built-in functions and most of HIP's maths.
fn libraries(target: &str, wave_size: u32, text: &Text) -> Option<Vec<PathBuf>> {
    let flushes = text.requires.contains(&Requirement::FlushedSingles);
    let named = env::var_os("ROCM_DEVICE_LIB_PATH").map(PathBuf::from);
    let directory =
        named.or_else(|| LIBRARY_PLACES.iter().map(PathBuf::from).find(|it| it.is_dir()))?;
    let isa = |name: OsString| {
        let isa = name.to_str()?.strip_prefix("oclc_isa_version_")?.strip_suffix(".bc")?.to_owned();
        Some((u32::from_str_radix(&isa, 16).ok()?, isa))
    };
    // A GPU that is newer than the libraries borrows the settings of the last one before it.
    let wanted = u32::from_str_radix(target.trim_start_matches("gfx"), 16).ok()?;
    let known = fs::read_dir(&directory).ok()?.flatten().filter_map(|entry| isa(entry.file_name()));
    let isa = format!("oclc_isa_version_{}", known.filter(|it| it.0 <= wanted).max()?.1);
    let waves =
        if wave_size == 64 { "oclc_wavefrontsize64_on" } else { "oclc_wavefrontsize64_off" };
    let is_hip = text.language == Language::Hip;
    let names = [
        "hip",
        // Older libraries have the allocator of `printf`'s buffer only among OpenCL's functions.
        "opencl",
        "ocml",
        "ockl",
        if flushes { "oclc_daz_opt_on" } else { "oclc_daz_opt_off" },
        "oclc_unsafe_math_off",
        "oclc_finite_only_off",
        if is_hip { "oclc_correctly_rounded_sqrt_on" } else { "oclc_correctly_rounded_sqrt_off" },
        "oclc_abi_version_500",
        waves,
        &isa,
    ];
    let paths: Vec<PathBuf> = names
        .iter()
        .skip(usize::from(!is_hip))
        .map(|name| directory.join(format!("{name}.bc")))
        .collect();
    paths
        .iter()
        .any(|path| path.is_file())
        .then(|| paths.into_iter().filter(|path| path.is_file()).collect())
}

/// The options for each way to build some source, in the order in which they are tried.
fn recipes(text: &Text, target: &str, wave_size: u32, directory: &Path) -> Vec<Vec<OsString>> {
    let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
    match text.language {
        Language::OpenCl => Vec::from(["1.2", "2.0"].map(|version| {
            words(&format!(
                "-c -cl-std=CL{version} -cl-uniform-work-group-size -target amdgcn-amd-amdhsa \
                 -mcpu={target} -Xclang -finclude-default-header -Dcl_khr_depth_images"
            ))
        })),
        Language::Hip => {
            // The driver would link the object, for which it needs lld. Older headers need the macro,
            // which clang 22 has dropped.
            let common = words(&format!(
                "--offload-arch={target} --offload-device-only -S -Xclang -emit-obj -std=c++17 \
                 -mprintf-kind=buffered -D__AMDGCN_WAVEFRONT_SIZE={wave_size}"
            ));
            let mut alone = words("-nogpuinc -nostdlibinc -fdeclspec -isystem");
            alone.push(directory.into());
            // Source for hipRTC includes nothing.
            if !text.code.contains("#include") {
                alone.extend(words("-include hip/hip_runtime.h"));
            }
            // A user's source may need more of HIP than the stand-in has.
            let installed = text.directory.map(|_| common.clone());
            [[common, alone].concat()].into_iter().chain(installed).collect()
        }
    }
}

fn compile(
    text: &Text,
    target: &str,
    original: &Function,
    directory: &Path,
) -> Result<Vec<u8>, Failure> {
    let wave_size = original.wave_size.unwrap_or(64);
    let incapable = |why: &str| Failure::Incapable(why.to_owned());
    let (name, libraries) = match (text.language, libraries(target, wave_size, text)) {
        (Language::OpenCl, None) => return Err(incapable(NO_LIBRARIES)),
        (Language::OpenCl, Some(libraries)) => ("kernel.cl", libraries),
        (Language::Hip, libraries) => {
            let folder = directory.join("hip");
            fs::create_dir(&folder).map_err(scratch_failure)?;
            fs::write(folder.join("hip_runtime.h"), HIP_HEADER).map_err(scratch_failure)?;
            ("kernel.hip", libraries.unwrap_or_default())
        }
    };
    let (source, object) = (directory.join(name), directory.join("kernel.o"));
    fs::write(&source, text.code).map_err(scratch_failure)?;
    let mut failure = incapable(&format!("no installed clang targets {target}"));
    for compiler in compilers() {
        let mut first_log = None;
        let readable = [installation(&compiler), libraries.clone(), text.included()].concat();
        let processor_seconds = BUILD_TIME.as_secs();
        let bounds =
            Confinement { role: Role::Compiler, scratch: directory, readable, processor_seconds };
        for recipe in recipes(text, target, wave_size, directory) {
            let mut command = Command::new(&compiler);
            command.arg(&source).args(recipe).args(["-O2", "-w", "-o"]).arg(&object);
            command.args(["-nogpulib", "-mcode-object-version=5", "-fno-crash-diagnostics"]);
            command.args((wave_size == 64).then_some("-mwavefrontsize64"));
            command.args(text.flags());
            command.args(text.directory.iter().flat_map(|directory| [Path::new("-I"), directory]));
            for library in &libraries {
                command.args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"]).arg(library);
            }
            let is_late = |elapsed| elapsed > BUILD_TIME;
            let ended = match process::run(&mut command, &bounds, Stdio::null(), is_late) {
                Ok(ended) => ended,
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    return Err(incapable(&format!("clang is not run: {error}")));
                }
                Err(_) => break,
            };
            match ended.status {
                Some(status) if status.success() => {
                    let mut bytes = Vec::new();
                    let read =
                        process::open_left(&object).and_then(|mut it| it.read_to_end(&mut bytes));
                    read.map_err(scratch_failure)?;
                    let calls = |name: &[u8]| bytes.windows(name.len()).any(|it| it == name);
                    if libraries.is_empty() && (calls(b"__ocml_") || calls(b"__ockl_")) {
                        return Err(incapable(NO_LIBRARIES));
                    }
                    return Ok(bytes);
                }
                Some(_) => {
                    // The next recipe may have found the header, and then says more.
                    first_log.take_if(|log: &mut String| log.contains("file not found"));
                    first_log.get_or_insert(ended.log)
                }
                None => {
                    return Err(Failure::Inconclusive(format!(
                        "{} takes too long",
                        compiler.display()
                    )));
                }
            };
        }
        let is_about_source = |log: &String| !REFUSALS.iter().any(|refusal| log.contains(refusal));
        match first_log.filter(is_about_source) {
            // Another version may get through what made this one's back end fail.
            Some(log) if !log.contains(&format!("{name}:")) => {
                failure = incapable(&format!("clang fails: {}", first_error(&log)))
            }
            Some(log) => {
                return Err(Failure::Inconclusive(format!(
                    "the source does not compile: {}",
                    first_error(&log)
                )));
            }
            None => {}
        }
    }
    Err(failure)
}

/// `original` is the binary's kernel in `module`.
pub fn rebuild(
    text: &Text,
    module: &Module,
    original: &Function,
    lift: Lifter,
) -> Result<Compiled, Failure> {
    if module.target.starts_with("gfx") {
        return rebuild_for(text, &module.target, original, lift);
    } else if module.pointers.pointer(Space::Global).bits() != 64 {
        return Err(Failure::Incapable("clang's GPUs have no 32-bit addresses".to_owned()));
    }
    // Source for another kind of device may well use what this one lacks.
    rebuild_for(text, STAND_IN_TARGET, original, lift)
        .map_err(|failure| Failure::Incapable(failure.into_reason()))
}

fn rebuild_for(
    text: &Text,
    target: &str,
    original: &Function,
    lift: Lifter,
) -> Result<Compiled, Failure> {
    let scratch = Scratch::new().map_err(scratch_failure)?;
    let bytes = compile(text, target, original, scratch.path())?;
    let unreadable =
        |why: String| Failure::Inconclusive(format!("the recompiled source cannot be run: {why}"));
    let absent = || Failure::Inconclusive(format!("the source has no kernel {}", text.kernel));
    let mut compiled = lift(&bytes, text.kernel).map_err(unreadable)?.ok_or_else(absent)?;
    if text.language == Language::Hip {
        arguments::match_launch(&mut compiled.module.functions[0], original)?;
    }
    compiled.module = crate::with_stack(&compiled.module, 0).unwrap_or(compiled.module);
    unfaithful(&compiled.module).into_iter().next().map_or(Ok(compiled), |why| Err(unreadable(why)))
}
