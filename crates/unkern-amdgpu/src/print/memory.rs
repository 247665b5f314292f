//! Prints cache policies and buffer formats.

use std::fmt::{self, Write};

use crate::field::SCALE_OFFSET;
use crate::tables::flag;
use crate::{Encoding, Feature, Generation, Instruction, Target};

const NOT_VOLATILE: u32 = 1 << 5;

pub fn cache_policy(instruction: &Instruction, bits: u32, out: &mut String) -> fmt::Result {
    let target = instruction.target();
    if target.generation() >= Generation::Gfx12 {
        let scope = bits >> 3 & 3;
        out.extend((bits & SCALE_OFFSET != 0).then_some(" scale_offset"));
        temporal_hint(instruction, bits & 7, scope, out)?;
        out.push_str(
            ["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"][scope as usize],
        );
        return out.write_str(if bits & NOT_VOLATILE != 0 { " nv" } else { "" });
    }
    let names = match target.generation() {
        _ if target.has(Feature::Gfx940Instructions) => [
            if instruction.encoding() == Encoding::Smem { " glc" } else { " sc0" },
            " nt",
            "",
            " sc1",
        ],
        _ if target.has(Feature::Gfx90aInstructions) => [" glc", " slc", "", " scc"],
        generation if generation < Generation::Gfx10 => [" glc", " slc", "", ""],
        _ => [" glc", " slc", " dlc", ""],
    };
    out.extend(
        [1, 2, 4, 16].iter().zip(names).filter(|(mask, _)| bits & *mask != 0).map(|(_, name)| name),
    );
    Ok(())
}

fn temporal_hint(
    instruction: &Instruction,
    hint: u32,
    scope: u32,
    out: &mut String,
) -> fmt::Result {
    let stores = instruction.may_store()
        && (!instruction.may_load() || instruction.operation().contains("store"));
    let kind = if stores { "STORE" } else { "LOAD" };
    match (instruction.form().has(flag::ATOMIC), hint as usize) {
        (_, 0) => Ok(()),
        (true, index @ 1..=3) => {
            write!(out, " th:TH_ATOMIC_{}", ["RETURN", "NT", "NT_RETURN"][index - 1])
        }
        (true, _) if scope < 2 => write!(out, " th:TH_ATOMIC_{hint:#x}"),
        (true, _) => {
            write!(out, " th:TH_ATOMIC_CASCADE_{}", if hint & 2 == 0 { "RT" } else { "NT" })
        }
        (false, 3) if scope == 3 => write!(out, " th:TH_{kind}_BYPASS"),
        (false, 3) if !stores => out.write_str(" th:TH_LOAD_LU"),
        (false, 7) if !stores => write!(out, " th:{hint:#x}"),
        (false, index) => {
            write!(
                out,
                " th:TH_{kind}_{}",
                ["NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"][index - 1]
            )
        }
    }
}

const NUMBER_FORMATS: [&str; 8] =
    ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

/// Sets of number formats, a bit for each.
const FIXED: u8 = 0x3f;
const ANY: u8 = 0xbf;
const WIDE: u8 = 0xb0;
const FLOAT: u8 = 0x80;
const UNSCALED: u8 = 0x33;

/// Each data format, with the number formats that it has on gfx10 and from gfx11 on. Those
/// generations number the valid pairs in this order, from 1.
const DATA_FORMATS: [(&str, [u8; 2]); 16] = [
    ("INVALID", [0, 0]),
    ("8", [FIXED, FIXED]),
    ("16", [ANY, ANY]),
    ("8_8", [FIXED, FIXED]),
    ("32", [WIDE, WIDE]),
    ("16_16", [ANY, ANY]),
    ("10_11_11", [ANY, FLOAT]),
    ("11_11_10", [ANY, FLOAT]),
    ("10_10_10_2", [FIXED, UNSCALED]),
    ("2_10_10_10", [FIXED, FIXED]),
    ("8_8_8_8", [FIXED, FIXED]),
    ("32_32", [WIDE, WIDE]),
    ("16_16_16_16", [ANY, ANY]),
    ("32_32_32", [WIDE, WIDE]),
    ("32_32_32_32", [WIDE, WIDE]),
    ("RESERVED_15", [0, 0]),
];

pub fn buffer_format(format: u32, target: Target, out: &mut String) -> fmt::Result {
    let format = format as usize;
    if target.generation() < Generation::Gfx10 {
        let (data, number) = (DATA_FORMATS[format & 15].0, NUMBER_FORMATS[format >> 4 & 7]);
        return match (data, number) {
            ("8", "UNORM") => Ok(()),
            ("8", _) => write!(out, " format:[BUF_NUM_FORMAT_{number}]"),
            (_, "UNORM") => write!(out, " format:[BUF_DATA_FORMAT_{data}]"),
            _ => write!(out, " format:[BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}]"),
        };
    }
    let column = usize::from(target.generation() >= Generation::Gfx11);
    let mut pairs = DATA_FORMATS.iter().flat_map(|(data, sets)| {
        (0..8)
            .filter(move |bit| sets[column] >> bit & 1 != 0)
            .map(move |bit| (data, NUMBER_FORMATS[bit]))
    });
    match format {
        0 => out.write_str(" format:[BUF_FMT_INVALID]"),
        1 => Ok(()),
        _ => match pairs.nth(format - 1) {
            Some((data, number)) => write!(out, " format:[BUF_FMT_{data}_{number}]"),
            None => write!(out, " format:{format}"),
        },
    }
}
