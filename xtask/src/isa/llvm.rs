//! Finds LLVM's source and runs TableGen on it.

use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::records::Records;

/// A release of LLVM, such as `19.1.7`.
#[derive(Clone, Copy)]
pub struct Release(pub &'static str);

impl Release {
    fn major(self) -> &'static str {
        self.0.split('.').next().unwrap_or(self.0)
    }

    fn package(self) -> String {
        format!("llvm-toolchain-{}", self.major())
    }
}

/// The `llvm` folder of LLVM's source.
pub struct Source(PathBuf, Release);

impl Source {
    pub fn at(folder: PathBuf, release: Release) -> Result<Self> {
        let landmark = folder.join("include/llvm/Target/Target.td");
        ensure!(
            landmark.is_file(),
            "{} is missing; --llvm takes LLVM's llvm folder",
            landmark.display()
        );
        Ok(Self(folder, release))
    }

    /// Debian's source package, fetched once into `target/`.
    pub fn from_debian(release: Release) -> Result<Self> {
        let (version, package) = (release.0, release.package());
        let home = crate::workspace_root().join(format!("target/llvm-{version}"));
        if !home.is_dir() {
            let scratch = home.with_added_extension("download");
            download(&scratch, release).with_context(|| {
                format!(
                    "cannot fetch Debian's {package}; name LLVM {version}'s llvm folder with --llvm"
                )
            })?;
            fs::rename(scratch.join("llvm"), &home)?;
            fs::remove_dir_all(scratch)?;
        }
        Self::at(home, release)
    }

    pub fn read(&self, relative_path: &str) -> Result<String> {
        let path = self.0.join(relative_path);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// The records of a target such as `AMDGPU`, with only the fields that `keep` accepts.
    pub fn records(&self, target: &str, keep: impl Fn(&str) -> bool) -> Result<Records> {
        let folder = self.0.join("lib/Target").join(target);
        let major = self.1.major();
        let tablegen = format!("llvm-tblgen-{major}");
        let mut child = Command::new(&tablegen)
            .args(["--print-records", "-I"])
            .arg(self.0.join("include"))
            .arg("-I")
            .arg(&folder)
            .arg(folder.join(format!("{target}.td")))
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {tablegen}; Debian has it in llvm-{major}"))?;
        let output = child.stdout.take().expect("the output is piped");
        let records = Records::read(BufReader::new(output), keep);
        let status = child.wait()?;
        let records = records?;
        ensure!(status.success(), "{tablegen} failed on {}: {status}", folder.display());
        Ok(records)
    }
}

/// Keeps apt's state in `scratch`, so that the system's configuration stays as it is.
fn download(scratch: &Path, release: Release) -> Result<()> {
    let package = release.package();
    for folder in ["parts", "lists/partial", "cache/archives/partial"] {
        fs::create_dir_all(scratch.join(folder))?;
    }
    let sources = fs::read_to_string("/etc/apt/sources.list.d/debian.sources")?;
    fs::write(
        scratch.join("parts/source.sources"),
        sources.replace("Types: deb\n", "Types: deb-src\n"),
    )?;
    let apt = || {
        let mut command = Command::new("apt-get");
        command.args(["-qq", "-oDir::Etc::SourceList=/dev/null"]);
        for (key, folder) in
            [("Etc::SourceParts", "parts"), ("State::Lists", "lists"), ("Cache", "cache")]
        {
            command.arg(format!("-oDir::{key}={}", scratch.join(folder).display()));
        }
        command
    };
    let run = |command: &mut Command| crate::output(command.current_dir(scratch)).map(drop);
    run(apt().arg("update"))?;
    run(apt().args(["source", "--download-only", &package]))?;
    let root = format!("{package}_{}", release.0);
    run(Command::new("tar")
        .args(["xf", &format!("{root}.orig.tar.xz"), "--strip-components=1"])
        .args(["include", "lib/Target"].map(|part| format!("{root}/llvm/{part}"))))
}
