//! The sections and symbols of a listing as they are read, and the places that wait for addresses.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use unkern_container::{SectionKind, SymbolKind};

use crate::assemble::expression::{self, Value};

/// A few characters can ask for any number of bytes.
const SIZE_LIMIT: u64 = 1 << 28;
/// Symbols can be defined through one another, in a circle too.
const DEPTH_LIMIT: u32 = 100;

pub struct Section {
    pub name: String,
    pub kind: SectionKind,
    /// Empty for `.bss`.
    pub bytes: Vec<u8>,
    pub size: u64,
    pub address: u64,
    /// Where it was in the binary, if the listing tells.
    pub origin: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub section: usize,
    pub offset: u64,
}

#[derive(Default)]
pub struct Symbol {
    pub place: Option<Place>,
    pub kind: Option<SymbolKind>,
    /// The expressions of `.set` and `.size`.
    pub value: Option<String>,
    pub size: Option<String>,
}

pub struct Fixup {
    pub line: usize,
    pub place: Place,
    pub kind: FixupKind,
    pub expression: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FixupKind {
    /// So many bytes.
    Data(usize),
    /// The offset of the branch that starts at the place.
    Branch,
}

#[derive(Default)]
pub struct Program {
    pub sections: Vec<Section>,
    /// `None` in a section that is not loaded, such as debug information.
    pub current: Option<usize>,
    pub symbols: FxHashMap<String, Symbol>,
    pub fixups: Vec<Fixup>,
    /// The bytes that may not be the binary's: their start, their number and the reason.
    pub doubts: Vec<(Place, u64, String)>,
    /// Whether the sections have their addresses.
    pub is_placed: bool,
    by_name: FxHashMap<String, usize>,
    total: u64,
    /// The values of `.set` symbols; `None` while one is being computed, or if it has none.
    values: RefCell<FxHashMap<String, Option<Value>>>,
}

impl Program {
    pub fn enter(&mut self, name: &str, kind: Option<SectionKind>) {
        let known = self.by_name.get(name).copied();
        self.current = known.or_else(|| {
            let (name, bytes) = (name.to_owned(), Vec::new());
            self.sections.push(Section {
                name,
                kind: kind?,
                bytes,
                size: 0,
                address: 0,
                origin: None,
            });
            Some(self.sections.len() - 1)
        });
        self.by_name.extend(self.current.map(|index| (name.to_owned(), index)));
    }

    pub fn here(&self) -> Option<Place> {
        self.current.map(|section| Place { section, offset: self.sections[section].size })
    }

    /// Doubts the instruction that starts at a place.
    pub fn doubt(&mut self, place: Option<Place>, why: impl Into<String>) {
        self.doubts.extend(place.map(|place| (place, 4, why.into())));
    }

    pub fn address(&self, place: Place) -> u64 {
        self.sections[place.section].address + place.offset
    }

    /// The stored bytes from a place on, if there are so many.
    pub fn bytes_mut(&mut self, place: Place, size: usize) -> Option<&mut [u8]> {
        self.sections[place.section].bytes.get_mut(place.offset as usize..)?.get_mut(..size)
    }

    /// Adds `size` bytes that repeat a pattern.
    pub fn fill(&mut self, pattern: &[u8], size: u64) -> Result<(), String> {
        let Some(section) = self.current.map(|index| &mut self.sections[index]) else {
            return Ok(());
        };
        let is_zeroed = section.kind == SectionKind::Zeroed;
        if is_zeroed && pattern.iter().any(|&byte| byte != 0) {
            return Err(format!("{} can hold only zeros", section.name));
        }
        self.total = self.total.saturating_add(size);
        if self.total > SIZE_LIMIT {
            return Err("the code and data take more than 256 MiB".to_owned());
        }
        section.size += size;
        section.bytes.extend(pattern.iter().cycle().take(if is_zeroed {
            0
        } else {
            size as usize
        }));
        Ok(())
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.fill(bytes, bytes.len() as u64)
    }

    pub fn align(&mut self, unit: u64, pattern: &[u8]) -> Result<(), String> {
        let offset = self.here().map_or(0, |place| place.offset);
        let end =
            offset.checked_next_multiple_of(unit.max(1)).ok_or("the alignment is too large")?;
        self.fill(pattern, end - offset)
    }

    pub fn symbol(&mut self, name: &str) -> &mut Symbol {
        self.symbols.entry(name.to_owned()).or_default()
    }

    pub fn define(&mut self, name: &str) -> Result<(), String> {
        let Some(place) = self.here() else { return Ok(()) };
        match self.symbol(name).place.replace(place) {
            Some(_) => Err(format!("the label `{name}` is defined twice")),
            None => Ok(()),
        }
    }

    /// A value that is known by now is kept, so that `count = count + 1` works.
    pub fn assign(&mut self, name: &str, text: &str) {
        let known = expression::evaluate(text, &|name| self.known(name)).ok();
        self.symbol(name).value = Some(text.to_owned());
        self.values.get_mut().remove(name);
        self.values.get_mut().extend(known.map(|value| (name.to_owned(), Some(value))));
    }

    /// The value that a symbol has while the listing is read.
    pub fn known(&self, name: &str) -> Option<Value> {
        *self.values.borrow().get(name)?
    }

    /// The value that a symbol has in the end.
    pub fn value(&self, name: &str) -> Option<Value> {
        self.value_within(name, DEPTH_LIMIT)
    }

    fn value_within(&self, name: &str, depth: u32) -> Option<Value> {
        let symbol = self.symbols.get(name)?;
        if let Some(place) = symbol.place {
            return self.is_placed.then(|| Value::address(self.address(place)));
        }
        if let Some(&value) = self.values.borrow().get(name) {
            return value;
        }
        let (text, depth) = (symbol.value.as_deref()?, depth.checked_sub(1)?);
        self.values.borrow_mut().insert(name.to_owned(), None);
        // Brackets use the stack as well.
        let depth = depth.saturating_sub(text.matches(['(', '-', '~', '!']).count() as u32 / 8);
        let value = expression::evaluate(text, &|name| self.value_within(name, depth)).ok();
        self.values.borrow_mut().insert(name.to_owned(), value);
        value
    }
}
