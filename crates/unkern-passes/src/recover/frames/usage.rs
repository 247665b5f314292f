//! Lists how a function uses its stack: the accesses at known offsets, and the addresses that escape.
//!
//! Any use of a place that is not understood as an access counts as an escape.

use rustc_hash::FxHashSet;
use unkern_ir::{Function, InstData, Op, Value};

use super::Access;
use crate::recover::{Abi, Draft, Place, Places, callee, insts, rewrite};

/// The most bytes that a call passes on the stack.
pub const MAX_ARGUMENT_BYTES: u32 = 1 << 14;

/// An address that goes where its accesses cannot be followed.
#[derive(Clone, Copy, Debug)]
pub struct Escape {
    pub offset: i32,
    /// The place whose address was taken, and to which constants were then added.
    pub root: i32,
}

#[derive(Default)]
pub(in crate::recover) struct Usage {
    pub accesses: Vec<Access>,
    pub escapes: Vec<Escape>,
}

/// The bytes that an instruction accesses through one of its operands, whether it writes them, and
/// whether they are a block.
pub fn extent(function: &Function, data: &InstData, operand: usize) -> Option<(u32, bool, bool)> {
    let size = |index: usize| {
        function.as_constant(data.args[index]).filter(|&it| it < 1 << 24).map(|it| it as u32)
    };
    Some(match (data.op, callee(function, data), operand) {
        (Op::Load { .. }, _, 0) => (function.ty(data.results[0]).bytes(), false, false),
        (Op::Store { .. }, _, 0) => (function.ty(data.args[1]).bytes(), true, false),
        (Op::CopyMemory { .. }, _, 0 | 1) => (size(2)?, operand == 0, true),
        (_, Some("memcpy" | "memmove"), 1 | 2) | (_, Some("memset"), 1)
            if data.args.len() == 4 && function.ty(data.args[1]).space().is_some() =>
        {
            (size(3)?, operand == 1, true)
        }
        _ => return None,
    })
}

pub fn computes_place(places: &Places, data: &InstData) -> bool {
    data.op.is_pure() && places[data.results[0]].offset().is_some()
}

impl Usage {
    pub fn of(Draft { function, places, sites, .. }: &Draft) -> Self {
        let (mut usage, calls) =
            (Self::default(), FxHashSet::from_iter(sites.iter().map(|it| it.call)));
        let escape = |value: Value| match places[value] {
            Place::Stack { offset, root } => Some(Escape { offset, root: root.unwrap_or(offset) }),
            _ => None,
        };
        for data in function.blocks.values() {
            for &inst in &data.insts {
                let data = &function.insts[inst];
                let args = &data.args[..data.args.len() - usize::from(calls.contains(&inst))];
                for (index, &arg) in
                    args.iter().enumerate().filter(|_| !computes_place(places, data))
                {
                    let Some(start) = places[arg].offset() else { continue };
                    match extent(function, data, index) {
                        Some((bytes, is_write, is_block)) => usage.accesses.push(Access {
                            bytes: start..start + bytes as i32,
                            is_read: !is_write,
                            is_written: is_write,
                            is_block,
                        }),
                        None => usage.escapes.extend(escape(arg)),
                    }
                }
            }
            usage.escapes.extend(data.exit.operands().iter().filter_map(|&it| escape(it)));
            for edge in data.exit.edges() {
                let pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
                let merged = pairs.filter(|it| places[*it.0].offset().is_none());
                usage.escapes.extend(merged.filter_map(|it| escape(*it.1)));
            }
        }
        usage
    }

    /// The bytes of its caller's frame that the function reads, and whether it takes their address.
    pub fn incoming(&self, abi: &Abi) -> (u32, bool) {
        let end = self.accesses.iter().map(|it| it.bytes.end.max(0) as u32).max().unwrap_or(0);
        let is_taken = self
            .escapes
            .iter()
            .any(|it| it.root >= 0 || (it.offset >= 0 && it.root >= -abi.record_bytes));
        (end.next_multiple_of(abi.word_bytes()), is_taken || end > MAX_ARGUMENT_BYTES)
    }

    /// The offsets at which reads start.
    pub fn loaded(&self) -> FxHashSet<i32> {
        self.accesses.iter().filter(|it| it.is_read).map(|it| it.bytes.start).collect()
    }

    /// Drops the stores that put the stack pointer in slots which nothing can read. Says whether it has.
    pub fn drop_dead_copies(&self, Draft { function, places, bounds, .. }: &mut Draft) -> bool {
        let read = self.loaded();
        let dead_slot = |data: &InstData| match data.op {
            Op::Store { .. } if places[data.args[1]].offset() == Some(bounds.start) => {
                places[data.args[0]].offset().filter(|it| *it < 0 && !read.contains(it))
            }
            _ => None,
        };
        let slots: Vec<i32> = insts(function).filter_map(dead_slot).collect();
        let is_alone = |highest: &i32| {
            self.escapes.iter().filter(|it| it.root <= *highest).count() == slots.len()
        };
        let is_dead = slots.iter().max().is_some_and(is_alone);
        if is_dead {
            rewrite(function, |code, inst| dead_slot(&code.function.insts[inst]).is_none());
        }
        is_dead
    }
}
