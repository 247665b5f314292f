//! Reads one instruction record.

use anyhow::{Context, Result};

use super::image::Images;
use super::operation::{Operations, neutral};
use super::processor::{Processor, availability};
use super::slot::{ACCUMULATOR_BIT, Slot, value_type};
use super::template;
use super::unused::unused_bits;
use crate::isa::records::{Bit, Record, Records};

/// The first of these `TSFlags` that is set gives the `Encoding`.
const ENCODINGS: [(&str, &str); 25] = [
    ("SDWA", "Sdwa"),
    ("DPP", "Dpp16"),
    ("VINTERP", "Vinterp"),
    ("VOP3", "Vop3"),
    ("VOPC", "Vopc"),
    ("VOP2", "Vop2"),
    ("VOP1", "Vop1"),
    ("VINTRP", "Vintrp"),
    ("LDSDIR", "LdsDirect"),
    ("SOP1", "Sop1"),
    ("SOP2", "Sop2"),
    ("SOPC", "Sopc"),
    ("SOPK", "Sopk"),
    ("SOPP", "Sopp"),
    ("SMRD", "Smem"),
    ("DS", "Ds"),
    ("FlatGlobal", "Global"),
    ("FlatScratch", "Scratch"),
    ("FLAT", "Flat"),
    ("MUBUF", "Mubuf"),
    ("MTBUF", "Mtbuf"),
    ("MIMG", "Mimg"),
    ("VIMAGE", "Mimg"),
    ("VSAMPLE", "Mimg"),
    ("TENSOR_CNT", "Mimg"),
];

#[derive(Clone)]
pub struct Instruction {
    pub mnemonic: String,
    pub operation: String,
    /// The place of its decoder namespace in the order of trial.
    pub rank: usize,
    pub targets: u128,
    /// The size that decides the order of trial; `size` also counts extra address words.
    pub table_size: u64,
    pub size: u64,
    pub mask: u128,
    pub value: u128,
    pub encoding: &'static str,
    /// Names of constants in the decoder's `flag` module.
    pub flags: Vec<String>,
    pub slots: Vec<Slot>,
    pub template: String,
    pub image: Option<String>,
    pub halves: Vec<Instruction>,
}

pub struct Reader<'a> {
    records: &'a Records,
    processors: &'a [Processor<'a>],
    operations: Operations<'a>,
    images: Images<'a>,
    /// The name of each bit of `TSFlags`.
    flag_names: Vec<Bit<'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(records: &'a Records, processors: &'a [Processor<'a>]) -> Result<Self> {
        Ok(Self {
            records,
            processors,
            operations: Operations::new(records)?,
            images: Images::new(records)?,
            flag_names: records.class("InstSI")?.bits("TSFlags"),
        })
    }

    /// `None` if no processor has the instruction.
    pub fn read(&self, record: &'a Record) -> Result<Option<Instruction>> {
        let (rank, targets) = availability(self.records, self.processors, record)?;
        if targets == 0 {
            return Ok(None);
        }
        let (mut mask, mut value) = (0, 0);
        for (position, bit) in record.bits("Inst").into_iter().enumerate() {
            if let Bit::Fixed(one) = bit {
                mask |= 1 << position;
                value |= u128::from(one) << position;
            }
        }
        // A scaled MFMA has `op_sel` and `op_sel_hi` under the names of the fields that hold them.
        let assembly = &record
            .text("AsmString")
            .replace("$src0_modifiers$src1_modifiers", "$op_sel$op_sel_hi");
        let slots = self.slots(record)?;
        let operation = self.operations.name(record);
        let table_size = record.number("Size");
        let last_bit = slots.iter().flat_map(|slot| &slot.bits).map(|bit| bit.0).max();
        let mut instruction = Instruction {
            mnemonic: template::mnemonic(assembly).to_owned(),
            operation: operation.clone(),
            rank,
            targets,
            table_size,
            size: table_size.max(u64::from(last_bit.unwrap_or(0)) / 32 * 4 + 4),
            mask,
            value,
            encoding: self.encoding(record, &slots)?,
            flags: self.flags(record, &operation),
            slots,
            template: String::new(),
            image: self.images.describe(record, self.has(record, "Gather4"))?,
            halves: Vec::new(),
        };
        instruction.mask &= !unused_bits(&instruction);
        if assembly.contains("::") {
            self.split_dual(record, &mut instruction)?;
        } else {
            self.finish(record, &mut instruction, assembly)?;
        }
        Ok(Some(instruction))
    }

    fn has(&self, record: &Record, flag: &str) -> bool {
        let position = self.flag_names.iter().position(|name| *name == Bit::Of(flag, 0));
        record.number("TSFlags") >> position.expect("InstSI names each bit of TSFlags") & 1 != 0
    }

    fn encoding(&self, record: &Record, slots: &[Slot]) -> Result<&'static str> {
        if slots.iter().any(|slot| slot.name == "dpp8") {
            return Ok("Dpp8");
        }
        if record.text("AsmString").contains("::") {
            return Ok("Vopd");
        }
        if is_vop3p(record) && !self.has(record, "DPP") {
            return Ok("Vop3p");
        }
        let known =
            ENCODINGS.iter().find(|(flag, _)| self.has(record, flag)).map(|(_, name)| *name);
        // `v_illegal` has no flag; its word of zeros lies in the VOP2 space.
        let other =
            if self.has(record, "EXP") { Some("Exp") } else { slots.is_empty().then_some("Vop2") };
        known.or(other).context("unknown encoding")
    }

    fn flags(&self, record: &Record, operation: &str) -> Vec<String> {
        let mut flags = Vec::new();
        for (name, set) in [
            ("LOADS", record.flag("mayLoad")),
            ("STORES", record.flag("mayStore")),
            ("SIDE_EFFECTS", self.operations.has_side_effects(operation)),
            ("ATOMIC", self.has(record, "IsAtomicRet") || self.has(record, "IsAtomicNoRet")),
            ("VOP3", self.has(record, "VOP3") && !is_vop3p(record)),
            ("VOP3P", is_vop3p(record)),
            ("PACKED", self.has(record, "IsPacked")),
            ("DESTINATION_SELECT", self.has(record, "VOP3_OPSEL")),
            ("WMMA", self.has(record, "IsWMMA") || self.has(record, "IsSWMMAC")),
        ] {
            flags.extend(set.then(|| name.to_owned()));
        }
        for (list, verb) in [("Uses", "READS"), ("Defs", "WRITES")] {
            // The counters of pending transfers hold no value that code can see.
            let registers = record.list(list).into_iter().filter(|name| !name.ends_with("cnt"));
            flags.extend(registers.map(|register| format!("{verb}_{register}")));
        }
        flags
    }

    fn slots(&self, record: &Record) -> Result<Vec<Slot>> {
        let encoding = record.bits("Inst");
        let bits_of = |name: &str| -> Vec<(u8, u8)> {
            let owned = encoding.iter().zip(0..).filter_map(|(bit, position)| match *bit {
                Bit::Of(owner, shift) if owner == name => Some((position, shift)),
                _ => None,
            });
            owned.collect()
        };
        let mut slots = Vec::new();
        for (list, written) in [("OutOperandList", true), ("InOperandList", false)] {
            for argument in record.arguments(list) {
                let name = argument.name;
                let kind = self.records.get(argument.kind)?;
                let mut slot = Slot::new(self.records, name, kind, written)?;
                slot.base |= record.number(name) as u32;
                slot.bits = bits_of(name);
                if slot.bits.is_empty() {
                    let twin = match name {
                        "old" | "vdst_in" => Some("vdst"),
                        "sdst_in" => Some("sdst"),
                        "immX" => Some("imm"),
                        _ => tied_to(record, name),
                    };
                    slot.bits = twin.map(bits_of).unwrap_or_default();
                    // The second destination of a dual instruction has a bit that no field holds.
                    let shares_bit = |other: &&Slot| {
                        Some(other.name.as_str()) == twin && other.code == "SecondDestination"
                    };
                    if let Some(destination) = slots.iter().find(shares_bit) {
                        slot.code.clone_from(&destination.code);
                    }
                }
                if slot.style == "SourceBits" && name.ends_with("_modifiers") {
                    let option = if name == "src0_modifiers" { "op_sel" } else { "op_sel_hi" };
                    slots.push(Slot::new(self.records, option, kind, false)?);
                }
                slots.extend(self.complete(record, slot)?);
            }
        }
        // One bit chooses the register file for all data operands.
        let is_data = |slot: &Slot| slot.code.starts_with("Data");
        let shared = slots.iter().filter(|slot| is_data(slot)).flat_map(|slot| &slot.bits);
        if let Some(bit) = shared.copied().find(|bit| bit.1 == ACCUMULATOR_BIT) {
            for slot in slots.iter_mut().filter(|slot| is_data(slot) && !slot.bits.contains(&bit)) {
                slot.bits.push(bit);
            }
        }
        Ok(slots)
    }

    /// Supplies what LLVM's disassembler adds in code. `None` drops an operand that does not exist.
    fn complete(&self, record: &Record, mut slot: Slot) -> Result<Option<Slot>> {
        let name = record.name.as_str();
        match slot.name.as_str() {
            "swz" => return Ok(None),
            "old" | "sdst" if slot.bits.is_empty() => return Ok(None),
            "cpol" if self.has(record, "IsAtomicRet") && !record.is("MIMG") => slot.base |= 1,
            "a16" if slot.bits.is_empty() => {
                slot.base = self.records.get(record.text("BaseOpcode"))?.number("A16") as u32;
            }
            "vaddr0" if record.text("AsmString").contains('[') => {
                slot.style = "AddressList".to_owned()
            }
            "blgp" if name.starts_with("V_MFMA_F64") && name.contains("gfx940") => {
                slot.style = "MatrixNegation".to_owned();
            }
            "op_sel" if name.starts_with("V_PERMLANE") => slot.style = "PermuteControl".to_owned(),
            "imm" if slot.code == "WideLiteral" => slot.bits.clear(),
            "src0" | "src1" if name.contains("F8F6F4") => {
                slot.code = slot.code.replace("Source", "Factor");
            }
            "op_sel" if name.starts_with("V_CVT_PK_F32_") && name.ends_with("16_e64_gfx12") => {
                slot.style = "ByteSelect".to_owned();
            }
            _ => {}
        }
        // Addresses after the first follow the instruction, a byte each.
        if let Some(Ok(number @ 1..)) = slot.name.strip_prefix("vaddr").map(str::parse::<u8>)
            && slot.bits.is_empty()
        {
            slot.bits = (0..8).map(|bit| (56 + 8 * number + bit, bit)).collect();
        }
        Ok(Some(slot))
    }

    /// Adds the implied masks, the types of plain registers and the template.
    fn finish(&self, record: &Record, instruction: &mut Instruction, assembly: &str) -> Result<()> {
        let Instruction { slots, flags, operation, encoding, .. } = instruction;
        let is_short = operation.starts_with("v_") && !self.has(record, "VOP3");
        for (flag, field, written) in [("WRITES_VCC", "Sdst", true), ("READS_VCC", "Src2", false)] {
            if is_short && flags.iter().any(|name| name == flag) {
                flags.retain(|name| name != flag);
                if !slots.iter().any(|slot| slot.field == field) {
                    slots.push(Slot::implied_vcc(field, written));
                }
            }
        }
        // On gfx8 a compare with sub-dword selects has `vcc` only in its text.
        if assembly.contains(" vcc, $src0") && !slots.iter().any(|slot| slot.field == "Sdst") {
            slots.push(Slot::implied_vcc("Sdst", true));
        }
        for slot in
            slots.iter_mut().filter(|slot| slot.value_type == "Untyped" && slot.code != "Number")
        {
            slot.value_type = value_type(self.operations.value_type(operation, &slot.field));
        }
        // Modifiers that the text does not wrap around their source are `op_sel` and `neg_*` bits.
        for slot in slots.iter_mut().filter(|slot| slot.name.ends_with("_modifiers")) {
            if !assembly.contains(&slot.name) {
                slot.style = "Operand".to_owned();
            }
        }
        instruction.template =
            template::build(assembly, slots, self.suffix(record), *encoding != "Vopd")?;
        Ok(())
    }

    fn suffix(&self, record: &Record) -> &'static str {
        let has = |flag| self.has(record, flag);
        let has_twin = |class| record.is(class) && !record.flag("IsSingle");
        match (has("VOP3"), has("DPP")) {
            (true, true) => "_e64_dpp",
            (true, false) if has_twin("VOP3_Real") => "_e64",
            (true, false) => "",
            (false, true) => "_dpp",
            _ if has("SDWA") => "_sdwa",
            _ if has("VINTRP") || has_twin("VOP1_Real") || has_twin("VOP2_Real") => "_e32",
            _ => "",
        }
    }

    /// Moves the operands of a VOPD instruction into its two halves.
    fn split_dual(&self, record: &Record, dual: &mut Instruction) -> Result<()> {
        let names = record
            .name
            .trim_start_matches("V_DUAL_")
            .split_once("_X_")
            .context("not a dual name")?;
        let texts = record.text("AsmString").split_once(" :: ").context("not a dual text")?;
        let slots = std::mem::take(&mut dual.slots);
        let mut halves = Vec::new();
        for (letter, name, text) in [('X', names.0, texts.0), ('Y', names.1, texts.1)] {
            let mut half = dual.clone();
            half.mnemonic = template::mnemonic(text).to_owned();
            half.operation = neutral(&format!("v_{name}"));
            half.flags.retain(|flag| flag != "READS_VCC" || half.operation == "v_cndmask_b32");
            let is_own = |slot: &&Slot| {
                let mut holes = text.split([' ', ',', '$']);
                slot.name.contains(letter) || holes.any(|hole| hole == slot.name)
            };
            half.slots = slots.iter().filter(is_own).cloned().collect();
            (half.mask, half.value) = (0, 0);
            self.finish(record, &mut half, text)?;
            halves.push(half);
        }
        dual.flags = vec!["DUAL".to_owned()];
        dual.operation = "v_dual".to_owned();
        dual.halves = halves;
        Ok(())
    }
}

/// `TSFlags` misses some of these, such as `v_fma_mix_f32` and MFMA.
fn is_vop3p(record: &Record) -> bool {
    ["VOP3Pe", "VOP3Pe_MAI", "VOP3Pe_SMFMAC", "VOP3P_DPPe_Common_Base"]
        .iter()
        .any(|class| record.is(class))
        // A matrix product with the load of its scales ahead of it.
        || record.number("Size") == 16
}

fn tied_to<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    record.text("Constraints").split(',').find_map(|constraint| {
        let (left, right) = constraint.trim().strip_prefix('$')?.split_once(" = $")?;
        (left == name).then_some(right).or((right == name).then_some(left))
    })
}
