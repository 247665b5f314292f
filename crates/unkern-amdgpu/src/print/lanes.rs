//! Prints the controls that pick lanes and parts of a register: DPP, swizzles and SDWA.

use std::fmt::{self, Write};

use super::{write_joined, write_list};
use crate::{Feature, Generation, Target};

pub fn sdwa_select(label: &str, select: u32, out: &mut String) -> fmt::Result {
    match select {
        0..=3 => write!(out, "{label}BYTE_{select}"),
        4 | 5 => write!(out, "{label}WORD_{}", select - 4),
        6 => write!(out, "{label}DWORD"),
        _ => write!(out, "{label}{select}"),
    }
}

pub fn sdwa_unused(mode: u32, out: &mut String) -> fmt::Result {
    // LLVM shows the reserved value 3 as padding.
    write!(out, "dst_unused:UNUSED_{}", ["PAD", "SEXT", "PRESERVE", "PAD"][mode as usize & 3])
}

fn quad(selects: u32) -> [u32; 4] {
    [0, 2, 4, 6].map(|shift| selects >> shift & 3)
}

pub fn dpp_control(control: u32, target: Target, out: &mut String) -> fmt::Result {
    let crosses_rows = target.generation() < Generation::Gfx10;
    let count = control & 15;
    match control {
        0..=0xff => write_list("quad_perm:", quad(control), out),
        0x101..=0x10f => write!(out, "row_shl:{count}"),
        0x111..=0x11f => write!(out, "row_shr:{count}"),
        0x121..=0x12f => write!(out, "row_ror:{count}"),
        0x130 if crosses_rows => out.write_str("wave_shl:1"),
        0x134 if crosses_rows => out.write_str("wave_rol:1"),
        0x138 if crosses_rows => out.write_str("wave_shr:1"),
        0x13c if crosses_rows => out.write_str("wave_ror:1"),
        0x140 => out.write_str("row_mirror"),
        0x141 => out.write_str("row_half_mirror"),
        0x142 if crosses_rows => out.write_str("row_bcast:15"),
        0x143 if crosses_rows => out.write_str("row_bcast:31"),
        0x150..=0x15f if target.has(Feature::Gfx90aInstructions) => {
            write!(out, "row_newbcast:{count}")
        }
        0x150..=0x15f if !crosses_rows => write!(out, "row_share:{count}"),
        0x160..=0x16f if !crosses_rows => write!(out, "row_xmask:{count}"),
        _ => write!(out, "/* invalid dpp_ctrl {control:#x} */"),
    }
}

pub fn swizzle(pattern: u32, target: Target, out: &mut String) -> fmt::Result {
    out.push_str(" offset:");
    match pattern {
        _ if target.generation() < Generation::Gfx9 => {}
        0xe000.. => return write!(out, "swizzle(FFT,{})", pattern & 31),
        0xc000.. => {
            return write!(out, "swizzle(ROTATE,{},{})", pattern >> 10 & 1, pattern >> 5 & 31);
        }
        _ => {}
    }
    if pattern >> 8 == 0x80 {
        out.push_str("swizzle(QUAD_PERM,");
        write_joined(quad(pattern), ",", out)?;
        return out.write_char(')');
    }
    if pattern >> 15 != 0 {
        return write!(out, "{pattern}");
    }
    let [and, or, xor] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let group = 32 - and;
    match (and, or, xor) {
        (31, 0, _) if xor.is_power_of_two() => write!(out, "swizzle(SWAP,{xor})"),
        (31, 0, 1..) if (xor + 1).is_power_of_two() => write!(out, "swizzle(REVERSE,{})", xor + 1),
        (..31, _, 0) if group.is_power_of_two() && or < group => {
            write!(out, "swizzle(BROADCAST,{group},{or})")
        }
        _ => {
            out.push_str("swizzle(BITMASK_PERM,\"");
            // Each bit of the lane number is forced, preserved or inverted.
            out.extend((0..5).rev().map(|bit| {
                let follows_lane = (and & !or) >> bit & 1;
                let from_zero = (or ^ xor) >> bit & 1;
                ['0', '1', 'p', 'i'][(2 * follows_lane + from_zero) as usize]
            }));
            out.write_str("\")")
        }
    }
}
