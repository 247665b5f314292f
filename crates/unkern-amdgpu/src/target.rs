//! Processors and what they can do.

use std::fmt;

use crate::tables::{PROCESSORS, Processor};

/// A processor, and the wave size that code runs in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    processor: u8,
    wave64: bool,
}

/// Ordered by age. gfx908, gfx90a, gfx94x and gfx950 are `Gfx9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx6,
    Gfx7,
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// A difference between processors that the generation does not settle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// The hardware sets up `flat_scratch` itself (gfx94x, gfx11 and later).
    ArchitectedFlatScratch,
    /// Work-group ids arrive in `ttmp9` and `ttmp7` (gfx12).
    ArchitectedSgprs,
    /// `v_fma_mix*` takes the place of `v_mad_mix*`.
    FmaMix,
    /// Image gradients can be 16 bits wide on their own.
    G16,
    /// There is a global data share. Without one, the `gds` bit is ignored.
    Gds,
    /// The encodings of gfx1030 and later.
    Gfx10BEncoding,
    /// gfx1250 and gfx1251: 1,024 vector registers, 64-bit literals, and only waves of 32.
    Gfx1250Instructions,
    /// gfx90a and its successors: memory instructions can use accumulation registers.
    Gfx90aInstructions,
    /// gfx94x and gfx950.
    Gfx940Instructions,
    Gfx950Instructions,
    /// Kernel arguments can arrive in user SGPRs.
    KernargPreload,
    /// MFMA and accumulation registers.
    MatrixInstructions,
    /// The three work-item ids share `v0`, ten bits each.
    PackedWorkItemIds,
    /// The last of an image instruction's separate addresses can be a range.
    PartialNsa,
    /// The `r128` bit of image instructions means `a16`.
    R128IsA16,
    /// Memory can have ECC, under which 16-bit loads do not keep the other half of the register.
    SramEcc,
    /// 16-bit buffer and image data take a register for each element (gfx80x).
    UnpackedD16,
    /// Wave32 kernels are padded to 16 initial SGPRs.
    UserSgprInit16Bug,
}

impl Target {
    /// Every processor, oldest first, with its default wave size: 32 from gfx10 on, else 64.
    pub fn all() -> impl Iterator<Item = Self> {
        PROCESSORS
            .iter()
            .zip(0..)
            .map(|(row, processor)| Self { processor, wave64: row.generation < Generation::Gfx10 })
    }

    /// From a name such as `gfx90a` or `gfx11-generic`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|target| target.name() == name)
    }

    /// From the low byte of an ELF header's `e_flags`.
    pub fn from_elf_mach(mach: u8) -> Option<Self> {
        Self::all().find(|target| target.row().elf_mach == mach)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn elf_mach(self) -> u8 {
        self.row().elf_mach
    }

    pub fn generation(self) -> Generation {
        self.row().generation
    }

    pub fn has(self, feature: Feature) -> bool {
        self.row().features.contains(&feature)
    }

    /// The same processor with 32 or 64 lanes. Before gfx10 there are always 64, and on
    /// gfx125x always 32.
    pub fn with_wave_size(self, lanes: u32) -> Self {
        let is_wide = lanes == 64 && !self.has(Feature::Gfx1250Instructions);
        Self { wave64: is_wide || self.generation() < Generation::Gfx10, ..self }
    }

    /// 32 or 64.
    pub fn wave_size(self) -> u32 {
        if self.wave64 { 64 } else { 32 }
    }

    /// How many vector registers each unit of a descriptor's count stands for.
    pub(crate) fn vgpr_granule(self) -> u32 {
        match self.wave64 {
            _ if self.has(Feature::Gfx1250Instructions) => 16,
            true if !self.has(Feature::Gfx90aInstructions) => 4,
            _ => 8,
        }
    }

    /// The most local memory that a group can have.
    pub(crate) fn local_bytes(self) -> u32 {
        match self.has(Feature::Gfx950Instructions) {
            true => 160 << 10,
            false if self.has(Feature::Gfx1250Instructions) => 320 << 10,
            false => 64 << 10,
        }
    }

    /// The dwords in a lane mask.
    pub(crate) fn mask_dwords(self) -> u8 {
        1 + u8::from(self.wave64)
    }

    /// This target's bit in the tables' sets of targets.
    pub(crate) fn bit(self) -> u128 {
        1 << (2 * self.processor + u8::from(self.wave64))
    }

    fn row(self) -> &'static Processor {
        &PROCESSORS[usize::from(self.processor)]
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (wave{})", self.name(), self.wave_size())
    }
}
