//! Gives back the tiles that a compiler, or a person, has spread over registers.
//!
//! `buffers` and `vectors` make one op of what one instruction did, and one value of the registers
//! that travel together. `roll` then finds the ops that are alike, and makes loops over arrays of them.

pub(crate) mod buffers;
mod guards;
pub(crate) mod helpers;
pub(crate) mod lanes;
pub(crate) mod packing;
pub(crate) mod roll;
pub(crate) mod vectors;

use unkern_ir::{Bits, Op, Value};

use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// A value before any change of its type.
fn uncast(editor: &Editor, value: Value) -> Value {
    editor.unary(Op::Bitcast, value).unwrap_or(value)
}

/// A pointer that is no step from another, and the bytes from there to this one.
fn root_and_offset(editor: &Editor, mut pointer: Value) -> (Value, Linear) {
    let mut offset = Linear::zero(editor.ty(pointer).int());
    while let Some(step) = editor.node(pointer) {
        let stride = match step.op {
            Op::PtrAdd => 1,
            Op::PtrIndex { stride } => stride,
            _ => break,
        };
        offset.add_sum(&Linear::of(editor, step.b), Bits::from(stride));
        pointer = step.a;
    }
    (pointer, offset)
}

/// How many bytes one pointer lies beyond another, if that is constant.
fn distance(editor: &Editor, from: Value, to: Value) -> Option<i128> {
    let (from, to) = (root_and_offset(editor, from), root_and_offset(editor, to));
    (from.0 == to.0).then(|| to.1.distance_from(&from.1))?
}
