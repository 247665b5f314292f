//! A temporary directory in which tests write files and compile kernels.

use std::process::Command;

use tempfile::TempDir;

pub struct Workshop(TempDir);

impl Workshop {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// A code object for gfx900, in wave64, with the names and types of its parameters.
    pub fn compile(&self, source: &str) -> String {
        self.compile_for(source, "gfx900", 64, &["-O2", "-cl-kernel-arg-info"])
    }

    pub fn compile_for(
        &self,
        source: &str,
        arch: &str,
        wave_size: u32,
        options: &[&str],
    ) -> String {
        let directory = std::env::var("ROCM_DEVICE_LIB_PATH");
        let directory = directory.as_deref().unwrap_or("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode");
        let waves = if wave_size == 64 { "on" } else { "off" };
        // The functions on images differ for these two.
        let isa = match arch {
            "gfx803" | "gfx90a" => &arch[3..],
            _ if arch.len() == 6 => "900",
            _ => "1030",
        };
        let libraries = format!(
            "opencl ocml ockl oclc_daz_opt_off oclc_unsafe_math_off oclc_finite_only_off oclc_abi_version_500 \
             oclc_correctly_rounded_sqrt_off oclc_wavefrontsize64_{waves} oclc_isa_version_{isa}"
        );
        let binary = self.path("built.hsaco");
        let is_recent = matches!(arch, "gfx950" | "gfx1250");
        let mut clang = Command::new(if is_recent { "clang-22" } else { "clang-19" });
        clang
            .args([
                &self.write("built.cl", source),
                "-o",
                &binary,
                "-cl-std=CL1.2",
                "-w",
                "-nogpulib",
            ])
            .args(options);
        clang.args([
            "-target",
            "amdgcn-amd-amdhsa",
            &format!("-mcpu={arch}"),
            "-mcode-object-version=5",
        ]);
        clang
            .arg(format!("-DWAVE={wave_size}"))
            .args((wave_size == 64).then_some("-mwavefrontsize64"));
        for library in libraries.split(' ') {
            clang.args([
                "-Xclang",
                "-mlink-builtin-bitcode",
                "-Xclang",
                &format!("{directory}/{library}.bc"),
            ]);
        }
        let output = clang.output().expect("these tests need clang-19 and clang-22");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        binary
    }
}
