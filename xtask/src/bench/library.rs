//! `cargo xtask bench --library FILE`: times the commands on a real GPU library, beside
//! llvm-objdump.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const OBJECTS: usize = 8;
/// The exit status when some kernels are partial.
pub const PARTIAL: i32 = 3;
const RUNS: usize = 3;

#[derive(Clone, Copy)]
pub struct Seconds {
    pub wall: f64,
    pub cpu: f64,
}

/// Runs a program once for each file, with its output thrown away. It must exit with zero or `status`.
fn time(program: &Path, options: &[&str], files: &[PathBuf], status: i32) -> Result<Seconds> {
    // Bash reports the processor time of its children.
    let script = r#"TIMEFORMAT='%3R %3U %3S'; read -ra options <<<"$1"; shift
        time for file; do "$0" "${options[@]}" "$file" >/dev/null 2>&1 || [ $? = "$ALLOWED" ] || exit; done"#;
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).arg(program).arg(options.join(" ")).args(files).env("LC_ALL", "C");
    // The peer has one thread. Two can share a core, which counts its time twice.
    bash.env("RAYON_NUM_THREADS", "1").env("ALLOWED", status.to_string());
    let output = bash.output().context("cannot start bash")?;
    ensure!(output.status.success(), "{} {options:?}: {}", program.display(), output.status);
    let text = String::from_utf8_lossy(&output.stderr);
    let numbers: Vec<f64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let [wall, user, system] = numbers[..].try_into().context("bash gave no times")?;
    Ok(Seconds { wall, cpu: user + system })
}

/// Runs a command, and gives the seconds that it takes and the most megabytes that it holds in
/// memory, apart from mapped files.
pub fn watch(command: &mut Command) -> Result<(f64, f64)> {
    let (start, mut kilobytes) = (Instant::now(), 0.0_f64);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let status = loop {
        let report = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let held = report.lines().find_map(|line| {
            line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok()
        });
        kilobytes = kilobytes.max(held.unwrap_or(0.0));
        match child.try_wait()? {
            Some(status) => break status,
            None => std::thread::sleep((start.elapsed() / 200).min(Duration::from_millis(100))),
        }
    };
    ensure!(matches!(status.code(), Some(0 | 3)), "{command:?}: {status}");
    Ok((start.elapsed().as_secs_f64(), kilobytes / 1024.0))
}

pub fn best(
    program: &Path,
    options: &[&str],
    files: &[PathBuf],
    status: i32,
    runs: usize,
) -> Result<Seconds> {
    let times: Vec<_> =
        (0..runs).map(|_| time(program, options, files, status)).collect::<Result<_>>()?;
    let least = |of: fn(&Seconds) -> f64| times.iter().map(of).fold(f64::INFINITY, f64::min);
    Ok(Seconds { wall: least(|it| it.wall), cpu: least(|it| it.cpu) })
}

/// The library's largest code objects for a processor.
fn largest(unkern: &Path, library: &Path, arch: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    let mut extract = Command::new(unkern);
    extract.arg("extract").arg(library).args(["--arch", arch, "-o"]).arg(folder);
    ensure!(extract.stdout(Stdio::null()).status()?.success(), "{extract:?} failed");
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        files.push((entry.metadata()?.len(), entry.path()));
    }
    files.sort();
    Ok(files.into_iter().rev().take(OBJECTS).map(|(_, path)| path).collect())
}

pub fn run(unkern: &Path, library: &Path, arch: &str, scratch: &Path) -> Result<()> {
    let folder = scratch.join("objects");
    let objects = largest(unkern, library, arch, &folder)?;
    println!("Processor time on the {} largest {arch} code objects\n", objects.len());
    println!("| Command | Time | Speed beside llvm-objdump |\n| --- | ---: | ---: |");
    let peer = best(Path::new("llvm-objdump-22"), &["-d"], &objects, PARTIAL, RUNS)?.cpu;
    println!("| `llvm-objdump-22 -d` | {peer:.2} s | |");
    for (command, runs) in [("disasm", RUNS), ("decompile", 1)] {
        let ours = best(unkern, &[command], &objects, PARTIAL, runs)?.cpu;
        println!("| `unkern {command}` | {ours:.2} s | {:.2}× |", peer / ours);
    }
    println!("\nThe whole library\n\n| Command | Elapsed | Processor |\n| --- | ---: | ---: |");
    for command in ["list", "disasm"] {
        let Seconds { wall, cpu } =
            best(unkern, &[command, "--arch", arch], &[library.to_owned()], PARTIAL, RUNS)?;
        println!("| `unkern {command} --arch {arch}` | {wall:.2} s | {cpu:.2} s |");
    }
    println!("\n| `unkern decompile --arch {arch}` | Elapsed | Heap |\n| --- | ---: | ---: |");
    for threads in ["1", "2"] {
        let mut command = Command::new(unkern);
        command.args(["decompile", "--arch", arch]).arg(library).env("RAYON_NUM_THREADS", threads);
        let (elapsed, heap) = watch(&mut command)?;
        println!("| threads: {threads} | {elapsed:.1} s | {heap:.0} MB |");
    }
    Ok(fs::remove_dir_all(folder)?)
}
