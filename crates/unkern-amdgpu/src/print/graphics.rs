//! Prints the operands of image, export and interpolation instructions.

use std::fmt::{self, Write};

use super::write_joined;
use crate::image::DIMENSIONS;
use crate::{Field, Generation, Instruction, Target};

pub fn address_list(instruction: &Instruction, out: &mut String) -> fmt::Result {
    let slots = instruction.form().slots().filter(|slot| slot.field.address_number().is_some());
    let is_list = instruction.register(Field::Vaddr1).is_some();
    out.extend(is_list.then_some('['));
    write_joined(slots.filter_map(|slot| instruction.register(slot.field)), ", ", out)?;
    out.extend(is_list.then_some(']'));
    Ok(())
}

pub fn dimension(dimension: u32, out: &mut String) -> fmt::Result {
    write!(out, " dim:SQ_RSRC_IMG_{}", DIMENSIONS[dimension as usize].0)
}

pub fn export_source(instruction: &Instruction, field: Field, out: &mut String) -> fmt::Result {
    const SOURCES: [Field; 4] = [Field::Src0, Field::Src1, Field::Src2, Field::Src3];
    let channel = SOURCES.iter().position(|source| *source == field).unwrap_or_default();
    // A compressed export has two channels in each register.
    let source = SOURCES[channel >> instruction.raw_field(Field::Compr)];
    match instruction
        .register(source)
        .filter(|_| instruction.raw_field(Field::En) >> channel & 1 != 0)
    {
        Some(register) => write!(out, "{register}"),
        None => out.write_str("off"),
    }
}

pub fn export_target(number: u32, target: Target, out: &mut String) -> fmt::Result {
    use Generation::*;
    match (number, target.generation()) {
        (0..=7, _) => write!(out, " mrt{number}"),
        (8, _) => out.write_str(" mrtz"),
        (9, Gfx6 | Gfx7 | Gfx8 | Gfx9 | Gfx10) => out.write_str(" null"),
        (12..=15, _) | (16, Gfx10 | Gfx11 | Gfx12) => write!(out, " pos{}", number - 12),
        (20, Gfx10 | Gfx11 | Gfx12) => out.write_str(" prim"),
        (21 | 22, Gfx11 | Gfx12) => write!(out, " dual_src_blend{}", number - 21),
        (32.., Gfx6 | Gfx7 | Gfx8 | Gfx9 | Gfx10) => write!(out, " param{}", number - 32),
        _ => write!(out, " invalid_target_{number}"),
    }
}

pub fn parameter(number: u32, out: &mut String) -> fmt::Result {
    match ["p10", "p20", "p0"].get(number as usize) {
        Some(name) => out.write_str(name),
        None => write!(out, "invalid_param_{number}"),
    }
}
