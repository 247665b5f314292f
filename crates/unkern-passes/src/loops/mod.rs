//! Gives loops back the shape that their source had: one counter, tested at the top.

pub(crate) mod counters;
pub(crate) mod guards;
mod induction;
pub(crate) mod partial;
pub(crate) mod remainder;
pub(crate) mod steps;
pub(crate) mod unrotate;

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::cfg::{Cfg, Incoming, Loops};
use unkern_ir::work::recurse;
use unkern_ir::{Block, Def, Function, Inst, Op, Value, Values};

use crate::edit::Editor;

pub(crate) fn has_loop(function: &Function) -> bool {
    let cfg = function.current_cfg();
    let repeats =
        |&block: &Block| cfg.incoming(block).iter().any(|it| cfg.dominates(block, it.from));
    cfg.order.iter().any(repeats)
}

/// A loop with one way in and one way round.
struct SimpleLoop {
    header: Block,
    entry: Incoming,
    latch: Incoming,
    variables: Vec<Carried>,
}

/// A parameter of a loop's header.
#[derive(Clone, Copy)]
struct Carried {
    value: Value,
    first: Value,
    next: Value,
}

/// The loops of a function, and where each value is computed.
struct LoopInfo {
    cfg: Arc<Cfg>,
    homes: SecondaryMap<Inst, Block>,
    simple_loops: Vec<SimpleLoop>,
    /// The RPO number of the last block on whose parameters or effects each value depends.
    earliest: SecondaryMap<Value, u32>,
}

impl LoopInfo {
    fn new(editor: &Editor) -> Self {
        let (function, cfg) = (&*editor.function, &editor.cfg);
        let loops = cfg.loops();
        let simple = |&header: &Block| {
            let &[entry, latch] = cfg.incoming(header) else { return None };
            let params = function.blocks[header].params.iter().enumerate();
            let variables = params.map(|(index, &value)| Carried {
                value,
                first: entry.args(function)[index],
                next: latch.args(function)[index],
            });
            loops.is_header(header).then(|| SimpleLoop {
                header,
                entry,
                latch,
                variables: variables.collect(),
            })
        };
        let mut earliest: SecondaryMap<Value, u32> = function.per_value();
        let mut homes = SecondaryMap::with_default(function.entry());
        homes.resize(function.insts.len());
        for (rpo, &block) in (0..).zip(&cfg.order) {
            function.blocks[block].params.iter().for_each(|&param| earliest[param] = rpo);
            for &inst in &function.blocks[block].insts {
                let data = &function.insts[inst];
                let latest = data.args.iter().fold(0, |latest, &arg| earliest[arg].max(latest));
                let own = if data.op.is_pure() { latest } else { rpo };
                data.results.iter().for_each(|&result| earliest[result] = own);
                homes[inst] = block;
            }
        }
        let simple_loops = cfg.order.iter().filter_map(simple).collect();
        Self { cfg: cfg.clone(), homes, simple_loops, earliest }
    }

    fn loops(&self) -> &Loops {
        self.cfg.loops()
    }

    fn earliest(&self, value: Value) -> Block {
        self.cfg.order[self.earliest[value] as usize]
    }

    /// The block that defines a value that is no constant.
    fn home(&self, function: &Function, value: Value) -> Block {
        function.inst_of(value).map_or_else(|| self.earliest(value), |inst| self.homes[inst])
    }

    /// Whether a value that the function already had is the same on each iteration of a loop.
    fn is_invariant(&self, header: Block, value: Value) -> bool {
        !self.loops().contains(header, self.earliest(value))
    }

    /// What a loop adds to a variable on each iteration.
    fn step(&self, editor: &Editor, header: Block, variable: Carried) -> Option<Value> {
        let sum =
            editor.node(variable.next).filter(|node| matches!(node.op, Op::Add | Op::PtrAdd))?;
        let (_, step) = sum.both_ways().into_iter().find(|pair| pair.0 == variable.value)?;
        self.is_invariant(header, step).then_some(step)
    }

    /// Builds a value again with others in place of some. `None` if it then still depends on the loop.
    fn substituted(
        &self,
        editor: &mut Editor,
        header: Block,
        value: Value,
        known: &mut FxHashMap<Value, Value>,
    ) -> Option<Value> {
        if let Some(found) =
            known.get(&value).copied().or(self.is_invariant(header, value).then_some(value))
        {
            return Some(found);
        }
        let Def::Result(inst, index) = editor.function.def(value) else { return None };
        let data = Some(editor.function.insts[inst].clone()).filter(|data| data.op.is_pure())?;
        let args = data
            .args
            .iter()
            .map(|&arg| recurse(|| self.substituted(editor, header, arg, known)))
            .collect::<Option<Values>>()?;
        // The rules may take an undefined operand for any number, which proves nothing of the real one.
        let is_open =
            |(&new, old): (&Value, &Value)| new != *old && editor.function.is_undefined(new);
        (!args.iter().zip(&data.args).any(is_open)).then_some(())?;
        let rebuilt = editor.rebuild(inst, &args)[index as usize];
        known.insert(value, rebuilt);
        Some(rebuilt)
    }
}
