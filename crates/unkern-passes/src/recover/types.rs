//! Gives a float type to the values that only carry floats from one op to the next.
//!
//! A type is only a view of the same bits, so any choice is right. The [`Evidence`] of a value's uses
//! picks the one with the fewest casts, here and in signatures.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Build, Function, Op, Parameter, Type, Value};

use super::insts;
use crate::Context;
use crate::analysis::copies::Copies;
use crate::edit::Editor;

pub(crate) fn retype_floats(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let is_float = Evidence::of(editor.function).float_carriers(editor.function);
    let mut floats: SecondaryMap<Value, Option<Value>> = editor.function.per_value();
    let float_type = |editor: &Editor, value| Type::float(editor.ty(value).bits());
    let as_float =
        |editor: &mut Editor, floats: &SecondaryMap<Value, Option<Value>>, value: Value| {
            floats[value].unwrap_or_else(|| editor.bitcast(float_type(editor, value), value))
        };
    let params = editor.cfg.order[1..].iter().flat_map(|&block| {
        editor.function.blocks[block].params.iter().map(move |&param| (block, param))
    });
    let params: Vec<_> = params.filter(|&(_, param)| is_float[param]).collect();
    for &(block, param) in &params {
        floats[param] = Some(editor.add_param(block, float_type(&editor, param)));
    }
    editor.retain_among(
        |op| matches!(op, Op::Select | Op::Load { .. } | Op::Store { .. }),
        |editor, _, inst| {
            let (op, args) = editor.visit(inst);
            let result = editor.function.insts[inst]
                .results
                .first()
                .copied()
                .filter(|&result| is_float[result]);
            match (op, result) {
                (Op::Select, Some(result)) => {
                    let [yes, no] = [args[1], args[2]].map(|side| as_float(editor, &floats, side));
                    floats[result] = Some(editor.select(args[0], yes, no));
                }
                (Op::Load { .. }, Some(result)) => {
                    floats[result] = Some(editor.make(op, float_type(editor, result), &args));
                    return false;
                }
                (Op::Store { .. }, _) if is_float[args[1]] => {
                    let stored = as_float(editor, &floats, args[1]);
                    editor.set_arg(inst, 1, stored);
                }
                _ => {}
            }
            true
        },
    );
    for (block, param) in params {
        for (edge, arg) in editor.on_edges(block, param).into_iter().enumerate() {
            let passed = as_float(&mut editor, &floats, arg);
            editor.pass(floats[param].expect("added above"), edge, passed);
        }
    }
    for (old, float) in floats.iter().filter_map(|(old, float)| Some((old, (*float)?))) {
        let bits = editor.bitcast(editor.ty(old), float);
        editor.replace(old, bits);
    }
    editor.finish();
}

fn points_to_floats(function: &Function, pointer: Value) -> bool {
    let base = function.operands_of(Op::PtrAdd, pointer).map_or(pointer, |it| it[0]);
    function
        .declared(base)
        .and_then(Parameter::builtin_type)
        .is_some_and(|(ty, _)| ty.is_float() && ty.element() != Type::F16)
}

/// How often the copies of a value are made or used in each way.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    /// To or from a float.
    pub casts: u32,
    /// Through a pointer that was declared to floats.
    float_accesses: u32,
    computations: u32,
    /// By ops that floats go through too: calls, masks, and those on halves.
    moves: u32,
    pub is_signed: bool,
}

pub(super) struct Evidence {
    copies: Copies,
    /// By the leaders of the copies.
    hints: SecondaryMap<Value, Hints>,
}

impl Evidence {
    pub fn of(function: &Function) -> Self {
        let (mut copies, mut hints) = (Copies::of(function, |_| false), function.per_value());
        for data in insts(function).filter(|it| it.op != Op::Select) {
            let values = || data.args.iter().chain(&data.results);
            let mut own = Hints::default();
            match data.op {
                Op::Load { .. } | Op::Store { .. } => {
                    own.float_accesses = points_to_floats(function, data.args[0]).into()
                }
                Op::Bitcast if values().any(|&it| function.ty(it).is_float()) => own.casts = 1,
                Op::Join | Op::Trunc | Op::High | Op::And => own.moves = 1,
                op if op.is_pure() => own.computations = 1,
                _ => own.moves = 1,
            }
            let is_signed =
                matches!(data.op, Op::Sext | Op::Slt | Op::Sle | Op::Smin | Op::Smax | Op::Ashr);
            for (index, &value) in values().enumerate() {
                let all: &mut Hints = &mut hints[copies.leader(value)];
                all.casts += own.casts;
                all.float_accesses += own.float_accesses;
                all.computations += own.computations;
                all.moves += own.moves;
                all.is_signed |= is_signed && index < data.args.len();
            }
        }
        Self { copies, hints }
    }

    pub fn hints(&mut self, value: Value) -> &mut Hints {
        &mut self.hints[self.copies.leader(value)]
    }

    /// Whether it serves as a float and never as an integer. Callers see a signature, so that asks for this.
    pub fn is_only_float(&mut self, function: &Function, value: Value) -> bool {
        let Hints { casts, computations, .. } = *self.hints(value);
        casts > 0 && computations == 0 && function.as_constant(value).is_none()
    }

    /// The integers that serve as floats more often than as anything else.
    fn float_carriers(mut self, function: &Function) -> SecondaryMap<Value, bool> {
        let mut is_float = function.per_value();
        for value in self.copies.values() {
            let Hints { casts, float_accesses, computations, moves, .. } = *self.hints(value);
            is_float[value] = 2 * casts + float_accesses > computations + moves
                && [Type::I32, Type::I64].contains(&function.ty(value));
        }
        is_float
    }
}
