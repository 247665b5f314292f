//! Turns the code that sends a message to the [host](unkern_ir::host_call) into a record in the
//! `printf` buffer, which later becomes a call.
//!
//! That code is long, but if its strings are constant, every wave takes one way through it: the host
//! answers at once, and no other wave is in the way. A [`Model`] of the wave finds that way. Its ops
//! are copied into one block, without the accesses to the host's memory, and take its place.
//!
//! Where a condition chooses a string, each case has a way and a record of its own. They must agree in
//! all their other effects and in what crosses lanes, and a value in which they differ is one that source cannot have.

mod copier;
mod model;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::host_call::{self, Call};
use unkern_ir::printf::{BUFFER, HEADER_BYTES};
use unkern_ir::{
    Appender, AtomicOp, Block, Build, Edge, Emit, Exit, Function, Op, Origin, Space, Type, Value,
    Values, work,
};

use crate::Context;
use crate::analysis::divergence::Among;
use crate::edit::{Definition, repair, simplify};
use copier::Copier;
use model::{Case, Model, Outcome};

/// The most ops on the way of one message. One packet takes about 300.
const MAX_OPS: usize = 1 << 17;
/// The most blocks before the first access to the host's memory, and after the last.
const MAX_IDLE_BLOCKS: usize = 12;
const MAX_CASES: usize = 8;

pub(crate) fn fold_host_calls(function: &mut Function, context: &mut Context) {
    if !function.kernel.as_ref().is_some_and(host_call::is_used_by) {
        return;
    }
    // A wave starts by choosing its first active lane to speak for it.
    let mut tried = FxHashSet::default();
    loop {
        let (cfg, insts) = (function.cfg(), &function.insts);
        let starts = cfg.order.iter().filter_map(|&block| {
            let last =
                function.blocks[block].insts.iter().rfind(|&&it| insts[it].op == Op::ReadFirstLane);
            Some((block, insts[*last?].args[1]))
        });
        let Some((start, active)) = { starts }.find(|&it| tried.insert(it)) else { return };
        work::spend(function.inst_count() / 8);
        if let Some(way) = Way::find(function, context, start, active) {
            way.take_over(function, context, start);
            tried.clear();
        }
    }
}

/// The ops that a wave runs for one message.
struct Way {
    /// It has their copies.
    block: Block,
    /// The last copy of each value that is defined along it.
    copies: FxHashMap<Value, Value>,
    passed: FxHashSet<Block>,
    onward: Edge,
}

impl Way {
    fn find(
        function: &mut Function,
        context: &mut Context,
        start: Block,
        active: Value,
    ) -> Option<Self> {
        let module = context.module.clone();
        let fresh = Model::new(function, context, &module, start, active);
        let model_of = |case: &Case| fresh.assuming(case);
        let (mut pending, mut cases) = (vec![Case::new()], Vec::new());
        while let Some(case) = pending.pop() {
            let (mut model, mut copier) = (model_of(&case), Copier::new(function));
            match Self::follow(function, context, &mut model, &mut copier, start, active) {
                Some(way) if case.is_empty() => return Some(way),
                Some(_) => cases.push(case),
                None => {
                    let open =
                        model.open.filter(|_| cases.len() + pending.len() + 2 <= MAX_CASES)?;
                    pending.extend([false, true].map(|it| [&case[..], &[(open, it)]].concat()));
                }
            }
        }
        let (mut copier, mut all) = (Copier::new(function), None::<Self>);
        context.invalidate();
        let divergence = context.divergence(function, Among::Wave);
        let (may_mix, mut crossings) =
            (cases.iter().flatten().any(|it| !divergence.is_uniform(it.0)), None);
        for case in &cases {
            let mut model = model_of(case);
            let way = Self::follow(function, context, &mut model, &mut copier, start, active)?;
            model.crossings.retain(|_, it| !it.is_empty());
            let first = crossings.get_or_insert_with(|| model.crossings.clone());
            (!may_mix || *first == model.crossings).then_some(())?;
            copier.end_case()?;
            all = Some(match all {
                Some(first) => first.agreeing(function, &way)?,
                None => way,
            });
        }
        all
    }

    /// Keeps the values that are the same on another way.
    fn agreeing(mut self, function: &mut Function, other: &Self) -> Option<Self> {
        (self.onward.target == other.onward.target).then_some(())?;
        // A pure op is computed again from its operands.
        self.copies.retain(|&it, _| function.producer(it).is_none_or(|(op, _)| !op.is_pure()));
        let code = &mut Appender { function, block: self.block, origin: Origin::Unknown };
        let mut copies = Vec::from_iter(&mut self.copies);
        copies.sort_unstable_by_key(|it| *it.0);
        let copies = copies.into_iter().map(|(original, own)| (own, other.copies.get(original)));
        for (own, others) in
            copies.chain(self.onward.args.iter_mut().zip(other.onward.args.iter().map(Some)))
        {
            if others != Some(own) {
                *own = copier::by_case(code, code.function.ty(*own))?;
            }
        }
        Some(self)
    }

    fn follow(
        function: &mut Function,
        context: &mut Context,
        model: &mut Model,
        copier: &mut Copier,
        start: Block,
        active: Value,
    ) -> Option<Self> {
        let (block, onward) = (copier.block, Edge::to(start));
        let mut way =
            Self { block, copies: FxHashMap::default(), passed: FxHashSet::default(), onward };
        // What `start` computes is copied too, and the original goes.
        let is_copied =
            function.inst_of(active).is_some_and(|it| function.blocks[start].insts.contains(&it));
        let mut conditions =
            FxHashMap::from_iter((!is_copied).then_some(([Some(1), Some(1), Some(0)], active)));
        let (mut idle_blocks, mut is_sent, mut is_done) = (0, false, false);
        loop {
            let data = function.blocks[way.onward.target].clone();
            way.passed.insert(way.onward.target);
            work::spend(data.insts.len() + 1);
            idle_blocks += 1;
            model.steering = data.exit.operands().first().copied();
            for &inst in &data.insts {
                let data = function.insts[inst].clone();
                let args = Values::from_iter(data.args.iter().map(|&it| way.copy_of(it)));
                let (outcome, types) =
                    (model.step(function, &data, &args)?, function.types(&data.results));
                let code = &mut Appender { function, block, origin: data.origin };
                let results = match outcome {
                    Outcome::Stays => {
                        copier.copy(code, model, (inst, &data), &args, &mut conditions)?
                    }
                    Outcome::Goes(result) => {
                        idle_blocks = 0;
                        types.iter().map(|&ty| result.value(code, ty)).collect()
                    }
                    Outcome::Sends(message) => {
                        (!std::mem::replace(&mut is_sent, true)).then_some(())?;
                        let mut guard = way.copy_of(active);
                        for &(condition, holds) in &model.case {
                            let condition = way.copy_of(condition);
                            let wanted = if holds { condition } else { code.not(condition) };
                            guard = code.and(guard, wanted);
                        }
                        add_record(code, context, &message, guard)?;
                        types.iter().map(|&ty| code.undefined(ty)).collect()
                    }
                };
                way.define(model, &data.results, &results)?;
                is_done |= is_sent && model.has_returned_packet();
            }
            let edge = model.edge_taken(function, &data.exit)?;
            (edge.target != start && function.blocks[block].insts.len() < MAX_OPS).then_some(())?;
            let args = Vec::from_iter(edge.args.iter().map(|&it| way.copy_of(it)));
            way.onward = Edge { target: edge.target, args };
            let params = function.blocks[edge.target].params.clone();
            model.pass(function, &params, &edge.args);
            if is_done
                && (idle_blocks >= MAX_IDLE_BLOCKS || !is_only_a_test(function, model, edge.target))
            {
                return Some(way);
            }
            (idle_blocks < MAX_IDLE_BLOCKS || model.has_begun()).then_some(())?;
            way.define(model, &params, &way.onward.args.clone())?;
        }
    }

    /// `None` if a condition that the case is about gets a second value.
    fn define(&mut self, model: &Model, originals: &[Value], copies: &[Value]) -> Option<()> {
        originals.iter().zip(copies).try_for_each(|(&original, &copy)| {
            let is_new = self.copies.insert(original, copy).is_none();
            (is_new || model.case.iter().all(|it| it.0 != original)).then_some(())
        })
    }

    fn copy_of(&self, value: Value) -> Value {
        self.copies.get(&value).copied().unwrap_or(value)
    }

    fn take_over(self, function: &mut Function, context: &mut Context, start: Block) {
        work::grant(function.blocks[self.block].insts.len(), work::PER_OP);
        let (after, mut definitions) = (function.add_block(), Vec::new());
        for &block in &self.passed {
            let data = &function.blocks[block];
            let effects =
                data.insts.iter().map(|&it| &function.insts[it]).filter(|it| !it.op.is_pure());
            for &original in effects.flat_map(|it| &it.results).chain(&data.params) {
                let Some(&value) = self.copies.get(&original) else { continue };
                definitions.push(Definition { block: after, original, value });
                definitions.extend((block != start).then_some(Definition {
                    block,
                    original,
                    value: original,
                }));
            }
        }
        let insts = &function.insts;
        function.blocks[start].insts.retain(|&it| insts[it].op.is_pure());
        function.blocks[start].exit = Exit::Jump(Edge::to(self.block));
        function.blocks[self.block].exit = Exit::Jump(Edge::to(after));
        function.blocks[after].exit = Exit::Jump(self.onward);
        definitions.sort_by_key(|it| (it.block, it.original));
        function.cse_clear();
        context.invalidate();
        repair(function, context, &definitions);
        // No rule has seen the copies yet.
        function.cse_clear();
        simplify(function, context);
    }
}

/// Whether a block may still be a part of the test that the packet has gone back to its list, and
/// the model can tell where it leads.
fn is_only_a_test(function: &mut Function, model: &Model, block: Block) -> bool {
    let (data, mut model) = (function.blocks[block].clone(), model.clone());
    let is_quiet = data.insts.iter().all(|&inst| {
        let data = function.insts[inst].clone();
        let is_private =
            data.args.first().is_some_and(|&it| function.ty(it).space() == Some(Space::Private));
        (data.op.is_pure()
            || is_private
            || matches!(data.op, Op::Fence { .. } | Op::AnyLane | Op::Ballot | Op::Mark))
            && model.step(function, &data, &data.args).is_some()
    });
    let edge = model.edge_taken(function, &data.exit).filter(|_| is_quiet);
    edge.is_some_and(|it| !function.cfg().is_retreating(block, it.target))
}

/// `message` has each dword, and its bits if the model knows them.
fn add_record(
    code: &mut Appender,
    context: &mut Context,
    message: &[(Option<Value>, Option<u32>)],
    active: Value,
) -> Option<()> {
    let message = message.get(2..)?;
    let call = Call::of(&Vec::from_iter(message.iter().map(|it| it.1)))?;
    let word = |&at: &usize| message[at].1.map(|bits| code.word(bits)).or(message[at].0);
    let mut words = call.places.iter().map(word).collect::<Option<Vec<Value>>>()?;
    words.insert(0, code.word(call.enter(Arc::make_mut(&mut context.module))?));
    let (pointer, start) =
        (context.pointers.pointer(Space::Global), code.constant(Type::I64, BUFFER.into()));
    let (header, size) = (code.int_to_ptr(pointer, start), code.word(4 * words.len() as u32));
    let used = code.atomic_with(AtomicOp::Add, header, size, active);
    let used = code.zext(Type::I64, used);
    for (address, word) in (BUFFER + u64::from(HEADER_BYTES)..).step_by(4).zip(words) {
        let address = code.constant(Type::I64, address.into());
        let address = code.add(used, address);
        let place = code.int_to_ptr(pointer, address);
        code.store_with(false, place, word, active);
    }
    Some(())
}
