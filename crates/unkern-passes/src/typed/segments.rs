//! Gives a kernel's variables places in its local and private memory, as a compiler would.

use rustc_hash::FxHashMap;
use unkern_ir::{Appender, Build, Function, Module, Op, Space};

use super::rebuild::moved;

/// Makes the kernels of a typed module ready for the interpreter. Their calls must be inlined, as
/// they are after [`Stage::Spills`](crate::Stage::Spills).
pub fn lay_out_segments(module: &mut Module) {
    let locals = module.globals.extract_if(.., |global| global.space == Space::Local);
    let locals = locals.map(|global| (global.name, (global.size, global.align))).collect();
    module.functions.retain(|function| {
        function.kernel.is_some() || function.linkage == unkern_ir::Linkage::Imported
    });
    module.functions.iter_mut().for_each(|function| lay_out(function, &locals));
}

fn lay_out(function: &mut Function, locals: &FxHashMap<String, (u64, u32)>) {
    let Some(mut kernel) = function.kernel.take() else { return };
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
            let start = code.segment(ty);
            addresses.insert(data.results[0], moved(code, start, offset));
        }
    }
    function.map_uses(|value| addresses.get(&value).copied().unwrap_or(value));
    function.kernel = Some(kernel);
}
