//! The C library. A call is one step, uses no stack, and reads before it writes.
//!
//! Nothing here reaches the host: there are no files, and standard input is empty.

mod format;
mod math;
pub mod sorting;
mod stdio;
mod stdlib;
mod strings;
pub(super) mod symbols;

use smallvec::SmallVec;
use unkern_ir::{Bits, Linkage, Module, Type};

use super::layout::Layout;
use super::memory::{Memory, OPEN, READABLE};
use super::process::{Process, Stop};
use crate::{Observer, Place};

/// A result's bits, which are cut to its type. A negative integer has its sign in all of them.
type Answer = Result<Bits, Stop>;

#[derive(Clone, Copy)]
pub enum Entry {
    Plain(fn(&mut Call) -> Answer),
    /// One that only moves values, as `memcpy` does, and tells the observer so itself.
    Moving(fn(&mut Call) -> Answer),
    /// One that calls back into the program, and finishes its own call later.
    Waiting(fn(&mut Call) -> Answer),
    Math(math::Function),
}

pub fn find(name: &str) -> Option<Entry> {
    let plain =
        || stdio::find(name).or(stdlib::find(name)).or(strings::find(name)).map(Entry::Plain);
    match name {
        "memcpy" | "memmove" => Some(Entry::Moving(strings::copy)),
        "realloc" => Some(Entry::Moving(stdlib::realloc)),
        "qsort" => Some(Entry::Waiting(sorting::sort)),
        "bsearch" => Some(Entry::Waiting(sorting::search)),
        _ => plain().or_else(|| math::find(name)),
    }
}

/// The library's own variables, by their offsets. They are volatile memory.
mod data {
    pub const ERRNO: u64 = 0;
    pub const TOKEN: u64 = 8;
    pub const RANDOM: u64 = 16;
    /// The tables of `ctype.h`, if the program asks for any.
    pub const TABLES: u64 = 160;
}

pub const STREAMS: [&str; 6] = ["stdin", "stdout", "stderr", "__stdinp", "__stdoutp", "__stderrp"];

fn has_tables(module: &Module) -> bool {
    module.functions.iter().any(|function| function.name.starts_with("__ctype_"))
}

pub fn data_bytes(module: &Module) -> u64 {
    data::TABLES + if has_tables(module) { 3 * strings::TABLE_BYTES } else { 0 }
}

pub fn set_up(module: &Module, layout: &Layout, memory: &mut Memory) {
    memory.set_tags(layout.library..layout.library + 4, OPEN);
    stdlib::seed(memory, layout, 1);
    if has_tables(module) {
        strings::fill_tables(memory, layout);
    }
    for (global, &address) in module.globals.iter().zip(&layout.globals) {
        let stream = STREAMS.iter().position(|&name| name == global.name);
        if let Some(index) = stream.filter(|_| {
            global.variable.linkage == Linkage::Imported && global.size == layout.pointer_bytes
        }) {
            // A stream is one more than its descriptor.
            memory.set_raw_number(address, global.size, index as u128 % 3 + 1);
            memory.set_tags(address..address + global.size, READABLE);
        }
    }
}

/// One call, with its way to memory.
pub struct Call<'a, 'p> {
    process: &'a mut Process<'p>,
    observer: &'a mut dyn Observer,
    arguments: SmallVec<[(Type, Bits); 6]>,
    /// What it has read and written, if the observer follows values.
    read: Vec<Place>,
    written: Vec<Place>,
}

pub fn call(process: &mut Process, entry: Entry, observer: &mut dyn Observer) -> Result<(), Stop> {
    let (operation, arguments) = (process.operation(), process.arguments().collect());
    let operands = &operation.operands[1..];
    if observer.follows_values() && !matches!(entry, Entry::Moving(_)) {
        observer.used(&process.places(operands));
    }
    let mut call = Call { process, observer, arguments, read: Vec::new(), written: Vec::new() };
    let answer = match entry {
        Entry::Plain(function) | Entry::Moving(function) => function(&mut call),
        Entry::Waiting(function) => return function(&mut call).map(drop),
        Entry::Math(function) => math::call(&mut call, function),
    }?;
    let Call { process, observer, mut read, written, .. } = call;
    if observer.follows_values() {
        // What is written does not come from the address that it is written to.
        let (pointers, numbers): (Vec<_>, Vec<_>) =
            operands.iter().partition(|slot| slot.ty.space().is_some());
        read.extend(process.places(&numbers));
        observer.flowed(&written, &read);
        read.extend(process.places(&pointers));
        let sources =
            if matches!(entry, Entry::Moving(_)) { process.places(&operands[..1]) } else { read };
        observer.flowed(&process.places(&operation.results), &sources);
    }
    finish(process, answer);
    Ok(())
}

/// The parts of a complex result lie side by side in the answer.
fn finish(process: &mut Process, mut answer: Bits) {
    let base = process.frame().base;
    for slot in &process.operation().results {
        slot.set(&mut process.state.cells[base..], answer);
        answer = answer.unbounded_shr(slot.ty.bits());
    }
    process.state.position += 1;
}

impl Call<'_, '_> {
    fn argument(&self, index: usize) -> Result<(Type, Bits), Stop> {
        let missing =
            || Stop::Trap("a function of the C library gets too few arguments".to_owned());
        self.arguments.get(index).copied().ok_or_else(missing)
    }

    /// The first arguments, as addresses or unsigned numbers.
    fn numbers<const N: usize>(&self) -> Result<[u64; N], Stop> {
        self.argument(N - 1).map(|_| std::array::from_fn(|index| self.arguments[index].1 as u64))
    }

    fn signed(&self, index: usize) -> Result<i128, Stop> {
        self.argument(index).map(|(ty, bits)| ty.signed(bits))
    }

    fn layout(&self) -> &Layout {
        &self.process.program.layout
    }

    fn int_bytes(&self) -> u64 {
        self.layout().pointer_bytes.min(4)
    }

    fn long_bytes(&self) -> u64 {
        self.layout().pointer_bytes.max(4)
    }

    fn read(&mut self, address: u64, length: u64) -> Result<&[u8], Stop> {
        self.read.extend(self.observer.follows_values().then_some(Place::Bytes(address, length)));
        self.process.readable(address, length, self.observer)
    }

    fn read_number(&mut self, address: u64, length: u64) -> Answer {
        self.read(address, length).map(crate::memory::little_endian)
    }

    /// The bytes before the first that `ends`, or `most` of them. That one is read too.
    fn read_until(
        &mut self,
        address: u64,
        most: u64,
        mut ends: impl FnMut(u8) -> bool,
    ) -> Result<Vec<u8>, Stop> {
        let bytes: Vec<u8> = self
            .process
            .memory
            .readable(address)
            .take(most as usize)
            .take_while(|&byte| !ends(byte))
            .collect();
        self.read(address, most.min(bytes.len() as u64 + 1))?;
        Ok(bytes)
    }

    fn string(&mut self, address: u64) -> Result<Vec<u8>, Stop> {
        self.read_until(address, u64::MAX, |byte| byte == 0)
    }

    fn place(&mut self, address: u64, length: u64) -> Result<&mut [u8], Stop> {
        self.written
            .extend(self.observer.follows_values().then_some(Place::Bytes(address, length)));
        self.process.writable(address, length, self.observer)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Stop> {
        self.place(address, bytes.len() as u64).map(|place| place.copy_from_slice(bytes))
    }

    fn write_number(&mut self, address: u64, length: u64, bits: Bits) -> Result<(), Stop> {
        self.write(address, &bits.to_le_bytes()[..length as usize])
    }

    fn write_string(&mut self, address: u64, text: &[u8]) -> Result<(), Stop> {
        self.write(address, &[text, &[0]].concat())
    }

    fn set_errno(&mut self, number: Bits) {
        let (address, length) = (self.layout().library + data::ERRNO, self.int_bytes());
        self.process.memory.set_raw_number(address, length, number);
    }
}
