//! Splits local memory, the stack frame and constant data into arrays, wherever no access can cross
//! the cut.

use std::ops::Range;

use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Global, Inst, Module, Op, Space, Value};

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

/// Some bytes, and all accesses to them.
type Array = (Range<u32>, Vec<Reach>);

pub(crate) fn split_arrays(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let starts = editor.insts_of(|op| matches!(op, Op::Segment | Op::GlobalAddress { .. }));
    let kernel = editor.function.kernel.as_ref();
    let Some(kernel) = kernel.filter(|_| !starts.is_empty() && editor.context.is_on(SPLIT_ARRAYS))
    else {
        return;
    };
    let has_tiles =
        kernel.dynamic_local == Some(0) && !editor.insts_of(Op::is_matrix_product).is_empty();
    let (local_bytes, private_bytes, uses) =
        (kernel.local_bytes, kernel.private_bytes, editor.context.uses(editor.function));
    for (_, inst) in starts {
        let (start, ty) = (editor.result(inst), editor.ty(editor.result(inst)));
        let (size, table) = match editor.function.insts[inst].op {
            Op::GlobalAddress { name } => {
                match table(&editor.context.module, editor.function.symbol(name)) {
                    Some(index) => (editor.context.module.globals[index].size as u32, Some(index)),
                    None => continue,
                }
            }
            // Tiles in memory that a launch gives have no names to find, and cuts would part their rows.
            _ if ty.space() == Some(Space::Local) && has_tiles => continue,
            _ if ty.space() == Some(Space::Local) => (local_bytes, None),
            _ => (private_bytes, None),
        };
        let Some(arrays) = reaches(&mut editor, &uses, start, size).and_then(arrays) else {
            continue;
        };
        // The rest of a section belongs to other kernels.
        let is_cut = table.is_some() && arrays.first().is_some_and(|only| only.0 != (0..size));
        if arrays.len() < 2 && !is_cut {
            continue;
        }
        editor.context.count(SPLIT_ARRAYS);
        for (bytes, members) in arrays {
            let first = match table {
                Some(whole) => {
                    let module = std::sync::Arc::make_mut(&mut editor.context.module);
                    let name = editor.function.intern_symbol(&add_part(module, whole, &bytes));
                    editor.global_address(ty, name)
                }
                None => editor.segment_part(ty, bytes.start, bytes.end - bytes.start),
            };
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

/// The index of a global, if it is a section of constant numbers to which no data points.
fn table(module: &Module, name: &str) -> Option<usize> {
    let index = module.globals.iter().position(|global| global.name == name)?;
    let global = &module.globals[index];
    let mut links = module.globals.iter().flat_map(|other| &other.links);
    let is_plain = global.space == Space::Constant && global.links.is_empty();
    (is_plain && !module.is_typed && global.size < 1 << 31 && links.all(|link| link.target != name))
        .then_some(index)
}

/// Makes a global of some bytes of another, and gives its name.
fn add_part(module: &mut Module, whole: usize, bytes: &Range<u32>) -> String {
    let whole = &module.globals[whole];
    let name = format!("{}.{}.{}", whole.name, bytes.start, bytes.end);
    let [start, end] = [bytes.start, bytes.end].map(|at| whole.bytes.len().min(at as usize));
    let part = Global {
        name: name.clone(),
        space: whole.space,
        align: 1 << (whole.align | bytes.start).trailing_zeros().min(31),
        size: bytes.len() as u64,
        bytes: whole.bytes[start..end].to_vec(),
        links: Vec::new(),
        variable: Default::default(),
    };
    if module.global(&name).is_none() {
        module.globals.push(part);
    }
    name
}

/// The accesses that may touch the same bytes, unless a cut would spoil the alignment of one.
fn arrays(mut reaches: Vec<Reach>) -> Option<Vec<Array>> {
    reaches.sort_by_key(|reach| reach.bytes.start);
    let mut arrays: Vec<Array> = Vec::new();
    for reach in reaches {
        match arrays.last_mut().filter(|(bytes, members)| is_same_array(bytes, members, &reach)) {
            Some((bytes, members)) => {
                bytes.end = bytes.end.max(reach.bytes.end);
                members.push(reach);
            }
            None => arrays.push((reach.bytes.clone(), vec![reach])),
        }
    }
    let is_aligned =
        |(bytes, members): &Array| members.iter().all(|reach| bytes.start % reach.alignment == 0);
    arrays.iter().all(is_aligned).then_some(arrays)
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
pub(super) fn counter_limit(editor: &Editor, counter: Value, block: Block) -> Option<Bits> {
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
