//! From AMD's image instructions to OpenCL's functions, and from chosen images to named ones.
//!
//! An instruction becomes a function only if its descriptors are, word for word, those of the
//! kernel's parameters or of a constant sampler, and its coordinates are what ROCm's library makes of
//! the function's. Any other stays as it is, which source cannot say.

pub(crate) mod accesses;
mod choices;
pub(crate) mod chosen;
mod places;
mod texels;
pub(crate) mod words;

use unkern_ir::image::FOREIGN_USE;
use unkern_ir::{Function, Op};

use crate::Context;
use crate::recover::insts;

pub(crate) fn has_handles(function: &Function, _: &Context) -> bool {
    function.has_handles()
}

/// Source can only pass an image or a sampler to the functions for it.
pub(crate) fn check_handles(function: &mut Function, context: &mut Context) {
    let is_raw = |op| matches!(op, Op::DescriptorWord { .. } | Op::ReadResource { .. });
    let has_raw = function.placed().any(|(_, inst)| is_raw(function.insts[inst].op));
    if has_raw || !function.escaping_handles().is_empty() {
        function.add_gap(FOREIGN_USE);
    }
    if !context.module.is_typed && may_lack_barriers(function) {
        function.add_gap("its group is one wave, so it does not show the barriers around an image");
    }
}

/// Whether machine code reads and writes one image in groups for which compilers drop barriers.
fn may_lack_barriers(function: &Function) -> bool {
    let accesses = || insts(function).filter(|it| it.op.image_access().is_some());
    let is_write = |op| matches!(op, Op::WriteImage { .. });
    let is_read = |image| accesses().any(|it| !is_write(it.op) && it.args[0] == image);
    let sizes = function.kernel.as_ref().zip(function.wave_size);
    sizes.is_some_and(|(kernel, lanes)| kernel.largest_group() <= lanes)
        && accesses().any(|it| is_write(it.op) && is_read(it.args[0]))
}
