//! Finds where a computed jump can go, by trying each value of its index.
//!
//! The block must bound the index itself, and take it to the jump by scalar arithmetic, the program
//! counter and loads from constant data.

use rustc_hash::FxHashMap;
use unkern_container::{CodeObject, SectionKind};

use super::variable::{self, SCC, Variable};
use crate::{Field, Instruction, Operand, RegisterFile};

const MAX_INDEX: u64 = 255;
/// How many instructions before the jump are looked at.
const MAX_DISTANCE: usize = 32;

#[derive(Clone)]
pub struct JumpTable {
    /// The address of the instruction whose result is the index.
    pub bound: u64,
    /// For each index.
    pub targets: Vec<u64>,
}

/// `block` has the instructions with their addresses, up to and including the jump.
pub fn find(object: &CodeObject, block: &[(u64, Instruction)]) -> Option<JumpTable> {
    (block.len().saturating_sub(MAX_DISTANCE)..block.len()).rev().find_map(|start| {
        let (bound, instruction) = block[start];
        matches!(instruction.operation(), "s_and_b32" | "s_min_u32").then_some(())?;
        let constant = |field| instruction.operand(field)?.constant();
        let most = constant(Field::Src1).or(constant(Field::Src0)).filter(|&it| it <= MAX_INDEX)?;
        let index = variable::of(instruction.register(Field::Sdst)?, 0)?;
        let target = |value| {
            let mut scalars = Scalars::default();
            for (place, (address, instruction)) in block[..block.len() - 1].iter().enumerate() {
                scalars.step(object, instruction, *address);
                scalars.0.extend((place == start).then_some((index, value as u32)));
            }
            scalars.read(&block.last()?.1, Field::Src0)
        };
        Some(JumpTable { bound, targets: (0..=most).map(target).collect::<Option<_>>()? })
    })
}

/// The scalar registers whose values are known.
#[derive(Default)]
struct Scalars(FxHashMap<Variable, u32>);

impl Scalars {
    fn read(&self, instruction: &Instruction, field: Field) -> Option<u64> {
        match instruction.operand(field) {
            Some(Operand::Register(register)) if register.file != RegisterFile::Null => {
                (0..register.dwords.min(2).into()).rev().try_fold(0, |bits, dword| {
                    Some(bits << 32 | u64::from(*self.0.get(&variable::of(register, dword)?)?))
                })
            }
            operand => Some(operand.and_then(Operand::constant).unwrap_or(0)),
        }
    }

    fn step(&mut self, object: &CodeObject, instruction: &Instruction, address: u64) {
        let result = self.result(object, instruction, address);
        if instruction.operation().contains("movrel") {
            self.0.clear();
        }
        instruction.writes().flat_map(variable::all_of).for_each(|it| _ = self.0.remove(&it));
        if let (Some(bits), Some(register)) = (result, instruction.register(Field::Sdst)) {
            self.0.extend(variable::all_of(register).zip([bits as u32, (bits >> 32) as u32]));
            if matches!(instruction.operation(), "s_add_u32" | "s_addc_u32") {
                self.0.insert(SCC, (bits >> 32) as u32);
            }
        }
    }

    fn result(&self, object: &CodeObject, instruction: &Instruction, at: u64) -> Option<u64> {
        let read = |field| self.read(instruction, field);
        let (a, b) = (read(Field::Src0), read(Field::Src1));
        Some(match instruction.operation() {
            "s_getpc_b64" => at + u64::from(instruction.size()),
            "s_mov_b32" | "s_mov_b64" => a?,
            "s_sext_i32_i16" => a? as i16 as u64,
            "s_add_u32" | "s_add_i32" | "s_add_u64" => a?.wrapping_add(b?),
            "s_addc_u32" => a? + b? + u64::from(*self.0.get(&SCC)?),
            "s_mul_i32" => a?.wrapping_mul(b?),
            "s_lshl_b32" => a? << (b? % 32),
            "s_ashr_i32" => (a? as i32 >> (b? % 32)) as u64,
            "s_load_dword" | "s_load_dwordx2" => {
                let offset = instruction.immediate(Field::Offset).unwrap_or(0);
                let start = read(Field::Sbase)?.wrapping_add(read(Field::Soffset)?);
                let place = start.wrapping_add_signed(offset);
                let kind = object.section_at(place)?.kind;
                matches!(kind, SectionKind::Constant | SectionKind::Code).then_some(())?;
                let size = 4 * u64::from(instruction.register(Field::Sdst)?.dwords);
                let bytes = object.image.bytes(place, size).filter(|it| it.len() as u64 == size)?;
                bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
            }
            _ => return None,
        })
    }
}
