//! Turns a choice into a block parameter, where the edge by which the block was entered decides it.
//!
//! `if (c) t = load(); x = c ? t + 1 : old` becomes `x = old; if (c) x = load() + 1`.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Def, Function, Op, Value, Values};

use crate::Context;
use crate::analysis::bdd::Formula;
use crate::analysis::facts::Facts;
use crate::edit::Editor;

/// The first place where a value can be computed: a block's RPO number, and whether that is after its start.
type Earliest = SecondaryMap<Value, (usize, bool)>;

pub(crate) fn merge_choices(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let earliest = earliest(&editor);
    let is_merge = |block: Block| {
        let edges = editor.cfg.incoming(block);
        edges.len() > 1 && edges.iter().all(|edge| !editor.cfg.is_retreating(edge.from, block))
    };
    let choices = editor.insts_of(|op| matches!(op, Op::Select)).into_iter();
    let choices: Vec<(Value, Block)> = choices
        .map(|(_, inst)| editor.result(inst))
        .filter_map(|value| {
            Some((value, editor.cfg.order[earliest[value].0]))
                .filter(|&(_, block)| !earliest[value].1 && is_merge(block))
        })
        .collect();
    let Some(facts) =
        (!choices.is_empty()).then(|| editor.context.facts(editor.function)).flatten()
    else {
        return;
    };
    let facts = &mut *facts.borrow_mut();
    for (value, block) in choices {
        let condition = editor.choice(value).expect("a select").a;
        let mut sides = Vec::new();
        for (index, &edge) in editor.cfg.incoming(block).iter().enumerate() {
            let leaving = facts.on_edge(editor.function, edge, facts.on_entry(edge.from));
            let fact = facts.cross(editor.function, &editor.cfg, edge, leaving);
            sides.push(Side {
                block,
                index,
                fact,
                earliest: &earliest,
                done: FxHashMap::default(),
            });
        }
        if sides.iter().all(|side| facts.decide(editor.function, side.fact, condition).is_some()) {
            let param = editor.add_param(block, editor.ty(value));
            for mut side in sides {
                let passed = side.value(&mut editor, facts, value);
                editor.pass(param, side.index, passed);
            }
            editor.replace(value, param);
        }
    }
    editor.finish();
}

fn earliest(editor: &Editor) -> Earliest {
    let mut earliest: Earliest = editor.function.per_value();
    for (rpo, &block) in editor.cfg.order.iter().enumerate() {
        let data = &editor.function.blocks[block];
        data.params.iter().for_each(|&param| earliest[param] = (rpo, false));
        for inst in data.insts.iter().map(|&inst| &editor.function.insts[inst]) {
            let latest_operand =
                inst.args.iter().map(|&arg| earliest[arg]).max().unwrap_or_default();
            let place = if inst.op.is_pure() { latest_operand } else { (rpo, true) };
            inst.results.iter().for_each(|&result| earliest[result] = place);
        }
    }
    earliest
}

/// One edge into a merge.
struct Side<'a> {
    block: Block,
    index: usize,
    fact: Formula,
    earliest: &'a Earliest,
    done: FxHashMap<Value, Value>,
}

impl Side<'_> {
    /// What a value will be if the block is entered by this edge.
    fn value(&mut self, editor: &mut Editor, facts: &mut Facts, value: Value) -> Value {
        if self.earliest[value].0 != editor.cfg.rpo(self.block) {
            return value;
        }
        let Def::Result(inst, index) = editor.function.def(value) else {
            return editor.on_edges(self.block, value)[self.index];
        };
        if let Some(&known) = self.done.get(&value) {
            return known;
        }
        let (op, args) = editor.visit(inst);
        let decided =
            (op == Op::Select).then(|| facts.decide(editor.function, self.fact, args[0])).flatten();
        let result = match decided {
            Some(truth) => recurse(|| self.value(editor, facts, args[if truth { 1 } else { 2 }])),
            None => {
                let args: Values =
                    args.iter().map(|&arg| recurse(|| self.value(editor, facts, arg))).collect();
                editor.rebuild(inst, &args)[index as usize]
            }
        };
        self.done.insert(value, result);
        result
    }
}
