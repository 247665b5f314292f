//! Gives each block its place among nested lists of statements, along the dominator tree.
//!
//! A block with one way in stands where that way is taken. A block with several stands after the
//! block that dominates it, and one block after each loop. A jump is then nothing where its target
//! comes next, `break` or `continue` where those lead there, and otherwise `goto`.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::Block;
use unkern_ir::cfg::{Cfg, Loops};

use super::conditions::Absorbed;
use super::{Arm, Graph, Terminator};
use crate::tree::{Addresses, Expr, Label, Statement, Test};

/// A loop inside this many others is written with `goto`.
pub const MAX_LOOP_DEPTH: u32 = 40;
/// The most statements on a way out of a loop that is written inside the loop.
const SHORT: usize = 8;

/// A statement whose bodies are other lists, which come later among the [`Outline`]'s.
pub enum FlatStatement {
    Plain(Statement),
    If(Test, [usize; 2]),
    /// A list for each test, and then one for the rest.
    Switch(Vec<Test>, Vec<usize>),
    Loop(usize),
}

/// A function's statements in flat lists, as they may nest to any depth. The first is the outermost.
pub struct Outline {
    pub lists: Vec<Vec<FlatStatement>>,
    /// The labels that a `goto` names. Each block starts with a label.
    pub targets: EntitySet<Label>,
    pub label_count: u32,
}

/// Where control goes from the end of some statements.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Block(Block),
    End,
    /// No statement leads there.
    Unreachable,
}

/// Where statements are being written.
#[derive(Clone, Copy)]
struct Cursor {
    list: usize,
    next: Next,
    /// The innermost loop's header, and what comes after that loop.
    around: Option<(Block, Next)>,
}

struct Structurer<'a> {
    graph: Graph,
    loops: &'a Loops,
    is_bare_return: EntitySet<Block>,
    /// The blocks that store a value or two and return. Saying that again beats a `goto`.
    last_stores: FxHashMap<Block, Vec<Statement>>,
    /// The blocks that stand after each one, because it dominates all ways to them.
    merges: SecondaryMap<Block, Vec<Block>>,
    /// The block that stands after each loop.
    follows: SecondaryMap<Block, Option<Block>>,
    has_place: EntitySet<Block>,
    /// The blocks that are still to be written, the next one last.
    worklist: Vec<(Block, Cursor)>,
    outline: Outline,
}

pub fn lay_out(graph: Graph, cfg: &Cfg, absorbed: Absorbed) -> Outline {
    let mut layout = Structurer::plan(graph, cfg, absorbed);
    let outermost = Cursor { list: layout.new_list(), next: Next::End, around: None };
    layout.worklist.push((cfg.order[0], outermost));
    while let Some((block, cursor)) = layout.worklist.pop() {
        layout.write_block(block, cursor);
    }
    layout.outline
}

fn is_loop(loops: &Loops, block: Block) -> bool {
    loops.is_header(block) && loops.depth(block) <= MAX_LOOP_DEPTH
}

/// As `Loops::contains`, without a walk through all the loops further out.
fn contains(loops: &Loops, header: Block, block: Block) -> bool {
    let steps = loops.depth(block).checked_sub(loops.depth(header));
    steps.and_then(|steps| loops.around(block).nth(steps as usize)) == Some(header)
}

impl<'a> Structurer<'a> {
    /// Chooses the blocks that stand after a loop or after their dominator.
    fn plan(graph: Graph, cfg: &'a Cfg, mut absorbed: Absorbed) -> Self {
        let loops = cfg.loops();
        for &block in &cfg.order {
            absorbed[block] = absorbed[block].map(|owner| absorbed[owner].unwrap_or(owner));
        }
        let blocks = || cfg.order.iter().copied().filter(|&block| absorbed[block].is_none());
        let parent = |block| cfg.immediate_dominator(block).map(|it| absorbed[it].unwrap_or(it));
        let mut predecessors: SecondaryMap<Block, u32> = SecondaryMap::new();
        let (mut is_bare_return, mut last_stores) = (EntitySet::new(), FxHashMap::default());
        for block in blocks() {
            let targets = graph[block].terminator.arms().iter().map(|arm| arm.target);
            targets.filter(|&it| !cfg.dominates(it, block)).for_each(|it| predecessors[it] += 1);
            if graph[block].statements.is_empty()
                && matches!(graph[block].terminator, Terminator::Return)
            {
                is_bare_return.insert(block);
            } else if is_last_store(&graph, block) {
                last_stores.insert(block, graph[block].statements.clone());
            }
        }
        let mut exits: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        let mut weights: SecondaryMap<Block, usize> = SecondaryMap::new();
        // The loops from which a way out must reach a block after the loop's own code.
        let mut joins_later = EntitySet::new();
        for block in blocks().rev().filter(|&block| !is_bare_return.contains(block)) {
            let targets = graph[block].terminator.arms().iter().map(|arm| arm.target);
            for (header, target) in loops.innermost(block).into_iter().cycle().zip(targets) {
                let is_later = cfg.rpo(target) > cfg.rpo(header) && !cfg.dominates(header, target);
                if is_later && !is_bare_return.contains(target) {
                    joins_later.insert(header);
                }
            }
            let Some(above) = parent(block) else { continue };
            weights[block] += graph[block].statements.len() + 1;
            weights[above] += weights[block];
            let left = loops.around(above).take_while(|&header| !contains(loops, header, block));
            left.filter(|&it| is_loop(loops, it)).for_each(|header| exits[header].push(block));
        }
        let (mut follows, mut has_place) = (SecondaryMap::new(), EntitySet::new());
        for header in blocks().filter(|&block| is_loop(loops, block)) {
            // A short way out is written where it is taken, if it leaves an inner loop too or if another
            // way out must reach the block after this loop's own code.
            let is_inner =
                |block| parent(block).and_then(|above| loops.innermost(above)) != Some(header);
            let stays_inside = |block: Block| {
                predecessors[block] == 1
                    && weights[block] <= SHORT
                    && (joins_later.contains(header) || is_inner(block))
            };
            let outer = loops.around(header).nth(1);
            let merit = |&block: &Block| {
                let is_merge = predecessors[block] > 1;
                let is_in_outer = outer.is_some_and(|outer| contains(loops, outer, block));
                (is_in_outer, is_merge, if is_merge { cfg.rpo(block) } else { weights[block] })
            };
            let free = exits[header]
                .iter()
                .copied()
                .filter(|&it| !has_place.contains(it) && !stays_inside(it));
            follows[header] =
                free.max_by_key(merit).inspect(|&follow| _ = has_place.insert(follow));
        }
        let mut merges: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        for block in blocks().filter(|&it| predecessors[it] > 1 && !is_bare_return.contains(it)) {
            if let Some(above) = parent(block).filter(|_| has_place.insert(block)) {
                merges[above].push(block);
            }
        }
        let label_count = cfg.order.iter().map(|block| block.as_u32() + 1).max().unwrap_or(0);
        let outline = Outline { lists: Vec::new(), targets: EntitySet::new(), label_count };
        let worklist = Vec::new();
        Self {
            graph,
            loops,
            is_bare_return,
            last_stores,
            merges,
            follows,
            has_place,
            worklist,
            outline,
        }
    }

    fn new_list(&mut self) -> usize {
        self.outline.lists.push(Vec::new());
        self.outline.lists.len() - 1
    }

    fn add(&mut self, cursor: Cursor, statements: impl IntoIterator<Item = Statement>) {
        self.outline.lists[cursor.list].extend(statements.into_iter().map(FlatStatement::Plain));
    }

    /// Has some blocks written in a row at the cursor, and gives the cursor for what precedes them.
    fn enqueue(&mut self, blocks: &[Block], mut cursor: Cursor) -> Cursor {
        for &block in blocks.iter().rev() {
            self.worklist.push((block, cursor));
            cursor.next = Next::Block(block);
        }
        cursor
    }

    fn write_block(&mut self, block: Block, mut cursor: Cursor) {
        self.add(cursor, [Statement::Label(Label::from_u32(block.as_u32()))]);
        if is_loop(self.loops, block) {
            let (follow, list) = (self.follows[block], self.new_list());
            let after = self.enqueue(follow.as_slice(), cursor).next;
            self.outline.lists[cursor.list].push(FlatStatement::Loop(list));
            cursor = Cursor { list, next: Next::Block(block), around: Some((block, after)) };
        }
        let (merges, node) =
            (std::mem::take(&mut self.merges[block]), std::mem::take(&mut self.graph[block]));
        let cursor = self.enqueue(&merges, cursor);
        self.add(cursor, node.statements);
        let piece = match node.terminator {
            Terminator::Return => return self.add(cursor, leave(cursor)),
            Terminator::Returned => return,
            Terminator::Jump(arm) => return self.write_arm(arm, cursor),
            Terminator::Branch(test, arms) => {
                FlatStatement::If(test, arms.map(|it| self.write_apart(it, cursor)))
            }
            Terminator::Switch(tests, arms) => {
                // In a `switch`, `break` does not leave the loop.
                let inside =
                    Cursor { around: cursor.around.map(|it| (it.0, Next::Unreachable)), ..cursor };
                FlatStatement::Switch(
                    tests,
                    arms.into_iter().map(|it| self.write_apart(it, inside)).collect(),
                )
            }
        };
        self.outline.lists[cursor.list].push(piece);
    }

    /// Writes an arm into a new list.
    fn write_apart(&mut self, arm: Arm, cursor: Cursor) -> usize {
        let list = self.new_list();
        self.write_arm(arm, Cursor { list, ..cursor });
        list
    }

    fn write_arm(&mut self, Arm { copies, target }: Arm, cursor: Cursor) {
        self.add(cursor, copies);
        match cursor.around {
            _ if self.is_bare_return.contains(target) => self.add(cursor, leave(cursor)),
            _ if self.has_place.insert(target) => self.worklist.push((target, cursor)),
            _ if cursor.next == Next::Block(target) => {}
            Some((header, _)) if header == target => self.add(cursor, [Statement::Continue]),
            Some((_, after)) if after == Next::Block(target) => {
                self.add(cursor, [Statement::Break])
            }
            _ if let Some(stores) = self.last_stores.get(&target).cloned() => {
                self.add(cursor, stores.into_iter().chain(leave(cursor)))
            }
            _ => {
                let label = Label::from_u32(target.as_u32());
                self.outline.targets.insert(label);
                self.add(cursor, [Statement::Goto(label)]);
            }
        }
    }
}

fn is_last_store(graph: &Graph, block: Block) -> bool {
    let node = &graph[block];
    let last = match &node.terminator {
        Terminator::Jump(arm)
            if arm.copies.is_empty() && graph[arm.target].statements.is_empty() =>
        {
            &graph[arm.target]
        }
        _ => node,
    };
    let is_store = |statement: &Statement| match statement {
        Statement::Assign(place, ..) => !matches!(place, Expr::Variable(_)),
        _ => false,
    };
    matches!(last.terminator, Terminator::Return)
        && node.statements.len() <= 2
        && node.statements.iter().all(is_store)
}

/// The statement that ends the function from here, if it takes one.
fn leave(cursor: Cursor) -> Option<Statement> {
    match cursor.around {
        _ if cursor.next == Next::End => None,
        Some((_, Next::End)) => Some(Statement::Break),
        _ => Some(Statement::Return(None, Addresses::NONE)),
    }
}
