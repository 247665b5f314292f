//! The instructions that LLVM 19 gave some processors and later releases do not. Code that was built
//! or listed with it still reads.

use anyhow::{Result, ensure};

use super::instruction::Instruction;
use super::processor::{Processor, meeting};

struct Retired {
    mnemonic: &'static str,
    /// The starts of the names of the processors that had it.
    holders: &'static [&'static str],
    /// A processor, and an instruction of it that has the same operands.
    model: (&'static str, &'static str),
    /// What to add to the model's first word.
    distance: u128,
}

const fn kept(mnemonic: &'static str, holders: &'static [&str], model: &'static str) -> Retired {
    Retired { mnemonic, holders, model: (model, mnemonic), distance: 0 }
}

const fn lds_load(mnemonic: &'static str, model: &'static str, opcodes: u128) -> Retired {
    Retired { mnemonic, holders: &["gfx11"], model: ("gfx1100", model), distance: opcodes << 18 }
}

const RETIRED: [Retired; 11] = [
    kept("buffer_store_lds_dword", &["gfx94"], "gfx90a"),
    kept("buffer_wbinvl1", &["gfx94"], "gfx90a"),
    kept("buffer_wbinvl1_vol", &["gfx94"], "gfx90a"),
    kept("s_wakeup_barrier", &["gfx120", "gfx12-"], "gfx1250"),
    lds_load("buffer_load_lds_u8", "buffer_load_u8", 29),
    lds_load("buffer_load_lds_i8", "buffer_load_i8", 29),
    lds_load("buffer_load_lds_u16", "buffer_load_u16", 29),
    lds_load("buffer_load_lds_i16", "buffer_load_i16", 29),
    lds_load("buffer_load_lds_b32", "buffer_load_b32", 29),
    lds_load("buffer_load_lds_format_x", "buffer_load_format_x", 50),
    Retired {
        mnemonic: "s_singleuse_vdst",
        holders: &["gfx115", "gfx120", "gfx12-"],
        model: ("gfx1200", "s_clause"),
        distance: 14 << 16,
    },
];

pub fn instructions(processors: &[Processor], current: &[Instruction]) -> Result<Vec<Instruction>> {
    let mut all = Vec::new();
    for Retired { mnemonic, holders, model: (processor, model), distance } in RETIRED {
        let named = |starts: &[&str]| {
            meeting(processors, &[], |it| starts.iter().any(|start| it.name.starts_with(start)))
        };
        let (targets, source, count) = (named(holders), named(&[processor]), all.len());
        let models = current.iter().filter(|it| it.mnemonic == model && it.targets & source != 0);
        for model in models.filter(|it| !it.template.ends_with("tfe")) {
            let value = model.value + distance;
            let mut own = Instruction { targets, value, rank: usize::MAX, ..model.clone() };
            if distance != 0 {
                (own.mnemonic, own.operation) = (mnemonic.to_owned(), mnemonic.to_owned());
            }
            if mnemonic.starts_with("buffer_load_lds") {
                send_to_lds(&mut own);
            }
            all.push(own);
        }
        ensure!(all.len() > count, "{processor} has no {model}");
    }
    Ok(all)
}

/// Takes the destination, which is the first slot, from a load.
fn send_to_lds(load: &mut Instruction) {
    load.slots.remove(0);
    load.flags.extend(["STORES", "READS_M0"].map(str::to_owned));
    load.template = load.template.replace("$A, ", "");
    for (letter, next) in ('A'..='Z').zip('B'..='Z') {
        load.template = load.template.replace(&format!("${next}"), &format!("${letter}"));
    }
}
