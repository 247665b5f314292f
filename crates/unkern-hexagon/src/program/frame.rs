//! Cuts a stack frame into variables.
//!
//! Code does not say where an array starts or ends. So once an address escapes, the frame stays one piece
//! of memory with the layout that it had. In any other frame, each slot is a variable of its own.

use std::collections::BTreeSet;
use std::ops::Range;

use unkern_ir::{Appender, ArgumentList, Build, Emit, Function, Type, Value};

use super::abi::Shape;
use super::known::{Facts, Known};
use super::stack::{Usage, computes_place};
use super::tidy::{RECORD_BYTES, rewrite};
use crate::semantics::code::POINTER;

/// What is known of a frame besides its accesses.
pub(super) struct Frame {
    /// From the lowest stack pointer to the saved registers.
    pub bounds: Range<i32>,
    /// The end of the arguments that it passes.
    pub outgoing_end: Option<i32>,
    pub is_optimised: bool,
    pub shape: Shape,
    /// The most bytes that a call in the file passes to it on the stack.
    pub passed_bytes: u32,
}

/// Accesses that overlap.
#[derive(Clone)]
struct Slot {
    bytes: Range<i32>,
    is_read: bool,
    is_written: bool,
    is_block: bool,
}

impl Slot {
    /// Whether its own accesses explain it. One that is only read or only written has others.
    fn is_private(&self) -> bool {
        self.is_read && self.is_written && !self.is_block
    }
}

/// A variable, or a member of the memory that escapes.
struct Piece {
    start: i32,
    pointer: Value,
}

fn slots(usage: &Usage) -> Vec<Slot> {
    let mut accesses: Vec<_> = usage.accesses.iter().filter(|it| it.bytes.start < 0).collect();
    accesses.sort_by_key(|it| it.bytes.start);
    let mut slots: Vec<Slot> = Vec::new();
    for access in accesses {
        if slots.last().is_none_or(|it| it.bytes.end <= access.bytes.start) {
            slots.push(Slot {
                bytes: access.bytes.clone(),
                is_read: false,
                is_written: false,
                is_block: false,
            });
        }
        let slot = slots.last_mut().expect("there is one");
        slot.bytes.end = slot.bytes.end.max(access.bytes.end);
        slot.is_read |= !access.is_write;
        slot.is_written |= access.is_write;
        slot.is_block |= access.is_block;
    }
    slots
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
    pub fn rewrite(&self, function: &mut Function, facts: &Facts, usage: &Usage) {
        let slots = slots(usage);
        let memory = self.memory(usage, &slots);
        if slots.iter().any(|it| it.bytes.end > -RECORD_BYTES) && self.bounds.start <= -RECORD_BYTES
        {
            function.add_gap("it looks at the return address or the frame pointer in its frame");
        }
        let entry = function.entry();
        let earlier = std::mem::take(&mut function.blocks[entry].insts);
        let code = &mut Appender::new(function, entry);
        let is_apart =
            |it: &&Slot| memory.as_ref().is_none_or(|memory| !memory.contains(&it.bytes.start));
        let mut pieces: Vec<Piece> = Vec::new();
        for slot in slots.iter().filter(is_apart) {
            let align = if slot.is_block { low_bit(slot.bytes.start).min(facts.align) } else { 1 };
            let align =
                align.max(low_bit(slot.bytes.start).min(low_bit(slot.bytes.len() as i32)).min(8));
            pieces.push(Piece {
                start: slot.bytes.start,
                pointer: allocate(code, "", align, slot.bytes.len() as u32),
            });
        }
        let members = memory
            .clone()
            .map(|it| self.members(code, it, usage, &slots, facts.align))
            .unwrap_or_default();
        let incoming = self.incoming(code, usage);
        function.blocks[entry].insts.extend(earlier);
        let last = |pieces: &[Piece], place: i32| {
            pieces.partition_point(|it| it.start <= place).saturating_sub(1)
        };
        let address = |code: &mut Appender, value: Value, is_accessed: bool| {
            let Known::Stack { offset, root } = facts[value] else { return value };
            let anchor = if is_accessed {
                offset
            } else {
                root.filter(|&it| it < self.bounds.end || it >= 0).unwrap_or(offset)
            };
            let piece = match &memory {
                _ if anchor >= 0 => incoming.as_ref(),
                Some(memory) if !is_accessed || memory.contains(&offset) => {
                    members.get(last(&members, anchor))
                }
                _ => pieces.get(last(&pieces, offset)),
            };
            let Some(piece) = piece else {
                code.function.add_gap("it takes more from the stack than its callers pass");
                return code.undefined(code.function.ty(value));
            };
            let distance = code.word((offset - piece.start) as u32);
            let pointer = code.ptr_add(piece.pointer, distance);
            if code.type_of(value) == POINTER { pointer } else { code.ptr_to_int(pointer) }
        };
        rewrite(function, |code, inst| {
            let data = code.function.insts[inst].clone();
            for (index, &arg) in
                data.args.iter().enumerate().filter(|_| !computes_place(facts, &data))
            {
                let is_accessed = facts[arg].offset().is_some()
                    && super::stack::extent(code.function, &data, index).is_some();
                code.function.insts[inst].args[index] = address(code, arg, is_accessed);
            }
            true
        });
        for block in function.blocks.keys() {
            let mut exit = std::mem::take(&mut function.blocks[block].exit);
            let origin = function.blocks[block].exit_origin;
            let code = &mut Appender { function, block, origin };
            if let unkern_ir::Exit::Return(values) = &mut exit {
                values.iter_mut().for_each(|it| *it = address(code, *it, false));
            }
            for edge in exit.edges_mut() {
                for (index, arg) in edge.args.iter_mut().enumerate() {
                    if facts[code.function.blocks[edge.target].params[index]].offset().is_none() {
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
    ) -> Vec<Piece> {
        let roots = usage.escapes.iter().map(|it| it.root).filter(|it| memory.contains(it));
        let blocks = slots.iter().filter(|it| it.is_block).map(|it| it.bytes.start);
        let is_inside =
            |place: i32| slots.iter().any(|it| it.bytes.start < place && place < it.bytes.end);
        let roots: BTreeSet<i32> = roots.chain(blocks.filter(|it| memory.contains(it))).collect();
        let needed =
            roots.iter().map(|&it| low_bit(it).min(most)).max().filter(|_| !self.is_optimised);
        let widest = slots
            .iter()
            .filter(|it| memory.contains(&it.bytes.start))
            .map(|it| low_bit(it.bytes.start).min(low_bit(it.bytes.len() as i32)).min(8));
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
            return vec![Piece {
                start,
                pointer: allocate(code, "", align, (memory.end - start) as u32),
            }];
        }
        cuts.insert(start);
        let whole = allocate(code, "frame", align, (memory.end - start) as u32);
        let ends = cuts.iter().skip(1).copied().chain([memory.end]);
        let member = |(&from, end): (&i32, i32)| Piece {
            start: from,
            pointer: code.member((from - start) as u32, (end - from) as u32, whole),
        };
        cuts.iter().zip(ends).map(member).collect()
    }

    /// Makes the memory that holds the function's own arguments on the stack.
    fn incoming(&self, code: &mut Appender, usage: &Usage) -> Option<Piece> {
        let (bytes, is_taken) = usage.incoming();
        if !self.shape.is_variadic {
            let words: Vec<Value> = (0..self.shape.stack_bytes / 4)
                .map(|_| code.function.add_param(code.block, Type::I32))
                .collect();
            if words.is_empty() || bytes > self.shape.stack_bytes || is_taken {
                return None;
            }
            let pointer = allocate(code, "", 8, self.shape.stack_bytes);
            for (place, word) in (0..).step_by(4).zip(words) {
                let place = code.word(place);
                let place = code.ptr_add(pointer, place);
                code.store(place, word);
            }
            return Some(Piece { start: 0, pointer });
        }
        code.function.is_variadic = true;
        let list = allocate(code, "list", 4, 4);
        code.start_arguments(ArgumentList::Pointer, 4, list);
        let mut pointer = code.load(POINTER, list);
        // The code counts on Hexagon's alignment of the arguments, which another processor's lack.
        if self.passed_bytes > 0 {
            let copy = allocate(code, "aligned", 8, self.passed_bytes);
            let (address, seven, zero) = (code.ptr_to_int(pointer), code.word(7), code.word(0));
            let odd = code.and(address, seven);
            let is_aligned = code.eq(odd, zero);
            let [none, all] = [0, self.passed_bytes].map(|it| code.constant(Type::I64, it.into()));
            let bytes = code.select(is_aligned, none, all);
            code.copy_memory(4, copy, pointer, bytes);
            pointer = code.select(is_aligned, pointer, copy);
        }
        Some(Piece { start: 0, pointer })
    }
}

fn low_bit(number: i32) -> u32 {
    1 << number.trailing_zeros().min(16)
}

fn allocate(code: &mut Appender, name: &str, align: u32, bytes: u32) -> Value {
    let name = code.function.intern_symbol(&format!(".{name}"));
    let bytes = code.constant(Type::I64, bytes.into());
    code.allocate(POINTER, name, align, bytes)
}
