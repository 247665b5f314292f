//! Analyses of the control-flow graph: order, predecessors, dominators and loops.

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use smallvec::SmallVec;

use crate::{Block, Function, Value};

/// The reachable blocks, each before its successors except along back edges.
pub fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut order = Vec::with_capacity(function.blocks.len());
    let mut seen = EntitySet::new();
    let mut stack = vec![(function.entry(), 0)];
    seen.insert(function.entry());
    while let Some((block, done)) = stack.last_mut() {
        // Last edge first, so that a branch's first target comes first in the result.
        match function.blocks[*block].exit.edges().iter().rev().nth(*done) {
            Some(edge) => {
                *done += 1;
                if seen.insert(edge.target) {
                    stack.push((edge.target, 0));
                }
            }
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

/// An edge, named by the block that it leaves and its place in that block's exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Incoming {
    pub from: Block,
    pub slot: usize,
}

impl Incoming {
    /// The values that the edge passes.
    pub fn args(self, function: &Function) -> &[Value] {
        &function.blocks[self.from].exit.edges()[self.slot].args
    }

    pub fn edge_mut(self, function: &mut Function) -> &mut crate::Edge {
        &mut function.blocks[self.from].exit.edges_mut()[self.slot]
    }
}

const UNREACHED: u32 = u32::MAX;

/// The reachable blocks, with their predecessors and dominator tree.
pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<Block>,
    rank: SecondaryMap<Block, u32>,
    incoming: SecondaryMap<Block, SmallVec<[Incoming; 2]>>,
    /// The rank of each rank's immediate dominator.
    dominator: Vec<u32>,
    /// For each rank, the numbers that a walk of the dominator tree gives to its subtree.
    subtree: Vec<(u32, u32)>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let order = reverse_postorder(function);
        let mut rank = SecondaryMap::with_default(UNREACHED);
        let mut incoming: SecondaryMap<Block, SmallVec<[Incoming; 2]>> = SecondaryMap::new();
        for (index, &from) in (0..).zip(&order) {
            rank[from] = index;
            for (slot, edge) in function.blocks[from].exit.edges().iter().enumerate() {
                incoming[edge.target].push(Incoming { from, slot });
            }
        }
        let mut cfg = Self { order, rank, incoming, dominator: Vec::new(), subtree: Vec::new() };
        cfg.find_dominators();
        cfg
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let count = self.order.len();
        self.dominator = vec![UNREACHED; count];
        self.dominator[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for index in 1..count {
                let sources =
                    self.incoming[self.order[index]].iter().map(|edge| self.rank[edge.from]);
                let known = sources.filter(|&rank| self.dominator[rank as usize] != UNREACHED);
                let common =
                    known.reduce(|a, b| self.meet(a, b)).expect("an earlier block leads here");
                changed |= std::mem::replace(&mut self.dominator[index], common) != common;
            }
        }
        let mut sizes = vec![1; count];
        for index in (1..count).rev() {
            sizes[self.dominator[index] as usize] += sizes[index];
        }
        let mut free = vec![1; count];
        self.subtree = vec![(0, sizes[0]); count];
        for index in 1..count {
            let start = free[self.dominator[index] as usize];
            free[self.dominator[index] as usize] += sizes[index];
            free[index] = start + 1;
            self.subtree[index] = (start, start + sizes[index]);
        }
    }

    fn meet(&self, mut a: u32, mut b: u32) -> u32 {
        while a != b {
            let later = if a > b { &mut a } else { &mut b };
            *later = self.dominator[*later as usize];
        }
        a
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank[block] != UNREACHED
    }

    /// The block's place in [`order`](Self::order).
    pub fn rank(&self, block: Block) -> usize {
        self.rank[block] as usize
    }

    /// The edges from reachable blocks, in the order of those blocks.
    pub fn incoming(&self, block: Block) -> &[Incoming] {
        &self.incoming[block]
    }

    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        (block.index() != 0).then(|| self.order[self.dominator[self.rank(block)] as usize])
    }

    /// Whether every path to `block` passes `dominator`. A block dominates itself.
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let (Some(outer), Some(inner)) =
            (self.subtree.get(self.rank(dominator)), self.subtree.get(self.rank(block)))
        else {
            return false;
        };
        (outer.0..outer.1).contains(&inner.0)
    }

    pub fn common_dominator(&self, a: Block, b: Block) -> Block {
        self.order[self.meet(self.rank[a], self.rank[b]) as usize]
    }

    /// Whether an edge goes against the order, as one edge of every cycle does.
    pub fn is_retreating(&self, from: Block, to: Block) -> bool {
        self.rank[to] <= self.rank[from]
    }

    /// Whether every cycle is entered through one block only.
    pub fn is_reducible(&self) -> bool {
        self.order.iter().all(|&to| {
            let is_fine = |edge: &Incoming| {
                !self.is_retreating(edge.from, to) || self.dominates(to, edge.from)
            };
            self.incoming[to].iter().all(is_fine)
        })
    }
}

/// The natural loops, each named by its header.
pub struct Loops {
    innermost: SecondaryMap<Block, Option<Block>>,
    parent: SecondaryMap<Block, Option<Block>>,
    depth: SecondaryMap<Block, u32>,
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Self {
        let mut innermost: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
        let mut parent: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
        let sources = |block| cfg.incoming(block).iter().map(|edge| edge.from);
        for &header in cfg.order.iter().rev() {
            let mut stack: Vec<Block> =
                sources(header).filter(|&from| cfg.dominates(header, from)).collect();
            if !stack.is_empty() {
                innermost[header] = Some(header);
            }
            while let Some(block) = stack.pop() {
                let Some(mut inner) = innermost[block] else {
                    innermost[block] = Some(header);
                    stack.extend(sources(block));
                    continue;
                };
                while let Some(outer) = parent[inner] {
                    inner = outer;
                }
                if inner != header {
                    parent[inner] = Some(header);
                    stack.extend(sources(inner));
                }
            }
        }
        let mut depth = SecondaryMap::new();
        for &block in &cfg.order {
            depth[block] = match innermost[block] {
                Some(header) if header == block => {
                    parent[block].map_or(0, |outer| depth[outer]) + 1
                }
                Some(header) => depth[header],
                None => 0,
            };
        }
        Self { innermost, parent, depth }
    }

    /// The header of the smallest loop that holds the block.
    pub fn innermost(&self, block: Block) -> Option<Block> {
        self.innermost[block]
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.innermost[block] == Some(block)
    }

    /// The number of loops that hold the block.
    pub fn depth(&self, block: Block) -> u32 {
        self.depth[block]
    }

    /// The loops that hold the block, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(self.innermost[block], |&header| self.parent[header])
    }

    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.around(block).any(|outer| outer == header)
    }
}

/// For each block, the first other block that every path from it to an end of the function passes.
pub fn post_dominators(function: &Function, cfg: &Cfg) -> SecondaryMap<Block, Option<Block>> {
    // The reversed graph is built as a function: block 0 is the common end, and block n + 1 is
    // block n. Chains of branches stand in for exits with many edges.
    let mut reversed = Function::new("");
    let mirror = |block: Block| Block::new(block.index() + 1);
    let originals = function.blocks.len();
    for _ in 0..originals {
        reversed.add_block();
    }
    let mut connect = |from: Block, to: Block| {
        let rest = reversed.add_block();
        reversed.blocks[rest].exit = std::mem::take(&mut reversed.blocks[from].exit);
        let edges = [to, rest].map(crate::Edge::to);
        reversed.blocks[from].exit = crate::Exit::Branch(Value::new(0), edges);
    };
    for &block in &cfg.order {
        let edges = function.blocks[block].exit.edges();
        edges.iter().for_each(|edge| connect(mirror(edge.target), mirror(block)));
        if edges.is_empty() {
            connect(Block::new(0), mirror(block));
        }
    }
    let backward = Cfg::new(&reversed);
    let mut result = SecondaryMap::new();
    for &block in cfg.order.iter().filter(|&&block| backward.is_reachable(mirror(block))) {
        let above = |block: &Block| backward.immediate_dominator(*block);
        let mut chain = std::iter::successors(above(&mirror(block)), above);
        let found = chain.find(|block| (1..=originals).contains(&block.index()));
        result[block] = found.map(|found| Block::new(found.index() - 1));
    }
    result
}
