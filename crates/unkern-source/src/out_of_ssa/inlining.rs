//! Chooses the instructions that are written where their results are used.
//!
//! A pure op gives the same value anywhere, so it moves to its only use in its block, and a very
//! cheap one to all its uses. A load moves to its only use if no effect stands between.

use cranelift_entity::EntitySet;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Effects, Exit, Function, Inst, Op, Value, work};

/// The most ops in one expression, not counting extensions and indexing.
const MAX_WEIGHT: u32 = 14;
/// The longest chain of any ops in one expression. This bounds the recursion of all that follows.
const MAX_DEPTH: u32 = 48;

#[derive(Clone, Copy, Default)]
struct UseSummary {
    count: u32,
    /// The block of the last use seen, and how many effects come before it there.
    place: Option<(Block, u32)>,
    escapes: bool,
    /// Whether some use is not as an index.
    is_number: bool,
    /// Whether it is the next value of a counter, which the head of a `for` can say.
    is_step: bool,
}

pub fn choose_inlined(
    function: &Function,
    cfg: &Cfg,
    is_short: &dyn Fn(Value) -> bool,
) -> EntitySet<Inst> {
    let mut inlined = EntitySet::with_capacity(function.insts.len());
    let mut usages = function.per_value::<UseSummary>();
    for &block in cfg.order.iter().rev() {
        let data = &function.blocks[block];
        let has_effect = |inst: Inst| function.insts[inst].op.info().effects > Effects::Read;
        let mut effects = data.insts.iter().filter(|&&inst| has_effect(inst)).count() as u32;
        // What a loop passes round is assigned before its test, so that it can be `do ... while`.
        let tests_loop = matches!(data.exit, Exit::Branch(..))
            && data.exit.edges().iter().any(|edge| cfg.is_retreating(block, edge.target));
        let operands = data.exit.operands().len();
        for (index, value) in data.exit.uses().enumerate() {
            let usage = &mut usages[value];
            *usage = UseSummary {
                count: usage.count + 1 + u32::from(tests_loop && index >= operands),
                place: Some((block, effects)),
                escapes: true,
                is_number: true,
                is_step: is_step(function, cfg, block, value),
            };
        }
        for &inst in data.insts.iter().rev() {
            effects -= u32::from(has_effect(inst));
            let data = &function.insts[inst];
            let usage = if let [result] = data.results[..] {
                usages[result]
            } else {
                UseSummary::default()
            };
            let is_near = usage.count == 1 && usage.place.is_some_and(|place| place.0 == block);
            let inlines = match data.op {
                Op::Allocate { .. } => {
                    // It runs once and has a known size, so it can be a declaration.
                    function.as_constant(data.args[0]).is_some()
                        && (block == function.entry() || function.kernel.is_some())
                }
                Op::Load { volatile: false } | Op::BufferLoad => {
                    usage.count == 1 && usage.place == Some((block, effects))
                }
                Op::ReadImage { .. } | Op::SampleImage { .. } => {
                    let is_plain = data.args.last().and_then(|&it| function.as_constant(it));
                    usage.count == 1 && usage.place == Some((block, effects)) && is_plain == Some(1)
                }
                op => {
                    op.is_pure()
                        && (is_near
                            || (usage.count > 0 && is_short(data.results[0]))
                            || (usage.is_step && usage.count == 2)
                            || (usage.count > 0
                                && !usage.is_number
                                && is_neighbour(function, inst))
                            || (usage.count > 0 && is_free(function, inst, !usage.escapes)))
                }
            };
            let (count, place) =
                if inlines { (usage.count, usage.place) } else { (1, Some((block, effects))) };
            if inlines {
                inlined.insert(inst);
            }
            let addresses = matches!(
                data.op,
                Op::Load { .. }
                    | Op::Store { .. }
                    | Op::Atomic { .. }
                    | Op::CompareSwap
                    | Op::PtrAdd
                    | Op::PtrIndex { .. }
            );
            let is_widened = matches!(data.op, Op::Zext | Op::Sext) && !usage.is_number;
            for (index, &arg) in data.args.iter().enumerate() {
                let is_index = match data.op {
                    Op::PtrIndex { .. } | Op::PtrAdd => index == 1,
                    Op::BufferLoad | Op::BufferStore => index == data.args.len() - 2,
                    _ => is_widened,
                };
                let is_place = data.op.image_access().is_some() && index == data.op.handle_count();
                let usage = &mut usages[arg];
                *usage = UseSummary {
                    count: usage.count.saturating_add(count),
                    place,
                    escapes: usage.escapes || !is_place && (!addresses || index > 0),
                    is_number: usage.is_number || !is_index,
                    is_step: usage.is_step,
                };
            }
        }
    }
    limit_size(function, cfg, &mut inlined);
    inlined
}

/// Names the heaviest parts of an expression that is too long to take in.
fn limit_size(function: &Function, cfg: &Cfg, inlined: &mut EntitySet<Inst>) {
    let (mut weights, mut depths) = (function.per_inst::<u32>(), function.per_inst::<u32>());
    let mut named = Vec::new();
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        let data = &function.insts[inst];
        let operands = data.args.iter().filter_map(|&arg| function.inst_of(arg));
        let parts = operands.filter(|&it| inlined.contains(it));
        let own = u32::from(!matches!(data.op, Op::Zext | Op::Sext | Op::PtrIndex { .. }));
        loop {
            let add =
                |(weight, depth): (u32, u32), it| (weight + weights[it], depth.max(depths[it] + 1));
            (weights[inst], depths[inst]) = parts.clone().fold((own, 1), add);
            if weights[inst] <= MAX_WEIGHT {
                break;
            }
            work::spend(data.args.len());
            let heaviest =
                parts.clone().max_by_key(|&it| weights[it]).expect("the weight has parts");
            (weights[heaviest], depths[heaviest]) = (0, 0);
            named.push(heaviest);
        }
        if depths[inst] == MAX_DEPTH {
            depths[inst] = 0;
            named.push(inst);
        }
    }
    named.into_iter().for_each(|inst| _ = inlined.remove(inst));
}

/// Whether an op costs so little text that repeating it beats naming it.
fn is_free(function: &Function, inst: Inst, only_addresses: bool) -> bool {
    let data = &function.insts[inst];
    match data.op {
        Op::Zext
        | Op::Sext
        | Op::Not
        | Op::Fneg
        | Op::Extract { .. }
        | Op::Segment
        | Op::SegmentPart { .. }
        | Op::FunctionAddress { .. }
        | Op::ByValue { .. }
        | Op::Member { .. }
        | Op::GlobalAddress { .. } => true,
        Op::IntToPtr | Op::Trunc if is_function(function, data.args[0]) => true,
        Op::Bitcast => function.ty(data.args[0]).bits() > 16,
        Op::Vector
            if data
                .args
                .iter()
                .all(|&it| it == data.args[0] && function.as_constant(it).is_some()) =>
        {
            true
        }
        Op::PtrAdd | Op::PtrIndex { .. } | Op::Vector => only_addresses,
        _ => false,
    }
}

/// Whether an op adds a constant.
fn is_neighbour(function: &Function, inst: Inst) -> bool {
    let data = &function.insts[inst];
    data.op == Op::Add && function.as_constant(data.args[1]).is_some()
}

fn is_function(function: &Function, value: Value) -> bool {
    match function.producer(value) {
        Some((Op::Trunc, args)) => is_function(function, args[0]),
        found => matches!(found, Some((Op::FunctionAddress { .. }, _))),
    }
}

/// Whether a block jumps back to a loop's header, and a value is its variable plus a constant.
fn is_step(function: &Function, cfg: &Cfg, block: Block, value: Value) -> bool {
    let (Exit::Jump(edge), Some((Op::Add, &[counter, step]))) =
        (&function.blocks[block].exit, function.producer(value))
    else {
        return false;
    };
    cfg.is_retreating(block, edge.target)
        && function.block_of(counter) == Some(edge.target)
        && function.as_constant(step).is_some()
}
