//! Arbitrary bytes, on every processor.

use unkern_amdgpu::{Decoder, Field, Instruction, Target};

use crate::bytes;

/// A word from a linear congruential generator.
pub fn next(state: &mut u64) -> u32 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    (*state >> 32) as u32
}

fn exercise(instruction: Instruction) {
    assert!(instruction.to_string().starts_with(instruction.mnemonic()));
    for register in instruction.reads().chain(instruction.writes()) {
        let end = register.first + u16::from(register.dwords);
        assert!(register.dwords > 0 && end < 256 + 32, "{instruction}");
    }
    for part in instruction.halves().unwrap_or([instruction; 2]) {
        if ["v_fmac_f32", "v_mac_f32", "v_dot2acc_f32_f16"].contains(&part.operation()) {
            assert_eq!(part.register(Field::Src2), part.register(Field::Vdst), "{instruction}");
        }
    }
    for field in [Field::Vdst, Field::Src0, Field::Src2, Field::Imm, Field::Offset, Field::OpSel] {
        instruction.modifiers(field);
        assert!(instruction.operand(field).is_none() || instruction.immediate(field).is_none());
    }
}

#[test]
fn an_instruction_depends_on_exactly_its_own_bytes() {
    let mut state = 1;
    for target in Target::all().flat_map(|target| [target, target.with_wave_size(64)]) {
        let decoder = Decoder::new(target);
        let mut decoded = 0;
        for _ in 0..2000 {
            // Reserved bits must be zero, so most words are thin in ones. The top bit leaves VOP2.
            let mut words = [0; 5].map(|_| next(&mut state) & next(&mut state));
            words[0] = next(&mut state) | next(&mut state) & 1 << 31;
            let bytes = bytes(&words);
            let Some(instruction) = decoder.decode(&bytes) else { continue };
            decoded += 1;
            exercise(instruction);
            let size = instruction.size() as usize;
            assert_eq!(decoder.decode(&bytes[..size]), Some(instruction));
            assert_eq!(decoder.decode(&bytes[..size - 1]), None, "{target} {words:x?}");
        }
        assert!(decoded > 300, "{target}: {decoded}");
    }
}
