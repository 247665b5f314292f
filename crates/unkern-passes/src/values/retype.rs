//! Gives a float type to the values that only carry floats from one op to the next.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Build, Function, Op, Parameter, Type, Value};

use crate::Context;
use crate::analysis::copies::Copies;
use crate::edit::Editor;

pub(crate) fn retype_floats(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let is_float = float_carriers(&editor);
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

fn points_to_floats(editor: &Editor, pointer: Value) -> bool {
    let base = editor.binary(Op::PtrAdd, pointer).map_or(pointer, |(base, _)| base);
    editor
        .function
        .declared(base)
        .and_then(Parameter::builtin_type)
        .is_some_and(|(ty, _)| ty.is_float() && ty.element() != Type::F16)
}

/// The integers whose copies are cast to or from floats more often than they are computed with.
fn float_carriers(editor: &Editor) -> SecondaryMap<Value, bool> {
    let function = &*editor.function;
    let mut copies = Copies::of(function, |_| false);
    let mut votes: SecondaryMap<Value, i32> = function.per_value();
    for inst in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let vote = match inst.op {
            Op::Load { .. } | Op::Store { .. } => i32::from(points_to_floats(editor, inst.args[0])),
            Op::Select => 0,
            Op::Bitcast => 2,
            _ => -1,
        };
        inst.args
            .iter()
            .chain(&inst.results)
            .for_each(|&value| votes[copies.leader(value)] += vote);
    }
    let mut is_float = function.per_value();
    for value in copies.values() {
        is_float[value] =
            votes[copies.leader(value)] > 0 && [Type::I32, Type::I64].contains(&function.ty(value));
    }
    is_float
}
