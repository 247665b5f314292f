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
const EXPORTED: [(&str, &str); 18] = [
    ("FeatureArchitectedFlatScratch", "ArchitectedFlatScratch"),
    ("FeatureArchitectedSGPRs", "ArchitectedSgprs"),
    ("FeatureFmaMixInsts", "FmaMix"),
    ("FeatureG16", "G16"),
    ("FeatureGDS", "Gds"),
    ("FeatureGFX10_BEncoding", "Gfx10BEncoding"),
    ("FeatureGFX1250Insts", "Gfx1250Instructions"),
    ("FeatureGFX90AInsts", "Gfx90aInstructions"),
    ("FeatureGFX940Insts", "Gfx940Instructions"),
    ("FeatureGFX950Insts", "Gfx950Instructions"),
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
const NAMESPACES: [(&str, &[&str]); 21] = [
    ("GFX6", &["FeatureSouthernIslands"]),
    ("GFX7", &["FeatureSeaIslands"]),
    ("GFX6GFX7", &["FeatureSouthernIslands", "FeatureSeaIslands"]),
    ("GFX10_B", &["FeatureGFX10_BEncoding"]),
    ("GFX80_UNPACKED", &["FeatureUnpackedD16VMem"]),
    ("GFX950", &["FeatureGFX950Insts"]),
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
    ("GFX1250", &["FeatureGFX1250Insts"]),
    ("GFX1250_FAKE16", &["FeatureGFX1250Insts"]),
    ("GFX12", &["FeatureGFX12"]),
    ("GFX12_FAKE16", &["FeatureGFX12"]),
    ("GFX12W64", &["FeatureGFX12"]),
];

/// Processors that LLVM has dropped, with their ELF numbers. They have the instructions of gfx942.
const RETIRED: [(&str, u8); 2] = [("gfx940", 0x40), ("gfx941", 0x4b)];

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
            for (name, elf_mach) in RETIRED.into_iter().filter(|_| name == "gfx942") {
                processors.push(Processor {
                    name,
                    elf_mach,
                    generation,
                    features: features.clone(),
                });
            }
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
    // LLVM gives gfx12 no halves of registers by default, but compilers can use them. They are tried last.
    let is_waived = |name: &str| name == "UseRealTrue16Insts" && namespace.starts_with("GFX12");
    let conditions = predicates(records, record, |name| !is_waived(name))?;
    let targets = meeting(processors, &conditions, |processor| {
        NAMESPACES[rank].1.iter().any(|feature| processor.features.contains(feature))
            || is_shared && processor.generation < 2
    });
    let is_last = record.list("Predicates").into_iter().any(is_waived);
    Ok((rank + usize::from(is_last) * NAMESPACES.len(), targets))
}

/// The conditions of those of a record's predicates that an assembler checks and `counts` accepts.
pub fn predicates<'a>(
    records: &'a Records,
    record: &Record,
    counts: impl Fn(&str) -> bool,
) -> Result<Vec<&'a str>> {
    let mut conditions = Vec::new();
    for name in record.list("Predicates").into_iter().filter(|name| counts(name)) {
        let predicate = records.get(name)?;
        if predicate.flag("AssemblerMatcherPredicate") {
            conditions.push(predicate.text("AssemblerCondDag"));
        }
    }
    conditions.retain(|condition| !condition.is_empty());
    Ok(conditions)
}

/// The set of targets that meet all conditions, among the processors that `counts` accepts.
pub fn meeting(
    processors: &[Processor],
    conditions: &[&str],
    counts: impl Fn(&Processor) -> bool,
) -> u128 {
    let mut targets = 0;
    for (index, processor) in processors.iter().enumerate().filter(|(_, it)| counts(it)) {
        for (wave64, other) in [(false, "FeatureWavefrontSize64"), (true, "FeatureWavefrontSize32")]
        {
            let exists = !processor.features.contains(other);
            if exists && conditions.iter().all(|condition| processor.satisfies(condition, wave64)) {
                targets |= 1 << (2 * index + usize::from(wave64));
            }
        }
    }
    targets
}
