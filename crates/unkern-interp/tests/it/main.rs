//! Tests of the wave driver, on IR text.

mod ops;
mod programs;
mod scheduling;
mod waves;

use unkern_interp::wave::{Form, Program, Settings};
use unkern_interp::{Argument, Fault, Grid, Launch, Memory};
use unkern_ir::Module;

fn module(pointer_bits: u32, text: &str) -> Module {
    let wide = pointer_bits;
    let narrow = wide.min(32);
    let pointers = format!(
        "pointers generic {wide} global {wide} constant {wide} local {narrow} private {narrow}"
    );
    let text = format!("unkern-ir 1\ntarget \"test\"\nstage \"test\"\n{pointers}\n{text}\n");
    unkern_ir::text::parse(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"))
}

/// A kernel with one buffer, `%0`. Its body starts with the global id in `%1`, that as an `i32` in
/// `%2`, and the address of the work-item's own word in `%4`.
fn kernel(wave_size: u32, body: &str) -> Module {
    let head = format!(
        "func \"k\" {{\nwave {wave_size}\nkernel group 256 local 1024 private 16\nparam \"out\" \"uint*\" size 8
        b0(%0: ptr<global>):
            %1: i64 = query[global_id, 0]
            %2: i32 = trunc %1
            %3: i64 = shl %1, 2_i32
            %4: ptr<global> = ptr_add %0, %3"
    );
    module(64, &format!("{head}\n{}\n}}", body.trim()))
}

fn launch(grid: Grid, words: &[u32]) -> (Launch, Memory) {
    let mut memory = Memory::new(64);
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let address = memory.add("out", bytes, 4, true).unwrap();
    (Launch { grid, arguments: vec![Argument::Bytes(address.to_le_bytes().to_vec())] }, memory)
}

fn words(memory: &Memory) -> Vec<u32> {
    memory.objects()[0]
        .bytes()
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| u32::from_le_bytes(bytes))
        .collect()
}

/// Runs on a buffer with a zero for each work-item.
fn run_with(module: &Module, grid: Grid, settings: Settings) -> Result<Vec<u32>, Fault> {
    let (launch, mut memory) = launch(grid, &vec![0; grid.global[0] as usize]);
    Program::new(module, 0, Form::Thread).run(&launch, &mut memory, &settings)?;
    Ok(words(&memory))
}

fn run(module: &Module, global: u32, local: u32) -> Result<Vec<u32>, Fault> {
    run_with(module, Grid::line(global, local), Settings::default())
}
