//! Tests of the decoder and the semantics, against LLVM and QEMU.

mod cases;
mod opcodes;

use std::path::Path;
use std::process::Command;

struct Random(unkern_ir::random::SplitMix64);

impl Random {
    fn new(seed: u64) -> Self {
        Self(unkern_ir::random::SplitMix64(seed))
    }

    fn next(&mut self) -> u64 {
        self.0.bits()
    }

    fn word(&mut self) -> u32 {
        self.next() as u32
    }

    fn below(&mut self, end: usize) -> usize {
        self.word() as usize % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

fn tool(folder: &Path, command: &str) {
    let words: Vec<&str> = command.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", words[0]));
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
