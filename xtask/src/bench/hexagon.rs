//! `cargo xtask bench --suite hexagon`: times the commands on large stripped images, which are many
//! copies of the corpus's programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::execute;
use super::library::{best, watch};
use crate::workspace_root;

const MEGABYTES: [u64; 3] = [2, 5, 20];
const RUNS: usize = 3;
const CLANG: &str = "clang-19 --target=hexagon-unknown-elf -mv67 -G0 -O2 -w -ffreestanding -nostdlibinc -fno-pic -c";

fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().expect("a line has a program"));
    command.args(words).current_dir(folder);
    command
}

/// Builds an object that neither needs nor offers a symbol, so that its copies can be linked together.
fn build_closed(folder: &Path, source: &Path, name: &str) -> Result<()> {
    let text = fs::read_to_string(source)?;
    let flags = text.lines().find_map(|it| it.strip_prefix("// hexagon-flags:")).unwrap_or("");
    execute(command(folder, &format!("{CLANG} {flags} -o open.o")).arg(source))?;
    let imports = command(folder, "llvm-nm-19 -uj open.o").output()?;
    ensure!(imports.status.success(), "llvm-nm-19 failed");
    let stub = |name| format!(".globl {name}\n{name}: {{ r0 = add(r0,r1); jumpr r31 }}\n");
    fs::write(
        folder.join("stubs.s"),
        String::from_utf8(imports.stdout)?.lines().map(stub).collect::<String>(),
    )?;
    execute(&mut command(folder, &format!("{CLANG} stubs.s")))?;
    execute(&mut command(folder, &format!("ld.lld-19 -r open.o stubs.o -o {name}")))?;
    execute(&mut command(folder, &format!("llvm-objcopy-19 --wildcard --localize-symbol=* {name}")))
}

fn link(folder: &Path, copies: u64, name: &str) -> Result<PathBuf> {
    let inputs = " all.o".repeat(copies as usize);
    execute(&mut command(
        folder,
        &format!("ld.lld-19 -static -s -Ttext=0x20000 -e 0x20000 -o {name}{inputs}"),
    ))?;
    Ok(folder.join(name))
}

/// The bytes of code in an image.
fn code_size(image: &Path) -> Result<u64> {
    let mut copy = Command::new("llvm-objcopy-19");
    let code = image.with_extension("text");
    execute(copy.args(["-O", "binary", "--only-section=.text"]).args([image, &code]))?;
    Ok(fs::metadata(code)?.len())
}

pub fn run(unkern: &Path, scratch: &Path) -> Result<()> {
    let folder = &scratch.join("hexagon");
    fs::create_dir_all(folder)?;
    let sources = fs::read_dir(workspace_root().join("corpus/programs"))?;
    let mut sources: Vec<PathBuf> = sources.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    sources.sort();
    let names: Vec<String> = (0..sources.len()).map(|it| format!("program{it}.o")).collect();
    sources.iter().zip(&names).try_for_each(|(source, name)| build_closed(folder, source, name))?;
    execute(command(folder, "ld.lld-19 -r -o all.o").args(&names))?;
    let one = link(folder, 1, "one.elf")?;
    let (code, whole) = (code_size(&one)?, fs::metadata(&one)?.len());

    let million = [link(folder, 4_000_000_u64.div_ceil(code), "million.elf")?];
    let words = code_size(&million[0])? / 4;
    println!(
        "Processor time for {words} words\n\n| Command | Time | Speed |\n| --- | ---: | ---: |"
    );
    let peer = best(
        Path::new("llvm-objdump-19"),
        &["-d", "--mattr=+hvxv67,+hvx-length128b"],
        &million,
        0,
        RUNS,
    )?
    .cpu;
    let ours = best(unkern, &["disasm"], &million, 0, RUNS)?.cpu;
    println!(
        "| `llvm-objdump-19 -d` | {peer:.2} s | |\n| `unkern disasm` | {ours:.3} s | {:.0}× |",
        peer / ours
    );

    println!(
        "\n| Image | Code | `disasm` | `decompile` | Its heap |\n| ---: | ---: | ---: | ---: | ---: |"
    );
    let per_copy = fs::metadata(link(folder, 2, "two.elf")?)?.len() - whole;
    for megabytes in MEGABYTES {
        let image =
            link(folder, (megabytes * 1_000_000).div_ceil(per_copy), &format!("{megabytes}.elf"))?;
        let [size, code] =
            [fs::metadata(&image)?.len(), code_size(&image)?].map(|it| it as f64 / 1e6);
        let listed = best(unkern, &["disasm"], std::slice::from_ref(&image), 0, RUNS)?.wall;
        let (seconds, heap) = watch(Command::new(unkern).arg("decompile").arg(&image))?;
        println!("| {size:.1} MB | {code:.1} MB | {listed:.2} s | {seconds:.0} s | {heap:.0} MB |");
    }
    Ok(())
}
