//! Whatever the code is, lifting ends and gives valid IR.

use unkern_amdgpu::lift::Options;
use unkern_amdgpu::{Decoder, Target};

use crate::{assemble, lift_all};

const KERNELS: usize = 40;
const INSTRUCTIONS: usize = 200;

struct Random(u64);

impl Random {
    fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as u32
    }

    /// Words that decode, often with few bits set so that modifiers and reserved fields are clear.
    fn instruction(&mut self, decoder: Decoder) -> Vec<u32> {
        loop {
            let mut words = [0; 5].map(|_| self.word());
            if self.word().is_multiple_of(2) {
                words[0] = 1 << 31 | words[0] & (0xffff_0000 | self.word() & self.word());
                words[1] &= self.word() & self.word() | 0x0402_0100 & self.word();
            }
            let bytes = words.map(u32::to_le_bytes);
            if let Some(instruction) = decoder.decode(bytes.as_flattened()) {
                return words[..instruction.size() as usize / 4].to_vec();
            }
        }
    }

    /// A conditional branch nearby, which may land inside an instruction.
    fn branch(&mut self) -> String {
        format!("s_cbranch_scc1 {}\n", self.word() as i32 % 40)
    }
}

#[test]
fn random_code_verifies() {
    let mut random = Random(1);
    let targets =
        ["gfx803", "gfx906", "gfx942", "gfx1030", "gfx1100", "gfx1200"].map(|name| (name, 64));
    for (processor, wave_size) in targets.into_iter().chain([("gfx1010", 32), ("gfx1200", 32)]) {
        let decoder = Decoder::new(Target::from_name(processor).unwrap().with_wave_size(wave_size));
        let mut line = || match random.word() % 200 {
            0 => format!(".long {}\n", random.word()),
            1..12 => random.branch(),
            _ => random.instruction(decoder).iter().map(|word| format!(".long {word}\n")).collect(),
        };
        let bodies: Vec<String> =
            (0..KERNELS).map(|_| (0..INSTRUCTIONS).map(|_| line()).collect()).collect();
        let modules = lift_all(&assemble(processor, wave_size, &bodies), Options::default());
        let ops: usize = modules.iter().map(|module| module.functions[0].placed().count()).sum();
        assert!(ops > KERNELS * INSTRUCTIONS, "{processor} lifted only {ops} ops");
    }
}
