//! Moves what some cases of a switch share to above all its tests, which then stand together.

use rustc_hash::FxHashSet;
use unkern_ir::cfg::Cfg;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Exit, Function, Op, Value};

/// Fewer tests are no switch.
const LEAST_TESTS: usize = 4;

/// The value that a condition compares with constants.
fn subject(function: &Function, condition: Value) -> Option<Value> {
    match function.producer(condition)? {
        (Op::Eq, &[subject, number]) => function.as_constant(number).map(|_| subject),
        (Op::Or, &[a, b]) => recurse(|| subject(function, b))
            .filter(|&it| recurse(|| subject(function, a)) == Some(it)),
        _ => None,
    }
}

/// What a block compares, and where it goes on if that is none of its cases.
fn test(function: &Function, block: Block) -> Option<(Value, Block)> {
    let Exit::Branch(condition, [_, rest]) = &function.blocks[block].exit else { return None };
    Some((subject(function, *condition)?, rest.target))
}

pub(crate) fn clear_tests(function: &mut Function) -> bool {
    let (cfg, mut is_taken) = (Cfg::new(function), cranelift_entity::EntitySet::new());
    let can_move =
        |op: Op| op.is_pure() && !matches!(op, Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem);
    let mut has_moved = false;
    for &head in &cfg.order {
        let Some((own, mut next)) = test(function, head).filter(|_| !is_taken.contains(head))
        else {
            continue;
        };
        let mut chain = Vec::new();
        while let Some((_, after)) = test(function, next).filter(|it| it.0 == own)
            && cfg.incoming(next).len() == 1
            && function.blocks[next].params.is_empty()
            && function.blocks[next].insts.iter().all(|&it| can_move(function.insts[it].op))
        {
            is_taken.insert(next);
            chain.push(std::mem::replace(&mut next, after));
        }
        // The tests stay, and so does what uses them.
        let mut staying = FxHashSet::default();
        for &block in chain.iter().filter(|_| chain.len() + 1 >= LEAST_TESTS) {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                let data = &function.insts[inst];
                let stays = subject(function, data.results[0]) == Some(own)
                    || data.args.iter().any(|it| staying.contains(it));
                has_moved |= !stays;
                staying.extend(data.results.iter().copied().filter(|_| stays));
                function.blocks[if stays { block } else { head }].insts.push(inst);
            }
        }
    }
    has_moved
}
