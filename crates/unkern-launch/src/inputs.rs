//! The bytes that a kernel is launched with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use unkern_interp::{Argument, Grid, Launch, Memory};
use unkern_ir::image::{Image, Sampler};
use unkern_ir::{Module, Space};

use super::Scalar;

/// Bytes, some of which stand for addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub bytes: Vec<u8>,
    /// The offset of each 64-bit address, and the index of the buffer that it points to.
    pub pointers: Vec<(usize, usize)>,
}

/// What the bytes of a buffer mean: records of one size, with numbers at some offsets.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub stride: usize,
    /// In order, and apart from each other.
    pub fields: Vec<(usize, Scalar)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub name: String,
    pub layout: Layout,
    pub data: Data,
    /// Where its contents are wanted after a run.
    pub to: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Value(Data),
    /// The index of a buffer.
    Buffer(usize),
    /// This many bytes of local memory.
    Local(u32),
    /// With the index of the buffer that holds its texels.
    Image(#[serde(with = "super::image::as_record")] Image, usize),
    Sampler(#[serde(with = "super::image::as_flags")] Sampler),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inputs {
    pub grid: Grid,
    pub arguments: Vec<Input>,
    pub buffers: Vec<Buffer>,
    /// The files that buffers were read from.
    pub sources: Vec<PathBuf>,
}

impl Data {
    /// The bytes, given the address of each buffer.
    pub fn linked(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        self.link(&mut bytes, addresses);
        bytes
    }

    fn link(&self, bytes: &mut [u8], addresses: &[u64]) {
        for &(offset, buffer) in &self.pointers {
            bytes[offset..offset + 8].copy_from_slice(&addresses[buffer].to_le_bytes());
        }
    }
}

impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, pointers: Vec::new() }
    }
}

impl Layout {
    pub fn array(scalar: Scalar) -> Self {
        Self { stride: scalar.bytes(), fields: vec![(0, scalar)] }
    }

    /// The type of the elements, which are bytes unless the buffer is a plain array.
    pub fn scalar(&self) -> Scalar {
        match self.fields[..] {
            [(0, scalar)] if scalar.bytes() == self.stride => scalar,
            _ => Scalar::UCHAR,
        }
    }
}

impl Inputs {
    /// A launch for the interpreter. The first objects of its memory are the buffers, in order.
    pub fn load(&self) -> (Launch, Memory) {
        self.clone().take(64)
    }

    /// As [`load`](Self::load), with 32-bit addresses if the kernel has those.
    pub fn load_for(&self, module: &Module) -> (Launch, Memory) {
        self.clone().take_for(module)
    }

    /// The same with no copy, which leaves the buffers here empty.
    pub fn take_for(&mut self, module: &Module) -> (Launch, Memory) {
        self.take(if module.pointers.pointer(Space::Global).bits() == 32 { 32 } else { 64 })
    }

    fn take(&mut self, pointer_bits: u32) -> (Launch, Memory) {
        let mut memory = Memory::new(pointer_bits);
        let add =
            |it: &mut Buffer| memory.add(&it.name, std::mem::take(&mut it.data.bytes), 256, true);
        let addresses: Option<Vec<u64>> = self.buffers.iter_mut().map(add).collect();
        let addresses = addresses.expect("the limits on buffers leave room in 32 bits");
        for (buffer, object) in self.buffers.iter().zip(memory.objects_mut()) {
            if !buffer.data.pointers.is_empty() {
                buffer.data.link(object.bytes_mut(), &addresses);
            }
        }
        let argument = |input: &Input| match input {
            Input::Value(data) => Argument::Bytes(data.linked(&addresses)),
            Input::Buffer(index) => Argument::Bytes(
                addresses[*index].to_le_bytes()[..pointer_bits as usize / 8].to_vec(),
            ),
            Input::Local(bytes) => Argument::Local(*bytes),
            Input::Image(image, index) => Argument::Image(*image, addresses[*index]),
            Input::Sampler(sampler) => Argument::Sampler(*sampler),
        };
        (
            Launch { grid: self.grid, arguments: self.arguments.iter().map(argument).collect() },
            memory,
        )
    }
}
