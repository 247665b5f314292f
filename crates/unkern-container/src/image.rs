//! A code object's memory as a loader leaves it.

use std::borrow::Cow;

use crate::{Error, Relocation, RelocationKind, Section};

/// The loaded sections at their addresses, with relocations applied. Only patched sections are copied.
#[derive(Debug, Clone)]
pub struct Image<'a> {
    /// Sorted by address.
    regions: Vec<Region<'a>>,
    /// Sorted by address.
    relocations: Vec<Relocation<'a>>,
}

#[derive(Debug, Clone)]
struct Region<'a> {
    address: u64,
    size: u64,
    section: usize,
    /// Empty if the region is all zeros.
    bytes: Cow<'a, [u8]>,
}

impl<'a> Image<'a> {
    /// `got` is the one section without stored bytes that relocations may fill.
    pub(crate) fn new(
        sections: &[Section<'a>],
        relocations: Vec<Relocation<'a>>,
        got: Option<usize>,
    ) -> Result<Self, Error> {
        let region = |(index, section): (usize, &Section<'a>)| {
            let bytes = if got == Some(index) {
                vec![0; section.size as usize].into()
            } else {
                section.data.into()
            };
            Region { address: section.address, size: section.size, section: index, bytes }
        };
        let mut regions: Vec<_> =
            sections.iter().enumerate().map(region).filter(|region| region.size > 0).collect();
        regions.sort_by_key(|region| region.address);
        let mut image = Self { regions, relocations: Vec::new() };
        for relocation in &relocations {
            image.apply(relocation).ok_or_else(|| {
                Error::corrupt(
                    format_args!("relocation at {:#x}", relocation.address),
                    "it lies outside the stored data",
                )
            })?;
        }
        Ok(Self { relocations, ..image })
    }

    fn apply(&mut self, relocation: &Relocation) -> Option<()> {
        let (index, offset) = self.find(relocation.address)?;
        let size = relocation.kind.size();
        let place = self.regions[index].bytes.to_mut().get_mut(offset..)?.get_mut(..size)?;
        if relocation.undefined.is_none() {
            place.copy_from_slice(&relocation.value().to_le_bytes()[..size]);
        }
        Some(())
    }

    /// The index of the region that holds an address, and the offset into it.
    fn find(&self, address: u64) -> Option<(usize, usize)> {
        let index =
            self.regions.partition_point(|region| region.address <= address).checked_sub(1)?;
        let offset = address - self.regions[index].address;
        (offset < self.regions[index].size).then_some((index, usize::try_from(offset).ok()?))
    }

    pub(crate) fn section_index(&self, address: u64) -> Option<usize> {
        self.find(address).map(|(index, _)| self.regions[index].section)
    }

    /// The bytes from an address to the end of its section; `None` if unmapped or in `.bss`.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let (index, offset) = self.find(address)?;
        self.regions[index].bytes.get(offset..).filter(|bytes| !bytes.is_empty())
    }

    /// The `size` bytes at an address; `None` unless one section stores them all.
    pub fn bytes(&self, address: u64, size: u64) -> Option<&[u8]> {
        self.bytes_from(address)?.get(..usize::try_from(size).ok()?)
    }

    /// Where the 8-byte slot at an address points, if a relocation makes it a pointer into this image.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        let relocation = self.relocations_in(address, 1).first()?;
        (relocation.kind == RelocationKind::Absolute64 && relocation.undefined.is_none())
            .then_some(relocation.target)
    }

    /// The relocations that start within `size` bytes of an address.
    pub fn relocations_in(&self, address: u64, size: u64) -> &[Relocation<'a>] {
        let rest = &self.relocations
            [self.relocations.partition_point(|relocation| relocation.address < address)..];
        &rest[..rest.partition_point(|relocation| relocation.address - address < size)]
    }
}
