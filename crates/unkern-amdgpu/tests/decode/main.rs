mod assemble;
mod older;
mod operands;
mod random;
mod text;

use unkern_amdgpu::{Decoder, Feature, Generation, Instruction, Target};

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Decodes words that hold exactly one instruction.
#[track_caller]
fn decode(processor: &str, words: &[u32]) -> Instruction {
    let decoder = Decoder::new(Target::from_name(processor).unwrap());
    let instruction = decoder.decode(&bytes(words)).unwrap();
    assert_eq!(instruction.size() as usize, 4 * words.len(), "{instruction}");
    instruction
}

#[test]
fn targets_are_found_by_name_and_number() {
    let target = Target::from_elf_mach(0x3f).unwrap();
    assert_eq!((target.name(), target.generation()), ("gfx90a", Generation::Gfx9));
    assert!(target.has(Feature::PackedWorkItemIds) && !target.has(Feature::Gfx940Instructions));
    assert_eq!(target.with_wave_size(32).wave_size(), 64);
    assert_eq!(Target::from_name("gfx11-generic").unwrap().wave_size(), 32);
    assert_eq!(Target::from_name("gfx1250").unwrap().with_wave_size(64).wave_size(), 32);
    assert_eq!(Target::from_name("gfx999"), None);
    let numbers = [0x40, 0x4b, 0x4f, 0x58, 0x49, 0x5a, 0x5f];
    assert_eq!(
        numbers.map(|number| Target::from_elf_mach(number).unwrap().name()),
        ["gfx940", "gfx941", "gfx950", "gfx1153", "gfx1250", "gfx1251", "gfx9-4-generic"]
    );
}
