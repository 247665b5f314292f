//! Puts each run of guarded ops behind a branch on its guard.

use unkern_ir::{Block, Edge, Exit, Function, Inst, Type, Value};

use crate::Context;
use crate::edit::{Definition, repair};

fn guard(function: &Function, inst: Inst) -> Option<Value> {
    let data = &function.insts[inst];
    Some(data.args[data.op.guard_index()?]).filter(|&guard| function.as_constant(guard) != Some(1))
}

pub(crate) fn branch_on_guards(function: &mut Function, context: &mut Context) {
    if !function.placed().any(|(_, inst)| guard(function, inst).is_some()) {
        return;
    }
    let mut definitions = Vec::new();
    for first in function.blocks.keys() {
        let mut insts = std::mem::take(&mut function.blocks[first].insts);
        insts.retain(|&inst| !function.insts[inst].op.is_pure());
        let runs: Vec<&[Inst]> =
            insts.chunk_by(|&a, &b| guard(function, a) == guard(function, b)).collect();
        let mut block = first;
        for run in runs {
            match guard(function, run[0]) {
                Some(condition) => {
                    block = branch_around(function, block, condition, run, &mut definitions)
                }
                None => function.blocks[block].insts.extend(run),
            }
        }
    }
    repair(function, context, &definitions);
}

/// Ends `block` with a branch to `run`, and gives the block in which both ways go on.
fn branch_around(
    function: &mut Function,
    block: Block,
    condition: Value,
    run: &[Inst],
    definitions: &mut Vec<Definition>,
) -> Block {
    let (body, after) = (function.add_block(), function.add_block());
    let branch = Exit::Branch(condition, [body, after].map(Edge::to));
    let origin = function.insts[run[0]].origin;
    function.blocks[after].exit = std::mem::replace(&mut function.blocks[block].exit, branch);
    function.blocks[after].exit_origin =
        std::mem::replace(&mut function.blocks[block].exit_origin, origin);
    function.blocks[body].exit = Exit::Jump(Edge::to(after));
    function.blocks[body].insts = run.to_vec();
    let always = function.intern_constant(Type::BOOL, 1);
    for &inst in run {
        let data = &mut function.insts[inst];
        data.args[data.op.guard_index().expect("it has a guard")] = always;
        for original in data.results.clone() {
            let skipped = function.intern_undefined(function.ty(original));
            definitions.push(Definition { block, original, value: skipped });
            definitions.push(Definition { block: body, original, value: original });
        }
    }
    after
}
