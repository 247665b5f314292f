//! The other names by which assembly may call an instruction, mostly those of earlier generations.

use std::collections::BTreeMap;

use anyhow::Result;

use super::instruction::Instruction;
use super::processor::{Processor, meeting, predicates};
use crate::isa::records::Records;

/// For each alias and its mnemonic, the targets that have the mnemonic and none of the alias's name.
pub type Aliases<'a> = BTreeMap<(&'a str, &'a str), u128>;

pub fn read<'a>(
    records: &'a Records,
    processors: &[Processor],
    instructions: &[Instruction],
) -> Result<Aliases<'a>> {
    let mut holders = BTreeMap::<&str, u128>::new();
    for instruction in instructions {
        *holders.entry(&instruction.mnemonic).or_default() |= instruction.targets;
    }
    let holders = |name| holders.get(name).copied().unwrap_or(0);
    let mut aliases = Aliases::new();
    for record in records.instances("MnemonicAlias") {
        let (alias, mnemonic) = (record.text("FromMnemonic"), record.text("ToMnemonic"));
        let targets = meeting(processors, &predicates(records, record, |_| true)?, |_| true);
        *aliases.entry((alias, mnemonic)).or_default() |=
            targets & holders(mnemonic) & !holders(alias);
    }
    aliases.retain(|_, targets| *targets != 0);
    Ok(aliases)
}
