//! `cargo xtask bench`: times `unkern run` beside Oclgrind, on corpus kernels at larger sizes.
//!
//! It needs clang-19, ROCm's device libraries and Oclgrind.
//!
//! Both get the same sizes, data and number of threads. Each launch is timed as a whole process,
//! and so is the same launch cut down to one work-group. The difference leaves out start-up:
//! compiling or lifting the kernel, and filling the buffers.

mod commands;
mod growth;
mod hexagon;
mod library;
mod mutation;
mod programs;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::{cargo, device_libraries, target_folder, workspace_root};

const OCLGRIND_RUNS: usize = 1;
const UNKERN_RUNS: usize = 7;

enum Argument {
    /// A type and a number.
    Value(&'static str, &'static str),
    /// A type, a number of scalars, and the value of each.
    Buffer(&'static str, u32, &'static str),
    /// A number of floats.
    Local(u32),
}

struct Workload {
    file: &'static str,
    kernel: &'static str,
    global: [u32; 2],
    local: [u32; 2],
    arguments: &'static [Argument],
}

use Argument::{Buffer, Local, Value};

#[rustfmt::skip]
const WORKLOADS: &[Workload] = &[
    Workload {
        file: "app_saxpy", kernel: "saxpy", global: [1 << 20, 1], local: [256, 1],
        arguments: &[Value("int", "1048576"), Value("float", "1.5"), Buffer("float", 1 << 20, "2"), Buffer("float", 1 << 20, "3")],
    },
    Workload {
        file: "app_reduction", kernel: "reduce_sum", global: [1 << 18, 1], local: [256, 1],
        arguments: &[Buffer("float", 1 << 18, "0.5"), Buffer("float", 1 << 12, "0"), Local(256), Value("uint", "262144")],
    },
    Workload {
        file: "app_gemm_tiled", kernel: "gemm", global: [256, 64], local: [8, 8],
        arguments: &[
            Value("int", "256"), Value("int", "256"), Value("float", "0.5"), Buffer("float", 1 << 16, "2"),
            Buffer("float", 1 << 16, "3"), Value("float", "0.25"), Buffer("float", 1 << 16, "1"),
        ],
    },
    Workload {
        file: "app_mandelbrot", kernel: "mandelbrot", global: [256, 256], local: [8, 8],
        arguments: &[
            Buffer("int", 1 << 18, "0"), Value("int", "512"), Value("double", "-2"), Value("double", "-1.25"),
            Value("double", "0.01"), Value("int", "128"),
        ],
    },
    Workload {
        file: "app_sha256_rounds", kernel: "sha256_rounds", global: [1 << 16, 1], local: [64, 1],
        arguments: &[Buffer("uint", 1 << 20, "12345"), Buffer("uint", 1 << 21, "678"), Buffer("uint", 16, "9"), Value("int", "16")],
    },
];

fn execute(command: &mut Command) -> Result<()> {
    let output =
        command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    // Oclgrind reports a stray access on standard error, and still exits with zero.
    ensure!(
        output.status.success() && output.stderr.is_empty(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// The shortest of several runs.
fn seconds(command: &mut Command, runs: usize) -> Result<f64> {
    let mut shortest = f64::INFINITY;
    for _ in 0..runs {
        let start = Instant::now();
        execute(command)?;
        shortest = shortest.min(start.elapsed().as_secs_f64());
    }
    Ok(shortest)
}

struct Bench {
    threads: String,
    arch: String,
    unkern: PathBuf,
    scratch: PathBuf,
}

impl Bench {
    fn compile(&self, source: &Path) -> Result<PathBuf> {
        let binary = self.scratch.join("kernel.hsaco");
        let folder = std::env::var("ROCM_DEVICE_LIB_PATH");
        let folder = Path::new(folder.as_deref().unwrap_or(device_libraries::DEBIAN));
        let mut clang = device_libraries::clang("19", folder, &self.arch, 5, &[]);
        execute(clang.arg(source).args(["-cl-kernel-arg-info", "-O2", "-o"]).arg(&binary))?;
        Ok(binary)
    }

    fn time_unkern(&self, workload: &Workload, binary: &Path, global: [u32; 2]) -> Result<f64> {
        let sizes = |[x, y]: [u32; 2]| format!("{x},{y}");
        let mut command = Command::new(&self.unkern);
        command.arg("run").arg(binary).args(["--quiet", "--threads", &self.threads]);
        command.args(["--global", &sizes(global), "--local", &sizes(workload.local)]);
        for argument in workload.arguments {
            command.arg("--arg").arg(match argument {
                Value(_, number) => (*number).to_owned(),
                Buffer(ty, count, fill) => format!("[{count}] as {ty} fill {fill}"),
                Local(count) => format!("[{count}] as float"),
            });
        }
        seconds(&mut command, UNKERN_RUNS)
    }

    fn time_oclgrind(&self, workload: &Workload, source: &Path, [x, y]: [u32; 2]) -> Result<f64> {
        let [width, height] = workload.local;
        let mut text =
            format!("{}\n{}\n{x} {y} 1\n{width} {height} 1\n", source.display(), workload.kernel);
        for argument in workload.arguments {
            match *argument {
                Value(ty, number) => {
                    writeln!(text, "<size={} {ty}> {number}", if ty == "double" { 8 } else { 4 })
                }
                Buffer(ty, count, fill) => writeln!(text, "<size={} {ty} fill={fill}>", 4 * count),
                Local(count) => writeln!(text, "<size={}>", 4 * count),
            }?;
        }
        let simulation = self.scratch.join("kernel.sim");
        fs::write(&simulation, text)?;
        seconds(
            Command::new("oclgrind-kernel").args(["--num-threads", &self.threads]).arg(simulation),
            OCLGRIND_RUNS,
        )
    }
}

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = std::thread::available_parallelism().map_or(1, usize::from))]
    threads: usize,
    #[arg(long, default_value = "gfx900", value_parser = ["gfx900", "gfx1030"])]
    arch: String,
    /// Time the commands on this library
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Time each command on these files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    commands: Vec<PathBuf>,
    /// Time functions of this size, and of ten times that
    #[arg(long, value_name = "N")]
    sections: Option<usize>,
    /// Time `mutate`
    #[arg(long)]
    spirv: bool,
    #[arg(long, value_parser = ["kernels", "programs", "hexagon", "matrices"])]
    suite: Option<String>,
}

pub fn run(options: Options) -> Result<()> {
    let Options { threads, arch, library, commands, sections, spirv, suite } = options;
    let (root, target, suite) = (workspace_root(), target_folder(), suite.as_deref());
    let (unkern, scratch) = (target.join("release/unkern"), target.join("bench"));
    let bench = Bench { threads: threads.to_string(), arch, unkern, scratch };
    cargo("build --release")?;
    fs::create_dir_all(&bench.scratch)?;
    if !commands.is_empty() {
        return commands::run(&bench.unkern, &commands, &bench.scratch);
    }
    if let Some(sections) = sections {
        return growth::run(&bench, sections);
    }
    if spirv {
        return mutation::run(&bench.unkern, &bench.scratch);
    }
    if let Some(library) = library {
        return library::run(&bench.unkern, &library, &bench.arch, &bench.scratch);
    }
    if suite == Some("hexagon") {
        return hexagon::run(&bench.unkern, &bench.scratch);
    }
    if suite == Some("matrices") {
        let mut python = Command::new("python3");
        python.arg(root.join("xtask/src/bench/matmul.py")).args([&bench.unkern, &bench.scratch]);
        ensure!(python.status()?.success(), "matmul.py has failed; it needs Triton and NumPy");
        return Ok(());
    }
    if suite != Some("kernels") {
        programs::run(&bench.unkern, &bench.scratch)?;
        println!();
    }
    if suite == Some("programs") {
        return Ok(());
    }
    println!("`unkern run` on {} code beside Oclgrind; threads: {}\n", bench.arch, bench.threads);
    println!(
        "| Kernel | Work-items | Oclgrind | unkern | Ratio |\n| --- | ---: | ---: | ---: | ---: |"
    );
    let mut logarithms = 0.0;
    for workload @ &Workload { file, global, local, .. } in WORKLOADS {
        let source = root.join(format!("corpus/kernels/{file}.cl"));
        let binary = bench.compile(&source)?;
        let theirs = bench.time_oclgrind(workload, &source, global)?
            - bench.time_oclgrind(workload, &source, local)?;
        let ours = bench.time_unkern(workload, &binary, global)?
            - bench.time_unkern(workload, &binary, local)?;
        ensure!(ours > 0.0 && theirs > 0.0, "{file}: the launch is too short to time");
        let (items, ratio) = (global[0] * global[1], theirs / ours);
        println!("| `{file}` | {items} | {theirs:.2} s | {ours:.3} s | {ratio:.0}× |");
        logarithms += ratio.ln();
    }
    println!("\nGeometric mean: {:.0}×", (logarithms / WORKLOADS.len() as f64).exp());
    Ok(())
}
