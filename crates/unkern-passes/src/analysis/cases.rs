//! What values can be, whichever way they are chosen or merged.

use rustc_hash::FxHashSet;
use unkern_ir::{Emit, Function, Op, Value};

use crate::edit::Editor;
use crate::recover::insts;

const MAX_CASES: usize = 16;
const MAX_PAIRS: usize = 1 << 14;

/// Each value that a `select` or a merge may give, with that result.
pub(crate) fn alternatives(function: &Function) -> impl Iterator<Item = (Value, Value)> {
    let selects = insts(function).filter(|it| it.op == Op::Select);
    let selects = selects.flat_map(|it| it.args[1..].iter().map(|&arg| (arg, it.results[0])));
    let edges = function.blocks.values().flat_map(|it| it.exit.edges());
    selects.chain(edges.flat_map(|it| {
        it.args.iter().copied().zip(function.blocks[it.target].params.iter().copied())
    }))
}

/// Two values at one moment. `None` is any value.
pub(crate) type Pair = [Option<Value>; 2];

/// All that two values can be together, if that is a few cases.
pub(crate) fn cases(editor: &mut Editor, start: Pair) -> Option<Vec<Pair>> {
    let (mut found, mut seen, mut work) = (Vec::new(), FxHashSet::default(), vec![start]);
    while let Some(pair) = work.pop() {
        unkern_ir::work::spend(1);
        let pair = pair.map(|value| match value? {
            it if editor.function.is_undefined(it) => Some(editor.constant(editor.ty(it), 0)),
            it if editor.merge_block(it).is_some() || editor.is_choice(it) => value,
            it => editor.bits(it).and(value),
        });
        (pair != [None; 2] && seen.len() < MAX_PAIRS).then_some(())?;
        if !seen.insert(pair) {
            continue;
        }
        let values = || pair.into_iter().flatten();
        // Both dominate their use. So the earlier one stays the same since the later one's merge.
        let latest = values().filter_map(|it| editor.merge_block(it));
        if let Some(condition) = values().find_map(|it| editor.choice(it)).map(|it| it.a) {
            let side = |value, is_taken| {
                let choice = editor.choice(value).filter(|it| it.a == condition);
                choice.map_or(value, |it| if is_taken { it.b } else { it.c })
            };
            work.extend([true, false].map(|is_taken| pair.map(|it| Some(side(it?, is_taken)))));
        } else if let Some(block) = latest.max_by_key(|&it| editor.cfg.rpo(it)) {
            let passed = pair.map(|it| it.map(|it| editor.on_edges(block, it)));
            let edges = 0..editor.cfg.incoming(block).len();
            work.extend(edges.map(|edge| passed.each_ref().map(|it| Some(it.as_ref()?[edge]))));
        } else {
            found.push(pair);
        }
    }
    (1..=MAX_CASES).contains(&found.len()).then_some(found)
}
