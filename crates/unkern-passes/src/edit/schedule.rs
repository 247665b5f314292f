//! Removes dead code, and gives each pure op its place: as late as its uses allow, but outside
//! the loops in which it does not vary.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::{Cfg, Loops};
use unkern_ir::ssa::{clear_unreachable, retain_params};
use unkern_ir::{Block, Def, Exit, Function, Inst, Op, Value};

/// `for_reading` leaves cheap ops inside their loops, where they need no name.
pub(crate) fn schedule(function: &mut Function, for_reading: bool) {
    let cfg = Cfg::new(function);
    clear_unreachable(function, &cfg);
    remove_dead(function, &cfg);

    // Until here the blocks hold only the ops that cannot move.
    let mut done = EntitySet::new();
    let mut floating = Vec::new();
    let mut home: SecondaryMap<Inst, Option<Block>> = SecondaryMap::new();
    let mut latest: SecondaryMap<Inst, Option<Block>> = SecondaryMap::new();
    let need_in = |latest: &mut SecondaryMap<Inst, Option<Block>>, value: Value, block: Block| {
        if let Some(inst) = function.inst_of(value) {
            latest[inst] =
                Some(latest[inst].map_or(block, |other| cfg.common_dominator(other, block)));
        }
    };
    for &block in &cfg.order {
        let data = &function.blocks[block];
        data.insts.iter().for_each(|&inst| home[inst] = Some(block));
        let uses = data.insts.iter().flat_map(|&inst| function.insts[inst].args.iter().copied());
        for value in uses.chain(data.exit.uses()) {
            need_in(&mut latest, value, block);
            operands_first(function, value, &mut floating, |inst| {
                function.insts[inst].op.is_pure() && done.insert(inst)
            });
        }
    }
    for &inst in &floating {
        let blocks = function.insts[inst].args.iter().filter_map(|&arg| match function.def(arg) {
            Def::Parameter(block) => Some(block),
            Def::Result(inst, _) => home[inst],
            Def::Constant(_) | Def::Undefined => None,
        });
        home[inst] = blocks.max_by_key(|&block| cfg.rank(block)).or(Some(function.entry()));
    }
    let loops = Loops::new(&cfg);
    for &inst in floating.iter().rev() {
        let mut block = latest[inst].expect("a live op has a use");
        let mut best = block;
        let is_costly = matches!(
            function.insts[inst].op,
            Op::Query { .. } | Op::Approximate { .. } | Op::Sqrt | Op::Fdiv
        );
        let is_division =
            matches!(function.insts[inst].op, Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem);
        let is_id = function.insts[inst].op == Op::Trunc
            && matches!(
                function.producer(function.insts[inst].args[0]),
                Some((Op::Query { .. }, _))
            );
        let is_in_header = loops.is_header(block)
            && function.blocks[block]
                .exit
                .uses()
                .all(|value| function.inst_of(value) != Some(inst))
            && function.blocks[block].insts.is_empty()
            && matches!(function.blocks[block].exit, Exit::Branch(..))
            && function.blocks[block].exit.edges().iter().all(|edge| edge.target != block);
        let leaves_loops = !is_division && (!for_reading || is_costly || is_id || is_in_header);
        while leaves_loops
            && Some(block) != home[inst]
            && loops.depth(best) > 0
            && let Some(above) = cfg.immediate_dominator(block)
        {
            block = above;
            if loops.depth(block) < loops.depth(best) {
                best = block;
            }
        }
        home[inst] = Some(best);
        function.insts[inst].args.iter().for_each(|&arg| need_in(&mut latest, arg, best));
    }

    let mut placed = EntitySet::new();
    let mut waiting: SecondaryMap<Block, Vec<Inst>> = SecondaryMap::new();
    floating.iter().for_each(|&inst| waiting[home[inst].expect("chosen above")].push(inst));
    for &block in &cfg.order {
        let mut order = Vec::new();
        let mut is_due = |inst| home[inst] == Some(block) && placed.insert(inst);
        for &inst in &function.blocks[block].insts {
            for &arg in &function.insts[inst].args {
                operands_first(function, arg, &mut order, &mut is_due);
            }
            is_due(inst);
            order.push(inst);
        }
        order.extend(waiting[block].iter().filter(|&&inst| is_due(inst)));
        function.blocks[block].insts = order;
    }
}

/// Appends the ops that compute `value`, as far as `enter` allows, each after its operands.
fn operands_first(
    function: &Function,
    value: Value,
    order: &mut Vec<Inst>,
    mut enter: impl FnMut(Inst) -> bool,
) {
    let Some(root) = function.inst_of(value).filter(|&inst| enter(inst)) else { return };
    let mut stack: smallvec::SmallVec<[(Inst, usize); 16]> = smallvec::smallvec![(root, 0)];
    while let Some((inst, next)) = stack.last_mut() {
        let Some(&arg) = function.insts[*inst].args.get(*next) else {
            order.push(*inst);
            stack.pop();
            continue;
        };
        *next += 1;
        stack.extend(function.inst_of(arg).filter(|&inst| enter(inst)).map(|inst| (inst, 0)));
    }
}

/// Keeps in the blocks only the live ops that are not pure, and only the live parameters.
fn remove_dead(function: &mut Function, cfg: &Cfg) {
    let mut positions = SecondaryMap::new();
    let mut work = Vec::new();
    for &block in &cfg.order {
        let data = &function.blocks[block];
        data.params.iter().enumerate().for_each(|(index, &param)| positions[param] = index as u32);
        work.extend(data.exit.operands());
        let insts = data.insts.iter().map(|&inst| &function.insts[inst]);
        work.extend(insts.filter(|inst| inst.op.has_side_effects()).flat_map(|inst| &inst.args));
    }
    let mut live = EntitySet::new();
    while let Some(value) = work.pop() {
        match function.def(value) {
            _ if !live.insert(value) => {}
            Def::Result(inst, _) => work.extend(&function.insts[inst].args),
            Def::Parameter(block) => {
                work.extend(
                    cfg.incoming(block)
                        .iter()
                        .map(|edge| edge.args(function)[positions[value] as usize]),
                );
            }
            Def::Constant(_) | Def::Undefined => {}
        }
    }
    for &block in &cfg.order {
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        insts.retain(|&inst| {
            let data = &function.insts[inst];
            !data.op.is_pure()
                && (data.op.has_side_effects()
                    || data.results.iter().any(|&result| live.contains(result)))
        });
        function.blocks[block].insts = insts;
    }
    retain_params(function, cfg, |param| live.contains(param));
}
