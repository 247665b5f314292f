//! Finds LLVM's source and runs TableGen on it.

use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::records::Records;

const TABLEGEN: &str = "llvm-tblgen-19";
const PACKAGE: &str = "llvm-toolchain-19";
const VERSION: &str = "19.1.7";

/// The `llvm` folder of LLVM's source.
pub struct Source(PathBuf);

impl Source {
    pub fn at(folder: PathBuf) -> Result<Self> {
        let landmark = folder.join("include/llvm/Target/Target.td");
        ensure!(
            landmark.is_file(),
            "{} is missing; --llvm takes LLVM's llvm folder",
            landmark.display()
        );
        Ok(Self(folder))
    }

    /// Debian's source package, fetched once into `target/`.
    pub fn from_debian() -> Result<Self> {
        let home = crate::workspace_root().join(format!("target/llvm-{VERSION}"));
        if !home.is_dir() {
            let scratch = home.with_extension("download");
            download(&scratch).with_context(|| {
                format!(
                    "cannot fetch Debian's {PACKAGE}; name LLVM {VERSION}'s llvm folder with --llvm"
                )
            })?;
            fs::rename(scratch.join("llvm"), &home)?;
            fs::remove_dir_all(scratch)?;
        }
        Self::at(home)
    }

    pub fn read(&self, relative_path: &str) -> Result<String> {
        let path = self.0.join(relative_path);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// The records of a target such as `AMDGPU`, with only the fields that `keep` accepts.
    pub fn records(&self, target: &str, keep: impl Fn(&str) -> bool) -> Result<Records> {
        let folder = self.0.join("lib/Target").join(target);
        let mut child = Command::new(TABLEGEN)
            .args(["--print-records", "-I"])
            .arg(self.0.join("include"))
            .arg("-I")
            .arg(&folder)
            .arg(folder.join(format!("{target}.td")))
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {TABLEGEN}; Debian has it in llvm-19"))?;
        let output = child.stdout.take().expect("the output is piped");
        let records = Records::read(BufReader::new(output), keep);
        let status = child.wait()?;
        let records = records?;
        ensure!(status.success(), "{TABLEGEN} failed on {}: {status}", folder.display());
        Ok(records)
    }
}

/// Keeps apt's state in `scratch`, so that the system's configuration stays as it is.
fn download(scratch: &Path) -> Result<()> {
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
    run(apt().args(["source", "--download-only", PACKAGE]))?;
    let root = format!("{PACKAGE}_{VERSION}");
    run(Command::new("tar")
        .args(["xf", &format!("{root}.orig.tar.xz"), "--strip-components=1"])
        .args(["include", "lib/Target"].map(|part| format!("{root}/llvm/{part}"))))
}
