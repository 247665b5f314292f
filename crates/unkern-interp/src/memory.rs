//! Objects at flat addresses, with unmapped gaps between them.

use std::sync::Arc;

use crate::Nearest;
use crate::draft::{Draft, Update};

#[derive(Clone, Debug)]
pub struct Object {
    pub name: Arc<str>,
    pub address: u64,
    pub is_writable: bool,
    pub(crate) bytes: Arc<Vec<u8>>,
    /// Whether its bytes have been lent out for writing.
    is_written: bool,
    /// In a speculative run, what stands in for the bytes.
    pub(crate) draft: Option<Box<Draft>>,
}

impl Object {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.is_written = true;
        Arc::make_mut(&mut self.bytes).as_mut_slice()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        Arc::unwrap_or_clone(self.bytes)
    }

    fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

/// One address space. A clone shares each object with the original until one of them writes it.
#[derive(Clone, Debug)]
pub struct Memory {
    /// In order of address.
    objects: Vec<Object>,
    pointer_bits: u32,
}

impl Memory {
    pub fn new(pointer_bits: u32) -> Self {
        Self { objects: Vec::new(), pointer_bits }
    }

    /// Adds an object above all others and gives its address, or `None` if there is no room.
    pub fn add(
        &mut self,
        name: &str,
        bytes: Vec<u8>,
        align: u64,
        is_writable: bool,
    ) -> Option<u64> {
        let (free, align) = (self.objects.last().map_or(0, Object::end), align.max(16));
        let address = if self.pointer_bits > 48 {
            // Starting just below a multiple of 4 GiB exposes address arithmetic that drops a carry.
            let boundary = free.checked_add(1 << 35)?.checked_next_multiple_of(1 << 36)?;
            boundary.checked_sub(align.max(256))?
        } else {
            (free + (1 << (self.pointer_bits / 2 - 2))).checked_next_multiple_of(align)?
        };
        let end = address.checked_add(bytes.len() as u64)?;
        (end >> self.pointer_bits.min(56) == 0)
            .then(|| self.place(name, address, bytes, is_writable))
    }

    /// Adds an object at an address that lies above all others.
    pub(crate) fn place(
        &mut self,
        name: &str,
        address: u64,
        bytes: Vec<u8>,
        is_writable: bool,
    ) -> u64 {
        let (name, bytes) = (name.into(), Arc::new(bytes));
        self.objects.push(Object {
            name,
            address,
            is_writable,
            bytes,
            is_written: false,
            draft: None,
        });
        address
    }

    /// In the order in which they were added.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub fn objects_mut(&mut self) -> &mut [Object] {
        &mut self.objects
    }

    pub fn into_objects(self) -> Vec<Object> {
        self.objects
    }

    /// A view for a speculative run, which leaves this memory as it is. Only the objects that have
    /// been written so far can be written there, so that reading the others costs nothing more.
    pub(crate) fn for_drafts(&self) -> Self {
        let mut view = self.clone();
        for object in &mut view.objects {
            object.is_writable &= object.is_written;
            object.draft = object.is_writable.then(Box::default);
        }
        view
    }

    /// The object that holds an address.
    #[inline]
    pub(crate) fn find(&mut self, address: u64) -> Option<&mut Object> {
        let after = self.objects.partition_point(|object| object.address <= address);
        self.objects.get_mut(after.checked_sub(1)?).filter(|object| address < object.end())
    }

    /// Reads up to 16 bytes. Compilers widen loads, so an aligned one may overhang its object.
    pub fn read(&mut self, address: u64, length: u32) -> Option<u128> {
        let object = self.find(address)?;
        let offset = (address - object.address) as usize;
        let inside = (length as usize).min(object.bytes.len() - offset);
        (inside == length as usize || address.is_multiple_of(length.into())).then_some(())?;
        let Some(draft) = &mut object.draft else {
            return Some(little_endian(&object.bytes[offset..][..inside]));
        };
        let mut found = [0; 16];
        draft.read(&object.bytes, offset, &mut found[..inside])?;
        Some(u128::from_le_bytes(found))
    }

    /// Writes up to 16 bytes, and says whether that may have changed them.
    pub fn write(&mut self, address: u64, length: u32, value: u128) -> Option<bool> {
        let object = self.find(address).filter(|object| object.is_writable)?;
        let (offset, new) = ((address - object.address) as usize, value.to_le_bytes());
        let (range, new) = (offset..offset + length as usize, &new[..length as usize]);
        let changes = object.bytes.get(range.clone())? != new;
        if let Some(draft) = &mut object.draft {
            return draft.write(&object.bytes, offset, new).map(|()| true);
        }
        object.is_written = true;
        if changes {
            object.bytes_mut()[range].copy_from_slice(new);
        }
        Some(changes)
    }

    /// Makes an atomic update whose result is not wanted, and says whether it is known to have met a NaN.
    #[inline]
    pub(crate) fn update(&mut self, address: u64, update: Update) -> Option<bool> {
        let object = self.find(address).filter(|object| object.is_writable)?;
        let offset = (address - object.address) as usize;
        let range = offset..offset + update.ty.bytes() as usize;
        object.bytes.get(range.clone())?;
        match &mut object.draft {
            Some(draft) => draft.log(&object.bytes, offset, update).map(|()| false),
            None => Some(update.apply(&mut object.bytes_mut()[range])),
        }
    }

    pub(crate) fn nearest(&self, address: u64) -> Option<Nearest> {
        let distance = |object: &Object| {
            object.address.saturating_sub(address).max(address.saturating_sub(object.end()))
        };
        let (index, object) = self.objects.iter().enumerate().min_by_key(|(_, it)| distance(it))?;
        Some(Nearest {
            index,
            name: object.name.to_string(),
            size: object.bytes.len() as u64,
            offset: address.wrapping_sub(object.address) as i64,
        })
    }
}

#[inline]
pub(crate) fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}
