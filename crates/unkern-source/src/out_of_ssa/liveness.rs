//! Finds where the values that might share a variable are live, as ranges of positions.
//!
//! Statements are numbered in reverse postorder, and a walk leads back from each use of a value to
//! its definition. In SSA form, two values are live at once only if the earlier is live where the later
//! is defined. So the walk leaves out all that comes before the next definition of a value that it
//! might share with, and many values across many blocks do not cost their product.

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, Value, work};

use super::Variables;

/// A definition or a use. In their order, each value's definition comes right before its uses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    candidate: usize,
    position: u32,
    block: Block,
}

/// The first and last position of each block.
type Spans = SecondaryMap<Block, (u32, u32)>;

/// The disjoint ranges of each candidate, by its number. `webs` has the same number for all that
/// copies connect, and two of those interfere exactly if their ranges overlap.
pub fn live_ranges(
    function: &Function,
    cfg: &Cfg,
    variables: &Variables,
    numbers: &SecondaryMap<Value, Option<usize>>,
    webs: &[usize],
) -> Vec<Vec<(u32, u32)>> {
    let (spans, mentions) = number_statements(function, cfg, variables, numbers);
    let mut by_candidate: Vec<&[Mention]> =
        mentions.chunk_by(|a, b| a.candidate == b.candidate).collect();
    by_candidate.sort_unstable_by_key(|it| std::cmp::Reverse(it[0].position));
    let (mut all, mut next_homes) = (vec![Vec::new(); webs.len()], vec![None; webs.len()]);
    let (spanning, mut live_in) = (spanning_headers(cfg), function.per_block::<Option<usize>>());
    let mut worklist = Vec::new();
    for mentions in by_candidate {
        let Mention { candidate, position: definition, block: home } = mentions[0];
        let ranges = &mut all[candidate];
        ranges.push((definition, definition));
        let Some(next_home) = next_homes[webs[candidate]].replace(home) else { continue };
        // A walk that gets before this block never comes back to it or to a later one.
        let is_after_home = |header: &Block| spans[*header].0 > definition;
        let horizon =
            std::iter::successors(Some(next_home), |&it| spanning[it].filter(is_after_home)).last();
        let horizon = spans[horizon.unwrap_or(home)].0;
        worklist.extend(mentions[1..].iter().map(|it| (it.block, it.position)));
        while let Some((block, last)) = worklist.pop() {
            work::spend(1);
            if last >= horizon {
                ranges.push((if block == home { definition } else { spans[block].0 }, last));
                if block != home && live_in[block].replace(candidate) != Some(candidate) {
                    worklist
                        .extend(cfg.incoming(block).iter().map(|it| (it.from, spans[it.from].1)));
                }
            }
        }
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        ranges.shrink_to(4);
    }
    all
}

fn number_statements(
    function: &Function,
    cfg: &Cfg,
    variables: &Variables,
    numbers: &SecondaryMap<Value, Option<usize>>,
) -> (Spans, Vec<Mention>) {
    let (mut spans, mut mentions, mut position) = (function.per_block(), Vec::new(), 0);
    for &block in &cfg.order {
        let (data, start) = (&function.blocks[block], position);
        let mut mention = |value, position| {
            variables.walk(function, value, &mut |value, _| {
                mentions.extend(numbers[value].map(|candidate| Mention {
                    candidate,
                    position,
                    block,
                }))
            })
        };
        data.params.iter().for_each(|&param| mention(param, start));
        for inst in variables.statements[block].iter().map(|&inst| &function.insts[inst]) {
            position += 2;
            // Several results are assigned one by one, while the operands are still needed.
            let read = if inst.results.len() > 1 { position } else { position - 1 };
            inst.args.iter().for_each(|&arg| mention(arg, read));
            inst.results.iter().for_each(|&result| mention(result, position));
        }
        data.exit.uses().for_each(|value| mention(value, position + 1));
        spans[block] = (start, position + 1);
        position += 2;
    }
    mentions.sort_unstable();
    (spans, mentions)
}

/// For each block, the last one before it that is the target of an edge from it or from a later one.
fn spanning_headers(cfg: &Cfg) -> SecondaryMap<Block, Option<Block>> {
    let (mut spanning, mut open) = (SecondaryMap::new(), Vec::<(Block, usize)>::new());
    for (rpo, &block) in cfg.order.iter().enumerate() {
        while open.pop_if(|(_, latch)| *latch < rpo).is_some() {}
        spanning[block] = open.last().map(|it| it.0);
        open.extend(cfg.incoming(block).last().map(|edge| (block, cfg.rpo(edge.from))));
    }
    spanning
}
