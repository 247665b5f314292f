//! The stages for a typed module. Its front end knew its pointers, floats and variables, and it has
//! no waves, so nothing needs recovering. What remains is to shape it for reading.

mod halves;
mod idle;
mod rebuild;
pub(crate) mod segments;
mod spaces;
mod variables;
mod widths;
pub(crate) mod words;

use unkern_ir::{Edge, Exit, Function, Linkage, Module, Op, Space};

use crate::edit::simplify;
use crate::{Context, Stage, flow, wave};

/// Runs a stage, unless it is the same as for machine code. Says whether it did.
pub(crate) fn run_stage(
    stage: Stage,
    function: &mut Function,
    module: &Module,
    context: &mut Context,
) -> bool {
    match stage {
        Stage::Spills => {
            if function.kernel.is_some() {
                wave::inline::inline_calls(function, module, context);
            }
            let insts = &function.insts;
            function
                .blocks
                .values_mut()
                .for_each(|block| block.insts.retain(|&inst| insts[inst].op != Op::Mark));
            variables::promote_variables(function);
            // The address of a local may have been generic.
            while function.kernel.is_some() && spaces::narrow_generic_pointers(function) {
                variables::promote_variables(function);
            }
            widths::widen_odd_integers(function);
            // C compilers have a 128-bit type only for 64-bit processors.
            if function.kernel.is_some() || module.pointers.pointer(Space::Generic).bits() < 64 {
                halves::split_wide_integers(function);
            }
            simplify(function, context);
        }
        Stage::Exec => {
            // In a program such a loop may be there to take time.
            while function.kernel.is_some() && idle::skip_idle_loops(function) {
                simplify(function, context);
            }
            flow::remove_exec(function, context);
        }
        Stage::Memory => {
            // An index may have become constant.
            if variables::promote_variables(function) {
                widths::widen_odd_integers(function);
                simplify(function, context);
                flow::remove_exec(function, context);
            }
            if module.has_plain_words {
                words::join_pairs(function, context);
            }
            if function.kernel.is_some() && rebuilds_narrow_address(function, module) {
                function.add_gap("it keeps addresses in 32 bits, so it needs a 32-bit device");
            }
        }
        Stage::Values if module.has_plain_words => words::type_values(function, context),
        Stage::Loops | Stage::Elements => return function.linkage == Linkage::Imported,
        Stage::Lift | Stage::Thread | Stage::Values | Stage::Barriers => {}
    }
    true
}

/// Whether a pointer comes from memory or from a number, where a 64-bit device's would not fit.
fn rebuilds_narrow_address(function: &Function, module: &Module) -> bool {
    let mut insts = function.placed().map(|(_, inst)| &function.insts[inst]);
    module.pointers.pointer(Space::Global).bits() < 64
        && insts.any(|data| {
            matches!(data.op, Op::IntToPtr | Op::Load { .. })
                && function.ty(data.results[0]).space().is_some()
        })
}

/// Returns on each edge to a block that only returns a value, so that no variable carries it there.
pub(crate) fn return_early(function: &mut Function) {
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
        function.blocks[block].exit = exit;
    }
}
