//! Rolls up a loop that was unrolled with a remainder.
//!
//! Of `n` iterations, one loop takes `n & ~3` in fours and another takes `n & 3` singly. The second can
//! take them all, if the first is skipped as it is for a small `n`. That this changes nothing is
//! proved in [`induction`](super::induction).

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::post_dominators;
use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Op, Requirement, Value};

use super::LoopInfo;
use super::induction::{Claim, Loop, Region};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::DROP_UNROLLED_LOOP;

pub(crate) fn drop_unrolled_loops(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let masks = editor
        .insts_of(|op| matches!(op, Op::And))
        .into_iter()
        .map(|(_, inst)| editor.result(inst));
    let masks: Vec<_> =
        masks.filter_map(|value| Some((value, editor.by_constant(Op::And, value)?))).collect();
    let mut splits = Vec::new();
    for &(bulk, (count, mask)) in
        masks.iter().filter(|(_, (_, mask))| (1..=4).contains(&mask.trailing_zeros()))
    {
        let (ty, low) = (editor.ty(count), (1 << mask.trailing_zeros()) - 1);
        let rest = editor.function.intern_constant(ty, low);
        let rest = editor.function.cse_lookup(
            unkern_ir::Key::of(Op::And, &[count, rest]),
            Op::And,
            ty,
            &[count, rest],
        );
        if let Some(rest) = rest.filter(|_| mask | low | ty.sign_bit() == ty.mask()) {
            splits.push(Split {
                count,
                bulk,
                rest: editor.result(rest),
                factor: low + 1,
                drops_sign: mask < ty.sign_bit(),
            });
        }
    }
    if splits.is_empty() || !editor.context.is_on(DROP_UNROLLED_LOOP) {
        return;
    }
    let uses = editor.context.uses(editor.function);
    let (mut plans, mut is_taken) = (Vec::new(), EntitySet::new());
    let (rejoins, info) = (post_dominators(editor.function, &editor.cfg), LoopInfo::new(&editor));
    // A compiler may step one loop's pointer past where the other's 32-bit index would overflow.
    let address_widths = if editor.function.kernel.is_some() { &[64, 32][..] } else { &[64] };
    for split in splits {
        if let Some(plan) = split.plan(&editor, &uses, &rejoins)
            && plan.region.blocks.iter().all(|block| !is_taken.contains(block))
            && let Some(bits) = address_widths
                .iter()
                .copied()
                .find(|&bits| split.holds(&editor, &info, &rejoins, &plan, bits))
        {
            if bits == 32 {
                editor.function.require(Requirement::SmallBuffers);
            }
            let Plan { skip, region, .. } = plan;
            region.blocks.iter().for_each(|block| _ = is_taken.insert(block));
            let is_positive = split.least_count(&editor, region.start) > Some(0);
            plans.push((split, skip, is_positive));
        }
    }
    for (split, (guard, slot), is_positive) in plans {
        let around = editor.function.blocks[guard].exit.edges()[slot].clone();
        editor.set_exit(guard, Exit::Jump(around));
        if is_positive {
            let (zero, never) = (editor.constant(editor.ty(split.rest), 0), editor.boolean(false));
            let has_no_iterations = editor.eq(split.rest, zero);
            editor.replace(has_no_iterations, never);
        }
        editor.replace(split.rest, split.count);
        editor.context.count(DROP_UNROLLED_LOOP);
    }
    editor.finish();
}

/// A number of iterations, as the two loops share it.
#[derive(Clone, Copy)]
struct Split {
    count: Value,
    bulk: Value,
    rest: Value,
    factor: Bits,
    /// Whether the unrolled loop ignores the count's top bit.
    drops_sign: bool,
}

struct Plan {
    /// The edge that skips the unrolled loop.
    skip: (Block, usize),
    /// The part of the function that would change.
    region: Region,
    /// Those of the unrolled loop and of the other.
    headers: [Block; 2],
}

type Rejoins = SecondaryMap<Block, Option<Block>>;

/// The blocks in which what is computed from a value ends up: in an effect, an exit or an edge.
fn destinations(editor: &Editor, uses: &Uses, value: Value) -> Vec<(Block, bool)> {
    let mut found = Vec::new();
    uses.spread(editor.function, [value], |place| {
        let is_pure =
            matches!(place, Use::Operand(it, _) if editor.function.insts[it].op.is_pure());
        found
            .extend((!is_pure).then(|| (uses.block_of(place), !matches!(place, Use::Operand(..)))));
        Some(is_pure)
    });
    found
}

impl Split {
    fn plan(&self, editor: &Editor, uses: &Uses, ends: &Rejoins) -> Option<Plan> {
        let (function, cfg, loops) = (&*editor.function, &editor.cfg, editor.cfg.loops());
        // The count steers a loop's exit, or is the first value of one of its variables.
        let loop_of = |value| {
            let entered = |&(block, _): &(Block, bool)| {
                let mut targets =
                    function.blocks[block].exit.edges().iter().map(|edge| edge.target);
                targets.find(|&target| loops.is_header(target))
            };
            destinations(editor, uses, value).iter().filter_map(entered).min_by_key(|&header| {
                (
                    cfg.rpo(header) < cfg.rpo(uses.home(function, self.count)),
                    std::cmp::Reverse(loops.depth(header)),
                )
            })
        };
        let (unrolled, single) = (loop_of(self.bulk)?, loop_of(self.rest)?);
        let above = std::iter::successors(cfg.immediate_dominator(unrolled), |&block| {
            cfg.immediate_dominator(block)
        });
        let guard =
            above.take(3).find(|&block| matches!(function.blocks[block].exit, Exit::Branch(..)))?;
        let enters = function.blocks[guard]
            .exit
            .edges()
            .iter()
            .position(|edge| cfg.dominates(edge.target, unrolled))?;
        let changed = destinations(editor, uses, self.rest);
        let start = changed.iter().fold(guard, |start, place| cfg.common_dominator(start, place.0));
        let last = cfg.rpo(unrolled).max(cfg.rpo(single));
        let is_past = |&block: &Block| {
            cfg.rpo(block) > last
                && !loops.contains(unrolled, block)
                && !loops.contains(single, block)
        };
        let end = std::iter::successors(ends[start], |&block| ends[block]).find(is_past);
        let (mut blocks, mut work) = (EntitySet::new(), vec![start]);
        while let Some(block) = work.pop() {
            for edge in
                function.blocks[block].exit.edges().iter().filter(|edge| Some(edge.target) != end)
            {
                (edge.target != start && cfg.dominates(start, edge.target)).then_some(())?;
                work.extend(blocks.insert(edge.target).then_some(edge.target));
            }
        }
        let is_inside = |&(block, is_at_end): &(Block, bool)| {
            blocks.contains(block) || (block == start && is_at_end)
        };
        let mut results = end.map_or(Vec::new(), |end| function.blocks[end].params.clone());
        for data in blocks.iter().map(|block| &function.blocks[block]) {
            let defined = data
                .params
                .iter()
                .chain(data.insts.iter().flat_map(|&inst| &function.insts[inst].results));
            results.extend(defined.filter(|&&value| {
                uses.of(value).iter().any(|&place| !blocks.contains(uses.block_of(place)))
            }));
        }
        let is_sound = unrolled != single
            && changed.iter().all(is_inside)
            && (!self.drops_sign || self.least_count(editor, start).is_some());
        let region = Region { start, end, blocks, results };
        is_sound.then_some(Plan { skip: (guard, 1 - enters), region, headers: [unrolled, single] })
    }

    /// A bound below which the count cannot be in a block, if it is known not to be negative.
    fn least_count(&self, editor: &Editor, block: Block) -> Option<Bits> {
        let ty = editor.ty(self.count);
        let above =
            std::iter::successors(Some(block), |&block| editor.cfg.immediate_dominator(block));
        let tested = above.take(32).find_map(|block| {
            let [edge] = editor.cfg.incoming(block) else { return None };
            let Exit::Branch(test, _) = editor.function.blocks[edge.from].exit else { return None };
            let (tested, bound) = editor.by_constant(Op::Slt, test)?;
            (edge.slot == 1 && tested == self.count && bound < ty.sign_bit()).then_some(bound)
        });
        tested.or((editor.possible(self.count) < ty.sign_bit()).then_some(0))
    }

    fn holds(
        &self,
        editor: &Editor,
        info: &LoopInfo,
        rejoins: &Rejoins,
        plan: &Plan,
        address_bits: u32,
    ) -> bool {
        let [Some(unrolled), Some(single)] = &plan.headers.map(|it| Loop::at(editor, it)) else {
            return false;
        };
        let (Self { count, rest, factor, .. }, Plan { skip, region, .. }) = (*self, plan);
        let is_signless = self.least_count(editor, region.start).is_some();
        let most = editor.possible(count) & editor.ty(count).mask() >> u32::from(is_signless);
        Claim {
            editor,
            info,
            rejoins,
            region,
            unrolled,
            single,
            skip: *skip,
            count,
            most,
            rest,
            factor,
            address_bits,
        }
        .holds()
    }
}
