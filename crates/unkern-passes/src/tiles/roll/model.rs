//! The arrays and loops that are to stand for unrolled code, and where values lie in those arrays.

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::Incoming;
use unkern_ir::{Inst, Op, Origin, Type, Value};

use super::sequence::Sequence;
use crate::edit::Editor;

pub(super) struct Array {
    pub element: Type,
    pub values: Vec<Value>,
}

/// A place in an array, in bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot {
    pub array: usize,
    pub offset: u32,
}

/// What a value is on each iteration. Numbers in it stand for other nodes of the loop.
pub(super) enum Node {
    Same(Value),
    Numbers(Type, Sequence),
    Element {
        array: usize,
        ty: Type,
        offsets: Vec<u32>,
    },
    Op {
        op: Op,
        ty: Option<Type>,
        origin: Origin,
        operands: Vec<usize>,
    },
    /// An inner loop, which takes a value from `first` through so many steps.
    Fold {
        first: usize,
        steps: usize,
        step: usize,
    },
    /// That value, before a step.
    Carried,
}

#[derive(Clone)]
pub(super) enum Target {
    Effect,
    /// The one iteration gives this value.
    Value(Value),
    Slots(usize, Vec<u32>),
}

/// One iteration needs no loop, but is planned as one.
pub(super) struct Loop {
    pub count: usize,
    /// The first is what goes to the target.
    pub nodes: Vec<Node>,
    pub target: Target,
    /// The ops that it stands for.
    pub members: Vec<Inst>,
    /// They copy values into the arrays that only this loop reads, right before it.
    pub fills: Vec<Loop>,
}

#[derive(Default)]
pub(super) struct Tiles {
    pub arrays: Vec<Array>,
    pub loops: Vec<Loop>,
    /// They give block parameters their arguments.
    pub edge_copies: Vec<(Incoming, Loop)>,
    /// Where all uses of a value find it.
    pub homes: SecondaryMap<Value, Option<Slot>>,
    pub owners: SecondaryMap<Inst, Option<usize>>,
}

pub(super) fn is_storable(ty: Type) -> bool {
    (ty.is_int() || ty.is_float())
        && matches!(ty.element_bits(), 8 | 16 | 32 | 64)
        && (!ty.is_vector() || ty.element_bits() == 32 && ty.lanes().is_power_of_two())
}

/// The vector of which a value is one element or an aligned run of them, and the bytes before that.
pub(super) fn part_of(editor: &Editor, value: Value) -> Option<(Value, u32)> {
    let ty = editor.ty(value);
    let parts =
        editor.function.operands_of(Op::Vector, value).unwrap_or(std::slice::from_ref(&value));
    let (Op::Extract { index: start }, &[whole]) = editor.function.producer(parts[0])? else {
        return None;
    };
    let mut places = (start..).zip(parts);
    let is_run = places.all(|(index, &it)| editor.unary(Op::Extract { index }, it) == Some(whole));
    let offset = start * ty.element().bytes();
    (is_run
        && is_storable(editor.ty(whole))
        && is_storable(ty)
        && offset.is_multiple_of(ty.bytes()))
    .then_some((whole, offset))
}

/// What a vector is put together from: shorter vectors of one type, or else its elements.
pub(super) fn pieces(editor: &Editor, vector: Value) -> Option<Vec<Value>> {
    let elements = editor.function.operands_of(Op::Vector, vector)?;
    let wholes = || {
        let ty = editor.ty(part_of(editor, elements[0])?.0);
        let whole = |run: &[Value]| {
            let whole =
                editor.unary(Op::Extract { index: 0 }, run[0]).filter(|&it| editor.ty(it) == ty)?;
            let is_at = |(index, &it)| editor.unary(Op::Extract { index }, it) == Some(whole);
            (run.len() == ty.lanes() && (0..).zip(run).all(is_at)).then_some(whole)
        };
        elements.chunks(ty.lanes()).map(whole).collect::<Option<_>>()
    };
    Some(wholes().unwrap_or(elements.to_vec()))
}

/// Where a value lies, given where whole ones do: also within a vector, or as a row of elements.
pub(super) fn locate(
    editor: &Editor,
    value: Value,
    home: &impl Fn(Value) -> Option<Slot>,
) -> Option<Slot> {
    let within = || {
        let (whole, offset) = part_of(editor, value)?;
        home(whole).map(|slot| Slot { offset: slot.offset + offset, ..slot })
    };
    let as_row = || {
        let (ty, pieces) = (editor.ty(value), pieces(editor, value)?);
        let first = home(pieces[0]).filter(|it| is_storable(ty) && it.offset % ty.bytes() == 0)?;
        let slot = |index: u32| Slot {
            offset: first.offset + index * editor.ty(pieces[0]).bytes(),
            ..first
        };
        (0..).zip(&pieces).all(|(index, &it)| home(it) == Some(slot(index))).then_some(first)
    };
    home(value).or_else(within).or_else(as_row)
}
