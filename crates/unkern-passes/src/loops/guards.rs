//! Drops the `if` around a loop that is tested at its top and would not run anyway.

use rustc_hash::FxHashMap;
use unkern_ir::cfg::Incoming;
use unkern_ir::{Block, Edge, Exit, Function, Value};

use super::unrotate::are_alike;
use super::{LoopInfo, SimpleLoop};
use crate::Context;
use crate::edit::Editor;

pub(crate) fn drop_guards(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let info = LoopInfo::new(&editor);
    let mut jumps = Vec::new();
    for simple in &info.simple_loops {
        jumps.extend(needless_guard(&mut editor, &info, simple));
    }
    for guard in jumps {
        let edges = editor.function.blocks[guard.from].exit.edges();
        if edges.len() == 2 {
            let enter = edges[guard.slot].clone();
            editor.set_exit(guard.from, Exit::Jump(enter));
        }
    }
    editor.finish();
}

fn is_pure(function: &Function, block: Block) -> bool {
    function.blocks[block].insts.iter().all(|&inst| function.insts[inst].op.is_pure())
}

/// Follows an edge through blocks that only compute and jump on.
fn destination(editor: &Editor, mut edge: Edge) -> Edge {
    while let Exit::Jump(onward) = &editor.function.blocks[edge.target].exit
        && edge.args.is_empty()
        && editor.cfg.incoming(edge.target).len() == 1
        && is_pure(editor.function, edge.target)
    {
        edge = onward.clone();
    }
    edge
}

/// The guard's edge toward the loop, if its other edge does what leaving the loop at once would.
fn needless_guard(editor: &mut Editor, info: &LoopInfo, simple: &SimpleLoop) -> Option<Incoming> {
    let function = &*editor.function;
    let guard =
        match (&function.blocks[simple.entry.from].exit, editor.cfg.incoming(simple.entry.from)) {
            (Exit::Branch(..), _) => simple.entry,
            (_, &[edge]) if is_pure(function, simple.entry.from) => edge,
            _ => return None,
        };
    let (Exit::Branch(outer, around), Exit::Branch(inner, ways)) =
        (&function.blocks[guard.from].exit, &function.blocks[simple.header].exit)
    else {
        return None;
    };
    let (outer, inner, leaves) = (
        *outer,
        *inner,
        ways.iter().position(|edge| !info.loops().contains(simple.header, edge.target))?,
    );
    let (skipped, left) = (
        destination(editor, around[1 - guard.slot].clone()),
        destination(editor, ways[leaves].clone()),
    );
    if skipped.target != left.target || !is_pure(function, simple.header) {
        return None;
    }
    let mut firsts: FxHashMap<Value, Value> =
        simple.variables.iter().map(|variable| (variable.value, variable.first)).collect();
    let at_first = info.substituted(editor, simple.header, inner, &mut firsts)?;
    let (at_first, leaves) = editor
        .unary(unkern_ir::Op::Not, at_first)
        .map_or((at_first, leaves), |opposite| (opposite, 1 - leaves));
    if !are_alike(editor, at_first, outer) || leaves == guard.slot {
        return None;
    }
    // A variable that starts undefined can start with what the guard passes.
    let mut starts: Vec<(Value, Value)> = Vec::new();
    for (&passed, &result) in skipped.args.iter().zip(&left.args) {
        let is_open = simple.variables.iter().any(|variable| {
            variable.value == result && editor.function.is_undefined(variable.first)
        });
        if is_open && starts.iter().all(|start| start.0 != result) {
            starts.push((result, passed));
        } else if !editor.function.is_undefined(passed)
            && info.substituted(editor, simple.header, result, &mut firsts)? != passed
        {
            return None;
        }
    }
    starts.into_iter().for_each(|(variable, first)| editor.pass(variable, 0, first));
    Some(guard)
}
