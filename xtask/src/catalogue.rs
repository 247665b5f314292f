//! `cargo xtask catalogue`: the fingerprints of the library bodies that the decompiler may replace.
//!
//! Each function is built in each of [`BUILDS`], also with the signs that an optimiser merges into
//! a body. Writing the catalogue needs clang 15, 19 and 22, Debian's device libraries, and the folder
//! of ROCm 6's. `--check` makes one build with Debian's, and fails if the catalogue lacks a body of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::{cargo, device_libraries, output, target_folder, workspace_root, write_generated};

const CATALOGUE: &str = "crates/unkern-passes/src/idioms/catalogue.txt";

const UNARY: [&str; 29] = [
    "exp", "exp2", "exp10", "log", "log2", "log10", "sqrt", "rsqrt", "recip", "sin", "cos", "tan",
    "tanh", "sinh", "cosh", "log1p", "asinh", "acosh", "atanh", "asin", "acos", "atan", "asinpi",
    "acospi", "atanpi", "tanpi", "cbrt", "erf", "erfc",
];
/// Two of each class that `pow` tells apart. A body counts only if both give it.
const EXPONENTS: [[f64; 2]; 6] =
    [[2.2, 0.3], [-2.2, -0.3], [20.0, 22.0], [-20.0, -22.0], [21.0, 23.0], [-21.0, -23.0]];

/// The version of clang, the libraries, the processor, the level of optimisation, and then
/// `flush` for denormals or `rounded` for HIP's correctly rounded square roots.
const BUILDS: [&str; 34] = [
    "19 debian gfx900 O2",
    "19 debian gfx700 O2 flush",
    "19 debian gfx803 O2 flush",
    "19 debian gfx900 O2 flush",
    "19 debian gfx90a O2",
    "19 debian gfx90a O3 rounded",
    "19 debian gfx1030 O2",
    "19 debian gfx1100 O2",
    "19 debian gfx803 O0 flush",
    "19 debian gfx900 O0",
    "19 debian gfx1100 O0",
    "22 debian gfx900 O2",
    "22 debian gfx942 O2",
    "22 debian gfx942 O3 rounded",
    "22 debian gfx1200 O2",
    "22 debian gfx942 O0",
    "22 debian gfx1200 O0",
    "15 debian gfx803 O3 flush rounded",
    "15 debian gfx900 O3 rounded",
    "15 debian gfx90a O3 rounded",
    "15 debian gfx1030 O3 rounded",
    "15 debian gfx900 O2",
    "19 rocm6 gfx803 O2 flush",
    "19 rocm6 gfx900 O2",
    "19 rocm6 gfx942 O3 rounded",
    "19 rocm6 gfx942 O3 flush rounded",
    "19 rocm6 gfx1030 O2",
    "19 rocm6 gfx1100 O3 rounded",
    "19 rocm6 gfx1200 O3 rounded",
    "22 rocm6 gfx942 O2",
    "22 rocm6 gfx942 O3 rounded",
    "22 rocm6 gfx942 O3 flush rounded",
    "22 rocm6 gfx1100 O3 rounded",
    "22 rocm6 gfx1200 O2",
];

struct Kernel {
    /// As the catalogue writes it.
    call: String,
    exponent: Option<f64>,
    /// From its parameters on.
    text: String,
}

fn kernels() -> Vec<Kernel> {
    let mut all = Vec::new();
    let mut add = |call: String, exponent, [from, to]: [&str; 2], value: &str| {
        // The scalar unit takes over where the operands are the same for all lanes.
        let loaded = format!(
            "(__global {to} *out, __global const {from} *in) {{ \
             size_t i = get_local_id(0); {from} x = in[i], y = in[i + 999]; out[i] = {value}; }}"
        );
        let passed = format!("(__global {to} *out, {from} x, {from} y) {{ *out = {value}; }}");
        let is_plain = !call.contains(['-', '|']) && Option::<f64>::is_none(&exponent);
        // A last step on the sign bit is one op where the result serves as a float.
        let used = loaded.replace(&format!("= {value};"), &format!("= floor({value});"));
        let used = exponent.is_none().then_some(used);
        for text in [loaded].into_iter().chain(used).chain(is_plain.then_some(passed)) {
            all.push(Kernel { call: call.clone(), exponent, text });
        }
    };
    for (name, from) in [("uitof", "ulong"), ("sitof", "long")] {
        add(format!("{name}(x)"), None, [from, "float"], "(float)x");
    }
    for ty in ["float", "double"] {
        let shapes = [("", "x", "x"), ("", "-x", "-x"), ("", "|x|", "fabs(x)"), ("-", "x", "x")];
        for (name, (sign, written, operand)) in
            UNARY.iter().flat_map(|it| shapes.map(|shape| (it, shape)))
        {
            let function = if *name == "recip" { "1 / " } else { name };
            add(
                format!("{sign}{name}({written})"),
                None,
                [ty; 2],
                &format!("{sign}{function}({operand})"),
            );
        }
        for name in ["pow", "powr"] {
            add(format!("{name}(x,y)"), None, [ty; 2], &format!("{name}(x, y)"));
            add(format!("{name}(|x|,y)"), None, [ty; 2], &format!("{name}(fabs(x), y)"));
            for &exponent in EXPONENTS[..if name == "pow" { 6 } else { 2 }].as_flattened() {
                add(
                    format!("{name}(x,y)"),
                    Some(exponent),
                    [ty; 2],
                    &format!("{name}(x, ({ty}){exponent:?})"),
                );
            }
        }
    }
    all
}

struct Tools {
    unkern: PathBuf,
    fingerprints: PathBuf,
    /// Keeps the code objects from one run to the next.
    scratch: PathBuf,
    rocm6: PathBuf,
}

impl Tools {
    fn new(rocm6: PathBuf, is_release: bool) -> Result<Self> {
        let (target, profile) = (target_folder(), if is_release { "release" } else { "dev" });
        cargo(&format!(
            "build -p unkern -p unkern-passes --bin unkern --example fingerprints --profile {profile}"
        ))?;
        let (built, scratch) =
            (target.join(if is_release { "release" } else { "debug" }), target.join("catalogue"));
        fs::create_dir_all(&scratch)?;
        let (unkern, fingerprints) = (built.join("unkern"), built.join("examples/fingerprints"));
        Ok(Self { unkern, fingerprints, scratch, rocm6 })
    }

    fn compile(&self, build: &str, source: &str) -> Result<PathBuf> {
        let words: Vec<&str> = build.split(' ').collect();
        let [version, libraries, gpu, level, ref modes @ ..] = words[..] else {
            bail!("{build} is no build")
        };
        let folder =
            if libraries == "debian" { Path::new(device_libraries::DEBIAN) } else { &self.rocm6 };
        let mut command = device_libraries::clang(version, folder, gpu, 4, modes);
        command.arg("-c").arg(format!("-{level}"));
        let mut key = DefaultHasher::new();
        (format!("{command:?}"), source).hash(&mut key);
        let (text, object) =
            (self.scratch.join("bodies.cl"), self.scratch.join(format!("{:x}.o", key.finish())));
        if !object.exists() {
            fs::write(&text, source)?;
            output(command.arg(text).arg("-o").arg(&object))?;
        }
        Ok(object)
    }

    /// The catalogue's lines for one build.
    fn entries(&self, build: &str, kernels: &[Kernel]) -> Result<BTreeSet<String>> {
        let source = kernels
            .iter()
            .enumerate()
            .map(|(index, it)| format!("__kernel void k{index}{}\n", it.text));
        let object = self.compile(build, &source.collect::<String>())?;
        let lifted = output(
            Command::new(&self.unkern).args(["lift", "--json", "--after", "memory"]).arg(object),
        )?;
        let (mut questions, mut asked) = (String::new(), Vec::new());
        for record in serde_json::Deserializer::from_str(&lifted).into_iter::<serde_json::Value>() {
            let record = record?;
            let index = record["name"]
                .as_str()
                .and_then(|name| name.strip_prefix('k')?.parse::<usize>().ok());
            let kernel = &kernels[index.context("a kernel has a strange name")?];
            if record["complete"] == true {
                let exponent = kernel.exponent.map_or("-".to_owned(), |it| it.to_string());
                writeln!(questions, "{} {exponent} {}", kernel.call, record["text"])?;
                asked.push(kernel);
            }
        }
        let path = self.scratch.join("questions");
        fs::write(&path, questions)?;
        let answers =
            output(Command::new(&self.fingerprints).stdin(Stdio::from(fs::File::open(path)?)))?;
        let (mut votes, mut refused) =
            (BTreeMap::<&str, u32>::new(), BTreeMap::<&str, Vec<&str>>::new());
        for (kernel, answer) in asked.iter().zip(answers.lines()) {
            match answer.strip_prefix("# ") {
                Some(why) => refused.entry(why).or_default().push(&kernel.call),
                None => {
                    *votes.entry(answer).or_default() +=
                        if kernel.exponent.is_some() { 1 } else { 2 }
                }
            }
        }
        votes.retain(|_, votes| *votes >= 2);
        eprintln!("{build}: {} bodies", votes.len());
        refused.iter().for_each(|(why, calls)| eprintln!("    {why}: {}", calls.join(" ")));
        Ok(votes.into_keys().map(str::to_owned).collect())
    }
}

pub fn run(rocm6: PathBuf, is_check: bool) -> Result<()> {
    let (tools, kernels) = (Tools::new(rocm6, !is_check)?, kernels());
    if is_check {
        let known = fs::read_to_string(workspace_root().join(CATALOGUE))?;
        let entries = tools.entries(BUILDS[0], &kernels)?;
        ensure!(entries.len() > UNARY.len(), "hardly any body has a fingerprint");
        // Of two calls with one body, such as `cos(x)` and `cos(-x)`, only one is listed.
        let lacks = |entry: &&String| entry.split(' ').nth(1).is_none_or(|it| !known.contains(it));
        let missing: Vec<&String> = entries.iter().filter(lacks).collect();
        ensure!(missing.is_empty(), "{CATALOGUE} is stale, as it lacks {missing:?}");
        return Ok(());
    }
    let mut calls: BTreeMap<String, String> = BTreeMap::new();
    for build in BUILDS {
        for entry in tools.entries(build, &kernels)? {
            let (call, fingerprint) = entry.split_once(' ').context("an entry has two fields")?;
            let known = calls.entry(fingerprint.to_owned()).or_insert_with(|| call.to_owned());
            if call.len() < known.len() {
                call.clone_into(known);
            }
        }
    }
    let lines: BTreeSet<String> =
        calls.iter().map(|(fingerprint, call)| format!("{call} {fingerprint}\n")).collect();
    let text = String::from_iter(
        ["# Generated by `cargo xtask catalogue`.\n".to_owned()].into_iter().chain(lines),
    );
    write_generated(CATALOGUE, text.as_bytes(), false)
}
