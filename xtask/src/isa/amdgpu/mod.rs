//! The AMDGPU tables. `crates/unkern-amdgpu/src/tables/mod.rs` declares what is written here.

mod alias;
mod emit;
mod image;
mod instruction;
mod operation;
mod processor;
mod retired;
mod shadow;
mod slot;
mod template;
mod unused;

use anyhow::{Context, Result};

use super::llvm::Source;
use crate::write_generated;

const FOLDER: &str = "crates/unkern-amdgpu/src/tables";

const FIELDS: &str = "A16 AsmString AssemblerCondDag AssemblerMatcherPredicate BVH BaseOpcode \
    Constraints Coordinates DecoderMethod DecoderNamespace Defs DstVT Features FromMnemonic G16 Gradients Implies \
    InOperandList Inst IsSingle LodOrClampOrMip MIMGEncoding Name NumExtraArgs Objects OperandType \
    OutOperandList Pfl Predicates PrintMethod PseudoInstr RegClass RegTypes Size Src0VT Src1VT Src2VT TSFlags \
    ToMnemonic Uses VAddrDwords VDataDwords cpol hasSideEffects isAsmParserOnly isCodeGenOnly isPseudo mayLoad \
    mayStore src0_modifiers src1_modifiers src2_modifiers";

pub fn generate(source: &Source, check: bool) -> Result<()> {
    let fields: std::collections::HashSet<_> = FIELDS.split(' ').collect();
    let records = source.records("AMDGPU", |field| fields.contains(field))?;
    let processors = processor::read(&records, &source.read("include/llvm/BinaryFormat/ELF.h")?)?;
    let reader = instruction::Reader::new(&records, &processors)?;
    let mut instructions = Vec::new();
    for record in records.instances("InstSI").filter(|record| record.is_decodable()) {
        instructions.extend(reader.read(record).with_context(|| format!("in {}", record.name))?);
    }
    instructions.extend(retired::instructions(&processors, &instructions)?);
    shadow::drop_shadowed(&mut instructions);
    let aliases = alias::read(&records, &processors, &instructions)?;
    let tables = emit::tables(&processors, &instructions, &aliases)?;
    write_generated(&format!("{FOLDER}/generated.rs"), tables.source.as_bytes(), check)?;
    write_generated(&format!("{FOLDER}/opcodes.bin"), &tables.opcodes, check)?;
    write_generated(&format!("{FOLDER}/index.bin"), &tables.index, check)
}
