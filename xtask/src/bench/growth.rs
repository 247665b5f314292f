//! `cargo xtask bench --sections N`: how the cost of `decompile` grows with the size of a kernel.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::Result;

use super::{Bench, UNKERN_RUNS, library, seconds};

/// Each section has a branch with memory accesses, and a loop that divides.
fn source(sections: usize) -> Result<String> {
    let mut text =
        "kernel void big(global const uint *in, global uint *out, global float *f, uint b) {
        size_t i = get_global_id(0); uint a = in[i]; float s = f[i];\n"
            .to_owned();
    for k in 0..sections {
        let (bit, factor) = (k % 13, 2 * k + 3);
        writeln!(
            text,
            "if (a >> {bit} & 1) out[i + {k}] = b = b * {factor} + in[(a + {k}) & 1023];"
        )?;
        writeln!(text, "else s = fma(s, {k}.5f, f[b & 255]);")?;
        writeln!(text, "for (uint j = a & 7; j < (b & 15); j++) a += in[j + {k}] / (b | 1);")?;
    }
    Ok(text + "out[i] = a + b; f[i] = s; }\n")
}

pub fn run(bench: &Bench, sections: usize) -> Result<()> {
    println!("| Sections | Time | Heap |\n| ---: | ---: | ---: |");
    let mut costs = Vec::new();
    for sections in [sections, 10 * sections] {
        let path = bench.scratch.join("big.cl");
        fs::write(&path, source(sections)?)?;
        let mut command = Command::new(&bench.unkern);
        command.arg("decompile").arg(bench.compile(&path)?);
        let (time, heap) = (seconds(&mut command, UNKERN_RUNS)?, library::watch(&mut command)?.1);
        println!("| {sections} | {time:.3} s | {heap:.1} MB |");
        costs.push((time, heap));
    }
    println!(
        "\n{:.1}× the time, {:.1}× the heap",
        costs[1].0 / costs[0].0,
        costs[1].1 / costs[0].1
    );
    Ok(())
}
