//! Turns a number that only says which way was taken into booleans, so that jumps can pass its tests.
//!
//! Clang leaves such a number where `break` or `continue` passes the end of a scope.

use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Function, Op, Type, Value};

use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::Node;

const MAX_DEPTH: u32 = 4;

pub(crate) fn test_flags_early(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let is_of_merge = |editor: &Editor, value| {
        editor.node(value).filter(|it| is_test(editor, *it) && editor.merge_block(it.a).is_some())
    };
    let mut uses = None;
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Eq | Op::Ult | Op::Slt)) {
        let Some(test) = is_of_merge(&editor, editor.result(inst)) else { continue };
        if !is_listed(&editor, test.a, MAX_DEPTH) {
            continue;
        }
        let uses = uses.get_or_insert_with(|| editor.context.uses(editor.function));
        if is_only_tested(&editor, uses, test.a) {
            editor.visit(inst);
            let outcome = outcome(&mut editor, test, test.a, &mut FxHashMap::default());
            editor.replace(editor.result(inst), outcome);
        }
    }
    editor.finish();
}

fn is_test(editor: &Editor, node: Node) -> bool {
    matches!(node.op, Op::Eq | Op::Ult | Op::Slt) && editor.bits(node.b).is_some()
}

/// Whether a value is one of some constants, and goes round no loop.
fn is_listed(editor: &Editor, value: Value, depth: u32) -> bool {
    unkern_ir::work::spend(1);
    let all =
        |values: &[Value]| depth > 0 && values.iter().all(|&it| is_listed(editor, it, depth - 1));
    match (editor.merge_block(value), editor.choice(value)) {
        (Some(block), _) => {
            !editor.cfg.loops().is_header(block) && all(&editor.on_edges(block, value))
        }
        (_, Some(choice)) => [choice.b, choice.c].iter().all(|&it| editor.bits(it).is_some()),
        _ => editor.bits(value).is_some(),
    }
}

fn is_only_tested(editor: &Editor, uses: &Uses, value: Value) -> bool {
    uses.of(value).iter().all(|&place| match place {
        Use::Operand(inst, _) => {
            let result = editor.function.insts[inst].results.first();
            result.and_then(|&it| editor.node(it)).is_some_and(|it| is_test(editor, it))
        }
        _ => false,
    })
}

fn outcome(
    editor: &mut Editor,
    test: Node,
    value: Value,
    done: &mut FxHashMap<Value, Value>,
) -> Value {
    let Some(block) = editor.merge_block(value) else { return test.with(editor, value, test.b) };
    if let Some(&known) = done.get(&value) {
        return known;
    }
    let param = editor.add_param(block, Type::BOOL);
    done.insert(value, param);
    for (edge, arg) in editor.on_edges(block, value).into_iter().enumerate() {
        let passed = recurse(|| outcome(editor, test, arg, done));
        editor.pass(param, edge, passed);
    }
    param
}
