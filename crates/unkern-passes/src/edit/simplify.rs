//! Runs the rules over a whole function, and tidies its graph, until nothing changes.

use unkern_ir::{Build, Emit, Exit, Function, Inst, Op, Value};

use super::{Editor, cleanup, schedule};
use crate::Context;

/// Each round only makes the function simpler, so stopping early is safe.
const MAX_ROUNDS: usize = 64;

pub(crate) fn simplify(function: &mut Function, context: &mut Context) {
    for _ in 0..MAX_ROUNDS {
        sweep(Editor::blank(function, context));
        schedule(function, context.is_last);
        if !cleanup::tidy(function) {
            // Every pass that changes a function ends here.
            if cfg!(debug_assertions)
                && let Err(error) = unkern_ir::verify_function(function, context.pointers)
            {
                panic!("a pass broke the IR: {error}\n{function}");
            }
            return;
        }
    }
    schedule(function, context.is_last);
}

fn sweep(mut editor: Editor) {
    for index in 0..editor.cfg.order.len() {
        let block = editor.cfg.order[index];
        let mut insts = std::mem::take(&mut editor.function.blocks[block].insts);
        let mut ballots = Vec::new();
        insts.retain(|&inst| {
            stays(&mut editor, inst) && is_first_ballot(&mut editor, inst, &mut ballots)
        });
        let mut exit = std::mem::take(&mut editor.function.blocks[block].exit);
        exit.map_uses(|value| editor.current(value));
        editor.origin = editor.function.blocks[block].exit_origin;
        let exit = simplest_exit(&mut editor, exit);
        let data = &mut editor.function.blocks[block];
        (data.insts, data.exit) = (insts, exit);
    }
}

fn stays(editor: &mut Editor, inst: Inst) -> bool {
    let (op, mut args) = editor.visit(inst);
    args.iter_mut().for_each(|arg| *arg = editor.current(*arg));
    let results = editor.function.insts[inst].results.clone();
    let types = editor.function.types(&results);
    let guard = op.guard_index().map(|index| args[index]);
    let known = if op.is_pure() {
        editor.existing(op, &args, &types)
    } else if !op.is_convergent() && guard.is_some_and(|guard| editor.is(guard, 0)) {
        Some(types.iter().map(|&ty| editor.undefined(ty)).collect())
    } else {
        None
    };
    if let Some(known) = known {
        results.into_iter().zip(known).for_each(|(old, new)| editor.replace(old, new));
        return false;
    }
    if let Some(guard) = guard.filter(|_| !op.is_convergent()) {
        args.iter_mut().for_each(|arg| *arg = editor.given(guard, true, *arg));
        args[op.guard_index().expect("it has a guard")] = guard;
    }
    editor.function.insts[inst].args = args;
    if op.is_pure() {
        editor.share(inst);
    }
    true
}

/// The same lanes run all of a block, so its equal ballots are one.
fn is_first_ballot(editor: &mut Editor, inst: Inst, recent: &mut Vec<Value>) -> bool {
    if editor.function.insts[inst].op != Op::Ballot {
        return true;
    }
    let mask = editor.result(inst);
    let is_same = |&other: &Value| {
        editor.ty(other) == editor.ty(mask)
            && editor.function.producer(other) == editor.function.producer(mask)
    };
    let earlier = recent.iter().rev().take(8).copied().find(is_same);
    match earlier {
        Some(earlier) => editor.replace(mask, earlier),
        None => recent.push(mask),
    }
    earlier.is_none()
}

fn simplest_exit(editor: &mut Editor, exit: Exit) -> Exit {
    let Exit::Branch(condition, [mut yes, mut no]) = exit else { return exit };
    if let Some(opposite) = editor.unary(Op::Not, condition) {
        return simplest_exit(editor, Exit::Branch(opposite, [no, yes]));
    }
    if editor.bits(condition).is_some() || editor.function.is_undefined(condition) {
        return Exit::Jump(if editor.is(condition, 1) { yes } else { no });
    }
    for (edge, truth) in [(&mut yes, true), (&mut no, false)] {
        edge.args.iter_mut().for_each(|arg| *arg = editor.given(condition, truth, *arg));
    }
    if yes.target != no.target {
        return Exit::Branch(condition, [yes, no]);
    }
    let choose = |(&a, &b): (&Value, &Value)| editor.select(condition, a, b);
    yes.args = yes.args.iter().zip(&no.args).map(choose).collect();
    Exit::Jump(yes)
}

impl Editor<'_> {
    /// What `value` is where `condition` is known, as far as a glance at its top shows.
    pub fn given(&mut self, condition: Value, truth: bool, mut value: Value) -> Value {
        while let Some(choice) = self.choice(value).filter(|choice| choice.a == condition) {
            value = if truth { choice.b } else { choice.c };
        }
        if value == condition { self.boolean(truth) } else { value }
    }
}
