//! IR text in, source out, with no passes between. A real compiler then reads each source.

mod c;
mod depth;
mod files;
mod hip;
mod opencl;

use std::io::Write;
use std::process::{Command, Stdio};

use unkern_source::{Language, Source, print_program};

fn module(header: &str, ir: &str) -> unkern_ir::Module {
    let text = format!("unkern-ir 1\n{header}\n{ir}");
    unkern_ir::text::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text:.2000}"))
}

/// The source of the first function, which is a kernel for gfx900.
fn kernel(ir: &str) -> Source {
    kernel_in(Language::OpenCl, ir)
}

fn kernel_in(language: Language, ir: &str) -> Source {
    let pointers = "pointers generic 64 global 64 constant 64 local 32 private 32";
    let module = module(&format!("target \"gfx900\"\nstage \"elements\"\n{pointers}"), ir);
    let function = &module.functions[0];
    language.print_kernel(&module, function, function.kernel.as_ref().unwrap())
}

fn program(ir: &str) -> Source {
    let pointers = "pointers generic 64 global 64 constant 64 local 64 private 64";
    print_program(&module(&format!("target \"x86_64\"\nstage \"elements\"\ntyped\n{pointers}"), ir))
}

fn compile(options: &[&str], source: &str) {
    let mut clang = Command::new("clang-19")
        .args(options)
        .arg("-")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("scripts/test installs clang-19");
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = clang.wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors:.2000}\n{source:.5000}");
}

fn compile_opencl(source: &str) {
    let target = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib"];
    compile(
        &[&target[..], &["-cl-std=CL2.0", "-fsyntax-only", "-Werror", "-x", "cl"]].concat(),
        source,
    );
}

/// Builds a program, runs it, and gives what it prints.
fn run_c(source: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    let options = ["-std=c11", "-fwrapv", "-fno-strict-aliasing", "-w", "-x", "c", "-o"];
    compile(&[&options[..], &[path.to_str().unwrap()]].concat(), source);
    let output = Command::new(path).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

const INTEGER_OPS: &str = "add sub mul umul_high smul_high udiv sdiv urem srem umin umax smin smax \
    uadd_sat sadd_sat usub_sat ssub_sat and or xor";

/// A block that applies each op that all languages have, and then `more`, to each type.
fn each_op(space: &str, more: &[&str]) -> String {
    let integer = [
        "abs A",
        "not A",
        "popcount A",
        "clz A",
        "ctz A",
        "reverse_bits A",
        "shl A, %n",
        "ashr A, %n",
    ]
    .into_iter()
    .chain(["funnel_right A, B, %n", "funnel_right A, A, 3_i32", "ftos %a_f32", "ftou %a_f64"])
    .map(str::to_owned)
    .chain(INTEGER_OPS.split(' ').map(|op| format!("{op} A, B")));
    let float =
        ["fadd A, B", "fdiv A, B", "fma A, B, A", "fneg A", "copysign A, B", "fmin A, B", "sqrt A"]
            .iter()
            .chain(&[
                "round[down] A",
                "ldexp A, %n",
                "frexp_mantissa A",
                "approximate[rsqrt] A",
                "sitof %n",
            ])
            .chain(more)
            .map(|it| it.to_string());
    let mut text = format!("entry(%p: ptr<{space}>):\n%n: i32 = load %p\n");
    let (integer, float): (Vec<_>, Vec<_>) = (integer.collect(), float.collect());
    for ty in ["f16", "f32", "f64", "i8", "i16", "i32", "i64"] {
        text += &format!("%a_{ty}: {ty} = load %p\n%b_{ty}: {ty} = load[volatile=true] %p\n");
        for (index, op) in if ty.starts_with('i') { &integer } else { &float }.iter().enumerate() {
            let op = op.replace('A', &format!("%a_{ty}")).replace('B', &format!("%b_{ty}"));
            text += &format!("%r{index}_{ty}: {ty} = {op}\nstore %p, %r{index}_{ty}\n");
        }
    }
    text + "return\n"
}
