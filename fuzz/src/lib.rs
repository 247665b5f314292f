//! What the fuzz targets do with an input. Targets that share a function differ in their seeds.
//!
//! Each panics if unkern does, or if it lets a control code into its output.

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use unkern::{DecompileOptions, Error, ErrorKind, File, Launch, Selection, Unit};
use unkern_amdgpu::Target;
use unkern_mutate::{Context, Log, Options};
use unkern_spirv::Module;

static SAXPY: LazyLock<Vec<u8>> = LazyLock::new(|| example("saxpy.hsaco"));
static COLLATZ: LazyLock<Vec<u8>> = LazyLock::new(|| example("collatz.spv"));
const STEPS: u64 = 2000;

/// Under `cargo fuzz`, a target. In any other build, a program that replays the files it is given.
#[macro_export]
macro_rules! target {
    ($body:path) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $body(bytes));

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            std::env::args_os().skip(1).try_for_each(|path| Ok($body(&std::fs::read(path)?)))
        }
    };
}

fn example(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name)).unwrap()
}

/// Any error will do, but for a panic that the library has caught.
fn allowed<T>(result: Result<T, Error>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

fn assert_plain(text: &str) {
    let is_control = |it: char| it.is_control() && !"\n\t".contains(it);
    assert!(!text.contains(is_control), "{:?}", text.lines().find(|it| it.contains(is_control)));
}

fn decompile(unit: &Unit) {
    let in_hip = unit.is_kernel().then_some(unkern::Language::Hip);
    for language in in_hip.into_iter().chain([unkern::Language::OpenCl]) {
        let options = DecompileOptions::default().language(language);
        let Some(source) = allowed(unit.decompile(&options)) else { continue };
        assert_plain(&source.text());
        assert!(!source.gaps().iter().any(|gap| gap.contains("unkern panicked")));
    }
}

fn read(file: Result<File, Error>, work: impl Fn(&Unit)) {
    let (Some(file), all) = (allowed(file), Selection::default()) else { return };
    if let Some(assembly) = allowed(file.disassemble(&all)) {
        let mut text = Vec::new();
        assembly.write(&mut text).unwrap();
        assert_plain(std::str::from_utf8(&text).unwrap());
    }
    for unit in allowed(file.list(&all)).unwrap_or_default().iter().take(4) {
        std::hint::black_box((unit.demangled(), unit.resources(), unit.parameters()));
        work(unit);
    }
    let named = allowed(file.list(&all.kernel("*").unwrap())).unwrap_or_default();
    let programs = named.iter().filter(|unit| !unit.is_kernel());
    programs.flat_map(Unit::split).take(2).for_each(|function| decompile(&function));
}

fn decompile_and_start(unit: &Unit) {
    decompile(unit);
    if !unit.is_kernel() {
        allowed(unit.run(&Launch::default().max_steps(STEPS)));
    }
}

/// Lists, disassembles and decompiles a file, and starts it if it is a program.
pub fn any_file(bytes: &[u8]) {
    read(File::open(bytes), decompile_and_start);
}

/// Bare code.
pub fn hexagon(bytes: &[u8]) {
    read(unkern::hexagon::Options::default().base(0x1_0000).open(bytes), decompile_and_start);
}

/// Most changes leave the code as it was, so only one input in eight is also decompiled.
pub fn code_objects(bytes: &[u8]) {
    let sum = bytes.iter().fold(0_u8, |sum, &byte| sum.wrapping_add(byte));
    read(File::open(bytes), if sum % 8 == 0 { decompile } else { |_: &Unit| {} });
}

/// A byte for the processor's number, a kernel descriptor, and then the kernel's code.
pub fn amdgpu(bytes: &[u8]) {
    let Some(([mach, descriptor @ ..], code)) = bytes.split_first_chunk::<65>() else { return };
    let Some(target) = Target::from_elf_mach(*mach) else { return };
    let data = |bytes: &[u8]| {
        let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        words.fold(String::new(), |mut text, word| {
            let _ = writeln!(text, ".long {word}");
            text
        })
    };
    let argument = |index| {
        let kind = ["global_buffer, .address_space: global", "by_value"][usize::from(index > 2)];
        format!("{{.offset: {}, .size: 8, .value_kind: {kind}}}", 8 * index)
    };
    let listing = format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\n.text\n.type k,@function\nk:\n{}
         .section .rodata,#alloc\n.p2align 6\n.type k.kd,@object\nk.kd:\n{}.quad k-k.kd\n{}
         .amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n- {{.name: k, .symbol: k.kd, \
         .kernarg_segment_size: 48, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, \
         .private_segment_fixed_size: 0, .max_flat_workgroup_size: 256, .sgpr_count: 32, \
         .vgpr_count: 32, .wavefront_size: 64, .args: [{}]}}\n...\n.end_amdgpu_metadata\n",
        data(code),
        data(&descriptor[..16]),
        data(&descriptor[24..]),
        (0..6).map(argument).collect::<Vec<_>>().join(", "),
    );
    // Only a kernel without code may be refused, or the target would test nothing.
    assert_eq!(File::open(listing.as_bytes()).err().filter(|_| code.len() >= 4), None);
    any_file(listing.as_bytes());
}

/// As [`any_file`], and a few transformations of the module.
pub fn spirv(bytes: &[u8]) {
    any_file(bytes);
    let Some(mut context) = context(bytes, &[]) else { return };
    let kinds: Vec<_> = unkern_mutate::kinds().collect();
    let donors = [Module::read(bytes).unwrap()];
    let seed = bytes.len() as u64;
    unkern_mutate::mutate(&mut context, Options { seed, steps: 8, kinds: &kinds, donors: &donors });
    Module::read(&context.to_bytes()).unwrap();
}

fn context(module: &[u8], uniforms: &[unkern_mutate::Uniform]) -> Option<Context> {
    Context::new(Module::read(module).ok()?, uniforms).ok()
}

/// The small files beside an input: a mutation log, facts, a launch, or a buffer as `.npy`.
pub fn settings(bytes: &[u8]) {
    if unkern_launch::npy::is_npy(bytes) {
        return drop(unkern_launch::npy::decode(bytes.to_vec()));
    }
    let text = String::from_utf8_lossy(bytes);
    if let Ok(uniforms) = unkern_mutate::read_uniforms(&text) {
        context(&COLLATZ, &uniforms);
    }
    if let Ok(log) = Log::parse(&text)
        && let Some(mut context) = context(&COLLATZ, &log.uniforms)
    {
        context.replay(&log.records);
        Module::read(&context.to_bytes()).unwrap();
    }
    // A launch can name any file to fill a buffer from.
    let launches = allowed(Launch::parse(bytes, Path::new(""))).filter(|_| !text.contains("from"));
    if let Some(launch) = launches.into_iter().flatten().last() {
        let file = File::open(&SAXPY).unwrap();
        allowed(file.list(&Selection::default()).unwrap()[0].run(&launch.max_steps(STEPS)));
    }
}
