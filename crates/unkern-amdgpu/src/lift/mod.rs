//! Lifts a kernel to the wave form of the IR, which says exactly what the hardware does.
//!
//! `routine` finds each function's blocks, `program` what the kernel reaches, and `lifter` turns one
//! function into IR with the help of a module for each family of instructions.
//! `docs/amdgpu-lifting.md` has the conventions.

mod arithmetic;
mod bfloat;
mod bitwise;
mod buffer;
mod control;
mod convention;
mod convert;
mod denormals;
mod dynamic_local;
mod facts;
mod float;
mod fragment;
mod header;
mod images;
mod integer;
mod jump_table;
mod labels;
mod lanes;
mod launch;
mod lifter;
mod local;
mod matrix;
mod memory;
mod mode;
mod nibbles;
mod operands;
mod packed;
mod program;
mod registers;
mod release;
mod retry;
mod review;
mod rounding;
mod routine;
mod scalar;
mod scaled;
mod skip;
mod small_floats;
mod steps;
mod stochastic;
mod tensor;
mod transpose;
mod variable;
mod vector;
mod wide_buffer;

use unkern_container::{CodeObject, Kernel};
use unkern_ir::{CallGraph, Module, PointerWidths};

use crate::Target;
pub(crate) use facts::Half;
pub(crate) use fragment::{Fragment, Known};
pub(crate) use header::{Table, implicit_tables};
use lifter::Lifter;
pub(crate) use local::widens_in_local;
pub(crate) use memory::coherent_bits;
use program::Program;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Emits a `mark` op at each instruction.
    pub marks: bool,
    /// Also spells out what the hardware does in cases that compiled code does not meet, even where
    /// the code gives no sign of them. That suits a run, and would clutter source.
    pub is_strict: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum LiftError {
    #[error("kernel {kernel}: the functions that it calls overlap, as at {address:#x}")]
    OverlappingFunctions { kernel: String, address: u64 },
}

/// A module with the kernel first, then the functions and data that it can reach.
///
/// The kernel's descriptor decides the wave size, whatever `target` says.
pub fn lift_kernel(
    object: &CodeObject,
    kernel: &Kernel,
    target: Target,
    options: Options,
) -> Result<Module, LiftError> {
    let target = target.with_wave_size(kernel.descriptor.wave_size());
    let mut program = Program::explore(object, kernel, target)?;
    program.choose_floats(options.is_strict);
    let mut module = Module::new(target.name(), PointerWidths::GPU);
    for routine in &program.routines {
        let lifted = Lifter::lift(&program, routine, options);
        module.functions.push(lifted.function);
        lifted.requires.into_iter().for_each(|it| module.functions[0].require(it));
    }
    bound_stack(&program, &mut module);
    for data in &program.data {
        module.globals.push(program.global(data, &mut module.functions[0]));
    }
    let calls_host = module.functions.iter().any(control::interrupts_host)
        && module.functions[0].kernel.as_mut().is_some_and(header::connect_host);
    module.globals.extend(header::printf_formats(object, kernel, calls_host));
    if dynamic_local::is_used(object, kernel, &module.functions, target.local_bytes())
        && let Some(own) = &mut module.functions[0].kernel
    {
        own.dynamic_local = Some(own.local_bytes);
        own.local_bytes = own.local_bytes.max(target.local_bytes());
    }
    Ok(module)
}

/// Without optimisation, LLVM takes any callee to recurse. Where none does, all their frames are room enough.
fn bound_stack(program: &Program, module: &mut Module) -> Option<()> {
    const MAX_BYTES: u32 = 1 << 18;
    let gap =
        module.functions[0].gaps.iter().position(|it| it == unkern_ir::Kernel::UNKNOWN_STACK)?;
    (!CallGraph::new(module, 0).has_recursion()).then_some(())?;
    let mut steps = program.routines.iter().map(convention::frame_step);
    let total = steps.try_fold(0_u32, |total, step| total.checked_add(step?))?;
    // Beside a scratch descriptor, the stack pointer counts a whole wave's bytes.
    let mut steps = program.routines.iter().flat_map(|it| it.steps.iter());
    let is_scaled = steps.any(|it| it.1.note == facts::Note::Scratch);
    let bytes = if is_scaled { total / program.target.wave_size() } else { total };
    let passes = program.routines.iter().any(convention::may_pass_on_stack);
    let bytes = bytes.saturating_add(if passes { header::DYNAMIC_STACK_BYTES } else { 0 });
    module.functions[0].kernel.as_mut().filter(|_| bytes <= MAX_BYTES)?.private_bytes = bytes;
    module.functions[0].gaps.remove(gap);
    Some(())
}
