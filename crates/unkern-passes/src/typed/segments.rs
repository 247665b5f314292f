//! Gives a kernel's variables places in its local and private memory, as a compiler would.

use rustc_hash::FxHashMap;
use unkern_ir::{Appender, Build, CallGraph, Function, Global, Kernel, Module, Op, Space};

use super::rebuild::moved;
use crate::recover::insts;

/// Makes the kernels of a typed module ready for the interpreter. It must have been through
/// [`Stage::Spills`](crate::Stage::Spills).
pub fn lay_out_segments(module: &mut Module) {
    let [tests_local, tests_private] = [Space::Local, Space::Private].map(|space| {
        module.functions.iter().any(|function| {
            let tests = insts(function).filter(|it| matches!(it.op, Op::Eq | Op::PtrToInt));
            tests.map(|it| function.ty(it.args[0])).any(|ty| ty.space() == Some(space))
        })
    });
    let shape = |global: Global| {
        // A dynamic array has only what is left after the place of the null pointer.
        let yields = tests_local && global.variable.section == Global::DYNAMIC_SECTION;
        let size = global.size.saturating_sub(if yields { global.align.into() } else { 0 });
        (global.name, (size, global.align))
    };
    let locals = module.globals.extract_if(.., |it| it.space == Space::Local).map(shape).collect();
    for root in 0..module.functions.len() {
        let Some(mut kernel) = module.functions[root].kernel.take() else { continue };
        // Where code can tell, no variable lies at the null pointer.
        kernel.local_bytes = kernel.local_bytes.max(tests_local.into());
        kernel.private_bytes = kernel.private_bytes.max(tests_private.into());
        let graph = CallGraph::new(module, root);
        // The variables of a recursion have no fixed places.
        for component in
            graph.components.iter().filter(|it| it[0] == root || !graph.is_recursive(it))
        {
            let at = component[0];
            if at == root || module.functions[at].is_kept() {
                lay_out(&mut module.functions[at], at != root, &mut kernel, &locals);
            }
        }
        module.functions[root].kernel = Some(kernel);
    }
}

fn lay_out(
    function: &mut Function,
    is_callee: bool,
    kernel: &mut Kernel,
    locals: &FxHashMap<String, (u64, u32)>,
) {
    let (mut addresses, mut offsets) = (FxHashMap::default(), FxHashMap::default());
    let take = |used: &mut u32, (size, align): (u64, u32)| {
        let offset = u64::from(*used).next_multiple_of(align.into());
        *used = u32::try_from(offset.saturating_add(size)).unwrap_or(u32::MAX);
        offset
    };
    for block in function.blocks.keys() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = function.insts[inst].clone();
            let space = data.results.first().and_then(|&result| function.ty(result).space());
            let offset = match (data.op, space) {
                (Op::Allocate { align, .. }, Some(Space::Private))
                    if let Some(size) = function.as_constant(data.args[0]) =>
                {
                    take(&mut kernel.private_bytes, (size as u64, align))
                }
                (Op::GlobalAddress { name }, Some(Space::Local))
                    if let Some(&shape) = locals.get(function.symbol(name)) =>
                {
                    *offsets.entry(name).or_insert_with(|| take(&mut kernel.local_bytes, shape))
                }
                _ => {
                    function.blocks[block].insts.push(inst);
                    continue;
                }
            };
            let (ty, code) = (
                function.ty(data.results[0]),
                &mut Appender { function, block, origin: data.origin },
            );
            // Only a part of the segment can be an array of a callee.
            let address = if is_callee {
                let start = offset.min(u64::from(u32::MAX) - 1) as u32;
                code.segment_part(ty, start, kernel.private_bytes.saturating_sub(start).max(1))
            } else {
                let start = code.segment(ty);
                moved(code, start, offset)
            };
            addresses.insert(data.results[0], address);
        }
    }
    function.map_uses(|value| addresses.get(&value).copied().unwrap_or(value));
}
