//! Splits local memory and the stack frame into arrays, wherever no access can cross the cut.

use std::ops::Range;

use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Inst, Op, Space, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::SPLIT_ARRAYS;

/// An access, its offset in the segment, and the bytes that it can touch.
struct Reach {
    access: Inst,
    offset: Value,
    bytes: Range<u32>,
    alignment: u32,
}

pub(crate) fn split_arrays(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let segments = editor.insts_of(|op| matches!(op, Op::Segment));
    let Some(kernel) = editor
        .function
        .kernel
        .as_ref()
        .filter(|_| !segments.is_empty() && editor.context.is_on(SPLIT_ARRAYS))
    else {
        return;
    };
    let (local_bytes, private_bytes, uses) =
        (kernel.local_bytes, kernel.private_bytes, Uses::new(editor.function));
    for (_, inst) in segments {
        let (start, ty) = (editor.result(inst), editor.ty(editor.result(inst)));
        let size = if ty.space() == Some(Space::Local) { local_bytes } else { private_bytes };
        let Some(mut reaches) = reaches(&mut editor, &uses, start, size) else { continue };
        reaches.sort_by_key(|reach| reach.bytes.start);
        let mut arrays: Vec<(Range<u32>, Vec<Reach>)> = Vec::new();
        for reach in reaches {
            match arrays.last_mut().filter(|(bytes, members)| is_same_array(bytes, members, &reach))
            {
                Some((bytes, members)) => {
                    bytes.end = bytes.end.max(reach.bytes.end);
                    members.push(reach);
                }
                None => arrays.push((reach.bytes.clone(), vec![reach])),
            }
        }
        // Each array must keep the alignment of all its accesses.
        let is_aligned = |(bytes, members): &(Range<u32>, Vec<Reach>)| {
            members.iter().all(|reach| bytes.start % reach.alignment == 0)
        };
        if arrays.len() < 2 || !arrays.iter().all(is_aligned) {
            continue;
        }
        editor.context.count(SPLIT_ARRAYS);
        for (bytes, members) in arrays {
            let first = editor.segment_part(ty, bytes.start, bytes.end - bytes.start);
            for Reach { access, offset, .. } in members {
                editor.visit(access);
                let within =
                    editor.make_by(Op::Add, offset, Bits::from(bytes.start).wrapping_neg());
                let pointer = editor.ptr_add(first, within);
                editor.set_arg(access, 0, pointer);
            }
        }
    }
    editor.finish();
}

/// Fixed places of one size that follow each other are likelier elements than variables.
fn is_same_array(bytes: &Range<u32>, members: &[Reach], next: &Reach) -> bool {
    let is_fixed = |reach: &Reach| reach.bytes.len() as u32 <= reach.alignment;
    let follows = |last: &Reach| {
        is_fixed(last)
            && is_fixed(next)
            && last.alignment == next.alignment
            && next.bytes.start == bytes.end
    };
    next.bytes.start < bytes.end || members.last().is_some_and(follows)
}

/// The most that a value can be in a block, if it counts up from zero in a loop around that block.
fn counter_limit(editor: &Editor, counter: Value, block: Block) -> Option<Bits> {
    let header = editor.merge_block(counter)?;
    let Exit::Branch(test, [body, _]) = &editor.function.blocks[header].exit else { return None };
    let (tested, bound) =
        editor.by_constant(Op::Ult, *test).or(editor.by_constant(Op::Slt, *test))?;
    let is_step = |&value: &Value| {
        editor.is(value, 0)
            || matches!(editor.by_constant(Op::Add, value), Some((from, 1..256)) if from == counter)
    };
    let is_inside =
        editor.cfg.incoming(body.target).len() == 1 && editor.cfg.dominates(body.target, block);
    (tested == counter
        && is_inside
        && (1..1 << 24).contains(&bound)
        && editor.on_edges(header, counter).iter().all(is_step))
    .then(|| bound - 1)
}

/// What each access to a segment can touch, if its start is used for nothing else.
fn reaches(editor: &mut Editor, uses: &Uses, start: Value, size: u32) -> Option<Vec<Reach>> {
    let mut found = Vec::new();
    let mut pointers = vec![(start, editor.constant(editor.ty(start).int(), 0))];
    while let Some((pointer, offset)) = pointers.pop() {
        for &place in uses.of(pointer) {
            let Use::Operand(inst, 0) = place else { return None };
            let data = &editor.function.insts[inst];
            if data.op == Op::PtrAdd && pointer == start {
                pointers.push((data.results[0], data.args[1]));
                continue;
            }
            let moved = super::is_access(data.op)
                .then(|| editor.ty(*data.results.first().unwrap_or(&data.args[1])))?;
            let most_of = |term| {
                counter_limit(editor, term, uses.block_of(place)).unwrap_or(editor.possible(term))
            };
            // An access outside the segment means nothing in source.
            let (least, most) = Linear::of(editor, offset).range_with(most_of)?;
            let alignment = moved.element().bytes();
            let [least, end] =
                [least, most + i128::from(moved.bytes())].map(|at| at.clamp(0, size.into()) as u32);
            (least < end).then_some(())?;
            found.push(Reach { access: inst, offset, bytes: least..end, alignment });
        }
    }
    Some(found)
}
