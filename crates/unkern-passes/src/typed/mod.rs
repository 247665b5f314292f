//! The passes for a typed module. Its front end knew its pointers, floats and variables, and it has
//! no waves, so nothing needs recovering. What remains is to shape it for reading.

pub(crate) mod cases;
pub(crate) mod counts;
pub(crate) mod halves;
pub(crate) mod idle;
pub(crate) mod rebuild;
pub(crate) mod segments;
pub(crate) mod spaces;
pub(crate) mod widths;

use unkern_ir::{Edge, Exit, Function, Op, Space};

use crate::Context;

pub(crate) fn drop_marks(function: &mut Function) -> bool {
    let (has_marks, insts) = (function.has_op(Op::Mark), &function.insts);
    for block in function.blocks.values_mut().filter(|_| has_marks) {
        block.insts.retain(|&inst| insts[inst].op != Op::Mark);
    }
    has_marks
}

/// Makes a gap of a pointer from memory or from a number, where a 64-bit device's would not fit.
pub(crate) fn check_addresses(function: &mut Function, context: &mut Context) {
    let makes_pointer = |(_, inst)| {
        let data: &unkern_ir::InstData = &function.insts[inst];
        matches!(data.op, Op::IntToPtr | Op::Load { .. })
            && function.ty(data.results[0]).space().is_some()
    };
    if context.pointers.pointer(Space::Global).bits() < 64 && function.placed().any(makes_pointer) {
        function.add_gap("it keeps addresses in 32 bits, so it needs a 32-bit device");
    }
}

/// Returns on each edge to a block that only returns a value, so that no variable carries it there.
pub(crate) fn return_early(function: &mut Function) -> bool {
    let count = function.blocks.len();
    for block in function.blocks.keys().filter(|_| !function.returns.is_empty()).collect::<Vec<_>>()
    {
        let mut exit = function.blocks[block].exit.clone();
        for edge in exit.edges_mut() {
            let last = &function.blocks[edge.target];
            if last.insts.is_empty() && matches!(last.exit, Exit::Return(_)) {
                let (mut own, origin) = (last.exit.clone(), last.exit_origin);
                own.map_uses(|value| {
                    last.params
                        .iter()
                        .position(|&it| it == value)
                        .map_or(value, |index| edge.args[index])
                });
                *edge = Edge::to(function.add_block());
                (function.blocks[edge.target].exit, function.blocks[edge.target].exit_origin) =
                    (own, origin);
            }
        }
        // What the block computes can then stand in its `return`.
        if let Exit::Jump(edge) = &exit
            && edge.target.as_u32() as usize >= count
        {
            exit = std::mem::take(&mut function.blocks[edge.target].exit);
        }
        function.blocks[block].exit = exit;
    }
    function.blocks.len() > count
}
