//! Joins branches into one, where the later ones stand in blocks that do nothing else.

use cranelift_entity::SecondaryMap;
use unkern_ir::Block;
use unkern_ir::cfg::Cfg;

use super::{Graph, Node, Terminator};
use crate::tree::{Cases, Test};

/// The fewest cases for which a `switch` is worth a `goto`.
const LEAST_CASES: usize = 4;

/// For each block that is gone, the one that took in its branch.
pub type Absorbed = SecondaryMap<Block, Option<Block>>;

/// Joins branches that share a target into `&&` and `||`.
pub fn merge_short_circuits(graph: &mut Graph, cfg: &Cfg) -> Absorbed {
    let (loops, mut absorbed) = (cfg.loops(), Absorbed::new());
    let mut predecessors: SecondaryMap<Block, usize> = SecondaryMap::new();
    cfg.order.iter().for_each(|&block| predecessors[block] = cfg.incoming(block).len());
    for &block in cfg.order.iter().rev() {
        while let Terminator::Branch(first, arms) = &graph[block].terminator {
            let merged = [0, 1].into_iter().find_map(|side| {
                let (inner, shared) = (&arms[side], &arms[1 - side]);
                let Node { statements, terminator: Terminator::Branch(second, further) } =
                    &graph[inner.target]
                else {
                    return None;
                };
                let is_bare = statements.is_empty()
                    && inner.copies.is_empty()
                    && predecessors[inner.target] == 1
                    && loops.innermost(inner.target) == loops.innermost(block);
                let same = further.iter().position(|arm| is_bare && arm == shared);
                let same = same.filter(|_| first.can_join(&second.holds))?;
                let toward = |test: &Test, side| {
                    if side == 0 { test.clone() } else { test.clone().opposite() }
                };
                let both = toward(first, side).and(toward(second, 1 - same));
                Some((inner.target, both, [further[1 - same].clone(), shared.clone()]))
            });
            let Some((inner, test, arms)) = merged else { break };
            predecessors[arms[1].target] -= 1;
            (absorbed[inner], graph[inner]) = (Some(block), Node::default());
            graph[block].terminator = Terminator::Branch(test, arms);
        }
    }
    absorbed
}

/// Joins each run of branches that compare one subject with numbers.
pub fn merge_cases(graph: &mut Graph, cfg: &Cfg, absorbed: &mut Absorbed) {
    for &head in &cfg.order {
        let (mut cases, mut seen) = (Vec::new(), Cases::default());
        let (mut block, mut rest) = (head, None);
        while let Terminator::Branch(test, [yes, no]) = &graph[block].terminator
            && absorbed[block].is_none()
        {
            let (test, case, other) = match () {
                () if seen.admit(&test.holds).is_some() => (test.clone(), yes, no),
                () if seen.admit(&test.fails).is_some() => (test.clone().opposite(), no, yes),
                () => break,
            };
            cases.push((block, test, case));
            (block, rest) = (other.target, Some(other));
            if !other.copies.is_empty()
                || cfg.incoming(block).len() > 1
                || !graph[block].statements.is_empty()
            {
                break;
            }
        }
        if cases.len() >= LEAST_CASES {
            cases[1..].iter().for_each(|case| absorbed[case.0] = Some(head));
            let arms = cases.iter().map(|case| case.2).chain(rest).cloned().collect();
            let tests = cases.into_iter().map(|case| case.1).collect();
            graph[head].terminator = Terminator::Switch(tests, arms);
        }
    }
}
