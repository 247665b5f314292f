//! Builds a kernel descriptor from the settings of an `.amdhsa_kernel` block.

use rustc_hash::FxHashMap;
use unkern_container::KernelDescriptor;

use crate::{Feature, Generation, Target};

/// Where words start, in bits.
const RSRC3: u32 = 44 * 8;
const RSRC1: u32 = 48 * 8;
const RSRC2: u32 = 52 * 8;
const PROPERTIES: u32 = 56 * 8;

/// Each setting that is stored as it is: its first bit, its width and its default.
const FIELDS: &[(&str, u32, u32, u64)] = &[
    ("group_segment_fixed_size", 0, 32, 0),
    ("private_segment_fixed_size", 32, 32, 0),
    ("kernarg_size", 64, 32, 0),
    ("tg_split", RSRC3 + 16, 1, 0),
    ("float_round_mode_32", RSRC1 + 12, 2, 0),
    ("float_round_mode_16_64", RSRC1 + 14, 2, 0),
    ("float_denorm_mode_32", RSRC1 + 16, 2, 0),
    ("float_denorm_mode_16_64", RSRC1 + 18, 2, 3),
    ("dx10_clamp", RSRC1 + 21, 1, 0),
    ("round_robin_scheduling", RSRC1 + 21, 1, 0),
    ("ieee_mode", RSRC1 + 23, 1, 0),
    ("fp16_overflow", RSRC1 + 26, 1, 0),
    ("workgroup_processor_mode", RSRC1 + 29, 1, 0),
    ("memory_ordered", RSRC1 + 30, 1, 0),
    ("forward_progress", RSRC1 + 31, 1, 0),
    ("enable_private_segment", RSRC2, 1, 0),
    ("system_sgpr_private_segment_wavefront_offset", RSRC2, 1, 0),
    ("user_sgpr_count", RSRC2 + 1, 6, 0),
    ("system_sgpr_workgroup_id_x", RSRC2 + 7, 1, 1),
    ("system_sgpr_workgroup_id_y", RSRC2 + 8, 1, 0),
    ("system_sgpr_workgroup_id_z", RSRC2 + 9, 1, 0),
    ("system_sgpr_workgroup_info", RSRC2 + 10, 1, 0),
    ("system_vgpr_workitem_id", RSRC2 + 11, 2, 0),
    ("user_sgpr_private_segment_buffer", PROPERTIES, 1, 0),
    ("user_sgpr_dispatch_ptr", PROPERTIES + 1, 1, 0),
    ("user_sgpr_queue_ptr", PROPERTIES + 2, 1, 0),
    ("user_sgpr_kernarg_segment_ptr", PROPERTIES + 3, 1, 0),
    ("user_sgpr_dispatch_id", PROPERTIES + 4, 1, 0),
    ("user_sgpr_flat_scratch_init", PROPERTIES + 5, 1, 0),
    ("user_sgpr_private_segment_size", PROPERTIES + 6, 1, 0),
    ("wavefront_size32", PROPERTIES + 10, 1, 0),
    ("uses_dynamic_stack", PROPERTIES + 11, 1, 0),
    ("user_sgpr_kernarg_preload_length", PROPERTIES + 16, 7, 0),
    ("user_sgpr_kernarg_preload_offset", PROPERTIES + 23, 9, 0),
];

/// The starts of the settings that only reserve resources or switch on traps.
const IGNORED: [&str; 7] = [
    "next_free_sgpr",
    "reserve_",
    "exception_",
    "accum_offset",
    "shared_vgpr_count",
    "inst_pref_size",
    "named_barrier_count",
];

/// Whether a setting, named without its `.amdhsa_`, is stored. An unknown one is an error.
pub fn is_stored(name: &str) -> Result<bool, String> {
    let is_stored = name == "next_free_vgpr" || FIELDS.iter().any(|field| field.0 == name);
    match is_stored || IGNORED.iter().any(|start| name.starts_with(start)) {
        true => Ok(is_stored),
        false => Err(format!("`.amdhsa_{name}` is not a setting of a kernel")),
    }
}

/// The number of registers that the bits of a descriptor's properties enable.
pub fn user_sgpr_count(properties: u32) -> u32 {
    [4, 2, 2, 2, 2, 2, 1].iter().zip(0..).map(|(count, bit)| count * (properties >> bit & 1)).sum()
}

/// The descriptor, without the offset of the code.
pub fn encode(
    mut settings: FxHashMap<&str, u64>,
    target: Target,
) -> Result<[u8; KernelDescriptor::SIZE], String> {
    let generation = target.generation();
    let (is_early, is_rdna) = (generation < Generation::Gfx12, generation >= Generation::Gfx10);
    for (name, is_on) in
        [("dx10_clamp", is_early), ("ieee_mode", is_early), ("wavefront_size32", is_rdna)]
    {
        settings.entry(name).or_insert(is_on.into());
    }
    let is_gfx1250 = target.has(Feature::Gfx1250Instructions);
    let most_user_sgprs: u32 = if is_gfx1250 { 32 } else { 31 };
    let mut words = [0_u32; KernelDescriptor::SIZE / 4];
    for &(name, first, width, default) in FIELDS {
        let value = settings.get(name).copied().unwrap_or(default);
        let is_too_many = name == "user_sgpr_count" && value > most_user_sgprs.into();
        if value >> width != 0 || is_too_many {
            return Err(format!("`.amdhsa_{name}` cannot be {value}"));
        }
        words[first as usize / 32] |= (value as u32) << (first % 32);
    }
    let properties = words[PROPERTIES as usize / 32];
    if !settings.contains_key("user_sgpr_count") {
        let count = user_sgpr_count(properties) + (properties >> 16 & 127);
        words[RSRC2 as usize / 32] |= count.min(most_user_sgprs) << 1;
    }
    let target = target.with_wave_size(if settings["wavefront_size32"] != 0 { 32 } else { 64 });
    let vgprs = settings.get("next_free_vgpr").ok_or("`.amdhsa_next_free_vgpr` is missing")?;
    let granules = vgprs.div_ceil(target.vgpr_granule().into());
    words[RSRC1 as usize / 32] |= granules.saturating_sub(1).min(63) as u32;
    Ok(std::array::from_fn(|index| words[index / 4].to_le_bytes()[index % 4]))
}
