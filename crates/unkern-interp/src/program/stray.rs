//! Checked accesses of any length, and the words for one that strays.

use unkern_ir::{Bits, Linkage};

use super::layout::Region;
use super::memory::READABLE;
use super::process::{Process, Stop};
use super::{Site, heap};
use crate::Observer;

/// Something near a stray access.
struct Neighbour {
    address: u64,
    size: u64,
    name: String,
    /// Why it cannot be touched, if it cannot.
    flaw: Option<String>,
}

impl Process<'_> {
    pub(super) fn check(&self, address: u64, length: u64, is_write: bool) -> Result<(), Stop> {
        self.memory
            .first_stray(address, length, is_write)
            .map_or(Ok(()), |_| Err(self.stray(address, length, is_write)))
    }

    pub(super) fn readable(
        &self,
        address: u64,
        length: u64,
        observer: &mut (impl Observer + ?Sized),
    ) -> Result<&[u8], Stop> {
        self.check(address, length, false)?;
        observer.read(address, length);
        Ok(self.memory.raw(address, length))
    }

    pub(super) fn writable(
        &mut self,
        address: u64,
        length: u64,
        observer: &mut (impl Observer + ?Sized),
    ) -> Result<&mut [u8], Stop> {
        self.check(address, length, true)?;
        observer.wrote(address, length);
        Ok(self.memory.raw_mut(address, length))
    }

    pub(super) fn read_number(
        &self,
        address: u64,
        length: u64,
        observer: &mut impl Observer,
    ) -> Result<Bits, Stop> {
        self.readable(address, length, observer).map(crate::memory::little_endian)
    }

    pub(super) fn write_number(
        &mut self,
        address: u64,
        length: u64,
        bits: Bits,
        observer: &mut impl Observer,
    ) -> Result<(), Stop> {
        self.writable(address, length, observer)
            .map(|bytes| bytes.copy_from_slice(&bits.to_le_bytes()[..length as usize]))
    }

    pub(super) fn copy(
        &mut self,
        to: u64,
        from: u64,
        length: u64,
        observer: &mut (impl Observer + ?Sized),
    ) -> Result<(), Stop> {
        self.readable(from, length, observer)?;
        self.writable(to, length, observer)?;
        self.memory.move_raw(to, from, length);
        if observer.follows_values() {
            observer.copied(to, from, length);
        }
        Ok(())
    }

    fn place_of(&self, site: Site) -> String {
        let place = self.program.locate(site);
        if place.line == 0 {
            format!("in {}", place.function)
        } else {
            format!("at {}:{}", place.file, place.line)
        }
    }

    pub(super) fn describe_block(&self, block: heap::Block) -> (String, Option<String>) {
        let freed = block.freed_at.map(|site| format!("was freed {}", self.place_of(site)));
        (format!("the block that was allocated {}", self.place_of(block.made_at)), freed)
    }

    fn neighbours(&self, address: u64) -> Vec<Neighbour> {
        let (module, layout, mut all) = (self.program.module, &self.program.layout, Vec::new());
        let mut add = |address, size, name: &str, flaw| {
            all.push(Neighbour { address, size, name: name.to_owned(), flaw })
        };
        match layout.region(address) {
            Region::Heap => {
                for block in self.state.heap.around(&self.memory, layout, address) {
                    let (name, flaw) = self.describe_block(block);
                    add(block.address, block.size, &name, flaw);
                }
            }
            Region::Stack => {
                let frames = &self.state.frames;
                let after = frames.partition_point(|frame| frame.start <= address);
                for frame in &frames[after.saturating_sub(2)..frames.len().min(after + 1)] {
                    for local in &self.program.code.routines[frame.function].locals {
                        add(
                            frame.start + local.offset,
                            local.size,
                            module.functions[frame.function].symbol(local.name),
                            None,
                        );
                    }
                }
                for local in &self.state.varying {
                    add(
                        local.address,
                        local.size,
                        &format!("the stack space that was taken {}", self.place_of(local.site)),
                        None,
                    );
                }
            }
            Region::KeptGlobals | Region::OtherGlobals => {
                for (global, &address) in module.globals.iter().zip(&layout.globals) {
                    let name = if global.variable.name.is_empty() {
                        &global.name
                    } else {
                        &global.variable.name
                    };
                    let is_missing = global.variable.linkage == Linkage::Imported
                        && self.memory.tag(address) & READABLE == 0;
                    add(
                        address,
                        global.size,
                        name,
                        is_missing.then(|| "no file defines".to_owned()),
                    );
                }
            }
        }
        all
    }

    /// The trap for an access that is not allowed.
    #[cold]
    pub(super) fn stray(&self, address: u64, length: u64, is_write: bool) -> Stop {
        let (layout, access) = (
            &self.program.layout,
            format!("{length}-byte {}", if is_write { "write" } else { "read" }),
        );
        if layout.is_near_null(address) {
            return Stop::Trap(format!("{access} through a null pointer, at address {address:#x}"));
        }
        if !layout.may_hold_objects(address) && layout.pointer_bytes < 4 {
            return Stop::Trap(format!(
                "stray {access} at address {address:#x}, where device registers lie"
            ));
        }
        let distance = |it: &Neighbour| {
            it.address
                .saturating_sub(address)
                .max(address.saturating_add(1).saturating_sub(it.address + it.size))
        };
        let nearest = self
            .neighbours(address)
            .into_iter()
            .min_by_key(distance)
            .filter(|it| distance(it) <= 1 << 16);
        let (used, untouched) = (self.frame().end..self.stack_limit(), &self.memory.untouched);
        let has_ended = used.contains(&address)
            && !untouched.contains(&address)
            && nearest.as_ref().is_none_or(|it| distance(it) > layout.gap(it.size));
        let Some(Neighbour { address: start, size, name, flaw }) = nearest.filter(|_| !has_ended)
        else {
            let what = if has_ended {
                "in a local that no longer exists"
            } else {
                "where there is no object"
            };
            return Stop::Trap(format!("stray {access} at address {address:#x}, {what}"));
        };
        let offset = address.wrapping_sub(start) as i64;
        let is_inside = offset >= 0 && (offset as u64).saturating_add(length) <= size;
        let kind = if flaw.is_some() && layout.region(address) == Region::Heap {
            "use after free:"
        } else {
            "stray"
        };
        let flaw = flaw.unwrap_or_else(|| {
            if is_inside { "is read-only".to_owned() } else { format!("has {size} bytes") }
        });
        Stop::Trap(format!("{kind} {access} at offset {offset} of {name}, which {flaw}"))
    }
}
