//! Recovers what machine code does not say: variables, pointers, signatures and types.
//!
//! There is one recovery of each, for GPUs and for processors with flat memory.

pub(crate) mod frames;
pub(crate) mod pointers;
pub(crate) mod signatures;
pub(crate) mod types;

use unkern_ir::{Appender, Function, Inst, InstData};

fn insts(function: &Function) -> impl Iterator<Item = &InstData> {
    function.placed().map(|(_, inst)| &function.insts[inst])
}

/// Visits each instruction. What `visit` appends comes before it, and it stays if `visit` says so.
/// Unlike an `Editor`, this keeps every other op as it is, so that tables about values stay valid.
pub fn rewrite(function: &mut Function, mut visit: impl FnMut(&mut Appender, Inst) -> bool) {
    for block in function.blocks.keys() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let origin = function.insts[inst].origin;
            if visit(&mut Appender { function, block, origin }, inst) {
                function.blocks[block].insts.push(inst);
            }
        }
    }
}

/// Builds ops that come before all others.
fn at_entry<T>(function: &mut Function, build: impl FnOnce(&mut Appender) -> T) -> T {
    let entry = function.entry();
    let later = std::mem::take(&mut function.blocks[entry].insts);
    let built = build(&mut Appender::new(function, entry));
    function.blocks[entry].insts.extend(later);
    built
}
