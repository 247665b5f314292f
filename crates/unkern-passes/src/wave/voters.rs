//! Brings every lane to a vote that it has a say in.

use rustc_hash::FxHashSet;
use unkern_ir::cfg::post_dominators;
use unkern_ir::{Op, Value};

use super::votes::Test;
use crate::analysis::uses::Uses;
use crate::edit::Editor;

/// The tests that would keep lanes away from a vote in which they have a say.
pub(super) fn around_votes(
    editor: &Editor,
    uses: &Uses,
    tests: &[Test],
    heard: &FxHashSet<Value>,
) -> Vec<Value> {
    let (function, cfg) = (&*editor.function, &editor.cfg);
    let rejoins = post_dominators(function, cfg);
    let is_entered_once = |block| {
        cfg.incoming(block).iter().filter(|it| !cfg.is_retreating(it.from, block)).count() == 1
    };
    let is_around = |outer: &Test, vote: &Test| {
        let [above, block] = [outer, vote].map(|it| uses.home(function, it.value));
        let mut ways = function.blocks[above].exit.edges().iter();
        ways.any(|it| {
            cfg.immediate_dominator(it.target) == Some(above)
                && cfg.dominates(it.target, block)
                && is_entered_once(it.target)
        }) && rejoins[above].is_none_or(|it| !cfg.dominates(it, block))
            && !implies(editor, vote.active, outer.active)
    };
    let votes: Vec<&Test> = tests.iter().filter(|it| heard.contains(&it.value)).collect();
    let around = tests.iter().filter(|outer| votes.iter().any(|vote| is_around(outer, vote)));
    around.map(|it| it.value).collect()
}

/// Whether only lanes with the `outer` bit have this one. Round a loop that holds by induction, so all
/// that `bit` is made of are taken to imply it, until shown not to.
pub(super) fn implies(editor: &Editor, bit: Value, outer: Value) -> bool {
    let parts = |bit: Value| match (editor.merge_block(bit), editor.node(bit)) {
        (Some(block), _) => Vec::from_iter(editor.on_edges(block, bit)),
        (_, Some(it)) if matches!(it.op, Op::And | Op::Or | Op::Xor) => vec![it.a, it.b],
        (_, Some(it)) if matches!(it.op, Op::Masked | Op::Select) => vec![it.a, it.b, it.c],
        _ => Vec::new(),
    };
    let (mut within, mut all, mut work) = (FxHashSet::default(), Vec::new(), vec![bit]);
    while let Some(bit) = work.pop() {
        let is_plain = bit == outer || editor.is(bit, 0) || editor.function.is_undefined(bit);
        if within.insert(bit) && !is_plain {
            all.push((bit, parts(bit)));
            work.extend(parts(bit));
        }
    }
    loop {
        let count = within.len();
        for (bit, parts) in all.iter().rev() {
            let has = |index: usize| within.contains(&parts[index]);
            let holds = match editor.node(*bit).map(|it| it.op) {
                Some(Op::And) => has(0) || has(1),
                Some(Op::Masked | Op::Select) => (has(0) || has(1)) && has(2),
                _ => !parts.is_empty() && (0..parts.len()).all(has),
            };
            if !holds {
                within.remove(bit);
            }
        }
        if within.len() == count {
            return within.contains(&bit);
        }
    }
}
