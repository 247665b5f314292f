//! Arranges a graph of statements as nested `if`s and loops.
//!
//! A block with one way in stands where that way is taken. A block with several stands after the
//! block that dominates it, and one block after each loop. A jump is then nothing where its target
//! comes next, `break` or `continue` where those lead there, and otherwise `goto`.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::Block;
use unkern_ir::cfg::{Cfg, Loops};

use super::cases::Numbers;
use super::{Expr, Loop, Statement, Test};

/// An edge, with the assignments that are made on it.
#[derive(Clone, PartialEq)]
pub(crate) struct Arm {
    pub copies: Vec<Statement>,
    pub target: Block,
}

#[derive(Clone, Default)]
pub(crate) enum Ending {
    Jump(Arm),
    Branch(Test, [Arm; 2]),
    /// Tests of one subject, with an arm for each and one for the rest.
    Switch(Vec<Test>, Vec<Arm>),
    #[default]
    Return,
    /// The last statement has returned a value.
    Given,
}

impl Ending {
    fn arms(&self) -> &[Arm] {
        match self {
            Self::Jump(arm) => std::slice::from_ref(arm),
            Self::Branch(_, arms) => arms,
            Self::Switch(_, arms) => arms,
            Self::Return | Self::Given => &[],
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub statements: Vec<Statement>,
    pub ending: Ending,
}

pub(crate) type Graph = SecondaryMap<Block, Node>;

/// The most statements on a way out of a loop that is written inside the loop.
const SHORT: usize = 8;

/// The fewest cases for which a `switch` is worth a `goto`.
const LEAST_CASES: usize = 4;

/// With `keeps_switches`, a run of tests becomes a `switch` even if its cases share code.
pub(crate) fn structure(
    mut graph: Graph,
    cfg: &Cfg,
    loops: &Loops,
    keeps_switches: bool,
) -> Vec<Statement> {
    let mut absorbed = merge_conditions(&mut graph, cfg, loops);
    if keeps_switches {
        merge_cases(&mut graph, cfg, &mut absorbed);
    }
    let blocks = || cfg.order.iter().copied().filter(|&block| absorbed[block].is_none());
    let mut ways_in: SecondaryMap<Block, u32> = SecondaryMap::new();
    for block in blocks() {
        graph[block]
            .ending
            .arms()
            .iter()
            .filter(|arm| !cfg.dominates(arm.target, block))
            .for_each(|arm| ways_in[arm.target] += 1);
    }
    let mut layout = Layout {
        loops,
        is_bare_return: blocks()
            .filter(|&block| {
                graph[block].statements.is_empty() && matches!(graph[block].ending, Ending::Return)
            })
            .collect(),
        last_stores: blocks()
            .filter(|&block| is_last_store(&graph, block))
            .map(|block| (block, graph[block].statements.clone()))
            .collect(),
        merges: SecondaryMap::new(),
        follows: SecondaryMap::new(),
        stands_apart: EntitySet::new(),
        graph: Graph::new(),
    };
    let parent = |block| {
        let above = cfg.immediate_dominator(block)?;
        std::iter::successors(Some(above), |&above| absorbed[above]).last()
    };
    let mut exits: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
    let mut weights: SecondaryMap<Block, usize> = SecondaryMap::new();
    for block in blocks().rev().filter(|block| !layout.is_bare_return.contains(block)) {
        let Some(above) = parent(block) else { continue };
        weights[block] += graph[block].statements.len() + 1;
        weights[above] += weights[block];
        loops
            .around(above)
            .take_while(|&header| !loops.contains(header, block))
            .for_each(|header| exits[header].push(block));
    }
    let mut leaves_to: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
    for block in blocks() {
        for (header, arm) in
            loops.innermost(block).into_iter().cycle().zip(graph[block].ending.arms())
        {
            leaves_to[header].extend((!loops.contains(header, arm.target)).then_some(arm.target));
        }
    }
    for header in blocks().filter(|&block| loops.is_header(block)) {
        let outer = loops.around(header).nth(1);
        // A short way out is written where it is taken, if it leaves an inner loop too or if another
        // way out must reach the block after this loop's own code.
        let joins_later = leaves_to[header].iter().any(|&target| {
            !cfg.dominates(header, target)
                && cfg.rank(target) > cfg.rank(header)
                && !layout.is_bare_return.contains(&target)
        });
        let is_inner =
            |block| parent(block).and_then(|above| loops.innermost(above)) != Some(header);
        let stays_inside = |block: Block| {
            ways_in[block] == 1 && weights[block] <= SHORT && (joins_later || is_inner(block))
        };
        let free = exits[header]
            .iter()
            .copied()
            .filter(|&block| !layout.stands_apart.contains(block) && !stays_inside(block));
        let merit = |&block: &Block| {
            (
                loops.around(block).any(|around| Some(around) == outer),
                ways_in[block] > 1,
                if ways_in[block] > 1 { cfg.rank(block) } else { weights[block] },
            )
        };
        layout.follows[header] = free.max_by_key(merit);
        layout.follows[header].map(|follow| layout.stands_apart.insert(follow));
    }
    for block in
        blocks().filter(|&block| ways_in[block] > 1 && !layout.is_bare_return.contains(&block))
    {
        if let Some(above) = parent(block).filter(|_| layout.stands_apart.insert(block)) {
            layout.merges[above].push(block);
        }
    }
    layout.graph = graph;
    let mut body = Vec::new();
    layout.tree(cfg.order[0], Place { next: Next::End, around: None }, &mut body);
    body
}

/// Joins branches that share a target into `&&` and `||`. Gives the block that took in each other.
fn merge_conditions(
    graph: &mut Graph,
    cfg: &Cfg,
    loops: &Loops,
) -> SecondaryMap<Block, Option<Block>> {
    let mut absorbed = SecondaryMap::new();
    let mut ways_in: SecondaryMap<Block, usize> = SecondaryMap::new();
    cfg.order.iter().for_each(|&block| ways_in[block] = cfg.incoming(block).len());
    for &block in cfg.order.iter().rev() {
        while let Ending::Branch(first, arms) = &graph[block].ending {
            let merged = [0, 1].into_iter().find_map(|side| {
                let (inner, shared) = (&arms[side], &arms[1 - side]);
                let Node { statements, ending: Ending::Branch(second, further) } =
                    &graph[inner.target]
                else {
                    return None;
                };
                let is_bare =
                    statements.is_empty() && inner.copies.is_empty() && ways_in[inner.target] == 1;
                let same = further.iter().position(|arm| arm == shared).filter(|_| {
                    is_bare && loops.innermost(inner.target) == loops.innermost(block)
                })?;
                let toward = |test: &Test, side| {
                    if side == 0 { test.clone() } else { test.clone().opposite() }
                };
                let both = toward(first, side).and(toward(second, 1 - same));
                Some((
                    inner.target,
                    shared.target,
                    Ending::Branch(both, [further[1 - same].clone(), shared.clone()]),
                ))
            });
            let Some((inner, shared, ending)) = merged else { break };
            (absorbed[inner], graph[block].ending) = (Some(block), ending);
            ways_in[shared] -= 1;
        }
    }
    absorbed
}

/// Joins each run of branches that compare one subject with numbers.
fn merge_cases(graph: &mut Graph, cfg: &Cfg, absorbed: &mut SecondaryMap<Block, Option<Block>>) {
    for &head in &cfg.order {
        let (mut tests, mut arms, mut blocks) = (Vec::<Test>::new(), Vec::new(), Vec::new());
        let (mut block, mut rest, mut seen) = (head, None, Numbers::default());
        while let Ending::Branch(test, [yes, no]) = &graph[block].ending
            && absorbed[block].is_none()
        {
            let (test, case, other) = match () {
                () if seen.admits(&test.holds) => (test.clone(), yes, no),
                () if seen.admits(&test.fails) => (test.clone().opposite(), no, yes),
                () => break,
            };
            tests.push(test);
            arms.push(case.clone());
            blocks.push(block);
            (block, rest) = (other.target, Some(other));
            if !(other.copies.is_empty()
                && cfg.incoming(block).len() == 1
                && graph[block].statements.is_empty())
            {
                break;
            }
        }
        if tests.len() >= LEAST_CASES {
            arms.extend(rest.cloned());
            blocks[1..].iter().for_each(|&it| absorbed[it] = Some(head));
            graph[head].ending = Ending::Switch(tests, arms);
        }
    }
}

/// Where control goes from the end of some statements.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Block(Block),
    End,
    /// No statement leads there.
    Unsaid,
}

#[derive(Clone, Copy)]
struct Place {
    next: Next,
    /// The innermost loop's header, and what comes after that loop.
    around: Option<(Block, Next)>,
}

struct Layout<'a> {
    graph: Graph,
    loops: &'a Loops,
    is_bare_return: rustc_hash::FxHashSet<Block>,
    /// The blocks that store a value or two and return. Saying that again beats a `goto`.
    last_stores: rustc_hash::FxHashMap<Block, Vec<Statement>>,
    /// The blocks that stand after each one, because it dominates all ways to them.
    merges: SecondaryMap<Block, Vec<Block>>,
    follows: SecondaryMap<Block, Option<Block>>,
    stands_apart: EntitySet<Block>,
}

impl Layout<'_> {
    /// A block and all that it dominates.
    fn tree(&mut self, block: Block, place: Place, out: &mut Vec<Statement>) {
        // A chain of blocks that follow each other can be long, so it is a loop and not recursion.
        let mut waiting = vec![block];
        while let Some(block) = waiting.pop() {
            out.push(Statement::Label(block));
            let is_loop = self.loops.is_header(block);
            if is_loop {
                waiting.extend(self.follows[block]);
            } else {
                waiting.extend(self.merges[block].iter().rev());
            }
            let place = Place {
                next: waiting.last().map_or(place.next, |&next| Next::Block(next)),
                ..place
            };
            if !is_loop {
                self.node(block, place, out);
                continue;
            }
            let (merges, around) =
                (std::mem::take(&mut self.merges[block]), Some((block, place.next)));
            let inside = |index: usize| Place {
                next: Next::Block(merges.get(index).copied().unwrap_or(block)),
                around,
            };
            let mut body = Vec::new();
            self.node(block, inside(0), &mut body);
            merges
                .iter()
                .enumerate()
                .for_each(|(index, &merge)| self.tree(merge, inside(index + 1), &mut body));
            out.push(Statement::Loop(Loop { body, ..Loop::default() }));
        }
    }

    fn node(&mut self, block: Block, place: Place, out: &mut Vec<Statement>) {
        let node = std::mem::take(&mut self.graph[block]);
        out.extend(node.statements);
        match node.ending {
            Ending::Return => out.extend(leave(place)),
            Ending::Given => {}
            Ending::Jump(arm) => self.take(arm, place, out),
            Ending::Branch(test, arms) => {
                let [yes, no] = arms.map(|arm| {
                    let mut statements = Vec::new();
                    self.take(arm, place, &mut statements);
                    statements
                });
                out.push(Statement::If(test, yes, no));
            }
            Ending::Switch(tests, arms) => {
                // In a `switch`, `break` does not leave the loop.
                let place = Place { around: place.around.map(|it| (it.0, Next::Unsaid)), ..place };
                let mut arms: Vec<Vec<Statement>> = (arms.into_iter())
                    .map(|arm| {
                        let mut statements = Vec::new();
                        self.take(arm, place, &mut statements);
                        statements
                    })
                    .collect();
                let rest = arms.pop().unwrap_or_default();
                let chain = tests.into_iter().zip(arms).rev();
                out.extend(
                    chain.fold(rest, |rest, (test, arm)| vec![Statement::If(test, arm, rest)]),
                );
            }
        }
    }

    fn take(&mut self, Arm { copies, target }: Arm, place: Place, out: &mut Vec<Statement>) {
        out.extend(copies);
        if self.is_bare_return.contains(&target) {
            return out.extend(leave(place));
        }
        if self.stands_apart.insert(target) {
            return self.tree(target, place, out);
        }
        let jump = match place.around {
            _ if place.next == Next::Block(target) => None,
            Some((header, _)) if header == target => Some(Statement::Continue),
            Some((_, after)) if after == Next::Block(target) => Some(Statement::Break),
            _ if let Some(stores) = self.last_stores.get(&target) => {
                return out.extend(stores.iter().cloned().chain(leave(place)));
            }
            _ => Some(Statement::Goto(target)),
        };
        out.extend(jump);
    }
}

fn is_last_store(graph: &Graph, block: Block) -> bool {
    let node = &graph[block];
    let last = match &node.ending {
        Ending::Jump(arm) if arm.copies.is_empty() && graph[arm.target].statements.is_empty() => {
            &graph[arm.target]
        }
        _ => node,
    };
    let is_store = |statement: &Statement| matches!(statement, Statement::Assign(place, _, _) if !matches!(place, Expr::Variable(_)));
    matches!(last.ending, Ending::Return)
        && node.statements.len() <= 2
        && node.statements.iter().all(is_store)
}

fn leave(place: Place) -> Option<Statement> {
    match place.around {
        _ if place.next == Next::End => None,
        Some((_, Next::End)) => Some(Statement::Break),
        _ => Some(Statement::Return),
    }
}
