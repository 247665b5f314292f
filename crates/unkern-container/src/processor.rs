//! The processor that a code object was built for, from the ELF header's flags.

/// The setting of a target feature such as `xnack`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    Unsupported,
    /// The code runs with the feature on or off.
    Any,
    Off,
    On,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Processor {
    /// The `EF_AMDGPU_MACH` number.
    pub mach: u8,
    pub xnack: Feature,
    pub sramecc: Feature,
    /// The version of a generic processor such as `gfx9-generic`, else 0.
    pub generic_version: u8,
}

impl Processor {
    pub fn from_flags(flags: u32, version: u16) -> Self {
        let [mach, features, _, generic_version] = flags.to_le_bytes();
        let feature = |index: u8| match version {
            // Up to version 3 a feature is one bit, so "off" and "unsupported" look alike.
            ..=3 => [Feature::Unsupported, Feature::On][usize::from(features >> index & 1)],
            _ => [Feature::Unsupported, Feature::Any, Feature::Off, Feature::On]
                [usize::from(features >> (2 * index) & 3)],
        };
        Self { mach, xnack: feature(0), sramecc: feature(1), generic_version }
    }

    /// From the major, minor and stepping numbers by which old files name it.
    pub fn from_isa_version(version: [u32; 3]) -> Option<Self> {
        let mach = match version {
            [6, 0, stepping @ 0..=1] => 0x20 + stepping,
            [6, 0, 2] => 0x3a,
            [7, 0, stepping @ 0..=4] => 0x22 + stepping,
            [7, 0, 5] => 0x3b,
            [8, 0, 1] => 0x28,
            [8, 0, 0 | 2] => 0x29,
            [8, 0, 3 | 4] => 0x2a,
            [8, 0, 5] => 0x3c,
            [8, 1, 0] => 0x2b,
            // An odd stepping is the even one with xnack.
            [9, 0, stepping @ 0..=9] => 0x2c + stepping / 2,
            [9, 0, 12 | 13] => 0x32,
            [10, 1, stepping @ 0..=2] => 0x33 + stepping,
            [10, 3, stepping @ 0..=3] => 0x36 + stepping,
            _ => return None,
        };
        Some(Self::from_flags(mach, 2))
    }

    /// What follows the processor's name in a target id, such as `:sramecc+:xnack-`.
    pub fn feature_suffix(&self) -> String {
        let spell = |name, feature| match feature {
            Feature::On => format!(":{name}+"),
            Feature::Off => format!(":{name}-"),
            Feature::Unsupported | Feature::Any => String::new(),
        };
        spell("sramecc", self.sramecc) + &spell("xnack", self.xnack)
    }
}
