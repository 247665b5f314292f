//! What compilers and drivers must be able to read.

use std::path::{Path, PathBuf};
use std::{env, fs};

const MAX_INCLUDED_FILES: usize = 1024;
const INSTALLED: [&str; 8] =
    ["bin", "lib", "lib32", "lib64", "libexec", "include", "share", "etc/OpenCL"];
const SEARCH_PATHS: [&str; 5] =
    ["LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "COMPILER_PATH"];

fn listed_in(variable: &str) -> Vec<PathBuf> {
    let paths = env::var_os(variable).map(|list| env::split_paths(&list).collect::<Vec<_>>());
    paths.into_iter().flatten().filter(|path| path.is_absolute()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A program or a library, and the parts of the prefix that it is installed under.
pub fn installation(program: &Path) -> Vec<PathBuf> {
    let on_path =
        || listed_in("PATH").into_iter().map(|it| it.join(program)).find(|it| it.is_file());
    let found = if program.components().count() > 1 { Some(program.to_owned()) } else { on_path() };
    let mut paths: Vec<PathBuf> = SEARCH_PATHS.into_iter().flat_map(listed_in).collect();
    for file in found.iter().flat_map(|it| [std::path::absolute(it), it.canonicalize()]).flatten() {
        let is_installed = |folder: &&Path| INSTALLED.iter().any(|name| folder.ends_with(name));
        if let Some(prefix) = file.parent().filter(is_installed).and_then(Path::parent) {
            paths.extend(INSTALLED.map(|name| prefix.join(name)));
            // A cross compiler keeps its C library in a folder that is named for the target.
            let is_target = |it: &PathBuf| {
                it.file_name().is_some_and(|it| it.to_string_lossy().contains("-linux-"))
            };
            paths.extend(entries(prefix).filter(is_target));
        }
        paths.push(file);
    }
    paths
}

/// The files that name OpenCL drivers, and where those are installed.
pub fn drivers() -> Vec<PathBuf> {
    let mut places = vec![PathBuf::from("/etc/OpenCL/vendors")];
    places.extend(["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().flat_map(listed_in));
    let files: Vec<PathBuf> =
        places.iter().flat_map(|it| entries(it).chain([it.clone()])).collect();
    let is_list = |file: &&PathBuf| file.extension().is_some_and(|it| it == "icd");
    let named = files
        .iter()
        .filter(is_list)
        .filter_map(|it| Some(fs::read_to_string(it).ok()?.trim().into()));
    let libraries: Vec<PathBuf> = named.chain(listed_in("OCL_ICD_FILENAMES")).collect();
    files.into_iter().chain(libraries.iter().flat_map(|it| installation(it))).collect()
}

/// The files that a user's source includes, given the folder that its `#include` lines look in.
pub fn included(text: &str, directory: &Path) -> Vec<PathBuf> {
    let (mut found, mut work) = (Vec::new(), vec![(text.to_owned(), directory.to_owned())]);
    while let Some((text, own_directory)) = work.pop() {
        let operand =
            |line| str::trim_start(line).strip_prefix('#')?.trim_start().strip_prefix("include");
        for operand in text.lines().filter_map(operand).map(str::trim_start) {
            let Some(name) =
                operand.strip_prefix(['"', '<']).and_then(|it| it.split(['"', '>']).next())
            else {
                // A macro names the file.
                found.push(directory.to_owned());
                continue;
            };
            for file in
                [&*own_directory, directory].into_iter().flat_map(|it| it.join(name).canonicalize())
            {
                if file.is_file() && !found.contains(&file) && found.len() < MAX_INCLUDED_FILES {
                    let text =
                        String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).into_owned();
                    work.extend(file.parent().map(|parent| (text, parent.to_owned())));
                    found.push(file);
                }
            }
        }
    }
    found
}
