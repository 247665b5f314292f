//! Frames: calls, returns, locals and variadic arguments.

use smallvec::SmallVec;
use unkern_ir::{ArgumentList, Bits};

use super::code::{Operation, Slot};
use super::memory::{OPEN, UNMAPPED};
use super::process::{Caller, Frame, Process, Stop, Varying};
use super::{Callee, library};
use crate::{Made, Observer, Place};

/// The most cells that all frames may have together.
const MAX_CELLS: usize = 1 << 26;
/// What a frame takes besides its locals, so that even a function without any fills the stack.
const LINK_POINTERS: u64 = 2;

fn overflow() -> Stop {
    Stop::Trap("stack overflow".to_owned())
}

impl<'p> Process<'p> {
    #[inline]
    pub(super) fn frame(&self) -> &Frame {
        self.state.frames.last().expect("the frame of `main` stays")
    }

    /// That of the instruction at which it stands.
    #[inline]
    pub(super) fn operation(&self) -> &'p Operation {
        let code = &self.program.code;
        &code.operations[code.instructions[self.state.position as usize].a as usize]
    }

    pub(super) fn places(&self, slots: &[Slot]) -> Vec<Place> {
        slots
            .iter()
            .flat_map(|slot| slot.cells())
            .map(|cell| Place::Cell(self.frame().base + cell))
            .collect()
    }

    /// Where the locals of varying size start.
    #[inline]
    pub(super) fn stack_limit(&self) -> u64 {
        self.state.varying.last().map_or(self.program.layout.heap, |local| local.address)
    }

    pub(super) fn make_varying(&mut self, size: u64, align: u64) -> Result<u64, Stop> {
        let (layout, gap) = (&self.program.layout, self.program.layout.gap(size));
        let address = self.stack_limit().saturating_sub(size.saturating_add(gap)) & !(align - 1);
        if address < self.state.frames.last().map_or(layout.stack, |frame| frame.end) + gap {
            return Err(overflow());
        }
        self.memory.untouched.end = self.memory.untouched.end.min(address);
        self.memory.set_tags(address..address + size, OPEN);
        self.state.varying.push(Varying { address, size, site: self.site() });
        Ok(address)
    }

    /// Ends all locals of varying size but the first `count`.
    #[inline]
    pub(super) fn end_varying(&mut self, count: usize) {
        while self.state.varying.len() > count
            && let Some(local) = self.state.varying.pop()
        {
            self.memory.set_tags(local.address..local.address + local.size, UNMAPPED);
        }
    }

    #[inline]
    pub(super) fn push_frame(
        &mut self,
        function: usize,
        made_by: Caller,
        varying: usize,
        observer: &mut (impl Observer + ?Sized),
    ) -> Result<(), Stop> {
        let (layout, routine) = (&self.program.layout, &self.program.code.routines[function]);
        let (base, free) =
            self.state.frames.last().map_or((0, layout.stack), |frame| (frame.top, frame.end));
        let start = (free + LINK_POINTERS * layout.pointer_bytes + routine.frame_align - 1)
            & !(routine.frame_align - 1);
        let (top, end) = (base + routine.cell_count, start + routine.frame_bytes);
        if end > self.stack_limit() || top > MAX_CELLS {
            return Err(overflow());
        }
        let (depth, caller) = (self.state.frames.len(), self.state.position);
        if self
            .saved
            .frames
            .get(depth)
            .is_some_and(|own| (own.function, own.caller) != (function, caller))
        {
            self.overwritten.get_or_insert(depth);
        }
        if self.state.cells.len() < top {
            self.state.cells.resize(top, 0);
        }
        self.state.cells[base..][..routine.constants.len()].copy_from_slice(&routine.constants);
        self.memory.untouched.start = self.memory.untouched.start.max(end);
        self.state.frames.push(Frame {
            function,
            caller,
            made_by,
            base,
            top,
            start,
            end,
            varying,
            extras: self.stack_limit(),
        });
        self.state.position = routine.start;
        observer.entered(depth, function);
        if observer.follows_values() {
            observer.flowed(&(base..top).map(Place::Cell).collect::<Vec<_>>(), &[]);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn call(&mut self, observer: &mut impl Observer) -> Result<(), Stop> {
        let (program, call, base) = (self.program, self.operation(), self.frame().base);
        let address = self.state.cells[base + call.operands[0].cell as usize];
        let Some(function) =
            program.layout.function_at(address).filter(|&index| index < program.callees.len())
        else {
            let what = if address == 0 {
                "a null pointer".to_owned()
            } else {
                format!("{address:#x}, where no function starts")
            };
            return Err(Stop::Trap(format!("a call through {what}")));
        };
        match program.callees[function] {
            Callee::Defined => {}
            Callee::Library(entry) => return library::call(self, entry, observer),
            Callee::Host => return Err(Stop::Call(function)),
        }
        let (routine, varying) = (&program.code.routines[function], self.state.varying.len());
        if call.operands.len() <= routine.parameters.len() {
            return Err(Stop::Trap(format!(
                "{} is called with too few arguments",
                program.module.functions[function].name
            )));
        }
        if let Some((_, align)) = routine.argument_list {
            self.pass_extras(call, 1 + routine.parameters.len(), align.into(), observer)?;
        }
        self.push_frame(function, Caller::Program, varying, observer)?;
        self.pass(&call.operands[1..], base, &routine.parameters, self.frame().base, observer);
        Ok(())
    }

    /// Copies values from one frame's cells to another's.
    #[inline]
    fn pass(
        &mut self,
        from: &[Slot],
        from_base: usize,
        to: &[Slot],
        to_base: usize,
        observer: &mut impl Observer,
    ) {
        for (from, to) in from.iter().zip(to) {
            let bits = from.get(&self.state.cells[from_base..]);
            to.set(&mut self.state.cells[to_base..], bits);
            if observer.follows_values() {
                let places = |slot: &Slot, base| {
                    slot.cells().map(|cell| Place::Cell(base + cell)).collect::<Vec<_>>()
                };
                observer.flowed(&places(to, to_base), &places(from, from_base));
            }
        }
    }

    /// Lays out a call's operands from `first` on as a `va_list` finds them in memory.
    fn pass_extras(
        &mut self,
        call: &Operation,
        first: usize,
        most: u64,
        observer: &mut impl Observer,
    ) -> Result<(), Stop> {
        let (word, mut end) = (self.program.layout.pointer_bytes, 0_u64);
        let place = |index: usize| {
            let copied = call
                .structs
                .iter()
                .find(|it| it.0 == index)
                .map(|it| (u64::from(it.1), u64::from(it.2)));
            let size = u64::from(call.operands[index].ty.bytes());
            let (size, align) = copied.unwrap_or((size, size.next_power_of_two()));
            let offset = end.next_multiple_of(align.min(most).max(word));
            end = offset + size;
            (call.operands[index], offset, size, copied.is_some())
        };
        let extras: SmallVec<[_; 8]> = (first..call.operands.len()).map(place).collect();
        let area = self.make_varying(end.next_multiple_of(word), most.max(word))?;
        observer.made(Made::Local("variadic arguments"), area, end.next_multiple_of(word));
        for (slot, offset, size, is_struct) in extras {
            let bits = slot.get(&self.state.cells[self.frame().base..]);
            if is_struct {
                self.copy(area + offset, bits as u64, size, observer)?;
                continue;
            }
            self.memory.set_raw_number(area + offset, size.max(word), bits);
            if observer.follows_values() {
                observer
                    .flowed(&[Place::Bytes(area + offset, size.max(word))], &self.places(&[slot]));
            }
        }
        Ok(())
    }

    /// Fills a `va_list` as if no register had an argument left.
    pub(super) fn start_arguments(
        &mut self,
        layout: ArgumentList,
        list: u64,
        observer: &mut impl Observer,
    ) -> Result<(), Stop> {
        let (word, extras) = (self.program.layout.pointer_bytes, Bits::from(self.frame().extras));
        let fields: &[(u64, Bits)] = match layout {
            ArgumentList::Pointer => &[(word, extras)],
            ArgumentList::X8664 => &[(4, 48), (4, 176), (word, extras), (word, 0)],
            ArgumentList::Aarch64 => &[(word, extras), (word, 0), (word, 0), (4, 0), (4, 0)],
        };
        let end = fields.iter().try_fold(list, |at, &(size, bits)| {
            self.write_number(at, size, bits, observer).map(|()| at + size)
        })?;
        if observer.follows_values() {
            observer.flowed(&[Place::Bytes(list, end - list)], &[]);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn leave(&mut self, observer: &mut impl Observer) -> Result<(), Stop> {
        let (values, frame) = (&self.operation().operands, *self.frame());
        if self.state.frames.len() == 1 {
            observer.used(&self.places(values));
            return Err(Stop::Exit(
                values.first().map_or(0, |slot| slot.get(&self.state.cells) as i32),
            ));
        }
        self.state.frames.pop();
        self.memory.set_tags(frame.start..frame.end, UNMAPPED);
        self.end_varying(frame.varying);
        observer.returned(self.state.frames.len(), frame.function);
        self.state.position = frame.caller;
        if frame.made_by == Caller::Library {
            let sign = values
                .first()
                .map_or(0, |slot| slot.ty.signed(slot.get(&self.state.cells[frame.base..])));
            return library::sorting::resume(self, Some(sign.cmp(&0)), observer);
        }
        if frame.made_by == Caller::Program {
            let (results, base) = (&self.operation().results, self.frame().base);
            self.pass(values, frame.base, results, base, observer);
            // An old-style declaration may promise a result that the function does not have.
            results
                .iter()
                .skip(values.len())
                .for_each(|slot| slot.set(&mut self.state.cells[base..], 0));
            self.state.position += 1;
        }
        Ok(())
    }
}
