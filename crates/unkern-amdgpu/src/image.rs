//! The register counts of image instructions, which follow from their other fields.

use crate::operand_code::Source;
use crate::tables::{Code, Image};
use crate::{Feature, Field, Generation, Instruction, Register};

/// For each value of `dim`: its name, its coordinates and its gradients.
pub const DIMENSIONS: [(&str, u8, u8); 8] = [
    ("1D", 1, 2),
    ("2D", 2, 4),
    ("3D", 3, 6),
    ("CUBE", 3, 4),
    ("1D_ARRAY", 2, 2),
    ("2D_ARRAY", 3, 4),
    ("2D_MSAA", 3, 4),
    ("2D_MSAA_ARRAY", 4, 4),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ImageShape {
    data_dwords: u8,
    /// The number of the last address operand; those ahead of it have one dword.
    last_address: u8,
    last_address_dwords: u8,
}

impl ImageShape {
    /// The size of an operand that the table gives `listed` dwords; `None` for an unused address.
    pub fn dwords(self, field: Field, listed: u8) -> Option<u8> {
        match (field, field.address_number()) {
            (Field::Vdst | Field::Vdata, _) => Some(self.data_dwords),
            (_, Some(number)) if number == self.last_address => Some(self.last_address_dwords),
            (_, Some(number)) if number > self.last_address => None,
            _ => Some(listed),
        }
    }
}

impl Instruction {
    /// `None` keeps the table's counts, as LLVM does when the fields ask for registers that cannot be.
    pub(crate) fn fit_image(&self) -> Option<ImageShape> {
        let image = self.form().image()?;
        let (data_dwords, address_counts) =
            image.shapes[usize::from(self.image_data_dwords(image))];
        let mut address_dwords = self.image_address_dwords(image);
        if !image.scattered && address_dwords > 12 {
            address_dwords = 16;
        }
        let is_partial = image.scattered && address_dwords > image.address_dwords;
        if address_counts >> address_dwords & 1 == 0
            || is_partial && !self.target.has(Feature::PartialNsa)
        {
            return None;
        }
        let addresses =
            self.form().slots().filter(|slot| slot.field.address_number().is_some()).count() as u8;
        let last_address = addresses.min(address_dwords).saturating_sub(1);
        let shape = ImageShape {
            data_dwords,
            last_address,
            last_address_dwords: address_dwords - last_address,
        };
        let fitted = Self { image_shape: Some(shape), ..*self };
        let mut registers = self.form().slots().filter(|slot| slot.code != Code::Number);
        let is_aligned = |register: Register| {
            register.first.is_multiple_of(2) || !self.target.has(Feature::Gfx90aInstructions)
        };
        registers
            .all(|slot| match fitted.source(slot) {
                source if source == self.source(slot) => true,
                Some(Source::Register(register)) => register.end() <= 256 && is_aligned(register),
                _ => shape.dwords(slot.field, 1).is_none(),
            })
            .then_some(shape)
    }

    fn image_data_dwords(&self, image: &Image) -> u8 {
        let channels =
            if image.gather { 4 } else { self.raw_field(Field::Dmask).count_ones().max(1) as u8 };
        let is_packed = self.raw_field(Field::D16) != 0 && !self.target.has(Feature::UnpackedD16);
        channels.div_ceil(if is_packed { 2 } else { 1 }) + self.raw_field(Field::Tfe) as u8
    }

    fn image_address_dwords(&self, image: &Image) -> u8 {
        // Earlier encodings do not say how many coordinates there are.
        if self.target.generation() < Generation::Gfx10 {
            return image.address_dwords;
        }
        let (_, coordinates, gradients) = DIMENSIONS[self.raw_field(Field::Dim) as usize];
        let a16 = self.raw_field(Field::A16) != 0;
        let components = if image.coordinates { coordinates } else { 0 } + u8::from(image.level);
        let gradient_dwords = match image.gradients {
            false => 0,
            true if image.g16 || a16 && !self.target.has(Feature::G16) => {
                (gradients / 2).next_multiple_of(2)
            }
            true => gradients,
        };
        image.extra + components.div_ceil(if a16 { 2 } else { 1 }) + gradient_dwords
    }
}
