//! The one evaluator. Constant folding, the interpreter and the spec's examples all use it.
//!
//! [`meaning`] has a function for each op, and the dispatchers choose among them.

pub mod builtin;
mod denormals;
pub(crate) mod division;
pub mod float;
pub mod matrix;
pub mod memory;
mod narrow;
pub mod stochastic;
pub mod wave;

use smallvec::SmallVec;

pub use crate::generated::dispatch::{in_lane, on_machine, scalar, whole};
pub use crate::generated::meaning;
use crate::{Bits, Op, Query, Space, Symbol, Type};

/// The elements of a value.
pub type Datum = SmallVec<[Bits; 1]>;

/// Why a run cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Trap(pub String);

/// An op that has only an effect, or what an access to an image has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Fence,
    Barrier,
    WaveBarrier,
    Trap,
    Mark,
    /// A sampler gives the colour of an image's border.
    Border,
    /// An image is accessed in a way whose result OpenCL leaves open.
    OpenTexel,
    /// Which texel a sampler finds depends on a precision that OpenCL leaves open.
    UncertainTexel,
    /// A descriptor is not that of an image or a sampler of the launch.
    ForeignDescriptor,
}

/// What an op asks of its function's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Allocate(Bits),
    Top,
    Release(Bits),
    StartArguments(Bits),
}

/// The world of one work-item or program, as ops with effects see it.
pub trait Machine {
    fn load(&mut self, space: Space, address: u64, bytes: u32) -> Result<Bits, Trap>;
    fn store(&mut self, space: Space, address: u64, bytes: u32, value: Bits) -> Result<(), Trap>;
    fn query(&mut self, what: Query, dimension: u32) -> Bits;
    fn is_live(&mut self) -> bool;
    fn aperture(&mut self, space: Space) -> Bits;
    fn launch_table(&mut self, index: u32) -> Result<Bits, Trap>;
    /// The address of a global or a function.
    fn symbol_address(&mut self, name: Symbol) -> Result<Bits, Trap>;
    /// Gives the elements of all results, one after the other.
    fn call(&mut self, address: Bits, arguments: &[&[Bits]]) -> Result<Datum, Trap>;
    fn opaque(&mut self, text: Symbol, when: bool, inputs: &[&[Bits]]) -> Result<Datum, Trap>;
    fn event(&mut self, event: Event) -> Result<(), Trap>;
    fn frame(&mut self, _: Frame) -> Result<Datum, Trap> {
        Err(Trap("only a program has a stack of variables".to_owned()))
    }
}

pub(crate) fn one(bits: Bits) -> Datum {
    Datum::from_buf([bits])
}

pub(crate) fn event(machine: &mut dyn Machine, event: Event) -> Result<Datum, Trap> {
    machine.event(event).map(|()| Datum::new())
}

/// Computes each result of an op that needs nothing but its operands, which may be vectors.
pub fn pure(op: Op, types: &[Type], results: &[Type], args: &[&[Bits]]) -> Option<[Datum; 2]> {
    if let Some(result) = whole(op, types, results, args) {
        return Some([result, Datum::new()]);
    }
    let mut outputs = [Datum::new(), Datum::new()];
    for element in 0..results.first()?.lanes() {
        // A scalar operand, such as a shift count, serves every element.
        let args: SmallVec<[Bits; 4]> = args.iter().map(|arg| arg[element % arg.len()]).collect();
        let computed = scalar(op, types, results, &args)?;
        (0..results.len()).for_each(|index| outputs[index].push(computed[index]));
    }
    Some(outputs)
}
