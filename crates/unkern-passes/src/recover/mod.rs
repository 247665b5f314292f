//! Recovers what machine code does not say: variables, pointers, signatures and types.
//!
//! There is one recovery of each, for GPUs and for processors with flat memory. Most of it runs as
//! passes. What one function must know of another before it can be lifted cannot, so a front end for
//! flat memory calls that part itself, and describes its target by an [`Abi`] and an [`Environment`]:
//!
//! 1. [`Conventions`] works out the registers that calls pass, from the graphs of the machine code.
//! 2. A [`Draft`] takes a function whose stack pointer is still a number. It surveys what that takes
//!    on the stack, and once the callees are surveyed, gives it its arguments and variables.
//! 3. [`check_results`] says where a result's type is not shown by any function.

mod abi;
mod dataflow;
mod draft;
pub(crate) mod frames;
mod nans;
pub(crate) mod pointers;
pub(crate) mod signatures;
pub(crate) mod types;
mod volatile;

use rustc_hash::FxHashMap;
use unkern_ir::{Appender, Function, Inst, InstData, Op, Value};

pub use abi::{
    Abi, CallSite, Callee, CalleeKind, Convention, Environment, Registers, Stacked, span,
};
pub use draft::{Draft, Style, Survey};
pub use frames::places::{Place, Places};
pub use signatures::registers::{Call, Conventions, Graph, RegisterEffects, Successor};
pub use signatures::results::{Results, check_results};

/// The name of the function that an instruction calls, with a fixed number of arguments.
pub fn callee<'f>(function: &'f Function, data: &InstData) -> Option<&'f str> {
    any_callee(function, data).filter(|_| data.op == Op::Call)
}

/// The same for any call.
fn any_callee<'f>(function: &'f Function, data: &InstData) -> Option<&'f str> {
    match function.producer(*data.args.first().filter(|_| is_call(data.op))?)? {
        (Op::FunctionAddress { name }, _) => Some(function.symbol(name)),
        _ => None,
    }
}

fn is_call(op: Op) -> bool {
    matches!(op, Op::Call | Op::CallVariadic { .. })
}

/// Changes the uses of some values, also through chains of replacements.
pub fn replace(function: &mut Function, replacements: &FxHashMap<Value, Value>) {
    if !replacements.is_empty() {
        let follow = |value| std::iter::successors(Some(value), |it| replacements.get(it).copied());
        function.map_uses(|value| follow(value).last().unwrap_or(value));
    }
}

pub(crate) fn insts(function: &Function) -> impl Iterator<Item = &InstData> {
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
