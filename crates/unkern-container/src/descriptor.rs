//! The 64-byte kernel descriptor, which says how the hardware starts a kernel's waves.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelDescriptor {
    /// Static local memory (LDS) of a work-group, in bytes.
    pub group_segment_size: u32,
    /// Static scratch memory of a work-item, in bytes.
    pub private_segment_size: u32,
    /// May be 0 in older objects; the metadata always has the size.
    pub kernarg_size: u32,
    /// From the descriptor to the first instruction, in bytes.
    pub entry_offset: i64,
    /// Vector registers, in granules less one. A granule's size depends on the processor.
    pub vgpr_granules: u8,
    /// Up to gfx11; later processors give the bit another meaning.
    pub dx10_clamp: bool,
    /// Up to gfx11; later processors give the bit another meaning.
    pub ieee_mode: bool,
    /// Half-precision overflow gives the largest finite value instead of infinity.
    pub fp16_overflow: bool,
    /// The number of user SGPRs, and so the index of the first system SGPR.
    pub user_sgpr_count: u8,
    pub user_sgprs: UserSgprs,
    pub system_sgprs: SystemSgprs,
    /// How many dimensions of the work-item id arrive in vector registers: 1 to 3.
    pub workitem_id_dimensions: u8,
    pub wave32: bool,
    pub uses_dynamic_stack: bool,
    /// Dwords of kernel arguments that arrive in the SGPRs after the enabled [`UserSgprs`].
    pub kernarg_preload_length: u8,
    /// The first preloaded dword's index in the kernel arguments.
    pub kernarg_preload_offset: u16,
    /// `COMPUTE_PGM_RSRC1` to `3` as stored, for the fields that depend on the processor.
    pub rsrc: [u32; 3],
}

/// The enabled values fill SGPRs from `s0` up, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UserSgprs {
    /// Four registers.
    pub private_segment_buffer: bool,
    /// Two registers, as are the next four.
    pub dispatch_ptr: bool,
    pub queue_ptr: bool,
    pub kernarg_segment_ptr: bool,
    pub dispatch_id: bool,
    pub flat_scratch_init: bool,
    /// One register.
    pub private_segment_size: bool,
}

/// The enabled values follow the user SGPRs, one register each, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SystemSgprs {
    pub workgroup_id: [bool; 3],
    pub workgroup_info: bool,
    /// The wave's scratch offset. With architected flat scratch it takes no register.
    pub private_segment: bool,
}

impl KernelDescriptor {
    pub const SIZE: usize = 64;
    pub const SETUP_SIZE: usize = 256;

    pub fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let word = |offset: usize| u32::from_le_bytes(bytes.as_chunks().0[offset / 4]);
        let field = |word: u32, low: u32, width: u32| (word >> low & ((1 << width) - 1)) as u8;
        let bit = |word: u32, index: u32| word >> index & 1 != 0;
        let (rsrc3, rsrc1, rsrc2, properties) = (word(44), word(48), word(52), word(56));
        Self {
            group_segment_size: word(0),
            private_segment_size: word(4),
            kernarg_size: word(8),
            entry_offset: i64::from(word(20)) << 32 | i64::from(word(16)),
            vgpr_granules: field(rsrc1, 0, 6),
            dx10_clamp: bit(rsrc1, 21),
            ieee_mode: bit(rsrc1, 23),
            fp16_overflow: bit(rsrc1, 26),
            user_sgpr_count: field(rsrc2, 1, 5),
            user_sgprs: UserSgprs {
                private_segment_buffer: bit(properties, 0),
                dispatch_ptr: bit(properties, 1),
                queue_ptr: bit(properties, 2),
                kernarg_segment_ptr: bit(properties, 3),
                dispatch_id: bit(properties, 4),
                flat_scratch_init: bit(properties, 5),
                private_segment_size: bit(properties, 6),
            },
            system_sgprs: SystemSgprs {
                workgroup_id: [7, 8, 9].map(|index| bit(rsrc2, index)),
                workgroup_info: bit(rsrc2, 10),
                private_segment: bit(rsrc2, 0),
            },
            workitem_id_dimensions: field(rsrc2, 11, 2).min(2) + 1,
            wave32: bit(properties, 10),
            uses_dynamic_stack: bit(properties, 11),
            kernarg_preload_length: field(properties, 16, 7),
            kernarg_preload_offset: (properties >> 23) as u16,
            rsrc: [rsrc1, rsrc2, rsrc3],
        }
    }

    /// Reads the setup block (`amd_kernel_code_t`) that stands before a kernel up to version 2.
    pub fn decode_setup(setup: &[u8; Self::SETUP_SIZE]) -> Self {
        Self::decode(&Self::from_setup(setup))
    }

    /// The bytes of the descriptor that says what a setup block does.
    pub fn from_setup(setup: &[u8; Self::SETUP_SIZE]) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        for (to, from, size) in [(0, 0x40, 4), (4, 0x3c, 4), (8, 0x48, 4), (16, 16, 8), (48, 48, 9)]
        {
            bytes[to..to + size].copy_from_slice(&setup[from..from + size]);
        }
        let (wave32, uses_dynamic_stack) = (setup[0x67] == 5, setup[0x3a] & 0x10 != 0);
        bytes[57] = u8::from(wave32) << 2 | u8::from(uses_dynamic_stack) << 3;
        bytes
    }

    /// Lanes in a wave: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        if self.wave32 { 32 } else { 64 }
    }
}
