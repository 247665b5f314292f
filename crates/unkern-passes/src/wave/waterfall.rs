//! Folds waterfall loops.
//!
//! To use a varying value where only a scalar will do, a wave reads it from its first active
//! lane, serves all lanes that hold the same, and repeats. Each lane is served with its own value.

use unkern_ir::work::recurse;
use unkern_ir::{Build, Emit, Function, Inst, Op, Value};

use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

pub(crate) fn fold_waterfalls(function: &mut Function, context: &mut Context) {
    let repeats = |block| function.blocks[block].exit.edges().iter().any(|it| it.target == block);
    let insts =
        function.blocks.iter().filter(|(block, _)| repeats(*block)).flat_map(|it| &it.1.insts);
    let reads: Vec<Inst> = insts
        .copied()
        .filter(|&inst| matches!(function.insts[inst].op, Op::ReadFirstLane))
        .collect();
    if reads.is_empty() {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    for inst in reads {
        let (_, args) = editor.visit(inst);
        let first = editor.result(inst);
        let own = editor.given(args[1], true, args[0]);
        let test = comparisons(&mut editor, &uses, first).into_iter().find_map(|(test, other)| {
            let given = editor.given(args[1], true, other);
            [own, args[0]].iter().any(|it| [other, given].contains(it)).then_some(test)
        });
        if test.is_some_and(|test| {
            only_serves_matching_lanes(&editor, &uses, first, test)
                && leaves_no_count(&editor, &uses, test)
        }) {
            editor.replace(first, args[0]);
        }
    }
    editor.finish();
}

/// Each test for equality that a value takes part in, alone or as a half, and what it meets there.
fn comparisons(editor: &mut Editor, uses: &Uses, value: Value) -> Vec<(Value, Value)> {
    let mut found = Vec::new();
    for &place in uses.of(value) {
        let Use::Operand(user, index) = place else { continue };
        match editor.visit(user) {
            (Op::Eq, args) => found.push((editor.result(user), args[1 - index])),
            (Op::Join, _) => {
                for (test, other) in recurse(|| comparisons(editor, uses, editor.result(user))) {
                    found.push((
                        test,
                        if index == 0 { editor.low(other) } else { editor.high(other) },
                    ));
                }
            }
            _ => {}
        }
    }
    found
}

fn implies(editor: &Editor, guard: Value, test: Value) -> bool {
    let both =
        editor.node(guard).filter(|n| n.op == Op::And || (n.op == Op::Masked && editor.is(n.c, 0)));
    guard == test
        || both.is_some_and(|n| {
            [n.a, n.b].into_iter().any(|part| recurse(|| implies(editor, part, test)))
        })
}

/// Whether a lane cannot tell how many rounds go by before and after its own.
fn leaves_no_count(editor: &Editor, uses: &Uses, test: Value) -> bool {
    let (function, home) = (&*editor.function, uses.home(editor.function, test));
    let data = &function.blocks[home];
    let acts_once = data.insts.iter().map(|&inst| &function.insts[inst]).all(|data| {
        !data.op.has_side_effects()
            || data.op.guard_index().is_none_or(|it| implies(editor, data.args[it], test))
    });
    let again = data.exit.edges().iter().filter(|it| it.target == home);
    let mut carried = again.flat_map(|edge| data.params.iter().zip(&edge.args));
    acts_once
        && carried.all(|(&param, &next)| {
            let served = |&value: &Value| {
                let node = editor.node(value).filter(|it| it.op == Op::Masked)?;
                implies(editor, node.a, test).then_some(node.c)
            };
            let is_overwritten = |place: &Use| matches!(*place, Use::Operand(inst, 2) if function.insts[inst].op == Op::Masked);
            editor.ty(param).is_bool()
                || std::iter::successors(Some(next), served).any(|it| it == param)
                || uses.of(param).iter().all(is_overwritten)
        })
}

/// Whether `first` has an effect only in lanes that pass `test`, and those lanes do not meet.
fn only_serves_matching_lanes(editor: &Editor, uses: &Uses, first: Value, test: Value) -> bool {
    let goes_on = |place| {
        let Use::Operand(user, index) = place else { return None };
        let data = &editor.function.insts[user];
        let guard =
            if (data.op, index) == (Op::Masked, 1) { Some(0) } else { data.op.guard_index() };
        let is_served = data.results.contains(&test)
            || guard.is_some_and(|guard| implies(editor, data.args[guard], test));
        (!data.op.is_convergent() && (is_served || data.op.is_pure())).then_some(!is_served)
    };
    if uses.spread(editor.function, [first], goes_on).is_none() {
        return false;
    }
    let home = uses.home(editor.function, first);
    editor.function.blocks[home].insts.iter().map(|&inst| &editor.function.insts[inst]).all(
        |data| {
            let counts_lanes = data.op == Op::Ballot && implies(editor, data.args[0], test);
            !counts_lanes
                && (!data.op.is_convergent()
                    || matches!(data.op, Op::ReadFirstLane | Op::AnyLane | Op::Ballot))
        },
    )
}
