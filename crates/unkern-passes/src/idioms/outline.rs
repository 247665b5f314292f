//! Moves code that only resembles a function, unchanged, into a helper that is named after it.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Build, Emit, Exit, Function, Linkage, Module, Op, Value};

use super::probe::Probe;
use super::{division, functions};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::OUTLINE_BODIES;

/// Fewer ops read as well in place.
const LEAST_OPS: usize = 8;

pub(super) struct Resemblance {
    pub name: &'static str,
    pub inputs: Vec<Value>,
    pub result: Value,
}

pub(crate) fn outline_bodies(function: &mut Function, context: &mut Context) {
    if function.wave_size.is_none() || !context.is_on(OUTLINE_BODIES) {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let mut found = functions::resemblances(&editor, &uses);
    found.extend(division::resemblances(&editor, &uses));
    let mut bodies: Vec<_> =
        found.into_iter().filter_map(|it| Body::new(&editor, &uses, it)).collect();
    // One body can hold another, as `tanh` holds `exp`.
    bodies.sort_by_key(|body| std::cmp::Reverse(body.values.len()));
    let (mut calls, mut moved) = (FxHashMap::default(), FxHashSet::default());
    for body in bodies {
        if !moved.contains(&body.result) {
            moved.extend(body.values.iter().copied());
            let helper = body.helper(editor.function);
            let module = std::sync::Arc::make_mut(&mut editor.context.module);
            calls.insert(body.result, (add_helper(module, helper), body.inputs));
        }
    }
    editor.retain_among(Op::is_pure, |editor, _, inst| {
        let result = editor.result(inst);
        if let Some((name, inputs)) = calls.get(&result) {
            let name = editor.function.intern_symbol(name);
            let operands = [&[editor.function_address(name)], &inputs[..]].concat();
            let new = editor.emit(Op::Call, &operands, &[editor.ty(result)])[0];
            editor.replace(result, new);
            editor.context.count(OUTLINE_BODIES);
        }
        true
    });
    editor.finish();
}

struct Body {
    name: &'static str,
    /// Those that are no constants.
    inputs: Vec<Value>,
    /// What it computes, in order.
    values: Vec<Value>,
    result: Value,
}

impl Body {
    fn new(
        editor: &Editor,
        uses: &Uses,
        Resemblance { name, inputs, result }: Resemblance,
    ) -> Option<Self> {
        let mut probe = Probe::new(editor.function, uses, &inputs);
        probe.focus([probe.slot(result)?]);
        let values: Vec<Value> = probe.computed().collect();
        // Little is gained if the rest of the function needs most of it too.
        let is_inside = |place: &Use| matches!(*place, Use::Operand(inst, _) if editor.function.insts[inst].results.first().is_some_and(|it| probe.slot(*it).is_some()));
        let own = values.iter().filter(|&&it| uses.of(it).iter().all(is_inside)).count();
        let inputs = inputs.into_iter().filter(|&it| editor.bits(it).is_none()).collect();
        (own >= LEAST_OPS).then_some(Self { name, inputs, values, result })
    }

    fn helper(&self, from: &Function) -> Function {
        let mut helper = Function::new(&format!("{}_like", self.name));
        (helper.linkage, helper.floats) = (Linkage::Internal, from.floats);
        helper.returns = vec![from.ty(self.result)];
        let entry = helper.entry();
        let mut copies: FxHashMap<Value, Value> =
            self.inputs.iter().map(|&it| (it, helper.add_param(entry, from.ty(it)))).collect();
        for &value in &self.values {
            let (op, args) = from.producer(value).expect("a probe computes first results");
            let copy = |&arg: &Value| match from.as_constant(arg) {
                Some(bits) => helper.intern_constant(from.ty(arg), bits),
                None => copies[&arg],
            };
            let args: Vec<Value> = args.iter().map(copy).collect();
            let inst = helper.make_inst(op, &args, &[from.ty(value)], Default::default());
            helper.blocks[entry].insts.push(inst);
            copies.insert(value, helper.insts[inst].results[0]);
        }
        helper.blocks[entry].exit = Exit::Return(vec![copies[&self.result]]);
        helper
    }
}

/// Gives the name under which the module has this helper, or one that is the same.
fn add_helper(module: &mut Module, mut helper: Function) -> String {
    let stem = helper.name.clone();
    for number in 2.. {
        match module.function(&helper.name) {
            Some(known) if known.to_string() != helper.to_string() => {
                helper.name = format!("{stem}{number}")
            }
            Some(_) => break,
            None => module.functions.push(helper.clone()),
        }
    }
    helper.name
}
