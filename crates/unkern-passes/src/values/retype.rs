//! Gives a float type to the values that only carry floats from one op to the next.

use cranelift_entity::{EntityRef, SecondaryMap};
use unkern_ir::{Build, Function, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;

/// Values that are copies of each other through choices and merges, as a union-find forest.
struct Copies(Vec<usize>);

impl Copies {
    fn leader(&mut self, value: Value) -> Value {
        let mut index = value.index();
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        Value::new(index)
    }

    fn unite(&mut self, function: &Function, a: Value, b: Value) {
        if function.as_constant(b).is_none() && !function.is_undefined(b) {
            let (a, b) = (self.leader(a), self.leader(b));
            self.0[a.index()] = b.index();
        }
    }
}

pub(super) fn retype_floats(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let is_float = float_carriers(&editor);
    let mut floats: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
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
    editor.retain(|editor, _, inst| {
        let (op, args) = editor.visit(inst);
        let result =
            editor.function.insts[inst].results.first().copied().filter(|&result| is_float[result]);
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
    });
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

/// The integers whose copies are cast to or from floats more often than they are computed with.
fn float_carriers(editor: &Editor) -> SecondaryMap<Value, bool> {
    let function = &*editor.function;
    let mut copies = Copies((0..function.value_count()).collect());
    let mut votes: Vec<(Value, i32)> = Vec::new();
    for (_, data) in &function.blocks {
        for edge in data.exit.edges() {
            function.blocks[edge.target]
                .params
                .iter()
                .zip(&edge.args)
                .for_each(|(&param, &arg)| copies.unite(function, param, arg));
        }
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
            match inst.op {
                Op::Select => inst.args[1..]
                    .iter()
                    .for_each(|&side| copies.unite(function, inst.results[0], side)),
                Op::Load { .. } | Op::Store { .. } => {}
                op => votes.extend(
                    inst.args
                        .iter()
                        .chain(&inst.results)
                        .map(|&value| (value, if op == Op::Bitcast { 2 } else { -1 })),
                ),
            }
        }
    }
    let mut totals: SecondaryMap<Value, i32> = SecondaryMap::new();
    votes.into_iter().for_each(|(value, vote)| totals[copies.leader(value)] += vote);
    let mut is_float = SecondaryMap::new();
    for value in (0..function.value_count()).map(Value::new) {
        is_float[value] = totals[copies.leader(value)] > 0
            && [Type::I32, Type::I64].contains(&function.ty(value));
    }
    is_float
}
