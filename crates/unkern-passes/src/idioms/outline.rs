//! Moves code, unchanged, into a helper that is named after what it does or resembles.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Build, Emit, Exit, Function, Inst, Linkage, Op, Type, Value};

use super::probe::Probe;
use super::{division, functions};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::OUTLINE_BODIES;

/// Fewer ops read as well in place.
const LEAST_OPS: usize = 8;
const LETTERS: &[&str] = &["x", "y", "z", "w"];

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
    outline(&mut editor, bodies);
    editor.finish();
}

/// A 24-bit product takes only so much of each factor. Where that may matter, the cut gets a name.
pub(crate) fn outline_cuts(function: &mut Function, context: &mut Context) {
    if function.wave_size.is_none() || !context.is_on(OUTLINE_BODIES) {
        return;
    }
    let mut editor = Editor::new(function, context);
    let cut = |(_, inst)| {
        let result = Some(editor.result(inst)).filter(|&it| editor.ty(it) == Type::I32)?;
        let (raised, 8) = editor.by_constant(Op::Ashr, result)? else { return None };
        let (whole, 8) = editor.by_constant(Op::Shl, raised)? else { return None };
        Some(Body::between(&editor, "signed24".to_owned(), whole, result, Type::I32))
    };
    let bodies = editor.insts_of(|op| op == Op::Ashr).into_iter().filter_map(cut).collect();
    outline(&mut editor, bodies);
    editor.finish();
}

/// Calls a helper in place of each body that is no part of an earlier one.
pub(crate) fn outline(editor: &mut Editor, bodies: Vec<Body>) {
    let (mut calls, mut moved) = (FxHashMap::default(), FxHashSet::default());
    for body in bodies {
        if !moved.contains(&body.result) {
            moved.extend(body.values.iter().copied());
            // A move between lanes must stay in its block, while the result may have sunk.
            let is_fixed = |it: &&Value| editor.function.pure_inst_of(**it).is_none();
            let place = *body.values.iter().rfind(is_fixed).unwrap_or(&body.result);
            let name = add_helper(editor, body.helper(editor.function));
            calls.insert(place, (name, body));
        }
    }
    editor.retain(|editor, _, inst| {
        let first = editor.function.insts[inst].results.first();
        if let Some((name, Body { inputs, result, returns, .. })) =
            first.and_then(|it| calls.get(it))
        {
            let (new, ty) = (call(editor, name, inputs, *returns), editor.ty(*result));
            let new = if ty == *returns { new } else { editor.bitcast(ty, new) };
            editor.replace(*result, new);
        }
        true
    });
}

fn call(editor: &mut Editor, name: &str, inputs: &[Value], returns: Type) -> Value {
    let name = editor.function.intern_symbol(name);
    let operands = [&[editor.function_address(name)], inputs].concat();
    editor.context.count(OUTLINE_BODIES);
    editor.emit(Op::Call, &operands, &[returns])[0]
}

pub(crate) fn call_helper(editor: &mut Editor, helper: Function, inputs: &[Value]) -> Value {
    let (returns, name) = (helper.returns[0], add_helper(editor, helper));
    call(editor, &name, inputs, returns)
}

pub(crate) struct Body {
    name: String,
    /// Those of its parameters.
    letters: &'static [&'static str],
    /// Those that are no constants.
    inputs: Vec<Value>,
    /// What it computes, in order.
    pub values: Vec<Value>,
    pub result: Value,
    /// The type as which the helper gives those bits.
    returns: Type,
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
        (own >= LEAST_OPS).then(|| Self {
            name: format!("{name}_like"),
            letters: LETTERS,
            inputs,
            values,
            result,
            returns: editor.ty(result),
        })
    }

    /// All ops behind a result that needs nothing but this input.
    pub fn between(
        editor: &Editor,
        name: String,
        input: Value,
        result: Value,
        returns: Type,
    ) -> Self {
        let (mut values, mut seen, mut work) =
            (Vec::new(), FxHashSet::default(), vec![(result, false)]);
        while let Some((value, is_ready)) = work.pop() {
            match editor.function.producer(value).filter(|_| value != input) {
                Some(_) if is_ready => values.push(value),
                Some((_, args)) if seen.insert(value) => {
                    work.push((value, true));
                    work.extend(args.iter().map(|&it| (it, false)));
                }
                _ => {}
            }
        }
        Self { name, letters: LETTERS, inputs: vec![input], values, result, returns }
    }

    /// One op, whose first operands become parameters of these names. The rest must be constants.
    pub fn of_op(editor: &Editor, name: String, inst: Inst, letters: &'static [&str]) -> Self {
        let (inputs, result) =
            (editor.function.insts[inst].args[..letters.len()].to_vec(), editor.result(inst));
        Self { name, letters, inputs, values: vec![result], result, returns: editor.ty(result) }
    }

    fn helper(&self, from: &Function) -> Function {
        let mut helper = Function::new(&self.name);
        (helper.linkage, helper.floats) = (Linkage::Internal, from.floats);
        helper.returns = vec![self.returns];
        let entry = helper.entry();
        let params =
            Vec::from_iter(self.inputs.iter().map(|&it| helper.add_param(entry, from.ty(it))));
        for (&param, letter) in params.iter().zip(self.letters) {
            let letter = helper.intern_symbol(letter);
            helper.suggest_name(param, letter);
        }
        let mut copies =
            FxHashMap::from_iter(self.inputs.iter().copied().zip(params.iter().copied()));
        for &value in &self.values {
            let (op, args) = from.producer(value).expect("a probe computes first results");
            let copy = |&arg: &Value| match from.as_constant(arg) {
                Some(bits) => helper.intern_constant(from.ty(arg), bits),
                None if from.is_undefined(arg) => helper.intern_undefined(from.ty(arg)),
                None => copies[&arg],
            };
            // One value may be several of an op's inputs.
            let direct = if args.starts_with(&self.inputs) { &params[..] } else { &[] };
            let args =
                Vec::from_iter(direct.iter().copied().chain(args[direct.len()..].iter().map(copy)));
            let inst = helper.make_inst(op, &args, &[from.ty(value)], Default::default());
            helper.blocks[entry].insts.push(inst);
            copies.insert(value, helper.insts[inst].results[0]);
        }
        let mut result = copies[&self.result];
        if helper.ty(result) != self.returns {
            let cast =
                helper.make_inst(Op::Bitcast, &[result], &[self.returns], Default::default());
            helper.blocks[entry].insts.push(cast);
            result = helper.insts[cast].results[0];
        }
        helper.blocks[entry].exit = Exit::Return(vec![result]);
        helper
    }
}

/// Gives the name under which the module has this helper, or one that is the same. The module
/// lacks the caller while that is being changed.
fn add_helper(editor: &mut Editor, mut helper: Function) -> String {
    let (module, caller) =
        (std::sync::Arc::make_mut(&mut editor.context.module), &*editor.function.name);
    let stem = helper.name.clone();
    for number in 2.. {
        let is_taken =
            helper.name == caller || module.globals.iter().any(|it| it.name == helper.name);
        match module.function(&helper.name) {
            Some(known) if known.to_string() == helper.to_string() => break,
            None if !is_taken => {
                module.functions.push(helper.clone());
                break;
            }
            _ => helper.name = format!("{stem}{number}"),
        }
    }
    helper.name
}
