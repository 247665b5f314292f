//! The processors, and which of them have an instruction.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use crate::isa::records::{Record, Records, dag};

pub const GENERATIONS: [(&str, &str); 7] = [
    ("FeatureSouthernIslands", "Gfx6"),
    ("FeatureSeaIslands", "Gfx7"),
    ("FeatureVolcanicIslands", "Gfx8"),
    ("FeatureGFX9", "Gfx9"),
    ("FeatureGFX10", "Gfx10"),
    ("FeatureGFX11", "Gfx11"),
    ("FeatureGFX12", "Gfx12"),
];

/// LLVM's features that become variants of `Feature`.
const EXPORTED: [(&str, &str); 16] = [
    ("FeatureArchitectedFlatScratch", "ArchitectedFlatScratch"),
    ("FeatureArchitectedSGPRs", "ArchitectedSgprs"),
    ("FeatureFmaMixInsts", "FmaMix"),
    ("FeatureG16", "G16"),
    ("FeatureGDS", "Gds"),
    ("FeatureGFX10_BEncoding", "Gfx10BEncoding"),
    ("FeatureGFX90AInsts", "Gfx90aInstructions"),
    ("FeatureGFX940Insts", "Gfx940Instructions"),
    ("FeatureKernargPreload", "KernargPreload"),
    ("FeatureMAIInsts", "MatrixInstructions"),
    ("FeaturePackedTID", "PackedWorkItemIds"),
    ("FeaturePartialNSAEncoding", "PartialNsa"),
    ("FeatureR128A16", "R128IsA16"),
    ("FeatureSupportsSRAMECC", "SramEcc"),
    ("FeatureUnpackedD16VMem", "UnpackedD16"),
    ("FeatureUserSGPRInit16Bug", "UserSgprInit16Bug"),
];

/// Decoder namespaces in the order of trial, each with the features of which it needs one.
const NAMESPACES: [(&str, &[&str]); 18] = [
    ("GFX6", &["FeatureSouthernIslands"]),
    ("GFX7", &["FeatureSeaIslands"]),
    ("GFX6GFX7", &["FeatureSouthernIslands", "FeatureSeaIslands"]),
    ("GFX10_B", &["FeatureGFX10_BEncoding"]),
    ("GFX80_UNPACKED", &["FeatureUnpackedD16VMem"]),
    ("GFX9_DL", &["FeatureFmaMixInsts"]),
    ("GFX940", &["FeatureGFX940Insts"]),
    ("GFX90A", &["FeatureGFX90AInsts"]),
    ("GFX8", &["FeatureVolcanicIslands", "FeatureGFX9"]),
    ("AMDGPU", &["FeatureGFX8Insts"]),
    ("GFX9", &["FeatureGFX9"]),
    ("GFX10", &["FeatureGFX10"]),
    ("GFX11", &["FeatureGFX11"]),
    ("GFX11_FAKE16", &["FeatureGFX11"]),
    ("GFX11W64", &["FeatureGFX11"]),
    ("GFX12", &["FeatureGFX12"]),
    ("GFX12_FAKE16", &["FeatureGFX12"]),
    ("GFX12W64", &["FeatureGFX12"]),
];

pub struct Processor<'a> {
    pub name: &'a str,
    pub elf_mach: u8,
    /// An index into [`GENERATIONS`].
    pub generation: usize,
    features: BTreeSet<&'a str>,
}

pub fn read<'a>(records: &'a Records, elf_header: &str) -> Result<Vec<Processor<'a>>> {
    let mut processors = Vec::new();
    for record in records.instances("Processor") {
        let name = record.text("Name");
        let mut features = BTreeSet::new();
        let mut pending = record.list("Features");
        while let Some(feature) = pending.pop() {
            if features.insert(feature) {
                pending.extend(records.get(feature)?.list("Implies"));
            }
        }
        let generation = GENERATIONS.iter().position(|(feature, _)| features.contains(feature));
        if let Some(generation) = generation.filter(|_| name.starts_with("gfx")) {
            let elf_mach =
                elf_mach(name, elf_header).with_context(|| format!("ELF.h lacks {name}"))?;
            processors.push(Processor { name, elf_mach, generation, features });
        }
    }
    processors.sort_by_key(|processor| {
        (processor.generation, processor.name.contains('-'), processor.name)
    });
    ensure!(processors.len() <= 64, "an availability mask has room for 64 processors");
    Ok(processors)
}

fn elf_mach(name: &str, elf_header: &str) -> Option<u8> {
    let constant = format!("EF_AMDGPU_MACH_AMDGCN_{} ", name.to_uppercase().replace('-', "_"));
    let (_, rest) = elf_header.split_once(&constant)?.1.split_once("0x")?;
    u8::from_str_radix(rest.split_once(',')?.0, 16).ok()
}

impl Processor<'_> {
    pub fn exported_features(&self) -> impl Iterator<Item = &'static str> {
        EXPORTED
            .iter()
            .filter(|(feature, _)| self.features.contains(feature))
            .map(|(_, name)| *name)
    }

    fn satisfies(&self, condition: &str, wave64: bool) -> bool {
        let (operator, terms) = dag(condition);
        let mut values = terms.iter().map(|term| self.satisfies(term, wave64));
        match (operator, condition) {
            ("all_of", _) => values.all(|value| value),
            ("any_of", _) => values.any(|value| value),
            ("not", _) => !values.any(|value| value),
            (_, "FeatureWavefrontSize32") => !wave64,
            (_, "FeatureWavefrontSize64") => wave64,
            _ => self.features.contains(condition),
        }
    }
}

/// The rank of an instruction's namespace, and the targets that decode it: bit `2 * processor`
/// stands for wave32 and the next bit for wave64.
pub fn availability(
    records: &Records,
    processors: &[Processor],
    record: &Record,
) -> Result<(usize, u128)> {
    let namespace = record.text("DecoderNamespace");
    let rank = NAMESPACES.iter().position(|(name, _)| *name == namespace);
    let rank = rank.with_context(|| format!("unknown namespace {namespace}"))?;
    // Image instructions kept their encoding from gfx6 to gfx9, and are listed once.
    let is_shared = namespace == "GFX8" && record.is("MIMG");
    let mut conditions = Vec::new();
    for name in record.list("Predicates") {
        let predicate = records.get(name)?;
        // No processor of LLVM 19 has true 16-bit registers, but newer compilers use this move.
        let is_waived = name == "UseRealTrue16Insts" && record.name.starts_with("V_MOV_B16");
        if predicate.flag("AssemblerMatcherPredicate") && !is_waived {
            conditions.push(predicate.text("AssemblerCondDag"));
        }
    }
    conditions.retain(|condition| !condition.is_empty());
    let mut targets = 0;
    for (index, processor) in processors.iter().enumerate() {
        let has = |feature: &&str| processor.features.contains(feature);
        if !(NAMESPACES[rank].1.iter().any(has) || is_shared && processor.generation < 2) {
            continue;
        }
        for wave64 in [false, true] {
            let exists = wave64 || !processor.features.contains("FeatureWavefrontSize64");
            if exists && conditions.iter().all(|condition| processor.satisfies(condition, wave64)) {
                targets |= 1 << (2 * index + usize::from(wave64));
            }
        }
    }
    Ok((rank, targets))
}
