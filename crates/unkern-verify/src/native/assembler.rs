//! Has clang assemble a listing for an AMD GPU.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::clang::{REFUSALS, compilers};
use super::confine::{Confinement, Role, installation};
use super::process;
use super::scratch::Scratch;

const BUILD_TIME: Duration = Duration::from_secs(60);
/// In the scratch folder, as is the folder with the files that it includes.
const LISTING: &str = "listing.s";
const INCLUDED: &str = "included";
const XNACK_MISMATCH: &str = ".amdhsa_reserve_xnack_mask does not match target id";

/// Gives a relocatable code object, or the reason why not. Besides the system's libraries, clang sees
/// only `files`, whose names must be relative and lead to no parent folder.
pub fn assemble(
    text: &str,
    files: &BTreeMap<PathBuf, Vec<u8>>,
    target_id: &str,
) -> Result<Vec<u8>, String> {
    let in_scratch = |error: io::Error| format!("cannot work in a temporary directory: {error}");
    let scratch = Scratch::new().map_err(in_scratch)?;
    let folder = scratch.path();
    fs::write(folder.join(LISTING), text).map_err(in_scratch)?;
    for (name, bytes) in files {
        let path = folder.join(INCLUDED).join(name);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::write(path, bytes)).map_err(in_scratch)?;
    }
    let (mut first_error, start) = (None, Instant::now());
    // A listing does not say which version it is for, and only its descriptor has the size of its waves.
    for compiler in compilers() {
        for waves in [None, Some("-mwavefrontsize64")] {
            let ended = match run(&compiler, folder, target_id, waves, start) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    return Err(format!("clang is not run: {error}"));
                }
                Err(_) => break,
                Ok(ended) => ended,
            };
            let status = ended.status.ok_or("clang takes too long to assemble it")?;
            // No other clang would fare better.
            if status.code().is_none()
                || ended.log.contains("failed with exit code")
                || ended.log.contains("failed due to signal")
            {
                return Err(
                    "clang runs out of memory or time, or crashes, on its macros".to_owned()
                );
            } else if status.success() {
                let mut bytes = Vec::new();
                let object = process::open_left(&folder.join("listing.o"));
                object.and_then(|mut it| it.read_to_end(&mut bytes)).map_err(in_scratch)?;
                return Ok(bytes);
            } else if ended.log.contains(XNACK_MISMATCH) && !target_id.contains("xnack") {
                // An open setting reserves the mask, so a listing that does not is for this one.
                return assemble(text, files, &format!("{target_id}:xnack-"));
            } else if !REFUSALS.iter().any(|refusal| ended.log.contains(refusal)) {
                first_error.get_or_insert_with(|| explain(&ended.log));
            }
        }
    }
    Err(first_error.unwrap_or_else(|| format!("no installed clang targets {target_id}")))
}

fn run(
    compiler: &Path,
    folder: &Path,
    target_id: &str,
    waves: Option<&str>,
    start: Instant,
) -> io::Result<process::Ended> {
    let (readable, processor_seconds) = (installation(compiler), BUILD_TIME.as_secs());
    let bounds = Confinement { role: Role::Compiler, scratch: folder, readable, processor_seconds };
    let mut command = Command::new(compiler);
    command.args([
        "-x",
        "assembler",
        "-c",
        "-w",
        "-fno-crash-diagnostics",
        "-target",
        "amdgcn-amd-amdhsa",
    ]);
    command.args(["-mcode-object-version=5", &format!("-mcpu={target_id}")]).args(waves);
    command.arg("-I").arg(folder.join(INCLUDED)).arg(folder.join(LISTING));
    command.arg("-o").arg(folder.join("listing.o"));
    process::run(&mut command, &bounds, Stdio::null(), |_| start.elapsed() > BUILD_TIME)
}

/// The first error, at its line in a file. Within a macro, that is where the macro is used.
fn explain(log: &str) -> String {
    let lines = log.lines().skip_while(|line| !line.contains("error: "));
    let cause = lines.clone().next().and_then(|line| Some(line.split_once("error: ")?.1));
    let place = |line: &str| {
        let (path, rest) = line.split_once(':')?;
        let number: u32 = rest.split_once(':')?.0.parse().ok()?;
        match path.split_once(&format!("/{INCLUDED}/")) {
            Some((_, name)) => Some(format!("{name}, line {number}: ")),
            None => path.ends_with(LISTING).then(|| format!("line {number}: ")),
        }
    };
    let place =
        lines.filter(|line| !line.starts_with("Included from")).find_map(place).unwrap_or_default();
    format!("{place}{}", cause.unwrap_or("clang cannot assemble it"))
}
