//! Drops the encodings that a decoder never reaches.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::instruction::Instruction;

/// LLVM often describes the same words twice, as with and without 16-bit registers. The one that
/// is tried later loses the targets that the other has.
pub fn drop_shadowed(instructions: &mut Vec<Instruction>) {
    let mut groups = BTreeMap::<_, Vec<&mut Instruction>>::new();
    for each in instructions.iter_mut() {
        groups.entry((each.operation.clone(), each.encoding, each.size)).or_default().push(each);
    }
    for mut group in groups.into_values() {
        group.sort_by_key(|each| (each.rank, Reverse(each.mask.count_ones())));
        for index in 0..group.len() {
            let (mask, value) = (group[index].mask, group[index].value);
            let covering = group[..index]
                .iter()
                .filter(|it| it.mask & !mask == 0 && value & it.mask == it.value);
            group[index].targets &= !covering.fold(0, |all, it| all | it.targets);
        }
    }
    instructions.retain(|each| each.targets != 0);
}
