mod coverage;
mod kernels;
mod random;
mod semantics;
mod wave;

use std::process::Command;

use unkern_amdgpu::Target;
use unkern_amdgpu::lift::{Options, lift_kernel};
use unkern_container::CodeObject;
use unkern_ir::{Module, Op};

/// Compiles or assembles a source, whose file name tells its language.
fn build(name: &str, source: &str, processor: &str, options: &[&str]) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), source).unwrap();
    let is_new =
        ["gfx950", "gfx125", "gfx1153", "gfx9-4"].iter().any(|it| processor.starts_with(it));
    let output = Command::new(if is_new { "clang-22" } else { "clang-19" })
        .args([name, "-o", "out", "-target", "amdgcn-amd-amdhsa", "-nogpulib"])
        .arg(format!("-mcpu={processor}"))
        .args(options)
        .current_dir(&directory)
        .output()
        .expect("the tests need clang-19 and clang-22; scripts/test installs them");
    assert!(output.status.success(), "{processor}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(directory.path().join("out")).unwrap()
}

/// Assembles a kernel for each body. `s[0:1]` points to 16 bytes of arguments.
fn assemble(processor: &str, wave_size: u32, bodies: &[String]) -> Vec<u8> {
    let settings = match processor {
        "gfx90a" | "gfx942" | "gfx950" => ".amdhsa_accum_offset 32".to_owned(),
        _ if processor.len() == 6 => String::new(),
        _ => format!(".amdhsa_wavefront_size32 {}", u8::from(wave_size == 32)),
    };
    let kernel = |(index, body)| {
        format!(
            ".text\n.globl k{index}\n.protected k{index}\n.p2align 8\n.type k{index},@function\n\
             k{index}:\n{body}\n.size k{index}, .-k{index}\n\
             .rodata\n.p2align 6\n.amdhsa_kernel k{index}\n.amdhsa_kernarg_size 16\n\
             .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_next_free_vgpr 40\n\
             .amdhsa_next_free_sgpr 40\n{settings}\n.end_amdhsa_kernel\n"
        )
    };
    let source: String = bodies.iter().enumerate().map(kernel).collect();
    build("in.s", &source, processor, if wave_size == 64 { &["-mwavefrontsize64"] } else { &[] })
}

/// Lifts and verifies every kernel.
fn lift_all(bytes: &[u8], options: Options) -> Vec<Module> {
    let object = CodeObject::parse(bytes).unwrap();
    let target = Target::from_elf_mach(object.processor.mach).unwrap();
    let lift = |kernel| lift_kernel(&object, kernel, target, options).unwrap();
    let modules: Vec<_> = object.kernels.iter().map(lift).collect();
    modules.iter().for_each(|module| unkern_ir::verify(module).unwrap());
    modules
}

fn opaque_texts(module: &Module) -> Vec<&str> {
    let mut texts = Vec::new();
    for function in &module.functions {
        for (_, inst) in function.placed() {
            if let Op::Opaque { text } = function.insts[inst].op {
                texts.push(function.symbol(text));
            }
        }
    }
    texts
}
