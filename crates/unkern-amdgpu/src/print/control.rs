//! Prints the packed operands of scalar control instructions.

use std::fmt::{self, Write};

use super::{digits, write_joined};
use crate::Generation::*;
use crate::{Feature, Target};

/// A counter's name and its bits. With all of them set, it does not wait.
pub type Counter = (&'static str, u32);

/// The places of a mask's set bits, lowest first.
fn places(mask: u32) -> impl Iterator<Item = u32> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(u32::trailing_zeros)
}

fn gather(bits: u32, mask: u32) -> u32 {
    places(mask).zip(0..).map(|(place, index)| (bits >> place & 1) << index).sum()
}

/// Spreads a value over the bits of a mask, if it fits.
pub fn scatter(value: u32, mask: u32) -> Option<u32> {
    let bits = places(mask).zip(0..).map(|(place, index)| (value >> index & 1) << place).sum();
    (gather(bits, mask) == value).then_some(bits)
}

/// Prints the counters that wait, or all of them if none does.
fn write_counters(counters: &[Counter], bits: u32, out: &mut String) -> fmt::Result {
    let waits = |&&(_, mask): &&Counter| bits & mask != mask;
    let none_waits = !counters.iter().any(|counter| waits(&counter));
    let shown = counters.iter().filter(|counter| none_waits || waits(counter));
    for (index, &(name, mask)) in shown.enumerate() {
        out.extend((index > 0).then_some(' '));
        out.push_str(name);
        out.push('(');
        digits::unsigned(gather(bits, mask).into(), out);
        out.push(')');
    }
    Ok(())
}

pub fn wait_fields(target: Target) -> [Counter; 3] {
    let (memory, export, scalar) = match target.generation() {
        Gfx6 | Gfx7 | Gfx8 => (0xf, 0x70, 0xf00),
        Gfx9 => (0xc00f, 0x70, 0xf00),
        Gfx10 => (0xc00f, 0x70, 0x3f00),
        Gfx11 | Gfx12 => (0xfc00, 0x7, 0x3f0),
    };
    [("vmcnt", memory), ("expcnt", export), ("lgkmcnt", scalar)]
}

pub fn wait_counters(bits: u32, target: Target, out: &mut String) -> fmt::Result {
    write_counters(&wait_fields(target), bits, out)
}

pub fn dependency_fields(target: Target) -> &'static [Counter] {
    const FIELDS: &[Counter] = &[
        ("depctr_hold_cnt", 0x80),
        ("depctr_sa_sdst", 0x1),
        ("depctr_va_vdst", 0xf000),
        ("depctr_va_sdst", 0xe00),
        ("depctr_va_ssrc", 0x100),
        ("depctr_va_vcc", 0x2),
        ("depctr_vm_vsrc", 0x1c),
    ];
    &FIELDS[usize::from(!target.has(Feature::Gfx10BEncoding))..]
}

pub fn dependency_counters(bits: u32, target: Target, out: &mut String) -> fmt::Result {
    let counters = dependency_fields(target);
    match counters.iter().fold(bits, |rest, (_, mask)| rest & !mask) {
        0 => write_counters(counters, bits, out),
        _ => write!(out, "{bits:#x}"),
    }
}

pub fn delay(bits: u32, out: &mut String) -> fmt::Result {
    const CAUSES: &[&str] = &[
        "VALU_DEP_1",
        "VALU_DEP_2",
        "VALU_DEP_3",
        "VALU_DEP_4",
        "TRANS32_DEP_1",
        "TRANS32_DEP_2",
        "TRANS32_DEP_3",
        "FMA_ACCUM_CYCLE_1",
        "SALU_CYCLE_1",
        "SALU_CYCLE_2",
        "SALU_CYCLE_3",
    ];
    const SKIPS: &[&str] = &["NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];
    if bits & 0x7ff == 0 {
        return out.write_char('0');
    }
    let parts = [
        ("instid0", bits & 15, CAUSES),
        ("instskip", bits >> 4 & 7, SKIPS),
        ("instid1", bits >> 7 & 15, CAUSES),
    ];
    let shown =
        parts.into_iter().filter(|(_, value, _)| *value != 0).map(|(label, value, names)| {
            fmt::from_fn(move |text| match names.get(value as usize - 1) {
                Some(name) => write!(text, "{label}({name})"),
                None => write!(text, "{label}({value})"),
            })
        });
    write_joined(shown, " | ", out)
}

pub fn index_mode(bits: u32, out: &mut String) -> fmt::Result {
    if bits > 15 {
        return write!(out, "{bits:#x}");
    }
    out.push_str("gpr_idx(");
    let names = ["SRC0", "SRC1", "SRC2", "DST"];
    write_joined((0..4).filter(|bit| bits >> bit & 1 != 0).map(|bit| names[bit]), ",", out)?;
    out.write_char(')')
}

pub fn version(bits: u32, out: &mut String) -> fmt::Result {
    let version = bits & 0xff;
    if bits & 0x1f00 != 0 {
        return write!(out, "{bits:#x}");
    }
    let flags =
        [(13, "W64"), (14, "W32"), (15, "MDP")].into_iter().filter(|(bit, _)| bits >> bit & 1 != 0);
    // LLVM prints a chain of ors with every inner one in brackets.
    let mut open = flags.clone().count().saturating_sub(1);
    out.extend(std::iter::repeat_n('(', open));
    match [(0, 7), (4, 10), (6, 11), (9, 12)].iter().find(|(code, _)| *code == version) {
        Some((_, generation)) => write!(out, "UC_VERSION_GFX{generation}")?,
        None => write!(out, "{version}")?,
    }
    for (_, name) in flags {
        write!(out, "|UC_VERSION_{name}_BIT{}", if open > 0 { ")" } else { "" })?;
        open = open.saturating_sub(1);
    }
    Ok(())
}

pub fn hardware_register(bits: u32, target: Target, out: &mut String) -> fmt::Result {
    let (number, offset, width) = (bits & 63, bits >> 6 & 31, (bits >> 11) + 1);
    let is_per_wave = matches!(number, 1..=6 | 17..=26 | 31 | 32);
    match hardware_register_name(number, target) {
        Some(name) if is_per_wave && target.generation() >= Gfx12 => {
            write!(out, "hwreg(HW_REG_WAVE_{name}")?
        }
        Some(name) => write!(out, "hwreg(HW_REG_{name}")?,
        None => write!(out, "hwreg({number}")?,
    }
    if (offset, width) != (0, 32) {
        write!(out, ", {offset}, {width}")?;
    }
    out.write_char(')')
}

pub fn hardware_register_name(number: u32, target: Target) -> Option<&'static str> {
    let is_gfx940 = target.has(Feature::Gfx940Instructions);
    let is_gfx1250 = target.has(Feature::Gfx1250Instructions);
    let is_gfx1030_or_later = target.has(Feature::Gfx10BEncoding);
    Some(match (number, target.generation()) {
        (1, _) => "MODE",
        (2, _) => "STATUS",
        (3, Gfx6 | Gfx7 | Gfx8 | Gfx9 | Gfx10 | Gfx11) => "TRAPSTS",
        (4, Gfx6 | Gfx7 | Gfx8 | Gfx9) => "HW_ID",
        (4, Gfx12) => "STATE_PRIV",
        (5, _) => "GPR_ALLOC",
        (6, _) => "LDS_ALLOC",
        (7, _) => "IB_STS",
        (10, Gfx12) | (27, Gfx11) => "PERF_SNAPSHOT_DATA",
        (11, Gfx12) | (18, Gfx11) => "PERF_SNAPSHOT_PC_LO",
        (12, Gfx12) | (19, Gfx11) => "PERF_SNAPSHOT_PC_HI",
        (15, Gfx9 | Gfx10 | Gfx11) => "SH_MEM_BASES",
        (15, Gfx12) => "PERF_SNAPSHOT_DATA1",
        (16, Gfx9 | Gfx10) => "TBA_LO",
        (16, Gfx12) => "PERF_SNAPSHOT_DATA2",
        (17, Gfx9 | Gfx10) => "TBA_HI",
        (17, Gfx12) => "EXCP_FLAG_PRIV",
        (18, Gfx9 | Gfx10) => "TMA_LO",
        (18, Gfx12) => "EXCP_FLAG_USER",
        (19, Gfx9 | Gfx10) => "TMA_HI",
        (19, Gfx12) => "TRAP_CTRL",
        (20, Gfx9) if is_gfx940 => "XCC_ID",
        (20, Gfx10 | Gfx11) => "FLAT_SCR_LO",
        (20, Gfx12) => "SCRATCH_BASE_LO",
        (21, Gfx9) if is_gfx940 => "SQ_PERF_SNAPSHOT_DATA",
        (21, Gfx10 | Gfx11) => "FLAT_SCR_HI",
        (21, Gfx12) => "SCRATCH_BASE_HI",
        (22, Gfx9) if is_gfx940 => "SQ_PERF_SNAPSHOT_DATA1",
        (22, Gfx10) if !is_gfx1030_or_later => "XNACK_MASK",
        (23, Gfx9) if is_gfx940 => "SQ_PERF_SNAPSHOT_PC_LO",
        (23, Gfx10 | Gfx11 | Gfx12) => "HW_ID1",
        (24, Gfx9) if is_gfx940 => "SQ_PERF_SNAPSHOT_PC_HI",
        (24, Gfx10 | Gfx11 | Gfx12) => "HW_ID2",
        (25, Gfx10) => "POPS_PACKER",
        (26, Gfx12) => "SCHED_MODE",
        (28, _) if is_gfx1250 => "IB_STS2",
        (29, Gfx10 | Gfx11) if is_gfx1030_or_later => "SHADER_CYCLES",
        (29, Gfx12) => "SHADER_CYCLES_LO",
        (30, Gfx12) => "SHADER_CYCLES_HI",
        (31, Gfx12) => "DVGPR_ALLOC_LO",
        (32, Gfx12) => "DVGPR_ALLOC_HI",
        (33, _) if is_gfx1250 => "XNACK_STATE_PRIV",
        (34, _) if is_gfx1250 => "XNACK_MASK",
        _ => return None,
    })
}

pub fn message(bits: u32, target: Target, out: &mut String) -> fmt::Result {
    let (number, operation, stream) = if target.generation() >= Gfx11 {
        (bits & 0xff, 0, 0)
    } else {
        (bits & 15, bits >> 4 & 7, bits >> 8 & 3)
    };
    let name = message_name(number, target).unwrap_or_default();
    let is_geometry = matches!(name, "GS" | "GS_DONE");
    match (name, operation as usize, stream) {
        (_, index @ 1..=3, _) if is_geometry => {
            write!(
                out,
                "sendmsg(MSG_{name}, GS_OP_{}, {stream})",
                ["CUT", "EMIT", "EMIT_CUT"][index - 1]
            )
        }
        ("GS_DONE", 0, 0) => out.write_str("sendmsg(MSG_GS_DONE, GS_OP_NOP)"),
        ("SYSMSG", index @ 1..=4, 0) if index != 3 || target.generation() <= Gfx8 => {
            let operations = ["ECC_ERR_INTERRUPT", "REG_RD", "HOST_TRAP_ACK", "TTRACE_PC"];
            write!(out, "sendmsg(MSG_SYSMSG, SYSMSG_OP_{})", operations[index - 1])
        }
        (_, 0, 0) if !matches!(name, "" | "GS" | "SYSMSG") => write!(out, "sendmsg(MSG_{name})"),
        _ if number | operation << 4 | stream << 8 == bits => {
            write!(out, "sendmsg({number}, {operation}, {stream})")
        }
        _ => write!(out, "{bits}"),
    }
}

fn message_name(number: u32, target: Target) -> Option<&'static str> {
    Some(match (number, target.generation()) {
        (1, _) => "INTERRUPT",
        (2, Gfx11 | Gfx12) => "HS_TESSFACTOR",
        (2, _) => "GS",
        (3, Gfx11 | Gfx12) => "DEALLOC_VGPRS",
        (3, _) => "GS_DONE",
        (4, Gfx8 | Gfx9 | Gfx10) => "SAVEWAVE",
        (5, Gfx9 | Gfx10 | Gfx11) => "STALL_WAVE_GEN",
        (6, Gfx9 | Gfx10 | Gfx11) => "HALT_WAVES",
        (7, Gfx9 | Gfx10) => "ORDERED_PS_DONE",
        (8, Gfx9 | Gfx10) => "EARLY_PRIM_DEALLOC",
        (9, Gfx9 | Gfx10 | Gfx11 | Gfx12) => "GS_ALLOC_REQ",
        (10, Gfx9 | Gfx10) => "GET_DOORBELL",
        (10, _) if target.has(Feature::Gfx1250Instructions) => "SAVEWAVE_HAS_TDM",
        (11, Gfx10) => "GET_DDID",
        (15, _) => "SYSMSG",
        (128, Gfx11 | Gfx12) => "RTN_GET_DOORBELL",
        (129, Gfx11 | Gfx12) => "RTN_GET_DDID",
        (130, Gfx11 | Gfx12) => "RTN_GET_TMA",
        (131, Gfx11 | Gfx12) => "RTN_GET_REALTIME",
        (132, Gfx11 | Gfx12) => "RTN_SAVE_WAVE",
        (133, Gfx11 | Gfx12) => "RTN_GET_TBA",
        (134, Gfx11 | Gfx12) => "RTN_GET_TBA_TO_PC",
        (135, Gfx12) => "RTN_GET_SE_AID_ID",
        (136, _) if target.has(Feature::Gfx1250Instructions) => "RTN_GET_CLUSTER_BARRIER_STATE",
        _ => return None,
    })
}
