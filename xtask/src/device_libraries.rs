//! Compiles OpenCL C for an AMD GPU, against ROCm's device libraries.

use std::path::Path;
use std::process::Command;

pub const DEBIAN: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";

/// `modes` may have `flush` for flushed denormals, and `rounded` for exact division and roots.
pub fn clang(version: &str, folder: &Path, gpu: &str, abi: u32, modes: &[&str]) -> Command {
    let switch = |is_on| if is_on { "on" } else { "off" };
    let (flushes, rounds) = (modes.contains(&"flush"), modes.contains(&"rounded"));
    let isa = match &gpu[3..] {
        isa if folder.join(format!("oclc_isa_version_{isa}.bc")).exists() => isa,
        // A processor that is newer than the libraries borrows the settings of an older one.
        isa if isa.len() == 4 => "1030",
        _ => "940",
    };
    let mut command = Command::new(format!("clang-{version}"));
    command.args(["-cl-std=CL1.2", "-w", "-target", "amdgcn-amd-amdhsa", "-nogpulib"]);
    command.args([format!("-mcode-object-version={abi}"), format!("-mcpu={gpu}")]);
    command.args(flushes.then_some("-cl-denorms-are-zero"));
    command.args(rounds.then_some("-cl-fp32-correctly-rounded-divide-sqrt"));
    let libraries = format!(
        "opencl ocml ockl oclc_unsafe_math_off oclc_finite_only_off oclc_abi_version_{abi}00 \
         oclc_daz_opt_{} oclc_correctly_rounded_sqrt_{} oclc_wavefrontsize64_{} oclc_isa_version_{isa}",
        switch(flushes),
        switch(rounds),
        switch(gpu.len() == 6),
    );
    for library in libraries.split(' ') {
        let path = folder.join(format!("{library}.bc"));
        command.args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"]).arg(path);
    }
    command
}
