//! Where everything lies: functions, kept globals, other globals, the library's data, the stack, the heap.

use rustc_hash::FxHashMap;
use unkern_ir::{Function, Linkage, Module, Space};

use super::library;
use super::memory::PAGE;

const MAX_GLOBAL_BYTES: u64 = 1 << 30;
const MAX_HEAP_BYTES: u64 = 1 << 30;
/// Several times what a native program gets, as the gaps between locals take room too.
const STACK_BYTES: u64 = 64 << 20;
/// Below this an MSP430 or an AVR has its registers, its boot loader and its calibration data.
const FIRST_SHORT_ADDRESS: u64 = 0x2000;
/// A 32-bit microcontroller has its registers from here on.
const PERIPHERALS: u64 = 0x4000_0000;
/// The distance between the addresses of two functions.
const FUNCTION_BYTES: u64 = 2;

/// The memory that keeps its contents when a process goes back to its checkpoint.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    /// For each of the module's globals. Those beyond the end are not kept.
    pub globals: Vec<bool>,
    pub stack: bool,
    pub heap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    KeptGlobals,
    OtherGlobals,
    Stack,
    Heap,
}

pub struct Layout {
    pub pointer_bytes: u64,
    kept: Kept,
    first_function: u64,
    pub globals: Vec<u64>,
    pub symbols: FxHashMap<String, u64>,
    other_globals: u64,
    pub library: u64,
    /// Frames grow up from here, and locals of varying size grow down from the heap's start.
    pub stack: u64,
    pub heap: u64,
    pub end: u64,
}

impl Layout {
    pub fn new(module: &Module, kept: Kept) -> Result<Self, String> {
        let pointer_bytes = module.pointers.pointer(Space::Generic).bytes().into();
        let first_function = if pointer_bytes < 4 { FIRST_SHORT_ADDRESS } else { 1 << 16 };
        let (globals, symbols) = (vec![0; module.globals.len()], FxHashMap::default());
        let mut layout = Self {
            pointer_bytes,
            kept,
            first_function,
            globals,
            symbols,
            other_globals: 0,
            library: 0,
            stack: 0,
            heap: 0,
            end: 0,
        };
        let mut free = first_function;
        for function in &module.functions {
            layout.symbols.insert(function.name.clone(), free);
            free += FUNCTION_BYTES;
        }
        for is_kept in [true, false] {
            free = free.next_multiple_of(PAGE);
            layout.other_globals = free;
            let mut last = None;
            for (index, global) in module.globals.iter().enumerate() {
                if (layout.kept.globals.get(index) == Some(&true)) == is_kept {
                    let group = &global.variable.group;
                    let address = match last.take() {
                        Some((earlier, end)) if earlier == group && !group.is_empty() => end,
                        _ => (free + layout.gap(global.size)).next_multiple_of(global.align.into()),
                    };
                    let end = address + global.size.min(MAX_GLOBAL_BYTES);
                    (free, last) = (end + layout.gap(global.size), Some((group, end)));
                    layout.globals[index] = address;
                    layout.symbols.insert(global.name.clone(), address);
                }
            }
        }
        layout.library = free.next_multiple_of(8);
        layout.stack = (layout.library + library::data_bytes(module)).next_multiple_of(PAGE);
        let space =
            if pointer_bytes == 4 { PERIPHERALS } else { 1_u64 << (8 * pointer_bytes).min(40) };
        if layout.stack > MAX_GLOBAL_BYTES.min(space - 4 * PAGE) {
            return Err(format!(
                "the globals need {} bytes, and there is room for {}",
                layout.stack - first_function,
                MAX_GLOBAL_BYTES.min(space - 4 * PAGE) - first_function
            ));
        }
        layout.heap =
            layout.stack + STACK_BYTES.min((space - layout.stack) / 2).next_multiple_of(PAGE);
        layout.end = (layout.heap + MAX_HEAP_BYTES).min(space - PAGE);
        Ok(layout)
    }

    /// Gives an alias the address of its target, and a weak import that nothing supplies null.
    pub fn bind(&mut self, module: &Module, is_supplied: impl Fn(&Function) -> bool) {
        let functions =
            module.functions.iter().map(|it| (&it.name, it.linkage, &it.binding, is_supplied(it)));
        let globals = module.globals.iter().map(|it| {
            let is_supplied = library::STREAMS.contains(&&*it.name);
            (&it.name, it.variable.linkage, &it.variable.binding, is_supplied)
        });
        for (name, linkage, binding, is_supplied) in functions.chain(globals) {
            let address = match &binding.alias_of {
                Some(target) => self.symbols[target],
                None if binding.is_weak && linkage == Linkage::Imported && !is_supplied => 0,
                None => continue,
            };
            self.symbols.insert(name.clone(), address);
        }
    }

    /// The unmapped bytes beside an object of this size.
    pub fn gap(&self, size: u64) -> u64 {
        if self.pointer_bytes < 4 { (size / 8).clamp(2, 8) } else { size.clamp(16, 256) }
    }

    #[inline]
    pub fn region(&self, address: u64) -> Region {
        match address {
            _ if address < self.other_globals => Region::KeptGlobals,
            _ if address < self.stack => Region::OtherGlobals,
            _ if address < self.heap => Region::Stack,
            _ => Region::Heap,
        }
    }

    #[inline]
    pub fn is_kept(&self, region: Region) -> bool {
        [true, false, self.kept.stack, self.kept.heap][region as usize]
    }

    /// The index that a function at this address would have.
    #[inline]
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.first_function)?;
        offset.is_multiple_of(FUNCTION_BYTES).then_some((offset / FUNCTION_BYTES) as usize)
    }

    pub fn is_near_null(&self, address: u64) -> bool {
        address < if self.pointer_bytes < 4 { 16 } else { self.first_function }
    }

    pub fn may_hold_objects(&self, address: u64) -> bool {
        (self.first_function..self.end).contains(&address)
    }
}
