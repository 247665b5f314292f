//! `cargo xtask dist`: an archive with the command, its completions and man pages, and the manual.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{cargo, output, workspace_root};

const COPIED: [&str; 7] =
    ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md", "LICENSE", "NOTICE", "docs", "examples"];
/// Where each shell looks, below a prefix such as `/usr/local`.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/unkern"),
    ("zsh", "share/zsh/site-functions/_unkern"),
    ("fish", "share/fish/vendor_completions.d/unkern.fish"),
];

pub fn run(is_debug: bool) -> Result<()> {
    let (profile, compression) =
        if is_debug { ("dev", Compression::none()) } else { ("release", Compression::default()) };
    let built = cargo(&format!(
        "build --profile {profile} --locked --message-format json-render-diagnostics"
    ))?;
    let executable = |line| {
        Some(PathBuf::from(
            serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?,
        ))
    };
    let tool = built.lines().find_map(executable).context("cargo has built no executable")?;
    let compiler = output(Command::new("rustc").arg("-vV"))?;
    let host = compiler.lines().find_map(|it| it.strip_prefix("host: ")).context("no host")?;
    let name = format!("unkern-{}-{host}", env!("CARGO_PKG_VERSION"));
    let metadata: serde_json::Value = serde_json::from_str(&cargo(&format!(
        "metadata --format-version 1 --locked --filter-platform {host}"
    ))?)?;
    let dist = Path::new(metadata["target_directory"].as_str().context("no target")?).join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    let folder = dist.join(&name);
    fs::create_dir_all(folder.join("bin"))?;
    fs::copy(&tool, folder.join("bin").join(tool.file_name().context("a file")?))?;
    fs::write(folder.join("NOTICE-DEPENDENCIES"), licences(&metadata)?)?;
    output(Command::new(&tool).args(["man", "-o"]).arg(folder.join("share/man/man1")))?;
    for (shell, path) in COMPLETIONS.map(|(shell, path)| (shell, folder.join(path))) {
        fs::create_dir_all(path.parent().context("a folder")?)?;
        output(Command::new(&tool).args(["completions", shell, "-o"]).arg(path))?;
    }
    let (path, partial) = (dist.join(format!("{name}.tar.gz")), dist.join("partial"));
    let mut archive = tar::Builder::new(GzEncoder::new(File::create(&partial)?, compression));
    archive.mode(tar::HeaderMode::Deterministic);
    append(&mut archive, &folder, Path::new(&name))?;
    for part in COPIED {
        append(&mut archive, &workspace_root().join(part), &Path::new(&name).join(part))?;
    }
    archive.into_inner()?.finish()?;
    fs::rename(partial, &path)?;
    fs::remove_dir_all(folder)?;
    println!("{}", path.display());
    Ok(())
}

fn sorted_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> =
        fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    paths.sort();
    Ok(paths)
}

/// In the order of their names, so that the same files give the same archive.
fn append(archive: &mut tar::Builder<GzEncoder<File>>, path: &Path, name: &Path) -> Result<()> {
    archive.append_path_with_name(path, name).with_context(|| path.display().to_string())?;
    for inner in if path.is_dir() { sorted_entries(path)? } else { Vec::new() } {
        append(archive, &inner, &name.join(inner.file_name().context("an entry has a name")?))?;
    }
    Ok(())
}

/// The licences of the crates that the executable holds.
fn licences(metadata: &serde_json::Value) -> Result<String> {
    let linked = cargo("tree --locked --edges normal,no-proc-macro --prefix none")?;
    let mut text = "The unkern executable holds code from these crates.\n".to_owned();
    for package in metadata["packages"].as_array().context("no packages")? {
        let [name, version, licence, manifest] = ["name", "version", "license", "manifest_path"]
            .map(|key| package[key].as_str().unwrap_or(""));
        let title = format!("{name} v{version}");
        if package["source"].is_null() || !linked.lines().any(|line| line == title) {
            continue;
        }
        text += &format!("\n======== {title}: {licence}\n");
        for path in sorted_entries(Path::new(manifest).parent().context("a folder")?)? {
            let file = path.file_name().and_then(OsStr::to_str).unwrap_or("").to_uppercase();
            if path.is_file()
                && ["LICEN", "COPYING", "NOTICE"].iter().any(|it| file.starts_with(it))
            {
                text += &format!("\n{}", String::from_utf8_lossy(&fs::read(path)?));
            }
        }
    }
    Ok(text)
}
