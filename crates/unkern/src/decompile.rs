//! Takes one kernel from machine code or IR text, through the passes, to source.

use unkern_amdgpu::lift;
use unkern_container::Kernel;
use unkern_ir::{Function, Op};
use unkern_passes::{Options, Stage, UnknownStage};
use unkern_source::Source;

use crate::Module;

/// The wave form of a kernel, with the functions and data that it reaches.
pub fn lift(module: &Module, kernel: &Kernel) -> Result<unkern_ir::Module, lift::LiftError> {
    lift::lift_kernel(&module.object, kernel, module.target, lift::Options::default())
}

/// Runs the passes that the IR has not been through, and prints each of its kernels, or the program.
///
/// The calling thread needs a stack of [`STACK_BYTES`](unkern_passes::STACK_BYTES).
pub fn decompile(
    ir: &mut unkern_ir::Module,
    options: &Options,
) -> Result<Vec<Source>, UnknownStage> {
    unkern_passes::run(ir, Stage::LAST, options)?;
    if is_program(ir) {
        return Ok(vec![unkern_source::print_program(ir)]);
    }
    let print = |function: &Function| {
        Some(unkern_source::print_kernel(ir, function, function.kernel.as_ref()?))
    };
    Ok(ir.functions.iter().filter_map(print).collect())
}

/// Whether IR is a whole program, or a part of one, for a processor with one address space.
pub fn is_program(ir: &unkern_ir::Module) -> bool {
    let is_flat = |function: &Function| {
        let mut values =
            function.insts.values().flat_map(|inst| &inst.results).chain(function.params());
        function.kernel.is_none()
            && values.all(|&it| {
                function.ty(it).space().is_none_or(|space| space == unkern_ir::Space::Generic)
            })
    };
    ir.is_typed && ir.functions.iter().all(is_flat)
}

/// Why IR may not do all that its input does. Empty if it is complete.
pub fn gaps(ir: &unkern_ir::Module) -> Vec<String> {
    let mut gaps = Vec::new();
    for function in &ir.functions {
        gaps.extend(function.gaps.iter().cloned());
        for (_, inst) in function.placed() {
            if let Op::Opaque { text } = function.insts[inst].op {
                gaps.push(format!("`{}` has no semantics", function.symbol(text)));
            }
        }
    }
    gaps
}
