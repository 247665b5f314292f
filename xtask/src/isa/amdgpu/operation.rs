//! Names operations in the same way for every generation and encoding, and finds their types.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::template::mnemonic;
use crate::isa::records::{Record, Records};

const ENCODING_SUFFIXES: &str = "e32 e64 e96 dpp dpp8 sdwa t16 fake16 nosdst vgprcd agpr twoaddr w32 w64 inreg \
    pseudo opt opsel vop3 gfx80 gfx9 gfx11 gfx12 gfx1250";
const ADDRESSING_SUFFIXES: &str =
    "saddr st svs imm sgpr offset offen idxen bothen addr64 ci vbuffer rtn";
const ADDRESSED: [&str; 12] = [
    "flat_",
    "global_",
    "cluster_",
    "scratch_",
    "buffer_",
    "tbuffer_",
    "s_load",
    "s_store",
    "s_buffer",
    "s_scratch",
    "s_at",
    "s_dcache",
];

#[derive(Default)]
pub struct Operations<'a> {
    /// By generation and mnemonic, for the records that name no pseudo instruction.
    siblings: BTreeMap<(&'a str, &'a str), String>,
    profiles: BTreeMap<String, &'a Record>,
    /// Only pseudo instructions carry this mark.
    with_side_effects: BTreeSet<String>,
}

impl<'a> Operations<'a> {
    pub fn new(records: &'a Records) -> Result<Self> {
        let mut operations = Self::default();
        for record in records.instances("InstSI") {
            let pseudo = record.text("PseudoInstr");
            if pseudo.is_empty() {
                continue;
            }
            if record.flag("hasSideEffects") {
                operations.with_side_effects.insert(neutral(pseudo));
            }
            if record.is_decodable() {
                operations.siblings.entry(sibling_key(record)).or_insert_with(|| neutral(pseudo));
            } else if let Ok(profile) = records.get(record.text("Pfl")) {
                operations.profiles.entry(neutral(pseudo)).or_insert(profile);
            }
        }
        Ok(operations)
    }

    pub fn name(&self, record: &Record) -> String {
        let named = ["BaseOpcode", "PseudoInstr"].map(|field| record.text(field));
        if let Some(name) = named.iter().find(|name| !name.is_empty()) {
            return neutral(name);
        }
        if record.is("VBUFFER_Real") {
            return neutral(record.name.trim_end_matches("_format"));
        }
        let key = sibling_key(record);
        self.siblings.get(&key).cloned().unwrap_or_else(|| key.1.to_owned())
    }

    pub fn has_side_effects(&self, operation: &str) -> bool {
        self.with_side_effects.contains(operation)
    }

    /// LLVM's value type of a vector ALU operand, such as `f32`.
    pub fn value_type(&self, operation: &str, field: &str) -> &'a str {
        let key = match field {
            "Vdst" | "Old" => "DstVT",
            "Src0" => "Src0VT",
            "Src1" => "Src1VT",
            "Src2" => "Src2VT",
            _ => return "",
        };
        self.profiles.get(operation).map_or("", |profile| profile.text(key))
    }
}

fn sibling_key(record: &Record) -> (&str, &str) {
    let namespace = record.text("DecoderNamespace");
    (namespace.trim_end_matches("_FAKE16"), mnemonic(record.text("AsmString")))
}

/// Drops the parts of a name that tell only the encoding or the addressing mode.
pub fn neutral(name: &str) -> String {
    let name = mnemonic(name).to_lowercase();
    let is_addressed = ADDRESSED.iter().any(|prefix| name.starts_with(prefix));
    let is_in = |list: &str, part: &str| list.split(' ').any(|suffix| suffix == part);
    let is_suffix = |part: &str| {
        is_in(ENCODING_SUFFIXES, part) || is_addressed && is_in(ADDRESSING_SUFFIXES, part)
    };
    name.split('_').filter(|part| !is_suffix(part)).collect::<Vec<_>>().join("_")
}
