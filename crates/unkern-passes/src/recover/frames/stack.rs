//! Cuts the frame of a stack in flat memory into variables.
//!
//! Code does not say where an array starts or ends. So once an address escapes, the frame stays one piece
//! of memory with the layout that it had. In any other frame, each slot is a variable of its own.

use std::collections::BTreeSet;
use std::ops::Range;

use unkern_ir::{Appender, ArgumentList, Build, Emit, Exit, Function, Type, Value};

use super::usage::{Usage, computes_place, extent};
use super::{Pieces, Slot, allocate, low_bit, slots};
use crate::recover::{Abi, Convention, Draft, Place, Places, at_entry, rewrite};

/// What is known of a frame besides its accesses.
struct Frame {
    abi: Abi,
    /// From the lowest stack pointer to the saved registers.
    bounds: Range<i32>,
    /// The end of the arguments that it passes.
    outgoing_end: Option<i32>,
    is_optimised: bool,
    convention: Convention,
    /// The most bytes that a call in the file passes to it on the stack.
    passed_bytes: u32,
}

impl Draft<'_> {
    pub(in crate::recover) fn cut_frame(
        &mut self,
        usage: &Usage,
        outgoing_end: Option<i32>,
        convention: Convention,
        passed_bytes: u32,
    ) {
        let (abi, bounds, is_optimised) =
            (self.places.abi, self.bounds.clone(), self.style.is_optimised);
        let frame = Frame { abi, bounds, outgoing_end, is_optimised, convention, passed_bytes };
        frame.rewrite(&mut self.function, &self.places, usage);
    }
}

impl Slot {
    /// Whether its own accesses explain it. One that is only read or only written has others.
    fn is_private(&self) -> bool {
        self.is_read && self.is_written && !self.is_block
    }
}

impl Frame {
    /// The bytes that escaped addresses may reach.
    fn memory(&self, usage: &Usage, slots: &[Slot]) -> Option<Range<i32>> {
        let escapes = || usage.escapes.iter().filter(|it| it.root < 0);
        let lowest = escapes().map(|it| it.root.min(it.offset)).min()?;
        let floor =
            self.outgoing_end.unwrap_or(self.bounds.start).min(lowest).max(self.bounds.start);
        let end = slots.iter().map(|it| it.bytes.end).fold(self.bounds.end, i32::max);
        // An index may be negative, so only the outgoing arguments below it are out of reach.
        let below = slots.iter().find(|it| it.bytes.start < floor && it.bytes.end > floor);
        let start = below.map_or(floor, |it| it.bytes.start);
        Some(start..end.max(start + 1))
    }

    /// Makes the variables, and puts their addresses in the place of those on the stack.
    fn rewrite(&self, function: &mut Function, places: &Places, usage: &Usage) {
        let slots = slots(usage.accesses.iter().filter(|it| it.bytes.start < 0).cloned());
        let record = -self.abi.record_bytes;
        let memory = self.memory(usage, &slots);
        if slots.iter().any(|it| it.bytes.end > record) && self.bounds.start <= record {
            function.add_gap("it looks at the return address or the frame pointer in its frame");
        }
        let is_apart =
            |it: &&Slot| memory.as_ref().is_none_or(|memory| !memory.contains(&it.bytes.start));
        let (apart, members, incoming) = at_entry(function, |code| {
            let apart =
                Pieces::of(code, self.abi.pointer, places.align, slots.iter().filter(is_apart));
            let members =
                memory.clone().map(|it| self.members(code, it, usage, &slots, places.align));
            let incoming = self.incoming(code, usage).map(|it| Pieces(vec![(0, it)]));
            (apart, members.unwrap_or_default(), incoming.unwrap_or_default())
        });
        let address = |code: &mut Appender, value: Value, is_accessed: bool| {
            let Place::Stack { offset, root } = places[value] else { return value };
            let anchor = if is_accessed {
                offset
            } else {
                root.filter(|&it| it < self.bounds.end || it >= 0).unwrap_or(offset)
            };
            let pointer = match &memory {
                _ if anchor >= 0 => incoming.address(code, anchor, offset),
                Some(memory) if !is_accessed || memory.contains(&offset) => {
                    members.address(code, anchor, offset)
                }
                _ => apart.address(code, offset, offset),
            };
            let Some(pointer) = pointer else {
                code.function.add_gap("it takes more from the stack than its callers pass");
                return code.undefined(code.function.ty(value));
            };
            if code.type_of(value) == self.abi.pointer { pointer } else { code.ptr_to_int(pointer) }
        };
        rewrite(function, |code, inst| {
            let data = code.function.insts[inst].clone();
            for (index, &arg) in
                data.args.iter().enumerate().filter(|_| !computes_place(places, &data))
            {
                let is_accessed =
                    places[arg].offset().is_some() && extent(code.function, &data, index).is_some();
                code.function.insts[inst].args[index] = address(code, arg, is_accessed);
            }
            true
        });
        for block in function.blocks.keys() {
            let mut exit = std::mem::take(&mut function.blocks[block].exit);
            let origin = function.blocks[block].exit_origin;
            let code = &mut Appender { function, block, origin };
            if let Exit::Return(values) = &mut exit {
                values.iter_mut().for_each(|it| *it = address(code, *it, false));
            }
            for edge in exit.edges_mut() {
                for (index, arg) in edge.args.iter_mut().enumerate() {
                    if places[code.function.blocks[edge.target].params[index]].offset().is_none() {
                        *arg = address(code, *arg, false);
                    }
                }
            }
            function.blocks[block].exit = exit;
        }
    }

    /// Makes the memory that escapes, with a member at each place whose address is taken.
    fn members(
        &self,
        code: &mut Appender,
        memory: Range<i32>,
        usage: &Usage,
        slots: &[Slot],
        most: u32,
    ) -> Pieces {
        let roots = usage.escapes.iter().map(|it| it.root).filter(|it| memory.contains(it));
        let blocks = slots.iter().filter(|it| it.is_block).map(|it| it.bytes.start);
        let is_inside =
            |place: i32| slots.iter().any(|it| it.bytes.start < place && place < it.bytes.end);
        let roots: BTreeSet<i32> = roots.chain(blocks.filter(|it| memory.contains(it))).collect();
        let needed =
            roots.iter().map(|&it| low_bit(it).min(most)).max().filter(|_| !self.is_optimised);
        let widest =
            slots.iter().filter(|it| memory.contains(&it.bytes.start)).map(Slot::natural_align);
        let align = widest.fold(needed.unwrap_or(most), u32::max);
        let start = memory.start & -(align as i32);
        let mut cuts: BTreeSet<i32> = roots.into_iter().filter(|&it| !is_inside(it)).collect();
        // Scalars that follow an array, up to the next, are members of their own.
        for mut end in cuts.iter().copied().chain([memory.end]).collect::<Vec<_>>() {
            let before = slots[..slots.partition_point(|it| it.bytes.start < end)].iter().rev();
            for slot in before.take_while(|it| {
                it.is_private() && it.bytes.len() <= 8 && it.bytes.start >= memory.start
            }) {
                if end - slot.bytes.end >= 8 || !cuts.insert(slot.bytes.start) {
                    break;
                }
                end = slot.bytes.start;
            }
        }
        if cuts.len() < 2 {
            return Pieces(vec![(
                start,
                allocate(code, self.abi.pointer, "", align, (memory.end - start) as u32),
            )]);
        }
        cuts.insert(start);
        let whole = allocate(code, self.abi.pointer, "frame", align, (memory.end - start) as u32);
        let ends = cuts.iter().skip(1).copied().chain([memory.end]);
        let member = |(&from, end): (&i32, i32)| {
            (from, code.member((from - start) as u32, (end - from) as u32, whole))
        };
        Pieces(cuts.iter().zip(ends).map(member).collect())
    }

    /// Makes the memory that holds the function's own arguments on the stack.
    fn incoming(&self, code: &mut Appender, usage: &Usage) -> Option<Value> {
        let (word, step, align) = (self.abi.word(), self.abi.word_bytes(), self.abi.stack_align);
        let (bytes, is_taken) = usage.incoming(&self.abi);
        if !self.convention.is_variadic {
            let words: Vec<Value> = (0..self.convention.stack_bytes / step)
                .map(|_| code.function.add_param(code.block, word))
                .collect();
            if words.is_empty() || bytes > self.convention.stack_bytes || is_taken {
                return None;
            }
            let pointer = allocate(code, self.abi.pointer, "", align, self.convention.stack_bytes);
            for (place, param) in (0..).step_by(step as usize).zip(words) {
                let place = code.constant(word, place);
                let place = code.ptr_add(pointer, place);
                code.store(place, param);
            }
            return Some(pointer);
        }
        code.function.is_variadic = true;
        let list = allocate(code, self.abi.pointer, "list", step, step);
        code.start_arguments(ArgumentList::Pointer, step, list);
        let mut pointer = code.load(self.abi.pointer, list);
        // The code counts on its target's alignment of the arguments, which another processor's lack.
        if self.passed_bytes > 0 {
            let copy = allocate(code, self.abi.pointer, "aligned", align, self.passed_bytes);
            let (address, low_bits, zero) = (
                code.ptr_to_int(pointer),
                code.constant(word, (align - 1).into()),
                code.constant(word, 0),
            );
            let odd = code.and(address, low_bits);
            let is_aligned = code.eq(odd, zero);
            let [none, all] = [0, self.passed_bytes].map(|it| code.constant(Type::I64, it.into()));
            let bytes = code.select(is_aligned, none, all);
            code.copy_memory(step, copy, pointer, bytes);
            pointer = code.select(is_aligned, pointer, copy);
        }
        Some(pointer)
    }
}
