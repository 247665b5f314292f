//! `cargo xtask bench --sections N`: how the cost of `decompile` grows with the size of a function.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{Bench, UNKERN_RUNS, execute, library, seconds};

/// Makes an input of some size, and gives its path.
type Maker = fn(&Bench, usize) -> Result<PathBuf>;

/// Each with the size that one section stands for.
const SHAPES: [(&str, usize, Maker); 4] = [
    ("sections of a kernel", 1, sections),
    ("early returns in a kernel", 5, early_returns),
    ("live values in a Hexagon function", 5, live_values),
    ("branches in LLVM IR", 50, branches),
];

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

fn save(bench: &Bench, name: &str, text: String) -> Result<PathBuf> {
    fs::write(bench.scratch.join(name), text)?;
    Ok(bench.scratch.join(name))
}

fn kernel(bench: &Bench, body: String) -> Result<PathBuf> {
    let text = format!(
        "kernel void big(global const uint *in, global uint *out, global float *f, uint b) {{
            size_t i = get_global_id(0); uint a = in[i]; float s = f[i];
            {body} out[i] = a + b; f[i] = s;
        }}"
    );
    bench.compile(&save(bench, "big.cl", text)?)
}

/// Each section has a branch with memory accesses, and a loop that divides.
fn sections(bench: &Bench, count: usize) -> Result<PathBuf> {
    let section = |k: usize| {
        let (bit, factor) = (k % 13, 2 * k + 3);
        format!(
            "if (a >> {bit} & 1) out[i + {k}] = b = b * {factor} + in[(a + {k}) & 1023];
            else s = fma(s, {k}.5f, f[b & 255]);
            for (uint j = a & 7; j < (b & 15); j++) a += in[j + {k}] / (b | 1);"
        )
    };
    kernel(bench, repeated(count, section))
}

fn early_returns(bench: &Bench, count: usize) -> Result<PathBuf> {
    kernel(
        bench,
        repeated(count, |k| format!("if (in[i + {k}] == {k}) return; out[i + 64 * {k}] = b;")),
    )
}

fn live_values(bench: &Bench, count: usize) -> Result<PathBuf> {
    let values = repeated(count, |k| format!("int v{k} = g({k});"));
    let uses = repeated(count, |k| format!("if (g(v{k})) c += v{};", k * 7 % count));
    let source =
        save(bench, "big.c", format!("int g(int); int f(int c) {{ {values} {uses} return c; }}"))?;
    let (mut clang, object) = (Command::new("clang-19"), source.with_extension("o"));
    execute(clang.args(["--target=hexagon", "-mv67", "-O1", "-c", "-o"]).arg(&object).arg(source))?;
    Ok(object)
}

fn branches(bench: &Bench, count: usize) -> Result<PathBuf> {
    let step = |k: usize| {
        let next = k + 1;
        format!(
            "%c{k} = icmp slt i32 %a{k}, {k}\n br i1 %c{k}, label %t{k}, label %m{next}
            t{k}:\n %x{k} = call i32 @g(i32 %a{k})\n br label %m{next}
            m{next}:\n %a{next} = phi i32 [%a{k}, %m{k}], [%x{k}, %t{k}]"
        )
    };
    let body = repeated(count, step);
    let head = "declare i32 @g(i32)\ndefine i32 @f(i32 %a0) {\nm0:";
    save(bench, "big.ll", format!("{head}\n{body} ret i32 %a{count}\n}}\n"))
}

pub fn run(bench: &Bench, sections: usize) -> Result<()> {
    println!(
        "| Shape | Size | Time | At ten times the size | Its heap |\n| --- | ---: | ---: | ---: | ---: |"
    );
    for (name, scale, make) in SHAPES {
        let cost = |size| -> Result<(f64, f64)> {
            let mut command = Command::new(&bench.unkern);
            command.arg("decompile").arg(make(bench, size)?);
            Ok((seconds(&mut command, UNKERN_RUNS)?, library::watch(&mut command)?.1))
        };
        let size = scale * sections;
        let ((small, _), (large, heap)) = (cost(size)?, cost(10 * size)?);
        println!("| {name} | {size} | {small:.3} s | {:.1}× | {heap:.0} MB |", large / small);
    }
    Ok(())
}
